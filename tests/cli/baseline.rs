//! Accepted findings, and inputs that must fail.

use std::fs;

use crate::support::{CLEAN, LOSSY, RACE, Ran, Scratch, findings};

fn check(scratch: &Scratch, input: &str) -> Ran {
    scratch.run(&[input, "--baseline", "ci/baseline.toml"])
}

fn accept(scratch: &Scratch, input: &str) {
    scratch.run(&[input, "--baseline", "ci/baseline.toml", "--accept", "known upstream"]).exits(0);
}

#[test]
fn an_entry_survives_moved_lines_renamed_registers_and_other_schedules() {
    let scratch = Scratch::with_kernel();
    accept(&scratch, "gemm.amdgcn");
    let kernel = scratch.read("gemm.amdgcn").replace(".LBB0_0:", ".LBB0_0:\n\ts_nop 0\n\ts_nop 0");
    scratch.write("gemm.amdgcn", format!("; a\n; b\n{}", kernel.replace("s17", "s99")));
    assert!(
        !check(&scratch, "gemm.amdgcn").exits(0).prints("known upstream").stdout.contains("stale")
    );
    scratch
        .run(&["gemm.amdgcn", "--baseline", "ci/baseline.toml", "--schedule", "random3"])
        .exits(0);
}

#[test]
fn a_second_race_in_the_same_kernel_fails() {
    let scratch = Scratch::with_kernel();
    accept(&scratch, "gemm.amdgcn");
    // The first barrier of the kernel guards the first tile.
    scratch.write("gemm.amdgcn", scratch.read("gemm.amdgcn").replacen("s_barrier", "s_nop 0", 1));
    check(&scratch, "gemm.amdgcn").exits(1);
}

#[test]
fn findings_that_share_a_fingerprint_are_counted() {
    let scratch = Scratch::new();
    let round = "all meet bar\na write lds 0..4\nb read lds 0..4\n";
    let trace = |rounds| {
        format!("agent a,b\nmemory lds\nbarrier bar\n{}all meet bar\n", round.repeat(rounds))
    };
    accept(scratch.write("t", trace(2)), "t");
    assert!(scratch.read("ci/baseline.toml").contains("count = 2"));
    let report = scratch.write("t", trace(3)).json(&["t", "--baseline", "ci/baseline.toml"], 1);
    assert_eq!(findings(&report).iter().filter(|finding| finding["accepted"].is_null()).count(), 1);
    check(scratch.write("t", trace(1)), "t").exits(0).prints("stale: the baseline accepts 2");
}

#[test]
fn an_entry_covers_its_own_input_and_follows_a_renamed_kernel() {
    let scratch = Scratch::new();
    let trace = format!("header kernel=gemm\n{RACE}");
    accept(scratch.write("old", &trace), "old");
    check(scratch.write("new", &trace), "new").exits(1).prints("for another input");
    fs::remove_file(scratch.path("old")).unwrap();
    check(&scratch, "new").exits(0);
}

#[test]
fn an_entry_is_stale_only_where_the_run_could_have_seen_it() {
    let scratch = Scratch::new();
    accept(scratch.write("t", RACE).write("other", CLEAN), "t");
    assert!(!check(&scratch, "other").exits(0).stdout.contains("stale"));
    assert!(!check(scratch.write("t", LOSSY), "t").exits(3).stdout.contains("stale"));
    check(scratch.write("t", CLEAN), "t").exits(0).prints("stale: ");
}

#[test]
fn accepting_keeps_what_the_file_already_says() {
    let scratch = Scratch::new();
    scratch
        .write("ci/baseline.toml", "\u{feff}# Ask before adding.\r\nversion = 1")
        .write("a", RACE)
        .write("b", RACE);
    accept(&scratch, "a");
    accept(&scratch, ".");
    let text = scratch.read("ci/baseline.toml");
    assert!(
        text.starts_with("# Ask before adding.") && text.matches("[[accept]]").count() == 2,
        "{text}"
    );
    check(&scratch, ".").exits(0);
}

#[test]
fn an_input_that_must_fail_passes_only_while_it_does() {
    let scratch = Scratch::new();
    scratch.write(
        "ci/baseline.toml",
        "version = 1\n[[must-fail]]\ninput = '../t'\nreason = 'the reproducer'\n",
    );
    check(scratch.write("t", RACE), "t").exits(0).prints("must fail: the reproducer");
    check(scratch.write("t", CLEAN), "t").exits(1).prints("no error was found");
    scratch.write("ci/baseline.toml", scratch.read("ci/baseline.toml") + "kind = 'bad-init'");
    check(scratch.write("t", RACE), "t").exits(1).prints("no bad-init error");
}

#[test]
fn a_malformed_baseline_is_an_error() {
    let scratch = Scratch::new();
    check(scratch.write("t", CLEAN), "t").refuses("ci/baseline.toml: No such file");
    for (text, words) in [
        ("version = 2", "this release reads version 1"),
        ("version = 1\n[[accept]]\nfingerprint = 'f'", "line 2, column 1: missing field `reason`"),
        (
            "version = 1\n[[accept]]\nfingerprint = 'f'\nreason = ' '",
            "line 4, column 10: the reason is empty",
        ),
        ("version = 1\n[[accept]]\nfingreprint = 'f'", "the nearest is `fingerprint`"),
        ("version = 1\n[[accept", "line 2"),
    ] {
        check(scratch.write("ci/baseline.toml", text), "t").refuses(words);
    }
}
