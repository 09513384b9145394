//! Tries other values for what a launch only assumed, in both directions: to find what the assumed
//! ones hide, and to keep a guess from being evidence.
//!
//! An error that vanishes under another plausible launch becomes `suspected`, and the verdict
//! `incomplete`. Only a run that still does the work of the error can refute it, since an empty
//! loop hides every race.

use std::rc::Rc;

use trace_analyzer::{Finding, Gap, Grade, Kind, Severity};
use trace_collector::{Guess, Kernel, LaunchOptions, Schedule};

use super::budget::{Budget, cost_of};
use super::group::run_once;
use super::profile::{Executions, Profile};
use super::values;
use crate::run::Checker;
use crate::{Error, Outcome, Reported, Schedules};

/// A trial may take this many times the costliest run under the assumed values.
const TRIAL_GROWTH: u64 = 32;
/// The instructions that may go into refuting one kernel's errors. A false error costs its user
/// more than a wait, so this is apart from the budget.
const REFUTATION_STEPS: u64 = 200_000_000;
/// Fewer threads than this hide a race as an empty loop does.
const ENOUGH_THREADS: u64 = 16;
/// How much more of a read may be of bytes that nothing writes, since compilers read padding.
const UNWRITTEN_TOLERANCE: f64 = 1.0 / 16.0;

/// Adds to `found` what other values show, and demotes each error that rests on a guess.
pub(super) fn examine(
    checker: &Checker,
    kernel: &Kernel,
    found: &mut Outcome,
    costliest_run: u64,
) -> Result<(), Error> {
    let mut trials = Trials::new(checker, kernel, costliest_run);
    if trials.guesses.is_empty() {
        return Ok(());
    }
    trials.refute(&mut found.findings)?;
    // Under a launch that is in doubt, other values would only show more of the same.
    let is_in_doubt = found.findings.iter().any(|it| it.settled_by.is_some());
    if !is_in_doubt && !matches!(checker.options.schedules, Schedules::Only(_)) {
        let known = found.findings.len();
        trials.try_telling_values(found)?;
        trials.refute(&mut found.findings[known..])?;
    }
    found.coverage.trials = trials.launches_tried();
    Ok(())
}

/// One run under values other than the assumed ones, or under those.
struct Trial {
    values: LaunchOptions,
    group: u64,
    schedule: Schedule,
    found: Outcome,
    profile: Profile,
    cost: u64,
}

impl Trial {
    fn errors(&self) -> impl Iterator<Item = &Finding> {
        let findings = self.found.findings.iter().map(|reported| &reported.finding);
        findings.filter(|finding| finding.severity == Severity::Error)
    }

    fn overruns(&self) -> bool {
        self.errors().any(|error| error.kind == Kind::OutOfBounds)
    }

    /// Whether this run does the work of an error that `shown` has, and is free of that error.
    fn refutes(&self, error: &Finding, shown: &Trial) -> bool {
        // As a warning it has not vanished: one wave's lanes still store different values.
        let has_it = self.found.findings.iter().any(|other| is_alike(&other.finding, error));
        // A launch that trades one error for another is no likelier.
        let has_others = self.errors().any(|new| !shown.errors().any(|old| is_alike(old, new)));
        // An agent that was not followed to its end may have had the error ahead of it.
        let stops_sooner = !self.found.gaps.is_empty() && shown.found.gaps.is_empty();
        // An overrun comes of an index, not of a trip, and so may whatever follows from it.
        let needs_trips = !shown.overruns();
        let repeats = |instruction| {
            let here = self.profile.executions(instruction);
            let there = shown.profile.executions(instruction);
            there.trips == 0
                || here.trips > 0 && (!needs_trips || does_as_much(here, there, error))
                || self.profile.passes_poll(&shown.profile, instruction)
        };
        !has_it && !has_others && !stops_sooner && instructions(error).all(repeats)
    }
}

