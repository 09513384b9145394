//! Groups of a launch that run together on one memory, and are written as one group of the trace.
//!
//! A cohort runs twice, alike. The first run keeps only [summaries](crate::global), which say whom
//! to record, the *members*, and which bytes are contested. In the second, each member writes a
//! trace of its own, as it would alone, but with its accesses to those bytes. These traces are
//! then merged, so a simulator knows nothing of cohorts.
//!
//! One more agent stands for all groups that are not recorded. It makes their reads and writes of
//! flags, with the strongest order. That can hide a race that only they take part in, but it cannot
//! make one up.

pub(crate) mod contested;
mod leftover;
pub(crate) mod members;
mod merge;
pub(crate) mod queue;
mod run;
pub(crate) mod written;

use std::cell::RefCell;
use std::io;
use std::rc::Rc;

use trace_formats::{MemoryTrace, Sink};

use self::leftover::FirstLaunch;
use self::run::{Fate, Finished, Gap, Pass, Recording, Roster};
use crate::global::summary::Summary;
use crate::global::survey::Seen;
use crate::global::{Facts, Observed, Tracking};
use crate::run::{Company, RunOptions};
use crate::{DeviceMemory, Launch};

pub(crate) use self::run::{AFFORDABLE_STEPS, START_STEPS};

/// Of a launch with no more groups than this, all run.
pub(crate) const FEW_GROUPS: u64 = 8;

/// Some groups of a launch, ready to run together.
pub struct Cohort<'a> {
    launch: &'a Launch,
    facts: &'a Facts,
    roster: Roster,
    options: RunOptions,
    /// As the launch finds it.
    memory: DeviceMemory,
    /// The number of the launch in its series, from 1.
    number: u32,
    /// So many of its groups must run. Of the rest, a sample may do.
    least: u64,
    /// If it is a later launch of its series.
    first_launch: Option<FirstLaunch>,
}

/// What a report says about groups that have run together.
#[derive(Clone, Debug, Default)]
pub(crate) struct Together {
    pub recorded: Vec<u64>,
    /// The groups below this number have all run.
    pub prefix: u64,
    /// The most that had to be resident at once, if the run measured that and came to its end.
    pub resident: Option<u64>,
    /// A read of bytes that nothing wrote would have been seen.
    pub knows_all_writes: bool,
    /// What they reached and could not place. It has no runs.
    pub summary: Summary,
}

impl<'a> Cohort<'a> {
    /// Group `index` and its company, if the schedule has one and the simulator checks global
    /// memory.
    pub fn new(
        launch: &'a Launch,
        index: u64,
        options: &RunOptions,
        memory: &DeviceMemory,
    ) -> Option<Self> {
        let groups = launch.config().group_count();
        let company = options.schedule.company()?;
        let roster = match company {
            Company::Launch | Company::Relaunch(_) => Roster { first: 0, step: 1, count: groups },
            Company::Spaced { count, step } => {
                let in_grid = (groups - 1 - index) / step + 1;
                Roster { first: index, step, count: in_grid.min(count.into()) }
            }
        };
        let options = RunOptions { tracking: Tracking::Cohort, timings: false, ..options.clone() };
        let must_run_whole = matches!(company, Company::Spaced { .. }) || groups <= FEW_GROUPS;
        Some(Self {
            launch,
            facts: launch.global_facts()?,
            roster,
            options,
            memory: memory.clone(),
            first_launch: None,
            number: if let Company::Relaunch(number) = company { number } else { 1 },
            least: if must_run_whole { roster.count } else { index + 1 },
        })
    }

    /// Runs the launches before it in its series, and says whether they all came to their end.
    fn run_earlier_launches(&mut self) -> io::Result<bool> {
        let least = std::mem::replace(&mut self.least, self.roster.count);
        let mut have_ended = true;
        for _ in 1..self.number {
            let pass = Pass::run(self, None)?;
            have_ended = pass.groups.len() as u64 == self.roster.count
                && pass.groups.iter().all(|group| group.fate == Fate::Exited);
            if !have_ended {
                break;
            }
            if self.first_launch.is_none() {
                self.first_launch = Some(FirstLaunch::new(self, &pass));
            }
            self.memory = pass.memory;
        }
        self.least = least;
        Ok(have_ended)
    }

    /// Runs it without a trace, to learn whether it gets anywhere.
    pub fn rehearse(&self) -> io::Result<Observed> {
        let pass = Pass::run(self, None)?;
        let recorded = members::choose(self, &pass).groups;
        Ok(self.observed(pass, recorded))
    }

    /// Runs it, and writes one group to `sink`.
    pub fn run(mut self, sink: &mut dyn Sink) -> io::Result<Observed> {
        let follows_whole_launches = self.run_earlier_launches()?;
        self.write(follows_whole_launches, sink)
    }

    fn write(&self, follows_whole_launches: bool, sink: &mut dyn Sink) -> io::Result<Observed> {
        let mut pass = Pass::run(self, None)?;
        let members = members::choose(self, &pass);
        if !follows_whole_launches {
            pass.gap = Some(Gap::EarlierLaunch);
        } else if members.contested.is_none() {
            pass.gap = Some(Gap::TooMuchContested);
        }
        let contested = Rc::new(RefCell::new(members.contested.unwrap_or_default()));
        let mut traces = vec![MemoryTrace::default(); members.groups.len()];
        let sinks = members.groups.iter().copied().zip(&mut traces).collect();
        let recording = Recording {
            contested: contested.clone(),
            sinks,
            knows_all_writes: self.knows_all_writes(&pass),
        };
        Pass::run(self, Some(recording))?;
        merge::write(self, &pass, &members.groups, &traces, &contested.borrow(), sink)?;
        Ok(self.observed(pass, members.groups))
    }

    /// Whether a run has seen every write of the launch, and where it went.
    fn knows_all_writes(&self, pass: &Pass) -> bool {
        let is_placed = |it: &Finished| it.fate == Fate::Exited && it.summary.unplaced.is_empty();
        let is_whole = pass.groups.len() as u64 == self.launch.config().group_count();
        is_whole && self.number == 1 && pass.groups.iter().all(is_placed)
    }

    fn observed(&self, pass: Pass, recorded: Vec<u64>) -> Observed {
        let mut summary = Summary::default();
        for group in &pass.groups {
            summary.reached.extend(&group.summary.reached);
            summary.unplaced.extend(&group.summary.unplaced);
        }
        let Roster { first, step, .. } = self.roster;
        let prefix = if first == 0 && step == 1 { pass.groups.len() as u64 } else { 0 };
        let resident = pass.resident.map(|resident| resident.groups);
        let knows_all_writes = self.knows_all_writes(&pass);
        let together = Together { recorded, prefix, resident, knows_all_writes, summary };
        Observed { run: pass.summary, seen: Seen::Together(together) }
    }
}
