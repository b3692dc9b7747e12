//! The files in `tests/released/v1` that exercise the rarer parts of the format. Release 0.1.0 wrote them.
//! `folded` and `padded` hold made-up numbers, which follow the formulas here.

use std::path::Path;

use rcap_format::*;
use serde::Deserialize;

fn bytes(name: &str) -> Vec<u8> {
    std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/released/v1").join(name)).unwrap()
}

fn open_whole(name: &str) -> Capture {
    let capture = Capture::from_bytes(bytes(name)).unwrap();
    assert_eq!((capture.problems(), &capture.verify()[..]), (&[][..], &[][..]), "{name}");
    capture
}

/// A chunk as `docs/format.md` describes it, found without the reader.
struct RawChunk<'a> {
    tag: &'a [u8],
    whole: &'a [u8],
    head: &'a [u8],
    tail: &'a [u8],
}

fn raw_chunks(file: &[u8]) -> Vec<RawChunk<'_>> {
    let (mut rest, mut chunks) = (&file[16..], Vec::new());
    while !rest.is_empty() {
        let [head_len, tail_len] = [8, 12].map(|at| u32::from_le_bytes(rest[at..at + 4].try_into().unwrap()) as usize);
        let whole = rest.split_off(..24 + head_len + tail_len).unwrap();
        let (head, tail) = whole[24..].split_at(head_len);
        chunks.push(RawChunk { tag: &whole[4..8], whole, head, tail });
    }
    chunks
}

/// The transform and the number of planes of each column.
fn column_prefixes(chunk: &RawChunk) -> Vec<[u8; 2]> {
    #[derive(Deserialize)]
    struct Head {
        blobs: Vec<(u32, u32, Vec<usize>)>,
    }
    let head: Head = rmp_serde::from_slice(&zstd::decode_all(chunk.head).unwrap()).unwrap();
    let columns = zstd::decode_all(chunk.tail).unwrap();
    let mut rest = &columns[..];
    let lens = head.blobs.into_iter().flat_map(|(.., lens)| lens);
    lens.map(|len| *rest.split_off(..len).unwrap().first_chunk().unwrap()).collect()
}

#[test]
fn allocations_and_statistics_of_version_1_open_whole() {
    let capture = open_whole("imported.rcap");
    let mut calls: Vec<_> =
        capture.chunks::<Allocation>().iter().flat_map(|chunk| capture.read(chunk).unwrap()).collect();
    calls.sort_by_key(|call| call.time.start_ns);
    let calls: Vec<_> =
        calls.iter().map(|call| (call.frees, call.time, call.address, call.bytes, call.correlation)).collect();
    let expected = [
        (false, Interval::new(900, 950), Some(0x7f00_0000_1000), Some(4096), Some(6)),
        (true, Interval::new(6600, 6700), Some(0x7f00_0000_1000), Some(4096), Some(7)),
        (true, Interval::new(6800, 6900), Some(0x7f00_0000_9000), None, Some(8)),
    ];
    assert_eq!(calls, expected);

    let [statistics] = &capture.metadata().statistics[..] else { panic!("expected one table of statistics") };
    assert!(statistics.is_of_kernels());
    let totals: Vec<_> =
        statistics.totals.iter().map(|total| (total.name.as_str(), total.calls, total.total_ns)).collect();
    assert_eq!(totals, [("reduce<float, 4>(float*)", 1, Some(400.0)), ("scale(float*, float)", 1, Some(1000.0))]);
}

#[test]
fn folded_and_floating_point_columns_of_version_1_open_whole() {
    let file = bytes("folded.rcap");
    let mut prefixes = column_prefixes(raw_chunks(&file).iter().find(|chunk| chunk.tag == b"DISP").unwrap());
    prefixes.retain(|&[transform, _]| transform == 2);
    assert_eq!(prefixes, [[2, 1], [2, 2], [2, 3]]);

    let capture = open_whole("folded.rcap");
    let mut counters = capture.counters(&capture.chunks::<Dispatch>()[0]);
    for (index, bits) in [4, 11, 19].into_iter().enumerate() {
        let cell = |at: u64| (at / 3 + 1) * 1_000_000 + (at.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - bits));
        assert_eq!(counters.cells(index).unwrap(), Values::Counts((0..15).map(cell).collect()), "{bits} bits");
    }
    assert_eq!(counters.cells(3).unwrap(), Values::Reals((0..15).map(|at| f64::from(at) / 4.0).collect()));
}

#[test]
fn a_padded_file_of_version_1_opens_whole_and_needs_its_padding() {
    let capture = open_whole("padded.rcap");
    let mut count = 0;
    for chunk in capture.chunks::<Reading>() {
        assert_eq!(chunk.sensor(), Some(&Sensor::new("power", "W")));
        for reading in capture.read(chunk).unwrap() {
            assert_eq!(reading, Reading { time_ns: 1000 + count * 10, value: 400.0 });
            count += 1;
        }
    }
    assert_eq!(count, 4_500_000);
    let dispatches = capture.read(&capture.chunks::<Dispatch>()[0]).unwrap().rows;
    assert_eq!(dispatches.iter().map(|row| row.correlation).collect::<Vec<_>>(), [100, 101, 102].map(Some));

    let file = bytes("padded.rcap");
    let unpadded = raw_chunks(&file).into_iter().filter(|chunk| chunk.tag != b"PAD ").flat_map(|chunk| chunk.whole);
    let unpadded = Capture::from_bytes(file[..16].iter().chain(unpadded).copied().collect()).unwrap();
    assert!(unpadded.problems()[0].to_string().contains("more rows than a file of this length can hold"));
}
