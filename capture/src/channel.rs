//! The way to the recorder: the writing end of this process's ring, and the ids that its records use.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rcap_protocol::record::{Message, Packed, Record};
use rcap_protocol::ring::{MAX_RECORD_LEN, Memory, Producer};

use crate::control::Control;
use crate::os::fault::{self, Fault};
use crate::os::lock::{Mutex, Rank};

/// How long a full ring may go unread before the program is let go.
const STALL_LIMIT: Duration = Duration::from_secs(5);

pub struct Channel {
    control: &'static Control,
    producer: Mutex<Producer>,
    memory: Arc<Memory>,
    dispatches: AtomicU64,
    copies: AtomicU64,
    others: AtomicU32,
}

impl Channel {
    pub fn new(producer: Producer, control: &'static Control) -> Self {
        Self {
            control,
            memory: producer.memory(),
            producer: Mutex::new(Rank::Leaf, producer),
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
    #[inline]
    pub fn send<R: Record>(&self, record: &R, rest: &[u8]) {
        let mut producer = self.producer.lock();
        if !self.control.is_stopped() && !producer.try_push(record, rest) {
            self.wait_and_send(&mut producer, *record, rest);
        }
    }

    #[cold]
    fn wait_and_send<R: Record>(&self, producer: &mut Producer, record: R, rest: &[u8]) {
        let (mut consumed, mut last_progress) = (producer.consumed(), Instant::now());
        while !producer.try_push(&record, rest) {
            if producer.consumed() != consumed {
                (consumed, last_progress) = (producer.consumed(), Instant::now());
            }
            self.control.check_recorder();
            let can_never_fit = rest.len() > MAX_RECORD_LEN - size_of::<R>();
            if self.control.is_stopped() || last_progress.elapsed() > STALL_LIMIT || can_never_fit {
                return self.control.stop();
            }
            std::thread::sleep(Duration::from_micros(200));
        }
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
    #[inline]
    pub fn shield<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        fault::catch(work).map_err(|fault| self.report(fault)).ok()
    }

    #[cold]
    fn report(&self, fault: Fault) {
        let _ = fault::catch(|| self.give_up(format!("of a fault in rcap's library ({fault})")));
        self.control.stop_after_fault();
    }
}
