//! Chooses from a cohort's first run which groups to record, and which bytes of theirs.
//!
//! All are recorded if they are few. Otherwise the trace gets groups that show each thing once:
//! each failure, each pair of instructions that conflict, and each instruction.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashSet;
use trace_formats::limits;

use super::Cohort;
use super::contested::{Contested, MOST_WINDOWS};
use super::run::{Fate, Finished, Pass};
use crate::global::overlap::Overlaps;
use crate::global::ranges::Ranges;
use crate::run::Policy;

/// The agents that are recorded under the order `fair`. The analyzer's clocks grow with the square.
const FAIR_AGENTS: usize = 1200;
/// Those under any other order, and of a cohort that is not recorded whole.
const AGENTS: usize = 256;
/// So many groups are recorded however large they are, if a trace can hold them.
const FEWEST_GROUPS: usize = 8;
/// A sample is filled up to this many with the first groups and the last.
const SAMPLE_GROUPS: usize = 16;

pub(super) struct Members {
    /// Their numbers, rising.
    pub groups: Vec<u64>,
    /// There is none if a trace cannot hold it.
    pub contested: Option<Contested>,
}

pub(super) fn choose(cohort: &Cohort, pass: &Pass) -> Members {
    let all = &pass.groups;
    let between = Overlaps::between(all.iter().map(|it| (it.number, &it.summary)));
    let within: Vec<_> = all.iter().map(|it| Overlaps::within(it.number, &it.summary)).collect();
    let is_fair = cohort.options.schedule.policy == Policy::Fair;
    let groups: BTreeSet<u64> =
        if all.len() <= capacity(cohort, if is_fair { FAIR_AGENTS } else { AGENTS }) {
            all.iter().map(|group| group.number).collect()
        } else {
            sample(all, &between, &within, capacity(cohort, AGENTS))
        };
    let members = || all.iter().zip(&within).filter(|(group, _)| groups.contains(&group.number));
    let among_members = (groups.len() < all.len())
        .then(|| Overlaps::between(members().map(|(it, _)| (it.number, &it.summary))));
    let within_members = || members().flat_map(|(_, within)| within.contested.iter());
    let bytes = among_members.as_ref().unwrap_or(&between).contested.iter().chain(within_members());

    let contested_by_any = between.contested.iter().chain(within_members()).collect();
    let runs = members().flat_map(|(group, _)| &group.summary.runs);
    let touched = runs.map(|run| run.rows.hull()).collect();
    let words = observed_words(all, &[contested_by_any, touched]);
    let contested = Contested::new(bytes, words, &cohort.memory, &pass.memory);
    Members { groups: groups.into_iter().collect(), contested }
}

/// How many groups to record, for about so many agents.
fn capacity(cohort: &Cohort, agents: usize) -> usize {
    let facts = cohort.facts;
    let by_agents = (limits::AGENTS - 1) / facts.agents;
    let by_memories = (limits::MEMORIES - MOST_WINDOWS) / facts.memories.max(1);
    (agents / facts.agents).max(FEWEST_GROUPS).min(by_agents).min(by_memories)
}

/// At most `capacity` groups, the most telling first.
fn sample(
    all: &[Finished],
    between: &Overlaps,
    within: &[Overlaps],
    capacity: usize,
) -> BTreeSet<u64> {
    let with_fate = |fate| all.iter().filter(move |it| it.fate == fate).map(|it| it.number);
    let mut left = with_fate(Fate::Left);
    let troubled = [with_fate(Fate::Failed).next(), left.next(), left.next_back()];
    let troubled = troubled.into_iter().flatten();
    let mut seen = FxHashSet::default();
    let strays = all.iter().filter(|it| is_any_new(&mut seen, it.summary.strays.iter().copied()));
    let mut seen = FxHashSet::default();
    let pioneers =
        all.iter().filter(|it| is_any_new(&mut seen, it.summary.reached.iter().copied()));
    let mut seen = FxHashSet::default();
    let divided = all.iter().zip(within);
    let divided = divided.filter(|(_, it)| is_any_new(&mut seen, it.conflicts.keys().copied()));
    let conflicts = between.conflicts.values();
    let telling = troubled
        .chain(strays.map(|it| it.number))
        .chain(conflicts.clone().flat_map(|conflict| conflict.first))
        .chain(divided.map(|(it, _)| it.number))
        .chain(pioneers.map(|it| it.number))
        .chain(conflicts.flat_map(|conflict| conflict.last));
    let mut chosen = BTreeSet::new();
    let mut add = |number, most: usize| _ = chosen.len() < most && chosen.insert(number);
    telling.for_each(|number| add(number, capacity));
    let ends = all.iter().zip(all.iter().rev()).take(SAMPLE_GROUPS);
    let ends = ends.flat_map(|(early, late)| [early.number, late.number]);
    ends.for_each(|number| add(number, capacity.min(SAMPLE_GROUPS)));
    chosen
}

/// Adds `items` to `seen`, and says whether that has grown.
pub(crate) fn is_any_new<T: Eq + std::hash::Hash>(
    seen: &mut FxHashSet<T>,
    items: impl Iterator<Item = T>,
) -> bool {
    let before = seen.len();
    seen.extend(items);
    seen.len() > before
}

/// The words that some group observes and that meet each of `sets`, as their ends by their starts.
fn observed_words(all: &[Finished], sets: &[Ranges]) -> BTreeMap<u64, u64> {
    let is_wanted = |bytes: &_| sets.iter().all(|set| set.meets(bytes));
    let runs = all.iter().flat_map(|group| &group.summary.runs);
    let mut words = BTreeMap::new();
    for run in runs.filter(|run| run.toucher.observes && is_wanted(&run.rows.hull())) {
        let size = u64::from(run.toucher.lane_bytes.max(1));
        for row in run.rows.iter().filter(is_wanted) {
            let starts = row.clone().step_by(size as usize);
            let in_row = starts.map(|start| start..row.end.min(start + size)).filter(is_wanted);
            words.extend(in_row.map(|word| (word.start, word.end)));
        }
    }
    words
}
