//! Builds the pass-through library, which the crate embeds because `cargo install` ships only
//! programs.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

fn main() {
    println!("cargo::rerun-if-changed=passthrough");
    let variable = |name| env::var(name).expect("cargo sets it for build scripts");
    let library = PathBuf::from(variable("OUT_DIR")).join("passthrough.so");
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.args([
        "passthrough/lib.rs",
        "--edition=2024",
        "--crate-type=cdylib",
        "--target",
        &variable("TARGET"),
    ]);
    rustc.args(["-Copt-level=2", "-Clto", "-Cpanic=abort", "-Cstrip=symbols", "-o"]).arg(&library);
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));

    // Where a target has no shared libraries the embedded one is empty, and `record` says so.
    let is_static =
        env::var("CARGO_CFG_TARGET_FEATURE").is_ok_and(|features| features.contains("crt-static"));
    if env::var("CARGO_CFG_UNIX").is_err() || is_static {
        return fs::write(library, []).expect("the output folder is writable");
    }
    assert!(
        rustc.status().is_ok_and(|status| status.success()),
        "the pass-through library did not build"
    );
}
