//! The findings of a semaphore or buffer, and what a witness must reach to prove each.

use trace_formats::{Op, Until};

use super::state::{GETS, POSTS};
use super::{Counter, State};
use crate::conclusions::{Goal, Prediction, TRIES};
use crate::draft::{Draft, Names, Point, counted, table};
use crate::fix::Advice;
use crate::objects::{self, Context, Obstacle, Operation, flag};
use crate::{Gap, Grade, Kind, Role};

impl Counter {
    /// The goal that the counter, in this initialisation, has a value that `accepts`.
    fn has_value(&self, accepts: impl Fn(i64) -> bool + 'static) -> Goal {
        let initialisations = self.state.initialisations;
        Goal::state(move |state| match state {
            objects::State::Counter(state) => {
                state.initialisations == initialisations && accepts(state.value)
            }
            _ => false,
        })
    }

    fn totals(&self) -> String {
        format!(
            "{}, {}",
            self.state.amount(POSTS, self.state.totals[POSTS]),
            self.state.amount(GETS, self.state.totals[GETS])
        )
    }

    /// Adds the totals of each agent and site, and the iteration that is unlike the others.
    fn with_totals<'a>(&self, names: Names<'a>, mut draft: Draft<'a>) -> Draft<'a> {
        let row = |&(agent, site, direction, total)| {
            [
                names.agent(agent).into(),
                self.state.amount(direction, total),
                format!("at {}", names.locate(site)),
            ]
        };
        let mut totals = self.iterations.totals.clone();
        totals.sort_by_key(|&(agent, _, direction, _)| (direction, agent));
        if let Some((odd, usual)) = self.iterations.first_slip() {
            let direction = if odd.amounts[POSTS] == usual.amounts[POSTS] { GETS } else { POSTS };
            let agent = names.agent(odd.point.agent);
            let found = self.state.amount(direction, odd.amounts[direction]);
            let label = format!(
                "the balance first slips in iteration {} of {agent}: {found}, where most have {}",
                odd.number, usual.amounts[direction]
            );
            draft = draft.at(Role::Slip, odd.point, label);
        }
        draft.notes(table(&totals.iter().map(row).collect::<Vec<_>>())).about(self.id)
    }

    pub(super) fn judge_balance(&self, restart: Option<Point>, context: &mut Context) {
        let names = context.names;
        let state = &self.state;
        let direction = if state.totals[POSTS] > state.totals[GETS] { POSTS } else { GETS };
        let supply = &self.supplies[direction];
        let Some(last) = supply
            .latest()
            .last()
            .filter(|_| state.totals[POSTS] != state.totals[GETS] && self.must_balance())
        else {
            return;
        };
        let unmatched = state.totals[1 - direction] + 1;
        let first =
            supply.reaching(unmatched).ok().flatten().filter(|_| supply.suppliers.len() == 1);
        let noun = state.noun(direction);
        let other = state.noun(1 - direction);
        let (point, label) = first.map_or((last, format!("the last {noun}")), |first| {
            (first.point, format!("no {other} matches this {noun}, from number {unmatched} on"))
        });
        let when = if restart.is_some() { "when it is initialised again" } else { "at the end" };
        context.conclusions.report(("imbalance", point.site), || {
            let message =
                format!("{} does not balance {when}: {}", names.object(self.id), self.totals());
            let draft = names.draft(Kind::PostGetDrift, Grade::Observed, message).at(
                state.role(direction),
                point,
                label,
            );
            let draft = self.with_totals(
                names,
                draft.maybe_at(Role::Init, restart, |_| "this erases the difference".into()),
            );
            draft.fix(Advice::Balance { surplus: noun, lacking: other })
        });
    }

    pub(super) fn judge_initial_value(&self, point: Point, context: &mut Context) {
        let names = context.names;
        let state = &self.state;
        let limit = state.depth.map_or(state.ceiling, i64::from).min(state.ceiling);
        if state.initial > limit {
            context.conclusions.report(("starts past its depth", point.site), || {
                let message = format!(
                    "{} starts past its depth: {}",
                    names.object(self.id),
                    state.describe()
                );
                names
                    .draft(Kind::BadInit, Grade::Observed, message)
                    .at(Role::Init, point, "initialised here")
                    .fix(Advice::StartWithinDepth { excess: state.initial - limit })
            });
        }
    }

