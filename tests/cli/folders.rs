//! Trees of inputs, and shards of them.

use serde_json::{Value, json};

use crate::support::{CLEAN, LOSSY, RACE, RACY_PTX, Ran, Scratch, each, items, sample};

#[test]
fn a_tree_is_checked_in_order_past_bad_files() {
    let scratch = Scratch::new();
    scratch
        .write("t/b/race", RACE)
        .write("t/a.trace.zst", "junk")
        .write("t/c", CLEAN)
        .write("t/b/lossy", LOSSY);
    scratch.write("t/README.md", "# Traces\n").write("t/.git/old", RACE);
    let report = scratch.json(&["t"], 1);
    let inputs = items(&report["inputs"]);
    assert_eq!(each(inputs, "path"), ["t/a.trace.zst", "t/b/lossy", "t/b/race", "t/c"]);
    assert_eq!(each(inputs, "verdict"), ["unreadable", "incomplete", "findings", "clean"]);
    let summary = "findings: 4 inputs, 1 with findings, 1 unreadable, 1 incomplete, 1 clean; \
                   passed over 1 file of";
    assert_eq!(
        scratch.run(&["t", "-j", "4"]).prints(summary).stdout,
        scratch.run(&["t", "-j", "1"]).stdout
    );
    assert!(!scratch.run(&["t", "--quiet"]).prints(summary).stdout.contains("t/c"));
}

#[test]
fn the_status_is_the_first_of_1_2_3_0() {
    let scratch = Scratch::new();
    scratch.write("race", RACE).write("clean", CLEAN).write("lossy", LOSSY);
    let inputs = ["clean", "lossy", "missing", "race"];
    for (count, status) in [(1, 0), (2, 3), (3, 2), (4, 1)] {
        scratch.run(&inputs[..count]).exits(status);
    }
}

#[test]
fn a_folder_with_no_input_is_incomplete() {
    Scratch::new().write("t/notes.txt", "nothing\n").run(&["t"]).exits(3).prints("holds no trace");
}

#[test]
fn the_shards_together_find_what_one_run_finds() {
    let scratch = Scratch::new();
    for number in 0..12 {
        scratch.write(&format!("t/{}/{number}.txt", number % 2), [RACE, CLEAN, LOSSY][number % 3]);
    }
    let inputs = |arguments: &[&str]| items(&scratch.run(arguments).json()["inputs"]).to_vec();
    let shards =
        ["1/3", "2/3", "3/3"].map(|shard| inputs(&["t", "--format=json", "--shard", shard]));
    assert!(shards.iter().all(|shard| shard.len() < 12));
    let sorted = |mut all: Vec<Value>| {
        all.sort_by_key(|input| input["path"].to_string());
        all
    };
    assert_eq!(sorted(shards.concat()), sorted(inputs(&["t", "--format=json"])));

    // Neither a new input nor another place for the tree moves the others.
    scratch.write("t/0/new", CLEAN);
    let moved = inputs(&[scratch.path("t").to_str().unwrap(), "--format=json", "--shard", "1/3"]);
    assert!(
        each(&shards[0], "path")
            .iter()
            .all(|path| each(&moved, "path").iter().any(|it| it.ends_with(path)))
    );
}

#[test]
fn skipped_and_excluded_files_are_named() {
    let scratch = Scratch::new();
    scratch.write("trace-analyze.toml", "exclude = ['a/b/old']");
    scratch.write("a/b/t", CLEAN).write("a/b/notes.md", "# Notes\n").write("a/b/old/race", RACE);
    let below = |arguments: &[&str]| {
        let mut command = scratch.command(arguments);
        Ran::from(command.current_dir(scratch.path("a/b")).output().unwrap()).exits(0)
    };
    below(&["."]).prints("excluded: ./old\n").prints("passed over: ./notes.md\n");
    for format in ["sarif", "junit", "html"] {
        below(&[".", "--format", format]).prints("./old").prints("./notes.md");
    }
    let report = below(&[".", "--format=json"]).json();
    assert_eq!(report["excluded"], json!(["./old"]));
    assert_eq!(report["skipped"], json!(["./notes.md"]));
}

#[test]
fn a_manifest_or_launch_file_with_no_usable_partner_is_an_error() {
    let manifest = ("run.manifest.json", &br#"{"sites": []}"#[..]);
    let launch = ("k.launch.json", &b"{}"[..]);
    let mut damaged = std::fs::read(sample("h200/handoff.bin")).unwrap();
    damaged[..4].fill(0x55);
    for (files, culprit) in [
        (vec![manifest, ("run.bin", &[0; 4096])], "run.bin: "),
        (vec![manifest, ("run.bin", &damaged), ("run.trace.txt", CLEAN.as_bytes())], "run.bin: "),
        (vec![manifest], "run.manifest.json: no dump"),
        (vec![launch, ("k.s", b"error: no compiler\n")], "k.s: "),
        (vec![launch, ("k.cu", b"// Not built.\n")], "k.launch.json: no kernel"),
        (vec![("k.s", b"")], "k.s: the file is empty"),
        (vec![("tensix.launch.json", b"")], "tensix.launch.json: "),
    ] {
        let scratch = Scratch::new();
        files.iter().for_each(|(name, content)| _ = scratch.write(name, content));
        scratch.write("clean", CLEAN).run(&["."]).refuses(culprit);
    }
}

#[test]
fn a_second_launch_file_and_another_tool_s_manifest_are_no_error() {
    let scratch = Scratch::new();
    scratch.write("k.ptx", RACY_PTX).write("k.launch.json", r#"{"block": [1]}"#);
    scratch.write("k.large.launch.json", "{}").write("app.manifest.json", r#"{"icons": []}"#);
    scratch.run(&["."]).exits(0).prints("passed over: ./app.manifest.json");
}

#[test]
fn all_counts_of_a_summary_are_grouped() {
    let scratch = Scratch::new();
    scratch.write("t", CLEAN);
    let arguments = [&["--quiet"], &["t"; 1000][..]].concat();
    scratch.run(&arguments).exits(0).prints("clean: 1,000 inputs, 1,000 clean");
}
