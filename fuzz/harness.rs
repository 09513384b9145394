//! What the fuzz targets share. Each saves its input as a file and takes it the way a user's file
//! goes: through detection, its parser, the analyzer and a report. Any panic, hang or large
//! allocation is a find.

pub mod process;
mod words;

use std::hash::{DefaultHasher, Hasher};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use trace_analyzer::stalls::Grouping;
use trace_check::stalls::{StallReport, measure};
use trace_check::{Options, Progress, Report};
use trace_report::{Detail, Format, StallFormat, Style};
pub use words::mutate;

/// Saves a file in a folder of this process's own.
pub fn save(name: &str, bytes: &[u8]) -> PathBuf {
    let folder = env::temp_dir().join(format!("trace-fuzz-{}", std::process::id()));
    let path = folder.join(name);
    fs::create_dir_all(folder)
        .and_then(|()| fs::write(&path, bytes))
        .expect("the temporary folder has room");
    path
}

/// The parts of an input before and after its first zero byte, for targets that need two texts.
pub fn halves(input: &[u8]) -> (&[u8], &[u8]) {
    input
        .iter()
        .position(|&byte| byte == 0)
        .map_or((input, b""), |at| (&input[..at], &input[at + 1..]))
}

/// Saves a kernel, and beside it the launch file that follows it in `input`.
pub fn save_kernel(name: &str, input: &[u8]) -> PathBuf {
    let (kernel, launch) = halves(input);
    save("kernel.launch.json", if launch.is_empty() { b"{}" } else { launch });
    save(name, kernel)
}

/// Options under which a run is short, and uses one thread.
pub fn options() -> Options {
    let mut options = Options::default();
    options.jobs = Some(NonZeroUsize::MIN);
    options.step_limit = Some(5_000);
    options.groups = "0".parse().expect("0 is a group");
    options
}

/// A number that follows from the input alone, to choose what else is done with it.
pub fn dice(input: &[u8]) -> usize {
    let mut hasher = DefaultHasher::new();
    hasher.write(input);
    hasher.finish() as usize
}

/// Checks a file, and writes its report in one format.
pub fn check(path: &Path, options: &Options, dice: usize) -> Report {
    let report = trace_check::check(&[path.into()], options, &Progress::default());
    let format = Format::ALL[dice % Format::ALL.len()];
    let mut exhibits = trace_check::Exhibits::default();
    match format {
        Format::Html => exhibits.gather_pictures(&report),
        Format::Perfetto => exhibits.gather_traces(&report),
        _ => {}
    }
    _ = format.render(&report, &exhibits, &Style::default(), &mut io::sink());
    report
}

/// Measures a file's stalls, and writes them in one format.
pub fn stalls(path: &Path, dice: usize) {
    let grouping = Grouping::ALL[(dice >> 8) % Grouping::ALL.len()];
    let report = StallReport::new(measure(&[path.into()], &options(), grouping), None, &[]);
    let format = StallFormat::ALL[dice % StallFormat::ALL.len()];
    _ = format.write(&report, Detail::default(), &options(), &mut io::sink());
}

/// Checks a file, and now and then does one more of the things that the command can do with it.
pub fn exercise(path: &Path, dice: usize) {
    // A `repeat` block may rightly take minutes. In memory it expands to far less.
    let bytes = std::fs::read(path).unwrap_or_default();
    let is_text = trace_formats::sniff(&bytes) == Some(trace_formats::Form::Text);
    if is_text && trace_formats::text::parse(&trace_formats::decode(&bytes)).is_err() {
        return;
    }
    let report = check(path, &options(), dice);
    match (dice >> 16) % 8 {
        _ if report.inputs[0].error.is_some() => {}
        0 => stalls(path, dice),
        1 => {
            let mut exhibits = trace_check::Exhibits::default();
            exhibits.gather_audits(&report);
            _ = Format::Text.render(&report, &exhibits, &Style::default(), &mut io::sink());
        }
        2 => {
            _ = trace_check::trace_of(path, &options())
                .map(|source| trace_formats::text::write(&*source, &mut io::sink()));
        }
        _ => {}
    }
}
