//! The way of a global access from its own domain to another.
//!
//! A formal memory model knows one thing of an access: whether it happens before. Working code
//! relies on more, and AMD's assembly has no orderings at all, only what its caches do. So a
//! category of global accesses has a component for each [`Stage`]:
//!
//! ```text
//! Complete --fence or write back--> Out --flag--> Seen --fence or invalidation--> Complete
//! ```
//!
//! Barriers pass every stage on, so each arrow may be taken by another agent of the domain.

use trace_formats::{AgentId, QueueId};

use super::{Clock, Component, HappensBefore, IssueCounter, Layout};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// It happens before.
    Complete,
    /// It has been released, and a flag that says so has been read, but maybe not acquired.
    Seen,
    /// It has left the domain, so that any write of a flag releases it. No flag passes this on.
    Out,
    /// A write back has started that covers it. Only dirty writes have this stage.
    Flushing,
}

/// Which stages a category has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Staging {
    /// It is not in global memory.
    None,
    Global,
    Dirty,
}

impl Staging {
    pub fn components(self) -> u32 {
        match self {
            Self::None => 1,
            Self::Global => Stage::Out as u32 + 1,
            Self::Dirty => Stage::Flushing as u32 + 1,
        }
    }
}

impl Component {
    /// The stages of a category lie side by side, from this one on.
    #[inline]
    pub fn stage(self, stage: Stage) -> Self {
        Self(self.0 + stage as u32)
    }
}

/// The components of one category of global accesses, for one class of lanes.
#[derive(Clone, Copy, Debug)]
pub struct Staged {
    pub complete: Component,
    pub agent: AgentId,
    pub counter: IssueCounter,
    pub staging: Staging,
}

impl Clock {
    /// Takes all that `other` has at the stage `from` to the stage `to`.
    pub(super) fn promote_from(&mut self, layout: &Layout, other: &Self, from: Stage, to: Stage) {
        self.widen(layout);
        for Staged { complete, .. } in layout.staged() {
            self.raise(complete.stage(to), other.get(layout, complete.stage(from)));
        }
    }

    /// Takes all that is seen to be complete. The clock is as wide as the layout.
    pub(super) fn acquire_seen(&mut self, layout: &Layout) {
        for &Staged { complete, .. } in layout.staged() {
            self.raise(complete, self.at(complete.stage(Stage::Seen)));
        }
    }

    /// Drops the stages that mean something only within a domain.
    pub(super) fn leave_domain(&mut self, layout: &Layout) {
        self.widen(layout);
        for staged in layout.staged() {
            for stage in Stage::Out as u32..staged.staging.components() {
                self.reset(Component(staged.complete.0 + stage));
            }
        }
    }
}

impl HappensBefore {
    /// See [`Op::WriteBack`](trace_formats::Op::WriteBack).
    pub fn write_back(&mut self, agent: AgentId) {
        let state = &mut self.states[agent.index()];
        for class in 0..state.classes.len() {
            self.scratch.clear();
            state.publish(&self.layout, class, &mut self.scratch);
            for staged in self.layout.staged().iter().filter(|it| it.staging == Staging::Dirty) {
                let flushing = staged.complete.stage(Stage::Flushing);
                state.classes[class].knows.raise(flushing, self.scratch.at(staged.complete));
            }
        }
    }

    /// See [`Op::Settle`](trace_formats::Op::Settle).
    pub fn settle(&mut self, agent: AgentId, queue: QueueId) {
        self.has_out = true;
        let counter = IssueCounter::of(Some(queue));
        for class in 0..self.state(agent).classes.len() {
            let mut knows = std::mem::take(&mut self.state_mut(agent).classes[class].knows);
            let state = self.state(agent);
            for staged in self.layout.staged() {
                let at = |stage| knows.at(staged.complete.stage(stage));
                let out = match staged.staging {
                    // It could not have come from another domain if it were not out.
                    _ if self.state(staged.agent).place.domain != state.place.domain => {
                        at(Stage::Complete).max(at(Stage::Seen))
                    }
                    _ if staged.counter != counter => continue,
                    Staging::Dirty => at(Stage::Flushing),
                    // A wait may leave the agent's own newest accesses in flight.
                    _ if staged.agent == agent => state.own(class, counter, false),
                    _ => at(Stage::Complete),
                };
                knows.raise(staged.complete.stage(Stage::Out), out);
            }
            self.state_mut(agent).classes[class].knows = knows;
        }
    }

    /// Empties the cache of the agent's domain.
    pub fn invalidate_domain_cache(&mut self, agent: AgentId) {
        for class in &mut self.states[agent.index()].classes {
            class.knows.acquire_seen(&self.layout);
        }
    }

    /// Empties the agent's own cache.
    pub fn invalidate_private_cache(&mut self, agent: AgentId) {
        let state = &mut self.states[agent.index()];
        for class in &state.classes {
            state.private.join(&self.layout, &class.knows);
        }
    }
}
