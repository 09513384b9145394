//! Decides which stores carry digests of their values.
//!
//! Digests matter only where two threads store to the same bytes: from one site, or from two with
//! no wait between. A site has them from when that is first seen, and each agent's first uses of a
//! new footprint have them in case it comes. A store to a single address, as to a flag, always has
//! them. An agent that runs far ahead may still leave a store without; that costs a finding on
//! correct code, never a miss.

use rustc_hash::FxHashMap;
use trace_formats::{Access, AgentId, MemoryId, SiteId};

const FIRST_USES: u8 = 4;
const CHUNK: u32 = 16;
/// Longer spans are bulk copies, whose values no simulator digests.
const MAX_SPAN_BYTES: u32 = 64;

pub(super) struct Replicas {
    /// How often each agent has waited.
    waits: Vec<u32>,
    sites: Vec<SiteState>,
    /// The last span that started at each address. Only such spans can be compared.
    last_spans: FxHashMap<(MemoryId, u32), SpanOwner>,
}

#[derive(Clone, Copy)]
struct SpanOwner {
    site: SiteId,
    thread: u32,
    /// How often its agent had waited.
    waits: u32,
}

#[derive(Default)]
struct SiteState {
    overlaps: bool,
    has_one_address: bool,
    /// For each agent, the uses that still get digests.
    uses_left: Vec<u8>,
    /// The thread that stored to each byte, from 1.
    owners: FxHashMap<(MemoryId, u32), [u32; CHUNK as usize]>,
}

impl Replicas {
    pub fn new(agents: usize) -> Self {
        Self { waits: vec![0; agents], sites: Vec::new(), last_spans: FxHashMap::default() }
    }

    #[inline]
    pub fn note_wait(&mut self, agent: AgentId) {
        self.waits[agent.index()] = self.waits[agent.index()].wrapping_add(1);
    }

    /// Takes note of a store that `agent` has not made before.
    pub fn observe(&mut self, agent: AgentId, independent_lanes: bool, store: &Access) {
        if store.site.index() >= self.sites.len() {
            self.sites.resize_with(store.site.index() + 1, SiteState::default);
        }
        let site = &mut self.sites[store.site.index()];
        site.uses_left.resize(self.waits.len(), 0);
        site.uses_left[agent.index()] = FIRST_USES;
        let spans = store.footprint.spans();
        // Every agent is likely to store as much.
        if self.last_spans.is_empty() {
            self.last_spans.reserve(spans.len().min(64) * self.waits.len());
        }
        if site.owners.is_empty() && !site.overlaps {
            site.owners.reserve((spans.len().min(64) * self.waits.len()).div_ceil(4));
        }
        site.has_one_address = spans.iter().all(|span| span.offset == spans[0].offset);
        for span in spans.iter().filter(|span| span.bytes <= MAX_SPAN_BYTES) {
            let thread = 1 + agent.0 * 64 + if independent_lanes { span.lane.into() } else { 0 };
            let address = store.base.wrapping_add(span.offset);
            let owner = SpanOwner { site: store.site, thread, waits: self.waits[agent.index()] };
            let last = self.last_spans.insert((store.memory, address), owner);
            let may_be_unordered = |it: &SpanOwner| it.thread != thread && it.waits == owner.waits;
            if let Some(last) = last.filter(may_be_unordered) {
                self.sites[last.site.index()].overlaps = true;
                self.sites[store.site.index()].overlaps = true;
            }
            match &mut self.sites[store.site.index()] {
                site if site.overlaps => site.owners = FxHashMap::default(),
                site => site.claim(store.memory, address, span.bytes, thread),
            }
        }
    }

    #[inline]
    pub fn wants_digests(&mut self, agent: AgentId, site: SiteId) -> bool {
        let wants = self.may_want_digests(agent, site);
        if let Some(site) = self.sites.get_mut(site.index())
            && wants
            && !site.always_wants_digests()
        {
            site.uses_left[agent.index()] -= 1;
        }
        wants
    }

    #[inline]
    pub fn may_want_digests(&self, agent: AgentId, site: SiteId) -> bool {
        let Some(site) = self.sites.get(site.index()) else { return false };
        let left = site.uses_left.get(agent.index());
        left.is_some_and(|&left| site.always_wants_digests() || left > 0)
    }

    pub fn any_overlap(&self) -> bool {
        self.sites.iter().any(|site| site.overlaps)
    }
}

impl SiteState {
    #[inline]
    fn always_wants_digests(&self) -> bool {
        self.overlaps || self.has_one_address
    }

    fn claim(&mut self, memory: MemoryId, mut address: u32, mut bytes: u32, thread: u32) {
        while bytes > 0 {
            let first = address % CHUNK;
            let count = bytes.min(CHUNK - address % CHUNK);
            let owners = self.owners.entry((memory, address / CHUNK)).or_default();
            for owner in &mut owners[first as usize..][..count as usize] {
                self.overlaps |= *owner != 0 && *owner != thread;
                *owner = thread;
            }
            address = address.wrapping_add(count);
            bytes -= count;
        }
    }
}

#[cfg(test)]
mod tests {
    use trace_formats::{AccessKind, Span};

    use super::*;

    fn store(site: u32, base: u32) -> Access {
        let footprint = [Span::new(0, 0, 2), Span::new(1, 64, 2)].into_iter().collect();
        Access::new(SiteId(site), AccessKind::Write, MemoryId(0), base, footprint)
    }

    fn digested_uses(second: &Access, waits: usize) -> usize {
        let mut replicas = Replicas::new(2);
        replicas.observe(AgentId(0), false, &store(0, 15));
        (0..waits).for_each(|_| replicas.note_wait(AgentId(1)));
        replicas.observe(AgentId(1), false, second);
        (0..100).filter(|_| replicas.wants_digests(AgentId(0), SiteId(0))).count()
    }

    #[test]
    fn digests_stop_unless_stores_overlap() {
        assert_eq!(digested_uses(&store(0, 17), 0), usize::from(FIRST_USES));
        assert_eq!(digested_uses(&store(0, 16), 1), 100);
    }

    #[test]
    fn two_sites_overlap_only_with_no_wait_between() {
        assert_eq!(digested_uses(&store(1, 15), 0), 100);
        assert_eq!(digested_uses(&store(1, 15), 1), usize::from(FIRST_USES));
    }
}
