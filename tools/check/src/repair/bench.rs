//! Checks edited kernels under the launches of the input, within an allowance of instructions.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::path::Path;

use trace_analyzer::{Gap, Kind};
use trace_collector::launches::{KernelText, Stated};
use trace_collector::{Kernel, Schedule};

use super::flaw::{Flaw, Key};
use super::listing::Listing;
use super::patch::{Change, Edited, Sort};
use super::timing::Timed;
use crate::explore::RUN_OVERHEAD;
use crate::run::{Checker, guarded};
use crate::{Options, Outcome, Progress, Schedules};

/// The schedules of [`Depth::ManySchedules`].
const MANY: NonZeroUsize = NonZeroUsize::new(20).unwrap();
/// Reading a byte of a kernel takes about as long as this many instructions.
pub const PARSE_COST: u64 = 1;

/// How thoroughly a kernel is checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    /// The first groups, under the fair schedule.
    Glance,
    /// The same groups, under the default schedules.
    Defaults,
    /// As the input was.
    Whole,
    /// The first groups under many schedules, whether they seem to matter or not.
    ManySchedules,
}

/// One launch of the input, with what its check found.
pub struct Subject<'a> {
    pub launch: Stated,
    pub outcome: &'a Outcome,
}

pub struct Bench<'a> {
    pub listing: &'a Listing<'a>,
    pub file: &'a KernelText,
    pub path: &'a Path,
    /// Those of the input, with a step limit that soon stops an edit that spins for ever.
    pub options: &'a Options,
    pub subjects: Vec<Subject<'a>>,
    /// In instructions. Work starts only while some is left.
    pub allowance: Cell<u64>,
}

/// An edited text, loaded for each subject.
pub struct Loaded {
    pub patch: Vec<Change>,
    pub edited: Edited,
    pub kernels: Vec<Kernel>,
}

/// What a check of an edited text has found.
pub struct Trial {
    pub loaded: Loaded,
    pub outcomes: Vec<Outcome>,
    /// The fingerprints of findings that the user has accepted.
    accepted: BTreeSet<String>,
}

impl Trial {
    /// The open findings, each with the index of its subject.
    pub fn flaws(&self) -> impl Iterator<Item = (usize, Flaw<'_>)> {
        let all = self.outcomes.iter().enumerate();
        let all = all.flat_map(|(index, it)| it.findings.iter().map(move |it| (index, it)));
        all.filter(|(_, it)| {
            it.accepted.is_none() && !self.accepted.contains(&it.finding.fingerprint)
        })
        .map(|(index, it)| {
            (index, Flaw { finding: &it.finding, edited: Some(&self.loaded.edited) })
        })
    }

    pub fn keys(&self) -> BTreeSet<Key> {
        self.flaws().flat_map(|(_, flaw)| flaw.keys()).collect()
    }

    pub fn has(&self, kind: Kind) -> bool {
        self.flaws().any(|(_, flaw)| flaw.finding.kind == kind)
    }

    pub fn is_flawless(&self) -> bool {
        self.flaws().next().is_none()
    }

    fn lane_accesses(&self) -> impl Iterator<Item = u64> {
        self.outcomes.iter().map(|outcome| outcome.coverage.lane_accesses)
    }
}

