//! How a flag in global memory passes order on: the release and acquire patterns of the PTX
//! manual's chapter 8, with the [stages](super::stages) beside them.
//!
//! A release and an acquire synchronise if the read saw the write, directly or through atomics, and
//! the scope of each covers the other's agent.

use std::rc::Rc;

use smallvec::SmallVec;
use trace_formats::{AgentId, Event, ObjectId, Op};

use super::{Clock, HappensBefore, Layout, Level, Stage};

/// How many reads a class keeps apart, for an acquire of the same flag to complete.
const READS_KEPT_APART: usize = 8;

/// What one write of a flag releases, by how far.
pub type Releases = SmallVec<[(Level, Clock); 2]>;

#[derive(Debug)]
struct Release {
    agent: AgentId,
    level: Level,
    clock: Rc<Clock>,
    /// No store has come since its agent's last write.
    is_current: bool,
}

/// What a flag's writes have left on it.
#[derive(Debug, Default)]
pub struct ReleaseSequence {
    /// What has executed before those since its last store.
    executed: Vec<u32>,
    /// One for each agent and level.
    releases: Vec<Release>,
    /// The join of the current ones that reach every agent, if there are several.
    wide: Option<Rc<Clock>>,
}

impl ReleaseSequence {
    pub fn executed(&self) -> &[u32] {
        &self.executed
    }

    fn values(&self) -> usize {
        let clocks = self.releases.iter().map(|release| &release.clock).chain(&self.wide);
        clocks.map(|clock| clock.values().len()).sum::<usize>() + self.executed.len()
    }
}

/// What a class has read from flags without acquiring it.
#[derive(Clone, Debug, Default)]
pub struct Unacquired(Vec<Unfinished>);

/// The first half of an acquire pattern.
#[derive(Clone, Debug)]
struct Unfinished {
    /// None for several flags.
    flag: Option<ObjectId>,
    /// The scope that the second half needs.
    needs: Level,
    clock: Rc<Clock>,
}

impl Unacquired {
    fn add(&mut self, layout: &Layout, flag: ObjectId, needs: Level, clock: &Rc<Clock>) {
        let flag = (self.0.len() < READS_KEPT_APART).then_some(flag);
        match self.0.iter_mut().find(|known| (known.flag, known.needs) == (flag, needs)) {
            Some(known) if Rc::ptr_eq(&known.clock, clock) => {}
            Some(known) => Rc::make_mut(&mut known.clock).join(layout, clock),
            None => self.0.push(Unfinished { flag, needs, clock: clock.clone() }),
        }
    }

    /// Ends the patterns that an acquire of `flag` can, or with none a fence.
    pub fn acquire(
        &mut self,
        layout: &Layout,
        flag: Option<ObjectId>,
        level: Level,
        knows: &mut Clock,
    ) {
        let is_ended =
            |it: &mut Unfinished| it.needs <= level && (flag.is_none() || flag == it.flag);
        self.0.extract_if(.., is_ended).for_each(|it| knows.join(layout, &it.clock));
    }
}

impl HappensBefore {
    /// What a write of a flag releases: by its own order, by the fences before it, and what is out.
    pub fn releases_of(&mut self, agent: AgentId, event: &Event) -> Releases {
        let scope = Level::from(event.scope);
        let mut releases = Releases::new();
        if event.order.releases() {
            let mut clock = Clock::default();
            self.snapshot(agent, event.lanes, &mut clock);
            self.release_carried(agent, event, &mut clock);
            releases.push((scope.min(self.wide), clock));
        }
        let state = self.state(agent);
        for class in state.classes_in(state.acting(event.lanes)).map(|it| &state.classes[it]) {
            for (clock, fence) in &class.released {
                let level = scope.min(self.wide).min((*fence).into());
                clock_at(&mut releases, level).join(&self.layout, clock);
            }
            if self.has_out {
                let clock = clock_at(&mut releases, self.wide);
                clock.promote_from(&self.layout, &class.knows, Stage::Out, Stage::Complete);
            }
        }
        releases.iter_mut().for_each(|(_, clock)| clock.leave_domain(&self.layout));
        releases
    }

