//! An instruction's line in the instruction log.

use trace_device::flow::Pc;
use trace_device::run::InstructionLog;

use crate::arch::registers::{VECTORS, slot_name};
use crate::program::Program;
use crate::state::wave::Wave;

/// Notes that instruction `pc` has run in `lanes`, with the registers that it wrote.
pub fn note(log: &mut InstructionLog, program: &Program, pc: Pc, lanes: u64, wave: &Wave) {
    let registers = &wave.registers;
    let show = |slot: usize| match slot.checked_sub(VECTORS) {
        Some(scalar) => {
            let value = registers.scalar(scalar as u16);
            InstructionLog::register(slot_name(slot, &program.target), 1, |_| {
                (value.bits.into(), value.taint)
            })
        }
        None => {
            let vector = registers.vector(slot as u16);
            let value_of = |lane: usize| (vector.bits[lane].into(), vector.unknown.of_lane(lane));
            InstructionLog::register(slot_name(slot, &program.target), lanes, value_of)
        }
    };
    let results: Vec<_> =
        program.instructions[pc].writes(&program.target).iter().map(show).collect();
    let listed = &program.listing.instructions[pc];
    log.instruction(
        wave.agent,
        format_args!("{}", trace_formats::Site::name_position(listed.line)),
        lanes,
        &listed.text,
        &results,
    );
}
