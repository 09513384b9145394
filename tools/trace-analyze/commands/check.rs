//! The main command: checks inputs and writes the reports.

use std::io;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Result, bail};
use clap::ColorChoice;
use clap::builder::NonEmptyStringValueParser;
use indicatif::HumanCount;
use trace_check::{
    Baseline, Evidence, Exhibits, Level, Options, Progress, Report, Schedules, Selector, Settings,
    Shard, Verdict,
};
use trace_formats::TraceWriter;
use trace_report::{Format, Style};

use crate::destinations::{self, Wanted};
use crate::kernel_options::KernelOptions;
use crate::{output, progress};

#[derive(clap::Args)]
pub struct Check {
    /// Traces, kernels, dumps or folders, told apart by their content; - is standard input
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    checking: Checking,
}

// The options of a check, which `record` shares.
#[derive(clap::Args)]
pub struct Checking {
    #[command(flatten)]
    reports: Reports,
    #[command(flatten)]
    kernel: KernelOptions,
    /// Run this many schedules: the hostile set, then random priorities [default: those that can
    /// differ]
    #[arg(long, value_name = "N", conflicts_with = "schedule")]
    schedules: Option<NonZeroUsize>,
    #[command(flatten)]
    policy: Policy,
    /// Check one of N stable shares of the inputs, with I from 1
    #[arg(long, value_name = "I/N", help_heading = "Work")]
    shard: Option<Shard>,
    /// The threads to use [default: one for each core]
    #[arg(short, long, value_name = "N", help_heading = "Work")]
    jobs: Option<NonZeroUsize>,
    /// Use the slow per-byte detector, which judges the fast one
    #[arg(long, help_heading = "Work")]
    plain: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Reports")]
struct Reports {
    #[arg(long = "format", value_name = "FORMAT[=FILE]", value_parser = destinations::parse::<Format>)]
    #[arg(help = destinations::help::<Format>())]
    formats: Vec<Wanted<Format>>,
    /// Write the report to FILE and not to standard output
    #[arg(short, long, value_name = "FILE", default_value = "-", hide_default_value = true)]
    output: PathBuf,
    /// Write the schedule behind the first finding as a trace
    #[arg(long, value_name = "FILE")]
    witness: Option<PathBuf>,
    /// Add to the text who does what to each semaphore, mutex and circular buffer
    #[arg(long)]
    audit: bool,
    /// Leave clean inputs out of the text
    #[arg(short, long)]
    quiet: bool,
    /// When text has colours
    #[arg(long, value_name = "WHEN", default_value_t)]
    color: ColorChoice,
}

#[derive(clap::Args)]
#[command(next_help_heading = "What fails a run")]
struct Policy {
    /// Accept findings of these kinds
    #[arg(long, value_name = "KIND", value_delimiter = ',')]
    allow: Vec<Selector>,
    /// Make findings of these kinds warnings
    #[arg(long, value_name = "KIND", value_delimiter = ',')]
    warn: Vec<Selector>,
    /// Make findings of these kinds errors; `warnings` means every warning
    #[arg(long, value_name = "KIND", value_delimiter = ',')]
    deny: Vec<Selector>,
    /// The file of accepted findings
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Add this run's errors to the baseline, with this reason
    #[arg(long, value_name = "REASON", value_parser = NonEmptyStringValueParser::new())]
    accept: Option<String>,
    /// The settings file [default: trace-analyze.toml here or in a folder above]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Read no settings file
    #[arg(long, conflicts_with = "config")]
    no_config: bool,
}

impl Check {
    pub fn run(self) -> Result<Verdict> {
        self.checking.run(&self.inputs)
    }
}

impl Checking {
    /// What the options say about a kernel's launch and its groups.
    pub fn launch(&self) -> Result<Options> {
        Ok(self.kernel.clone().over(self.policy.options()?.0))
    }

