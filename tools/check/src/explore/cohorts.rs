//! Checks global memory: runs the cohorts that the summaries call for, under several orders.

use trace_analyzer::parallel;
use trace_collector::cohorts::Cohort;
use trace_collector::{Groups, Schedule, describe_io_error};

use super::budget::Budget;
use super::group::GroupResult;
use super::{Search, has_error};
use crate::{Error, Schedules};

impl Search<'_> {
    pub(super) fn add_cohorts(&mut self) -> Result<(), Error> {
        let options = self.checker.options;
        let is_given = options.schedules.first().is_of_cohort();
        let Some(survey) = self.survey.as_mut().filter(|_| !is_given) else { return Ok(()) };
        let failed = |error| Error::new(describe_io_error(&error));
        if options.groups == Groups::Sample {
            survey.widen().map_err(failed)?;
        }
        let cohorts = survey.cohorts().map_err(failed)?;
        let run = |cohort| (cohort, self.under_first_orders(cohort));
        let mut order_dependent = Vec::new();
        for (cohort, results) in parallel::map(cohorts, self.checker.jobs, run) {
            let results = results?;
            let count = results.len() as u64;
            let costliest = results.iter().map(|it| it.cost).max().unwrap_or(1);
            if results.iter().all(can_differ) {
                order_dependent.push((cohort, costliest));
            }
            results.into_iter().for_each(|result| self.absorb_cohort(result, count));
        }
        if options.schedules == Schedules::Needed {
            self.add_random_orders(&order_dependent)?;
        }
        Ok(())
    }

    fn under_first_orders(&self, cohort: Cohort) -> Result<Vec<GroupResult>, Error> {
        let (orders, runs_all): (Vec<_>, _) = match self.checker.options.schedules {
            Schedules::Only(order) => (vec![order], true),
            Schedules::Count(count) => (Schedule::series().take(count.get()).collect(), true),
            Schedules::Needed => (Cohort::ORDERS.into(), false),
        };
        let mut results = Vec::new();
        for order in orders {
            let result = self.run_cohort(cohort, order)?;
            // After an error, other orders mostly show what follows from it.
            let is_settled = !can_differ(&result) || has_error(&result.found);
            let is_last = result.step_limit_reached || is_settled && !runs_all;
            results.push(result);
            if is_last {
                break;
            }
        }
        Ok(results)
    }

    /// Gives random orders to these cohorts in turn. Each comes with what one run of it costs.
    fn add_random_orders(&mut self, cohorts: &[(Cohort, u64)]) -> Result<(), Error> {
        let mut budget = Budget::new(self.checker.options, &self.found);
        let random = Schedule::series().skip(Schedule::DEFAULTS.len());
        for (turn, (&(cohort, cost), order)) in cohorts.iter().cycle().zip(random).enumerate() {
            if budget.affords(cost) == 0 || has_error(&self.found) {
                break;
            }
            let result = self.run_cohort(cohort, order)?;
            let cost = result.cost;
            self.absorb_cohort(result, (Cohort::ORDERS.len() + turn / cohorts.len() + 1) as u64);
            budget.spend(cost, &self.found);
        }
        Ok(())
    }

    fn run_cohort(&self, cohort: Cohort, order: Schedule) -> Result<GroupResult, Error> {
        self.runs_of(cohort.group).only(cohort.schedule(order))
    }

    /// `schedules` is how many its cohort has had.
    fn absorb_cohort(&mut self, result: GroupResult, schedules: u64) {
        self.found.coverage.schedules = self.found.coverage.schedules.max(schedules);
        self.take_in(result);
    }
}

/// Whether another order is worth running.
fn can_differ(result: &GroupResult) -> bool {
    result.schedule_mattered && !result.step_limit_reached
}