    #[cold]
    pub(super) fn underflow(&mut self, operation: &Operation, amount: i64, context: &mut Context) {
        let names = context.names;
        let point = operation.point;
        let get = self.state.noun(GETS);
        let post = self.state.noun(POSTS);
        let agent = names.agent(point.agent);
        let happened = operation.ticketed && self.state.value < amount;
        let progress = context.clocks.progress(point.agent);
        let prediction = || {
            let message = format!(
                "a {get} by {agent} {} {} empty",
                if happened { "finds" } else { "can find" },
                names.object(self.id)
            );
            let covered = self.state.initial + self.total_before(POSTS, progress);
            let number = self.supplies[GETS].total_of(point.agent) + amount;
            let label = format!(
                "{agent} reaches {} here, and is sure of only {}",
                self.state.amount(GETS, number),
                self.state.amount(POSTS, covered)
            );
            let draft = names.draft(Kind::PostGetDrift, Grade::Suspected, message).at(
                self.state.role(GETS),
                point,
                label,
            );
            let unordered = self.supplies[POSTS].latest().find(|post| !post.precedes(progress));
            let draft = draft.maybe_at(self.state.role(POSTS), unordered, |other| {
                format!("nothing orders this {post} by {} before it", names.agent(other.agent))
            });
            let finding = self.with_totals(names, draft).fix(Advice::WaitBeforeGet { post, get });
            Prediction::new(finding, point, progress, self.has_value(move |value| value < amount))
        };
        let violation = ("underflow", point.site);
        if !self.is_only_a_cursor() {
            context.conclusions.predict_or_report(happened, violation, prediction);
        } else if self.has_room_to_defer(context) {
            let prediction = prediction().observed_if(happened);
            self.unheeded.push((violation, prediction));
        }
    }

    /// A post can bring the value to `reach`, which is past the depth or the ceiling.
    #[cold]
    pub(super) fn overflow(
        &mut self,
        operation: &Operation,
        amount: i64,
        reach: i64,
        context: &mut Context,
    ) {
        let names = context.names;
        let point = operation.point;
        let state = &self.state;
        let get = state.noun(GETS);
        let post = state.noun(POSTS);
        let agent = names.agent(point.agent);
        let saturates = reach > state.ceiling;
        let limit = if saturates { state.ceiling } else { state.depth.map_or(0, i64::from) };
        let happened = operation.ticketed && state.value + amount > limit;
        let prediction = || {
            let what = if saturates { "where it saturates" } else { "its depth" };
            let message = format!(
                "a {post} by {agent} {} {} past {limit}, {what}",
                if happened { "takes" } else { "can take" },
                names.object(self.id)
            );
            let number = self.supplies[POSTS].total_of(point.agent) + amount;
            let label = format!(
                "{agent} reaches {} here, which can make the value {reach}",
                state.amount(POSTS, number)
            );
            let draft = names.draft(Kind::PostGetDrift, Grade::Suspected, message).at(
                state.role(POSTS),
                point,
                label,
            );
            let finding = self.with_totals(names, draft).fix(Advice::WaitForRoom { post, get });
            let goal = self.has_value(move |value| value + amount > limit);
            Prediction::new(finding, point, context.clocks.progress(point.agent), goal)
                .observed_if(happened)
        };
        if saturates {
            context.conclusions.predict_or_report(happened, ("saturation", point.site), prediction);
        } else if self.is_only_a_cursor() {
            if self.has_room_to_defer(context) {
                let prediction = prediction();
                self.unheeded.push((("overshoot", point.site), prediction));
            }
        } else if self.overshoots.len() < TRIES && !context.conclusions.is_muted {
            let prediction = prediction();
            self.overshoots.push(prediction);
        }
    }

    /// `rival` may move the value out of what `wait` accepts, and nothing orders the two.
    #[cold]
    pub(super) fn missed_value(
        &self,
        wait: Point,
        rival: Point,
        direction: usize,
        context: &mut Context,
    ) {
        let names = context.names;
        let waiter = names.agent(wait.agent);
        let other = names.agent(rival.agent);
        let noun = self.state.noun(direction);
        context.conclusions.predict(("missed value", wait.site), || {
            let message = format!(
                "{} can move on before {waiter} has seen the value that it waits for",
                names.object(self.id)
            );
            let finding = names
                .draft(Kind::SplitGeneration, Grade::Suspected, message)
                .at(
                    Role::Wait,
                    wait,
                    format!("{waiter} waits here, and is left a round behind for ever"),
                )
                .at(
                    self.state.role(direction),
                    rival,
                    format!("this {noun} by {other} does not wait until {waiter} has passed"),
                )
                .about(self.id)
                .fix(Advice::TellRoundsApart);
            let mut past = context.clocks.progress(rival.agent).to_vec();
            past[rival.agent.index()] = rival.position + 1;
            Prediction::new(finding, wait, &past, Goal::Deadlock).only_if_proved()
        });
    }

