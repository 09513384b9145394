//! What the caller asks for, and what it can watch meanwhile.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;

use trace_collector::{Groups, Input, Kernel, LaunchOptions, Run, Schedule};

use crate::inputs::absolute;
use crate::{Baseline, Error, Levels, Shard};

/// How to check inputs.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// How kernels are launched.
    pub launch: LaunchOptions,
    /// Which groups of a kernel run.
    pub groups: Groups,
    /// Which schedules they run under.
    pub schedules: Schedules,
    /// The instructions that one group may execute in one run, if not [`Run::STEP_LIMIT`].
    pub step_limit: Option<u64>,
    /// The instructions that may go into each of further groups, further schedules and other values
    /// of one kernel, if not [`Self::BUDGET`].
    pub budget: Option<u64>,
    /// Leave global memory unchecked, so that every group runs alone.
    pub skip_global_memory: bool,
    /// The share of a kernel's checked accesses and synchronisations, in percent, under which its
    /// verdict is `incomplete`.
    pub min_coverage: Option<f64>,
    /// How many threads work, if not one for each core. It never changes a report.
    pub jobs: Option<NonZeroUsize>,
    /// Use the slow per-byte detector, which judges the fast one.
    pub plain: bool,
    /// The share of the inputs to take.
    pub shard: Option<Shard>,
    /// Which kinds fail the run.
    pub levels: Levels,
    /// The findings that are accepted.
    pub baseline: Option<Baseline>,
    /// Folders whose source files may be quoted, beyond the checkouts of the input and of the
    /// working directory.
    pub source_roots: Vec<PathBuf>,
    /// A finding with at least this [slack](trace_analyzer::Finding::slack) is only a warning.
    pub warn_slack: Option<u64>,
    /// Patterns on the absolute paths that folders leave out.
    pub(crate) exclude: Vec<glob::Pattern>,
}

impl Options {
    /// The default of [`budget`](Self::budget).
    pub const BUDGET: u64 = 750_000;

    /// Opens an input with this launch and step limit, as [`trace_collector::open`] does.
    pub fn open(&self, path: &Path, threads: usize) -> Result<Input, Error> {
        trace_collector::open(path, &self.whole_launch(), threads)
    }

    /// The launch, with the step limit.
    pub(crate) fn whole_launch(&self) -> LaunchOptions {
        let mut launch = self.launch.clone();
        launch.step_limit = self.step_limit;
        launch.source_roots.extend(self.source_roots.iter().cloned());
        launch
    }

    /// These options, with `more` over their launch.
    pub(crate) fn with_launch(&self, more: &LaunchOptions) -> Self {
        Self { launch: self.launch.with(more), ..self.clone() }
    }

    /// A run of a kernel under `schedule`, with no timings.
    pub fn run(&self, schedule: Schedule) -> Run {
        let mut run = Run::new(schedule);
        run.step_limit = self.step_limit.unwrap_or(run.step_limit);
        run
    }

    /// The groups of `kernel` to ask for first. A schedule that runs the launch together takes one.
    #[doc(hidden)]
    pub fn first_groups(&self, kernel: &Kernel) -> Result<Vec<u64>, Error> {
        let mut groups = kernel.groups(&self.groups)?;
        if self.schedules.first().is_of_launch() {
            groups.truncate(1);
        }
        Ok(groups)
    }

    /// Whether a check of a folder leaves out `path`, or a folder that it lies in.
    pub fn excludes(&self, path: &Path) -> bool {
        let matches = |path: &Path| self.exclude.iter().any(|pattern| pattern.matches_path(path));
        !self.exclude.is_empty() && absolute(path).ancestors().any(matches)
    }

    pub(crate) fn threads(&self) -> usize {
        self.jobs.or_else(|| std::thread::available_parallelism().ok()).map_or(1, usize::from)
    }

    /// A run with timings, unless `schedule` is hostile and would distort them.
    pub(crate) fn timed_run(&self, schedule: Schedule) -> Run {
        let mut run = self.run(schedule);
        run.timings = schedule.is_fair();
        run
    }
}

/// The schedules that a kernel runs under.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Schedules {
    /// The fair one, then others within the budget, unless they must record the same events.
    #[default]
    Needed,
    /// This many: the default set, then random priorities.
    Count(NonZeroUsize),
    /// This one and no rerun.
    Only(Schedule),
}

impl Schedules {
    /// The one to take where a kernel runs only once.
    pub fn first(self) -> Schedule {
        match self {
            Self::Only(schedule) => schedule,
            _ => Schedule::default(),
        }
    }
}

/// Counters that another thread can read while a check goes on.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Progress {
    /// The inputs to check.
    pub inputs: AtomicU64,
    /// Those that are done.
    pub inputs_done: AtomicU64,
    /// Finished runs of one group under one schedule.
    pub runs: AtomicU64,
    /// Replayed events.
    pub events: AtomicU64,
}
