//! `stalls`: where a run waits, and for whom.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::builder::{PossibleValuesParser, RangedU64ValueParser, TypedValueParser};
use trace_analyzer::stalls::{Grouping, LongWait, WarmUp};
use trace_check::stalls::{Limit, StallReport, measure_after, parse_warm_up};
use trace_check::{Options, Verdict};
use trace_report::{Detail, StallFormat};

use crate::destinations::{self, Wanted};
use crate::kernel_options::KernelOptions;
use crate::overwrite::{self, Sort};
use crate::{output, progress};

const EXAMPLES: &str = "\
Examples:
  trace-analyze stalls gemm.amdgcn                    modelled stalls of a kernel
  trace-analyze stalls profile_log_device.csv --by agent
  trace-analyze stalls new.ptx --against old.ptx --limit total=+10%
  trace-analyze stalls run.trace.zst --skip 10% --over-time

Exit status: 0, or 1 for a broken limit, 2 for an input that cannot be read, 3 if timings are
missing or wrong";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Stalls {
    /// Traces, kernels, profiler files or folders, which are merged; - is standard input
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// What the rows stand for
    #[arg(long, value_name = "WHAT", default_value = "site", value_parser = groupings())]
    by: Grouping,
    /// Leave out the start of each group: cycles (5000), a time (2ms) or a part of it (10%)
    #[arg(long, value_name = "WARM-UP", value_parser = parse_warm_up)]
    skip: Option<WarmUp>,
    /// An earlier run to compare with; give it again to merge several
    #[arg(long, value_name = "INPUT")]
    against: Vec<PathBuf>,
    /// Fail if a row passes a bound, such as p99=500, s_barrier:max=2us, share=25% or total=+10%
    #[arg(long = "limit", value_name = "[TEXT:]FIGURE=BOUND")]
    limits: Vec<Limit>,
    #[arg(long = "format", value_name = "FORMAT[=FILE]")]
    #[arg(value_parser = destinations::parse::<StallFormat>)]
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
    /// The longest waits that the text lists, up to 100
    #[arg(long, value_name = "N", default_value_t = Detail::default().longest)]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(..=LongWait::MOST as u64))]
    longest: usize,
    /// List each interval of time, in the text and in hlog
    #[arg(long)]
    over_time: bool,
    #[command(flatten)]
    kernel: KernelOptions,
}

impl Stalls {
    pub fn run(self) -> Result<Verdict> {
        let destinations = destinations::resolve(&self.formats, &self.output)?;
        let outputs = Vec::from_iter(destinations.iter().map(|&(_, path)| (path, Sort::Other)));
        overwrite::guard(&outputs, self.inputs.iter().chain(&self.against))?;
        if self.against.is_empty() && self.limits.iter().any(Limit::is_relative) {
            bail!("a limit on growth needs an earlier run; name one with `--against`");
        }
        let options = self.kernel.over(Options::default());
        let measure = |inputs| measure_after(self.skip, inputs, &options, self.by);
        let work = || {
            let before = (!self.against.is_empty()).then(|| measure(&self.against));
            StallReport::new(measure(&self.inputs), before, &self.limits)
        };
        let report = progress::showing(|| "measuring".into(), work);
        report.measurements().flat_map(|it| &it.errors).for_each(|error| output::error(error));
        // Only text and JSON on the screen say what the figures lack.
        let explains = |format| matches!(format, StallFormat::Text | StallFormat::Json);
        if !destinations.iter().any(|&(format, path)| explains(format) && output::is_stdout(path)) {
            explain(&report);
        }

        let mut detail = Detail::default();
        detail.rows = self.top;
        detail.histograms = self.histograms;
        detail.longest = self.longest;
        detail.over_time = self.over_time;
        // One output that fails must not cost the others.
        let write = |&(format, path): &(StallFormat, _)| {
            output::write(path, |out| format.write(&report, detail, &options, out))
        };
        let written: Vec<_> = destinations.iter().map(write).collect();
        written.into_iter().collect::<Result<()>>()?;
        Ok(report.verdict())
    }
}

/// Says on standard error what the figures lack, and which limits they break.
fn explain(report: &StallReport) {
    let say = |label: &str, texts: &[String]| {
        texts.iter().for_each(|text| output::note(&format!("{label}: {text}")));
    };
    say("note", &report.now.notes);
    report.measurements().for_each(|measurement| say("incomplete", &measurement.incomplete));
    say("incomplete", &report.unjudged);
    say("over limit", &report.exceeded);
}

fn groupings() -> impl TypedValueParser<Value = Grouping> {
    let named = |name: String| {
        Grouping::ALL.iter().copied().find(|it| it.name() == name).unwrap_or_default()
    };
    PossibleValuesParser::new(Grouping::ALL.iter().map(|grouping| grouping.name())).map(named)
}
