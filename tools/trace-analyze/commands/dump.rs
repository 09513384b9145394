//! `dump`: a trace in the text form.

use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::Result;
use trace_check::{Options, Verdict};

use crate::kernel_options::KernelOptions;
use crate::output;
use crate::overwrite::{self, Sort};

#[derive(clap::Args)]
pub struct Dump {
    /// A trace or a dump, or a kernel to run once; - is standard input
    #[arg(value_name = "TRACE")]
    input: PathBuf,
    /// Write to FILE and not to standard output
    #[arg(short, long, value_name = "FILE", default_value = "-", hide_default_value = true)]
    output: PathBuf,
    #[command(flatten)]
    kernel: KernelOptions,
}

impl Dump {
    pub fn run(self) -> Result<Verdict> {
        overwrite::guard(&[(&self.output, Sort::PrintedTrace)], [&self.input])?;
        let source = trace_check::trace_of(&self.input, &self.kernel.over(Options::default()))?;
        let mut damage = None;
        output::write(&self.output, |out| match trace_formats::text::write(&*source, out) {
            // The intact part is worth having, and it lacks the last line that would let it pass
            // for whole.
            Err(fault) if fault.kind() == ErrorKind::InvalidData => {
                damage = Some(fault);
                Ok(())
            }
            written => written,
        })?;
        let Some(damage) = damage else { return Ok(Verdict::Clean) };
        output::error(&format!("{}: {damage}", self.input.display()));
        Ok(Verdict::Incomplete)
    }
}
