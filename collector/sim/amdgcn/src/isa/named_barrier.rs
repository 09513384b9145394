//! The named barriers and the cluster barrier of gfx1250, from sections 5.6.2 to 5.6.6 of the CDNA5
//! guide.
//!
//! Each counts signals, and its end sets a bit that a wait consumes. In the trace it is a phase
//! barrier, so the analyzer finds a signal that may count for the wrong round, and a wait that a
//! second round may overtake.

use trace_formats::{Activity, Event, Object, ObjectId, ObjectKind, Op as EventOp, Phase};

use super::next::{Executed, Next, Stop};
use super::operands::{Implicit, Operands, Type};
use crate::arch::registers::{Input, SCC};
use crate::state::barrier::CountingBarrier;
use crate::state::value::Scalar64;
use crate::state::wave::{Status, Wave};
use crate::state::workgroup::Workgroup;

const CLUSTER: i16 = -3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Verb {
    Init,
    Join,
    Signal { tells_first: bool },
    Leave,
    Wait,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NamedBarrierOp {
    verb: Verb,
    /// Its id in bits 4:0, and a member count in bits 22:16. `None` is the cluster's.
    operand: Option<Input>,
}

pub fn decode(name: &str, operands: &Operands) -> Option<NamedBarrierOp> {
    let verb = match name {
        "barrier_init" => Verb::Init,
        "barrier_join" => Verb::Join,
        "barrier_signal" => Verb::Signal { tells_first: false },
        "barrier_signal_isfirst" => Verb::Signal { tells_first: true },
        "barrier_leave" => Verb::Leave,
        "barrier_wait" => Verb::Wait,
        _ => return None,
    };
    let operand = match operands.integer(0).map(|id| id as i16) {
        _ if verb == Verb::Leave => Some(Input::Constant(0)),
        Some(CLUSTER) if matches!(verb, Verb::Signal { .. } | Verb::Wait) => None,
        // The others are the trap handler's.
        Some(..0) => return None,
        _ => Some(operands.uniform(0, Type::WORD)?),
    };
    operands.target.features.is_cdna5.then_some(NamedBarrierOp { verb, operand })
}

fn add_object(group: &mut Workgroup, id: usize, count: Option<u32>) -> ObjectId {
    let name = format!("named barrier {id}{}", group.member_suffix());
    group.tracer.recorder.writer.add_object(Object::new(name, ObjectKind::PhaseBarrier { count }))
}

impl NamedBarrierOp {
    pub fn note_implicit(self, implicit: &mut Implicit) {
        if matches!(self.verb, Verb::Leave | Verb::Signal { tells_first: true }) {
            implicit.write_scalar(SCC);
        }
    }

    pub fn is_of_cluster(self) -> bool {
        self.operand.is_none()
    }

    pub fn execute(self, wave: &mut Wave, group: &mut Workgroup) -> Executed {
        super::barrier::begin(wave, group)?;
        let operand = wave.registers.word(self.operand.unwrap_or(Input::Constant(0)), 0);
        if operand.unknown & 0x7f_001f != 0 {
            return Err(Stop::Unknown("the barrier", operand.taint));
        }
        let count = operand.bits >> 16 & 0x7f;
        let id = match self.verb {
            Verb::Leave => wave.membership.joined,
            Verb::Wait if operand.bits != 0 => wave.membership.joined,
            _ => operand.bits as usize & 31,
        };
        // Id 0, one that is not allocated, and the cluster's barrier outside a cluster do nothing.
        let exists = match self.operand {
            Some(_) => (1..=group.named_barriers.len()).contains(&id),
            None => group.cluster_barrier.open.is_some(),
        };
        group.schedule_mattered |= exists;
        match self.verb {
            Verb::Join => {
                wave.membership.joined = if exists { id } else { 0 };
                wave.membership.named_rounds =
                    if exists { group.named_barriers[id - 1].rounds } else { 0 };
            }
            _ if !exists => {}
            Verb::Init => initialise(wave, group, id, count),
            Verb::Wait => {
                wave.status = Status::AtNamedBarrier;
                return Ok(Next::Yield);
            }
            Verb::Signal { .. } | Verb::Leave => self.signal(wave, group, id, count)?,
        }
        Ok(Next::Continue)
    }

    fn signal(
        self,
        wave: &mut Wave,
        group: &mut Workgroup,
        id: usize,
        count: u32,
    ) -> Result<(), Stop> {
        if self.operand.is_some() && count != 0 && count != group.named_barriers[id - 1].members {
            if group.named_barriers[id - 1].signals > 0 {
                return Err(Stop::Because(
                    "a change of a barrier's member count within a round is not modelled",
                ));
            }
            let object = add_object(group, id, Some(count));
            group.named_barriers[id - 1].start(object, count);
        }
        let barrier = if self.is_of_cluster() {
            &mut group.cluster_barrier
        } else {
            &mut group.named_barriers[id - 1]
        };
        let round =
            barrier.open.ok_or(Stop::Because("this named barrier has no member count yet"))?;
        let is_first = barrier.signals == 0;
        let leave = self.verb == Verb::Leave;
        barrier.signal(leave, wave.clock.now());
        match self.verb {
            Verb::Signal { tells_first: true } => {
                wave.registers.set_scc(Scalar64::known(is_first.into()))
            }
            Verb::Leave => {
                wave.registers.set_scc(Scalar64::known((barrier.members == 0).into()));
                wave.membership.joined = 0;
            }
            _ => {}
        }
        record(wave, group, round.object, EventOp::Signal { count: 1, bytes: 0, leave });
        group.tracer.stall(wave, Activity::Signal(round.object), Some(0));
        Ok(())
    }

    /// The barrier that a wave waits at, and the rounds of it that the wave has seen.
    fn awaited<'w>(self, wave: &'w mut Wave, group: &Workgroup) -> (CountingBarrier, &'w mut u64) {
        let membership = &mut wave.membership;
        match self.operand {
            Some(_) => (group.named_barriers[membership.joined - 1], &mut membership.named_rounds),
            None => (group.cluster_barrier, &mut membership.cluster_rounds),
        }
    }

    /// Lets a waiting wave go on if its bit is set.
    pub fn release(self, wave: &mut Wave, group: &mut Workgroup) {
        let (barrier, seen) = self.awaited(wave, group);
        if std::mem::replace(seen, barrier.rounds) == barrier.rounds {
            return;
        }
        let round = barrier.ended;
        record(
            wave,
            group,
            round.object,
            EventOp::WaitPhase { phase: Phase::Parity(round.is_odd), origin: None },
        );
        group.tracer.stall(wave, Activity::Wait(round.object), Some(round.cycle));
        wave.status = Status::Running;
        group.dry_run.iter_mut().for_each(|dry_run| dry_run.publish());
    }

    /// Records that the wait which `wave` is in never ends.
    pub fn record_endless_wait(self, wave: &mut Wave, group: &mut Workgroup) {
        let (object, is_odd) = match self.awaited(wave, group).0.open {
            Some(round) => (round.object, round.is_odd),
            None => (add_object(group, wave.membership.joined, None), false),
        };
        let wait = EventOp::WaitPhase { phase: Phase::Parity(is_odd), origin: None };
        let mut event = Event::on(object, group.tracer.site(wave.here()), wait);
        event.returned = false;
        group.tracer.event(wave.agent, &event);
        group.tracer.stall(wave, Activity::Wait(object), None);
    }
}

/// One that has been used starts afresh as another object, since it needs no invalidation.
fn initialise(wave: &mut Wave, group: &mut Workgroup, id: usize, members: u32) {
    let barrier = group.named_barriers[id - 1];
    let unused = barrier.open.filter(|_| !barrier.is_used).map(|round| round.object);
    let object = unused.unwrap_or_else(|| add_object(group, id, None));
    group.named_barriers[id - 1].start(object, members);
    record(wave, group, object, EventOp::Init { value: 0, depth: members });
}

fn record(wave: &Wave, group: &mut Workgroup, object: ObjectId, op: EventOp) {
    let event = Event::on(object, group.tracer.site(wave.here()), op);
    group.tracer.event_in_order(wave.agent, &event);
}
