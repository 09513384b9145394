//! Finds the loads of LDS that are wider than their use. See [`trace_device::usage`].

use smallvec::{SmallVec, smallvec};
use trace_device::flow::Pc;
use trace_device::usage::{Definition, Gates, Passage, Reading, ValueFlow};

use super::{Instruction, Program};
use crate::arch::registers::{EXEC, Input, scalar_slot};
use crate::isa::Op;
use crate::isa::control::Control;
use crate::isa::load_use::{Condition, LaneMask, LoadUse};
use crate::isa::transfer::Transfer;
use crate::isa::vector::Alu;

pub(super) fn annotate(program: &mut Program) {
    let is_indexed = |it: &Instruction| {
        matches!(it.op, Op::Scalar(_) | Op::Vector(_) | Op::Mode(_))
            && it.op.implicit(&program.target).is_indexed
    };
    // An index may lead to any register.
    if program.facts.lds_instructions == 0 || program.instructions.iter().any(is_indexed) {
        return;
    }
    for pc in 0..program.instructions.len() {
        if let Some(usage) = use_of(program, pc)
            && let Op::Lds(op) = &mut program.instructions[pc].op
        {
            op.usage = Some(Box::new(usage));
        }
    }
}

/// A vector register that holds a loaded value.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Holder {
    slot: usize,
    /// The active lanes are still those of the load, so a write replaces the value in all of them.
    has_same_exec: bool,
}

fn use_of(program: &Program, load: Pc) -> Option<LoadUse> {
    let Op::Lds(op) = &program.instructions[load].op else { return None };
    let Transfer::Load { result, width } = op.transfer else { return None };
    if width.is_transposed {
        return None;
    }
    let conditions = |slot: usize| {
        let gates = Gates::find(program, load, Holder { slot, has_same_exec: true })?;
        let condition = |&(pc, holder): &(Pc, Holder)| {
            let (mask, negated) = gate(&program.instructions[pc].op, holder.slot)?;
            Some(Condition { mask: lane_mask(program, &gates, load, pc, mask)?, negated })
        };
        gates.gates.iter().map(condition).collect::<Option<Vec<_>>>()
    };
    let words: Vec<_> = result.vector_slots().map(conditions).collect();
    // A load that nothing consumes was written on purpose.
    let is_never_consumed = words.iter().all(|it| it.as_ref().is_some_and(Vec::is_empty));
    let is_wholly_used = words.iter().all(Option::is_none);
    (!is_never_consumed && !is_wholly_used).then_some(LoadUse(words))
}

/// The value that `mask` will have at `gate`, if it can be told before `load` runs.
fn lane_mask(
    program: &Program,
    gates: &Gates<Holder>,
    load: Pc,
    gate: Pc,
    mask: Input,
) -> Option<LaneMask> {
    let writes = |pc: Pc| program.instructions[pc].writes(&program.target);
    let pc = match gates.definition(gate, |pc| mask.slots().any(|it| writes(pc).contains(it)))? {
        Definition::Unchanged => return Some(LaneMask::Register(mask)),
        Definition::At(pc) => pc,
    };
    let instruction = &program.instructions[pc];
    let Op::Compare(compare) = &instruction.op else { return None };
    let is_unchanged = |slot: usize| {
        let definition = gates.definition(pc, |pc| writes(pc).contains(slot));
        definition == Some(Definition::Unchanged) && !writes(load).contains(slot)
    };
    let can_be_told =
        compare.defines(mask) && instruction.reads(&program.target).iter().all(is_unchanged);
    can_be_told.then(|| LaneMask::Computed(compare.clone()))
}

/// The operations of a vector instruction that read `slot`.
fn readers(op: &Op, slot: usize) -> SmallVec<[&Alu; 2]> {
    let alus = match op {
        Op::Vector(alu) => std::slice::from_ref(&**alu),
        Op::Pair(alus) => &alus[..],
        _ => &[],
    };
    alus.iter().filter(|alu| alu.reads(slot)).collect()
}

/// See [`Alu::selects`].
fn gate(op: &Op, slot: usize) -> Option<(Input, bool)> {
    if let [only] = readers(op, slot)[..] { only.selects(slot) } else { None }
}

impl ValueFlow for Program {
    type Holder = Holder;

    fn pass(&self, pc: Pc, mut holder: Holder) -> Passage<Holder> {
        let instruction = &self.instructions[pc];
        let op = &instruction.op;
        let slot = holder.slot;
        if matches!(op, Op::Unsupported | Op::Control(Control::Indirect { label: None, .. })) {
            return Passage { reading: Reading::Uses, holders: SmallVec::new() };
        }
        let may_write_exec = matches!(op, Op::Scalar(_) | Op::Compare(_) | Op::Lanes(_));
        if holder.has_same_exec && may_write_exec {
            let writes = instruction.writes(&self.target);
            holder.has_same_exec =
                ![EXEC, EXEC + 1].iter().any(|&it| writes.contains(scalar_slot(it)));
        }
        if !instruction.touches.contains(slot) {
            return Passage { reading: Reading::None, holders: smallvec![holder] };
        }
        let is_read = instruction.reads(&self.target).contains(slot);
        let results: Option<SmallVec<[u16; 2]>> =
            readers(op, slot).iter().map(|alu| alu.lane_result()).collect();
        let mut holders = SmallVec::new();
        let reading = match results {
            _ if !is_read => Reading::None,
            _ if gate(op, slot).is_some() => Reading::Gated,
            Some(results) if !results.is_empty() => {
                holders.extend(results.iter().map(|&it| Holder { slot: it.into(), ..holder }));
                Reading::Computes
            }
            _ => Reading::Uses,
        };
        let is_replaced = holder.has_same_exec
            && instruction.writes(&self.target).contains(slot)
            && !op.implicit(&self.target).writes_in_part
            && !matches!(op, Op::Lanes(_));
        holders.extend((!is_replaced).then_some(holder));
        Passage { reading, holders }
    }
}
