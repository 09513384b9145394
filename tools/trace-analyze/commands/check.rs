//! The main command: checks inputs and writes the reports.

use std::path::PathBuf;

use anyhow::Result;
use trace_check::Verdict;

use crate::checking::Checking;
use crate::edits::Edits;

#[derive(clap::Args)]
pub struct Check {
    /// Traces, kernels, dumps or folders, told apart by their content; - is standard input
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    checking: Checking,
    #[command(flatten)]
    edits: Edits,
}

impl Check {
    pub fn run(self) -> Result<Verdict> {
        let Self { inputs, checking, edits } = self;
        edits.guard(&inputs)?;
        checking.guard(&inputs, edits.output())?;
        let mut report = checking.check(&inputs)?;
        // The report is written even where the edits fail.
        let edited = edits.run(&mut report);
        let verdict = checking.conclude(report)?;
        edited.map(|()| verdict)
    }
}
