//! Builds the stand-in libraries, which the crate embeds because `cargo install` ships only
//! programs. Each is `stand_in/forward.c`, with a jump to that for every name of its vendor's.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// Each library's name and its list of functions, in the order of `Library::ALL`.
const LIBRARIES: [(&str, &str); 6] = [
    ("libcudart.so.13", "cuda_runtime"),
    ("libcudart.so.12", "cuda_runtime"),
    ("libcuda.so.1", "cuda_driver"),
    ("libamdhip64.so.7", "hip"),
    ("libamdhip64.so.6", "hip"),
    ("libamdhip64.so.5", "hip"),
];
const LINE_INFO: &str = "libline_info.so";

fn main() {
    println!("cargo::rerun-if-changed=stand_in");
    let variable = |name| env::var(name).unwrap_or_default();
    let folder = PathBuf::from(variable("OUT_DIR"));
    let is_supported = variable("CARGO_CFG_TARGET_OS") == "linux"
        && variable("CARGO_CFG_TARGET_ARCH") == "x86_64"
        && variable("CARGO_CFG_TARGET_ENV") == "gnu";
    if !is_supported {
        // The embedded libraries are then empty, and `run` says so.
        let names = LIBRARIES.into_iter().map(|(name, _)| name).chain([LINE_INFO]);
        return names.for_each(|name| write(&folder.join(name), ""));
    }
    for (number, (library, list)) in LIBRARIES.into_iter().enumerate() {
        build(&folder, number, library, &names(list));
    }
    finish(compiler("stand_in/line_info.c"), &folder.join(LINE_INFO));
}

fn compiler(source: &str) -> Command {
    let mut compiler = cc::Build::new().opt_level(2).debug(false).get_compiler().to_command();
    compiler.args(["-shared", "-s", source, "-ldl", "-lpthread"]);
    compiler
}

fn finish(mut compiler: Command, library: &Path) {
    let status = compiler.arg("-o").arg(library).status();
    assert!(status.is_ok_and(|status| status.success()), "{} did not build", library.display());
}

fn write(path: &Path, text: &str) {
    fs::write(path, text).expect("the output folder is writable");
}

fn names(list: &str) -> Vec<String> {
    let text = fs::read_to_string(format!("stand_in/{list}.names")).expect("the list is there");
    let mut names = Vec::new();
    for word in text.lines().filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace) {
        let (name, form) = word.split_once('+').unwrap_or((word, ""));
        names.push(name.into());
        names.extend((form == "z").then(|| format!("{name}_ptsz")));
        names.extend((form == "s").then(|| format!("{name}_ptds")));
    }
    names
}

/// The loader takes a symbol that has no version for any version that its library defines. Only the
/// two CUDA runtimes, which are loaded side by side, must tell their symbols apart.
fn versions(library: &str) -> Option<String> {
    if library.starts_with("libcudart") {
        return Some(format!("{library} {{ global: *; }};"));
    }
    let numbers = (4..=7).flat_map(|major| (0..=9).map(move |minor| format!("{major}.{minor}")));
    library
        .contains("hip")
        .then(|| numbers.map(|number| format!("hip_{number} {{ }};\n")).collect())
}

fn build(folder: &Path, number: usize, library: &str, names: &[String]) {
    let mut jumps = String::new();
    names.iter().for_each(|name| _ = writeln!(jumps, "FORWARD({name})"));
    write(&folder.join("names.h"), &jumps);
    let mut compiler = compiler("stand_in/forward.c");
    compiler.arg("-I").arg(folder);
    // A thread's connection is closed by code of the library's, so that must stay loaded.
    compiler.arg(format!("-DLIBRARY={number}")).arg(format!("-Wl,-z,nodelete,-soname,{library}"));
    if let Some(versions) = versions(library) {
        let script = folder.join("versions.map");
        write(&script, &versions);
        compiler.arg(format!("-Wl,--version-script={}", script.display()));
    }
    finish(compiler, &folder.join(library));
}
