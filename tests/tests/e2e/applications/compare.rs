//! Compares `run.rcap` with the truth log.

use crate::expect;
use rcap_tests::{Bed, Dispatch, Place, Row, Table, Transfer};

/// How far the conversion of a GPU's timestamps may be out.
const CLOCK_ERROR_NS: u64 = 2000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Timed,
    Counted,
}

impl Mode {
    pub fn options(self) -> [&'static str; 2] {
        ["--set", if self == Mode::Timed { "timing" } else { "overview" }]
    }

    fn expected(self) -> expect::Mode {
        if self == Mode::Timed { expect::Mode::Timing } else { expect::Mode::Counting }
    }
}

pub fn is_collective(dispatch: &Dispatch) -> bool {
    dispatch.kernel.contains("ncclDevKernel")
}

/// There is one row for each dispatch, with its name, shape, times and, if counted, waves. Collectives are only timed.
#[track_caller]
pub fn dispatches(bed: &Bed, mode: Mode) {
    let (table, truth) = (mode.expected().table(bed, "run.rcap"), bed.truth().dispatches);
    assert!(!truth.is_empty(), "nothing ran");
    for (row, dispatch) in expect::pair(&table, &truth) {
        if mode == Mode::Counted && is_collective(dispatch) {
            let is_timed = expect::within_one_percent(row.float("duration_ns"), dispatch.duration_ns() as f64);
            assert!(is_timed && row.is_null("SQ_WAVES") && row.text("reason").contains("collective"), "{row:?}");
        } else {
            expect::row_is_true(row, dispatch, mode.expected());
        }
        let holds = row.int("lds_bytes") == u64::from(dispatch.lds_bytes)
            && row.int("start_ns").abs_diff(dispatch.start_ns) < CLOCK_ERROR_NS;
        assert!(holds, "{row:?}\nis not\n{dispatch:?}");
    }
}

pub fn copy_table(bed: &Bed) -> Table {
    let query = "select * from copies order by duration_ns";
    Table::parse(&bed.ranalyze(["sql", query, "run.rcap", "--format", "csv"]).success().stdout)
}

fn place(copy: Row, column: &str) -> Place {
    if copy.is_null(column) { Place::Host } else { Place::Gpu(copy.int(column) as u32) }
}

/// Every recorded copy took place, between those memories and within those times. Returns the transfers that no copy
/// accounts for, apart from the runtime's loading of code.
#[track_caller]
pub fn unrecorded_transfers(bed: &Bed) -> Vec<Transfer> {
    let mut transfers = bed.truth().transfers;
    for copy in copy_table(bed).rows() {
        assert_eq!(copy.text("status"), "ok", "{copy:?}");
        let ends = (copy.int("pid") as u32, Some(place(copy, "from_gpu")), place(copy, "to_gpu"));
        let (start_ns, end_ns) = (copy.int("start_ns"), copy.int("end_ns"));
        // An engine is given a large copy in pieces.
        let mut missing = copy.int("bytes");
        transfers.retain(|piece| {
            // A program may write to the variables of its code.
            let to = if piece.to == Place::Code { Place::Gpu(piece.gpu) } else { piece.to };
            let belongs = (piece.pid, piece.from, to) == ends
                && start_ns < piece.start_ns + CLOCK_ERROR_NS
                && piece.end_ns < end_ns + CLOCK_ERROR_NS
                && piece.bytes <= missing;
            missing -= if belongs { piece.bytes } else { 0 };
            !belongs
        });
        let near = transfers.iter().min_by_key(|piece| piece.start_ns.abs_diff(start_ns));
        assert!(missing == 0, "{missing} bytes of {copy:?} were not moved then; the nearest is {near:?}");
    }
    transfers.retain(|transfer| transfer.to != Place::Code);
    transfers
}

/// The recorded copies are all that took place.
#[track_caller]
pub fn copies(bed: &Bed) {
    let unrecorded = unrecorded_transfers(bed);
    assert!(unrecorded.is_empty(), "{} transfers have no row, such as {:?}", unrecorded.len(), unrecorded[0]);
}
