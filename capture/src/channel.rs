//! The way to the recorder: the writing end of this process's ring, and the ids that its records use.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use hsa_sys::prefetch;
use rcap_protocol::boot_ns;
use rcap_protocol::control::LeftOut;
use rcap_protocol::record::{Annotation, Boundary, Call, Launch, Message, Packed, Record};
use rcap_protocol::ring::{Memory, Producer};

use crate::control::Control;
use crate::os::fault::{self, Fault};
use crate::os::lock::{Mutex, Rank};
use crate::os::own_time::OwnTime;

/// How long the program waits for a full ring that nobody reads. After that a gap begins: the program runs on, no new work
/// is recorded, and what was begun before is reported when the recorder is back.
const STALL_LIMIT: Duration = Duration::from_secs(5);

const STALL_PAUSE: Duration = Duration::from_micros(200);

/// A pause that lasts longer means that this process was stopped too, and the recorder with it.
const LONGEST_PAUSE: Duration = Duration::from_millis(20);

/// Calls of roctx, HIP and RCCL are dropped once this much has piled up in a gap, and the recording ends at four times as much.
const OVERFLOW_BYTES: usize = 32 << 20;

/// Several threads write to it, so it shares no cache line with anything else.
#[repr(align(128))]
pub struct Channel {
    control: &'static Control,
    outlet: Mutex<Outlet>,
    memory: Arc<Memory>,
    dispatches: AtomicU64,
    copies: AtomicU64,
    others: AtomicU32,
}

struct Outlet {
    producer: Producer,
    gap: Option<Gap>,
}

struct Gap {
    start_ns: u64,
    /// How many dispatches earlier gaps had left out.
    dispatches_before: u64,
    annotations: u64,
    calls: u64,
    /// Each record's kind and bytes.
    overflow: VecDeque<(u32, Vec<u8>)>,
    bytes: usize,
}

impl Channel {
    pub fn new(producer: Producer, control: &'static Control) -> Self {
        Self {
            control,
            memory: producer.memory(),
            outlet: Mutex::new(Rank::Leaf, Outlet { producer, gap: None }),
            dispatches: AtomicU64::new(0),
            copies: AtomicU64::new(0),
            others: AtomicU32::new(0),
        }
    }

    pub fn next_dispatch_id(&self) -> u64 {
        self.dispatches.fetch_add(1, Relaxed) + 1
    }

    pub fn next_copy_id(&self) -> u64 {
        self.copies.fetch_add(1, Relaxed) + 1
    }

    /// An id for a queue or a layout.
    pub fn next_id(&self) -> u32 {
        self.others.fetch_add(1, Relaxed) + 1
    }

    /// See [`Memory::map_ahead`].
    pub fn map_ahead(&self, mapped: usize) -> usize {
        self.memory.map_ahead(mapped)
    }

    /// Hands a record over, waiting for room for as long as the recorder makes progress.
    #[inline(always)]
    pub fn send<R: Record>(&self, record: &R, rest: &[u8]) {
        let mut outlet = self.outlet.lock();
        if !self.control.is_stopped() && (outlet.gap.is_some() || !outlet.producer.try_push(record, rest)) {
            // With a copy here, the usual path can write the fields straight from registers.
            self.send_slowly(&mut outlet, R::KIND, bytemuck::bytes_of(&{ *record }), rest);
        }
        // The recorder read these lines last.
        [128, 192]
            .into_iter()
            .for_each(|ahead| prefetch::for_writing(outlet.producer.next_address().wrapping_add(ahead)));
    }

