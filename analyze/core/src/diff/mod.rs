//! What changed between two runs.

mod condition;
mod gate;
mod intact;
mod overview;
mod table;

use foldhash::HashMap;
use indexmap::{IndexMap, IndexSet};

use crate::column::{Column, ColumnData, Role};
use crate::error::Error;
use crate::group::{self, Aggregate, Durations, Group, Key, Shape};
use crate::health;
use crate::message::{Code, Message};
use crate::metrics::{Dims, Metric, Metrics, default_metrics};
use crate::store::Gpu;
use crate::table::key_columns;
use crate::text::short_names;
use crate::timeline;
use crate::view::Scan;

pub use condition::Condition;
pub use gate::Violation;
pub use intact::check_intact;

/// Two runs side by side, with their groups matched by the values of their keys.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Diff {
    /// The names of the columns that rows were matched by.
    pub keys: Vec<String>,
    /// For each of those, whether its values are numbers.
    numeric_keys: Vec<bool>,
    /// The metrics that each group holds.
    pub metrics: Vec<Metric>,
    /// The names of the metrics that say most about a change, as the catalogue's section `diff` lists them.
    pub telling_metrics: Vec<String>,
    /// The rows, largest change in total time first.
    pub rows: Vec<DiffRow>,
    /// The time with no kernel running, summed over the GPUs, before and after; absent where it is not known or
    /// counting serialised the run.
    pub idle_ns: [Option<f64>; 2],
    /// What makes the comparison doubtful.
    pub warnings: Vec<Message>,
}

/// One kernel, or other group, before and after.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DiffRow {
    /// Its value for each of [`Diff::keys`].
    pub key: Vec<Option<KeyValue>>,
    /// The kernel's name in the first run, if it was matched with a kernel of another name.
    pub renamed_from: Option<String>,
    /// Absent if it was added.
    pub before: Option<Group>,
    /// Absent if it was removed.
    pub after: Option<Group>,
}

/// The value of one of the keys that rows are matched by.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum KeyValue {
    /// A rank or a GPU's number.
    Number(i64),
    /// A name, a path or a shape.
    Text(String),
}

impl KeyValue {
    /// The number, unless it is text.
    pub fn number(&self) -> Option<i64> {
        if let Self::Number(number) = *self { Some(number) } else { None }
    }

    /// The text, unless it is a number.
    pub fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }
}

impl std::fmt::Display for KeyValue {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

impl DiffRow {
    /// `matched`, `added` or `removed`.
    pub fn status(&self) -> &'static str {
        match (&self.before, &self.after) {
            (Some(_), Some(_)) => "matched",
            (None, _) => "added",
            (_, None) => "removed",
        }
    }

    /// After less before, where a side that lacks the row took no time.
    pub fn total_change_ns(&self) -> Option<f64> {
        let total = |side: &Option<Group>| side.as_ref().map_or(Some(0.0), |group| group.durations.total());
        Some(total(&self.after)? - total(&self.before)?)
    }

    /// Whether the mean durations differ by more than twice the standard error of their difference. It takes two
    /// launches on each side, and knows only the spread within each run, not that from run to run.
    pub fn beyond_noise(&self) -> Option<bool> {
        let (before, after) = (&self.before.as_ref()?.durations, &self.after.as_ref()?.durations);
        let variance = |side: &Durations| Some(side.deviation()?.powi(2) / side.count() as f64);
        Some((after.mean()? - before.mean()?).abs() > 2.0 * (variance(before)? + variance(after)?).sqrt())
    }
}

/// The messages of two runs, each saying which run it is about. One that both have is given once.
pub fn label_messages([before, after]: &[Vec<Message>; 2]) -> Vec<Message> {
    let of_first =
        before.iter().map(|message| message.labelled(if after.contains(message) { "both runs" } else { "before" }));
    let of_second = after.iter().filter(|message| !before.contains(message)).map(|message| message.labelled("after"));
    of_first.chain(of_second).collect()
}

impl Diff {
    /// The messages of the two runs, and then those of the comparison.
    pub fn messages(&self, of_runs: &[Vec<Message>; 2]) -> Vec<Message> {
        [label_messages(of_runs), self.warnings.clone()].concat()
    }

