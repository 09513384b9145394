//! Which kinds of finding fail a run.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde::Deserialize;
use trace_analyzer::{Kind, Severity};
use trace_collector::wording::unknown;

use crate::{Outcome, Reported};

const WARNINGS: &str = "warnings";

/// What the user wants done with some findings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Level {
    /// List them as accepted.
    Allow,
    /// Make them warnings.
    Warn,
    /// Make them errors.
    Deny,
}

/// The findings that a [`Level`] applies to. It parses from a kind's name or `warnings`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
#[non_exhaustive]
pub enum Selector {
    /// Those of one kind.
    Kind(Kind),
    /// The warnings whose kind has no level of its own.
    Warnings,
}

/// The kind with this name. The error names the nearest.
pub fn parse_kind(name: &str) -> Result<Kind, String> {
    let found = Kind::ALL.iter().copied().find(|kind| kind.name() == name);
    found.ok_or_else(|| unknown("kind", name, Kind::ALL.iter().map(|kind| kind.name())))
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let names = Kind::ALL.iter().map(|kind| kind.name()).chain([WARNINGS]);
        match name {
            WARNINGS => Ok(Self::Warnings),
            _ => parse_kind(name).map(Self::Kind).map_err(|_| unknown("kind", name, names)),
        }
    }
}

impl TryFrom<String> for Selector {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        name.parse()
    }
}

/// Makes a warning of each error with at least this slack.
pub(crate) fn soften_by_slack(findings: &mut [Reported], least: u64) {
    for finding in findings.iter_mut().map(|reported| &mut reported.finding) {
        if finding.slack.is_some_and(|slack| u64::try_from(slack).is_ok_and(|it| it >= least)) {
            finding.severity = Severity::Warning;
        }
    }
}

/// The levels that the user has set.
#[derive(Clone, Debug, Default)]
pub struct Levels(BTreeMap<Selector, Level>);

impl Levels {
    /// Sets the level of each selector, in place of any earlier one.
    pub fn set(&mut self, level: Level, selectors: &[Selector]) {
        self.0.extend(selectors.iter().map(|&selector| (selector, level)));
    }

    /// Takes out the findings of a kind that is off and has not been named, and says so.
    pub(crate) fn drop_unnamed(&self, outcome: &mut Outcome) {
        let is_off = |kind: &&Kind| {
            kind.is_off_by_default() && !self.0.contains_key(&Selector::Kind(**kind))
        };
        for &kind in Kind::ALL.iter().filter(is_off) {
            let before = outcome.findings.len();
            outcome.findings.retain(|reported| reported.finding.kind != kind);
            if outcome.findings.len() < before {
                outcome
                    .header
                    .unchecked
                    .push(format!("what `--warn {}` would report", kind.name()));
            }
        }
    }

    /// Whether the user has given `kind` itself a level.
    pub(crate) fn names(&self, kind: Kind) -> bool {
        self.0.contains_key(&Selector::Kind(kind))
    }

    pub(crate) fn apply(&self, findings: &mut [Reported]) {
        for Reported { finding, accepted, settled_by, .. } in findings.iter_mut() {
            let of_warnings =
                self.0.get(&Selector::Warnings).filter(|_| finding.severity == Severity::Warning);
            match self.0.get(&Selector::Kind(finding.kind)).or(of_warnings) {
                Some(Level::Allow) => *accepted = Some("allowed by a setting".into()),
                Some(Level::Warn) => {
                    finding.severity = Severity::Warning;
                    // However the guess were settled, this would not fail the run.
                    *settled_by = None;
                }
                Some(Level::Deny) => finding.severity = Severity::Error,
                None => {}
            }
        }
        // What has no slack, or the least, is the likeliest to go wrong.
        findings.sort_by_key(|reported| (reported.finding.severity, reported.finding.slack));
    }
}
