//! Files whose checksums hold but which our writer did not make. They are built from `docs/format.md` alone.

use rcap_format::{Capture, ContentHash, Error, FrameKind, MAGIC, Problem, ReplayMode};
use serde::Serialize;
use std::collections::BTreeMap;

fn checked(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

fn header(version: u32) -> Vec<u8> {
    checked([&MAGIC[..], &version.to_le_bytes()].concat())
}

fn raw_chunk(kind: &[u8; 4], packed: &[u8], tail: &[u8]) -> Vec<u8> {
    let head = zstd::bulk::compress(packed, 1).unwrap();
    let numbers = [head.len() as u32, tail.len() as u32, crc32fast::hash(&head)].map(u32::to_le_bytes);
    [&checked([b"\xd1RCK", kind, numbers.as_flattened()].concat())[..], &head, tail].concat()
}

fn chunk(kind: &[u8; 4], head: &impl Serialize, tail: &[u8]) -> Vec<u8> {
    raw_chunk(kind, &rmp_serde::to_vec_named(head).unwrap(), tail)
}

fn open(chunks: &[Vec<u8>]) -> Capture {
    let end = chunk(b"META", &BTreeMap::from([("end", BTreeMap::<u8, u8>::new())]), &[]);
    Capture::from_bytes([header(1), chunks.concat(), end].concat()).unwrap()
}

#[derive(Serialize)]
struct Head {
    rows: u32,
    columns: Vec<(&'static str, u32)>,
    blobs: Vec<(u32, u32, Vec<u32>)>,
    from_a_later_release: bool,
}

/// Dispatches with these columns in one blob, which claims to hold `lens` bytes of them.
fn dispatches(rows: u32, columns: &[&'static str], raw: &[u8], lens: Vec<u32>) -> Vec<u8> {
    let blob = zstd::bulk::compress(raw, 1).unwrap();
    let (columns, blobs) =
        (columns.iter().map(|&name| (name, rows)).collect(), vec![(blob.len() as u32, crc32fast::hash(&blob), lens)]);
    chunk(b"DISP", &Head { rows, columns, blobs, from_a_later_release: true }, &blob)
}

#[test]
fn unknown_chunks_fields_and_columns_are_passed_over() {
    let (ids_by_difference, novelty, durations) = ([1, 1, 10, 2], [0, 1, 9, 9], [0, 2, 0x34, 0x78, 0x12, 0x56]);
    let raw = [&ids_by_difference[..], &novelty, &durations].concat();
    let capture =
        open(&[chunk(b"NEW!", &7, b"tail"), dispatches(2, &["id", "novelty", "duration"], &raw, vec![4, 4, 6])]);
    assert_eq!(capture.problems(), []);
    let rows = capture.dispatches(&capture.dispatch_chunks()[0]).unwrap().rows;
    let read: Vec<_> = rows.iter().map(|row| (row.id.0, row.duration_ns().unwrap() as u64)).collect();
    assert_eq!(read, [(5, 0x1234), (6, 0x5678)]);
}

#[test]
fn a_folded_plane_has_two_values_in_each_byte() {
    let capture = open(&[dispatches(3, &["id"], &[2, 2, 1, 2, 3, 0xca, 0x0b], vec![7])]);
    let rows = capture.dispatches(&capture.dispatch_chunks()[0]).unwrap().rows;
    assert_eq!(rows.iter().map(|row| row.id.0).collect::<Vec<_>>(), [0xa01, 0xb02, 0xc03]);
}

#[test]
fn a_later_version_is_refused_by_name() {
    assert!(matches!(Capture::from_bytes(header(2)), Err(Error::TooNew(2))));
}

#[test]
fn bombs_and_absurd_lengths_are_refused() {
    let huge = vec![0; 80 << 20];
    for forged in [
        raw_chunk(b"META", &huge, &[]),
        raw_chunk(b"META", &[&b"\x81\xa1x"[..], &[0x91; 100_000]].concat(), &[]),
        raw_chunk(b"META", b"\x81\xa5notes\xdd\xff\xff\xff\xff", &[]),
        dispatches(u32::MAX, &["id"], &[0, 0], vec![2]),
        dispatches(1, &["id"], &huge, vec![huge.len() as u32]),
    ] {
        let capture = open(&[forged]);
        assert!(matches!(capture.problems(), [Problem::Damaged { .. }]) && capture.dispatch_chunks().is_empty());
    }
    let understated = open(&[dispatches(1, &["id"], &huge, vec![3])]);
    assert!(matches!(understated.dispatches(&understated.dispatch_chunks()[0]), Err(Error::Damaged(_))));
}

#[test]
fn random_columns_decode_or_fail_but_never_point_outside_their_batch() {
    let mut random = fastrand::Rng::with_seed(4);
    let mut decoded = 0;
    for _ in 0..3000 {
        let (rows, planes) = (random.u32(1..5), random.u8(0..3));
        let column: Vec<u8> = [random.u8(0..3), planes]
            .into_iter()
            .chain((0..rows * u32::from(planes)).map(|_| random.u8(..6)))
            .collect();
        let name = ["launch", "kernel", "gap", "status"][random.usize(..4)];
        let capture = open(&[dispatches(rows, &[name], &column, vec![column.len() as u32 - random.u32(..8) / 7])]);
        if let Ok(batch) = capture.dispatches(&capture.dispatch_chunks()[0]) {
            assert!(
                batch.rows.len() == rows as usize
                    && batch.rows.iter().all(|row| (row.launch as usize) < batch.launches.len())
            );
            decoded += 1;
        }
    }
    assert!((500..2900).contains(&decoded), "{decoded}");
}

/// An attachment of `parts` blobs, each of which holds `part` and claims to hold `len` bytes.
fn attachment(hash: ContentHash, part: &[u8], len: u32, parts: usize) -> Vec<u8> {
    #[derive(Serialize)]
    struct Head {
        hash: u64,
        blobs: Vec<(u32, u32, [u32; 1])>,
    }
    let blob = zstd::bulk::compress(part, 1).unwrap();
    let blobs = vec![(blob.len() as u32, crc32fast::hash(&blob), [len]); parts];
    chunk(b"ATCH", &Head { hash: hash.0, blobs }, &blob.repeat(parts))
}

#[test]
fn an_attachment_is_its_blobs_joined_and_must_have_its_hash() {
    let (right, wrong) = (ContentHash::of(b"abcabc"), ContentHash(7));
    let capture = open(&[attachment(right, b"abc", 3, 2), attachment(wrong, b"abc", 3, 2)]);
    assert_eq!(capture.attachment(right).unwrap().unwrap(), b"abcabc");
    assert!(capture.attachment(wrong).unwrap_err().to_string().contains("content with another hash"));
}

#[test]
fn a_small_file_cannot_hold_huge_attachments() {
    let claim = |hash, mib: u32, parts| attachment(ContentHash(hash), b"", mib << 20, parts);
    for (chunks, kept, cause) in [
        (vec![claim(1, 60, 2)], 0, "more expanded bytes than a file of this length"),
        (vec![claim(1, 40, 1), claim(2, 40, 1)], 1, "more expanded bytes than a file of this length"),
        (vec![claim(1, 64, 33)], 0, "an attachment is longer than the format allows"),
    ] {
        let capture = open(&chunks);
        assert_eq!(capture.attachments().count(), kept);
        assert!(matches!(capture.problems(), [problem] if problem.to_string().contains(cause)), "{cause}");
    }
}

#[test]
fn names_from_a_later_release_do_not_cost_the_metadata() {
    let run = chunk(b"META", &BTreeMap::from([("run", BTreeMap::from([("replay", "range")]))]), &[]);
    let frames = BTreeMap::from([("frames", BTreeMap::from([(0, BTreeMap::from([("kind", "julia")]))]))]);
    let capture = open(&[run, chunk(b"META", &frames, &[])]);
    assert_eq!(capture.metadata().run.as_ref().unwrap().replay, Some(ReplayMode::Unknown));
    assert_eq!(capture.metadata().frames.values().next().unwrap().kind, FrameKind::Unknown);
}
