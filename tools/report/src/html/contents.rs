//! The summary at the top of a page with several inputs, and the anchors that it links to.

use std::collections::{BTreeMap, HashMap};

use askama::Template;
use trace_check::{Outcome, Report, Verdict};

use super::markup::{Markup, shown};
use crate::text;
use crate::words::{self, counted};

const MOST_ROWS: usize = 2000;
/// An anchor keeps so many characters from the end of its input's title.
const LONGEST_ANCHOR: usize = 120;

#[derive(Template)]
#[template(path = "contents.html")]
struct Contents {
    totals: String,
    /// The folder that all inputs lie below.
    prefix: String,
    lists: Vec<List>,
    rest: Option<String>,
}

struct List {
    /// Its caption, if it is closed at first.
    folded: Option<String>,
    rows: Vec<Row>,
}

struct Row {
    tag: Markup,
    anchor: String,
    title: String,
    findings: String,
}

/// Gives names that depend on what is named, so that a link outlives its page.
#[derive(Default)]
pub struct Anchors(HashMap<String, usize>);

impl Anchors {
    pub fn add(&mut self, name: &str) -> String {
        let safe = |it: char| if it.is_ascii_alphanumeric() || it == '_' { it } else { '-' };
        let name = String::from_iter(name.chars().map(safe));
        let name = &name[name.len().saturating_sub(LONGEST_ANCHOR)..];
        let uses = self.0.entry(name.into()).or_default();
        *uses += 1;
        if *uses == 1 { name.into() } else { format!("{name}.{uses}") }
    }

    /// One for each input of `report`.
    pub fn of_inputs(&mut self, report: &Report) -> Vec<String> {
        report
            .inputs
            .iter()
            .map(|input| self.add(&format!("input-{}", words::title(input))))
            .collect()
    }
}

pub fn render(report: &Report, order: &[usize], anchors: &[String]) -> Markup {
    let titles = Vec::from_iter(report.inputs.iter().map(words::title));
    let folders = titles[0].match_indices('/').map(|(end, _)| &titles[0][..=end]);
    let prefix = folders.rev().find(|it| titles.iter().all(|title| title.starts_with(it)));
    let prefix = prefix.unwrap_or_default();
    let row = |&index: &usize| Row {
        tag: super::tag(report.inputs[index].verdict()),
        anchor: anchors[index].clone(),
        title: shown(&titles[index][prefix.len()..]),
        findings: findings(&report.inputs[index]),
    };
    let is_quiet = |&&index: &&usize| {
        let input = &report.inputs[index];
        input.verdict() == Verdict::Clean && text::open_findings(input).is_empty()
    };
    let (quiet, others): (Vec<_>, Vec<_>) = order.iter().take(MOST_ROWS).partition(is_quiet);
    let folded = Some(format!("{} with nothing to report", counted(quiet.len() as u64, "input")));
    let lists = [(None, others), (folded, quiet)].into_iter().filter(|(_, rows)| !rows.is_empty());
    let rest = order.len().saturating_sub(MOST_ROWS) as u64;
    Markup::of(&Contents {
        totals: text::totals(report),
        prefix: shown(prefix),
        lists: lists
            .map(|(folded, rows)| List { folded, rows: rows.into_iter().map(row).collect() })
            .collect(),
        rest: (rest > 0).then(|| counted(rest, "more input")),
    })
}

/// Such as `2 errors, 1 warning: write-after-read ×2, uninit-read`.
fn findings(input: &Outcome) -> String {
    let mut kinds = BTreeMap::new();
    for reported in input.findings.iter().filter(|it| it.accepted.is_none()) {
        *kinds.entry(reported.finding.kind).or_insert(0) += 1;
    }
    let kinds = Vec::from_iter(kinds.into_iter().map(|(kind, count)| match count {
        1 => kind.name().into(),
        _ => format!("{} ×{count}", kind.name()),
    }));
    match kinds.is_empty() {
        true => String::new(),
        false => format!("{}: {}", text::open_findings(input).join(", "), kinds.join(", ")),
    }
}
