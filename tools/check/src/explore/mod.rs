//! Checks a kernel: runs groups, schedules and other values, and analyses every run.
//!
//! A few groups and the default schedules always run. More are added while the [budget](Budget)
//! lasts, and new code renews it. The budget counts instructions, and runs are merged in a fixed
//! order, so the same input gives the same report on any machine and any number of threads.
//!
//! A run is judged from its trace alone, so a saved trace gives the findings of the run that wrote
//! it.
//! Schedules that were not run are covered only as far as the analyzer can predict them.

mod budget;
mod cohorts;
mod group;
mod guesses;
mod margins;
mod precedent;
mod profile;
mod spool;
mod values;

use trace_analyzer::{Severity, parallel};
use trace_collector::cohorts::Survey;
use trace_collector::{Groups, Kernel, Schedule};
use trace_formats::Header;

use self::budget::Budget;
pub(crate) use self::budget::RUN_OVERHEAD;
use self::group::{GroupResult, GroupRuns};
use self::precedent::Precedent;
use crate::run::Checker;
use crate::{Error, Options, Outcome, Schedules};

/// The most runs between two looks at the budget.
const BATCH: u64 = 16;
/// Groups that a kernel treats specially tend to be among this many at the start of the grid.
const LEADING_GROUPS: u64 = 32;

pub(crate) fn kernel(checker: &Checker, kernel: &Kernel) -> Result<Outcome, Error> {
    let mut search = Search::new(checker, kernel);
    let first_groups = checker.options.first_groups(kernel)?;
    search.run_groups(first_groups.clone())?;
    if !search.step_limit_reached {
        search.add_groups(&first_groups)?;
        search.add_schedules()?;
    }
    search.add_cohorts()?;
    let run = checker.options.run(Schedule::default());
    let mut header = match &search.survey {
        Some(survey) => kernel.surveyed_header(survey, &run),
        None => kernel.header(&run),
    };
    let mut found = search.found;
    found.step_limit_reached = search.step_limit_reached;
    found.config = kernel.label().map(str::to_owned);
    remove_config(&mut header, found.config.as_deref());
    found.coverage.groups = header.checked_groups.unwrap_or(found.coverage.groups);
    found.header = header;
    guesses::examine(checker, kernel, &mut found, search.costliest_run)?;
    margins::add(checker, kernel, &mut found);
    Ok(found)
}

/// A report names the config apart from the kernel.
fn remove_config(header: &mut Header, config: Option<&str>) {
    if let (Some(name), Some(config)) = (&mut header.kernel, config) {
        *name = name.trim_end_matches(&format!(" [{config}]")).into();
    }
}

/// The runs of a kernel under the launch that was stated or assumed.
struct Search<'a> {
    checker: &'a Checker<'a>,
    kernel: &'a Kernel,
    found: Outcome,
    /// If global memory is checked.
    survey: Option<Survey<'a>>,
    /// The groups whose events may depend on the schedule, with the schedules that each has had.
    order_dependent: Vec<(u64, u64)>,
    precedent: Precedent,
    costliest_group: u64,
    costliest_run: u64,
    /// The verdict is then `incomplete` at best, and each further run would take as long.
    step_limit_reached: bool,
}

impl<'a> Search<'a> {
    fn new(checker: &'a Checker<'a>, kernel: &'a Kernel) -> Self {
        let options = checker.options;
        let run = options.run(Schedule::default());
        let survey = || kernel.survey(&run, options.budget.unwrap_or(Options::BUDGET));
        Self {
            checker,
            kernel,
            survey: if options.skip_global_memory { None } else { survey() },
            found: Outcome { header: kernel.header(&run), simulated: true, ..Outcome::default() },
            order_dependent: Vec::new(),
            precedent: Precedent::default(),
            costliest_group: 1,
            costliest_run: 1,
            step_limit_reached: false,
        }
    }

