//! One agent's side of the order: its classes of lanes, its queues and its recent operations.
//!
//! Lanes that have taken part in the same synchronisations know the same, and form one class. A
//! converged warp is one class, so exactness for each lane costs it nothing. Within a class the
//! lanes are still different threads: `knows` is what each has learnt of the others, and `done` is
//! what each knows of itself alone.

use trace_formats::{Agent, AgentId, Lanes, QueueId, Scope, SiteId};

use super::stages::{Staged, Staging};
use super::word::Unacquired;
use super::{Clock, Component, ComponentKind, Layout, Level, Place, Published};
use crate::draft::Point;

/// How many of an agent's operations a report can still name.
const RECENT: usize = 256;

/// A counter of issued accesses: 0 for those that are complete at issue, then one for each queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct IssueCounter(pub u32);

impl IssueCounter {
    pub const IMMEDIATE: Self = Self(0);

    pub fn of(queue: Option<QueueId>) -> Self {
        queue.map_or(Self::IMMEDIATE, |queue| Self(queue.0 + 1))
    }

    fn index(self) -> usize {
        self.0 as usize
    }
}

/// A sort of access. Each class of lanes has its own components for each category.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Category {
    pub counter: IssueCounter,
    pub kind: ComponentKind,
    pub collective: bool,
    pub async_proxy: bool,
    /// A release publishes its accesses from their issue on.
    pub at_issue: bool,
    pub staging: Staging,
    /// Its accesses lie outside the memories of its agent's domain.
    pub is_abroad: bool,
}

/// Where clocks count a category's accesses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CategoryComponents {
    pub complete: Component,
    /// Those that a proxy fence has followed. There is none before the group's first such fence.
    pub fenced: Option<Component>,
}

/// Names a set of held mutexes. See [`Locksets`](crate::objects::Locksets).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LocksetId(pub u16);

impl LocksetId {
    pub const EMPTY: Self = Self(0);
}

/// Where in its agent's stream something happened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Moment {
    /// The operations on objects before it.
    pub position: u32,
    /// The site of the last of them.
    pub after: Option<SiteId>,
    /// That operation was a wait, or the first half of a split barrier.
    pub has_waited: bool,
    /// The mutexes held, in a replay that tracks them.
    pub lockset: LocksetId,
    /// The accesses since then.
    pub offset: u32,
}

#[derive(Clone, Debug)]
pub struct Class {
    pub lanes: u64,
    /// Always as wide as the layout.
    pub knows: Clock,
    /// For each counter, how many of a lane's own accesses are complete.
    done: Vec<u32>,
    /// Likewise, how many a proxy fence of its own has followed.
    fenced: Vec<u32>,
    /// Likewise, one that covers the accesses [abroad](Category::is_abroad).
    fenced_abroad: Vec<u32>,
    /// For each category of the agent.
    pub components: Vec<CategoryComponents>,
    /// What releasing fences make later relaxed signals publish. Each is later and narrower than
    /// the one before it.
    pub released: Vec<(Clock, Scope)>,
    /// The last of those fences.
    pub last_fence: Option<(Level, Point)>,
    /// What relaxed waits have seen, for the next acquiring fence.
    pub unacquired: Published,
    /// Likewise, of flags in global memory.
    pub unfinished: Unacquired,
}

#[derive(Debug)]
pub struct AgentState {
    /// Each of its lanes is a thread.
    pub independent: bool,
    pub place: Place,
    /// What it knew when it last emptied its private cache.
    pub private: Clock,
    /// It may still make accesses.
    pub live: bool,
    pub now: Moment,
    pub classes: Vec<Class>,
    pub categories: Vec<Category>,
    /// For each counter, how many accesses it has issued.
    issued: Vec<u32>,
    /// The counters whose end some release has carried, so that others can prove it.
    pub carried: Vec<IssueCounter>,
    recent: Box<[SiteId; RECENT]>,
    /// For a load and the lanes that have passed on its values, the last epoch that they cover.
    exchanges: Vec<((SiteId, u64), u32)>,
    /// Its last arrivals, if they are one instruction that its lanes run at several objects.
    instruction: Option<SplitInstruction>,
}

