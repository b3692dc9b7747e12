//! Applies a pass's checks to the values of one stored chunk.

use std::cell::OnceCell;

use rcap_expr::Column;
use rcap_format::{AnyChunk, Values};

use super::PassChecks;
use crate::message::{Code, Log, Message};
use crate::store::Input;
use crate::text::duration;

/// The Infinity Cache takes traffic to about 320% of the memory's peak, and dual issue the ALUs to 200%.
const IMPOSSIBLE_PCT: f64 = 400.0;

/// On a Radeon at the wrong power level waves and cycles still count. Each of these groups shows it by being zero for
/// every launch.
const ZERO_AT_WRONG_POWER_LEVEL: [&[&str]; 2] = [&["SQ_INSTS_VALU"], &["GL2C_HIT", "GL2C_MISS"]];

/// The checks of one chunk. Each reads its evidence at most once, and only if some value gives it cause.
pub(in crate::metrics) struct ChunkChecks<'a> {
    pass: &'a PassChecks,
    input: &'a Input,
    chunk: &'a AnyChunk,
    /// By a reader that is shared, since many counters are compressed together.
    read_totals: &'a dyn Fn(usize) -> Option<Values>,
    /// Each row's duration, with NaN for none.
    durations: &'a dyn Fn() -> &'a [f64],
    log: &'a Log,
    /// The totals of [`PassChecks::never_zero`].
    never_zero: OnceCell<Vec<Vec<f64>>>,
    /// The positions of the counters that show that the GPU was not counting, if there are any.
    gated: OnceCell<Option<Vec<usize>>>,
    /// For each row, whether its timestamps do not fit its counters; empty if all fit.
    misfits: OnceCell<Vec<bool>>,
}

impl<'a> ChunkChecks<'a> {
    pub fn new(
        pass: &'a PassChecks,
        input: &'a Input,
        chunk: &'a AnyChunk,
        read_totals: &'a dyn Fn(usize) -> Option<Values>,
        durations: &'a dyn Fn() -> &'a [f64],
        log: &'a Log,
    ) -> Self {
        let (never_zero, gated, misfits) = Default::default();
        Self { pass, input, chunk, read_totals, durations, log, never_zero, gated, misfits }
    }

    /// Makes a counter null in those of `rows` where it may have wrapped, or is a zero that was not counted.
    pub fn check_counter(&self, position: usize, values: &mut Values, rows: impl Iterator<Item = usize> + Clone) {
        let cells = length(values) / self.chunk.rows().max(1);
        if let Some(limit_ns) = self.pass.wrap_limits_ns[position] {
            let durations = (self.durations)();
            if set_null(values, cells, rows.clone().filter(|&row| durations[row] >= limit_ns).collect()) {
                let remedy = "Profile a smaller problem, or sample the GPU with `rcap run --sample`";
                self.warn_of_wrap(position, &format!("dispatches of {} or more", duration(limit_ns)), remedy);
            }
        }
        if self.pass.never_zero.is_empty() && !self.pass.may_be_gated && !self.pass.is_misderived[position] {
            return;
        }
        let mut zeros = rows.filter(|&row| is_zero(values, cells, row)).peekable();
        if zeros.peek().is_some() && self.has_doubtful_zeros(position) {
            let uncounted = zeros.filter(|&row| self.was_not_counting(position, row)).collect();
            set_null(values, cells, uncounted);
        }
    }

    /// The same for samples. The recorder adds up their reads across a wrap, unless two reads are too far apart.
    pub fn check_sampled_counter(
        &self,
        position: usize,
        values: &mut Values,
        rows: impl Iterator<Item = usize> + Clone,
        read_gaps: &[f64],
    ) {
        let cells = length(values) / self.chunk.rows().max(1);
        if let Some(limit_ns) = self.pass.wrap_limits_ns[position]
            && set_null(values, cells, rows.clone().filter(|&row| read_gaps[row] >= limit_ns).collect())
        {
            let place = format!("samples in which the sampler was held up for {} or more", duration(limit_ns));
            self.warn_of_wrap(position, &place, "Leave a processor free for `rcap`");
        }
        let zeros: Vec<usize> = rows.filter(|&row| is_zero(values, cells, row)).collect();
        if !zeros.is_empty()
            && let Some(group) = self.gated.get_or_init(|| self.find_uncounted_samples())
        {
            self.warn_of_zeros(group, "read zero in every sample, so the GPU was probably not counting");
            set_null(values, cells, zeros);
        }
    }

