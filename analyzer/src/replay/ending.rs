//! What the end of a replay means: a whole run, a hang, or evidence that stops short.

use std::collections::{BTreeMap, BTreeSet};

use trace_formats::{AgentId, ObjectId, Op, SiteId};

use super::hang::{self, Blocked, Exit};
use super::{End, Replay};
use crate::conclusions::{Conclusions, Prediction};
use crate::draft::Point;
use crate::fix::Advice;
use crate::objects::word_drift::{self, Harm};
use crate::objects::{CounterHistory, Locksets, Obstacle, Operation, Slip};
use crate::races::{Method, Race};
use crate::{Coverage, Finding, Gap, Grade, Kind, Severity};

/// The result of one replay.
pub struct ReplayResult {
    pub findings: Vec<Finding>,
    pub races: Vec<Race>,
    /// How many of them were found before a protocol test failed, if one did.
    pub races_before_failure: Option<usize>,
    /// The clocks miss no order. The rule for several suppliers can, and so can a window that was
    /// lined up by assumption or did not replay to its end.
    pub is_order_exact: bool,
    pub slip: Option<Slip>,
    pub has_shared_mutex: bool,
    /// See [`Locksets`].
    pub dependent_locks: BTreeSet<SiteId>,
    pub has_too_many_locksets: bool,
    pub predictions: Vec<Prediction>,
    pub gaps: Vec<Gap>,
    pub damage: Vec<String>,
    pub coverage: Coverage,
    pub histories: BTreeMap<ObjectId, CounterHistory>,
    /// It ended short of the trace, after a choice that it could have made differently.
    pub is_stuck_after_choice: bool,
    pub dropped_too_early: bool,
    pub has_proxy: bool,
    /// It has left out trips that repeat. See [`is_believable`](Self::is_believable).
    pub has_folded: bool,
    /// It has described a race since then, with positions that are off.
    pub has_late_race: bool,
    /// If set, its races are not all known, and a replay by this method must follow.
    pub next_method: Option<Method>,
    pub has_loss: bool,
    /// Some lanes converge, so that a replay in which they keep up could find fewer races.
    pub has_convergence: bool,
    /// It has withheld order that devices give and the manual does not promise.
    pub has_withheld_order: bool,
    /// Some operation on a phase barrier had the scope of its domain.
    pub has_narrow_phase_scope: bool,
}

impl ReplayResult {
    pub fn add_gap(&mut self, gap: Gap) {
        if !self.gaps.contains(&gap) {
            self.gaps.push(gap);
        }
    }

    /// Whether it says what a replay that folds nothing would.
    pub fn is_believable(&self) -> bool {
        !self.has_folded || self.has_only_early_races()
    }

    fn has_only_early_races(&self) -> bool {
        self.findings.is_empty()
            && !self.has_late_race
            && (self.races.is_empty() || self.slip.is_none())
            && self.predictions.is_empty()
            && self.gaps.is_empty()
            && self.damage.is_empty()
            && !self.is_stuck_after_choice
    }
}