#[derive(Clone, Copy, Debug)]
struct SplitInstruction {
    site: SiteId,
    lanes: u64,
    /// The position of its first operation, and that after its last.
    start: u32,
    end: u32,
}

impl AgentState {
    pub fn new(agent: &Agent, layout: &Layout) -> Self {
        let mut knows = Clock::default();
        knows.widen(layout);
        let class = Class {
            lanes: Lanes::first(agent.lanes).0,
            knows,
            done: vec![0],
            fenced: vec![0],
            fenced_abroad: vec![0],
            components: Vec::new(),
            released: Vec::new(),
            last_fence: None,
            unfinished: Unacquired::default(),
            unacquired: Published::default(),
        };
        Self {
            independent: agent.independent_lanes && agent.lanes > 1,
            place: Place::of(agent),
            private: Clock::default(),
            live: true,
            now: Moment::default(),
            classes: vec![class],
            categories: Vec::new(),
            issued: vec![0],
            carried: Vec::new(),
            recent: Box::new([SiteId(0); RECENT]),
            exchanges: Vec::new(),
            instruction: None,
        }
    }

    /// Notes that `lanes` have passed each other what they have read at `load` so far.
    pub fn exchange(&mut self, load: SiteId, lanes: Lanes) {
        self.exchanges.retain(|(key, _)| *key != (load, lanes.0));
        if self.exchanges.len() == RECENT {
            self.exchanges.remove(0);
        }
        self.exchanges.push(((load, lanes.0), self.issued[IssueCounter::IMMEDIATE.index()]));
    }

    pub fn has_any_exchange(&self) -> bool {
        !self.exchanges.is_empty()
    }

    /// Whether two lanes have passed each other what the read at `load` with this epoch brought.
    pub fn has_exchanged(&self, load: SiteId, epoch: u32, lanes: [u8; 2]) -> bool {
        let both = Lanes::only(lanes[0]).0 | Lanes::only(lanes[1]).0;
        let covers = |&((site, members), last): &((SiteId, u64), u32)| {
            site == load && both & !members == 0 && epoch <= last
        };
        self.exchanges.iter().any(covers)
    }

    /// Notes an arrival by `lanes`, and returns the position at which its instruction began. Other
    /// lanes at the same site, straight after, are taken to be running the same instruction.
    #[inline]
    pub fn begin_arrival(&mut self, site: SiteId, lanes: Lanes, position: u32) -> u32 {
        let goes_on = |it: &SplitInstruction| {
            self.independent && (it.site, it.end) == (site, position) && it.lanes & lanes.0 == 0
        };
        let new = SplitInstruction { site, lanes: 0, start: position, end: position };
        let mut instruction = self.instruction.filter(goes_on).unwrap_or(new);
        instruction.lanes |= lanes.0;
        instruction.end += 1;
        self.instruction = Some(instruction);
        instruction.start
    }

    /// The lanes that an event stands for: all of them, where they run in lockstep.
    #[inline]
    pub fn acting(&self, lanes: Lanes) -> u64 {
        if self.independent { lanes.0 } else { u64::MAX }
    }

    /// Whether the agent is one class, and an event by `lanes` stands for all of it.
    #[inline(always)]
    pub fn acts_as_one(&self, lanes: Lanes) -> bool {
        matches!(&self.classes[..], [class] if class.lanes & !self.acting(lanes) == 0)
    }

    pub fn class_of(&self, lane: u8) -> usize {
        self.classes.iter().position(|class| class.lanes & Lanes::only(lane).0 != 0).unwrap_or(0)
    }

    /// The classes that hold any of `lanes`.
    pub fn classes_in(&self, lanes: u64) -> impl Iterator<Item = usize> {
        (0..self.classes.len()).filter(move |&class| self.classes[class].lanes & lanes != 0)
    }

    #[inline]
    pub fn count_operation(&mut self, site: SiteId, is_wait: bool) {
        self.recent[self.now.position as usize % RECENT] = site;
        self.now = Moment {
            position: self.now.position + 1,
            after: Some(site),
            has_waited: is_wait,
            lockset: self.now.lockset,
            offset: 0,
        };
    }

