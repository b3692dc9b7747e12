//! Whether a process is being recorded. The state lies in its ring's header, where either end can read and change it.
//!
//! ```text
//! Recording ◀── the program ──▶ Paused        `rcap start` leads from Paused and Held to Recording,
//!     └──── `rcap stop` ──▶ Held ◀──┘          and any state can become Stopped.
//! ```

use std::ops::Range;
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

/// The user's latest `rcap start` or `rcap stop`. Orders are numbered, so that a process obeys each only once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Order(u32);

impl Order {
    pub fn next(self, holds: bool) -> Self {
        Self((self.0 | 1).wrapping_add(1) | u32::from(holds))
    }

    /// Whether the recording is held, if there has been any order.
    pub fn holds(self) -> Option<bool> {
        (self.0 != 0).then_some(self.0 & 1 == 1)
    }

    pub fn to_bytes(self) -> [u8; 4] {
        self.0.to_ne_bytes()
    }

    pub fn from_bytes(bytes: &[u8]) -> Self {
        Self(bytes.try_into().map_or(0, u32::from_ne_bytes))
    }
}

/// All zeros is a process that is being recorded.
#[derive(Default)]
#[repr(C)]
pub struct Control {
    state: AtomicU32,
    /// The last [`Order`] that was obeyed.
    order: AtomicU32,
    /// The start and end of the last stretch in which the user wanted nothing recorded.
    dormant_ns: [AtomicU64; 2],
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

    /// Whether the state is [`State::Recording`], and there is no gap.
    #[inline(always)]
    pub fn is_open(&self) -> bool {
        const _: () = assert!(State::Recording as u32 == 0);
        u64::from(self.state.load(Relaxed)) | self.gap_start_ns.load(Relaxed) == 0
    }

    pub fn pause(&self) {
        let _ = self.state.compare_exchange(State::Recording as u32, State::Paused as u32, Relaxed, Relaxed);
    }

    pub fn resume(&self) {
        if self.state.compare_exchange(State::Paused as u32, State::Recording as u32, Relaxed, Relaxed).is_ok() {
            self.set_dormant(false);
        }
    }

    /// Sets the first state, from the plan and from the orders that came before the process did.
    pub fn begin(&self, starts_paused: bool, order: Order) {
        if order.holds().unwrap_or(starts_paused) {
            self.pause();
            self.dormant_ns[1].store(u64::MAX, Relaxed);
        }
        self.steer(order);
    }

    /// The user starts the recording, or holds it.
    pub fn steer(&self, order: Order) {
        let Some(holds) = order.holds().filter(|_| self.order.swap(order.0, Relaxed) != order.0) else { return };
        self.set_dormant(holds);
        let next = if holds { State::Held } else { State::Recording };
        let _ = self.state.fetch_update(Relaxed, Relaxed, |code| (code < State::Stopped as u32).then_some(next as u32));
    }

    fn set_dormant(&self, is_dormant: bool) {
        let [start_ns, end_ns] = &self.dormant_ns;
        match (end_ns.load(Relaxed) == u64::MAX, is_dormant) {
            (false, true) => {
                start_ns.store(crate::boot_ns(), Relaxed);
                end_ns.store(u64::MAX, Relaxed);
            }
            (true, false) => end_ns.store(crate::boot_ns(), Relaxed),
            _ => {}
        }
    }

    /// The last stretch in which the user wanted nothing recorded. It may reach into the future.
    pub fn dormant_ns(&self) -> Range<u64> {
        self.dormant_ns[0].load(Relaxed)..self.dormant_ns[1].load(Relaxed)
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

    /// A dispatch that was counted as lost in a gap has reached the recorder after all.
    pub fn count_recovered(&self) {
        self.left_out[LeftOut::Gap as usize].fetch_sub(1, Relaxed);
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
        let (control, hold) = (Control::default(), Order::default().next(true));
        control.steer(hold);
        control.resume();
        assert_eq!(control.state(), State::Held);
        control.steer(hold.next(false));
        assert_eq!(control.state(), State::Recording);
        control.stop();
        control.steer(hold.next(false).next(false));
        assert_eq!(control.state(), State::Stopped);
    }

    #[test]
    fn an_order_that_came_before_the_process_does_not_undo_its_pause() {
        let (control, start) = (Control::default(), Order::default().next(false));
        control.begin(true, start);
        assert_eq!(control.state(), State::Recording);
        control.pause();
        control.steer(start);
        assert_eq!(control.state(), State::Paused);
    }
}
