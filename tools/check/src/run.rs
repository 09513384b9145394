//! Checks every input, each on its own: no fault in one keeps another from its verdict.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

use trace_analyzer::{Analysis, parallel};
use trace_collector::{Input, Kernel, LaunchFile};
use trace_formats::Source;

use crate::inputs::{self, Found};
use crate::{Error, Options, Outcome, Progress, Report, explore, quotes};

/// Checks traces, kernels, dumps and folders of them.
pub fn check(paths: &[PathBuf], options: &Options, progress: &Progress) -> Report {
    let inputs = inputs::find(paths, options);
    progress.inputs.store(inputs.found.len() as u64, Relaxed);
    let jobs = options.threads();
    let checker = Checker { options, progress, jobs: jobs.div_ceil(inputs.found.len().max(1)) };
    let outcomes = parallel::map(inputs.found, jobs, |found| {
        let outcome = match found {
            Found::File(path) => checker.input(&path, || options.open(&path, checker.jobs)),
            Found::Settled(outcome) => *outcome,
        };
        progress.inputs_done.fetch_add(1, Relaxed);
        outcome
    });
    Report {
        other_files: inputs.skipped.len(),
        skipped: inputs.skipped,
        excluded: inputs.excluded,
        shard: options.shard,
        ..report(outcomes, options)
    }
    .with_baseline()
}

/// Checks PTX or AMDGCN assembly that lies in memory, as [`check`] would check it in a file.
///
/// The report and the baseline call it `name`, and its sources are looked for beside that. No file
/// of that name is read, nor any launch file; `options` can still replace parts of `launch`.
pub fn check_text(
    name: &Path,
    text: &str,
    launch: &LaunchFile,
    options: &Options,
    progress: &Progress,
) -> Report {
    let checker = Checker { options, progress, jobs: options.threads() };
    let load = || Kernel::from_text(text, name, launch, &options.launch).map(Input::Kernel);
    report(vec![checker.input(name, load)], options).with_baseline()
}

fn report(inputs: Vec<Outcome>, options: &Options) -> Report {
    Report { inputs, options: options.clone(), ..Report::default() }
}

impl Report {
    fn with_baseline(mut self) -> Self {
        if let Some(baseline) = self.options.baseline.clone() {
            baseline.apply(&mut self);
        }
        self
    }
}

/// Checks one input.
pub(crate) struct Checker<'a> {
    pub options: &'a Options,
    pub progress: &'a Progress,
    /// The threads that one input may use.
    pub jobs: usize,
}

impl Checker<'_> {
    /// Checks what `open` gives. A panic is that input's error, and costs no other its verdict.
    fn input(&self, path: &Path, open: impl FnOnce() -> Result<Input, Error>) -> Outcome {
        let panicked = |_| {
            Err(Error::new("trace-analyze itself failed here; please report this with the input"))
        };
        let checked = catch_unwind(AssertUnwindSafe(|| self.opened(path, open()?)));
        checked.unwrap_or_else(panicked).unwrap_or_else(|error| Outcome::failed(path, error))
    }

    fn opened(&self, path: &Path, input: Input) -> Result<Outcome, Error> {
        let mut outcome = match input {
            Input::Trace(source) => self.trace(&*source)?,
            Input::Kernel(kernel) => explore::kernel(self, &kernel)?,
            _ => return Err(Error::new("this kind of input cannot be checked")),
        };
        outcome.path = path.into();
        quotes::complete(&mut outcome, self.options);
        self.options.levels.apply(&mut outcome.findings);
        outcome.judge_coverage(self.options.min_coverage);
        outcome.update_guesses();
        Ok(outcome)
    }

    fn trace(&self, source: &dyn Source) -> Result<Outcome, Error> {
        let analysis = self.analyze(source, self.jobs);
        // With no event intact, nothing was checked at all.
        if let Some(damage) = analysis.damage.first().filter(|_| analysis.coverage.events == 0) {
            return Err(Error::new(damage));
        }
        Ok(Outcome::of_trace(source, analysis))
    }

    pub fn analyze(&self, source: &dyn Source, jobs: usize) -> Analysis {
        let mut options = trace_analyzer::Options::default();
        options.jobs = jobs;
        options.plain = self.options.plain;
        options.progress = Some(&self.progress.events);
        trace_analyzer::analyze(source, &options)
    }
}
