//! Unpacks Debian's ROCm 7.2 and all that it needs, glibc included, with an apt state of its own.

use crate::workspace::{cached, read};
use anyhow::{Context, Result, ensure};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, os::unix::fs::symlink};

const MIRROR_VARIABLE: &str = "RCAP_TEST_DEBIAN_MIRROR";
const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";
const SUITES: [&str; 2] = ["sid", "experimental"];

const WITH_DEPENDENCIES: &str = "libhsa-runtime64-1 libhsa-runtime-dev libhsa-amd-aqlprofile64-1 \
    libhsa-amd-aqlprofile64-1-dev libamdhip64-7 libamdhip64-dev libroctx64-4 libroctx-dev libclang-cpp22 lld-22";
/// Their dependencies would bring Python and a second C++ library, of which these programs and files need nothing.
const ALONE: &str = "clang-22 clang-tools-22 rocm-device-libs-22 rocminfo libdrm-dev";

/// Only ROCm itself comes from experimental; the rest comes from sid.
const PREFERENCES: &str = "\
Package: src:rocr-runtime src:aqlprofile src:rocm-hipamd src:rocm-llvm src:roctracer src:rocprofiler-register
Pin: release a=experimental
Pin-Priority: 600
";

fn mirror() -> Result<String> {
    if let Ok(mirror) = std::env::var(MIRROR_VARIABLE) {
        return Ok(mirror);
    }
    let known = read(Command::new("apt-get").args(["indextargets", "--no-release-info", "--format", "$(REPO_URI)"]))
        .context("ROCm 7.2 comes from Debian, for which apt-get must be installed")?;
    let mirror = known.lines().find(|uri| uri.ends_with("/debian/")).map(str::to_owned);
    mirror.with_context(|| {
        format!("apt knows no Debian mirror; set {MIRROR_VARIABLE} to one, and install debian-archive-keyring")
    })
}

/// A folder with the files of these packages of one Debian suite, without their dependencies. Fetched on first use.
pub fn debian_packages(name: &str, suite: &str, packages: &str) -> Result<PathBuf> {
    cached(name, |root| fetch(root, &[suite], "", packages, &[]))
}

/// Unpacks packages that go with ROCm 7.2, without their dependencies and without files that match `left_out`.
pub(crate) fn debian_libraries(root: &Path, packages: &str, left_out: &[&str]) -> Result<()> {
    fetch(root, &SUITES, "", packages, left_out)
}

pub fn unpack(root: &Path) -> Result<()> {
    eprintln!("Unpacking ROCm 7.2 and its compiler from Debian into {} (400 MB)", root.display());
    fetch(root, &SUITES, WITH_DEPENDENCIES, ALONE, &[])?;
    // Where HIP's compiler looks for the device libraries.
    let find = ["usr", "-name", "ockl.bc", "-printf", "%h", "-quit"];
    Ok(symlink(read(Command::new("find").current_dir(root).args(find))?, root.join("bitcode"))?)
}

fn fetch(root: &Path, suites: &[&str], with_dependencies: &str, alone: &str, left_out: &[&str]) -> Result<()> {
    let (state, mirror) = (root.join(".apt"), mirror()?);
    let archives = state.join("cache/archives");
    for folder in ["lists/partial", "cache/archives/partial", "empty"] {
        fs::create_dir_all(state.join(folder))?;
    }
    let sources = suites.iter().map(|suite| format!("deb [signed-by={KEYRING}] {mirror} {suite} main\n"));
    fs::write(state.join("sources.list"), sources.collect::<String>())?;
    fs::write(state.join("preferences"), PREFERENCES)?;
    fs::write(state.join("status"), "")?;
    let (at, user) = (state.display(), read(Command::new("id").arg("-un"))?);
    let user = user.trim_end();
    let configuration = format!(
        r#"Dir::Etc::SourceList "{at}/sources.list";
Dir::Etc::SourceParts "{at}/empty";
Dir::Etc::Preferences "{at}/preferences";
Dir::Etc::PreferencesParts "{at}/empty";
Dir::State::Lists "{at}/lists";
Dir::State::Status "{at}/status";
Dir::State::Extended_States "{at}/extended_states";
Dir::Cache "{at}/cache";
APT::Install-Recommends "false";
APT::Sandbox::User "{user}";
Acquire::Retries "3";
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
"#
    );
    fs::write(state.join("apt.conf"), configuration)?;
    let apt = |action: &str, packages: &str| {
        let mut apt = Command::new("apt-get");
        apt.current_dir(&archives).args(["-qq", "-y", "-c"]).arg(state.join("apt.conf"));
        read(apt.args(action.split(' ')).args(packages.split_whitespace()))
    };
    apt("--error-on=any update", "")?;
    apt("--download-only install", with_dependencies)?;
    apt("download", alone)?;
    for entry in fs::read_dir(&archives)? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "deb") {
            extract(&path, root, left_out)?;
        }
    }
    Ok(fs::remove_dir_all(state)?)
}

fn extract(package: &Path, root: &Path, left_out: &[&str]) -> Result<()> {
    let mut dpkg = Command::new("dpkg-deb").arg("--fsys-tarfile").arg(package).stdout(Stdio::piped()).spawn()?;
    let extracted = read(
        Command::new("tar")
            .current_dir(root)
            .arg("-x")
            .args(left_out.iter().map(|pattern| format!("--exclude={pattern}")))
            .stdin(dpkg.stdout.take().context("dpkg-deb has no output")?),
    );
    let is_whole = dpkg.wait()?.success();
    extracted?;
    ensure!(is_whole, "dpkg-deb cannot read {}", package.display());
    Ok(())
}
