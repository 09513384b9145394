//! Writes the traces of a cohort's members as one group.

use std::io;

use rustc_hash::FxHashMap;
use trace_formats::{Access, AccessId, Agent, AgentId, Batch, Event, Group, GroupWriter, MemoryId};
use trace_formats::{MemoryTrace, ObjectId, ObjectKind, Op, Order, Scope, Sink, Site, SiteId};
use trace_formats::{Misused, Related, Source, Step, TextId};

use super::Cohort;
use super::contested::{Contested, FIRST_SHARED_ID};
use super::leftover::Leftover;
use super::run::{Gap, Pass};

/// Where the entries of one member's tables lie in the cohort's.
#[derive(Default)]
struct Ids {
    agents: std::ops::Range<u32>,
    first_memory: u32,
    first_object: u32,
    first_text: u32,
    sites: Vec<SiteId>,
}

pub(super) fn write(
    cohort: &Cohort,
    pass: &Pass,
    members: &[u64],
    traces: &[MemoryTrace],
    contested: &Contested,
    sink: &mut dyn Sink,
) -> io::Result<()> {
    let tables: Result<Vec<Group>, _> = traces.iter().map(|trace| trace.group(0)).collect();
    let tables = tables.map_err(io::Error::other)?;
    let mut group = Group::new(name(&tables, members, pass.groups.len()));
    if cohort.number > 1 {
        group.name += &format!(", in launch {}", cohort.number);
    }
    group.memories.clone_from(&contested.memories);
    group.objects.extend(contested.objects(&cohort.memory));
    let mut merger =
        Tables { group, sites: FxHashMap::default(), has_several: pass.groups.len() > 1 };
    let ids: Vec<Ids> = (0..).zip(tables).map(|(index, own)| merger.add(index, own)).collect();
    let mut group = merger.group;
    let mut facts = facts(cohort, pass);
    facts.extend(Leftover::find(cohort, pass, contested).map(Fact::Leftover));
    let has_others = !contested.passed_on.is_empty() || !facts.is_empty();
    let others = has_others.then(|| add_others(&mut group, members.len() as u32));
    let mut writer = GroupWriter::new(sink, group);
    for (trace, ids) in traces.iter().zip(&ids) {
        for (own, agent) in (0..).zip(ids.agents.clone()) {
            copy_stream(trace, AgentId(own), ids, AgentId(agent), &mut writer)?;
        }
    }
    if let Some(others) = others {
        write_others(contested, facts, others, &mut writer);
    }
    writer.finish()
}

fn name(tables: &[Group], members: &[u64], started: usize) -> String {
    match tables {
        [only] if started == 1 => only.name.clone(),
        [first, second] if started == 2 => format!("{} with {}", first.name, second.name),
        _ if members.len() == started => format!("{started} groups together"),
        _ => format!("{} of {started} groups together", members.len()),
    }
}

struct Tables {
    group: Group,
    sites: FxHashMap<Site, SiteId>,
    /// Names must say whose a thing is.
    has_several: bool,
}

impl Tables {
    /// Appends the tables of the member with this index.
    fn add(&mut self, index: u32, own: Group) -> Ids {
        let group = &mut self.group;
        let first_agent = group.agents.len() as u32;
        let first_domain = next_domain(group);
        let mut ids = Ids {
            agents: first_agent..first_agent + own.agents.len() as u32,
            first_memory: group.memories.len() as u32,
            first_object: group.objects.len() as u32,
            first_text: group.texts.len() as u32,
            ..Ids::default()
        };
        let suffix = if self.has_several { format!(" of {}", own.name) } else { String::new() };
        for mut agent in own.agents {
            agent.name += &suffix;
            agent.domain += first_domain;
            agent.cluster = index;
            group.agents.push(agent);
        }
        for mut memory in own.memories {
            memory.name += &suffix;
            memory.owner = memory.owner.map(|owner| owner + first_domain);
            group.memories.push(memory);
        }
        for mut object in own.objects {
            object.name += &suffix;
            object.owner = object.owner.map(|owner| owner + first_domain);
            if let ObjectKind::Barrier { members } = &mut object.kind {
                members.iter_mut().for_each(|member| member.0 += first_agent);
                if members.is_empty() {
                    members.extend(ids.agents.clone().map(AgentId));
                }
            }
            group.objects.push(object);
        }
        for site in own.sites {
            let add = |site: &Site| group.add_site(site.clone());
            ids.sites.push(*self.sites.entry(site).or_insert_with_key(add));
        }
        group.texts.extend(own.texts);
        debug_assert!(index == 0 || group.queues == own.queues);
        group.queues = own.queues;
        ids
    }
}

