//! A wave that sleeps at a poll, as the device takes it once round its loop.

use rustc_hash::FxHashSet;
use trace_device::flow::Pc;
use trace_device::poll::{self, Fate, HOPELESS, Polls, Sleeper};
use trace_device::run::{Neighbours, Turn};

use super::step::Stepper;
use crate::arch::registers::Input;
use crate::isa::{Op, Stop};
use crate::program::Round;
use crate::state::wave::{PolledWords, Status, Wave};
use crate::state::workgroup::Workgroup;

struct SleepingWave<'s, 'a, 't, 'log> {
    stepper: Stepper<'s>,
    wave: &'s mut Wave,
    group: &'s mut Workgroup<'a>,
    turn: &'s mut Turn<'t, 'log>,
    poll: Pc,
    /// The updates of a mask in place that have run in this round, and those that changed it.
    updates: FxHashSet<Pc>,
    changing_updates: FxHashSet<Pc>,
    stop: Option<Stop>,
}

/// Finds out whether a sleeping wave is stuck, and sets its status.
pub fn examine(
    stepper: Stepper,
    wave: &mut Wave,
    group: &mut Workgroup,
    turn: &mut Turn,
) -> Result<(), Stop> {
    let site = wave.poll_site();
    let polled = wave.polls.find(site).map(|poll| poll.subject.clone()).unwrap_or_default();
    let is_suspect =
        group.dry_run.is_some() && polled.iter().any(|&word| !group.flags.overlap(word));
    // A word becomes a flag only by proof, and not because another group might write it.
    let neighbours = if is_suspect { Neighbours::None } else { turn.neighbours };
    wave.has_polled_global = false;
    let mut sleeper = SleepingWave {
        stepper,
        wave,
        group,
        turn,
        poll: site.pc,
        updates: FxHashSet::default(),
        changing_updates: FxHashSet::default(),
        stop: None,
    };
    let fate = poll::examine(&mut sleeper, site, neighbours);
    if let Some(stop) = sleeper.stop {
        return Err(stop);
    }
    match fate {
        Fate::Sleeps if is_suspect => {
            polled.into_iter().for_each(|word| group.flags.insert(word));
            wave.status = Status::Running;
        }
        Fate::Sleeps => wave.status = Status::Stuck { changes: group.changes },
        Fate::GoesOn if matches!(wave.status, Status::Sleeping { .. }) => {
            wave.status = Status::Running
        }
        Fate::GoesOn => {}
        Fate::Hopeless => return Err(Stop::Because(HOPELESS)),
    }
    Ok(())
}

impl Sleeper for SleepingWave<'_, '_, '_, '_> {
    type Subject = PolledWords;

    fn polls(&mut self) -> &mut Polls<PolledWords> {
        &mut self.wave.polls
    }

    fn step(&mut self) -> Option<Pc> {
        let pc = self.wave.pc;
        let effects = self.wave.effects;
        let mask = match self.stepper.program.instructions.get(pc).map(|it| &it.op) {
            Some(Op::Scalar(op)) => op.idempotent_update().map(Input::Scalars),
            _ => None,
        };
        let mask_before = mask.map(|mask| self.wave.registers.number(mask));
        self.wave.status = Status::Running;
        self.stop = self.stepper.step_and_log(self.wave, self.group, self.turn).err();
        if let Some(mask) = mask {
            let value = self.wave.registers.number(mask);
            self.updates.insert(pc);
            if value.unknown != 0 || mask_before != Some(value) {
                self.changing_updates.insert(pc);
            }
        }
        let can_go_on = self.stop.is_none()
            && matches!(self.wave.status, Status::Running | Status::Sleeping { .. });
        // A poll that only stand-ins led back to may never be repeated on hardware.
        let is_guessed = pc == self.poll && !self.wave.unknown_branches.is_empty();
        (can_go_on && !is_guessed && self.wave.effects == effects).then_some(pc)
    }

    fn never_leaves(&self, path: &[Pc]) -> bool {
        let idle_updates = &self.updates - &self.changing_updates;
        self.wave.registers.indexed_operands == 0
            && Round::never_leaves(self.stepper.program, path, &idle_updates)
    }

    fn state_hash(&self) -> Option<u64> {
        Some(self.wave.state_hash())
    }
}
