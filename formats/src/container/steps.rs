//! The payload of a steps chunk: one [`Batch`], with each distinct footprint stored once.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::events::{self, bit, unknown};
use super::wire::{Cursor, Decoded, put, put_column, put_option, put_record};
use crate::batch::SpanBounds;
use crate::model::SpanTable;
use crate::{
    Access, AccessKind, Batch, Footprint, Lanes, Memory, MemoryId, QueueId, Route, Scope, SiteId,
    Span, Strength, limits,
};

const WRITES: u32 = 1;
const ASYNC_PROXY: u32 = 2;
const COLLECTIVE: u32 = 4;
const STRENGTH_SHIFT: u32 = 3;
const STRENGTHS: [Strength; 7] = [
    Strength::Plain,
    Strength::Volatile,
    Strength::Atomic(Scope::Domain),
    Strength::Atomic(Scope::Group),
    Strength::Atomic(Scope::Cluster),
    Strength::Atomic(Scope::Device),
    Strength::Atomic(Scope::System),
];
const STRENGTH_MASK: u32 = 7;
/// It repeats what the memory's entry says, so that a reader without global memory stops at it.
const GLOBAL: u32 = 64;
const ROUTE_SHIFT: u32 = 7;
const ROUTES: [Route; 5] =
    [Route::Cached, Route::Bypassing, Route::Incoherent, Route::Private, Route::Dirty];
const SCATTERED: u32 = 1024;

/// A word is stored with its tag in the low bits, so that small numbers of any tag fit a narrow
/// column.
const TAG_BITS: u32 = 2;

/// Buffers for the lanes, offsets and sizes of a chunk's spans, which outlive it to save
/// allocations.
#[derive(Default)]
pub struct Columns([Vec<u32>; 3]);

pub fn encode(
    batch: &Batch,
    memories: &[Memory],
    columns: &mut Columns,
    out: &mut Vec<u8>,
) -> Result<(), String> {
    let [lanes, offsets, sizes] = &mut columns.0;
    [&mut *lanes, offsets, sizes].into_iter().for_each(Vec::clear);
    let mut numbers = FxHashMap::default();
    let mut lengths = Vec::new();
    numbers.reserve(batch.definitions.len());
    let mut number = |footprint| {
        *numbers.entry(footprint).or_insert_with_key(|footprint: &&Footprint| {
            let spans = footprint.spans();
            lanes.extend(spans.iter().map(|span| u32::from(span.lane)));
            offsets.extend(spans.iter().map(|span| span.offset));
            sizes.extend(spans.iter().map(|span| span.bytes));
            lengths.push(spans.len() as u32);
            lengths.len() as u32 - 1
        })
    };
    let footprints: Vec<u32> =
        batch.definitions.iter().map(|access| number(&access.footprint)).collect();
    check_spans(&lengths)?;
    if batch.definitions.len() > limits::DEFINITIONS {
        return Err(format!(
            "too many accesses are defined at once; the limit is {}",
            limits::DEFINITIONS
        ));
    }

    put(out, batch.forgets);
    put(out, lengths.len() as u64);
    for column in [&lengths, lanes, offsets, sizes] {
        put_column(out, column.iter().copied());
    }
    put(out, batch.definitions.len() as u64);
    for (access, footprint) in batch.definitions.iter().zip(footprints) {
        let is_global = memories.get(access.memory.index()).is_some_and(|it| it.window.is_some());
        put_record(out, |out| encode_access(access, is_global, footprint, out));
    }
    put(out, batch.events.len() as u64);
    batch.events.iter().for_each(|event| put_record(out, |out| events::encode(event, out)));
    put(out, batch.words.len() as u64);
    put_column(out, batch.words.iter().map(|word| word.rotate_left(TAG_BITS)));
    Ok(())
}

pub fn decode(payload: &[u8], batch: &mut Batch) -> Decoded<()> {
    let mut payload = Cursor(payload);
    batch.clear();
    batch.forgets = payload.switch()?;
    let footprints = decode_footprints(&mut payload)?;
    batch.span_bounds = Some(footprints.bounds);
    let definitions = payload.count("accesses", limits::DEFINITIONS)?;
    batch.definitions.reserve(definitions);
    for _ in 0..definitions {
        decode_access(&mut payload.record()?, &footprints, &mut batch.definitions)?;
    }
    for _ in 0..payload.count("distinct events", limits::CHUNK_ENTRIES)? {
        batch.events.push(events::decode(&mut payload.record()?)?);
    }
    let words = payload.count("words", limits::CHUNK_WORDS)?;
    payload.column(words)?.append_to(&mut batch.words, |word| word.rotate_right(TAG_BITS));
    Ok(())
}

