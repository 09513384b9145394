//! A [`GroupWriter`] with the caches that keep a simulator's inner loop from building anything
//! twice.

use std::io;

use rustc_hash::FxHashMap;
use trace_formats::{
    Access, AccessId, AccessKind, AgentId, Event, Footprint, Group, GroupWriter, Op, Sink,
};
use trace_formats::{Batch, Site, SiteId, Span, Strength, TextId, Timing};

use crate::replicas::Replicas;

/// The keys that one agent's cache may hold.
const CACHED_ACCESSES: usize = 1 << 12;

/// Writes one group for a simulator.
pub struct Recorder<'a> {
    /// The writer beneath, for events, accesses and timings.
    pub writer: GroupWriter<'a>,
    sites: Vec<Option<SiteId>>,
    texts: FxHashMap<String, TextId>,
    caches: Vec<AccessCache>,
    replicas: Replicas,
}

#[derive(Default)]
struct AccessCache {
    era: u32,
    ids: FxHashMap<Box<[u32]>, AccessId>,
}

impl<'a> Recorder<'a> {
    /// Begins a group, which must have all its agents and memories.
    pub fn new(sink: &'a mut dyn Sink, group: Group) -> Self {
        let caches = group.agents.iter().map(|_| AccessCache::default()).collect();
        let replicas = Replicas::new(group.agents.len());
        Self {
            writer: GroupWriter::new(sink, group),
            sites: Vec::new(),
            texts: FxHashMap::default(),
            caches,
            replicas,
        }
    }

    /// The site of the instruction with this index in the program. `build` runs at its first use
    /// only.
    #[inline]
    pub fn site(&mut self, instruction: usize, build: impl FnOnce() -> Site) -> SiteId {
        if instruction >= self.sites.len() {
            self.sites.resize(instruction + 1, None);
        }
        *self.sites[instruction].get_or_insert_with(|| self.writer.add_site(build()))
    }

    /// The id of a text, the same each time.
    pub fn text(&mut self, text: &str) -> TextId {
        if let Some(&id) = self.texts.get(text) {
            return id;
        }
        let id = self.writer.add_text(text);
        self.texts.insert(text.to_owned(), id);
        id
    }

    /// The id of the access that `build` would return. `key` must decide that access: it usually
    /// holds the instruction's index, the active lanes and their addresses. Use the id before the
    /// agent's next step.
    pub fn intern(
        &mut self,
        agent: AgentId,
        key: &[u32],
        build: impl FnOnce() -> Access,
    ) -> AccessId {
        let cache = &mut self.caches[agent.index()];
        let era = self.writer.era(agent);
        if cache.era != era || cache.ids.len() >= CACHED_ACCESSES {
            cache.era = era;
            cache.ids.clear();
        }
        if let Some(&id) = cache.ids.get(key) {
            return id;
        }
        let access = build();
        if access.kind == AccessKind::Write && !matches!(access.strength, Strength::Atomic(_)) {
            self.replicas.observe(
                agent,
                self.writer.group().agents[agent.index()].independent_lanes,
                &access,
            );
        }
        let id = self.writer.define(agent, access);
        cache.ids.insert(key.into(), id);
        id
    }

    /// Whether the store just [interned](Self::intern) must be recorded with digests. Each call
    /// counts as a use.
    #[inline]
    pub fn wants_digests(&mut self, agent: AgentId, site: SiteId) -> bool {
        self.replicas.wants_digests(agent, site)
    }

    /// Whether two threads have been seen to store to the same bytes from one site.
    pub fn saw_replicated_store(&self) -> bool {
        self.replicas.any_overlap()
    }

    /// Records that `agent` cannot be followed past `site`.
    pub fn unknown(&mut self, agent: AgentId, site: SiteId, reason: &str) {
        let reason = self.text(reason);
        self.writer.event(agent, &Event::new(site, Op::Unknown { reason }));
    }

    /// Ends the group, and returns the first failure of the sink.
    pub fn finish(self) -> io::Result<()> {
        self.writer.finish()
    }
}

/// Turns spans at absolute addresses into a base and a footprint that starts at 0, so that accesses
/// of one shape share their footprint.
pub fn relative_footprint(spans: &[Span]) -> (u32, Footprint) {
    let base = spans.iter().map(|span| span.offset).min().unwrap_or(0);
    (base, spans.iter().map(|span| Span::new(span.lane, span.offset - base, span.bytes)).collect())
}

/// The sink of a dry run, which keeps nothing.
#[derive(Debug)]
#[expect(clippy::exhaustive_structs, reason = "it has nothing to hold")]
pub struct Discard;

impl Sink for Discard {
    fn begin_group(&mut self, _: &Group) -> io::Result<()> {
        Ok(())
    }

    fn batch(&mut self, _: &Group, _: AgentId, _: &Batch) -> io::Result<()> {
        Ok(())
    }

    fn timings(&mut self, _: &Group, _: &[Timing]) -> io::Result<()> {
        Ok(())
    }

    fn end_group(&mut self, _: &Group) -> io::Result<()> {
        Ok(())
    }
}
