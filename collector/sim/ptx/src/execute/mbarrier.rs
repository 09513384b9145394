//! `mbarrier`, and the copies that complete on one.
//!
//! A copy's bytes count at its issue, which is where its ticket stands. A try that fails leaves no
//! event.

use smallvec::{SmallVec, smallvec};
use trace_device::run::Scheduler;
use trace_device::{Misuse, Taint, mix, ones};
use trace_formats::{AccessId, Activity, Event, ObjectId, Op as EventOp, Phase};
use trace_formats::{Promise, Scope, Strength};

use super::{Context, Next};
use crate::footprint::Attributes;
use crate::machine::address::SharedAddress;
use crate::machine::mbarriers::{LARGEST_COUNT, MBARRIER_BYTES, Mbarriers};
use crate::machine::registers::Registers;
use crate::machine::warp::{Polled, poll_site};
use crate::machine::{At, Mask, Unknown, latency, partition};
use crate::program::{Mbarrier, MbarrierAction, PhaseWait, Queue, Reg, Signal};

pub(super) fn mbarrier(
    cx: &mut Context,
    mbarriers: &mut Mbarriers,
    scheduler: &Scheduler,
    at: At,
    op: &Mbarrier,
) -> Next {
    let operand = match op.action {
        MbarrierAction::Wait(wait) => return try_wait(cx, mbarriers, scheduler, at, op, wait),
        MbarrierAction::Init { count } => count,
        MbarrierAction::Signal(signal) => signal.multicast.unwrap_or(Reg::ZERO),
        MbarrierAction::Invalidate => Reg::ZERO,
    };
    cx.warp.effects += 1;
    for lanes in by_operands(&cx.warp.registers, at.lanes, [op.address.base, operand]) {
        let at = at.with(lanes);
        let address = cx.warp.shared_address(at, op.address);
        match op.action {
            MbarrierAction::Signal(amounts) => {
                for address in cx.warp.multicast(at, address, amounts.multicast) {
                    signal(cx, mbarriers, at, address, op, &amounts);
                }
            }
            MbarrierAction::Init { count } => {
                let count = cx.warp.first(at, count) as u32;
                reset(cx, mbarriers, at, address, op, Some(count));
            }
            _ => reset(cx, mbarriers, at, address, op, None),
        }
    }
    Next::EndTurn
}

/// Splits lanes by the values of two registers.
fn by_operands(registers: &Registers, lanes: Mask, [a, b]: [Reg; 2]) -> SmallVec<[Mask; 2]> {
    if registers.uniform(a).is_some() && registers.uniform(b).is_some() {
        return smallvec![lanes];
    }
    let values = |lane| (registers.lane(a, lane), registers.lane(b, lane));
    partition(lanes, values).map(|(_, lanes)| lanes).collect()
}

fn event(cx: &mut Context, at: At, object: ObjectId, op: &Mbarrier, what: EventOp) -> Event {
    let mut event = cx.trace.event_on(at, object, what);
    event.order = op.order;
    // CUTLASS signals across a cluster with the default scope. That is enough where only
    // asynchronous operations cross between CTAs, since their completion has cluster scope.
    event.scope = if cx.plan.facts.has_remote_accesses { op.scope } else { Scope::Group };
    event
}

/// `mbarrier.init`, or with no count `mbarrier.inval`.
fn reset(
    cx: &mut Context,
    mbarriers: &mut Mbarriers,
    at: At,
    address: SharedAddress,
    op: &Mbarrier,
    count: Option<u32>,
) {
    let id = mbarriers.at(address, cx.trace);
    if count.is_some() {
        // The bytes may have held data that others still use, or lie past the end of memory.
        let attributes = Attributes::WRITE.with_strength(Strength::Atomic(Scope::Group));
        cx.trace.record_range(cx.warp, at, address, MBARRIER_BYTES, attributes);
        cx.memory.forget_shared(address, MBARRIER_BYTES, Taint::UNMODELLED);
    }
    cx.trace.note_mbarrier(address, count.is_some());
    cx.trace.check_mbarrier(at, address);
    let what = count.map_or(EventOp::Invalidate, |depth| EventOp::Init { value: 0, depth });
    let event = event(cx, at, mbarriers[id].object, op, what);
    cx.trace.record_in_order(at, &event);
    mbarriers.reset(id, count);
}

