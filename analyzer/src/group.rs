//! Takes one group to its findings: replays it, again if the first replay learnt something that it
//! needed from the start, and then seeks witnesses for the predictions.

use std::cell::LazyCell;

use trace_formats::Source;

use crate::draft::{Names, Place};
use crate::replay::{Hindsight, Outcome, Replay};
use crate::verdicts::{Goal, Suspicion};
use crate::witness::Prover;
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
        let mut next = Hindsight { ledgers: std::mem::take(&mut outcome.ledgers), ..hindsight.clone() };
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
            outcome.incomplete.push("the order on a semaphore with several suppliers did not settle".into());
            break outcome;
        }
        hindsight = next;
    };

    let mut findings = std::mem::take(&mut outcome.findings);
    for suspicion in std::mem::take(&mut outcome.suspicions) {
        let is_settled =
            |known: &Finding| known.is_same_flaw(&suspicion.finding) && known.severity == Severity::Error;
        if suspicion.finding.grade == Grade::Observed {
            merge(&mut findings, [suspicion.finding]);
        } else if !findings.iter().any(is_settled) {
            merge(&mut findings, prover.judge(suspicion));
        }
    }
    let mut all = Vec::new();
    let is_order_exact = hindsight.ledgers.is_empty();
    merge(
        &mut all,
        grade_races(&mut outcome, |race, places| {
            is_order_exact || prover.judge(beside(race, places)).is_some()
        }),
    );
    merge(&mut all, findings);
    all.iter_mut().for_each(|finding| finding.group = index);
    Analysis {
        findings: all,
        incomplete: outcome.incomplete,
        damage: outcome.damage,
        coverage: outcome.coverage,
    }
}

/// The races, of which those are only suspected that `can_meet` does not confirm, and those after the
/// first that follow a failed guard or phase test.
fn grade_races(
    outcome: &mut Outcome,
    mut can_meet: impl FnMut(&Finding, [Place; 2]) -> bool,
) -> Vec<Finding> {
    let mut errors_in_doubt = 0;
    let grade = |(index, (mut race, places)): (usize, (Finding, Option<[Place; 2]>))| {
        if race.severity == Severity::Error && places.is_some_and(|places| !can_meet(&race, places)) {
            race.set_grade(Grade::Suspected);
        }
        if race.severity == Severity::Error && outcome.sure_races.is_some_and(|sure| index >= sure) {
            errors_in_doubt += 1;
            if errors_in_doubt > 1 {
                race.set_grade(Grade::Suspected);
            }
        }
        race
    };
    std::mem::take(&mut outcome.races).into_iter().enumerate().map(grade).collect()
}

/// The suspicion that both accesses of a race can be reached at once.
fn beside(race: &Finding, [first, second]: [Place; 2]) -> Suspicion {
    let mut past = vec![0; first.agent.index() + 1];
    past[first.agent.index()] = first.position;
    Suspicion::new(race.clone(), second, &past, Goal::Beside(first)).only_if_proved()
}
