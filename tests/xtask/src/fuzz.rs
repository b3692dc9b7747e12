//! `cargo xtask fuzz`.

use anyhow::{Context, Result};
use rcap_tests::workspace::{self, cargo, read, run};

#[derive(clap::Args)]
pub struct Fuzz {
    /// Such as capture or import [default: all]
    targets: Vec<String>,
    /// How long each target runs
    #[arg(long, default_value_t = 600)]
    seconds: u32,
}

impl Fuzz {
    pub fn run(mut self) -> Result<()> {
        let (crate_folder, folder) = ("--fuzz-dir=tests/fuzz", workspace::profile_folder().with_file_name("fuzz"));
        let all = read(cargo().args(["fuzz", "list", crate_folder])).context("run `cargo install cargo-fuzz`")?;
        if self.targets.is_empty() {
            self.targets = all.lines().map(str::to_owned).collect();
        }
        let corpus = folder.join("corpus");
        run(cargo().args(["run", "--quiet", "--package", "rcap-fuzz", "--example", "seeds", "--"]).arg(&corpus))?;
        for target in &self.targets {
            let mut fuzz = cargo();
            // The readers are safe Rust, and without a sanitizer the stable compiler will do.
            fuzz.args(["fuzz", "run", crate_folder, "--sanitizer=none", "--features=libfuzzer", "--codegen-units=16"]);
            fuzz.arg("--target-dir").arg(folder.join("build")).env("CARGO_PROFILE_RELEASE_STRIP", "false");
            fuzz.arg(target).arg(corpus.join(target)).arg("--").arg(format!("-max_total_time={}", self.seconds));
            // The recorder talks on standard error. A finding is shown again when its file is run.
            run(fuzz.args(["-timeout=10", "-rss_limit_mb=1024", "-close_fd_mask=2", "-print_final_stats=1"]))?;
        }
        Ok(())
    }
}