/// Whether an instruction of `error` does as much `here` as `there`, where the error showed.
fn does_as_much(here: Executions, there: Executions, error: &Finding) -> bool {
    // A larger block goes round a strided loop less often, for the same work.
    let has_the_trips = here.trips >= there.trips || here.lane_executions >= there.lane_executions;
    let has_the_threads =
        !error.kind.is_race() || here.threads >= there.threads.min(ENOUGH_THREADS);
    // A block that is too small does not race only because the writers are missing.
    let has_the_writers = here.unwritten_share() <= there.unwritten_share() + UNWRITTEN_TOLERANCE;
    has_the_trips && has_the_threads && has_the_writers
}

/// The instructions that must run for a finding to show.
fn instructions(finding: &Finding) -> impl Iterator<Item = u32> {
    let needed = finding.sites.iter().filter(|it| !finding.kind.is_race() || it.part.is_access());
    needed.filter_map(|mention| mention.site.instruction)
}

/// Whether two findings from different launches are one flaw. A race may change its direction.
fn is_alike(a: &Finding, b: &Finding) -> bool {
    let is_same_sort = a.kind == b.kind || a.kind.is_race() && b.kind.is_race();
    let has_same_sites = instructions(a).all(|it| instructions(b).any(|other| other == it));
    a.is_same_flaw(b) || is_same_sort && has_same_sites
}

struct Trials<'a> {
    checker: &'a Checker<'a>,
    kernel: &'a Kernel,
    guesses: &'a [Guess],
    costliest_run: u64,
    done: Vec<Rc<Trial>>,
    refutation_steps_left: u64,
}

impl<'a> Trials<'a> {
    fn new(checker: &'a Checker<'a>, kernel: &'a Kernel, costliest_run: u64) -> Self {
        Self {
            checker,
            kernel,
            guesses: kernel.guesses(),
            costliest_run,
            done: Vec::new(),
            refutation_steps_left: REFUTATION_STEPS,
        }
    }

    fn launches_tried(&self) -> u64 {
        let mut launches: Vec<_> = self.done.iter().map(|trial| trial.values.flags()).collect();
        launches.retain(|flags| !flags.is_empty());
        launches.sort_unstable();
        launches.dedup();
        launches.len() as u64
    }

    /// Runs a trial, or finds it done. There is none if the kernel does not accept the values.
    fn run(
        &mut self,
        values: &LaunchOptions,
        group: u64,
        schedule: Schedule,
    ) -> Result<Option<Rc<Trial>>, Error> {
        let is_it =
            |it: &&Rc<Trial>| (&it.values, it.group, it.schedule) == (values, group, schedule);
        if let Some(trial) = self.done.iter().find(is_it) {
            return Ok(Some(trial.clone()));
        }
        let Ok(kernel) = self.kernel.relaunched(values) else { return Ok(None) };
        let mut run = self.checker.options.run(schedule);
        run.step_limit = run.step_limit.min(self.costliest_run.saturating_mul(TRIAL_GROWTH));
        // Larger clusters make fewer groups.
        let last = kernel.header(&run).launched_groups.unwrap_or(1) - 1;
        let (found, summary, source) = run_once(self.checker, &kernel, group.min(last), &run)?;
        let cost = cost_of(&summary, &found);
        let profile = Profile::of(&*source);
        let trial =
            Rc::new(Trial { values: values.clone(), group, schedule, found, profile, cost });
        self.done.push(trial.clone());
        Ok(Some(trial))
    }

    /// Runs the first and the last group under each telling value, while the budget lasts.
    fn try_telling_values(&mut self, found: &mut Outcome) -> Result<(), Error> {
        let mut candidates = Vec::from_iter(values::telling_sizes(self.guesses));
        candidates.extend(values::telling_arguments(self.guesses));
        // Unknown data that stopped no agent has steered nothing that is checked.
        if found.gaps.iter().any(|gap| matches!(gap, Gap::Stopped { .. })) {
            candidates.extend(values::telling_contents(self.guesses));
        }
        let mut groups = self.kernel.groups(&self.checker.options.groups)?;
        groups.drain(1..groups.len().max(2) - 1);
        let mut budget = Budget::new(self.checker.options, found);
        let mut has_capacity = false;
        for values in &candidates {
            for &group in &groups {
                if budget.affords(self.costliest_run) == 0 {
                    return Ok(());
                }
                let Some(trial) = self.run(values, group, Schedule::default())? else { continue };
                let is_raised = values::raises_an_argument(self.guesses, values);
                // A kernel that overruns at a larger count was written for a bound on it.
                has_capacity |= is_raised && trial.overruns();
                if !(is_raised && has_capacity) {
                    absorb(found, &trial);
                }
                budget.spend(trial.cost, found);
            }
        }
        Ok(())
    }

