//! End-to-end tests: the real `rcap` and `ranalyze`, the real ROCm, and the simulated GPU as the judge.
//! One binary, with a module per topic.

mod context;
mod coordinates;
mod expect;
mod flight_recorder;
mod launcher;
mod main_job;
mod processes;
mod prototype;
mod queues;
mod ranks;
mod serialisation;
mod simulator;
mod soak;
