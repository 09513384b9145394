//! Which memories each address may point into, so that an unknown address spoils no more than
//! those.
//!
//! It follows pointers through registers and memory without regard to control flow. A pointer plus
//! a loaded number is taken to stay in its own buffer.

use rustc_hash::FxHashMap;
use trace_device::DeviceMemory;

use crate::program::{Extent, Op, Reach, Reg, Register, Step};

/// The allocations that a launch's parameters and variables point into. Pointers into the same one
/// get the same [`Reach`], so arguments may alias.
#[derive(Default)]
pub(crate) struct Allocations {
    /// Their numbers, by their first addresses.
    numbers: FxHashMap<u64, usize>,
}

impl Allocations {
    /// The reach of `value`, which is none unless it is null or points into or just past an
    /// allocation.
    pub(super) fn reach_of(&mut self, value: u64, memory: &DeviceMemory) -> Reach {
        match memory.locate(value) {
            _ if value == 0 => Reach::NULL,
            Some((allocation, offset)) if offset <= allocation.bytes => {
                let next = self.numbers.len();
                Reach::allocation(*self.numbers.entry(allocation.start).or_insert(next))
            }
            _ => Reach::NONE,
        }
    }

    /// Makes unknown whatever a store with this reach may have hit.
    pub fn forget(&self, reach: Reach, memory: &mut DeviceMemory) {
        if reach.may_be_any_buffer() {
            return memory.forget_buffers();
        }
        for (&start, &number) in &self.numbers {
            if reach.meets(Reach::allocation(number)) {
                memory.forget(start);
            }
        }
    }
}

pub(super) fn propagate(steps: &mut [Step], registers: &[Register]) {
    let mut reaches: Vec<Reach> = registers.iter().map(|register| register.reach).collect();
    // The pointers that memory may hold.
    let mut stored = Reach::NONE;
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for step in steps.iter() {
            let data = union(&reaches, &step.data);
            let (result, written) = match &step.op {
                Op::Compute(_) | Op::Warp { .. } => (data, Reach::NONE),
                Op::Allocate => (Reach::LOADED, Reach::NONE),
                // The kernel stores nothing among its parameters, so a pointer there is the host's.
                Op::Load(load)
                    if load.element_bytes == 8
                        && is_constant(reaches[load.address.base.index()]) =>
                {
                    (Reach::LOADED, Reach::NONE)
                }
                Op::Load(memory) | Op::Store(memory) | Op::Atomic(memory, _)
                    if memory.element_bytes == 8 =>
                {
                    (stored | Reach::LOADED, data)
                }
                // A narrower value is far more often an index than half of a global pointer.
                Op::Load(_) | Op::Store(_) | Op::AsyncStore { .. } => {
                    (stored.only(Reach::SHARED | Reach::LOCAL), data)
                }
                _ => continue,
            };
            changed |= stored | written != stored;
            stored |= written;
            for output in step
                .outputs
                .iter()
                .filter(|&&output| output != Reg::SINK && registers[output.index()].bits > 1)
            {
                changed |= reaches[output.index()] | result != reaches[output.index()];
                reaches[output.index()] |= result;
            }
        }
    }
    for step in steps {
        let address = match &step.op {
            Op::Load(memory) | Op::Store(memory) | Op::Atomic(memory, _) => memory.address,
            Op::AsyncCopy(copy) => copy.from,
            Op::MatrixTile(tile) => tile.address,
            Op::ReplaceInMap { map, .. } | Op::PublishMap { to: map, .. } => *map,
            Op::BulkCopy(copy) if let Extent::Bytes { other, .. } = copy.extent => other,
            _ => continue,
        };
        step.reach = reaches[address.base.index()].within(address.space);
    }
}

/// Whether an address is known to lie among the parameters or the constants.
fn is_constant(reach: Reach) -> bool {
    reach.meets(Reach::CONSTANT) && !reach.meets(Reach::GLOBAL | Reach::SHARED | Reach::LOCAL)
}

fn union(reaches: &[Reach], registers: &[Reg]) -> Reach {
    registers.iter().fold(Reach::NONE, |all, register| all | reaches[register.index()])
}
