//! Control flow: where the paths of a branch meet again, and what lies on the way there.
//!
//! A branch's *join* is its immediate post-dominator, found on basic blocks by the algorithm of
//! Cooper, Harvey and Kennedy ("A Simple, Fast Dominance Algorithm", 2001). A path that never
//! reaches the exit, such as one to a trap, does not count.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use petgraph::algo::dominators;
use petgraph::graph::{DiGraph, NodeIndex};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

/// The index of an instruction.
pub type Pc = usize;

/// Where a thread goes when it exits, or returns from a function.
pub const EXIT: Pc = Pc::MAX;

/// The instructions that can follow one.
pub type Successors = SmallVec<[Pc; 2]>;

/// Instructions, as far as control flow goes.
pub trait Code {
    /// How many there are.
    fn instruction_count(&self) -> usize;

    /// Where a thread may go from instruction `pc`: nowhere after a trap, and to [`EXIT`] after
    /// an exit. Any other index past the last instruction is a dead end.
    fn successors(&self, pc: Pc) -> Successors;
}

/// The join of every branch of some code.
#[derive(Clone, Debug, Default)]
pub struct Joins(FxHashMap<Pc, Pc>);

impl Joins {
    /// Finds them all.
    pub fn new(code: &(impl Code + ?Sized)) -> Self {
        let starts = block_starts(code);
        let last_of =
            |block: usize| starts.get(block + 1).map_or(code.instruction_count(), |&s| s) - 1;
        // The edges are reversed, and the last node is the exit.
        let mut graph = DiGraph::<(), ()>::new();
        (0..=starts.len()).for_each(|_| _ = graph.add_node(()));
        let exit = NodeIndex::new(starts.len());
        for block in 0..starts.len() {
            for next in code.successors(last_of(block)) {
                let node = starts.binary_search(&next).ok().map(NodeIndex::new);
                if let Some(node) = if next == EXIT { Some(exit) } else { node } {
                    graph.add_edge(node, NodeIndex::new(block), ());
                }
            }
        }
        let tree = dominators::simple_fast(&graph, exit);
        let join_of = |block: usize| {
            let parent = tree.immediate_dominator(NodeIndex::new(block))?;
            Some((last_of(block), *starts.get(parent.index())?))
        };
        Self((0..starts.len()).filter_map(join_of).collect())
    }

    /// The first instruction that all paths from `branch` come to, or [`EXIT`] if there is none.
    pub fn of(&self, branch: Pc) -> Pc {
        self.0.get(&branch).copied().unwrap_or(EXIT)
    }
}

/// The first instruction of each basic block, rising.
fn block_starts(code: &(impl Code + ?Sized)) -> Vec<Pc> {
    let count = code.instruction_count();
    let mut starts = vec![0];
    for pc in 0..count {
        let successors = code.successors(pc);
        if successors[..] != [pc + 1] {
            starts.extend(successors);
            starts.push(pc + 1);
        }
    }
    starts.retain(|&start| start < count);
    starts.sort_unstable();
    starts.dedup();
    starts
}

/// The instructions that run, or not, depending on one branch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    /// Where its sides meet.
    pub join: Pc,
    /// One for each of the branch's successors, in their order.
    pub sides: Vec<Side>,
    /// Whether the branch can run again before its join.
    pub loops: bool,
}

/// One way from a branch to its join.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Side {
    /// The instructions that can run on it, nearest first.
    pub instructions: Vec<Pc>,
    /// The fewest of them that lead to the join, unless the side never gets there.
    pub distance: Option<usize>,
}

impl Region {
    /// The region from `branch` to its `join`.
    pub fn new(code: &(impl Code + ?Sized), branch: Pc, join: Pc) -> Self {
        let side = |start| Side::new(code, start, join);
        let sides: Vec<_> = code.successors(branch).into_iter().map(side).collect();
        let loops = sides.iter().any(|side| side.instructions.contains(&branch));
        Self { join, sides, loops }
    }

    /// The instructions of all sides. One that lies on several is given for each.
    pub fn instructions(&self) -> impl Iterator<Item = Pc> {
        self.sides.iter().flat_map(|side| side.instructions.iter().copied())
    }
}