    /// The site of the operation at `position`, if it is recent.
    pub fn site_at(&self, position: u32) -> Option<SiteId> {
        let age = self.now.position.checked_sub(position)? as usize;
        (1..=RECENT).contains(&age).then(|| self.recent[position as usize % RECENT])
    }

    /// Counts accesses, and returns how many the counter had before.
    #[inline]
    pub fn issue(&mut self, counter: IssueCounter, count: u32) -> u32 {
        self.now.offset += count;
        let issued = &mut self.issued[counter.index()];
        std::mem::replace(issued, *issued + count)
    }

    /// For each counter, how many accesses it has issued.
    pub fn issued(&self) -> &[u32] {
        &self.issued
    }

    /// For each counter, how many of those all its lanes know to be complete.
    pub fn drained(&self) -> impl Iterator<Item = u32> {
        let done = |counter: usize| self.classes.iter().map(move |class| class.done[counter]);
        let queued = (1..self.issued.len()).map(move |counter| done(counter).min().unwrap_or(0));
        std::iter::once(self.issued[0]).chain(queued)
    }

    /// The value of `done` that leaves `pending` accesses in flight, unless `lanes` know as much
    /// already.
    #[inline]
    pub fn drain_target(&self, counter: IssueCounter, pending: u32, lanes: u64) -> Option<u32> {
        let target = self.issued.get(counter.index())?.saturating_sub(pending);
        let behind =
            |class: &Class| class.lanes & lanes != 0 && class.done[counter.index()] < target;
        self.classes.iter().any(behind).then_some(target)
    }

    /// Leaves `pending` accesses in flight, where the agent is one class.
    #[inline(always)]
    pub fn drain_as_one(&mut self, counter: IssueCounter, pending: u32) {
        if let (Some(done), Some(issued)) =
            (self.classes[0].done.get_mut(counter.index()), self.issued.get(counter.index()))
        {
            *done = issued.saturating_sub(pending).max(*done);
        }
    }

    #[inline]
    pub fn complete(&mut self, counter: IssueCounter, target: u32, lanes: u64) {
        for class in self.classes.iter_mut().filter(|class| class.lanes & lanes != 0) {
            class.done[counter.index()] = target.max(class.done[counter.index()]);
        }
    }

    /// How many of its own accesses a lane knows to be complete, or to be fenced.
    #[inline]
    pub fn own(&self, class: usize, counter: IssueCounter, fenced: bool) -> u32 {
        let class = &self.classes[class];
        match counter {
            _ if fenced => class.fenced[counter.index()],
            IssueCounter::IMMEDIATE => self.issued[0],
            _ => class.done[counter.index()],
        }
    }

    /// How many of its own accesses of a category a release by this class publishes.
    pub fn completed(&self, class: usize, category: &Category) -> u32 {
        let counts = if category.at_issue { &self.issued } else { &self.classes[class].done };
        counts[category.counter.index()]
    }

    #[inline]
    pub fn is_drained(&self) -> bool {
        self.classes.iter().all(|class| class.done[1..].iter().eq(&self.issued[1..]))
    }

    /// Whether a queue's last access is one that nobody has proved complete, or ever can.
    pub fn abandons(&self, counter: IssueCounter) -> bool {
        let is_behind = |class: &Class| class.done[counter.index()] < self.issued[counter.index()];
        !self.carried.contains(&counter) && self.classes.iter().all(is_behind)
    }

    pub fn fence_own(&mut self, class: usize, reaches_abroad: bool) {
        let class = &mut self.classes[class];
        class.fenced.clone_from(&class.done);
        class.fenced[0] = self.issued[0];
        if reaches_abroad {
            class.fenced_abroad.clone_from(&class.fenced);
        }
    }

    pub fn components_abroad(&self) -> impl Iterator<Item = CategoryComponents> {
        let all = self.classes.iter().flat_map(|it| self.categories.iter().zip(&it.components));
        all.filter(|(category, _)| category.is_abroad).map(|(_, components)| *components)
    }

