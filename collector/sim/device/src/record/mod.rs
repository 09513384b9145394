//! A [`GroupWriter`] with the caches that keep a simulator's inner loop from building anything
//! twice.

mod digests;
mod interner;
mod misuse;
mod replicas;

use std::io;

use rustc_hash::FxHashSet;
use trace_formats::{Access, AccessId, AgentId, Batch, Event, Footprint, Group, GroupWriter, Op};
use trace_formats::{Digest, MemoryId, Misused, Sink, Site, SiteId, Span, TextId, Timing};

use self::digests::Digester;
pub use self::digests::StoredValue;
pub use self::interner::Interner;
pub use self::misuse::{Misuse, Request};
use crate::float::Format;
use crate::global::Port;

/// Writes one group for a simulator.
pub struct Recorder<'a> {
    /// The writer beneath, for events, accesses and timings.
    pub writer: GroupWriter<'a>,
    /// Where accesses to global memory go.
    pub global: Port,
    interner: Interner,
    digester: Digester,
    /// The misuses that have been recorded, and whether they were tolerated.
    misuses: FxHashSet<(SiteId, Misused, bool)>,
}

impl<'a> Recorder<'a> {
    /// Begins a group, which must have all its agents and memories.
    pub fn new(sink: &'a mut dyn Sink, group: Group) -> Self {
        let interner = Interner::new(&group);
        let writer = GroupWriter::new(sink, group);
        Self {
            writer,
            global: Port::default(),
            interner,
            digester: Digester::default(),
            misuses: FxHashSet::default(),
        }
    }

    /// The site of an instruction, if it has been reached.
    pub fn known_site(&self, instruction: usize) -> Option<SiteId> {
        self.interner.known_site(instruction)
    }

    /// Notes that `agent` has waited for others, so that its next stores may follow theirs.
    #[inline]
    pub fn note_wait(&mut self, agent: AgentId) {
        self.interner.note_wait(agent);
    }

    /// The digests of a store, from the address and the value of each span. `rounding` is the
    /// format of a site that [rounds](Site::rounds).
    pub fn digests(
        &mut self,
        site: SiteId,
        memory: MemoryId,
        rounding: Option<&Format>,
        spans: impl Iterator<Item = (u32, StoredValue)>,
    ) -> Vec<Digest> {
        self.digester.digests(site, memory, rounding, spans)
    }

    /// Notes a known number that one lane has handed to another to be summed. Copies of a sum that
    /// has cancelled differ by the rounding of such terms.
    #[inline]
    pub fn note_term(&mut self, term: f64) {
        self.digester.note_term(term);
    }

    /// As [`note_term`](Self::note_term), for a sum that is rounded to 16 bits at each step.
    #[inline]
    pub fn note_half_term(&mut self, term: f64) {
        self.digester.note_half_term(term);
    }

    /// See [`Interner::site`].
    #[inline]
    pub fn site(&mut self, instruction: usize, build: impl FnOnce() -> Site) -> SiteId {
        self.interner.site(&mut self.writer, instruction, build)
    }

    /// See [`Interner::text`].
    pub fn text(&mut self, text: &str) -> TextId {
        self.interner.text(&mut self.writer, text)
    }

    /// See [`Interner::access`].
    #[inline]
    pub fn intern(
        &mut self,
        agent: AgentId,
        key: &[u32],
        build: impl FnOnce() -> Access,
    ) -> AccessId {
        self.interner.access(&mut self.writer, agent, key, build)
    }

    /// See [`Interner::wants_digests`].
    #[inline]
    pub fn wants_digests(&mut self, agent: AgentId, site: SiteId) -> bool {
        self.interner.wants_digests(agent, site)
    }

    /// See [`Interner::may_want_digests`].
    #[inline]
    pub fn may_want_digests(&self, agent: AgentId, site: SiteId) -> bool {
        self.interner.may_want_digests(agent, site)
    }

    /// See [`Interner::saw_replicated_store`].
    pub fn saw_replicated_store(&self) -> bool {
        self.interner.saw_replicated_store()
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
