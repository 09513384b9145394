//! The interface through which every target is run.

use std::io;

use trace_device::run::{RunOptions, Stores};
use trace_formats::{Header, Sink};

use crate::internal::{FileLaunch, OtherPath, run_options};
use crate::{Error, Guess, LaunchFile, Schedule};

/// A kernel and its launch, parsed once and run any number of times, from any thread.
///
/// The same group and [`Run`] always give the same events. Whatever a run cannot follow is recorded
/// in the trace as [`Op::Unknown`](trace_formats::Op::Unknown); only the sink can make it fail.
pub trait Simulator: Send + Sync {
    /// The header of a trace made under `schedule`.
    fn header(&self, schedule: &Schedule) -> Header;
    /// How many groups the launch has.
    fn group_count(&self) -> u64;
    /// Runs group `index`, which is below [`group_count`](Self::group_count), from the launch's
    /// initial state, and writes it to `sink` as one group. A schedule may name other groups to run
    /// with it, and only then is global memory recorded.
    fn run_group(&self, index: u64, run: &Run, sink: &mut dyn Sink) -> io::Result<Outcome>;
    /// Runs a group likewise, and adds to `dump` the debug buffer that the kernel has recorded
    /// into, if any.
    fn run_group_for_buffer(
        &self,
        index: u64,
        run: &Run,
        sink: &mut dyn Sink,
        _dump: &mut Vec<u8>,
    ) -> io::Result<()> {
        self.run_group(index, run, sink).map(drop)
    }
    /// Runs a group likewise, and writes a line to `log` for each instruction. The lines are for
    /// people who debug a simulator, and may change in any release.
    fn run_group_with_log(
        &self,
        _index: u64,
        _run: &Run,
        _sink: &mut dyn Sink,
        _log: &mut dyn io::Write,
    ) -> io::Result<Outcome> {
        Err(io::Error::new(io::ErrorKind::Unsupported, "this simulator keeps no instruction log"))
    }
    /// Its launch on the device, if it has one. It is no part of the stable API.
    #[doc(hidden)]
    fn file_launch(&self) -> Option<&FileLaunch> {
        None
    }
    /// The paths round its synchronisation that its launch does not take, as far as they can be
    /// found. It is no part of the stable API.
    #[doc(hidden)]
    fn other_paths(&self) -> Vec<OtherPath> {
        Vec::new()
    }
    /// The parts of its launch that were assumed.
    fn guesses(&self) -> &[Guess] {
        &[]
    }
    /// The same kernel under another launch. Nothing is parsed or decoded again.
    fn relaunched(&self, _launch: &LaunchFile) -> Result<Box<dyn Simulator>, Error> {
        Err(Error::new("this program holds its own launch"))
    }
}

/// How to run a group.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Run {
    /// Who runs when.
    pub schedule: Schedule,
    /// The instructions that a group's agents may execute together before the run is given up.
    pub step_limit: u64,
    /// Whether to record modelled timings.
    pub timings: bool,
}

impl Run {
    /// The default of [`step_limit`](Self::step_limit).
    pub const STEP_LIMIT: u64 = RunOptions::STEP_LIMIT;

    /// A dry run, which learns about a program that will then run within `step_limit`. It follows
    /// that limit, so that an endless program ends as soon as the user asked, but a low one does
    /// not change what is learnt.
    pub fn dry(step_limit: u64) -> Self {
        Self { step_limit: RunOptions::dry(step_limit).step_limit, ..Self::default() }
    }

    /// A run with the default step limit and no timings.
    pub fn new(schedule: Schedule) -> Self {
        Self { schedule, step_limit: Self::STEP_LIMIT, timings: false }
    }

    /// The reason to record for an agent that is stopped by the step limit.
    pub fn step_limit_reason(&self) -> String {
        run_options(self, Stores::All).step_limit_reason()
    }
}

impl Default for Run {
    fn default() -> Self {
        Self::new(Schedule::default())
    }
}

/// What a run learnt that its trace does not hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outcome {
    /// The result of a poll or an atomic may have reached a branch, an address or a
    /// synchronisation, so another schedule may record other events. Without this, only a race can
    /// make them differ.
    pub schedule_mattered: bool,
    /// The run was given up at its step limit.
    pub step_limit_reached: bool,
    /// The instructions that its agents executed.
    pub steps: u64,
}

impl Outcome {
    /// The outcome of a run that did or did not depend on its schedule.
    pub fn new(schedule_mattered: bool) -> Self {
        Self { schedule_mattered, ..Self::default() }
    }
}
