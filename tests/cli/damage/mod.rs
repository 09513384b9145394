//! Damage is never a panic, a false finding or `clean`, and never leaves half a file in place of a
//! good one.

mod chunks;
mod cuts;
#[cfg(unix)]
mod writers;

use std::collections::BTreeSet;
use std::num::NonZeroUsize;

use trace_analyzer::Kind;
use trace_check::{Options, Progress, Verdict};

use crate::support::Scratch;

/// What a check of some bytes comes to.
#[derive(Debug, PartialEq)]
struct Judgement {
    verdict: Verdict,
    errors: BTreeSet<Kind>,
}

/// Checks in this process, because there are thousands of cases.
fn judge(scratch: &Scratch, name: &str, bytes: &[u8]) -> Judgement {
    let mut options = Options::default();
    options.jobs = Some(NonZeroUsize::MIN);
    let report = trace_check::check(
        &[scratch.write(name, bytes).path(name)],
        &options,
        &Progress::default(),
    );
    let input = &report.inputs[0];
    assert!(input.error.as_ref().is_none_or(|error| !error.contains("itself failed")), "a panic");
    let errors = input.findings.iter().filter(|it| it.fails()).map(|it| it.finding.kind).collect();
    Judgement { verdict: input.verdict(), errors }
}

impl Judgement {
    /// Whether this, the judgement of a damaged input, is not clean and holds no error that `whole`
    /// lacks.
    fn is_sound_for(&self, whole: &Self) -> bool {
        self.verdict != Verdict::Clean && self.errors.is_subset(&whole.errors)
    }
}
