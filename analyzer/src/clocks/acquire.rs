//! What a wait learns: the half of an edge of happens-before that ends at an agent.

use trace_formats::{AgentId, Event, Lanes, Order, Scope};

use super::{Clock, ComponentKind, HappensBefore, Published};

/// All of an event that decides what it acquires.
#[derive(Clone, Copy, Debug)]
pub struct AcquireMode {
    lanes: Lanes,
    order: Order,
    scope: Scope,
}

impl From<&Event> for AcquireMode {
    #[inline]
    fn from(event: &Event) -> Self {
        Self { lanes: event.lanes, order: event.order, scope: event.scope }
    }
}

impl HappensBefore {
    /// Gives the event's lanes what it acquires from `from`, and the whole agent what has executed.
    #[inline(always)]
    pub fn acquire(&mut self, agent: AgentId, event: impl Into<AcquireMode>, from: &Published) {
        let event = event.into();
        let state = &mut self.states[agent.index()];
        if state.acts_as_one(event.lanes) && event.order.acquires() {
            from.give(&self.layout, &mut state.classes[0].knows, state.place.domain, event.scope);
        } else {
            self.acquire_by_class(agent, event, from);
        }
    }

    #[inline(never)]
    fn acquire_by_class(&mut self, agent: AgentId, event: AcquireMode, from: &Published) {
        let lanes = self.select(agent, event.lanes);
        let state = &mut self.states[agent.index()];
        for class in &mut state.classes {
            let acts = class.lanes & lanes != 0;
            if acts && event.order.acquires() {
                from.give(&self.layout, &mut class.knows, state.place.domain, event.scope);
                continue;
            }
            class
                .knows
                .join_kinds(&self.layout, &from.common, |kind| kind == ComponentKind::Execution);
            if acts {
                class.unacquired.merge(&self.layout, from);
            }
        }
    }

    /// Gives `lanes` all of `clock`, and the whole agent what has executed.
    #[inline]
    pub fn learn(&mut self, agent: AgentId, lanes: Lanes, clock: &Clock) {
        let lanes = self.select(agent, lanes);
        for class in &mut self.states[agent.index()].classes {
            if class.lanes & lanes != 0 {
                class.knows.join(&self.layout, clock);
            } else {
                class
                    .knows
                    .join_kinds(&self.layout, clock, |kind| kind == ComponentKind::Execution);
            }
        }
    }

    /// Gives the event's lanes what it acquires from `clock`, ignoring its scope.
    #[inline(always)]
    pub fn learn_as(&mut self, agent: AgentId, event: &Event, clock: &Clock) {
        let state = &mut self.states[agent.index()];
        if state.acts_as_one(event.lanes) && event.order.acquires() {
            state.classes[0].knows.join(&self.layout, clock);
        } else {
            self.learn_by_class(agent, event, clock);
        }
    }

    #[inline(never)]
    fn learn_by_class(&mut self, agent: AgentId, event: &Event, clock: &Clock) {
        if event.order.acquires() {
            return self.learn(agent, event.lanes, clock);
        }
        let mut published = Published::default();
        published.common.clone_from(clock);
        self.acquire(agent, event, &published);
    }
}
