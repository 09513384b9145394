//! `tests/stored/32986e9` holds what that release wrote, and how its manual called the command.

use std::fs;
use std::path::Path;

use crate::stored::assert_holds;
use crate::support::{Scratch, each, findings};

const RELEASE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored/32986e9");

/// A folder with the release's files, and a link to the samples.
fn scratch() -> Scratch {
    let scratch = Scratch::with_stored();
    for entry in fs::read_dir(RELEASE).unwrap().map(Result::unwrap) {
        fs::copy(entry.path(), scratch.path(entry.file_name())).unwrap();
    }
    std::os::unix::fs::symlink(crate::support::sample(""), scratch.path("samples")).unwrap();
    scratch
}

fn lines(name: &str) -> Vec<Vec<String>> {
    let text = fs::read_to_string(Path::new(RELEASE).join(name)).unwrap();
    text.lines().map(|line| line.split(' ').map(String::from).collect()).collect()
}

#[test]
fn each_command_of_its_manual_exits_as_it_did() {
    let scratch = scratch();
    for line in lines("commands.list") {
        let (status, arguments) = line.split_first().unwrap();
        let ran = scratch.run(&Vec::from_iter(arguments.iter().map(String::as_str)));
        assert_eq!(ran.status, status.parse().ok(), "{arguments:?}\n{}", ran.stderr);
    }
}

#[test]
fn each_command_still_has_its_options() {
    for line in lines("options.list") {
        let (command, options): (Vec<_>, Vec<_>) =
            line.iter().map(String::as_str).partition(|word| !word.starts_with('-'));
        let help = Scratch::new().run(&[&command[..], &["--help"]].concat()).exits(0).stdout;
        let words = Vec::from_iter(help.split([' ', ',', '\n', '[']));
        for option in options {
            assert!(words.contains(&option), "{command:?} has lost {option}");
        }
    }
}

#[test]
fn each_file_that_it_wrote_gives_its_findings_and_counts() {
    let scratch = scratch();
    let then: serde_json::Value = serde_json::from_str(&scratch.read("report.json")).unwrap();
    let inputs = then["inputs"].as_array().unwrap();
    assert_eq!(inputs.len(), 7);
    for input in inputs {
        let path = input["path"].as_str().unwrap();
        let now = scratch.json(&[path], i32::from(input["verdict"] == "findings"));
        let old = input["findings"].as_array().unwrap();
        for key in ["kind", "fingerprint", "severity"] {
            assert_eq!(each(findings(&now), key), each(old, key), "{path}");
        }
        // A kernel runs under as many schedules as its budget buys.
        if !path.ends_with(".ptx") {
            assert_holds(&now["inputs"][0]["coverage"], &input["coverage"], path);
        }
    }
}

#[test]
fn its_baseline_accepts_and_its_stalls_are_the_same() {
    let scratch = scratch();
    let report = scratch.json(&["race.trace.zst", "--baseline", "accepted.toml"], 0);
    assert_eq!(findings(&report)[0]["accepted"], "known");
    let stalls = scratch.run(&["stalls", "race.trace.zst", "--format", "json"]).exits(0).json();
    assert_holds(&stalls, &serde_json::from_str(&scratch.read("stalls.json")).unwrap(), "stalls");
}
