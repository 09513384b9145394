//! `completions`: a shell's completion script.

use anyhow::Result;
use clap::CommandFactory;
use trace_check::Verdict;

use crate::{Cli, output};

#[derive(clap::Args)]
pub struct Completions {
    /// The shell
    shell: clap_complete::Shell,
}

impl Completions {
    pub fn run(self) -> Result<Verdict> {
        // In memory first, because the generator panics on a failed write.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "trace-analyze", &mut script);
        output::print(|out| out.write_all(&script))?;
        Ok(Verdict::Clean)
    }
}
