//! What people look at: a [`perfetto`] trace, an HTML [`report`], and text for the terminal.

#![forbid(unsafe_code)]
#![deny(missing_docs)]

pub mod perfetto;
pub mod report;
pub mod terminal;