    pub fn run(self, inputs: &[PathBuf]) -> Result<Verdict> {
        let destinations = self.reports.destinations()?;
        for path in
            destinations.iter().map(|(_, path)| *path).chain(self.reports.witness.as_deref())
        {
            output::keep_apart(path, inputs)?;
        }
        let (mut options, baseline_path) = self.policy.options()?;
        options.schedules = self.schedules.map_or(options.schedules, Schedules::Count);
        options.jobs = self.jobs.or(options.jobs);
        options.shard = self.shard;
        options.plain = self.plain;
        let options = self.kernel.over(options);

        let progress = Progress::default();
        let mut report = progress::showing(
            || status(&progress),
            || trace_check::check(inputs, &options, &progress),
        );
        report.inputs.iter().filter_map(|input| input.error.as_deref()).for_each(output::error);

        // One output that fails must not cost the others.
        let mut written = Vec::new();
        if let (Some(reason), Some(path)) = (&self.policy.accept, &baseline_path) {
            written.push(accept(&mut report, reason, path));
        }
        let exhibits = gather(&report, destinations.iter().map(|&(format, _)| format));
        for (format, path) in destinations {
            let audited = report.inputs.iter().filter(|input| {
                self.reports.audit && format == Format::Text && input.error.is_none()
            });
            written.push(output::write(path, |out| {
                format.render(&report, &exhibits, &self.reports.style(path), out)?;
                audited
                    .into_iter()
                    .try_for_each(|input| trace_report::write_audit(input, &options, out))
            }));
        }
        written.extend(
            self.reports.witness.as_ref().map(|path| write_witness(&report, path, &options)),
        );
        written.into_iter().collect::<Result<()>>()?;
        Ok(report.verdict())
    }
}

impl Reports {
    fn destinations(&self) -> Result<Vec<(Format, &Path)>> {
        let all = destinations::resolve(&self.formats, &self.output)?;
        if self.audit && all.iter().all(|&(format, _)| format != Format::Text) {
            bail!("the audit is part of the text report; add `--format text=FILE`");
        }
        Ok(all)
    }

    fn style(&self, path: &Path) -> Style {
        let is_wanted =
            || anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never;
        let mut style = Style::default();
        style.quiet = self.quiet;
        style.color = match self.color {
            ColorChoice::Auto => output::is_stdout(path) && is_wanted(),
            choice => choice == ColorChoice::Always,
        };
        style
    }
}

impl Policy {
    /// The settings with these options over them, and the baseline's path.
    fn options(&self) -> Result<(Options, Option<PathBuf>)> {
        let settings = match &self.config {
            Some(path) => Settings::read(path)?,
            None if self.no_config => Settings::default(),
            None => Settings::find()?,
        };
        let mut options = settings.options();
        options.levels.set(Level::Allow, &self.allow);
        options.levels.set(Level::Warn, &self.warn);
        options.levels.set(Level::Deny, &self.deny);
        let path = self.baseline.clone().or_else(|| settings.baseline());
        match (&path, &self.accept) {
            (None, Some(_)) => {
                bail!("`--accept` needs a baseline to add to; name one with `--baseline FILE`")
            }
            (_, Some(reason)) if reason.trim().is_empty() => bail!("`--accept` needs a reason"),
            (Some(path), accept) if path.exists() || accept.is_none() => {
                options.baseline = Some(Baseline::read(path)?)
            }
            _ => {}
        }
        Ok((options, path))
    }
}

fn status(progress: &Progress) -> String {
    let [inputs, done, runs, events] =
        [&progress.inputs, &progress.inputs_done, &progress.runs, &progress.events]
            .map(|count| count.load(Relaxed));
    let inputs = if inputs > 1 { format!("{done} of {inputs} inputs, ") } else { String::new() };
    let runs = if runs > 0 { format!("{runs} runs, ") } else { String::new() };
    format!("checking: {inputs}{runs}{} events", HumanCount(events))
}

/// Reads and runs again whatever these formats need beyond the findings.
fn gather(report: &Report, formats: impl Iterator<Item = Format>) -> Exhibits {
    let formats = Vec::from_iter(formats);
    let mut exhibits = Exhibits::default();
    if formats.contains(&Format::Html) {
        exhibits.gather_pictures(report);
    }
    if formats.contains(&Format::Perfetto) {
        exhibits.gather_traces(report);
    }
    exhibits
}

fn accept(report: &mut Report, reason: &str, path: &Path) -> Result<()> {
    let (text, added) = Baseline::extended(path, report, reason)?;
    output::write(path, |out| out.write_all(text.as_bytes()))?;
    output::note(&format!("{}: {added} added", path.display()));
    Ok(())
}

/// Takes the first finding that is a prediction, or else the first.
fn write_witness(report: &Report, path: &Path, options: &Options) -> Result<()> {
    let findings =
        report.inputs.iter().flat_map(|input| input.findings.iter().map(move |it| (input, it)));
    let Some((input, reported)) =
        findings.min_by_key(|(_, it)| (it.accepted.is_some(), it.finding.witness.is_none()))
    else {
        output::note("nothing was found, so no witness was written");
        return Ok(());
    };
    output::keep_off_terminal(path)?;
    let evidence = Evidence::of(input, reported, options)?;
    let mut header = evidence.source.header().clone();
    // The witness is no longer that run, and its sites still count lines in the input.
    header.schedule.take_if(|_| reported.finding.witness.is_some());
    header.time = None;
    header.file.get_or_insert_with(|| input.path.display().to_string());
    output::write(path, |out| {
        let mut writer = TraceWriter::new(out, &header)?;
        evidence.write_witness(&mut writer)?;
        writer.finish().map(drop)
    })?;
    output::note(&format!(
        "{}: the witness of the {} in {}",
        path.display(),
        reported.finding.kind.name(),
        input.path.display()
    ));
    Ok(())
}
