//! What a check concludes. Every verdict is computed here from the evidence, so none can disagree
//! with it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use trace_analyzer::{Analysis, Finding, Gap, Severity};
use trace_collector::{LaunchOptions, Schedule};
use trace_formats::{Header, Source};

use crate::coverage::reached_instructions;
use crate::repair::{Redundancy, Repair, Standing};
use crate::{Coverage, Error, Launches};

/// The name of the gap that a finding leaves if it rests on a guess.
const GUESS: &str = "guess";

/// The conclusion about one input or a whole run. The one that decides a run sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Verdict {
    /// There is an error that nobody accepted.
    Findings,
    /// An input could not be read.
    Unreadable,
    /// No error was found, but evidence is missing.
    Incomplete,
    /// Everything asked for was checked, and no error was found.
    Clean,
}

impl Verdict {
    /// The name that reports use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Findings => "findings",
            Self::Unreadable => "unreadable",
            Self::Incomplete => "incomplete",
            Self::Clean => "clean",
        }
    }

    /// The exit status of the command.
    pub fn exit_status(self) -> u8 {
        match self {
            Self::Clean => 0,
            Self::Findings => 1,
            Self::Unreadable => 2,
            Self::Incomplete => 3,
        }
    }
}

/// The result of checking several inputs.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// Each input's result, in the order of the arguments and then of the paths in a folder.
    pub inputs: Vec<Outcome>,
    /// How many files in the folders were neither traces, kernels nor dumps.
    pub other_files: usize,
    /// Those files.
    pub skipped: Vec<PathBuf>,
    /// The files and folders that the settings left out.
    pub excluded: Vec<PathBuf>,
    /// The share of the inputs that this run took, if not all.
    pub shard: Option<crate::Shard>,
    /// The baseline's entries that match nothing any more, a sentence each.
    pub stale: Vec<String>,
    /// How the inputs were checked, for a format that needs their events again.
    pub options: crate::Options,
}

impl Report {
    /// The first verdict that any input has.
    pub fn verdict(&self) -> Verdict {
        self.inputs.iter().map(Outcome::verdict).min().unwrap_or(Verdict::Clean)
    }
}

/// The result of checking one input.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Outcome {
    /// The input, as the user named it.
    pub path: PathBuf,
    /// Where its file has several launches, the short name of its kernel, with its number if others
    /// have that name too.
    pub launch: Option<String>,
    /// The options that then choose this launch alone.
    pub choice: LaunchOptions,
    /// Which variant of a compiled kernel it is, such as a Triton autotune config.
    pub config: Option<String>,
    /// The input is a kernel that was simulated, not a record of a run.
    pub simulated: bool,
    /// The target, the kernel, what was assumed and what lies outside the check.
    pub header: Header,
    /// The flaws, errors first.
    pub findings: Vec<Reported>,
    /// The evidence that is missing.
    pub gaps: Vec<Gap>,
    /// [`Self::gaps`], a sentence each.
    pub incomplete: Vec<String>,
    /// The parts of the input that could not be read, each with its position.
    pub damage: Vec<String>,
    /// Why the input could not be checked at all. The message starts with the path at fault.
    pub error: Option<String>,
    /// Set where the baseline says that this input must fail, and it did not.
    pub unmet: Option<String>,
    /// The source files whose lines the findings would quote if they lay below a source root.
    pub withheld: Vec<String>,
    /// How much was checked.
    pub coverage: Coverage,
    /// Set where the input is a program. It is then about one kernel, or with no [`Self::launch`]
    /// about the program itself.
    pub launches: Option<Launches>,
    /// The `rounding-race`s of a Triton kernel, which are counted in place of being reported.
    #[doc(hidden)]
    pub rounding_races: u64,
    /// The header's checkable instructions that ran.
    pub(crate) reached: BTreeSet<u32>,
    /// What came of trying its help, or of searching for a repair.
    #[doc(hidden)]
    pub repair: Option<Repair>,
    /// The synchronisation that it does not need, if that was asked for.
    #[doc(hidden)]
    pub redundancy: Option<Redundancy>,
    /// What its runs have cost, in instructions.
    pub(crate) cost: u64,
    /// The groups of a kernel that ran alone.
    pub(crate) groups_run: Vec<u64>,
    /// Some run was given up at the step limit.
    #[doc(hidden)]
    pub step_limit_reached: bool,
}

