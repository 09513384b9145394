//! The lanes that use what a load of LDS reads. See [`trace_device::usage`].

use super::compare::Compare;
use crate::arch::registers::Input;
use crate::state::register_file::RegisterFile;

/// For each register of the result, the conditions of which one holds in a lane that uses it, or
/// `None` if every lane may.
pub struct LoadUse(pub Vec<Option<Vec<Condition>>>);

pub struct Condition {
    pub mask: LaneMask,
    pub negated: bool,
}

/// A mask that a later select will have, in terms of the registers as the load finds them.
pub enum LaneMask {
    Register(Input),
    Computed(Box<Compare>),
}

impl LoadUse {
    /// The lanes that may use each register of a load that is about to run.
    pub fn users(&self, registers: &RegisterFile) -> Vec<u64> {
        let may_hold = |condition: &Condition| {
            let mask = match &condition.mask {
                LaneMask::Register(input) => registers.number(*input),
                LaneMask::Computed(compare) => compare.passed(registers),
            };
            if condition.negated { !mask.certain() } else { mask.possible() }
        };
        let users = |conditions: &Option<Vec<Condition>>| match conditions {
            Some(conditions) => conditions.iter().fold(0, |all, it| all | may_hold(it)),
            None => u64::MAX,
        };
        self.0.iter().map(users).collect()
    }
}
