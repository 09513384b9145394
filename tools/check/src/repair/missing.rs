//! Candidates for a handshake that one side has left out: a barrier, an arrival or a wait.
//!
//! What follows from such a gap may show far from it, and as any kind of finding. So these come
//! from the whole function, and findings only rank them. They are many, and only `--fix` tries them.

use std::collections::{BTreeSet, HashSet};

use super::bench::Trial;
use super::candidates::Candidate;
use super::listing::{Instruction, Listing, number};
use super::mbarriers::Mbarriers;
use super::patch::{Change, Sort};
use super::places;
use super::registers::Registers;
use super::spelling::BLOCK_BARRIERS;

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
    let Some(&line) = blamed.first().filter(|_| listing.is_ptx()) else { return Vec::new() };
    let registers = Registers::new(listing, line);
    let mbarriers = Mbarriers::new(listing, &registers, &blamed, &racing);
    let barriers = barriers(listing, &registers.code, &blamed);
    let mut all = [mbarriers.new_waits(), mbarriers.new_arrivals(), barriers].concat();
    all.sort_by_key(|&(rank, _)| rank);
    let mut seen = HashSet::new();
    all.retain(|(_, changes)| seen.insert(changes.clone()));
    all.into_iter().map(|(_, changes)| Candidate { changes, is_advised: false }).collect()
}

/// One more arrival at a barrier at which warps meet from different instructions.
fn barriers(listing: &Listing, code: &[Instruction], blamed: &[u32]) -> Vec<Ranked> {
    let distance = |line: u32| blamed.iter().map(|it| it.abs_diff(line)).min();
    // All threads run one `bar.sync 0` together, so no role can lack its own copy of that.
    let is_model = |it: &&Instruction| {
        (it.is(BLOCK_BARRIERS) || it.is(ARRIVALS))
            && (it.operands.len() > 1 || it.is(&["barrier"]) || it.operands != ["0"])
    };
    let mut models = Vec::from_iter(code.iter().filter(is_model));
    models.sort_by_key(|it| distance(it.line));
    let mut seen = HashSet::new();
    let distinct = models.iter().filter(|it| seen.insert(&it.operands)).take(MODELS);
    let function = listing.function(blamed[0]);
    let mut stops = Vec::from_iter(function.flat_map(|line| places::stops_at(listing, line)));
    stops.sort_by_key(|&place| distance(place));
    let mut all = Vec::new();
    for (index, model) in distinct.enumerate() {
        let copies = models.iter().filter(|it| it.operands == model.operands);
        let mut seen = BTreeSet::new();
        let places = copies.map(|it| listing.behind(it.line)).chain(stops.iter().copied());
        let places = Vec::from_iter(places.filter(|&place| seen.insert(place)));
        let operands = model.operands.join(", ");
        let mut forms = vec![(Sort::Barrier, model.opcode.replace("arrive", "sync"))];
        // Only a barrier with a count has a side that does not wait.
        if model.operands.len() > 1 && number(model.operands[0]) != Some(0) {
            forms.push((Sort::Arrival, model.opcode.replace("sync", "arrive")));
        }
        for (form, (sort, opcode)) in forms.into_iter().enumerate() {
            all.extend(places.iter().enumerate().map(|(position, &place)| {
                let change = Change::insert(place, sort, format!("{opcode} {operands}"));
                (2 * index + form + position / PLACES_IN_A_RANK, vec![change])
            }));
        }
    }
    all
}
