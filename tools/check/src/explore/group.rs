//! The runs of one group under its schedules.

use std::sync::atomic::Ordering::Relaxed;

use trace_analyzer::{Analysis, Finding, Kind, Severity};
use trace_collector::cohorts::Observed;
use trace_collector::{Kernel, Run, RunSummary, Schedule};
use trace_formats::{Sink, Source};

use super::budget::cost_of;
use super::precedent::Precedent;
use super::spool::spooled;
use crate::run::Checker;
use crate::{Error, Outcome, Reported, Schedules, evidence};

/// The most reruns of one group that hold back a racing access.
const RERUNS: usize = 8;

/// What some runs of one group came to.
#[derive(Default)]
pub(super) struct GroupResult {
    pub group: u64,
    pub found: Outcome,
    pub cost: u64,
    /// Another schedule could record other events even if nothing races.
    pub schedule_mattered: bool,
    pub step_limit_reached: bool,
    /// What they have shown of global memory.
    pub observed: Vec<Observed>,
}

/// Runs one group and analyses its trace.
pub(super) fn run_once(
    checker: &Checker,
    kernel: &Kernel,
    group: u64,
    run: &Run,
) -> Result<(Outcome, RunSummary, Box<dyn Source + Send>), Error> {
    let (source, summary) = evidence::record(kernel, &[group], run)?;
    Ok((outcome(checker, group, &*source, checker.analyze(&*source, 1)), summary, source))
}

fn outcome(checker: &Checker, group: u64, source: &dyn Source, analysis: Analysis) -> Outcome {
    let mut found = Outcome::of_trace(source, analysis);
    for reported in &mut found.findings {
        reported.finding.group = group as usize;
    }
    checker.progress.runs.fetch_add(1, Relaxed);
    found
}

pub(super) struct GroupRuns<'a> {
    checker: &'a Checker<'a>,
    kernel: &'a Kernel,
    precedent: &'a Precedent,
    /// Global memory is checked too.
    is_surveyed: bool,
    result: GroupResult,
}

impl<'a> GroupRuns<'a> {
    pub fn new(
        checker: &'a Checker<'a>,
        kernel: &'a Kernel,
        precedent: &'a Precedent,
        group: u64,
        is_surveyed: bool,
    ) -> Self {
        Self {
            checker,
            kernel,
            precedent,
            is_surveyed,
            result: GroupResult { group, ..GroupResult::default() },
        }
    }

    /// Runs this one schedule.
    pub fn only(mut self, schedule: Schedule) -> Result<GroupResult, Error> {
        self.run(schedule)?;
        Ok(self.result)
    }

    /// Runs the schedules that the options ask for, and then holds back each side of a race.
    pub fn all_needed(mut self) -> Result<GroupResult, Error> {
        match self.checker.options.schedules {
            Schedules::Only(schedule) => return self.only(schedule),
            Schedules::Count(count) => {
                Schedule::series().take(count.get()).try_for_each(|schedule| self.run(schedule))?
            }
            Schedules::Needed => self.run_defaults()?,
        }
        if !self.result.step_limit_reached {
            self.reruns().into_iter().try_for_each(|schedule| self.run(schedule))?;
        }
        Ok(self.result)
    }

    /// Runs the default schedules, unless the first shows that all would record the same events.
    fn run_defaults(&mut self) -> Result<(), Error> {
        for schedule in Schedule::DEFAULTS {
            self.run(schedule)?;
            let can_differ = self.result.schedule_mattered || self.unsettling().next().is_some();
            if !can_differ || self.result.step_limit_reached {
                break;
            }
        }
        Ok(())
    }

    fn run(&mut self, schedule: Schedule) -> Result<(), Error> {
        let run = self.checker.options.run(schedule);
        let is_first = self.result.observed.is_empty();
        let (found, summary) = if self.is_surveyed && (is_first || self.result.schedule_mattered) {
            self.observe(&run)?
        } else {
            let (found, summary, _) = run_once(self.checker, self.kernel, self.result.group, &run)?;
            (found, summary)
        };
        let result = &mut self.result;
        result.cost += cost_of(&summary, &found);
        result.schedule_mattered |= summary.schedule_mattered;
        result.step_limit_reached |= summary.step_limit_reached;
        result.found.merge(found);
        result.found.coverage.schedules += 1;
        Ok(())
    }

    fn observe(&mut self, run: &Run) -> Result<(Outcome, RunSummary), Error> {
        let group = self.result.group;
        let observe = |sink: &mut dyn Sink| self.kernel.observe(group, run, sink);
        let (trace, observed) = spooled(self.kernel.header(run), observe)?;
        let analysis = self.precedent.analyze(self.checker, &trace);
        let mut found = outcome(self.checker, group, trace.source(), analysis);
        let mut summary = observed.outcome();
        if run.schedule.is_of_cohort() {
            // A cohort runs twice.
            summary.steps *= 2;
        } else if observed.waits_for_others() {
            // That is no gap, since it makes the survey ask for a cohort.
            found.gaps.clear();
            found.incomplete.clear();
        }
        self.result.observed.push(observed);
        Ok((found, summary))
    }

    /// The findings so far that may give the group other events under another schedule.
    fn unsettling(&self) -> impl Iterator<Item = &Reported> {
        self.result.found.findings.iter().filter(|it| can_change_the_run(&it.finding))
    }

    /// Schedules that hold back each side of a race in turn, to show what follows from losing it.
    fn reruns(&self) -> Vec<Schedule> {
        let mut reruns = Vec::new();
        for reported in self.unsettling() {
            let finding = &reported.finding;
            let base = reported.parsed_schedule();
            let is_side = |it: &&_| !finding.kind.is_race() || is_access(it);
            let sides = finding.sites.iter().filter(is_side);
            for rerun in
                sides.filter_map(|it| Some(base.holding(it.agent, it.site.position()?))).take(2)
            {
                if reruns.len() < RERUNS && !reruns.contains(&rerun) {
                    reruns.push(rerun);
                }
            }
        }
        reruns
    }
}

fn is_access(mention: &trace_analyzer::Mention) -> bool {
    mention.part.is_access()
}

/// Whether an agent may read another value, or pass another phase, under another schedule.
fn can_change_the_run(finding: &Finding) -> bool {
    let mut accesses = finding.sites.iter().filter(|it| is_access(it));
    // Such a warning is about stores of unknown values, which are unknown whoever wins.
    let is_replicated = finding.kind == Kind::WriteAfterWrite
        && finding.severity == Severity::Warning
        && accesses.all(|it| it.site == finding.sites[0].site);
    finding.kind == Kind::SplitGeneration || finding.kind.is_race() && !is_replicated
}
