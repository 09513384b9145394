//! The findings of a semaphore or buffer, and what a witness must reach to prove each.

use trace_formats::Until;

use super::state::{GETS, POSTS};
use super::{Counter, State};
use crate::draft::{Draft, Names, Place, counted, table};
use crate::objects::{self, Context, Obstacle, Operation, flag};
use crate::verdicts::{Goal, Suspicion, TRIES};
use crate::{Grade, Kind};

impl Counter {
    /// The goal that the counter, in this initialisation, has a value that `accepts`.
    fn has_value(&self, accepts: impl Fn(i64) -> bool + 'static) -> Goal {
        let epoch = self.state.epoch;
        Goal::state(
            move |state| matches!(state, objects::State::Counter(state) if state.epoch == epoch && accepts(state.value)),
        )
    }

    fn totals(&self) -> String {
        format!(
            "{}, {}",
            self.state.amount(POSTS, self.state.totals[POSTS]),
            self.state.amount(GETS, self.state.totals[GETS])
        )
    }

    /// Adds the totals of each agent and site, and the iteration that is unlike the others.
    fn with_history<'a>(&self, names: Names<'a>, mut draft: Draft<'a>) -> Draft<'a> {
        let row = |&(agent, site, side, total)| {
            [
                names.agent(agent).into(),
                self.state.amount(side, total),
                format!("at {}", names.locate(site)),
            ]
        };
        let mut totals = self.rhythm.totals.clone();
        totals.sort_by_key(|&(agent, _, side, _)| (side, agent));
        if let Some((odd, usual)) = self.rhythm.first_slip() {
            let side = if odd.amounts[POSTS] == usual.amounts[POSTS] { GETS } else { POSTS };
            let agent = names.agent(odd.place.agent);
            let found = self.state.amount(side, odd.amounts[side]);
            let label = format!(
                "the balance first slips in iteration {} of {agent}: {found}, where most have {}",
                odd.number, usual.amounts[side]
            );
            draft = draft.at("slip", odd.place, label);
        }
        draft.notes(table(&totals.iter().map(row).collect::<Vec<_>>())).about(self.id)
    }

    pub(super) fn judge_balance(&self, restart: Option<Place>, context: &mut Context) {
        let names = context.names;
        let state = &self.state;
        let side = if state.totals[POSTS] > state.totals[GETS] { POSTS } else { GETS };
        let supply = &self.supplies[side];
        let Some(last) = supply
            .latest()
            .last()
            .filter(|_| state.totals[POSTS] != state.totals[GETS] && self.must_balance())
        else {
            return;
        };
        let unmatched = state.totals[1 - side] + 1;
        let first =
            supply.reaching(unmatched).ok().flatten().filter(|_| supply.suppliers.len() == 1);
        let noun = state.noun(side);
        let other = state.noun(1 - side);
        let (place, label) = first.map_or((last, format!("the last {noun}")), |first| {
            (first.place, format!("no {other} matches this {noun}, from number {unmatched} on"))
        });
        let when = if restart.is_some() { "when it is initialised again" } else { "at the end" };
        context.verdicts.report(("imbalance", place.site), || {
            let message =
                format!("{} does not balance {when}: {}", names.object(self.id), self.totals());
            let draft = names.draft(Kind::PostGetDrift, Grade::Observed, message).at(
                state.noun(side),
                place,
                label,
            );
            let draft = self.with_history(
                names,
                draft.maybe_at("init", restart, |_| "this erases the difference".into()),
            );
            draft.help(format!("give every {noun} exactly one {other}, on every path"))
        });
    }

    pub(super) fn judge_initial_value(&self, place: Place, context: &mut Context) {
        let names = context.names;
        let state = &self.state;
        if state.initial > state.depth.map_or(state.ceiling, i64::from).min(state.ceiling) {
            context.verdicts.report(("starts past its depth", place.site), || {
                let message = format!(
                    "{} starts past its depth: {}",
                    names.object(self.id),
                    state.describe()
                );
                names
                    .draft(Kind::BadInit, Grade::Observed, message)
                    .at("init", place, "initialised here")
                    .help("start it at its max or below")
            });
        }
    }

