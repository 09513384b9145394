//! Deadlocks that a passing run only hints at: mutexes taken in opposite orders, and a mutex held
//! across a wait whose supplier needs it.
//!
//! Cycles are sought as in Havelund's GoodLock ("Using Runtime Analysis to Guide Model Checking of
//! Java Programs", 2000), which passes over those that a common mutex guards. A cycle is only a
//! prediction: it becomes an error when the witness search reaches the deadlock.

use rustc_hash::{FxHashMap, FxHashSet};
use trace_formats::{AgentId, ObjectId, SiteId};

use crate::conclusions::{Conclusions, Goal, Prediction};
use crate::draft::{Names, Point};
use crate::fix::Advice;
use crate::{Grade, Kind, Role};

/// How many executions of one instruction are kept: the first few, and the latest.
const EXECUTIONS: usize = 4;
const MOST_KEPT: usize = 512;
const LONGEST_CYCLE: usize = 4;
const CYCLE_SEARCH_STEPS: u32 = 1 << 20;

/// An operation that can block, by an agent that holds mutexes.
#[derive(Clone, Debug)]
struct Nested {
    point: Point,
    object: ObjectId,
    held: Vec<(ObjectId, Point)>,
    progress: Vec<u32>,
}

#[derive(Debug, Default)]
struct Samples {
    kept: Vec<Nested>,
    /// For each instruction, how many were kept and where the latest is.
    sites: FxHashMap<(AgentId, SiteId, ObjectId), (usize, usize)>,
}

impl Samples {
    fn add(&mut self, nested: Nested) {
        let (count, latest) =
            self.sites.entry((nested.point.agent, nested.point.site, nested.object)).or_default();
        if *count >= EXECUTIONS {
            self.kept[*latest] = nested;
        } else if self.kept.len() < MOST_KEPT {
            *count += 1;
            *latest = self.kept.len();
            self.kept.push(nested);
        }
    }
}

#[derive(Debug, Default)]
pub struct LockOrder {
    /// For each agent up to the last that has taken a mutex.
    held: Vec<Vec<(ObjectId, Point)>>,
    /// The first time that each agent took each mutex.
    takers: Vec<(ObjectId, Point)>,
    has_taken: FxHashSet<(ObjectId, AgentId)>,
    locks: Samples,
    waits: Samples,
}

impl LockOrder {
    pub(super) fn take(&mut self, mutex: ObjectId, point: Point, progress: &[u32]) {
        if self.held.len() <= point.agent.index() {
            self.held.resize(point.agent.index() + 1, Vec::new());
        }
        let held = &mut self.held[point.agent.index()];
        if !held.is_empty() {
            self.locks.add(Nested {
                point,
                object: mutex,
                held: held.clone(),
                progress: progress.into(),
            });
        }
        held.push((mutex, point));
        if self.takers.len() < MOST_KEPT && !self.has_taken.contains(&(mutex, point.agent)) {
            self.has_taken.insert((mutex, point.agent));
            self.takers.push((mutex, point));
        }
    }

    pub(super) fn free(&mut self, mutex: ObjectId, agent: AgentId) {
        self.held[agent.index()].retain(|(known, _)| *known != mutex);
    }

    #[inline]
    pub fn is_unused(&self) -> bool {
        self.held.is_empty()
    }

    /// Whether two agents have taken one mutex. Past the limit of takers, that is assumed.
    pub fn has_shared_mutex(&self) -> bool {
        let mut mutexes = FxHashSet::default();
        self.takers.len() == MOST_KEPT
            || self.takers.iter().any(|(mutex, _)| !mutexes.insert(mutex))
    }

    /// Notes a wait on something other than a mutex, before it acquires.
    pub fn wait(&mut self, object: ObjectId, point: Point, progress: &[u32]) {
        if let Some(held) = self.held.get(point.agent.index()).filter(|held| !held.is_empty()) {
            self.waits.add(Nested { point, object, held: held.clone(), progress: progress.into() });
        }
    }

