//! End-to-end tests: the real `rcap` and `ranalyze`, the real ROCm, and the simulated GPU as the judge.
//! One binary, with a module per topic.

mod simulator;
