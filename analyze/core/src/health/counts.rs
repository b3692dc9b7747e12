//! Durations and counts that no kernel that ran can have.

use indexmap::IndexSet;
use rcap_expr::Architecture;

use crate::group::{self, Aggregate, Group, Key};
use crate::message::{Code, Message};
use crate::metrics::{Dims, Metrics, RecordedCounters, counting_remedy, gpu_classes};
use crate::text::{counted, number, percent, some_of};
use crate::view::Scan;

/// One of each pair is above zero, at the least for fetching the code, in every run.
const NEVER_BOTH_ZERO: [[&str; 2]; 2] = [["TCC_HIT", "TCC_MISS"], ["GL2C_HIT", "GL2C_MISS"]];

/// Where none of those was recorded, up to this many other counters are looked at instead.
const MOST_OTHERS: usize = 16;

const CLOCK: &str = "effective_clock_mhz";

/// The range of any GPU's clock under load, for when the highest was not recorded.
const PLAUSIBLE_MHZ: std::ops::RangeInclusive<f64> = 600.0..=3600.0;

/// Every short kernel reads high, so a clock is reported only if it holds for this share of the time.
const NOTABLE_SHARE: f64 = 0.05;

pub(super) fn check(scan: &Scan, step: usize) -> Vec<Message> {
    let mut names: IndexSet<String> = scan
        .sections()
        .metrics("never_zero")
        .chain(NEVER_BOTH_ZERO.into_iter().flatten())
        .chain(["SQ_INSTS_VALU"])
        .map(str::to_owned)
        .collect();
    for (_, layouts) in gpu_classes(scan) {
        let recorded = RecordedCounters::new(scan, layouts);
        let offers = recorded.offers();
        if offers.len() <= MOST_OTHERS {
            names.extend(offers.iter().map(|offer| offer.name().to_owned()));
        }
    }
    let wanted = names.iter().map(String::as_str).chain([CLOCK]).map(|name| (name, &Dims::Device));
    let metrics = Metrics::compile(scan, &wanted.collect::<Vec<_>>());

    let key = group::key_values(scan, &[Key::Kernel]);
    let kernels = match step {
        1 => group::by_launch(&metrics, Aggregate::Mean, key),
        _ => group::by(&metrics, step, Aggregate::Mean, key),
    };
    let kernels: Vec<Group> = kernels.into_iter().map(|(_, group)| group).collect();
    let checks = Check { scan, metrics: &metrics, kernels: &kernels };
    [zero_durations(&kernels, step == 1), checks.zero_counts(), checks.clock(true), checks.clock(false)]
        .into_iter()
        .flatten()
        .collect()
}

pub(super) fn zero_durations(kernels: &[Group], saw_all: bool) -> Option<Message> {
    let shortest = kernels.iter().filter_map(|kernel| kernel.durations.value_counts().next());
    let zeros: u64 = shortest.filter(|(ns, _)| *ns <= 0.0).map(|(_, count)| count).sum();
    let amount = format!("{}{}", if saw_all { "" } else { "at least " }, counted(zeros, "dispatch"));
    (zeros > 0).then(|| {
        Message::warning(
            Code::ZeroDuration,
            format!(
                "the timestamps give a duration of zero for {amount}, so their rates are null and total times \
             are too low. A spreadsheet causes this by rounding the timestamps of a file that it saves"
            ),
        )
    })
}

struct Check<'a> {
    scan: &'a Scan,
    metrics: &'a Metrics<'a>,
    kernels: &'a [Group],
}

