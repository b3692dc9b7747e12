//! The project's chores.
#![forbid(unsafe_code)]

mod demo;
mod lint;
mod sim;
mod test;

use clap::Parser;
use std::process::ExitCode;

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about = "The project's chores")]
enum Task {
    /// Build everything, profile an example HIP program, print the summary and write a Perfetto trace
    Demo(demo::Demo),
    /// Get whatever the tests need, then run them all
    Test(test::Test),
    /// Check formatting and run the linters of every language in the project
    Lint,
    /// Run a command on a simulated GPU, over the real ROCm
    Sim(sim::Sim),
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Demo(task) => task.run().map(|()| ExitCode::SUCCESS),
        Task::Test(task) => task.run().map(|()| ExitCode::SUCCESS),
        Task::Lint => lint::run().map(|()| ExitCode::SUCCESS),
        Task::Sim(task) => task.run(),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}
