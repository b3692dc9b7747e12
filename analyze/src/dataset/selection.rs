//! The filter, worked out once for every kernel and range.

use rcap_format::{AnyChunk, Interval};
use regex::Regex;

use super::{Dataset, GpuKey, Input, KernelKey, ProcessKey, RangeKey, RunKey};
use crate::{Error, Filter};

#[derive(Default)]
pub(super) struct Selection {
    kernels: Vec<bool>,
    ranges: Vec<bool>,
}

impl Selection {
    pub fn new(dataset: &Dataset) -> Result<Self, Error> {
        let filter = &dataset.options.filter;
        if filter.launches.as_ref().is_some_and(|launches| launches.contains(0)) {
            return Err(Error::Request("launches are counted from 1".into()));
        }
        let keeps = |kernel: &super::Kernel| filter.keeps_kernel(&dataset[kernel.name], &kernel.facts.symbol);
        let mut ranges: Vec<bool> = Vec::new();
        for (key, range) in (0..).map(RangeKey).zip(&dataset.ranges) {
            let name = &dataset[range.name];
            let is = |wanted: &String| wanted == name || wanted.ends_with(name) && *wanted == dataset.range_path(key);
            ranges.push(range.parent.is_some_and(|parent| ranges[parent.index()]) || filter.ranges.iter().any(is));
        }
        Ok(Self { kernels: dataset.kernels.iter().map(keeps).collect(), ranges })
    }
}

impl Filter {
    pub(super) fn keeps_kernel(&self, name: &str, symbol: &str) -> bool {
        let finds = |regex: &Regex| regex.is_match(name) || regex.is_match(symbol);
        (self.kernels.is_empty() || self.kernels.iter().any(finds)) && !self.excluded_kernels.iter().any(finds)
    }
}

impl Dataset {
    pub(crate) fn keeps_kernel(&self, kernel: KernelKey) -> bool {
        self.selection.kernels[kernel.index()]
    }

    pub(crate) fn keeps_range(&self, range: Option<RangeKey>) -> bool {
        self.options.filter.ranges.is_empty() || range.is_some_and(|range| self.selection.ranges[range.index()])
    }

    pub(crate) fn keeps_gpu(&self, gpu: GpuKey) -> bool {
        let gpus = self.options.filter.gpus.as_ref();
        gpus.is_none_or(|gpus| self[gpu].agent.gpu.is_some_and(|number| gpus.contains(number.into())))
    }

    pub(crate) fn keeps_process(&self, process: ProcessKey) -> bool {
        let ranks = self.options.filter.ranks.as_ref();
        ranks.is_none_or(|ranks| self[process].facts.rank.is_some_and(|rank| ranks.contains(rank.into())))
    }

    /// Samples and readings belong to no process: they go with the ranks that their file holds.
    pub(crate) fn keeps_input(&self, input: &Input) -> bool {
        self.options.filter.ranks.is_none() || input.processes.values().any(|&process| self.keeps_process(process))
    }

    /// The chosen stretch of a run, on its axis.
    pub(crate) fn window(&self, run: RunKey) -> Option<Interval> {
        let (window, start) = (self.options.filter.time?, self[run].start_ns.unwrap_or(0));
        Some(Interval::new(start.saturating_add(window.from_ns), start.saturating_add(window.until_ns)))
    }

    /// What has no time is in no stretch of time.
    pub(crate) fn keeps_time(&self, run: RunKey, time: Option<Interval>) -> bool {
        self.window(run).is_none_or(|window| {
            time.is_some_and(|time| {
                time.start_ns < window.end_ns && (time.end_ns > window.start_ns || time.start_ns >= window.start_ns)
            })
        })
    }

    /// Whether any row of a batch can be in the chosen stretch.
    pub(crate) fn reaches_window(&self, input: &Input, chunk: &AnyChunk) -> bool {
        let span = chunk.span().map(|span| Interval::new(span.start_ns, span.end_ns.saturating_add(1)));
        self.keeps_time(input.run, span.map(|span| input.interval(span)))
    }
}
