//! The options that say what a check writes, and where.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::ColorChoice;
use trace_check::{Evidence, Exhibits, Options, Report};
use trace_formats::TraceWriter;
use trace_report::{Format, Style};

use crate::destinations::{self, Wanted};
use crate::output;
use crate::overwrite::Sort;

#[derive(clap::Args)]
#[command(next_help_heading = "Reports")]
pub struct Reports {
    #[arg(long = "format", value_name = "FORMAT[=FILE]")]
    #[arg(value_parser = destinations::parse::<Format>, help = destinations::help::<Format>())]
    formats: Vec<Wanted<Format>>,
    /// Write the report to FILE and not to standard output
    #[arg(short, long, value_name = "FILE", default_value = "-", hide_default_value = true)]
    output: PathBuf,
    /// Write the schedule behind the first finding as a trace
    #[arg(long, value_name = "FILE")]
    pub witness: Option<PathBuf>,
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
    pub source_roots: Vec<PathBuf>,
    /// When text has colours
    #[arg(long, value_name = "WHEN", default_value_t)]
    color: ColorChoice,
}

impl Reports {
    pub fn destinations(&self) -> Result<Vec<(Format, &Path)>> {
        let all = destinations::resolve(&self.formats, &self.output)?;
        if self.audit
            && !all.iter().any(|(format, _)| matches!(format, Format::Text | Format::Json))
        {
            bail!("the audit is part of the text report and of JSON; add `--format text=FILE`");
        }
        Ok(all)
    }

    /// Reads and runs again whatever the reports need beyond the findings.
    pub fn gather(&self, report: &Report) -> Exhibits {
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

    pub fn style(&self, path: &Path) -> Style {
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

fn folder(text: &str) -> Result<PathBuf, &'static str> {
    Some(PathBuf::from(text)).filter(|path| path.is_dir()).ok_or("there is no such folder")
}

/// Takes the first finding that is a prediction, or else the first.
pub fn write_witness(report: &Report, path: &Path, options: &Options) -> Result<()> {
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