    /// Demotes each error that another plausible launch refutes.
    fn refute(&mut self, findings: &mut [Reported]) -> Result<(), Error> {
        let can_refute = self.guesses.iter().any(|guess| *guess != Guess::Contents);
        for reported in findings.iter_mut().filter(|it| it.finding.severity == Severity::Error) {
            if reported.values.fill.is_some() {
                // Real data obeys rules that nobody told us, such as that a table is a permutation.
                let settles = "`fill` or `values` in a launch file";
                suspect(reported, "it shows on invented data".into(), settles.into());
            } else if can_refute {
                self.refute_one(reported)?;
            }
            // Kernels are written for bounds on their arguments, such as a bit range within a key.
            let may_break_a_bound =
                reported.finding.kind == Kind::OutOfBounds && !reported.values.arguments.is_empty();
            if may_break_a_bound && reported.settled_by.is_none() {
                let settles = options_that_differ(&LaunchOptions::default(), &reported.values);
                suspect(reported, "the kernel may not allow these arguments".into(), settles);
            }
        }
        Ok(())
    }

    fn refute_one(&mut self, reported: &mut Reported) -> Result<(), Error> {
        let group = reported.finding.group as u64;
        let schedule = reported.parsed_schedule();
        let Some(shown) = self.run(&reported.values, group, schedule)? else { return Ok(()) };
        for values in values::plausible_launches(self.guesses, &reported.values) {
            let settles = options_that_differ(&reported.values, &values);
            if self.refutation_steps_left == 0 {
                suspect(reported, "other launches were too long to try".into(), settles);
                break;
            }
            let runs = self.done.len();
            let Some(trial) = self.run(&values, group, schedule)? else { continue };
            if self.done.len() > runs {
                self.refutation_steps_left = self.refutation_steps_left.saturating_sub(trial.cost);
            }
            if trial.refutes(&reported.finding, &shown) {
                let launch = match values.flags() {
                    flags if flags.is_empty() => "the assumed launch".into(),
                    flags => format!("`{flags}`"),
                };
                suspect(reported, format!("it does not show with {launch}"), settles);
                break;
            }
        }
        Ok(())
    }
}

/// Takes over the new errors of a trial, and the code that it has checked.
fn absorb(found: &mut Outcome, trial: &Trial) {
    // Code counts as checked only in a run that was followed to its end, on data that was not made
    // up.
    if trial.found.gaps.is_empty() && trial.values.fill.is_none() {
        found.reached.extend(&trial.found.reached);
    }
    let errors = trial.found.findings.iter().filter(|it| it.finding.severity == Severity::Error);
    for reported in errors {
        if !found.findings.iter().any(|known| is_alike(&known.finding, &reported.finding)) {
            found.findings.push(Reported { values: trial.values.clone(), ..reported.clone() });
        }
    }
}

fn suspect(reported: &mut Reported, why: String, settled_by: String) {
    reported.finding.grade = Grade::Suspected;
    reported.finding.severity = Severity::Warning;
    reported.finding.notes.push(format!("it rests on a guess: {why}"));
    reported.settled_by = Some(settled_by);
}

/// The options by which the user can say which of two launches is meant.
fn options_that_differ(a: &LaunchOptions, b: &LaunchOptions) -> String {
    let mut options = Vec::new();
    options.extend((a.block != b.block).then(|| "`--block`".to_owned()));
    options.extend((a.cluster != b.cluster).then(|| "`--cluster`".into()));
    options.extend((a.shared_bytes != b.shared_bytes).then(|| "`--shared-bytes`".into()));
    for (one, other) in [(a, b), (b, a)] {
        for (key, _) in one.arguments.iter().filter(|it| !other.arguments.contains(it)) {
            let option = format!("`--arg {key}=VALUE`");
            if !options.contains(&option) {
                options.push(option);
            }
        }
    }
    options.join(" and ")
}
