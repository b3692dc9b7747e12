//! The commands that are about the GPUs rather than a program.

pub mod agents;
pub mod doctor;
pub mod list;
mod output;
pub mod sample;
