//! mbarriers. Their state is kept beside shared memory, by address.
//!
//! A copy's bytes count at its issue, which is where its ticket stands. A try that fails leaves no
//! event.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use trace_formats::{AccessId, Activity, Event, ObjectId, ObjectKind, Op as Record, Origin, Phase};
use trace_formats::{Scope, Strength};
use trace_sim::{Taint, ones};

use super::memory::Spot;
use super::polling::Subject;
use super::record::{Manner, queue_id, shared_memory};
use super::registers::Doubt;
use super::warp::Strand;
use super::{At, Flow, Machine, Mask, latency, partition};
use crate::program::{Mbarrier, MbarrierAction, Reg, Signal};

/// The most arrivals or bytes that an mbarrier can count.
const LARGEST_COUNT: u64 = (1 << 20) - 1;

#[derive(Default)]
pub(super) struct Table {
    indices: FxHashMap<Spot, usize>,
    states: Vec<State>,
}

#[derive(Default)]
struct State {
    object: ObjectId,
    is_live: bool,
    phase: u32,
    pending: i64,
    expected: i64,
    bytes: i64,
    /// The cycle of the current phase's last signal, and that at which the phase before ended.
    last_signal: u64,
    completed_at: u64,
    sleepers: SmallVec<[usize; 4]>,
}

/// What an arrival returns. As on a device, the top bit is the parity, which an instrumented kernel
/// reads.
fn token_of(state: &State) -> u64 {
    u64::from(state.phase)
        | (state.pending as u64 & LARGEST_COUNT) << 32
        | u64::from(state.phase) << 63
}

impl<'k> Machine<'k> {
    fn mbarrier_at(&mut self, spot: Spot) -> usize {
        if let Some(&index) = self.mbarriers.indices.get(&spot) {
            return index;
        }
        let object = self.add_object(
            format!("mbarrier {:#x}", spot.offset),
            spot.cta,
            ObjectKind::PhaseBarrier { count: None },
        );
        self.mbarriers.states.push(State { object, ..State::default() });
        self.mbarriers.indices.insert(spot, self.mbarriers.states.len() - 1);
        self.mbarriers.states.len() - 1
    }

    /// The running lanes, split by the values of two registers.
    fn by_operands(&self, at: At, [a, b]: [Reg; 2]) -> SmallVec<[Mask; 2]> {
        let registers = &self.warps[at.warp].registers;
        if registers.uniform(a).and(registers.uniform(b)).is_some() {
            return smallvec::smallvec![at.lanes];
        }
        partition(at.lanes, |lane| (registers.lane(a, lane), registers.lane(b, lane)))
            .map(|(_, lanes)| lanes)
            .collect()
    }

    pub(super) fn mbarrier(&mut self, at: At<'k>, strand: &mut Strand, op: &Mbarrier) -> Flow {
        let other = match op.action {
            MbarrierAction::Wait { phase, is_parity, may_time_out } => {
                return self.try_wait(at, strand, op, phase, is_parity, may_time_out);
            }
            MbarrierAction::Init { count } => count,
            MbarrierAction::Signal(signal) => signal.multicast.unwrap_or(Reg::ZERO),
            MbarrierAction::Invalidate => Reg::ZERO,
        };
        self.warps[at.warp].effects += 1;
        for at in
            self.by_operands(at, [op.address.base, other]).into_iter().map(|lanes| at.with(lanes))
        {
            let spot = self.spot(at, op.address);
            match op.action {
                MbarrierAction::Signal(signal) => {
                    self.multicast(at, spot, signal.multicast)
                        .for_each(|spot| self.signal(at, spot, op, &signal));
                }
                MbarrierAction::Init { count } => {
                    self.initialise(at, spot, op, Some(self.first(at, count) as u32))
                }
                _ => self.initialise(at, spot, op, None),
            }
        }
        Flow::Yield
    }

