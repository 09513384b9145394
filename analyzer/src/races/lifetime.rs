//! Memory and objects that go away with their domain, as a CTA's shared memory does in a cluster.
//!
//! A domain lives until its last agent exits. So another domain's access is safe when at least one
//! agent of the owner exits after it. An asynchronous read can outlive its own domain in the same
//! way.

use std::collections::BTreeMap;

use trace_formats::{AgentId, Group, Lanes, QueueId};

use super::letter::{Completion, Instance, Letter};
use crate::draft::{Names, Place, quoted_or};
use crate::order::{Clock, Component, Counter, Moment, Order};
use crate::{Finding, Grade, Kind};

pub fn is_remote(group: &Group, agent: AgentId, owner: Option<u32>) -> bool {
    owner.is_some_and(|owner| owner != group.agents[agent.index()].domain)
}

/// What an exit must know for a visit to be over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Proof {
    /// That the visitor has executed so many operations.
    Progress,
    Track(usize),
    Phase(u32),
}

#[derive(Debug)]
struct Visit {
    place: Place,
    role: &'static str,
    stamp: u32,
}

#[derive(Debug, Default)]
struct Exits {
    clock: Clock,
    places: Vec<Place>,
}

#[derive(Debug, Default)]
pub struct Lifetimes {
    /// The last visit of each sort, by owner and visitor.
    visits: BTreeMap<(u32, AgentId, Proof), Visit>,
    exits: BTreeMap<u32, Exits>,
    /// For each agent and queue, the newest instruction that reads in the asynchronous proxy.
    readers: BTreeMap<(AgentId, QueueId), Place>,
    /// Such reads that were in flight when their agent exited, each with that exit.
    abandoned: Vec<(QueueId, Place, Place)>,
}

impl Lifetimes {
    pub(super) fn access(&mut self, group: &Group, instance: &Instance) {
        let letter = instance.letter;
        let owner = group.memories[letter.access.memory.index()].owner;
        let Some(owner) = owner.filter(|_| is_remote(group, letter.agent, owner)) else { return };
        let (proof, stamp) = match letter.completion {
            Completion::Phase(phase) => (Proof::Phase(phase.ended.0), instance.stamp),
            Completion::Track(_) if letter.counter == Counter::IMMEDIATE => {
                (Proof::Progress, instance.moment.position + 1)
            }
            Completion::Track(track) => (Proof::Track(track), instance.stamp),
        };
        let role = if letter.writes() { "write" } else { "read" };
        self.visits
            .insert((owner, letter.agent, proof), Visit { place: instance.place(), role, stamp });
    }

    /// Notes an access that is met for the first time.
    pub(super) fn introduce(&mut self, letter: &Letter, moment: Moment) {
        let is_queued = letter.access.async_proxy
            && !letter.writes()
            && matches!(letter.completion, Completion::Track(_));
        if let Some(queue) = letter.access.queue.filter(|_| is_queued) {
            self.readers
                .insert((letter.agent, queue), Instance { letter, stamp: 0, moment }.place());
        }
    }

    /// Notes an operation on an object that `owner` holds.
    #[inline]
    pub fn operation(&mut self, group: &Group, place: Place, owner: Option<u32>) {
        if let Some(owner) = owner.filter(|_| is_remote(group, place.agent, owner)) {
            self.visits.insert(
                (owner, place.agent, Proof::Progress),
                Visit { place, role: "arrive", stamp: place.position + 1 },
            );
        }
    }

    pub fn exit(&mut self, order: &mut Order, place: Place) {
        let exits = self.exits.entry(order.thread(place.agent).domain).or_default();
        order.snapshot(place.agent, Lanes::ALL, &mut exits.clock);
        exits.places.push(place);
        for (&(_, queue), &read) in
            self.readers.range((place.agent, QueueId(0))..=(place.agent, QueueId(u32::MAX)))
        {
            if order.thread(place.agent).abandons(Counter::of(Some(queue))) {
                self.abandoned.push((queue, read, place));
            }
        }
    }

    pub fn findings(&self, names: Names, order: &Order) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (&(owner, agent, proof), visit) in &self.visits {
            let members = names.group.agents.iter().filter(|agent| agent.domain == owner).count();
            let Some(exits) = self.exits.get(&owner).filter(|exits| exits.places.len() == members)
            else {
                continue;
            };
            let knows = |component| visit.stamp <= exits.clock.get(&order.layout, component);
            let over = match proof {
                Proof::Progress => knows(Component(agent.0)),
                Proof::Phase(component) => knows(Component(component)),
                Proof::Track(track) => order
                    .thread(agent)
                    .classes
                    .iter()
                    .any(|class| knows(class.components[track].complete)),
            };
            if !over {
                crate::merge(&mut findings, [describe(names, visit, exits)]);
            }
        }
        crate::merge(
            &mut findings,
            self.abandoned
                .iter()
                .map(|&(queue, read, exit)| describe_abandoned(names, queue, read, exit)),
        );
        findings
    }
}

/// It is only suspected, since a device may hold the memory until the read is over.
fn describe_abandoned(names: Names, queue: QueueId, read: Place, exit: Place) -> Finding {
    let agent = names.agent(read.agent);
    let queue = &names.group.queues[queue.index()];
    let wait = quoted_or(queue.wait.as_ref(), &format!("a wait for {}", queue.name));
    let mut finding = names
        .draft(
            Kind::AccessAfterExit,
            Grade::Suspected,
            format!("{agent} exits with an asynchronous read in flight"),
        )
        .at("read", read, format!("{agent} starts reading"))
        .at("exit", exit, "it exits here, and the memory may then be given to other work")
        .help(format!("add {wait} before the exit at {}", names.locate(exit.site)));
    finding.also_known_as(names.key(&queue.name, [exit.site]));
    finding
}

fn describe(names: Names, visit: &Visit, exits: &Exits) -> Finding {
    let visitor = names.agent(visit.place.agent);
    let exit = exits.places[0];
    let owners = names.agents(exits.places.iter().map(|place| place.agent));
    let barrier =
        quoted_or(names.header.vocabulary.group_barrier.as_ref(), "a barrier of the whole group");
    let message = format!("{visitor} touches memory whose owners may all have exited");
    let mut finding = names
        .draft(Kind::AccessAfterExit, Grade::Possible, message)
        .at(visit.role, visit.place, format!("{visitor} reaches into the memory of {owners}"))
        .at("exit", exit, format!("{} exits without waiting for that", names.agent(exit.agent)))
        .help(format!(
            "add {barrier} before the exit at {}, so that the memory outlives its visitors",
            names.locate(exit.site)
        ));
    finding.also_known_as(names.key("exit", [exit.site]));
    finding
}
