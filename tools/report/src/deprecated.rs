//! Released functions that have a successor.

use std::io::{self, Write};

use trace_check::{Exhibits, Options, Outcome, Report};

use crate::{Format, Style};

impl Format {
    /// Writes `report` in this format. A page or a timeline reads inputs and runs kernels again.
    #[deprecated = "gather `trace_check::Exhibits`, and call `Format::render`"]
    pub fn write(self, report: &Report, style: &Style, out: &mut dyn Write) -> io::Result<()> {
        let mut exhibits = Exhibits::default();
        match self {
            Self::Html => exhibits.gather_pictures(report),
            Self::Perfetto => exhibits.gather_traces(report),
            _ => {}
        }
        self.render(report, &exhibits, style, out)
    }
}

/// Runs or reads a checked input once more, and writes who does what to each of its objects.
#[deprecated = "call `trace_check::Exhibits::gather_audits`, and render the report as text"]
pub fn write_audit(input: &Outcome, options: &Options, out: &mut dyn Write) -> io::Result<()> {
    crate::audit::text::write(input, &trace_check::exhibits::audit::Audit::of(input, options), out)
}