    /// Compares `metrics`, or with `None` the default metrics that both sides have. Each scan gets the messages
    /// about its own side.
    pub fn new(before: &Scan, after: &Scan, keys: &[Key], metrics: Option<&[String]>) -> Result<Self, Error> {
        let names = metrics.map_or_else(|| Self::shared_metrics(before, after), <[_]>::to_vec);
        let sides = [
            (before, Metrics::new(before, &names, &Dims::Device)?),
            (after, Metrics::new(after, &names, &Dims::Device)?),
        ];
        let by_model = sides.iter().any(|(_, metrics)| metrics.classes.len() > 1);
        let by_host = keys.contains(&Key::Gpu) && (before.has_several_hosts() || after.has_several_hosts());
        let groups = sides.each_ref().map(|(_, metrics)| {
            let groups = group::by_keys(metrics, keys, Aggregate::Mean);
            group::remark_on(&groups, metrics);
            health::spot_check(metrics);
            groups
        });
        let renamed = if keys.contains(&Key::Kernel) { lone_pair([before, after], &groups) } else { None };
        let columns = |side: usize, hashed: bool| {
            let mut columns = label_columns(sides[side].0, keys, &groups[side], by_model, by_host, hashed);
            let kernels = columns.iter_mut().find(|column| column.name == Key::Kernel.name());
            if let (Some([old, new]), Some(Column { data: ColumnData::String { words, .. }, .. })) = (renamed, kernels)
            {
                words.iter_mut().filter(|name| *name == old).for_each(|name| new.clone_into(name));
            }
            columns
        };

        // A change of code changes the hash in a shape, so the hash counts only where sizes alone are ambiguous.
        let (plain, hashed) =
            ([0, 1].map(|side| key_values(&columns(side, false))), [0, 1].map(|side| key_values(&columns(side, true))));
        let mut uses: HashMap<&[Option<KeyValue>], [usize; 2]> = HashMap::default();
        for (side, keys) in plain.iter().enumerate() {
            keys.iter().for_each(|key| uses.entry(key).or_default()[side] += 1);
        }
        let describe = |column: Column| (column.name, matches!(column.data, ColumnData::Integer(_)));
        let (key_names, numeric_keys) = columns(0, false).into_iter().map(describe).unzip();
        let mut rows: IndexMap<_, [Option<Group>; 2]> = IndexMap::new();
        for (side, groups) in groups.into_iter().enumerate() {
            for (at, group) in groups.into_iter().enumerate() {
                let plain = plain[side].get(at).cloned().unwrap_or_default();
                let ambiguous = uses.get(plain.as_slice()).is_some_and(|uses| uses.iter().any(|&count| count > 1));
                let mut key = (if ambiguous { hashed[side][at].clone() } else { plain }, 0);
                while rows.get(&key).is_some_and(|row| row[side].is_some()) {
                    key.1 += 1;
                }
                rows.entry(key).or_default()[side] = Some(group);
            }
        }
        let row = |((key, _), [first, second]): (_, [Option<Group>; 2])| {
            let name = first.as_ref().map(|group| before.kernel_name(group.first.kernel));
            let renamed_from = renamed.map(|[old, _]| old).filter(|&old| name == Some(old)).map(str::to_owned);
            DiffRow { key, renamed_from, before: first, after: second }
        };
        let mut rows: Vec<_> = rows.into_iter().map(row).collect();
        let size = |row: &DiffRow| row.total_change_ns().map_or(-1.0, f64::abs);
        rows.sort_by(|a, b| size(b).total_cmp(&size(a)));

        let [(_, first), (_, second)] = &sides;
        let mut warnings = check_comparable(before, after, &rows);
        if let Some([old, new]) = renamed {
            let names = short_names(&[old, new]);
            let text = format!(
                "{} is compared with {}, as each is the only kernel that the other run lacks",
                names[0], names[1]
            );
            warnings.push(Message::note(Code::PairedKernels, text));
        }
        Ok(Self {
            keys: key_names,
            numeric_keys,
            metrics: described(first, second),
            telling_metrics: after.sections().metrics("diff").map(str::to_owned).collect(),
            rows,
            idle_ns: [before, after].map(idle_ns),
            warnings,
        })
    }

