//! The device's survey of global memory, in the terms of [`Run`] and [`Schedule`].

use std::io;

use trace_device::global;
use trace_device::run::{Company, RunOptions, Stores};
use trace_formats::{Header, Sink};

use crate::internal::{FileLaunch, outcome, run_options};
use crate::{Outcome, Run, Schedule};

/// What one run showed of global memory.
#[derive(Debug)]
pub struct Observed(global::Observed);

impl Observed {
    /// How the run went.
    pub fn outcome(&self) -> Outcome {
        outcome(self.0.run)
    }

    /// Whether all that cut it short is a wait for a group that did not run.
    pub fn waits_for_others(&self) -> bool {
        self.0.run.waits_for_others
    }
}

/// Some groups that must run together.
#[derive(Clone, Copy, Debug)]
pub struct Cohort {
    /// The group to ask for.
    pub group: u64,
    company: Company,
}

impl Cohort {
    /// The orders of groups that are tried first: in turn, ascending and descending.
    pub const ORDERS: [Schedule; 3] = {
        let [fair, first, last, _] = Schedule::DEFAULTS;
        [fair, first, last]
    };

    /// The schedule under which its group runs with the others.
    pub fn schedule(self, order: Schedule) -> Schedule {
        Schedule(order.0.together(self.company))
    }
}

impl Schedule {
    /// Whether it runs groups together.
    #[doc(hidden)]
    pub fn is_of_cohort(&self) -> bool {
        self.0.company().is_some()
    }

    /// Whether it runs the launch from its first group on.
    #[doc(hidden)]
    pub fn is_of_launch(&self) -> bool {
        matches!(self.0.company(), Some(Company::Launch | Company::Relaunch(_)))
    }
}

/// What is known so far about the global memory of one launch.
pub struct Survey<'a> {
    launch: &'a FileLaunch,
    survey: global::Survey<'a>,
}

impl FileLaunch {
    /// There is none if the simulator does not check global memory, or if so much was assumed that
    /// the addresses are guesses. `budget` is in instructions.
    pub fn survey(&self, run: &Run, budget: u64) -> Option<Survey<'_>> {
        if !self.has_stated_addresses() {
            return None;
        }
        let options = RunOptions { timings: false, ..run_options(run, Stores::ReadBack) };
        let survey = global::Survey::new(&self.launch, self.memory(), options, budget)?;
        Some(Survey { launch: self, survey })
    }

    /// Runs a group, or under a cohort's schedule that cohort, and keeps what a survey needs.
    pub fn observe(&self, index: u64, run: &Run, sink: &mut dyn Sink) -> io::Result<Observed> {
        let options = run_options(run, Stores::ReadBack);
        self.launch.observe(index, &options, self.memory(), sink).map(Observed)
    }
}

impl Survey<'_> {
    /// Takes in a run whose trace is checked.
    pub fn add(&mut self, observed: Observed) {
        self.survey.add(observed.0);
    }

    /// Whether a group that has run alone has waited for another.
    pub fn waits(&self, group: u64) -> bool {
        self.survey.waits(group)
    }

    /// Compares further groups, which run for their summaries alone.
    pub fn widen(&mut self) -> io::Result<()> {
        self.survey.widen()
    }

    /// The cohorts that must run.
    pub fn cohorts(&self) -> io::Result<Vec<Cohort>> {
        let cohorts = self.survey.cohorts()?.into_iter();
        Ok(cohorts.map(|(group, company)| Cohort { group, company }).collect())
    }

    /// The header of a trace that holds all runs so far.
    pub fn header(&self, schedule: &Schedule) -> Header {
        let mut header = self.launch.bare_header(schedule);
        self.launch.launch.describe_global(&mut header);
        self.survey.describe(&mut header);
        header
    }
}
