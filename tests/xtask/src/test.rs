//! `cargo xtask test`.

use anyhow::Result;
use rcap_tests::Rocm;
use rcap_tests::workspace::{cargo, run};
use std::ffi::OsString;

#[derive(clap::Args)]
pub struct Test {
    /// Passed to `cargo test`, such as part of a test's name
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

impl Test {
    pub fn run(self) -> Result<()> {
        for rocm in Rocm::ALL {
            rocm.stack()?.check()?;
        }
        run(cargo().args(["build", "--workspace"]))?;
        run(cargo().args(["test", "--workspace", "--no-fail-fast"]).args(self.arguments))
    }
}
