//! Takes one group to its findings: replays it, again if the first replay learnt something that it
//! needed from the start, and then seeks witnesses for the predictions.

use std::cell::LazyCell;

use trace_formats::Source;

use crate::draft::{Names, Place};
use crate::replay::{Hindsight, Outcome, Replay, hang_after_loss};
use crate::witness::{Answer, Prover};
use crate::{Analysis, Finding, Grade, Options, Severity, merge};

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
    let mut hindsight = Hindsight::default();
    let mut replays = 0;
    let mut outcome = loop {
        let options = Options { progress: options.progress.filter(|_| replays == 0), ..options };
        let mut outcome = Replay::new(source, index, names, hindsight.clone(), options).run();
        let mut next =
            Hindsight { ledgers: std::mem::take(&mut outcome.ledgers), ..hindsight.clone() };
        next.has_proxy |= outcome.dropped_too_early;
        if outcome.chose_badly && next.script.is_none() {
            next.script = prover.feasible_order();
        }
        // A ledger's components are numbered by the replay that wrote it.
        if (next.has_proxy, &next.script) != (hindsight.has_proxy, &hindsight.script) {
            next.ledgers.values_mut().for_each(|ledger| *ledger = Default::default());
        }
        replays += 1;
        if next == hindsight {
            break outcome;
        } else if replays == MOST_REPLAYS {
            outcome
                .incomplete
                .push("the order on a semaphore with several suppliers did not settle".into());
            break outcome;
        }
        hindsight = next;
    };

    let mut findings = std::mem::take(&mut outcome.findings);
    if outcome.has_loss {
        findings.extend(hang_after_loss(source, index, names));
    }
    // Mere hunches go last, so that they cannot use up the search effort.
    outcome.suspicions.sort_by_key(|suspicion| suspicion.needs_proof);
    for suspicion in std::mem::take(&mut outcome.suspicions) {
        let is_settled = |known: &Finding| {
            known.is_same_flaw(&suspicion.finding) && known.severity == Severity::Error
        };
        if suspicion.finding.grade == Grade::Observed {
            merge(&mut findings, [suspicion.finding]);
        } else if !findings.iter().any(is_settled) {
            merge(&mut findings, prover.judge(suspicion));
        }
    }
    let mut all = Vec::new();
    let is_order_exact = hindsight.ledgers.is_empty();
    merge(&mut all, grade_races(&mut outcome, is_order_exact, |places| prover.can_meet(places)));
    merge(&mut all, findings);
    all.iter_mut().for_each(|finding| finding.group = index);
    Analysis {
        findings: all,
        incomplete: outcome.incomplete,
        damage: outcome.damage,
        coverage: outcome.coverage,
    }
}

/// Grades the races. Under exact order with every test passed, each is proved.
///
/// The rule for several suppliers can miss order, so a race then needs a schedule in which its
/// accesses meet. After a failed guard or phase test, order is in doubt: the first race that is not
/// refuted stays an error, and the rest may be its consequences.
fn grade_races(
    outcome: &mut Outcome,
    is_order_exact: bool,
    mut can_meet: impl FnMut([Place; 2]) -> Answer,
) -> Vec<Finding> {
    let mut has_error_in_doubt = false;
    let mut graded = Vec::new();
    for (index, (mut race, places)) in std::mem::take(&mut outcome.races).into_iter().enumerate() {
        let is_in_doubt = outcome.sure_races.is_some_and(|sure| index >= sure);
        if race.severity == Severity::Error {
            let needs_witness = !is_order_exact || outcome.sure_races.is_some();
            let answer = places.filter(|_| needs_witness).map_or(Answer::Found, &mut can_meet);
            let holds = answer == Answer::Found || answer == Answer::Undecided && is_order_exact;
            if !holds || is_in_doubt && std::mem::replace(&mut has_error_in_doubt, true) {
                race.set_grade(Grade::Suspected);
            }
        }
        graded.push(race);
    }
    graded
}
