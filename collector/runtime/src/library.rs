//! The stand-in libraries, and the environment that makes a command use them.

use std::ffi::{OsStr, OsString};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;
use std::{env, fs, io};

/// What `stand_in/line_info.c` is built into.
const LINE_INFO: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libline_info.so"));

/// The sets of functions that programs call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Api {
    Runtime,
    Driver,
    Hip,
}

/// One stand-in.
#[derive(Clone, Copy)]
pub(crate) struct Library {
    pub name: &'static str,
    pub api: Api,
    /// The version that it reports, as its vendor writes that.
    pub version: u32,
    bytes: &'static [u8],
}

macro_rules! embedded {
    ($name:literal, $api:ident, $version:literal) => {
        Library {
            name: $name,
            api: Api::$api,
            version: $version,
            bytes: include_bytes!(concat!(env!("OUT_DIR"), "/", $name)),
        }
    };
}

impl Library {
    /// By the numbers that the build gives them.
    pub const ALL: [Self; 6] = [
        embedded!("libcudart.so.13", Runtime, 13_050),
        embedded!("libcudart.so.12", Runtime, 12_090),
        embedded!("libcuda.so.1", Driver, 13_050),
        embedded!("libamdhip64.so.7", Hip, 70_000_000),
        embedded!("libamdhip64.so.6", Hip, 60_300_000),
        embedded!("libamdhip64.so.5", Hip, 50_700_000),
    ];
    pub const DRIVER: Self = Self::ALL[2];

    /// Whether its functions take the arguments that CUDA 13 gave them.
    pub fn is_cuda_13(self) -> bool {
        self.api == Api::Runtime && self.version >= 13_000
    }
}

/// Writes the libraries to `folder`, and has `command` and all that it starts use them.
pub(crate) fn install(folder: &Path, command: &mut Command) -> io::Result<()> {
    if Library::DRIVER.bytes.is_empty() {
        return Err(io::Error::other(
            "only the build for x86-64 Linux with glibc can run programs",
        ));
    }
    for library in Library::ALL {
        fs::write(folder.join(library.name), library.bytes)?;
        // Toolkits from PyPI have no such names to link against.
        let plain = folder.join(library.name.rsplit_once('.').map_or("", |(plain, _)| plain));
        if !plain.exists() {
            symlink(library.name, plain)?;
        }
    }
    // A program's own search path comes before `LD_LIBRARY_PATH`, but not before what is loaded.
    let mut paths = Library::ALL.map(|it| folder.join(it.name).into_os_string()).to_vec();
    let line_info = folder.join("libline_info.so");
    fs::write(&line_info, LINE_INFO)?;
    paths.push(line_info.into());
    let mut extend = |name, value: &OsStr, separator: &str, comes_last: bool| {
        let mut parts = Vec::from_iter(env::var_os(name).filter(|it| !it.is_empty()));
        parts.insert(if comes_last { parts.len() } else { 0 }, value.into());
        command.env(name, parts.join(OsStr::new(separator)));
    };
    // A sanitizer's library must be the first that is preloaded.
    extend("LD_PRELOAD", &paths.join(OsStr::new(":")), ":", true);
    extend("ASAN_OPTIONS", &OsString::from("verify_asan_link_order=0"), ":", false);
    extend("LD_LIBRARY_PATH", folder.as_ref(), ":", false);
    extend("LIBRARY_PATH", folder.as_ref(), ":", true);
    extend("NVCC_APPEND_FLAGS", "-cudart shared -lineinfo".as_ref(), " ", true);
    extend("HIPCC_COMPILE_FLAGS_APPEND", "-gline-tables-only".as_ref(), " ", false);
    Ok(())
}
