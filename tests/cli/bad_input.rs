//! Wrong calls, unreadable inputs and outputs that fail.

use std::fs::{self, File};
use std::io::Write;
use std::process::Stdio;

use crate::support::{CLEAN, RACE, Ran, Scratch, sample};

#[test]
fn files_of_the_wrong_kind_get_one_message() {
    let scratch = Scratch::with_kernel();
    let mut cubin = b"\x7fELF".to_vec();
    cubin.resize(64, 190);
    scratch.write("empty.trace.zst", "").write("notes", "hello\n").write("k.cubin", cubin);
    scratch.write("k.cu", "__global__ void k() {}").write("future", "trace 99\n");
    for (name, words) in [
        ("missing", "missing: No such file"),
        ("empty.trace.zst", "empty.trace.zst: the file is empty"),
        ("notes", "not a trace"),
        ("k.cubin", "nvcc -ptx"),
        ("k.cu", "compile it first"),
        ("gemm.launch.json", "pass the kernel"),
        ("future", "line 1"),
    ] {
        scratch.run(&[name]).refuses(words);
    }
}

#[test]
fn mistakes_in_a_file_get_their_position() {
    let scratch = Scratch::with_kernel();
    scratch
        .write("typo", RACE.replace("b read", "b raed"))
        .run(&["typo"])
        .refuses("typo: line 4, column 3");
    let launch = scratch.read("gemm.launch.json");
    let with_launch =
        |text: String| scratch.write("l.json", text).run(&["gemm.amdgcn", "--launch", "l.json"]);
    with_launch(launch.replace("\"grid\"", "\"gird\"")).refuses("the nearest is `grid`");
    with_launch(launch.replace("\"i32\"", "\"i64\"")).refuses("l.json: line 10");
    scratch.run(&["gemm.amdgcn", "--launch", "none.json"]).refuses("none.json");
    scratch.run(&["gemm.amdgcn", "--groups", "1"]).refuses("there is no group 1");
}

#[test]
fn wrong_calls_exit_2() {
    let scratch = Scratch::new();
    scratch.write("t", CLEAN);
    for (arguments, words) in [
        (&["t", "--format", "yaml"][..], "the formats are"),
        (&["t", "--format", "json", "--format", "sarif"], "same place"),
        (&["t", "--schedule", "fast"], "not a schedule"),
        (&["t", "--schedules", "0"], "--schedules"),
        (&["t", "--shard", "0/2"], "I/N"),
        (&["t", "--allow", "write-after-reed"], "the nearest is `write-after-read`"),
        (&["t", "--accept", "known"], "--baseline"),
        (&["t", "-o", "t"], "is an input"),
        (&["simulate", "t"], "takes a kernel"),
    ] {
        scratch.run(arguments).refuses(words);
    }
    assert_eq!(scratch.read("t"), CLEAN);
}

#[test]
fn a_damaged_trace_is_never_clean() {
    let scratch = Scratch::new();
    let whole = fs::read(sample("amd/pingpong.fixed.trace.zst")).unwrap();
    // The last part is an index, which can be rebuilt.
    for at in (1..8).map(|eighths| whole.len() * eighths / 10) {
        let mut flipped = whole.clone();
        flipped[at] ^= 0x10;
        for damaged in [&whole[..at], &flipped] {
            let ran = scratch.write("run.trace.zst", damaged).run(&["run.trace.zst"]);
            assert!(matches!(ran.status, Some(2 | 3)), "{at}: {ran:?}");
            assert!(
                ran.stderr.contains("byte 0x") || ran.stdout.contains("damaged: byte 0x"),
                "{at}: {ran:?}"
            );
        }
    }
}

#[test]
fn the_intact_part_of_a_cut_trace_is_analysed() {
    let scratch = Scratch::with_kernel();
    scratch.run(&["simulate", "gemm.amdgcn", "--grid", "4", "-o", "whole"]).exits(0);
    let whole = fs::read(scratch.path("whole")).unwrap();
    scratch.write("cut", &whole[..whole.len() / 2]);
    scratch.run(&["cut"]).exits(1).prints("error[write-after-read]").prints("damaged: byte 0x");
    scratch.run(&["dump", "cut", "-o", "cut.txt"]).exits(3);
    assert_ne!(scratch.run(&["cut.txt"]).status, Some(0));
}

#[test]
fn a_closed_pipe_keeps_the_verdict() {
    let scratch = Scratch::new();
    let mut child = scratch
        .command(&["-"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    drop(child.stdout.take());
    child.stdin.take().unwrap().write_all(RACE.as_bytes()).unwrap();
    assert_eq!(Ran::from(child.wait_with_output().unwrap()).exits(1).stderr, "");
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_is_an_error_that_spares_the_other_reports() {
    let scratch = Scratch::with_kernel();
    scratch.write("t", CLEAN);
    let full = File::options().write(true).open("/dev/full").unwrap();
    Ran::from(scratch.command(&["t"]).stdout(full).output().unwrap()).refuses("No space left");
    scratch
        .run(&["t", "--format", "sarif=/dev/full", "--format", "json=report"])
        .refuses("No space left");
    assert!(scratch.read("report").contains("\"clean\""));
    scratch.run(&["simulate", "gemm.amdgcn", "-o", "/dev/full"]).refuses("No space left");
}
