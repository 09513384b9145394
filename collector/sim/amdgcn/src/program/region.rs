//! What the code between a branch and its join can do.

use std::sync::{Arc, OnceLock};

use trace_device::flow::{Joins, Pc, Region, RegionCache};

use super::code::Program;
use crate::arch::registers::RegisterSet;
use crate::isa::Op;
use crate::state::tracer::AccessMode;
use crate::state::wave::Direction;

/// The instructions that run, or not, depending on one branch.
#[derive(Debug)]
pub struct BranchRegion {
    /// The first instruction that both sides come to, or one that does not exist.
    pub join: Pc,
    /// The shorter way there.
    pub shortest: Direction,
    /// Whether only one side gets there, as with an assertion.
    pub is_one_way: bool,
    /// Whether the branch can run again before then.
    pub loops: bool,
    /// Whether it may touch LDS or synchronise, other than by retrying a compare-and-swap or on its
    /// `reading_side`.
    pub is_checked: bool,
    /// The side that reads LDS, if it is the only one and running it once covers every case.
    pub reading_side: Option<Direction>,
    /// Whether it retries a compare-and-swap of LDS.
    pub retries: bool,
    pub writes: RegisterSet,
    /// For each direction, the stores and atomics of vector memory, and the calls.
    stores: [Vec<Pc>; 2],
    /// For each direction, the vector instructions that may touch global memory.
    pub global_accesses: [Vec<Pc>; 2],
}

impl BranchRegion {
    fn new(program: &Program, region: &Region) -> Self {
        let op_at = |pc: Pc| &program.instructions[pc].op;
        let side = |direction: Direction| &region.sides[direction as usize];
        let reads_lds =
            |op: &Op| matches!(op, Op::Lds(lds) if lds.transfer.mode() == AccessMode::Read);
        let retries = |op: &Op| matches!(op, Op::Lds(lds) if lds.transfer.is_compare_swap());
        let stores = |op: &Op| {
            op.calls()
                || matches!(op, Op::ScalarWrite(_))
                || matches!(op, Op::Memory(memory) if memory.writes())
        };

        let [taken, not_taken] =
            Direction::BOTH.map(|way| side(way).distance.unwrap_or(usize::MAX));
        let is_one_way = taken.max(not_taken) == usize::MAX;
        let reads = Direction::BOTH
            .map(|way| side(way).instructions.iter().any(|&pc| reads_lds(op_at(pc))));
        let reading_side = match reads {
            _ if region.loops || is_one_way => None,
            [true, false] => Some(Direction::Taken),
            [false, true] => Some(Direction::NotTaken),
            _ => None,
        };
        let must_be_followed = |op: &Op| {
            let can_run_speculatively = retries(op) || reads_lds(op) && reading_side.is_some();
            let steers = matches!(op, Op::Mode(mode) if mode.steers());
            op.is_checked() && !can_run_speculatively
                || steers
                || program.has_lds && op.may_reach_anything()
        };
        let writes =
            region.instructions().map(|pc| program.instructions[pc].writes(&program.target));
        let on_each_side = |is_wanted: &dyn Fn(&Op) -> bool| {
            Direction::BOTH.map(|way| {
                side(way).instructions.iter().copied().filter(|&pc| is_wanted(op_at(pc))).collect()
            })
        };
        Self {
            join: region.join,
            shortest: if taken < not_taken { Direction::Taken } else { Direction::NotTaken },
            is_one_way,
            loops: region.loops,
            is_checked: region.instructions().map(op_at).any(must_be_followed),
            reading_side,
            retries: region.instructions().map(op_at).any(retries),
            writes: writes.fold(RegisterSet::default(), RegisterSet::union),
            stores: on_each_side(&stores),
            global_accesses: on_each_side(&|op| op.is_surely_global() || op.is_flat()),
        }
    }

    /// The stores and atomics of vector memory on one side, and the calls there.
    pub fn stores(&self, direction: Direction) -> &[Pc] {
        &self.stores[direction as usize]
    }
}

/// The regions of one program's branches, each worked out at its first use.
#[derive(Default)]
pub struct BranchRegions {
    joins: OnceLock<Joins>,
    regions: RegionCache<BranchRegion>,
}

impl BranchRegions {
    pub fn of(&self, program: &Program, branch: Pc) -> Arc<BranchRegion> {
        self.regions.get(branch, || {
            let join = self.joins.get_or_init(|| Joins::new(program)).of(branch);
            BranchRegion::new(program, &Region::new(program, branch, join))
        })
    }
}
