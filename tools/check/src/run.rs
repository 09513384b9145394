//! Checks every input, each on its own: no fault in one keeps another from its verdict.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

use trace_analyzer::Analysis;
use trace_collector::Input;
use trace_formats::Source;

use crate::inputs::{self, Found};
use crate::{Error, Options, Outcome, Progress, Report, explore, parallel};

/// Checks traces, kernels, dumps and folders of them.
pub fn check(paths: &[PathBuf], options: &Options, progress: &Progress) -> Report {
    let inputs = inputs::find(paths, options);
    progress.inputs.store(inputs.found.len() as u64, Relaxed);
    let jobs =
        options.jobs.or_else(|| std::thread::available_parallelism().ok()).map_or(1, usize::from);
    let checker = Checker { options, progress, jobs: jobs.div_ceil(inputs.found.len().max(1)) };
    let outcomes = parallel::map(inputs.found, jobs, |found| {
        let outcome = match found {
            Found::File(path) => {
                checker.guarded(&path).unwrap_or_else(|error| Outcome::failed(&path, error))
            }
            Found::Settled(outcome) => *outcome,
        };
        progress.inputs_done.fetch_add(1, Relaxed);
        outcome
    });
    let mut report = Report {
        inputs: outcomes,
        other_files: inputs.other_files,
        shard: options.shard,
        stale: vec![],
        options: options.clone(),
    };
    if let Some(baseline) = &options.baseline {
        baseline.apply(&mut report);
    }
    report
}

/// Checks one input.
pub(crate) struct Checker<'a> {
    pub options: &'a Options,
    pub progress: &'a Progress,
    /// The threads that one input may use.
    pub jobs: usize,
}

impl Checker<'_> {
    fn guarded(&self, path: &Path) -> Result<Outcome, Error> {
        let failed = |_| {
            Err(Error::new("trace-analyze itself failed here; please report this with the input"))
        };
        catch_unwind(AssertUnwindSafe(|| self.file(path))).unwrap_or_else(failed)
    }

    fn file(&self, path: &Path) -> Result<Outcome, Error> {
        let mut outcome = match self.options.open(path, self.jobs)? {
            Input::Trace(source) => self.trace(&*source)?,
            Input::Kernel(kernel) => explore::kernel(self, &kernel)?,
            _ => return Err(Error::new("this kind of input cannot be checked")),
        };
        outcome.path = path.into();
        self.options.levels.apply(&mut outcome.findings);
        Ok(outcome)
    }

    fn trace(&self, source: &dyn Source) -> Result<Outcome, Error> {
        let analysis = self.analyze(source, self.jobs);
        if let (0, Some(damage)) = (analysis.coverage.events, analysis.damage.first()) {
            return Err(Error::new(damage));
        }
        Ok(Outcome::of_trace(source.header(), analysis))
    }

    pub fn analyze(&self, source: &dyn Source, jobs: usize) -> Analysis {
        let mut options = trace_analyzer::Options::default();
        options.jobs = jobs;
        options.plain = self.options.plain;
        options.progress = Some(&self.progress.events);
        trace_analyzer::analyze(source, &options)
    }
}
