//! Stands between tt-metal and ttsim: forwards every call, and logs the host's reads and writes.
//!
//! `build.rs` compiles it alone, so it has no dependencies. The variables that it reads are set by
//! `src/capture`. The contract of each function is ttsim's, and callers serialise their calls.

mod log;

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::io::{self, Write};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;
use std::{env, slice};

use log::Log;

unsafe extern "C" {
    fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    fn dlerror() -> *const c_char;
    fn _exit(status: c_int) -> !;
}

const RTLD_NOW: c_int = 2;
const FAILED: c_int = 125;
const GAVE_UP: c_int = 124;

static LOG: Mutex<Option<Log>> = Mutex::new(None);

/// Ends the program without running its destructors, which would talk to the device again.
fn stop(status: c_int, message: &str) -> ! {
    _ = writeln!(io::stderr(), "trace-analyze: {message}");
    // SAFETY: it takes no pointer and does not return.
    unsafe { _exit(status) }
}

fn variable(name: &str) -> std::ffi::OsString {
    env::var_os(name).unwrap_or_else(|| stop(FAILED, &format!("{name} is not set")))
}

/// The address of one of ttsim's functions.
fn symbol(name: &CStr) -> usize {
    static LIBRARY: OnceLock<usize> = OnceLock::new();
    // SAFETY: both strings end in a zero byte, and `dlerror` gives one that does after a failure.
    unsafe {
        let checked = |address: *mut c_void| match address as usize {
            0 => stop(
                FAILED,
                &format!("cannot use ttsim: {}", CStr::from_ptr(dlerror()).to_string_lossy()),
            ),
            address => address,
        };
        let path = || CString::new(variable("TRACE_ANALYZE_TTSIM").into_vec()).unwrap_or_default();
        let library = *LIBRARY.get_or_init(|| checked(dlopen(path().as_ptr(), RTLD_NOW)));
        checked(dlsym(library as *mut c_void, name.as_ptr()))
    }
}

/// Calls ttsim's function of that name.
macro_rules! real {
    ($name:literal($($argument:expr => $type:ty),*) $(-> $result:ty)?) => {{
        static ADDRESS: OnceLock<usize> = OnceLock::new();
        let address = *ADDRESS.get_or_init(|| symbol($name));
        type Function = unsafe extern "C" fn($($type),*) $(-> $result)?;
        // SAFETY: this is the function's documented signature, and the arguments are the caller's
        // own.
        unsafe { std::mem::transmute::<usize, Function>(address)($($argument),*) }
    }};
}

fn with_log(action: impl FnOnce(&mut Log) -> io::Result<()>) {
    let Ok(mut log) = LOG.lock() else { return };
    match log.as_mut().map(action) {
        Some(Err(error)) if error.kind() == io::ErrorKind::TimedOut => {
            stop(GAVE_UP, &error.to_string())
        }
        Some(Err(error)) => stop(FAILED, &format!("cannot write the recording: {error}")),
        _ => {}
    }
}

fn bytes<'a>(start: *const u8, size: u32) -> &'a [u8] {
    // SAFETY: the caller passed `size` bytes at `start`, and they are used before its call returns.
    if size == 0 { &[] } else { unsafe { slice::from_raw_parts(start, size as usize) } }
}

#[unsafe(no_mangle)]
extern "C" fn libttsim_init() {
    real!(c"libttsim_init"());
    let identity = |device: u32| libttsim_pci_config_rd32(device << 3, 0);
    let arch = match identity(0) >> 16 {
        0x401E => 0,
        0xB140 => 1,
        _ => stop(FAILED, "this ttsim is neither Wormhole nor Blackhole; Quasar is not supported"),
    };
    if identity(1) != u32::MAX {
        stop(FAILED, "this ttsim has several chips, and only one can be recorded");
    }
    let timeout =
        variable("TRACE_ANALYZE_TIMEOUT_MS").to_string_lossy().parse().unwrap_or(u64::MAX);
    let log = Log::create(
        &PathBuf::from(variable("TRACE_ANALYZE_SPOOL")),
        arch,
        Duration::from_millis(timeout),
    );
    let log =
        log.unwrap_or_else(|error| stop(FAILED, &format!("cannot start the recording: {error}")));
    _ = LOG.lock().map(|mut slot| slot.replace(log));
}

#[unsafe(no_mangle)]
extern "C" fn libttsim_exit() {
    with_log(Log::close);
    _ = LOG.lock().map(|mut slot| slot.take());
    real!(c"libttsim_exit"());
}

#[unsafe(no_mangle)]
extern "C" fn libttsim_pci_mem_rd_bytes(address: u64, to: *mut u8, size: u32) {
    real!(c"libttsim_pci_mem_rd_bytes"(address => u64, to => *mut u8, size => u32));
    with_log(|log| log.read(address, bytes(to, size)));
}

#[unsafe(no_mangle)]
extern "C" fn libttsim_pci_mem_wr_bytes(address: u64, from: *const u8, size: u32) {
    with_log(|log| log.write(address, bytes(from, size)));
    real!(c"libttsim_pci_mem_wr_bytes"(address => u64, from => *const u8, size => u32));
}

#[unsafe(no_mangle)]
extern "C" fn libttsim_clock(clocks: u32) {
    // This is where ttsim ends the process if a kernel breaks one of its rules.
    with_log(Log::flush);
    real!(c"libttsim_clock"(clocks => u32));
}

#[unsafe(no_mangle)]
extern "C" fn libttsim_set_pci_dma_mem_callbacks(read: *const c_void, write: *const c_void) {
    real!(c"libttsim_set_pci_dma_mem_callbacks"(read => *const c_void, write => *const c_void));
}

#[unsafe(no_mangle)]
extern "C" fn libttsim_pci_config_rd32(device: u32, offset: u32) -> u32 {
    real!(c"libttsim_pci_config_rd32"(device => u32, offset => u32) -> u32)
}

#[unsafe(no_mangle)]
extern "C" fn libttsim_pci_config_wr32(device: u32, offset: u32, data: u32) {
    real!(c"libttsim_pci_config_wr32"(device => u32, offset => u32, data => u32));
}

#[unsafe(no_mangle)]
extern "C" fn libttsim_tile_rd_bytes(x: u32, y: u32, address: u64, to: *mut u8, size: u32) {
    real!(c"libttsim_tile_rd_bytes"(
        x => u32, y => u32, address => u64, to => *mut u8, size => u32
    ));
}

#[unsafe(no_mangle)]
extern "C" fn libttsim_tile_wr_bytes(x: u32, y: u32, address: u64, from: *const u8, size: u32) {
    real!(c"libttsim_tile_wr_bytes"(
        x => u32, y => u32, address => u64, from => *const u8, size => u32
    ));
}
