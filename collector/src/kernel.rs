//! A program and its launch behind one interface, whatever the target.

use std::io::{self, Write};
use std::path::Path;

use trace_formats::{Header, TraceWriter};
use trace_sim::{Guess, LaunchFile, Simulator};

use crate::launch::Found;
use crate::launches::KernelText;
use crate::{Error, Groups, Input, LaunchOptions, Run, RunSummary};

/// A program that is ready to run, any number of times and from any thread.
pub struct Kernel {
    pub(crate) simulator: Box<dyn Simulator>,
    /// Empty for a program whose files hold its launch.
    launch: LaunchFile,
    /// Its groups run one program, so that a few can stand for the rest.
    groups_are_alike: bool,
    /// The words for the kernels of its file that are not checked with it.
    other_kernels: Option<String>,
}

/// A kernel under inputs that send a branch the other way. It is no part of the stable API.
#[doc(hidden)]
#[non_exhaustive]
pub struct OtherPath {
    /// Those inputs, in words.
    pub condition: String,
    /// It has one group.
    pub kernel: Kernel,
}

impl Kernel {
    /// A program whose files hold its launch, and whose groups all run by default.
    pub(crate) fn whole(simulator: Box<dyn Simulator>) -> Input {
        let launch = LaunchFile::default();
        Input::Kernel(Self { simulator, launch, groups_are_alike: false, other_kernels: None })
    }

    /// A GPU kernel under `launch`.
    pub(crate) fn launched(
        simulator: Box<dyn Simulator>,
        launch: LaunchFile,
        other_kernels: Option<String>,
    ) -> Self {
        Self { simulator, launch, groups_are_alike: true, other_kernels }
    }

    /// A launch that a program has made. It is no part of the stable API.
    #[doc(hidden)]
    pub fn of_program(launch: trace_sim::internal::FileLaunch) -> Self {
        Self::launched(Box::new(launch), LaunchFile::default(), None)
    }

    /// PTX or AMDGCN assembly that lies in memory, with `launch` and what `options` replace in it.
    ///
    /// Errors and the trace call it `name`, and its sources are looked for beside that. No file of
    /// that name is read, nor any launch file.
    pub fn from_text(
        text: &str,
        name: &Path,
        launch: &LaunchFile,
        options: &LaunchOptions,
    ) -> Result<Self, Error> {
        let found = Found { launches: vec![launch.clone()], options: options.clone() };
        KernelText::in_memory(text, name)
            .and_then(|text| text.launches_of(found)?.load_only())
            .map_err(|error| error.in_file(name))
    }

    /// What tells this launch from others of the same kernel, such as an autotune config.
    pub fn label(&self) -> Option<&str> {
        self.launch.label.as_deref()
    }

    /// The parts of its launch that were assumed.
    pub fn guesses(&self) -> &[Guess] {
        self.simulator.guesses()
    }

    /// The same kernel, with the parts of its launch that `options` replace.
    pub fn relaunched(&self, options: &LaunchOptions) -> Result<Self, Error> {
        let launch = options.over(self.launch.clone());
        let simulator = self.simulator.relaunched(&launch)?;
        Ok(Self::launched(simulator, launch, self.other_kernels.clone()))
    }

    /// The kernel on the paths that its launch does not take. It is no part of the stable API.
    #[doc(hidden)]
    pub fn other_paths(&self) -> Vec<OtherPath> {
        let paths = self.simulator.other_paths().into_iter();
        let of = |path: trace_sim::internal::OtherPath| OtherPath {
            condition: path.condition,
            kernel: Self::launched(path.simulator, LaunchFile::default(), None),
        };
        paths.map(of).collect()
    }

    /// The header of the trace of `run`.
    pub fn header(&self, run: &Run) -> Header {
        self.completed(self.simulator.header(&run.schedule), run)
    }

    /// A simulator's header, with what only this side knows.
    pub(crate) fn completed(&self, mut header: Header, run: &Run) -> Header {
        header.unchecked.extend(self.other_kernels.clone());
        header.time = header.time.filter(|_| run.timings);
        header
    }

    /// The numbers of the chosen groups.
    pub fn groups(&self, choice: &Groups) -> Result<Vec<u64>, Error> {
        let choice =
            if *choice == Groups::Sample && !self.groups_are_alike { &Groups::All } else { choice };
        choice.choose(self.simulator.group_count())
    }

    /// Runs some of the [`groups`](Self::groups) and writes a whole container to `out`. Returns
    /// whether another schedule could record other events even if nothing races.
    pub fn record(&self, groups: &[u64], run: &Run, out: impl Write) -> io::Result<bool> {
        self.record_with_summary(groups, run, out).map(|summary| summary.schedule_mattered)
    }

    /// Records as [`record`](Self::record) does. Returns what the runs of all the groups learnt
    /// that their trace does not hold.
    pub fn record_with_summary(
        &self,
        groups: &[u64],
        run: &Run,
        out: impl Write,
    ) -> io::Result<RunSummary> {
        let mut writer = TraceWriter::new(out, &self.header(run))?;
        let mut all = RunSummary::default();
        for &group in groups {
            let one = self.simulator.run_group(group, run, &mut writer)?;
            all.schedule_mattered |= one.schedule_mattered;
            all.step_limit_reached |= one.step_limit_reached;
            all.steps += one.steps;
        }
        writer.finish()?;
        Ok(all)
    }

    /// Records as [`record`](Self::record) does, and writes a line to `log` for each instruction.
    pub fn record_with_log(
        &self,
        groups: &[u64],
        run: &Run,
        out: impl Write,
        log: &mut dyn Write,
    ) -> io::Result<()> {
        let mut writer = TraceWriter::new(out, &self.header(run))?;
        for &group in groups {
            writeln!(log, "group {group}")?;
            self.simulator.run_group_with_log(group, run, &mut writer, log)?;
        }
        writer.finish().map(drop)
    }

    /// Records as [`record`](Self::record) does. Returns a dump of the debug buffers that the
    /// kernel has itself recorded into, as they stand when it ends or hangs; it is empty if there
    /// are none.
    pub fn record_with_buffers(
        &self,
        groups: &[u64],
        run: &Run,
        out: impl Write,
    ) -> io::Result<Vec<u8>> {
        let mut writer = TraceWriter::new(out, &self.header(run))?;
        let mut dump = Vec::new();
        for &group in groups {
            self.simulator.run_group_for_buffer(group, run, &mut writer, &mut dump)?;
        }
        writer.finish()?;
        Ok(dump)
    }
}
