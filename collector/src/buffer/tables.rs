//! Builds a group's tables from a manifest, adding each site, object and queue when it is first
//! used.

use rustc_hash::FxHashMap;
use trace_formats::buffer::code::{SOURCE_SITE, control, key, kind};
use trace_formats::{
    Agent, AgentId, Group, GroupWriter, Memory, MemoryId, Object, ObjectId, ObjectKind,
};
use trace_formats::{Queue, QueueId, Site, SiteId, limits};
use trace_sim_ptx::Expander;

use super::entry::Decoded;
use super::manifest::Description;

const LINE_BITS: u32 = 20;

/// The place of a ring in its group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RingId {
    pub domain: u32,
    pub agent: u32,
}

/// A group that is being written, with the meaning of the numbers in its records.
pub struct Tables<'a> {
    pub writer: GroupWriter<'a>,
    pub run: &'a Description,
    /// The cycle of the first clock reading of any agent.
    pub first_cycle: Option<u64>,
    lost_site: Option<SiteId>,
    pub ring_ids: Vec<RingId>,
    /// The manifest's instructions that have been decoded, by number.
    pub expanders: FxHashMap<u32, Expander>,
    /// In rising order.
    domains: Vec<u32>,
    sites: FxHashMap<(u32, u8), SiteId>,
    objects: FxHashMap<(u32, u32), ObjectId>,
    queues: FxHashMap<u8, QueueId>,
}

fn word<'a>(chosen: &'a Option<String>, default: &'a str) -> &'a str {
    chosen.as_deref().unwrap_or(default)
}

/// `name`, and its domain where there are several.
fn qualified(run: &Description, domains: &[u32], name: String, domain: u32) -> String {
    if domains.len() == 1 {
        name
    } else {
        format!("{name} of {} {domain}", word(&run.manifest.domain, "domain"))
    }
}

fn domains_of(ring_ids: &[RingId]) -> Vec<u32> {
    ring_ids.chunk_by(|a, b| a.domain == b.domain).map(|ring_ids| ring_ids[0].domain).collect()
}

/// The agents and memories of the group with this `number` in its launch. `ring_ids` is sorted.
pub fn fixed_tables(run: &Description, number: u32, ring_ids: &[RingId]) -> Group {
    let layout = &run.layout;
    let manifest = &run.manifest;
    debug_assert!(ring_ids.is_sorted());
    let domains = domains_of(ring_ids);
    let mut group = Group::new(format!("{} {number}", word(&manifest.group, "group")));
    for &RingId { domain, agent: index } in ring_ids {
        let name = manifest.agents.get(index as usize).cloned();
        let name = name.unwrap_or_else(|| format!("{} {index}", word(&manifest.agent, "agent")));
        let lanes = match layout.threads {
            0 => layout.lanes,
            threads => layout.lanes.min(threads - index * layout.lanes),
        };
        let mut agent = Agent::new(qualified(run, &domains, name, domain), lanes);
        agent.independent_lanes = run.has(control::INDEPENDENT_LANES);
        agent.domain = domain;
        group.add_agent(agent);
    }
    let default = [Memory::new("memory", limits::MEMORY_BYTES)];
    for &domain in &domains {
        for template in if manifest.memories.is_empty() { &default[..] } else { &manifest.memories }
        {
            let mut memory = Memory::new(
                qualified(run, &domains, template.name.clone(), domain),
                template.bytes,
            );
            memory.owner = run.has(control::DOMAINS_EXPIRE).then_some(domain);
            // One past the limit is enough to have the group refused.
            if group.memories.len() <= limits::MEMORIES {
                group.add_memory(memory);
            }
        }
    }
    group
}

impl<'a> Tables<'a> {
    pub fn new(writer: GroupWriter<'a>, run: &'a Description, ring_ids: Vec<RingId>) -> Self {
        Self {
            writer,
            run,
            first_cycle: None,
            lost_site: None,
            expanders: FxHashMap::default(),
            domains: domains_of(&ring_ids),
            ring_ids,
            sites: FxHashMap::default(),
            objects: FxHashMap::default(),
            queues: FxHashMap::default(),
        }
    }

