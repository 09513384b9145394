//! The workgroup barrier, whole or split.
//!
//! Arrivals pair by count, wherever they are in the code, and a wave that has ended is not waited
//! for. The barrier waits for no counter.

use trace_device::Misuse;
use trace_formats::{Activity, Event, Misused, ObjectId, Op as EventOp};

use super::next::{Executed, Next, Stop};
use super::operands::{Implicit, Operands};
use crate::arch::registers::SCC;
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

/// What any barrier instruction does first.
pub(super) fn begin(wave: &mut Wave, group: &mut Workgroup) -> Result<(), Stop> {
    group.tracer.site(wave.here());
    let exec = wave.registers.exec();
    // Code under a mask that may be empty is run, where hardware may have branched past it.
    let may_have_been_skipped = exec.unknown != 0 && exec.certain() == 0;
    if may_have_been_skipped {
        return Err(Stop::Unknown("whether the wave comes to this barrier", exec.taint));
    }
    group.tracer.drain_all(wave);
    wave.effects += 1;
    Ok(())
}

/// A wave that signals and then ends can leave the barrier unusable (RDNA4 guide, section 5.6).
pub(super) fn check_exit(wave: &Wave, tracer: &mut Tracer) {
    if wave.arrivals > wave.barriers_passed {
        let [signal, end] = [wave.last_arrival, wave.here()].map(|pc| tracer.site(pc));
        let what = "signals the workgroup barrier and ends without waiting for it";
        let misuse = Misuse::new(
            Misused::Barrier,
            what,
            "add `s_barrier_wait -1` before the end, or remove the signal",
        );
        tracer.recorder.misuse(wave.agent, signal, misuse.with(end, "it ends here"));
    }
}

impl BarrierOp {
    pub fn note_implicit(self, implicit: &mut Implicit) {
        if self == Self::SignalIsFirst {
            implicit.write_scalar(SCC);
        }
    }

    pub fn execute(self, wave: &mut Wave, group: &mut Workgroup) -> Executed {
        let site = group.tracer.site(wave.here());
        begin(wave, group)?;
        if self != Self::Wait {
            wave.arrivals += 1;
            wave.last_arrival = wave.here();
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
        let arrival = Event::on(group.barrier.object, site, EventOp::Arrive { expected: None });
        group.tracer.event(wave.agent, &arrival);
        group.tracer.stall(wave, Activity::Signal(group.barrier.object), Some(0));
        Ok(Next::Continue)
    }

    /// Records the wait that `wave` is in, which ended at modelled cycle `end`, or never.
    pub fn record_wait(
        self,
        wave: &mut Wave,
        tracer: &mut Tracer,
        barrier: ObjectId,
        end: Option<u64>,
    ) {
        debug_assert_eq!(wave.status, Status::AtBarrier);
        let (op, activity) = match self {
            Self::Meet => (EventOp::Meet { expected: None }, Activity::Meet(barrier)),
            _ => (EventOp::Await, Activity::Wait(barrier)),
        };
        let mut event = Event::on(barrier, tracer.site(wave.here()), op);
        event.returned = end.is_some();
        tracer.event(wave.agent, &event);
        tracer.stall(wave, activity, end);
    }
}
