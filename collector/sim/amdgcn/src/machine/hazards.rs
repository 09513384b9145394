//! Notices an instruction that touches a register too soon: before the load into it has been waited
//! for, or without the wait states that its last user needs.

use trace_device::{DeviceMemory, Misuse, ones};
use trace_formats::{Event, Misused, Op as EventOp};

use crate::arch::registers::{VECTORS, slot_name};
use crate::isa::Op;
use crate::isa::spacing::Need;
use crate::program::{Instruction, Program, TooSoon};
use crate::state::scoreboard::PendingLoad;
use crate::state::tracer::{Hazard, Tracer};
use crate::state::wave::Wave;
use crate::state::workgroup::Workgroup;

/// Records the hazards of the instruction that `wave` is about to execute.
#[inline(always)]
pub fn check(
    program: &Program,
    instruction: &Instruction,
    wave: &mut Wave,
    group: &mut Workgroup,
    global: &DeviceMemory,
) {
    if instruction.few_touches.as_ref().is_none_or(|it| it.meets(wave.scoreboard.maybe_owned())) {
        check_owned(program, instruction, wave, &mut group.tracer, global);
    }
    if !instruction.too_soon.is_empty() {
        check_wait_states(program, instruction, wave, &mut group.tracer);
    }
}

#[inline(never)]
fn check_owned(
    program: &Program,
    instruction: &Instruction,
    wave: &mut Wave,
    tracer: &mut Tracer,
    global: &DeviceMemory,
) {
    for (word, &touched) in instruction.touches.0.iter().enumerate().filter(|(_, it)| **it != 0) {
        for slot in ones(touched & wave.scoreboard.maybe_owned().0[word]).map(|bit| 64 * word + bit)
        {
            if wave.scoreboard.confirm(slot, &wave.counters) {
                check_register(program, instruction, slot, wave, tracer, global);
            }
        }
    }
}

#[cold]
fn check_register(
    program: &Program,
    instruction: &Instruction,
    slot: usize,
    wave: &mut Wave,
    tracer: &mut Tracer,
    global: &DeviceMemory,
) {
    let ignores_exec = slot >= VECTORS || instruction.op.crosses_lanes();
    let lanes = if ignores_exec { u64::MAX } else { wave.registers.exec().certain() };
    for used in instruction.uses.iter().filter(|used| used.slots.contains(&slot)) {
        let conflicts = |load: &PendingLoad| {
            // A later load on the same counter overwrites the register after this one.
            let is_ordered = instruction.op.returns_in_order_on(load.counter, &program.target);
            let is_repeat = || {
                let [own, other] = [wave.here(), load.instruction]
                    .map(|pc| program.listing.instructions[pc].code());
                let Op::ScalarLoad(op) = &instruction.op else { return false };
                op.reloads(slot, own == other, &wave.registers, global)
            };
            load.lanes & lanes != 0 && !(used.is_write && (is_ordered || is_repeat()))
        };
        let load = wave.scoreboard.pending_loads(slot, used, &wave.counters).find(conflicts);
        if let Some(load) = load {
            let hazard = Hazard { counter: load.counter, number: load.number };
            tracer.hazards.iter_mut().for_each(|all| all.push(hazard));
            if wave.scoreboard.note_hazard(slot, wave.here(), load) {
                let op = EventOp::TouchRegister {
                    register: tracer.recorder.text(&slot_name(slot, &program.target)),
                    owner: tracer.site(load.instruction),
                    queue: load.counter.queue(),
                    write: used.is_write,
                };
                let event = Event::new(tracer.site(wave.here()), op);
                tracer.event(wave.agent, &event);
            }
        }
    }
}

#[cold]
fn check_wait_states(
    program: &Program,
    instruction: &Instruction,
    wave: &mut Wave,
    tracer: &mut Tracer,
) {
    let pc = wave.here();
    let happened = instruction.too_soon.iter().filter(|it| it.has_happened(pc, &wave.jumps));
    let worst = happened.max_by_key(|it| (!it.is_tolerated(), it.need.states - it.found));
    // A generator repeats one habit throughout a kernel, so the first place stands for all.
    let is_new =
        |it: &&TooSoon| tracer.spacing_rules.insert((it.need.rule as u8, it.is_tolerated()));
    let Some(worst) = worst.filter(is_new) else { return };
    let need = worst.need;
    let register =
        need.slot.map_or("a hardware register".into(), |it| slot_name(it, &program.target));
    let missing = need.states - worst.found;
    let (unit, remedy) = match program.target.generation {
        9 if missing > 16 => {
            ("wait states", format!("add `s_nop 15` and `s_nop {}`", missing - 17))
        }
        9 => ("wait states", format!("add `s_nop {}`", missing - 1)),
        _ => ("vector instructions", format!("add {missing} `v_nop`")),
    };
    let Need { rule, states, .. } = need;
    let what = format!(
        "uses {register} too soon: hardware needs {states} {unit} {}, and has {}",
        rule.words(),
        worst.found
    );
    let is_alike = |it: &TooSoon| it.need.rule == rule && it.is_tolerated() == worst.is_tolerated();
    let places = program.instructions.iter().filter(|it| it.too_soon.iter().any(is_alike)).count();
    let others =
        if places > 1 { format!("; the code has {places} such places") } else { String::new() };
    let remedy =
        format!("{remedy} before this instruction, or move as much independent work there{others}");
    let verb = if rule.guards_a_read() { "reads" } else { "writes" };
    let [site, producer] = [pc, worst.producer].map(|pc| tracer.site(pc));
    let misuse = Misuse::new(Misused::Register, what, remedy)
        .with(producer, format!("this {verb} {register}"));
    let misuse = if worst.is_tolerated() { misuse.tolerated() } else { misuse };
    tracer.recorder.misuse(wave.agent, site, misuse);
}
