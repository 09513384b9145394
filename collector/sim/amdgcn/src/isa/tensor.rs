//! The tensor mover of gfx1250, from section 10.11 of the CDNA5 guide. It copies a tile between
//! global memory and LDS, once for a wave and whatever `exec` is.

use trace_device::Taint;
use trace_device::global::{Details, Extent, GlobalAccess, Operation, Rows};
use trace_formats::{Order, Span};

use super::next::{Executed, Next, Stop};
use super::operands::Operands;
use super::{cache, global, lds_barrier};
use crate::arch::caches::Coherence;
use crate::arch::registers::{NULL, RegisterRange};
use crate::state::counters::Counter;
use crate::state::register_file::RegisterFile;
use crate::state::tracer::AccessMode;
use crate::state::value::{Scalar32, StandIns};
use crate::state::workgroup::Context;

/// Where each group starts among the words of a descriptor.
const GROUPS: [usize; 5] = [0, 4, 12, 16, 20];
/// Far more than LDS holds, which is 320 KiB.
const MOST_TILE_BYTES: u64 = 1 << 21;

pub struct TensorOp {
    pub is_store: bool,
    groups: Vec<RegisterRange>,
    coherence: Coherence,
}

pub fn decode(name: &str, operands: &Operands) -> Option<TensorOp> {
    let is_store = name.starts_with("store");
    let groups: Vec<_> =
        (0..operands.count().min(4)).map(|it| operands.scalars(it)).collect::<Option<_>>()?;
    let fits = |(group, range): (usize, &RegisterRange)| {
        usize::from(range.count) == GROUPS[group + 1] - GROUPS[group] || range.first == NULL
    };
    let is_valid = groups.len() >= 2
        && groups.iter().enumerate().all(fits)
        && operands.target.features.is_cdna5;
    is_valid.then(|| TensorOp {
        is_store,
        groups,
        coherence: cache::coherence(operands, AccessMode::Read),
    })
}

/// A descriptor, whose reader notes the taint of what it has read.
struct Fields {
    words: [Scalar32; GROUPS[4]],
    taint: Taint,
}

impl Fields {
    fn new(groups: &[RegisterRange], registers: &RegisterFile) -> Self {
        let mut words = [Scalar32::default(); GROUPS[4]];
        for (range, start) in groups.iter().zip(GROUPS) {
            range
                .iter()
                .zip(&mut words[start..])
                .for_each(|(it, word)| *word = registers.scalar(it));
        }
        Self { words, taint: Taint::KNOWN }
    }

    fn get(&mut self, group: usize, first: usize, count: usize) -> u64 {
        (first..first + count).rev().fold(0, |value, bit| {
            let word = self.words[GROUPS[group] + bit / 32];
            if word.unknown >> (bit % 32) & 1 == 1 {
                self.taint = self.taint.join(word.taint);
            }
            value << 1 | u64::from(word.bits >> (bit % 32) & 1)
        })
    }

    /// Fails unless all that has been read so far is known.
    fn require(&self, what: &'static str) -> Result<(), Stop> {
        if self.taint.is_known() { Ok(()) } else { Err(Stop::Unknown(what, self.taint)) }
    }
}

/// One row of a tile.
struct Row {
    /// Its first byte in the tile, which is dense until it is padded.
    in_tile: u64,
    address: u64,
    /// Its bytes that lie inside the tensor. The rest are loaded as zeros, and not stored.
    inside: u64,
}

/// What decides the bytes of LDS that a transfer touches.
struct Tile {
    start: u64,
    element_bytes: u64,
    sizes: [u64; 5],
    /// How often it is moved, and the elements from one time to the next in LDS.
    iterations: (u64, u64),
    /// The bytes between two paddings, and of each.
    padding: Option<(u64, u64)>,
    /// The size of a row's index, if the descriptor lists the rows.
    index_bits: Option<usize>,
}

impl Tile {
    fn read(fields: &mut Fields, is_store: bool) -> Self {
        let gathers = fields.get(0, 31, 1) == 1;
        let iterates = fields.get(1, 19, 1) == 1 && !gathers;
        let mut sizes = [112, 128, 144].map(|first| fields.get(1, first, 16)).to_vec();
        match (gathers, iterates) {
            (true, _) => sizes.truncate(2),
            (_, true) => {}
            _ => sizes.extend([fields.get(2, 112, 16), fields.get(3, 80, 16)]),
        }
        let pads = fields.get(1, 20, 1) == 1 && !is_store;
        Self {
            start: fields.get(0, 32, 32),
            element_bytes: 1 << fields.get(1, 16, 2),
            // Past the first, a size of 0 means that the tile lacks that dimension.
            sizes: std::array::from_fn(|axis| {
                sizes.get(axis).map_or(1, |&size| size.max((axis > 0 && !gathers).into()))
            }),
            iterations: if iterates {
                (fields.get(2, 112, 16) + 1, fields.get(2, 32, 32))
            } else {
                (1, 0)
            },
            padding: pads.then(|| (8 << fields.get(1, 22, 3), 4 * (fields.get(1, 25, 7) + 1))),
            index_bits: gathers.then(|| 16 << fields.get(0, 30, 1)),
        }
    }

