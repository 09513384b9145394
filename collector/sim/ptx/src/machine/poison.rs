//! The registers that hold an undefined value. Computing with one does no harm, and compilers do
//! it. It is reported where it is stored, makes an address or decides a branch.

use trace_formats::Misused;

use super::Mask;
use crate::program::{Pc, Reg};

/// The lanes of one register whose value is undefined, and the step that gave it to them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Poison {
    pub lanes: Mask,
    pub source: u32,
    /// A lane that took no part, or a value that nothing wrote.
    pub of: Misused,
}

impl Poison {
    pub const NONE: Self = Self { lanes: 0, source: 0, of: Misused::Value };

    pub fn new(lanes: Mask, source: Pc, of: Misused) -> Self {
        Self { lanes, source: source as u32, of }
    }

    pub fn within(self, lanes: Mask) -> Self {
        Self { lanes: self.lanes & lanes, ..self }
    }

    pub fn or(self, other: Self) -> Self {
        Self { lanes: self.lanes | other.lanes, ..if self.lanes == 0 { other } else { self } }
    }
}

/// Those of one warp. It is empty until the first such value appears.
#[derive(Default)]
pub(crate) struct Poisons(Vec<Poison>);

impl Poisons {
    #[inline]
    pub fn may_be_any(&self) -> bool {
        !self.0.is_empty()
    }

    #[inline]
    pub fn get(&self, register: Reg) -> Poison {
        self.0.get(register.index()).copied().unwrap_or(Poison::NONE)
    }

    /// Notes that `lanes` of a register are written.
    #[inline]
    pub fn set(&mut self, register: Reg, lanes: Mask, poison: Poison) {
        let new = poison.within(lanes).or(self.get(register).within(!lanes));
        if new.lanes != 0 && self.0.len() <= register.index() {
            self.0.resize(register.index() + 1, Poison::NONE);
        }
        if let Some(slot) = self.0.get_mut(register.index()) {
            *slot = new;
        }
    }

    pub fn clear(&mut self, registers: &[Reg], lanes: Mask) {
        registers.iter().for_each(|&register| self.set(register, lanes, Poison::NONE));
    }
}
