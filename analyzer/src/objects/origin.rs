//! Waits whose barrier or parity was computed from a load of shared memory.
//!
//! Agents at one wait instruction may rightly use different barriers. That is a split only when
//! they took the choice from a location on which they raced.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use trace_formats::{AgentId, ObjectId, Op, SiteId};

use super::Operation;
use super::phase::is_odd;
use crate::draft::{Names, Point, table};
use crate::fix::Advice;
use crate::races::RaceLog;
use crate::{Finding, Grade, Kind, Role};

/// How many executions of one wait the agents may be apart and still be compared.
const WINDOW: u32 = 16;

#[derive(Clone, Copy, Debug)]
struct Selection {
    point: Point,
    counter: u64,
    barrier: ObjectId,
    odd: bool,
    returned: bool,
}

/// The executions of one wait instruction in one domain.
#[derive(Debug, Default)]
struct Executions {
    counts: FxHashMap<AgentId, u32>,
    selections: BTreeMap<u32, Vec<Selection>>,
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
        let point = wait.point;
        let executions = self
            .waits
            .entry((origin.site, point.site, names.group.agents[point.agent.index()].domain))
            .or_default();
        let count = executions.counts.entry(point.agent).or_default();
        let number = std::mem::replace(count, *count + 1);
        if executions.split.is_some_and(|split| split < number) {
            return;
        }
        let selection = Selection {
            point,
            counter: origin.value,
            barrier,
            odd: is_odd(phase),
            returned: wait.event.returned,
        };
        let selections = executions.selections.entry(number).or_default();
        if selections.iter().any(|other| selection.differs_from(other)) {
            executions.split = Some(number);
        }
        selections.push(selection);
        if executions.split.is_none() {
            executions.selections.remove(&number.wrapping_sub(WINDOW));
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

impl Selection {
    fn differs_from(&self, other: &Self) -> bool {
        self.counter != other.counter && (self.barrier, self.odd) != (other.barrier, other.odd)
    }

    fn label(&self, names: Names) -> String {
        format!(
            "{} waits on {} for parity {}",
            names.agent(self.point.agent),
            names.object(self.barrier),
            u8::from(self.odd)
        )
    }
}

impl Executions {
    fn finding(&self, names: Names, (load, store): (Point, Point)) -> Option<Finding> {
        let mut selections = self
            .split
            .map_or(self.selections.values().next(), |split| self.selections.get(&split))?
            .clone();
        selections.sort_by_key(|selection| selection.point.agent);
        let first = selections[0];
        let other = selections.iter().find(|other| first.differs_from(other));
        let (grade, verb) = if other.is_some() {
            (Grade::Observed, "wait")
        } else {
            (Grade::Suspected, "can wait")
        };
        let mut rows = vec![["agent", "counter", "slot", "parity", ""].map(String::from)];
        rows.extend(selections.iter().map(|selection| {
            let agent = names.agent(selection.point.agent);
            let slot = names.object(selection.barrier);
            let fate = if selection.returned { "" } else { "never returns" };
            [
                agent.into(),
                selection.counter.to_string(),
                slot.into(),
                u8::from(selection.odd).to_string(),
                fate.into(),
            ]
        }));
        let message = format!(
            "agents {verb} for different generations, because they race on the counter that picks \
             slot and parity"
        );
        let draft = names
            .draft(Kind::SplitGeneration, grade, message)
            .at(Role::Read, load, format!("{} loads the counter", names.agent(load.agent)))
            .at(
                Role::Write,
                store,
                format!("{} advances it, and nothing orders the two", names.agent(store.agent)),
            )
            .at(Role::Wait, first.point, first.label(names))
            .maybe_at(Role::Wait, other.map(|other| other.point), |_| {
                other.map_or(String::new(), |other| other.label(names))
            });

        Some(draft.notes(table(&rows)).fix(Advice::OrderCounter { store: names.site_at(store) }))
    }
}
