//! A program and its launch behind one interface, whatever the target.

use std::io::{self, Write};
use std::path::Path;

use trace_formats::{Header, TraceWriter};
use trace_sim::{Guess, LaunchFile, Simulator};

use crate::detect::{self, Kind};
use crate::{Error, Groups, Input, LaunchOptions, Run, RunSummary, launch};

/// A program that is ready to run, any number of times and from any thread.
pub struct Kernel {
    simulator: Box<dyn Simulator>,
    /// Empty for a program whose files hold its launch.
    launch: LaunchFile,
    /// Its groups run one program, so that a few can stand for the rest.
    groups_are_alike: bool,
}

impl Kernel {
    /// A program whose files hold its launch, and whose groups all run by default.
    pub(crate) fn whole(simulator: Box<dyn Simulator>) -> Input {
        Input::Kernel(Self { simulator, launch: LaunchFile::default(), groups_are_alike: false })
    }

    /// The kernel in the file at `path`, whose text is of `kind`, with the launch that is found for
    /// it.
    pub(crate) fn gpu(
        kind: Kind,
        text: &str,
        path: &Path,
        options: &LaunchOptions,
    ) -> Result<Input, Error> {
        Self::load(kind, text, path, launch::find(path, options)?).map(Input::Kernel)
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
        let kind = detect::by_content(text.as_bytes()).ok_or_else(not_assembly);
        kind.and_then(|kind| Self::load(kind, text, name, options.over(launch.clone())))
            .map_err(|error| error.in_file(name))
    }

    fn load(kind: Kind, text: &str, path: &Path, launch: LaunchFile) -> Result<Self, Error> {
        let simulator: Box<dyn Simulator> = match kind {
            Kind::Amdgcn => Box::new(trace_sim_amdgcn::Kernel::load(text, path, &launch)?),
            Kind::Ptx => Box::new(trace_sim_ptx::Kernel::load(text, path, &launch)?),
            _ => return Err(not_assembly()),
        };
        Ok(Self { simulator, launch, groups_are_alike: true })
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
        Ok(Self { simulator, launch, groups_are_alike: self.groups_are_alike })
    }

    /// The header of the trace of `run`.
    pub fn header(&self, run: &Run) -> Header {
        let mut header = self.simulator.header(&run.schedule);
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

fn not_assembly() -> Error {
    Error::new("this is neither PTX nor AMDGCN assembly")
}
