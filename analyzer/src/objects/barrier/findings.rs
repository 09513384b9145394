//! The findings of a counting barrier.

use super::Barrier;
use crate::conclusions::{Goal, Prediction};
use crate::draft::Point;
use crate::fix::Advice;
use crate::objects::{self, Context, Operation};
use crate::{Grade, Kind, Role};

impl Barrier {
    #[inline(never)]
    pub(super) fn test_early_arrival(&self, operation: &Operation, context: &mut Context) {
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
                objects::State::Barrier(state) => state.generation < generation,
                _ => false,
            });
            Prediction::new(finding, operation.point, progress, goal)
        });
    }

    #[cold]
    pub(super) fn judge_misuse(
        &self,
        operation: &Operation,
        expected: Option<u32>,
        context: &mut Context,
    ) {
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
    pub(super) fn judge_slip(&self, context: &mut Context) {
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
    pub(super) fn judge_lone_wait(&self, point: Point, context: &mut Context) {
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

    pub(super) fn judge_unanswered_arrivals(&self, context: &mut Context) {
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
