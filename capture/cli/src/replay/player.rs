//! The process in which a snapshot is set up, run and verified.

use std::ops::Range;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use hsa_sys::abi::Agent;
use hsa_sys::{Hsa, OwnQueue, Packet, Signal, Transfer, kfd};
use rcap_format::Kernel;
use rcap_format::snapshot::{Part, Snapshot};

use super::addresses::{self, Claim, Move};
use crate::messages::{self, brief, count};
use crate::options::parse_duration;

/// The system places a process's own libraries at random, so a clash with saved addresses goes away on another start.
const ATTEMPTS: u32 = 20;

#[derive(clap::Args)]
pub struct HereArgs {
    snapshot: PathBuf,
    #[arg(long)]
    runtime: PathBuf,
    #[arg(long)]
    repeat: u32,
    #[arg(long, value_parser = parse_duration)]
    timeout: Duration,
    #[arg(long)]
    gpu: Option<u32>,
    #[arg(long, default_value_t = 1, overrides_with = "attempt")]
    attempt: u32,
}

struct Player<'a> {
    hsa: &'a Hsa,
    gpu: Agent,
    snapshot: &'a Snapshot,
    code: Move,
    transfer: Transfer<'a>,
    queue: OwnQueue,
    packet: Packet,
    signal: Signal,
}

/// The bytes that are not as they were saved.
#[derive(Default)]
struct Mismatch {
    bytes: u64,
    /// The first one's address as it was saved, and what was expected and found there.
    first: Option<(u64, u8, u8)>,
}

/// Returns the exit status.
pub fn here(args: &HereArgs) -> Result<u8> {
    let started = Instant::now();
    let snapshot = super::open(&args.snapshot)?;
    let head = snapshot.head();
    let claims = match addresses::claim(head) {
        Ok(claims) => claims,
        Err(taken) if args.attempt >= ATTEMPTS => {
            bail!("cannot replay {}: the addresses {taken:#x?} are not free", args.snapshot.display())
        }
        Err(_) => {
            let mut again = std::process::Command::new(std::env::current_exe()?);
            return Err(again
                .args(std::env::args_os().skip(1))
                .arg(format!("--attempt={}", args.attempt + 1))
                .exec()
                .into());
        }
    };
    let hsa = Hsa::start(&args.runtime).context("cannot replay without ROCm's runtime")?;
    let mut player = Player::new(&hsa, &snapshot, claims, args.gpu)
        .with_context(|| format!("cannot replay {}", args.snapshot.display()))?;
    let everything: Vec<_> = head.regions().flat_map(Transfer::pieces).collect();
    let changed: Vec<_> = snapshot.pieces(Part::After).collect();
    player.reset(&everything)?;
    let set_up = started.elapsed();

    // Once a run has changed just what the saved one did, the others need only that much reset and checked.
    let (mut durations, mut mismatches, mut touched) = (Vec::new(), Vec::new(), &everything);
    for run in 1..=args.repeat {
        if run > 1 {
            player.reset(touched)?;
        }
        durations.push(player.dispatch(args.timeout)?);
        let mismatch = player.verify(if run == args.repeat { &everything } else { touched })?;
        touched = if mismatch.bytes == 0 { &changed } else { &everything };
        mismatches.extend(mismatch.first.map(|first| (run, mismatch.bytes, first)));
    }

    let total = |pieces: &[Range<u64>]| pieces.iter().map(|piece| piece.end - piece.start).sum::<u64>();
    let [grid, workgroup] = [head.grid, head.workgroup.map(u32::from)].map(|[x, y, z]| format!("{x}x{y}x{z}"));
    let name = brief(&Kernel::new(&head.symbol).name());
    let mut lines = vec![
        format!("kernel    {name}, grid {grid}, workgroup {workgroup}"),
        format!("gpu       {} ({}); saved on {}", hsa.product_name(player.gpu)?, head.arch, head.product),
        format!(
            "set-up    {set_up:.1?}, restoring {} bytes in {}",
            total(&everything),
            count(head.regions().count(), "region")
        ),
        format!(
            "dispatch  {}; {:.2?} when saved",
            spread(&mut durations),
            Duration::from_nanos(snapshot.duration_ns())
        ),
    ];
    if !head.host_regions.is_empty() {
        lines.push(format!(
            "          {} bytes of host memory were replayed from device memory",
            total(&head.host_regions)
        ));
    }
    lines.push(match mismatches.first() {
        None => format!("output    matches byte for byte; the kernel changed pages of {} bytes", total(&changed)),
        Some((run, bytes, (address, expected, found))) => format!(
            "output    MISMATCH in {} of {}: in run {run}, {} not as saved, first at {address:#x} (saved {expected:#04x}, now {found:#04x})",
            mismatches.len(),
            count(args.repeat, "run"),
            count(*bytes, "byte")
        ),
    });
    messages::print(lines.iter().map(|line| line.replace(char::is_control, "\u{fffd}") + "\n").collect::<String>())?;
    Ok(u8::from(!mismatches.is_empty()))
}

fn spread(durations: &mut [Duration]) -> String {
    durations.sort_unstable();
    let ([first, .., last] | [first @ last]) = *durations else { return "not run".into() };
    let runs = durations.len();
    if runs == 1 {
        return format!("{first:.2?}");
    }
    let median = (durations[(runs - 1) / 2] + durations[runs / 2]) / 2;
    let seconds = durations.iter().map(Duration::as_secs_f64);
    let mean = seconds.clone().sum::<f64>() / runs as f64;
    let deviation =
        Duration::from_secs_f64((seconds.map(|time| (time - mean).powi(2)).sum::<f64>() / (runs - 1) as f64).sqrt());
    format!("median {median:.2?} of {runs} runs, min {first:.2?}, max {last:.2?}, standard deviation {deviation:.2?}")
}

