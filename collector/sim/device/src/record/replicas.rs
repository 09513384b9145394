//! Decides which stores carry digests of their values.
//!
//! Digests matter only where two threads store to the same bytes from one site. A site has them
//! from when that is first seen, and each agent's first uses of a new footprint have them in case
//! it comes. An agent that runs far ahead may still leave a store without; that costs a warning,
//! never a miss.

use rustc_hash::FxHashMap;
use trace_formats::{Access, AgentId, MemoryId, SiteId};

const FIRST_USES: u8 = 4;
const CHUNK: u32 = 16;
/// Longer spans are bulk copies, whose values no simulator digests.
const MAX_SPAN_BYTES: u32 = 64;

pub(super) struct Replicas {
    agents: usize,
    sites: Vec<SiteState>,
}

#[derive(Default)]
struct SiteState {
    overlaps: bool,
    /// For each agent, the uses that still get digests.
    uses_left: Vec<u8>,
    /// The thread that stored to each byte, from 1.
    owners: FxHashMap<(MemoryId, u32), [u32; CHUNK as usize]>,
}

impl Replicas {
    pub fn new(agents: usize) -> Self {
        Self { agents, sites: Vec::new() }
    }

    /// Takes note of a store that `agent` has not made before.
    pub fn observe(&mut self, agent: AgentId, independent_lanes: bool, store: &Access) {
        if store.site.index() >= self.sites.len() {
            self.sites.resize_with(store.site.index() + 1, SiteState::default);
        }
        let site = &mut self.sites[store.site.index()];
        site.uses_left.resize(self.agents, 0);
        site.uses_left[agent.index()] = FIRST_USES;
        for span in store.footprint.spans().iter().filter(|span| span.bytes <= MAX_SPAN_BYTES) {
            if site.overlaps {
                site.owners = FxHashMap::default();
                return;
            }
            let thread = 1 + agent.0 * 64 + if independent_lanes { span.lane.into() } else { 0 };
            site.claim(store.memory, store.base.wrapping_add(span.offset), span.bytes, thread);
        }
    }

    #[inline]
    pub fn wants_digests(&mut self, agent: AgentId, site: SiteId) -> bool {
        let Some(site) = self.sites.get_mut(site.index()) else { return false };
        let Some(left) = site.uses_left.get_mut(agent.index()) else { return false };
        site.overlaps || std::mem::replace(left, left.saturating_sub(1)) > 0
    }

    pub fn any_overlap(&self) -> bool {
        self.sites.iter().any(|site| site.overlaps)
    }
}

impl SiteState {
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
    use trace_formats::{AccessKind, Footprint};

    use super::*;

    fn digested_uses(second_base: u32) -> usize {
        let store = |base| {
            Access::new(SiteId(0), AccessKind::Write, MemoryId(0), base, Footprint::range(0, 2))
        };
        let mut replicas = Replicas::new(2);
        replicas.observe(AgentId(0), false, &store(15));
        replicas.observe(AgentId(1), false, &store(second_base));
        (0..100).filter(|_| replicas.wants_digests(AgentId(0), SiteId(0))).count()
    }

    #[test]
    fn digests_stop_unless_stores_overlap() {
        assert_eq!(digested_uses(17), usize::from(FIRST_USES));
        assert_eq!(digested_uses(16), 100);
    }
}
