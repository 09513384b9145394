//! `collect`, and dumps as inputs.

use std::fs::{self, File};

use crate::support::{RACE, Ran, Scratch, each, findings, sample};

#[test]
fn a_wrapped_ring_yields_its_hang_and_cycle_and_nothing_else() {
    let scratch = Scratch::new();
    let dump = sample("buffers/deadlock.txt");
    let collected = scratch.run(&["collect", &dump]).exits(0);
    assert!(collected.stderr.contains("are lost"), "{collected:?}");
    for input in [&dump, "run.trace.zst"] {
        assert_eq!(each(findings(&scratch.json(&[input], 1)), "kind"), ["wait-never-fires"]);
        scratch.run(&[input]).prints("producer -[empty]-> consumer -[full]-> producer");
    }
}

#[test]
fn a_whole_dump_can_be_clean_and_can_come_through_a_pipe() {
    let scratch = Scratch::new();
    let dump = sample("buffers/deadlock.fixed.txt");
    scratch.run(&[&dump]).exits(0);
    let mut collect = scratch.command(&["collect", "-", "-o", "piped.trace.zst"]);
    Ran::from(collect.stdin(File::open(&dump).unwrap()).output().unwrap()).exits(0);
    scratch.run(&["piped.trace.zst"]).exits(0);
}

#[test]
fn a_wrong_call_leaves_every_file_as_it_was() {
    let scratch = Scratch::new();
    let dump = fs::read_to_string(sample("buffers/deadlock.txt")).unwrap();
    scratch.write("dump.txt", &dump).write("run.trace.zst", "old").write("notes.txt", "no dump");
    scratch.run(&["collect", "dump.txt", "-o", "dump.txt"]).refuses("cannot also be an output");
    scratch.run(&["collect", "dump.txt", "notes.txt"]).refuses("notes.txt: ");
    scratch.run(&["collect", "--follow", "dump.txt", "notes.txt"]).refuses("takes one buffer");
    scratch.run(&["collect", "--follow", "dump.txt"]).refuses("not a debug buffer");
    assert_eq!((scratch.read("dump.txt"), scratch.read("run.trace.zst")), (dump, "old".into()));
}

#[cfg(unix)]
#[test]
fn an_interrupt_finishes_the_trace_of_a_followed_buffer() {
    let scratch = Scratch::new();
    let layout = trace_formats::buffer::Layout::new(2, 1, 16);
    let mut buffer = layout.to_bytes().to_vec();
    buffer.resize(layout.bytes() as usize, 0);
    let mut follower =
        scratch.write("live", &buffer).command(&["collect", "--follow", "live"]).spawn().unwrap();
    // The trace's temporary file shows that the follower is under way.
    while fs::read_dir(scratch.path("")).unwrap().count() < 2 {
        assert!(follower.try_wait().unwrap().is_none(), "the follower has ended early");
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    let interrupt = format!("kill -INT {}", follower.id());
    assert!(std::process::Command::new("sh").args(["-c", &interrupt]).status().unwrap().success());
    assert!(follower.wait().unwrap().success());
    scratch.run(&["dump", "run.trace.zst"]).exits(0).prints("agent_1 running");
    scratch.run(&["run.trace.zst"]).exits(3);
    assert_eq!(fs::read(scratch.path("live")).unwrap(), buffer);
}

#[test]
fn a_text_trace_becomes_a_binary_one_with_the_same_findings() {
    let scratch = Scratch::new();
    scratch.write("mine.txt", RACE).run(&["collect", "mine.txt", "-o", "run.trace.zst"]).exits(0);
    assert!(fs::read(scratch.path("run.trace.zst")).unwrap().starts_with(b"\x28\xb5\x2f\xfd"));
    let [text, binary] = ["mine.txt", "run.trace.zst"].map(|input| scratch.json(&[input], 1));
    assert_eq!(findings(&binary), findings(&text));
    scratch.run(&["run.trace.zst"]).prints("mine.txt:");

    let mut piped = scratch.command(&["collect", "-", "-o", "piped.trace.zst"]);
    Ran::from(piped.stdin(File::open(scratch.path("mine.txt")).unwrap()).output().unwrap())
        .exits(0);
    scratch.run(&["piped.trace.zst"]).exits(1);
    scratch.write("bad.txt", "agent a\na wirte").run(&["collect", "bad.txt"]).refuses("line 2");
}
