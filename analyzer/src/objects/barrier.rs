//! Counting barriers: whole-group, named and split. Arrivals pair by count, never by site.
//!
//! With an explicit count, any arrivals fill a generation. So every arrival must come after the
//! whole previous generation in every schedule, or it could have been counted there instead.

use std::hash::Hash;
use std::rc::Rc;

use trace_formats::{AgentId, Event, Group, ObjectId, Op, SiteId};

use super::{Context, Obstacle, Operation, Readiness, Rules};
use crate::clocks::{AcquireMode, Published};
use crate::conclusions::{Goal, Prediction};
use crate::draft::{Point, counted};
use crate::fix::Advice;
use crate::replay::ControlState;
use crate::{Grade, Kind, Role};

#[derive(Clone, Copy, Debug, Hash)]
struct Participant {
    lanes: u32,
    /// It is a member, and has not exited.
    awaited: bool,
    /// The generation of its last arrival.
    arrived: Option<u32>,
}

#[derive(Clone, Debug, Hash)]
pub struct State {
    participants: Vec<Participant>,
    member_lanes: u32,
    pub generation: u32,
    /// The lanes that have arrived in this generation.
    arrivals: u32,
    /// The count that its first arrival gave.
    expected: Option<u32>,
    /// The live members that have not arrived in it.
    absent: u32,
    live: u32,
}

impl State {
    pub fn new(group: &Group, members: &[AgentId]) -> Self {
        let participant = |agent: &trace_formats::Agent| Participant {
            lanes: agent.lanes,
            awaited: members.is_empty(),
            arrived: None,
        };
        let mut participants: Vec<_> = group.agents.iter().map(participant).collect();
        members.iter().for_each(|member| participants[member.index()].awaited = true);
        let awaited = || participants.iter().filter(|participant| participant.awaited);
        let live = awaited().count() as u32;
        let member_lanes = awaited().map(|participant| participant.lanes).sum();
        Self {
            participants,
            member_lanes,
            generation: 0,
            arrivals: 0,
            expected: None,
            absent: live,
            live,
        }
    }

    #[inline]
    fn has_arrived(&self, agent: AgentId) -> bool {
        self.participants[agent.index()].arrived == Some(self.generation)
    }

    #[inline]
    pub fn allows(&self, agent: AgentId, op: &Op) -> bool {
        !matches!(op, Op::Await) || !self.has_arrived(agent)
    }

    #[inline(always)]
    pub fn step(&mut self, agent: AgentId, op: &Op) {
        let is_absent = self.participants[agent.index()].awaited && !self.has_arrived(agent);
        let participant = &mut self.participants[agent.index()];
        match *op {
            Op::Arrive { expected } | Op::Meet { expected } => {
                self.expected = if self.arrivals == 0 { expected } else { self.expected };
                self.arrivals = self.arrivals.saturating_add(participant.lanes);
                participant.arrived = Some(self.generation);
            }
            Op::Exit => self.live -= u32::from(std::mem::take(&mut participant.awaited)),
            _ => return,
        }
        self.absent -= u32::from(is_absent);
        let is_complete = self.expected.map_or(self.absent == 0, |count| self.arrivals >= count);
        if self.arrivals > 0 && is_complete {
            self.generation = self.generation.wrapping_add(1);
            self.arrivals = 0;
            self.absent = self.live;
        }
    }

    pub fn describe(&self) -> String {
        match self.expected {
            _ if self.arrivals == 0 => format!("generation {}, nobody there", self.generation),
            Some(expected) => {
                format!(
                    "generation {}, {} of {expected} threads there",
                    self.generation, self.arrivals
                )
            }
            None => format!(
                "generation {}, {} missing",
                self.generation,
                counted(self.absent, "member")
            ),
        }
    }
}

