//! Replays traces with vector clocks and finds races and protocol faults.
//!
//! It does no I/O of its own and names no vendor's instruction: events in, findings out.
//!
//! ```
//! use trace_analyzer::{Kind, Options, analyze};
//!
//! let trace = trace_formats::text::parse(include_str!("../../samples/traces/write-after-read/example.trace.txt"))?;
//! let analysis = analyze(&trace, &Options::default());
//! assert_eq!(analysis.findings[0].kind, Kind::WriteAfterRead);
//! # Ok::<(), trace_formats::ReadError>(())
//! ```

mod audit;
mod cursor;
mod draft;
mod finding;
mod group;
mod objects;
mod order;
mod races;
mod replay;
pub mod stalls;
pub mod timeline;
mod verdicts;
mod witness;

use std::io;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

pub use audit::{Handshake, Use, audit};
pub use finding::{Analysis, Bytes, Coverage, Finding, Grade, Kind, Mention, Severity, Witness};
use trace_formats::{Header, Sink, Source};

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
}

/// Replays every group of a trace.
pub fn analyze(source: &dyn Source, options: &Options) -> Analysis {
    let mut all = Analysis { incomplete: header_gaps(source.header()), ..Analysis::default() };
    all.damage.extend(source.damage().iter().map(ToString::to_string));
    if source.header().knows.synchronisation {
        for_each_group(source, options, |group| all.absorb(group));
    }
    if !all.damage.is_empty() {
        all.incomplete
            .insert(0, "the trace is damaged, and only its intact part was checked".into());
    } else if source.group_count() == 0 {
        all.incomplete.push("the trace holds no group".into());
    }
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
        for (all, new) in
            [(&mut self.incomplete, group.incomplete), (&mut self.damage, group.damage)]
        {
            for reason in new {
                if all.len() < MOST_REASONS && !all.contains(&reason) {
                    all.push(reason);
                }
            }
        }
        self.coverage.events += group.coverage.events;
        self.coverage.lane_accesses += group.coverage.lane_accesses;
        self.coverage.groups += group.coverage.groups;
    }
}

/// What the trace itself says that it lacks.
fn header_gaps(header: &Header) -> Vec<String> {
    let knows = header.knows;
    let gaps = [
        (!knows.synchronisation, "the trace records no synchronisation, so nothing can be checked"),
        (
            knows.synchronisation && !knows.accesses,
            "the trace does not record every access, so races may be missed",
        ),
        (
            knows.synchronisation && !knows.completions,
            "the trace does not show when queued accesses complete, so they are taken as complete at issue",
        ),
    ];
    let gaps =
        gaps.into_iter().filter(|(applies, _)| *applies).map(|(_, reason)| reason.to_owned());
    header.gaps.iter().cloned().chain(gaps).collect()
}

/// Analyses the groups on up to `options.jobs` threads, and passes on the results in the trace's
/// order.
fn for_each_group(source: &dyn Source, options: &Options, mut take: impl FnMut(Analysis)) {
    let groups = source.group_count();
    let next = AtomicUsize::new(0);
    if options.jobs.min(groups) <= 1 {
        return (0..groups).for_each(|index| take(group::analyze(source, index, *options)));
    }
    let (sender, results) = crossbeam::channel::unbounded();
    std::thread::scope(|scope| {
        for sender in std::iter::repeat_n(sender, options.jobs.min(groups)) {
            let indices = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
                .take_while(move |&index| index < groups);
            scope.spawn(move || {
                indices.into_iter().try_for_each(|index| {
                    sender.send((index, group::analyze(source, index, *options))).ok()
                })
            });
        }
        let mut early = std::collections::BTreeMap::new();
        let mut due = 0;
        for (index, analysis) in results {
            early.insert(index, analysis);
            while let Some(analysis) = early.remove(&due) {
                take(analysis);
                due += 1;
            }
        }
    });
}
