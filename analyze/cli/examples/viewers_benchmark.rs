//! Times `ranalyze perfetto` and `ranalyze report` on a made-up capture, beside a plain CSV table of it.
//!
//!     cargo build -p ranalyze --bins --examples && target/debug/examples/viewers_benchmark [DISPATCHES [FOLDER]]
//!
//! The files stay in FOLDER, if one is given.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use rcap_format::*;
use wait4::Wait4;

const KERNELS: u32 = 200;
const QUEUES: u32 = 8;
const BATCH: u64 = 16_384;
const REPEATS: usize = 3;

fn main() -> Result<()> {
    let mut args = std::env::args().skip(1);
    let dispatches = args.next().map_or(Ok(1_000_000), |count| count.parse())?;
    let temporary = tempfile::tempdir()?;
    let folder = args.next().map_or(temporary.path().to_owned(), PathBuf::from);
    fs::create_dir_all(&folder)?;
    write_capture(&folder.join("run.rcap"), dispatches)?;

    let program = format!("../ranalyze{}", std::env::consts::EXE_SUFFIX);
    let program = std::env::current_exe()?.with_file_name(program);
    ensure!(program.exists(), "build {} first", program.display());
    println!("{dispatches} dispatches of {KERNELS} kernels on {QUEUES} queues; the quickest of {REPEATS} runs");
    println!("{:<24}{:>8}{:>8}{:>10}{:>10}", "", "CPU s", "wall s", "peak MB", "file MB");
    for (label, command, file) in [
        ("table as CSV (baseline)", "table", "run.csv"),
        ("perfetto", "perfetto", "run.pftrace"),
        ("report", "report", "run.html"),
    ] {
        let mut runs = Vec::new();
        for _ in 0..REPEATS {
            let start = Instant::now();
            let ended = Command::new(&program)
                .args([command, "run.rcap", "-o", file])
                .current_dir(&folder)
                .stderr(File::create(folder.join("messages"))?)
                .spawn()?
                .wait4()?;
            ensure!(ended.status.success(), "{}", fs::read_to_string(folder.join("messages"))?);
            runs.push((ended.rusage.utime + ended.rusage.stime, start.elapsed(), ended.rusage.maxrss));
        }
        let (cpu, wall, peak) = runs.into_iter().min().unwrap_or_default();
        let [peak, size] = [peak, fs::metadata(folder.join(file))?.len()].map(|bytes| bytes as f64 / 1e6);
        println!("{label:<24}{:>8.2}{:>8.2}{peak:>10.0}{size:>10.1}", cpu.as_secs_f64(), wall.as_secs_f64());
    }
    Ok(())
}

/// A timing run whose dispatches have names, shapes, resources, a range and a launching thread, and often overlap.
fn write_capture(path: &Path, dispatches: u64) -> Result<()> {
    let (process, gpu) = (ProcessId(1), AgentId(1));
    let mut facts = Metadata::default();
    let mut agent = Agent::default();
    (agent.gpu, agent.arch, agent.product) = (Some(0), "gfx942".into(), "Made-up GPU".into());
    facts.agents.insert(gpu, agent);
    facts.processes.insert(process, Process::default());
    facts.ranges.insert(RangeId(0), RangePath::new(None, "step"));
    for id in 0..KERNELS {
        let mut kernel = Kernel::new(format!("void model::layer_{id}<float, 256>(float const*, float*, long)"));
        (kernel.vgprs, kernel.sgprs) = (Some(32 + id), Some(48));
        facts.kernels.insert(KernelId(id), kernel);
    }
    let mut writer = Writer::new(File::create(path)?, Effort::Fast)?;
    writer.metadata(&facts)?;

    let mut random = fastrand::Rng::with_seed(1);
    for first in (0..dispatches).step_by(BATCH as usize) {
        let mut batch = Dispatches::new(Source::new(process, gpu, None));
        for id in first..dispatches.min(first + BATCH) {
            let kernel = random.u32(..KERNELS);
            let mut launch = Launch::new(KernelId(kernel), [4096 << random.u32(..4), 1, 1], [256, 1, 1]);
            (launch.lds_bytes, launch.scratch_bytes) = (Some(1024), Some(0));
            let submit_ns = 1_000_000_000_000 + 5000 * id + random.u64(..1000);
            let start_ns = submit_ns + random.u64(3000..9000);
            let mut row = Dispatch::default();
            (row.id, row.queue) = (DispatchId(id + 1), Some(QueueId(1 + random.u32(..QUEUES))));
            (row.thread, row.range, row.submit_ns) = (Some(ThreadId(4001)), Some(RangeId(0)), Some(submit_ns));
            row.time = Some(Interval::new(start_ns, start_ns + 100 * u64::from(kernel) + random.u64(2000..4000)));
            batch.push(launch, row);
        }
        writer.dispatches(&batch, &[])?;
    }
    writer.finish(End::default())?;
    Ok(())
}
