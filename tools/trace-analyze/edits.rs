//! The options of a check that try edits of one kernel file: `--fix` and `--redundant`.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use trace_check::Report;

use crate::overwrite::Sort;
use crate::{output, progress};

#[derive(clap::Args)]
#[command(next_help_heading = "Repairs")]
pub struct Edits {
    /// Search for the cheapest repair of a PTX or AMDGCN kernel, and write the repaired text if one
    /// is proved
    #[arg(long, value_name = "FILE")]
    fix: Option<PathBuf>,
    /// List the barriers, waits and fences that this launch does not need
    #[arg(long, conflicts_with = "fix")]
    redundant: bool,
}

impl Edits {
    pub fn output(&self) -> Option<(&Path, Sort)> {
        self.fix.as_deref().map(|path| (path, Sort::RepairedKernel))
    }

    pub fn guard(&self, inputs: &[PathBuf]) -> Result<()> {
        let is_one_file = matches!(inputs, [only] if !only.is_dir());
        if (self.fix.is_some() || self.redundant) && !is_one_file {
            bail!("`--fix` and `--redundant` take one kernel file");
        } else if self.fix.as_deref().is_some_and(output::is_stdout) {
            bail!("`--fix` needs a file, since the report goes to standard output");
        }
        Ok(())
    }

    pub fn run(&self, report: &mut Report) -> Result<()> {
        if self.redundant {
            let status = || "taking out synchronisation".into();
            progress::showing(status, || report.find_redundancy())?;
        }
        let Some(path) = &self.fix else { return Ok(()) };
        let name = path.display();
        match progress::showing(|| "searching for a repair".into(), || report.repair())? {
            Some(mut text) => {
                Sort::mark_as_repaired(&mut text);
                output::write(path, |out| out.write_all(text.as_bytes()))?;
                output::note(&format!("{name}: the repaired kernel"));
            }
            None if report.verdict() == trace_check::Verdict::Unreadable => {}
            None if report.inputs.iter().any(|input| input.repair.is_some()) => {
                output::note(&format!("no repair was proved, so {name} was not written"));
            }
            None => {
                output::note(&format!("nothing was found to repair, so {name} was not written"))
            }
        }
        Ok(())
    }
}
