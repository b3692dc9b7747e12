//! `--snapshot` and `rcap replay`: a dispatch taken out of its program.

use rcap_format::snapshot::{Part, Snapshot, Writer};
use rcap_tests::{Bed, Model, Rocm};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

/// Saves the second launch of the chosen kernels, which comes from a graph, and deletes the program.
fn save(bed: &Bed, kernels: &str) -> Vec<PathBuf> {
    std::fs::copy(bed.program("replayed"), bed.path("app")).unwrap();
    let options = ["--snapshot", "saved", "--set", "timing", "--kernel", kernels, "--launches", "2"];
    bed.rcap(["run"].into_iter().chain(options).chain(["./app", "effects"])).success().prints("digest module 6");
    std::fs::remove_file(bed.path("app")).unwrap();
    bed.clear_truth();
    std::fs::read_dir(bed.path("saved")).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn snapshots_replay_after_the_program_is_gone() {
    for rocm in [Rocm::V7, Rocm::V6] {
        let bed = Bed::new().rocm(rocm);
        let files = save(&bed, "increment|module_total|chain");
        assert_eq!(files.len(), 3);
        for path in files.iter().chain([&bed.path("saved")]) {
            assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?} is not private");
        }
        let output = bed.rcap(["replay", "saved", "--repeat", "4"]).success().prints("set-up").prints("of 4 runs, min");
        assert_eq!(output.stdout.matches("matches byte for byte").count(), 3);
        assert!(!output.stdout.contains("changed pages of 0 bytes"), "{}", output.stdout);
        assert_eq!(bed.truth().dispatches.len(), 3 * 4);
    }
}

#[test]
fn counters_can_be_collected_later() {
    let bed = Bed::new();
    save(&bed, "increment");
    bed.rcap(["replay", "saved", "--set", "full", "-m", "SQ_WAVES", "-o", "later.rcap"]).success().prints("matches");
    let table = bed.table(["later.rcap"]);
    let row = table.kernel("increment")[0];
    assert_eq!((table.len(), row.int("SQ_WAVES")), (1, bed.truth().kernel("increment")[0].waves));
    assert!(row.float("l2_hit_pct") > 0.0 && row.float("hbm_write_bytes") > 0.0);
}

#[test]
fn an_output_that_differs_is_a_mismatch() {
    let bed = Bed::new();
    let path = save(&bed, "increment").remove(0);
    let snapshot = Snapshot::open(&path).unwrap();
    let mut writer = Writer::new(Vec::new(), snapshot.head()).unwrap();
    let corrupted = snapshot.pieces(Part::After).next().unwrap();
    for (part, piece) in [Part::Code, Part::Before, Part::After]
        .into_iter()
        .flat_map(|part| snapshot.pieces(part).map(move |piece| (part, piece)))
    {
        let mut bytes = vec![0; (piece.end - piece.start) as usize];
        snapshot.overlay(part, piece.start, &mut bytes).unwrap();
        bytes[0] ^= u8::from(part == Part::After && piece == corrupted);
        writer.write(part, piece.start, &bytes).unwrap();
    }
    std::fs::write(bed.path("other.rsnap"), writer.finish(snapshot.duration_ns()).unwrap()).unwrap();
    bed.rcap(["replay", "other.rsnap"])
        .code(1)
        .prints("MISMATCH")
        .prints("1 byte not")
        .prints(&format!("{:#x}", corrupted.start));
}

#[test]
fn a_damaged_snapshot_or_another_architecture_is_refused() {
    let bed = Bed::new();
    let path = save(&bed, "increment").remove(0);
    Bed::new().gpus([Model::Mi210]).rcap(["replay", path.to_str().unwrap()]).code(125).says("gfx942").says("gfx90a");

    let mut bytes = std::fs::read(&path).unwrap();
    let middle = bytes.len() / 2;
    std::fs::write(bed.path("cut.rsnap"), &bytes[..middle]).unwrap();
    bed.rcap(["replay", "cut.rsnap"]).code(125).says("cut short");
    bytes[middle] ^= 1;
    std::fs::write(&path, bytes).unwrap();
    bed.rcap(["replay", "saved"]).code(125).says("damaged");
    assert!(bed.truth().dispatches.is_empty());
}
