//! The results as sentences, for the terminal and the report alike.

use std::fmt;

use super::{Cause, Gap, HostClock, Lateness, Operation, Ranks};
use crate::text::{counted, duration, number, percent, short_names};

const MOST_KERNELS: usize = 3;

/// Generated kernels have names of hundreds of characters, which differ at their ends as often as not.
const NAME_START: usize = 40;
const NAME_END: usize = 24;

/// Short names that tell these kernels apart.
pub(super) fn kernel_names(full: &[&str]) -> Vec<String> {
    let cut = |name: String| match (name.char_indices().nth(NAME_START), name.char_indices().nth_back(NAME_END)) {
        (Some((from, _)), Some((until, _))) if from < until => format!("{}…{}", &name[..from], &name[until..]),
        _ => name,
    };
    short_names(full).into_iter().map(cut).collect()
}

fn signed(ns: i64) -> String {
    format!("{}{}", if ns < 0 { "" } else { "+" }, duration(ns as f64))
}

impl Ranks {
    /// Waiting against transfer, and who holds up the others most. Absent if no collective was matched.
    pub fn headline(&self) -> Option<String> {
        let waits: Vec<f64> = self.ranks.iter().filter_map(|rank| Some(rank.wait_ns? as f64)).collect();
        let mean_wait_ns = waits.iter().copied().reduce(|a, b| a + b)? / waits.len() as f64;
        let mut text = format!(
            "{} on {}: transfer took {}, and a rank waited {} on average.",
            counted(self.collectives, "collective"),
            counted(waits.len() as u64, "rank"),
            duration(self.transfer_ns as f64),
            duration(mean_wait_ns),
        );
        if let Some(late) = self.costliest.first() {
            let all_leads: f64 = self.ranks.iter().filter_map(|rank| Some(rank.lead_ns? as f64)).sum();
            let (lead, share) = (duration(late.lead_ns as f64), percent(100.0 * late.lead_ns as f64 / all_leads));
            text += &format!(
                " The costliest is rank {}: it alone held up the others for {lead}, {share} of all such time.",
                late.rank
            );
        }
        Some(text)
    }
}

impl Lateness {
    /// Why it was late, with the figures.
    pub fn finding(&self) -> String {
        let cause = match self.cause {
            Cause::Work => "its GPU was busy for longer",
            Cause::Host => "its host launched work late",
            Cause::Gaps => "its GPU had longer gaps between its work",
        };
        format!(
            "Rank {} was late because {cause}. Against the next rank to arrive: work {}, idle for the host {}, other gaps {}.",
            self.rank,
            signed(self.extra_work_ns),
            signed(self.extra_host_ns),
            signed(self.extra_gaps_ns),
        )
    }

    /// Where to look: the kernels that took longer, or the worst gap.
    pub fn evidence(&self) -> Option<String> {
        if self.cause != Cause::Work {
            return self.worst_gap.as_ref().map(|gap| format!("Its worst gap was {gap}."));
        }
        let slowest = self.kernels.iter().take(MOST_KERNELS);
        let names = kernel_names(
            &slowest.clone().map(|slower| slower.kernel.as_deref().unwrap_or("copies")).collect::<Vec<_>>(),
        );
        let kernels =
            names.into_iter().zip(slowest).map(|(name, slower)| format!("{name} {}", signed(slower.extra_ns)));
        // Other kernels may have been faster, so these can add up to more than the difference in work.
        let list = kernels.reduce(|list, next| format!("{list}, {next}"))?;
        Some(format!("The largest increases were in {list}."))
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&duration(self.duration_ns as f64))?;
        self.during.iter().try_for_each(|call| write!(out, ", spent in {call},"))?;
        write!(out, " before {}", kernel_names(&[self.kernel.as_deref().unwrap_or("a copy")]).concat())?;
        let details = [("from", &self.call), ("under", &self.operator), ("at", &self.line), ("in range", &self.range)];
        details
            .into_iter()
            .try_for_each(|(words, name)| name.iter().try_for_each(|name| write!(out, " {words} {name}")))
    }
}

impl Operation {
    /// The operation where its call was recorded, since RCCL's kernel does not tell; otherwise the kernel.
    pub fn label(&self) -> String {
        if self.communicator.is_some() { self.operation.to_owned() } else { self.short_kernel.clone() }
    }
}

impl fmt::Display for HostClock {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let [offset, least, most] = [self.offset_ns, self.min_offset_ns, self.max_offset_ns].map(signed);
        write!(out, "The clock of {} was off by {offset}", self.host)?;
        if self.min_offset_ns <= self.max_offset_ns {
            write!(out, " (between {least} and {most})")?;
        }
        self.drift_ppm.iter().try_for_each(|&ppm| write!(out, " and drifted by {} ppm", number(ppm)))?;
        write!(out, ", by the ends of {}. The waits allow for that.", counted(self.collectives, "collective"))
    }
}
