//! Everything that the report shows of one data set, pooled by kernel just as `ranalyze table --by kernel` does.

use foldhash::HashMap;
use rcap_analyze::{Aggregate, Dataset, Dims, Error, Group, Key, Metric, Metrics, Summary};

use super::heat::Heat;
use super::page::Finding;
use super::{Options, verdicts};

/// The most kernels that get a verdict, which is more than get a row.
const MOST_VERDICTS: usize = 5000;

pub(super) struct Study<'a> {
    pub dataset: &'a Dataset,
    pub summary: Summary,
    /// Largest total time first.
    pub groups: Vec<Group>,
    /// Whether each group is one kernel, rather than what other keys make it.
    pub by_kernel: bool,
    /// The metrics that are listed by name, and then those that only the charts use.
    metrics: Metrics,
    listed: usize,
    positions: HashMap<String, usize>,
    findings: verdicts::ByKernel,
    heat: Heat,
}

impl<'a> Study<'a> {
    pub fn new(dataset: &'a Dataset, keys: &[Key], options: &Options) -> Result<Self, Error> {
        let named = (!options.metrics.is_empty()).then_some(&options.metrics[..]);
        let asked = dataset.metrics_or_default(named, &Dims::Device)?;
        let mut names: Vec<String> = asked.list().iter().map(|metric| metric.name.clone()).collect();
        let listed = names.len();
        for name in super::charted::names() {
            if !names.contains(&name) {
                names.push(name);
            }
        }
        let metrics = dataset.metrics_if_available(&names, &Dims::Device);
        let groups = dataset.groups(keys, &metrics, Aggregate::Mean);
        let by_kernel = keys == [Key::Kernel];
        let summary = dataset.summary(if by_kernel { MOST_VERDICTS } else { 0 });
        Ok(Self {
            dataset,
            by_kernel,
            positions: names.into_iter().zip(0..).collect(),
            findings: verdicts::by_kernel(dataset, &summary),
            heat: Heat::new(dataset, keys, groups.len()),
            summary,
            groups,
            metrics,
            listed,
        })
    }

    pub fn title(&self) -> String {
        super::run::title(self.dataset.inputs())
    }

    /// For the captions of charts that rest on the GPU's recorded properties and clock, which may be wrong.
    pub fn caution(&self) -> &'static str {
        if self.summary.warnings.iter().any(|message| message.warning) { " · ⚠ see the warnings above" } else { "" }
    }

    pub fn listed_metrics(&self) -> &[Metric] {
        &self.metrics.list()[..self.listed]
    }

    pub fn kernels(&self) -> impl Iterator<Item = Profile<'_>> {
        self.groups.iter().map(|group| Profile { study: self, group })
    }

    pub fn has_unlike_gpus(&self) -> bool {
        let mut models = self.dataset.chosen_gpus().map(|(_, gpu)| gpu.model());
        models.next().is_some_and(|first| models.any(|model| model != first))
    }
}

/// One kernel of a [`Study`].
#[derive(Clone, Copy)]
pub(super) struct Profile<'a> {
    pub study: &'a Study<'a>,
    pub group: &'a Group,
}

impl<'a> Profile<'a> {
    pub fn model(self) -> String {
        self.study.dataset[self.group.first.gpu].model()
    }

    pub fn value(self, metric: &str) -> Option<f64> {
        self.group.metrics[*self.study.positions.get(metric)?].value()
    }

    /// Its percentage of all kernel time.
    pub fn share(self) -> Option<f64> {
        Some(100.0 * self.group.durations.total()? / self.study.summary.total_duration_ns.filter(|&ns| ns > 0.0)?)
    }

    /// The verdict first.
    pub fn findings(self) -> &'a [Finding] {
        let key = verdicts::key(self.study.dataset, self.group);
        self.study.findings.get(&key).map_or(&[], Vec::as_slice)
    }

    pub fn heat_maps(self, most_bytes: usize) -> Vec<super::heat::Maps> {
        self.study.heat.maps(self.group, most_bytes)
    }
}
