//! Renders a [`StallReport`], with one file for each format. Every format says when time is
//! modelled.

mod csv;
pub(crate) mod figures;
pub(crate) mod histogram;
mod json;
pub(crate) mod listings;
mod log;
mod text;

use std::io::{self, Write};

use trace_check::Options;
use trace_check::stalls::StallReport;

/// An output format for stalls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StallFormat {
    /// A ranked table and histograms for a terminal.
    Text,
    /// Every figure, for scripts.
    Json,
    /// A row for each row of the table.
    Csv,
    /// The standard HdrHistogram interval log.
    Log,
    /// One page that needs nothing else.
    Html,
    /// A timeline for Perfetto.
    Perfetto,
}

/// How much of a table the text shows.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Detail {
    /// The rows of each table.
    pub rows: usize,
    /// The rows whose histogram is drawn.
    pub histograms: usize,
    /// The longest waits that are listed.
    pub longest: usize,
    /// Whether each interval of time is listed, in the text and in the log.
    pub over_time: bool,
}

impl Default for Detail {
    fn default() -> Self {
        Self { rows: 20, histograms: 3, longest: 5, over_time: false }
    }
}

impl StallFormat {
    /// Every format.
    pub const ALL: &[Self] =
        &[Self::Text, Self::Json, Self::Csv, Self::Log, Self::Html, Self::Perfetto];

    /// The name that options use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Json => "json",
            Self::Csv => "csv",
            Self::Log => "hlog",
            Self::Html => "html",
            Self::Perfetto => "perfetto",
        }
    }

    /// Writes `report` in this format. A timeline opens the inputs again, with `options`.
    pub fn write(
        self,
        report: &StallReport,
        detail: Detail,
        options: &Options,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        match self {
            Self::Text => out.write_all(text::render(report, detail).as_bytes()),
            Self::Json => json::write(report, out),
            Self::Csv => csv::write(report, out),
            Self::Log => log::write(&report.now, detail, out),
            Self::Html => crate::html::write_stalls(report, out),
            Self::Perfetto => {
                let traces = report.now.inputs.iter().map(|path| {
                    let source = trace_check::trace_again(path, options)?;
                    Ok(crate::perfetto::Trace { path, source, findings: &[] })
                });
                crate::perfetto::write(traces, out)
            }
        }
    }
}