pub struct Barrier {
    id: ObjectId,
    state: State,
    /// What the arrivals of this generation have published.
    current: Published,
    arrivals: Vec<Point>,
    previous: Vec<Point>,
    /// The previous generation waited for every member.
    previous_was_whole: bool,
    /// The arrivals that wait as well. The end of the generation orders them all at once.
    meeting: Vec<(AgentId, AcquireMode)>,
    /// The agents that will wait later, if at all.
    passing: Vec<AgentId>,
    /// For each of those, what the generation of its last arrival published, from the end of that
    /// generation until the wait.
    results: Vec<Option<Rc<Published>>>,
    spares: [Rc<Published>; 2],
    /// What exited members published, and whether they left after arriving in this generation.
    departed: Vec<(Published, bool)>,
}

impl Barrier {
    pub fn new(id: ObjectId, state: State) -> Self {
        Self {
            id,
            results: vec![None; state.participants.len()],
            state,
            current: Published::default(),
            arrivals: Vec::new(),
            previous: Vec::new(),
            meeting: Vec::new(),
            passing: Vec::new(),
            previous_was_whole: true,
            spares: Default::default(),
            departed: Vec::new(),
        }
    }

    fn arrive(
        &mut self,
        operation: &Operation,
        expected: Option<u32>,
        context: &mut Context,
    ) -> bool {
        let Operation { point, event, .. } = operation;
        let has_not_waited = self.results[point.agent.index()].take().is_some();
        let disagrees = expected != self.state.expected || self.state.has_arrived(point.agent);
        // An agent that has waited for a generation of all members follows all its arrivals. In any
        // other case it may be ahead of one.
        let may_be_early = expected.is_some() || !self.previous_was_whole || has_not_waited;
        if self.state.arrivals > 0 && disagrees {
            self.judge_misuse(operation, expected, context);
        } else if may_be_early {
            self.test_early_arrival(operation, context);
        }
        context.clocks.release(point.agent, event, &mut self.current);
        self.arrivals.push(*point);
        if matches!(event.op, Op::Meet { .. }) && event.returned {
            self.meeting.push((point.agent, event.into()));
        } else {
            self.passing.push(point.agent);
        }
        self.step(point.agent, &event.op, context)
    }

    /// Steps the state, and hands out the generation if that completes it.
    #[inline(always)]
    fn step(&mut self, agent: AgentId, op: &Op, context: &mut Context) -> bool {
        let generation = self.state.generation;
        self.state.step(agent, op);
        let has_ended = self.state.generation != generation;
        if has_ended {
            self.complete_generation(context);
        }
        has_ended
    }

    fn complete_generation(&mut self, context: &mut Context) {
        self.previous_was_whole = self.state.expected.is_none();
        let sites = self.arrivals.iter().map(|arrival| arrival.site);
        if self.previous_was_whole
            && let Some(fault) = context.pairing.goes_wrong(sites)
        {
            let generation = self.state.generation.wrapping_sub(1);
            context.pairing.record(self.id, generation, &self.arrivals, fault);
            if let Some(slip) = context.pairing.slip.filter(|_| fault.diverges) {
                context.conclusions.add(slip.divergence(context.names));
            }
        }
        // An exit stands for an arrival at every later generation of all members.
        for (published, too_late) in &mut self.departed {
            if !std::mem::take(too_late) && self.previous_was_whole {
                self.current.merge(&context.clocks.layout, published);
            }
        }
        for &(agent, mode) in &self.meeting {
            context.clocks.acquire(agent, mode, &self.current);
        }
        self.meeting.clear();
        if !self.passing.is_empty() {
            let spare = &mut self.spares[self.state.generation as usize % 2];
            std::mem::swap(Rc::make_mut(spare), &mut self.current);
            self.passing
                .drain(..)
                .for_each(|agent| self.results[agent.index()] = Some(spare.clone()));
        }
        self.current.clear();
        std::mem::swap(&mut self.arrivals, &mut self.previous);
        self.arrivals.clear();
    }

