//! What the shape of the code says: where the two sides of a branch meet, and whether a loop may
//! poll.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

use crate::isa::Op;
use crate::isa::control::Control;
use crate::machine::record::Touch;
use crate::machine::registers::RegisterSet;
use crate::program::Program;

/// The node that every end of the program or of a function leads to.
const EXIT: usize = usize::MAX;

/// The instructions that run, or not, depending on one branch.
#[derive(Debug, Default)]
pub struct Region {
    /// The first instruction that both sides come to, or one that does not exist.
    pub join: usize,
    /// Whether taking the branch is the shorter way there.
    pub taken_is_shorter: bool,
    /// Whether only one side gets there, as with an assertion.
    pub one_way: bool,
    /// Whether the branch can run again before then.
    pub loops: bool,
    /// Whether it may touch LDS or synchronise, other than by retrying a compare-and-swap or as
    /// `reads_if_taken` says.
    pub is_checked: bool,
    /// Which side reads LDS, if one does and the other does not.
    pub reads_if_taken: Option<bool>,
    /// Whether it retries a compare-and-swap.
    pub retries: bool,
    pub writes: RegisterSet,
    /// Its stores to scratch.
    pub spills: Vec<usize>,
}

/// The regions of the branches that have been asked about.
#[derive(Default)]
pub struct Regions(Mutex<FxHashMap<usize, Arc<Region>>>);

impl Regions {
    pub fn of(&self, program: &Program, branch: usize) -> Arc<Region> {
        let mut regions = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        regions.entry(branch).or_insert_with(|| Arc::new(region(program, branch))).clone()
    }
}

/// A branch's target comes first.
fn successors(program: &Program, index: usize) -> SmallVec<[usize; 2]> {
    match program.instructions.get(index).map(|instruction| &instruction.op) {
        None | Some(Op::Control(Control::Trap)) => smallvec![],
        Some(Op::Control(Control::End)) => smallvec![EXIT],
        Some(Op::Control(Control::Jump(target))) => smallvec![*target],
        Some(Op::Control(Control::Branch { target, .. })) => smallvec![*target, index + 1],
        Some(Op::Control(Control::Indirect { link: None, label, .. })) => {
            smallvec![label.unwrap_or(EXIT)]
        }
        Some(_) => smallvec![index + 1],
    }
}

/// A shortest path, with both its ends.
fn path(program: &Program, from: usize, to: usize) -> Option<Vec<usize>> {
    let mut parents = FxHashMap::from_iter([(from, None)]);
    let mut queue = VecDeque::from([from]);
    while let Some(node) = queue.pop_front() {
        if node == to {
            let mut path: Vec<_> = std::iter::successors(Some(to), |node| parents[node]).collect();
            path.reverse();
            return Some(path);
        }
        for next in successors(program, node) {
            parents.entry(next).or_insert_with(|| {
                queue.push_back(next);
                Some(node)
            });
        }
    }
    None
}

/// The nearest post-dominator of `branch`: the first node on one path out that no other path skips.
fn join(program: &Program, branch: usize) -> usize {
    let Some(path) = path(program, branch, EXIT) else { return EXIT };
    let positions: FxHashMap<_, _> = path.iter().copied().zip(0..).collect();
    let mut seen = FxHashSet::default();
    let mut farthest = 0;
    for (position, &node) in path.iter().enumerate() {
        if position > 0 && farthest == position {
            return node;
        }
        let mut stack = successors(program, node).into_vec();
        while let Some(node) = stack.pop() {
            match positions.get(&node) {
                Some(&reached) => farthest = farthest.max(reached),
                None if seen.insert(node) => stack.extend(successors(program, node)),
                None => {}
            }
        }
    }
    EXIT
}

fn region(program: &Program, branch: usize) -> Region {
    let join = join(program, branch);
    let sides = successors(program, branch);
    let [taken, untaken] =
        [0, 1].map(|side| path(program, sides[side], join).map_or(usize::MAX, |path| path.len()));
    let mut region = Region { join, taken_is_shorter: taken < untaken, ..Region::default() };
    region.one_way = taken.max(untaken) == usize::MAX;
    // Calls and flat addresses can reach LDS only in a program that has a way to.
    let has_lds =
        program.instructions.iter().any(|i| i.op.is_checked() || i.text.contains("shared_base"));
    let inside = [0, 1].map(|side| reachable(program, sides[side], join));
    let is_read = |op: &Op| matches!(op, Op::Lds(lds) if lds.transfer.touch() == Touch::Read);
    let reads = inside
        .each_ref()
        .map(|side| side.iter().any(|&index| is_read(&program.instructions[index].op)));
    region.loops = inside.iter().any(|side| side.contains(&branch));
    region.reads_if_taken =
        (reads[0] != reads[1] && !region.loops && !region.one_way).then_some(reads[0]);
    for &index in inside[0].union(&inside[1]) {
        let instruction = &program.instructions[index];
        let op = &instruction.op;
        let retries = matches!(op, Op::Lds(lds) if lds.transfer.is_compare_swap());
        region.retries |= retries;
        region.is_checked |=
            op.is_checked() && !retries && !(is_read(op) && region.reads_if_taken.is_some())
                || has_lds && op.may_reach_anything();
        region
            .spills
            .extend(matches!(op, Op::Memory(memory) if memory.may_spill()).then_some(index));
        let written =
            instruction.uses.iter().filter(|used| used.write).flat_map(|used| used.slots.clone());
        written.for_each(|slot| region.writes.insert(slot));
    }
    region
}

/// The instructions that can run from `start` on, before `end`.
fn reachable(program: &Program, start: usize, end: usize) -> FxHashSet<usize> {
    let mut seen = FxHashSet::default();
    let mut stack = vec![start];
    while let Some(index) = stack.pop() {
        if index != end && index < program.instructions.len() && seen.insert(index) {
            stack.extend(successors(program, index));
        }
    }
    seen
}

/// Whether a dry run could find a flag: there is an exchange, or a loop with no barrier or matrix
/// work.
pub fn may_poll(program: &Program) -> bool {
    let mut last_work = None;
    program.instructions.iter().enumerate().any(|(index, instruction)| {
        if matches!(instruction.op, Op::Barrier(_) | Op::Matrix(_)) {
            last_work = Some(index);
        }
        instruction.op.transfer().is_some_and(|transfer| transfer.is_exchange())
            || successors(program, index)
                .iter()
                .any(|&target| target <= index && last_work < Some(target))
    })
}
