//! Whether a process is being recorded. The state lies in its ring's header, where either end can read and change it.
//!
//! ```text
//! Recording ◀── the program ──▶ Paused        `rcap start` leads from Paused and Held to Recording,
//!     └──── `rcap stop` ──▶ Held ◀──┘          and any state can become Stopped.
//! ```

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Recording,
    /// By the program, or from the start.
    Paused,
    /// By the user. The program cannot resume it.
    Held,
    /// For good. All gates open, and packets pass unchanged.
    Stopped,
}

/// Why a dispatch has no row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LeftOut {
    OutsideWindow,
    Paused,
    /// The recorder had stalled.
    Gap,
    Stopped,
}

impl LeftOut {
    pub const ALL: [Self; 4] = [Self::OutsideWindow, Self::Paused, Self::Gap, Self::Stopped];
}

/// All zeros is a process that is being recorded.
#[derive(Default)]
#[repr(C)]
pub struct Control {
    state: AtomicU32,
    /// When the library stopped the recording of its own accord, or 0.
    abandoned_ns: AtomicU64,
    /// When the gap that is open now began, or 0.
    gap_start_ns: AtomicU64,
    left_out: [AtomicU64; LeftOut::ALL.len()],
}

impl Control {
    /// The program can scribble on the state, and anything that makes no sense stops the recording.
    #[inline]
    pub fn state(&self) -> State {
        match self.state.load(Relaxed) {
            code if code == State::Recording as u32 => State::Recording,
            code if code == State::Paused as u32 => State::Paused,
            code if code == State::Held as u32 => State::Held,
            _ => State::Stopped,
        }
    }

    pub fn pause(&self) {
        let _ = self.state.compare_exchange(State::Recording as u32, State::Paused as u32, Relaxed, Relaxed);
    }

    pub fn resume(&self) {
        let _ = self.state.compare_exchange(State::Paused as u32, State::Recording as u32, Relaxed, Relaxed);
    }

    /// The user starts the recording, or holds it.
    pub fn steer(&self, is_held: bool) {
        let next = if is_held { State::Held } else { State::Recording };
        let _ = self.state.fetch_update(Relaxed, Relaxed, |code| (code < State::Stopped as u32).then_some(next as u32));
    }

    /// The recorder wants no more.
    pub fn stop(&self) {
        self.state.store(State::Stopped as u32, Relaxed);
    }

    /// The library can record no more.
    pub fn abandon(&self, now_ns: u64) {
        self.abandoned_ns.store(now_ns, Relaxed);
        self.stop();
    }

    pub fn abandoned_ns(&self) -> Option<u64> {
        Some(self.abandoned_ns.load(Relaxed)).filter(|&time_ns| time_ns != 0)
    }

    pub fn set_gap(&self, start_ns: Option<u64>) {
        self.gap_start_ns.store(start_ns.unwrap_or(0), Relaxed);
    }

    /// Since when the library has been leaving work out because the recorder stalled, if it still is.
    #[inline]
    pub fn gap_start_ns(&self) -> Option<u64> {
        Some(self.gap_start_ns.load(Relaxed)).filter(|&time_ns| time_ns != 0)
    }

    pub fn count_left_out(&self, reason: LeftOut) {
        self.left_out[reason as usize].fetch_add(1, Relaxed);
    }

    /// How many dispatches have no row for this reason.
    pub fn left_out(&self, reason: LeftOut) -> u64 {
        self.left_out[reason as usize].load(Relaxed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_ends_but_a_stop_does_not() {
        let control = Control::default();
        let steps: [fn(&Control); 6] =
            [Control::resume, Control::pause, Control::resume, Control::stop, Control::pause, Control::resume];
        let states = steps.map(|step| {
            step(&control);
            control.state()
        });
        use State::*;
        assert_eq!(states, [Recording, Paused, Recording, Stopped, Stopped, Stopped]);
    }

    #[test]
    fn only_the_user_ends_a_hold() {
        let control = Control::default();
        control.steer(true);
        control.resume();
        assert_eq!(control.state(), State::Held);
        control.steer(false);
        assert_eq!(control.state(), State::Recording);
        control.stop();
        control.steer(false);
        assert_eq!(control.state(), State::Stopped);
    }
}
