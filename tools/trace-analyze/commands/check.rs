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
use crate::edits::Edits;
use crate::kernel_options::KernelOptions;
use crate::overwrite::{self, Sort};
use crate::{output, progress};

#[derive(clap::Args)]
pub struct Check {
    /// Traces, kernels, dumps or folders, told apart by their content; - is standard input
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    checking: Checking,
    #[command(flatten)]
    edits: Edits,
}

// The options of a check, which `record` and `run` share.
#[derive(clap::Args)]
pub struct Checking {
    #[command(flatten)]
    reports: Reports,
    #[command(flatten)]
    kernel: KernelOptions,
    /// Run this many schedules: the hostile set, then random priorities [default: those that can
    /// differ, within the budget]
    #[arg(long, value_name = "N", conflicts_with = "schedule")]
    schedules: Option<NonZeroUsize>,
    /// The instructions to spend on each of further groups, schedules and values of a kernel; 0
    /// adds none [default: 750000]
    #[arg(long, value_name = "N")]
    budget: Option<u64>,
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
    #[arg(long = "format", value_name = "FORMAT[=FILE]")]
    #[arg(value_parser = destinations::parse::<Format>, help = destinations::help::<Format>())]
    formats: Vec<Wanted<Format>>,
    /// Write the report to FILE and not to standard output
    #[arg(short, long, value_name = "FILE", default_value = "-", hide_default_value = true)]
    output: PathBuf,
    /// Write the schedule behind the first finding as a trace
    #[arg(long, value_name = "FILE")]
    witness: Option<PathBuf>,
    /// Add to the text or JSON a table and a verdict for each semaphore, mutex and circular buffer
    #[arg(long)]
    audit: bool,
    /// Of a clean input, say only what was not reached
    #[arg(short, long)]
    quiet: bool,
    /// Leave accepted findings out of SARIF, since GitHub opens an alert for a suppressed one
    #[arg(long)]
    omit_accepted: bool,
    /// Also quote source files below FOLDER; give it again to add more [default: the checkouts of
    /// the input and of the working directory]
    #[arg(long = "source-root", value_name = "FOLDER", value_parser = folder)]
    source_roots: Vec<PathBuf>,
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
    /// Call a kernel incomplete if fewer of its checked accesses and synchronisations ran
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    min_coverage: Option<f64>,
    /// Only warn of a missing wait whose operation is done this many modelled cycles early
    #[arg(long, value_name = "CYCLES")]
    warn_slack: Option<u64>,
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
        let Self { inputs, checking, edits } = self;
        edits.guard(&inputs)?;
        checking.guard(&inputs, edits.output())?;
        let mut report = checking.check(&inputs)?;
        // The report is written even where the edits fail.
        let edited = edits.run(&mut report);
        let verdict = checking.conclude(report)?;
        edited.map(|()| verdict)
    }
}

impl Checking {
    /// What the options say about a kernel's launch and its groups.
    pub fn launch(&self) -> Result<Options> {
        Ok(self.kernel.clone().over(self.policy.options()?.0))
    }

    /// Refuses the outputs of a check of `inputs`, with any that is `saved` first, if one would
    /// replace what it must not.
    pub fn guard(&self, inputs: &[PathBuf], saved: Option<(&Path, Sort)>) -> Result<()> {
        let reports = self.reports.destinations()?.into_iter().map(|(_, path)| (path, Sort::Other));
        let witness = self.reports.witness.as_deref().map(|path| (path, Sort::Witness));
        let outputs = Vec::from_iter(saved.into_iter().chain(reports).chain(witness));
        let settings = self.policy.settings()?;
        // A rerun would find the witness in its folder, unless the settings leave it out.
        let is_excluded = witness.is_some_and(|(path, _)| settings.options().excludes(path));
        let inputs = inputs.iter().filter(|input| !(is_excluded && input.is_dir()));
        let baseline = self.policy.baseline(&settings);
        let read = [baseline.as_ref(), self.policy.config.as_ref(), self.kernel.launch_file()];
        overwrite::guard(&outputs, inputs.chain(read.into_iter().flatten()))
    }

    /// The settings, with all these options over them.
    pub fn options(&self) -> Result<Options> {
        let (mut options, _) = self.policy.options()?;
        options.source_roots.extend(self.reports.source_roots.iter().cloned());
        options.schedules = self.schedules.map_or(options.schedules, Schedules::Count);
        options.budget = self.budget.or(options.budget);
        options.jobs = self.jobs.or(options.jobs);
        options.shard = self.shard;
        options.plain = self.plain;
        Ok(self.kernel.clone().over(options))
    }

    pub fn run(self, inputs: &[PathBuf]) -> Result<Verdict> {
        self.guard(inputs, None)?;
        self.conclude(self.check(inputs)?)
    }

