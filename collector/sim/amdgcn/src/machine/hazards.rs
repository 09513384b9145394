//! Notices an instruction that touches a register before the load into it has been waited for.

use trace_device::ones;
use trace_formats::{Event, Op as EventOp};

use crate::arch::registers::{VECTORS, slot_name};
use crate::program::Instruction;
use crate::state::scoreboard::PendingLoad;
use crate::state::tracer::Tracer;
use crate::state::wave::Wave;

/// Records the hazards of the instruction that `wave` is about to execute.
#[inline(always)]
pub fn check(instruction: &Instruction, wave: &mut Wave, tracer: &mut Tracer) {
    for &(word, touched) in &instruction.touches {
        for slot in ones(touched & wave.scoreboard.maybe_owned(word)).map(|bit| 64 * word + bit) {
            if wave.scoreboard.confirm(slot, &wave.counters) {
                check_register(instruction, slot, wave, tracer);
            }
        }
    }
}

#[cold]
fn check_register(instruction: &Instruction, slot: usize, wave: &mut Wave, tracer: &mut Tracer) {
    let ignores_exec = slot >= VECTORS || instruction.op.crosses_lanes();
    let lanes = if ignores_exec { u64::MAX } else { wave.registers.exec().certain() };
    for used in instruction.uses.iter().filter(|used| used.slots.contains(&slot)) {
        let conflicts = |load: &PendingLoad| {
            // A later load on the same counter overwrites the register after this one.
            let is_ordered = used.is_write && instruction.op.returns_in_order_on(load.counter);
            load.lanes & lanes != 0 && !is_ordered
        };
        let load = wave.scoreboard.pending_loads(slot, used, &wave.counters).find(conflicts);
        if let Some(load) = load
            && wave.scoreboard.note_hazard(slot, wave.here(), load)
        {
            let op = EventOp::TouchRegister {
                register: tracer.recorder.text(&slot_name(slot)),
                owner: tracer.site(load.instruction),
                queue: load.counter.queue(),
                write: used.is_write,
            };
            let event = Event::new(tracer.site(wave.here()), op);
            tracer.event(wave.agent, &event);
        }
    }
}
