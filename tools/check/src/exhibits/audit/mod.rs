//! The handshake audit of one input: a verdict for each object, and who waits for whom.
//!
//! The counts come from one more run under the first schedule, and the verdicts from the findings
//! of the whole check. Other paths are run here only, since their inputs are invented: what they
//! show is latent, and never a finding.

mod blame;
mod judge;
mod waits;

use trace_analyzer::{Finding, Handshake, Severity};
use trace_collector::{Input, Kernel, Schedule};
use trace_formats::{ObjectKind, Source, Unreached};

pub use self::judge::{Judgement, Safety};
pub use self::waits::Wait;
use crate::evidence::{record, require_rerun};
use crate::quotes::Quotes;
use crate::{Error, Options, Outcome, trace_again};

/// What an engineer would otherwise work out by reading.
#[derive(Debug)]
#[non_exhaustive]
pub struct Audit {
    /// One for each object that was used, and then for each that only unreached code names.
    pub entries: Vec<Entry>,
    /// The edges of the wait-for graph.
    pub waits: Vec<Wait>,
    /// The inputs under which other paths were followed.
    pub other_paths: Vec<String>,
}

/// One object, with those that are used alike.
#[derive(Debug)]
#[non_exhaustive]
pub struct Entry {
    /// The object's name.
    pub name: String,
    /// What the run did to it, if anything.
    pub handshake: Option<Handshake>,
    /// Its instructions that ran on no path.
    pub unreached: Vec<Unreached>,
    /// No finding says that a post or a get can come before an initialisation.
    pub init_precedes_use: bool,
    /// Its verdict.
    pub judgement: Judgement,
}

/// A run under other inputs.
struct OtherRun {
    condition: String,
    findings: Vec<Finding>,
    handshakes: Vec<Handshake>,
    /// Nothing is taken as reached by a run that was not followed to its end.
    unreached: Option<Vec<Unreached>>,
}

impl OtherRun {
    /// The first error that counts against an object.
    fn flaw_of(&self, handshake: &Handshake) -> Option<&Finding> {
        let mut errors = self.findings.iter().filter(|it| it.severity == Severity::Error);
        errors.find(|finding| blame::is_blamed(handshake, finding, &self.handshakes))
    }

    /// A host would have changed the arguments of the buffer's other end too.
    fn upsets_a_buffer(&self) -> bool {
        let is_buffer = |it: &&Handshake| matches!(it.kind, ObjectKind::CircularBuffer { .. });
        self.handshakes.iter().filter(is_buffer).any(|buffer| self.flaw_of(buffer).is_some())
    }
}

impl Audit {
    /// Reads or runs a checked input again.
    pub fn of(input: &Outcome, options: &Options) -> Result<Self, Error> {
        require_rerun(input)?;
        let chosen = options.with_launch(&input.choice);
        let mut handshakes = handshakes_of(&*trace_again(&input.path, &chosen)?)?;
        // A use is tied to a finding by its site, so both must quote the same lines.
        let mut quotes = Quotes::new(&input.path, options);
        for used in handshakes.iter_mut().flat_map(|handshake| &mut handshake.uses) {
            quotes.fill(&mut used.site);
        }
        let others = match input.simulated.then(|| chosen.open(&input.path, 1)).transpose()? {
            Some(Input::Kernel(kernel)) => other_runs(&kernel, options)?,
            _ => Vec::new(),
        };
        let mut unreached = input.header.unreached.clone().unwrap_or_default();
        for there in others.iter().filter_map(|run| run.unreached.as_ref()) {
            unreached.retain(|site| there.contains(site));
        }
        Ok(Self {
            waits: waits::of(&handshakes),
            entries: judge::entries(input, &handshakes, &unreached, &others),
            other_paths: others.into_iter().map(|run| run.condition).collect(),
        })
    }

    /// How many objects have a verdict.
    pub fn total(&self, safety: Safety) -> usize {
        let entries = self.entries.iter().filter(|entry| entry.judgement.safety == safety);
        entries.map(|entry| 1 + entry.handshake.as_ref().map_or(0, |it| it.alike.len())).sum()
    }
}

fn handshakes_of(trace: &dyn Source) -> Result<Vec<Handshake>, Error> {
    trace_analyzer::audit(trace).map_err(|error| Error::new(error.to_string()))
}

fn other_runs(kernel: &Kernel, options: &Options) -> Result<Vec<OtherRun>, Error> {
    let follow = |path: trace_collector::OtherPath| {
        let (trace, _) = record(&path.kernel, &[0], &options.run(Schedule::default()))?;
        let analysis = trace_analyzer::analyze(&*trace, &trace_analyzer::Options::default());
        Ok(OtherRun {
            condition: path.condition,
            handshakes: handshakes_of(&*trace)?,
            unreached: trace.header().unreached.clone().filter(|_| analysis.gaps.is_empty()),
            findings: analysis.findings,
        })
    };
    let runs = kernel.other_paths().into_iter().map(follow);
    runs.filter(|run| !run.as_ref().is_ok_and(OtherRun::upsets_a_buffer)).collect()
}
