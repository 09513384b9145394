//! `kernels`: what a file of kernels holds.

use std::path::PathBuf;

use anyhow::{Result, bail};
use trace_check::Verdict;
use trace_collector::LaunchOptions;
use trace_collector::launches::{Opened, open_all};
use trace_report::printable;

use crate::output;

#[derive(clap::Args)]
pub struct Kernels {
    /// PTX, AMDGCN assembly, or an AMD binary
    #[arg(value_name = "FILE")]
    input: PathBuf,
    /// Only this kernel, or those that match a pattern such as 'gemm*'
    #[arg(long, value_name = "NAME")]
    kernel: Option<String>,
    /// Only the kernels for this AMD processor, such as gfx942
    #[arg(long, value_name = "ARCH")]
    arch: Option<String>,
    /// Also print each AMD kernel's instructions, with their addresses
    #[arg(long)]
    disassemble: bool,
}

impl Kernels {
    pub fn run(self) -> Result<Verdict> {
        let mut options = LaunchOptions::default();
        options.kernel = self.kernel;
        options.arch = self.arch;
        let Opened::Kernels(file) = open_all(&self.input, &options, 1)? else {
            bail!(
                "{}: `kernels` takes PTX, AMDGCN assembly or an AMD binary",
                self.input.display()
            );
        };
        let in_file = |error: trace_collector::Error| error.in_file(&self.input);
        let listing = file.list(&options).map_err(in_file)?;
        for index in 0..listing.len() {
            let mut text = Vec::from_iter(listing.describe(index).iter().map(|it| printable(it)))
                .join("\t")
                + "\n";
            if self.disassemble {
                let code = listing.disassembly(index).map_err(in_file)?;
                text.extend(code.lines().map(|line| printable(line).into_owned() + "\n"));
            }
            output::print(|out| out.write_all(text.as_bytes()))?;
        }
        Ok(Verdict::Clean)
    }
}