    #[cold]
    pub(super) fn underflow(&self, operation: &Operation, amount: i64, context: &mut Context) {
        let names = context.names;
        let place = operation.place;
        let get = self.state.noun(GETS);
        let post = self.state.noun(POSTS);
        let agent = names.agent(place.agent);
        let happened = operation.ticketed && self.state.value < amount;
        let progress = context.order.progress(place.agent);
        context.verdicts.suspect_or_report(happened, ("underflow", place.site), || {
            let message = format!(
                "a {get} by {agent} {} {} empty",
                if happened { "finds" } else { "can find" },
                names.object(self.id)
            );
            let covered = self.state.initial + self.total_before(POSTS, progress);
            let number = self.supplies[GETS].total_of(place.agent) + amount;
            let label = format!(
                "{agent} reaches {} here, and is sure of only {}",
                self.state.amount(GETS, number),
                self.state.amount(POSTS, covered)
            );
            let draft =
                names.draft(Kind::PostGetDrift, Grade::Suspected, message).at(get, place, label);
            let unordered = self.supplies[POSTS].latest().find(|post| !post.precedes(progress));
            let draft = draft.maybe_at(post, unordered, |other| {
                format!("nothing orders this {post} by {} before it", names.agent(other.agent))
            });
            let finding = self.with_history(names, draft).help(format!(
                "wait for the {post} before each {get}, and let only one agent take each"
            ));
            Suspicion::new(finding, place, progress, self.has_value(move |value| value < amount))
        });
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
        let place = operation.place;
        let state = &self.state;
        let get = state.noun(GETS);
        let post = state.noun(POSTS);
        let agent = names.agent(place.agent);
        let saturates = reach > state.ceiling;
        let limit = if saturates { state.ceiling } else { state.depth.map_or(0, i64::from) };
        let happened = operation.ticketed && state.value + amount > limit;
        let suspicion = || {
            let what = if saturates { "where it saturates" } else { "its depth" };
            let message = format!(
                "a {post} by {agent} {} {} past {limit}, {what}",
                if happened { "takes" } else { "can take" },
                names.object(self.id)
            );
            let number = self.supplies[POSTS].total_of(place.agent) + amount;
            let label = format!(
                "{agent} reaches {} here, which can make the value {reach}",
                state.amount(POSTS, number)
            );
            let draft =
                names.draft(Kind::PostGetDrift, Grade::Suspected, message).at(post, place, label);
            let finding = self.with_history(names, draft).help(format!(
                "wait for room before each {post}, so that it follows the {get} that makes it"
            ));
            let goal = self.has_value(move |value| value + amount > limit);
            Suspicion::new(finding, place, context.order.progress(place.agent), goal)
                .observed_if(happened)
        };
        if saturates {
            context.verdicts.suspect_or_report(happened, ("saturation", place.site), suspicion);
        } else if self.overshoots.len() < TRIES {
            let suspicion = suspicion();
            self.overshoots.push(suspicion);
        }
    }

