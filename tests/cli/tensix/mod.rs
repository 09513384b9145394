//! Tensix programs, from launch files and recordings that the tests assemble themselves.

mod audit;
mod code;
mod config;
mod harness;
mod inputs;
mod instructions;
mod launches;
mod layouts;
mod metal;
mod pipelines;
#[cfg(target_os = "linux")]
mod record;
mod samples;
mod tile;
mod watcher;

use crate::support::{Scratch, each, findings, items};

/// Checks `input`, and says what came of it: the kinds found, with all races as one, or why it is
/// incomplete.
fn outcome(scratch: &Scratch, input: &str) -> String {
    let report = scratch.run(&["--format", "json", "--schedules", "6", input]).json();
    let is_race = |kind: &str| kind.contains("-after-") && kind != "access-after-exit";
    let kinds = each(findings(&report), "kind")
        .into_iter()
        .map(|kind| if is_race(kind) { "race" } else { kind });
    let kinds = Vec::from_iter(std::collections::BTreeSet::from_iter(kinds));
    match report["verdict"].as_str().unwrap() {
        _ if !kinds.is_empty() => kinds.join(" "),
        "incomplete" => format!("incomplete: {}", items(&report["inputs"][0]["incomplete"])[0]),
        verdict => verdict.into(),
    }
}

/// Like [`outcome`], but a finding is told by its severity and its memory, such as `error: Dest`.
fn graded(scratch: &Scratch, input: &str) -> String {
    let report = scratch.run(&["--format", "json", "--schedules", "6", input]).json();
    let told = findings(&report).iter().map(|finding| {
        let subject = finding["bytes"]["memory"].as_str().or(finding["kind"].as_str());
        format!("{}: {}", finding["severity"].as_str().unwrap(), subject.unwrap())
    });
    match Vec::from_iter(std::collections::BTreeSet::from_iter(told)).join(", ") {
        none if none.is_empty() => report["verdict"].as_str().unwrap().into(),
        some => some,
    }
}
