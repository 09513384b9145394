//! The options that say what fails a run, over the settings file and the baseline.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::builder::NonEmptyStringValueParser;
use trace_check::{Baseline, Level, Options, Report, Selector, Settings};

use crate::output;

#[derive(clap::Args)]
#[command(next_help_heading = "What fails a run")]
pub struct Policy {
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
    pub accept: Option<String>,
    /// The settings file [default: trace-analyze.toml here or in a folder above]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Read no settings file
    #[arg(long, conflicts_with = "config")]
    no_config: bool,
}

impl Policy {
    pub fn settings(&self) -> Result<Settings> {
        Ok(match &self.config {
            Some(path) => Settings::read(path)?,
            None if self.no_config => Settings::default(),
            None => Settings::find()?,
        })
    }

    pub fn baseline(&self, settings: &Settings) -> Option<PathBuf> {
        self.baseline.clone().or_else(|| settings.baseline())
    }

    /// The settings with these options over them, and the baseline's path.
    pub fn options(&self) -> Result<(Options, Option<PathBuf>)> {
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

fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim_end_matches('%').parse().ok();
    number.filter(|it| (0.0..=100.0).contains(it)).ok_or("expected a percentage from 0 to 100")
}

/// Applies the baseline and adds to it under a lock, so that runs at the same time keep each
/// other's entries and add none twice.
pub fn accept(report: &mut Report, reason: &str, path: &Path) -> Result<()> {
    let _lock = output::lock(path)?;
    if path.exists() {
        Baseline::read(path)?.apply(report);
    }
    let (text, added) = Baseline::extended(path, report, reason)?;
    output::write(path, |out| out.write_all(text.as_bytes()))?;
    output::note(&format!("{}: {added} added", path.display()));
    Ok(())
}
