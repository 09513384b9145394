//! Fences. One for memory completes the relaxed waits before it, and gives the relaxed signals
//! after it something to publish. One for the proxy marks what an asynchronous access may follow.

use trace_formats::{AgentId, Event, Promise};

use super::agent::CategoryComponents;
use super::{AgentState, Clock, HappensBefore, Level, Stage};
use crate::draft::Point;

impl HappensBefore {
    pub fn fence(&mut self, point: Point, event: &Event) {
        let agent = point.agent;
        let level = Level::from(event.scope);
        // Such a fence acts on the caches, and so for every agent that a barrier ties to this one.
        let is_restricted = self.promise(event) == Promise::OwnMemory;
        let is_wide = level >= self.wide && !self.layout.staged().is_empty() && !is_restricted;
        let lanes = self.select(agent, event.lanes);
        let domain = self.state(agent).place.domain;
        let left_out = if is_restricted { self.components_abroad(domain) } else { Vec::new() };
        let state = &mut self.states[agent.index()];
        for index in 0..state.classes.len() {
            let class = &mut state.classes[index];
            if class.lanes & lanes == 0 {
                continue;
            }
            if event.order.acquires() {
                class.unacquired.give(
                    &self.layout,
                    &mut class.knows,
                    state.place.domain,
                    event.scope,
                );
                class.unfinished.acquire(&self.layout, None, level, &mut class.knows);
                if is_wide {
                    class.knows.acquire_seen(&self.layout);
                }
            }
            if event.order.releases() {
                let mut clock = Clock::default();
                state.publish(&self.layout, index, &mut clock);
                let class = &mut state.classes[index];
                if is_restricted {
                    left_out.iter().for_each(|components| clock.reset(components.complete));
                    // It stands in for the earlier fences that reach as far.
                    let earlier = class.released.iter().filter(|(_, it)| Level::from(*it) >= level);
                    earlier.for_each(|(earlier, _)| clock.join(&self.layout, earlier));
                }
                if is_wide {
                    class.knows.promote_from(&self.layout, &clock, Stage::Complete, Stage::Out);
                    self.has_out = true;
                }
                class.released.retain(|(_, scope)| Level::from(*scope) > level);
                class.released.push((clock, event.scope));
                class.last_fence = Some((level, point));
            }
        }
    }

    pub fn proxy_fence(&mut self, agent: AgentId, event: &Event) {
        if !self.has_proxy_fences {
            self.has_proxy_fences = true;
            self.states.iter_mut().for_each(|state| state.add_fenced_components(&mut self.layout));
            self.version += 1;
            self.fit_clocks();
        }
        let lanes = self.select(agent, event.lanes);
        // Nearly every such fence has nothing to leave out, and then the replays cannot differ.
        let mut left_out = Vec::new();
        if event.promise == Promise::OwnMemory && self.to_the_letter && self.has_abroad {
            left_out = self.components_abroad(self.state(agent).place.domain);
            self.has_withheld_order |= !left_out.is_empty();
        }
        if self.fence_pairs.0 != self.layout.width() {
            let classes = self.states.iter().flat_map(|state| &state.classes);
            let all = classes.flat_map(|class| &class.components);
            let pairs = all.filter_map(|it| Some((it.complete, it.fenced?))).collect();
            self.fence_pairs = (self.layout.width(), pairs);
        }
        let state = &mut self.states[agent.index()];
        for index in 0..state.classes.len() {
            let class = &mut state.classes[index];
            if class.lanes & lanes == 0 {
                continue;
            }
            for &(complete, fenced) in &self.fence_pairs.1 {
                if left_out.iter().all(|it| it.complete != complete) {
                    class.knows.raise(fenced, class.knows.at(complete));
                }
            }
            state.fence_own(index, left_out.is_empty());
        }
    }

    /// The components of what a domain has done outside its own memories.
    fn components_abroad(&self, domain: u32) -> Vec<CategoryComponents> {
        let members = self.states.iter().filter(|state| state.place.domain == domain);
        members.flat_map(AgentState::components_abroad).collect()
    }
}
