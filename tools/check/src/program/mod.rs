//! Checks a whole CUDA or HIP program: each launch as it is made, and one outcome for each kernel.
//!
//! The program's own troubles, such as a call that is not implemented or a failing exit status,
//! make one more outcome. So a run is clean only if the program succeeded and all was checked.
//!
//! It is no part of the stable API.

mod choice;
mod ledger;
mod save;
mod tensors;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use trace_analyzer::Gap;
use trace_collector::describe_io_error;
pub use trace_runtime::Target;
use trace_runtime::{Ending, Fault, KernelCode, Lack, Launched, Observer, Settings};

use self::ledger::Ledger;
pub use self::tensors::check_tensor_launches;
use crate::run::{Checker, guarded, report};
use crate::{Error, Options, Outcome, Progress, Report};

/// A report names no more reasons than this for one executable.
const MOST_GAPS: usize = 64;

/// What only the check of a program needs to be told.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ProgramOptions {
    /// The device to pretend, if not the one that the program's code is for.
    pub target: Option<Target>,
    /// The folder to keep traces in.
    pub save: Option<PathBuf>,
}

/// Runs `command` until it ends or `stop` is set, and then ends every child of this process.
pub fn check_program(
    command: &mut Command,
    program: &ProgramOptions,
    options: &Options,
    progress: Arc<Progress>,
    stop: &AtomicBool,
) -> Result<Report, Error> {
    let name = PathBuf::from(command.get_program());
    let failed = |what: &str, path: &Path, error: io::Error| {
        Error::new(format!("cannot {what} {}: {}", path.display(), describe_io_error(&error)))
    };
    if let Some(folder) = &program.save {
        std::fs::create_dir_all(folder).map_err(|error| failed("save to", folder, error))?;
    }
    let step_limit = options.run(Default::default()).step_limit;
    let settings =
        Settings { target: program.target.clone(), step_limit, threads: options.threads() };
    let save = program.save.clone();
    let watcher =
        Arc::new(Watcher { options: options.clone(), save, progress, book: Mutex::default() });
    let ending = trace_runtime::run(command, settings, watcher.clone(), stop);
    let ending = ending.map_err(|error| failed("run", &name, error))?;
    let book = std::mem::take(&mut *watcher.book.lock());
    let none = "no kernel was launched through the shared CUDA runtime, the CUDA driver or HIP";
    let gaps = failure(ending).into_iter();
    let gaps = gaps.chain((book.launches == 0).then(|| Gap::other("no-launch", none)));
    Ok(report(book.close(&name, gaps, &watcher.checker()), options).with_baseline())
}

/// Whether the options state a launch, beyond choosing among those that are made.
pub fn describes_launch(options: &Options) -> bool {
    let mut stated = options.launch.clone();
    stated.kernel = None;
    stated.launch_number = None;
    stated.file.is_some() || !stated.flags().is_empty()
}

fn failure(ending: Ending) -> Option<Gap> {
    match ending {
        Ending::Exited(status) if status.success() => None,
        Ending::Exited(status) => {
            Some(Gap::other("program-failed", format!("the program failed ({status})")))
        }
        Ending::Interrupted => Some(Gap::other("interrupted", "the run was interrupted")),
    }
}

/// All that has been learnt so far.
#[derive(Default)]
struct Book {
    launches: u64,
    /// By the executable, the module and the symbol.
    kernels: BTreeMap<(PathBuf, PathBuf, String), Ledger>,
    /// What concerns no one kernel, by the executable.
    programs: BTreeMap<PathBuf, Ledger>,
}

impl Book {
    fn kernel(&mut self, code: &Arc<KernelCode>) -> &mut Ledger {
        let key = (code.program.clone(), code.file.clone(), code.symbol.clone());
        self.kernels.entry(key).or_insert_with(|| Ledger::of_kernel(code, self.launches))
    }

    fn program(&mut self, path: &Path) -> &mut Ledger {
        self.programs.entry(path.into()).or_insert_with(|| Ledger::of_program(path))
    }

