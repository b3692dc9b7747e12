//! The program's calls of HIP and RCCL.
//!
//! Most calls go to the recorder through their thread's own lane, which takes no lock. Those that the recorder must see in
//! order, to follow memory, graphs and communicators, go through the main ring with their [`Details`]. They are sent even
//! while nothing is recorded, with an id of 0: a server captures its graphs long before anyone presses start.

mod arguments;
mod streams;
pub mod table;
mod thread;
mod usual;

use std::hint::cold_path;
use std::sync::Arc;

use foldhash::HashMap;
use rcap_protocol::calls::{Api, Details, Effect, FunctionId, NO_RESULT, NOT_READY, ends_capture, has_succeeded};
use rcap_protocol::record::{Call, GraphLaunch};
use rcap_protocol::ring::{Memory, Shelf};

use crate::channel::Channel;
use crate::control::Control;
use crate::os::clock::now_ns;
use crate::os::lock::Mutex;
use crate::os::{fault, own_time};
use crate::ranges::{self, OpenCall};
use crate::stacks::Stacks;
pub use arguments::Arguments;
use streams::{StreamKey, Streams};
use thread::{Thread, Threads};
pub use usual::UsualCall;

/// What only the layers above can find out.
pub trait Surroundings {
    /// The node of the GPU that owns this memory.
    fn owner(&self, address: u64) -> Option<u32>;
    /// Asks RCCL.
    fn membership(&self, communicator: u64) -> Option<Membership>;
}

/// A communicator's own rank, and how many it has.
#[derive(Clone, Copy)]
pub struct Membership {
    pub rank: u32,
    pub ranks: u32,
}

/// What the [usual call](UsualCall) reads lies in its first cache line.
#[repr(C, align(128))]
pub struct Calls {
    channel: &'static Channel,
    control: &'static Control,
    has_stacks: bool,
    streams: Streams,
    stacks: &'static Stacks,
    threads: Threads,
    communicators: Mutex<HashMap<u64, Membership>>,
}

/// A call that has begun.
#[derive(Clone, Copy)]
pub struct Begun {
    thread: &'static Thread,
    call: Call,
    /// Whether it goes through the main ring.
    is_ordered: bool,
    outer: OpenCall,
    /// What [`own_time::spent_ns`] would have been at its start.
    spent_before_ns: u64,
}

impl Calls {
    pub fn new(
        channel: &'static Channel,
        control: &'static Control,
        stacks: &'static Stacks,
        memory: Arc<Memory>,
    ) -> Self {
        let (threads, streams) = (Threads::new(channel, memory), Streams::default());
        Self {
            channel,
            control,
            has_stacks: stacks.are_recorded(),
            streams,
            stacks,
            threads,
            communicators: Mutex::default(),
        }
    }

    /// Gives nothing if the call is of no interest. Otherwise [`end`](Self::end) must follow on the same thread.
    pub fn begin(&'static self, id: FunctionId, arguments: Arguments) -> Option<Begun> {
        let (thread, effect, is_rccl) = (self.threads.current(self), arguments.function.effect, id.api() == Api::Rccl);
        // RCCL makes some collectives out of others.
        if self.control.is_stopped() || (is_rccl && thread.is_in_rccl.get()) {
            return None;
        }
        fault::injection_point("call");
        let start_ns = now_ns();
        let (is_recorded, has_capture) = (self.control.is_recording(start_ns), self.streams.has_capture());
        let is_ordered = match effect {
            Effect::Wait | Effect::Poll | Effect::SetDevice | Effect::CreateStream | Effect::Prepare => false,
            Effect::Launch => has_capture || (is_recorded && thread.is_in_rccl.get()),
            Effect::RecordEvent | Effect::AwaitEvent | Effect::Enqueue => has_capture,
            Effect::Transfer | Effect::Fill(_) => has_capture || is_recorded,
            _ => true,
        };
        if !is_recorded && !is_ordered && !matches!(effect, Effect::SetDevice | Effect::CreateStream) {
            return None;
        }
        if effect != Effect::Poll {
            self.threads.end_polls(thread);
        }

        let mut spent_before_ns = own_time::spent_ns();
        if thread.depth.get() == 0 {
            thread.stack.set(0);
            if !effect.is_brief() && (is_recorded || has_capture) {
                spent_before_ns = self.take_stack(thread, start_ns);
            }
        }
        let call = Call {
            id: if is_recorded { self.threads.next_id(thread) } else { 0 },
            start_ns,
            object: arguments.object(),
            stack: thread.stack.get(),
            stream: thread.stream_key(arguments).map_or(0, |key| self.streams.number(key, &thread.streams)),
            thread: thread.id.get(),
            result: NO_RESULT,
            function: id,
            is_in_rccl: thread.is_in_rccl.get().into(),
            ..Call::default()
        };
        if is_ordered {
            self.announce(effect, &call, arguments, thread);
        }
        shelf(thread.depth.get()).inspect(|&shelf| thread.shelve(shelf, &call));
        thread.depth.update(|depth| depth + 1);
        thread.is_in_rccl.update(|was| was | is_rccl);
        let open = if is_recorded { OpenCall { id: call.id, stream: call.stream } } else { OpenCall::NONE };
        Some(Begun { thread, call, is_ordered, outer: ranges::replace_call(open), spent_before_ns })
    }