    fn row_bytes(&self) -> u64 {
        self.sizes[0] * self.element_bytes
    }

    fn bytes(&self) -> u64 {
        self.sizes
            .iter()
            .fold(self.element_bytes * self.iterations.0, |all, &it| all.saturating_mul(it))
    }

    /// The stretches of LDS that hold `bytes` bytes from `in_tile` on.
    fn pieces(&self, mut in_tile: u64, bytes: u64) -> impl Iterator<Item = Span> {
        let (interval, padding) = self.padding.unwrap_or((u64::MAX, 0));
        let end = in_tile + bytes;
        std::iter::from_fn(move || {
            let length = (end - in_tile).min(interval - in_tile % interval);
            let offset = self.start + in_tile + in_tile / interval * padding;
            in_tile += length;
            (length > 0).then(|| Span::new(0, offset as u32, length as u32))
        })
    }

    fn rows(&self, fields: &mut Fields) -> Vec<Row> {
        let base = fields.get(0, 64, 57);
        let has_axis = |axis: usize| self.sizes[axis] > 1 || axis == 1 && self.index_bits.is_some();
        let extents = [(1, 48), (1, 80), (2, 0), (2, 32), (3, 48)];
        let extents: [u64; 5] = std::array::from_fn(|axis| match axis {
            0 => fields.get(1, 48, 32),
            1 if fields.get(1, 128, 16) > 0 => fields.get(1, 80, 32),
            _ if has_axis(axis) => fields.get(extents[axis].0, extents[axis].1, 32),
            _ => 1,
        });
        let strides = [(1, 160), (1, 208), (2, 64), (3, 0)];
        let strides: [u64; 4] = std::array::from_fn(|it| {
            if has_axis(it + 1) { fields.get(strides[it].0, strides[it].1, 48) } else { 0 }
        });
        let (iterations, lds_step) = self.iterations;
        let global_step = if iterations > 1 { fields.get(2, 64, 48) } else { 0 };
        let count: u64 = self.sizes[1..].iter().product();
        let row = |number: u64| {
            let (iteration, own) = (number / count, number % count);
            let (mut rest, mut element, mut is_inside) =
                (own, iteration.wrapping_mul(global_step), true);
            for axis in 1..5 {
                let mut index = rest % self.sizes[axis];
                rest /= self.sizes[axis];
                if let (1, Some(bits)) = (axis, self.index_bits) {
                    index = fields.get(2, index as usize * bits % 256, bits);
                }
                is_inside &= index < extents[axis];
                element = element.wrapping_add(index.wrapping_mul(strides[axis - 1]));
            }
            Row {
                in_tile: own * self.row_bytes() + iteration * lds_step * self.element_bytes,
                address: base.wrapping_add(element.wrapping_mul(self.element_bytes)),
                inside: if is_inside {
                    extents[0].min(self.sizes[0]) * self.element_bytes
                } else {
                    0
                },
            }
        };
        (0..iterations * count).map(row).collect()
    }
}

impl TensorOp {
    pub fn execute(&self, context: &mut Context) -> Executed {
        let fields = &mut Fields::new(&self.groups, &context.wave.registers);
        let mut next = Next::Continue;
        // An empty transfer still takes a place on the counter.
        if fields.get(0, 0, 2) != 0 {
            let tile = Tile::read(fields, self.is_store);
            let barrier = (fields.get(1, 18, 1) == 1).then(|| 8 * fields.get(1, 32, 16) as u32);
            fields.require("the tile of this transfer")?;
            if tile.bytes() > MOST_TILE_BYTES {
                return Err(Stop::Because("the tile of this transfer is larger than LDS"));
            } else if tile.bytes() > 0 {
                self.transfer(context, &tile, fields)?;
            }
            if let Some(offset) = barrier {
                lds_barrier::arrive(context, offset, 1, Counter::Tensor)?;
                next = Next::Yield;
            }
        }
        if fields.words[0].unknown & 3 != 0 {
            fields.require("whether this transfer is made")?;
        }
        context.wave.issue(Counter::Tensor, u64::MAX);
        Ok(next)
    }

