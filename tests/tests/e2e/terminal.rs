//! What `rcap` prints, word for word. After a deliberate change, run these tests with `UPDATE_EXPECT=1` and review the
//! difference in `terminal/`.

use expect_test::expect_file;
use rcap_tests::{Bed, Fault, Model, Output};

/// Runs each command line, and compares what all of them printed with `terminal/NAME.txt`.
fn check(name: &str, bed: &Bed, lines: &[&str], mask: impl Fn(&str) -> String) {
    let mut transcript = String::new();
    for line in lines {
        let arguments =
            line.split(' ').map(|word| word.strip_prefix('@').map_or(word.into(), |name| bed.program(name)));
        let arguments: Vec<String> = arguments.collect();
        let Output { status, stdout, stderr, .. } = bed.rcap(arguments.iter().map(String::as_str));
        transcript += &format!("$ rcap {line}\n");
        // Debian's build of the runtime prints a warning of its own, and the host may have runtimes besides ours.
        for (stream, text) in [("", stdout), ("! ", stderr)] {
            let lines =
                text.lines().filter(|line| !line.contains("SharedSignalPool") && !line.contains("  other runtime  "));
            transcript.extend(lines.map(|line| format!("{stream}{}", mask(line)).trim_end().to_owned() + "\n"));
        }
        transcript += &format!("[{status}]\n\n");
    }
    expect_file![rcap_tests::workspace::root().join(format!("tests/tests/e2e/terminal/{name}.txt"))]
        .assert_eq(&transcript);
}

/// For lines whose figures are measured, or depend on the host.
fn without_numbers(line: &str) -> String {
    let is_number = |word: &str| word.starts_with(|c: char| c.is_ascii_digit());
    line.split(' ').map(|word| if is_number(word) { "#" } else { word }).collect::<Vec<_>>().join(" ")
}

#[test]
fn help() {
    let commands = [
        "--help",
        "run --help",
        "sample --help",
        "replay --help",
        "doctor --help",
        "list --help",
        "agents --help",
        "manual --help",
    ];
    check("help", &Bed::new().env("COLUMNS", "120"), &commands, str::to_owned);
}

#[test]
fn plans_and_lists() {
    let commands = [
        "run --dry-run -m SQ_WAVES,l2_hit_pct",
        "run --dry-run --arch gfx1100 --sample 10ms -m SQ_WAVES",
        "list ^SQ_WAVES$",
        "list no_such_thing",
    ];
    check("plans", &Bed::new().gpus([Model::Mi210, Model::Mi300x]), &commands, str::to_owned);
}

#[test]
fn mistakes() {
    let commands = [
        "run -m SQ_WAVEZ true",
        "run --gpu 3 true",
        "run --launches 0 true",
        "run --restore-host-memory true",
        "run --sample 10ms --replay kernel true",
        "run --sample 10ms --snapshot saved true",
        "run -o %x.rcap true",
        "run --set timing -o run.rcap ./no-such-program",
        "sample --runtime /no/such/rocm",
        "replay no-such.rsnap",
        "doctor ./no-such-program",
    ];
    check("mistakes", &Bed::new(), &commands, str::to_owned);
}

#[test]
fn recordings() {
    let bed = Bed::new();
    std::fs::write(bed.path("passes.txt"), "pmc: SQ_WAVES\npmc: SPI_CSN_WAVE\n").unwrap();
    let commands = [
        "run -o a.rcap @puppet run:3 sync",
        "run -o a.rcap @puppet run:3 sync",
        "run -o b.rcap --set timing @puppet run:3 sync exit:7",
        "run -o c.rcap --kernel spin_for @puppet run:3 empty:2 sync",
        "run -o d.rcap --kernel no_such_kernel @puppet run:3 sync",
        "run -o e.rcap -i passes.txt @puppet run:3 sync",
        "run -o f.rcap -i passes.txt --replay rotate @puppet empty:4 sync",
        "run -o g.rcap --set timing true",
    ];
    check("recordings", &bed, &commands, str::to_owned);
}

#[test]
fn doctor() {
    let mask = |line: &str| match line {
        _ if line.starts_with("rcap ") => "rcap VERSION on HOST".into(),
        _ if line.contains("  HSA runtime  ") || line.contains("  aqlprofile  ") || line.contains("  library  ") => {
            without_numbers(line.split_once(" /").map_or(line, |(before, _)| before))
        }
        _ if ["  duration  ", "  cycles  ", "  sampling  "].iter().any(|check| line.contains(check)) => {
            without_numbers(line)
        }
        _ => line.into(),
    };
    let healthy = Bed::new().gpus([Model::Mi210]);
    check("doctor", &healthy, &["doctor"], mask);
    check("doctor-no-access", &Bed::new().fault(Fault::NoDeviceAccess), &["doctor"], mask);
}

#[test]
fn manual_pages_are_printed_or_written() {
    let bed = Bed::new();
    bed.rcap(["manual"]).success().prints(".TH rcap 1");
    for arguments in [&["manual", "-o", "first"][..], &["manual", "second"]] {
        bed.rcap(arguments.iter().copied()).success();
        assert!(bed.path(arguments[arguments.len() - 1]).join("rcap-run.1").exists());
    }
}
