//! Runs the instructions of one wave.

use trace_device::DeviceMemory;
use trace_device::run::Turn;

use super::journal::Journal;
use super::{clauses, hazards, log, modes, unknown_branches};
use crate::isa::{Executed, Next, Stop};
use crate::program::{BranchRegions, Program};
use crate::state::wave::{Status, Wave};
use crate::state::workgroup::{Context, Workgroup};

/// The code that waves run.
#[derive(Clone, Copy)]
pub struct Stepper<'a> {
    pub program: &'a Program,
    pub regions: &'a BranchRegions,
}

impl Stepper<'_> {
    /// Runs `wave` until it yields, stops or has used its turn.
    pub fn run(self, wave: &mut Wave, group: &mut Workgroup, turn: &mut Turn) -> Executed {
        if turn.watches(wave.agent) {
            return self.run_watched(wave, group, turn);
        }
        self.run_until(turn.last_step, wave, group, turn)
    }

    /// The inner loop. It is the only caller of [`step`](Self::step), so that the families of
    /// instructions are inlined into it.
    #[inline(never)]
    fn run_until(
        self,
        last_step: u64,
        wave: &mut Wave,
        group: &mut Workgroup,
        turn: &mut Turn,
    ) -> Executed {
        let global = &mut *turn.memory;
        let mut steps_left = last_step.saturating_sub(turn.steps);
        let mut executed = Ok(Next::Continue);
        while steps_left > 0 {
            steps_left -= 1;
            match self.step(wave, group, global, &mut steps_left) {
                Ok(Next::Continue) => {}
                other => {
                    executed = other;
                    break;
                }
            }
        }
        turn.steps = turn.steps.max(last_step - steps_left);
        executed
    }

    #[cold]
    fn run_watched(self, wave: &mut Wave, group: &mut Workgroup, turn: &mut Turn) -> Executed {
        while !turn.is_over() {
            let listed = self.program.listing.instructions.get(wave.pc);
            if listed.is_some_and(|listed| turn.scheduler.holds(wave.agent, listed.line)) {
                return Ok(Next::Yield);
            }
            match self.step_and_log(wave, group, turn)? {
                Next::Continue => {}
                next => return Ok(next),
            }
        }
        Ok(Next::Continue)
    }

    #[cold]
    pub fn run_with_journal(
        self,
        journal: &mut Journal,
        wave: &mut Wave,
        group: &mut Workgroup,
        turn: &mut Turn,
    ) -> Executed {
        while !turn.is_over() {
            let step = |wave: &mut Wave| {
                group.tracer.hazards = Some(Vec::new());
                let executed = self.step_and_log(wave, group, turn);
                (executed, group.tracer.hazards.take().unwrap_or_default())
            };
            match journal.watch(self.program, wave, step)? {
                Next::Continue => {}
                next => return Ok(next),
            }
        }
        Ok(Next::Continue)
    }

    /// Runs one instruction, even if the turn is over.
    pub fn step_and_log(self, wave: &mut Wave, group: &mut Workgroup, turn: &mut Turn) -> Executed {
        let pc = wave.pc;
        let lanes = wave.registers.exec().possible();
        let next = self.run_until(turn.steps + 1, wave, group, turn)?;
        if let Some(out) = &mut turn.log {
            log::note(out, self.program, pc, lanes, wave);
        }
        Ok(next)
    }

    /// Runs one instruction, or a clause whose others it can take from `steps_left`.
    #[inline(always)]
    fn step(
        self,
        wave: &mut Wave,
        group: &mut Workgroup,
        global: &mut DeviceMemory,
        steps_left: &mut u64,
    ) -> Executed {
        let Self { program, regions } = self;
        let pc = wave.pc;
        if wave.unknown_branches.last().is_some_and(|open| open.join == pc) {
            let context = &mut Context { wave, group, global };
            unknown_branches::close(program, regions, context, |open| open.join == pc);
        }
        let Some(instruction) = program.instructions.get(pc) else {
            wave.pc = program.instructions.len() + 1;
            return Err(Stop::Because("the wave runs past the last instruction"));
        };
        wave.pc = pc + 1;
        if wave.registers.indexed_operands != 0 || !wave.modes.are_usual() {
            if let Some(executed) = modes::step(program, instruction, wave, group, global) {
                return executed;
            }
        } else if let Some(clause) = &instruction.clause
            && let Some(left) = steps_left.checked_sub(clause.instructions as u64 - 1)
            && clauses::run(clause, wave, group)
        {
            *steps_left = left;
            return Ok(Next::Continue);
        }
        hazards::check(program, instruction, wave, group, global);
        wave.clock.advance(instruction.cycles.into());
        match instruction.op.execute(wave, group, global) {
            Ok(Next::ChooseBranch) => {
                unknown_branches::choose(program, regions, &mut Context { wave, group, global })?;
                Ok(Next::Continue)
            }
            // Sides that meet only at the end still leave their stores for others to read.
            Ok(Next::Yield) if wave.status == Status::Exited => {
                unknown_branches::close(
                    program,
                    regions,
                    &mut Context { wave, group, global },
                    |_| true,
                );
                Ok(Next::Yield)
            }
            executed => executed,
        }
    }
}
