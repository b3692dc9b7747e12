//! Parts of the messages that the recorder writes into a capture and hands to its caller.

/// Such as "1 pass" or "7 passes".
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    match number.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        number if noun.ends_with(['s', 'h']) => format!("{number} {noun}es"),
        number => format!("{number} {noun}s"),
    }
}

/// A kernel's name, cut to fit a message.
pub fn brief(name: &str) -> String {
    const LIMIT: usize = 120;
    if name.len() > LIMIT { format!("{}…", &name[..name.floor_char_boundary(LIMIT)]) } else { name.to_owned() }
}