    /// Adds to `out` what this class has learnt from others, and what it has waited for itself.
    pub fn pass_on(&self, layout: &Layout, class: usize, out: &mut Clock) {
        let class = &self.classes[class];
        out.join(layout, &class.knows);
        for (category, components) in self.categories.iter().zip(&class.components) {
            if category.counter != IssueCounter::IMMEDIATE {
                out.raise(components.complete, class.done[category.counter.index()]);
            }
        }
    }

    /// Adds to `out` all that a release by this class publishes.
    #[inline(always)]
    pub fn publish(&self, layout: &Layout, class: usize, out: &mut Clock) {
        debug_assert_eq!(self.classes[class].knows.values().len(), layout.width());
        out.join(layout, &self.classes[class].knows);
        self.publish_own(class, out);
    }

    /// Adds to `out`, which is as wide as the layout, what this class has completed.
    #[inline(always)]
    pub fn publish_own(&self, class: usize, out: &mut Clock) {
        let class = &self.classes[class];
        for (category, components) in self.categories.iter().zip(&class.components) {
            let done = if category.at_issue { &self.issued } else { &class.done };
            out.raise(components.complete, done[category.counter.index()]);
            if let Some(fenced) = components.fenced {
                let counts = if category.is_abroad { &class.fenced_abroad } else { &class.fenced };
                out.raise(fenced, counts[category.counter.index()]);
            }
        }
    }

    /// Adds to `out` every access that this class has issued on `queue`.
    pub fn publish_issued(&self, layout: &Layout, class: usize, queue: QueueId, out: &mut Clock) {
        out.widen(layout);
        for (category, components) in self.categories.iter().zip(&self.classes[class].components) {
            if category.counter == IssueCounter::of(Some(queue)) {
                out.raise(components.complete, self.issued[category.counter.index()]);
            }
        }
    }

    /// Appends a category. Its components for proxy fences are left to
    /// [`Self::add_fenced_components`].
    pub fn add_category(&mut self, layout: &mut Layout, agent: AgentId, category: Category) {
        let counters = self.issued.len().max(category.counter.index() + 1);
        self.issued.resize(counters, 0);
        self.categories.push(category);
        let mut add = || {
            let Category { kind, counter, staging, .. } = category;
            let complete = layout.add(kind);
            if staging != Staging::None {
                layout.add_stages(Staged { complete, agent, counter, staging });
            }
            complete
        };
        let shared = category.collective.then(&mut add);
        for class in &mut self.classes {
            class.done.resize(counters, 0);
            class.fenced.resize(counters, 0);
            class.fenced_abroad.resize(counters, 0);
            let complete = shared.unwrap_or_else(&mut add);
            class.components.push(CategoryComponents { complete, fenced: None });
        }
    }

    pub fn add_fenced_components(&mut self, layout: &mut Layout) {
        for (index, category) in self.categories.iter().enumerate() {
            if category.async_proxy || self.classes[0].components[index].fenced.is_some() {
                continue;
            }
            let shared = category.collective.then(|| layout.add(category.kind));
            for class in &mut self.classes {
                class.components[index].fenced =
                    Some(shared.unwrap_or_else(|| layout.add(category.kind)));
            }
        }
    }

    /// Whether some class has lanes both inside and outside `lanes`.
    #[inline]
    pub fn straddles(&self, lanes: u64) -> bool {
        self.classes.iter().any(|class| class.lanes & lanes != 0 && class.lanes & !lanes != 0)
    }

    /// Splits classes until each lies wholly inside or wholly outside `lanes`.
    pub fn separate(&mut self, layout: &mut Layout, lanes: u64) {
        for index in 0..self.classes.len() {
            let class = &mut self.classes[index];
            if class.lanes & lanes == 0 || class.lanes & !lanes == 0 {
                continue;
            }
            let mut inside = class.clone();
            inside.lanes &= lanes;
            class.lanes &= !lanes;
            for (_, components) in self
                .categories
                .iter()
                .zip(&mut inside.components)
                .filter(|(category, _)| !category.collective)
            {
                components.complete = layout.split_with_stages(components.complete);
                components.fenced = components.fenced.map(|fenced| layout.split(fenced));
            }
            self.classes.push(inside);
        }
    }
}
