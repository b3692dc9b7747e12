//! Memory copies, by every call that makes one.

use crate::expect::Mode;
use rcap_format::CopyDirection::{self, *};
use rcap_format::{Capture, MemoryCopy, Status};
use rcap_tests::{Bed, Model, Rocm};

const MIB: u64 = 1 << 20;

/// In the order of their starts.
fn copies(bed: &Bed) -> Vec<MemoryCopy> {
    let capture = Capture::open(bed.path("run.rcap")).unwrap();
    let mut copies: Vec<_> =
        capture.chunks::<MemoryCopy>().iter().flat_map(|chunk| capture.read(chunk).unwrap()).collect();
    copies.sort_by_key(|copy| copy.time.start_ns);
    copies
}

/// Each copy's source and target, as node numbers with the host's 0, and its MiB.
fn routes(copies: &[MemoryCopy]) -> Vec<(u32, u32, u64)> {
    copies.iter().map(|copy| (copy.from.unwrap().0, copy.to.unwrap().0, copy.bytes.unwrap() / MIB)).collect()
}

fn record_case(bed: &Bed, case: &str) {
    bed.record(Mode::Timing.options(), "hsa_cases", [&*bed.code_objects("hsa_kernels"), case]);
}

/// `expected` has each copy's direction and MiB.
#[track_caller]
fn copies_are_true(bed: &Bed, expected: &[(CopyDirection, u64)]) {
    let copies = copies(bed);
    assert_eq!(copies.iter().map(|copy| (copy.direction, copy.bytes.unwrap() / MIB)).collect::<Vec<_>>(), expected);
    // An engine is given a large copy in pieces, and the small copies are the runtime's own.
    let mut transfers = bed.truth().transfers;
    transfers.dedup_by(|piece, whole| {
        let continues = piece.start_ns == whole.end_ns;
        if continues {
            (whole.bytes, whole.end_ns) = (whole.bytes + piece.bytes, piece.end_ns);
        }
        continues
    });
    transfers.retain(|transfer| transfer.bytes >= MIB);
    assert_eq!(transfers.len(), copies.len(), "{transfers:?}");
    for (copy, truth) in copies.iter().zip(transfers) {
        let errors = [copy.time.start_ns.abs_diff(truth.start_ns), copy.time.end_ns.abs_diff(truth.end_ns)];
        assert!(copy.bytes == Some(truth.bytes) && errors.iter().all(|&ns| ns < 2000), "{copy:?} is not {truth:?}");
    }
}

#[test]
fn copies_have_their_direction_size_and_times() {
    for rocm in Rocm::ALL {
        let bed = Bed::new().rocm(rocm).gpus([Model::Mi300x; 2]);
        bed.record(Mode::Timing.options(), "puppet", ["copy:16777216"]);
        copies_are_true(&bed, &[(HostToDevice, 16), (DeviceToHost, 4)]);
        bed.clear_truth();
        record_case(&bed, "copies");
        copies_are_true(&bed, &[(HostToDevice, 16), (DeviceToDevice, 8), (DeviceToHost, 4)]);
    }
}

#[test]
fn synchronous_copies_are_recorded_with_the_times_of_their_calls() {
    for rocm in Rocm::ALL {
        let bed = Bed::new().rocm(rocm).gpus([Model::Mi300x; 2]);
        record_case(&bed, "synchronous_copies");
        let copies = copies(&bed);
        assert_eq!(routes(&copies), [(0, 1, 16), (1, 2, 8), (2, 0, 4)]);
        // The runtime takes a copy between two GPUs through the host.
        for (copy, legs) in copies.iter().zip([1, 2, 1]) {
            let is_within = |start_ns, end_ns| copy.time.start_ns <= start_ns && end_ns <= copy.time.end_ns;
            let within = bed.truth().transfers.into_iter().filter(|piece| is_within(piece.start_ns, piece.end_ns));
            assert_eq!(within.map(|piece| piece.bytes).sum::<u64>(), legs * copy.bytes.unwrap(), "{copy:?}");
        }
    }
}

#[test]
fn rectangular_copies_name_the_owners_of_both_ends() {
    let bed = Bed::new().gpus([Model::Mi300x; 2]);
    record_case(&bed, "rectangular_copies");
    copies_are_true(&bed, &[(HostToDevice, 4), (DeviceToDevice, 2), (DeviceToHost, 1)]);
    assert_eq!(routes(&copies(&bed)), [(0, 1, 4), (1, 2, 2), (2, 0, 1)]);
}

#[test]
fn each_transfer_of_a_batch_has_a_row_and_only_a_lone_one_has_times() {
    let bed = Bed::new().shaped_as_rocm10().gpus([Model::Mi300x; 2]);
    let code_objects = bed.code_objects("hsa_kernels");
    bed.record(Mode::Timing.options(), "rocm10_cases", [&*code_objects, "batch_copies"]).prints("done\n");
    let all = copies(&bed);
    assert_eq!(routes(&all), [(0, 1, 1), (0, 1, 2), (0, 2, 3), (1, 0, 4), (1, 2, 4), (1, 2, 5), (2, 1, 5)]);
    let truth = bed.truth().transfers.into_iter().find(|transfer| transfer.bytes == MIB).unwrap();
    assert!(all[0].status == Status::Ok && all[0].time.end_ns.abs_diff(truth.end_ns) < 2000, "{:?}", all[0]);
    assert!(all[1..].iter().all(|copy| copy.status == Status::Unmeasured), "{all:?}");

    // A later version of the operations may have another size, so nothing of such a batch can be read.
    let output = bed.record(Mode::Timing.options(), "rocm10_cases", [&*code_objects, "batch_copies", "2"]);
    output.prints("done\n").says("batches of copies are missing").says("HSA runtime 1.");
    assert_eq!(routes(&copies(&bed)), [(0, 1, 1)]);
}
