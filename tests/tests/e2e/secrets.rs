//! No secret reaches a capture, or anything that is made from one.

use rcap_tests::Bed;

#[track_caller]
fn no_output_has_a_secret(bed: &Bed, input: &str) {
    let mut shown = String::new();
    for (command, file) in [
        ("report IN -o page.html", Some("page.html")),
        ("diff IN IN -o diff.html", Some("diff.html")),
        ("perfetto IN -o trace.pftrace", Some("trace.pftrace")),
        ("IN", None),
        ("info IN", None),
        ("info IN --format json", None),
        ("explain hbm_read_gbps IN", None),
    ] {
        let output = bed.ranalyze(command.split(' ').map(|word| if word == "IN" { input } else { word })).success();
        let written = file.map(|file| std::fs::read(bed.path(file)).unwrap()).unwrap_or_default();
        let all = [output.stdout, output.stderr, String::from_utf8_lossy(&written).into()].concat();
        assert!(!all.contains("s3cret"), "`{command}` shows a secret");
        shown += &all;
    }
    assert!(shown.contains("--api-key *** --max-tokens 100"));
}

#[test]
fn a_recording_keeps_no_secret_and_the_program_gets_them_all() {
    let bed = Bed::new().env("AMD_LLM_PASSWD", "s3cret").env("GPU_CLOUD_AUTH", "s3cret");
    let bed = bed.env("ROCM_REPO_URL", "https://me:s3cret@example.invalid");
    let script = r#"echo "$2 $GPU_CLOUD_AUTH"; HF_TOKEN=s3cret "$0" run:3 sync"#;
    let program = [&bed.program("puppet"), "--api-key", "s3cret", "--max-tokens", "100"];
    let options = ["run", "--set", "timing", "-o", "run.rcap", "sh", "-c", script];
    bed.rcap(options.into_iter().chain(program)).success().prints("s3cret s3cret\n");
    no_output_has_a_secret(&bed, "run.rcap");
}

#[test]
fn an_import_keeps_no_secret() {
    let bed = Bed::new();
    let fixture = rcap_tests::workspace::root().join("analyze/import/tests/fixtures/77_results.json");
    let mut results: serde_json::Value = serde_json::from_slice(&std::fs::read(fixture).unwrap()).unwrap();
    let command = ["HF_TOKEN=s3cret", "./app", "--api-key", "s3cret", "--max-tokens", "100"];
    results["rocprofiler-sdk-tool"][0]["metadata"]["command"] = command.as_slice().into();
    std::fs::write(bed.path("77_results.json"), results.to_string()).unwrap();
    no_output_has_a_secret(&bed, "77_results.json");
}

#[test]
fn rcaps_own_messages_have_no_secret() {
    let bed = Bed::new();
    std::os::unix::fs::symlink("/usr/bin/true", bed.path("srun")).unwrap();
    for command in [["./srun", "--token=s3cret"], ["HF_TOKEN=s3cret", "python3"]] {
        let output = bed.rcap(["run"].into_iter().chain(command)).says("=***");
        assert!(!output.stderr.contains("s3cret"), "{output}");
    }
}
