//! What the end-to-end tests share.

pub mod browser;
pub mod perfetto;
pub mod web_tools;