    pub fn predict(&self, names: Names, conclusions: &mut Conclusions) {
        let mut steps = CYCLE_SEARCH_STEPS;
        for first in &self.locks.kept {
            self.extend_cycle(&mut vec![first], &mut steps, &mut |cycle| {
                conclusions.predict(("lock order", cycle[0].point.site), || {
                    cycle_prediction(names, cycle)
                });
            });
        }
        for wait in &self.waits.kept {
            for &(mutex, taken) in &wait.held {
                if let Some(&(_, other)) = self
                    .takers
                    .iter()
                    .find(|(known, taker)| *known == mutex && taker.agent != taken.agent)
                {
                    conclusions.predict(("held across a wait", wait.point.site), || {
                        held_prediction(names, wait, mutex, taken, other)
                    });
                }
            }
        }
    }

    /// Finds cycles that start with `path`, among agents that share no guard and can overlap in
    /// time.
    fn extend_cycle<'a>(
        &'a self,
        path: &mut Vec<&'a Nested>,
        steps: &mut u32,
        found: &mut impl FnMut(&[&Nested]),
    ) {
        let wanted = path[path.len() - 1].object;
        if path[0].holds(wanted) {
            return found(path);
        }
        for next in self.locks.kept.iter().filter(|next| next.holds(wanted)) {
            *steps = steps.saturating_sub(1);
            // A cycle is reported from its least agent alone.
            let is_new = next.point.agent > path[0].point.agent
                && path.iter().all(|known| known.can_overlap(next));
            if is_new && *steps > 0 && path.len() < LONGEST_CYCLE {
                path.push(next);
                self.extend_cycle(path, steps, found);
                path.pop();
            }
        }
    }
}

impl Nested {
    fn holds(&self, mutex: ObjectId) -> bool {
        self.held.iter().any(|(known, _)| *known == mutex)
    }

    /// Whether two agents can be at these operations at once: nothing orders them, and they hold no
    /// common mutex.
    fn can_overlap(&self, other: &Self) -> bool {
        let ordered = self.point.precedes(&other.progress) || other.point.precedes(&self.progress);
        self.point.agent != other.point.agent
            && !ordered
            && !self.held.iter().any(|&(mutex, _)| other.holds(mutex))
    }
}

fn cycle_prediction(names: Names, cycle: &[&Nested]) -> Prediction {
    let message = format!(
        "{} can deadlock by taking mutexes in opposite orders",
        names.agents(cycle.iter().map(|nested| nested.point.agent))
    );
    let mut draft = names.draft(Kind::WaitNeverFires, Grade::Suspected, message);
    let mut past = vec![0; cycle[0].progress.len()];
    for (index, nested) in cycle.iter().enumerate() {
        let held = names.object(cycle[(index + cycle.len() - 1) % cycle.len()].object);
        let label = format!(
            "{} takes {} while it holds {held}",
            names.agent(nested.point.agent),
            names.object(nested.object)
        );
        draft = draft.at(Role::Lock, nested.point, label);
        draft.finding.also_known_as(names.key("site", [nested.point.site]));
        past.iter_mut().zip(&nested.progress).for_each(|(all, &one)| *all = one.max(*all));
    }
    cycle.iter().for_each(|nested| past[nested.point.agent.index()] = nested.point.position);
    let agents = cycle.iter().chain(&cycle[..1]).map(|nested| names.agent(nested.point.agent));
    let finding = draft
        .note(format!("cycle: {}", agents.collect::<Vec<_>>().join(" -> ")))
        .fix(Advice::LockInOneOrder);
    Prediction::new(finding, cycle[0].point, &past, Goal::Deadlock)
}

fn held_prediction(
    names: Names,
    wait: &Nested,
    mutex: ObjectId,
    taken: Point,
    other: Point,
) -> Prediction {
    let agent = names.agent(wait.point.agent);
    let object = names.object(wait.object);
    let mutex = names.object(mutex);
    let finding = names
        .draft(
            Kind::WaitNeverFires,
            Grade::Suspected,
            format!("{agent} can deadlock by holding {mutex} while it waits on {object}"),
        )
        .at(Role::Wait, wait.point, format!("{agent} waits here with the mutex held"))
        .at(Role::Lock, taken, format!("{agent} takes {mutex}"))
        .at(
            Role::Lock,
            other,
            format!("{} needs it too, and the wait depends on that", names.agent(other.agent)),
        )
        .fix(Advice::WaitBeforeLocking {
            object: object.into(),
            mutex: mutex.into(),
            lock: names.site_at(taken),
        });
    Prediction::new(finding, wait.point, &wait.progress, Goal::Deadlock).only_if_proved()
}
