//! Hosts whose ROCm is not on the loader's path: in a wheel, inside PyTorch, or in `/opt/rocm/core`.

use super::clocks::{build_stand_in, readings};
use rcap_tests::{Bed, Machine, Model, Output, Process, Rocm, Simulator};
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;

const RUNTIME: &str = "libhsa-runtime64.so.1";
const AQLPROFILE: &str = "libhsa-amd-aqlprofile64.so.1";
const PACKAGES: &str = "venv/lib/python3.12/site-packages";
const WHEEL: &str = "venv/lib/python3.12/site-packages/_rocm_sdk_core/lib";
const ROCM_PREFIXES: [&str; 5] = ["libhsa", "libamdhip", "libhiprtc", "libamd_comgr", "libroctx"];

/// A simulated machine with the test ROCm's system libraries, but nothing of ROCm itself and an empty `/opt`.
struct BareHost {
    /// Only for its folder and its programs.
    bed: Bed,
    simulator: Simulator,
    variables: Vec<(&'static str, PathBuf)>,
}

fn rocm_libraries() -> PathBuf {
    Rocm::V7.stack().unwrap().libraries()
}

impl BareHost {
    fn new() -> Self {
        let (bed, machine) = (Bed::new(), Machine { gpus: vec![Model::Mi210], ..Machine::default() });
        let mut simulator = Simulator::new(&machine, Rocm::V7).unwrap();
        simulator.stack.root = bed.path("root");
        let libraries = simulator.stack.libraries();
        fs::create_dir_all(&libraries).unwrap();
        for entry in fs::read_dir(rocm_libraries()).unwrap().flatten() {
            if !ROCM_PREFIXES.iter().any(|prefix| entry.file_name().to_string_lossy().starts_with(prefix)) {
                symlink(entry.path(), libraries.join(entry.file_name())).unwrap();
            }
        }
        fs::create_dir(bed.path("opt")).unwrap();
        Self { bed, simulator, variables: Vec::new() }
    }

    /// ROCm as pip installs it: real files under their sonames, and no links.
    fn with_wheel() -> Self {
        let host = Self::new();
        host.install(WHEEL, &[RUNTIME, AQLPROFILE]);
        fs::create_dir(host.bed.path(PACKAGES).join("rocm_sdk_core-7.2.4.dist-info")).unwrap();
        host
    }

    fn install(&self, folder: &str, libraries: &[&str]) {
        fs::create_dir_all(self.bed.path(folder)).unwrap();
        for name in libraries {
            fs::copy(rocm_libraries().join(name), self.bed.path(folder).join(name)).unwrap();
        }
    }

    /// Sets a variable to a path in the working folder.
    fn set(mut self, variable: &'static str, path: &str) -> Self {
        self.variables.push((variable, self.bed.path(path)));
        self
    }

    /// Runs a shell command, with the working folder's `opt` as `/opt`. The build's `rcap` is `"$0"`.
    fn shell(&self, script: &str) -> Output {
        let mut command = self.simulator.command("sh");
        let script = format!("mount --bind opt /opt && {script}");
        command.current_dir(self.bed.path("")).args(["-c", &script, &self.bed.tool("rcap")]);
        for variable in ["VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH", "ROCM_PATH", "LD_LIBRARY_PATH"] {
            command.env_remove(variable);
        }
        command.env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin").env("HOME", self.bed.path("home"));
        Process::spawn(command.envs(self.variables.iter().cloned()), false).wait()
    }

