//! The events behind an input or a finding, for whatever needs more than a verdict.
//!
//! A report keeps no trace. Files are opened again, and kernels are run again, which gives the same
//! events.

use std::io::{self, Seek};
use std::path::Path;

use tempfile::{SpooledData, SpooledTempFile};
use trace_analyzer::Finding;
use trace_collector::{Groups, Input, Kernel, Run, RunSummary, Schedule, describe_io_error};
use trace_formats::{Sink, Source};

use crate::{Error, Options, Outcome, Reported};

/// The size at which a simulated trace moves from memory to a temporary file.
const SPILL_BYTES: usize = 16 << 20;

/// The trace that `path` holds or, for a kernel, one run of it. A run under the fair schedule has
/// timings.
pub fn trace_of(path: &Path, options: &Options) -> Result<Box<dyn Source + Send>, Error> {
    open(path, options, options.schedules.first(), &options.groups)
        .map_err(|error| error.in_file(path))
}

/// As [`trace_of`], for an input that has been read before. It refuses a pipe, which would block.
#[doc(hidden)]
pub fn trace_again(path: &Path, options: &Options) -> Result<Box<dyn Source + Send>, Error> {
    require_file(path)?;
    trace_of(path, options)
}

/// Fails unless a checked input can be read or run again.
pub(crate) fn require_rerun(input: &Outcome) -> Result<(), Error> {
    if input.launches.is_some() {
        let problem =
            "a program cannot be run again; keep its traces with `--save`, and name those";
        return Err(Error::new(problem).in_file(&input.path));
    }
    require_file(&input.path)
}

fn require_file(path: &Path) -> Result<(), Error> {
    if path.is_file() {
        return Ok(());
    }
    Err(Error::new("a pipe cannot be read again; save it to a file first").in_file(path))
}

fn open(
    path: &Path,
    options: &Options,
    schedule: Schedule,
    groups: &Groups,
) -> Result<Box<dyn Source + Send>, Error> {
    match options.open(path, 1)? {
        Input::Trace(source) => Ok(source),
        Input::Kernel(kernel) => {
            Ok(record(&kernel, &kernel.groups(groups)?, &options.timed_run(schedule))?.0)
        }
        _ => Err(Error::new("this kind of input holds no events")),
    }
}

/// Runs a kernel into a container and opens that.
pub(crate) fn record(
    kernel: &Kernel,
    groups: &[u64],
    run: &Run,
) -> Result<(Box<dyn Source + Send>, RunSummary), Error> {
    spooled(|spool| kernel.record_with_summary(groups, run, spool))
}

/// Opens the container that `write` writes.
pub(crate) fn spooled<T>(
    write: impl FnOnce(&mut SpooledTempFile) -> io::Result<T>,
) -> Result<(Box<dyn Source + Send>, T), Error> {
    let mut spool = spool_file();
    let summary = write(&mut spool).map_err(not_kept)?;
    Ok((open_spool_file(spool)?, summary))
}

pub(crate) fn spool_file() -> SpooledTempFile {
    SpooledTempFile::new(SPILL_BYTES)
}

pub(crate) fn not_kept(error: io::Error) -> Error {
    Error::new(format!("its trace could not be kept: {}", describe_io_error(&error)))
}

pub(crate) fn open_spool_file(mut spool: SpooledTempFile) -> Result<Box<dyn Source + Send>, Error> {
    spool.rewind().map_err(not_kept)?;
    let source = match spool.into_inner() {
        SpooledData::InMemory(bytes) => trace_formats::open_bytes(bytes.into_inner()),
        SpooledData::OnDisk(file) => trace_formats::open_reader(file),
    };
    source.map_err(|error| Error::new(error.to_string()))
}

/// A finding with the trace in which it was found.
#[non_exhaustive]
pub struct Evidence {
    /// The trace. For a kernel it holds one group, run under the finding's schedule.
    pub source: Box<dyn Source + Send>,
    /// The finding, whose `group` counts in `source`.
    pub finding: Finding,
}

impl Evidence {
    /// Gets the evidence for a finding of `input`, which was checked with `options`.
    pub fn of(input: &Outcome, reported: &Reported, options: &Options) -> Result<Self, Error> {
        let get = || -> Result<Self, Error> {
            let mut finding = reported.finding.clone();
            if let Some(bytes) = &reported.trace {
                let source = trace_formats::open_bytes(bytes.to_vec());
                finding.group = 0;
                return Ok(Self {
                    source: source.map_err(|it| Error::new(it.to_string()))?,
                    finding,
                });
            }
            require_rerun(input)?;
            let mut schedule = Schedule::default();
            let mut groups = Groups::All;
            if let Some(text) = reported.schedule.as_ref().filter(|_| input.simulated) {
                let group = std::mem::take(&mut finding.group) as u64;
                schedule = text.parse()?;
                groups = Groups::Listed(vec![group..=group]);
            }
            let options = options.with_launch(&input.choice.with(&reported.values));
            Ok(Self { source: open(&input.path, &options, schedule, &groups)?, finding })
        };
        get().map_err(|error| error.in_file(&input.path))
    }

    /// Writes one group whose replay shows the finding: its witness, or where it has none, its own
    /// run.
    pub fn write_witness(&self, sink: &mut dyn Sink) -> io::Result<()> {
        match self.finding.witness {
            Some(_) => trace_analyzer::write_witness(&*self.source, &self.finding, sink),
            None => copy_group(&*self.source, self.finding.group, sink),
        }
    }
}

pub(crate) fn copy_group(source: &dyn Source, index: usize, sink: &mut dyn Sink) -> io::Result<()> {
    let group = source.group(index).map_err(io::Error::other)?;
    let mut batch = trace_formats::Batch::default();
    sink.begin_group(&group)?;
    for agent in (0..group.agents.len() as u32).map(trace_formats::AgentId) {
        let mut stream = source.stream(index, agent);
        while stream.next_batch(&mut batch).map_err(io::Error::other)? {
            sink.batch(&group, agent, &batch)?;
        }
    }
    sink.end_group(&group)
}
