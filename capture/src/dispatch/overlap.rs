//! Whether a barrier packet can complete the program's signal of a kernel, whose own signal is ours.
//!
//! A barrier behind the kernel costs the host nothing, but it also waits for earlier kernels and holds up later ones.
//! Where kernels overlap the worker does it instead, which takes a round trip of up to a millisecond. From ROCm 10 on,
//! HIP leaves the barrier bit off many kernels that overlap nothing, so this is decided for each kernel.

use hsa_sys::{Packet, PacketKind};

/// How the next kernel of a queue follows a given one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Successor {
    /// It has not been submitted yet.
    Unknown,
    Waits,
    Overlaps,
}

impl Successor {
    /// Looks at the packets that come after a kernel.
    pub fn among(following: impl IntoIterator<Item = Packet>) -> Self {
        let decides = |packet: &Packet| packet.has_barrier_bit() || packet.kind() == PacketKind::Dispatch;
        match following.into_iter().find(decides) {
            None => Self::Unknown,
            Some(packet) if packet.has_barrier_bit() => Self::Waits,
            Some(_) => Self::Overlaps,
        }
    }
}

/// What may still be running when the next packet starts, if that lacks the barrier bit.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Earlier {
    #[default]
    Nothing,
    /// Kernels whose signals we can look at.
    Watched,
    Unwatched,
}

#[derive(Default)]
pub struct Overlap {
    earlier: Earlier,
    last_had_barrier: bool,
    /// Set when a barrier of ours has held a kernel up, until the queue drains.
    barrier_was_in_the_way: bool,
}

impl Overlap {
    /// Notes a packet that passes unchanged.
    pub fn passed(&mut self, packet: &Packet) {
        if matches!(packet.kind(), PacketKind::Dispatch | PacketKind::Unknown) {
            self.earlier = Earlier::Unwatched;
        } else if packet.has_barrier_bit() {
            self.ran_alone();
        }
    }

    /// Notes work that ends before anything after it starts.
    pub fn ran_alone(&mut self) {
        self.earlier = Earlier::Nothing;
    }

    /// Whether a kernel without the barrier bit could start beside kernels that we watch.
    pub fn allows_overlap(&self) -> bool {
        self.earlier == Earlier::Watched
    }

    pub fn drained(&mut self) {
        self.barrier_was_in_the_way = false;
    }

    /// Notes a kernel that we watch. Returns whether a barrier behind it would be exact, and hold nothing up.
    #[inline]
    pub fn watched(&mut self, kernel: &Packet, successor: Successor, any_is_running: impl FnOnce() -> bool) -> bool {
        let is_ordered = kernel.has_barrier_bit();
        let follows_running = match self.earlier {
            _ if is_ordered => false,
            Earlier::Nothing => false,
            Earlier::Watched => any_is_running(),
            Earlier::Unwatched => true,
        };
        self.barrier_was_in_the_way |= follows_running && self.last_had_barrier;
        self.earlier = if is_ordered { Earlier::Watched } else { self.earlier.max(Earlier::Watched) };
        let is_followed_in_order = match successor {
            Successor::Waits => true,
            Successor::Overlaps => false,
            // A kernel that allows overlap may even wait for the next, which our barrier would keep from starting.
            Successor::Unknown => is_ordered && !self.barrier_was_in_the_way,
        };
        let allows_barrier = !follows_running && is_followed_in_order;
        self.last_had_barrier = allows_barrier && kernel.completion_signal.0 != 0;
        allows_barrier
    }
}

#[cfg(test)]
mod tests {
    use hsa_sys::abi::SignalHandle;

    use super::Successor::*;
    use super::*;

    fn kernel(is_ordered: bool) -> Packet {
        let flags = if is_ordered { Packet::BARRIER } else { 0 };
        Packet::dispatch(0, 1, 1).with_flags(flags).with_completion(SignalHandle(64))
    }

    /// Each kernel is given by its barrier bit and its successor, and all are still running.
    fn barriers<const N: usize>(overlap: &mut Overlap, kernels: [(bool, Successor); N]) -> [bool; N] {
        kernels.map(|(is_ordered, successor)| overlap.watched(&kernel(is_ordered), successor, || true))
    }

    #[test]
    fn a_first_kernel_without_the_bit_does_not_slow_those_after_it() {
        let kernels = [(false, Waits), (true, Unknown), (true, Unknown)];
        assert_eq!(barriers(&mut Overlap::default(), kernels), [true; 3]);
    }

    #[test]
    fn only_kernels_that_overlap_need_the_worker() {
        let kernels = [(true, Overlaps), (false, Overlaps), (false, Waits), (true, Unknown), (true, Unknown)];
        assert_eq!(barriers(&mut Overlap::default(), kernels), [false, false, false, true, true]);
    }

    #[test]
    fn a_barrier_that_was_in_the_way_is_not_risked_again_until_the_queue_drains() {
        let mut overlap = Overlap::default();
        let kernels = [(true, Unknown), (false, Unknown), (true, Unknown), (true, Waits)];
        assert_eq!(barriers(&mut overlap, kernels), [true, false, false, true]);
        overlap.drained();
        assert_eq!(barriers(&mut overlap, [(true, Unknown)]), [true]);
    }

    #[test]
    fn the_programs_own_barrier_covers_a_kernel_without_the_bit() {
        let mut overlap = Overlap::default();
        overlap.passed(&kernel(true));
        assert_eq!(barriers(&mut overlap, [(false, Waits)]), [false]);
        overlap.passed(&Packet::barrier(Packet::BARRIER, SignalHandle::NONE, SignalHandle::NONE));
        assert_eq!(barriers(&mut overlap, [(false, Waits)]), [true]);
    }
}
