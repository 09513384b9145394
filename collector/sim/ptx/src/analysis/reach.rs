//! Which memories each address may point into, so that an unknown address spoils no more than
//! those.
//!
//! It follows pointers through registers and memory without regard to control flow. A pointer plus
//! a loaded number is taken to stay in its own buffer.

use std::ops::{BitOr, BitOrAssign};

use trace_sim::{Launch, Value};

use crate::program::{Extent, Op, Reg, Register, Space, Step};

/// A set of memories: the buffers of the first arguments one by one, and the kinds below.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Reach(u64);

const LISTED_ARGUMENTS: usize = 59;

impl Reach {
    pub const NONE: Self = Self(0);
    /// The file's `.global` variables, and the buffers of arguments that have no bit of their own.
    pub const VARIABLES: Self = Self(1 << 59);
    /// It was loaded, so if nothing else says where it points, it may point anywhere in global
    /// memory.
    const LOADED: Self = Self(1 << 60);
    pub const CONSTANT: Self = Self(1 << 61);
    pub const LOCAL: Self = Self(1 << 62);
    pub const SHARED: Self = Self(1 << 63);
    pub const GLOBAL: Self = Self(Self::LOADED.0 - 1);

    pub fn of_argument(launch: &Launch, index: usize) -> Self {
        match launch.args[index].value {
            Value::Pointer(_) => Self(1 << index.min(LISTED_ARGUMENTS)),
            _ => Self::NONE,
        }
    }

    #[inline]
    pub fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    /// The arguments whose buffers it holds, or `None` if it may hold any global memory.
    pub fn arguments(self) -> Option<impl Iterator<Item = usize>> {
        (!self.meets(Self::VARIABLES))
            .then(|| (0..LISTED_ARGUMENTS).filter(move |index| self.0 >> index & 1 == 1))
    }

    /// What an address in `space` may point into, if its register has this reach.
    fn within(self, space: Space) -> Self {
        match space {
            Space::Shared | Space::Cluster => Self::SHARED,
            Space::Local => Self::LOCAL,
            Space::Constant => Self::CONSTANT,
            Space::Global if self.meets(Self::GLOBAL) => Self(self.0 & Self::GLOBAL.0),
            Space::Global => Self::GLOBAL,
            Space::Generic
                if self.meets(Self::GLOBAL) || self != Self::NONE && !self.meets(Self::LOADED) =>
            {
                self
            }
            Space::Generic => self | Self::GLOBAL,
        }
    }
}

impl BitOr for Reach {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Reach {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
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
                Op::Load(memory) | Op::Store(memory) | Op::Atomic(memory, _)
                    if memory.element_bytes == 8 =>
                {
                    (stored | Reach::LOADED, data)
                }
                // A narrower value is far more often an index than half of a global pointer.
                Op::Load(_) | Op::Store(_) | Op::AsyncStore { .. } => {
                    (Reach(stored.0 & (Reach::SHARED | Reach::LOCAL).0), data)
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
            Op::Copy { from, .. } => *from,
            Op::MatrixTile(tile) => tile.address,
            Op::BulkCopy(copy) if let Extent::Bytes { other, .. } = copy.extent => other,
            _ => continue,
        };
        step.reach = reaches[address.base.index()].within(address.space);
    }
}

fn union(reaches: &[Reach], registers: &[Reg]) -> Reach {
    registers.iter().fold(Reach::NONE, |all, register| all | reaches[register.index()])
}
