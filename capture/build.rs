use std::fmt::Write;
use std::path::{Path, PathBuf};

fn main() {
    // The runtime unloads its tools on shutdown, while aqlprofile's destructors and our exit handler still need us.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");

    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("kernels/restore");
    println!("cargo::rerun-if-changed={}", folder.display());
    let files = std::fs::read_dir(folder).expect("the restoring kernel's code objects are committed");
    let mut paths: Vec<PathBuf> = files.flatten().map(|file| file.path()).collect();
    paths.sort();
    let mut table = String::new();
    for path in paths {
        let _ = write!(table, "({:?}, include_bytes!({path:?})),", path.file_stem().unwrap_or_default());
    }
    let out = PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    std::fs::write(out.join("restore_kernels.rs"), format!("&[{table}]")).expect("the build folder is writable");
}
