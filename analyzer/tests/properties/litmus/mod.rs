//! Holds the rules for global memory to chapter 8 of the PTX manual, on random litmus programs.
//!
//! [`Model`] is that chapter as relations between operations, with no clocks. A program is one
//! interleaving, in which each read sees the last write.
//!
//! A trace does not tell `fence.sc` from `fence.acq_rel`. So nothing may be reported that is
//! ordered if the fences are the first, and nothing missed without an excuse if they are the
//! second.

mod model;
mod program;

use std::collections::BTreeSet;

use fastrand::Rng;
use trace_analyzer::{Analysis, Options, Severity, analyze};

use self::model::Model;
use self::program::{Op, Program, SYSTEM, Verb};

fn check(text: &str, plain: bool) -> Analysis {
    let mut options = Options::default();
    options.plain = plain;
    let analysis = analyze(&trace_formats::text::parse(text).unwrap(), &options);
    assert_eq!(analysis.gaps, [], "{text}");
    analysis
}

/// The lines of the pairs that are reported with this severity, or a worse one.
fn reported(analysis: &Analysis, severity: Severity) -> BTreeSet<(usize, usize)> {
    let findings = analysis.findings.iter().filter(|finding| finding.severity <= severity);
    let pairs = findings.flat_map(|finding| &finding.pairs);
    pairs
        .map(|pair| (pair.first.line.unwrap() as usize, pair.second.line.unwrap() as usize))
        .collect()
}

#[test]
fn races_are_those_of_the_ptx_memory_model() {
    let [mut ordered, mut unordered, mut weakly_ordered, mut excused, mut by_sc] = [0; 5];
    for seed in crate::seeds(3000) {
        let mut rng = Rng::with_seed(seed);
        let hops = rng.usize(1..=3);
        let program = Program::random(&mut rng, hops);
        let text = program.text(|index| index);
        let analysis = check(&text, true);
        let errors = reported(&analysis, Severity::Error);
        let all = reported(&analysis, Severity::Warning);

        let model = Model::new(&program);
        let races = model.races();
        let sure_races = Model::races_with_sc_fences(&program);
        by_sc += races.difference(&sure_races).count();
        let false_alarms: Vec<_> = all.difference(&sure_races).collect();
        assert!(false_alarms.is_empty(), "seed {seed}: {false_alarms:?} do not race\n{text}");
        let strongest = program.promoted();
        let promoted = Model::new(&strongest);
        for &(a, b) in &races {
            if model.may_be_excused(&promoted, (a, b)) && !all.contains(&(a, b)) {
                excused += 1;
            } else if promoted.base[a][b] {
                assert!(all.contains(&(a, b)), "seed {seed}: {a} and {b} race\n{text}");
                weakly_ordered += 1;
            } else {
                assert!(errors.contains(&(a, b)), "seed {seed}: {a} and {b} are an error\n{text}");
                unordered += 1;
            }
        }
        let is_ordered =
            |&(a, b): &_| model.conflict(a, b) && !model.morally_strong(a, b) && model.causes(a, b);
        ordered += model.pairs().filter(is_ordered).count();
    }
    println!(
        "{ordered} ordered, {unordered} unordered, {weakly_ordered} weakly, {excused} excused"
    );
    assert!(by_sc > 0, "the order of fences never mattered");
    assert!(5 * ordered > unordered, "too few programs synchronise");
    assert!(weakly_ordered > 2 * excused, "the excuses leave too little to test");
}

#[test]
fn forgetting_old_accesses_loses_no_racing_byte() {
    let racing_bytes = |analysis: Analysis| -> BTreeSet<u64> {
        analysis
            .findings
            .into_iter()
            .filter_map(|it| it.bytes)
            .flat_map(|it| it.ranges)
            .flatten()
            .collect()
    };
    let mut outcomes = BTreeSet::new();
    for seed in crate::seeds(60) {
        let mut rng = Rng::with_seed(seed);
        // A long run under a lock, which is safe but for its last few operations.
        let mut program = Program::random(&mut rng, 1);
        let tail = std::mem::take(&mut program.ops);
        for _ in 0..80 {
            let thread = rng.usize(..program.places.len());
            let lock = Op {
                thread,
                verb: Verb::Atom,
                word: 3,
                scope: Some(SYSTEM),
                acquires: true,
                releases: true,
            };
            let verb = [Verb::Load, Verb::Store][rng.usize(..2)];
            let data = Op {
                verb,
                word: rng.usize(..2),
                scope: None,
                acquires: false,
                releases: false,
                ..lock
            };
            program.ops.extend([lock, data, lock]);
        }
        program.ops.extend(tail);
        let text = program.text(|index| index % 12);
        let bytes = racing_bytes(check(&text, true));
        assert_eq!(racing_bytes(check(&text, false)), bytes, "seed {seed}");
        outcomes.insert(bytes);
    }
    assert!(outcomes.len() > 3);
}