    /// `rival` may move the value out of what `wait` accepts, and nothing orders the two.
    #[cold]
    pub(super) fn missed_value(
        &self,
        wait: Place,
        rival: Place,
        side: usize,
        context: &mut Context,
    ) {
        let names = context.names;
        let waiter = names.agent(wait.agent);
        let other = names.agent(rival.agent);
        let noun = self.state.noun(side);
        context.verdicts.suspect(("missed value", wait.site), || {
            let message = format!("{} can move on before {waiter} has seen the value that it waits for", names.object(self.id));
            let finding = names
                .draft(Kind::SplitGeneration, Grade::Suspected, message)
                .at("wait", wait, format!("{waiter} waits here, and is left a round behind for ever"))
                .at(noun, rival, format!("this {noun} by {other} does not wait until {waiter} has passed"))
                .about(self.id)
                .help("tell rounds apart: wait for a count that only grows, or give each waiter a token of its own");
            let mut past = context.order.progress(rival.agent).to_vec();
            past[rival.agent.index()] = rival.position + 1;
            Suspicion::new(finding, wait, &past, Goal::Deadlock).only_if_proved()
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
        let place = operation.place;
        if matches!(until, Until::Room(_)) && self.state.depth.is_none() {
            return self.no_depth(place, context);
        }
        if !operation.ticketed
            && !matches!(operation.event.op, trace_formats::Op::Wait { seen: Some(_), .. } if self.state.ring.is_some())
        {
            return context.verdicts.contradiction(names, place);
        }
        context.verdicts.report(("early return", place.site), || {
            let found = State { value, ..self.state.clone() }.describe();
            let message = format!(
                "a wait of {} on {} returns although its condition is false",
                names.agent(place.agent),
                names.object(self.id)
            );
            let draft = names.draft(Kind::PostGetDrift, Grade::Observed, message);
            let draft = draft.at(
                "wait",
                place,
                format!("it waits for {}, and returns with {found}", self.condition(until)),
            );
            self.with_history(names, draft)
                .help("check the wait's arithmetic: counters that wrap must be subtracted in their own width")
        });
    }

    fn no_depth(&self, place: Place, context: &mut Context) {
        let names = context.names;
        context.verdicts.report(("no depth", place.site), || {
            let message = format!(
                "{} waits for room on {}, whose depth was never set",
                names.agent(place.agent),
                names.object(self.id)
            );
            let draft = names.draft(Kind::BadInit, Grade::Observed, message).at(
                "wait",
                place,
                "with a depth of 0 this never returns",
            );
            draft.about(self.id).help(
                "initialise it first, and check that the initialisation selects this object and no other",
            )
        });
    }

    #[cold]
    pub(super) fn too_long(&self, context: &mut Context) {
        let object = context.names.object(self.id);
        context.verdicts.lack(format!(
            "{object} has more operations outstanding than the analyzer keeps, so its order is not checked"
        ));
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
        wait: Place,
        until: Until,
        context: &mut Context,
    ) -> Obstacle {
        let names = context.names;
        let state = &self.state;
        let side = match until {
            Until::Room(_) | Until::AtMost(_) => GETS,
            Until::Equal(wanted) if i128::from(wanted) < state.value.into() => GETS,
            _ => POSTS,
        };
        let does = |side: usize| self.supplies[side].total_of(wait.agent) > 0;
        let suppliers: Vec<_> = self.supplies[side]
            .latest()
            .map(|place| place.agent)
            .filter(|&agent| agent != wait.agent)
            .collect();
        let agent = names.agent(wait.agent);
        let noun = state.noun(side);
        let hint = if side == GETS && state.depth.is_none() && matches!(until, Until::Room(_)) {
            self.no_depth(wait, context);
            Some(format!("initialise {} before its first use", names.object(self.id)))
        } else if does(side) && !does(1 - side) && suppliers.is_empty() {
            Some(format!(
                "the wait's direction looks swapped: it needs a {noun}, and only {agent} itself makes those"
            ))
        } else if state.totals == [0, 0] {
            Some(format!(
                "nobody has made a {noun}: if {agent} is the one that should, the wait's direction looks swapped"
            ))
        } else {
            Some(format!(
                "give every wait its {noun}: one is missing, or this wait is one too many"
            ))
        };
        let slip = self.rhythm.first_slip().map_or(String::new(), |(odd, _)| {
            format!(
                "; iteration {} of {} is the first odd one",
                odd.number,
                names.agent(odd.place.agent)
            )
        });
        Obstacle {
            expected: self.condition(until),
            found: format!("{} after {}{slip}", state.describe(), self.totals()),
            suppliers,
            hint,
        }
    }
}
