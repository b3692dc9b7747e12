//! The `.rcap` reader, on a file as it is or on a [loose](crate::loose) one.

use rcap_format::{Capture, Chunk, Error, MAGIC};

use crate::loose::{loosen, seal};

/// Longer batches are allowed, but would slow the search down.
const MOST_VALUES: usize = 1 << 16;

pub fn file(input: &[u8]) -> Vec<u8> {
    if input.starts_with(&MAGIC) { input.to_vec() } else { seal(MAGIC, input) }
}

pub fn run(input: &[u8]) -> bool {
    Capture::from_bytes(file(input)).is_ok_and(|capture| is_whole(&capture))
}

/// Decodes everything, and checks that it has the lengths and references that callers rely on.
pub fn is_whole(capture: &Capture) -> bool {
    let facts = capture.metadata();
    facts.kernels.values().for_each(|kernel| drop(kernel.name()));
    facts.ranges.keys().for_each(|&range| drop(facts.range_path(range)));
    let dispatches = |chunk: &Chunk| {
        let batch = capture.dispatches(chunk)?;
        assert!(batch.rows.iter().all(|row| (row.launch as usize) < batch.launches.len()));
        Ok(batch.rows.len())
    };
    type Decode<'a> = &'a dyn Fn(&Chunk) -> Result<usize, Error>;
    let kinds: [(&[Chunk], Decode); 6] = [
        (capture.dispatch_chunks(), &dispatches),
        (capture.event_chunks(), &|chunk| Ok(capture.events(chunk)?.len())),
        (capture.copy_chunks(), &|chunk| Ok(capture.copies(chunk)?.len())),
        (capture.allocation_chunks(), &|chunk| Ok(capture.allocations(chunk)?.len())),
        (capture.sample_chunks(), &|chunk| Ok(capture.samples(chunk)?.len())),
        (capture.reading_chunks(), &|chunk| Ok(capture.readings(chunk)?.len())),
    ];
    let mut faults = capture.problems().len() + capture.verify().len();
    for (chunks, decode) in kinds {
        for chunk in chunks.iter().filter(|chunk| chunk.rows() <= MOST_VALUES) {
            let mut check = |found: Result<usize, Error>, expected| match found {
                Ok(len) => assert_eq!(len, expected),
                Err(_) => faults += 1,
            };
            check(decode(chunk), chunk.rows());
            let mut reader = capture.counters(chunk);
            for (index, counter) in reader.counters().iter().enumerate() {
                check(reader.totals(index).map(|totals| totals.len()), chunk.rows());
                if chunk.rows() * counter.cells() <= MOST_VALUES {
                    check(reader.cells(index).map(|cells| cells.len()), chunk.rows() * counter.cells());
                }
            }
        }
    }
    faults == 0
}

pub fn seeds() -> Vec<Vec<u8>> {
    let import = |name: &str| {
        let (runs, mut file) = (rcap_import::read(&[crate::import::fixture(name)]).unwrap(), Vec::new());
        rcap_import::write(runs, &mut file).unwrap();
        file
    };
    let files = crate::released("rcap").chain(["trace", "workload"].map(import));
    files.flat_map(|file| [loosen(&file), file]).collect()
}
