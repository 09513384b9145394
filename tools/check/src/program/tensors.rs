//! Checks the launches of the Python package.

use std::num::NonZeroUsize;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;
use trace_analyzer::Gap;
use trace_collector::{LaunchOptions, describe_io_error};
use trace_runtime::Terms;

use super::{Watcher, describes_launch, failure};
use crate::run::report;
use crate::{Error, Options, Outcome, Progress, Report};

/// Checks the launches that are sent to `listener`, until its first connection closes or `stop` is
/// set. `name` is what the report calls their maker, which saves its kernels in `folder`.
pub fn check_tensor_launches(
    listener: UnixListener,
    name: &Path,
    folder: PathBuf,
    options: &Options,
    progress: Arc<Progress>,
    stop: &AtomicBool,
) -> Result<Report, Error> {
    let mut terms = Terms {
        program: name.into(),
        step_limit: options.run(Default::default()).step_limit,
        threads: options.threads(),
        wants_launch_files: false,
    };
    if !describes_launch(options) {
        let outcomes = serve(listener, terms, options.clone(), progress, stop)?;
        return Ok(Report { shard: options.shard, ..report(outcomes, options) }.with_baseline());
    }

    // An option such as `--arg` replaces a part of a launch file. So the script's own launches are
    // only computed, and their files are checked.
    terms.wants_launch_files = true;
    let mut computing = options.clone();
    computing.launch = LaunchOptions::default();
    computing.launch.launch_number = Some(NonZeroUsize::MAX);
    let outcomes = serve(listener, terms, computing, Arc::default(), stop)?;
    let mut report = crate::check(&[folder], options, &progress);
    report.inputs.extend(outcomes.into_iter().filter(|it| it.launch.is_none()));
    Ok(report)
}

fn serve(
    listener: UnixListener,
    terms: Terms,
    options: Options,
    progress: Arc<Progress>,
    stop: &AtomicBool,
) -> Result<Vec<Outcome>, Error> {
    let name = terms.program.clone();
    let watcher = Arc::new(Watcher { options, save: None, progress, book: Mutex::default() });
    let ending = trace_runtime::serve(listener, terms, watcher.clone(), stop)
        .map_err(|error| Error::new(format!("cannot serve: {}", describe_io_error(&error))))?;
    let book = std::mem::take(&mut *watcher.book.lock());
    let is_unexplained = book.launches == 0 && book.programs.is_empty();
    let none = is_unexplained.then(|| Gap::other("no-launch", "no Triton kernel was launched"));
    Ok(book.close(&name, failure(ending).into_iter().chain(none), &watcher.checker()))
}
