//! The traces of a program. It cannot be run again, so each finding keeps the one that shows it.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use trace_collector::cohorts::{Cohort, Saved};
use trace_collector::{Groups, describe_io_error};
use trace_formats::{AtomicFile, Source, TraceWriter};
use trace_runtime::{KernelCode, Launched};

use crate::evidence::copy_group;
use crate::{Error, Options, Reported};

fn failed(error: io::Error) -> Error {
    Error::new(format!("a trace could not be kept: {}", describe_io_error(&error)))
}

/// The container of a trace of one group.
pub(super) fn container(source: &dyn Source) -> io::Result<Arc<[u8]>> {
    let mut writer = TraceWriter::new(Vec::new(), source.header())?;
    copy_group(source, 0, &mut writer)?;
    writer.finish().map(Arc::from)
}

/// Runs again the group or the cohort that shows a finding.
pub(super) fn record(
    launch: &Launched,
    reported: &Reported,
    options: &Options,
) -> Result<Arc<[u8]>, Error> {
    let mut bytes = Vec::new();
    let run = options.run(reported.parsed_schedule());
    launch.kernel.record(&[reported.finding.group as u64], &run, &mut bytes).map_err(failed)?;
    Ok(bytes.into())
}

fn write(path: &Path, write: impl FnOnce(&mut AtomicFile) -> io::Result<()>) -> Result<(), Error> {
    let saved =
        AtomicFile::create(path).and_then(|mut file| write(&mut file).and_then(|()| file.commit()));
    saved.map_err(|error| failed(error).in_file(path))
}

/// Such as `launch12.reduce`, with only such letters as any file's name can have.
fn stem(launch: Option<u64>, code: Option<&KernelCode>) -> String {
    let name = code.map_or("host", |code| &code.name).chars().take(64);
    let name: String = name.map(|it| if it.is_ascii_alphanumeric() { it } else { '_' }).collect();
    launch.map_or(name.clone(), |number| format!("launch{number}.{name}"))
}

/// Saves a sample of a launch's groups, and the text whose lines its sites count.
pub(super) fn launch(folder: &Path, launch: &Launched, options: &Options) -> Result<(), Error> {
    let Launched { code, kernel, .. } = launch;
    let groups = kernel.groups(&Groups::Sample)?;
    let saved =
        Saved { choice: &Groups::Sample, groups: &groups, orders: &Cohort::ORDERS, budget: 0 };
    let run = options.timed_run(Default::default());
    let path = folder.join(format!("{}.trace.zst", stem(Some(launch.number), Some(code))));
    write(&path, |file| kernel.record_with_cohorts(&saved, &run, file).map(drop))?;
    let Some((name, text)) = code.file.file_name().zip(code.text.as_ref()) else { return Ok(()) };
    // With its lines numbered, a check of the folder does not take it for a kernel.
    let path = folder.join(name).with_added_extension("txt");
    let lines = (1..).zip(text.lines()).map(|(number, line)| format!("{number:6} | {line}\n"));
    if path.exists() {
        Ok(())
    } else {
        write(&path, |it| it.write_all(String::from_iter(lines).as_bytes()))
    }
}

pub(super) fn findings(
    folder: &Path,
    code: Option<&Arc<KernelCode>>,
    new: &[Reported],
) -> Result<(), Error> {
    for reported in new {
        let Some(trace) = &reported.trace else { continue };
        let stem = stem(reported.launch, code.map(|code| &**code));
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(trace);
        let name = format!("{stem}.{:08x}.trace.zst", hash as u32);
        write(&folder.join(name), |file| file.write_all(trace))?;
    }
    Ok(())
}
