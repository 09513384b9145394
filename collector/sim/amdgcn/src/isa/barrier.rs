//! The workgroup barrier, whole or split.
//!
//! Arrivals pair by count, wherever they are in the code, and a wave that has ended is not waited
//! for. The barrier waits for no counter.

use trace_formats::{Activity, Event, Op as EventOp};

use super::next::{Executed, Next, Stop};
use super::operands::{Implicit, Operands};
use crate::arch::registers::SCC;
use crate::state::barrier::BARRIER;
use crate::state::tracer::Tracer;
use crate::state::value::Scalar64;
use crate::state::wave::{Status, Wave};
use crate::state::workgroup::Workgroup;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BarrierOp {
    Meet,
    Signal,
    /// It also sets `scc` for the first wave to arrive.
    SignalIsFirst,
    Wait,
}

pub fn decode(name: &str, operands: &Operands) -> Option<BarrierOp> {
    let is_of_workgroup = matches!(operands.integer(0), Some(-1 | 0xffff));
    Some(match name {
        "barrier" => BarrierOp::Meet,
        "barrier_signal" if is_of_workgroup => BarrierOp::Signal,
        "barrier_signal_isfirst" if is_of_workgroup => BarrierOp::SignalIsFirst,
        "barrier_wait" if is_of_workgroup => BarrierOp::Wait,
        _ => return None,
    })
}

impl BarrierOp {
    pub fn note_implicit(self, implicit: &mut Implicit) {
        if self == Self::SignalIsFirst {
            implicit.write_scalar(SCC);
        }
    }

    pub fn execute(self, wave: &mut Wave, group: &mut Workgroup) -> Executed {
        let site = group.tracer.site(wave.here());
        let exec = wave.registers.exec();
        // Code under a mask that may be empty is run, where hardware may have branched past it.
        let may_have_been_skipped = exec.unknown != 0 && exec.certain() == 0;
        if may_have_been_skipped {
            return Err(Stop::Unknown("whether the wave comes to this barrier", exec.taint));
        }
        group.tracer.drain_all(wave);
        wave.effects += 1;
        if self != Self::Wait {
            wave.arrivals += 1;
            let is_first = group.barrier.arrive(wave.arrivals, wave.clock.now());
            if self == Self::SignalIsFirst {
                wave.registers.set_scc(Scalar64::known(is_first.into()));
                group.schedule_mattered = true;
            }
        }
        if matches!(self, Self::Meet | Self::Wait) {
            wave.status = Status::AtBarrier;
            return Ok(Next::Yield);
        }
        let arrival = Event::on(BARRIER, site, EventOp::Arrive { expected: None });
        group.tracer.event(wave.agent, &arrival);
        group.tracer.stall(wave, Activity::Signal(BARRIER), Some(0));
        Ok(Next::Continue)
    }

    /// Records the wait that `wave` is in, which ended at modelled cycle `end`, or never.
    pub fn record_wait(self, wave: &mut Wave, tracer: &mut Tracer, end: Option<u64>) {
        debug_assert_eq!(wave.status, Status::AtBarrier);
        let (op, activity) = match self {
            Self::Meet => (EventOp::Meet { expected: None }, Activity::Meet(BARRIER)),
            _ => (EventOp::Await, Activity::Wait(BARRIER)),
        };
        let mut event = Event::on(BARRIER, tracer.site(wave.here()), op);
        event.returned = end.is_some();
        tracer.event(wave.agent, &event);
        tracer.stall(wave, activity, end);
    }
}