impl Side {
    fn new(code: &(impl Code + ?Sized), start: Pc, join: Pc) -> Self {
        let mut side = Self { instructions: Vec::new(), distance: None };
        let mut seen = FxHashSet::from_iter([start]);
        let mut open = VecDeque::from([(start, 0)]);
        while let Some((pc, distance)) = open.pop_front() {
            if pc == join {
                side.distance = Some(distance);
            } else if pc < code.instruction_count() {
                side.instructions.push(pc);
                let fresh = code.successors(pc).into_iter().filter(|&next| seen.insert(next));
                open.extend(fresh.map(|next| (next, distance + 1)));
            }
        }
        side
    }
}

/// The instructions that lie on a way from `from` to `to` which does not pass `from` again.
pub fn between(code: &(impl Code + ?Sized), from: Pc, to: Pc) -> FxHashSet<Pc> {
    let mut predecessors = FxHashMap::<Pc, SmallVec<[Pc; 2]>>::default();
    let mut open = vec![from];
    while let Some(pc) = open.pop() {
        for next in code.successors(pc) {
            if next != from && next < code.instruction_count() {
                let known = predecessors.entry(next).or_default();
                open.extend(known.is_empty().then_some(next));
                known.push(pc);
            }
        }
    }
    let mut found = FxHashSet::default();
    open.push(to);
    while let Some(pc) = open.pop() {
        if let Some(earlier) = predecessors.remove(&pc) {
            found.insert(pc);
            open.extend(earlier);
        }
    }
    found
}

/// What a simulator has worked out about the regions of the branches that it has met. The groups
/// of a launch share it, from any thread.
#[derive(Debug)]
pub struct RegionCache<T>(Mutex<FxHashMap<Pc, Arc<T>>>);

impl<T> RegionCache<T> {
    /// The summary of `branch`. `summarise` runs at its first use only.
    pub fn get(&self, branch: Pc, summarise: impl FnOnce() -> T) -> Arc<T> {
        self.0.lock().entry(branch).or_insert_with(|| Arc::new(summarise())).clone()
    }
}

impl<T> Default for RegionCache<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    impl Code for [Vec<Pc>] {
        fn instruction_count(&self) -> usize {
            self.len()
        }

        fn successors(&self, pc: Pc) -> Successors {
            self[pc][..].into()
        }
    }

    /// Whether a path of at least one step leads from `from` to the exit without meeting `avoided`.
    fn exits(code: &[Vec<Pc>], from: Pc, avoided: Option<Pc>) -> bool {
        let mut open = code[from].clone();
        let mut seen = FxHashSet::default();
        while let Some(pc) = open.pop() {
            if Some(pc) != avoided && seen.insert(pc) {
                open.extend(code.get(pc).into_iter().flatten());
            }
        }
        seen.contains(&EXIT)
    }

    /// The instruction that `branch` cannot avoid and from which no other such can be avoided.
    fn plain_join(code: &[Vec<Pc>], branch: Pc) -> Pc {
        let is_unavoidable = |&pc: &Pc| pc != branch && !exits(code, branch, Some(pc));
        let all: Vec<_> = (0..code.len()).filter(is_unavoidable).collect();
        let is_first = |&pc: &Pc| all.iter().all(|&it| it == pc || !exits(code, pc, Some(it)));
        all.iter().copied().find(is_first).unwrap_or(EXIT)
    }

    proptest! {
        #![proptest_config(crate::seeded(1024))]

        #[test]
        fn a_join_is_the_first_instruction_that_a_branch_cannot_avoid(
            code in prop::collection::vec(
                prop::collection::vec(prop_oneof![6 => 0..9usize, 1 => Just(EXIT)], 0..3),
                8,
            )
        ) {
            let joins = Joins::new(&code[..]);
            for branch in (0..8).filter(|&pc| code[pc].len() > 1 && exits(&code, pc, None)) {
                prop_assert_eq!(joins.of(branch), plain_join(&code, branch));
            }
        }
    }

    #[test]
    fn a_region_knows_its_loop_and_its_trap() {
        let code = [vec![1], vec![0, 2], vec![4, 3], vec![], vec![EXIT]];
        let joins = Joins::new(&code[..]);
        let repeat = Region::new(&code[..], 1, joins.of(1));
        assert!(repeat.loops);
        assert_eq!(repeat.sides[0], Side { instructions: vec![0, 1], distance: Some(2) });
        let assertion = Region::new(&code[..], 2, joins.of(2));
        assert_eq!((assertion.join, assertion.loops), (4, false));
        assert_eq!(assertion.sides[1], Side { instructions: vec![3], distance: None });
    }
}
