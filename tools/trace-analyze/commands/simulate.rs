//! `simulate`: one run of a kernel, saved as a trace and not judged.

use std::path::PathBuf;

use anyhow::{Result, bail};
use trace_check::{Options, Verdict};
use trace_collector::{Groups, Input};

use crate::kernel_options::KernelOptions;
use crate::{output, progress};

#[derive(clap::Args)]
pub struct Simulate {
    /// AMDGCN assembly, PTX, a Tensix launch file or a tt-metal recording
    #[arg(value_name = "KERNEL")]
    input: PathBuf,
    /// The trace to write; - is standard output
    #[arg(short, long, value_name = "FILE", default_value = "run.trace.zst")]
    output: PathBuf,
    /// Leave out the modelled timings, which only stall histograms use
    #[arg(long)]
    no_timings: bool,
    #[command(flatten)]
    kernel: KernelOptions,
}

impl Simulate {
    pub fn run(self) -> Result<Verdict> {
        let options = self.kernel.over(Options::default());
        output::keep_apart(&self.output, options.launch.file.iter().chain([&self.input]))?;
        output::keep_off_terminal(&self.output)?;
        let Input::Kernel(kernel) = trace_collector::open(&self.input, &options.launch, 1)? else {
            bail!(
                "{}: this is already the record of a run, and `simulate` takes a kernel",
                self.input.display()
            );
        };
        let groups = kernel.groups(&options.groups).map_err(|error| error.in_file(&self.input))?;
        let mut run = options.run(options.schedules.first());
        run.timings = run.schedule.is_fair() && !self.no_timings;
        let record = || output::write(&self.output, |out| kernel.record(&groups, &run, out).map(drop));
        progress::showing(|| "simulating".into(), record)?;
        let launched = kernel.header(&run).launched_groups.unwrap_or(0);
        if options.groups == Groups::Sample && (groups.len() as u64) < launched {
            output::note(&format!(
                "the trace holds {} of {launched} groups; `--groups all` runs the rest",
                groups.len()
            ));
        }
        Ok(Verdict::Clean)
    }
}
