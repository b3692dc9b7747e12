//! Works out how a run's CSV files number its agents. rocprofv3 writes `Agent 2` both for the driver's node 2 and for
//! the third node that the process could see, and those differ where some GPUs are hidden.

use std::collections::BTreeSet;

use rcap_format::{Agent, Note};

use crate::agents::{AgentNumber, Directory, Numbering};
use crate::recording::{Recording, Row, file_name};
use crate::{AgentIndex, Error, Run, limits};

/// Counters overstate a little, so a GPU is ruled out only by this many times the waves that it can hold.
const WAVE_MARGIN: f64 = 2.0;

/// Gives each process a numbering. The passes of one process get the same, so that their dispatches can be paired.
pub fn settle(run: &mut Run, chosen: Option<AgentIndex>) -> Result<(), Error> {
    for role in 0..run.passes.iter().map(Vec::len).max().unwrap_or(0) {
        let passes = run.passes.iter_mut().filter_map(|pass| pass.get_mut(role));
        let mut unsettled: Vec<&mut Recording> = passes.filter(|process| process.numbering.is_none()).collect();
        let (numbering, note) = choose(&unsettled.iter().map(|process| &**process).collect::<Vec<_>>(), chosen)?;
        unsettled.iter_mut().for_each(|process| process.numbering = numbering);
        run.notes.extend(note);
    }
    Ok(())
}

fn choose(passes: &[&Recording], chosen: Option<AgentIndex>) -> Result<(Option<Numbering>, Option<Note>), Error> {
    let Some(first) = passes.first() else { return Ok((None, None)) };
    let used: BTreeSet<AgentNumber> = passes.iter().flat_map(|pass| &pass.rows).map(|row| row.agent).collect();
    if used.len() > limits::AGENTS {
        return Err(Error::new(&first.path, format!("expected at most {} GPUs, which is the limit", limits::AGENTS)));
    }
    let directory = |numbering| Directory::new(&first.agents, Some(numbering));
    if let Some(chosen) = chosen {
        let numbering = match chosen {
            AgentIndex::Absolute => Numbering::Node,
            AgentIndex::Relative => Numbering::Logical,
            AgentIndex::TypeRelative => Numbering::AmongGpus,
        };
        if directory(numbering).listed().next().is_some() && !directory(numbering).has_gpus(&used) {
            let cause = "by the numbering that --agent-index names, its dispatches did not all run on GPUs";
            return Err(Error::new(&first.path, cause));
        }
        return Ok((Some(numbering), None));
    }

    let mut fitting = Numbering::ALL.into_iter().filter(|&numbering| directory(numbering).has_gpus(&used));
    let (likeliest, next) = (fitting.next(), fitting.next());
    if (likeliest, next) != (Some(Numbering::Logical), Some(Numbering::Node)) {
        return Ok((likeliest, None));
    }
    let (by_logical, by_node) = (directory(Numbering::Logical), directory(Numbering::Node));
    let readings = used.iter().filter_map(|&number| Some((number, by_logical.find(number)?, by_node.find(number)?)));
    let mut readings: Vec<_> = readings.filter(|(_, logical, node)| logical.node != node.node).collect();
    let is_unlike = |(_, a, b): &(_, &Agent, &Agent)| (&a.arch, &a.product) != (&b.arch, &b.product);
    readings.sort_by_key(|reading| !is_unlike(reading));
    let Some(reading @ &(AgentNumber::Any(number), logical, node)) = readings.first() else {
        return Ok((likeliest, None));
    };

    let file = file_name(&first.path);
    let (logical, node) = (describe(logical), describe(node));
    let is_refuted = |directory: &Directory| passes.iter().any(|pass| has_too_many_waves(pass, directory));
    if is_refuted(&by_logical) && !is_refuted(&by_node) {
        let text = format!(
            "{file}: agent {number} is taken for {node}, since {logical} cannot hold the waves that were counted; \
             --agent-index relative overrides that"
        );
        return Ok((Some(Numbering::Node), Some(Note::remark(text))));
    }
    let text = format!(
        "{file}: agent {number} is taken for {logical}, as rocprofv3 numbers agents by default; if it ran with \
         `-A absolute`, that is {node}, so give --agent-index absolute"
    );
    Ok((likeliest, Some(if is_unlike(reading) { Note::warning(text) } else { Note::remark(text) })))
}

fn describe(agent: &Agent) -> String {
    let model = if agent.product.is_empty() { &agent.arch } else { &agent.product };
    format!("GPU {} ({model})", agent.gpu.unwrap_or_default())
}

/// Wave cycles over active cycles are at most the mean number of resident waves: the former may be counted every
/// fourth cycle, and the latter summed over dies.
fn has_too_many_waves(recording: &Recording, directory: &Directory) -> bool {
    let column = |name: &str| {
        let names = &recording.counters.0;
        names.get_index_of(name).or_else(|| names.get_index_of(&format!("{name}_sum")))
    };
    let Some(columns) = column("SQ_WAVE_CYCLES").zip(column("GRBM_GUI_ACTIVE")) else { return false };
    let is_impossible = |row: &Row| {
        let total =
            |column| row.readings.iter().filter(|it| it.column == column).map(|it| it.value.real()).sum::<f64>();
        let properties = &directory.find(row.agent)?.properties;
        let slots = *properties.get("simd_count")? as f64 * *properties.get("max_waves_per_simd")? as f64;
        let most = slots * total(columns.1) * WAVE_MARGIN;
        Some(most > 0.0 && total(columns.0) > most)
    };
    recording.rows.iter().any(|row| is_impossible(row) == Some(true))
}
