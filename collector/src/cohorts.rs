//! Runs of a kernel that check global memory. They are no part of the stable API.

use std::io::{self, Write};

use tempfile::SpooledTempFile;
use trace_formats::{Header, Sink, TraceWriter};
use trace_sim::internal::FileLaunch;
pub use trace_sim::internal::{Cohort, Observed, Survey};

use crate::{Groups, Kernel, Run, Schedule};

/// The size at which a trace that waits for its header moves to a temporary file.
const SPILL_BYTES: usize = 4 << 20;

/// What a saved trace of a launch is to hold.
#[derive(Clone, Debug)]
#[expect(clippy::exhaustive_structs, reason = "it is no part of the stable API")]
pub struct Saved<'a> {
    /// Which groups were asked for.
    pub choice: &'a Groups,
    /// Their numbers.
    pub groups: &'a [u64],
    /// The orders under which a cohort runs, if the first shows that they can differ.
    pub orders: &'a [Schedule],
    /// As in [`Kernel::survey`].
    pub budget: u64,
}

impl Kernel {
    fn file_launch(&self) -> io::Result<&FileLaunch> {
        let launch = self.simulator.file_launch();
        launch.ok_or_else(|| io::Error::other("this program has no global memory to check"))
    }

    /// An empty survey of its global memory, if that can be checked. `budget` is the instructions
    /// that may go into each of further groups and further cohorts.
    #[doc(hidden)]
    pub fn survey(&self, run: &Run, budget: u64) -> Option<Survey<'_>> {
        self.simulator.file_launch()?.survey(run, budget)
    }

    /// The header of a trace of all the runs that `survey` has seen.
    #[doc(hidden)]
    pub fn surveyed_header(&self, survey: &Survey, run: &Run) -> Header {
        self.completed(survey.header(&run.schedule), run)
    }

    /// Runs one group or cohort into `sink`, for a survey. Its trace has the run's
    /// [`header`](Self::header).
    #[doc(hidden)]
    pub fn observe(&self, group: u64, run: &Run, sink: &mut dyn Sink) -> io::Result<Observed> {
        self.file_launch()?.observe(group, run, sink)
    }

    /// Records some groups, and with them the cohorts that their global accesses call for. A group
    /// that cannot run alone is left to its cohort. Returns the trace's header.
    #[doc(hidden)]
    pub fn record_with_cohorts(
        &self,
        saved: &Saved,
        run: &Run,
        out: impl Write,
    ) -> io::Result<Header> {
        let survey = self.survey(run, saved.budget).filter(|_| !run.schedule.is_of_cohort());
        let Some(mut survey) = survey else {
            return self.record(saved.groups, run, out).map(|_| self.header(run));
        };
        // The header says what all the runs have shown, so the trace waits for it.
        let spooled = || TraceWriter::new(SpooledTempFile::new(SPILL_BYTES), &Header::default());
        let mut writer = spooled()?;
        let launch = self.file_launch()?;
        for &group in saved.groups {
            survey.add(launch.observe(group, run, &mut writer)?);
        }
        if saved.groups.iter().any(|&group| survey.waits(group)) {
            writer = spooled()?;
            for &group in saved.groups.iter().filter(|&&group| !survey.waits(group)) {
                self.simulator.run_group(group, run, &mut writer)?;
            }
        }
        if *saved.choice == Groups::Sample {
            survey.widen()?;
        }
        for cohort in survey.cohorts()? {
            for &order in saved.orders {
                let mut run = run.clone();
                run.schedule = cohort.schedule(order);
                let observed = launch.observe(cohort.group, &run, &mut writer)?;
                let outcome = observed.outcome();
                survey.add(observed);
                if !outcome.schedule_mattered || outcome.step_limit_reached {
                    break;
                }
            }
        }
        let header = self.surveyed_header(&survey, run);
        writer.finish_with_header(&header, out)?;
        Ok(header)
    }
}
