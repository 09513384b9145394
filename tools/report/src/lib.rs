//! Renders the [`Report`] of a check for people and for machines, with one file for each format.
//!
//! Nothing here decides a verdict or runs a kernel: what a picture needs comes as [`Exhibits`].
//! Text that came from an input stays text in every format.

mod audit;
mod deprecated;
mod diagnostic;
mod explanation;
mod help;
mod html;
mod json;
mod junit;
mod llk;
mod machine_code;
mod perfetto;
mod repair_json;
mod sarif;
mod source_language;
mod stalls;
mod steps;
mod text;
mod words;

use std::io::{self, Write};

use trace_check::{Exhibits, Report};

#[allow(deprecated)]
pub use deprecated::write_audit;
pub use explanation::{Explanation, explain};
pub use stalls::{Detail, StallFormat};
pub use words::printable;

/// An output format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Diagnostics for a terminal.
    Text,
    /// Every fact of the report, for scripts.
    Json,
    /// SARIF 2.1.0, for code scanning.
    Sarif,
    /// JUnit XML, with a test case for each input.
    Junit,
    /// One page with pictures, which needs nothing else.
    Html,
    /// A timeline for Perfetto, with the findings as markers.
    Perfetto,
}

/// Choices that change how a report looks, and never what it concludes.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Style {
    /// Text has ANSI colours.
    pub color: bool,
    /// Text leaves out the inputs that are clean and have no warning.
    pub quiet: bool,
    /// SARIF leaves out accepted findings, where it would mark them as suppressed.
    pub omit_accepted: bool,
}

impl Format {
    /// Every format.
    pub const ALL: &[Self] =
        &[Self::Text, Self::Json, Self::Sarif, Self::Junit, Self::Html, Self::Perfetto];

    /// The name that options use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Json => "json",
            Self::Sarif => "sarif",
            Self::Junit => "junit",
            Self::Html => "html",
            Self::Perfetto => "perfetto",
        }
    }

    /// Writes `report` in this format. A page draws the pictures of `exhibits`, a timeline shows
    /// its traces, and text and JSON have its audits.
    pub fn render(
        self,
        report: &Report,
        exhibits: &Exhibits,
        style: &Style,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        match self {
            Self::Text => {
                text::write(report, style, out)?;
                let mut audits = exhibits.audits();
                audits
                    .try_for_each(|(index, it)| audit::text::write(&report.inputs[index], it, out))
            }
            Self::Json => json::write(report, exhibits, out),
            Self::Sarif => sarif::write(report, style, out),
            Self::Junit => junit::write(report, out),
            Self::Html => html::write(report, exhibits, out),
            Self::Perfetto => {
                let traces = exhibits.traces().map(|(index, source)| {
                    let input = &report.inputs[index];
                    Ok(perfetto::Trace {
                        path: &input.path,
                        source: source?,
                        findings: &input.findings,
                    })
                });
                perfetto::write(traces, out)
            }
        }
    }
}
