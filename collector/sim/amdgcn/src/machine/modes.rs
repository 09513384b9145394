//! Runs an instruction under a mode that changes what it does, or what must precede it.

use trace_device::flow::Pc;
use trace_device::{DeviceMemory, Misuse};
use trace_formats::Misused;

use super::{hazards, poison};
use crate::arch::opcodes::{Family, Trait};
use crate::arch::registers::{M0, VECTORS, slot_name};
use crate::isa::{Executed, Next, Op};
use crate::program::{Instruction, Program};
use crate::state::counters::Counter;
use crate::state::wave::Wave;
use crate::state::workgroup::Workgroup;

/// The greatest counts that still wait.
const MOST_VA_VDST: u64 = 14;
const MOST_VM_VSRC: u64 = 6;

/// Returns what has become of the instruction, unless it is still to run as usual.
pub fn step(
    program: &Program,
    instruction: &Instruction,
    wave: &mut Wave,
    group: &mut Workgroup,
    global: &mut DeviceMemory,
) -> Option<Executed> {
    let opcode = instruction.opcode;
    poison::follow(program, instruction, wave, &mut group.tracer);
    if opcode.unit == "s" {
        return None;
    } else if wave.modes.skips_vectors {
        return Some(Ok(Next::Continue));
    }
    check_software_order(program, instruction, wave, group);
    let index = wave.registers.scalar(M0);
    let operands = wave.registers.indexed_operands;
    if operands == 0 || !opcode.is_vector_alu() || index.unknown != 0 {
        return None;
    }
    let moved = program.indexed(wave.here(), operands, index.bits as u8)?;
    hazards::check(program, &moved, wave, group, global);
    wave.clock.advance(moved.cycles.into());
    wave.registers.indexed_operands = 0;
    let executed = moved.op.execute(wave, group, global);
    wave.registers.indexed_operands = operands;
    Some(executed)
}

/// The unit that reads a memory instruction's sources, and the counter that it completes on.
fn memory_unit(op: &Op) -> Option<(usize, Counter)> {
    match op {
        Op::Lds(_) => Some((0, Counter::Lds)),
        Op::Lanes(op) if op.uses_lds_counter() => Some((0, Counter::Lds)),
        Op::LdsBarrier(op) => Some((0, op.counter())),
        Op::Memory(op) => Some((1 + usize::from(op.addressing.is_buffer()), op.counter)),
        _ => None,
    }
}

fn alu_unit(instruction: &Instruction) -> usize {
    let opcode = instruction.opcode;
    match opcode.family {
        Family::Matrix if !opcode.is(Trait::Sgemm) => 3,
        _ if [opcode.result, opcode.source].iter().any(|it| it.is_float() && it.bits == 64) => 2,
        _ => opcode.is(Trait::Transcendental).into(),
    }
}

/// In scheduling mode 2, hardware does not order vector instructions with memory instructions.
fn check_software_order(
    program: &Program,
    instruction: &Instruction,
    wave: &mut Wave,
    group: &mut Workgroup,
) {
    let pc = wave.here();
    let has_lanes = wave.registers.exec().possible() != 0;
    let Some(order) = &mut wave.modes.software_order else { return };
    let slots = |is_wanted: fn(bool) -> bool| {
        let uses = instruction.uses.iter().filter(move |used| is_wanted(used.is_write));
        uses.flat_map(|used| used.slots.clone()).filter(move |&slot| slot < VECTORS && has_lanes)
    };
    let mut breaches: Vec<(usize, Pc, &str, String)> = Vec::new();
    if let Some((unit, counter)) = memory_unit(&instruction.op) {
        for slot in slots(|_| true) {
            let wait = |count: u64| format!("va_vdst({})", count.min(MOST_VA_VDST));
            breaches.extend(order.take_writer(slot).map(|it| (slot, it.0, "written", wait(it.1))));
        }
        let completion = (counter, wave.counters[counter].issued() + 1);
        order.note_reads(unit, pc, completion, slots(|is_write| !is_write));
    } else if instruction.opcode.is_vector_alu() {
        for slot in slots(|is_write| is_write) {
            let wait = |count: u64| format!("vm_vsrc({})", count.min(MOST_VM_VSRC));
            let reader = order.take_reader(slot, &wave.counters);
            breaches.extend(reader.map(|it| (slot, it.0, "read", wait(it.1))));
        }
        order.note_writes(alu_unit(instruction), pc, slots(|is_write| is_write));
    }
    if let Some((slot, other, verb, wait)) = breaches.pop() {
        let register = slot_name(slot, &program.target);
        let [site, other] = [pc, other].map(|pc| group.tracer.site(pc));
        let what = format!(
            "uses {register} before it has been {verb}, which scheduling mode 2 leaves to software"
        );
        let remedy = format!("add `s_wait_alu depctr_{wait}` before this instruction");
        let label = format!("this may not have {verb} {register} yet");
        let misuse = Misuse::new(Misused::Register, what, remedy).with(other, label);
        group.tracer.recorder.misuse(wave.agent, site, misuse);
    }
}