    fn rcap(&self, arguments: &str) -> Output {
        self.shell(&format!(r#""$0" {arguments}"#))
    }

    fn write_program(&self, name: &str, text: &str) {
        fs::write(self.bed.path(name), text).unwrap();
        fs::set_permissions(self.bed.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }
}

/// The doctor's line for the runtime that it tested.
#[track_caller]
fn tested(output: &Output) -> &str {
    output.values("  ok    HSA runtime    ").next().unwrap_or_else(|| panic!("no runtime was tested; {output}"))
}

#[track_caller]
fn assert_tests(output: &Output, origin: &str, file: &str) {
    assert!(tested(output).contains(origin) && tested(output).ends_with(file), "expected {origin}, {file}; {output}");
}

#[test]
fn with_no_rocm_each_command_says_where_it_looked() {
    let host = BareHost::with_wheel();
    host.rcap("doctor").code(1).prints("FAIL  HSA runtime    libhsa-runtime64 was not found in the Python environment");
    host.rcap("sample --duration 50ms").code(125).says("libhsa-runtime64 was not found in the Python environment");
    assert!(!host.rcap("agents --format json").success().stdout.contains(r#""wall_clock_hz": 1"#));
}

#[test]
fn the_doctor_tests_the_wheel_of_the_active_environment() {
    let output =
        BareHost::with_wheel().set("VIRTUAL_ENV", "venv").rcap("doctor").success().prints("All checks passed.");
    assert_tests(&output, "(ROCm 7.2.4), a ROCm wheel", &format!("{WHEEL}/{RUNTIME}"));
    let version = output.values("  ok    library        loaded by HSA runtime ").next().unwrap();
    assert!(tested(&output).starts_with(&format!("{version} ")), "{output}");
    output.prints(&format!("{WHEEL}/{AQLPROFILE}")).prints("ok    waves").prints("ok    sampling");
}

#[test]
fn sample_replay_and_agents_use_the_wheel() {
    let host = BareHost::with_wheel().set("VIRTUAL_ENV", "venv");
    build_stand_in("sid", &host.bed.path(WHEEL).join("libamd_smi.so.27"));
    host.rcap("agents --format json").success().prints(r#""wall_clock_hz": 100000000"#);

    host.rcap("sample -m GRBM_COUNT --duration 300ms -o run.rcap").success();
    let samples = host.bed.table(["run.rcap", "--by", "sample", "-m", "GRBM_COUNT"]);
    assert!(!samples.is_empty() && samples.rows().all(|row| row.int("GRBM_COUNT") > 0), "{samples:?}");
    assert!(readings(&host.bed).contains("node 1 power 301 W"));

    fs::copy(rcap_tests::workspace::root().join("tests/released/v1/increment.rsnap"), host.bed.path("saved.rsnap"))
        .unwrap();
    host.rcap("replay saved.rsnap").success().prints("matches byte for byte");
    host.rcap("replay saved.rsnap -m SQ_WAVES -o replay.rcap").success().says("1 counted");
}

/// Nothing in rcap's own environment leads to the wheel, as when the interpreter is named by its path.
#[test]
fn sensors_come_from_beside_the_runtime_that_the_program_loaded() {
    let host = BareHost::with_wheel();
    host.install(WHEEL, &["libamdhip64.so.7", "libamd_comgr.so.3"]);
    build_stand_in("sid", &host.bed.path(WHEEL).join("libamd_smi.so.27"));
    fs::copy(host.bed.program("launches"), host.bed.path("app")).unwrap();
    host.rcap(&format!("run -m SQ_WAVES -o run.rcap env LD_LIBRARY_PATH={WHEEL} ./app")).success().says("5 counted");
    let expected = ["engine_clock 1001 MHz", "power 301 W", "temperature 61 °C"].map(|text| format!("node 1 {text}"));
    assert_eq!(readings(&host.bed), expected.into());
}

/// The runtime that the doctor would test, without the time that testing it takes.
fn chosen(host: &BareHost, prefix: &str, arguments: &str) -> Output {
    let hide_gpu = "ROCR_VISIBLE_DEVICES=9";
    host.shell(&format!(r#"{prefix} {hide_gpu} "$0" doctor {arguments}"#))
}

#[test]
fn a_wheel_is_found_by_every_way_that_python_or_the_user_finds_it() {
    let host = BareHost::with_wheel();
    fs::create_dir(host.bed.path("venv/bin")).unwrap();
    symlink("/usr/bin/python3", host.bed.path("venv/bin/python3")).unwrap();
    host.write_program("serve", &format!("#!{}\n", host.bed.path("venv/bin/python3").display()));
    fs::write(host.bed.path("train.py"), "import torch\n").unwrap();
    let wheel = format!("{PACKAGES}/_rocm_sdk_core");
    for (variables, arguments, origin) in [
        ("CONDA_PREFIX=$PWD/venv", "", "a ROCm wheel"),
        ("PATH=$PWD/venv/bin:$PATH", "", "a ROCm wheel"),
        (&format!("PYTHONPATH=$PWD/{PACKAGES}"), "", "a ROCm wheel"),
        (&format!("ROCM_PATH=$PWD/{wheel}"), "", "in ROCM_PATH"),
        ("", "venv/bin/python3 train.py --epochs 3", "a ROCm wheel"),
        ("", "./serve", "a ROCm wheel"),
        ("PATH=$PWD/venv/bin:$PATH", "train.py", "a ROCm wheel"),
        ("", &format!("--runtime {wheel}"), "named by --runtime"),
    ] {
        assert_tests(&chosen(&host, variables, arguments), origin, &format!("{WHEEL}/{RUNTIME}"));
    }
}

#[test]
fn rocm_10s_packages_are_found_under_opt() {
    let host = BareHost::new();
    for release in ["9.9", "10.0", "10.1"] {
        host.install(&format!("opt/rocm/core-{release}/lib"), &[RUNTIME, AQLPROFILE]);
        fs::create_dir(host.bed.path(format!("opt/rocm/core-{release}/.info"))).unwrap();
        fs::write(host.bed.path(format!("opt/rocm/core-{release}/.info/version")), format!("{release}.0\n")).unwrap();
    }
    assert_tests(
        &chosen(&host, "", ""),
        "(ROCm 10.1.0), installed in /opt",
        "/opt/rocm/core-10.1/lib/libhsa-runtime64.so.1",
    );
    symlink("core-10.0", host.bed.path("opt/rocm/core")).unwrap();
    let output = host.rcap("doctor").success();
    assert_tests(&output, "(ROCm 10.0.0), installed in /opt", "/opt/rocm/core-10.0/lib/libhsa-runtime64.so.1");
    let others: Vec<_> = output.values("  note  other runtime  ").filter(|line| line.ends_with("not tested")).collect();
    assert!(matches!(others[..], [one, two] if one.contains("ROCm 10.1.0") && two.contains("ROCm 9.9.0")), "{output}");
}

#[test]
fn among_several_runtimes_the_doctor_tests_the_one_that_the_program_loads() {
    let host = BareHost::with_wheel().set("VIRTUAL_ENV", "venv").set("LD_LIBRARY_PATH", "system");
    host.install("system", &[RUNTIME, AQLPROFILE, "libamdhip64.so.7", "libamd_comgr.so.3"]);
    host.install(&format!("{PACKAGES}/torch/lib"), &["libhsa-runtime64.so"]);
    fs::copy(host.bed.program("launches"), host.bed.path("app")).unwrap();

    let output = chosen(&host, "", "");
    assert_tests(&output, "PyTorch's own copy", "torch/lib/libhsa-runtime64.so");
    let others: Vec<_> = output.values("  note  other runtime  ").collect();
    assert!(
        matches!(others[..], [wheel, system, advice] if wheel.contains("a ROCm wheel") && system.contains("on LD_LIBRARY_PATH") && advice.contains("rcap doctor PROGRAM")),
        "{output}"
    );

    assert_tests(&chosen(&host, "", "./app"), "linked by the program", "system/libhsa-runtime64.so.1");
    let unlinked = chosen(&host, "", "true").prints("nothing shows which of them true loads");
    assert_tests(&unlinked, "on LD_LIBRARY_PATH", "system/libhsa-runtime64.so.1");
    chosen(&host, "LD_LIBRARY_PATH=", "./app")
        .code(1)
        .prints("./app cannot start: the loader does not find libamdhip64.so.7");
}

#[test]
fn a_missing_or_broken_library_is_named_with_the_runtimes_version() {
    let host = BareHost::new().set("VIRTUAL_ENV", "venv");
    host.install(WHEEL, &[RUNTIME]);
    let output = host.rcap("doctor").code(2).prints("ok    duration").prints("fix: reinstall the wheel rocm-sdk-core");
    let version = tested(&output).split(',').next().unwrap();
    assert!(version.starts_with("1."), "{output}");
    let warning = output.values("  WARN  aqlprofile     ").next().unwrap();
    assert!(warning.starts_with(&format!("{AQLPROFILE} was not found beside the HSA runtime")), "{output}");
    assert!(warning.contains(&format!("with HSA runtime {version} kernels can be timed")), "{output}");

    let break_library = |name: &str| fs::write(host.bed.path(WHEEL).join(name), "not a library").unwrap();
    break_library(AQLPROFILE);
    chosen(&host, "", "").prints(&format!("{AQLPROFILE} does not load: "));
    break_library(RUNTIME);
    host.rcap("doctor").code(1).prints(&format!("{RUNTIME} does not load: "));
}

/// PyTorch's copy comes first, but has no aqlprofile.
#[test]
fn sample_prefers_a_runtime_that_can_count() {
    let host = BareHost::with_wheel().set("VIRTUAL_ENV", "venv");
    host.install(&format!("{PACKAGES}/torch/lib"), &["libhsa-runtime64.so"]);
    host.rcap("sample -m GRBM_COUNT --duration 50ms -o run.rcap").success();
    let processes = super::metadata(&host.bed).processes;
    assert!(processes.values().next().unwrap().libraries["hsa_runtime"].ends_with(&format!("{WHEEL}/{RUNTIME}")));
}

#[test]
fn the_doctor_makes_its_queue_with_the_call_that_hip_uses() {
    Bed::new().rcap(["doctor"]).success().prints("ok    queue          made with hsa_queue_create,");
    let output = Bed::new().shaped_as_rocm10().rcap(["doctor"]).success();
    output
        .prints("ok    queue          made with hsa_amd_queue_create,")
        .prints("ok    waves")
        .prints("ok    sampling");
}

#[test]
fn the_doctor_notes_a_runtime_that_is_newer_than_rcap() {
    let bed = Bed::new().shaped_as_rocm10();
    assert!(!bed.rcap(["doctor"]).success().stdout.contains("API table"));
    bed.env("ROCM10_SUCCESSOR", "1").rcap(["doctor"]).success().prints("note  API table      it has 3 functions newer");
}
