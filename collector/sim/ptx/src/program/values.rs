//! What is known, before a run, about the values that a step moves.

use trace_device::float::Format;

use super::{Compute, Pc, Reg};

pub(crate) enum Values {
    /// Those of a load, which some lanes may throw away.
    PartlyUsed(LoadUse),
    /// Those of a store, which are the results of arithmetic in this format.
    Rounded(&'static Format),
    /// Those of a warp operation, which needs these loads and leads to a store.
    Exchanged(Vec<Pc>),
}

/// For each element of a load, the conditions of which one holds in a lane that uses it, or `None`
/// if every lane may.
pub(crate) struct LoadUse(pub Vec<Option<Vec<Condition>>>);

pub(crate) struct Condition {
    pub predicate: Term,
    pub negated: bool,
    /// The value has passed between lanes, so all use it if the predicate holds in any.
    pub is_warp_wide: bool,
}

/// A value that a later step will have, in terms of the registers as the load finds them.
pub(crate) enum Term {
    Register(Reg),
    Computed(Compute, Vec<Term>),
}

impl LoadUse {
    /// The registers that its conditions read.
    pub fn registers(&self) -> Vec<Reg> {
        let mut registers = Vec::new();
        let mut open: Vec<_> = self.0.iter().flatten().flatten().map(|it| &it.predicate).collect();
        while let Some(term) = open.pop() {
            match term {
                Term::Register(register) => registers.push(*register),
                Term::Computed(_, operands) => open.extend(operands),
            }
        }
        registers
    }
}
