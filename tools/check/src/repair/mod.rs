//! Tries changes to a kernel's text by checking the changed kernel: its help, a whole repair, or
//! doing without some synchronisation.
//!
//! A proposal proves nothing. Only the whole check of the edited text does, and only for the
//! launches of the input. Work is counted in instructions, so no clock decides what is found.
//!
//! None of this is part of the stable API.

mod bench;
mod candidates;
mod flaw;
mod handshakes;
mod listing;
mod mbarriers;
mod missing;
mod patch;
mod places;
mod redundant;
mod registers;
mod result;
mod search;
mod signallers;
mod spelling;
mod timing;

use std::path::Path;

use trace_analyzer::parallel;
use trace_collector::Run;
use trace_collector::launches::{Opened, open_all};

use self::bench::{Bench, Depth, PARSE_COST, Subject};
use self::flaw::Flaw;
use self::listing::Listing;
pub use self::result::{Cause, Redundancy, Redundant, Repair, Replacement, Standing};
use self::search::Search;
pub use self::timing::Cycles;
use crate::evidence::require_rerun;
use crate::{Error, Options, Outcome, Report, Reported};

/// A search that the user has asked for may take so many [budgets](Options::budget).
const BUDGETS: u64 = 100;
/// One run of an edited kernel may take so many times the whole check of the input, which a hang
/// may have cut short. In a search that was asked for, it may always take one budget.
const GROWTH: u64 = 4;

/// What a search has found for the subjects of one bench.
struct Conclusion {
    repair: Repair,
    /// For each open finding of each subject, in order.
    standings: Vec<Standing>,
    /// Likewise, what the code says of who would end a hang.
    signallers: Vec<Vec<String>>,
    text: Option<String>,
}

fn is_open(reported: &Reported) -> bool {
    reported.accepted.is_none()
}

fn is_flawed(outcome: &Outcome) -> bool {
    outcome.findings.iter().any(is_open)
}

impl Report {
    /// Tries the help of each kernel that is text and has open findings. That may take about as
    /// long as its check did.
    #[doc(hidden)]
    pub fn try_help(&mut self) {
        let is_worth_it =
            |it: &Outcome| is_flawed(it) && it.repair.is_none() && !it.step_limit_reached;
        let files = self.inputs.chunk_by_mut(|a, b| a.path == b.path);
        let files = Vec::from_iter(files.filter(|file| file.iter().any(is_worth_it)));
        let mut options = self.options.clone();
        let jobs = options.threads();
        options.jobs = std::num::NonZeroUsize::new(jobs.div_ceil(files.len().max(1)));
        parallel::map(files, jobs, |outcomes| {
            let chosen = (0..outcomes.len()).filter(|&index| is_worth_it(&outcomes[index]));
            let each = Vec::from_iter(chosen.map(|index| vec![index]));
            let count = outcomes.len() as u64;
            let allowance = |outcome: &Outcome, bytes| outcome.cost + PARSE_COST * bytes / count;
            let found = with_benches(outcomes, &options, &each, allowance, |it| search(it, false));
            for (indices, conclusion) in each.iter().zip(found.unwrap_or_default()) {
                conclusion.apply(&mut outcomes[indices[0]..=indices[0]]);
            }
        });
    }

    /// Searches for the cheapest repair of its one file, under all the launches that were checked.
    /// Returns the repaired text, if a repair was needed and one was proved.
    #[doc(hidden)]
    pub fn repair(&mut self) -> Result<Option<String>, Error> {
        let Some(conclusion) = self.on_whole_file(|bench| search(bench, true))? else {
            return Ok(None);
        };
        Ok(conclusion.apply(&mut self.inputs))
    }

    /// Lists for its one file what none of the launches that were checked needs.
    #[doc(hidden)]
    pub fn find_redundancy(&mut self) -> Result<(), Error> {
        let found = self.on_whole_file(redundant::find)?;
        if let Some(last) = self.inputs.last_mut() {
            last.redundancy = found;
        }
        Ok(())
    }

    /// Gives nothing if the file could not be checked, which the report says already.
    fn on_whole_file<T>(&self, work: impl Fn(&Bench) -> T) -> Result<Option<T>, Error> {
        if self.inputs.is_empty() || self.inputs.iter().any(|input| input.error.is_some()) {
            return Ok(None);
        }
        let budget = self.options.budget.unwrap_or(0).max(Options::BUDGET);
        let allowance = |outcome: &Outcome, _| BUDGETS.saturating_mul(budget.max(outcome.cost / 4));
        let all = [Vec::from_iter(0..self.inputs.len())];
        Ok(with_benches(&self.inputs, &self.options, &all, allowance, work)?.pop())
    }
}