    /// The same offset in each CTA that `mask` names, or with no mask `spot` alone.
    pub(super) fn multicast(
        &self,
        at: At,
        spot: Spot,
        mask: Option<Reg>,
    ) -> impl Iterator<Item = Spot> + use<> {
        let ranks = mask.map_or(1 << spot.cta, |mask| {
            self.first(at, mask) as Mask & ((1 << self.ctas.len()) - 1)
        });
        ones(ranks).map(move |cta| Spot { cta, ..spot })
    }

    fn mbarrier_event(&mut self, at: At, index: usize, op: &Mbarrier, record: Record) -> Event {
        let mut event = self.event_on(at, self.mbarriers.states[index].object, record);
        // CUTLASS signals across a cluster with the default scope. That is enough where only
        // asynchronous operations cross between CTAs, since their completion has cluster scope.
        event.order = op.order;
        event.scope = if self.program.facts.has_remote_accesses { op.scope } else { Scope::Group };
        event
    }

    /// Starts a barrier afresh, or with no count ends its life.
    fn initialise(&mut self, at: At, spot: Spot, op: &Mbarrier, count: Option<u32>) {
        let index = self.mbarrier_at(spot);
        if count.is_some() {
            // The bytes may have held data that others still use, or lie past the end of memory.
            let manner = Manner { strength: Strength::Atomic(Scope::Group), ..Manner::WRITE };
            self.access_run(at, shared_memory(spot.cta), manner, spot.offset, 8);
            self.ctas[spot.cta].shared.forget(spot.offset.into(), 8, Taint::UNMODELLED);
        }
        let event = self.mbarrier_event(
            at,
            index,
            op,
            count.map_or(Record::Invalidate, |depth| Record::Init { value: 0, depth }),
        );
        self.record_in_order(at, &event);
        let state = &mut self.mbarriers.states[index];
        let expected = count.unwrap_or(0).into();
        let sleepers = std::mem::take(&mut state.sleepers);
        *state = State {
            object: state.object,
            is_live: count.is_some(),
            pending: expected,
            expected,
            sleepers,
            ..State::default()
        };
        self.wake_waiters(index);
    }

    /// Signals for each running lane in turn. Lanes that count towards one phase share an event.
    fn signal(&mut self, at: At, spot: Spot, op: &Mbarrier, signal: &Signal) {
        let index = self.mbarrier_at(spot);
        let mut left = at.lanes;
        while left != 0 {
            let state = &self.mbarriers.states[index];
            let registers = &mut self.warps[at.warp].registers;
            let mut lanes = 0;
            let mut count = 0;
            let mut bytes = 0;
            for lane in ones(left) {
                lanes |= 1 << lane;
                count += (registers.lane(signal.count, lane) & u64::from(u32::MAX))
                    .min(LARGEST_COUNT + 1) as u32;
                bytes += (registers.lane(signal.bytes, lane) & u64::from(u32::MAX))
                    .min(LARGEST_COUNT + 1) as i32;
                if count > 0 && i64::from(count) == state.pending {
                    break;
                }
            }
            left &= !lanes;
            if let Some(&token) = at.step.outputs.first() {
                registers.set_all(token, lanes, token_of(state), Doubt::NONE);
            }
            let bytes = if signal.completes { -bytes } else { bytes };
            let mut event = self.mbarrier_event(
                at.with(lanes),
                index,
                op,
                Record::Signal { count, bytes, leave: signal.leaves },
            );
            event.carries = signal.carries.map(queue_id);
            self.record_in_order(at, &event);
            let warp = &self.warps[at.warp];
            let state = &mut self.mbarriers.states[index];
            let due = signal
                .carries
                .map_or(0, |queue| warp.queues[queue as usize].idle_at)
                .max(warp.clock.now());
            state.expected -= if signal.leaves { count.into() } else { 0 };
            self.count(at, index, count, bytes.into(), due);
        }
    }

    /// The bytes that the barrier at `spot` still expects.
    pub(super) fn expected_bytes(&mut self, spot: Spot) -> i64 {
        let index = self.mbarrier_at(spot);
        self.mbarriers.states[index].bytes
    }

