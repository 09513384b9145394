//! Fits the findings of a Triton kernel to what its author can change.

use trace_analyzer::{Finding, Kind};

use crate::{Levels, Outcome, Reported};

/// A file with no metadata shows only that its source is Python. A whole program's Python is
/// likelier to be Numba's, whose authors pick their lanes.
fn is_of_triton(outcome: &Outcome) -> bool {
    let sites = outcome.findings.iter().flat_map(|it| &it.finding.sites);
    let mut frames = sites.flat_map(|mention| &mention.site.source);
    has_triton_config(outcome)
        || outcome.launches.is_none() && frames.any(|frame| frame.file.ends_with(".py"))
}

fn has_triton_config(outcome: &Outcome) -> bool {
    outcome.config.as_ref().is_some_and(|it| it.contains("num_warps="))
}

/// Takes out the warnings about copies of one value, unless their kind has been named.
///
/// Triton, and not the author, picks the lanes that store to a word of shared memory, and those
/// that share a word hold copies of one element. Its reductions round these differently.
pub(crate) fn drop_copies(outcome: &mut Outcome, levels: &Levels) {
    if !is_of_triton(outcome) {
        return;
    }
    let mut drop = |kind, is_copy: fn(&Finding) -> bool| {
        let is_dropped = |Reported { finding, .. }: &mut Reported| {
            finding.kind == kind && !levels.names(kind) && is_copy(finding)
        };
        outcome.findings.extract_if(.., is_dropped).count() as u64
    };
    let rounded = drop(Kind::RoundingRace, |_| true);
    if drop(Kind::WriteAfterWrite, |finding| finding.has_unknown_values) > 0 {
        let what = "whether Triton's copies of an unknown value are equal \
                    (`--warn write-after-write` shows where)";
        outcome.header.unchecked.push(what.into());
    }
    outcome.rounding_races += rounded;
}
