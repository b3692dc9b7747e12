//! What is known to be wrong in the counters of dispatches. It is corrected or made null here, as the counters are
//! read, so that every metric and every output sees the same values.
//!
//! | Fault | Shown by | Result |
//! |---|---|---|
//! | More cycles were counted than the kernel lasted | its duration and the maximum clock | the cycles are capped |
//! | A 32-bit counter may have wrapped | its largest increase per cycle | the counter is null |
//! | The GPU was not counting | a counter that is never zero | the zeros are null |
//! | The timestamps do not fit the counters | a share far past its physical limit | the duration is null in rates |
//!
//! Each verdict on a dispatch depends on its chunk alone, and never on the filter or on which metrics were asked for.

use std::cell::OnceCell;

use rcap_expr::{Architecture, Column, Definitions, Gpu, Offer, Program};
use rcap_format::{Agent, AnyChunk, Counter, CounterKind, Values};

use super::recorded::{CAPPED_CYCLES, CYCLES};
use crate::message::{Code, Log};
use crate::store::{GpuKey, Input, LayoutKey, Store, counter_key};
use crate::text::{duration, some_of};

/// Taken for the wrap check when a GPU's maximum clock is not known.
const TYPICAL_CLOCK_MHZ: f64 = 2500.0;

/// The wave slots of a workgroup processor: what a counter adds in a cycle at most, unless the catalogue knows better.
const WAVES_PER_CELL: u32 = 64;

/// The Infinity Cache takes traffic to about 320% of the memory's peak, and dual issue the ALUs to 200%.
const IMPOSSIBLE_PCT: f64 = 400.0;

/// On a Radeon at the wrong power level waves and cycles still count. Each of these groups shows it by being zero for
/// every launch.
const ZERO_AT_WRONG_POWER_LEVEL: [&[&str]; 2] = [&["SQ_INSTS_VALU"], &["GL2C_HIT", "GL2C_MISS"]];

/// The checks that apply to one layout on one class of GPUs.
#[derive(Debug)]
pub(super) struct PassChecks {
    /// The name of each counter, without `_sum`.
    names: Vec<String>,
    /// For each counter, the duration from which it may have wrapped.
    wrap_limits_ns: Vec<Option<f64>>,
    /// The positions of the counters that are above zero for every kernel.
    never_zero: Vec<usize>,
    /// Whether the GPU may have been at a power level at which it does not count.
    may_be_gated: bool,
    /// Whether it has only metrics that another tool derived.
    is_all_derived: bool,
    /// What to do about a GPU that does not count.
    remedy: String,
    /// The position of the active cycles.
    cycles: Option<usize>,
    /// The most that the active cycles of all XCDs together rise in a nanosecond.
    cycles_per_ns: Option<f64>,
    /// Cycles up to this many times those are left as they are.
    clock_tolerance: f64,
    /// The section `duration_checks`. Its offers are the layout's counters, and then the capped cycles.
    duration_checks: Option<Program>,
}

impl PassChecks {
    /// The durations are checked only if `reads_durations`.
    pub fn new(store: &Store, gpu: GpuKey, layout: LayoutKey, reads_durations: bool) -> Self {
        let (agent, constants, definitions) = (&store[gpu].agent, store.constants(gpu), store.definitions(gpu));
        let counters = &store.layout(layout).counters;
        let names: Vec<String> =
            counters.iter().map(|counter| counter_key(counter).trim_end_matches("_sum").to_owned()).collect();
        let position = |name: &str| names.iter().position(|known| known == name);
        let clock_mhz = constants.get("max_sclk").unwrap_or(TYPICAL_CLOCK_MHZ);
        let blocks = Gpu::typical(&agent.arch).map(|gpu| gpu.blocks()).unwrap_or_default();
        let narrow_blocks: Vec<_> =
            blocks.iter().filter(|block| block.bits < 64).map(|block| (block.name, block.bits)).collect();
        let wrap_limit_ns =
            |counter| Some(1000.0 * cycles_until_wrap(counter, definitions, &narrow_blocks)? / clock_mhz);
        let compile_checks = || {
            let keys = counters.iter().map(counter_key).chain([CAPPED_CYCLES.to_owned()]);
            let offers: Vec<Offer> = keys.map(Offer::total).collect();
            let shares: Vec<&str> = store.sections().metrics("duration_checks").collect();
            Program::compile(definitions, &shares, &offers, constants, &rcap_expr::Options::table())
        };
        let is_stable = |level: &String| level.starts_with("profile_") || level.starts_with("stable");
        Self {
            wrap_limits_ns: counters.iter().map(wrap_limit_ns).collect(),
            never_zero: store.sections().metrics("never_zero").filter_map(position).collect(),
            may_be_gated: Architecture::of(&agent.arch).needs_stable_power_level
                && !agent.attributes.get("power_level").is_some_and(is_stable),
            is_all_derived: counters.iter().all(|counter| counter.kind == CounterKind::Reported),
            remedy: counting_remedy(agent),
            cycles: position(CYCLES),
            cycles_per_ns: most_cycles_per_ns(store, gpu),
            clock_tolerance: Architecture::of(&agent.arch).clock_tolerance,
            duration_checks: reads_durations.then(compile_checks),
            names,
        }
    }
}

