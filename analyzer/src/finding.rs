//! What the analyzer reports. A finding is plain data, which every output format renders.

use std::ops::Range;
use std::sync::Arc;

use trace_formats::{AgentId, Site, SiteId};

use crate::{Fix, Gap, Kind, Role, When};

/// How many pairs of sites one finding lists.
pub(crate) const MOST_PAIRS: usize = 4096;

/// One flaw, with everything needed to show it and to fix it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// Which rule it breaks.
    pub kind: Kind,
    /// Whether it fails the run.
    pub severity: Severity,
    /// How sure it is.
    pub grade: Grade,
    /// One sentence that says what goes wrong.
    pub message: String,
    /// What to change, and where: [`Self::fix`] in words.
    pub help: String,
    /// The repair.
    pub fix: Fix,
    /// Further facts, a line each. Lines that form a table are padded to line up.
    pub notes: Vec<String>,
    /// The sites involved. The first is where a report should point.
    pub sites: Vec<Mention>,
    /// Names the flaw. It survives moved lines and renamed registers, and is the same in every
    /// group and schedule that shows the flaw. Flaws in code that looks alike may share one.
    pub fingerprint: String,
    /// The index of the first group that shows it.
    pub group: usize,
    /// That group's name.
    pub group_name: String,
    /// How often it occurred: for a race, the pairs of accesses.
    pub count: u64,
    /// The memory at fault, if any.
    pub bytes: Option<Bytes>,
    /// For a prediction, a schedule of the recorded events that shows it.
    pub witness: Option<Witness>,
    /// For a race or a missing proxy fence, every pair of instructions that it stands for.
    pub pairs: Vec<RacingPair>,
    /// A limit was reached, so it stands for flaws or pairs that it does not list. To accept it
    /// would hide them.
    pub overflowed: bool,
    /// It is a race of one store to a group's own memory with itself, and the trace does not show
    /// whether the values are equal.
    #[doc(hidden)]
    pub has_unknown_values: bool,
    /// For a finding that is named by its context, the kind that its accesses or operations alone
    /// give. The fingerprint hashes that kind, and baselines may hold it.
    pub former_kind: Option<Kind>,
    /// For an operation that is not waited for: the modelled cycles by which it is complete before
    /// the access that conflicts with it. Below 0 it is not. Only a check of an AMD kernel gives
    /// it.
    pub slack: Option<i64>,
    /// For such a race, how many synchronisations lie between the operation and its deadline.
    pub(crate) distance: Option<u32>,
    /// Two findings of one program are the same flaw when they share one of these.
    pub(crate) identities: Vec<u64>,
}

impl Finding {
    /// Whether `other`, from another group or schedule of the same program, is this flaw again.
    pub fn is_same_flaw(&self, other: &Self) -> bool {
        self.former_kind.unwrap_or(self.kind) == other.former_kind.unwrap_or(other.kind)
            && self.identities.iter().any(|identity| other.identities.contains(identity))
    }

    pub(crate) fn also_known_as(&mut self, identity: u64) {
        const MOST_IDENTITIES: usize = 128;
        if self.identities.len() < MOST_IDENTITIES && !self.identities.contains(&identity) {
            self.identities.push(identity);
        }
    }

    pub(crate) fn add_pairs(&mut self, pairs: Vec<RacingPair>) {
        self.pairs.extend(pairs);
        self.pairs
            .sort_by_key(|pair| (pair.first.position(), pair.second.position(), pair.identity));
        self.pairs.dedup_by_key(|pair| pair.identity);
        self.overflowed |= self.pairs.len() > MOST_PAIRS;
        self.pairs.truncate(MOST_PAIRS);
    }

    pub(crate) fn set_fix(&mut self, advice: crate::fix::Advice) {
        self.fix = Fix { advice, site: self.sites[0].site.clone() };
        self.help = self.fix.to_string();
    }

    /// Makes it a warning of a milder kind. It keeps its fingerprint.
    pub(crate) fn soften(&mut self, kind: Kind, reason: &str) {
        self.former_kind.get_or_insert(self.kind);
        self.kind = kind;
        self.severity = Severity::Warning;
        self.notes.push(reason.into());
    }

    pub(crate) fn set_grade(&mut self, grade: Grade) {
        self.grade = grade;
        if grade == Grade::Suspected {
            self.severity = Severity::Warning;
        }
    }
}