    pub fn memory(&self, number: u8, domain: u32) -> Decoded<MemoryId> {
        let each = self.run.manifest.memories.len().max(1);
        let position = self.domains.binary_search(&domain);
        let position =
            position.map_err(|_| format!("it touches domain {domain}, which has no ring here"))?;
        if usize::from(number) >= each {
            return Err(format!("it touches memory {number}, which the manifest does not list"));
        }
        Ok(MemoryId((position * each + usize::from(number)) as u32))
    }

    pub fn queue(&mut self, number: u8) -> QueueId {
        *self.queues.entry(number).or_insert_with(|| {
            let listed = self.run.manifest.queues.get(usize::from(number)).cloned();
            self.writer.add_queue(listed.unwrap_or_else(|| Queue::new(format!("queue {number}"))))
        })
    }

    /// The site of events that stand for no record.
    pub fn lost_site(&mut self) -> SiteId {
        *self
            .lost_site
            .get_or_insert_with(|| self.writer.add_site(Site::new("(records that cannot be read)")))
    }

    /// The site that `word` names in an entry of this kind.
    #[inline]
    pub fn site(&mut self, word: u32, kind: u8) -> Decoded<SiteId> {
        // A listed site is one instruction, whatever entries it makes.
        let kind = if (word as usize) < self.run.manifest.sites.len() { 0 } else { kind };
        match self.sites.get(&(word, kind)) {
            Some(&site) => Ok(site),
            None => self.add_site(word, kind),
        }
    }

    #[cold]
    fn add_site(&mut self, word: u32, kind: u8) -> Decoded<SiteId> {
        check_room(self.sites.len(), "sites")?;
        let manifest = &self.run.manifest;
        let site = if word & SOURCE_SITE != 0 {
            let file = (word & !SOURCE_SITE) >> LINE_BITS;
            let line = word & ((1 << LINE_BITS) - 1);
            let file = manifest
                .files
                .get(file as usize)
                .cloned()
                .unwrap_or_else(|| format!("file {file}"));
            let mut site = Site::new(verb(kind));
            site.source.push(self.run.sources.frame(&file, line));
            site
        } else {
            let listed = manifest.sites.get(word as usize).cloned();
            listed.unwrap_or_else(|| Site::new(format!("{} at site {word}", verb(kind))))
        };
        let site = self.writer.add_site(site);
        self.sites.insert((word, kind), site);
        Ok(site)
    }

    /// The object with this key in `domain`.
    #[inline]
    pub fn object(&mut self, key: u32, domain: u32) -> Decoded<ObjectId> {
        let domain = if key & key::OF_GROUP == 0 { domain } else { 0 };
        match self.objects.get(&(key, domain)) {
            Some(&object) => Ok(object),
            None => self.add_object(key, domain),
        }
    }

    #[cold]
    fn add_object(&mut self, key: u32, domain: u32) -> Decoded<ObjectId> {
        check_room(self.objects.len(), "objects")?;
        let number = key % key::OF_GROUP;
        let is_local = key & key::OF_GROUP == 0;
        let (noun, default) = default_object(key)?;
        let listed = |number| {
            let mut objects = self.run.manifest.objects.iter();
            let same_kind = |kind| std::mem::discriminant(kind) == std::mem::discriminant(&default);
            objects.find(|object| object.number == number && same_kind(&object.kind))
        };
        let own = listed(Some(number));
        let general = listed(None);
        let noun = general.and_then(|object| object.name.as_deref()).unwrap_or(noun);
        let mut name =
            own.and_then(|object| object.name.clone()).unwrap_or_else(|| match default {
                ObjectKind::PhaseBarrier { .. } | ObjectKind::Flag { .. } => {
                    format!("{noun} {number:#x}")
                }
                _ => format!("{noun} {number}"),
            });
        let mut kind = own.or(general).map_or(&default, |object| &object.kind).clone();
        if let ObjectKind::Barrier { members } = &mut kind {
            *members = self.members(members, is_local.then_some(domain));
        }
        if is_local {
            name = qualified(self.run, &self.domains, name, domain);
        }
        let mut object = Object::new(name, kind);
        let expires =
            is_local && self.run.has(control::DOMAINS_EXPIRE) && self.domains.contains(&domain);
        object.owner = expires.then_some(domain);
        let object = self.writer.add_object(object);
        self.objects.insert((key, domain), object);
        Ok(object)
    }

