//! Builds the capture library, which `rcap` carries inside itself.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

fn main() {
    let variable = |name| env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"));
    let capture = Path::new(&variable("CARGO_MANIFEST_DIR")).join("..");
    for input in ["src", "kernels", "build.rs", "Cargo.toml", "hsa-sys", "protocol", "../Cargo.lock"] {
        println!("cargo::rerun-if-changed={}", capture.join(input).display());
    }

    // OUT_DIR is PROFILE/build/PACKAGE/out. A folder beside `build` is shared by builds, checks and tests, and is not
    // locked by the cargo that is running us.
    let out = PathBuf::from(variable("OUT_DIR"));
    let folder = out.ancestors().nth(3).unwrap_or(&out).join("capture-library");
    let target = variable("TARGET");
    let status = Command::new(variable("CARGO"))
        .args(["build", "--locked", "--package", "rcap-capture", "--profile", "capture", "--target", &target])
        .arg("--manifest-path")
        .arg(capture.join("Cargo.toml"))
        .arg("--target-dir")
        .arg(&folder)
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .stdout(std::io::stderr())
        .status()
        .expect("cargo starts");
    assert!(status.success(), "the capture library did not build");

    let library = folder.join(target).join("capture/librcap_capture.so");
    std::fs::copy(library, out.join("librcap_capture.so")).expect("the capture library is copied");
}
