//! Phase barriers (mbarriers).
//!
//! A wait knows only a parity, so it means phase g only from the end of g to the end of g + 1.
//! Three tests on one replay show whether any schedule could pair waits and phases differently:
//!
//! 1. Early arrival: what counts towards phase g must follow the end of g - 1.
//! 2. Stale wait: a wait for g must follow the end of g - 1, or g - 2 can satisfy it.
//! 3. Lapped wait: the end of g + 1 must follow the return of each wait for g.

mod state;
mod wording;

use trace_formats::{AgentId, Event, ObjectId, Op};

pub use self::state::{State, is_odd};
use self::wording::Story;
use super::{Context, Latest, Obstacle, Operation, Readiness, Rules};
use crate::draft::Place;
use crate::order::{Facet, Order, Published};
use crate::races::PhaseComponents;

/// One phase, open or ended.
#[derive(Debug, Default)]
struct Round {
    published: Published,
    arrivals: Latest,
    /// An arrival that takes effect after it is issued, so that issuing it does not end the phase.
    delayed: Option<Place>,
    /// The value of the barrier's components at its end.
    stamp: u32,
}

pub struct PhaseBarrier {
    id: ObjectId,
    state: State,
    components: Option<PhaseComponents>,
    /// The open phase, the last one that ended, and the one before.
    rounds: [Round; 3],
    /// Phases ended over all initialisations.
    ended: u32,
    /// The waits that have returned for the last phase that ended.
    observers: Latest,
    /// The initialisations that every use must follow. Several threads may make the same one.
    inits: Latest,
    users: Latest,
    suppliers: Latest,
    last_arrival: Option<Place>,
}

impl PhaseBarrier {
    pub fn new(id: ObjectId, state: State) -> Self {
        Self {
            id,
            state,
            components: None,
            rounds: Default::default(),
            ended: 0,
            observers: Latest::default(),
            inits: Latest::default(),
            users: Latest::default(),
            suppliers: Latest::default(),
            last_arrival: None,
        }
    }

    fn story<'r, 'a>(&'r self, context: &'r mut Context<'a>) -> Story<'r, 'a> {
        Story { id: self.id, state: &self.state, context }
    }

    fn components(&mut self, order: &mut Order) -> PhaseComponents {
        let add = || PhaseComponents {
            ended: order.add_component(Facet::Execution),
            visible: order.add_component(Facet::Writes),
        };
        *self.components.get_or_insert_with(add)
    }

    /// An arrival of `round` that `agent` may be ahead of, if it may be ahead of the round's end.
    #[inline]
    fn unfinished(&self, round: &Round, agent: AgentId, order: &Order) -> Option<Place> {
        if order.executed(agent, self.components?.ended) >= round.stamp {
            return None;
        }
        round.arrivals.first_unordered(order.progress(agent)).or(round.delayed)
    }

    fn restart(&mut self, operation: &Operation, context: &mut Context) {
        let Operation { place, event, .. } = *operation;
        if let Some(user) = self.users.first_unordered(context.order.progress(place.agent)) {
            self.story(context).restart_races_use(operation, user);
        }
        if let Some(last) = self.last_arrival.filter(|_| self.state.is_half_done()) {
            self.story(context).half_done(last, Some(place));
        }
        let is_used = !self.users.0.is_empty();
        if let Op::Init { depth, .. } = event.op {
            if depth == 0 {
                self.story(context).count_of_zero(place);
            } else if self.state.live && is_used {
                self.story(context).init_while_live(place);
            }
            if is_used || !self.state.live {
                self.inits.0.clear();
            }
            self.inits.note(place);
            self.users.0.clear();
        }
        self.state.step(&event.op);
        self.rounds = Default::default();
        self.observers.0.clear();
        self.last_arrival = None;
    }

