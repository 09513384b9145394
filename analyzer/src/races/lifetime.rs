//! Memory and objects that go away with their domain, as a CTA's shared memory does in a cluster.
//!
//! A domain lives until its last agent exits. So another domain's access is safe when at least one
//! agent of the owner exits after it. An asynchronous read or a copy can outlive its own domain in
//! the same way.

use std::collections::BTreeMap;

use trace_formats::{AgentId, Group, Lanes, QueueId};

use super::access::{Completion, Instance, PreparedAccess};
use crate::clocks::{Clock, Component, HappensBefore, IssueCounter, Moment};
use crate::draft::{Names, Point};
use crate::fix::{Advice, Insertion};
use crate::{Finding, Grade, Kind, Primitive, Role};

pub fn is_remote(group: &Group, agent: AgentId, owner: Option<u32>) -> bool {
    owner.is_some_and(|owner| owner != group.agents[agent.index()].domain)
}

/// What an exit must know for another domain's use to be over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Evidence {
    /// That the user has executed so many operations.
    Progress,
    Category(usize),
    Phase(u32),
}

#[derive(Debug)]
struct RemoteUse {
    point: Point,
    role: Role,
    epoch: u32,
}

#[derive(Debug, Default)]
struct Exits {
    clock: Clock,
    points: Vec<Point>,
}

#[derive(Debug, Default)]
pub struct Lifetimes {
    /// The last use of each sort, by owner and user.
    uses: BTreeMap<(u32, AgentId, Evidence), RemoteUse>,
    exits: BTreeMap<u32, Exits>,
    /// For each agent and queue, the newest instruction that reads in the asynchronous proxy.
    readers: BTreeMap<(AgentId, QueueId), Point>,
    /// Such reads that were in flight when their agent exited, each with that exit.
    abandoned: Vec<(QueueId, Point, Point)>,
}

impl Lifetimes {
    pub(super) fn access(&mut self, group: &Group, instance: &Instance) {
        let prepared = instance.prepared;
        let owner = group.memories[prepared.access.memory.index()].owner;
        let is_copy = matches!(prepared.completion, Completion::Phase(_)) && prepared.writes();
        let may_outlive_it = is_copy || is_remote(group, prepared.agent, owner);
        let Some(owner) = owner.filter(|_| may_outlive_it) else { return };
        let (evidence, epoch) = match prepared.completion {
            Completion::Phase(phase) => (Evidence::Phase(phase.ended.0), instance.epoch),
            Completion::Category(_) if prepared.counter == IssueCounter::IMMEDIATE => {
                (Evidence::Progress, instance.moment.position + 1)
            }
            Completion::Category(category) => (Evidence::Category(category), instance.epoch),
        };
        let role = if prepared.writes() { Role::Write } else { Role::Read };
        self.uses.insert(
            (owner, prepared.agent, evidence),
            RemoteUse { point: instance.point(), role, epoch },
        );
    }

    /// Notes an access that is met for the first time.
    pub(super) fn introduce(&mut self, prepared: &PreparedAccess, moment: Moment) {
        let is_queued = prepared.access.async_proxy
            && !prepared.writes()
            && matches!(prepared.completion, Completion::Category(_));
        if let Some(queue) = prepared.access.queue.filter(|_| is_queued) {
            self.readers
                .insert((prepared.agent, queue), Instance { prepared, epoch: 0, moment }.point());
        }
    }

    /// Notes an operation on an object that `owner` holds.
    #[inline]
    pub fn operation(&mut self, group: &Group, point: Point, owner: Option<u32>) {
        if let Some(owner) = owner.filter(|_| is_remote(group, point.agent, owner)) {
            self.uses.insert(
                (owner, point.agent, Evidence::Progress),
                RemoteUse { point, role: Role::Arrive, epoch: point.position + 1 },
            );
        }
    }