impl Check<'_> {
    fn value(&self, kernel: &Group, name: &str) -> Option<f64> {
        kernel.metrics[self.metrics.position(name)?].value()
    }

    fn names(&self, kernels: &[&Group]) -> String {
        let names = kernels.iter().map(|kernel| self.scan.short_name(kernel.first.kernel));
        some_of(&names.map(|name| name.chars().take(60).collect::<String>()).collect::<Vec<_>>(), 2)
    }

    /// The zeros that are left: those that were not made null, and so have no warning yet.
    fn zero_counts(&self) -> Option<Message> {
        if self.scan.log().has(Code::ZeroCounters) {
            return None;
        }
        let is_zero = |kernel: &Group, name: &str| self.value(kernel, name) == Some(0.0);
        let always_zero = |name: &str| {
            let mut values = self.kernels.iter().filter_map(|kernel| self.value(kernel, name)).peekable();
            values.peek().is_some() && values.all(|value| value == 0.0)
        };
        let mut zero: Vec<&str> = self
            .scan
            .sections()
            .metrics("never_zero")
            .filter(|name| self.kernels.iter().any(|k| is_zero(k, name)))
            .collect();
        zero.extend(NEVER_BOTH_ZERO.into_iter().filter(|pair| pair.iter().all(|name| always_zero(name))).flatten());
        let affected: Vec<&Group> = self.kernels.iter().filter(|k| zero.iter().any(|name| is_zero(k, name))).collect();
        if let Some(kernel) = affected.first() {
            return Some(Message::warning(
                Code::ZeroCounters,
                format!(
                    "{} read zero on kernels that ran ({}): the hardware did not count, so metrics made from them mean \
                 nothing. {}",
                    zero.join(", "),
                    self.names(&affected),
                    counting_remedy(&self.scan[kernel.first.gpu].agent),
                ),
            ));
        }
        let recorded: Vec<&str> = self.metrics.list().iter().filter(|m| m.available).map(|m| m.name.as_str()).collect();
        if recorded.is_empty() || !recorded.iter().all(|name| always_zero(name)) {
            return None;
        }
        let kernel = self.kernels.first()?;
        let (names, remedy) = (some_of(&recorded, 4), counting_remedy(&self.scan[kernel.first.gpu].agent));
        Some(Message::warning(
            Code::ZeroCounters,
            format!("every counter ({names}) is zero throughout: perhaps the hardware did not count. {remedy}"),
        ))
    }

    fn clock(&self, too_high: bool) -> Option<Message> {
        let highest = |kernel: &Group| self.scan.constants(kernel.first.gpu).get("max_sclk");
        let tolerance = |kernel: &Group| Architecture::of(&self.scan[kernel.first.gpu].agent.arch).clock_tolerance;
        let clocked = self
            .kernels
            .iter()
            .filter_map(|kernel| Some((kernel, self.value(kernel, CLOCK).filter(|&mhz| mhz > 0.0)?)));
        let (odd, sound): (Vec<_>, Vec<_>) = clocked.partition(|&(kernel, mhz)| match too_high {
            true => mhz > highest(kernel).map_or(*PLAUSIBLE_MHZ.end(), |highest| highest * tolerance(kernel)),
            false => mhz < highest(kernel).map_or(*PLAUSIBLE_MHZ.start(), |highest| highest / 2.0),
        });
        let time =
            |kernels: &[(&Group, f64)]| kernels.iter().filter_map(|(kernel, _)| kernel.durations.total()).sum::<f64>();
        let share = time(&odd) / (time(&odd) + time(&sound));
        if share.is_nan() || share < NOTABLE_SHARE {
            return None;
        }
        let &(kernel, mhz) = odd.first()?;
        let limit =
            highest(kernel).map_or(String::new(), |highest| format!(" on a GPU that reaches {} MHz", number(highest)));
        let names = self.names(&odd.iter().map(|&(kernel, _)| kernel).collect::<Vec<_>>());
        let found = format!(
            "cycles over duration give {} MHz{limit}, for {} of the time ({names})",
            number(mhz),
            percent(100.0 * share)
        );
        Some(if too_high && !self.scan.options().as_recorded {
            let cause = "Counting spans more than the kernel, so shares of cycles are taken over its duration at the maximum clock";
            Message::note(Code::ImpossibleClock, format!("impossible clock: {found}. {cause}"))
        } else if too_high {
            let cause = "Counting spans more than the kernel, so utilisation and occupancy read too low";
            Message::warning(Code::ImpossibleClock, format!("impossible clock: {found}. {cause}"))
        } else {
            let cause = "The GPU was throttled, or its cycle count or number of XCDs is wrong";
            Message::warning(Code::LowClock, format!("implausibly low clock: {found}. {cause}"))
        })
    }
}
