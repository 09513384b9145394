//! Which lines each cache has loaded, and how much its owner knew at the time.
//!
//! A read that lacks an acquire usually misses in the cache, and so works. If the line was loaded
//! before the write was published, an old copy can be there, and the read is an error.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use trace_formats::{AgentId, Group, MemoryId, Route};

use super::rule::Cache;
use super::shadow::{Cell, Execution};

const LINE_BYTES: u64 = 128;

type Line = (MemoryId, u64);

#[derive(Debug, Default)]
pub struct Lines {
    /// For each domain, the operations that the flags which it has read follow.
    progress: FxHashMap<u32, Rc<Vec<u32>>>,
    /// That progress when the domain first loaded a line.
    in_domain: FxHashMap<(u32, Line), Option<Rc<Vec<u32>>>>,
    /// The step at which an agent first loaded a line into its private cache.
    in_private: FxHashMap<(AgentId, Line), u64>,
}

fn line_of(group: &Group, memory: MemoryId, address: u32) -> u64 {
    let offset = group.memories[memory.index()].window.map_or(0, |window| window.offset);
    (offset % LINE_BYTES + u64::from(address)) / LINE_BYTES
}

impl Lines {
    /// Notes that a domain has read a flag whose writes follow `executed`.
    pub fn poll(&mut self, domain: u32, executed: &[u32]) {
        let progress = Rc::make_mut(self.progress.entry(domain).or_default());
        progress.resize(executed.len().max(progress.len()), 0);
        progress.iter_mut().zip(executed).for_each(|(mine, &theirs)| *mine = theirs.max(*mine));
    }

    /// Notes the lines that an access brings into a cache.
    pub fn load(&mut self, group: &Group, execution: &Execution) {
        let prepared = &execution.prepared;
        let route = prepared.access.route;
        if prepared.writes() || !matches!(route, Route::Cached | Route::Private) {
            return;
        }
        let memory = prepared.access.memory;
        let domain = group.agents[prepared.agent.index()].domain;
        let mut next = 0;
        for segment in &prepared.segments {
            let last = line_of(group, memory, segment.end - 1);
            for line in line_of(group, memory, segment.start).max(next)..=last {
                let progress = || self.progress.get(&domain).cloned();
                self.in_domain.entry((domain, (memory, line))).or_insert_with(progress);
                if route == Route::Private {
                    self.in_private
                        .entry((prepared.agent, (memory, line)))
                        .or_insert(execution.step);
                }
            }
            next = next.max(last + 1);
        }
    }

    /// Whether the reader's cache can hold a copy of these bytes that is older than the write.
    pub fn is_stale(&self, group: &Group, cache: Cache, write: &Cell, read: &Cell) -> bool {
        let reader = read.prepared().agent;
        let memory = read.prepared().access.memory;
        let line = (memory, line_of(group, memory, write.bytes.start.max(read.bytes.start)));
        let domain = |agent: AgentId| group.agents[agent.index()].domain;
        match cache {
            Cache::Private => self
                .in_private
                .get(&(reader, line))
                .is_some_and(|&step| step < write.execution.step),
            // A write goes through the cache of its own domain.
            Cache::Domain if domain(write.prepared().agent) == domain(reader) => false,
            Cache::Domain => self.in_domain.get(&(domain(reader), line)).is_some_and(|progress| {
                progress.as_ref().is_none_or(|it| !write.execution.point().precedes(it))
            }),
        }
    }
}
