//! The instruction log.

use trace_device::run::{InstructionLog, Turn};

use crate::machine::{At, Cluster};
use crate::program::{Demand, Op, Reg, Step};

/// Notes the instruction of a step that has just run in the lanes of `at`, if that step ends it.
pub(super) fn note(cluster: &Cluster, turn: &mut Turn, at: At) {
    let Some(log) = turn.log.as_deref_mut() else { return };
    let program = &cluster.plan.program;
    let index = at.step.instruction;
    let is_part = |step: &&Step| step.instruction == index && !matches!(step.op, Op::Exit);
    let is_last = program.steps.get(at.pc + 1).is_none_or(|next| !is_part(&next));
    if !is_part(&at.step) || !is_last {
        return;
    }
    let registers = &cluster.warps[at.warp].registers;
    let result = |step: &Step, output: Reg| {
        let name = &program.register(output).name;
        if step.demand == Demand::NONE {
            return format!("{name} is not needed");
        }
        let unknown = registers.unknown(output);
        let value = |lane| (registers.lane(output, lane), unknown.of_lane(lane));
        InstructionLog::register(name, at.lanes.into(), value)
    };
    let parts = program.steps[..=at.pc].iter().rev().take_while(is_part).count();
    let mut results = Vec::new();
    // The result of `bar.red` comes only when the barrier completes.
    if at.lanes != 0 && !matches!(at.step.op, Op::Barrier(_)) {
        for step in &program.steps[at.pc + 1 - parts..=at.pc] {
            let named = step.outputs.iter().filter(|&&it| !program.register(it).name.is_empty());
            results.extend(named.map(|&output| result(step, output)));
        }
    }
    let position = format_args!("line {}", program.listing.instructions[index].line);
    let text = program.listing.short_text(index);
    log.instruction(at.agent(), position, at.lanes.into(), text, &results);
}
