//! Divides a GPU's time into start-up, steady state and wind-down, and the steady state into steps.

use foldhash::HashSet;
use rcap_format::Interval;

use super::losses::Losses;
use super::marks::{Certainty, StepPlan, median};
use super::work::{Work, WorkKind};
use super::{Breakdown, Step, Steps, length, overlap};
use crate::store::KernelKey;

/// Without steps, start-up lasts until the last new kernel within this share of the launches.
const EARLY_LAUNCHES: f64 = 0.25;

/// It is told apart only if it loses this many times as much for each kernel, and takes this share of the span.
const SLOW_START: f64 = 2.0;
const NOTABLE_START: f64 = 0.01;

/// Steps are alike if their numbers of operations differ by no more than this share.
const ALIKE: f64 = 0.1;

const STARTUP: usize = 0;
const STEADY: usize = 1;
const WIND_DOWN: usize = 2;

/// One phase's time, and where it was lost.
#[derive(Default)]
pub(super) struct Tally {
    pub time: Breakdown,
    pub losses: Losses,
}

impl Tally {
    fn absorb(&mut self, other: Self) {
        self.time = self.time.plus(&other.time);
        self.losses.absorb(other.losses);
    }
}

/// How the steady state is found.
pub(super) enum Rule<'a> {
    /// It is made of these steps.
    Steps(&'a StepPlan),
    /// It begins once the program has launched each of its kernels, of which there are so many launches.
    FirstLaunches(u64),
    /// It is all of the time.
    Whole,
}

pub(super) struct Phases<'a> {
    rule: Rule<'a>,
    tallies: [Tally; 3],
    current: usize,
    /// When the steady state and the wind-down began.
    edges: [u64; 2],
    /// How many steps have begun, and the sums up to the last one's start.
    begun: usize,
    before_step: Step,
    steps: Vec<Step>,
    warm_up_steps: u64,
    launched: HashSet<KernelKey>,
}

/// The phases of a finished sweep.
pub(super) struct Divided {
    pub startup: Breakdown,
    pub steady: Tally,
    pub wind_down: Breakdown,
    pub steady_from_ns: u64,
    pub steps: Option<Steps>,
    /// Whether the steps that were planned turned out to be no steps of this GPU's.
    pub has_wrong_steps: bool,
}

impl<'a> Phases<'a> {
    pub fn new(rule: Rule<'a>) -> Self {
        let (current, steady_from_ns) = if matches!(rule, Rule::Steps(_)) { (STARTUP, u64::MAX) } else { (STEADY, 0) };
        let (tallies, before_step, steps, launched) = Default::default();
        let edges = [steady_from_ns, u64::MAX];
        Self { rule, tallies, current, edges, begun: 0, before_step, steps, warm_up_steps: 0, launched }
    }

    pub fn current(&mut self) -> &mut Tally {
        &mut self.tallies[self.current]
    }

    /// The losses that a wait over `time` adds to now, if any. A program can hardly run on for more than a step without
    /// the result that it waited for, and a wait of start-up's is no fault of the steady state.
    pub fn losses_after(&mut self, time: Interval) -> Option<&mut Losses> {
        let phase = match self.rule {
            Rule::Steps(plan) if time.end_ns <= plan.starts[self.begun.saturating_sub(2)] => return None,
            // That may yet prove to be part of the steady state.
            Rule::FirstLaunches(_) if time.start_ns < self.edges[0] => STARTUP,
            _ => self.current,
        };
        Some(&mut self.tallies[phase].losses)
    }

    /// Call before counting work that was launched at `launch_ns`, and the gap before it. Earlier work ends at `reach_ns`.
    pub fn enter(&mut self, launch_ns: u64, reach_ns: u64) {
        let Rule::Steps(plan) = self.rule else { return };
        let next_ns = plan.starts.get(self.begun).copied().unwrap_or(plan.end_ns.saturating_add(1));
        if launch_ns < next_ns || self.current == WIND_DOWN {
            return;
        }
        self.end_step();
        self.begun = plan.starts.partition_point(|&start_ns| start_ns <= launch_ns);
        let phase = match () {
            () if launch_ns > plan.end_ns => WIND_DOWN,
            () if self.begun > plan.warm_up => STEADY,
            () => STARTUP,
        };
        self.edges[self.current..phase].fill(reach_ns);
        self.current = phase;
    }