/// The most that the active cycles of all of a GPU's XCDs together rise in a nanosecond, if that is known.
pub(super) fn most_cycles_per_ns(store: &Store, gpu: GpuKey) -> Option<f64> {
    Some(store.constants(gpu).get("num_xcd")? * store.constants(gpu).get("max_sclk")? / 1000.0)
}

/// What to do about a GPU whose counters read zero.
pub(crate) fn counting_remedy(agent: &Agent) -> String {
    if !Architecture::of(&agent.arch).needs_stable_power_level && !agent.arch.is_empty() {
        return "`rcap doctor` tests the counters".to_owned();
    }
    let level = agent.attributes.get("power_level").map_or("not recorded".to_owned(), |level| format!("`{level}`"));
    format!("Radeon GPUs count only at a stable power level, and it was {level}: `amd-smi set --perf-level stable_std`")
}

/// How many cycles a counter needs at least to wrap. Other tools' files do not say how many bits were read, and a
/// metric that they derived is wrong as soon as one of its counters is.
fn cycles_until_wrap(counter: &Counter, definitions: &Definitions, narrow_blocks: &[(&str, u32)]) -> Option<f64> {
    let of_reading = |name: &str, is_accumulated: bool, bits: Option<u8>| {
        let definition = definitions.get(name);
        let block = definition.as_ref().map_or_else(|| name.split('_').next(), |found| found.block());
        let bits = bits
            .map(u32::from)
            .or(narrow_blocks.iter().find(|(known, _)| Some(*known) == block).map(|(_, bits)| *bits))?;
        let per_cycle = if is_accumulated { None } else { definition.and_then(|found| found.max_per_cycle()) };
        Some(2f64.powi(bits as i32) / f64::from(per_cycle.unwrap_or(WAVES_PER_CELL)))
    };
    if counter.bits.is_none() && narrow_blocks.is_empty() {
        return None;
    }
    match definitions.requirements(&counter.name) {
        Ok(needs) if counter.kind == CounterKind::Reported => {
            let is_accumulated = |reading: &rcap_expr::Reading| reading.accumulate != rcap_expr::Accumulate::None;
            needs
                .counters
                .iter()
                .filter_map(|reading| of_reading(&reading.counter, is_accumulated(reading), None))
                .reduce(f64::min)
        }
        _ => of_reading(
            counter.name.trim_end_matches("_sum"),
            counter.accumulate != rcap_format::Accumulate::None,
            counter.bits,
        ),
    }
}

/// The checks of one chunk. Each reads its evidence at most once, and only if some value gives it cause.
pub(super) struct ChunkChecks<'a> {
    pass: &'a PassChecks,
    input: &'a Input,
    chunk: &'a AnyChunk,
    /// Each row's duration, with NaN for none.
    durations: &'a dyn Fn() -> &'a [f64],
    log: &'a Log,
    /// The totals of [`PassChecks::never_zero`].
    never_zero: OnceCell<Vec<Vec<f64>>>,
    /// The counters that show a wrong power level, if there are any.
    gated: OnceCell<Option<String>>,
    /// For each row, whether its timestamps do not fit its counters; empty if all fit.
    misfits: OnceCell<Vec<bool>>,
}

