//! One operation of a program, and what kind of operation it is.

use std::sync::Arc;

use trace_device::float::Format;
use trace_device::flow::Successors;

use super::SharedBase;
use super::evaluation::Evaluation;
use super::values::{LoadUse, Values};
use super::{Demand, Extent, Idiom, MbarrierAction, Op, Pc, Queue, Reach, Reg, Regs, TensorOp};

/// One operation. An instruction of the text becomes one step or several.
#[derive(Clone)]
pub(crate) struct Step {
    pub op: Op,
    pub guard: Option<Guard>,
    /// The instruction that it came from, as an index into the listing.
    pub instruction: usize,
    pub outputs: Regs,
    /// The inputs that may be unknown.
    pub data: Regs,
    /// The inputs that decide a checked address or a synchronisation, and so must be known.
    pub controls: Regs,
    /// The addresses that need be known only if they point into shared memory.
    pub pointers: Regs,
    /// It is a matrix instruction that all lanes of a warp must run together.
    pub is_matrix: bool,
    /// How its values are computed, where `op` does not say and the run wants them.
    pub evaluation: Option<Arc<Evaluation>>,

    // These are found when the module is loaded.
    /// For a branch, the first step that all its paths come to.
    pub join: Pc,
    /// It is the `join` of some branch.
    pub is_join: bool,
    pub idiom: Option<Idiom>,
    pub values: Option<Arc<Values>>,
    /// What its address in shared memory was derived from, if that is certain.
    pub base: Option<SharedBase>,
    /// It is a `wgmma` that needs a `wgmma.fence`, and some path to it has none.
    pub lacks_fence: bool,

    // These are found for each launch.
    /// What later steps need of its results.
    pub demand: Demand,
    /// The memories that its `pointers` may point into.
    pub reach: Reach,
    /// It is a poll whose failure leads straight back to it.
    pub is_bare_retry: bool,
    /// It can touch checked memory or synchronise, so a report says whether it was reached.
    pub is_checkable: bool,
    /// It can touch global memory, and the run wants to know where.
    pub is_global: bool,
    /// Its result may go into a word that is polled or come from one, so it matters which of its
    /// bits are known.
    pub keeps_bits: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Guard {
    pub predicate: Reg,
    pub negated: bool,
}

impl Step {
    pub fn inputs(&self) -> impl Iterator<Item = Reg> {
        let operands = self.data.iter().chain(&self.controls).chain(&self.pointers);
        operands.copied().chain(self.guard.map(|guard| guard.predicate))
    }

    /// For a load, which lanes use it, unless all may use all of it.
    #[inline]
    pub fn load_use(&self) -> Option<&LoadUse> {
        if let Values::PartlyUsed(usage) = self.values.as_deref()? { Some(usage) } else { None }
    }

    /// For a store, the format of its data, if that is the result of arithmetic on floats.
    #[inline]
    pub fn rounding(&self) -> Option<&'static Format> {
        if let Values::Rounded(format) = self.values.as_deref()? { Some(format) } else { None }
    }

    /// For a warp operation, the loads that it passes on, towards a store.
    #[inline]
    pub fn exchanged_loads(&self) -> &[Pc] {
        if let Some(Values::Exchanged(loads)) = self.values.as_deref() { loads } else { &[] }
    }

    /// The steps that a thread may go to from this one, which stands at `pc`.
    pub fn successors(&self, pc: Pc) -> Successors {
        let mut next = match &self.op {
            Op::Branch(target) => Successors::from_slice(&[*target]),
            Op::Switch { targets, .. } => Successors::from_slice(targets),
            Op::Exit | Op::Trap => Successors::new(),
            _ => return Successors::from_slice(&[pc + 1]),
        };
        next.extend(self.guard.map(|_| pc + 1));
        next
    }

    /// Whether it is an atomic or volatile read whose result may steer its thread.
    pub fn is_memory_poll(&self) -> bool {
        let is_strong =
            matches!(&self.op, Op::Load(memory) | Op::Atomic(memory, _) if memory.is_strong());
        is_strong && self.demand.includes(Demand::STEERS) && self.idiom != Some(Idiom::FirstGuess)
    }

    /// Whether it is an atomic or volatile read of global memory whose result may decide what its
    /// thread does next.
    #[inline]
    pub fn observes(&self) -> bool {
        let decides = self.demand.includes(Demand::DECIDES);
        match &self.op {
            _ if !self.is_global || self.demand == Demand::NONE => false,
            Op::Load(_) if self.idiom == Some(Idiom::FirstGuess) => false,
            Op::Load(load) => load.order.acquires() || load.is_strong() && decides,
            Op::Atomic(op, _) => op.order.acquires() || decides || self.is_memory_poll(),
            _ => false,
        }
    }

    /// Whether it can read or write global memory.
    pub fn may_touch_global(&self) -> bool {
        match &self.op {
            Op::BulkCopy(copy) if matches!(copy.extent, Extent::Tensor { .. }) => true,
            _ => self.reach.meets(Reach::GLOBAL),
        }
    }

    /// Whether it is an atomic or volatile write that a poll of `polled` may be waiting for.
    pub fn may_signal(&self, polled: Reach) -> bool {
        matches!(&self.op, Op::Store(memory) | Op::Atomic(memory, _) if memory.is_strong())
            && self.reach.meets(polled)
    }

    /// Whether it can touch no checked memory and takes no part in control or synchronisation.
    pub fn is_unchecked(&self) -> bool {
        match &self.op {
            Op::Nothing | Op::Opaque | Op::Compute(_) | Op::ReadClock | Op::Sleep => true,
            Op::Allocate | Op::Notice(_) => true,
            Op::Load(_) | Op::Store(_) | Op::Atomic(..) | Op::MatrixTile(_) => {
                !self.reach.meets(Reach::SHARED) && !self.is_memory_poll()
            }
            _ => false,
        }
    }

    /// Whether it touches checked memory, but can be recorded without knowing that it runs. It
    /// signals nobody, and what it writes is unknown or belongs to its own warp.
    pub fn can_be_speculated(&self) -> bool {
        match &self.op {
            Op::Load(load) => {
                self.reach.meets(Reach::SHARED) && !load.order.acquires() && !self.is_memory_poll()
            }
            Op::Atomic(..) => self.idiom == Some(Idiom::Retry),
            // It is taken to fail, which a `try_wait` always may.
            Op::Mbarrier(op) => {
                matches!(op.action, MbarrierAction::Wait(wait) if wait.may_time_out)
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

    /// Whether all of a warp's lanes must be at this very instruction, if it is collective.
    pub fn is_aligned(&self) -> bool {
        match self.op {
            Op::Warp { .. } => false,
            Op::Barrier(barrier) => barrier.aligned,
            Op::ClusterArrive { aligned, .. } | Op::ClusterWait { aligned } => aligned,
            _ => true,
        }
    }

    /// Whether every thread of the CTA must run this very instruction.
    pub fn is_aligned_cta_barrier(&self) -> bool {
        matches!(self.op, Op::Barrier(it) if it.aligned && it.waits && it.threads.is_none())
    }

    /// The unchecked memory that it may change.
    pub fn written(&self) -> Reach {
        match &self.op {
            Op::Store(_) | Op::Atomic(..) => self.reach,
            Op::MatrixTile(tile) if tile.stores => self.reach,
            Op::ReplaceInMap { .. } | Op::PublishMap { .. } => self.reach,
            _ => Reach::NONE,
        }
    }
}
