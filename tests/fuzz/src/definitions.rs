//! The loaders of definition files, in every layout, and of rocprofv3's counter input files.

use rcap_expr::{CounterInput, DefinitionFile, Definitions, Gpu};

pub fn run(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let is_counter_input = CounterInput::parse(&text, "input").map_err(|error| error.to_string()).is_ok();
    let Ok(file) = DefinitionFile::parse(&text, "input").map_err(|error| error.to_string()) else {
        return is_counter_input;
    };
    let mut definitions = Definitions::empty("gfx942");
    definitions.add_file(&file);
    definitions.list(&Gpu::typical("gfx942").unwrap());
    let names: Vec<&str> = definitions.iter().map(|definition| definition.name()).take(8).collect();
    crate::formula::exercise(&definitions, &names);
    is_counter_input || !file.architectures().is_empty()
}

pub fn seeds() -> Vec<Vec<u8>> {
    crate::files(&crate::in_workspace("expr/tests/fixtures")).into_iter().map(|(_, bytes)| bytes).collect()
}
