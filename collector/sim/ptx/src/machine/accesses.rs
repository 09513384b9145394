//! The accesses of a trace to shared memory and tensor memory.
//!
//! An access is *defined* once for each footprint, and then *recorded* by its id each time.

use std::ops::Range;

use smallvec::SmallVec;
use trace_device::timing::bank_conflicts;
use trace_device::usage::used_spans;
use trace_device::{StoredValue, ones, relative_footprint};
use trace_formats::{Access, AccessId, AccessKind, Digest, Lanes, MemoryId, Span, limits};

use super::address::{Addresses, SharedAddress};
use super::trace::Trace;
use super::warp::Warp;
use super::{At, latency};
use crate::arithmetic::LANES;
use crate::footprint::{Attributes, Touches};
use crate::program::{MemoryOp, Queue};

/// An access that has been defined, and is to be recorded before the warp's next step.
#[derive(Clone, Copy)]
pub(crate) struct Defined {
    pub id: AccessId,
    queue: Option<Queue>,
}

#[inline]
fn count_on_queue(warp: &mut Warp, queue: Option<Queue>) {
    if let Some(queue) = queue {
        warp.queues[queue].ledger.record();
    }
}

fn lane_spans(at: At, addresses: &Addresses, bytes: u32) -> Vec<Span> {
    ones(at.lanes).map(|lane| Span::new(lane as u8, addresses.shared_offset(lane), bytes)).collect()
}

