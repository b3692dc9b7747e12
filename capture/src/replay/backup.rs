//! Memory as it was before a dispatch, saved once, and put back between its passes where it has changed.

use hsa_sys::{DeviceMemory, Error, QueueRing, Transfer};
use rcap_protocol::record::ReplayBlocker;
use rcap_protocol::replay::ReplayTraffic;
use xxhash_rust::xxh3::Xxh3;

use super::memory::{Location, Region, Writers};
use super::tools::{self, PAGE, Tools, WORD};
use crate::dispatch::Queue;

/// Device memory that is left for the runtime, which may need it for the kernel's scratch.
const DEVICE_RESERVE: u64 = 4 << 30;

pub struct Backup<'a> {
    saved: Vec<(Region, Saved)>,
    /// Memory that is never put back, with its hash. If it changes, the dispatch is not run again.
    watched: Vec<(Region, u128)>,
    _spare: Option<DeviceMemory<'a>>,
    pub traffic: ReplayTraffic,
}

enum Saved {
    OnDevice(u64),
    /// One entry per piece.
    OnHost(Vec<Vec<u8>>),
}

impl<'a> Backup<'a> {
    /// # Safety
    /// Until this is dropped, the regions must stay allocated and the GPU must run nothing that we did not submit.
    pub unsafe fn save(
        queue: &'a Queue,
        tools: &mut Tools,
        regions: Vec<Region>,
        host_too: bool,
    ) -> Result<Self, ReplayBlocker> {
        let (hsa, gpu) = (&queue.context().hsa, queue.device().agent);
        let is_restored =
            |region: &Region| region.writers == Writers::Kernels || (host_too && region.writers == Writers::Host);
        let (restored, watched): (Vec<_>, Vec<_>) = regions.into_iter().partition(is_restored);

        let mut room =
            if tools.can_restore_on_device() { hsa.free_device_bytes(gpu).saturating_sub(DEVICE_RESERVE) } else { 0 };
        let (mut on_device, mut on_host) = (Vec::new(), Vec::new());
        for mut region in restored {
            let words = region.addresses.start..region.addresses.end - region.len() % WORD;
            let fits = region.location == Location::Device(gpu)
                && words.start % WORD == 0
                && (PAGE..=room).contains(&region.len());
            let mut rest = region.clone();
            if fits {
                room = room.saturating_sub(region.len().next_multiple_of(PAGE));
                rest.addresses.start = words.end;
                region.addresses = words;
                on_device.push(region);
            }
            on_host.extend(Some(rest).filter(|rest| rest.len() > 0));
        }
        let device_bytes: u64 = on_device.iter().map(|region| region.len().next_multiple_of(PAGE)).sum();
        let spare = (device_bytes > 0).then(|| hsa.allocate_on_device(gpu, device_bytes).ok()).flatten();
        if spare.is_none() {
            on_host.append(&mut on_device);
        }
        let total = |regions: &[Region]| regions.iter().map(Region::len).sum();
        let traffic = ReplayTraffic {
            saved_on_device: total(&on_device),
            saved_on_host: total(&on_host),
            ..ReplayTraffic::default()
        };
        if traffic.saved_on_host > available_host_bytes() / 2 {
            return Err(ReplayBlocker::NoRoom);
        }

        let mut next = spare.as_ref().map_or(0, |spare| spare.address());
        let mut backup = Self { saved: Vec::new(), watched: Vec::new(), _spare: spare, traffic };
        let failed = |_| ReplayBlocker::RuntimeFailed;
        // SAFETY: as the caller promises; the targets are within the spare memory.
        unsafe {
            for region in on_device {
                tools.copy_on_device(next, region.addresses.clone()).map_err(failed)?;
                let copy = next;
                next += region.len().next_multiple_of(PAGE);
                backup.saved.push((region, Saved::OnDevice(copy)));
            }
            for region in on_host {
                let mut pieces = Vec::new();
                for piece in Transfer::pieces(region.addresses.clone()) {
                    let (bytes, mut copy) = (tools.read(&region, piece).map_err(failed)?, Vec::new());
                    copy.try_reserve_exact(bytes.len()).map_err(|_| ReplayBlocker::NoRoom)?;
                    copy.extend_from_slice(bytes);
                    pieces.push(copy);
                }
                backup.saved.push((region, Saved::OnHost(pieces)));
            }
            for region in watched {
                let hash = hash(tools, &region).map_err(failed)?;
                backup.watched.push((region, hash));
            }
        }
        Ok(backup)
    }

    /// Checks that everything which has changed can be put back.
    pub fn check(&mut self, tools: &mut Tools) -> Result<(), ReplayBlocker> {
        for (region, before) in &self.watched {
            self.traffic.compared += region.len();
            // SAFETY: as promised to `save`.
            if unsafe { hash(tools, region) }.map_err(|_| ReplayBlocker::RuntimeFailed)? != *before {
                return Err(ReplayBlocker::HostMemoryChanged);
            }
        }
        Ok(())
    }

    /// After a failure, memory is neither as it was before the kernel nor as it was after.
    pub fn restore(&mut self, tools: &mut Tools, queue: &QueueRing) -> Result<(), Error> {
        self.traffic.restores += 1;
        for (region, saved) in &self.saved {
            self.traffic.compared += region.len();
            // SAFETY: as promised to `save`. Only bytes that were read from there are written.
            unsafe {
                match saved {
                    Saved::OnDevice(copy) => {
                        self.traffic.restored +=
                            tools.restore_on_device(queue, region.addresses.clone(), *copy)? * PAGE;
                    }
                    Saved::OnHost(pieces) => {
                        for (piece, before) in Transfer::pieces(region.addresses.clone()).zip(pieces) {
                            let now = tools.read(region, piece.clone())?;
                            for run in tools::differing_runs(now.len().min(before.len()), |page| {
                                now[page.clone()] != before[page]
                            }) {
                                self.traffic.restored += run.len() as u64;
                                tools.write(region, piece.start + run.start as u64, &before[run])?;
                            }
                        }
                    }
                }
            }
        }
        Ok(())
    }
}

/// # Safety
/// The region must not be freed meanwhile.
unsafe fn hash(tools: &mut Tools, region: &Region) -> Result<u128, Error> {
    let mut hasher = Xxh3::new();
    for piece in Transfer::pieces(region.addresses.clone()) {
        // SAFETY: as the caller promises.
        hasher.update(unsafe { tools.read(region, piece)? });
    }
    Ok(hasher.digest128())
}

/// What the host, and this process's control group, can give without anything being killed for it.
fn available_host_bytes() -> u64 {
    let read = |path: &str| std::fs::read_to_string(path).unwrap_or_default();
    let memory = read("/proc/meminfo");
    let kibibytes =
        memory.lines().find_map(|line| line.strip_prefix("MemAvailable:")?.split_whitespace().next()?.parse().ok());
    let groups = read("/proc/self/cgroup");
    let group = std::path::Path::new(groups.lines().find_map(|line| line.strip_prefix("0::")).unwrap_or("/"));
    let headroom = group.ancestors().filter_map(|group| {
        let number =
            |name| read(&format!("/sys/fs/cgroup{}/memory.{name}", group.display())).trim().parse::<u64>().ok();
        Some(number("max")?.saturating_sub(number("current")?))
    });
    headroom.fold(kibibytes.unwrap_or(0u64) << 10, u64::min)
}
