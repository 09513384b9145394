//! `launch-file`: a launch file to fill in.

use std::path::PathBuf;

use anyhow::{Result, bail};
use trace_check::{Options, Verdict};
use trace_collector::launches::{Opened, open_all};

use crate::kernel_options::KernelOptions;
use crate::output;

#[derive(clap::Args)]
#[command(mut_arg("schedule", |it| it.hide(true)), mut_arg("step_limit", |it| it.hide(true)))]
#[command(mut_arg("groups", |it| it.hide(true)))]
#[command(mut_arg("launch", |it| it.help("A launch file to complete")))]
pub struct LaunchFile {
    /// PTX, AMDGCN assembly, or an AMD binary
    #[arg(value_name = "KERNEL")]
    input: PathBuf,
    #[command(flatten)]
    kernel: KernelOptions,
}

impl LaunchFile {
    pub fn run(self) -> Result<Verdict> {
        let launch = self.kernel.over(Options::default()).launch;
        let Opened::Kernels(kernels) = open_all(&self.input, &launch, 1)? else {
            bail!("{}: `launch-file` takes PTX or AMDGCN assembly", self.input.display());
        };
        let text = kernels.template(&launch).map_err(|error| error.in_file(&self.input))?;
        output::print(|out| out.write_all(text.as_bytes()))?;
        Ok(Verdict::Clean)
    }
}
