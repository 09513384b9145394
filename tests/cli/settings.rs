//! `trace-analyze.toml`, and the levels of kinds.

use crate::support::{RACE, Ran, Scratch, each, findings, items};

const WARNING: &str =
    "agent a,b\nmemory lds\na write lds 0..4 volatile\nb read lds 0..4 volatile\n";

#[test]
fn kinds_can_be_allowed_and_denied() {
    let scratch = Scratch::new();
    scratch.write("race", RACE).write("warning", WARNING);
    let report = scratch.json(&["race"], 1);
    let kind = each(findings(&report), "kind")[0];
    scratch.run(&["race", "--allow", kind]).exits(0).prints("accepted: ");
    scratch.run(&["race", "--warn", kind, "--deny", "warnings"]).exits(0).prints("warning[");
    scratch.run(&["warning"]).exits(0).prints("clean (1 warning)");
    scratch.run(&["warning", "--deny", "warnings"]).exits(1);
}

#[test]
fn settings_come_from_a_folder_above_and_options_win() {
    let scratch = Scratch::new();
    scratch.write(
        "trace-analyze.toml",
        "deny = ['warnings']\r\nexclude = ['t/old', '**/*.bak']\r\nbaseline = 'b.toml'",
    );
    scratch
        .write("b.toml", "version = 1")
        .write("t/warning", WARNING)
        .write("t/old/race", RACE)
        .write("t/x.bak", RACE);
    let below = |arguments: &[&str]| {
        Ran::from(scratch.command(arguments).current_dir(scratch.path("t")).output().unwrap())
    };
    assert_eq!(
        each(items(&below(&[".", "--format=json"]).exits(1).json()["inputs"]), "path"),
        ["./warning"]
    );
    below(&[".", "--warn", "warnings"]).exits(0);
    below(&["warning", "--no-config"]).exits(0);
    below(&["old/race", "--warn", "warnings"]).exits(1);
}

#[test]
fn a_mistake_in_the_settings_is_named() {
    let scratch = Scratch::new();
    scratch.write("t", RACE);
    for (text, words) in [
        (
            "\nshedules = 4",
            "trace-analyze.toml: line 2, column 1: unknown key `shedules`; \
             the nearest is `schedules`",
        ),
        ("deny = ['warning']", "the nearest is `warnings`"),
        ("groups = 'most'", "expected `all`"),
        ("schedules = 0", "line 1, column 13"),
    ] {
        scratch.write("trace-analyze.toml", text).run(&["t"]).refuses(words);
    }
}
