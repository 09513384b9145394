//! `man`: the manual pages, made from the same text as `--help`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::CommandFactory;
use trace_check::Verdict;

use crate::{Cli, output};

#[derive(clap::Args)]
pub struct Man {
    /// Write this page and one for each command into FOLDER, such as ~/.local/share/man/man1
    #[arg(short, long, value_name = "FOLDER")]
    output: Option<PathBuf>,
}

impl Man {
    pub fn run(self) -> Result<Verdict> {
        let command = Cli::command().disable_help_subcommand(true);
        match self.output {
            None => output::print(|out| clap_mangen::Man::new(command).render(out))?,
            Some(folder) => std::fs::create_dir_all(&folder)
                .and_then(|()| clap_mangen::generate_to(command, &folder))
                .with_context(|| format!("cannot write to {}", folder.display()))?,
        }
        Ok(Verdict::Clean)
    }
}
