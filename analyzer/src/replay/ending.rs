//! What the end of a replay means: a whole run, a hang, or evidence that stops short.

use std::collections::BTreeMap;

use trace_formats::{AgentId, ObjectId, Op};

use super::hang::{self, Blocked};
use super::{End, Replay};
use crate::conclusions::{Conclusions, Prediction};
use crate::draft::Point;
use crate::fix::Advice;
use crate::objects::{CounterHistory, Obstacle, Operation};
use crate::{Coverage, Finding, Gap};

/// The result of one replay.
pub struct ReplayResult {
    pub findings: Vec<Finding>,
    /// Each race, with the places of its accesses if neither agent follows the other.
    pub races: Vec<(Finding, Option<[Point; 2]>)>,
    /// How many of them were found before a guard or phase test failed, if one did.
    pub sure_races: Option<usize>,
    pub predictions: Vec<Prediction>,
    pub gaps: Vec<Gap>,
    pub damage: Vec<String>,
    pub coverage: Coverage,
    pub histories: BTreeMap<ObjectId, CounterHistory>,
    /// It ended short of the trace, after a choice that it could have made differently.
    pub is_stuck_after_choice: bool,
    pub dropped_too_early: bool,
    pub has_loss: bool,
}

impl Replay<'_> {
    pub(super) fn finish(mut self) -> ReplayResult {
        let names = self.context.names;
        let is_short = self.runners.iter().any(|runner| runner.pending.is_some())
            || self.context.conclusions.contradiction.is_some();
        let is_broken = self.runners.iter().any(|runner| runner.end == Some(End::Broken));
        if !self.context.conclusions.has_given_up && !is_broken {
            self.judge_waits();
        }
        let whole = self
            .runners
            .iter()
            .all(|runner| runner.end == Some(End::Exited) && runner.stuck.is_empty());
        let mut histories = BTreeMap::new();
        for (object, rules) in self.scheduler.used() {
            rules.finish(whole, &mut self.context);
            histories.extend(rules.take_history().map(|history| (object, history)));
        }
        let coverage = Coverage {
            events: self.events(),
            lane_accesses: self.context.races.lane_accesses,
            groups: 1,
        };
        let context = &mut self.context;
        context.locks.predict(names, &mut context.conclusions);

        let Conclusions { findings: protocol, predictions, mut gaps, contradiction, .. } =
            std::mem::take(&mut context.conclusions);
        gaps.extend(contradiction);
        let mut findings = context.origins.findings(names, &context.races.log);
        findings.append(&mut context.races.out_of_bounds);
        findings.extend(protocol);
        findings.extend(context.races.lifetimes.findings(names, &context.clocks));
        ReplayResult {
            findings,
            races: context.races.log.findings().collect(),
            sure_races: context.races.log.sure,
            predictions,
            gaps,
            damage: self.damage,
            coverage,
            histories,
            has_loss: self.has_loss,
            is_stuck_after_choice: is_short && !is_broken && self.scheduler.has_chosen,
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
                .conclusions
                .add_gap(Gap::Unfinished { agents: names.agents(running) });
        }
        let unreplayed = self
            .runners
            .iter()
            .filter_map(|runner| runner.pending)
            .map(|pending| pending.operation);
        let mut waits: Vec<Operation> = unreplayed.collect();
        if let Some(wait) = waits.first().filter(|_| names.header.knows.returns) {
            return self.context.conclusions.contradiction(names, wait.point);
        }
        waits.extend(self.runners.iter().flat_map(|runner| &runner.stuck));
        waits.sort_by_key(|wait| wait.point.agent);
        let mut blocked = Vec::new();
        for wait in waits {
            match self.obstacle(&wait) {
                Some(obstacle) => blocked.push(Blocked { wait, obstacle }),
                None => {
                    let agent = names.agent(wait.point.agent).into();
                    let site = names.site_at(wait.point);
                    return self.context.conclusions.add_gap(Gap::PendingWait { agent, site });
                }
            }
        }
        if !blocked.is_empty() {
            let finding = hang::finding(names, &blocked, &self.context.conclusions.exits);
            self.context.conclusions.add(finding);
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
            let hint = Some(Advice::ReachWithAllLanes);
            let obstacle = Obstacle {
                expected: "its other lanes".into(),
                found: "that they are elsewhere".into(),
                suppliers: vec![wait.point.agent],
                hint,
            };
            return (wait.event.op == Op::SyncLanes).then_some(obstacle);
        };
        self.scheduler.rules(object, &mut self.context)?.obstacle(wait, &mut self.context)
    }
}
