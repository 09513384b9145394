//! Takes one group to its findings: replays it, again if the first replay learnt something that it
//! needed from the start, and then seeks witnesses for the predictions.

use std::cell::LazyCell;

use trace_formats::Source;

use crate::draft::{Names, Point};
use crate::replay::{Replay, ReplayHints, ReplayResult, hang_after_loss};
use crate::witness::{Answer, Prover};
use crate::{Analysis, Finding, Gap, Grade, Options, Severity, merge};

/// Replays after which the order on counters with several suppliers must have settled.
const MOST_REPLAYS: usize = 32;

pub fn analyze(source: &dyn Source, index: usize, options: Options) -> Analysis {
    let group = source.group(index).map_err(|error| error.to_string());
    let group = match group.and_then(|group| group.validate().map(|()| group)) {
        Ok(group) => group,
        Err(problem) => return Analysis { damage: vec![problem], ..Analysis::default() },
    };
    let names = Names { header: source.header(), group: &group };
    let mut prover = LazyCell::new(|| Prover::new(source, index, names));
    let mut hints = ReplayHints::default();
    let mut replays = 0;
    let mut result = loop {
        let options = Options { progress: options.progress.filter(|_| replays == 0), ..options };
        let mut result = Replay::new(source, index, names, hints.clone(), options).run();
        let mut next =
            ReplayHints { histories: std::mem::take(&mut result.histories), ..hints.clone() };
        next.has_proxy |= result.dropped_too_early;
        if result.is_stuck_after_choice && next.script.is_none() {
            next.script = prover.feasible_order();
        }
        // A ledger's components are numbered by the replay that wrote it.
        if (next.has_proxy, &next.script) != (hints.has_proxy, &hints.script) {
            next.histories.values_mut().for_each(|history| *history = Default::default());
        }
        replays += 1;
        if next == hints {
            break result;
        } else if replays == MOST_REPLAYS {
            result.gaps.push(Gap::UnsettledOrder);
            break result;
        }
        hints = next;
    };

    let mut findings = std::mem::take(&mut result.findings);
    if result.has_loss {
        findings.extend(hang_after_loss(source, index, names));
    }
    // Mere hunches go last, so that they cannot use up the search effort.
    result.predictions.sort_by_key(|prediction| prediction.needs_proof);
    for prediction in std::mem::take(&mut result.predictions) {
        let is_settled = |known: &Finding| {
            known.is_same_flaw(&prediction.finding) && known.severity == Severity::Error
        };
        if prediction.finding.grade == Grade::Observed {
            merge(&mut findings, [prediction.finding]);
        } else if !findings.iter().any(is_settled) {
            merge(&mut findings, prover.judge(prediction));
        }
    }
    let mut all = Vec::new();
    let is_order_exact = hints.histories.is_empty();
    merge(&mut all, grade_races(&mut result, is_order_exact, |points| prover.can_meet(points)));
    merge(&mut all, findings);
    all.iter_mut().for_each(|finding| finding.group = index);
    Analysis {
        findings: all,
        gaps: result.gaps,
        incomplete: Vec::new(),
        damage: result.damage,
        coverage: result.coverage,
    }
}

/// Grades the races. Under exact order with every test passed, each is proved.
///
/// The rule for several suppliers can miss order, so a race then needs a schedule in which its
/// accesses meet. After a failed guard or phase test, order is in doubt: the first race that is not
/// refuted stays an error, and the rest may be its consequences.
fn grade_races(
    result: &mut ReplayResult,
    is_order_exact: bool,
    mut can_meet: impl FnMut([Point; 2]) -> Answer,
) -> Vec<Finding> {
    let mut has_error_in_doubt = false;
    let mut graded = Vec::new();
    for (index, (mut race, points)) in std::mem::take(&mut result.races).into_iter().enumerate() {
        let is_order_uncertain = result.sure_races.is_some_and(|sure| index >= sure);
        if race.severity == Severity::Error {
            let needs_witness = !is_order_exact || result.sure_races.is_some();
            let answer = points.filter(|_| needs_witness).map_or(Answer::Found, &mut can_meet);
            let holds = answer == Answer::Found || answer == Answer::Undecided && is_order_exact;
            if !holds || is_order_uncertain && std::mem::replace(&mut has_error_in_doubt, true) {
                race.set_grade(Grade::Suspected);
            }
        }
        graded.push(race);
    }
    graded
}
