//! Host programs that record through `header c`, and `collect --follow` beside them.
#![cfg(target_os = "linux")]

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Command, Stdio};

use crate::support::{Ran, Scratch, each, findings, items, sample};

/// Builds `source`, which lies in the folder, with strict warnings.
fn build(scratch: &Scratch, source: &str, program: &str, defines: &[&str]) {
    scratch.write("trace_analyze.h", scratch.run(&["header", "c"]).exits(0).stdout);
    let mut compiler = Command::new("cc");
    compiler.args(["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", "-pthread"]);
    compiler.args(defines).args([source, "-o", program]).current_dir(scratch.path(""));
    Ran::from(compiler.output().unwrap()).exits(0);
}

/// A folder with the sample as the programs `racy` and `fixed`.
fn with_sample(defines: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("slots.c", fs::read(sample("host/slots.c")).unwrap());
    build(&scratch, "slots.c", "racy", defines);
    build(&scratch, "slots.c", "fixed", &[defines, &["-DFIXED"]].concat());
    scratch
}

fn start(scratch: &Scratch, program: &str) -> Child {
    let mut command = Command::new(scratch.path(program));
    command.current_dir(scratch.path("")).stdout(Stdio::null()).spawn().unwrap()
}

fn run(scratch: &Scratch, program: &str) {
    assert!(start(scratch, program).wait().unwrap().success());
}

/// Follows `run.bin`, and runs `program` once the follower says that it waits for `what`.
/// Returns what else the follower said.
fn follow(scratch: &Scratch, option: &str, what: &str, program: &str) -> String {
    let mut command = scratch.command(&["collect", "--follow", "run.bin", "--timeout=300", option]);
    let mut follower = command.stderr(Stdio::piped()).spawn().unwrap();
    let mut notes = BufReader::new(follower.stderr.take().unwrap());
    let mut first = String::new();
    notes.read_line(&mut first).unwrap();
    assert_eq!(first, format!("run.bin: waiting for {what}\n"));
    run(scratch, program);
    let mut rest = String::new();
    notes.read_to_string(&mut rest).unwrap();
    assert!(follower.wait().unwrap().success(), "{rest}");
    rest.replace("run.bin: waiting for the file\n", "")
}

#[test]
fn the_sample_races_at_its_own_lines_and_its_twin_is_clean() {
    let scratch = with_sample(&[]);
    run(&scratch, "racy");
    let report = scratch.json(&["run.bin"], 1);
    let [race] = findings(&report) else { panic!("{report}") };
    let source = scratch.read("slots.c");
    let quoted = |site: &serde_json::Value| {
        assert_eq!(site["source"]["file"], "slots.c");
        source.lines().nth(site["source"]["line"].as_u64().unwrap() as usize - 1).unwrap().trim()
    };
    let lines: Vec<_> = items(&race["sites"]).iter().map(quoted).collect();
    for call in ["trace_write(", "trace_read("] {
        assert!(lines.iter().any(|line| line.starts_with(call)), "{lines:?}");
    }
    run(&scratch, "fixed");
    scratch.run(&["run.bin"]).exits(0);
}

#[test]
fn an_old_run_is_warned_of_and_a_new_one_can_be_waited_for() {
    let scratch = with_sample(&[]);
    assert_eq!(follow(&scratch, "--wait", "the file", "fixed"), "");
    scratch.run(&["run.trace.zst"]).exits(0);
    let old = scratch.run(&["collect", "--follow", "run.bin"]).exits(0);
    assert!(old.stderr.starts_with("warning: run.bin: the run had ended"), "{old:?}");
    assert_eq!(follow(&scratch, "--new-run", "a new run", "racy"), "");
    scratch.run(&["run.trace.zst"]).exits(1);
    (scratch.run(&["collect", "--follow", "run.bin", "--new-run", "--timeout=0.05"]))
        .refuses("stopped while waiting for a new run");
    (scratch.run(&["collect", "--follow", "none.bin", "--wait", "--timeout=0.05"]))
        .refuses("stopped while waiting for the file");
}