    /// The members of a barrier of one domain or of all, from their numbers within a domain.
    fn members(&self, listed: &[AgentId], domain: Option<u32>) -> Vec<AgentId> {
        if listed.is_empty() && domain.is_none() {
            return Vec::new();
        }
        let belongs = |ring_id: &RingId| {
            domain.is_none_or(|domain| domain == ring_id.domain)
                && (listed.is_empty() || listed.contains(&AgentId(ring_id.agent)))
        };
        (0..)
            .map(AgentId)
            .zip(&self.ring_ids)
            .filter(|(_, ring_id)| belongs(ring_id))
            .map(|(id, _)| id)
            .collect()
    }
}

fn default_object(key: u32) -> Decoded<(&'static str, ObjectKind)> {
    Ok(match key & !(2 * key::OF_GROUP - 1) {
        key::BARRIER if key & key::OF_GROUP != 0 => {
            ("group barrier", ObjectKind::Barrier { members: Vec::new() })
        }
        key::BARRIER => ("barrier", ObjectKind::Barrier { members: Vec::new() }),
        key::PHASE_BARRIER => ("phase barrier", ObjectKind::PhaseBarrier { count: None }),
        key::SEMAPHORE => {
            ("semaphore", ObjectKind::Semaphore { value: 0, max: None, ceiling: u32::MAX })
        }
        key::CIRCULAR_BUFFER => (
            "circular buffer",
            ObjectKind::CircularBuffer { pages: None, start: 0, counter_bits: 32 },
        ),
        key::MAILBOX => ("mailbox", ObjectKind::Mailbox { capacity: u32::MAX }),
        key::MUTEX => ("mutex", ObjectKind::Mutex),
        key::FLAG => ("flag", ObjectKind::Flag { value: None }),
        _ => return Err(format!("{key:#x} is not the key of an object")),
    })
}

/// The text of a site that the manifest does not describe.
fn verb(kind: u8) -> &'static str {
    match kind {
        kind::DRAIN | kind::DRAIN_GROUPS => "drain",
        kind::SYNC_LANES => "sync lanes",
        kind::FENCE => "fence",
        kind::PROXY_FENCE => "proxy fence",
        kind::ARRIVE | kind::SIGNAL => "arrive",
        kind::AWAIT | kind::WAIT | kind::WAIT_PHASE => "wait",
        kind::MEET => "barrier",
        kind::INIT => "init",
        kind::INVALIDATE => "invalidate",
        kind::TRANSFER => "transfer",
        kind::POST => "post",
        kind::GET => "get",
        kind::SEND => "send",
        kind::RECEIVE => "receive",
        kind::LOCK => "lock",
        kind::UNLOCK => "unlock",
        kind::STORE => "store",
        kind::UPDATE => "update",
        kind::EXIT => "exit",
        kind::START => "start",
        kind::COMMIT => "commit",
        kind::READ => "read",
        kind::WRITE => "write",
        _ => "an operation that the recorder cannot describe",
    }
}

/// Fails if a table that has `count` of these `things` can take no more.
fn check_room(count: usize, things: &str) -> Decoded<()> {
    let limit = limits::TABLE_ENTRIES / 4;
    if count >= limit {
        return Err(format!("the group has too many {things}; the limit is {limit}"));
    }
    Ok(())
}
