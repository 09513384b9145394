//! How a hung run ended, as far as its wait-for graph needs it.

use std::collections::{BTreeMap, BTreeSet};

use trace_analyzer::timeline::{Action, Interval};
use trace_formats::{AgentId, Event, Group, ObjectId, ObjectKind, Op, Until};

/// The direction in which a waiter needs its object to move.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Need {
    /// A post, an arrival, a message or an unlock.
    Signal,
    /// A get or a receive.
    Room,
}

impl Need {
    pub fn of(wait: &Event) -> Self {
        match wait.op {
            Op::Send | Op::Wait { until: Until::Room(_) | Until::AtMost(_), .. } => Self::Room,
            _ => Self::Signal,
        }
    }

    /// The need that an operation meets, if any.
    fn met_by(op: Op) -> Option<Self> {
        match op {
            Op::Wait { .. } | Op::WaitPhase { .. } | Op::Await => None,
            Op::Init { .. } | Op::Tally { .. } => None,
            Op::Get { .. } | Op::Receive => Some(Self::Room),
            _ => Some(Self::Signal),
        }
    }
}

/// Where each agent ended, and who has done what to each object.
#[derive(Debug, Default)]
pub struct FinalState {
    /// The wait that never returned.
    pub stuck: BTreeMap<AgentId, Event>,
    pub exited: BTreeSet<AgentId>,
    suppliers: BTreeMap<(ObjectId, Need), BTreeSet<AgentId>>,
    holders: BTreeMap<ObjectId, AgentId>,
}

impl FinalState {
    pub(super) fn add(&mut self, interval: &Interval) {
        let Action::Event { event, .. } = interval.action else { return };
        let agent = interval.agent;
        match (event.op, event.object) {
            _ if !event.returned => _ = self.stuck.entry(agent).or_insert(event),
            (Op::Exit, _) => _ = self.exited.insert(agent),
            (Op::Lock, Some(object)) => _ = self.holders.insert(object, agent),
            (Op::Unlock, Some(object)) => _ = self.holders.remove(&object),
            (op, object) => {
                if let Some(key) = object.zip(Need::met_by(op)) {
                    self.suppliers.entry(key).or_default().insert(agent);
                }
            }
        }
    }

    /// The agents that have met this need before, a mutex's holder, or a barrier's absent members.
    pub fn suppliers(&self, group: &Group, object: ObjectId, need: Need) -> Vec<AgentId> {
        let known = self.suppliers.get(&(object, need)).into_iter().flatten().copied();
        match &group.objects[object.index()].kind {
            ObjectKind::Mutex => self.holders.get(&object).into_iter().copied().collect(),
            ObjectKind::Barrier { members } => {
                let is_there = |agent: &AgentId| {
                    self.stuck.get(agent).is_some_and(|it| it.object == Some(object))
                };
                let members = if members.is_empty() { everyone(group) } else { members.clone() };
                let absent: Vec<_> = members.into_iter().filter(|agent| !is_there(agent)).collect();
                // A barrier with a count may serve only some agents, and those have arrived before.
                let regulars: Vec<_> = known.filter(|agent| absent.contains(agent)).collect();
                if regulars.is_empty() { absent } else { regulars }
            }
            _ => known.collect(),
        }
    }
}

fn everyone(group: &Group) -> Vec<AgentId> {
    (0..group.agents.len() as u32).map(AgentId).collect()
}