impl<'a> ChunkChecks<'a> {
    pub fn new(
        pass: &'a PassChecks,
        input: &'a Input,
        chunk: &'a AnyChunk,
        durations: &'a dyn Fn() -> &'a [f64],
        log: &'a Log,
    ) -> Self {
        let (never_zero, gated, misfits) = Default::default();
        Self { pass, input, chunk, durations, log, never_zero, gated, misfits }
    }

    /// Makes a counter null in those of `rows` where it may have wrapped, or is a zero that was not counted.
    pub fn check_counter(&self, position: usize, values: &mut Values, rows: impl Iterator<Item = usize> + Clone) {
        let cells = length(values) / self.chunk.rows().max(1);
        if let Some(limit_ns) = self.pass.wrap_limits_ns[position] {
            let durations = (self.durations)();
            if set_null(values, cells, rows.clone().filter(|&row| durations[row] >= limit_ns).collect()) {
                let text = format!(
                    "{} may have wrapped, and is null, in dispatches of {} or more: this GPU's counter has only 32 bits. \
                     Profile a smaller problem, or sample the GPU with `rcap run --sample`",
                    self.pass.names[position],
                    duration(limit_ns),
                );
                self.log.warn(Code::PossibleWrap, text);
            }
        }
        if self.pass.never_zero.is_empty() && !self.pass.may_be_gated {
            return;
        }
        let is_zero = |&row: &usize| match &*values {
            Values::Counts(counts) => counts[row * cells..][..cells].iter().all(|&count| count == 0),
            Values::Reals(reals) => reals[row * cells..][..cells].iter().all(|&real| real == 0.0),
        };
        let uncounted = rows.filter(is_zero).filter(|&row| self.was_not_counting(position, row)).collect();
        set_null(values, cells, uncounted);
    }

    /// Limits the active cycles in `rows` to those that the maximum clock gives in their durations, where they are
    /// more than a boost can explain.
    pub fn cap_cycles(&self, values: &mut Values, rows: impl Iterator<Item = usize>) {
        let (Some(cycles_per_ns), durations) = (self.pass.cycles_per_ns, (self.durations)()) else { return };
        let cells = length(values) / self.chunk.rows().max(1);
        for row in rows.filter(|&row| durations[row] > 0.0 && !self.is_misfit(row)) {
            let most = (cycles_per_ns * durations[row] / cells as f64).round().max(1.0);
            let believable = self.pass.clock_tolerance * most;
            match values {
                Values::Counts(counts) => counts[row * cells..][..cells]
                    .iter_mut()
                    .filter(|count| **count as f64 > believable)
                    .for_each(|count| *count = most as u64),
                Values::Reals(reals) => reals[row * cells..][..cells]
                    .iter_mut()
                    .filter(|real| **real > believable)
                    .for_each(|real| *real = most),
            }
        }
    }

    /// Makes the duration null in those of `rows` whose counters cannot have been counted within it.
    pub fn check_durations(&self, values: &mut Values, rows: impl Iterator<Item = usize>) {
        if !self.misfits().is_empty() && set_null(values, 1, rows.filter(|&row| self.is_misfit(row)).collect()) {
            let text = format!(
                "{}: the timestamps of some dispatches do not fit their counters, which show more than {} times the work \
                 that the GPU can do in that time. Their rates are null, and their durations are too short; record again",
                self.input.path().display(),
                IMPOSSIBLE_PCT / 100.0,
            );
            self.log.warn(Code::TimestampsDoNotFit, text);
        }
    }

    /// Whether a zero of the counter at `position` is no measurement. It warns if so.
    fn was_not_counting(&self, position: usize, row: usize) -> bool {
        let pass = self.pass;
        let totals = self.never_zero.get_or_init(|| pass.never_zero.iter().map(|&at| self.totals(at)).collect());
        let zeros = || {
            pass.never_zero.iter().zip(totals).filter(|(_, totals)| totals[row] == 0.0).map(|(&at, _)| &pass.names[at])
        };
        // One block may fail alone. Without cycles, or at the wrong power level, none can be trusted.
        let block = |name: &'a str| name.split('_').next().unwrap_or(name).trim_end_matches('C');
        let implicates =
            |zero: &'a String| pass.may_be_gated || [block(&pass.names[position]), "GRBM"].contains(&block(zero));
        let finding = if zeros().any(implicates) {
            format!(
                "{} read zero on kernels that ran, so the GPU was not counting",
                some_of(&zeros().collect::<Vec<_>>(), 4)
            )
        } else if let Some(names) = self.gated.get_or_init(|| self.find_gated()) {
            let or_else = if pass.is_all_derived { ", or AMD's formula misses what it counted" } else { "" };
            format!("{names} read zero on every kernel, so the GPU was probably not counting{or_else}")
        } else {
            return false;
        };
        self.log
            .warn(Code::ZeroCounters, format!("{finding}. The zeros of those dispatches are null. {}", pass.remedy));
        true
    }