    fn check(&self, inputs: &[PathBuf]) -> Result<Report> {
        let options = self.options()?;
        let progress = Progress::default();
        let check = || trace_check::check(inputs, &options, &progress);
        Ok(progress::showing(|| status(&progress), check))
    }

    /// Writes all that was asked for about a check.
    pub fn conclude(&self, mut report: Report) -> Result<Verdict> {
        let destinations = self.reports.destinations()?;
        let baseline_path = self.policy.baseline(&self.policy.settings()?);
        report.inputs.iter().filter_map(|input| input.error.as_deref()).for_each(output::error);

        // One output that fails must not cost the others.
        let mut written = Vec::new();
        if let (Some(reason), Some(path)) = (&self.policy.accept, &baseline_path) {
            written.push(accept(&mut report, reason, path));
        }
        progress::showing(|| "trying the help".into(), || report.try_help());
        let exhibits = self.reports.gather(&report);
        for (format, path) in destinations {
            let style = self.reports.style(path);
            written.push(output::write(path, |out| format.render(&report, &exhibits, &style, out)));
        }
        written.extend(
            self.reports.witness.as_ref().map(|path| write_witness(&report, path, &report.options)),
        );
        written.into_iter().collect::<Result<()>>()?;
        Ok(report.verdict())
    }
}

impl Reports {
    fn destinations(&self) -> Result<Vec<(Format, &Path)>> {
        let all = destinations::resolve(&self.formats, &self.output)?;
        if self.audit
            && !all.iter().any(|(format, _)| matches!(format, Format::Text | Format::Json))
        {
            bail!("the audit is part of the text report and of JSON; add `--format text=FILE`");
        }
        Ok(all)
    }

    /// Reads and runs again whatever the reports need beyond the findings.
    fn gather(&self, report: &Report) -> Exhibits {
        let wants = |wanted| self.formats.iter().any(|&(format, _)| format == wanted);
        let mut exhibits = Exhibits::default();
        if wants(Format::Html) {
            exhibits.gather_pictures(report);
        }
        if wants(Format::Perfetto) {
            exhibits.gather_traces(report);
        }
        if self.audit {
            exhibits.gather_audits(report);
        }
        exhibits
    }

    fn style(&self, path: &Path) -> Style {
        let is_wanted =
            || anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never;
        let mut style = Style::default();
        style.quiet = self.quiet;
        style.omit_accepted = self.omit_accepted;
        style.color = match self.color {
            ColorChoice::Auto => output::is_stdout(path) && is_wanted(),
            choice => choice == ColorChoice::Always,
        };
        style
    }
}

impl Policy {
    fn settings(&self) -> Result<Settings> {
        Ok(match &self.config {
            Some(path) => Settings::read(path)?,
            None if self.no_config => Settings::default(),
            None => Settings::find()?,
        })
    }

    fn baseline(&self, settings: &Settings) -> Option<PathBuf> {
        self.baseline.clone().or_else(|| settings.baseline())
    }

    /// The settings with these options over them, and the baseline's path.
    fn options(&self) -> Result<(Options, Option<PathBuf>)> {
        let settings = self.settings()?;
        let mut options = settings.options();
        options.warn_slack = self.warn_slack.or(options.warn_slack);
        options.min_coverage = self.min_coverage.or(options.min_coverage);
        options.levels.set(Level::Allow, &self.allow);
        options.levels.set(Level::Warn, &self.warn);
        options.levels.set(Level::Deny, &self.deny);
        let path = self.baseline(&settings);
        match (&path, &self.accept) {
            (None, Some(_)) => {
                bail!("`--accept` needs a baseline to add to; name one with `--baseline FILE`")
            }
            (_, Some(reason)) if reason.trim().is_empty() => bail!("`--accept` needs a reason"),
            (Some(path), None) => options.baseline = Some(Baseline::read(path)?),
            // `accept` applies it, as it stands after the check. A mistake in it is told before.
            (Some(path), Some(_)) if path.exists() => _ = Baseline::read(path)?,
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

fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim_end_matches('%').parse().ok();
    number.filter(|it| (0.0..=100.0).contains(it)).ok_or("expected a percentage from 0 to 100")
}

fn folder(text: &str) -> Result<PathBuf, &'static str> {
    Some(PathBuf::from(text)).filter(|path| path.is_dir()).ok_or("there is no such folder")
}

/// Applies the baseline and adds to it under a lock, so that runs at the same time keep each
/// other's entries and add none twice.
fn accept(report: &mut Report, reason: &str, path: &Path) -> Result<()> {
    let _lock = output::lock(path)?;
    if path.exists() {
        Baseline::read(path)?.apply(report);
    }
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
    Sort::mark_as_witness(&mut header);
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
