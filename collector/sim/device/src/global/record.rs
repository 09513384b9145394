//! Writes an access to global memory into the trace of a cohort's member: what it touches in the
//! windows, what it does to flags, and whether it leaves its buffer.

use std::ops::Range;

use smallvec::SmallVec;
use trace_formats::{Access, AccessId, AccessKind, Digest, Event, Lanes, MemoryId, Op, Order};
use trace_formats::{QueueId, Route, Scope, SiteId, Span, Strength, Until};

use super::{Extent, GlobalAccess, Operation};
use crate::cohort::contested::{Contested, Touched};
use crate::float::Format;
use crate::usage::used_spans;
use crate::{DeviceMemory, Recorder, StoredValue, relative_footprint};

/// What the trace needs to know about an access, beyond its summary.
#[derive(Clone, Copy)]
pub struct Details<'a> {
    /// Its instruction.
    pub site: SiteId,
    /// As in [`Access`].
    pub strength: Strength,
    /// As in [`Access`].
    pub route: Route,
    /// As in [`Access`].
    pub queue: Option<QueueId>,
    /// As in [`Access`].
    pub async_proxy: bool,
    /// As in [`Access`].
    pub collective: bool,
    /// As in [`Access`].
    pub scattered: bool,
    /// That of its events on flags. Each takes its own half.
    pub order: Order,
    /// Likewise.
    pub scope: Scope,
    /// The target has no atomic store, so one that exactly covers a flag counts as one.
    pub is_strong_on_flags: bool,
    /// For a load, the lanes that use each equal part of its bytes. If it is empty, all use all.
    pub used: &'a [u64],
    /// For a store, what each lane writes.
    pub values: Option<&'a dyn Fn(usize) -> StoredValue>,
    /// The format of those values, if the site [rounds](trace_formats::Site::rounds).
    pub rounding: Option<&'a Format>,
}

impl Details<'_> {
    /// Those of a weak access that is complete at issue.
    pub fn new(site: SiteId) -> Self {
        Self {
            site,
            strength: Strength::Plain,
            route: Route::Cached,
            queue: None,
            async_proxy: false,
            collective: false,
            scattered: false,
            order: Order::Relaxed,
            scope: Scope::Domain,
            is_strong_on_flags: false,
            used: &[],
            values: None,
            rounding: None,
        }
    }

    /// Calls `visit` with each lane and each range of bytes that it uses.
    fn for_each_span(&self, access: &GlobalAccess, mut visit: impl FnMut(usize, Range<u64>)) {
        access.for_each_span(|lane, span| {
            if self.used.is_empty() {
                return visit(lane, span);
            }
            let whole = Span::new(lane as u8, 0, (span.end - span.start) as u32);
            for part in used_spans(whole, self.used) {
                let start = span.start.saturating_add(part.offset.into());
                visit(lane, start..start.saturating_add(part.bytes.into()));
            }
        });
    }
}

