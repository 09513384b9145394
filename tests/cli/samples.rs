//! Runs every text trace below `samples/traces` against the expectations written in it.
//!
//! `#@ exit: N` gives the status, and `#@ options: ...` more for the command.
//! `#~ error[KIND]: WORDS` expects one finding whose message, labels
//! or notes hold the words; after a step, the finding must also point at that line. A finding that
//! no line expects fails the test, as does an expectation left unmet.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::{Scratch, each, findings, items, sample};

struct Expectation<'a> {
    line: Option<usize>,
    /// Such as `error[bad-init]`.
    head: &'a str,
    words: &'a str,
}

impl Expectation<'_> {
    fn is_met_by(&self, finding: &Value) -> bool {
        let sites = items(&finding["sites"]);
        let texts =
            items(&finding["notes"]).iter().chain([&finding["message"]]).filter_map(Value::as_str);
        head(finding) == self.head
            && self.line.is_none_or(|line| sites.iter().any(|site| site["line"] == line))
            && texts.chain(each(sites, "label")).any(|text| text.contains(self.words))
    }
}

fn head(finding: &Value) -> String {
    format!("{}[{}]", finding["severity"].as_str().unwrap(), finding["kind"].as_str().unwrap())
}

fn expectations(text: &str) -> Vec<Expectation<'_>> {
    let mut all = Vec::new();
    for (index, line) in text.lines().enumerate() {
        let mut parts = line.split("#~");
        let line = parts.next().filter(|step| !step.trim().is_empty()).map(|_| index + 1);
        for (head, words) in parts.map(|part| part.split_once(':').unwrap_or((part, ""))) {
            all.push(Expectation { line, head: head.trim(), words: words.trim() });
        }
    }
    all
}

fn traces(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    let below = |path: PathBuf| if path.is_dir() { traces(&path) } else { vec![path] };
    paths
        .into_iter()
        .flat_map(below)
        .filter(|path| path.to_string_lossy().ends_with(".trace.txt"))
        .collect()
}

/// Lets `judge` list the faults of each sample, and fails with all of them.
fn judge_all(judge: impl Fn(&Scratch, &str) -> Vec<String>) {
    let paths = traces(sample("traces").as_ref());
    assert!(!paths.is_empty());
    let scratch = Scratch::new();
    let faults_of = |path: &PathBuf| {
        let path = path.to_str().unwrap();
        judge(&scratch, path)
            .into_iter()
            .map(|fault| format!("{path}: {fault}\n"))
            .collect::<String>()
    };
    let faults: String = paths.iter().map(faults_of).collect();
    assert!(faults.is_empty(), "\n{faults}");
}

#[test]
fn every_sample_meets_its_expectations() {
    judge_all(|scratch, path| {
        let text = fs::read_to_string(path).unwrap();
        let options = text.lines().find_map(|line| line.strip_prefix("#@ options:"));
        let options = Vec::from_iter(options.unwrap_or_default().split_whitespace());
        let ran = scratch.run(&[&["--format", "json", path], &options[..]].concat());
        let report = ran.json();
        let mut faults = Vec::new();

        let stated =
            text.lines().find_map(|line| line.trim().strip_prefix("#@ exit:")?.trim().parse().ok());
        let wanted = stated.or(path.ends_with(".fixed.trace.txt").then_some(0));
        if ran.status != wanted {
            faults.push(format!(
                "exit {:?}, not {wanted:?}; {}",
                ran.status, report["inputs"][0]["incomplete"]
            ));
        }
        if wanted == Some(1) && !Path::new(&path.replace(".trace.txt", ".fixed.trace.txt")).exists()
        {
            faults.push("it has no repaired twin".into());
        }
        let mut unclaimed = Vec::from_iter(findings(&report));
        for expectation in expectations(&text) {
            match unclaimed.iter().position(|finding| expectation.is_met_by(finding)) {
                Some(index) => _ = unclaimed.remove(index),
                None => faults.push(format!(
                    "no {}: {} at {:?}",
                    expectation.head, expectation.words, expectation.line
                )),
            }
        }
        faults.extend(
            unclaimed
                .iter()
                .map(|finding| format!("unexpected {}: {}", head(finding), finding["message"])),
        );
        faults
    });
}

#[test]
fn the_plain_detector_and_a_dump_give_the_same_findings() {
    judge_all(|scratch, path| {
        let summary = |arguments: &[&str]| {
            let ran = scratch.run(&[&["--format", "json"], arguments].concat());
            (ran.status, findings(&ran.json()).iter().map(head).collect::<Vec<_>>())
        };
        scratch.run(&["dump", path, "-o", "dumped"]).exits(0);
        let wanted = summary(&[path]);
        let others = [("--plain", summary(&["--plain", path])), ("its dump", summary(&["dumped"]))];
        let differing = others.into_iter().filter(|(_, got)| *got != wanted);
        differing.map(|(how, got)| format!("{how} gives {got:?}, not {wanted:?}")).collect()
    });
}

#[test]
fn a_witness_shows_its_prediction_happen() {
    judge_all(|scratch, path| {
        let report = scratch.run(&["--format", "json", "--witness", "witness", path]).json();
        let Some(predicted) = findings(&report).iter().find(|it| !it["witness"].is_null()) else {
            return vec![];
        };
        let replayed = scratch.run(&["--format", "json", "witness"]).json();
        // What shows is the flaw itself, or the hang that it leads to.
        let shows =
            |it: &Value| it["kind"] == predicted["kind"] || it["kind"] == "wait-never-fires";
        let happens = findings(&replayed).iter().any(|it| it["severity"] == "error" && shows(it));
        Vec::from_iter(
            (!happens)
                .then(|| format!("its witness gives {:?}", each(findings(&replayed), "message"))),
        )
    });
}

/// The steps in a table's row of `docs/rules.md`, and what the row says of them.
fn example_in(row: &str) -> Option<(String, &str)> {
    let (_case, rest) = row.split_once(" | ")?;
    let (example, result) = rest.split_once(" | ")?;
    let steps = example.strip_prefix('`')?.strip_suffix('`')?;
    steps.contains(' ').then(|| (steps.replace("; ", "\n"), result))
}

#[test]
fn each_example_of_the_rules_gives_the_findings_that_it_names() {
    let page = include_str!("../../docs/rules.md");
    let mut blocks = page.split("```text\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let declarations = blocks.next().unwrap();
    let rows = page.lines().filter_map(example_in);
    let scratch = Scratch::new();
    for (steps, said) in blocks.map(|block| (block.to_owned(), block)).chain(rows) {
        scratch.write("example", format!("{declarations}{steps}"));
        let report = scratch.run(&["--format", "json", "example"]).json();
        assert!(report["inputs"][0]["error"].is_null(), "{steps}");
        let heads = Vec::from_iter(findings(&report).iter().map(head));
        let named = said.matches("error[").count() + said.matches("warning[").count();
        assert_eq!(heads.len(), named, "{steps}");
        assert!(heads.iter().all(|it| said.contains(it.as_str())), "{heads:?} from {steps}");
    }
}
