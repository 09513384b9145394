//! A check from its options to its reports, which `check`, `record`, `run` and `serve` share.
//!
//! Its structures of options have no doc comment, since clap would take one for a command's help.

mod policy;
mod reports;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use indicatif::HumanCount;
use trace_check::{Options, Progress, Report, Schedules, Shard, Verdict};

use self::policy::{Policy, accept};
use self::reports::{Reports, write_witness};
use crate::kernel_options::KernelOptions;
use crate::overwrite::{self, Sort};
use crate::{output, progress};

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

    pub fn check(&self, inputs: &[PathBuf]) -> Result<Report> {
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

fn status(progress: &Progress) -> String {
    let [inputs, done, runs, events] =
        [&progress.inputs, &progress.inputs_done, &progress.runs, &progress.events]
            .map(|count| count.load(Relaxed));
    let inputs = if inputs > 1 { format!("{done} of {inputs} inputs, ") } else { String::new() };
    let runs = if runs > 0 { format!("{runs} runs, ") } else { String::new() };
    format!("checking: {inputs}{runs}{} events", HumanCount(events))
}
