//! What a command costs: the CPU time of all its threads and children, the time that a user waits, and its memory.

use std::collections::BTreeMap;
use std::fmt;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Result, ensure};
use wait4::Wait4;

pub const RECORDER: &str = "ours: the recorder";
pub const LIBRARY: &str = "ours: the library's threads";

#[derive(Clone, Copy, Debug)]
pub struct Cost {
    pub cpu_s: f64,
    pub wall_s: f64,
    pub peak_mb: f64,
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:7.3} s CPU {:7.3} s wall {:5.0} MB", self.cpu_s, self.wall_s, self.peak_mb)
    }
}

/// Runs a command to its end, and discards its output.
pub fn measure(command: &mut Command) -> Result<Cost> {
    // A child's peak of memory starts at ours, which this resets.
    std::fs::write("/proc/self/clear_refs", "5")?;
    let (messages, started) = (tempfile::NamedTempFile::new()?, Instant::now());
    let ended = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(messages.reopen()?).spawn()?.wait4()?;
    let wall_s = started.elapsed().as_secs_f64();
    ensure!(ended.status.success(), "{command:?}: {}", std::fs::read_to_string(&messages)?);
    let cpu_s = (ended.rusage.utime + ended.rusage.stime).as_secs_f64();
    Ok(Cost { cpu_s, wall_s, peak_mb: ended.rusage.maxrss as f64 / 1e6 })
}

/// Each command's median of so many rounds, figure by figure. The commands take turns, so that all meet the same load.
pub fn medians<const N: usize>(rounds: usize, mut commands: [Command; N]) -> Result<[Cost; N]> {
    let mut runs = [(); N].map(|()| Vec::new());
    for _ in 0..rounds {
        for (command, runs) in commands.iter_mut().zip(&mut runs) {
            runs.push(measure(command)?);
        }
    }
    Ok(runs.map(|runs| {
        let of = |figure: fn(&Cost) -> f64| median(runs.iter().map(figure));
        Cost { cpu_s: of(|cost| cost.cpu_s), wall_s: of(|cost| cost.wall_s), peak_mb: of(|cost| cost.peak_mb) }
    }))
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Whose each thread is, with its CPU microseconds and sleeps so far.
pub fn threads(recorder: u32, program: u32) -> BTreeMap<&'static str, [f64; 2]> {
    let mut owners = BTreeMap::<_, [f64; 2]>::new();
    for pid in [recorder, program] {
        for task in std::fs::read_dir(format!("/proc/{pid}/task")).expect("the process is alive").flatten() {
            let read = |name: &str| std::fs::read_to_string(task.path().join(name)).unwrap_or_default();
            let number = |text: Option<&str>| text.and_then(|text| text.trim().parse().ok()).unwrap_or(0.0);
            let owner = match read("comm") {
                _ if pid == recorder => RECORDER,
                name if name.starts_with("rcap") => LIBRARY,
                name if name.starts_with("simgpu") => "the simulator",
                _ => "the program, its waits and our hooks",
            };
            let [cpu_us, sleeps] = owners.entry(owner).or_default();
            *cpu_us += number(read("schedstat").split(' ').next()) / 1e3;
            *sleeps += number(read("status").lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:")));
        }
    }
    owners
}
