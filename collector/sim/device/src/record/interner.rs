//! Gives each site, text and access of a group one id, however often it is met.

use rustc_hash::FxHashMap;
use trace_formats::{Access, AccessId, AccessKind, AgentId, Group, GroupWriter};
use trace_formats::{Site, SiteId, Strength, TextId};

use super::replicas::Replicas;

/// The keys that one agent's cache may hold.
const CACHED_ACCESSES: usize = 1 << 12;

/// The ids that one group's writer has given out. Always pass it that writer.
pub struct Interner {
    sites: Vec<Option<SiteId>>,
    texts: FxHashMap<String, TextId>,
    accesses: Vec<AccessCache>,
    replicas: Replicas,
}

#[derive(Default)]
struct AccessCache {
    /// The writer's era in which `ids` hold.
    era: u32,
    ids: FxHashMap<Box<[u32]>, AccessId>,
}

impl Interner {
    /// For a group that has all its agents.
    pub fn new(group: &Group) -> Self {
        Self {
            sites: Vec::new(),
            texts: FxHashMap::default(),
            accesses: group.agents.iter().map(|_| AccessCache::default()).collect(),
            replicas: Replicas::new(group.agents.len()),
        }
    }

    /// The site of the instruction with this index. `build` runs at its first use only.
    #[inline]
    pub fn site(
        &mut self,
        writer: &mut GroupWriter,
        instruction: usize,
        build: impl FnOnce() -> Site,
    ) -> SiteId {
        if instruction >= self.sites.len() {
            self.sites.resize(instruction + 1, None);
        }
        *self.sites[instruction].get_or_insert_with(|| writer.add_site(build()))
    }

    pub(super) fn known_site(&self, instruction: usize) -> Option<SiteId> {
        *self.sites.get(instruction)?
    }

    #[inline]
    pub(super) fn note_wait(&mut self, agent: AgentId) {
        self.replicas.note_wait(agent);
    }

    /// The id of a text, the same each time.
    pub fn text(&mut self, writer: &mut GroupWriter, text: &str) -> TextId {
        if let Some(&id) = self.texts.get(text) {
            return id;
        }
        let id = writer.add_text(text);
        self.texts.insert(text.to_owned(), id);
        id
    }

    /// The id of the access that `build` would return. `key` must decide that access: it usually
    /// holds the instruction's index, the active lanes and their addresses. Use the id before the
    /// agent's next step.
    pub fn access(
        &mut self,
        writer: &mut GroupWriter,
        agent: AgentId,
        key: &[u32],
        build: impl FnOnce() -> Access,
    ) -> AccessId {
        let cache = &mut self.accesses[agent.index()];
        let era = writer.era(agent);
        if cache.era != era || cache.ids.len() >= CACHED_ACCESSES {
            cache.era = era;
            cache.ids.clear();
        }
        if let Some(&id) = cache.ids.get(key) {
            return id;
        }
        let access = build();
        if access.kind == AccessKind::Write && !matches!(access.strength, Strength::Atomic(_)) {
            let independent_lanes = writer.group().agents[agent.index()].independent_lanes;
            self.replicas.observe(agent, independent_lanes, &access);
        }
        let id = writer.define(agent, access);
        cache.ids.insert(key.into(), id);
        id
    }

    /// Whether the store just interned must be recorded with digests. Each call counts as a use.
    #[inline]
    pub fn wants_digests(&mut self, agent: AgentId, site: SiteId) -> bool {
        self.replicas.wants_digests(agent, site)
    }

    /// What [`wants_digests`](Self::wants_digests) would say. A use that wants none need not be
    /// counted.
    #[inline]
    pub fn may_want_digests(&self, agent: AgentId, site: SiteId) -> bool {
        self.replicas.may_want_digests(agent, site)
    }

    /// Whether two threads have been seen to store to the same bytes, so that their values matter.
    pub fn saw_replicated_store(&self) -> bool {
        self.replicas.any_overlap()
    }
}
