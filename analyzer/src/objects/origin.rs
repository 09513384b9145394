//! Waits whose barrier or parity was computed from a load of shared memory.
//!
//! Agents at one wait instruction may rightly use different barriers. That is a split only when
//! they took the choice from a location on which they raced.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use trace_formats::{AgentId, ObjectId, Op, SiteId};

use super::Operation;
use super::phase::is_odd;
use crate::draft::{Names, Place, table};
use crate::races::RaceLog;
use crate::{Finding, Grade, Kind};

/// How many executions of one wait the agents may be apart and still be compared.
const WINDOW: u32 = 16;

#[derive(Clone, Copy, Debug)]
struct Choice {
    place: Place,
    counter: u64,
    barrier: ObjectId,
    odd: bool,
    returned: bool,
}

/// The executions of one wait instruction in one domain.
#[derive(Debug, Default)]
struct Executions {
    counts: FxHashMap<AgentId, u32>,
    choices: BTreeMap<u32, Vec<Choice>>,
    /// The first execution at which two agents disagreed.
    split: Option<u32>,
}

#[derive(Debug, Default)]
pub struct Origins {
    /// By load, wait and domain.
    waits: BTreeMap<(SiteId, SiteId, u32), Executions>,
}

impl Origins {
    #[inline]
    pub fn note(&mut self, names: Names, wait: &Operation) {
        let (Op::WaitPhase { phase, origin: Some(origin) }, Some(barrier)) =
            (wait.event.op, wait.event.object)
        else {
            return;
        };
        let place = wait.place;
        let executions = self
            .waits
            .entry((origin.site, place.site, names.group.agents[place.agent.index()].domain))
            .or_default();
        let count = executions.counts.entry(place.agent).or_default();
        let number = std::mem::replace(count, *count + 1);
        if executions.split.is_some_and(|split| split < number) {
            return;
        }
        let choice = Choice {
            place,
            counter: origin.value,
            barrier,
            odd: is_odd(phase),
            returned: wait.event.returned,
        };
        let choices = executions.choices.entry(number).or_default();
        if choices.iter().any(|other| choice.differs_from(other)) {
            executions.split = Some(number);
        }
        choices.push(choice);
        if executions.split.is_none() {
            executions.choices.remove(&number.wrapping_sub(WINDOW));
        }
    }

    pub fn findings(&self, names: Names, races: &RaceLog) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (&(load, ..), executions) in &self.waits {
            if let Some(race) = races.racing_load(load) {
                crate::merge(&mut findings, executions.finding(names, race));
            }
        }
        findings
    }
}

impl Choice {
    fn differs_from(&self, other: &Self) -> bool {
        self.counter != other.counter && (self.barrier, self.odd) != (other.barrier, other.odd)
    }

    fn label(&self, names: Names) -> String {
        format!(
            "{} waits on {} for parity {}",
            names.agent(self.place.agent),
            names.object(self.barrier),
            u8::from(self.odd)
        )
    }
}

impl Executions {
    fn finding(&self, names: Names, (load, store): (Place, Place)) -> Option<Finding> {
        let mut choices = self
            .split
            .map_or(self.choices.values().next(), |split| self.choices.get(&split))?
            .clone();
        choices.sort_by_key(|choice| choice.place.agent);
        let first = choices[0];
        let other = choices.iter().find(|other| first.differs_from(other));
        let (grade, verb) = if other.is_some() {
            (Grade::Observed, "wait")
        } else {
            (Grade::Suspected, "can wait")
        };
        let mut rows = vec![["agent", "counter", "slot", "parity", ""].map(String::from)];
        rows.extend(choices.iter().map(|choice| {
            let agent = names.agent(choice.place.agent);
            let slot = names.object(choice.barrier);
            let fate = if choice.returned { "" } else { "never returns" };
            [
                agent.into(),
                choice.counter.to_string(),
                slot.into(),
                u8::from(choice.odd).to_string(),
                fate.into(),
            ]
        }));
        let message = format!(
            "agents {verb} for different generations, because they race on the counter that picks slot and parity"
        );
        let draft = names
            .draft(Kind::SplitGeneration, grade, message)
            .at("read", load, format!("{} loads the counter", names.agent(load.agent)))
            .at(
                "write",
                store,
                format!("{} advances it, and nothing orders the two", names.agent(store.agent)),
            )
            .at("wait", first.place, first.label(names))
            .maybe_at("wait", other.map(|other| other.place), |_| {
                other.map_or(String::new(), |other| other.label(names))
            });
        let load = names.locate(load.site);
        let store = names.locate(store.site);
        Some(draft.notes(table(&rows)).help(format!("put a barrier between the load at {load} and the store at {store}, for example by loading ahead of the barrier that precedes it")))
    }
}
