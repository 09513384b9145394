//! Steps that touch the registers of a pending operation. Touching those of a `wgmma` is a hazard.
//! Using those of a `tcgen05.ld` waits for it, although the manual promises no such thing.

use trace_formats::{Op as EventOp, Promise};

use super::{poison, queue};
use crate::analysis::LaunchPlan;
use crate::machine::At;
use crate::machine::scoreboard::Reservation;
use crate::machine::trace::Trace;
use crate::machine::warp::Warp;
use crate::program::{Op, Pc, Queue};

/// Looks at the registers of a step that is about to run.
#[inline(always)]
pub(super) fn check(plan: &LaunchPlan, warp: &mut Warp, trace: &mut Trace, at: At) {
    if warp.queues[Queue::Wgmma].scoreboard.any_pending() && at.lanes != 0 {
        check_wgmma(plan, warp, trace, at);
    }
    if warp.queues[Queue::TensorLoad].scoreboard.any_pending() && at.lanes != 0 {
        await_tensor_load(warp, trace, at);
    }
    if warp.poisons.may_be_any() && at.lanes != 0 {
        poison::follow(warp, trace, at);
    }
}

fn check_wgmma(plan: &LaunchPlan, warp: &mut Warp, trace: &mut Trace, at: At) {
    let scoreboard = &mut warp.queues[Queue::Wgmma].scoreboard;
    let read = scoreboard.read_by(at.step);
    if read.is_some_and(|(_, reservation)| scoreboard.pass_through_move(at.step, reservation)) {
        return;
    }
    // The manual orders products of one shape that accumulate in the same registers.
    let accumulates = |reservation: Reservation| match (
        &plan.program.steps[reservation.owner as Pc].op,
        &at.step.op,
    ) {
        (Op::Wgmma(last), Op::Wgmma(next)) => reservation.is_result && last.n == next.n,
        _ => false,
    };
    let mut written = None;
    for &output in &at.step.outputs {
        match scoreboard.get(output) {
            Some(reservation) if reservation.is_copy => scoreboard.clear(output),
            Some(reservation) if !accumulates(reservation) => {
                written = written.or(Some((output, reservation)));
            }
            _ => {}
        }
    }
    if let Some((register, reservation)) = read.or(written)
        && scoreboard.is_first_report(at.pc)
    {
        let touch = EventOp::TouchRegister {
            register: trace.text(&plan.program.register(register).name),
            owner: trace.site(At::new(plan, at.warp, reservation.owner as Pc, 0)),
            queue: Queue::Wgmma.id(),
            write: read.is_none(),
        };
        trace.record_op(at, touch);
    }
}

/// Records that a `tcgen05.ld` is complete if the step uses its result. A load that some lane has
/// not used, or that is only older than a used one, is complete on a device but with no promise.
fn await_tensor_load(warp: &mut Warp, trace: &mut Trace, at: At) {
    let loads = &mut warp.queues[Queue::TensorLoad];
    let scoreboard = &mut loads.scoreboard;
    let read = scoreboard.read_by(at.step);
    if read.is_some_and(|(_, reservation)| scoreboard.pass_through_move(at.step, reservation)) {
        return;
    }
    at.step.outputs.iter().for_each(|&output| scoreboard.clear(output));
    let Some((_, Reservation { until, .. })) = read else { return };
    let live = warp.registers.live;
    let whole_warp = at.with(live);
    for used in at.step.inputs().filter_map(|input| scoreboard.get(input)) {
        if let Ok(index) = loads.users.binary_search_by_key(&used.until, |&(mark, _)| mark) {
            loads.users[index].1 |= at.lanes;
        }
    }
    let cycle = loads.idle_at;
    if let Some(&(mark, _)) = loads.users.iter().take_while(|(_, users)| live & !users == 0).last()
    {
        queue::drain(warp, trace, whole_warp, Queue::TensorLoad, mark, cycle);
    }
    let loads = &mut warp.queues[Queue::TensorLoad];
    if let Some(pending) = loads.ledger.pending_after(until).filter(|_| until > loads.presumed) {
        loads.presumed = until;
        let mut event =
            trace.event(whole_warp, EventOp::Drain { queue: Queue::TensorLoad.id(), pending });
        event.promise = Promise::Nothing;
        trace.record(at.warp, &event);
    }
}
