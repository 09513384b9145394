//! Puts LDS accesses and their completions in the trace.
//!
//! A completion is written only before something that it could order: a synchronisation, or an
//! access on the other counter. A loop's accesses then form long runs, which are fast to compare.

use std::ops::Range;

use smallvec::SmallVec;
use trace_formats::{
    Access, AccessId, AccessKind, Digest, Event, Lanes, MemoryId, Op as EventOp, QueueId,
};
use trace_formats::{Scope, SiteId, Span, Strength};
use trace_sim::{Taint, digest, ones, relative_footprint};

use super::counters::Counter;
use super::registers::Bits;
use super::{SHARED_APERTURE, Wave, Workgroup};

/// How an instruction touches LDS.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Touch {
    Read,
    Write,
    Atomic,
}

/// The LDS bytes of one instruction: in each lane, `bytes` bytes at its address plus each offset.
pub struct Pattern<'a> {
    pub touch: Touch,
    pub counter: Counter,
    pub lanes: u64,
    pub addresses: &'a Bits,
    pub offsets: &'a [u32],
    pub bytes: u32,
}

/// An access that has been defined in the trace.
#[derive(Clone, Debug, Default)]
pub struct Defined {
    pub id: AccessId,
    pub site: SiteId,
    /// The bytes that it lies within.
    pub range: Range<u32>,
}

/// An instruction's last access, which holds again while its address register and lanes stay the
/// same.
#[derive(Clone, Debug, Default)]
pub struct CachedAccess {
    /// The version of the address register, the lanes, and the writer's era.
    pub key: (u64, u64, u32),
    pub access: Defined,
}

impl Pattern<'_> {
    fn spans(&self) -> impl Iterator<Item = Span> {
        ones(self.lanes).flat_map(move |lane| {
            self.offsets.iter().map(move |&offset| {
                Span::new(lane as u8, self.addresses[lane].wrapping_add(offset), self.bytes)
            })
        })
    }

    fn range(&self) -> Range<u32> {
        let extend = |(start, end): (u32, u32), span: Span| {
            (start.min(span.offset), end.max(span.offset.saturating_add(span.bytes)))
        };
        let (start, end) = self.spans().fold((u32::MAX, 0), extend);
        start..end
    }
}

impl Workgroup<'_> {
    /// Writes what `counter` has proved since the trace last heard of it.
    #[inline]
    pub fn record_drain(&mut self, wave: &mut Wave, counter: Counter) {
        if let Some(pending) = wave.counters[counter].take_news() {
            let site = self.site(wave.counters[counter].proved_at);
            let drain = EventOp::Drain { queue: QueueId(counter as u32), pending };
            self.recorder.writer.event(wave.agent, &Event::new(site, drain));
        }
    }

    pub fn record_drains(&mut self, wave: &mut Wave) {
        self.record_drain(wave, Counter::Lds);
        self.record_drain(wave, Counter::Load);
    }

    /// Defines the access of the current instruction, less the bytes of flags. It returns `None` if
    /// nothing is left. The other counter's drain must have been recorded.
    pub fn define(&mut self, wave: &Wave, pattern: &Pattern) -> Option<Defined> {
        let site = self.site(wave.here());
        let range = pattern.range();
        if pattern.lanes == 0 || !self.flags.is_empty() && self.spans(pattern).is_empty() {
            return None;
        }
        let mut key = SmallVec::<[u32; 96]>::from_slice(&[
            site.0,
            pattern.lanes as u32,
            (pattern.lanes >> 32) as u32,
        ]);
        key.extend(ones(pattern.lanes).map(|lane| pattern.addresses[lane]));
        let flags = &self.flags;
        let id = self.recorder.intern(wave.agent, &key, || {
            let (base, footprint) = relative_footprint(&flags.cut_out(pattern.spans()));
            let kind =
                if pattern.touch == Touch::Read { AccessKind::Read } else { AccessKind::Write };
            let mut access = Access::new(site, kind, MemoryId(0), base, footprint);
            access.lanes = Lanes(pattern.lanes);
            access.queue = Some(QueueId(pattern.counter as u32));
            if pattern.touch == Touch::Atomic {
                access.strength = Strength::Atomic(Scope::Group);
            }
            access
        });
        Some(Defined { id, site, range })
    }

    fn spans(&self, pattern: &Pattern) -> Vec<Span> {
        self.flags.cut_out(pattern.spans())
    }

    /// Whether this use of a defined access must be recorded with
    /// [`record_store`](Self::record_store).
    #[inline]
    pub fn wants_digests(&mut self, wave: &Wave, touch: Touch, site: SiteId) -> bool {
        touch == Touch::Write && self.recorder.wants_digests(wave.agent, site)
    }

    #[inline]
    pub fn record_access(&mut self, wave: &mut Wave, counter: Counter, id: AccessId) {
        wave.counters[counter].accesses += 1;
        self.recorder.writer.access(wave.agent, id);
    }

    /// Records a store that has been made, with digests of what LDS now holds.
    pub fn record_store(&mut self, wave: &mut Wave, pattern: &Pattern, id: AccessId) {
        let digest_of = |span: Span| -> Digest {
            let mut data = [0; 16];
            let mut taint = Taint::KNOWN;
            let data = &mut data[..span.bytes as usize];
            for (at, part) in (u64::from(span.offset)..).step_by(8).zip(data.chunks_mut(8)) {
                let (value, part_taint) =
                    self.read_shared(SHARED_APERTURE | at & 0xffff_ffff, part.len());
                part.copy_from_slice(&value.to_le_bytes()[..part.len()]);
                taint = taint.join(part_taint);
            }
            digest(data, taint)
        };
        let digests: Vec<_> = self.spans(pattern).into_iter().map(digest_of).collect();
        wave.counters[pattern.counter].accesses += 1;
        self.recorder.writer.store(wave.agent, id, &digests);
    }

    /// Records the access of the current instruction, after its data has moved.
    pub fn record(&mut self, wave: &mut Wave, pattern: &Pattern) {
        self.record_drain(
            wave,
            if pattern.counter == Counter::Lds { Counter::Load } else { Counter::Lds },
        );
        let Some(access) = self.define(wave, pattern) else { return };
        if self.wants_digests(wave, pattern.touch, access.site) {
            self.record_store(wave, pattern, access.id);
        } else {
            self.record_access(wave, pattern.counter, access.id);
        }
    }
}
