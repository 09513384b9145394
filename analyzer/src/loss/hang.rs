//! The hang at the end of a trace that has lost records.
//!
//! A run that is killed leaves its agents in waits too, and a timeout cannot tell slow from hung.
//! So a hang is `observed` only if the totals give the final state of every object that is waited
//! on, and no wait can return in it. If some state is lost, it is `suspected`.

use trace_formats::{AgentId, ObjectId, ObjectKind, Op, Until};

use super::phases::Shares;
use super::survey::{ObjectUse, Survey};
use crate::draft::counted;
use crate::objects::{Obstacle, Operation, State, condition, is_odd};
use crate::replay::hang::{self, Blocked};
use crate::{Finding, Grade};

/// What the evidence says of a wait that never returned.
enum Prospect {
    CanReturn,
    Blocked(Obstacle),
    /// Nothing shows that it can return, but its object's state is lost.
    Unknown(Obstacle),
}

pub fn finding(survey: &Survey) -> Option<Finding> {
    // An agent that is still running may yet end any wait.
    if survey.have_all_exited() || !survey.agents.iter().all(|agent| agent.is_at_rest()) {
        return None;
    }
    let mut is_proved = true;
    let mut blocked = Vec::new();
    for &wait in survey.agents.iter().flat_map(|agent| &agent.stuck) {
        let obstacle = match prospect(survey, &wait) {
            Prospect::CanReturn => return None,
            Prospect::Blocked(obstacle) => obstacle,
            Prospect::Unknown(obstacle) => {
                is_proved = false;
                obstacle
            }
        };
        blocked.push(Blocked { wait, obstacle });
    }
    let exits = survey.agents.iter().filter_map(|agent| agent.exit);
    let exits: Vec<_> = exits.map(|point| hang::Exit { point, after: None }).collect();
    let grade = if is_proved { Grade::Observed } else { Grade::Suspected };
    let mut finding = hang::finding(survey.names, &blocked, &exits, grade);
    if is_proved {
        finding.notes.push("records were lost, so this rests on the tallies".into());
    } else {
        finding.notes.push("records were lost, and no tallies show what these waits found".into());
    }
    Some(finding)
}

fn prospect(survey: &Survey, wait: &Operation) -> Prospect {
    let Some((&id, object)) = wait.event.object.and_then(|id| survey.objects.get_key_value(&id))
    else {
        // Its own other lanes hold it back, and they are stuck too.
        return Prospect::Blocked(obstacle(
            "its other lanes",
            "that they are elsewhere",
            vec![wait.point.agent],
        ));
    };
    let judge = Judge { survey, id, object, waiter: wait.point.agent };
    match (survey.kind(id), wait.event.op) {
        (ObjectKind::Barrier { members }, _) => judge.barrier(members),
        (_, Op::WaitPhase { phase, .. }) => judge.phase_barrier(is_odd(phase)),
        (ObjectKind::Mutex, _) => judge.mutex(),
        (ObjectKind::Flag { .. }, Op::Wait { until, seen }) => judge.flag(until, seen),
        (_, op) => judge.counter(op),
    }
}

const LOST_STATE: &str = "a state that was lost";

fn obstacle(
    expected: impl Into<String>,
    found: impl Into<String>,
    suppliers: Vec<AgentId>,
) -> Obstacle {
    Obstacle {
        supplied: None,
        expected: expected.into(),
        found: found.into(),
        suppliers,
        hint: None,
    }
}

struct Judge<'a> {
    survey: &'a Survey<'a>,
    id: ObjectId,
    object: &'a ObjectUse,
    waiter: AgentId,
}

