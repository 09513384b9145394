//! Turns every source into events: saved traces, kernels, dumps and other tools' files.
//!
//! [`open`] tells the kind of a file from its content. It gives either a trace to read, or a
//! [`Kernel`] that writes a trace each time it is run. Nothing here judges what the events show.
//!
//! A new kind of input is a variant of `detect::Kind` with its test there, and an arm in [`open`].

pub mod buffer;
#[doc(hidden)]
pub mod cohorts;
mod detect;
mod file;
mod groups;
mod import;
pub mod instrument;
mod kernel;
mod launch;
#[doc(hidden)]
pub mod launches;
mod library;
#[doc(hidden)]
pub mod margins;
mod selection;
#[doc(hidden)]
pub mod sort;
mod triton;
mod watcher;

use std::path::Path;

use trace_formats::{ReadError, Source, TraceFile};

pub use detect::{is_from_another_tool, is_input};
pub use file::read_text;
pub use groups::Groups;
pub use kernel::Kernel;
#[doc(hidden)]
pub use kernel::OtherPath;
pub use launch::LaunchOptions;
pub use trace_sim::Outcome as RunSummary;
pub use trace_sim::file::describe_io_error;
pub use trace_sim::{Error, Fill, Guess, LaunchFile, Run, Schedule, Sources, wording};
pub use trace_sim_tensix::Capture as TtsimCapture;

use detect::Kind;
use file::InputFile;

/// Decoding ahead costs about as much CPU time as it saves of waiting, which a shorter file
/// does not cause.
const LONG_TRACE_BYTES: u64 = 1 << 28;

/// An opened input.
#[non_exhaustive]
#[expect(clippy::large_enum_variant, reason = "boxing the kernel would break its callers")]
pub enum Input {
    /// The record of a run.
    Trace(Box<dyn Source + Send>),
    /// A program with its launch.
    Kernel(Kernel),
}

/// Opens a file of any kind that holds events or can make them. The path `-` is standard input.
/// Of several kernels, the launch file or `options` must choose one.
///
/// `threads` says how many the caller has for this input. One that no group needs decodes a long
/// trace ahead.
pub fn open(path: &Path, options: &LaunchOptions, threads: usize) -> Result<Input, Error> {
    InputFile::new(path)
        .and_then(|file| open_file(&file, options, threads))
        .map_err(|error| error.in_file(path))
}

fn open_file(file: &InputFile, options: &LaunchOptions, threads: usize) -> Result<Input, Error> {
    let path = file.path;
    let kind = detect::kind(file)?;
    match kind {
        Kind::Container => trace(TraceFile::open(file.content()).map(|trace| {
            let has_spare_thread = threads > trace.group_count().max(1);
            let is_long = file.content().metadata().is_ok_and(|it| it.len() >= LONG_TRACE_BYTES);
            trace.decode_ahead(has_spare_thread && is_long)
        })),
        Kind::TextTrace => trace(trace_formats::text::open(file.content())),
        Kind::Dump => Ok(Input::Trace(Box::new(buffer::Dumps::of_file(file, None)?.to_trace()?))),
        Kind::Amdgcn | Kind::Ptx | Kind::Binary => {
            let text = launches::KernelText::read(file, kind)?;
            text.launches(options)?.load_only().map(Input::Kernel)
        }
        Kind::Profile(profile) => trace(Ok(import::read(profile, &file.text(kind)?, path)?)),
        Kind::WatcherLog => trace(Ok(watcher::read(&file.text(kind)?)?)),
        Kind::TensixLaunch | Kind::TensixRecording => {
            let step_limit = options.step_limit.unwrap_or(Run::STEP_LIMIT);
            Ok(Kernel::whole(Box::new(trace_sim_tensix::Program::load(
                file.content(),
                step_limit,
            )?)))
        }
    }
}

/// What a run left behind, and can be saved as a binary trace.
#[non_exhaustive]
pub enum Recording {
    /// Debug buffers.
    Dumps(Box<buffer::Dumps>),
    /// A trace in the text form, or the file of a profiler or of the watcher.
    Trace(Box<dyn Source + Send>),
}

impl Recording {
    /// Opens dumps as [`Dumps::open`](buffer::Dumps::open) does, or one file of another kind.
    pub fn open(paths: &[impl AsRef<Path>], manifest: Option<&Path>) -> Result<Self, Error> {
        let [path] = paths else {
            return buffer::Dumps::open(paths, manifest).map(Box::new).map(Self::Dumps);
        };
        let open = || {
            let file = InputFile::new(path.as_ref())?;
            if let Ok(Kind::TextTrace | Kind::Profile(_) | Kind::WatcherLog) = detect::kind(&file)
                && let Input::Trace(source) = open_file(&file, &LaunchOptions::default(), 1)?
            {
                return Ok(Self::Trace(source));
            }
            buffer::Dumps::of_file(&file, manifest).map(Box::new).map(Self::Dumps)
        };
        open().map_err(|error: Error| error.in_file(path))
    }
}

fn trace(source: Result<impl Source + Send + 'static, ReadError>) -> Result<Input, Error> {
    Ok(Input::Trace(Box::new(source.map_err(|error| Error::new(error.to_string()))?)))
}
