//! Works out where the replay of the windows starts: each object's state, and each agent's place in
//! the generations of each barrier.

use std::collections::BTreeMap;

use trace_formats::{AgentId, ObjectId, ObjectKind, Op};

use super::phases::{self, Shares};
use super::survey::{ObjectUse, Survey};
use super::window::{AgentWindow, Numbering, Window};
use crate::objects::State;

impl Window {
    /// Nothing if the streams cannot be lined up.
    pub fn new(survey: &Survey) -> Option<Self> {
        // Where an event shows only that an operation was queued, tallies run ahead of the objects.
        if !survey.names.header.knows.returns {
            return None;
        }
        let mut window = Self {
            agents: survey.agents.iter().map(|it| AgentWindow::new(it.losses, it.start)).collect(),
            states: BTreeMap::new(),
            is_exact: survey.agents.iter().all(|agent| agent.losses == 0 || agent.is_at_rest()),
        };
        for (&id, object) in &survey.objects {
            let has_totals = survey.has_totals(object);
            // With no totals, only the end of a finished run lines the streams up.
            if object.is_restarted || !has_totals && !survey.have_all_exited() {
                return None;
            }
            window.is_exact &= has_totals;
            let mut state = State::new(survey.names.group, id)?;
            if let Some((value, depth)) = object.init {
                state.step(AgentId(0), &Op::Init { value, depth });
            }
            match survey.kind(id) {
                ObjectKind::Barrier { .. } => window.plan_barrier(survey, id, &mut state),
                ObjectKind::PhaseBarrier { .. } => window.plan_phases(survey, id, &mut state)?,
                ObjectKind::Mutex => window.plan_mutex(id, object),
                ObjectKind::Flag { .. } => {
                    // Without tickets, nothing says which store a surviving wait saw.
                    window.is_exact = false;
                    state.forget_value();
                }
                _ => window.plan_counter(survey, id, &mut state)?,
            }
            window.states.insert(id, state);
        }
        window.find_peers(survey);
        window.agents.iter_mut().for_each(AgentWindow::settle_threshold);
        Some(window)
    }

    /// A semaphore, buffer or mailbox starts as if all lost operations had come first. Its value
    /// may then lie outside its range, until the agents that are behind have caught up.
    fn plan_counter(&mut self, survey: &Survey, id: ObjectId, state: &mut State) -> Option<()> {
        let object = &survey.objects[&id];
        let lacks_depth = object.has_room_wait && survey.depth(id, object).is_none();
        if lacks_depth || object.has_open_poll {
            return None;
        }
        // Who follows whom is settled by counting only between one giver and one taker.
        self.is_exact &= object.agents(|counts| counts.given > 0).len() <= 1;
        self.is_exact &= object.agents(|counts| counts.taken > 0).len() <= 1;
        // With no totals, the run is assumed to balance.
        let surplus = survey.totals(object).map_or(0, |totals| totals.surplus());
        let surviving = object.sum(|usage| usage.surviving).surplus();
        state.resume_at(survey.initial_value(id, object) + surplus - surviving);
        Some(())
    }

    /// A barrier starts at the first generation of which no arrival was lost.
    fn plan_barrier(&mut self, survey: &Survey, id: ObjectId, state: &mut State) {
        let object = &survey.objects[&id];
        let lanes = |agent: &AgentId| survey.names.group.agents[agent.index()].lanes;
        // An agent's n-th arrival is for generation n only if each generation takes all of them.
        let all_lanes: u32 = object.users.keys().map(lanes).sum();
        self.is_exact &= object.expected.is_none_or(|expected| expected == all_lanes);
        let most = object.users.values().map(|usage| usage.arrivals()).max().unwrap_or(0);
        let mut numberings = Vec::new();
        for (&agent, usage) in &object.users {
            let total = if usage.total.is_some() { usage.arrivals() } else { most };
            self.is_exact &= total >= usage.surviving.given;
            let lost = total.saturating_sub(usage.surviving.given);
            numberings.push((agent, Numbering::new(lost, 1, 0)));
        }
        self.start_generations(id, object, numberings, state);
    }