    /// Scales a counter's totals up from the L2 channels that were read. Addresses are hashed evenly over the channels.
    pub fn complete_totals(&self, position: usize, totals: &mut Values) {
        let Some((channels, read)) = self.pass.partial_reads[position] else { return };
        match totals {
            Values::Counts(counts) => {
                counts.iter_mut().for_each(|count| *count = count.saturating_mul((channels / read) as u64))
            }
            Values::Reals(reals) => reals.iter_mut().for_each(|real| *real *= (channels / read) as f64),
        }
        let text = format!(
            "this aqlprofile read {read} of the GPU's {channels} L2 channels, so the totals of GL2C counters are scaled up"
        );
        self.log.note(Code::PartialRead, text);
    }

    fn warn_of_wrap(&self, position: usize, place: &str, remedy: &str) {
        let text =
            format!("may have wrapped in {place}, where the values are null: the counters have 32 bits. {remedy}");
        self.log.add(Message::warning_about(Code::PossibleWrap, [&self.pass.names[position]], text));
    }

    fn warn_of_zeros(&self, positions: &[usize], finding: &str) {
        let names = positions.iter().map(|&position| &self.pass.names[position]);
        let text = format!("{finding}. The zeros there are null. {}", self.pass.remedy);
        self.log.add(Message::warning_about(Code::ZeroCounters, names, text));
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

    fn never_zero(&self) -> &[Vec<f64>] {
        self.never_zero.get_or_init(|| self.pass.never_zero.iter().map(|&at| self.totals(at)).collect())
    }

    /// Whether [`was_not_counting`](Self::was_not_counting) may hold for any row.
    fn has_doubtful_zeros(&self, position: usize) -> bool {
        self.pass.may_be_gated
            || self.pass.is_misderived[position]
            || self.never_zero().iter().any(|totals| totals.contains(&0.0))
    }

    /// Whether a zero of the counter at `position` is no measurement. It warns if so.
    fn was_not_counting(&self, position: usize, row: usize) -> bool {
        let (pass, totals) = (self.pass, self.never_zero());
        let zeros = || pass.never_zero.iter().zip(totals).filter(|(_, totals)| totals[row] == 0.0).map(|(&at, _)| at);
        // One block may fail alone. Without cycles, or at the wrong power level, none can be trusted.
        let block = |at: usize| pass.names[at].split('_').next().unwrap_or_default().trim_end_matches('C');
        if zeros().any(|zero| pass.may_be_gated || [block(position), "GRBM"].contains(&block(zero))) {
            self.warn_of_zeros(&Vec::from_iter(zeros()), "read zero on kernels that ran, so the GPU was not counting");
        } else if pass.is_misderived[position] {
            let finding =
                "read zero: AMD's formula has missed this GPU's 256-byte requests, or the GPU was not counting";
            self.warn_of_zeros(&[position], finding);
        } else if let Some(group) = self.gated.get_or_init(|| self.find_gated()) {
            self.warn_of_zeros(group, "read zero on every kernel, so the GPU was probably not counting");
        } else {
            return false;
        }
        true
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.pass.names.iter().position(|known| known == name)
    }

    fn is_always_zero(&self, position: usize) -> bool {
        self.totals(position).iter().all(|&total| total == 0.0)
    }

    fn find_gated(&self) -> Option<Vec<usize>> {
        if !self.pass.may_be_gated {
            return None;
        }
        let positions = |group: &[&str]| group.iter().map(|name| self.position(name)).collect();
        let whole_pass = Vec::from_iter(0..self.pass.names.len());
        let mut groups = ZERO_AT_WRONG_POWER_LEVEL.into_iter().filter_map(positions).chain([whole_pass]);
        groups.find(|group| group.iter().all(|&position| self.is_always_zero(position)))
    }

    /// An idle GPU reads zero too. So it takes a clock that stands still, or waves that ran and did nothing.
    fn find_uncounted_samples(&self) -> Option<Vec<usize>> {
        if let Some(clock) = self.position("GRBM_COUNT").filter(|&clock| self.is_always_zero(clock)) {
            return Some(vec![clock]);
        }
        let waves = self.position("SQ_WAVES").filter(|_| self.pass.may_be_gated)?;
        if self.is_always_zero(waves) { None } else { self.find_gated() }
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
        match (self.read_totals)(position) {
            Some(Values::Counts(counts)) => counts.into_iter().map(|count| count as f64).collect(),
            Some(Values::Reals(reals)) => reals,
            None => vec![f64::NAN; self.chunk.rows()],
        }
    }
}

fn length(values: &Values) -> usize {
    match values {
        Values::Counts(counts) => counts.len(),
        Values::Reals(reals) => reals.len(),
    }
}

fn is_zero(values: &Values, cells: usize, row: usize) -> bool {
    match values {
        Values::Counts(counts) => counts[row * cells..][..cells].iter().all(|&count| count == 0),
        Values::Reals(reals) => reals[row * cells..][..cells].iter().all(|&real| real == 0.0),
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
