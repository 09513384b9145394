//! Finds the synchronisation that a launch does not need.
//!
//! Each instruction is taken out on top of those before it, and stays out only if the result is
//! proved. So all that are offered can go together.

use trace_collector::launches::Language;

use super::bench::{Bench, Depth, Trial};
use super::listing::{Instruction, Listing};
use super::patch::{Action, Change, Sort};
use super::result::{Redundancy, Redundant};
use super::spelling::{self, BLOCK_BARRIERS, SPLIT_BARRIERS};
use crate::Outcome;

/// The other fences order what no rule checks by default, or what only the host could see.
const FENCES: &[&str] = &["fence.proxy.async", "fence.acq_rel.cta", "fence.sc.cta", "membar.cta"];
const COUNTED_WAITS: &[&str] = &[
    "cp.async.wait_group",
    "cp.async.bulk.wait_group",
    "wgmma.wait_group",
    "s_wait_dscnt",
    "s_wait_loadcnt",
    "s_wait_kmcnt",
];

pub fn find(bench: &Bench) -> Redundancy {
    let refusal = |reason: String| Redundancy { withheld: Some(reason), ..Redundancy::default() };
    let checks = bench.attempt(&[], Depth::Glance).zip(bench.attempt(&[], Depth::Whole));
    let Some((input, whole)) = checks else { return refusal("it cannot be run again".into()) };
    if let Some(reason) = whole.outcomes.iter().find_map(doubt) {
        return refusal(reason);
    }
    let checkable = whole.outcomes.iter().flat_map(|it| it.header.checkable.iter().flatten());
    // What did not run could go without a trace. AMD's waits are not listed as checkable.
    let mut lines = bench.time(&input.loaded).map(|timed| timed.lines).unwrap_or_default();
    lines.extend(checkable.map(|it| it.line));
    let time = |trial: &Trial| bench.time(&trial.loaded).and_then(|timed| timed.cycles);
    let mut found = Redundancy { before: time(&input), ..Redundancy::default() };
    found.after = found.before;
    let mut patch = Vec::new();
    for instruction in bench.listing.within(lines.into_iter()) {
        let mut best = None;
        for forms in relaxations(bench.listing, &instruction) {
            for changes in forms.iter().take_while(|_| !bench.is_spent()) {
                let screened = bench.attempt(&[&patch[..], changes].concat(), Depth::Glance);
                let screened = screened.filter(Trial::is_flawless);
                let Some(trial) = screened.and_then(|it| bench.prove(it, Depth::Glance, &input))
                else {
                    break;
                };
                best = Some((changes.clone(), trial));
            }
            if best.is_some() {
                break;
            }
        }
        let Some((changes, trial)) = best else { continue };
        let after = time(&trial);
        found.items.push(Redundant {
            line: instruction.line,
            instruction: Vec::from_iter(instruction.text.split_whitespace()).join(" "),
            change: Vec::from_iter(changes.iter().map(Change::to_string)).join(", and "),
            cycles_saved: found.after.zip(after).map(|(old, new)| old.run as i64 - new.run as i64),
        });
        found.after = after;
        patch.extend(changes);
    }
    found.withheld = bench.is_spent().then(|| "the budget ran out; `--budget` raises it".into());
    found
}

/// Why a synchronisation that seems to be needless may guard something that was not seen.
fn doubt(outcome: &Outcome) -> Option<String> {
    let is_sampled = outcome.header.launched_groups > Some(outcome.coverage.groups);
    if !outcome.findings.is_empty() {
        Some("the kernel has findings".into())
    } else if !outcome.is_fully_checked() {
        Some("the check is incomplete".into())
    } else if outcome.sites().is_none_or(|sites| sites.reached < sites.total) {
        Some("any of them may guard code that no run reached".into())
    } else if let Some(unchecked) = outcome.header.unchecked.first() {
        Some(format!("any of them may guard what is not checked: {unchecked}"))
    } else {
        is_sampled.then(|| "groups that did not run may need them; give `--groups all`".into())
    }
}

/// Ways to do without an instruction, the best first. Each way has ever bolder forms.
fn relaxations(listing: &Listing, instruction: &Instruction) -> Vec<Vec<Vec<Change>>> {
    let line = instruction.line;
    if listing.on(line).count() != 1 || instruction.text.contains("expcnt") {
        return Vec::new();
    }
    let removal = vec![vec![Change::remove(line)]];
    let weakened = |part: &str| {
        let change = Change {
            line,
            sort: Sort::Tightening,
            action: Action::Replace(part.into(), part.into()),
        };
        let loosened = |it: Change| vec![Change { sort: Sort::Correction, ..it }];
        Vec::from_iter(spelling::weaker(&change).into_iter().map(loosened))
    };
    let needs_convergence = || {
        listing.language == Language::Ptx
            && listing.within(listing.function(line)).any(|it| it.opcode.contains(".aligned"))
    };
    if instruction.is(BLOCK_BARRIERS) || instruction.is(FENCES) || instruction.opcode == "s_barrier"
    {
        vec![removal]
    } else if instruction.is(&["bar.warp.sync"]) {
        // It may be there to bring lanes together for such an instruction, which no rule checks.
        if needs_convergence() { Vec::new() } else { vec![removal] }
    } else if instruction.opcode == "s_waitcnt" {
        let parts = instruction.text.split_whitespace().filter(|it| it.ends_with(')'));
        [removal].into_iter().chain(parts.map(weakened)).collect()
    } else if instruction.is(COUNTED_WAITS) && !instruction.opcode.ends_with("cnt_dscnt") {
        vec![removal, weakened(instruction.text)]
    } else {
        let split = SPLIT_BARRIERS.iter().find(|(first, _)| instruction.is(&[first]));
        let later = || listing.within(line + 1..=listing.count());
        let second = split.and_then(|(_, second)| later().find(|it| it.is(&[second])));
        Vec::from_iter(second.map(|it| vec![vec![Change::remove(line), Change::remove(it.line)]]))
    }
}
