//! Checks every input, each on its own: no fault in one keeps another from its verdict.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

use trace_analyzer::{Analysis, parallel};
use trace_collector::launches::{KernelText, Opened, open_all};
use trace_collector::{Input, Kernel, LaunchFile};
use trace_formats::Source;

use crate::inputs::{self, Found};
use crate::{Error, Options, Outcome, Progress, Report, explore, quotes, triton};

/// Checks traces, kernels, dumps and folders of them. A file with several kernels or launches has
/// an outcome for each.
pub fn check(paths: &[PathBuf], options: &Options, progress: &Progress) -> Report {
    let inputs = inputs::find(paths, options);
    progress.inputs.store(inputs.found.len() as u64, Relaxed);
    let jobs = options.threads();
    let checker = Checker { options, progress, jobs: jobs.div_ceil(inputs.found.len().max(1)) };
    let outcomes = parallel::map(inputs.found, jobs, |found| {
        let outcomes = match found {
            Found::File(path) => checker.file(&path),
            Found::Settled(outcome) => vec![*outcome],
        };
        progress.inputs_done.fetch_add(1, Relaxed);
        outcomes
    });
    Report {
        other_files: inputs.skipped.len(),
        skipped: inputs.skipped,
        excluded: inputs.excluded,
        shard: options.shard,
        ..report(outcomes.into_iter().flatten().collect(), options)
    }
    .with_baseline()
}

/// Checks PTX or AMDGCN assembly that lies in memory, as [`check`] would check it in a file.
///
/// The report and the baseline call it `name`, and its sources are looked for beside that. No file
/// of that name is read, nor any launch file; `options` can still replace parts of `launch`. Of
/// several kernels, one must be named.
pub fn check_text(
    name: &Path,
    text: &str,
    launch: &LaunchFile,
    options: &Options,
    progress: &Progress,
) -> Report {
    let checker = Checker { options, progress, jobs: options.threads() };
    let outcome = guarded(|| {
        let kernel = Kernel::from_text(text, name, launch, &options.launch)?;
        checker.opened(name, Input::Kernel(kernel))
    });
    let outcome = outcome.unwrap_or_else(|error| Outcome::failed(name, error));
    report(vec![outcome], options).with_baseline()
}

pub(crate) fn report(inputs: Vec<Outcome>, options: &Options) -> Report {
    Report { inputs, options: options.clone(), ..Report::default() }
}

impl Report {
    pub(crate) fn with_baseline(mut self) -> Self {
        if let Some(baseline) = self.options.baseline.clone() {
            baseline.apply(&mut self);
        }
        self
    }
}

/// Makes a panic the error of one input, so that it costs no other its verdict.
pub(crate) fn guarded<T>(work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    let panicked =
        |_| Err(Error::new("trace-analyze itself failed here; please report this with the input"));
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(panicked)
}

/// Checks one input.
pub(crate) struct Checker<'a> {
    pub options: &'a Options,
    pub progress: &'a Progress,
    /// The threads that one input may use.
    pub jobs: usize,
}

impl Checker<'_> {
    fn file(&self, path: &Path) -> Vec<Outcome> {
        let outcomes = guarded(|| match open_all(path, &self.options.whole_launch(), self.jobs)? {
            Opened::One(input) => Ok(vec![self.opened(path, input)?]),
            Opened::Kernels(text) => self.kernels(path, &text),
        });
        outcomes.unwrap_or_else(|error| vec![Outcome::failed(path, error)])
    }

    /// Checks each launch of a file of kernels on its own.
    fn kernels(&self, path: &Path, text: &KernelText) -> Result<Vec<Outcome>, Error> {
        let launches = text.launches(&self.options.whole_launch())?;
        let chosen = launches.chosen()?;
        let progress = self.progress;
        // The file itself has been counted, and is done with its last launch.
        let last = chosen[chosen.len() - 1];
        progress.inputs.fetch_add(chosen.len() as u64 - 1, Relaxed);
        let checker = Checker { jobs: self.jobs.div_ceil(chosen.len()), ..*self };
        Ok(parallel::map(chosen, self.jobs, |index| {
            let outcome = guarded(|| {
                let (kernel, choice) = launches.load(index)?;
                Ok(Outcome { choice, ..checker.opened(path, Input::Kernel(kernel))? })
            });
            progress.inputs_done.fetch_add((index != last).into(), Relaxed);
            let outcome = outcome.unwrap_or_else(|error| Outcome::failed(path, error));
            Outcome { launch: launches.name(index), ..outcome }
        }))
    }

    fn opened(&self, path: &Path, input: Input) -> Result<Outcome, Error> {
        match input {
            Input::Trace(source) => {
                Ok(self.judged(Outcome { path: path.into(), ..self.trace(&*source)? }))
            }
            Input::Kernel(kernel) => self.kernel(path, &kernel),
            _ => Err(Error::new("this kind of input cannot be checked")),
        }
    }

    pub fn kernel(&self, path: &Path, kernel: &Kernel) -> Result<Outcome, Error> {
        Ok(self.judged(Outcome { path: path.into(), ..explore::kernel(self, kernel)? }))
    }

    /// Applies the user's policy to what was found.
    pub fn judged(&self, mut outcome: Outcome) -> Outcome {
        self.options.levels.drop_unnamed(&mut outcome);
        triton::drop_copies(&mut outcome, &self.options.levels);
        quotes::complete(&mut outcome, self.options);
        if let Some(least) = self.options.warn_slack {
            crate::levels::soften_by_slack(&mut outcome.findings, least);
        }
        self.options.levels.apply(&mut outcome.findings);
        outcome.judge_coverage(self.options.min_coverage);
        outcome.update_guesses();
        outcome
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
