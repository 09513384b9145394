//! Happens-before for one group: what every lane of every agent knows.
//!
//! The relation is Lamport's ("Time, Clocks, and the Ordering of Events in a Distributed System",
//! 1978), kept in the vector clocks of Fidge (1988) and Mattern (1989). A signal joins its agent's
//! clock into its object, and a wait joins the object's into its own. So a clock holds a value only
//! if a chain of signals and waits leads from it, and that chain holds in every schedule in which
//! they pair the same way. The rules in [`crate::objects`] test that they must.
//!
//! The first components count each agent's operations on objects. They say what has *executed*, for
//! the protocol rules, and all lanes of an agent share them. The others count *completed* accesses,
//! for the race rules. An access gets its epoch when it is issued and is published only once it is
//! complete, so a barrier that is reached with reads in flight says nothing about those reads.

mod acquire;
mod agent;
mod clock;
mod fence;
mod published;
mod release;
mod scope;
mod stages;
mod vector;
mod word;

use trace_formats::{AgentId, Event, Group, Lanes, Op, Promise, QueueId, SiteId};

pub use acquire::AcquireMode;
pub use agent::{AgentState, Category, IssueCounter, LocksetId, Moment};
pub use clock::{Clock, Component, ComponentKind, Layout};
pub use published::Published;
pub use scope::{Level, Place};
pub use stages::{Stage, Staging};
pub use word::{ReleaseSequence, Releases};

/// The most values that the clocks of all classes may hold together, and those of all global flags.
const CLOCK_VALUES: usize = 1 << 25;

/// The clocks of all agents.
#[derive(Debug)]
pub struct HappensBefore {
    pub layout: Layout,
    /// Events order only what the manual promises.
    pub to_the_letter: bool,
    /// That has made a difference to some event.
    pub has_withheld_order: bool,
    states: Vec<AgentState>,
    /// A component that stays 0.
    never: Component,
    several_domains: bool,
    /// The narrowest level that covers every agent, and is wider than a domain.
    wide: Level,
    has_proxy_fences: bool,
    /// Each component that a proxy fence copies, with its copy, for a layout of this width.
    fence_pairs: (usize, Vec<(Component, Component)>),
    /// Some category [is abroad](Category::is_abroad).
    has_abroad: bool,
    /// Some access has reached [`Stage::Out`].
    has_out: bool,
    /// The values in the clocks that flags in global memory hold.
    held_values: usize,
    /// Changes whenever an access maps to other classes or components than before.
    version: u32,
    exhausted: bool,
    scratch: Clock,
}

impl HappensBefore {
    pub fn new(group: &Group) -> Self {
        let mut layout = Layout::default();
        for _ in &group.agents {
            layout.add(ComponentKind::Execution);
        }
        let never = layout.add(ComponentKind::Execution);
        let distance = |pair: &[_]| Place::of(&pair[0]).distance(Place::of(&pair[1]));
        Self {
            wide: group.agents.windows(2).map(distance).fold(Level::Cluster, Level::max),
            has_out: false,
            to_the_letter: false,
            has_withheld_order: false,
            held_values: 0,
            states: group.agents.iter().map(|agent| AgentState::new(agent, &layout)).collect(),
            layout,
            never,
            several_domains: group.agents.windows(2).any(|pair| pair[0].domain != pair[1].domain),
            has_proxy_fences: false,
            fence_pairs: (0, Vec::new()),
            has_abroad: false,
            version: 0,
            exhausted: false,
            scratch: Clock::default(),
        }
    }

    #[inline]
    pub fn state(&self, agent: AgentId) -> &AgentState {
        &self.states[agent.index()]
    }

    #[inline]
    pub fn state_mut(&mut self, agent: AgentId) -> &mut AgentState {
        &mut self.states[agent.index()]
    }

    pub fn wide(&self) -> Level {
        self.wide
    }

    pub fn never(&self) -> Component {
        self.never
    }

    #[inline]
    pub fn version(&self) -> u32 {
        self.version
    }

    /// Whether the clocks have outgrown their limit, so that the replay must stop.
    #[inline]
    pub fn is_exhausted(&self) -> bool {
        self.exhausted
    }

    /// How many operations of each agent come before `agent`'s next one in every schedule.
    #[inline]
    pub fn progress(&self, agent: AgentId) -> &[u32] {
        self.state(agent).classes[0].knows.progress(self.states.len())
    }

