//! Reasons to distrust the data. Nothing is corrected here: each doubt is said, with what would mend it.

mod counts;
mod endings;
mod facts;

use crate::{Dataset, Message, Metrics, Table};

/// A table checks about this many stored batches, so that checking costs little beside the table itself.
const SPOT_CHECKS: usize = 8;

/// What a percentage may be, allowing for counters that start and stop a few cycles apart.
const POSSIBLE_PCT: std::ops::RangeInclusive<f64> = -1.0..=105.0;

impl Dataset {
    /// Checks the GPUs' properties and every chosen dispatch for what cannot be true.
    pub fn doubts(&self) -> Vec<Message> {
        [self.doubt_facts(), self.doubt_counts(1)].concat()
    }

    /// Warns of percentages that cannot be. Shares of a peak can: caches and packed arithmetic exceed it.
    pub(crate) fn doubt_shares(&self, table: &Table) {
        for column in table.columns.iter().filter(|column| column.unit == "%" && !column.name.ends_with("_of_peak")) {
            if (0..column.len()).filter_map(|row| column.number(row)).any(|pct| !POSSIBLE_PCT.contains(&pct)) {
                let name = &column.name;
                self.log
                    .warn(format!("{name} has values outside 0 to 100%, shown as computed: its inputs disagree there"));
            }
        }
    }

    /// Adds the doubts that some of the dispatches raise to the messages.
    pub(crate) fn spot_check(&self, metrics: &Metrics) {
        let reads_counters =
            metrics.classes.iter().flat_map(|class| &class.plans).flatten().any(|plan| !plan.counters.is_empty());
        let facts = if reads_counters { self.doubt_facts() } else { Vec::new() };
        let step = self.units.len().div_ceil(SPOT_CHECKS).max(1);
        facts.into_iter().chain(self.doubt_counts(step)).for_each(|message| self.log.add(message));
    }
}