    /// `gaps` are those of the command itself.
    fn close(
        mut self,
        command: &Path,
        gaps: impl Iterator<Item = Gap>,
        checker: &Checker,
    ) -> Vec<Outcome> {
        // The command is often the one executable, by another path.
        let real = command.canonicalize().ok();
        let is_command = |path: &&PathBuf| real.is_some() && path.canonicalize().ok() == real;
        let known =
            self.programs.keys().chain(self.kernels.keys().map(|key| &key.0)).find(is_command);
        let command = known.map_or(command, PathBuf::as_path).to_owned();
        gaps.for_each(|gap| self.program(&command).found.add_gap(gap));

        let mut kernels = Vec::from_iter(self.kernels.into_values());
        kernels.sort_by_key(|ledger| ledger.first_launch);
        for ledger in &mut kernels {
            let of_program =
                self.programs.get(&ledger.found.path).map(|it| &it.found.header.unchecked);
            ledger.found.header.unchecked.extend(of_program.into_iter().flatten().cloned());
        }
        let has_news = |it: &Ledger| !it.found.findings.is_empty() || !it.found.gaps.is_empty();
        let all = kernels.into_iter().chain(self.programs.into_values().filter(has_news));
        all.map(|ledger| checker.judged(ledger.close())).collect()
    }
}

struct Watcher {
    options: Options,
    save: Option<PathBuf>,
    progress: Arc<Progress>,
    /// It is not held while a launch is checked, so a report can be made at any time.
    book: Mutex<Book>,
}

impl Watcher {
    fn checker(&self) -> Checker<'_> {
        Checker { options: &self.options, progress: &self.progress, jobs: self.options.threads() }
    }

    fn check(&self, launch: &Launched, options: &Options, is_first: bool) -> Result<(), Error> {
        let checker = Checker { options, ..self.checker() };
        let mut found = ledger::check(&checker, launch)?;
        for reported in &mut found.findings {
            if !self.book.lock().kernel(&launch.code).knows(&reported.finding) {
                reported.trace = reported
                    .trace
                    .take()
                    .map_or_else(|| save::record(launch, reported, options), Ok)?
                    .into();
            }
        }
        if let Some(folder) = self.save.as_ref().filter(|_| is_first) {
            save::launch(folder, launch, options)?;
        }
        let mut book = self.book.lock();
        let new = book.kernel(&launch.code).add_launch(launch, found);
        self.save.as_ref().map_or(Ok(()), |folder| save::findings(folder, Some(&launch.code), &new))
    }
}

impl Observer for Watcher {
    fn submitted(&self, code: &Arc<KernelCode>) -> u64 {
        self.progress.inputs.fetch_add(1, Relaxed);
        let mut book = self.book.lock();
        book.launches += 1;
        book.kernel(code).launches.seen += 1;
        book.launches
    }

    fn launched(&self, launch: Launched) {
        let (options, is_first) = {
            let mut book = self.book.lock();
            let ledger = book.kernel(&launch.code);
            (ledger.admit(&launch, &self.options), ledger.launches.checked == 0)
        };
        if let Some(Err(error)) =
            options.map(|options| guarded(|| self.check(&launch, &options, is_first)))
        {
            let sentence = format!("launch {} could not be checked: {error}", launch.number);
            self.book
                .lock()
                .kernel(&launch.code)
                .found
                .add_gap(Gap::other("check-failed", sentence));
        }
        self.progress.inputs_done.fetch_add(1, Relaxed);
    }

    fn fault(&self, program: &Path, fault: Fault) {
        if self.options.skip_global_memory {
            return;
        }
        let found = ledger::judge_fault(&self.checker(), &fault);
        let code = fault.launch.as_ref().map(|(code, _)| code);
        let mut book = self.book.lock();
        let ledger = if let Some(code) = code { book.kernel(code) } else { book.program(program) };
        let new = ledger.add(found, fault.launch.as_ref().map(|&(_, number)| number), None);
        if let Some(Err(error)) =
            self.save.as_ref().map(|folder| save::findings(folder, code, &new))
        {
            ledger.found.add_gap(Gap::other("check-failed", error.to_string()));
        }
    }

    fn lacks(&self, program: &Path, lack: Lack) {
        let mut book = self.book.lock();
        let found = &mut book.program(program).found;
        if found.gaps.len() < MOST_GAPS {
            found.add_gap(Gap::other(lack.name(), lack.to_string()));
        }
    }

    fn unchecked(&self, program: &Path, what: String) {
        ledger::add_new(&mut self.book.lock().program(program).found.header.unchecked, [what]);
    }
}