    /// The part of `clock` that compares with [`Self::progress`]. It is empty if the clock is.
    #[inline]
    pub fn progress_in<'a>(&self, clock: &'a Clock) -> &'a [u32] {
        clock.progress(self.states.len())
    }

    /// What `agent` knows of a component of the execution kind.
    #[inline]
    pub fn executed(&self, agent: AgentId, component: Component) -> u32 {
        self.state(agent).classes[0].knows.at(component)
    }

    /// How much of its order an event has in this replay.
    #[inline]
    fn promise(&mut self, event: &Event) -> Promise {
        if event.promise == Promise::All || !self.to_the_letter {
            return Promise::All;
        }
        self.has_withheld_order = true;
        event.promise
    }

    /// Whether a drain or a fence has no effect in this replay.
    #[inline]
    pub fn disregards(&mut self, event: &Event) -> bool {
        self.promise(event) == Promise::Nothing
    }

    /// Counts an operation on an object.
    #[inline]
    pub fn count_operation(&mut self, agent: AgentId, event: &Event) {
        let state = self.state_mut(agent);
        state.count_operation(
            event.site,
            event.op.can_block() || matches!(event.op, Op::Arrive { expected: None }),
        );
        for class in &mut state.classes {
            class.knows.raise(Component(agent.0), state.now.position);
        }
    }

    /// Whether the agents are of one domain, each is one class, and all have the same clock.
    pub fn all_know_the_same(&self) -> bool {
        let first = &self.states[0].classes[0].knows;
        !self.several_domains
            && self
                .states
                .iter()
                .all(|state| matches!(&state.classes[..], [class] if class.knows == *first))
    }

    /// Whether no agent has an access in flight on any queue.
    pub fn are_all_complete(&self) -> bool {
        self.states.iter().all(AgentState::is_drained)
    }

    /// Takes agents that [know the same](Self::all_know_the_same) through a barrier, each at its
    /// site.
    #[inline]
    pub fn meet_all(&mut self, sites: &[SiteId]) {
        debug_assert!(self.all_know_the_same());
        let mut common = std::mem::take(&mut self.states[0].classes[0].knows);
        for ((agent, state), &site) in (0..).zip(&mut self.states).zip(sites) {
            state.count_operation(site, true);
            common.raise(Component(agent), state.now.position);
            state.publish_own(0, &mut common);
        }
        self.states[1..].iter_mut().for_each(|state| state.classes[0].knows.copy(&common));
        self.states[0].classes[0].knows = common;
    }

    pub fn add_component(&mut self, kind: ComponentKind) -> Component {
        let component = self.layout.add(kind);
        self.fit_clocks();
        component
    }

    /// The index of `category` among the agent's categories.
    pub fn category(&mut self, agent: AgentId, category: Category) -> usize {
        let state = &mut self.states[agent.index()];
        if let Some(index) = state.categories.iter().position(|known| *known == category) {
            return index;
        }
        self.has_abroad |= category.is_abroad;
        state.add_category(&mut self.layout, agent, category);
        if self.has_proxy_fences {
            state.add_fenced_components(&mut self.layout);
        }
        self.fit_clocks();
        self.state(agent).categories.len() - 1
    }

    #[inline(always)]
    pub fn drain(&mut self, agent: AgentId, lanes: Lanes, queue: QueueId, pending: u32) {
        let counter = IssueCounter::of(Some(queue));
        let state = &mut self.states[agent.index()];
        if state.acts_as_one(lanes) {
            state.drain_as_one(counter, pending);
        } else {
            self.drain_by_class(agent, lanes, counter, pending);
        }
    }

    #[inline(never)]
    fn drain_by_class(
        &mut self,
        agent: AgentId,
        lanes: Lanes,
        counter: IssueCounter,
        pending: u32,
    ) {
        let state = self.state(agent);
        let lanes = state.acting(lanes);
        if let Some(target) = state.drain_target(counter, pending, lanes) {
            self.separate(agent, lanes);
            self.state_mut(agent).complete(counter, target, lanes);
        }
    }

    pub fn sync_lanes(&mut self, agent: AgentId, lanes: Lanes) {
        let state = &mut self.states[agent.index()];
        if state.acts_as_one(lanes) {
            let mut knows = std::mem::take(&mut state.classes[0].knows);
            state.publish_own(0, &mut knows);
            state.classes[0].knows = knows;
            return;
        }
        let mut shared = std::mem::take(&mut self.scratch);
        shared.clear();
        self.snapshot(agent, lanes, &mut shared);
        self.learn(agent, lanes, &shared);
        self.scratch = shared;
    }

    /// Like [`Self::sync_lanes`], but for reads alone.
    pub fn share_reads(&mut self, agent: AgentId, lanes: Lanes) {
        let mut shared = Clock::default();
        self.snapshot(agent, lanes, &mut shared);
        let mut reads = Clock::default();
        reads.join_kinds(&self.layout, &shared, |kind| kind == ComponentKind::Reads);
        self.learn(agent, lanes, &reads);
    }

    /// How many values the clocks of all classes hold.
    pub fn values(&self) -> usize {
        self.states.iter().map(|state| state.classes.len()).sum::<usize>() * self.layout.width()
    }

    /// What every lane that may still run knows. An access within it can race with nothing to come.
    pub fn frontier(&self) -> Clock {
        let mut frontier: Clock = (0..self.layout.width()).map(|_| u32::MAX).collect();
        let mut view = Clock::default();
        for state in self.states.iter().filter(|state| state.live) {
            for (index, class) in state.classes.iter().enumerate() {
                if state.independent {
                    frontier.meet(&class.knows);
                    continue;
                }
                // Lanes in lockstep also know what they have completed themselves.
                view.clear();
                state.publish(&self.layout, index, &mut view);
                frontier.meet(&view);
            }
        }
        frontier
    }

    /// The lanes that an event stands for, made a union of classes.
    #[inline]
    fn select(&mut self, agent: AgentId, lanes: Lanes) -> u64 {
        let lanes = self.state(agent).acting(lanes);
        self.separate(agent, lanes);
        lanes
    }

    #[inline]
    fn separate(&mut self, agent: AgentId, lanes: u64) {
        if lanes != u64::MAX && self.state(agent).straddles(lanes) {
            self.states[agent.index()].separate(&mut self.layout, lanes);
            debug_assert!(!self.state(agent).straddles(lanes));
            self.version += 1;
            self.fit_clocks();
        }
    }

    #[cold]
    fn fit_clocks(&mut self) {
        for class in self.states.iter_mut().flat_map(|state| &mut state.classes) {
            class.knows.widen(&self.layout);
        }
        self.exhausted |= self.values() > CLOCK_VALUES;
    }
}