fn next_domain(group: &Group) -> u32 {
    group.agents.last().map_or(0, |agent| agent.domain + 1)
}

impl Ids {
    fn site(&self, own: SiteId) -> SiteId {
        self.sites[own.index()]
    }

    fn text(&self, own: TextId) -> TextId {
        TextId(self.first_text + own.0)
    }

    fn access(&self, own: &Access) -> Access {
        let mut access = own.clone();
        access.site = self.site(own.site);
        let window = own.memory.0.checked_sub(FIRST_SHARED_ID);
        access.memory = MemoryId(window.unwrap_or(self.first_memory + own.memory.0));
        access
    }

    fn event(&self, own: &Event, mut define: impl FnMut(AccessId) -> AccessId) -> Event {
        let mut event = *own;
        event.site = self.site(own.site);
        event.object = own.object.map(|ObjectId(own)| {
            ObjectId(own.checked_sub(FIRST_SHARED_ID).unwrap_or(self.first_object + own))
        });
        match &mut event.op {
            Op::Transfer { write, read, .. } => {
                *write = write.map(&mut define);
                *read = read.map(&mut define);
            }
            Op::WaitPhase { origin: Some(origin), .. } => origin.site = self.site(origin.site),
            Op::TouchRegister { register, owner, .. } => {
                *register = self.text(*register);
                *owner = self.site(*owner);
            }
            Op::Misuse { what, remedy, related, .. } => {
                *what = self.text(*what);
                *remedy = self.text(*remedy);
                *related = related.map(|it| Related::new(self.site(it.site), self.text(it.label)));
            }
            Op::Request { resource, wanted, found, remedy } => {
                [resource, wanted, found, remedy]
                    .into_iter()
                    .for_each(|text| *text = self.text(*text));
            }
            Op::Diverge { at: site, .. } | Op::Exchange { load: site } => *site = self.site(*site),
            Op::Unknown { reason: text }
            | Op::Overrun { buffer: text, .. }
            | Op::ReadUnwritten { buffer: text, .. } => *text = self.text(*text),
            _ => {}
        }
        event
    }
}

/// The definitions of one stream, with the ids that the cohort's writer has given them.
struct Definitions {
    agent: AgentId,
    accesses: Vec<(Access, Option<(u32, AccessId)>)>,
}

impl Definitions {
    fn id(&mut self, own: AccessId, writer: &mut GroupWriter) -> AccessId {
        let (access, known) = &mut self.accesses[own.index()];
        let era = writer.era(self.agent);
        match *known {
            Some((known_era, id)) if known_era == era => id,
            _ => known.insert((era, writer.define(self.agent, access.clone()))).1,
        }
    }
}

fn copy_stream(
    trace: &MemoryTrace,
    own: AgentId,
    ids: &Ids,
    agent: AgentId,
    writer: &mut GroupWriter,
) -> io::Result<()> {
    let mut definitions = Definitions { agent, accesses: Vec::new() };
    let mut stream = trace.stream(0, own);
    let mut batch = Batch::default();
    while stream.next_batch(&mut batch).map_err(io::Error::other)? {
        if batch.forgets() {
            definitions.accesses.clear();
        }
        definitions.accesses.extend(batch.definitions().iter().map(|it| (ids.access(it), None)));
        while let Some(step) = batch.next_step().map_err(io::Error::other)? {
            match step {
                Step::Accesses(run) => {
                    for &own in run {
                        let id = definitions.id(AccessId(own), writer);
                        writer.access(agent, id);
                    }
                }
                Step::Store(own, digests) => {
                    let id = definitions.id(own, writer);
                    let digests = digests.iter().map(|&digest| digest.try_into().ok());
                    writer.store(agent, id, &Vec::from_iter(digests));
                }
                Step::Event(own, ticket) => {
                    let event = ids.event(own, |own| definitions.id(own, writer));
                    writer.event_with_ticket(agent, &event, ticket);
                }
                _ => return Err(io::Error::other("a simulator wrote a step of an unknown kind")),
            }
        }
    }
    Ok(())
}

