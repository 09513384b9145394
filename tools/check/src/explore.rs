//! Checks a kernel: runs each chosen group under several schedules, and analyses every run.
//!
//! A run goes through the container, so a saved trace gives the verdict of the run that wrote it.
//! Schedules that were not run are covered only as far as the analyzer can predict them.

use std::sync::atomic::Ordering::Relaxed;

use trace_analyzer::{Finding, Kind, Severity, parallel};
use trace_collector::{Kernel, RunSummary, Schedule};

use crate::run::Checker;
use crate::{Error, Outcome, Reported, Schedules, evidence};

/// The most reruns of one group that hold back a racing access.
const RERUNS: usize = 8;

pub(crate) fn kernel(checker: &Checker, kernel: &Kernel) -> Result<Outcome, Error> {
    let mut header = kernel.header(&checker.options.run(Schedule::default()));
    let config = kernel.label().map(str::to_owned);
    if let (Some(name), Some(config)) = (&mut header.kernel, &config) {
        *name = name.trim_end_matches(&format!(" [{config}]")).into();
    }
    let mut whole = Outcome { header, config, simulated: true, ..Outcome::default() };
    let groups = kernel.groups(&checker.options.groups)?;
    whole.coverage.groups = groups.len() as u64;
    let explore = |group| Exploration::new(checker, kernel, group).finish();
    for found in parallel::map(groups, checker.jobs, explore) {
        let found = found?;
        whole.coverage.schedules = whole.coverage.schedules.max(found.coverage.schedules);
        whole.merge(found);
    }
    Ok(whole)
}

/// The runs of one group.
struct Exploration<'a> {
    checker: &'a Checker<'a>,
    kernel: &'a Kernel,
    group: u64,
    found: Outcome,
    /// The verdict is then `incomplete` at best, and each further run would take as long.
    step_limit_reached: bool,
}

impl<'a> Exploration<'a> {
    fn new(checker: &'a Checker<'a>, kernel: &'a Kernel, group: u64) -> Self {
        Self { checker, kernel, group, found: Outcome::default(), step_limit_reached: false }
    }

    fn finish(mut self) -> Result<Outcome, Error> {
        match self.checker.options.schedules {
            Schedules::Only(schedule) => return self.run(schedule).map(|_| self.found),
            Schedules::Count(count) => {
                for schedule in Schedule::series().take(count.get()) {
                    self.run(schedule)?;
                }
            }
            Schedules::Needed => self.run_needed()?,
        }
        if !self.step_limit_reached {
            for schedule in self.reruns() {
                self.run(schedule)?;
            }
        }
        Ok(self.found)
    }

    /// Runs the default schedules, unless the first shows that all would record the same events.
    fn run_needed(&mut self) -> Result<(), Error> {
        let mut can_differ = false;
        for schedule in Schedule::DEFAULTS {
            can_differ |= self.run(schedule)?.schedule_mattered;
            can_differ |=
                self.found.findings.iter().any(|reported| can_change_the_run(&reported.finding));
            if !can_differ || self.step_limit_reached {
                break;
            }
        }
        Ok(())
    }

    fn run(&mut self, schedule: Schedule) -> Result<RunSummary, Error> {
        let (source, summary) =
            evidence::record(self.kernel, &[self.group], &self.checker.options.run(schedule))?;
        let mut outcome = Outcome::of_trace(source.header(), self.checker.analyze(&*source, 1));
        for reported in &mut outcome.findings {
            reported.finding.group = self.group as usize;
        }
        self.found.merge(outcome);
        self.found.coverage.schedules += 1;
        self.checker.progress.runs.fetch_add(1, Relaxed);
        self.step_limit_reached |= summary.step_limit_reached;
        Ok(summary)
    }

    /// Schedules that hold back each side of a race in turn, to show what follows from losing it.
    fn reruns(&self) -> Vec<Schedule> {
        let mut reruns = Vec::new();
        for Reported { finding, schedule, .. } in
            self.found.findings.iter().filter(|it| can_change_the_run(&it.finding))
        {
            let base: Schedule =
                schedule.as_ref().and_then(|text| text.parse().ok()).unwrap_or_default();
            let sides = finding
                .sites
                .iter()
                .filter(|mention| !finding.kind.is_race() || mention.part.is_access());
            for rerun in sides.filter_map(|it| Some(base.holding(it.agent, it.site.line?))).take(2)
            {
                if reruns.len() < RERUNS && !reruns.contains(&rerun) {
                    reruns.push(rerun);
                }
            }
        }
        reruns
    }
}

/// Whether an agent may read another value, or pass another phase, under another schedule.
fn can_change_the_run(finding: &Finding) -> bool {
    // Such a warning is about stores of unknown values, which are unknown whoever wins.
    let is_replicated = finding.kind == Kind::WriteAfterWrite
        && finding.severity == Severity::Warning
        && finding
            .sites
            .iter()
            .filter(|it| it.part.is_access())
            .all(|it| it.site == finding.sites[0].site);
    finding.kind == Kind::SplitGeneration || finding.kind.is_race() && !is_replicated
}
