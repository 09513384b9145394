//! The workgroup barrier, whole or split.
//!
//! Arrivals pair by count, wherever they are in the code, and a wave that has ended is not waited
//! for. The barrier waits for no counter.

use trace_formats::{Activity, Event, Op as EventOp};

use super::{Decoded, Op, Operands};
use crate::machine::{BARRIER, Mask, Next, Status, Step, Wave, Workgroup};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Barrier {
    Meet,
    /// With `tells_first`, it sets `scc` for the first wave to arrive.
    Signal {
        tells_first: bool,
    },
    Wait,
}

pub fn decode(name: &str, operands: &Operands) -> Decoded {
    let of_workgroup = matches!(operands.integer(0), Some(-1 | 0xffff));
    Some(Op::Barrier(match name {
        "barrier" => Barrier::Meet,
        "barrier_signal" if of_workgroup => Barrier::Signal { tells_first: false },
        "barrier_signal_isfirst" if of_workgroup => Barrier::Signal { tells_first: true },
        "barrier_wait" if of_workgroup => Barrier::Wait,
        _ => return None,
    }))
}

impl Barrier {
    pub fn execute(self, group: &mut Workgroup, wave: &mut Wave) -> Step {
        let exec = wave.exec();
        let site = group.site(wave.here());
        if exec.unknown != 0 && exec.certain() == 0 {
            return Err(group.unknown("whether the wave comes to this barrier", exec.taint));
        }
        group.record_drains(wave);
        if self != Self::Wait {
            wave.arrivals += 1;
            let latest = &mut group.arrival_cycles[wave.arrivals as usize % 2];
            *latest = wave.clock.now().max(*latest);
        }
        let first = wave.arrivals > group.generations_begun;
        group.generations_begun = group.generations_begun.max(wave.arrivals);
        let Self::Signal { tells_first } = self else {
            wave.status = Status::AtBarrier;
            return Ok(Next::Yield);
        };
        group
            .recorder
            .writer
            .event(wave.agent, &Event::on(BARRIER, site, EventOp::Arrive { expected: None }));
        group.stall(wave, Activity::Signal(BARRIER), Some(0));
        if tells_first {
            wave.set_scc(Mask::known(first.into()));
            group.schedule_mattered = true;
        }
        Ok(Next::Continue)
    }
}

/// Lets through the waves whose generation is complete. A wait with no signal before it never ends.
pub fn release(group: &mut Workgroup, waves: &mut [Wave]) {
    let live = waves.iter().filter(|wave| wave.status != Status::Exited);
    let complete = live.map(|wave| wave.arrivals).min().unwrap_or(0);
    for wave in waves.iter_mut().filter(|wave| wave.status == Status::AtBarrier) {
        if (wave.barriers_passed + 1..=complete).contains(&wave.arrivals) {
            record_wait(group, wave, Some(group.arrival_cycles[wave.arrivals as usize % 2]));
            wave.status = Status::Running;
            wave.barriers_passed = wave.arrivals;
            group.flags.publish();
        }
    }
}

/// Records the wait that `wave` is in, which ended at modelled cycle `end`, or never.
pub fn record_wait(group: &mut Workgroup, wave: &mut Wave, end: Option<u64>) {
    let (op, activity) = match group.kernel.program.instructions[wave.here()].op {
        Op::Barrier(Barrier::Meet) => (EventOp::Meet { expected: None }, Activity::Meet(BARRIER)),
        _ => (EventOp::Await, Activity::Wait(BARRIER)),
    };
    let mut event = Event::on(BARRIER, group.site(wave.here()), op);
    event.returned = end.is_some();
    group.recorder.writer.event(wave.agent, &event);
    group.stall(wave, activity, end);
}
