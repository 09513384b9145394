//! Which values are worth computing. Most of a kernel's arithmetic feeds only matrix products.
//!
//! Demand flows backwards through registers and whole memories, without regard to control flow.

use trace_device::global::Tracking;

use super::Facts;
use crate::program::values::LoadUse;
use crate::program::{Demand, Direction, Extent, Op, Reach, Reg, Step};

/// What loads need of each memory's contents.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct MemoryDemand {
    shared: Demand,
    local: Demand,
    read_buffers: Reach,
    /// Those whose contents may steer.
    steering_buffers: Reach,
    /// What the run itself needs of the values that are stored to global memory.
    of_global_stores: Demand,
}

impl MemoryDemand {
    fn read(&mut self, reach: Reach, demand: Demand) {
        let parts = [(Reach::SHARED, &mut self.shared), (Reach::LOCAL, &mut self.local)];
        parts
            .into_iter()
            .filter(|(part, _)| reach.meets(*part))
            .for_each(|(_, memory)| *memory |= demand);
        if demand != Demand::NONE {
            self.read_buffers |= reach;
        }
        if demand.includes(Demand::STEERS) {
            self.steering_buffers |= reach.only(Reach::GLOBAL);
        }
    }

    /// What is needed of a value stored to `reach`. Global memory can be read back after the run.
    fn written(&self, reach: Reach) -> Demand {
        let parts = [
            (Reach::SHARED, self.shared | Demand::STAND_IN),
            (Reach::LOCAL, self.local),
            (Reach::GLOBAL, self.of_global_stores),
            (self.steering_buffers, Demand::STEERS),
        ];
        parts
            .into_iter()
            .filter(|(part, _)| reach.meets(*part))
            .fold(Demand::NONE, |all, (_, demand)| all | demand)
    }

    /// Takes note of what an evaluated step reads, and returns the demand on its operands.
    fn visit_evaluation(&mut self, step: &Step) -> Demand {
        let is_unused = !step.outputs.is_empty() && step.demand == Demand::NONE;
        let reach = match &step.op {
            _ if step.evaluation.is_none() || is_unused => return Demand::NONE,
            Op::Opaque => Reach::NONE,
            Op::MatrixTile(_) => step.reach,
            // Strings and the arguments of `printf` may lie anywhere.
            Op::Nothing => Reach::SHARED | Reach::LOCAL | Reach::GLOBAL,
            _ => Reach::SHARED,
        };
        self.read(reach, Demand::VALUE);
        Demand::VALUE
    }

    /// Takes note of what a step reads, and returns the demand on its data.
    fn visit(&mut self, step: &Step) -> Demand {
        match &step.op {
            Op::Compute(_) | Op::Warp { .. } => return step.demand,
            Op::Allocate | Op::Notice(_) => return Demand::VALUE,
            Op::Barrier(_) => return step.demand | Demand::VALUE,
            // A debug buffer's records are stored like this, and hold digests of stand-ins.
            Op::Store(store) if store.is_strong() && store.elements == 4 => {
                return self.written(step.reach) | Demand::STAND_IN;
            }
            Op::Store(_) => return self.written(step.reach),
            Op::AsyncStore { .. } => return self.written(Reach::SHARED),
            Op::MatrixRows(rows) if rows.stores => return self.written(Reach::SHARED),
            Op::MatrixRows(_) => self.read(Reach::SHARED, step.demand),
            // Its values are unknown, but whether it runs decides whether the buffer is.
            Op::MatrixTile(tile) if tile.stores => return Demand::VALUE,
            Op::Load(_) => self.read(step.reach, step.demand),
            Op::Atomic(..) => {
                self.read(step.reach, step.demand);
                return self.written(step.reach).without_stand_in();
            }
            Op::AsyncCopy(_) => {
                // Copies that overlap are told apart by the data at their sources.
                self.read(step.reach, self.shared);
                return self.shared | Demand::VALUE;
            }
            Op::BulkCopy(copy) => {
                if matches!(copy.extent, Extent::Tensor { .. }) {
                    // The map itself may lie anywhere.
                    self.read(Reach::GLOBAL, Demand::VALUE);
                }
                if matches!(copy.direction, Direction::In { .. }) {
                    self.read(
                        if step.pointers.is_empty() { Reach::GLOBAL } else { step.reach },
                        self.shared,
                    );
                }
                return self.shared | Demand::VALUE;
            }
            Op::PublishMap { .. } | Op::ReplaceInMap { .. } => {
                self.read(Reach::SHARED, Demand::VALUE);
                return Demand::VALUE;
            }
            _ => {}
        }
        Demand::NONE
    }
}

pub(super) fn propagate(steps: &mut [Step], registers: usize, tracking: Tracking) -> Facts {
    let mut demands = vec![Demand::NONE; registers];
    let of_global_stores =
        if tracking == Tracking::Cohort { Demand::STAND_IN } else { Demand::VALUE };
    let mut memories = MemoryDemand { of_global_stores, ..MemoryDemand::default() };
    let steers = Demand::STEERS | Demand::DECIDES;
    let mut changed = true;
    while std::mem::take(&mut changed) {
        let before = memories;
        for step in steps.iter_mut().rev() {
            step.demand =
                step.outputs.iter().fold(Demand::NONE, |all, output| all | demands[output.index()]);
            let evaluated = memories.visit_evaluation(step);
            let data = memories.visit(step) | evaluated;
            // Whether an unchecked step runs matters only as much as what it does.
            let on_place = if step.is_global { Demand::DECIDES } else { Demand::NONE };
            let on_place = on_place | step.demand | data;
            let on_guard = if step.is_unchecked() { on_place } else { steers };
            let is_checked_pointer =
                step.reach.meets(Reach::SHARED) || matches!(step.op, Op::MatrixRows(_));
            let mut want = |registers: &[Reg], demand| {
                for register in registers {
                    changed |= !demands[register.index()].includes(demand);
                    demands[register.index()] |= demand;
                }
            };
            want(&step.data, data);
            want(&step.load_use().map(LoadUse::registers).unwrap_or_default(), Demand::VALUE);
            want(&step.evaluation.as_ref().map(|it| it.inputs()).unwrap_or_default(), evaluated);
            want(&step.controls, steers);
            want(&step.pointers, if is_checked_pointer { steers } else { on_place });
            want(step.guard.map(|guard| guard.predicate).as_slice(), on_guard);
        }
        changed |= before != memories;
    }
    Facts {
        shared_demand: memories.shared,
        read_buffers: memories.read_buffers,
        ..Facts::default()
    }
}