impl<'a> Player<'a> {
    fn new(hsa: &'a Hsa, snapshot: &'a Snapshot, claims: Vec<Claim>, number: Option<u32>) -> Result<Self> {
        let (head, nodes) = (snapshot.head(), kfd::nodes());
        let suits = |node: &&kfd::Node| node.arch() == head.arch && (number.is_none() || node.gpu == number);
        let gpu = hsa
            .gpus()
            .into_iter()
            .find(|&gpu| nodes.iter().filter(suits).any(|node| hsa.driver_id(gpu) == Ok(node.driver_id)));
        let gpu = gpu.with_context(|| {
            format!("the runtime shows no {} GPU; is it hidden by ROCR_VISIBLE_DEVICES?", head.arch)
        })?;

        // SAFETY: a runtime has loaded this image before, and its executable is never destroyed.
        let (kernels, extent) = unsafe {
            let (executable, loaded) = hsa.load(gpu, snapshot.code()?.leak())?;
            (hsa.kernels(executable), hsa.loader()?.extent(loaded))
        };
        let kernel = kernels.iter().find(|kernel| kernel.name == head.symbol);
        let kernel_object = kernel.context("its code object lacks the kernel")?.object;
        let extent = extent.context("the runtime does not say where it loaded the code")?;
        let mut variables = head.regions().filter(|region| head.code.contains(&region.start));
        ensure!(
            variables.all(|region| region.end - head.code.start <= extent.end - extent.start),
            "its variables do not fit its code object"
        );
        let code = Move { from: head.code.clone(), to: extent.start };

        let mut arguments = head.arguments.clone();
        code.pointers(0, &mut arguments);
        let kernarg = hsa.allocate_for_commands(gpu, arguments.len().max(1), true)?;
        // SAFETY: the memory is new, and long enough.
        unsafe { kernarg.copy_from_nonoverlapping(arguments.as_ptr(), arguments.len()) };
        let (transfer, queue, signal) = (Transfer::new(hsa, gpu)?, OwnQueue::new(hsa, gpu, 64)?, Signal::new(hsa, 1)?);
        claims.into_iter().try_for_each(|claim| hsa.map_at(gpu, claim.release()))?;

        let mut packet = Packet::dispatch(kernel_object, 0, 0).with_flags(Packet::BARRIER | Packet::SYSTEM_FENCES);
        packet.setup = head.dimensions;
        packet.grid_size = head.grid;
        packet.workgroup_size = head.workgroup;
        packet.group_segment_size = head.lds_bytes;
        packet.private_segment_size = head.scratch_bytes;
        packet.kernarg_address = kernarg as u64;
        packet.completion_signal = signal.handle();
        Ok(Self { hsa, gpu, snapshot, code, transfer, queue, packet, signal })
    }

    /// What a piece of memory held once the given parts are laid over each other.
    fn saved(&self, piece: &Range<u64>, parts: &[Part]) -> Result<Vec<u8>> {
        let mut bytes = vec![0; (piece.end - piece.start) as usize];
        parts.iter().try_for_each(|&part| self.snapshot.overlay(part, piece.start, &mut bytes))?;
        self.code.pointers(piece.start, &mut bytes);
        Ok(bytes)
    }

    fn reset(&mut self, pieces: &[Range<u64>]) -> Result<()> {
        for piece in pieces {
            let bytes = self.saved(piece, &[Part::Before])?;
            // SAFETY: every piece lies in a region, which we have mapped or which holds the loaded code's variables.
            unsafe { self.transfer.write(self.code.address(piece.start), &bytes)? };
        }
        Ok(())
    }

    fn dispatch(&self, timeout: Duration) -> Result<Duration> {
        self.signal.arm(1);
        // SAFETY: the queue is ours and idle, and the kernel's code, arguments and memory are never freed.
        unsafe { self.queue.ring().submit(self.hsa, &[self.packet]) };
        let started = Instant::now();
        ensure!(
            self.signal.wait(|| started.elapsed() > timeout),
            "the kernel had not finished after {timeout:.0?}; one that prints, allocates or waits for the host needs its program"
        );
        let times = self.signal.dispatch_times(self.hsa, self.gpu).context("the GPU gave no times")?;
        Ok(Duration::from_nanos(self.hsa.nanoseconds(times.end.saturating_sub(times.start))))
    }

    fn verify(&mut self, pieces: &[Range<u64>]) -> Result<Mismatch> {
        let mut mismatch = Mismatch::default();
        for piece in pieces {
            let (expected, start) = (self.saved(piece, &[Part::Before, Part::After])?, self.code.address(piece.start));
            // SAFETY: as in `reset`.
            let found = unsafe { self.transfer.read(start..start + expected.len() as u64)? };
            if found != expected {
                for (address, (&expected, &found)) in
                    piece.clone().zip(expected.iter().zip(found)).filter(|(_, (a, b))| a != b)
                {
                    mismatch.bytes += 1;
                    mismatch.first.get_or_insert((address, expected, found));
                }
            }
        }
        Ok(mismatch)
    }
}
