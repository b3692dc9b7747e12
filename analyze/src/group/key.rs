//! What dispatches can be grouped by.

use foldhash::HashMap;

use crate::{Dataset, Dispatch, RangeKey, TextKey};

/// Something that the dispatches of a group have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Key {
    /// The kernel's full name.
    Kernel,
    /// Grid, workgroup and code object.
    Shape,
    /// The innermost range's path.
    Range,
    /// The process's rank.
    Rank,
    /// The GPU, and with it the host.
    Gpu,
}

impl Key {
    pub(crate) const ALL: [Self; 5] = [Self::Kernel, Self::Shape, Self::Range, Self::Rank, Self::Gpu];

    /// Its name in `--by` and in tables.
    pub fn name(self) -> &'static str {
        ["kernel", "shape", "range", "rank", "gpu"][self as usize]
    }
}

/// Grid, workgroup and code object: what tells apart the variants that are launched under one name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Shape {
    /// The grid's size in work-items.
    pub grid: [u32; 3],
    /// A workgroup's size in work-items.
    pub workgroup: [u32; 3],
    /// A hash of the code object.
    pub code_object_hash: Option<u64>,
}

impl Shape {
    /// Grid and workgroup without their trailing ones, as `4096x16/256`.
    pub fn sizes(&self) -> String {
        let spell = |size: &[u32; 3]| {
            let used = size.iter().rposition(|&extent| extent > 1).unwrap_or(0);
            size[..=used].iter().map(u32::to_string).collect::<Vec<_>>().join("x")
        };
        format!("{}/{}", spell(&self.grid), spell(&self.workgroup))
    }
}

/// The sizes, then `@` and the code object's hash where that is known.
impl std::fmt::Display for Shape {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.sizes())?;
        self.code_object_hash.map_or(Ok(()), |hash| write!(f, "@{hash:016x}"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct KeyValues {
    kernel: Option<TextKey>,
    shape: Option<Shape>,
    range: Option<RangeKey>,
    rank: Option<u32>,
    device: Option<usize>,
}

impl Dataset {
    /// The shape that a dispatch was launched with.
    pub fn shape(&self, row: &Dispatch) -> Shape {
        Shape { grid: row.grid, workgroup: row.workgroup, code_object_hash: self[row.kernel].facts.code_object_hash }
    }

    pub(crate) fn key_values(&self, keys: &[Key]) -> impl Fn(&Dispatch) -> Option<KeyValues> + Sync {
        // One device has a key of its own in each run.
        let mut first = HashMap::default();
        let devices: Vec<usize> = self
            .gpus()
            .map(|(key, gpu)| *first.entry((&gpu.agent.host, gpu.agent.gpu)).or_insert(key.index()))
            .collect();
        let [kernel, shape, range, rank, gpu] = Key::ALL.map(|key| keys.contains(&key));
        move |row| {
            Some(KeyValues {
                kernel: kernel.then(|| self[row.kernel].name),
                shape: shape.then(|| self.shape(row)),
                range: row.range.filter(|_| range),
                rank: self[row.process].facts.rank.filter(|_| rank),
                device: gpu.then(|| devices[row.gpu.index()]),
            })
        }
    }
}
