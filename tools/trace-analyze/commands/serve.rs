//! Computes and checks the launches of the Python package. Only that package, of the same
//! release, starts it, and it hands over a listening socket as standard input.

use std::io;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use trace_check::program::check_tensor_launches;
use trace_check::{Progress, Verdict};

use super::run::status;
use crate::checking::Checking;
use crate::interrupt::{self, Again};
use crate::progress;

#[derive(clap::Args)]
pub struct Serve {
    /// What the report calls the script or the test
    #[arg(long, value_name = "NAME")]
    program: PathBuf,
    /// Where the package saves the kernels
    #[arg(long, value_name = "FOLDER")]
    folder: PathBuf,
    #[command(flatten)]
    checking: Checking,
}

impl Serve {
    pub fn run(self) -> Result<Verdict> {
        let Self { program, folder, checking } = self;
        checking.guard(std::slice::from_ref(&program), None)?;
        let options = checking.options()?;
        let listener = io::stdin().as_fd().try_clone_to_owned()?.into();
        let stop = interrupt::stop_flag(Again::Ignore)?;
        let progress = Arc::new(Progress::default());
        let check =
            || check_tensor_launches(listener, &program, folder, &options, progress.clone(), &stop);
        let report = progress::showing_while_busy(|| status(&progress), check)?;
        checking.conclude(report)
    }
}
