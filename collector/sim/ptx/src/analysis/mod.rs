//! What can be told about a program before it runs. All of it errs towards doing more work.

mod demand;
mod idioms;
mod joins;
mod reach;
pub(crate) mod region;
pub(crate) mod spin;

pub(crate) use demand::Demand;
pub(crate) use idioms::Idiom;
pub(crate) use reach::Reach;
use trace_formats::Order;

use crate::program::{Initial, Op, Register, Space, Step};

/// Facts about a whole program.
#[derive(Clone, Debug, Default)]
pub(crate) struct Facts {
    /// What loads need of shared memory's contents.
    pub shared_demand: Demand,
    /// The global memory whose contents some step needs.
    pub read_buffers: Reach,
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
    pub publishes_maps: bool,
    pub cancels_clusters: bool,
}

/// Fills in the steps' derived fields.
pub(crate) fn analyse(steps: &mut [Step], registers: &[Register]) -> Facts {
    joins::find(steps);
    idioms::find(steps);
    reach::propagate(steps, registers);
    let mut facts = demand::propagate(steps, registers.len());
    for pc in 0..steps.len() {
        steps[pc].is_bare_retry = spin::is_bare_retry(steps, registers, pc);
        note(&mut facts, &steps[pc], registers);
    }
    facts
}

fn note(facts: &mut Facts, step: &Step, registers: &[Register]) {
    if let Op::Load(memory) | Op::Store(memory) | Op::Atomic(memory, _) = &step.op {
        facts.has_remote_accesses |=
            memory.address.space != Space::Shared && step.reach.meets(Reach::SHARED);
    }
    match &step.op {
        Op::Barrier(barrier) if barrier.threads.is_some() || !barrier.waits => {
            let id = &registers[barrier.id.index()];
            facts.counted_barriers |= match id.initial {
                Initial::Constant(value) if id.is_fixed => 1 << (value & 15),
                _ => u16::MAX,
            };
        }
        Op::ClusterArrive { order, .. } => facts.has_relaxed_barriers |= *order == Order::Relaxed,
        Op::Mbarrier(mbarrier) => {
            facts.has_mbarriers = true;
            facts.has_relaxed_barriers |=
                mbarrier.order == Order::Relaxed && !step.outputs.is_empty();
        }
        Op::Wgmma(_) => facts.has_wgmma = true,
        Op::Tensor(_) => facts.has_tensor_memory = true,
        Op::PublishMap { .. } => facts.publishes_maps = true,
        Op::TryCancel { .. } => facts.cancels_clusters = true,
        _ if spin::is_memory_poll(step) => facts.polled |= step.reach,
        _ => {}
    }
}