    /// Starts a copy that delivers `bytes` to the barrier at `spot`.
    pub(super) fn transfer(
        &mut self,
        at: At,
        spot: Spot,
        bytes: u32,
        write: Option<AccessId>,
        read: Option<AccessId>,
    ) {
        let index = self.mbarrier_at(spot);
        let event = self.event_on(
            at,
            self.mbarriers.states[index].object,
            Record::Transfer { bytes, write, read },
        );
        self.record_in_order(at, &event);
        self.warps[at.warp].effects += 1;
        self.count(
            at,
            index,
            0,
            -i64::from(bytes),
            self.warps[at.warp].clock.now() + latency::copy(bytes),
        );
    }

    fn count(&mut self, at: At, index: usize, arrivals: u32, bytes: i64, due: u64) {
        let site = self.site(at);
        self.time_signal(at, site, self.mbarriers.states[index].object, due);
        let state = &mut self.mbarriers.states[index];
        state.bytes += bytes;
        state.pending -= i64::from(arrivals);
        state.last_signal = state.last_signal.max(due);
        if state.is_live && state.pending <= 0 && state.bytes == 0 {
            // Arrivals past the count are undefined. They spill into later phases, as in the
            // analyzer.
            let phases = 1 - state.pending / state.expected.max(1);
            state.phase = state.phase.wrapping_add(phases as u32);
            state.pending += phases * state.expected;
            state.completed_at = state.last_signal + latency::BARRIER;
            self.wake_waiters(index);
        }
    }

    fn wake_waiters(&mut self, index: usize) {
        self.mbarriers.states[index].sleepers.drain(..).for_each(|warp| self.warps[warp].wake());
        self.wake_sleepers();
    }

    fn try_wait(
        &mut self,
        at: At<'k>,
        strand: &mut Strand,
        op: &Mbarrier,
        operand: Reg,
        is_parity: bool,
        may_time_out: bool,
    ) -> Flow {
        self.schedule_mattered |= !at.step.is_bare_retry;
        let must_fail = may_time_out
            && !at.step.is_bare_retry
            && self.scheduler.first_try_fails()
            && !self.has_polled(at);
        let mut failures: SmallVec<[Event; 1]> = SmallVec::new();
        let mut signature = 0;
        for at in
            self.by_operands(at, [op.address.base, operand]).into_iter().map(|lanes| at.with(lanes))
        {
            let spot = self.spot(at, op.address);
            let wanted = self.first(at, operand) as u32;
            let index = self.mbarrier_at(spot);
            let phase =
                if is_parity { Phase::Parity(wanted & 1 == 1) } else { Phase::Token(wanted) };
            let origin = self.origin(at, [op.address.base, operand]);
            let event = self.mbarrier_event(at, index, op, Record::WaitPhase { phase, origin });
            let state = &mut self.mbarriers.states[index];
            let passes = state.is_live && (state.phase ^ wanted) & 1 == 1 && !must_fail;
            self.warps[at.warp].registers.set_all(
                at.step.outputs[0],
                at.lanes,
                passes.into(),
                Doubt::NONE,
            );
            if passes {
                let object = state.object;
                let cycle = state.completed_at;
                self.record_in_order(at, &event);
                self.spend(at.warp, event.site, Activity::Wait(object), cycle);
                self.warps[at.warp].effects += 1;
                continue;
            }
            if !state.sleepers.contains(&at.warp) {
                state.sleepers.push(at.warp);
            }
            signature = trace_sim::mix(signature, (index as u64) << 32 | u64::from(wanted));
            failures.push(event);
        }
        let has_passed = self.warps[at.warp].registers.truth(at.step.outputs[0]) & at.lanes != 0;
        if has_passed {
            self.forget_poll(at);
            return Flow::Yield;
        }
        self.poll_failed(at, strand, signature, Subject::Phases(failures))
    }

    /// The newest load of shared memory behind either register.
    fn origin(&self, at: At, registers: [Reg; 2]) -> Option<Origin> {
        let warp = &self.warps[at.warp];
        let newest = registers.into_iter().map(|register| warp.registers.origin(register)).max()?;
        warp.origins.get((newest as usize).checked_sub(1)?).copied()
    }
}
