//! Cuts a gap at the start and the end of the call that launched the work which ends it, and at that thread's other
//! calls. The parts cover the gap exactly, and no threshold enters.

use rcap_format::{CallClass, Interval};

use super::calls::{Call, Calls};
use super::{Cause, IdleCauses, length};
use crate::store::ProcessKey;

/// A part of a gap with one cause.
#[derive(Clone, Copy, Debug)]
pub(super) struct Part {
    pub time: Interval,
    pub cause: Cause,
    /// The call that the thread was in. For host code it is the next call but queries, and for queued work the launching one.
    pub call: Option<Call>,
}

/// Cuts the gaps of one GPU, which must come in order.
#[derive(Default)]
pub(super) struct Cutter<'a> {
    /// The stretches that counting took and that are still ahead. They are in order and do not overlap.
    overhead: &'a [Interval],
    /// The parts of the last gap, in order.
    pub parts: Vec<Part>,
    others: Vec<Call>,
}

impl<'a> Cutter<'a> {
    pub fn new(overhead: &'a [Interval]) -> Self {
        Self { overhead, ..Self::default() }
    }

    /// Gives a whole gap to the profiler.
    pub fn give_to_profiler(&mut self, gap: Interval) {
        self.parts.clear();
        self.parts.push(Part { time: gap, cause: Cause::Profiler, call: None });
    }

    #[inline]
    pub fn cut(&mut self, gap: Interval, process: ProcessKey, launcher: Option<&Call>, calls: &mut Calls) {
        self.parts.clear();
        let Some(launcher) = launcher else { return self.push(gap, Cause::Unknown, None) };
        let clip = |time_ns: u64| time_ns.clamp(gap.start_ns, gap.end_ns);
        let (called_ns, returned_ns) = (clip(launcher.time.start_ns), clip(launcher.time.end_ns));
        let mut done_ns = gap.start_ns;
        if called_ns > done_ns {
            let mut others = std::mem::take(&mut self.others);
            calls.during(process, launcher.thread, Interval::new(done_ns, called_ns), &mut others);
            // A query says little of where the program is, so host code is named by the next call that does work.
            let mut working = others.iter().filter(|call| call.class != CallClass::Other).peekable();
            for other in &others {
                let inside = Interval::new(other.time.start_ns.max(done_ns), other.time.end_ns.min(called_ns));
                if inside.start_ns < inside.end_ns {
                    while working.next_if(|call| call.time.start_ns < other.time.start_ns).is_some() {}
                    let next = working.peek().copied().unwrap_or(launcher);
                    self.push(Interval::new(done_ns, inside.start_ns), Cause::HostCode, Some(next));
                    self.push_call(inside, Cause::inside(other.class), other);
                    done_ns = inside.end_ns;
                }
            }
            self.others = others;
        }
        self.push(Interval::new(done_ns, called_ns), Cause::HostCode, Some(launcher));
        self.push_call(Interval::new(called_ns, returned_ns), Cause::Launching, launcher);
        self.push(Interval::new(returned_ns, gap.end_ns), Cause::Queued, Some(launcher));
    }

    /// The last gap's length by cause, and the longest part of its main cause.
    pub fn causes(&self) -> (IdleCauses, Part) {
        let mut causes = IdleCauses::default();
        self.parts.iter().for_each(|part| causes.add(part.cause, length(part.time)));
        let main = causes.main();
        let longest = self.parts.iter().max_by_key(|part| (part.cause == main, length(part.time)));
        (causes, *longest.unwrap_or(&self.parts[0]))
    }

    /// Of the profiler's time in a call only the length is known. It precedes the work, so it is put at the start.
    #[inline]
    fn push_call(&mut self, time: Interval, cause: Cause, call: &Call) {
        let own_from_ns = call.time.start_ns.saturating_add(call.profiler_ns).clamp(time.start_ns, time.end_ns);
        self.push(Interval::new(time.start_ns, own_from_ns), Cause::Profiler, Some(call));
        self.push(Interval::new(own_from_ns, time.end_ns), cause, Some(call));
    }

    /// Adds a part, of which the profiler takes whatever its stretches cover.
    #[inline]
    fn push(&mut self, mut time: Interval, cause: Cause, call: Option<&Call>) {
        while time.start_ns < time.end_ns {
            let (until_ns, cause) = match self.overhead {
                [past, later @ ..] if past.end_ns <= time.start_ns => {
                    self.overhead = later;
                    continue;
                }
                [current, ..] if current.start_ns <= time.start_ns => (current.end_ns, Cause::Profiler),
                [next, ..] => (next.start_ns, cause),
                [] => (time.end_ns, cause),
            };
            let piece = Interval::new(time.start_ns, until_ns.min(time.end_ns));
            self.parts.push(Part { time: piece, cause, call: call.copied() });
            time.start_ns = piece.end_ns;
        }
    }
}