    #[inline(never)]
    fn test_early_arrival(&self, operation: &Operation, context: &mut Context) {
        let progress = context.clocks.progress(operation.point.agent);
        let Some(&late) = self.previous.iter().find(|point| !point.precedes(progress)) else {
            return;
        };
        let names = context.names;
        let generation = self.state.generation;
        let barrier = names.object(self.id);
        let early = names.agent(operation.point.agent);
        let other = names.agent(late.agent);
        context.conclusions.predict(("early arrival", operation.point.site), || {
            let message =
                format!("{early} can arrive at {barrier} a generation early, in place of {other}");
            let early_label = format!("{early} arrives for generation {generation}");
            let previous = generation.wrapping_sub(1);
            let late_label =
                format!("{other} arrives for generation {previous}, and nothing orders the two");
            let finding = names
                .draft(Kind::SplitGeneration, Grade::Suspected, message)
                .at(Role::Arrive, operation.point, early_label)
                .at(Role::Arrive, late, late_label)
                .about(self.id)
                .fix(Advice::WaitForPreviousGeneration { agent: early.into() });
            let goal = Goal::state(move |state| match state {
                super::State::Barrier(state) => state.generation < generation,
                _ => false,
            });
            Prediction::new(finding, operation.point, progress, goal)
        });
    }

    #[cold]
    fn judge_misuse(&self, operation: &Operation, expected: Option<u32>, context: &mut Context) {
        let names = context.names;
        let point = operation.point;
        let barrier = names.object(self.id);
        let agent = names.agent(point.agent);
        let count = |expected: Option<u32>| expected.unwrap_or(self.state.member_lanes);
        // Without tickets, which counted arrivals share a generation is the replay's choice.
        let grade = if operation.ticketed || expected.is_none() {
            Grade::Observed
        } else {
            Grade::Possible
        };
        if count(expected) != count(self.state.expected) {
            let first = self.arrivals[0];
            let ours = count(expected);
            let theirs = count(self.state.expected);
            context.conclusions.report(("counts differ", point.site), || {
                names
                    .draft(
                        Kind::BarrierMisuse,
                        grade,
                        format!(
                            "one generation of {barrier} is given two counts, {theirs} and {ours}"
                        ),
                    )
                    .at(Role::Arrive, point, format!("{agent} expects {ours} threads"))
                    .at(
                        Role::Arrive,
                        first,
                        format!("{} expects {theirs}", names.agent(first.agent)),
                    )
                    .about(self.id)
                    .fix(Advice::UseOneCount { change: i64::from(theirs) - i64::from(ours) })
            });
        } else if let Some(&first) = self.arrivals.iter().find(|first| first.agent == point.agent) {
            context.conclusions.report(("arrives twice", point.site), || {
                names
                    .draft(
                        Kind::BarrierMisuse,
                        grade,
                        format!("{agent} arrives twice in one generation of {barrier}"),
                    )
                    .at(
                        Role::Arrive,
                        point,
                        "it arrives again here, and takes the place of another agent",
                    )
                    .at(
                        Role::Arrive,
                        first,
                        format!("it arrives for generation {}", self.state.generation),
                    )
                    .about(self.id)
                    .fix(Advice::WaitBetweenArrivals { agent: agent.into() })
            });
        }
    }

    /// A stagger that is meant is made up for later. One that lasts to the exits is likely a flaw.
    fn judge_slip(&self, context: &mut Context) {
        let Some(slip) = context.pairing.slip.filter(|slip| slip.barrier == self.id) else {
            return;
        };
        let [odd, other] =
            slip.arrivals.map(|it| self.state.participants[it.agent.index()].arrived);
        match (odd == other, slip.fault.slips) {
            (false, true) => _ = context.conclusions.add(slip.finding(context.names)),
            // Each branch has a barrier of its own, so the divergence explains no race.
            (true, false) => context.pairing.slip = None,
            _ => {}
        }
    }

    #[cold]
    fn judge_lone_wait(&self, point: Point, context: &mut Context) {
        let names = context.names;
        context.conclusions.report(("wait without arrival", point.site), || {
            let message = format!(
                "{} waits at {} without having arrived",
                names.agent(point.agent),
                names.object(self.id)
            );
            let draft = names.draft(Kind::BarrierMisuse, Grade::Observed, message);
            draft
                .at(Role::Wait, point, "no arrival of its own matches this")
                .fix(Advice::ArriveBeforeWait)
        });
    }
}

