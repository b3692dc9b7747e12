//! Comparisons of a capture with what the simulator says happened.

use rcap_tests::{Bed, Dispatch, Rocm, Row, Table, identifier};
use std::collections::BTreeMap;

/// How a run is recorded.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Timing,
    /// `SQ_WAVES`, which differs between neighbouring launches of the example programs.
    Counting,
}

impl Mode {
    pub fn options(self) -> [&'static str; 2] {
        if self == Mode::Timing { ["--set", "timing"] } else { ["-m", "SQ_WAVES"] }
    }

    pub fn table(self, bed: &Bed, input: &str) -> Table {
        bed.table([input].into_iter().chain(self.options().into_iter().filter(|_| self == Mode::Counting)))
    }
}

/// Runs a test in every way that applies. ROCm 6 has no counters here.
pub fn in_every_mode(test: impl Fn(Bed, Mode)) {
    for (rocm, mode) in [(Rocm::V7, Mode::Timing), (Rocm::V7, Mode::Counting), (Rocm::V6, Mode::Timing)] {
        println!("{mode:?} on ROCm {rocm:?}");
        test(Bed::new().rocm(rocm), mode);
    }
}

/// The extents in the columns `NAME_x`, `NAME_y` and `NAME_z`.
pub fn extents(row: Row, name: &str) -> [u32; 3] {
    ["x", "y", "z"].map(|axis| row.int(&format!("{name}_{axis}")) as u32)
}

pub fn workgroups(row: Row) -> u32 {
    extents(row, "grid")[0] / extents(row, "workgroup")[0]
}

pub fn within_one_percent(value: f64, truth: f64) -> bool {
    (value - truth).abs() <= truth / 100.0
}

/// Pairs each row with the dispatch it stands for; there must be exactly one row per dispatch.
#[track_caller]
pub fn pair<'a>(table: &'a Table, truth: &'a [Dispatch]) -> Vec<(Row<'a>, &'a Dispatch)> {
    assert_eq!(table.len(), truth.len(), "one row per dispatch; {table:?}");
    // Launches that are alike in everything else pair up in order of time.
    let mut alike = BTreeMap::<_, (Vec<Row>, Vec<&Dispatch>)>::new();
    for row in table.rows() {
        assert!(!row.is_null("start_ns"), "no times in {row:?}");
        let key = (row.int("pid") as u32, row.int("gpu") as u32, extents(row, "grid"), extents(row, "workgroup"));
        alike.entry(key).or_default().0.push(row);
    }
    for kernel in truth {
        alike.entry((kernel.pid, kernel.gpu, kernel.grid, kernel.workgroup)).or_default().1.push(kernel);
    }
    let mut pairs = Vec::new();
    for (key, (mut rows, kernels)) in alike {
        assert_eq!(rows.len(), kernels.len(), "rows against dispatches of (pid, gpu, grid, workgroup) {key:?}");
        rows.sort_by_cached_key(|row| row.int("start_ns"));
        pairs.extend(rows.into_iter().zip(kernels));
    }
    pairs
}

/// The row is finished, and has the dispatch's name, duration and, when counting, waves.
#[track_caller]
pub fn row_is_true(row: Row, truth: &Dispatch, mode: Mode) {
    let holds = row.text("status") == "ok"
        && row.text("kernel").contains(identifier(&truth.kernel))
        && within_one_percent(row.float("duration_ns"), truth.duration_ns() as f64)
        && (mode == Mode::Timing || row.int("SQ_WAVES") == truth.waves);
    assert!(holds, "{row:?}\nis not\n{truth:?}");
}

/// `input` holds every dispatch that ran, and nothing else. Returns its table.
#[track_caller]
pub fn complete(bed: &Bed, input: &str, mode: Mode) -> Table {
    let (table, truth) = (mode.table(bed, input), bed.truth().dispatches);
    assert!(!truth.is_empty(), "nothing ran");
    for (row, dispatch) in pair(&table, &truth) {
        row_is_true(row, dispatch, mode);
    }
    table
}

/// Records `puppet` taking these steps, and checks that the capture is [`complete`].
#[track_caller]
pub fn puppet_is_recorded(bed: &Bed, mode: Mode, steps: &str) -> Table {
    bed.record(mode.options(), "puppet", steps.split(' ')).prints("done\n");
    complete(bed, "run.rcap", mode)
}
