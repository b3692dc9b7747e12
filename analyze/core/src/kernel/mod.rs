//! A kernel in depth: its loss breakdown, occupancy, sections of metrics, memory chart and place on the roofline.

mod figures;
mod hottest;
mod memory;
mod roofline;

use indexmap::IndexSet;
use serde::Serialize;

use crate::error::Error;
use crate::group::{self, Aggregate, Group, Key};
use crate::metrics::{Dims, Metrics, rcap_command};
use crate::occupancy::{Occupancy, Tail};
use crate::summary::{self, Summary};
use crate::verdict;
pub use crate::verdict::{Breakdown, Factor};
use crate::view::{Scan, View};
use figures::Values;
pub use figures::{Figure, Section};
pub use hottest::Hottest;
pub use memory::{MemoryChart, Path, Unit};
pub use roofline::{Roof, Roofline, RooflineLevel};

/// The catalogue's sections that a page has unless others are asked for.
const MAIN_SECTIONS: [&str; 5] = [LAUNCH, "wave_states", "instruction_mix", "pipes", "lds"];

/// The section that the occupancy belongs to.
pub const LAUNCH: &str = "launch";

/// The parts of a page that are chosen like sections, and are not in the catalogue.
const MEMORY: &str = "memory";
const ROOFLINE: &str = "roofline";

/// This many of the further kernels that match are named.
const FURTHER_KERNELS: usize = 4;

/// The part with the hottest lines.
pub const SOURCE: &str = "source";

/// Which parts of the page to work out.
#[derive(Clone, Debug, Default)]
pub enum Sections {
    /// The hottest lines, launch and occupancy, wave states, instruction mix, pipes, LDS, the memory chart and the roofline.
    #[default]
    Main,
    /// Every one.
    All,
    /// These.
    Named(Vec<String>),
}

impl Sections {
    /// The sections that a user named, where `all` stands for every one.
    pub fn parse(view: &View, names: &[String]) -> Result<Self, Error> {
        let known = Self::names(view);
        if let Some(name) = names.iter().find(|name| *name != "all" && !known.contains(&name.as_str())) {
            return Err(Error::InvalidOption(format!(
                "there is no section `{name}`; there are all, {}",
                known.join(", ")
            )));
        }
        Ok(match names {
            [] => Self::Main,
            _ if names.iter().any(|name| name == "all") => Self::All,
            _ => Self::Named(names.to_vec()),
        })
    }

    /// The name of every section, in the page's order.
    pub fn names(view: &View) -> Vec<&str> {
        view.sections().titled().map(|section| section.name.as_str()).chain([MEMORY, ROOFLINE, SOURCE]).collect()
    }

    /// Whether a section is among these.
    pub fn has(&self, name: &str) -> bool {
        match self {
            Self::Main => MAIN_SECTIONS.contains(&name) || [MEMORY, ROOFLINE, SOURCE].contains(&name),
            Self::All => true,
            Self::Named(names) => names.iter().any(|named| named == name),
        }
    }
}

/// What is known of a kernel beyond its verdict. Counts are per launch.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct KernelProfile {
    /// Its share of the nearest peak, factor by factor.
    pub breakdown: Option<Breakdown>,
    /// Where its PC samples lie, if it has any.
    pub hottest: Option<Hottest>,
    /// That of the shape with the most time, where the input has its registers and LDS.
    pub occupancy: Option<LaunchOccupancy>,
    /// Those that have any figure.
    pub sections: Vec<Section>,
    /// The way of its data.
    pub memory: Option<MemoryChart>,
    /// Its place beneath the ceilings.
    pub roofline: Option<Roofline>,
    /// The chosen sections of which nothing was recorded, though this GPU can count it.
    pub missing: Vec<String>,
    /// The `rcap run` line that records them.
    pub collect: Option<String>,
}