/// Two instructions whose accesses race. Their order says nothing of the race: it is that of their
/// positions in the program, and so the same in every schedule.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RacingPair {
    /// One of them.
    pub first: Arc<Site>,
    /// The other, which may be the same instruction.
    pub second: Arc<Site>,
    pub(crate) identity: u64,
}

impl RacingPair {
    /// Each site comes with its [key](crate::draft::Names::key).
    pub(crate) fn new(mut sides: [(u64, Arc<Site>); 2]) -> Self {
        sides.sort_by_key(|(key, site)| {
            (site.position(), site.source.first().map(|it| it.line), *key)
        });
        let [(first_key, first), (second_key, second)] = sides;
        Self { first, second, identity: first_key.rotate_left(1) ^ second_key }
    }
}

/// Whether a finding fails the run. Errors sort first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Severity {
    /// It does.
    Error,
    /// It does not, unless the user asks for that.
    Warning,
}

impl Severity {
    /// The name that reports use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warning => "warning",
        }
    }
}

/// How sure a finding is. The surest sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Grade {
    /// It happened in this run.
    Observed,
    /// It is proved for another schedule.
    Possible,
    /// It is neither proved nor ruled out. Such a finding is a warning.
    Suspected,
}

impl Grade {
    /// The name that reports use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Observed => "observed",
            Self::Possible => "possible",
            Self::Suspected => "suspected",
        }
    }
}

/// One site in a finding.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mention {
    /// The name of [`Self::part`]: `read`, `write`, `barrier`, `wait`, `post`, `init`, ...
    pub role: &'static str,
    /// Its part in the flaw.
    pub part: Role,
    /// Who is there.
    pub agent: AgentId,
    /// That agent's name.
    pub agent_name: String,
    /// How many events with an object the agent's stream holds before this point.
    pub position: u32,
    /// The instruction and its source.
    pub site: Site,
    /// What happens there, to print under the instruction.
    pub label: String,
    /// Which execution of the instruction it is, if it is one.
    pub when: Option<When>,
    pub(crate) site_id: SiteId,
    /// At least this many accesses lie between the operation before it and it.
    pub(crate) offset: u32,
}

/// The bytes that a finding is about.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Bytes {
    /// The memory's name.
    pub memory: String,
    /// Sorted, disjoint ranges of addresses.
    pub ranges: Vec<Range<u64>>,
    /// Each range in words, if the memory's addresses are not bytes.
    #[doc(hidden)]
    pub described: Vec<String>,
    /// The memory is a buffer of global memory.
    #[doc(hidden)]
    pub is_global: bool,
}

impl Bytes {
    pub(crate) fn new(memory: &str, ranges: Vec<Range<u64>>) -> Self {
        Self { memory: memory.into(), ranges, described: Vec::new(), is_global: false }
    }

    pub(crate) fn of_buffer(buffer: &str, ranges: Vec<Range<u64>>) -> Self {
        Self { is_global: true, ..Self::new(buffer, ranges) }
    }
}

/// A schedule of one group's recorded events that was replayed and shows a predicted flaw.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Witness {
    /// Its last steps in words, a line each.
    pub summary: Vec<String>,
    /// Who takes their next step, as the witness search counts steps.
    pub(crate) order: Vec<u32>,
}

/// The result of replaying a trace.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Analysis {
    /// The flaws, each once however many groups show it. Errors come first.
    pub findings: Vec<Finding>,
    /// The evidence that is missing. The trace is clean only if there is none.
    pub gaps: Vec<Gap>,
    /// [`Self::gaps`], a sentence each.
    pub incomplete: Vec<String>,
    /// The parts of the trace that could not be read, each with its position.
    pub damage: Vec<String>,
    /// How much was checked.
    pub coverage: Coverage,
}

/// How much of a run was checked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Coverage {
    /// Accesses and other events.
    pub events: u64,
    /// Active lanes of those accesses, outside global memory.
    pub lane_accesses: u64,
    /// Active lanes of the accesses to global memory.
    pub global_accesses: u64,
    /// Groups.
    pub groups: u64,
}

/// Adds to sorted, disjoint ranges.
pub(crate) fn add_range<T: Copy + Ord>(ranges: &mut Vec<Range<T>>, new: Range<T>) {
    let from = ranges.partition_point(|range| range.end < new.start);
    let to = ranges.partition_point(|range| range.start <= new.end);
    let merged = ranges[from..to]
        .iter()
        .fold(new, |all, range| all.start.min(range.start)..all.end.max(range.end));
    ranges.splice(from..to, [merged]);
}