    fn transfer(
        &self,
        context: &mut Context,
        tile: &Tile,
        fields: &mut Fields,
    ) -> Result<(), Stop> {
        let rows = tile.rows(fields);
        let taint = fields.taint;
        let mut spans = Vec::<Span>::new();
        for row in &rows {
            // If the tensor's sizes are unknown, a store may read all of its tile.
            let bytes =
                if self.is_store && taint.is_known() { row.inside } else { tile.row_bytes() };
            for piece in tile.pieces(row.in_tile, bytes) {
                match spans.last_mut() {
                    Some(last) if last.offset.checked_add(last.bytes) == Some(piece.offset) => {
                        last.bytes += piece.bytes
                    }
                    _ => spans.push(piece),
                }
            }
        }
        let control = context.wave.control_taint();
        match (self.is_store, taint.is_known()) {
            (true, true) => rows.iter().for_each(|row| store_row(context, tile, row)),
            (true, false) => super::unknown_stores::taint_all_global(context),
            (false, true) => rows.iter().for_each(|row| load_row(context, tile, row)),
            (false, false) => spans.iter().for_each(|span| context.group.lds.forget(*span, taint)),
        }
        let mode = if self.is_store { AccessMode::Read } else { AccessMode::Write };
        let Context { wave, group, .. } = context;
        group.tracer.access_spans(wave, mode, Counter::Tensor, &spans, &group.flags);
        if context.group.tracer.recorder.global.is_open() {
            match taint.join(control) {
                Taint::KNOWN => self.report(context, &rows),
                taint => context.group.tracer.note_unplaced(context.wave.here(), taint),
            }
        }
        Ok(())
    }

    fn report(&self, context: &mut Context, rows: &[Row]) {
        let mut all = Vec::<Rows>::new();
        for row in rows.iter().filter(|row| row.inside > 0) {
            let distance = |last: &Rows| row.address.wrapping_sub(last.start) as i64;
            match all.last_mut() {
                Some(last) if last.count == 1 => {
                    *last = Rows { stride: distance(last), count: 2, ..*last }
                }
                Some(last)
                    if last.stride.checked_mul(last.count.into()) == Some(distance(last)) =>
                {
                    last.count += 1
                }
                _ => all.push(Rows {
                    start: row.address,
                    bytes: row.inside as u32,
                    stride: 0,
                    count: 1,
                }),
            }
        }
        let operation = if self.is_store { Operation::Store } else { Operation::Load };
        let access: GlobalAccess = global::access(context, 1, Extent::Rows(&all), operation);
        let Context { wave, group, global } = context;
        if all.is_empty() || !group.tracer.recorder.global.note(&access, global) {
            return;
        }
        group.tracer.drain_all(wave);
        let caches = group.caches;
        let mut details = Details::new(group.tracer.site(wave.here()));
        details.queue = Some(Counter::Tensor.queue());
        details.order = Order::Relaxed;
        details.route = if self.is_store {
            caches.store_route(self.coherence)
        } else {
            caches.load_route(self.coherence)
        };
        let count = group.tracer.recorder.record_global(&access, &details, global);
        (0..count).for_each(|_| wave.counters[Counter::Tensor].ledger.record());
    }
}

fn load_row(context: &mut Context, tile: &Tile, row: &Row) {
    let Context { group, global, .. } = context;
    let unknown =
        global.wholly_unknown(row.address).filter(|_| group.stand_ins == StandIns::Dropped);
    let mut address = row.address;
    for piece in tile.pieces(row.in_tile, row.inside) {
        match unknown {
            Some(origin) => group.lds.forget(piece, origin),
            None => {
                let mut data = vec![0; piece.bytes as usize];
                let taint = global.read(address, &mut data);
                group.lds.write_bytes(piece.offset, &data, taint);
            }
        }
        address = address.wrapping_add(piece.bytes.into());
    }
    for piece in tile.pieces(row.in_tile + row.inside, tile.row_bytes() - row.inside) {
        group.lds.write_bytes(piece.offset, &vec![0; piece.bytes as usize], Taint::KNOWN);
    }
    group.changes += 1;
}

fn store_row(context: &mut Context, tile: &Tile, row: &Row) {
    let mut data = vec![0; row.inside as usize];
    let taint = context.group.lds.bytes().read(tile.start + row.in_tile, &mut data);
    let taint = taint.join(context.wave.control_taint());
    context.forget_global(|global| _ = global.write(row.address, &data, taint));
}
