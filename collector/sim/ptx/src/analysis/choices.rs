//! Finds the branches that only choose between ways to compute a value, as those of `logf` do.
//!
//! Such a branch is a select in effect: its predicate is one more input of each step that it
//! chooses, and is no use of a value by itself.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::program::{Op, Pc, Reg, Step};

/// The most steps that the ways of one choice may have together.
const MOST_STEPS: usize = 256;

#[derive(Default)]
pub(super) struct Choices {
    branches: FxHashSet<Pc>,
    /// For each computation, the predicates that decide whether it runs.
    predicates: FxHashMap<Pc, Vec<Reg>>,
}

impl Choices {
    pub fn find(steps: &[Step]) -> Self {
        let mut choices = Self::default();
        for (pc, step) in steps.iter().enumerate() {
            let (Op::Branch(_), Some(guard)) = (&step.op, step.guard) else { continue };
            let Some(chosen) = chosen_by(steps, pc, guard.predicate) else { continue };
            choices.branches.insert(pc);
            for pc in chosen.into_iter().filter(|&pc| matches!(steps[pc].op, Op::Compute(_))) {
                choices.predicates.entry(pc).or_default().push(guard.predicate);
            }
        }
        choices
    }

    pub fn is_branch(&self, pc: Pc) -> bool {
        self.branches.contains(&pc)
    }

    pub fn predicates_of(&self, pc: Pc) -> &[Reg] {
        self.predicates.get(&pc).map_or(&[], Vec::as_slice)
    }
}

/// The steps between `branch` and its join, if they only compute and leave `predicate` as it is.
fn chosen_by(steps: &[Step], branch: Pc, predicate: Reg) -> Option<FxHashSet<Pc>> {
    let mut chosen = FxHashSet::default();
    let mut open = steps[branch].successors(branch).to_vec();
    while let Some(pc) = open.pop() {
        if pc == steps[branch].join || !chosen.insert(pc) {
            continue;
        }
        let step = steps.get(pc)?;
        let only_computes = matches!(step.op, Op::Compute(_) | Op::Branch(_) | Op::Nothing);
        if !only_computes || step.outputs.contains(&predicate) || chosen.len() > MOST_STEPS {
            return None;
        }
        open.extend(step.successors(pc));
    }
    Some(chosen)
}
