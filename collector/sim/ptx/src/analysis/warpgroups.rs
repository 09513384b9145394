//! What comes before and after a `wgmma`.

use rustc_hash::FxHashSet;
use trace_device::flow::Successors;

use crate::program::{Notice, Op, Pc, Program, Queue, Reach, Step};

/// What a search makes of a step.
enum Verdict {
    Found,
    Ends,
    GoesOn,
}

/// Whether any path from one of `starts` comes to what `judge` looks for.
fn search(
    mut starts: Vec<Pc>,
    next: impl Fn(Pc) -> Successors,
    judge: impl Fn(Pc) -> Verdict,
) -> bool {
    let mut seen = FxHashSet::default();
    while let Some(pc) = starts.pop() {
        match seen.insert(pc).then(|| judge(pc)) {
            Some(Verdict::Found) => return true,
            Some(Verdict::GoesOn) => starts.extend(next(pc)),
            _ => {}
        }
    }
    false
}

/// Marks the products that are their thread's first, or whose registers something else has used,
/// with no `wgmma.fence` since.
pub(super) fn find_missing_fences(program: &mut Program) {
    let steps = &mut program.steps;
    let products: Vec<_> =
        (0..steps.len()).filter(|&pc| matches!(steps[pc].op, Op::Wgmma(_))).collect();
    if products.is_empty() {
        return;
    }
    let mut before = vec![Successors::new(); steps.len()];
    for (pc, step) in steps.iter().enumerate() {
        step.successors(pc).into_iter().for_each(|next| before[next].push(pc));
    }
    for pc in products {
        let product = &steps[pc];
        let owned: FxHashSet<_> = product.outputs.iter().chain(&product.data).copied().collect();
        let judge = |pc: Pc| {
            let step = &steps[pc];
            let touches = || {
                step.outputs.iter().any(|it| owned.contains(it))
                    || step.inputs().any(|it| product.outputs.contains(&it))
            };
            match &step.op {
                Op::Notice(Notice::WgmmaFence) => Verdict::Ends,
                // If that one lacks a fence, it says so.
                Op::Wgmma(_) if step.outputs == product.outputs && product.data.is_empty() => {
                    Verdict::Ends
                }
                _ if pc == 0 => Verdict::Found,
                Op::Wgmma(_) => Verdict::GoesOn,
                Op::Compute(compute) if compute.is_move => Verdict::GoesOn,
                _ if touches() => Verdict::Found,
                _ => Verdict::GoesOn,
            }
        };
        steps[pc].lacks_fence = search(before[pc].to_vec(), |pc| before[pc].clone(), judge);
    }
}

/// Whether a warp may write shared memory or signal after a `wgmma.wait_group`, before the whole
/// CTA has met. It then matters that the wait covers its whole warpgroup.
pub(super) fn acts_on_a_wait_alone(steps: &[Step]) -> bool {
    let is_wait = |&pc: &Pc| matches!(steps[pc].op, Op::WaitGroups { queue: Queue::Wgmma, .. });
    let judge = |pc: Pc| match &steps[pc].op {
        Op::Barrier(it) if it.threads.is_none() && steps[pc].guard.is_none() => Verdict::Ends,
        Op::Barrier(_) | Op::AsyncCopy(_) | Op::ZeroFill { .. } => Verdict::Found,
        Op::MatrixRows(rows) if rows.stores => Verdict::Found,
        _ if steps[pc].written().meets(Reach::SHARED) => Verdict::Found,
        _ => Verdict::GoesOn,
    };
    search((0..steps.len()).filter(is_wait).collect(), |pc| steps[pc].successors(pc), judge)
}