    /// Call after counting `work`, with which all work so far ends at `reach_ns`.
    pub fn leave(&mut self, work: &Work, reach_ns: u64) {
        let (Rule::FirstLaunches(launches), WorkKind::Kernel(kernel) | WorkKind::Collective(kernel)) =
            (&self.rule, work.kind)
        else {
            return;
        };
        let [startup, steady, _] = &mut self.tallies;
        let earlier = startup.time.kernels + steady.time.kernels - 1;
        if earlier as f64 <= EARLY_LAUNCHES * *launches as f64 && self.launched.insert(kernel) {
            startup.absorb(std::mem::take(steady));
            self.edges[0] = reach_ns;
        }
    }

    /// Adds `time` to one field of the phases that it falls in. Work on another queue may reach back over an edge.
    pub fn add(&mut self, time: Interval, field: impl Fn(&mut Breakdown) -> &mut u64) {
        let [steady_ns, wind_down_ns] = self.edges;
        if self.current == STEADY && time.start_ns >= steady_ns {
            return *field(&mut self.tallies[STEADY].time) += length(time);
        }
        let phases = [(0, steady_ns), (steady_ns, wind_down_ns), (wind_down_ns, u64::MAX)];
        for (tally, (start_ns, end_ns)) in self.tallies.iter_mut().zip(phases) {
            *field(&mut tally.time) += overlap(time, Interval::new(start_ns, end_ns));
        }
    }

    fn whole(&self) -> Breakdown {
        self.tallies.iter().fold(Breakdown::default(), |sum, tally| sum.plus(&tally.time))
    }

    fn end_step(&mut self) {
        let whole = self.whole();
        let sums = Step { duration_ns: whole.program_ns(), busy_ns: whole.busy_ns, operations: whole.operations() };
        let before = std::mem::replace(&mut self.before_step, sums);
        if sums.operations == before.operations || self.begun == 0 {
            return;
        }
        match self.current {
            STARTUP => self.warm_up_steps += 1,
            STEADY => self.steps.push(Step {
                duration_ns: sums.duration_ns.saturating_sub(before.duration_ns),
                busy_ns: sums.busy_ns.saturating_sub(before.busy_ns),
                operations: sums.operations - before.operations,
            }),
            _ => {}
        }
    }

    pub fn finish(mut self) -> Divided {
        self.end_step();
        let (whole, mut steady_from_ns) = (self.whole(), self.edges[0]);
        let [startup, mut steady, wind_down] = self.tallies;
        let (mut startup_time, mut steps) = (startup.time, None);
        match self.rule {
            Rule::Steps(plan) => {
                let steps_found = Steps { source: plan.source.clone(), each: self.steps, warm_up: self.warm_up_steps };
                steps = checked(steps_found, plan.certainty, &steady.time, &whole);
            }
            Rule::FirstLaunches(_) if !is_slow_start(&startup.time, &steady.time) => {
                steady.absorb(startup);
                (startup_time, steady_from_ns) = (Breakdown::default(), 0);
            }
            Rule::FirstLaunches(_) | Rule::Whole => {}
        }
        let has_wrong_steps = matches!(self.rule, Rule::Steps(_)) && steps.is_none();
        Divided { startup: startup_time, steady, wind_down: wind_down.time, steady_from_ns, steps, has_wrong_steps }
    }
}

fn is_slow_start(startup: &Breakdown, steady: &Breakdown) -> bool {
    let lost_ns = |time: &Breakdown| time.idle.of_program_ns() as f64 + time.exposed_copy_ns() as f64;
    steady.kernels > 0
        && lost_ns(startup) / startup.kernels.max(1) as f64 > SLOW_START * lost_ns(steady) / steady.kernels as f64
        && lost_ns(startup) >= NOTABLE_START * startup.plus(steady).program_ns() as f64
}

/// Keeps the steps if they hold enough of the GPU's work, and those that nothing calls steps only if they are alike.
fn checked(mut steps: Steps, certainty: Certainty, steady: &Breakdown, whole: &Breakdown) -> Option<Steps> {
    let usual = median(steps.each.iter().map(|step| step.operations)) as f64;
    let is_usual = |step: &Step| (step.operations as f64 - usual).abs() <= ALIKE * usual;
    if matches!(certainty, Certainty::Framework | Certainty::OneFrameworkStep) {
        return (!steps.each.is_empty()).then_some(steps);
    }
    // Nothing marks the end of the last step for sure, so it may have been cut short or run on.
    if steps.each.len() > 2 {
        steps.each.pop_if(|last| !is_usual(last));
    }
    let alike = steps.each.iter().filter(|step| is_usual(step)).count();
    let are_alike = certainty != Certainty::Recurring || 2 * alike > steps.each.len();
    let operations = steady.operations() as f64 + steps.warm_up as f64 * usual;
    let hold_enough = 4.0 * operations >= whole.operations() as f64 || steady.busy_ns >= whole.busy_ns / 4;
    (!steps.each.is_empty() && are_alike && hold_enough).then_some(steps)
}
