//! The analysis as a library, on small captures whose right answers are worked out by hand.

mod messages;
mod program;
mod relations;
mod support;
mod views;
