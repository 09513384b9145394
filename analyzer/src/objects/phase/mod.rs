//! Phase barriers (mbarriers).
//!
//! A wait knows only a parity, so it means phase g only from the end of g to the end of g + 1.
//! Three tests on one replay show whether any schedule could pair waits and phases differently:
//!
//! 1. Early arrival: what counts towards phase g must follow the end of g - 1.
//! 2. Stale wait: a wait for g must follow the end of g - 1, or g - 2 can satisfy it.
//! 3. Lapped wait: the end of g + 1 must follow the return of each wait for g.
//!
//! If all pass, then by induction on g every schedule puts the same arrivals into phase g, and each
//! wait for g falls between the ends of g - 1 and g + 1, where only the end of g lets it return.
//! The barrier itself is the mbarrier of the PTX ISA manual.

mod state;
mod wording;

use std::hash::Hash;

use trace_formats::{AgentId, Event, ObjectId, Op, Scope};

pub use self::state::{State, is_odd};
use self::wording::PhaseWording;
use super::{Context, Latest, Obstacle, Operation, Readiness, Rules};
use crate::clocks::{ComponentKind, HappensBefore, Published};
use crate::draft::Point;
use crate::races::PhaseComponents;
use crate::replay::ControlState;

/// How a replay reads the scopes of operations on phase barriers.
#[derive(Clone, Copy, Debug)]
pub struct PhaseScopes {
    are_widened: bool,
    /// Some operation has had the scope of its domain.
    pub is_any_narrow: bool,
}

impl PhaseScopes {
    pub fn new(are_widened: bool) -> Self {
        Self { are_widened, is_any_narrow: false }
    }
}

/// One phase, open or ended.
#[derive(Debug, Default)]
struct PhaseRecord {
    published: Published,
    arrivals: Latest,
    /// For each of them, the first operation of its instruction.
    beginnings: Latest,
    /// An arrival that takes effect after it is issued, so that issuing it does not end the phase.
    delayed: Option<Point>,
    /// The value of the barrier's components at its end.
    epoch: u32,
}

pub struct PhaseBarrier {
    id: ObjectId,
    state: State,
    components: Option<PhaseComponents>,
    /// The open phase, the last one that ended, and the one before.
    phases: [PhaseRecord; 3],
    /// Phases ended over all initialisations.
    ended: u32,
    /// The waits that have returned for the last phase that ended.
    observers: Latest,
    /// The initialisations that every use must follow. Several threads may make the same one.
    inits: Latest,
    users: Latest,
    suppliers: Latest,
    last_arrival: Option<Point>,
}

impl PhaseBarrier {
    pub fn new(id: ObjectId, state: State) -> Self {
        Self {
            id,
            state,
            components: None,
            phases: Default::default(),
            ended: 0,
            observers: Latest::default(),
            inits: Latest::default(),
            users: Latest::default(),
            suppliers: Latest::default(),
            last_arrival: None,
        }
    }

    fn wording<'r, 'a>(&'r self, context: &'r mut Context<'a>) -> PhaseWording<'r, 'a> {
        PhaseWording { id: self.id, state: &self.state, context }
    }

    fn components(&mut self, clocks: &mut HappensBefore) -> PhaseComponents {
        let add = || PhaseComponents {
            ended: clocks.add_component(ComponentKind::Execution),
            visible: clocks.add_component(ComponentKind::Writes),
        };
        *self.components.get_or_insert_with(add)
    }

    /// An arrival of `record` that `agent` may be ahead of, if it may be ahead of the round's end.
    #[inline]
    fn unfinished(
        &self,
        record: &PhaseRecord,
        agent: AgentId,
        clocks: &HappensBefore,
    ) -> Option<Point> {
        if clocks.executed(agent, self.components?.ended) >= record.epoch {
            return None;
        }
        record.arrivals.first_unordered(clocks.progress(agent)).or(record.delayed)
    }

    fn restart(&mut self, operation: &Operation, context: &mut Context) {
        let Operation { point, event, .. } = *operation;
        if let Some(user) = self.users.first_unordered(context.clocks.progress(point.agent)) {
            self.wording(context).restart_races_use(operation, user);
        }
        if let Some(last) = self.last_arrival.filter(|_| self.state.is_half_done()) {
            self.wording(context).half_done(last, Some(point));
        }
        let is_used = !self.users.0.is_empty();
        if let Op::Init { depth, .. } = event.op {
            if depth == 0 {
                self.wording(context).count_of_zero(point);
            } else if self.state.live && is_used {
                self.wording(context).init_while_live(point);
            }
            // Initialisations with no use between them are one, made by several threads.
            if is_used || !self.state.live {
                self.inits.0.clear();
            }
            self.inits.note(point);
            self.users.0.clear();
        }
        self.state.step(&event.op);
        self.phases = Default::default();
        self.observers.0.clear();
        self.last_arrival = None;
    }