impl Bench<'_> {
    pub fn is_spent(&self) -> bool {
        self.allowance.get() == 0
    }

    fn spend(&self, cost: u64) {
        self.allowance.set(self.allowance.get().saturating_sub(cost));
    }

    /// Nothing, if the edited text is no kernel.
    pub fn load(&self, patch: &[Change]) -> Option<Loaded> {
        let edited = Edited::new(self.listing, patch);
        self.spend(PARSE_COST * edited.text.len() as u64);
        let launches = self.subjects.iter().map(|subject| &subject.launch);
        let load = || self.file.load_edited(&edited.text, launches, &self.options.whole_launch());
        Some(Loaded { patch: patch.into(), kernels: guarded(load).ok()?, edited })
    }

    /// Nothing, if it does not end.
    pub fn check(&self, loaded: Loaded, depth: Depth) -> Option<Trial> {
        let mut options = self.options.clone();
        if depth != Depth::Whole {
            options.budget = Some(0);
            options.min_coverage = None;
            options.schedules = match depth {
                Depth::Glance => Schedules::Only(Schedule::default()),
                Depth::Defaults => Schedules::Needed,
                _ => Schedules::Count(MANY),
            };
        }
        let progress = &Progress::default();
        let checker = Checker { options: &options, progress, jobs: options.threads() };
        let check = |kernel| guarded(|| checker.kernel(self.path, kernel)).ok();
        let outcomes: Vec<_> = loaded.kernels.iter().map(check).collect::<Option<_>>()?;
        self.spend(outcomes.iter().map(|outcome| outcome.cost).sum());
        if outcomes.iter().any(|outcome| outcome.step_limit_reached) {
            return None;
        }
        let findings = self.subjects.iter().flat_map(|subject| &subject.outcome.findings);
        let accepted = findings.filter(|it| it.accepted.is_some());
        let accepted = accepted.map(|it| it.finding.fingerprint.clone()).collect();
        Some(Trial { loaded, outcomes, accepted })
    }

    pub fn attempt(&self, patch: &[Change], depth: Depth) -> Option<Trial> {
        self.check(self.load(patch)?, depth)
    }

    /// A run with modelled time of one group of each subject: the first that shows a finding.
    pub fn time(&self, loaded: &Loaded) -> Option<Timed> {
        let mut all = Timed::default();
        for (subject, kernel) in self.subjects.iter().zip(&loaded.kernels) {
            self.add_time(&mut all, loaded, kernel, self.group_of(subject, kernel)?)?;
        }
        Some(all)
    }

    fn add_time(
        &self,
        sum: &mut Timed,
        loaded: &Loaded,
        kernel: &Kernel,
        group: u64,
    ) -> Option<()> {
        let steps = sum.add(kernel, group, self.options, loaded)?;
        self.spend(RUN_OVERHEAD + 2 * steps);
        Some(())
    }

    fn group_of(&self, subject: &Subject, kernel: &Kernel) -> Option<u64> {
        let found = subject.outcome.findings.first().map(|it| it.finding.group as u64);
        let is_launched = |&group: &u64| Some(group) < subject.outcome.header.launched_groups;
        found
            .filter(is_launched)
            .or_else(|| self.options.first_groups(kernel).ok()?.first().copied())
    }

    /// Checks a text as the input was checked. `input` is a glance at the input itself.
    ///
    /// It passes with no finding and no new gap, if it reaches all the code that the input did,
    /// makes as many accesses and leaves the same values.
    pub fn prove(&self, screened: Trial, depth: Depth, input: &Trial) -> Option<Trial> {
        let glance = match depth {
            Depth::Glance => screened,
            _ => self.check(screened.loaded, Depth::Glance)?,
        };
        let keeps_accesses = glance.lane_accesses().zip(input.lane_accesses()).all(|(a, b)| a >= b);
        if !keeps_accesses {
            return None;
        }
        let whole = self.check(glance.loaded, Depth::Whole)?;
        let mut outcomes = self.subjects.iter().zip(&whole.outcomes);
        let keeps_coverage =
            outcomes.all(|(subject, new)| covers(new, subject.outcome, &whole.loaded.edited));
        (whole.is_flawless() && keeps_coverage && self.keeps_values(&whole.loaded, &input.loaded))
            .then_some(whole)
    }

    /// Whether its new barriers stand where they may. No finding would show that they do not.
    pub fn admits(&self, loaded: &Loaded) -> bool {
        !self.splits_an_update(&loaded.patch) && self.converges(loaded)
    }

    /// A barrier between the load and the store of an update that threads race on makes them all
    /// store one value. That is no race, and it loses all updates but one.
    fn splits_an_update(&self, patch: &[Change]) -> bool {
        let findings = self.subjects.iter().flat_map(|subject| &subject.outcome.findings);
        let races = findings.filter(|it| it.finding.kind.is_race());
        let keys = races.flat_map(|it| Flaw { finding: &it.finding, edited: None }.keys());
        let pairs = BTreeSet::from_iter(keys.map(|(_, load, store)| (load, store)));
        let mut updates = pairs.iter().filter(|&&(_, store)| pairs.contains(&(store, store)));
        let barriers =
            patch.iter().filter(|it| matches!(it.sort, Sort::LaneBarrier | Sort::Barrier));
        updates.any(|&(load, store)| barriers.clone().any(|it| load < it.line && it.line <= store))
    }

    /// A barrier stops counting a warp that has exited, so it also passes if some skip it.
    fn converges(&self, loaded: &Loaded) -> bool {
        !loaded.patch.iter().any(Timed::is_for_all)
            || self.time(loaded).is_some_and(|timed| timed.converges)
    }

    /// The same for the other groups, since an index or a bound may part the warps of only some:
    /// for all that the check of `whole` ran, or else for the first groups.
    pub fn converges_elsewhere(&self, whole: &Trial, in_all: bool) -> bool {
        let Trial { loaded, outcomes, .. } = whole;
        let converges = |((subject, kernel), outcome): ((&Subject, &Kernel), &Outcome)| {
            let groups = match in_all {
                true => outcome.groups_run.clone(),
                false => self.options.first_groups(kernel).unwrap_or_default(),
            };
            let done = self.group_of(subject, kernel);
            groups.into_iter().filter(|&group| Some(group) != done).all(|group| {
                let mut timed = Timed::default();
                self.add_time(&mut timed, loaded, kernel, group).is_some() && timed.converges
            })
        };
        !loaded.patch.iter().any(Timed::is_for_all)
            || self.subjects.iter().zip(&loaded.kernels).zip(outcomes).all(converges)
    }

    /// Whether a run of it stops at more instructions than the input's did.
    pub fn stops_anew(&self, trial: &Trial) -> bool {
        let stops =
            |it: &Outcome| it.gaps.iter().filter(|gap| matches!(gap, Gap::Stopped { .. })).count();
        self.subjects.iter().zip(&trial.outcomes).any(|(old, new)| stops(new) > stops(old.outcome))
    }

    /// Added order leaves a race-free run of the input, whose values are right by definition. Any
    /// other change must leave what some schedule of the input leaves, unless that hangs.
    fn keeps_values(&self, loaded: &Loaded, input: &Loaded) -> bool {
        let same = |(subject, (new, old)): (&Subject, (&Kernel, &Kernel))| {
            let mut findings = subject.outcome.findings.iter();
            let hangs = findings.any(|it| it.finding.kind == Kind::WaitNeverFires);
            let runs = Schedule::DEFAULTS.map(|schedule| self.options.run(schedule));
            hangs
                || self
                    .group_of(subject, new)
                    .is_some_and(|it| new.leaves_values_of(old, it, &runs))
        };
        loaded.patch.iter().all(|change| change.sort.only_orders())
            || self.subjects.iter().zip(loaded.kernels.iter().zip(&input.kernels)).all(same)
    }
}

/// Whether `new` has no gap that `old` lacks, and has reached whatever that did.
fn covers(new: &Outcome, old: &Outcome, edited: &Edited) -> bool {
    let gaps_like = |outcome: &Outcome, gap: &Gap| {
        let is_like = |other: &&Gap| match (gap, other) {
            (Gap::Stopped { site: Some(one), .. }, Gap::Stopped { site: Some(other), .. }) => {
                one.text == other.text
            }
            _ => gap.name() == other.name(),
        };
        outcome.gaps.iter().filter(is_like).count()
    };
    let unreached =
        |outcome: &Outcome| outcome.sites().map_or_else(Vec::new, |it| it.unreached_lines);
    let before = unreached(old);
    let origins = unreached(new).into_iter().filter_map(|line| edited.origin(line));
    let global = |outcome: &Outcome| outcome.global_sites().map(|(checked, all)| all - checked);
    new.gaps.iter().all(|gap| gaps_like(new, gap) <= gaps_like(old, gap))
        && origins.filter(|it| it.added_by.is_none()).all(|it| before.contains(&it.line))
        && global(new) <= global(old)
}
