//! Candidates for a handshake that one side has left out: a barrier, an arrival or a wait.
//!
//! What follows from such a gap may show far from it, and as any kind of finding. So these come
//! from the whole function, and findings only rank them. They are many, and only `--fix` tries
//! them.

use std::collections::{BTreeSet, HashSet};

use trace_analyzer::{Edit, Quantity};

use super::bench::Trial;
use super::candidates::Candidate;
use super::listing::{Instruction, Listing};
use super::mbarriers::Mbarriers;
use super::patch::{Change, Sort};
use super::registers::Registers;
use super::spelling::BLOCK_BARRIERS;
use super::{handshakes, places};

const ARRIVALS: &[&str] = &["bar.arrive", "barrier.arrive", "bar.cta.arrive", "barrier.cta.arrive"];
/// How many of the function's barriers are copied.
const MODELS: usize = 3;
/// So many places of a barrier share a rank, since it has no operands to choose.
const PLACES_IN_A_RANK: usize = 6;

/// Changes that go together. Those with a lower number are likelier.
pub type Ranked = (usize, Vec<Change>);

/// The likeliest first.
pub fn candidates(listing: &Listing, trial: &Trial) -> Vec<Candidate> {
    let blamed = Vec::from_iter(trial.flaws().flat_map(|(_, flaw)| flaw.lines()));
    let racing = BTreeSet::from_iter(trial.flaws().flat_map(|(_, flaw)| flaw.racing_lines()));
    let halves = trial.flaws().take(1).flat_map(|(_, it)| handshakes::other_halves(listing, it));
    let mut all = Vec::from_iter(halves.map(|changes| (0, changes)));
    if let Some(&line) = blamed.first().filter(|_| listing.is_ptx()) {
        let registers = Registers::new(listing, line);
        let mbarriers = Mbarriers::new(listing, &registers, &blamed, &racing);
        all.extend(mbarriers.new_waits());
        all.extend(mbarriers.new_arrivals(unexpected_bytes(trial)));
        all.extend(barriers(listing, &registers.code, &blamed));
    }
    all.sort_by_key(|&(rank, _)| rank);
    let mut seen = HashSet::new();
    all.retain(|(_, changes)| seen.insert(changes.clone()));
    all.into_iter().map(|(_, changes)| Candidate { changes, is_advised: false }).collect()
}

/// How many bytes copies have delivered to a phase that did not expect them.
fn unexpected_bytes(trial: &Trial) -> Option<i64> {
    trial.flaws().flat_map(|(_, flaw)| flaw.finding.fix.edits()).find_map(|edit| match edit {
        Edit::CorrectCount { quantity: Quantity::ExpectedBytes, change, .. } => {
            change.filter(|&bytes| bytes > 0)
        }
        _ => None,
    })
}

/// One more arrival at a barrier at which warps meet from different instructions.
fn barriers<'t>(listing: &Listing, code: &'t [Instruction<'t>], blamed: &[u32]) -> Vec<Ranked> {
    let distance = |line: u32| blamed.iter().map(|it| it.abs_diff(line)).min();
    let model = |it: &'t Instruction<'t>| {
        let numbers = it.operands.iter().map(|operand| listing.constant(it.line, operand));
        let numbers = numbers.collect::<Option<Vec<_>>>()?;
        // All threads run one `bar.sync 0` together, so no role can lack its own copy of that.
        (it.is(&["barrier"]) || numbers != [0]).then_some((it, numbers))
    };
    let all = code.iter().filter(|it| it.is(BLOCK_BARRIERS) || it.is(ARRIVALS));
    let mut models = Vec::from_iter(all.filter_map(model));
    models.sort_by_key(|(it, _)| distance(it.line));
    let mut seen = HashSet::new();
    let distinct = models.iter().filter(|(_, numbers)| seen.insert(numbers)).take(MODELS);
    let function = listing.function(blamed[0]);
    let mut stops = Vec::from_iter(function.flat_map(|line| places::stops_at(listing, line)));
    stops.sort_by_key(|&place| distance(place));
    let mut all = Vec::new();
    for (index, (model, numbers)) in distinct.enumerate() {
        let copies = models.iter().filter(|(_, other)| other == numbers);
        let places = copies.map(|(it, _)| listing.behind(it.line)).chain(stops.iter().copied());
        let operands = Vec::from_iter(numbers.iter().map(i64::to_string)).join(", ");
        let mut forms = vec![(Sort::Barrier, model.opcode.replace("arrive", "sync"))];
        // Only a barrier with a count has a side that does not wait.
        if matches!(numbers[..], [id, _] if id > 0) {
            forms.insert(0, (Sort::Arrival, model.opcode.replace("sync", "arrive")));
        }
        for (position, place) in places::in_turn(&[places.collect()]).into_iter().enumerate() {
            all.extend(forms.iter().map(|(sort, opcode)| {
                let change = Change::insert(place, *sort, format!("{opcode} {operands}"));
                (2 * index + position / PLACES_IN_A_RANK, vec![change])
            }));
        }
    }
    all
}
