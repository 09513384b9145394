//! What one run of the command costs.

use std::path::Path;
use std::process::{Command, Stdio};

pub struct Cost {
    pub cpu_seconds: f64,
    /// Resident, so mapped pages count.
    pub peak_mib: f64,
}

/// Runs the command, which must exit with `expected`.
#[allow(unsafe_code, clippy::zombie_processes, reason = "only `wait4` gives one child's peak")]
pub fn run(folder: &Path, arguments: &[&str], expected: i32) -> Cost {
    let mut command = Command::new(env!("CARGO_BIN_EXE_trace-analyze"));
    let child = command.args(arguments).current_dir(folder).stdout(Stdio::null()).spawn().unwrap();
    let mut status = -1;
    // SAFETY: `rusage` holds only numbers, and both pointers are to live values.
    let usage = unsafe {
        let mut usage = std::mem::zeroed();
        libc::wait4(child.id() as libc::pid_t, &mut status, 0, &mut usage);
        usage
    };
    assert!(libc::WIFEXITED(status), "{arguments:?}");
    assert_eq!(libc::WEXITSTATUS(status), expected, "{arguments:?}");
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    Cost {
        cpu_seconds: seconds(usage.ru_utime) + seconds(usage.ru_stime),
        peak_mib: usage.ru_maxrss as f64 / 1024.0,
    }
}
