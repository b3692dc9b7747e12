//! `ranalyze` as its users run it, on small captures whose right answers are worked out by hand.

mod bad_input;
mod bombs;
mod diff;
mod explain;
mod export;
mod facts;
mod filters;
mod fixture;
mod goldens;
mod harness;
mod imports;
mod outputs;
mod passes;
mod real;
mod sql;
mod summary;
mod tables;
