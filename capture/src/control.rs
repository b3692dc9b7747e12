//! Whether what the program does now is to be recorded.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rcap_protocol::boot_ns;
use rcap_protocol::control::{self, LeftOut, State};
use rcap_protocol::ring::Header;

use crate::os::lock::Mutex;

/// This process's view of the state that it shares with the recorder. What every launch reads lies in its first cache line.
#[repr(C, align(128))]
pub struct Control {
    header: &'static Header,
    window_ns: Range<u64>,
    /// The program can scribble on the shared state, and a recording that has stopped must not start again.
    is_stopped: AtomicBool,
    has_faulted: AtomicBool,
    /// One of the recorder's open files, so it goes at once when the recorder dies, reaped or not.
    plan_file: PathBuf,
    /// The program's resumes that it has not paused again.
    open_regions: Mutex<u32>,
}

impl Control {
    pub fn new(header: &'static Header, window_ns: Range<u64>, plan_file: PathBuf) -> Self {
        Self {
            header,
            window_ns,
            plan_file,
            is_stopped: AtomicBool::new(false),
            has_faulted: AtomicBool::new(false),
            open_regions: Mutex::default(),
        }
    }

    fn shared(&self) -> &control::Control {
        &self.header.control
    }

    /// Whether recording has ended for good. All gates then open, and packets pass unchanged.
    pub fn is_stopped(&self) -> bool {
        self.is_stopped.load(Relaxed)
    }

    /// Whether it ended by a panic, after which only the least of our code is trusted to run.
    pub fn has_faulted(&self) -> bool {
        self.has_faulted.load(Relaxed)
    }

    /// Whether what happens at `time_ns` is to be recorded.
    #[inline(always)]
    pub fn admit(&self, time_ns: u64) -> Result<(), LeftOut> {
        if self.is_recording(time_ns) { Ok(()) } else { self.explain(time_ns) }
    }

    #[inline(always)]
    pub fn is_recording(&self, time_ns: u64) -> bool {
        self.shared().is_open() && !self.is_stopped() && self.window_ns.contains(&time_ns)
    }

    /// The state may have changed meanwhile, so that there is nothing to explain.
    #[cold]
    fn explain(&self, time_ns: u64) -> Result<(), LeftOut> {
        match self.shared().state() {
            _ if self.is_stopped() => Err(LeftOut::Stopped),
            State::Stopped => Err(LeftOut::Stopped),
            _ if !self.window_ns.contains(&time_ns) => Err(LeftOut::OutsideWindow),
            State::Paused | State::Held => Err(LeftOut::Paused),
            State::Recording if self.gap_start_ns().is_some() => Err(LeftOut::Gap),
            State::Recording => Ok(()),
        }
    }

    pub fn count_left_out(&self, reason: LeftOut) {
        self.shared().count_left_out(reason);
    }

    pub fn count_recovered(&self) {
        self.shared().count_recovered();
    }

    pub fn left_out(&self, reason: LeftOut) -> u64 {
        self.shared().left_out(reason)
    }

    pub fn count_unknown_packet(&self) {
        self.header.unknown_packets.fetch_add(1, Relaxed);
    }

    pub fn note_exit(&self) {
        self.header.is_exiting.store(1, Relaxed);
    }

    /// Resumes and pauses nest: the recording goes on until each resume has had its pause.
    pub fn set_paused(&self, paused: bool) {
        let mut regions = self.open_regions.lock();
        *regions = if paused { regions.saturating_sub(1) } else { regions.saturating_add(1) };
        if *regions == 0 {
            self.shared().pause()
        } else if !paused {
            self.shared().resume()
        }
    }

    #[inline]
    pub fn gap_start_ns(&self) -> Option<u64> {
        self.shared().gap_start_ns()
    }

    pub fn set_gap(&self, start_ns: Option<u64>) {
        self.shared().set_gap(start_ns);
    }

    /// Stops recording if the recorder has died or wants no more.
    pub fn check_recorder(&self) {
        if !self.is_stopped() && (self.shared().state() == State::Stopped || !self.plan_file.exists()) {
            self.stop();
        }
    }

    pub fn stop(&self) {
        if !self.is_stopped.swap(true, Relaxed) {
            self.shared().abandon(boot_ns());
        }
    }

    pub fn stop_after_fault(&self) {
        self.stop();
        self.has_faulted.store(true, Relaxed);
    }
}