    fn runs_of(&self, group: u64) -> GroupRuns<'_> {
        GroupRuns::new(self.checker, self.kernel, &self.precedent, group, self.survey.is_some())
    }

    /// Runs each group under the schedules that it needs, and returns the cost.
    fn run_groups(&mut self, groups: Vec<u64>) -> Result<u64, Error> {
        let run = |group| self.runs_of(group).all_needed();
        let mut cost = 0;
        for result in parallel::map(groups, self.checker.jobs, run) {
            let result = result?;
            if result.schedule_mattered {
                self.order_dependent.push((result.group, result.found.coverage.schedules));
            }
            self.found.coverage.groups += 1;
            self.found.groups_run.push(result.group);
            self.costliest_group = self.costliest_group.max(result.cost);
            cost += self.absorb(result);
        }
        Ok(cost)
    }

    fn absorb(&mut self, result: GroupResult) -> u64 {
        let schedules = result.found.coverage.schedules;
        self.found.coverage.schedules = self.found.coverage.schedules.max(schedules);
        self.costliest_run = self.costliest_run.max(result.cost / schedules.max(1));
        self.take_in(result)
    }

    fn take_in(&mut self, result: GroupResult) -> u64 {
        self.step_limit_reached |= result.step_limit_reached;
        self.found.cost += result.cost;
        self.found.merge(result.found);
        if let Some(survey) = &mut self.survey {
            result.observed.into_iter().for_each(|observed| survey.add(observed));
        }
        result.cost
    }

    fn add_groups(&mut self, done: &[u64]) -> Result<(), Error> {
        let options = self.checker.options;
        if options.groups != Groups::Sample || options.schedules.first().is_of_cohort() {
            return Ok(());
        }
        let count = self.found.header.launched_groups.unwrap_or(0);
        let mut rest = spread(count).filter(|group| done.binary_search(group).is_err());
        let mut budget = Budget::new(self.checker.options, &self.found);
        while !self.step_limit_reached {
            let affordable = budget.affords(self.costliest_group).min(BATCH);
            let batch: Vec<_> = rest.by_ref().take(affordable as usize).collect();
            if batch.is_empty() {
                break;
            }
            let cost = self.run_groups(batch)?;
            budget.spend(cost, &self.found);
        }
        Ok(())
    }

    /// Gives random schedules to the order-dependent groups in turn.
    fn add_schedules(&mut self) -> Result<(), Error> {
        if self.checker.options.schedules != Schedules::Needed || self.order_dependent.is_empty() {
            return Ok(());
        }
        let groups = self.order_dependent.len();
        let random = Schedule::series().skip(Schedule::DEFAULTS.len());
        let mut rest = random.enumerate().map(|(turn, schedule)| (turn % groups, schedule));
        let mut budget = Budget::new(self.checker.options, &self.found);
        // After an error, other schedules mostly show what follows from it.
        while !self.step_limit_reached && !has_error(&self.found) {
            let affordable = budget.affords(self.costliest_run).min(BATCH);
            let batch: Vec<_> = rest.by_ref().take(affordable as usize).collect();
            if batch.is_empty() {
                break;
            }
            let run = |(index, schedule): (usize, Schedule)| {
                let group = self.order_dependent[index].0;
                (index, self.runs_of(group).only(schedule))
            };
            let mut cost = 0;
            for (index, result) in parallel::map(batch, self.checker.jobs, run) {
                cost += self.absorb(result?);
                let schedules = &mut self.order_dependent[index].1;
                *schedules += 1;
                self.found.coverage.schedules = self.found.coverage.schedules.max(*schedules);
            }
            budget.spend(cost, &self.found);
        }
        Ok(())
    }
}

fn has_error(outcome: &Outcome) -> bool {
    outcome.findings.iter().any(|it| it.finding.severity == Severity::Error)
}

/// Each of `count` groups once: the leading ones, then the others in steps of about the golden
/// ratio, so that any number of them lie evenly over the grid.
pub(crate) fn spread(count: u64) -> impl Iterator<Item = u64> {
    let leading = count.min(LEADING_GROUPS);
    let others = count - leading;
    let golden = (others as f64 * 0.618_033_988_75) as u64;
    let step = (golden.max(1)..).find(|&step| gcd(step, others) == 1).unwrap_or(1);
    let nth = move |n: u64| (u128::from(n) * u128::from(step) % u128::from(others)) as u64;
    (0..leading).chain((0..others).map(move |n| leading + nth(n)))
}

fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_group_comes_once() {
        for count in 0..200 {
            let mut groups: Vec<_> = spread(count).collect();
            groups.sort_unstable();
            assert_eq!(groups, Vec::from_iter(0..count));
        }
        assert!(spread(u64::MAX).nth(40).is_some());
    }
}
