//! Finds where the paths of each branch meet again: its immediate post-dominator.
//!
//! A path that never reaches the exit, such as one to a `trap`, does not count. The algorithm is
//! that of Cooper, Harvey and Kennedy, on basic blocks.

use crate::program::{Op, Pc, Step};

pub(super) fn find(steps: &mut [Step]) {
    let starts = block_starts(steps);
    let last_step = |block: usize| starts.get(block + 1).map_or(steps.len(), |&next| next) - 1;
    let block_of = |pc: Pc| starts.partition_point(|&start| start <= pc) - 1;
    let ends: Vec<Pc> = (0..starts.len()).map(last_step).collect();
    let successors: Vec<Vec<usize>> = ends
        .iter()
        .map(|&end| steps[end].successors(end).into_iter().map(block_of).collect())
        .collect();
    for (end, join) in ends.into_iter().zip(post_dominators(&successors)) {
        let join = join.map_or(steps.len() - 1, |block| starts[block]);
        steps[end].join = join;
        steps[join].is_join |= steps[end].successors(end).len() > 1;
    }
}

fn block_starts(steps: &[Step]) -> Vec<Pc> {
    let mut starts = vec![0, steps.len() - 1];
    for (pc, step) in steps.iter().enumerate() {
        if matches!(step.op, Op::Branch(_) | Op::Switch { .. } | Op::Trap) {
            starts.extend(step.successors(pc).into_iter().chain([pc + 1]));
        }
    }
    starts.sort_unstable();
    starts.dedup();
    starts
}

/// The last node is the exit.
fn post_dominators(successors: &[Vec<usize>]) -> Vec<Option<usize>> {
    let order = post_order_from_exit(successors);
    let exit = successors.len() - 1;
    let mut rank = vec![0; successors.len()];
    order.iter().enumerate().for_each(|(position, &node)| rank[node] = position);
    let mut parents = vec![None; successors.len()];
    parents[exit] = Some(exit);
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for &node in order.iter().rev().skip(1) {
            let common = |mut a: usize, mut b: usize| {
                while a != b {
                    let lower = if rank[a] < rank[b] { &mut a } else { &mut b };
                    *lower = parents[*lower].unwrap_or(exit);
                }
                a
            };
            let parent = successors[node]
                .iter()
                .copied()
                .filter(|&next| parents[next].is_some())
                .reduce(common);
            changed |= std::mem::replace(&mut parents[node], parent) != parent;
        }
    }
    parents
}

fn post_order_from_exit(successors: &[Vec<usize>]) -> Vec<usize> {
    let mut predecessors = vec![Vec::new(); successors.len()];
    for (node, next) in successors.iter().enumerate() {
        next.iter().for_each(|&next| predecessors[next].push(node));
    }
    let mut order = Vec::new();
    let mut stack = vec![successors.len() - 1];
    let mut seen = vec![false; successors.len()];
    while let Some(&node) = stack.last() {
        match predecessors[node].pop() {
            Some(next) if !std::mem::replace(&mut seen[next], true) => stack.push(next),
            Some(_) => {}
            None => order.extend(stack.pop()),
        }
    }
    order
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn reaches_exit(successors: &[Vec<usize>], from: usize, avoiding: Option<usize>) -> bool {
        let mut stack = vec![from];
        let mut seen = vec![false; successors.len()];
        while let Some(node) = stack.pop() {
            if Some(node) != avoiding && !std::mem::replace(&mut seen[node], true) {
                stack.extend(&successors[node]);
            }
        }
        seen[successors.len() - 1]
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_nodes_ancestors_are_the_nodes_that_it_cannot_avoid(
            mut successors in prop::collection::vec(prop::collection::vec(0..9usize, 0..3), 8)
        ) {
            successors.push(Vec::new());
            let parents = post_dominators(&successors);
            for node in (0..8).filter(|&node| reaches_exit(&successors, node, None)) {
                let parent = |&node: &usize| parents[node].filter(|_| node != 8);
                let mut found: Vec<_> = std::iter::successors(Some(node), parent).collect();
                found.sort_unstable();
                let unavoidable: Vec<_> = (0..9).filter(|&other| !reaches_exit(&successors, node, Some(other))).collect();
                prop_assert_eq!(found, unavoidable);
            }
        }
    }
}
