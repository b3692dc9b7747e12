fn main() {
    // The runtime unloads its tools on shutdown, while aqlprofile's destructors and our exit handler still need us.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    println!("cargo::rerun-if-changed=build.rs");
}