impl Recorder<'_> {
    /// Records an access for which [`Port::note`](super::Port::note) has asked. Returns how many
    /// accesses that has put on its queue.
    pub fn record_global(
        &mut self,
        access: &GlobalAccess,
        details: &Details,
        memory: &DeviceMemory,
    ) -> usize {
        let Some(contested) = self.global.seat.as_ref().map(|seat| seat.contested.clone()) else {
            return 0;
        };
        let contested = &mut *contested.borrow_mut();
        self.record_overrun(access, details, memory);
        self.record_early_read(access, details, memory);
        let flags = contested.touched_flags(access, memory);
        let is_update = matches!(access.operation, Operation::Update { .. });
        let reads = !access.operation.writes() || is_update;
        let waits = reads && (access.observes || details.order.acquires());
        for flag in flags.iter().filter(|_| waits) {
            let seen = if is_update { flag.before } else { flag.after };
            self.record_on_flag(
                contested,
                access,
                details,
                flag,
                Op::Wait { until: Until::Any, seen },
            );
        }
        let mut count = 0;
        for (lanes, kind, strength) in parts(access, details, &flags) {
            let part = GlobalAccess { lanes, ..*access };
            for defined in
                self.in_windows(contested, &part, &Details { strength, ..*details }, kind)
            {
                self.record_in_window(&part, details, defined);
                count += 1;
            }
        }
        for flag in flags.iter().filter(|flag| flag.writers != 0) {
            let value = flag.after;
            let write = if is_update { Op::Update { value } } else { Op::Store { value } };
            self.record_on_flag(contested, access, details, &flag.of_writers(), write);
            // Later lanes have read what earlier ones wrote.
            if waits && !flag.lanes.is_power_of_two() {
                let wait = Op::Wait { until: Until::Any, seen: value };
                self.record_on_flag(contested, access, details, flag, wait);
            }
        }
        count
    }

    /// As [`record_global`](Self::record_global), for the source of an [`Op::Transfer`]. Name the
    /// access in that before the agent's next step. Of one that spans several windows, only the
    /// part in the first is checked for races.
    pub fn define_global_source(
        &mut self,
        access: &GlobalAccess,
        details: &Details,
        memory: &DeviceMemory,
    ) -> Option<AccessId> {
        let contested = self.global.seat.as_ref()?.contested.clone();
        self.record_overrun(access, details, memory);
        self.record_early_read(access, details, memory);
        let defined = self.in_windows(&contested.borrow(), access, details, AccessKind::Read);
        defined.into_iter().next().map(|defined| self.writer.define(access.agent, defined))
    }

    /// The access to each window that `access` meets.
    fn in_windows(
        &self,
        contested: &Contested,
        access: &GlobalAccess,
        details: &Details,
        kind: AccessKind,
    ) -> SmallVec<[Access; 1]> {
        let mut windows = SmallVec::<[(MemoryId, Vec<Span>); 1]>::new();
        details.for_each_span(access, |lane, bytes| {
            for (window, span) in contested.clip(lane, &bytes) {
                match windows.iter_mut().find(|(other, _)| *other == window) {
                    Some((_, spans)) => spans.push(span),
                    None => windows.push((window, vec![span])),
                }
            }
        });
        let define = |(window, spans): (MemoryId, Vec<Span>)| {
            let (base, footprint) = relative_footprint(&spans);
            let mut defined = Access::new(details.site, kind, window, base, footprint);
            if details.collective {
                defined.lanes = Lanes(access.lanes);
            }
            defined.strength = details.strength;
            defined.route = details.route;
            defined.queue = details.queue;
            defined.async_proxy = details.async_proxy;
            defined.collective = details.collective;
            defined.scattered = details.scattered;
            defined
        };
        windows.into_iter().map(define).collect()
    }

    fn record_in_window(&mut self, access: &GlobalAccess, details: &Details, defined: Access) {
        let digests = self.global_digests(access, details, &defined);
        let id = self.writer.define(access.agent, defined);
        match digests {
            Some(digests) => self.writer.store(access.agent, id, &digests),
            None => self.writer.access(access.agent, id),
        }
    }

    fn global_digests(
        &mut self,
        access: &GlobalAccess,
        details: &Details,
        defined: &Access,
    ) -> Option<Vec<Digest>> {
        let Extent::Lanes { bytes, .. } = access.extent else { return None };
        let value_of = details.values.filter(|_| access.operation == Operation::Store)?;
        let spans = defined.footprint.spans().iter().map(|span| {
            let is_whole = span.bytes == bytes;
            let value =
                if is_whole { value_of(span.lane.into()) } else { StoredValue::without_bits() };
            (defined.base + span.offset, value)
        });
        Some(self.digests(details.site, defined.memory, details.rounding, spans))
    }

    fn record_on_flag(
        &mut self,
        contested: &mut Contested,
        access: &GlobalAccess,
        details: &Details,
        flag: &Touched,
        op: Op,
    ) {
        let mut event = Event::on(flag.object, details.site, op);
        event.lanes = self.event_lanes(access, flag.lanes);
        event.scope = details.scope;
        event.order = half_of(details.order, &op);
        let ticket = contested.take_ticket(flag.object, &op);
        self.writer.event_with_ticket(access.agent, &event, Some(ticket));
    }

    fn event_lanes(&self, access: &GlobalAccess, lanes: u64) -> Lanes {
        let all = Lanes::first(self.writer.group().agents[access.agent.index()].lanes);
        if lanes == all.0 { Lanes::ALL } else { Lanes(lanes) }
    }

    fn record_early_read(
        &mut self,
        access: &GlobalAccess,
        details: &Details,
        memory: &DeviceMemory,
    ) {
        let Some(seat) = self.global.seat.as_mut().filter(|it| !it.unwritten.is_empty()) else {
            return;
        };
        let mut lanes = 0;
        let mut first = None;
        details.for_each_span(access, |lane, span| {
            let mut unwritten = seat.unwritten.iter();
            if let Some(&(_, at)) = unwritten.find(|&&(own, at)| own == lane && span.contains(&at))
            {
                lanes |= 1 << lane;
                first = first.or(memory.locate(at));
            }
        });
        let Some((buffer, offset)) = first else { return };
        if seat.early_reads.as_mut().is_some_and(|all| all.insert(access.instruction)) {
            let element_bytes = buffer.element_bytes;
            let read = Op::ReadUnwritten { buffer: self.text(&buffer.name), offset, element_bytes };
            let mut event = Event::new(details.site, read);
            event.lanes = self.event_lanes(access, lanes);
            self.writer.event(access.agent, &event);
        }
    }

    fn record_overrun(&mut self, access: &GlobalAccess, details: &Details, memory: &DeviceMemory) {
        let Some(seat) = self.global.seat.as_mut() else { return };
        if !self.global.checks_bounds || seat.overruns.contains(&access.instruction) {
            return;
        }
        let mut lanes = 0;
        let mut furthest = None;
        details.for_each_span(access, |lane, span| {
            let Some(buffer) = memory.nearest(span.start) else { return };
            let inside = buffer.addresses();
            let (distance, address) = match span.start < inside.start {
                true => (inside.start - span.start, span.start),
                false => (span.end.saturating_sub(inside.end), span.end - 1),
            };
            lanes |= u64::from(distance > 0) << lane;
            if distance > furthest.map_or(0, |(distance, _, _)| distance) {
                furthest = Some((distance, address, buffer));
            }
        });
        let Some((_, address, buffer)) = furthest else { return };
        seat.overruns.insert(access.instruction);
        let overrun = Op::Overrun {
            buffer: self.text(&buffer.name),
            offset: address.wrapping_sub(buffer.start) as i64,
            size: buffer.bytes,
            element_bytes: buffer.element_bytes,
            write: access.operation.writes(),
        };
        let mut event = Event::new(details.site, overrun);
        event.lanes = self.event_lanes(access, lanes);
        self.writer.event(access.agent, &event);
    }
}

/// The part of an access's order that its event `op` on a flag takes.
pub fn half_of(order: Order, op: &Op) -> Order {
    match op {
        Op::Wait { .. } if order.acquires() => Order::Acquire,
        Op::Wait { .. } => Order::Relaxed,
        _ if order.releases() => Order::Release,
        _ => Order::Relaxed,
    }
}

/// The lanes of an access that go into the trace as one, with their kind and strength.
fn parts(
    access: &GlobalAccess,
    details: &Details,
    flags: &[Touched],
) -> impl Iterator<Item = (u64, AccessKind, Strength)> + use<> {
    let writers = access.writers();
    let exact = flags.iter().filter(|flag| flag.is_exact && details.is_strong_on_flags);
    let on_flags = exact.fold(0, |lanes, flag| lanes | flag.writers);
    let parts = [
        (access.lanes & !writers, AccessKind::Read, details.strength),
        (writers & !on_flags, AccessKind::Write, details.strength),
        (on_flags, AccessKind::Write, Strength::Atomic(Scope::Device)),
    ];
    parts.into_iter().filter(|&(lanes, ..)| lanes != 0)
}
