//! Replays traces with vector clocks and finds races and protocol faults.
//!
//! It does no I/O of its own and names no vendor's instruction: events in, findings out.
//!
//! ```
//! use trace_analyzer::{Kind, Options, analyze};
//!
//! let text = include_str!("../../samples/traces/write-after-read/example.trace.txt");
//! let trace = trace_formats::text::parse(text)?;
//! let analysis = analyze(&trace, &Options::default());
//! assert_eq!(analysis.findings[0].kind, Kind::WriteAfterRead);
//! # Ok::<(), trace_formats::ReadError>(())
//! ```

mod audit;
mod clocks;
mod conclusions;
mod cursor;
mod draft;
mod finding;
mod fix;
mod gap;
mod group;
mod kind;
mod loss;
mod objects;
#[doc(hidden)]
pub mod parallel;
mod races;
mod replay;
mod role;
pub mod stalls;
pub mod timeline;
mod when;
mod witness;

use std::io;
use std::sync::atomic::AtomicU64;

#[doc(hidden)]
pub use audit::{Action, CoreOrder, Direction};
pub use audit::{Handshake, Use, audit};
pub use finding::{
    Analysis, Bytes, Coverage, Finding, Grade, Mention, RacingPair, Severity, Witness,
};
pub use fix::{Edit, Fix, Primitive, Quantity};
pub use gap::{Abandonment, Gap};
pub use kind::Kind;
pub use role::Role;
use trace_formats::{Header, Sink, Source};
pub use when::When;

/// How many reasons for an incomplete verdict are kept.
const MOST_REASONS: usize = 16;

/// How to run an analysis. No option changes a verdict.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Options<'a> {
    /// How many groups to replay at once; 0 and 1 both mean one.
    pub jobs: usize,
    /// A counter to which replayed events are added as the work goes on.
    pub progress: Option<&'a AtomicU64>,
    /// Use the plain per-byte detector and no short cut, which is slow and judges the fast path.
    pub plain: bool,
    /// Start with the screen, which only long runs get otherwise, so that short tests can judge it.
    #[doc(hidden)]
    pub screen_first: bool,
}

/// Replays every group of a trace.
pub fn analyze(source: &dyn Source, options: &Options) -> Analysis {
    let mut all = Analysis { gaps: header_gaps(source.header()), ..Analysis::default() };
    all.damage.extend(source.damage().iter().map(ToString::to_string));
    if source.header().knows.synchronisation {
        let groups = (0..source.group_count()).collect();
        let analyze = |index| group::analyze(source, index, *options);
        parallel::for_each_in_order(groups, options.jobs, analyze, |group| all.absorb(group));
    }
    if let Some(repair) = &source.header().vocabulary.host_repair {
        for finding in &mut all.findings {
            finding.set_fix(fix::Advice::OnHost(repair.clone()));
            // Its agents are whole operations, which have no rounds.
            finding.sites.iter_mut().for_each(|mention| mention.when = None);
        }
    }
    if !all.damage.is_empty() {
        all.gaps.insert(0, Gap::Damaged);
    } else if source.group_count() == 0 {
        all.gaps.push(Gap::NoGroup);
    }
    all.incomplete = all.gaps.iter().map(Gap::to_string).collect();
    all
}

/// Writes the schedule behind a finding of `source` as one group, whose replay shows it happen.
pub fn write_witness(
    source: &dyn Source,
    finding: &Finding,
    sink: &mut dyn Sink,
) -> io::Result<()> {
    let witness =
        finding.witness.as_ref().ok_or_else(|| io::Error::other("the finding has no witness"))?;
    witness::write(source, finding.group, witness, sink)
}

/// Adds `new` to the findings of one program, keeping the surest report of each flaw, errors first.
pub fn merge(findings: &mut Vec<Finding>, new: impl IntoIterator<Item = Finding>) {
    for mut finding in new {
        let Some(known) = findings.iter_mut().find(|known| known.is_same_flaw(&finding)) else {
            findings.push(finding);
            continue;
        };
        if (finding.severity, finding.grade) < (known.severity, known.grade) {
            std::mem::swap(known, &mut finding);
        }
        finding.identities.iter().for_each(|&identity| known.also_known_as(identity));
        known.overflowed |= finding.overflowed;
        known.add_pairs(finding.pairs);
        if let (Some(known), Some(bytes)) = (&mut known.bytes, finding.bytes)
            && known.memory == bytes.memory
        {
            bytes.ranges.into_iter().for_each(|range| finding::add_range(&mut known.ranges, range));
        }
    }
    findings.sort_by_key(|finding| finding.severity);
}

impl Analysis {
    fn absorb(&mut self, group: Self) {
        merge(&mut self.findings, group.findings);
        add_reasons(&mut self.gaps, group.gaps);
        add_reasons(&mut self.damage, group.damage);
        self.coverage.events += group.coverage.events;
        self.coverage.lane_accesses += group.coverage.lane_accesses;
        self.coverage.global_accesses += group.coverage.global_accesses;
        self.coverage.groups += group.coverage.groups;
    }
}

/// Adds those that are new in their words, up to the limit.
fn add_reasons<T: ToString>(all: &mut Vec<T>, new: Vec<T>) {
    for reason in new {
        let sentence = reason.to_string();
        if all.len() < MOST_REASONS && all.iter().all(|known| known.to_string() != sentence) {
            all.push(reason);
        }
    }
}

/// What the trace itself says that it lacks.
fn header_gaps(header: &Header) -> Vec<Gap> {
    let mut gaps: Vec<_> = header.gaps.iter().cloned().map(Gap::Declared).collect();
    if header.knows.synchronisation {
        gaps.extend((!header.knows.accesses).then_some(Gap::NoAccesses));
        gaps.extend((!header.knows.completions).then_some(Gap::NoCompletions));
    } else {
        gaps.push(Gap::NoSynchronisation);
    }
    gaps
}
