//! Tells what a file holds and what wrote it, so that an output does not take the place of
//! something that cannot be made again.

use std::path::Path;

use trace_formats::{Header, Source, TraceFile, decode};
use trace_sim::LaunchFile;

use crate::detect::{self, Kind};
use crate::file::InputFile;

/// Ends the producer of a witness, which is otherwise like the trace that it was taken from.
const WITNESS_MARK: &str = " (witness)";
/// Starts the name of every register and parameter that `instrument` adds.
const PROBE_PREFIX: &str = "trace_analyze_";
/// The last line of a repaired kernel. It is a comment in PTX and in AMD assembly.
const REPAIRED_MARK: &str = "// Repaired by trace-analyze.";
const INSTRUMENTED_PRODUCER: &str = ", from an instrumented kernel";

/// What a file is. The commands write the sorts up to `Recording`, and repaired kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Sort {
    /// A report, or any other file that the tool does not read.
    Other,
    SimulatedTrace,
    CollectedTrace,
    Witness,
    PrintedTrace,
    Dump,
    InstrumentedKernel,
    InstrumentedLaunch,
    InstrumentedManifest,
    /// Of a tt-metal program.
    Recording,
    DamagedTrace,
    TextTrace,
    Profile,
    Kernel,
    SourceCode,
    Launch,
    Manifest,
    /// A baseline or settings.
    Policy,
    /// What `--fix` wrote.
    RepairedKernel,
}

impl Sort {
    /// What a message calls such a file.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Other => "a report",
            Self::SimulatedTrace => "a simulated trace",
            Self::CollectedTrace => "a collected trace",
            Self::Witness => "a witness",
            Self::PrintedTrace => "a trace that `dump` printed",
            Self::Dump => "a dump of a debug buffer",
            Self::InstrumentedKernel => "an instrumented kernel",
            Self::InstrumentedLaunch => "an instrumented kernel's launch file",
            Self::InstrumentedManifest => "an instrumented kernel's manifest",
            Self::Recording => "a recording of a tt-metal program",
            Self::DamagedTrace => "a damaged trace",
            Self::TextTrace => "a text trace",
            Self::Profile => "a profile or a log",
            Self::Kernel => "a kernel or a program",
            Self::SourceCode => "source code",
            Self::Launch => "a launch file",
            Self::Manifest => "a manifest",
            Self::RepairedKernel => "a repaired kernel",
            Self::Policy => "a baseline or settings",
        }
    }

    /// The sort of a binary trace with this header.
    pub fn of_trace(header: &Header) -> Self {
        if header.producer.ends_with(WITNESS_MARK) {
            Self::Witness
        } else if header.schedule.is_some() {
            Self::SimulatedTrace
        } else {
            Self::CollectedTrace
        }
    }

    /// Makes `header` that of a witness.
    pub fn mark_as_witness(header: &mut Header) {
        if Self::of_trace(header) != Self::Witness {
            header.producer += WITNESS_MARK;
        }
    }

    /// Makes `text` that of a repaired kernel.
    pub fn mark_as_repaired(text: &mut String) {
        if !text.trim_end().ends_with(REPAIRED_MARK) {
            let gap = if text.ends_with('\n') { "" } else { "\n" };
            text.extend([gap, REPAIRED_MARK, "\n"]);
        }
    }

    /// The sort of the file at `path`. An empty file, a device and a pipe hold nothing to lose.
    pub fn of_file(path: &Path) -> Self {
        let file = path.is_file().then(|| InputFile::new(path).ok()).flatten();
        let Some(file) = file.filter(|file| !file.head.is_empty()) else { return Self::Other };
        match detect::by_content(&file.head) {
            Some(Kind::Container) => TraceFile::open(path)
                .map_or(Self::DamagedTrace, |trace| Self::of_trace(trace.header())),
            Some(Kind::TextTrace) if is_printed(&decode(&file.head)) => Self::PrintedTrace,
            Some(Kind::TextTrace) => Self::TextTrace,
            Some(Kind::Dump) => Self::Dump,
            Some(Kind::Ptx) if file.text(Kind::Ptx).is_ok_and(|ptx| has_probes(&ptx)) => {
                Self::InstrumentedKernel
            }
            Some(kind @ (Kind::Ptx | Kind::Amdgcn))
                if file.text(kind).is_ok_and(|text| text.trim_end().ends_with(REPAIRED_MARK)) =>
            {
                Self::RepairedKernel
            }
            Some(Kind::TensixLaunch) => Self::Launch,
            Some(Kind::TensixRecording) => Self::Recording,
            Some(Kind::Profile(_) | Kind::WatcherLog) => Self::Profile,
            Some(_) => Self::Kernel,
            None => of_companion(&file),
        }
    }
}

/// `dump` seals a trace, numbers its sites, and sets each group off with a blank line and a quoted
/// name. A person or another writer seldom does all that.
fn is_printed(text: &str) -> bool {
    let is_sealed = text.lines().next().is_some_and(|first| first.ends_with(" sealed"));
    let has_its_layout = text.contains("\n\ngroup \"") && text.contains("\nsite s0 \"");
    is_sealed && (has_its_layout || !text.contains("\nagent "))
}

fn has_probes(ptx: &str) -> bool {
    ptx.contains(&format!(".reg .pred %{PROBE_PREFIX}"))
}

/// The sort of a file that is no input by its content, but may be read with one. Its name counts
/// too, since a file that is being edited may not parse.
fn of_companion(file: &InputFile) -> Sort {
    let name = file.path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let text = decode(&file.head);
    let is_json = text.trim_start().starts_with('{');
    let has_key = |key: &str| is_json && text.contains(&format!("\"{key}\""));
    let has_line = |starts: &[&str]| {
        text.lines().any(|line| starts.iter().any(|start| line.starts_with(start)))
    };
    let is_report = has_key("schema") || has_key("$schema");
    let has_sizes = |launch: &LaunchFile| launch.grid.is_some() || launch.block.is_some();
    let is_launch = LaunchFile::parse_all(&text).is_ok_and(|all| all.iter().any(has_sizes));

    if name.ends_with(".manifest.json") || !is_report && has_key("sites") {
        let is_instrumented = text.contains(INSTRUMENTED_PRODUCER);
        if is_instrumented { Sort::InstrumentedManifest } else { Sort::Manifest }
    } else if name.ends_with(".launch.json") || is_launch {
        let manifest = file.path.with_extension("").with_extension("manifest.json");
        let is_instrumented =
            text.contains(PROBE_PREFIX) || Sort::of_file(&manifest) == Sort::InstrumentedManifest;
        if is_instrumented { Sort::InstrumentedLaunch } else { Sort::Launch }
    } else if name.ends_with(".kernels.json") || !is_report && has_key("num_warps") {
        Sort::Launch
    } else if name.ends_with(".toml") || has_line(&["[[accept]]", "[[must-fail]]", "version = "]) {
        Sort::Policy
    } else if file.head.starts_with(b"\x7fELF") || name.ends_with(".s") {
        Sort::Kernel
    } else if trace_sim::is_source_file(file.path) {
        Sort::SourceCode
    } else {
        Sort::Other
    }
}
