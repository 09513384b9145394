//! Where a register is live: some path from there reads it before a step replaces it.
//!
//! A register's range is worked out when it is first asked for, backwards from its readers. That
//! keeps a search for the uses of one value from carrying dead registers through the whole kernel.

use std::cell::RefCell;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::program::{Pc, Reg, Step};

pub(super) struct Liveness {
    predecessors: Vec<SmallVec<[Pc; 2]>>,
    readers: FxHashMap<Reg, Vec<Pc>>,
    /// For each register so far, the runs of steps before which it is live, rising.
    ranges: RefCell<FxHashMap<Reg, Vec<Range<Pc>>>>,
}

impl Liveness {
    /// `reads` gives the registers that the step at an index reads.
    pub fn new<I: Iterator<Item = Reg>>(steps: &[Step], reads: impl Fn(Pc) -> I) -> Self {
        let mut predecessors = vec![SmallVec::new(); steps.len()];
        let mut readers = FxHashMap::<Reg, Vec<Pc>>::default();
        for (pc, step) in steps.iter().enumerate() {
            step.successors(pc).into_iter().for_each(|next| predecessors[next].push(pc));
            reads(pc).for_each(|input| readers.entry(input).or_default().push(pc));
        }
        Self { predecessors, readers, ranges: RefCell::default() }
    }

    /// Whether `register` is live before step `pc`.
    pub fn is_live(&self, steps: &[Step], pc: Pc, register: Reg) -> bool {
        let mut ranges = self.ranges.borrow_mut();
        let runs = ranges.entry(register).or_insert_with(|| self.find(steps, register));
        runs.get(runs.partition_point(|run| run.end <= pc)).is_some_and(|run| run.contains(&pc))
    }

    fn find(&self, steps: &[Step], register: Reg) -> Vec<Range<Pc>> {
        let replaces = |pc: Pc| steps[pc].guard.is_none() && steps[pc].outputs.contains(&register);
        let mut open = self.readers.get(&register).cloned().unwrap_or_default();
        let mut live = FxHashSet::default();
        while let Some(pc) = open.pop() {
            if live.insert(pc) {
                open.extend(self.predecessors[pc].iter().filter(|&&pc| !replaces(pc)));
            }
        }
        let mut live = Vec::from_iter(live);
        live.sort_unstable();
        live.chunk_by(|&a, &b| a + 1 == b).map(|run| run[0]..run[0] + run.len()).collect()
    }
}
