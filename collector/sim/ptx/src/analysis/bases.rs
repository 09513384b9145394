//! Which shared variable each address is derived from, so that one which strays into the next
//! variable is seen.
//!
//! Invariant: a step has a base only if every way to compute its address starts from that one.

use crate::arithmetic::Shortcut;
use crate::program::{Address, Initial, Op, Program, Reg, SharedBase, Step};

/// What is known of all the values that a register takes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Derived {
    Number,
    From(SharedBase),
    Mixed,
}

impl Derived {
    /// A value that is one or the other.
    fn or(self, other: Self) -> Self {
        if self == other { self } else { Self::Mixed }
    }

    /// A value that is computed from both. The difference of two addresses is no address.
    fn with(self, other: Self) -> Self {
        match (self, other) {
            (Self::Number, it) | (it, Self::Number) => it,
            _ => Self::Mixed,
        }
    }
}

pub(super) fn find(program: &mut Program) {
    if program.shared_variables.is_empty() {
        return;
    }
    let start = |initial| match initial {
        Initial::Shared(_, number) => Derived::From(SharedBase::Variable(number)),
        Initial::DynamicShared(_) => Derived::From(SharedBase::Dynamic),
        _ => Derived::Number,
    };
    let registers = program.registers.iter();
    let mut all: Vec<_> = registers.map(|it| it.is_fixed.then(|| start(it.initial))).collect();
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for step in &program.steps {
            let Some(result) = result(step, &all) else { continue };
            for &output in &step.outputs {
                let new = if program.register(output).bits > 1 { result } else { Derived::Number };
                let new = Some(all[output.index()].map_or(new, |old| old.or(new)));
                changed |= std::mem::replace(&mut all[output.index()], new) != new;
            }
        }
    }
    for step in &mut program.steps {
        if let Some(Derived::From(base)) = address(step).and_then(|it| all[it.base.index()]) {
            step.base = Some(base);
        }
    }
}

/// `None` while an operand has no value yet.
fn result(step: &Step, all: &[Option<Derived>]) -> Option<Derived> {
    let Op::Compute(compute) = &step.op else { return Some(Derived::Number) };
    let of = |register: Reg| all[register.index()];
    match compute.operands {
        [a, b, ..] if compute.shortcut == Shortcut::Selects => {
            of(a).into_iter().chain(of(b)).reduce(Derived::or)
        }
        operands => operands.iter().try_fold(Derived::Number, |sum, &it| Some(sum.with(of(it)?))),
    }
}

fn address(step: &Step) -> Option<Address> {
    Some(match &step.op {
        Op::Load(op) | Op::Store(op) | Op::Atomic(op, _) | Op::AsyncStore { store: op, .. } => {
            op.address
        }
        Op::ZeroFill { address, .. } => *address,
        Op::Mbarrier(op) => op.address,
        Op::AsyncCopy(copy) => copy.to,
        Op::BulkCopy(copy) => copy.shared,
        Op::MatrixRows(rows) => rows.address,
        Op::MatrixTile(tile) => tile.address,
        _ => return None,
    })
}