impl Replay<'_> {
    pub(super) fn finish(mut self) -> ReplayResult {
        let names = self.context.names;
        // The trace holds operations that the replay could not get through.
        let is_short = self.runners.iter().any(|runner| runner.pending.is_some())
            || self.context.conclusions.contradiction.is_some();
        let is_broken = self.runners.iter().any(|runner| runner.end == Some(End::Broken));
        // How a run with a loss ends is judged from its tallies.
        let is_window = self.window.is_some();
        self.context.conclusions.is_muted = is_window;
        if let Some(crowding) = self.crowding {
            // Blocks that all wait for a lock whose holder has gone gain nothing from more blocks.
            let finding =
                self.hang_on_a_lock().unwrap_or_else(|| crowding.finding(names, Grade::Observed));
            self.context.conclusions.add(finding);
        } else if !self.context.conclusions.has_given_up && !is_broken && !is_window {
            self.judge_waits();
        }
        // Only then is what is left on an object final.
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
            global_accesses: self.context.races.global.lane_accesses,
            groups: 1,
        };
        let context = &mut self.context;
        context.locks.predict(names, &mut context.conclusions);
        let (global_races, early_flags) = context.races.global.findings();
        early_flags.into_iter().for_each(|flag| word_drift::judge(flag, Harm::EarlyPoll, context));

        let Conclusions {
            findings: mut protocol, mut predictions, mut gaps, contradiction, ..
        } = std::mem::take(&mut context.conclusions);
        gaps.extend(contradiction);
        if let Some(window) = &self.window {
            protocol.retain(|it| it.kind == Kind::RegisterHazard || window.has_admitted(it));
            predictions.retain(|it| !it.needs_proof && window.has_admitted(&it.finding));
            let has_failed = !predictions.is_empty()
                || protocol.iter().any(|it| it.kind != Kind::RegisterHazard);
            context.races.log.races_before_failure = has_failed.then_some(0);
        }
        let mut findings = Vec::new();
        // These two rules count from the start of the run.
        if !is_window {
            findings = context.origins.findings(names, &context.races.log);
        }
        findings.append(&mut context.races.out_of_bounds);
        for mut race in global_races {
            // The rule for a counter with several suppliers can miss order, and no witness is
            // sought for a race in global memory.
            if !histories.is_empty() {
                if race.severity == Severity::Error && !gaps.contains(&Gap::UndecidedRace) {
                    gaps.push(Gap::UndecidedRace);
                }
                race.set_grade(Grade::Suspected);
            }
            findings.push(race);
        }
        findings.extend(protocol);
        if !is_window {
            findings.extend(context.races.lifetimes.findings(names, &context.clocks));
        }
        let log = &mut context.races.log;
        let has_late_race = self.folder.first_fold.is_some_and(|it| it != log.revision);
        let locksets = log.locksets.as_ref();
        ReplayResult {
            findings,
            races: std::mem::take(&mut log.races),
            races_before_failure: log.races_before_failure,
            is_order_exact: histories.is_empty()
                && self.window.is_none_or(|window| window.is_exact && !is_short),
            slip: context.pairing.slip,
            has_shared_mutex: context.locks.has_shared_mutex(),
            dependent_locks: locksets.map(Locksets::dependent_locks).unwrap_or_default(),
            has_too_many_locksets: locksets.is_some_and(|it| it.has_overflowed),
            predictions,
            gaps,
            damage: self.damage,
            coverage,
            histories,
            has_loss: self.has_loss,
            has_convergence: self.has_convergence,
            has_withheld_order: context.clocks.has_withheld_order,
            has_narrow_phase_scope: context.phase_scopes.is_any_narrow,
            is_stuck_after_choice: is_short && !is_broken && self.scheduler.has_chosen,
            dropped_too_early: context.races.dropped_too_early,
            has_proxy: context.races.has_proxy,
            has_folded: self.folder.first_fold.is_some(),
            has_late_race,
            next_method: context.races.next_method(),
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
        // If the trace knows that such a wait returned, the fault is the trace's and not a hang.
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
        if blocked.is_empty() {
            return;
        }
        let finding = self.hang(&blocked);
        self.context.conclusions.add(finding);
        let counts = |it: &&Blocked| !matches!(it.obstacle.hint, Some(Advice::FreeLock { .. }));
        let objects = blocked.iter().filter(counts).filter_map(|it| it.wait.event.object);
        for object in BTreeSet::from_iter(objects) {
            word_drift::judge(object, Harm::Hang, &mut self.context);
        }
    }

    fn hang(&self, blocked: &[Blocked]) -> Finding {
        let exits = &self.context.conclusions.exits;
        let last_operation = |exit: &Point| self.context.clocks.state(exit.agent).now.after;
        let exits: Vec<_> =
            exits.iter().map(|it| Exit { point: *it, after: last_operation(it) }).collect();
        hang::finding(self.context.names, blocked, &exits, Grade::Observed)
    }

    /// The hang, if every poll of global memory that is stuck tries a lock that was never freed.
    fn hang_on_a_lock(&mut self) -> Option<Finding> {
        let objects = &self.context.names.group.objects;
        let waits: Vec<_> = self.runners.iter().flat_map(|runner| &runner.stuck).copied().collect();
        let block = |wait| Some(Blocked { obstacle: self.obstacle(&wait)?, wait });
        let blocked: Vec<_> = waits.into_iter().filter_map(block).collect();
        let is_poll = |it: &&Blocked| {
            it.wait.event.object.is_some_and(|it| objects[it.index()].word.is_some())
        };
        let tries_lock = |it: &Blocked| matches!(it.obstacle.hint, Some(Advice::FreeLock { .. }));
        let mut polls = blocked.iter().filter(is_poll).peekable();
        (polls.peek().is_some() && polls.all(tries_lock)).then(|| self.hang(&blocked))
    }

    fn agents_where(&self, accept: impl Fn(&super::Runner) -> bool) -> Vec<AgentId> {
        (0..self.runners.len())
            .filter(|&index| accept(&self.runners[index]))
            .map(|index| AgentId(index as u32))
            .collect()
    }

    fn obstacle(&mut self, wait: &Operation) -> Option<Obstacle> {
        if let Op::Request { wanted, found, remedy, .. } = wait.event.op {
            let text = |id| self.context.names.text(id).to_owned();
            let hint = Some(Advice::Stated(text(remedy)));
            return Some(Obstacle {
                supplied: None,
                expected: text(wanted),
                found: text(found),
                suppliers: Vec::new(),
                hint,
            });
        }
        let Some(object) = wait.event.object else {
            let hint = Some(Advice::ReachWithAllLanes);
            let obstacle = Obstacle {
                supplied: None,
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