    /// The default metrics that both sides can give.
    pub fn shared_metrics(before: &Scan, after: &Scan) -> Vec<String> {
        let names: IndexSet<String> = [before, after].into_iter().flat_map(|side| default_metrics(side)).collect();
        let names = Vec::from_iter(names);
        let sides = [before, after].map(|side| Metrics::if_available(side, &names, &Dims::Device));
        let shared = |(at, _): &(usize, String)| sides.iter().all(|side| side.list()[*at].available);
        names.into_iter().enumerate().filter(shared).map(|(_, name)| name).collect()
    }
}

/// The one kernel that only the first run has and the one that only the second has, if there is one of each.
fn lone_pair<'a>(scans: [&'a Scan; 2], groups: &[Vec<Group>; 2]) -> Option<[&'a str; 2]> {
    let names = [0, 1].map(|side| {
        groups[side].iter().map(|group| scans[side].kernel_name(group.first.kernel)).collect::<IndexSet<_>>()
    });
    let [removed, added] = [0, 1].map(|side| names[side].difference(&names[1 - side]).copied().collect::<Vec<_>>());
    if let ([old], [new]) = (&removed[..], &added[..]) { Some([old, new]) } else { None }
}

fn described(first: &Metrics, second: &Metrics) -> Vec<Metric> {
    first.list().iter().zip(second.list()).map(|(a, b)| if a.available { a } else { b }).cloned().collect()
}

fn label_columns(
    scan: &Scan,
    keys: &[Key],
    groups: &[Group],
    by_model: bool,
    by_host: bool,
    hashed: bool,
) -> Vec<Column> {
    let of_gpu = |name, text: fn(&Gpu) -> String| {
        Column::interned(name, groups, |group| Some(group.first.gpu), |gpu| text(&scan[gpu])).key()
    };
    let of_key = |&key: &Key| match key {
        Key::Shape if !hashed => {
            vec![
                Column::interned("shape", groups, |group| Some(Shape::of(scan, &group.first)), |shape| shape.sizes())
                    .key(),
            ]
        }
        _ => key_columns(scan, key, groups, |group| Some(group)),
    };
    let mut columns: Vec<Column> = keys.iter().flat_map(of_key).collect();
    columns.retain(|column| column.role == Role::Key && column.name != "host");
    columns.extend(by_host.then(|| of_gpu("host", |gpu| gpu.agent.host.clone())));
    columns.extend(by_model.then(|| of_gpu("gpu_model", Gpu::model)));
    columns
}

fn key_values(columns: &[Column]) -> Vec<Vec<Option<KeyValue>>> {
    let value = |column: &Column, row: usize| match &column.data {
        ColumnData::Integer(numbers) => numbers[row].map(KeyValue::Number),
        _ => column.text(row).map(|text| KeyValue::Text(text.to_owned())),
    };
    let rows = columns.first().map_or(0, Column::len);
    (0..rows).map(|row| columns.iter().map(|column| value(column, row)).collect()).collect()
}

fn idle_ns(scan: &Scan) -> Option<f64> {
    if scan.is_serialised() { None } else { timeline::idle_ns(scan).map(|ns| ns as f64) }
}

fn check_comparable(before: &Scan, after: &Scan, rows: &[DiffRow]) -> Vec<Message> {
    let mut warnings = Vec::new();
    if before.is_serialised() != after.is_serialised() {
        let which = if before.is_serialised() { "first" } else { "second" };
        warnings.push(Message::warning(Code::NotComparable, format!(
            "only the {which} run was serialised by counting, so its kernels never overlapped: times are not comparable"
        )));
    }
    let models = [before, after].map(|side| side.chosen_gpus().map(|(_, gpu)| gpu.model()).collect::<IndexSet<_>>());
    if models[0] != models[1] && models.iter().all(|models| !models.is_empty()) {
        let [first, second] = models.map(|models| Vec::from_iter(models).join(", "));
        warnings.push(Message::note(
            Code::NotComparable,
            format!("the runs are on different GPUs: {first} against {second}"),
        ));
    }
    if !rows.iter().any(|row| row.before.is_some() && row.after.is_some()) {
        warnings.push(Message::warning(Code::NotComparable, "no row of the first run has a match in the second"));
    }
    warnings
}