/// Opens the file of `outcomes` again, and does `work` for each set of their indices. `allowance`
/// is that of one outcome, in a file of so many bytes.
fn with_benches<T>(
    outcomes: &[Outcome],
    options: &Options,
    sets: &[Vec<usize>],
    allowance: impl Fn(&Outcome, u64) -> u64,
    work: impl Fn(&Bench) -> T,
) -> Result<Vec<T>, Error> {
    let path: &Path = &outcomes[0].path;
    let no_text = || Error::new("only PTX and AMDGCN assembly can be edited").in_file(path);
    if !outcomes[0].simulated || outcomes[0].header.checkable.is_none() {
        return Err(no_text());
    }
    require_rerun(&outcomes[0])?;
    let Opened::Kernels(file) = open_all(path, &options.whole_launch(), 1)? else {
        return Err(no_text());
    };
    let (text, language) = file.source().ok_or_else(no_text)?;
    let listing = &Listing::new(text, language);
    let launches = file.launches(&options.whole_launch())?;
    let chosen = launches.chosen()?;
    let subject = |&index: &usize| {
        let launch = launches.stated(chosen[index % chosen.len()])?;
        Ok(Subject { launch, outcome: &outcomes[index] })
    };
    let run = |set: &Vec<usize>| {
        let subjects = set.iter().map(subject).collect::<Result<_, Error>>()?;
        let each = set.iter().map(|&index| allowance(&outcomes[index], text.len() as u64));
        let allowance = each.fold(0, u64::saturating_add);
        let costliest = set.iter().map(|&index| outcomes[index].cost).max().unwrap_or(0);
        let mut options = options.clone();
        let limit = costliest.saturating_mul(GROWTH).max(allowance / BUDGETS);
        options.step_limit = Some(limit.min(options.step_limit.unwrap_or(Run::STEP_LIMIT)));
        let (options, allowance) = (&options, allowance.into());
        Ok(work(&Bench { listing, file: &file, path, options, subjects, allowance }))
    };
    sets.iter().map(run).collect()
}

fn search(bench: &Bench, is_thorough: bool) -> Conclusion {
    let outcomes = bench.subjects.iter().map(|subject| subject.outcome);
    let open =
        Vec::from_iter(outcomes.clone().flat_map(|it| &it.findings).filter(|it| is_open(it)));
    let mut conclusion = Conclusion {
        repair: Repair { was_asked_for: is_thorough, ..Repair::default() },
        standings: vec![Standing::Suggestion; open.len()],
        signallers: open
            .iter()
            .map(|it| signallers::describe(bench.listing, &it.finding))
            .collect(),
        text: None,
    };
    let flaws = Vec::from_iter(open.iter().map(|it| Flaw { finding: &it.finding, edited: None }));
    let has_candidates = |flaw: &Flaw| {
        let vocabulary = &bench.subjects[0].outcome.header.vocabulary;
        !candidates::of(bench.listing, vocabulary, *flaw).is_empty()
    };
    let may_lack_a_handshake = is_thorough && bench.listing.is_ptx() && !flaws.is_empty();
    let is_hopeless = !(may_lack_a_handshake || flaws.iter().any(has_candidates))
        || outcomes.clone().any(|it| it.step_limit_reached);
    let input = (!is_hopeless).then(|| bench.attempt(&[], Depth::Glance)).flatten();
    let Some(input) = input else { return conclusion };
    let mut search = Search::new(bench, &input, is_thorough);
    let found = search.run();
    let record = search.record;
    let repair = &mut conclusion.repair;
    repair.tried =
        record.tried.iter().map(|(&sort, &count)| (count, result::plural(sort))).collect();
    let keys = Vec::from_iter(flaws.iter().map(Flaw::keys));
    let Some(found) = found else {
        for (index, flaw) in flaws.iter().enumerate() {
            if flaw.finding.fix.is_spelled_out() && !keys[index].is_disjoint(&record.refuted) {
                conclusion.standings[index] = Standing::Refuted;
            }
        }
        return conclusion;
    };
    let repaired = found.trial.loaded;
    for (patch, removed) in result::parts(&repaired.patch, &found.needs, &keys) {
        let standing = Standing::Proved(repair.causes.len());
        removed.into_iter().for_each(|index| conclusion.standings[index] = standing);
        repair.causes.push(Cause::new(bench.listing, &input.loaded.edited.text, &patch, &record));
    }
    if is_thorough {
        [repair.before, repair.after] =
            [&input.loaded, &repaired].map(|it| bench.time(it).and_then(|timed| timed.cycles));
    }
    conclusion.text = Some(repaired.edited.text);
    conclusion
}

impl Conclusion {
    /// Returns the repaired text.
    fn apply(self, outcomes: &mut [Outcome]) -> Option<String> {
        let mut results = self.standings.into_iter().zip(self.signallers);
        for outcome in outcomes.iter_mut().filter(|outcome| is_flawed(outcome)) {
            let open = outcome.findings.iter_mut().filter(|it| is_open(it));
            for (reported, (standing, signallers)) in open.zip(&mut results) {
                reported.standing = standing;
                reported.signallers = signallers;
            }
            outcome.repair = Some(self.repair.clone());
        }
        self.text
    }
}