#[test]
fn a_writer_that_waits_for_its_reader_loses_nothing() {
    let scratch = with_sample(&["-DWAIT_FOR_READER=1", "-DRECORDS=64", "-DROUNDS=1000"]);
    assert_eq!(follow(&scratch, "--wait", "the file", "fixed"), "");
    let report = scratch.json(&["run.trace.zst"], 0);
    assert_eq!(report["inputs"][0]["coverage"]["lane_accesses"], 2000);
}

#[test]
fn a_reader_that_times_out_sees_no_hang_and_lets_the_writer_go_on() {
    let scratch = with_sample(&["-DWAIT_FOR_READER=1", "-DRECORDS=16", "-DROUNDS=20000"]);
    let mut writer = start(&scratch, "fixed");
    while fs::read(scratch.path("run.bin")).map_or(true, |it| !it.starts_with(b"TRACEBUF")) {
        std::thread::yield_now();
    }
    scratch.run(&["collect", "--follow", "run.bin", "--timeout=0.05"]).exits(0);
    assert!(writer.wait().unwrap().success());
    assert!(findings(&scratch.json(&["run.trace.zst"], 3)).is_empty());
}

/// One thread plays two agents on a clock of its own, and ends with one of them in a wait.
const SIMULATOR: &str = r#"
#include "trace_analyze.h"
static uint64_t cycle = 1ull << 40;
static uint64_t now(void) { return cycle; }
int main(void) {
    const char* const files[] = {"a \"model\".s", NULL};
    const trace_options options = {
        .agents = 2, .files = files, .clock = now, .hertz = 1000000000,
        .objects = TRACE_PHASE_BARRIER(0, 1) TRACE_MAILBOX(0, 1) TRACE_FLAG(0, 0)
                   TRACE_CIRCULAR_BUFFER(0, 1),
    };
    trace_buffer buffer;
    if (trace_open(&buffer, "run.bin", &options) != 0) return 1;
    trace_ring a = trace_start(&buffer, 0), b = trace_start(&buffer, 1);
    trace_meet(&a, trace_barrier(0), trace_meet(&b, trace_barrier(0), ++cycle));
    trace_lock(&a, trace_mutex(0), ++cycle);
    trace_unlock(&a, trace_mutex(0));
    trace_send(&a, trace_mailbox(0), ++cycle);
    trace_receive(&b, trace_mailbox(0), ++cycle);
    trace_wait_phase(&b, trace_phase_barrier(0), 0,
                     cycle += 5000000000, trace_signal(&a, trace_phase_barrier(0)));
    trace_set(&a, trace_flag(0), 7);
    trace_wait(&b, trace_flag(0), TRACE_EQUAL, 7, ++cycle);
    trace_exit(&a);
    char copy[] = "a \"model\".s";
    trace_event(&b, TRACE_WAIT, TRACE_ENTERING, trace_circular_buffer(0), 1, 1, copy, 42);
    return 0;
}"#;

#[test]
fn a_simulator_has_its_own_clock_and_sites_and_a_timeout_collects_its_hang() {
    let scratch = Scratch::new();
    build(scratch.write("model.c", format!("{SIMULATOR}\n")), "model.c", "model", &[]);
    run(&scratch, "model");
    let followed = scratch.run(&["collect", "--follow", "run.bin", "--timeout=0.05"]).exits(0);
    assert_eq!(followed.stderr, "following was stopped; the trace holds the run so far\n");
    let report = scratch.json(&["run.trace.zst"], 1);
    assert_eq!(each(findings(&report), "kind"), ["wait-never-fires"]);
    let source = &findings(&report)[0]["sites"][0]["source"];
    assert_eq!((&source["file"], &source["line"]), (&"a \"model\".s".into(), &42.into()));
    scratch.run(&["dump", "run.trace.zst"]).exits(0).prints("cycles=5000000000");
}
