//! Which lanes will use what a load reads. The predicates that decide it are evaluated ahead, from
//! the registers as they stand at the load.

use smallvec::SmallVec;

use super::Registers;
use crate::arithmetic::{LANES, Row};
use crate::machine::{Mask, lanes_where};
use crate::program::values::{Condition, LoadUse, Term};

impl Registers {
    /// The lanes that may use each element of a load that is about to run.
    pub fn users(&mut self, usage: &LoadUse) -> SmallVec<[u64; 8]> {
        let users = |conditions: &Option<Vec<Condition>>| match conditions {
            Some(conditions) => conditions.iter().fold(0, |all, it| all | self.may_hold(it)),
            None => Mask::MAX,
        };
        usage.0.iter().map(users).map(u64::from).collect()
    }

    fn may_hold(&mut self, condition: &Condition) -> Mask {
        let (values, unknown) = self.foresee(&condition.predicate);
        let holds = lanes_where(Mask::MAX, |lane| (values[lane] == 0) == condition.negated);
        let lanes = unknown | holds;
        if condition.is_warp_wide && lanes & self.live != 0 { Mask::MAX } else { lanes }
    }

    /// The value of `term`, and the lanes in which it is unknown.
    fn foresee(&mut self, term: &Term) -> (Row, Mask) {
        match term {
            &Term::Register(register) => (*self.row(register), self.unknown(register).lanes()),
            Term::Computed(compute, operands) => {
                let operands = [0, 1, 2, 3].map(|index| self.foresee(&operands[index]));
                let mut values = [0; LANES];
                compute.function.all(operands.each_ref().map(|(row, _)| row), &mut values);
                (values, operands.iter().fold(0, |all, (_, unknown)| all | unknown))
            }
        }
    }
}