    fn arrive(&mut self, operation: &Operation, context: &mut Context) -> bool {
        let Operation { point, event, .. } = operation;
        let components = self.components(&mut context.clocks);
        if let Some(late) = self.unfinished(&self.phases[1], point.agent, &context.clocks) {
            let last = &self.phases[1];
            // The agent follows a part of each instruction that the last phase was waiting for.
            let needs_trailing_lane = last.delayed.is_none()
                && last.beginnings.first_unordered(context.clocks.progress(point.agent)).is_none();
            if needs_trailing_lane {
                self.wording(context).trailing_arrival(*point, late);
            } else {
                self.wording(context).early_arrival(*point, late);
            }
        }
        if let Op::Signal { count, .. } = event.op
            && self.state.live
            && i64::from(count) > self.state.pending.max(0)
        {
            self.wording(context).too_many_arrivals(operation);
        }
        if let Op::Transfer { bytes, .. } = event.op
            && self.state.is_overrun_by(bytes)
        {
            self.wording(context).too_many_bytes(*point, bytes, self.last_arrival);
        }
        let record = &mut self.phases[0];
        if let Op::Transfer { write, read, .. } = event.op {
            let is_checked = !context.conclusions.is_muted;
            for id in read.into_iter().chain(write).filter(|_| is_checked) {
                if let Err(cause) = context.races.transfer(
                    &mut context.clocks,
                    point.agent,
                    id,
                    components,
                    self.ended + 1,
                ) {
                    context.conclusions.give_up(context.names, point.agent, cause);
                }
            }
            context.clocks.release_execution(point.agent, &mut record.published.common);
        } else {
            context.clocks.release(point.agent, event, &mut record.published);
        }
        if event.carries.is_some() || matches!(event.op, Op::Transfer { .. }) {
            record.delayed = Some(*point);
        }
        record.arrivals.note(*point);
        let state = context.clocks.state_mut(point.agent);
        let position = state.begin_arrival(point.site, event.lanes, point.position);
        record.beginnings.note(Point { position, ..*point });
        self.suppliers.note(*point);
        self.last_arrival = Some(*point);

        let before = self.state.completed;
        self.state.step(&event.op);
        let has_ended = self.state.completed != before;
        if has_ended {
            self.end_phase(components, *point, context);
        }
        has_ended
    }

    fn end_phase(&mut self, components: PhaseComponents, last: Point, context: &mut Context) {
        self.ended += 1;
        self.phases.rotate_right(1);
        let [next, ended, _] = &mut self.phases;
        next.published.clear();
        next.arrivals.0.clear();
        next.beginnings.0.clear();
        next.delayed = None;
        ended.epoch = self.ended;
        ended.published.common.widen(&context.clocks.layout);
        ended.published.common.raise(components.ended, self.ended);
        ended.published.common.raise(components.visible, self.ended);

        let progress = context.clocks.progress_in(&self.phases[1].published.common);
        if let Some(wait) = self.observers.first_unordered(progress) {
            self.wording(context).lapped_wait(wait, last, progress);
        }
        self.observers.0.clear();
    }

    fn wait(&mut self, operation: &Operation, context: &mut Context) {
        let Operation { point, event, .. } = operation;
        let mut record = &self.phases[1];
        if !self.state.live {
            return;
        } else if !self.state.allows(&event.op) {
            // The wait did return, so it saw the phase before the last.
            let last = record.arrivals.0.last().copied().unwrap_or(*point);
            let progress = context.clocks.progress_in(&record.published.common);
            self.wording(context).lapped_wait(*point, last, progress);
            record = &self.phases[2];
        } else if let Some(late) = self.unfinished(&self.phases[2], point.agent, &context.clocks) {
            self.wording(context).stale_wait(*point, late);
        }
        context.clocks.acquire(point.agent, event, &record.published);
        self.observers.note(*point);
    }
}

impl Rules for PhaseBarrier {
    fn readiness(&self, _: AgentId, event: &Event) -> Readiness {
        match event.op {
            Op::Init { .. } | Op::Invalidate => Readiness::Ready,
            _ if !self.state.live => Readiness::Premature,
            _ if self.state.allows(&event.op) => Readiness::Ready,
            _ if self.state.completed > 0 => Readiness::Premature,
            _ => Readiness::Blocked,
        }
    }

    fn apply(&mut self, operation: &Operation, context: &mut Context) -> bool {
        let Operation { point, event, .. } = operation;
        if event.scope == Scope::Domain {
            context.phase_scopes.is_any_narrow = true;
            if context.phase_scopes.are_widened {
                let mut widened = *operation;
                widened.event.scope = Scope::Group;
                return self.apply(&widened, context);
            }
        }
        if matches!(event.op, Op::Init { .. } | Op::Invalidate) {
            self.restart(operation, context);
            return true;
        }
        if !self.state.live {
            self.wording(context).not_initialised(operation);
        } else if let Some(init) = self.inits.first_unordered(context.clocks.progress(point.agent))
        {
            self.wording(context).use_races_init(*point, init);
        }
        self.users.note(*point);
        if matches!(event.op, Op::WaitPhase { .. }) {
            context.origins.note(context.names, operation);
            self.wait(operation, context);
            return false;
        }
        self.arrive(operation, context)
    }

    fn control_state(&self, control: &mut ControlState) {
        let completed = self.state.completed;
        (State { completed: completed % 2, ..self.state }, completed == 0).hash(control);
    }

    fn generation(&self) -> u32 {
        self.state.completed
    }

    fn obstacle(&self, wait: &Operation, context: &mut Context) -> Option<Obstacle> {
        context.origins.note(context.names, wait);
        if !self.state.live {
            self.wording(context).not_initialised(wait);
        }
        let mut suppliers = self.suppliers.agents();
        if self.state.bytes == 0 && suppliers.len() > self.phases[0].arrivals.0.len() {
            suppliers.retain(|agent| !self.phases[0].arrivals.agents().contains(agent));
        }
        let overtaker = self.phases[1].arrivals.0.last().filter(|_| {
            self.unfinished(&self.phases[1], wait.point.agent, &context.clocks).is_some()
        });
        (!self.state.allows(&wait.event.op)).then(|| Obstacle {
            suppliers,
            ..self.wording(context).obstacle(wait, overtaker.copied())
        })
    }

    fn finish(&mut self, whole: bool, context: &mut Context) {
        if let Some(last) = self.last_arrival.filter(|_| whole && self.state.is_half_done()) {
            self.wording(context).half_done(last, None);
        }
    }
}
