//! How close a kernel comes to each of its GPU's limits.

use serde::Serialize;

use super::amount;
use super::cards::{Body, Card};
use super::charted::{BANDWIDTHS, FLOP_RATES, INTEGER_RATES, Rate, SHARES};
use super::study::Profile;

#[derive(Serialize)]
pub(super) struct Bar {
    pub label: &'static str,
    pub tone: &'static str,
    pub percent: f64,
    pub detail: String,
}

pub(super) fn card(kernel: Profile) -> Option<Card> {
    let bar = |rate: &Rate, tone, unit: &str| {
        let [value, peak] =
            [rate.metric, rate.peak].map(|name| kernel.value(name).map(|giga| amount::rate(giga, unit)));
        let (percent, detail) = (kernel.value(rate.percent_of_peak)?, format!("{} of {}", value?, peak?));
        Some(Bar { label: rate.label, tone, percent, detail })
    };
    let bandwidths = BANDWIDTHS.iter().filter_map(|rate| bar(rate, "memory", "B/s"));
    let flops = FLOP_RATES.iter().filter_map(|rate| bar(rate, "compute", "FLOP/s"));
    let integers = INTEGER_RATES.iter().filter_map(|rate| bar(rate, "compute", "OP/s"));
    // A row for each unit that the kernel leaves unused would bury those that it uses.
    let rates = bandwidths.chain(flops).chain(integers).filter(|bar| bar.percent >= 0.05);
    let shares = SHARES.iter().filter_map(|&(label, metric, whole)| {
        Some(Bar { label, tone: "", percent: kernel.value(metric)?, detail: whole.into() })
    });
    let bars: Vec<Bar> = rates.chain(shares).collect();
    let caption = format!("at the highest clock{}", kernel.study.caution());
    (!bars.is_empty()).then(|| Card::new("Percent of peak", caption, Body::Bars { bars }))
}