    pub fn exit(&mut self, clocks: &mut HappensBefore, point: Point) {
        let exits = self.exits.entry(clocks.state(point.agent).place.domain).or_default();
        clocks.snapshot(point.agent, Lanes::ALL, &mut exits.clock);
        exits.points.push(point);
        for (&(_, queue), &read) in
            self.readers.range((point.agent, QueueId(0))..=(point.agent, QueueId(u32::MAX)))
        {
            if clocks.state(point.agent).abandons(IssueCounter::of(Some(queue))) {
                self.abandoned.push((queue, read, point));
            }
        }
    }

    pub fn findings(&self, names: Names, clocks: &HappensBefore) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (&(owner, agent, evidence), usage) in &self.uses {
            let members = names.group.agents.iter().filter(|agent| agent.domain == owner).count();
            // While one of its agents has not exited, the domain has not gone.
            let Some(exits) = self.exits.get(&owner).filter(|exits| exits.points.len() == members)
            else {
                continue;
            };
            let knows = |component| usage.epoch <= exits.clock.get(&clocks.layout, component);
            let is_over = match evidence {
                Evidence::Progress => knows(Component(agent.0)),
                Evidence::Phase(component) => knows(Component(component)),
                Evidence::Category(category) => clocks
                    .state(agent)
                    .classes
                    .iter()
                    .any(|class| knows(class.components[category].complete)),
            };
            if !is_over {
                let finding = match is_remote(names.group, agent, Some(owner)) {
                    true => describe(names, usage, exits),
                    false => describe_unawaited_copy(names, usage.point, exits),
                };
                crate::merge(&mut findings, [finding]);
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
fn describe_abandoned(names: Names, queue: QueueId, read: Point, exit: Point) -> Finding {
    let agent = names.agent(read.agent);
    let queue = &names.group.queues[queue.index()];
    let wait = Insertion::wait_for(queue);
    let mut finding = names
        .draft(
            Kind::AccessAfterExit,
            Grade::Suspected,
            format!("{agent} exits with an asynchronous read in flight"),
        )
        .at(Role::Read, read, format!("{agent} starts reading"))
        .at(Role::Exit, exit, "it exits here, and the memory may then be given to other work")
        .fix(Advice::WaitBeforeExit { wait, exit: names.site_at(exit) });
    finding.also_known_as(names.key(&queue.name, [exit.site]));
    finding
}

/// Likewise.
fn describe_unawaited_copy(names: Names, copy: Point, exits: &Exits) -> Finding {
    let agent = names.agent(copy.agent);
    let exit = *exits.points.iter().find(|it| it.agent == copy.agent).unwrap_or(&exits.points[0]);
    let wait = Insertion { primitive: Primitive::ObjectWait, instruction: None };
    let message = format!("the block of {agent} ends with a copy into its memory in flight");
    names
        .draft(Kind::AccessAfterExit, Grade::Suspected, message)
        .at(Role::Copy, copy, format!("{agent} starts the copy, and nobody waits for its phase"))
        .at(Role::Exit, exit, "it exits here, and the memory may then be given to other work")
        .fix(Advice::WaitBeforeExit { wait, exit: names.site_at(exit) })
}

fn describe(names: Names, usage: &RemoteUse, exits: &Exits) -> Finding {
    let user = names.agent(usage.point.agent);
    let exit = exits.points[0];
    let owners = names.agents(exits.points.iter().map(|point| point.agent));
    let barrier = Insertion::new(names.header, Primitive::GroupBarrier);
    let message = format!("{user} touches memory whose owners may all have exited");
    let mut finding = names
        .draft(Kind::AccessAfterExit, Grade::Possible, message)
        .at(usage.role, usage.point, format!("{user} reaches into the memory of {owners}"))
        .at(Role::Exit, exit, format!("{} exits without waiting for that", names.agent(exit.agent)))
        .fix(Advice::BarrierBeforeExit { barrier, exit: names.site_at(exit) });
    finding.also_known_as(names.key("exit", [exit.site]));
    finding
}