/// How many spans footprints of these lengths have together, if that is within the limits.
fn check_spans(lengths: &[u32]) -> Decoded<usize> {
    if let Some(length) = lengths.iter().find(|&&length| length as usize > limits::SPANS) {
        return Err(format!("a footprint has {length} spans; the limit is {}", limits::SPANS));
    }
    match lengths.iter().map(|&length| u64::from(length)).sum::<u64>() {
        spans if spans <= limits::CHUNK_WORDS as u64 => Ok(spans as usize),
        spans => {
            Err(format!("its footprints have {spans} spans; the limit is {}", limits::CHUNK_WORDS))
        }
    }
}

/// The footprints of a chunk.
struct Footprints {
    spans: Arc<SpanTable>,
    /// Where each starts, and where the last ends.
    starts: Vec<u32>,
    bounds: SpanBounds,
}

impl Footprints {
    #[inline]
    fn range(&self, number: usize) -> Option<Range<u32>> {
        let [start, end] = *self.starts.get(number..)?.first_chunk()?;
        Some(start..end)
    }
}

/// Each loop here takes all lanes of all footprints at once, so it compiles to vector instructions.
fn decode_footprints(payload: &mut Cursor) -> Decoded<Footprints> {
    let count = payload.count("footprints", limits::DEFINITIONS)?;
    let lengths = payload.column(count)?.to_numbers();
    let spans = check_spans(&lengths)?;
    let mut column = || payload.column(spans);
    let [lanes, offsets, sizes] = [column()?, column()?, column()?];
    let lanes = lanes.to_bytes().ok_or("a span has a lane past 255")?;
    let lane = lanes.iter().fold(0, |bits, lane| bits | lane).into();
    let (table, last_byte) = match sizes.only_number() {
        Some(bytes) => {
            (SpanTable::of_one_size(lanes, offsets.to_numbers(), bytes), bytes.wrapping_sub(1))
        }
        None => {
            let sizes = sizes.to_numbers();
            let last_byte = sizes.iter().fold(0, |bits, bytes| bits | bytes.wrapping_sub(1));
            let rows = lanes.into_iter().zip(offsets.to_numbers()).zip(sizes);
            let spans = rows.map(|((lane, offset), bytes)| Span::new(lane, offset, bytes));
            (SpanTable::of_spans(spans.collect()), last_byte)
        }
    };
    let mut end = 0;
    let starts = [0].iter().chain(&lengths).map(|length| {
        end += length;
        end
    });
    Ok(Footprints {
        spans: Arc::new(table),
        starts: starts.collect(),
        bounds: SpanBounds { lane, last_byte },
    })
}

fn encode_access(access: &Access, is_global: bool, footprint: u32, out: &mut Vec<u8>) {
    let strength =
        STRENGTHS.iter().position(|&known| known == access.strength).expect("all are listed")
            as u32;
    let route = ROUTES.iter().position(|&known| known == access.route).expect("all are listed");
    let flags = bit(access.kind == AccessKind::Write, WRITES)
        | bit(access.async_proxy, ASYNC_PROXY)
        | bit(access.collective, COLLECTIVE)
        | bit(access.scattered, SCATTERED)
        | strength << STRENGTH_SHIFT
        | bit(is_global, GLOBAL)
        | (route as u32) << ROUTE_SHIFT;
    for number in [flags, access.site.0, access.memory.0, footprint, access.base] {
        put(out, number);
    }
    put(out, access.lanes.0);
    put_option(out, access.queue.map(|queue| queue.0));
}

/// It builds the access in its place, since a result that large would be copied twice.
#[inline(always)]
fn decode_access(
    record: &mut Cursor,
    footprints: &Footprints,
    out: &mut Vec<Access>,
) -> Decoded<()> {
    let flags: u32 = record.number()?;
    let strength = STRENGTHS.get((flags >> STRENGTH_SHIFT & STRENGTH_MASK) as usize);
    let route = ROUTES.get(((flags & !SCATTERED) >> ROUTE_SHIFT) as usize);
    let (&strength, &route) = strength.zip(route).ok_or_else(|| unknown("access flags", flags))?;
    let site = SiteId(record.number()?);
    let memory = MemoryId(record.number()?);
    let spans = footprints.range(record.number()?).ok_or("an access names no footprint")?;
    let base = record.number()?;
    let lanes = Lanes(record.number()?);
    let queue = record.option()?.map(QueueId);
    out.push(Access {
        kind: if flags & WRITES == 0 { AccessKind::Read } else { AccessKind::Write },
        async_proxy: flags & ASYNC_PROXY != 0,
        collective: flags & COLLECTIVE != 0,
        scattered: flags & SCATTERED != 0,
        footprint: Footprint::part_of(&footprints.spans, spans),
        strength,
        route,
        site,
        memory,
        base,
        lanes,
        queue,
    });
    Ok(())
}
