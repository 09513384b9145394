//! The registers that hold an undefined value.

use trace_formats::Misused;

use super::Mask;
use crate::program::{Pc, Reg};

pub(crate) type Poison = trace_device::Poison<Mask, Source>;

/// The step that gave a register an undefined value.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Source {
    pub step: u32,
    /// A lane that took no part, or a value that nothing wrote.
    pub of: Misused,
}

impl Source {
    pub fn new(step: Pc, of: Misused) -> Self {
        Self { step: step as u32, of }
    }
}

impl Default for Source {
    fn default() -> Self {
        Self::new(0, Misused::Value)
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
        self.0.get(register.index()).copied().unwrap_or_default()
    }

    /// Notes that `lanes` of a register are written.
    #[inline]
    pub fn set(&mut self, register: Reg, lanes: Mask, poison: Poison) {
        let new = self.get(register).overwritten(lanes, poison);
        if new.lanes != 0 && self.0.len() <= register.index() {
            self.0.resize(register.index() + 1, Poison::default());
        }
        if let Some(slot) = self.0.get_mut(register.index()) {
            *slot = new;
        }
    }

    pub fn clear(&mut self, registers: &[Reg], lanes: Mask) {
        registers.iter().for_each(|&register| self.set(register, lanes, Poison::default()));
    }
}
