//! Released functions that have a successor.

use std::io::{self, Write};

use trace_check::{Exhibits, Report};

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
