//! The ring's two ends under every interleaving and reordering that loom can produce.

use loom::cell::UnsafeCell;
use loom::sync::atomic::AtomicU64;

use super::*;
use crate::record::Elected;

/// loom reports any access to a byte that is not ordered after the other end's.
struct Model {
    positions: [AtomicU64; 2],
    bytes: Vec<UnsafeCell<u8>>,
    /// An end whose stores lose their ordering, to show that the check would notice.
    weakened: Option<End>,
}

// SAFETY: loom runs one thread at a time, and checks every access.
unsafe impl Sync for Model {}

impl Storage for Arc<Model> {
    fn capacity(&self) -> usize {
        self.bytes.len()
    }

    fn position(&self, end: End, ordering: Ordering) -> u64 {
        self.positions[end as usize].load(ordering)
    }

    fn set_position(&self, end: End, position: u64, ordering: Ordering) {
        let is_weakened = self.weakened.is_some_and(|weakened| weakened as usize == end as usize);
        self.positions[end as usize].store(position, if is_weakened { Ordering::Relaxed } else { ordering });
    }

    unsafe fn write(&self, offset: usize, bytes: &[u8]) {
        for (cell, &byte) in self.bytes[offset..][..bytes.len()].iter().zip(bytes) {
            // SAFETY: loom has checked the access.
            cell.with_mut(|place| unsafe { *place = byte });
        }
    }

    unsafe fn read(&self, offset: usize, bytes: &mut [u8]) {
        for (cell, byte) in self.bytes[offset..][..bytes.len()].iter().zip(bytes) {
            // SAFETY: loom has checked the access.
            *byte = cell.with(|place| unsafe { *place });
        }
    }
}

/// Records of 24 bytes go round a ring of 64, so the third is preceded by padding and overwrites the first.
fn check(weakened: Option<End>) {
    const RECORDS: u32 = 4;
    loom::model(move || {
        let bytes = (0..64).map(|_| UnsafeCell::new(0)).collect();
        let model = Arc::new(Model { positions: Default::default(), bytes, weakened });
        let (mut producer, mut consumer) = (Producer::new(model.clone()), Consumer::new(model));
        let sender = loom::thread::spawn(move || {
            let mut send = |&node: &u32| producer.try_push(&Elected { node, lock_error: 0 }, &[node as u8; 8]);
            (0..RECORDS).filter(&mut send).collect::<Vec<_>>()
        });
        let mut received = Vec::new();
        let mut drain = || {
            let take = |kind, bytes: &[u8]| {
                assert_eq!((kind, &bytes[8..]), (Elected::KIND, &[bytes[0]; 8][..]));
                received.push(u32::from(bytes[0]));
            };
            consumer.drain(take).unwrap();
        };
        drain();
        drain();
        let sent = sender.join().unwrap();
        drain();
        assert_eq!(received, sent);
    });
}

#[test]
fn every_record_that_is_published_arrives_whole_and_in_order() {
    check(None);
}

#[test]
#[should_panic(expected = "Causality violation")]
fn publishing_without_order_would_be_noticed() {
    check(Some(End::Written));
}

#[test]
#[should_panic(expected = "Causality violation")]
fn giving_room_back_without_order_would_be_noticed() {
    check(Some(End::Read));
}