    fn plan_phases(&mut self, survey: &Survey, id: ObjectId, state: &mut State) -> Option<()> {
        let object = &survey.objects[&id];
        let count = survey.depth(id, object);
        let shares = Shares::new(object, count)?;

        state.step(AgentId(0), &Op::Init { value: 0, depth: shares.count });
        let totals = phases::assumed_totals(object, &shares);
        let arrivals: i64 = totals.values().map(|total| i64::from(total.given)).sum();
        let completed = arrivals / i64::from(shares.count);
        let mut numberings = Vec::new();
        for (&agent, usage) in &object.users {
            let total = totals[&agent];
            let share = shares.of.get(&agent).copied();
            let lost_arrivals = total.given.checked_sub(usage.surviving.given)?;
            let lost_waits = total.taken.checked_sub(usage.surviving.taken)?;
            let awaited = phases::first_awaited(usage, lost_waits);
            // A waiter that took every phase in turn ends at the last phase or the one before. Any
            // other numbering with the same parities is out by two, and fails this test.
            let ends_in_step = awaited.is_none_or(|first| {
                (completed - 1..=completed).contains(&(first + i64::from(usage.surviving.taken)))
            });
            let keeps_up = share.is_none_or(|share| i64::from(total.given / share) >= completed);
            // A copy is numbered by its agent's arrivals.
            let has_stray_copies = usage.has_transfers && share.is_none();
            if usage.repeats_parity || !ends_in_step || !keeps_up || has_stray_copies {
                return None;
            }
            let numbering = Numbering::new(lost_arrivals, share.unwrap_or(1), awaited.unwrap_or(0));
            numberings.push((agent, numbering));
        }
        self.start_generations(id, object, numberings, state);
        Some(())
    }

    fn start_generations(
        &mut self,
        id: ObjectId,
        object: &ObjectUse,
        numberings: Vec<(AgentId, Numbering)>,
        state: &mut State,
    ) {
        let intact = numberings.iter().map(|(_, it)| it.first_intact()).max().unwrap_or(0);
        // A copy at the head of a window may belong to the arrival before it or to the one after.
        let has_transfers = object.users.values().any(|usage| usage.has_transfers);
        let first = intact + i64::from(has_transfers);
        state.resume_at(first);
        for (agent, numbering) in numberings {
            let surviving = object.users[&agent].surviving.given;
            self.agents[agent.index()].join(id, numbering, first, surviving);
        }
    }

    /// A mutex starts free. The order in which it was taken is lost, so the replay's is a guess.
    fn plan_mutex(&mut self, id: ObjectId, object: &ObjectUse) {
        self.is_exact &= object.users.len() <= 1;
        for (agent, usage) in &object.users {
            if usage.first.is_some_and(|first| first.event.op == Op::Unlock) {
                self.agents[agent.index()].join(id, Numbering::new(0, 1, 0), 1, 1);
            }
        }
    }

    /// Gives each agent the agents whose lost records could pass order on from it: those that
    /// signal, and that a chain of shared objects connects it to.
    fn find_peers(&mut self, survey: &Survey) {
        let mut components: Vec<usize> = (0..self.agents.len()).collect();
        let mut signals = vec![false; self.agents.len()];
        let mut only_gets = vec![false; self.agents.len()];
        let objects = survey.objects.iter();
        for (&id, object) in objects.filter(|(id, _)| *survey.kind(**id) != ObjectKind::Mutex) {
            let is_mailbox = matches!(survey.kind(id), ObjectKind::Mailbox { .. });
            let is_barrier = matches!(
                survey.kind(id),
                ObjectKind::Barrier { .. } | ObjectKind::PhaseBarrier { .. }
            );
            let mut joined = vec![false; self.agents.len()];
            for (agent, usage) in &object.users {
                let gets = usage.known().taken > 0 && !is_barrier;
                let is_get_awaited = gets && (is_mailbox || object.has_wait_for_gets);
                signals[agent.index()] |= usage.known().given > 0 || is_get_awaited;
                only_gets[agent.index()] |= gets;
                joined[components[agent.index()]] = true;
            }
            let merged = joined.iter().position(|&is_joined| is_joined).unwrap_or(0);
            components.iter_mut().filter(|it| joined[**it]).for_each(|it| *it = merged);
        }
        for (index, agent) in self.agents.iter_mut().enumerate() {
            let is_peer = |&other: &usize| {
                other == index || components[other] == components[index] && signals[other]
            };
            agent.peers = (0..components.len()).filter(is_peer).collect();
            // Waits are not tallied, so a lost one may have waited for this agent's gets after all.
            self.is_exact &= signals[index] || !only_gets[index];
        }
    }
}
