//! The analysis as a library, on small captures whose right answers are worked out by hand.

mod corrections;
mod findings;
mod groups;
mod interrupts;
mod isa;
mod launches;
mod messages;
mod occupancy;
mod pc_samples;
mod peaks;
mod program;
mod ranks;
mod relations;
mod support;
mod timeline;
mod validity;
mod verdicts;
mod views;
