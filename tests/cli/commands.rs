//! The small subcommands, and the documents that quote the command.

use crate::support::{Scratch, each, findings, sample};

#[test]
fn a_dump_is_an_input_with_the_same_findings() {
    let scratch = Scratch::new();
    let trace = sample("amd/pingpong.trace.zst");
    scratch.write("dump.txt", scratch.run(&["dump", &trace]).exits(0).stdout);
    assert_eq!(findings(&scratch.json(&["dump.txt"], 1)), findings(&scratch.json(&[&trace], 1)));
}

#[test]
fn explain_shows_a_flawed_and_a_fixed_example_of_every_kind() {
    let scratch = Scratch::new();
    let list = scratch.run(&["explain"]).exits(0).stdout;
    assert_eq!(list.lines().count(), trace_analyzer::Kind::ALL.len());
    for kind in list.lines().map(|line| line.split(' ').next().unwrap()) {
        let text = scratch.run(&["explain", kind]).exits(0).stdout;
        let (flawed, fixed) =
            text.split_once("Flawed:\n").unwrap().1.split_once("Fixed:\n").unwrap();
        let report =
            scratch.write("t", flawed).json(&["t", "--deny", "warnings", "--deny", kind], 1);
        assert!(each(findings(&report), "kind").contains(&kind), "{kind}");
        scratch.write("t", fixed).run(&["t", "--deny", "warnings", "--deny", kind]).exits(0);
    }
    scratch.run(&["explain", "drift"]).refuses("unknown kind `drift`");
}

#[test]
fn completions_and_the_manual_know_the_options() {
    let scratch = Scratch::new();
    for shell in ["bash", "zsh", "fish"] {
        scratch.run(&["completions", shell]).exits(0).prints("baseline");
    }
    scratch.run(&["man"]).exits(0).prints(".TH trace-analyze 1").prints("baseline");
    scratch.run(&["man", "-o", "man1"]).exits(0);
    assert!(scratch.read("man1/trace-analyze-simulate.1").contains("launch"));
}

#[test]
fn the_manual_shows_a_real_report() {
    let scratch = Scratch::new();
    let mut command = scratch.command(&["samples/amd/pingpong.amdgcn", "--no-config"]);
    let report =
        String::from_utf8(command.current_dir(env!("CARGO_MANIFEST_DIR")).output().unwrap().stdout)
            .unwrap();
    assert!(
        report.contains("error[") && include_str!("../../docs/findings.md").contains(&report),
        "it is now:\n{report}"
    );
}