/// Signals for each running lane in turn. Lanes that count towards one phase share an event.
fn signal(
    cx: &mut Context,
    mbarriers: &mut Mbarriers,
    at: At,
    address: SharedAddress,
    op: &Mbarrier,
    signal: &Signal,
) {
    let id = mbarriers.at(address, cx.trace);
    let object = mbarriers[id].object;
    cx.trace.check_mbarrier(at, address);
    let is_commit = signal.carries == Some(Queue::Tensor);
    let handoffs = &mut cx.warp.handoffs;
    let handoff = if is_commit { Some(handoffs.commit()) } else { handoffs.signal(at) };
    mbarriers[id].handoff = handoff.or(mbarriers[id].handoff);
    let phase = mbarriers[id].phase;
    let mut left = at.lanes;
    while left != 0 {
        let registers = &mut cx.warp.registers;
        // One more than fits is as wrong as any greater amount, and keeps the sums in range.
        let amount =
            |register, lane| (registers.lane(register, lane) as u32).min(LARGEST_COUNT as u32 + 1);
        let mut lanes = 0;
        let mut count = 0;
        let mut bytes = 0;
        for lane in ones(left) {
            lanes |= 1 << lane;
            count += amount(signal.count, lane);
            bytes += amount(signal.bytes, lane) as i32;
            let is_last_of_phase = count > 0 && i64::from(count) == mbarriers[id].pending;
            if is_last_of_phase {
                break;
            }
        }
        left &= !lanes;
        if let Some(&token) = at.step.outputs.first() {
            registers.set_all(token, lanes, mbarriers[id].token(), Unknown::NONE);
        }
        let bytes = if signal.completes { -bytes } else { bytes };
        let what = EventOp::Signal { count, bytes, leave: signal.leaves };
        let mut event = event(cx, at.with(lanes), object, op, what);
        event.carries = signal.carries.map(Queue::id);
        event.promise = if is_commit { Promise::Nothing } else { Promise::All };
        cx.trace.record_in_order(at, &event);
        let carried_until = signal.carries.map_or(0, |queue| cx.warp.queues[queue].idle_at);
        let due = carried_until.max(cx.warp.clock.now());
        cx.trace.time_signal(cx.warp, at, object, due);
        if signal.leaves {
            mbarriers.drop_arrivals(id, count);
        }
        mbarriers.count(id, count, bytes.into(), due);
    }
    if signal.must_not_complete && mbarriers[id].phase != phase {
        let what = "completes a phase with an arrival that is marked `.noComplete`";
        cx.trace.misuse(at, Misuse::undefined(what, "remove `.noComplete`, or correct the count"));
    }
}

/// A copy that completes on an mbarrier.
pub(super) struct Transfer {
    pub barrier: SharedAddress,
    pub bytes: u32,
    pub write: AccessId,
    /// Its source, if that is shared memory.
    pub read: Option<AccessId>,
}

pub(super) fn start_transfer(cx: &mut Context, mbarriers: &mut Mbarriers, at: At, copy: Transfer) {
    let Transfer { barrier, bytes, write, read } = copy;
    let id = mbarriers.at(barrier, cx.trace);
    let object = mbarriers[id].object;
    let what = EventOp::Transfer { bytes, write: Some(write), read };
    let event = cx.trace.event_on(at, object, what);
    cx.trace.record_in_order(at, &event);
    cx.trace.check_mbarrier(at, barrier);
    cx.warp.effects += 1;
    let due = cx.warp.clock.now() + latency::copy(bytes);
    cx.trace.time_signal(cx.warp, at, object, due);
    mbarriers.count(id, 0, -i64::from(bytes), due);
}

fn try_wait(
    cx: &mut Context,
    mbarriers: &mut Mbarriers,
    scheduler: &Scheduler,
    at: At,
    op: &Mbarrier,
    wait: PhaseWait,
) -> Next {
    // Only a failure that leads somewhere new can make one schedule's events differ from another's.
    let failure_shows = !at.step.is_bare_retry;
    cx.trace.schedule_mattered |= failure_shows;
    let times_out = wait.may_time_out
        && failure_shows
        && scheduler.first_try_fails()
        && cx.warp.polls.find(poll_site(at)).is_none();
    let operands = [op.address.base, wait.phase];
    let mut failures: SmallVec<[Event; 1]> = SmallVec::new();
    let mut reading = 0;
    let mut any_passes = false;
    for lanes in by_operands(&cx.warp.registers, at.lanes, operands) {
        let at = at.with(lanes);
        let address = cx.warp.shared_address(at, op.address);
        let id = mbarriers.at(address, cx.trace);
        cx.trace.check_mbarrier(at, address);
        let state = &mut mbarriers[id];
        let wanted = cx.warp.first(at, wait.phase) as u32;
        let phase =
            if wait.is_parity { Phase::Parity(wanted & 1 == 1) } else { Phase::Token(wanted) };
        let [of_address, of_phase] = operands.map(|register| cx.warp.registers.origin(register));
        let origin = cx.warp.origins.get(of_address.max(of_phase));
        let event = event(cx, at, state.object, op, EventOp::WaitPhase { phase, origin });
        let passes = state.has_completed(wanted) && !times_out;
        cx.warp.registers.set_all(at.step.outputs[0], lanes, passes.into(), Unknown::NONE);
        if passes {
            let activity = Activity::Wait(state.object);
            cx.trace.record_in_order(at, &event);
            cx.trace.time_wait(cx.warp, event.site, activity, state.completed_at);
            cx.warp.effects += 1;
            cx.warp.handoffs.receive(at, state.handoff.as_slice());
            state.seen_phases = state.phase;
            any_passes = true;
        } else {
            mbarriers.add_waiter(id, at.warp);
            reading = mix(reading, (id.0 as u64) << 32 | u64::from(wanted));
            failures.push(event);
        }
    }
    if any_passes {
        cx.warp.polls.forget(poll_site(at));
        return Next::EndTurn;
    }
    Next::BackOff(cx.warp.fail_poll(at, reading, Polled::Phases(failures)))
}
