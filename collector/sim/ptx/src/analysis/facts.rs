//! Facts about a whole program, under one launch.

use trace_formats::Order;

use crate::program::{Demand, Direction, FenceKind, Op, Reach, Register, Space, Step, WarpOp};

#[derive(Clone, Debug, Default)]
pub(crate) struct Facts {
    /// What loads need of shared memory's contents.
    pub shared_demand: Demand,
    /// The global memory whose contents some step needs.
    pub read_buffers: Reach,
    /// The global memory that some step may write.
    pub written_buffers: Reach,
    /// The memories in which an atomic or volatile read steers a thread. Only they can hold flags.
    pub polled: Reach,
    /// The named barriers whose generations are a matter of who comes first, as bits.
    pub counted_barriers: u16,
    /// An ordinary load, store or atomic may touch another CTA's shared memory.
    pub has_remote_accesses: bool,
    pub has_relaxed_barriers: bool,
    pub has_mbarriers: bool,
    pub has_wgmma: bool,
    pub has_tensor_memory: bool,
    /// A `wgmma.wait_group` is recorded as covering its whole warpgroup.
    pub shares_wgmma_waits: bool,
    /// It writes tensor maps in global memory.
    pub changes_maps: bool,
    pub cancels_clusters: bool,
    pub reads_clock: bool,
    pub allocates: bool,
}

impl Facts {
    pub(super) fn add(&mut self, step: &Step, registers: &[Register]) {
        if let Op::Load(memory) | Op::Store(memory) | Op::Atomic(memory, _) = &step.op {
            self.has_remote_accesses |=
                memory.address.space != Space::Shared && step.reach.meets(Reach::SHARED);
        }
        self.written_buffers |= match &step.op {
            Op::BulkCopy(copy) if matches!(copy.direction, Direction::Out) => {
                if step.pointers.is_empty() { Reach::GLOBAL } else { step.reach }
            }
            _ => step.written().only(Reach::GLOBAL),
        };
        match &step.op {
            Op::Barrier(barrier) if barrier.threads.is_some() || !barrier.waits => {
                let id = registers[barrier.id.index()].constant();
                self.counted_barriers |= id.map_or(u16::MAX, |id| 1 << (id & 15));
            }
            Op::ClusterArrive { order, .. } => {
                self.has_relaxed_barriers |= *order == Order::Relaxed;
            }
            Op::Mbarrier(mbarrier) => {
                self.has_mbarriers = true;
                // Only arrivals and waits have a result. The rest are always relaxed.
                self.has_relaxed_barriers |=
                    mbarrier.order == Order::Relaxed && !step.outputs.is_empty();
            }
            Op::Wgmma(_) => self.has_wgmma = true,
            Op::Tensor(_) => self.has_tensor_memory = true,
            Op::PublishMap { .. } | Op::ReplaceInMap { .. } => {
                self.changes_maps |= step.reach.meets(Reach::GLOBAL);
            }
            Op::TryCancel(_) => self.cancels_clusters = true,
            Op::ReadClock => self.reads_clock = true,
            Op::Allocate => self.allocates = true,
            _ if step.is_memory_poll() => self.polled |= step.reach,
            _ => {}
        }
    }

    /// Whether a step with this reach reads only global memory that no step writes.
    #[inline]
    pub fn is_input(&self, reach: Reach) -> bool {
        reach.meets(Reach::GLOBAL) && !reach.meets(self.written_buffers)
    }

    /// Whether a fence can order anything in this program, and so is recorded.
    pub fn records_fence(&self, kind: FenceKind) -> bool {
        !kind.is_for_barriers() || self.has_relaxed_barriers
    }

    /// Whether a step can touch checked memory or synchronise.
    pub(super) fn is_checkable(&self, step: &Step) -> bool {
        match &step.op {
            Op::Nothing | Op::Opaque | Op::Compute(_) | Op::ReadClock | Op::Sleep => false,
            Op::ActiveLanes | Op::Allocate | Op::Unsupported(_) | Op::Commit(_) => false,
            Op::Branch(_) | Op::Switch { .. } | Op::Trap | Op::Exit => false,
            Op::Notice(_) | Op::SetRegisters { .. } => false,
            Op::Load(_) | Op::Store(_) | Op::Atomic(..) | Op::MatrixTile(_) => {
                step.reach.meets(Reach::SHARED)
            }
            Op::ReplaceInMap { map, .. } => map.space != Space::Global,
            Op::Fence { kind, .. } => self.records_fence(*kind),
            Op::Warp { kind, .. } => matches!(kind, WarpOp::Sync),

            _ => true,
        }
    }
}
