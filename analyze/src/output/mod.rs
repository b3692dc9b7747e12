//! Where tables leave the crate. polars is used here and for SQL, and nowhere else.

mod file;
mod frame;
mod writer;

pub use file::OutputFile;
pub(crate) use frame::polars_error;
pub use writer::{Format, TableWriter};