    /// A wait returned although `value` does not end it.
    #[cold]
    pub(super) fn early_return(
        &self,
        operation: &Operation,
        until: Until,
        value: i64,
        context: &mut Context,
    ) {
        let names = context.names;
        let point = operation.point;
        if matches!(until, Until::Room(_)) && self.state.depth.is_none() {
            return self.no_depth(point, context);
        }
        // A ticket, or the counter that the wait read, shows what it found. Without either, the
        // false condition is the replay's own, and the trace contradicts itself.
        let has_reading = matches!(operation.event.op, Op::Wait { seen: Some(_), .. });
        let is_recorded = operation.ticketed || has_reading && self.state.ring.is_some();
        if !is_recorded {
            return context.conclusions.contradiction(names, point);
        }
        context.conclusions.report(("early return", point.site), || {
            let found = State { value, ..self.state.clone() }.describe();
            let message = format!(
                "a wait of {} on {} returns although its condition is false",
                names.agent(point.agent),
                names.object(self.id)
            );
            let draft = names.draft(Kind::PostGetDrift, Grade::Observed, message);
            let draft = draft.at(
                Role::Wait,
                point,
                format!("it waits for {}, and returns with {found}", self.condition(until)),
            );
            self.with_totals(names, draft).fix(Advice::SubtractInWidth)
        });
    }

    fn no_depth(&self, point: Point, context: &mut Context) {
        let names = context.names;
        context.conclusions.report(("no depth", point.site), || {
            let message = format!(
                "{} waits for room on {}, whose depth was never set",
                names.agent(point.agent),
                names.object(self.id)
            );
            let draft = names.draft(Kind::BadInit, Grade::Observed, message).at(
                Role::Wait,
                point,
                "with a depth of 0 this never returns",
            );
            draft.about(self.id).fix(Advice::InitialiseThisObject)
        });
    }

    #[cold]
    pub(super) fn too_long(&self, context: &mut Context) {
        let object = context.names.object(self.id);
        context.conclusions.add_gap(Gap::LongCounter(object.into()));
    }

    fn condition(&self, until: Until) -> String {
        match (until, self.state.ring) {
            (Until::AtLeast(0), Some(_)) => "more pages".into(),
            (Until::AtLeast(pages), Some(_)) => counted(pages, "page"),
            (Until::Room(0), _) => "room".into(),
            _ => flag::condition(until),
        }
    }

    pub(super) fn describe_obstacle(
        &self,
        wait: Point,
        until: Until,
        context: &mut Context,
    ) -> Obstacle {
        let names = context.names;
        let state = &self.state;
        let direction = match until {
            Until::Room(_) | Until::AtMost(_) => GETS,
            Until::Equal(wanted) if i128::from(wanted) < state.value.into() => GETS,
            _ => POSTS,
        };
        let does = |direction: usize| self.supplies[direction].total_of(wait.agent) > 0;
        let suppliers: Vec<_> = self.supplies[direction]
            .latest()
            .map(|point| point.agent)
            .filter(|&agent| agent != wait.agent)
            .collect();
        let agent = names.agent(wait.agent);
        let noun = state.noun(direction);
        let pages = state.ring.and(state.depth);
        let wanted = match until {
            Until::AtLeast(least) => least,
            Until::Room(room) => room.into(),
            _ => 0,
        };
        let hint = if direction == GETS && state.depth.is_none() && matches!(until, Until::Room(_))
        {
            self.no_depth(wait, context);
            Advice::Initialise { object: names.object(self.id).into() }
        } else if let Some(depth) = pages.filter(|&depth| wanted > depth.into()) {
            Advice::FitInDepth { wanted, depth }
        } else if does(direction) && !does(1 - direction) && suppliers.is_empty() {
            Advice::SwapDirection { agent: agent.into(), noun }
        } else if state.totals == [0, 0] {
            Advice::SupplyOrSwap { agent: agent.into(), noun }
        } else {
            Advice::SupplyEveryWait { noun }
        };
        let slip = self.iterations.first_slip().map_or(String::new(), |(odd, _)| {
            format!(
                "; iteration {} of {} is the first odd one",
                odd.number,
                names.agent(odd.point.agent)
            )
        });
        let supply = &self.supplies[direction];
        let supplied = supply.latest().find(|last| last.agent != wait.agent).map(|last| {
            let total = crate::draft::counted(supply.total_of(last.agent), noun);
            format!("{total}, the last at {}", names.locate(last.site))
        });
        Obstacle {
            supplied,
            expected: self.condition(until),
            found: format!("{} after {}{slip}", state.describe(), self.totals()),
            suppliers,
            hint: Some(hint),
        }
    }
}
