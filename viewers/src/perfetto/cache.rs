use std::collections::hash_map::Entry;
use std::hash::Hash;
use std::io;

use foldhash::HashMap;

/// The value for `key`, which `declare` makes on first use. Declaring writes to the trace, so it can fail.
pub(super) fn cached<K: Hash + Eq, V>(
    known: &mut HashMap<K, V>,
    key: K,
    declare: impl FnOnce() -> io::Result<V>,
) -> io::Result<&V> {
    Ok(match known.entry(key) {
        Entry::Occupied(entry) => entry.into_mut(),
        Entry::Vacant(entry) => entry.insert(declare()?),
    })
}
