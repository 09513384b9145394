//! The entries that describe accesses.

use std::num::NonZeroU32;

use trace_formats::buffer::code::{access, kind};
use trace_formats::{Access, AccessKind, Digest, Lanes, Scope, Span, Strength, limits};

use super::entry::{Decoded, Entry, Place, lanes};
use super::tables::Tables;

/// A swizzle moves pieces of this size.
const SWIZZLE_BYTES: u32 = 16;

/// An access, with a digest for each span or with none.
pub struct RecordedAccess {
    pub access: Access,
    pub digests: Vec<Digest>,
}

/// A span at its own address, with its domain and its digest.
type Piece = (u32, Span, Digest);

/// The lanes that made an access, of those that the agent has.
pub fn active_lanes(entry: Entry, existing: Lanes) -> Lanes {
    if entry.kind() == kind::INSTRUCTION {
        lanes(entry.fields(0)[2].into(), existing)
    } else if entry.has(access::LISTED) {
        Lanes(entry.0[1..].iter().fold(0, |lanes, record| lanes | Lanes::only(record[1] as u8).0))
    } else {
        let upper = if entry.has(access::BOX) { 0 } else { entry.fields(2)[0] };
        lanes(u64::from(upper) << 32 | u64::from(entry.fields(1)[2]), existing)
    }
}

/// The accesses of an entry: one for each domain that it touches.
pub fn accesses(
    entry: Entry,
    active: Lanes,
    own_domain: u32,
    tables: &mut Tables,
) -> Decoded<Vec<RecordedAccess>> {
    let [site, place, bytes] = entry.fields(0);
    let site = tables.site(site, entry.kind())?;
    let place = Place::new(place);
    let mut pieces = pieces(entry, active, place.domain.unwrap_or(own_domain), bytes)?;
    pieces.sort_by_key(|&(domain, ..)| domain);
    let touch = |pieces: &[Piece]| {
        let kind = if entry.kind() == kind::WRITE { AccessKind::Write } else { AccessKind::Read };
        let base = pieces.iter().map(|(_, span, _)| span.offset).min().unwrap_or(0);
        let footprint =
            pieces.iter().map(|(_, span, _)| Span::new(span.lane, span.offset - base, span.bytes));
        let mut access = Access::new(
            site,
            kind,
            tables.memory(place.memory, pieces[0].0)?,
            base,
            footprint.collect(),
        );
        if entry.has(access::BOX) {
            access.lanes = active;
        }
        access.queue = place.queue.map(|queue| tables.queue(queue));
        access.strength = match entry.flags() & access::ATOMIC {
            access::VOLATILE => Strength::Volatile,
            access::ATOMIC_IN_DOMAIN => Strength::Atomic(Scope::Domain),
            access::ATOMIC => Strength::Atomic(Scope::Group),
            _ => Strength::Plain,
        };
        access.async_proxy = entry.has(access::ASYNC_PROXY);
        access.collective = entry.has(access::COLLECTIVE);
        let has_digests =
            kind == AccessKind::Write && pieces.iter().any(|(.., digest)| digest.is_some());
        let digests = pieces.iter().map(|&(.., digest)| digest).filter(|_| has_digests).collect();
        Ok(RecordedAccess { access, digests })
    };
    pieces.chunk_by(|a, b| a.0 == b.0).map(touch).collect()
}

fn pieces(entry: Entry, active: Lanes, domain: u32, bytes: u32) -> Decoded<Vec<Piece>> {
    let [base, stride, _] = entry.fields(1);
    Ok(if entry.has(access::LISTED) {
        let piece = |&[_, lane, address, digest]: &[u32; 4]| {
            let domain = Place::new(lane).domain.unwrap_or(domain);
            (domain, Span::new(lane as u8, address, bytes), NonZeroU32::new(digest))
        };
        entry.0[1..].iter().map(piece).collect()
    } else if entry.has(access::BOX) {
        let lane = active.iter().next().ok_or("none of its lanes exists")?;
        box_runs(entry, bytes)?
            .into_iter()
            .map(|(start, bytes)| (domain, Span::new(lane, start, bytes), None))
            .collect()
    } else {
        let digest = NonZeroU32::new(entry.fields(2)[1]);
        let address = |lane: u8| base.wrapping_add(stride.wrapping_mul(lane.into()));
        active.iter().map(|lane| (domain, Span::new(lane, address(lane), bytes), digest)).collect()
    })
}

/// The start and size of each run of bytes in a box, in rising order.
fn box_runs(entry: Entry, bytes: u32) -> Decoded<Vec<(u32, u32)>> {
    let [base, swizzle, _] = entry.fields(1);
    let dimensions = entry.0.get(2..).unwrap_or_default();
    let pieces_of_row = if swizzle == 0 { 1 } else { bytes.div_ceil(SWIZZLE_BYTES).max(1) };
    let pieces = dimensions
        .iter()
        .fold(pieces_of_row, |pieces, &[_, count, ..]| pieces.saturating_mul(count.max(1)));
    if pieces as usize > limits::SPANS {
        return Err(format!("its box has too many spans; the limit is {}", limits::SPANS));
    }
    if !matches!(swizzle, 0 | 1 | 3 | 7) {
        return Err(format!("its swizzle mask is {swizzle}; 0, 1, 3 and 7 are allowed"));
    }
    let mut runs = vec![(base, bytes)];
    for &[_, count, stride, _] in dimensions {
        let moved = |step: u32| {
            runs.iter()
                .map(move |&(start, bytes)| (start.wrapping_add(step.wrapping_mul(stride)), bytes))
        };
        runs = (0..count).flat_map(moved).collect();
    }
    if swizzle != 0 {
        runs =
            runs.into_iter().flat_map(|(start, bytes)| swizzled(start, bytes, swizzle)).collect();
    }
    runs.sort_unstable();
    runs.dedup_by(|&mut (start, bytes), last| {
        let joined = last.1.checked_add(bytes).filter(|_| start - last.0 == last.1);
        joined.inspect(|&joined| last.1 = joined).is_some()
    });
    Ok(runs)
}

fn swizzled(mut start: u32, mut left: u32, mask: u32) -> impl Iterator<Item = (u32, u32)> {
    std::iter::from_fn(move || {
        let bytes = left.min(SWIZZLE_BYTES - start % SWIZZLE_BYTES);
        let moved = start ^ (start >> 7 & mask) << 4;
        start = start.wrapping_add(bytes);
        left -= bytes;
        (bytes > 0).then_some((moved, bytes))
    })
}