/// What is true of a cohort as a whole.
enum Fact {
    /// At the poll on this line.
    CannotStart(Op, u32),
    Gap(String),
    Leftover(Leftover),
}

fn facts(cohort: &Cohort, pass: &Pass) -> Vec<Fact> {
    let config = cohort.launch.config();
    let blocks = |groups: u64| groups * config.blocks_in_group();
    let mut facts = Vec::new();
    if let Some(crowd) = pass.deadlock {
        let room = blocks(crowd.groups);
        let op = Op::CannotStart { needed: blocks(crowd.groups + 1), room, certain: true };
        facts.push(Fact::CannotStart(op, crowd.line));
    }
    let usual = cohort.facts.residency.usual;
    let is_promised = config.is_cooperative || config.resident.is_some();
    if let Some(crowd) = pass.resident.filter(|crowd| crowd.groups > usual && !is_promised) {
        let op =
            Op::CannotStart { needed: blocks(crowd.groups), room: blocks(usual), certain: false };
        facts.push(Fact::CannotStart(op, crowd.line));
    }
    let limit = cohort.options.step_limit;
    facts.extend(pass.gap.map(|gap| {
        Fact::Gap(match gap {
            Gap::StepLimit => cohort.options.step_limit_reason(),
            Gap::TooManyGroups => format!(
                "some code runs only once other groups have arrived, and running them all would \
                 pass the step limit of {limit} instructions; raise it with --step-limit, or check \
                 a smaller grid"
            ),
            Gap::EarlierLaunch => "an earlier launch of the series did not come to its end".into(),
            Gap::TooMuchContested => {
                "they share more words of global memory than a trace can hold; check a smaller grid"
                    .into()
            }
        })
    }));
    facts
}

fn add_others(group: &mut Group, cluster: u32) -> AgentId {
    let mut agent = Agent::new("another group", 1);
    agent.domain = next_domain(group);
    agent.cluster = cluster;
    group.add_agent(agent)
}

fn write_others(contested: &Contested, facts: Vec<Fact>, agent: AgentId, writer: &mut GroupWriter) {
    let own_site = writer.add_site(Site::new("an instruction of a group that is not recorded"));
    for &(ObjectId(flag), op, ticket) in &contested.passed_on {
        let mut event = Event::on(ObjectId(flag - FIRST_SHARED_ID), own_site, op);
        event.order = if matches!(op, Op::Wait { .. }) { Order::Acquire } else { Order::Release };
        event.scope = Scope::System;
        writer.event_with_ticket(agent, &event, Some(ticket));
    }
    let site_at = |writer: &GroupWriter, line| {
        let site = writer.group().sites.iter().position(|site| site.position() == Some(line));
        site.map_or(own_site, |site| SiteId(site as u32))
    };
    let mut last = Op::Exit;
    for fact in facts {
        match fact {
            Fact::CannotStart(op, line) => {
                writer.event(agent, &Event::new(site_at(writer, line), op))
            }
            Fact::Leftover(Leftover { line, what, remedy }) => {
                let [what, remedy] = [what, remedy].map(|text| writer.add_text(text));
                let op = Op::Misuse {
                    of: Misused::Counter,
                    what,
                    remedy,
                    related: None,
                    tolerated: false,
                };
                writer.event(agent, &Event::new(site_at(writer, line), op));
            }
            Fact::Gap(reason) => last = Op::Unknown { reason: writer.add_text(reason) },
        }
    }
    writer.event(agent, &Event::new(own_site, last));
}
