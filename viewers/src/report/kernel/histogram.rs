//! How a kernel's durations are spread.

use std::io;

use plotters::prelude::*;
use rcap_analyze_core::text;

use crate::report::card::{Body, Card};
use crate::report::chart::{self, ACCENT, GRID, MUTED};
use crate::report::data::KernelData;

const BINS: usize = 40;

/// From this ratio of longest to shortest, bins grow in proportion, so that outliers do not squeeze the rest into one.
const LOGARITHMIC_FROM: f64 = 8.0;

pub(super) fn card(kernel: KernelData, bins: Option<Bins>) -> io::Result<Option<Card>> {
    let durations = &kernel.group.durations;
    let (Some(bins), 1..) = (bins, durations.count()) else { return Ok(None) };
    let marks = [
        ("shortest", durations.min()),
        ("median", durations.median()),
        ("p99", durations.quantile(0.99)),
        ("longest", durations.max()),
    ];
    let marks = marks.iter().filter_map(|(label, ns)| Some(format!("{label} {}", text::duration((*ns)?))));
    let mut caption = marks.collect::<Vec<_>>().join(" · ");
    if kernel.parts.len() > 1 {
        caption += " · all shapes";
    }
    if bins.is_logarithmic() {
        caption += " · logarithmic axis";
    }
    let description = format!("Histogram of the durations of {}", text::counted(durations.count(), "dispatch"));
    let svg = bins.draw(&bins.count(durations.value_counts()))?;
    Ok(Some(Card::new("Durations", caption, Body::Chart { svg, description, legend: Vec::new() })))
}

/// Bins of duration. The two runs of a comparison share them.
#[derive(Clone, Copy, Debug)]
pub(super) struct Bins {
    shortest: f64,
    longest: f64,
}

impl Bins {
    pub fn covering(durations: impl Iterator<Item = f64>) -> Option<Self> {
        let (shortest, longest) = durations.map(|ns| (ns, ns)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))?;
        // Wide enough for the labels to differ, and for a steady kernel to look steady.
        let margin = ((0.1 * longest).max(BINS as f64) - (longest - shortest)).max(0.0) / 2.0;
        Some(Self { shortest: (shortest - margin).max(0.0), longest: longest + margin })
    }

    pub fn is_logarithmic(self) -> bool {
        self.shortest > 0.0 && self.longest >= LOGARITHMIC_FROM * self.shortest
    }

    /// `value_counts` holds durations, and how often each occurred.
    pub fn count(self, value_counts: impl IntoIterator<Item = (f64, u64)>) -> [u64; BINS] {
        let scale = |ns: f64| if self.is_logarithmic() { ns.ln() } else { ns };
        let (from, to) = (scale(self.shortest), scale(self.longest));
        let mut counts = [0; BINS];
        for (ns, count) in value_counts {
            counts[(((scale(ns) - from) / (to - from) * BINS as f64) as usize).min(BINS - 1)] += count;
        }
        counts
    }

    fn edge(self, bin: f64) -> f64 {
        let share = bin / BINS as f64;
        if self.is_logarithmic() {
            self.shortest * (self.longest / self.shortest).powf(share)
        } else {
            self.shortest + share * (self.longest - self.shortest)
        }
    }

    pub fn draw(self, counts: &[u64; BINS]) -> io::Result<String> {
        let tallest = counts.iter().copied().max().unwrap_or(0).max(1);
        chart::svg(200, |canvas| {
            let mut builder = ChartBuilder::on(canvas);
            builder.margin_top(10).margin_right(28).x_label_area_size(24).y_label_area_size(54);
            let mut chart = builder.build_cartesian_2d(0.0..BINS as f64, 0..tallest)?;
            chart
                .configure_mesh()
                .disable_x_mesh()
                // With none, plotters never returns from dividing an axis of integers.
                .max_light_lines(1)
                .light_line_style(TRANSPARENT)
                .x_labels(5)
                .y_labels(6)
                .bold_line_style(GRID)
                .axis_style(TRANSPARENT)
                .label_style(chart::lettering(&MUTED))
                .x_label_formatter(&|&bin| text::duration(self.edge(bin)))
                .y_label_formatter(&|&count| text::count(count))
                .draw()?;
            let filled = (0..).map(f64::from).zip(counts).filter(|&(_, &count)| count > 0);
            chart.draw_series(filled.map(|(bin, &count)| {
                // A lone outlier is what the reader looks for, so no bar is too low to see.
                let height = count.max(tallest / 60);
                Rectangle::new([(bin + 0.08, height), (bin + 0.92, 0)], ACCENT.filled())
            }))?;
            Ok(())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled(durations: &[f64]) -> Vec<(usize, u64)> {
        let value_counts: Vec<_> = durations.iter().map(|&ns| (ns, 1)).collect();
        let counts = Bins::covering(durations.iter().copied()).unwrap().count(value_counts);
        counts.into_iter().enumerate().filter(|&(_, count)| count > 0).collect()
    }

    #[test]
    fn an_outlier_leaves_the_others_apart() {
        assert_eq!(filled(&[1e3, 1e3, 2e3, 1e7]), [(0, 2), (3, 1), (39, 1)]);
    }

    #[test]
    fn equal_durations_stand_in_the_middle() {
        assert_eq!(filled(&[4e3, 4e3]), [(20, 2)]);
        assert_eq!(filled(&[0.0]), [(0, 1)]);
    }
}
