//! One recording of the self-test by `rcap run`, exactly as a user's program would be recorded.

use std::fs::File;
use std::io::{Read, Seek};
use std::os::fd::AsRawFd;
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use hsa_sys::kfd::Node;
use rcap_format::{Agent, AgentId, AnyChunk, Capture, Status, TextId, Values};

use super::self_test::{self, GpuResult, Outcome};
use crate::host;
use crate::rocm::Runtime;

/// For starting the runtime; each GPU adds the self-test's own limit.
const START_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Trial {
    pub options: String,
    /// Absent if it had to be killed.
    pub status: Option<ExitStatus>,
    pub messages: String,
    pub capture: Option<Capture>,
    results: Vec<GpuResult>,
}

/// A dispatch or a sample.
pub struct Measured {
    pub duration_ns: Option<u64>,
    /// Why it has no counters.
    pub failure: Option<String>,
    pub waves: Option<u64>,
    /// Of the busiest die.
    pub active_cycles: Option<u64>,
}

impl Trial {
    pub fn record(runtime: &Runtime, options: &[&str], gpus: &[&Node]) -> Result<Self> {
        // No file has a name, so an interrupt leaves none behind.
        let [out, err] = [tempfile::tempfile(), tempfile::tempfile()];
        let (out, err) = out.and_then(|out| Ok((out, err?))).context("cannot make a temporary file")?;
        let (mut capture_pipe, capture_inlet) = std::io::pipe()?;
        let capture_reader = std::thread::Builder::new().spawn(move || {
            let mut bytes = Vec::new();
            capture_pipe.read_to_end(&mut bytes).map(|_| bytes)
        })?;
        let rcap = host::own_executable()?;
        let numbers: Vec<_> = gpus.iter().filter_map(|node| node.gpu).map(|gpu| gpu.to_string()).collect();
        let mut command = Command::new(&rcap);
        command.args(["run", "--no-sensors", "--gpu", &numbers.join(",")]).args(options);
        command.arg("-o").arg(format!("/proc/{}/fd/{}", std::process::id(), capture_inlet.as_raw_fd()));
        command.arg(&rcap).arg("self-test").arg(&runtime.file).args(gpus.iter().map(|node| node.number.to_string()));
        command.stdin(Stdio::null()).stdout(out.try_clone()?).stderr(err.try_clone()?);

        let mut child = command.spawn().with_context(|| format!("cannot start {}", rcap.display()))?;
        let deadline = Instant::now() + START_TIMEOUT + self_test::KERNEL_TIMEOUT * gpus.len() as u32;
        let status = loop {
            match child.try_wait()? {
                None if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(5)),
                None => break child.kill().map(|()| None)?,
                status => break status,
            }
        };

        drop(capture_inlet);
        let capture = capture_reader.join().ok().and_then(Result::ok);
        let text = |mut file: &File| {
            let mut bytes = Vec::new();
            let _ = file.rewind().and_then(|()| file.read_to_end(&mut bytes));
            String::from_utf8_lossy(&bytes).into_owned()
        };
        let messages = text(&err);
        let messages: Vec<_> = messages.lines().filter(|line| !line.starts_with("rcap: wrote")).collect();
        Ok(Self {
            options: options.join(" "),
            status,
            messages: messages.join("\n"),
            capture: capture.and_then(|bytes| Capture::from_bytes(bytes).ok()),
            results: text(&out).lines().filter_map(|line| serde_json::from_str(line).ok()).collect(),
        })
    }

    pub fn outcome(&self, node: &Node) -> Option<&Outcome> {
        self.results.iter().find(|seen| seen.node == node.number).map(|seen| &seen.outcome)
    }

    pub fn has_run(&self, node: &Node) -> bool {
        matches!(self.outcome(node), Some(Outcome::Ran { .. }))
    }

    pub fn agent(&self, node: &Node) -> Option<&Agent> {
        self.capture.as_ref()?.metadata().agents.get(&AgentId(node.number))
    }

    pub fn product(&self, node: &Node) -> &str {
        self.agent(node).map(|agent| agent.product.as_str()).filter(|name| !name.is_empty()).unwrap_or("unnamed")
    }

    /// The built-in kernel's dispatches on one GPU, in order.
    pub fn dispatches(&self, node: &Node) -> Vec<Measured> {
        let Some(capture) = &self.capture else { return Vec::new() };
        let mut found = Vec::new();
        for chunk in capture.dispatch_chunks().iter().filter(|chunk| chunk.source().agent.0 == node.number) {
            let Ok(batch) = capture.dispatches(chunk) else { continue };
            for (index, row) in batch.rows.iter().enumerate() {
                let kernel = capture.metadata().kernels.get(&batch.launch(row).kernel);
                if kernel.is_some_and(|kernel| kernel.name() == self_test::KERNEL) {
                    let duration_ns = row.time.and_then(|time| time.duration_ns());
                    found.push((row.id, measure(capture, chunk, index, duration_ns, (row.status, row.reason))));
                }
            }
        }
        found.sort_by_key(|(id, _)| *id);
        found.into_iter().map(|(_, measured)| measured).collect()
    }

    pub fn samples(&self, node: &Node) -> Vec<Measured> {
        let Some(capture) = &self.capture else { return Vec::new() };
        let chunks =
            capture.chunks::<rcap_format::Sample>().iter().filter(|chunk| chunk.source().agent.0 == node.number);
        let rows = |chunk: &'_ rcap_format::Chunk<rcap_format::Sample>| {
            let rows = capture.read(chunk).unwrap_or_default().into_iter().enumerate();
            rows.map(|(index, row)| measure(capture, chunk, index, row.time.duration_ns(), (row.status, row.reason)))
                .collect::<Vec<_>>()
        };
        chunks.flat_map(rows).collect()
    }
}

fn measure(
    capture: &Capture,
    chunk: &AnyChunk,
    row: usize,
    duration_ns: Option<u64>,
    (status, reason): (Status, Option<TextId>),
) -> Measured {
    let cells = |name: &str| {
        let mut reader = capture.counters(chunk);
        let index = reader.counters().iter().position(|counter| counter.name == name)?;
        let Ok(Values::Counts(counts)) = reader.cells(index) else { return None };
        counts.chunks(reader.counters()[index].cells()).nth(row).map(<[u64]>::to_vec)
    };
    let reason = || reason.and_then(|id| capture.metadata().texts.get(&id)).map_or(status.name(), String::as_str);
    Measured {
        duration_ns,
        failure: (status != Status::Ok).then(|| reason().to_owned()),
        waves: cells("SQ_WAVES").map(|cells| cells.into_iter().fold(0, u64::saturating_add)),
        active_cycles: cells("GRBM_GUI_ACTIVE").and_then(|cells| cells.into_iter().max()),
    }
}