    /// Leaves a store's or an update's releases on its flag.
    pub fn write_word(
        &mut self,
        agent: AgentId,
        event: &Event,
        releases: Releases,
        word: &mut ReleaseSequence,
    ) {
        self.held_values -= word.values();
        if matches!(event.op, Op::Store { .. }) {
            word.releases.iter_mut().for_each(|release| release.is_current = false);
            word.wide = None;
            word.executed.clear();
        }
        word.executed.resize(self.states.len(), 0);
        super::vector::raise_all(&mut word.executed, self.progress(agent));
        for (level, clock) in releases {
            match word.releases.iter_mut().find(|it| (it.agent, it.level) == (agent, level)) {
                Some(known) => Rc::make_mut(&mut known.clock).join(&self.layout, &clock),
                None => word.releases.push(Release {
                    agent,
                    level,
                    clock: Rc::new(clock),
                    is_current: true,
                }),
            }
        }
        // A release, and then any write of the same word by its thread, is a pattern too.
        for release in word.releases.iter_mut().filter(|release| release.agent == agent) {
            release.is_current = true;
            if let Some(wide) = word.wide.as_mut().filter(|_| release.level == self.wide) {
                Rc::make_mut(wide).join(&self.layout, &release.clock);
            }
        }
        let wide = || word.releases.iter().filter(|it| it.is_current && it.level == self.wide);
        if word.wide.is_none() && wide().count() > 1 {
            let mut all = Clock::default();
            wide().for_each(|release| all.join(&self.layout, &release.clock));
            word.wide = Some(Rc::new(all));
        }
        self.held_values += word.values();
        self.exhausted |= self.held_values > super::CLOCK_VALUES;
    }

    /// Gives a strong read what it learns from its flag.
    pub fn read_word(&mut self, agent: AgentId, event: &Event, word: &ReleaseSequence) {
        let Some(flag) = event.object else { return };
        for class in &mut self.state_mut(agent).classes {
            class.knows.raise_progress(&word.executed);
        }
        let sources = self.releases_for(agent, word);
        let scope = Level::from(event.scope);
        let state = self.state(agent);
        let has_unacquired = || state.classes.iter().any(|class| !class.unfinished.0.is_empty());
        // Lanes that learn nothing stay one class, which keeps the clocks narrow.
        if sources.is_empty() && !(event.order.acquires() && has_unacquired()) {
            return;
        }
        let lanes = self.select(agent, event.lanes);
        let layout = &self.layout;
        for class in
            self.states[agent.index()].classes.iter_mut().filter(|it| it.lanes & lanes != 0)
        {
            for &(needs, clock) in &sources {
                if event.order.acquires() && needs <= scope {
                    class.knows.join(layout, clock);
                    continue;
                }
                class.knows.promote_from(layout, clock, Stage::Complete, Stage::Seen);
                class.knows.promote_from(layout, clock, Stage::Seen, Stage::Seen);
                // A read whose own scope is too narrow is an error by itself.
                class.unfinished.add(layout, flag, needs, clock);
            }
            if event.order.acquires() {
                class.unfinished.acquire(layout, Some(flag), scope, &mut class.knows);
            }
        }
    }

    /// The releases that reach `agent`, each with the scope that it takes to acquire it.
    fn releases_for<'w>(
        &self,
        agent: AgentId,
        word: &'w ReleaseSequence,
    ) -> SmallVec<[(Level, &'w Rc<Clock>); 2]> {
        let place = self.state(agent).place;
        let apart = word.releases.iter().filter(|it| it.is_current).filter_map(|release| {
            let distance = place.distance(self.state(release.agent).place);
            let is_joined = word.wide.is_some() && distance == self.wide;
            (distance <= release.level && !is_joined).then_some((distance, &release.clock))
        });
        apart.chain(word.wide.iter().map(|clock| (self.wide, clock))).collect()
    }
}

fn clock_at(releases: &mut Releases, level: Level) -> &mut Clock {
    let index = releases.iter().position(|(known, _)| *known == level).unwrap_or_else(|| {
        releases.push((level, Clock::default()));
        releases.len() - 1
    });
    &mut releases[index].1
}
