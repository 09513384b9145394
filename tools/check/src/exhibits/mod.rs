//! What some formats show beyond the findings: scenes, stalls, audits and whole traces.
//!
//! A report keeps no events, so these are gathered in a step of their own, which reads inputs and
//! runs kernels again. A renderer is handed the result, and runs nothing.
//!
//! Only [`Exhibits`] is stable. The other types pass from this crate to `trace-report`.

pub mod audit;
mod final_state;
mod holds;
mod scene;
mod series;

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use trace_analyzer::stalls::Grouping;
use trace_collector::{Input, describe_io_error};
use trace_formats::Source;

use self::audit::Audit;
pub use self::final_state::{FinalState, Need};
pub use self::scene::{REACH, Scene, anchors, is_access, is_at, is_same, object};
pub use self::series::{Point, Series, SeriesMark};
use crate::evidence::require_rerun;
use crate::stalls::{StallReport, measure};
use crate::{Error, Evidence, Options, Outcome, Report, trace_of};

/// Each scene and each table of stalls reads a trace again, or runs a kernel again.
const USUAL_SCENES: usize = 40;
/// Where more inputs than that have findings. A page has room for about so many.
const MOST_SCENES: usize = 160;
const MOST_STALL_TABLES: usize = 12;

/// Pictures, audits and traces for one [`Report`]. The default has none, which is all that text,
/// JSON, SARIF and JUnit need.
#[derive(Debug, Default)]
pub struct Exhibits {
    /// By the index of the input, and of the finding in it.
    scenes: BTreeMap<(usize, usize), Result<Scene, String>>,
    stalls: BTreeMap<usize, StallReport>,
    /// For each input, a file that holds its events.
    traces: BTreeMap<usize, Result<PathBuf, Error>>,
    audits: BTreeMap<usize, Result<Audit, Error>>,
    /// Holds the runs of kernels.
    folder: Option<TempDir>,
}

/// The indices of a report's inputs, those that most need a reader's eye first.
pub fn by_urgency(report: &Report) -> Vec<usize> {
    let mut order = Vec::from_iter(0..report.inputs.len());
    order.sort_by_key(|&index| {
        let input = &report.inputs[index];
        (input.verdict(), input.findings.is_empty())
    });
    order
}

/// The inputs that were read or run, with their indices.
fn with_events(report: &Report) -> impl Iterator<Item = (usize, &Outcome)> {
    report.inputs.iter().enumerate().filter(|(_, input)| input.coverage.schedules > 0)
}

impl Exhibits {
    /// Gathers what the HTML page draws: scenes of open findings, one of each input before any gets
    /// a second, and the stalls of the first inputs that have any.
    pub fn gather_pictures(&mut self, report: &Report) {
        let mut wanted = Vec::new();
        for index in by_urgency(report) {
            let input = &report.inputs[index];
            let open = input.findings.iter().enumerate().filter(|(_, it)| it.accepted.is_none());
            wanted.extend(open.zip(0..).map(|((number, _), turn)| (turn, index, number)));
            if self.stalls.len() < MOST_STALL_TABLES {
                self.stalls.extend(stalls_of(input, &report.options).map(|it| (index, it)));
            }
        }
        wanted.sort_by_key(|&(turn, ..)| turn);
        let firsts = wanted.partition_point(|&(turn, ..)| turn == 0);
        for &(_, index, number) in wanted.iter().take(firsts.clamp(USUAL_SCENES, MOST_SCENES)) {
            let input = &report.inputs[index];
            let evidence = Evidence::of(input, &input.findings[number], &report.options);
            let scene = evidence.map_err(|error| error.message).and_then(|it| Scene::of(&it));
            self.scenes.insert((index, number), scene);
        }
    }

    /// Gathers a handshake audit of each input that could be read. Text and JSON show them.
    pub fn gather_audits(&mut self, report: &Report) {
        for (index, input) in with_events(report) {
            self.audits.insert(index, Audit::of(input, &report.options));
        }
    }

    /// Gathers what a timeline shows: the trace of each input that could be read. A kernel runs
    /// once, into a temporary file.
    pub fn gather_traces(&mut self, report: &Report) {
        for (index, input) in with_events(report) {
            let trace = self.trace_file(index, input, &report.options);
            self.traces.insert(index, trace.map_err(|error| error.in_file(&input.path)));
        }
    }

    fn trace_file(
        &mut self,
        index: usize,
        input: &Outcome,
        options: &Options,
    ) -> Result<PathBuf, Error> {
        require_rerun(input)?;
        if !input.simulated {
            return Ok(input.path.clone());
        }
        let Input::Kernel(kernel) = options.with_launch(&input.choice).open(&input.path, 1)? else {
            return Ok(input.path.clone());
        };
        let groups = kernel.groups(&options.groups)?;
        let run = options.timed_run(options.schedules.first());
        let saved = self.folder().and_then(|folder| {
            let path = folder.join(format!("{index}.trace.zst"));
            kernel.record(&groups, &run, File::create(&path)?)?;
            Ok(path)
        });
        saved.map_err(|error| {
            Error::new(format!("its trace could not be kept: {}", describe_io_error(&error)))
        })
    }

    fn folder(&mut self) -> std::io::Result<&Path> {
        let folder = self.folder.take().map_or_else(TempDir::new, Ok)?;
        Ok(self.folder.insert(folder).path())
    }

    /// The scene of a finding, or why it could not be made. Nothing if none was gathered.
    #[doc(hidden)]
    pub fn scene(&self, input: usize, finding: usize) -> Option<&Result<Scene, String>> {
        self.scenes.get(&(input, finding))
    }

    /// The stalls of an input, if they were gathered and it has any.
    #[doc(hidden)]
    pub fn stalls(&self, input: usize) -> Option<&StallReport> {
        self.stalls.get(&input)
    }

    /// The gathered audits, each with the index of its input.
    #[doc(hidden)]
    pub fn audits(&self) -> impl Iterator<Item = (usize, &Result<Audit, Error>)> {
        self.audits.iter().map(|(&index, audit)| (index, audit))
    }

    /// Opens the gathered traces one at a time, each with the index of its input.
    #[doc(hidden)]
    pub fn traces(&self) -> impl Iterator<Item = (usize, Result<Box<dyn Source + Send>, Error>)> {
        let open = |path: PathBuf| trace_of(&path, &Options::default());
        self.traces.iter().map(move |(&index, path)| (index, path.clone().and_then(open)))
    }
}

fn stalls_of(input: &Outcome, options: &Options) -> Option<StallReport> {
    if input.error.is_some() || require_rerun(input).is_err() {
        return None;
    }
    let options = options.with_launch(&input.choice);
    let measurement = measure(std::slice::from_ref(&input.path), &options, Grouping::Site);
    let has_rows = !measurement.table.stalls.is_empty() || !measurement.table.zones.is_empty();
    has_rows.then(|| StallReport::new(measurement, None, &[]))
}
