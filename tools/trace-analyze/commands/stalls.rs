//! `stalls`: where a run waits, and for whom.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use trace_analyzer::stalls::Grouping;
use trace_check::stalls::{Limit, StallReport, measure};
use trace_check::{Options, Verdict};
use trace_report::{Detail, StallFormat};

use crate::destinations::{self, Wanted};
use crate::kernel_options::KernelOptions;
use crate::{output, progress};

const EXAMPLES: &str = "\
Examples:
  trace-analyze stalls gemm.amdgcn                    modelled stalls of a kernel
  trace-analyze stalls profile_log_device.csv --by agent
  trace-analyze stalls new.ptx --against old.ptx --limit total=+10%

Exit status: 0, or 1 for a broken limit, 2 for an input that cannot be read, 3 if timings are missing";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Stalls {
    /// Traces, kernels, profiler files or folders, which are merged; - is standard input
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// What the rows stand for
    #[arg(long, value_name = "WHAT", default_value = "site", value_parser = groupings())]
    by: Grouping,
    /// An earlier run to compare with; give it again to merge several
    #[arg(long, value_name = "INPUT")]
    against: Vec<PathBuf>,
    /// Fail if a row passes a bound, such as p99=500, s_barrier:max=2us or total=+10%
    #[arg(long = "limit", value_name = "[TEXT:]FIGURE=BOUND")]
    limits: Vec<Limit>,
    #[arg(long = "format", value_name = "FORMAT[=FILE]", value_parser = destinations::parse::<StallFormat>)]
    #[arg(help = destinations::help::<StallFormat>())]
    formats: Vec<Wanted<StallFormat>>,
    /// Write the report to FILE and not to standard output
    #[arg(short, long, value_name = "FILE", default_value = "-", hide_default_value = true)]
    output: PathBuf,
    /// The rows that the text shows
    #[arg(long, value_name = "N", default_value_t = Detail::default().rows)]
    top: usize,
    /// The histograms that the text draws
    #[arg(long, value_name = "N", default_value_t = Detail::default().histograms)]
    histograms: usize,
    #[command(flatten)]
    kernel: KernelOptions,
}

impl Stalls {
    pub fn run(self) -> Result<Verdict> {
        let destinations = destinations::resolve(&self.formats, &self.output)?;
        for (_, path) in &destinations {
            output::keep_apart(path, self.inputs.iter().chain(&self.against))?;
        }
        if self.against.is_empty() && self.limits.iter().any(Limit::is_relative) {
            bail!("a limit on growth needs an earlier run; name one with `--against`");
        }
        let options = self.kernel.over(Options::default());
        let work = || {
            let before =
                (!self.against.is_empty()).then(|| measure(&self.against, &options, self.by));
            StallReport::new(measure(&self.inputs, &options, self.by), before, &self.limits)
        };
        let report = progress::showing(|| "measuring".into(), work);
        report.measurements().flat_map(|it| &it.errors).for_each(|error| output::error(error));
        // Only text and JSON on the screen say what the figures lack.
        let explains = |format| matches!(format, StallFormat::Text | StallFormat::Json);
        if !destinations.iter().any(|&(format, path)| explains(format) && output::is_stdout(path)) {
            report.now.notes.iter().for_each(|note| output::note(&format!("note: {note}")));
            let incomplete =
                report.measurements().flat_map(|it| &it.incomplete).chain(&report.unjudged);
            incomplete.for_each(|reason| output::note(&format!("incomplete: {reason}")));
            report
                .exceeded
                .iter()
                .for_each(|breach| output::note(&format!("over limit: {breach}")));
        }

        let mut detail = Detail::default();
        detail.rows = self.top;
        detail.histograms = self.histograms;
        // One output that fails must not cost the others.
        let write = |&(format, path): &(StallFormat, _)| {
            output::write(path, |out| format.write(&report, detail, &options, out))
        };
        let written: Vec<_> = destinations.iter().map(write).collect();
        written.into_iter().collect::<Result<()>>()?;
        Ok(report.verdict())
    }
}

fn groupings() -> impl TypedValueParser<Value = Grouping> {
    let named = |name: String| {
        Grouping::ALL.iter().copied().find(|it| it.name() == name).unwrap_or_default()
    };
    PossibleValuesParser::new(Grouping::ALL.iter().map(|grouping| grouping.name())).map(named)
}