impl Trace<'_> {
    /// An access by the running lanes. With the step, `key` must decide it.
    #[inline]
    fn define(
        &mut self,
        at: At,
        memory: MemoryId,
        attributes: Attributes,
        key: &[u32],
        spans: impl FnOnce() -> Vec<Span>,
    ) -> Defined {
        let site = self.site(at);
        let memory_and_kind = memory.0 << 1 | u32::from(attributes.kind == AccessKind::Write);
        let mut whole_key: SmallVec<[u32; LANES + 4]> = SmallVec::new();
        whole_key.extend_from_slice(&[at.pc as u32, at.lanes, memory_and_kind]);
        whole_key.extend_from_slice(key);
        let mut new_spans = None;
        let id = self.recorder.intern(at.agent(), &whole_key, || {
            let (base, footprint) = relative_footprint(new_spans.insert(spans()));
            let mut access = Access::new(site, attributes.kind, memory, base, footprint);
            access.lanes = Lanes(at.lanes.into());
            access.strength = attributes.strength;
            access.queue = attributes.queue.map(Queue::id);
            access.async_proxy = attributes.async_proxy;
            access.collective = attributes.collective;
            access.scattered = attributes.scattered;
            access
        });
        if let Some(spans) = new_spans.filter(|_| memory.index() < self.plan.ctas()) {
            self.note_new_footprint(at, memory.index(), attributes.kind, &spans);
        }
        Defined { id, queue: attributes.queue }
    }

    /// An access to `ranges` by each running lane, or by all of them as one.
    fn define_ranges_in(
        &mut self,
        at: At,
        memory: MemoryId,
        attributes: Attributes,
        key: &[u32],
        ranges: impl FnOnce() -> Vec<Range<u32>>,
    ) -> Defined {
        let lanes = if attributes.collective { 1 << at.first_lane() } else { at.lanes };
        let spans = |range: Range<u32>| {
            let bytes = (range.len() as u32).clamp(1, limits::MEMORY_BYTES);
            ones(lanes).map(move |lane| Span::new(lane as u8, range.start, bytes))
        };
        self.define(at, memory, attributes, key, || ranges().into_iter().flat_map(spans).collect())
    }

    /// An access to `ranges` of one CTA's shared memory, which `key` must decide.
    pub fn define_ranges(
        &mut self,
        at: At,
        cta: usize,
        attributes: Attributes,
        key: &[u32],
        ranges: impl FnOnce() -> Vec<Range<u32>>,
    ) -> Defined {
        self.define_ranges_in(at, self.shared_memory(cta), attributes, key, ranges)
    }

    /// An access to `bytes` bytes in a row.
    pub fn define_range(
        &mut self,
        at: At,
        start: SharedAddress,
        bytes: u32,
        attributes: Attributes,
    ) -> Defined {
        let range = start.offset..start.offset.saturating_add(bytes);
        self.define_ranges(at, start.cta, attributes, &[start.offset, bytes], || vec![range])
    }

    /// An access of `bytes` bytes by each running lane, all in the shared memory of `cta`.
    #[inline]
    pub fn define_lanes(
        &mut self,
        at: At,
        cta: usize,
        addresses: &Addresses,
        bytes: u32,
        attributes: Attributes,
    ) -> Defined {
        self.define_parts(at, cta, addresses, bytes, attributes, &[])
    }

    /// Likewise. `used` has the lanes that use each equal part of those bytes, or is empty.
    #[inline]
    fn define_parts(
        &mut self,
        at: At,
        cta: usize,
        addresses: &Addresses,
        bytes: u32,
        attributes: Attributes,
        used: &[u64],
    ) -> Defined {
        let mut key = [0; LANES + MemoryOp::MOST_BYTES as usize];
        let key = &mut key[..LANES + used.len()];
        key[LANES..].iter_mut().zip(used).for_each(|(key, &lanes)| *key = lanes as u32);
        key.iter_mut().zip(&addresses.row).for_each(|(key, &address)| *key = address as u32);
        ones(!at.lanes).for_each(|lane| key[lane] = 0);
        let has_timings = self.has_timings;
        let mut misaligned = None;
        let mut conflicts = None;
        let spans = || {
            let spans = lane_spans(at, addresses, bytes);
            misaligned = spans.iter().map(|span| span.offset).find(|offset| offset % bytes != 0);
            conflicts = has_timings.then(|| bank_conflicts(&spans, latency::BANKS));
            if used.is_empty() {
                return spans;
            }
            spans.into_iter().flat_map(|span| used_spans(span, used)).collect()
        };
        let access = self.define(at, self.shared_memory(cta), attributes, key, spans);
        if let Some(offset) = misaligned.filter(|_| bytes.is_power_of_two()) {
            self.check_alignment(at, offset, bytes);
        }
        if let Some(conflicts) = conflicts {
            let by_id = &mut self.bank_conflicts[at.warp];
            by_id.resize(by_id.len().max(access.id.index() + 1), 0);
            by_id[access.id.index()] = conflicts;
        }
        access
    }

    #[inline]
    pub fn record_access(&mut self, warp: &mut Warp, at: At, access: Defined) {
        count_on_queue(warp, access.queue);
        self.recorder.writer.access(at.agent(), access.id);
    }

    /// Records a store with a digest for each of its spans.
    #[inline]
    pub fn record_store(&mut self, warp: &mut Warp, at: At, store: Defined, digests: &[Digest]) {
        count_on_queue(warp, store.queue);
        self.recorder.writer.store(at.agent(), store.id, digests);
    }

    /// Defines and records an access to `bytes` bytes in a row.
    pub fn record_range(
        &mut self,
        warp: &mut Warp,
        at: At,
        start: SharedAddress,
        bytes: u32,
        attributes: Attributes,
    ) {
        let access = self.define_range(at, start, bytes, attributes);
        self.record_access(warp, at, access);
    }

    /// Records what a `wgmma` or a `tcgen05` instruction touches.
    pub fn record_touches(&mut self, warp: &mut Warp, at: At, touches: Touches) {
        for touch in touches {
            let memory = match touch.area.is_tensor_memory() {
                true => self.tensor_memory(touch.cta),
                false => self.shared_memory(touch.cta),
            };
            let mut key = [touch.operand; 8];
            key[1..].copy_from_slice(&touch.area.key());
            let plan = self.plan;
            let ranges = || touch.area.ranges(plan.program.tensor_memory());
            let access = self.define_ranges_in(at, memory, touch.attributes, &key, ranges);
            self.record_access(warp, at, access);
        }
    }

    /// Records the lanes whose addresses are in shared memory, with no values.
    #[inline]
    pub fn record_lanes(
        &mut self,
        warp: &mut Warp,
        at: At,
        addresses: &Addresses,
        bytes: u32,
        attributes: Attributes,
    ) {
        self.record_parts(warp, at, addresses, bytes, attributes, &[]);
    }

    /// Likewise. `used` has the lanes that use each equal part of those bytes, or is empty.
    #[inline(always)]
    pub fn record_parts(
        &mut self,
        warp: &mut Warp,
        at: At,
        addresses: &Addresses,
        bytes: u32,
        attributes: Attributes,
        used: &[u64],
    ) {
        if addresses.shared == 0 {
            return;
        } else if self.is_discarded {
            count_on_queue(warp, attributes.queue);
        } else {
            self.record_in_each_cta(warp, at, addresses, bytes, attributes, used);
        }
        warp.clock.advance(latency::SHARED_ACCESS);
    }

    fn record_in_each_cta(
        &mut self,
        warp: &mut Warp,
        at: At,
        addresses: &Addresses,
        bytes: u32,
        attributes: Attributes,
        used: &[u64],
    ) {
        for (cta, lanes) in addresses.by_cta() {
            match attributes.kind {
                AccessKind::Read if attributes.collective => {}
                AccessKind::Read => self.note_read(at.warp),
                _ => self.record_convergence(at.warp),
            }
            let access = self.define_parts(at.with(lanes), cta, addresses, bytes, attributes, used);
            self.record_access(warp, at, access);
            self.time_bank_conflicts(warp, at, access);
        }
    }

    /// Records the lanes that store to shared memory, with digests if their stores may overlap.
    #[inline]
    pub fn record_lane_stores(
        &mut self,
        warp: &mut Warp,
        at: At,
        addresses: &Addresses,
        bytes: u32,
        attributes: Attributes,
        value_of: impl Fn(&Warp, usize) -> StoredValue,
    ) {
        for (cta, lanes) in addresses.by_cta() {
            if self.is_discarded {
                count_on_queue(warp, attributes.queue);
                warp.clock.advance(latency::SHARED_ACCESS);
                continue;
            }
            self.record_convergence(at.warp);
            let store = self.define_lanes(at.with(lanes), cta, addresses, bytes, attributes);
            let site = self.site(at);
            if self.recorder.wants_digests(at.agent(), site) {
                let spans = ones(lanes).map(|it| (addresses.shared_offset(it), value_of(warp, it)));
                let memory = self.shared_memory(cta);
                let digests = self.recorder.digests(site, memory, at.step.rounding(), spans);
                self.record_store(warp, at, store, &digests);
            } else {
                self.record_access(warp, at, store);
            }
            self.time_bank_conflicts(warp, at, store);
            warp.clock.advance(latency::SHARED_ACCESS);
        }
        warp.effects += 1;
    }

    /// `access` comes from [`define_lanes`](Self::define_lanes).
    #[inline]
    fn time_bank_conflicts(&mut self, warp: &mut Warp, at: At, access: Defined) {
        if !self.has_timings {
            return;
        }
        let passes = self.bank_conflicts[at.warp][access.id.index()];
        if passes > 0 {
            self.time_stall(warp, at, u64::from(passes) * latency::BANK_CONFLICT);
        }
    }
}
