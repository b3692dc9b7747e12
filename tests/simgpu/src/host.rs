//! This process's view of the machine: its description, its truth log, and what its processes share.

use crate::{Gpu, kernels::MAX_RANKS};
use rcap_simspec::{MACHINE_VARIABLE, Machine, Model, TruthLevel, truth::Record};
use std::io::{self, Write};
use std::sync::{OnceLock, atomic::AtomicU64};
use std::{fs, fs::File, os::fd::AsRawFd, path::PathBuf};

pub struct Host {
    pub folder: PathBuf,
    pub machine: Machine,
    pub pid: u32,
    truth: Option<File>,
    meeting_places: OnceLock<&'static [AtomicU64; MAX_RANKS]>,
}

impl Host {
    /// `None` outside a simulated machine.
    pub fn from_environment() -> Option<Host> {
        let folder = PathBuf::from(std::env::var_os(MACHINE_VARIABLE)?);
        let machine = Machine::read(&folder).unwrap_or_else(|error| fault!("{}: {error}", folder.display()));
        let truth = (machine.truth > TruthLevel::Off).then(|| {
            let log = File::options().create(true).append(true).open(Machine::truth_path(&folder));
            log.unwrap_or_else(|error| fault!("cannot open the truth log: {error}"))
        });
        Some(Host { folder, machine, pid: std::process::id(), truth, meeting_places: OnceLock::new() })
    }

    pub fn gpus(&self) -> impl Iterator<Item = Gpu> + use<> {
        (0..self.machine.gpus.len() as u32).map(Gpu)
    }

    pub fn model(&self, gpu: Gpu) -> Model {
        self.machine.gpus[gpu.index()]
    }

    /// Lists a queue in `/sys/class/kfd/kfd/proc`, as the driver does, or with no GPU takes it out again.
    pub fn list_queue(&self, queue: u32, gpu_id: Option<u32>) {
        let own = self.folder.join(format!("processes/{}", self.pid));
        let (entry, list) = (own.join(format!("queues/{queue}")), self.folder.join("sys/class/kfd/kfd/proc"));
        let Some(gpu_id) = gpu_id else { return drop(fs::remove_dir_all(entry)) };
        let listed = [&entry, &list].into_iter().try_for_each(fs::create_dir_all);
        listed
            .and_then(|()| fs::write(entry.join("gpuid"), gpu_id.to_string()))
            .unwrap_or_else(|error| fault!("cannot list a queue: {error}"));
        // The link leads through the process's own folder in /proc, so it breaks when the process is gone.
        let _ = std::os::unix::fs::symlink(
            format!("/proc/{}/../..{}", self.pid, own.display()),
            list.join(self.pid.to_string()),
        );
    }

    /// Maps a file of the machine's folder for good, and returns its address. It begins as zeroes.
    pub fn share(&self, name: &str, bytes: usize) -> (File, usize) {
        let open = || -> io::Result<(File, usize)> {
            let path = self.folder.join(name);
            let file = File::options().read(true).write(true).create(true).truncate(false).open(path)?;
            file.set_len(bytes as u64)?;
            let access = libc::PROT_READ | libc::PROT_WRITE;
            // SAFETY: a new mapping, at an address that the kernel chooses.
            match unsafe { libc::mmap(std::ptr::null_mut(), bytes, access, libc::MAP_SHARED, file.as_raw_fd(), 0) } {
                libc::MAP_FAILED => Err(io::Error::last_os_error()),
                address => Ok((file, address as usize)),
            }
        };
        open().unwrap_or_else(|error| fault!("cannot share {name}: {error}"))
    }

    /// Where the ranks of a collective meet, by their number.
    pub fn meeting_places(&self) -> &'static [AtomicU64; MAX_RANKS] {
        self.meeting_places.get_or_init(|| {
            let (_, address) = self.share("collectives.state", size_of::<[AtomicU64; MAX_RANKS]>());
            // SAFETY: mapped for good, aligned to a page, and only accessed atomically.
            unsafe { &*(address as *const _) }
        })
    }

    /// One unbuffered write per record, so that processes do not interleave and a kill loses nothing.
    pub fn log(&self, record: impl FnOnce() -> Record) {
        let Some(mut file) = self.truth.as_ref() else { return };
        let mut line = serde_json::to_vec(&record()).unwrap_or_else(|error| fault!("truth record: {error}"));
        line.push(b'\n');
        file.write_all(&line).unwrap_or_else(|error| fault!("cannot write the truth log: {error}"));
    }
}
