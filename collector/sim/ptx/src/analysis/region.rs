//! What lies between a branch and its join, for passing over a branch whose condition is unknown.

use rustc_hash::FxHashSet;

use super::{Idiom, Reach, spin};
use crate::program::{MbarrierAction, Op, Pc, Queue, Reg, Step, TensorOp, WarpOp};

/// The effects that any path through a region can have.
#[derive(Debug, Default)]
pub(crate) struct Region {
    pub outputs: Vec<Reg>,
    pub written: Reach,
    /// Lanes exchange values in it, so it can be passed over only by a whole warp.
    pub is_collective: bool,
    /// Some step in it [must be rehearsed](Step::is_rehearsable).
    pub needs_rehearsal: bool,
    /// It has an [`Idiom::Retry`].
    pub retries: bool,
    /// The branch can run again before its join.
    pub loops: bool,
}

impl Step {
    /// Whether it can touch no checked memory and takes no part in control or synchronisation.
    pub fn is_unchecked(&self) -> bool {
        match &self.op {
            Op::Nothing | Op::Opaque | Op::Compute(_) | Op::ReadClock | Op::Sleep => true,
            Op::Load(_) | Op::Store(_) | Op::Atomic(..) | Op::MatrixTile(_) => {
                !self.reach.meets(Reach::SHARED) && !spin::is_memory_poll(self)
            }
            _ => false,
        }
    }

    /// Whether it touches checked memory, but can be recorded without knowing that it runs. It
    /// signals nobody, and what it writes is unknown or belongs to its own warp.
    pub fn is_rehearsable(&self) -> bool {
        match &self.op {
            Op::Load(load) => {
                self.reach.meets(Reach::SHARED)
                    && !load.order.acquires()
                    && !spin::is_memory_poll(self)
            }
            Op::Atomic(..) => self.idiom == Some(Idiom::Retry),
            // It is rehearsed as failing, which a `try_wait` always may.
            Op::Mbarrier(op) => {
                matches!(op.action, MbarrierAction::Wait { may_time_out: true, .. })
                    && !self.is_bare_retry
            }
            Op::MatrixRows(rows) => !rows.stores,
            Op::Tensor(op) => matches!(**op, TensorOp::Move { .. }),
            Op::Commit(queue) | Op::WaitGroups { queue, .. } => {
                matches!(queue, Queue::TensorLoad | Queue::TensorStore)
            }
            _ => false,
        }
    }

    /// The unchecked memory that it may change.
    pub fn written(&self) -> Reach {
        match &self.op {
            Op::Store(_) | Op::Atomic(..) => self.reach,
            Op::MatrixTile(tile) if tile.stores => self.reach,
            _ => Reach::NONE,
        }
    }
}

/// The region of the branch at `branch`, unless something in it must be followed. A `trap` is taken
/// not to be reached. `polled` is the memory whose writes may be signals.
pub(crate) fn of_branch(steps: &[Step], branch: Pc, polled: Reach) -> Option<Region> {
    let mut region = Region::default();
    let mut seen = FxHashSet::from_iter([steps[branch].join]);
    let mut open = steps[branch].successors(branch).to_vec();
    while let Some(pc) = open.pop() {
        if !seen.insert(pc) {
            continue;
        }
        let step = &steps[pc];
        match &step.op {
            Op::Branch(_) | Op::Switch { .. } | Op::Trap | Op::ActiveLanes => {}
            Op::Warp { kind, .. } if !matches!(kind, WarpOp::Sync) => region.is_collective = true,
            _ if step.is_rehearsable() => {
                region.needs_rehearsal = true;
                region.retries |= step.idiom == Some(Idiom::Retry);
                region.is_collective |=
                    !matches!(step.op, Op::Load(_) | Op::Atomic(..) | Op::Mbarrier(_));
                region.written |= step.written();
            }
            Op::Store(memory) | Op::Atomic(memory, _)
                if memory.is_strong() && step.reach.meets(polled) =>
            {
                return None;
            }
            _ if step.is_unchecked() => region.written |= step.written(),
            _ => return None,
        }
        region.outputs.extend(&step.outputs);
        open.extend(step.successors(pc));
    }
    region.loops = seen.contains(&branch);
    region.outputs.sort_unstable_by_key(|output| output.0);
    region.outputs.dedup();
    Some(region)
}
