//! What `rcap` prints. It shares standard error with the program, and must outlive a closed pipe on either stream.

use std::fmt::Display;
use std::io::{ErrorKind, Write};

/// Prints one message to standard error, in one write, so that those of several ranks do not mix.
pub fn say(message: impl Display) {
    // Names come from the program, and must not be able to steer the terminal.
    let text = format!("rcap: {message}\n").replace(|c: char| c.is_control() && c != '\n', "\u{fffd}");
    let _ = std::io::stderr().write_all(text.as_bytes());
}

pub fn warn(message: impl Display) {
    say(format_args!("warning: {message}"));
}

/// Prints data to standard output.
pub fn print(data: impl AsRef<[u8]>) -> anyhow::Result<()> {
    match std::io::stdout().write_all(data.as_ref()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(anyhow::anyhow!("cannot write the output: {error}")),
        _ => Ok(()),
    }
}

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
