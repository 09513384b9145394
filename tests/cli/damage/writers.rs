//! Writers that run out of room, lose their reader, or are killed.

use std::fs;
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::support::{RACY_PTX, Ran, Scratch};

/// Each command that writes a file, which is `out`.
const WRITERS: [&[&str]; 12] = [
    &["simulate", "gpu.v1.ptx", "-o", "out"],
    &["collect", "dump.v1.bin", "-o", "out"],
    &["dump", "run.v1.trace.txt", "-o", "out"],
    &["stalls", "run.v1.trace.txt", "-o", "out"],
    &["instrument", "gpu.v1.ptx", "-o", "out"],
    &["run.v1.trace.txt", "--witness", "out"],
    &["run.v1.trace.txt", "--baseline", "out", "--accept", "known"],
    &["run.v1.trace.txt", "--format", "json=out"],
    &["run.v1.trace.txt", "--format", "sarif=out"],
    &["run.v1.trace.txt", "--format", "junit=out"],
    &["run.v1.trace.txt", "--format", "html=out"],
    &["run.v1.trace.txt", "--format", "perfetto=out"],
];
const GOOD: &str = "version = 1\n";

fn file_count(scratch: &Scratch) -> usize {
    fs::read_dir(scratch.path("")).unwrap().count()
}

#[test]
fn a_write_that_fails_leaves_the_good_file_and_nothing_else() {
    let scratch = Scratch::with_stored();
    for arguments in WRITERS {
        // Only `--accept` may replace a baseline.
        let good = if arguments.contains(&"--accept") { GOOD } else { "an earlier output\n" };
        let files = file_count(scratch.write("out", good));
        // With no room for a file's contents, writes fail as they do on a full disk.
        let mut command = Command::new("sh");
        command.args([
            "-c",
            "trap '' XFSZ; ulimit -f 0; exec \"$0\" \"$@\"",
            env!("CARGO_BIN_EXE_trace-analyze"),
        ]);
        Ran::from(command.args(arguments).current_dir(scratch.path("")).output().unwrap())
            .refuses("cannot write out");
        assert_eq!((&*scratch.read("out"), file_count(&scratch)), (good, files), "{arguments:?}");
    }
}

#[test]
fn a_closed_pipe_changes_no_status() {
    let scratch = Scratch::with_stored();
    for arguments in WRITERS.iter().filter(|it| it[0] != "instrument" && it[1] != "--baseline") {
        let to_stdout =
            |&word| if word == "out" { "-" } else { str::trim_end_matches(word, "=out") };
        let arguments = Vec::from_iter(arguments.iter().map(to_stdout));
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let closed = Ran::from(scratch.command(&arguments).stdout(writer).output().unwrap());
        let open = scratch.run(&arguments);
        assert!(open.status < Some(2), "{open:?}");
        assert_eq!((closed.status, closed.stderr), (open.status, open.stderr), "{arguments:?}");
    }
}

#[test]
fn a_killed_writer_leaves_the_good_file_and_nothing_that_passes_for_a_trace() {
    let scratch = Scratch::with_kernel();
    scratch.write("clean.ptx", RACY_PTX);
    scratch.run(&["simulate", "clean.ptx", "--block", "1", "-o", "traces/run"]).exits(0);
    let good = fs::read(scratch.path("traces/run")).unwrap();
    // With global memory, nothing is written until the header is known.
    let launch = ["gemm.amdgcn", "--grid", "1000000", "--groups", "all", "--no-global-memory"];
    let endless = [&["simulate"], &launch[..], &["-o", "traces/run"]].concat();
    let mut writer = scratch.command(&endless).stderr(Stdio::null()).spawn().unwrap();
    let unfinished = loop {
        let mut entries = fs::read_dir(scratch.path("traces")).unwrap().map(Result::unwrap);
        match entries.find(|it| it.file_name() != "run" && it.metadata().unwrap().len() > 1000) {
            Some(entry) => break entry.path(),
            None => assert!(writer.try_wait().unwrap().is_none(), "the writer has ended early"),
        }
        std::thread::sleep(Duration::from_millis(5));
    };
    writer.kill().and_then(|()| writer.wait()).unwrap();
    assert_eq!(fs::read(scratch.path("traces/run")).unwrap(), good);
    scratch.run(&["traces"]).exits(0);
    let ran = scratch.run(&[unfinished.to_str().unwrap()]);
    assert!(ran.status > Some(0) && [ran.stdout, ran.stderr].concat().contains("cut short"));
}

#[test]
fn a_pipe_that_cannot_be_kept_says_where_the_room_was_lacking() {
    let scratch = Scratch::new();
    let ran =
        scratch.command(&["-"]).env("TMPDIR", "missing").stdin(Stdio::null()).output().unwrap();
    Ran::from(ran).refuses("-: copying it to a temporary file in missing");
}
