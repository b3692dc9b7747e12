//! What `rcap` prints. It shares standard error with the program, and must outlive a closed pipe on either stream.

use std::fmt::Display;
use std::io::{ErrorKind, Write};

pub use rcap_recorder::messages::{brief, count};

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
