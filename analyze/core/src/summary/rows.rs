//! The summary's rows. Launches share a row only where they take about as long and have the same bound.

use foldhash::{HashMap, HashSet};
use indexmap::{IndexMap, IndexSet};

use super::findings::{self, Part};
use super::parts::{Name, Pace, PartKey, Sorter, identity};
use super::{KernelSummary, Variant};
use crate::group::{self, Group, Shape};
use crate::verdict::{Bound, Classifier};
use crate::view::{Dispatch, Scan};

/// Shapes get a row of their own if they have this share of their kernel's time, and differ much from the others.
const NOTABLE_VARIANT: f64 = 0.1;

/// Shapes differ much when their mean durations do by this factor.
const MUCH: f64 = 2.0;

/// Which launches each row's verdict is of.
#[derive(Clone, Debug, Default)]
pub(super) struct JudgedLaunches {
    sorter: Sorter,
    rows: HashMap<PartKey, usize>,
}

pub(super) struct Rows {
    /// Largest first.
    pub kernels: Vec<KernelSummary>,
    /// How many kernels have launches in no row.
    pub other_kernels: u64,
    pub judged: JudgedLaunches,
}

/// Some batches of one kernel's shapes.
struct Row {
    variant: Variant,
    batches: Vec<usize>,
}

fn time(group: &Group) -> f64 {
    group.durations.total().unwrap_or(0.0)
}

/// Time and launches, by which rows are ranked.
fn weight<'a>(groups: impl IntoIterator<Item = &'a Group>) -> (u64, u64) {
    let add = |(ns, launches): (u64, u64), group: &Group| {
        (ns.saturating_add(time(group) as u64), launches + group.dispatches)
    };
    groups.into_iter().fold((0, 0), add)
}

/// `shapes` has the launches by kernel and shape, largest first.
pub(super) fn rank(classifier: &Classifier, shapes: &[Group], total_ns: Option<f64>, most: usize) -> Rows {
    let scan = classifier.metrics.scan();
    let by_time = by_duration(scan, shapes);
    // A row may yet split into smaller ones, whose places the next rows then take.
    let (candidates, rest) = by_time.split_at(most.saturating_mul(2).min(by_time.len()));
    let (mut sorter, mut batches, mut rows) = (Sorter::default(), Vec::new(), Vec::new());
    for (variant, shapes) in candidates {
        let first = batches.len();
        batches.extend(sorter.add(scan, shapes));
        rows.push(Row { variant: *variant, batches: (first..batches.len()).collect() });
    }

    // The counts of the other kernels are aggregated too, since they show which units of the chip are there at all.
    let part_of = |row: &Dispatch| Some(sorter.part_of(scan, row)).filter(|part| part.is_some() || row.counted);
    let open = group::open_by_launch(&classifier.metrics, part_of);
    let groups = open.merged(Some);
    let live_cells = classifier.live_cells(groups.iter().map(|(_, group)| group));
    let launches = |batch: usize| batches[batch].iter().map(|shape| &shape.first);
    let mut parts: Vec<Vec<Part>> = batches.iter().map(|_| Vec::new()).collect();
    for (key, group) in groups {
        let Some(key) = key else { continue };
        let shapes: Vec<&Dispatch> = launches(key.batch).collect();
        let judgement = classifier.classify(&group, &shapes, &live_cells);
        parts[key.batch].push(Part { key, group, shapes, judgement });
    }

    let weight_of = |row: &Row| weight(row.batches.iter().flat_map(|&batch| batches[batch].iter().copied()));
    let mut rows: Vec<Row> = rows.into_iter().flat_map(|row| by_bound(scan, row, &parts)).collect();
    rows.sort_by_cached_key(|row| std::cmp::Reverse(weight_of(row)));
    let least = rest.first().map(|(_, shapes)| weight(shapes.iter().copied()));
    let hidden = rows.split_off(rows.iter().take(most).take_while(|row| Some(weight_of(row)) >= least).count());
    let hidden = hidden.iter().map(|row| batches[row.batches[0]][0]).chain(rest.iter().map(|(_, shapes)| shapes[0]));
    let other_kernels = hidden.map(|shape| identity(scan, &shape.first).0).collect::<HashSet<Name>>().len() as u64;

    let parts_of: Vec<Vec<&Part>> = rows.iter().map(|row| largest_first(&row.batches, &parts)).collect();
    let judged: Vec<Vec<&Part>> = parts_of.iter().map(|parts| with_leading_bound(parts)).collect();
    let keys = judged.iter().enumerate().flat_map(|(row, parts)| parts.iter().map(move |part| (part.key, row)));
    let judged_row_of: HashMap<PartKey, usize> = keys.collect();
    // GPUs of one model are not pooled if their ceilings differ. Those with the most time then speak for the row.
    let pooled: HashMap<usize, Group> =
        open.merged(|key| judged_row_of.get(&key?).copied()).into_iter().rev().collect();
    let kernel = |row: usize| {
        let group = Group::of_all(parts_of[row].iter().map(|part| &part.group))?;
        let (pooled, leading) = (pooled.get(&row)?, judged[row].first()?);
        let batches: IndexSet<usize> = judged[row].iter().map(|part| part.key.batch).collect();
        let shapes: Vec<&Dispatch> = batches.into_iter().flat_map(launches).collect();
        // Launches that are memory-bound in L2 and beyond it need not be so together.
        let together = classifier.classify(pooled, &shapes, &live_cells);
        let judgement = if together.class == leading.judgement.class { &together } else { &leading.judgement };
        let mut verdict = judgement.verdict.clone();
        let findings = findings::merge(&parts_of[row]);
        findings::lead_with(&mut verdict, &findings);
        Some(KernelSummary {
            name: scan.kernel_name(group.first.kernel).to_owned(),
            variant: rows[row].variant,
            share_pct: group.durations.total().zip(total_ns.filter(|&ns| ns > 0.0)).map(|(own, all)| 100.0 * own / all),
            judged: Group { metrics: Default::default(), first: *shapes[0], ..pooled.clone() },
            judged_shapes: shapes.len(),
            group,
            verdict,
            findings,
        })
    };
    let kernels = (0..rows.len()).map_while(kernel).collect();
    Rows { kernels, other_kernels, judged: JudgedLaunches { sorter, rows: judged_row_of } }
}

