//! What the end of a replay means: a whole run, a hang, or evidence that stops short.

use std::collections::BTreeMap;

use trace_formats::{AgentId, ObjectId, Op};

use super::hang::{self, Blocked};
use super::{End, Replay};
use crate::draft::Place;
use crate::objects::{Ledger, Obstacle, Operation};
use crate::verdicts::{Suspicion, Verdicts};
use crate::{Coverage, Finding};

/// The result of one replay.
pub struct Outcome {
    pub findings: Vec<Finding>,
    /// Each race, with the places of its accesses if neither agent follows the other.
    pub races: Vec<(Finding, Option<[Place; 2]>)>,
    /// How many of them were found before a guard or phase test failed, if one did.
    pub sure_races: Option<usize>,
    pub suspicions: Vec<Suspicion>,
    pub incomplete: Vec<String>,
    pub damage: Vec<String>,
    pub coverage: Coverage,
    pub ledgers: BTreeMap<ObjectId, Ledger>,
    /// It ended short of the trace, after a choice that it could have made differently.
    pub chose_badly: bool,
    pub dropped_too_early: bool,
    pub has_loss: bool,
}

impl Replay<'_> {
    pub(super) fn finish(mut self) -> Outcome {
        let names = self.context.names;
        let is_short = self.runners.iter().any(|runner| runner.pending.is_some())
            || self.context.verdicts.contradiction.is_some();
        let is_broken = self.runners.iter().any(|runner| runner.end == Some(End::Broken));
        if !self.context.verdicts.has_given_up && !is_broken {
            self.judge_waits();
        }
        let whole = self
            .runners
            .iter()
            .all(|runner| runner.end == Some(End::Exited) && runner.stuck.is_empty());
        let mut ledgers = BTreeMap::new();
        for (object, rules) in self.scheduler.used() {
            rules.finish(whole, &mut self.context);
            ledgers.extend(rules.take_ledger().map(|ledger| (object, ledger)));
        }
        let coverage = Coverage {
            events: self.events(),
            lane_accesses: self.context.races.lane_accesses,
            groups: 1,
        };
        let context = &mut self.context;
        context.locks.predict(names, &mut context.verdicts);

        let Verdicts { findings: protocol, suspicions, mut incomplete, contradiction, .. } =
            std::mem::take(&mut context.verdicts);
        incomplete.extend(contradiction);
        let mut findings = context.origins.findings(names, &context.races.log);
        findings.append(&mut context.races.out_of_bounds);
        findings.extend(protocol);
        findings.extend(context.races.lifetimes.findings(names, &context.order));
        Outcome {
            findings,
            races: context.races.log.findings().collect(),
            sure_races: context.races.log.sure,
            suspicions,
            incomplete,
            damage: self.damage,
            coverage,
            ledgers,
            has_loss: self.has_loss,
            chose_badly: is_short && !is_broken && self.scheduler.has_chosen,
            dropped_too_early: context.races.dropped_too_early,
        }
    }

    /// Reports a hang if every agent has exited or waits for what cannot come, and else what is
    /// missing.
    fn judge_waits(&mut self) {
        let names = self.context.names;
        let running: Vec<_> =
            self.agents_where(|runner| runner.end == Some(End::Stopped) && runner.stuck.is_empty());
        if !running.is_empty() {
            return self
                .context
                .verdicts
                .lack(format!("the trace ends before {} had finished", names.agents(running)));
        }
        let unreplayed = self
            .runners
            .iter()
            .filter_map(|runner| runner.pending)
            .map(|pending| pending.operation);
        let mut waits: Vec<Operation> = unreplayed.collect();
        if let Some(wait) = waits.first().filter(|_| names.header.knows.returns) {
            return self.context.verdicts.contradiction(names, wait.place);
        }
        waits.extend(self.runners.iter().flat_map(|runner| &runner.stuck));
        waits.sort_by_key(|wait| wait.place.agent);
        let mut blocked = Vec::new();
        for wait in waits {
            match self.obstacle(&wait) {
                Some(obstacle) => blocked.push(Blocked { wait, obstacle }),
                None => {
                    let agent = names.agent(wait.place.agent);
                    let site = names.locate(wait.place.site);
                    return self.context.verdicts.lack(format!(
                        "the trace ends while {agent} is in a wait at {site} that can still return"
                    ));
                }
            }
        }
        if !blocked.is_empty() {
            let finding = hang::finding(names, &blocked, &self.context.verdicts.exits);
            self.context.verdicts.add(finding);
        }
    }

    fn agents_where(&self, accept: impl Fn(&super::Runner) -> bool) -> Vec<AgentId> {
        (0..self.runners.len())
            .filter(|&index| accept(&self.runners[index]))
            .map(|index| AgentId(index as u32))
            .collect()
    }

    fn obstacle(&mut self, wait: &Operation) -> Option<Obstacle> {
        let Some(object) = wait.event.object else {
            let hint = Some("make every lane that the mask names reach this instruction".into());
            let obstacle = Obstacle {
                expected: "its other lanes".into(),
                found: "that they are elsewhere".into(),
                suppliers: vec![wait.place.agent],
                hint,
            };
            return (wait.event.op == Op::SyncLanes).then_some(obstacle);
        };
        self.scheduler.rules(object, &mut self.context)?.obstacle(wait, &mut self.context)
    }
}