impl Outcome {
    pub(crate) fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), ..Self::default() }
    }

    pub(crate) fn of_empty_folder(path: &Path) -> Self {
        let mut outcome = Self::new(path);
        outcome.add_gap(Gap::other("empty-folder", "the folder holds no trace, kernel or dump"));
        outcome
    }

    pub(crate) fn failed(path: &Path, error: Error) -> Self {
        Self { error: Some(error.in_file(path).to_string()), ..Self::new(path) }
    }

    pub(crate) fn of_trace(source: &dyn Source, analysis: Analysis) -> Self {
        let header = source.header();
        let reported = |finding| Reported::new(finding, header.schedule.clone());
        let trace_analyzer::Coverage { events, lane_accesses, global_accesses, groups, .. } =
            analysis.coverage;
        // A cohort is one group of the trace, and several of the launch.
        let groups = header.checked_groups.filter(|_| analysis.damage.is_empty()).unwrap_or(groups);
        Self {
            header: header.clone(),
            findings: analysis.findings.into_iter().map(reported).collect(),
            gaps: analysis.gaps,
            incomplete: analysis.incomplete,
            damage: analysis.damage,
            coverage: Coverage {
                events,
                lane_accesses,
                global_accesses,
                groups,
                schedules: 1,
                trials: 0,
            },
            reached: reached_instructions(source),
            ..Self::default()
        }
    }

    /// Adds what another run of the same kernel found. Each flaw keeps its surest report, with its
    /// schedule.
    pub(crate) fn merge(&mut self, other: Self) {
        let reports: Vec<Reported> = self.findings.drain(..).chain(other.findings).collect();
        let mut merged = Vec::new();
        trace_analyzer::merge(&mut merged, reports.iter().map(|reported| reported.finding.clone()));
        for finding in merged {
            let sureness = |it: &Finding| (it.severity, it.grade);
            let origin = reports.iter().find(|it| {
                it.finding.is_same_flaw(&finding) && sureness(&it.finding) == sureness(&finding)
            });
            self.findings.push(Reported::new(finding, origin.and_then(|it| it.schedule.clone())));
        }
        other.gaps.into_iter().for_each(|gap| self.add_gap(gap));
        for damage in other.damage {
            if !self.damage.contains(&damage) {
                self.damage.push(damage);
            }
        }
        self.reached.extend(other.reached);
        self.coverage.events += other.coverage.events;
        self.coverage.lane_accesses += other.coverage.lane_accesses;
        self.coverage.global_accesses += other.coverage.global_accesses;
    }

    /// Adds a gap, unless a reader could not tell it from one that is there.
    pub(crate) fn add_gap(&mut self, gap: Gap) {
        let sentence = gap.to_string();
        if !self.incomplete.contains(&sentence) {
            self.gaps.push(gap);
            self.incomplete.push(sentence);
        }
        debug_assert_eq!(self.gaps.len(), self.incomplete.len());
    }

    /// Gives it a gap for each guess that an open finding rests on, and for no other.
    pub(crate) fn update_guesses(&mut self) {
        if self.gaps.iter().any(|gap| gap.name() == GUESS) {
            self.gaps.retain(|gap| gap.name() != GUESS);
            self.incomplete = self.gaps.iter().map(Gap::to_string).collect();
        }
        let open = self.findings.iter().filter(|reported| reported.accepted.is_none());
        let options: Vec<_> = open.filter_map(|reported| reported.settled_by.clone()).collect();
        for option in options {
            let sentence = format!("a suspected finding rests on a guess; give {option}");
            self.add_gap(Gap::other(GUESS, sentence));
        }
    }

    /// Whether it was read whole and no evidence is missing, so that no finding can have been lost.
    pub(crate) fn is_fully_checked(&self) -> bool {
        self.error.is_none() && self.incomplete.is_empty() && self.damage.is_empty()
    }

    /// What the evidence amounts to.
    pub fn verdict(&self) -> Verdict {
        if self.unmet.is_some() || self.findings.iter().any(Reported::fails) {
            Verdict::Findings
        } else if self.error.is_some() {
            Verdict::Unreadable
        } else if !self.is_fully_checked() {
            Verdict::Incomplete
        } else {
            Verdict::Clean
        }
    }
}

/// A finding, with how to see it again and whether the user has accepted it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Reported {
    /// The flaw. For a kernel, its `group` is the one to pass to `--groups`.
    pub finding: Finding,
    /// The simulator schedule that shows it.
    pub schedule: Option<String>,
    /// The reason for which a baseline or a setting accepts it.
    pub accepted: Option<String>,
    /// The values that show it, where they are not the stated or assumed ones.
    pub values: LaunchOptions,
    /// If it rests on a guess, the options that would settle it.
    pub settled_by: Option<String>,
    /// In a binary, the instructions around its sites.
    pub neighbours: Vec<trace_formats::Site>,
    /// In a program, the first launch that shows it, counted from 1 over all kernels.
    pub launch: Option<u64>,
    /// Whether its help was tried, and what came of that.
    #[doc(hidden)]
    pub standing: Standing,
    /// For a hang in a kernel that is text, who would end it by the code. Sentences.
    #[doc(hidden)]
    pub signallers: Vec<String>,
    /// The container of the group that shows it, where that cannot be run again.
    pub(crate) trace: Option<Arc<[u8]>>,
}

impl Reported {
    fn new(finding: Finding, schedule: Option<String>) -> Self {
        let values = LaunchOptions::default();
        Self {
            finding,
            schedule,
            accepted: None,
            values,
            settled_by: None,
            neighbours: Vec::new(),
            launch: None,
            standing: Standing::default(),
            signallers: Vec::new(),
            trace: None,
        }
    }

    /// The schedule of a finding in a simulated run.
    pub(crate) fn parsed_schedule(&self) -> Schedule {
        self.schedule.as_ref().and_then(|text| text.parse().ok()).unwrap_or_default()
    }

    /// Whether it fails the run.
    pub fn fails(&self) -> bool {
        self.finding.severity == Severity::Error && self.accepted.is_none()
    }
}
