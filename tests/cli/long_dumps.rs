//! Dumps that are larger than the memory which the command may take.
#![cfg(target_os = "linux")]

use std::process::Command;

use crate::support::{Ran, Scratch};

#[path = "../../benches/long_run/dump.rs"]
mod dump;

/// Runs the command with half as much room for data as the dump has bytes.
fn run_limited(scratch: &Scratch, arguments: &[&str]) -> Ran {
    let mut shell = Command::new("sh");
    shell.args(["-c", "ulimit -d 131072 && exec \"$@\"", "sh"]);
    shell.arg(env!("CARGO_BIN_EXE_trace-analyze")).args(arguments);
    shell.current_dir(scratch.path("")).output().unwrap().into()
}

#[test]
fn every_record_of_a_long_dump_is_collected_checked_and_timed() {
    const ROUNDS: u64 = 5000;
    let scratch = Scratch::new();
    dump::write(&scratch.path("run.bin"), ROUNDS, 1 << 21).unwrap();
    assert!(scratch.path("run.bin").metadata().unwrap().len() > 256 << 20);
    assert_eq!(run_limited(&scratch, &["collect", "run.bin"]).exits(0).stderr, "");
    let turns = ROUNDS * u64::from(dump::AGENTS);
    for input in ["run.bin", "run.trace.zst"] {
        let report = run_limited(&scratch, &[input, "--format=json", "--jobs=1"]).exits(0).json();
        assert_eq!(report["inputs"][0]["coverage"]["lane_accesses"], turns);
        let stalls = run_limited(&scratch, &["stalls", input, "--format=json"]).exits(0).json();
        assert_eq!(stalls["all"]["count"], turns);
        assert_eq!(stalls["all"]["total"], turns * dump::WAIT_CYCLES);
    }
}
