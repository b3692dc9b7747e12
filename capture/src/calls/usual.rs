//! The usual call, which is kept apart from [`Calls::begin`] and [`Calls::end`] for speed. It is recorded, lies in no other
//! call, and is made while no stream is being captured.
//!
//! HIP's own code fills the processor's first cache at every launch, so each of our instructions is fetched anew. So this
//! only uses what the thread has at hand: the time, an id, the stream's number and room in its lane. When one is missing
//! it declines, and the general way fetches more. While the call is open, it is kept on its lane's shelf alone.

use std::hint::cold_path;
use std::mem::ManuallyDrop;

use rcap_protocol::calls::{Effect, FunctionId, NO_RESULT, NOT_READY};
use rcap_protocol::record::Call;
use rcap_protocol::ring::Shelf;

use super::thread::{Thread, push};
use super::{Arguments, Calls, ended};
use crate::os::{clock, fault, own_time};
use crate::ranges::{self, OpenCall};

/// If it is dropped, as when an exception or a cancellation leaves the call, it ends without a result.
pub struct UsualCall<'a> {
    calls: &'static Calls,
    thread: &'static Thread,
    arguments: Arguments<'a>,
    spent_before_ns: u64,
}

impl<'a> UsualCall<'a> {
    /// Gives nothing if this is not such a call. Its effect must be [plain](Effect::is_plain).
    #[inline(always)]
    pub fn begin(id: FunctionId, arguments: Arguments<'a>) -> Option<Self> {
        let thread = Thread::own();
        let calls = thread.calls()?;
        if thread.depth.get() > 0 || fault::is_interrupted() || calls.streams.has_capture() || thread.lane().is_none() {
            return None;
        }
        if thread.has_polls() {
            cold_path();
            if arguments.function.effect != Effect::Poll {
                return None;
            }
        }
        calls.channel.shield(
            #[inline(always)]
            || Self::open(calls, thread, id, arguments),
        )?
    }

    #[inline(always)]
    fn open(calls: &'static Calls, thread: &'static Thread, id: FunctionId, arguments: Arguments<'a>) -> Option<Self> {
        fault::injection_point("call");
        let start_ns = clock::estimate_ns().filter(|&time_ns| calls.control.is_recording(time_ns))?;
        let stream = match thread.stream_key(arguments) {
            Some(key) => calls.streams.cached(key, &thread.streams)?,
            None => 0,
        };
        let open = OpenCall { id: thread.spare_id()?, stream };
        thread.stack.set(0);
        let has_stack = calls.has_stacks && !arguments.function.effect.is_brief();
        let spent_before_ns = if has_stack { calls.take_stack(thread, start_ns) } else { own_time::spent_ns() };
        let call = Call {
            id: open.id,
            start_ns,
            object: arguments.object(),
            stack: thread.stack.get(),
            stream,
            thread: thread.id.get(),
            result: NO_RESULT,
            function: id,
            ..Call::default()
        };
        thread.lane()?.shelve(Shelf::Outer, &call);
        thread.depth.set(1);
        ranges::replace_call(open);
        Some(Self { calls, thread, arguments, spent_before_ns })
    }

    #[inline(always)]
    pub fn end(self, result: u32) {
        let call = ManuallyDrop::new(self);
        let sent = call.calls.channel.shield(
            #[inline(always)]
            || call.send_directly(result),
        );
        if sent == Some(None) {
            Self::end_slowly(ManuallyDrop::new(Self { ..*call }), result);
        }
    }

    #[inline(always)]
    fn send_directly(&self, result: u32) -> Option<()> {
        let thread = self.thread;
        if !self.is_own() || thread.has_polls() || result == NOT_READY {
            return None;
        }
        let end_ns = clock::estimate_ns()?;
        let mut lane = thread.lane().filter(|lane| lane.has_room())?;
        let call = ended(lane.unshelve(Shelf::Outer), end_ns, result, self.spent_before_ns);
        push(&mut lane, call);
        self.leave();
        thread.follow_device(self.arguments, result);
        Some(())
    }

    #[cold]
    #[inline(never)]
    fn end_slowly(this: ManuallyDrop<Self>, result: u32) {
        let Self { calls, thread, arguments, spent_before_ns } = *this;
        if this.is_own() {
            calls.channel.shield(|| {
                this.leave();
                let call = thread.lane().expect("a thread keeps its lane until it ends").unshelve(Shelf::Outer);
                calls.send_by_lane(thread, ended(call, clock::now_ns(), result, spent_before_ns), arguments);
            });
        }
    }

    /// Whether this is the process that began the call, and not a child that was forked meanwhile.
    #[inline(always)]
    fn is_own(&self) -> bool {
        self.thread.calls().is_some_and(|calls| std::ptr::eq(calls, self.calls))
    }

    #[inline(always)]
    fn leave(&self) {
        ranges::replace_call(OpenCall::NONE);
        self.thread.depth.set(0);
    }
}

impl Drop for UsualCall<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        Self::end_slowly(ManuallyDrop::new(Self { ..*self }), NO_RESULT);
    }
}