    /// Notes the thread's stack. Returns what [`own_time::spent_ns`] would have been at `start_ns`, were the walk counted.
    #[inline(never)]
    fn take_stack(&self, thread: &Thread, start_ns: u64) -> u64 {
        let spent_ns = own_time::spent_ns();
        thread.stack.set(self.stacks.current().0);
        if thread.stack.get() == 0 { spent_ns } else { own_time::spent_ns().wrapping_sub(now_ns() - start_ns) }
    }

    /// Does what cannot wait until the call has returned.
    fn announce(&self, effect: Effect, call: &Call, arguments: Arguments, thread: &Thread) {
        match effect {
            Effect::LaunchGraph if call.id != 0 => {
                self.channel.send(&GraphLaunch { call: call.id, executable: call.object }, &[]);
            }
            // Once the call has run, another thread may have the address.
            Effect::DestroyStream => {
                if let Some(key) = arguments.stream().map(StreamKey::created)
                    && Some(key) == thread.stream_key(arguments)
                {
                    self.streams.forget(key);
                }
            }
            Effect::DestroyCommunicator => _ = self.communicators.lock().remove(&call.object),
            _ => {}
        }
    }

    pub fn end(&self, begun: &Begun, result: u32, arguments: Arguments, around: &impl Surroundings) {
        let Begun { thread, call, is_ordered, outer, spent_before_ns } = *begun;
        let mut call = ended(call, now_ns(), result, spent_before_ns);
        ranges::replace_call(outer);
        thread.depth.update(|depth| depth - 1);
        thread.is_in_rccl.set(call.is_in_rccl != 0);
        shelf(thread.depth.get()).inspect(|&shelf| thread.clear(shelf));
        if is_ordered {
            return self.send_in_order(thread, &call, arguments, around);
        }
        if arguments.function.effect == Effect::CreateStream && result == 0 {
            call.stream = self.streams.created(StreamKey::created(arguments.details(true).made));
        }
        self.send_by_lane(thread, call, arguments);
    }

    #[inline]
    fn send_by_lane(&self, thread: &Thread, call: Call, arguments: Arguments) {
        match arguments.function.effect {
            Effect::Poll if call.result == NOT_READY => return self.threads.add_poll(thread, &call),
            Effect::Poll => self.threads.end_polls(thread),
            _ => thread.follow_device(arguments, call.result),
        }
        if call.id != 0 {
            self.threads.send(thread, call);
        }
    }

    fn send_in_order(&self, thread: &Thread, call: &Call, arguments: Arguments, around: &impl Surroundings) {
        let has_succeeded = has_succeeded(call.function, call.result);
        let mut details = Details { device: thread.device.get(), ..arguments.details(has_succeeded) };
        match arguments.function.effect {
            Effect::EndCapture if ends_capture(call.result) => self.streams.set_capturing(call.stream, false),
            _ if !has_succeeded => {}
            Effect::BeginCapture => self.streams.set_capturing(call.stream, true),
            Effect::Allocate(_) => {
                details.owner = around.owner(details.made.max(details.target)).unwrap_or(details.owner)
            }
            Effect::Collective(_) => {
                if let Some(Membership { rank, ranks }) = self.membership(call.object, around) {
                    (details.rank, details.ranks) = (rank, ranks);
                }
            }
            Effect::CreateCommunicators => {
                return self
                    .channel
                    .send(call, &[bytemuck::bytes_of(&details), arguments.made_list(details.value)].concat());
            }
            _ => {}
        }
        self.channel.send(call, bytemuck::bytes_of(&details));
    }

    fn membership(&self, communicator: u64, around: &impl Surroundings) -> Option<Membership> {
        let known = self.communicators.lock().get(&communicator).copied();
        known.or_else(|| {
            let membership = around.membership(communicator)?;
            self.communicators.lock().insert(communicator, membership);
            Some(membership)
        })
    }
}

/// The call as it is once it has returned.
#[inline(always)]
fn ended(call: Call, end_ns: u64, result: u32, spent_before_ns: u64) -> Call {
    let (spent_ns, mut profiler_us) = (own_time::spent_ns().wrapping_sub(spent_before_ns), 0);
    if spent_ns >= 1000 {
        cold_path();
        profiler_us = u32::try_from(spent_ns / 1000).unwrap_or(u32::MAX);
    }
    Call { end_ns, result, profiler_us, ..call }
}

/// Where a call at this depth is shown while it is open.
#[inline]
fn shelf(depth: u32) -> Option<Shelf> {
    [Shelf::Outer, Shelf::Inner].get(depth as usize).copied()
}
