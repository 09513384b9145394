//! What a signal publishes: the half of an edge of happens-before that starts at an agent.

use trace_formats::{AgentId, Event, Lanes, Promise};

use super::{Clock, ComponentKind, HappensBefore, IssueCounter, Published};

impl HappensBefore {
    /// Adds to `out` all that `lanes` know and have completed.
    #[inline]
    pub fn snapshot(&mut self, agent: AgentId, lanes: Lanes, out: &mut Clock) {
        let lanes = self.select(agent, lanes);
        let state = self.state(agent);
        state.classes_in(lanes).for_each(|class| state.publish(&self.layout, class, out));
    }

    /// Adds to `out` what the event publishes, ignoring its scope.
    #[inline(always)]
    pub fn release_clock(&mut self, agent: AgentId, event: &Event, out: &mut Clock) {
        let state = &self.states[agent.index()];
        if state.acts_as_one(event.lanes)
            && event.order.releases()
            && event.carries.is_none()
            && event.promise == Promise::All
        {
            state.publish(&self.layout, 0, out);
        } else {
            self.release_clock_by_class(agent, event, out);
        }
    }

    #[inline(never)]
    fn release_clock_by_class(&mut self, agent: AgentId, event: &Event, out: &mut Clock) {
        if event.order.releases() && self.promise(event) == Promise::Nothing {
            let lanes = self.select(agent, event.lanes);
            let state = self.state(agent);
            state.classes_in(lanes).for_each(|class| state.pass_on(&self.layout, class, out));
        } else if event.order.releases() {
            self.snapshot(agent, event.lanes, out);
        }
        // A relaxed signal publishes no memory, and nor does one by no lane. Both have executed.
        if !event.order.releases() || out.is_empty() {
            self.release_execution(agent, out);
        }
        self.release_carried(agent, event, out);
    }

    #[inline]
    pub(super) fn release_carried(&mut self, agent: AgentId, event: &Event, out: &mut Clock) {
        if let Some(queue) = event.carries {
            let lanes = self.select(agent, event.lanes);
            let state = &mut self.states[agent.index()];
            let counter = IssueCounter::of(Some(queue));
            if !state.carried.contains(&counter) {
                state.carried.push(counter);
            }
            state
                .classes_in(lanes)
                .for_each(|class| state.publish_issued(&self.layout, class, queue, out));
        }
    }

    /// Adds to `out` what the event publishes of memory, and nothing of what has executed.
    #[inline]
    pub fn release_memory(&mut self, agent: AgentId, event: &Event, out: &mut Clock) {
        let mut clock = std::mem::take(&mut self.scratch);
        clock.clear();
        self.release_clock(agent, event, &mut clock);
        out.join_kinds(&self.layout, &clock, |kind| kind != ComponentKind::Execution);
        self.scratch = clock;
    }

    /// Adds to `out` what has executed before the agent's next operation, and no memory.
    pub fn release_execution(&self, agent: AgentId, out: &mut Clock) {
        out.join_kinds(&self.layout, &self.state(agent).classes[0].knows, |kind| {
            kind == ComponentKind::Execution
        });
    }

    /// Adds to `out` what the event publishes.
    #[inline(always)]
    pub fn release(&mut self, agent: AgentId, event: &Event, out: &mut Published) {
        if !self.several_domains && event.order.releases() {
            self.release_clock(agent, event, &mut out.common);
        } else {
            self.release_in_part(agent, event, out);
        }
    }

    #[inline(never)]
    fn release_in_part(&mut self, agent: AgentId, event: &Event, out: &mut Published) {
        if self.several_domains {
            let mut clock = std::mem::take(&mut self.scratch);
            clock.clear();
            self.release_clock(agent, event, &mut clock);
            out.add(&self.layout, &clock, self.state(agent).place.domain, event.scope);
            // The hardware signals the end of a queue's work itself, so no scope limits it.
            self.release_carried(agent, event, &mut out.common);
            self.scratch = clock;
        } else {
            self.release_clock(agent, event, &mut out.common);
        }
        // A relaxed signal publishes what the releasing fences before it would have.
        if !event.order.releases() {
            let state = self.state(agent);
            for class in state.classes_in(state.acting(event.lanes)) {
                for (clock, scope) in &state.classes[class].released {
                    out.add(&self.layout, clock, state.place.domain, *scope);
                }
            }
        }
    }
}