    fn arrive(&mut self, operation: &Operation, context: &mut Context) -> bool {
        let Operation { place, event, .. } = operation;
        let components = self.components(&mut context.order);
        if let Some(late) = self.unfinished(&self.rounds[1], place.agent, &context.order) {
            self.story(context).early_arrival(*place, late);
        }
        if matches!(event.op, Op::Signal { count, .. } if i64::from(count) > self.state.pending.max(0))
            && self.state.live
        {
            self.story(context).too_many_arrivals(operation);
        }
        if let Op::Transfer { bytes, .. } = event.op
            && self.state.is_overrun_by(bytes)
        {
            self.story(context).too_many_bytes(*place, bytes, self.last_arrival);
        }
        let round = &mut self.rounds[0];
        if let Op::Transfer { write, read, .. } = event.op {
            for id in read.into_iter().chain(write) {
                if let Err(fault) = context.races.transfer(
                    &mut context.order,
                    place.agent,
                    id,
                    components,
                    self.ended + 1,
                ) {
                    context.verdicts.give_up(context.names, place.agent, fault);
                }
            }
            context.order.release_execution(place.agent, &mut round.published.common);
        } else {
            context.order.release(place.agent, event, &mut round.published);
        }
        if event.carries.is_some() || matches!(event.op, Op::Transfer { .. }) {
            round.delayed = Some(*place);
        }
        round.arrivals.note(*place);
        self.suppliers.note(*place);
        self.last_arrival = Some(*place);

        let before = self.state.completed;
        self.state.step(&event.op);
        let has_ended = self.state.completed != before;
        if has_ended {
            self.end_round(components, *place, context);
        }
        has_ended
    }

    fn end_round(&mut self, components: PhaseComponents, last: Place, context: &mut Context) {
        self.ended += 1;
        self.rounds.rotate_right(1);
        let [next, ended, _] = &mut self.rounds;
        next.published.clear();
        next.arrivals.0.clear();
        next.delayed = None;
        ended.stamp = self.ended;
        ended.published.common.widen(&context.order.layout);
        ended.published.common.raise(components.ended, self.ended);
        ended.published.common.raise(components.visible, self.ended);

        let progress = context.order.progress_in(&self.rounds[1].published.common);
        if let Some(wait) = self.observers.first_unordered(progress) {
            self.story(context).lapped_wait(wait, last, progress);
        }
        self.observers.0.clear();
    }

    fn wait(&mut self, operation: &Operation, context: &mut Context) {
        let Operation { place, event, .. } = operation;
        let mut round = &self.rounds[1];
        if !self.state.live {
            return;
        } else if !self.state.allows(&event.op) {
            // The wait did return, so it saw the phase before the last.
            let last = round.arrivals.0.last().copied().unwrap_or(*place);
            let progress = context.order.progress_in(&round.published.common);
            self.story(context).lapped_wait(*place, last, progress);
            round = &self.rounds[2];
        } else if let Some(late) = self.unfinished(&self.rounds[2], place.agent, &context.order) {
            self.story(context).stale_wait(*place, late);
        }
        context.order.acquire(place.agent, event, &round.published);
        self.observers.note(*place);
    }
}

impl Rules for PhaseBarrier {
    fn readiness(&self, _: AgentId, event: &Event) -> Readiness {
        match event.op {
            Op::Init { .. } | Op::Invalidate => Readiness::Ready,
            _ if !self.state.live => Readiness::Reluctant,
            _ if self.state.allows(&event.op) => Readiness::Ready,
            _ if self.state.completed > 0 => Readiness::Reluctant,
            _ => Readiness::Blocked,
        }
    }

    fn apply(&mut self, operation: &Operation, context: &mut Context) -> bool {
        let Operation { place, event, .. } = operation;
        if matches!(event.op, Op::Init { .. } | Op::Invalidate) {
            self.restart(operation, context);
            return true;
        }
        if !self.state.live {
            self.story(context).not_initialised(operation);
        } else if let Some(init) = self.inits.first_unordered(context.order.progress(place.agent)) {
            self.story(context).use_races_init(*place, init);
        }
        self.users.note(*place);
        if matches!(event.op, Op::WaitPhase { .. }) {
            context.origins.note(context.names, operation);
            self.wait(operation, context);
            return false;
        }
        self.arrive(operation, context)
    }

    fn obstacle(&self, wait: &Operation, context: &mut Context) -> Option<Obstacle> {
        context.origins.note(context.names, wait);
        if !self.state.live {
            self.story(context).not_initialised(wait);
        }
        let mut suppliers = self.suppliers.agents();
        if self.state.bytes == 0 && suppliers.len() > self.rounds[0].arrivals.0.len() {
            suppliers.retain(|agent| !self.rounds[0].arrivals.agents().contains(agent));
        }
        let lapper = self.rounds[1].arrivals.0.last().filter(|_| {
            self.unfinished(&self.rounds[1], wait.place.agent, &context.order).is_some()
        });
        (!self.state.allows(&wait.event.op))
            .then(|| Obstacle { suppliers, ..self.story(context).obstacle(wait, lapper.copied()) })
    }

    fn finish(&mut self, whole: bool, context: &mut Context) {
        if let Some(last) = self.last_arrival.filter(|_| whole && self.state.is_half_done()) {
            self.story(context).half_done(last, None);
        }
    }
}
