//! `simulate`: one run of a kernel, saved as a trace and not judged.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Result, bail};
use trace_check::{Options, Schedules, Verdict};
use trace_collector::cohorts::{Cohort, Saved};
use trace_collector::{Groups, Input};

use crate::kernel_options::KernelOptions;
use crate::overwrite::{self, Sort};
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
    /// Also dump the debug buffer of a kernel that records itself, as it stands when that ends or
    /// hangs
    #[arg(long, value_name = "FILE")]
    save_buffer: Option<PathBuf>,
    /// Also write each instruction that runs, with its results, for debugging a simulator
    #[arg(long, value_name = "FILE")]
    log_instructions: Option<PathBuf>,
    #[command(flatten)]
    kernel: KernelOptions,
}

impl Simulate {
    pub fn run(self) -> Result<Verdict> {
        let options = self.kernel.over(Options::default());
        let mut outputs = vec![(&*self.output, Sort::SimulatedTrace)];
        outputs.extend(self.save_buffer.as_deref().map(|path| (path, Sort::Dump)));
        if self.save_buffer.as_ref() == Some(&self.output) {
            bail!("the trace and the buffer cannot both go to {}", self.output.display());
        }
        let log = self.log_instructions.as_deref().map(|path| (path, Sort::Other));
        let all_outputs = Vec::from_iter(outputs.iter().copied().chain(log));
        overwrite::guard(&all_outputs, options.launch.file.iter().chain([&self.input]))?;
        outputs.iter().try_for_each(|(path, _)| output::keep_off_terminal(path))?;
        let Input::Kernel(kernel) = options.open(&self.input, 1)? else {
            bail!(
                "{}: this is already the record of a run, and `simulate` takes a kernel",
                self.input.display()
            );
        };
        let groups = options.first_groups(&kernel).map_err(|error| error.in_file(&self.input))?;
        let mut run = options.run(options.schedules.first());
        run.timings = run.schedule.is_fair() && !self.no_timings;
        let mut dump = Vec::new();
        let orders = match options.schedules {
            Schedules::Only(schedule) => vec![schedule],
            _ => Cohort::ORDERS.into(),
        };
        let choice = &options.groups;
        let saved = Saved { choice, groups: &groups, orders: &orders, budget: Options::BUDGET };
        let mut header = kernel.header(&run);
        let record = |out: &mut dyn Write| match self.save_buffer {
            Some(_) => kernel.record_with_buffers(&groups, &run, out).map(|buffers| dump = buffers),
            None if options.skip_global_memory => kernel.record(&groups, &run, out).map(drop),
            None => kernel.record_with_cohorts(&saved, &run, out).map(|whole| header = whole),
        };
        progress::showing(|| "simulating".into(), || output::write(&self.output, record))?;
        if let Some(path) = &self.log_instructions {
            // A second run gives the same events, and each file then has its own errors.
            output::write(path, |log| kernel.record_with_log(&groups, &run, io::sink(), log))?;
        }
        if let Some(path) = &self.save_buffer {
            if dump.is_empty() {
                bail!(
                    "{}: the kernel recorded into no debug buffer; \
                     instrument it, or build it with TRACE_ANALYZE defined",
                    self.input.display()
                );
            }
            output::write(path, |out| out.write_all(&dump))?;
        }
        let launched = header.launched_groups.unwrap_or(0);
        let held = header.checked_groups.unwrap_or(groups.len() as u64);
        if options.groups == Groups::Sample && held < launched && !run.schedule.is_of_cohort() {
            output::note(&format!(
                "the trace holds {held} of {launched} groups; `--groups all` runs the rest"
            ));
        }
        Ok(Verdict::Clean)
    }
}
