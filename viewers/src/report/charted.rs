//! The metrics that the report's charts are made from.

/// A rate that has a peak, as the names of three metrics.
pub(super) struct Rate {
    pub label: &'static str,
    pub metric: &'static str,
    pub percent_of_peak: &'static str,
    pub peak: &'static str,
}

const fn rate(label: &'static str, metric: &'static str, percent_of_peak: &'static str, peak: &'static str) -> Rate {
    Rate { label, metric, percent_of_peak, peak }
}

pub(super) const BANDWIDTHS: [Rate; 4] = [
    rate("Memory", "hbm_estimate_gbps", "hbm_estimate_pct_of_peak", "peak_hbm_gbps"),
    rate("L2", "l2_gbps", "l2_pct_of_peak", "peak_l2_gbps"),
    rate("L1 look-ups", "l1_gbps", "l1_pct_of_peak", "peak_l1_gbps"),
    rate("LDS", "lds_gbps", "lds_pct_of_peak", "peak_lds_gbps"),
];

/// The vector ALUs first.
pub(super) const FLOP_RATES: [Rate; 6] = [
    rate("Vector", "valu_gflops", "valu_flops_pct_of_peak", "peak_valu_gflops"),
    rate("Matrix FP64", "mfma_f64_gflops", "mfma_f64_pct_of_peak", "peak_mfma_f64_gflops"),
    rate("Matrix FP32", "mfma_f32_gflops", "mfma_f32_pct_of_peak", "peak_mfma_f32_gflops"),
    rate("Matrix FP16", "mfma_f16_gflops", "mfma_f16_pct_of_peak", "peak_mfma_f16_gflops"),
    rate("Matrix BF16", "mfma_bf16_gflops", "mfma_bf16_pct_of_peak", "peak_mfma_bf16_gflops"),
    rate("Matrix FP8", "mfma_f8_gflops", "mfma_f8_pct_of_peak", "peak_mfma_f8_gflops"),
];

pub(super) const INTEGER_RATES: [Rate; 2] = [
    rate("Vector integer", "valu_giops", "valu_iops_pct_of_peak", "peak_valu_giops"),
    rate("Matrix INT8", "mfma_i8_giops", "mfma_i8_pct_of_peak", "peak_mfma_i8_giops"),
];

/// Labels, metrics that are percentages already, and what they are a share of.
pub(super) const SHARES: [(&str, &str, &str); 5] = [
    ("Vector ALUs busy", "valu_util_pct", "of the time"),
    ("Vector issue", "valu_issue_pct", "of the cycles"),
    ("Matrix cores busy", "mfma_util_pct", "of the time"),
    ("LDS busy", "lds_util_pct", "of the time"),
    ("Occupancy", "occupancy_estimate_pct", "of the wave slots"),
];

/// The roofline's levels: name, FLOPs per byte, and peak bandwidth.
pub(super) const LEVELS: [(&str, &str, &str); 3] = [
    ("Memory", "intensity_hbm", "peak_hbm_gbps"),
    ("L2", "intensity_l2", "peak_l2_gbps"),
    ("L1", "intensity_l1", "peak_l1_gbps"),
];

const OTHERS: &str = "gflops l1_hit_pct l2_hit_pct l1_bytes l1_to_l2_bytes l1_to_l2_gbps hbm_estimate_bytes \
    hbm_read_bytes hbm_read_gbps hbm_write_bytes hbm_write_gbps hbm_read_latency_cycles lds_conflict_pct";

pub(super) fn names() -> impl Iterator<Item = String> {
    let rates = BANDWIDTHS.iter().chain(&FLOP_RATES).chain(&INTEGER_RATES);
    let rates = rates.flat_map(|rate| [rate.metric, rate.percent_of_peak, rate.peak]);
    rates
        .chain(SHARES.map(|share| share.1))
        .chain(LEVELS.map(|level| level.1))
        .chain(OTHERS.split(' '))
        .map(String::from)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_catalogue_has_every_charted_metric() {
        let catalogues = ["gfx942", "gfx1100"].map(rcap_expr::Definitions::builtin);
        let unknown = |name: &String| catalogues.iter().all(|catalogue| catalogue.get(name).is_none());
        assert_eq!(super::names().find(unknown), None);
    }
}
