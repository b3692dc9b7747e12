//! End-to-end tests: the real `rcap` and `ranalyze`, the real ROCm, and the simulated GPU as the judge.
//! One binary, with a module per topic.

mod applications;
mod bindings;
mod context;
mod coordinates;
mod copies;
mod device;
mod expect;
mod flight_recorder;
mod interrupted;
mod jobs;
mod keep_last;
mod kernel_replay;
mod launcher;
mod limits;
mod main_job;
mod multiplexing;
mod origins;
mod panics;
mod processes;
mod prototype;
mod queues;
mod ranks;
mod released;
mod replay;
mod rocm10;
mod secrets;
mod serialisation;
mod signals;
mod simulator;
mod snapshots;
mod soak;
mod steering;
mod terminal;
