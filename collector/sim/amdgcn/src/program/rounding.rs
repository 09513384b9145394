//! Finds the stores whose data is the result of arithmetic on floats. Lanes that sum in
//! different orders may each store their copy of the sum.

use rustc_hash::FxHashMap;
use trace_device::float::{self, Format};
use trace_device::flow::Pc;

use super::Program;
use crate::arch::opcodes::{Class, Opcode, Trait};
use crate::arch::registers::VECTORS;

/// How far before a store its data may be computed.
const NEAR_INSTRUCTIONS: usize = 128;

pub(super) fn rounded_stores(program: &Program) -> FxHashMap<Pc, &'static Format> {
    let format = |pc: Pc| {
        let data = program.instructions[pc].op.transfer()?.store_data()?;
        format_before(program, pc, data.registers[0].first.into())
    };
    (0..program.instructions.len()).filter_map(|pc| Some((pc, format(pc)?))).collect()
}

/// The format of what the last instruction before `store` to write `slot` computes.
fn format_before(program: &Program, store: Pc, mut slot: usize) -> Option<&'static Format> {
    for pc in (store.saturating_sub(NEAR_INSTRUCTIONS)..store).rev() {
        let uses = &program.instructions[pc].uses;
        if !uses.iter().any(|used| used.is_write && used.slots.contains(&slot)) {
            continue;
        }
        let opcode = program.instructions[pc].opcode;
        if !opcode.is_vector_alu() || !opcode.is(Trait::Move) && !opcode.is(Trait::Select) {
            return result_format(opcode);
        }
        let sources = || uses.iter().filter(|used| !used.is_write).map(|used| used.slots.start);
        slot = sources().rfind(|&slot| slot < VECTORS).or_else(|| sources().next())?;
    }
    None
}

/// That of an instruction such as `v_cvt_f16_f32`, unless it converts from or to an integer.
fn result_format(opcode: &Opcode) -> Option<&'static Format> {
    let is_float = opcode.is_vector_alu()
        && opcode.result.is_float()
        && (opcode.source.is_float() || opcode.source.bits < 16);
    let format = match (opcode.result.class, opcode.result.bits) {
        (Class::BrainFloat, 16) => &float::BF16,
        (_, 16) => &float::F16,
        (_, 32) => &float::F32,
        (_, 64) => &float::F64,
        _ => return None,
    };
    is_float.then_some(format)
}
