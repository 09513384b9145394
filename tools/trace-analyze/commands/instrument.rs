//! `instrument`: a PTX kernel that records itself, with its manifest and its launch file.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use trace_check::{Options, Verdict};
use trace_collector::instrument::{Instrumented, Probes, instrument, launch_file};

use crate::kernel_options::KernelOptions;
use crate::output;
use crate::overwrite::{self, Sort};

#[derive(clap::Args)]
#[command(mut_arg("schedule", |it| it.hide(true)), mut_arg("step_limit", |it| it.hide(true)))]
pub struct Instrument {
    /// The PTX to rewrite
    #[arg(value_name = "KERNEL")]
    input: PathBuf,
    /// The PTX to write, with NAME.manifest.json and NAME.launch.json beside it
    #[arg(short, long, value_name = "FILE", default_value = "traced.ptx")]
    output: PathBuf,
    #[command(flatten)]
    probing: Probing,
    /// Take the buffer from this unused pointer parameter, counted from 0 [default: append one]
    #[arg(long, value_name = "N")]
    parameter: Option<usize>,
    #[command(flatten)]
    kernel: KernelOptions,
}

// What a kernel records, which `record` shares.
#[derive(clap::Args)]
pub struct Probing {
    /// Record a PTX kernel's synchronisation and no accesses: enough for hangs and drift, and much
    /// lighter
    #[arg(long)]
    sync_only: bool,
    /// The records of 16 bytes in each warp's ring; a power of two
    #[arg(long, value_name = "N", default_value_t = Probes::default().records)]
    records: u32,
}

impl Probing {
    /// Instruments a kernel, and says what it could not.
    pub fn instrument(
        &self,
        kernel: &Path,
        options: &Options,
        parameter: Option<usize>,
    ) -> Result<Instrumented> {
        let mut probes = Probes::default();
        probes.accesses = !self.sync_only;
        probes.records = self.records;
        probes.parameter = parameter;
        let instrumented = instrument(kernel, &options.launch, &options.groups, &probes)?;
        for reason in &instrumented.unrecorded {
            output::note(&format!(
                "{}: {reason}; a run that gets there is incomplete",
                kernel.display()
            ));
        }
        Ok(instrumented)
    }
}

impl Instrument {
    pub fn run(self) -> Result<Verdict> {
        if output::is_stdout(&self.output) {
            bail!("name a file with `-o`, because the manifest goes beside it");
        }
        let options = self.kernel.over(Options::default());
        let [manifest, launch] =
            ["manifest.json", "launch.json"].map(|ending| self.output.with_extension(ending));
        let inputs = [
            self.input.clone(),
            options.launch.file.clone().unwrap_or_default(),
            self.input.with_extension("launch.json"),
        ];
        let outputs = [
            (&*self.output, Sort::InstrumentedKernel),
            (&manifest, Sort::InstrumentedManifest),
            (&launch, Sort::InstrumentedLaunch),
        ];
        overwrite::guard(&outputs, &inputs)?;
        if launch == inputs[2] {
            bail!(
                "{} would pass for the launch file of {}; choose another name",
                launch.display(),
                self.input.display()
            );
        }
        let kernel = self.probing.instrument(&self.input, &options, self.parameter)?;
        output::write(&self.output, |out| out.write_all(kernel.ptx.as_bytes()))?;
        output::write(&manifest, |out| Ok(serde_json::to_writer(out, &kernel.manifest)?))?;
        output::write(&launch, |out| out.write_all(launch_file(&kernel.launch).as_bytes()))?;
        output::note(&format!(
            "pass {} zeroed bytes as parameter {}, in blocks of {} threads, and save them \
             afterwards as {}; {} of {} groups record",
            kernel.layout.bytes(),
            kernel.parameter,
            kernel.launch.threads(),
            self.output.with_extension("bin").display(),
            kernel.layout.groups,
            kernel.launch.group_count(),
        ));
        Ok(Verdict::Clean)
    }
}
