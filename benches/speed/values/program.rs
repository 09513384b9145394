//! Builds `host.c`, and measures it under `run`.

use std::fs;
use std::process::{Command, Stdio};
use std::time::Instant;

use tempfile::TempDir;

pub const COMMAND: &str = env!("CARGO_BIN_EXE_trace-analyze");
const KERNELS: &str = include_str!("kernels.ptx");

/// That of the command and the program together.
#[derive(Clone, Copy)]
pub struct Cost {
    pub cpu_seconds: f64,
    pub wall_seconds: f64,
    pub peak_mib: f64,
}

pub struct Program(TempDir);

impl Program {
    /// Building it under `run` finds the libraries to link against.
    pub fn build() -> Option<Self> {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("host.c"), include_str!("host.c")).unwrap();
        fs::write(folder.path().join("kernels.ptx"), KERNELS).unwrap();
        let build = ["run", "--", "cc", "-O2", "host.c", "-o", "host", "-lcudart", "-lcuda"];
        Command::new(COMMAND).args(build).current_dir(&folder).output().unwrap();
        folder.path().join("host").exists().then_some(Self(folder))
    }

    /// Runs it once. It must get the right results, and be found clean.
    #[allow(unsafe_code, clippy::zombie_processes, reason = "only `wait4` gives one child's peak")]
    pub fn run(&self, options: &[&str], arguments: &str) -> Cost {
        let mut command = Command::new(COMMAND);
        command.arg("run").args(options).args(["--", "./host"]).args(arguments.split(' '));
        let start = Instant::now();
        let child = command.current_dir(&self.0).stdout(Stdio::null()).spawn().unwrap();
        let mut status = -1;
        // SAFETY: `rusage` holds only numbers, and both pointers are to live values.
        let usage = unsafe {
            let mut usage = std::mem::zeroed();
            libc::wait4(child.id() as libc::pid_t, &mut status, 0, &mut usage);
            usage
        };
        assert_eq!(status, 0, "{options:?} {arguments}");
        let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
        Cost {
            cpu_seconds: seconds(usage.ru_utime) + seconds(usage.ru_stime),
            wall_seconds: start.elapsed().as_secs_f64(),
            peak_mib: usage.ru_maxrss as f64 / 1024.0,
        }
    }
}

/// The instructions that one thread of `kernel` runs, if its loop has so many trips.
pub fn thread_instructions(kernel: &str, trips: usize) -> usize {
    let (_, rest) = KERNELS.split_once(&format!(".entry {kernel}(")).unwrap();
    let (body, _) = rest.split_once('}').unwrap();
    let repeated = &body[body.find("LOOP:").unwrap()..body.find("LOOP;").unwrap() + "LOOP;".len()];
    let is_instruction = |line: &&str| line.ends_with(';') && !line.trim_start().starts_with('.');
    let count = |text: &str| text.lines().filter(is_instruction).count();
    count(body) + (trips - 1) * count(repeated)
}