impl Judge<'_> {
    fn others(&self, mut agents: Vec<AgentId>) -> Vec<AgentId> {
        agents.retain(|&agent| agent != self.waiter);
        agents
    }

    /// The arrivals of a few agents that are behind, and of one that is not, in words.
    fn arrivals(&self, behind: &[AgentId], count: impl Fn(AgentId) -> u32) -> String {
        let ahead = self.object.agents(|counts| counts.given > 0);
        let ahead = ahead.iter().filter(|agent| !behind.contains(agent)).take(1);
        let tally = |&agent: &AgentId| {
            format!(
                "{} has made {}",
                self.survey.names.agent(agent),
                counted(count(agent), "arrival")
            )
        };
        behind.iter().take(3).chain(ahead).map(tally).collect::<Vec<_>>().join(", ")
    }

    fn barrier(&self, members: &[AgentId]) -> Prospect {
        let names = self.survey.names;
        let outline = |agent: AgentId| &self.survey.agents[agent.index()];
        let arrivals = |agent| self.object.users.get(&agent).map_or(0, |usage| usage.arrivals());
        let lanes = |agent: AgentId| names.group.agents[agent.index()].lanes;
        let is_awaited = |agent: &AgentId| match self.object.expected {
            Some(_) => self.object.users.contains_key(agent),
            None => {
                (members.is_empty() || members.contains(agent)) && outline(*agent).exit.is_none()
            }
        };
        let awaited: Vec<_> = names.agent_ids().filter(is_awaited).collect();
        // Counts of arrivals compare only if each generation takes the same agents.
        let all_lanes: u32 = awaited.iter().copied().map(lanes).sum();
        let is_regular = self.object.expected.is_none_or(|expected| all_lanes <= expected);
        let is_counted = is_regular && self.survey.has_totals(self.object);
        let has_come = |agent: &AgentId| match is_counted {
            true => arrivals(*agent) >= arrivals(self.waiter),
            false => outline(*agent).stuck.iter().any(|wait| wait.event.object == Some(self.id)),
        };
        let (present, absent): (Vec<_>, Vec<_>) = awaited.into_iter().partition(has_come);
        let is_complete = match self.object.expected {
            Some(expected) => present.into_iter().map(lanes).sum::<u32>() >= expected,
            None => absent.is_empty(),
        };
        let expected =
            self.object.expected.map_or("every member".into(), |it| counted(it, "thread"));
        if is_complete {
            Prospect::CanReturn
        } else if is_counted {
            let found = format!("that {}", self.arrivals(&absent, arrivals));
            Prospect::Blocked(obstacle(expected, found, absent))
        } else {
            Prospect::Unknown(obstacle(expected, LOST_STATE, absent))
        }
    }

    fn phase_barrier(&self, is_odd: bool) -> Prospect {
        let expected = format!("a phase of parity {} to end", u8::from(is_odd));
        let arrivers = self.object.agents(|counts| counts.given > 0);
        let declared = self.survey.depth(self.id, self.object).filter(|&count| count > 0);
        let shares = Shares::new(self.object, declared);
        let count = declared.or(shares.as_ref().map(|shares| shares.count));
        let Some((totals, count)) = self.survey.totals(self.object).zip(count) else {
            return Prospect::Unknown(obstacle(expected, LOST_STATE, self.others(arrivers)));
        };
        // Bytes are not tallied. A phase that has its arrivals may be about to get them too.
        let open = totals.given / count;
        if is_odd != (open % 2 == 1) {
            return Prospect::CanReturn;
        }
        let given = |agent: AgentId| self.object.users[&agent].known().given;
        let is_behind = |agent: &AgentId| {
            shares.as_ref().is_none_or(|shares| given(*agent) / shares.of[agent] <= open)
        };
        let behind: Vec<_> = arrivers.into_iter().filter(is_behind).collect();
        let mut found =
            format!("phase {open}, {} of {} in", totals.given % count, counted(count, "arrival"));
        if !behind.is_empty() {
            found += &format!("; {}", self.arrivals(&behind, given));
        }
        Prospect::Blocked(obstacle(expected, found, behind))
    }

    fn mutex(&self) -> Prospect {
        // A lock by the holder is tallied though it does nothing, so a surviving record is surer.
        let holds = |usage: &super::survey::Usage| match usage.last {
            Some(last) => last.event.op == Op::Lock,
            None => usage.known().surplus() < 0,
        };
        let mut users = self.object.users.iter();
        let Some((&holder, _)) =
            users.find(|(agent, usage)| **agent != self.waiter && holds(usage))
        else {
            return Prospect::CanReturn;
        };
        let found = format!("it held by {}", self.survey.names.agent(holder));
        Prospect::Blocked(obstacle("it to be freed", found, vec![holder]))
    }

    fn flag(&self, until: Until, seen: Option<u64>) -> Prospect {
        let writers = self.object.agents(|counts| counts.given > 0);
        // The last of one writer's stores is the final value. Among several, the last is not known.
        let last = match writers[..] {
            [only] if self.survey.has_totals(self.object) => self.object.users[&only].last,
            _ => None,
        };
        let value = last.and_then(|last| match last.event.op {
            Op::Store { value } | Op::Update { value } => value,
            _ => None,
        });
        let suppliers = self.others(writers);
        let Some(value) = value else { return self.by_reading(until, seen, suppliers) };
        // A wait with no condition is a spin on the value that it saw.
        let can_return =
            if until == Until::Any { seen != Some(value) } else { self.is_ended_by(until, value) };
        if can_return {
            return Prospect::CanReturn;
        }
        Prospect::Blocked(obstacle(condition(until), format!("value {value}"), suppliers))
    }

    /// A semaphore, buffer or mailbox.
    fn counter(&self, op: Op) -> Prospect {
        let needs_gets =
            matches!(op, Op::Send | Op::Wait { until: Until::Room(_) | Until::AtMost(_), .. });
        let suppliers = self.others(
            self.object
                .agents(|counts| if needs_gets { counts.taken > 0 } else { counts.given > 0 }),
        );
        let (expected, op) = match op {
            // The totals are newer than the wait's last reading.
            Op::Wait { until, .. } if self.final_state().is_some() && until != Until::Any => {
                (condition(until), Op::Wait { until, seen: None })
            }
            Op::Wait { until, seen } => return self.by_reading(until, seen, suppliers),
            Op::Send => ("room".into(), op),
            _ => ("a message".into(), op),
        };
        match self.final_state() {
            None => Prospect::Unknown(obstacle(expected, LOST_STATE, suppliers)),
            Some(state) if state.allows(self.waiter, &op) => Prospect::CanReturn,
            Some(state) => {
                Prospect::Blocked(obstacle(expected, state.describe(self.survey.names), suppliers))
            }
        }
    }

    /// The final state of a counter, unless the totals cannot give it.
    fn final_state(&self) -> Option<State> {
        let Self { survey, id, object, .. } = *self;
        let value = survey.initial_value(id, object) + survey.totals(object)?.surplus();
        let mut state = State::new(survey.names.group, id)?;
        if let Some((value, depth)) = object.init {
            state.step(self.waiter, &Op::Init { value, depth });
        }
        state.resume_at(value);
        // An operation that saturated was tallied and had no effect.
        let has_saturated = match *survey.kind(id) {
            ObjectKind::Semaphore { ceiling, .. } => value < 0 || value > ceiling.into(),
            _ => false,
        };
        let lacks_depth = object.has_room_wait && survey.depth(id, object).is_none();
        (!has_saturated && !lacks_depth && !object.has_open_poll).then_some(state)
    }

    /// Judges by what the wait last read, which may be stale.
    fn by_reading(&self, until: Until, seen: Option<u64>, suppliers: Vec<AgentId>) -> Prospect {
        if seen.is_some_and(|seen| self.is_ended_by(until, seen)) {
            return Prospect::CanReturn;
        }
        let found = seen.map_or(LOST_STATE.into(), |seen| format!("the reading {seen}"));
        Prospect::Unknown(obstacle(condition(until), found, suppliers))
    }

    fn is_ended_by(&self, until: Until, value: u64) -> bool {
        State::new(self.survey.names.group, self.id).is_some_and(|it| it.is_ended_by(until, value))
    }
}