/// The occupancy that a launch could have, and that it had.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct LaunchOccupancy {
    /// What its resources allow.
    #[serde(flatten)]
    pub theoretical: Occupancy,
    /// How its grid fills the GPU.
    pub tail: Option<Tail>,
    /// The mean over the compute units that had any wave, while they had.
    pub achieved_waves_per_simd: Option<f64>,
    /// The share of all wave slots that were filled, over the whole launch.
    pub achieved_pct: Option<f64>,
    /// Why the theoretical figure may be too high.
    pub caution: Option<&'static str>,
}

/// What `ranalyze kernel` shows.
#[non_exhaustive]
pub struct Pages {
    /// The kernels that have a page, and then a few more that match.
    pub summary: Summary,
    /// One for each page.
    pub profiles: Vec<KernelProfile>,
}

/// The pages of the `most` largest of the chosen kernels.
pub fn pages(scan: &Scan, sections: &Sections, most: usize) -> Result<Pages, Error> {
    let summary = largest(scan, most.saturating_add(FURTHER_KERNELS))?;
    Ok(Pages { profiles: profile_first(scan, &summary, sections, most), summary })
}

/// The largest of the chosen kernels, as a summary whose shares are of all kernels' time.
pub fn largest(scan: &Scan, most_kernels: usize) -> Result<Summary, Error> {
    let mut summary = summary::summarise(scan, most_kernels);
    if summary.kernels.is_empty() {
        return Err(Error::NoData(scan.why_empty(false).text));
    }
    let mut filter = scan.filter().clone();
    if !filter.kernels.is_empty() {
        filter.kernels.clear();
        let total_ns = |scan: &Scan| {
            let groups = group::by_keys(&Metrics::none(scan), &[], Aggregate::Mean);
            groups.iter().filter_map(|group| group.durations.total()).sum::<f64>()
        };
        let all_ns =
            View::new(scan.store().clone(), filter)?.query_with_progress(scan.progress().clone(), total_ns).value;
        let part = summary.total_duration_ns.unwrap_or(0.0) / all_ns;
        summary.kernels.iter_mut().for_each(|kernel| kernel.share_pct = kernel.share_pct.map(|share| share * part));
    }
    Ok(summary)
}

/// The profile of each of a summary's kernels, over the launches that its verdict is of. It takes one scan.
pub fn profile(scan: &Scan, summary: &Summary, sections: &Sections) -> Vec<KernelProfile> {
    profile_first(scan, summary, sections, summary.kernels.len())
}

/// As [`profile`], for the `most` largest of them.
pub fn profile_first(scan: &Scan, summary: &Summary, sections: &Sections, most: usize) -> Vec<KernelProfile> {
    let metrics = compile(scan, sections);
    let kernel_of = |launch: &_| summary.kernel_of(scan, launch).filter(|&at| at < most);
    let mut groups = group::by_launch(&metrics, Aggregate::Mean, kernel_of);
    // As in the summary, of GPUs that cannot be pooled those with the most time speak for the kernel.
    groups.sort_by_key(|(kernel, _)| *kernel);
    groups.dedup_by_key(|(kernel, _)| *kernel);
    let of_kernel = |(at, mut group): (usize, Group)| {
        group.first = summary.kernels[at].judged.first;
        group::remark_on_shares(std::slice::from_ref(&group), &metrics);
        describe(&metrics, &group, sections, summary.kernels[at].judged_shapes == 1)
    };
    let mut profiles: Vec<KernelProfile> = groups.into_iter().map(of_kernel).collect();
    if sections.has(SOURCE) {
        let hottest = hottest::of_kernels(scan, &summary.kernels[..profiles.len()]);
        profiles.iter_mut().zip(hottest).for_each(|(profile, hottest)| profile.hottest = hottest);
    }
    profiles
}