    fn find_gated(&self) -> Option<String> {
        let pass = self.pass;
        if !pass.may_be_gated {
            return None;
        }
        let positions =
            |group: &[&str]| group.iter().map(|name| pass.names.iter().position(|known| known == name)).collect();
        let groups =
            ZERO_AT_WRONG_POWER_LEVEL.into_iter().filter_map(positions).chain([Vec::from_iter(0..pass.names.len())]);
        let is_zero = |&position: &usize| self.totals(position).iter().all(|&total| total == 0.0);
        let zero = groups.into_iter().find(|group: &Vec<usize>| group.iter().all(is_zero))?;
        Some(some_of(&zero.iter().map(|&position| &pass.names[position]).collect::<Vec<_>>(), 4))
    }

    fn is_misfit(&self, row: usize) -> bool {
        self.misfits().get(row) == Some(&true)
    }

    fn misfits(&self) -> &[bool] {
        self.misfits.get_or_init(|| self.find_misfits().filter(|rows| rows.contains(&true)).unwrap_or_default())
    }

    fn find_misfits(&self) -> Option<Vec<bool>> {
        let program = self.pass.duration_checks.as_ref().filter(|program| !program.inputs().is_empty())?;
        let durations = (self.durations)();
        let cycles_per_ns = self.pass.cycles_per_ns.unwrap_or(f64::NAN);
        let possible_cycles: Vec<f64> = durations.iter().map(|ns| cycles_per_ns * ns).collect();
        // The usual case costs one column: work cannot outlast the cycles that were counted with it.
        let fits = |(counted, possible): (f64, &f64)| counted <= self.pass.clock_tolerance * possible;
        if self.pass.cycles.is_some_and(|position| self.totals(position).into_iter().zip(&possible_cycles).all(fits)) {
            return None;
        }
        let column = |input: &rcap_expr::Input| match input.offer {
            _ if input.is_duration => durations.to_vec(),
            position if position < self.pass.names.len() => self.totals(position),
            _ => possible_cycles.clone(),
        };
        let columns: Vec<Vec<f64>> = program.inputs().iter().map(column).collect();
        let columns: Vec<Column> = columns.iter().map(|column| Column::Values(column)).collect();
        let mut shares = program.evaluate(&columns, durations.len()).ok()?;
        // A share that another tool recorded says nothing of our duration.
        let is_timed = |&input: &usize| program.inputs()[input].offer >= self.pass.names.len();
        let mut metrics = program.metrics().iter();
        shares.retain(|_| matches!(metrics.next(), Some(Ok(metric)) if metric.inputs.iter().any(is_timed)));
        Some((0..durations.len()).map(|row| shares.iter().any(|share| share[row] > IMPOSSIBLE_PCT)).collect())
    }

    /// A counter's total in each row; NaN where the chunk is damaged, which its own readers report.
    fn totals(&self, position: usize) -> Vec<f64> {
        match self.input.capture().counters(self.chunk).totals(position) {
            Ok(Values::Counts(counts)) => counts.into_iter().map(|count| count as f64).collect(),
            Ok(Values::Reals(reals)) => reals,
            Err(_) => vec![f64::NAN; self.chunk.rows()],
        }
    }
}

fn length(values: &Values) -> usize {
    match values {
        Values::Counts(counts) => counts.len(),
        Values::Reals(reals) => reals.len(),
    }
}

/// Returns whether there were any `rows`.
fn set_null(values: &mut Values, cells: usize, rows: Vec<usize>) -> bool {
    if let (Values::Counts(counts), [_, ..]) = (&*values, &rows[..]) {
        *values = Values::Reals(counts.iter().map(|&count| count as f64).collect());
    }
    if let Values::Reals(reals) = values {
        rows.iter().for_each(|row| reals[row * cells..][..cells].fill(f64::NAN));
    }
    !rows.is_empty()
}
