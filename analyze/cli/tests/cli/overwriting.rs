//! No command replaces a capture or a snapshot unless it is told to.

use std::fs;

use crate::fixture::*;
use crate::harness::Folder;

const WORKLOAD: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../import/tests/fixtures/workload");

#[test]
fn a_recording_is_kept_whatever_its_name_unless_force_is_given() {
    let folder = Folder::with(&hits());
    let snapshot = [&rcap_format::snapshot::MAGIC[..], b"and the rest"].concat();
    let cut_capture = hits().bytes()[..20].to_vec();
    let import = format!("import '{WORKLOAD}'");
    for command in [
        "perfetto run.rcap",
        "report run.rcap",
        "table run.rcap",
        "sql 'select 1' run.rcap",
        "diff run.rcap run.rcap",
        &import,
    ] {
        for (name, bytes, kind) in [
            ("other.rcap", &hits().bytes(), "capture"),
            ("renamed.csv", &cut_capture, "capture"),
            ("kernel.html", &snapshot, "snapshot"),
        ] {
            fs::write(folder.path(name), bytes).unwrap();
            folder.refuses(
                &format!("{command} -o {name}"),
                &format!("{name}: it is a {kind}; choose another name, or give --force"),
            );
            assert_eq!(&fs::read(folder.path(name)).unwrap(), bytes, "{command}");
            folder.run(&format!("{command} -o {name} --force"));
            assert_ne!(&fs::read(folder.path(name)).unwrap(), bytes, "{command}");
        }
    }
    assert_eq!(fs::read_dir(folder.path(".")).unwrap().count(), 4);
}

#[test]
fn force_does_not_extend_to_an_input_and_is_not_needed_for_other_files() {
    let folder = Folder::with(&hits());
    folder.refuses("perfetto run.rcap -o run.rcap --force", "overwrite the input");
    assert_eq!(fs::read(folder.path("run.rcap")).unwrap(), hits().bytes());
    for earlier in ["", "x", "an earlier output"] {
        fs::write(folder.path("out.rcap"), earlier).unwrap();
        folder.run("table run.rcap --format csv -o out.rcap");
        assert!(fs::read_to_string(folder.path("out.rcap")).unwrap().starts_with("run_id,"));
    }
}

#[cfg(unix)]
#[test]
fn a_link_to_a_capture_is_not_written_through() {
    let folder = Folder::with(&hits());
    folder.save("other.rcap", &hits());
    std::os::unix::fs::symlink("other.rcap", folder.path("latest")).unwrap();
    folder.refuses("perfetto run.rcap -o latest", "it is a capture");
    assert_eq!(fs::read(folder.path("other.rcap")).unwrap(), hits().bytes());
}