/// The profile of each group of launches. The groups hold no metrics, and the occupancy is that of their first launch.
pub fn profile_by(scan: &Scan, keys: &[Key], sections: &Sections) -> Vec<(Group, KernelProfile)> {
    let metrics = compile(scan, sections);
    let of_group = |group: Group| {
        let profile = describe(&metrics, &group, sections, keys.contains(&Key::Shape));
        (Group { metrics: Default::default(), ..group }, profile)
    };
    group::by_keys(&metrics, keys, Aggregate::Mean).into_iter().map(of_group).collect()
}

fn compile<'a>(scan: &'a Scan, sections: &Sections) -> Metrics<'a> {
    let catalogue = scan.sections();
    let mut shown: IndexSet<&str> = catalogue
        .titled()
        .filter(|section| sections.has(&section.name))
        .flat_map(|section| section.metrics())
        .collect();
    shown.extend(catalogue.metrics(verdict::SECTION));
    shown.insert("waves_per_busy_cu");
    shown.extend(catalogue.metrics(memory::SECTION).filter(|_| sections.has(MEMORY)));
    shown.extend(roofline::metrics(catalogue).filter(|_| sections.has(ROOFLINE)));
    Metrics::if_available(scan, &figures::with_peaks(scan, shown), &Dims::Device)
}

fn describe(metrics: &Metrics, group: &Group, sections: &Sections, is_one_shape: bool) -> KernelProfile {
    let (scan, values) = (metrics.scan(), Values { metrics, group });
    let chosen = || scan.sections().titled().filter(|section| sections.has(&section.name));
    let shown: Vec<Section> = chosen().filter_map(|section| values.section(section)).collect();
    let memory = sections.has(MEMORY).then(|| memory::chart(&values)).flatten();
    let roofline = sections.has(ROOFLINE).then(|| roofline::place(&values)).flatten();

    let is_missing = |section: &&rcap_expr::Section| {
        shown.iter().all(|shown| shown.name != section.name) && section.metrics().any(|name| values.is_defined(name))
    };
    let mut missing: Vec<String> = chosen().filter(is_missing).map(|section| section.name.clone()).collect();
    missing.extend(
        (sections.has(MEMORY) && memory.is_none() && values.is_defined("hbm_read_bytes")).then(|| MEMORY.into()),
    );
    let lacks_flops = values.is_defined(roofline::RATE) && values.get("flops").is_none();
    missing.extend((sections.has(ROOFLINE) && lacks_flops).then(|| ROOFLINE.into()));
    let set = match (&missing[..], sections) {
        ([only], _) => only.as_str(),
        (_, Sections::Main) => "full",
        _ => "all",
    };
    KernelProfile {
        breakdown: verdict::breakdown(metrics, group, is_one_shape),
        hottest: None,
        occupancy: sections.has(LAUNCH).then(|| occupancy(&values)).flatten(),
        collect: (!missing.is_empty()).then(|| rcap_command(scan, &format!("--set {set}"))),
        sections: shown,
        memory,
        roofline,
        missing,
    }
}

fn occupancy(values: &Values) -> Option<LaunchOccupancy> {
    let (scan, launch) = (values.metrics.scan(), &values.group.first);
    let (theoretical, tail) = verdict::occupancy_of(scan, launch)?;
    let simds_per_cu = theoretical.waves_per_cu / theoretical.waves_per_simd;
    // `rcap` takes the LDS from the launch itself.
    let is_imported = scan[scan[launch.gpu].run].metadata.is_imported();
    let hides_lds = is_imported && theoretical.usage.lds_bytes == 0 && values.get("lds_insts") > Some(0.0);
    let caution =
        "it runs LDS instructions though no LDS was recorded; if the launch adds dynamic LDS, that may limit it too";
    Some(LaunchOccupancy {
        caution: hides_lds.then_some(caution),
        achieved_waves_per_simd: values
            .get("waves_per_busy_cu")
            .map(|waves| waves / simds_per_cu)
            .filter(|waves| waves.is_finite()),
        achieved_pct: values.get("occupancy_estimate_pct"),
        theoretical,
        tail,
    })
}
