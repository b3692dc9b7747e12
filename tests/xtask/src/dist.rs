//! `cargo xtask dist`.

use anyhow::{Context, Result, ensure};
use rcap_tests::workspace::{self, cached, cargo, read, run};
use rcap_tests::{Machine, Rocm, Simulator, Table, conda_package, programs};
use std::path::{Path, PathBuf};
use std::{fs, process::Command};

const TARGET: &str = "x86_64-unknown-linux-gnu";
/// That of RHEL 8, the oldest system that ROCm 6.2 supports.
const GLIBC_MINOR: u32 = 28;
/// Each shell, and where it looks for a program's completions.
const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "share/bash-completion/completions/NAME"),
    ("fish", "share/fish/vendor_completions.d/NAME.fish"),
    ("zsh", "share/zsh/site-functions/_NAME"),
];

#[derive(clap::Args)]
pub struct Dist {
    /// dev reuses the tests' build of polars, and is only for trying this command
    #[arg(long, default_value = "release", value_parser = ["release", "dev"])]
    profile: String,
}

impl Dist {
    pub fn run(self) -> Result<()> {
        let folder = workspace::profile_folder().with_file_name("dist");
        let name = format!("rcap-{}-x86_64-linux", env!("CARGO_PKG_VERSION"));
        let programs = self.build(&folder)?;

        let stage = folder.join(&name);
        if stage.exists() {
            fs::remove_dir_all(&stage)?;
        }
        fill(&stage, &programs)?;
        let archive = folder.join(format!("{name}.tar.gz"));
        let mut tar = Command::new("tar");
        tar.args(["--sort=name", "--owner=0", "--group=0", "--numeric-owner", "-czf"]).arg(&archive);
        run(tar.arg("-C").arg(&folder).arg(&name))?;
        fs::remove_dir_all(&stage)?;
        try_out(&archive).context("the archive's programs fail at the main job")?;
        println!("{} ({} MB)", archive.display(), fs::metadata(&archive)?.len() / 1_000_000);
        Ok(())
    }

    /// Builds `rcap` and `ranalyze` against an old glibc.
    fn build(&self, folder: &Path) -> Result<[PathBuf; 2]> {
        let package = format!("sysroot_linux-64=2.{GLIBC_MINOR}");
        let sysroot =
            cached("old-glibc", |folder| conda_package(folder, &package))?.join("x86_64-conda-linux-gnu/sysroot");
        let at = sysroot.display();
        // The host's libgcc_s needs a newer glibc, but the user's own will be loaded in its place.
        let link = [
            format!("--sysroot={at}"),
            format!("-B{at}/usr/lib64"),
            format!("-L{at}/usr/lib64"),
            "-Wl,--allow-shlib-undefined".into(),
        ]
        .map(|flag| format!("-Clink-arg={flag}"));
        let (profile_folder, library_folder) =
            if self.profile == "dev" { ("debug", "capture-checked") } else { ("release", "capture") };

        // Through the environment, which also reaches the build of the library that rcap carries.
        let mut rcap = cargo();
        rcap.args(["build", "--locked", "--package", "rcap", "--profile", &self.profile, "--target", TARGET]);
        rcap.env("CARGO_ENCODED_RUSTFLAGS", link.join("\x1f"));
        run(rcap.arg("--target-dir").arg(folder.join("build")))?;
        let built = folder.join("build").join(TARGET).join(profile_folder);
        // For the final link alone, so that an earlier build of polars serves.
        run(cargo()
            .args(["rustc", "--locked", "--package", "ranalyze", "--bin", "ranalyze", "--profile", &self.profile, "--"])
            .args(&link))?;

        let programs = [built.join("rcap"), folder.with_file_name(profile_folder).join("ranalyze")];
        let library = built.join(format!("capture-library/{TARGET}/{library_folder}/librcap_capture.so"));
        programs.iter().chain([&library]).try_for_each(|file| check_glibc(file))?;
        Ok(programs)
    }
}

fn check_glibc(file: &Path) -> Result<()> {
    let versions = read(Command::new("readelf").args(["--version-info", "--wide"]).arg(file))?;
    let minors =
        versions.split("Name: GLIBC_2.").skip(1).filter_map(|rest| rest.split([' ', '.']).next()?.parse().ok());
    let newest: u32 = minors.max().with_context(|| format!("{} names no glibc version", file.display()))?;
    ensure!(newest <= GLIBC_MINOR, "{} needs glibc 2.{newest}", file.display());
    println!("{} needs glibc 2.{newest}", file.file_name().unwrap_or_default().display());
    Ok(())
}

/// Lays the files out as under a prefix such as `~/.local`.
fn fill(stage: &Path, [rcap, ranalyze]: &[PathBuf; 2]) -> Result<()> {
    let place = |path: &str| -> Result<PathBuf> {
        let path = stage.join(path);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        Ok(path)
    };
    for (name, program) in [("rcap", rcap), ("ranalyze", ranalyze)] {
        run(Command::new("strip").arg(program).arg("-o").arg(place(&format!("bin/{name}"))?))?;
        read(Command::new(program).args(["manual", "-o"]).arg(place("share/man/man1")?))?;
        for (shell, path) in COMPLETIONS {
            fs::write(place(&path.replace("NAME", name))?, read(Command::new(program).args(["completions", shell]))?)?;
        }
    }
    let documents =
        read(Command::new("git").current_dir(workspace::root()).args(["ls-files", "LICENSE", "README.md", "docs"]))?;
    for document in documents.lines() {
        fs::copy(workspace::root().join(document), place(&format!("share/doc/rcap/{document}"))?)?;
    }
    Ok(())
}

/// Unpacks the archive outside the checkout, and profiles a program with it on the simulated GPU.
fn try_out(archive: &Path) -> Result<()> {
    run(cargo().args(["build", "--quiet", "--package", "rcap-simgpu"]))?;
    let simulator = Simulator::new(&Machine::default(), Rocm::V7)?;
    let folder = simulator.folder();
    run(Command::new("tar").current_dir(folder).args(["--strip-components=1", "-xzf"]).arg(archive))?;
    let mut rcap = simulator.command(folder.join("bin/rcap"));
    read(rcap.current_dir(folder).args(["run", "-o", "run.rcap"]).arg(programs::build("launches", Rocm::V7)?))?;
    let ranalyze = |arguments: &str| {
        read(Command::new(folder.join("bin/ranalyze")).current_dir(folder).args(arguments.split(' ')))
    };
    let table = Table::parse(&ranalyze("table run.rcap -m SQ_WAVES --format csv")?);
    ensure!(table.rows().map(|row| row.int("SQ_WAVES")).eq(1..=5), "wrong counts in {table:?}");
    ranalyze("perfetto run.rcap -o run.pftrace").map(drop)
}