fn largest_first<'a, 'b>(batches: &[usize], parts: &'a [Vec<Part<'b>>]) -> Vec<&'a Part<'b>> {
    let mut parts: Vec<&Part> = batches.iter().flat_map(|&batch| &parts[batch]).collect();
    parts.sort_by_key(|part| std::cmp::Reverse(weight([&part.group])));
    parts
}

/// The parts whose bound has the most time, outliers aside.
fn with_leading_bound<'a, 'b>(parts: &[&'a Part<'b>]) -> Vec<&'a Part<'b>> {
    let has_usual = parts.iter().any(|part| part.key.pace != Pace::Outlier);
    let mut by_bound: IndexMap<Bound, Vec<&Part>> = IndexMap::new();
    for &part in parts.iter().filter(|part| part.key.pace != Pace::Outlier || !has_usual) {
        by_bound.entry(part.judgement.class).or_default().push(part);
    }
    let heaviest = by_bound.into_values().rev().max_by_key(|parts| weight(parts.iter().map(|part| &part.group)));
    heaviest.unwrap_or_default()
}

/// Splits a row where shapes with a notable share of its time have another bound than the rest.
fn by_bound(scan: &Scan, row: Row, parts: &[Vec<Part>]) -> Vec<Row> {
    let weight_of = |batches: &[usize]| weight(batches.iter().flat_map(|&batch| &parts[batch]).map(|part| &part.group));
    let mut by_bound: IndexMap<Option<Bound>, Vec<usize>> = IndexMap::new();
    for &batch in &row.batches {
        let leading = with_leading_bound(&largest_first(&[batch], parts));
        by_bound.entry(leading.first().map(|part| part.judgement.class)).or_default().push(batch);
    }
    let (total_ns, launches) = weight_of(&row.batches);
    let is_notable = |batches: &Vec<usize>| match weight_of(batches) {
        (_, own) if total_ns == 0 => own as f64 >= NOTABLE_VARIANT * launches as f64,
        (own_ns, _) => own_ns as f64 >= NOTABLE_VARIANT * total_ns as f64,
    };
    let (notable, rest): (Vec<Vec<usize>>, Vec<Vec<usize>>) = by_bound.into_values().partition(is_notable);
    if notable.len() < 2 {
        return vec![row];
    }
    let row_of = |batches: Vec<usize>| {
        let shapes: Vec<&Dispatch> =
            batches.iter().filter_map(|&batch| parts[batch].first()).flat_map(|part| part.shapes.clone()).collect();
        let variant = match shapes[..] {
            [only] => Variant::Shape(Shape::of(scan, only)),
            _ => Variant::Shapes(shapes.len()),
        };
        Row { variant, batches }
    };
    notable.into_iter().chain([rest.concat()]).filter(|batches| !batches.is_empty()).map(row_of).collect()
}

/// Each kernel's shapes, split where their durations differ much. Rows and their shapes are largest first.
fn by_duration<'a>(scan: &Scan, shapes: &'a [Group]) -> Vec<(Variant, Vec<&'a Group>)> {
    let mut kernels: IndexMap<Name, Vec<&Group>> = IndexMap::new();
    shapes.iter().for_each(|shape| kernels.entry(identity(scan, &shape.first).0).or_default().push(shape));
    let mut rows = Vec::new();
    for shapes in kernels.into_values() {
        let total: f64 = shapes.iter().map(|shape| time(shape)).sum();
        let notable = shapes.iter().take_while(|shape| time(shape) >= NOTABLE_VARIANT * total).count();
        let (own, rest) = shapes.split_at(if notable + 1 == shapes.len() { shapes.len() } else { notable });
        let parts = own.chunks(1).chain([rest]).filter(|part| !part.is_empty());
        let means =
            || parts.clone().map(|part| weight(part.iter().copied())).map(|(ns, launches)| ns as f64 / launches as f64);
        if total > 0.0 && means().fold(0.0, f64::max) >= MUCH * means().fold(f64::INFINITY, f64::min) {
            let variant = |part: &[&Group]| match part {
                [only] => Variant::Shape(Shape::of(scan, &only.first)),
                _ => Variant::OtherShapes,
            };
            rows.extend(parts.map(|part| (variant(part), part.to_vec())));
        } else {
            rows.push((Variant::Whole, shapes.clone()));
        }
    }
    rows.sort_by_cached_key(|(_, shapes)| std::cmp::Reverse(weight(shapes.iter().copied())));
    rows
}

impl JudgedLaunches {
    /// The row whose verdict speaks for a launch.
    pub fn row_of(&self, scan: &Scan, launch: &Dispatch) -> Option<usize> {
        self.rows.get(&self.sorter.part_of(scan, launch)?).copied()
    }
}
