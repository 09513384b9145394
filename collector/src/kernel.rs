//! A program and its launch behind one interface, whatever the target.

use std::io::{self, Write};
use std::path::Path;

use trace_formats::{Header, TraceWriter};
use trace_sim::{LaunchFile, Simulator};

use crate::{Error, Groups, Input, LaunchOptions, Run, launch};

type Load = fn(&str, &Path, &LaunchFile) -> Result<Box<dyn Simulator>, Error>;

/// A program that is ready to run, any number of times and from any thread.
pub struct Kernel {
    simulator: Box<dyn Simulator>,
    label: Option<String>,
    /// Its groups run one program, so that a few can stand for the rest.
    groups_are_alike: bool,
}

impl Kernel {
    /// A program whose files hold its launch, and whose groups all run by default.
    pub(crate) fn whole(simulator: Box<dyn Simulator>) -> Input {
        Input::Kernel(Self { simulator, label: None, groups_are_alike: false })
    }

    /// Finds the launch of a kernel in assembly text, and passes the text, its path and the launch
    /// to `load`.
    pub(crate) fn gpu(
        text: &str,
        path: &Path,
        options: &LaunchOptions,
        load: Load,
    ) -> Result<Input, Error> {
        let launch = launch::find(path, options)?;
        let simulator = load(text, path, &launch)?;
        Ok(Input::Kernel(Self { simulator, label: launch.label, groups_are_alike: true }))
    }

    /// What tells this launch from others of the same kernel, such as an autotune config.
    pub fn label(&self) -> Option<&str> {
        self.label.as_deref()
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
        let mut writer = TraceWriter::new(out, &self.header(run))?;
        let mut schedule_mattered = false;
        for &group in groups {
            schedule_mattered |=
                self.simulator.run_group(group, run, &mut writer)?.schedule_mattered;
        }
        writer.finish()?;
        Ok(schedule_mattered)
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