impl Rules for Barrier {
    fn readiness(&self, agent: AgentId, event: &Event) -> Readiness {
        match event.op {
            // It belongs to the generation that never completed, so everybody else goes first.
            Op::Meet { expected: Some(_) } if !event.returned => Readiness::Premature,
            _ if self.state.allows(agent, &event.op) => Readiness::Ready,
            _ => Readiness::Blocked,
        }
    }

    fn apply(&mut self, operation: &Operation, context: &mut Context) -> bool {
        let Operation { point, event, .. } = operation;
        if let Op::Arrive { expected } | Op::Meet { expected } = event.op {
            return self.arrive(operation, expected, context);
        }
        match self.results[point.agent.index()].take() {
            Some(published) => context.clocks.acquire(point.agent, event, &published),
            None => self.judge_lone_wait(*point, context),
        }
        false
    }

    fn exit(&mut self, agent: AgentId, context: &mut Context) -> bool {
        if !self.state.participants[agent.index()].awaited {
            return false;
        }
        let too_late = self.state.has_arrived(agent);
        if self.departed.last().is_none_or(|(_, last)| *last != too_late) {
            self.departed.push((Published::default(), too_late));
        }
        if let Some((published, _)) = self.departed.last_mut() {
            context.clocks.release(agent, &Event::new(SiteId(0), Op::Exit), published);
        }
        self.step(agent, &Op::Exit, context)
    }

    fn control_state(&self, control: &mut ControlState) {
        let state = &self.state;
        (state.arrivals, state.expected, state.absent, self.previous_was_whole).hash(control);
        for (participant, result) in state.participants.iter().zip(&self.results) {
            let has_arrived = participant.arrived == Some(state.generation);
            (participant.awaited, has_arrived, result.is_some()).hash(control);
        }
    }

    fn generation(&self) -> u32 {
        self.state.generation
    }

    fn pass(&mut self, generations: u32) {
        let state = &mut self.state;
        state.generation += generations;
        state
            .participants
            .iter_mut()
            .for_each(|participant| participant.arrived = Some(state.generation - 1));
    }

    fn obstacle(&self, wait: &Operation, _: &mut Context) -> Option<Obstacle> {
        let state = &self.state;
        let waiter = wait.point.agent;
        if !state.has_arrived(waiter) && self.results[waiter.index()].is_none() {
            return Some(Obstacle {
                supplied: None,
                expected: "a generation at which it has not arrived".into(),
                found: state.describe(),
                suppliers: Vec::new(),
                hint: Some(Advice::ArriveBeforeWait),
            });
        }
        let agents = (0..state.participants.len() as u32)
            .map(AgentId)
            .filter(|&agent| !state.has_arrived(agent));
        let participant = |agent: &AgentId| state.participants[agent.index()];
        let has_history = agents.clone().any(|agent| participant(&agent).arrived.is_some());
        let by_history = state.expected.is_some() && has_history;
        let suppliers = agents.filter(|agent| {
            if by_history {
                participant(agent).arrived.is_some()
            } else {
                participant(agent).awaited
            }
        });
        state.has_arrived(waiter).then(|| Obstacle {
            supplied: None,
            expected: state
                .expected
                .map_or("every member".into(), |expected| counted(expected, "thread")),
            found: state.describe(),
            suppliers: suppliers.collect(),
            hint: state.expected.map(|_| Advice::CheckCounts),
        })
    }

    fn finish(&mut self, whole: bool, context: &mut Context) {
        if !whole {
            return;
        }
        self.judge_slip(context);
        let Some(&last) = self.arrivals.last() else { return };
        let names = context.names;
        let message = format!(
            "{} ends with arrivals that nobody answers: {}",
            names.object(self.id),
            self.state.describe()
        );
        let finding = names
            .draft(Kind::PostGetDrift, Grade::Observed, message)
            .at(
                Role::Arrive,
                last,
                format!(
                    "{} arrives here for a generation that never completes",
                    names.agent(last.agent)
                ),
            )
            .note(format!(
                "left over: {}",
                names.agents(self.arrivals.iter().map(|point| point.agent))
            ))
            .about(self.id)
            .fix(Advice::DropArrival);
        context.conclusions.add(finding);
    }
}
