//! The functions and lines of one module.

use cpp_demangle::DemangleOptions;
use gimli::{EndianSlice, LittleEndian};
use object::ReadRef;
use rcap_protocol::stacks::MAX_TEXT_BYTES;

use super::MAX_INLINED;
use super::elf::{DebugSections, Elf, SymbolTable};

type Context<'a> = addr2line::Context<EndianSlice<'a, LittleEndian>>;

self_cell::self_cell!(
    struct Lines {
        owner: DebugSections,
        #[not_covariant]
        dependent: Context,
    }
);

pub struct Names {
    symbols: SymbolTable,
    /// An error completes "its debug information …".
    lines: Result<Lines, String>,
}

/// A position in a function.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Place {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
}

impl Names {
    /// Those of an ELF file in memory.
    pub fn parse(file: &[u8]) -> Option<Self> {
        Some(Self::of(&[&Elf::parse(file)?]))
    }

    /// The lines of the first file, and the symbols of the first that has any.
    pub(super) fn of<'a, R: ReadRef<'a>>(files: &[&Elf<'a, R>]) -> Self {
        let lines = files[0].debug_sections().and_then(|sections| {
            let lines = Lines::try_new(sections, |sections| {
                let section = |id| Ok(EndianSlice::new(sections.get(&id).map_or(&[][..], Vec::as_slice), LittleEndian));
                Context::from_dwarf(gimli::Dwarf::load(section)?)
            });
            lines.map_err(|error: gimli::Error| format!("is damaged ({error})"))
        });
        Self { symbols: files.iter().find_map(|file| file.symbols()).unwrap_or_default(), lines }
    }

    pub(super) fn debug_fault(&self) -> Option<&str> {
        self.lines.as_ref().err().map(String::as_str)
    }

    /// Roughly what it takes in memory.
    pub(super) fn bytes(&self) -> usize {
        self.symbols.bytes()
            + self.lines.iter().flat_map(|lines| lines.borrow_owner().values()).map(Vec::len).sum::<usize>()
    }

    /// The function at an address, and then those that it was inlined into.
    pub fn places(&self, address: u64) -> Vec<Place> {
        let from_lines = |lines: &Lines| lines.with_dependent(|_, context| places(context, address).ok());
        let mut places = self.lines.as_ref().ok().and_then(from_lines).unwrap_or_default();
        // A symbol has its namespaces even where the debug information gives a bare name.
        if let Some(symbol) = self.symbols.name(address) {
            let outermost = places.pop().unwrap_or_default();
            places.push(Place { function: Some(function_name(symbol)), ..outermost });
        }
        // Both ends say more than the layers of templates between them.
        let kept = MAX_INLINED.div_ceil(2);
        if places.len() > 2 * kept {
            places.drain(kept..places.len() - kept);
        }
        places
    }
}

fn places(context: &Context, address: u64) -> gimli::Result<Vec<Place>> {
    // addr2line adds 1 to an address, and no code lies at the last.
    let address = address.min(u64::MAX - 1);
    let (mut frames, mut places) = (context.find_frames(address).skip_all_loads()?, Vec::new());
    while let Some(addr2line::Frame { function, location, .. }) = frames.next()? {
        let (file, line) = location.map_or((None, None), |location| (location.file, location.line));
        let function = function.map(|function| function_name(function.name.slice()));
        places.push(Place { function, file: file.map(cut), line: line.filter(|&line| line > 0) });
    }
    Ok(places)
}

/// Such as `app::Solver<float>::step`: demangled, without parameters or the suffix of a compiler's copy.
fn function_name(symbol: &[u8]) -> String {
    let symbol = String::from_utf8_lossy(symbol);
    if let Ok(rust) = rustc_demangle::try_demangle(&symbol)
        && (symbol.starts_with("_R") || symbol.contains("17h"))
    {
        return cut(&format!("{rust:#}"));
    }
    let symbol = symbol.split('.').find(|part| !part.is_empty()).unwrap_or_default();
    let options = DemangleOptions::new().no_params().no_return_type();
    // Plain names must stay as they are: `f` is also the mangled form of `float`.
    let parsed = if symbol.starts_with("_Z") { cpp_demangle::Symbol::new(symbol).ok() } else { None };
    cut(parsed.and_then(|parsed| parsed.demangle_with_options(&options).ok()).as_deref().unwrap_or(symbol))
}

fn cut(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_TEXT_BYTES)].to_owned()
}

#[cfg(test)]
mod tests {
    #[test]
    fn symbols_become_the_names_of_their_functions() {
        for (symbol, name) in [
            ("f", "f"),
            ("main._omp_fn.0", "main"),
            ("_ZN3app6SolverIfE4stepEi.cold", "app::Solver<float>::step"),
            ("_ZN3app4mainE", "app::main"),
            ("_ZN3app4main17h0123456789abcdefE", "app::main"),
            ("_RNvCs1234_3app4main", "app::main"),
            ("_Znonsense", "_Znonsense"),
        ] {
            assert_eq!(super::function_name(symbol.as_bytes()), name);
        }
    }
}
