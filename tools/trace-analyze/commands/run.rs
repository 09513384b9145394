//! Runs a CUDA or HIP program with no GPU, and checks every launch.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Result, bail};
use indicatif::HumanCount;
use trace_check::program::{ProgramOptions, Target, check_program, describes_launch};
use trace_check::{Progress, Verdict};

use crate::checking::Checking;
use crate::interrupt::{self, Again};
use crate::progress;

pub const NAME: &str = "run";

const ARCH_HELP: &str = "The device to pretend, such as sm_90 or gfx942 [default: the one that the \
                         program's code is for]";

#[derive(clap::Args)]
#[command(mut_arg("arch", |arch| arch.help(ARCH_HELP)))]
pub struct Run {
    /// The program with its arguments, or anything that builds and starts programs. It prints to
    /// standard error
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
    /// Keep a trace of each kernel and of each finding in FOLDER
    #[arg(long, value_name = "FOLDER")]
    save: Option<PathBuf>,
    #[command(flatten)]
    checking: Checking,
}

impl Run {
    pub fn run(self) -> Result<Verdict> {
        self.checking.guard(&[PathBuf::from(&self.command[0])], None)?;
        let mut options = self.checking.options()?;
        let target = options.launch.arch.take().map(|name| name.parse::<Target>());
        if describes_launch(&options) || options.shard.is_some() {
            bail!("a program makes its own launches, so no option can describe or share them out");
        }
        let mut program = ProgramOptions::default();
        program.target = target.transpose().map_err(anyhow::Error::msg)?;
        program.save = self.save;
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]).stdout(io::stderr());
        let stop = interrupt::stop_flag(Again::Ignore)?;
        let progress = Arc::new(Progress::default());
        let check = || check_program(&mut command, &program, &options, progress.clone(), &stop);
        let report = progress::showing_while_busy(|| status(&progress), check)?;
        self.checking.conclude(report)
    }
}

/// There is none between launches, when the terminal is the program's.
pub(super) fn status(progress: &Progress) -> Option<String> {
    let [seen, done, events] = [&progress.inputs, &progress.inputs_done, &progress.events]
        .map(|count| count.load(Relaxed));
    (done < seen).then(|| format!("launch {}, {} events so far", done + 1, HumanCount(events)))
}
