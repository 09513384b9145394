//! Replays traces with vector clocks and finds races and protocol faults.

mod finding;

pub use finding::{Analysis, Bytes, Coverage, Finding, Grade, Kind, Mention, Severity, Witness};

use std::sync::atomic::AtomicU64;

use trace_formats::{Sink, Source};

/// How to run an analysis. No option changes a verdict.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Options<'a> {
    /// How many groups to replay at once; 0 and 1 both mean one.
    pub jobs: usize,
    /// A counter to which replayed events are added as the work goes on.
    pub progress: Option<&'a AtomicU64>,
    /// Check accesses with the plain per-byte detector, which is slow and judges the fast one.
    pub plain: bool,
}

/// Replays every group of a trace.
pub fn analyze(_source: &dyn Source, _options: &Options) -> Analysis {
    Analysis { incomplete: vec!["replay is not implemented".into()], ..Analysis::default() }
}

/// Writes the schedule behind a finding of `source` as one group, whose replay shows it happen.
pub fn write_witness(_source: &dyn Source, _finding: &Finding, _sink: &mut dyn Sink) -> std::io::Result<()> {
    Err(std::io::Error::other("the finding has no witness"))
}

/// Adds `new` to the findings of one program, keeping the surest report of each flaw, errors first.
pub fn merge(findings: &mut Vec<Finding>, new: impl IntoIterator<Item = Finding>) {
    for finding in new {
        match findings.iter_mut().find(|known| known.is_same_flaw(&finding)) {
            Some(known) if (finding.severity, finding.grade) < (known.severity, known.grade) => {
                *known = finding
            }
            Some(_) => {}
            None => findings.push(finding),
        }
    }
    findings.sort_by_key(|finding| finding.severity);
}
