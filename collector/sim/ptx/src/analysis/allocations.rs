//! Finds the word through which `tcgen05.alloc` hands over its address. Compilers let a copy
//! overwrite it with no proxy fence, so its write and its read are excused from that rule.
//!
//! Invariant: a load is marked only if the code shows that it reads that very word.

use std::cell::LazyCell;

use rustc_hash::FxHashMap;

use super::idioms::{NEAR_STEPS, writers};
use crate::layout::address::OFFSET_MASK;
use crate::program::{Address, Idiom, Initial, Op, Pc, Program, Reg, Space, TensorOp};

/// Stands in for the start of dynamic shared memory. It lies past every static variable.
const DYNAMIC_START: i64 = 1 << 20;
/// The longest chain of steps by which an address is worked out.
const DEPTH: u32 = 6;

pub(super) fn find(program: &mut Program) {
    let steps = &program.steps;
    let known = LazyCell::new(|| Known { program, writers: writers(steps) });
    let mut marked = Vec::new();
    for (pc, step) in steps.iter().enumerate() {
        let Op::Tensor(op) = &step.op else { continue };
        let TensorOp::Allocate { result, .. } = **op else { continue };
        let reads_it = |&pc: &Pc| {
            matches!(&steps[pc].op, Op::Load(load) if load.address.space == Space::Shared
                && load.bytes() == 4
                && known.are_equal(load.address, result))
        };
        marked.push(pc);
        marked.extend((pc..steps.len()).take(NEAR_STEPS).find(reads_it));
    }
    drop(known);
    for pc in marked {
        program.steps[pc].idiom.get_or_insert(Idiom::AllocatedAddress);
    }
}

/// What is known of registers before a run.
struct Known<'a> {
    program: &'a Program,
    writers: FxHashMap<Reg, Vec<Pc>>,
}

impl Known<'_> {
    fn are_equal(&self, a: Address, b: Address) -> bool {
        let offset = |address: Address| {
            let base = self.value(address.base, DEPTH)?;
            Some(base.wrapping_add_signed(address.offset) & u64::from(OFFSET_MASK))
        };
        let has_one_value = self.writers.get(&a.base).is_none_or(|all| all.len() == 1);
        let are_spelt_alike = has_one_value && (a.base, a.offset) == (b.base, b.offset);
        are_spelt_alike || offset(a).is_some_and(|it| offset(b) == Some(it))
    }

    /// Its value, if that comes from constants and the addresses of variables alone.
    fn value(&self, register: Reg, depth: u32) -> Option<u64> {
        let declared = self.program.register(register);
        if declared.is_fixed {
            return match declared.initial {
                Initial::Shared(offset, _) => Some(offset as u64),
                Initial::DynamicShared(offset) => Some(offset.wrapping_add(DYNAMIC_START) as u64),
                _ => declared.constant(),
            };
        }
        let &[pc] = &self.writers.get(&register)?[..] else { return None };
        let Op::Compute(compute) = &self.program.steps[pc].op else { return None };
        let depth = depth.checked_sub(1)?;
        let [a, b, c, d] = compute.operands.map(|it| self.value(it, depth));
        Some(compute.function.one([a?, b?, c?, d?]))
    }
}