    #[cold]
    fn send_slowly(&self, outlet: &mut Outlet, kind: u32, record: &[u8], rest: &[u8]) {
        let _own = OwnTime::begin();
        if record.len() + rest.len() > outlet.producer.max_record_len() {
            return self.control.stop();
        }
        self.end_gap_if_possible(outlet);
        if outlet.gap.is_none() && self.push_unless_stalled(&mut outlet.producer, kind, record, rest) {
            return;
        }
        let gap = outlet.gap.get_or_insert_with(|| {
            let (start_ns, dispatches_before) = (boot_ns(), self.control.left_out(LeftOut::Gap));
            self.control.set_gap(Some(start_ns));
            Gap { start_ns, dispatches_before, annotations: 0, calls: 0, overflow: VecDeque::new(), bytes: 0 }
        });
        // The process may end before the recorder is back.
        if kind == Launch::KIND {
            self.control.count_left_out(LeftOut::Gap);
        }
        if gap.bytes > OVERFLOW_BYTES && matches!(kind, Annotation::KIND | Boundary::KIND | Call::KIND) {
            gap.annotations += u64::from(kind == Annotation::KIND);
            gap.calls += u64::from(kind == Call::KIND);
        } else if gap.bytes > 4 * OVERFLOW_BYTES {
            self.control.stop();
        } else {
            gap.bytes += size_of::<(u32, Vec<u8>)>() + record.len() + rest.len();
            gap.overflow.push_back((kind, [record, rest].concat()));
        }
    }

    /// Returns whether the record is dealt with: sent, or no longer wanted.
    fn push_unless_stalled(&self, producer: &mut Producer, kind: u32, record: &[u8], rest: &[u8]) -> bool {
        let (mut consumed, mut stalled) = (producer.consumed(), Duration::ZERO);
        while !producer.try_push_bytes(kind, record, rest) && !self.control.is_stopped() {
            if producer.consumed() != consumed {
                (consumed, stalled) = (producer.consumed(), Duration::ZERO);
            }
            if stalled > STALL_LIMIT {
                return false;
            }
            let before = Instant::now();
            self.control.check_recorder();
            std::thread::sleep(STALL_PAUSE);
            stalled += before.elapsed().min(LONGEST_PAUSE);
        }
        true
    }

    /// Sends as much as fits of what has piled up in a gap, if there is one. Recording resumes once that is all.
    pub fn catch_up(&self) {
        if self.control.gap_start_ns().is_some() && !self.control.is_stopped() {
            self.end_gap_if_possible(&mut self.outlet.lock());
        }
    }

    fn end_gap_if_possible(&self, Outlet { producer, gap: open }: &mut Outlet) {
        let Some(gap) = open else { return };
        while let Some((kind, sent)) =
            gap.overflow.pop_front_if(|(kind, bytes)| producer.try_push_bytes(*kind, bytes, &[]))
        {
            gap.bytes -= size_of::<(u32, Vec<u8>)>() + sent.len();
            if kind == Launch::KIND {
                self.control.count_recovered();
            }
        }
        if gap.overflow.is_empty() {
            let dispatches = self.control.left_out(LeftOut::Gap).wrapping_sub(gap.dispatches_before);
            let message = Message::Gap {
                time_ns: gap.start_ns..boot_ns(),
                dispatches,
                annotations: gap.annotations,
                calls: gap.calls,
            };
            if producer.try_push(&Packed {}, &message.to_bytes()) {
                *open = None;
                self.control.set_gap(None);
            }
        }
    }

    /// Whether the recorder has stalled, so that whatever is sent piles up in the program's memory.
    pub fn has_gap(&self) -> bool {
        self.control.gap_start_ns().is_some()
    }

    pub fn message(&self, message: &Message) {
        self.send(&Packed {}, &message.to_bytes());
    }

    pub fn warn(&self, text: String) {
        self.message(&Message::Warning(text));
    }

    /// Ends the recording; `cause` completes "because …".
    pub fn give_up(&self, cause: String) {
        self.warn(format!("recording stopped because {cause}; the program ran on"));
        self.control.stop();
    }

    /// Runs our own code. A panic in it ends the recording, and gives `None`.
    #[inline(always)]
    pub fn shield<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        fault::catch(work).map_err(|fault| self.report(fault)).ok()
    }

    #[cold]
    fn report(&self, fault: Fault) {
        let _ = fault::catch(|| self.give_up(format!("of a fault in rcap's library ({fault})")));
        self.control.stop_after_fault();
    }
}
