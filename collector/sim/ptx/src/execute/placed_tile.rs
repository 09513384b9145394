//! Which bytes of its tensor a tensor copy moves, and the values that a load brings.

use std::ops::Range;

use smallvec::SmallVec;
use trace_device::Taint;
use trace_device::float::{self, Rounded, Rounding};
use trace_device::global::Rows;

use super::Context;
use super::bulk_copy::FarEnd;
use crate::layout::tensor_map::{Tensor, Tile};
use crate::machine::At;
use crate::machine::address::SharedAddress;
use crate::machine::memory::Memory;
use crate::program::TensorMode;

/// Each 16 bits of what lies outside a tensor whose map fills with NaN.
const NAN_FILL: [u8; 2] = 0x7ff7u16.to_le_bytes();

/// A tile at its coordinates.
pub(super) struct PlacedTile<'a> {
    pub tile: &'a Tile,
    pub tensor: &'a Tensor,
    /// The coordinate of each row's first element.
    first: i64,
    /// The address of the tensor's row that holds each row of the tile, unless that lies outside.
    rows: Vec<Option<u64>>,
}

/// The part of 16 bytes in shared memory that lies inside the tensor.
pub(super) struct Piece {
    /// In the CTA's shared memory.
    pub offset: u32,
    pub address: u64,
    pub bytes: u32,
}

impl<'a> PlacedTile<'a> {
    /// That of the copy at `at`, or the taint of what would say where it lies.
    pub fn of(cx: &Context, at: At, far: &'a FarEnd) -> Result<Self, Taint> {
        let taint = cx.warp.registers.unknown_in_any(&at.step.data).of_lane(at.first_lane());
        let FarEnd::Tile { tile, tensor: Some(tensor), mode, .. } = far else {
            return Err(taint.join(Taint::UNMODELLED));
        };
        if !taint.is_known() {
            return Err(taint);
        }
        let coordinate = |&register| i64::from(cx.warp.first(at, register) as i32);
        let start: SmallVec<[i64; 8]> = at.step.data.iter().map(coordinate).collect();
        let count = tile.counts[1..].iter().product();
        let rows = match mode {
            _ if tensor.steps[0] != 1 => None,
            TensorMode::Tile => Some((0..count).map(|row| tensor.row(tile, &start, row)).collect()),
            TensorMode::FourRows => {
                Some(start[1..].iter().map(|&row| tensor.row(tile, &[0, row], 0)).collect())
            }
            TensorMode::Im2col { is_wide: true, .. } => None,
            TensorMode::Im2col { .. } => tensor.pixels(&start, count),
        };
        Ok(Self { tile, tensor, first: start[0], rows: rows.ok_or(Taint::UNMODELLED)? })
    }

    /// Those of the elements of a row that lie inside the tensor, by their coordinates.
    fn inside(&self, elements: Range<u32>) -> Range<i64> {
        let [start, end] = [elements.start, elements.end].map(|it| self.first + i64::from(it));
        start.max(0)..end.min(self.tensor.sizes[0] as i64)
    }

    /// The bytes of so many elements in global memory.
    fn bytes(&self, elements: i64) -> i64 {
        elements * i64::from(self.tile.element_bits[0]) / 8
    }

    /// All that it touches in global memory.
    pub fn global_rows(&self) -> SmallVec<[Rows; 4]> {
        let inside = self.inside(0..self.tile.counts[0]);
        let mut all = SmallVec::<[Rows; 4]>::new();
        let Ok(bytes @ 1..) = u32::try_from(self.bytes(inside.end - inside.start)) else {
            return all;
        };
        for row in self.rows.iter().flatten() {
            let start = row.wrapping_add_signed(self.bytes(inside.start));
            let distance = |rows: &Rows| start.wrapping_sub(rows.start) as i64;
            match all.last_mut() {
                Some(last) if last.count == 1 && distance(last) >= bytes.into() => {
                    *last = Rows { stride: distance(last), count: 2, ..*last };
                }
                Some(last)
                    if last.count > 1
                        && distance(last) == last.stride.wrapping_mul(last.count.into()) =>
                {
                    last.count += 1;
                }
                _ => all.push(Rows::one(start, bytes)),
            }
        }
        all
    }

    /// The offset of each 16 bytes of a row that starts the tile at `start`, with their elements.
    fn chunks(&self, start: u32, row: usize) -> impl Iterator<Item = (u32, Range<u32>)> {
        let Tile { counts: [count, ..], element_bits: [_, bits], swizzle } = *self.tile;
        let row_start = start.wrapping_add(row as u32 * self.tile.row_pitch());
        (0..count).step_by(128 / bits as usize).map(move |first| {
            let offset = swizzle.apply(row_start.wrapping_add(first * bits / 8));
            (offset, first..count.min(first + 128 / bits))
        })
    }

    /// Those of the tile at `start` in shared memory.
    pub fn pieces(&self, start: u32) -> impl Iterator<Item = Piece> {
        let rows = self.rows.iter().enumerate().filter_map(|(row, it)| Some((row, (*it)?)));
        rows.flat_map(move |(row, address)| {
            self.chunks(start, row).filter_map(move |(offset, elements)| {
                let inside = Some(self.inside(elements.clone())).filter(|it| !it.is_empty())?;
                let skipped = self.bytes(inside.start - self.first - i64::from(elements.start));
                Some(Piece {
                    offset: offset.wrapping_add(skipped as u32),
                    address: address.wrapping_add_signed(self.bytes(inside.start)),
                    bytes: self.bytes(inside.end - inside.start) as u32,
                })
            })
        })
    }

    /// Brings it to `to`, row by row.
    pub fn load(&self, memory: &mut Memory, to: SharedAddress) {
        let inside = self.inside(0..self.tile.counts[0]);
        let row_bytes = self.bytes(self.tile.counts[0].into());
        let byte_of = |element: i64| self.bytes(element - self.first).clamp(0, row_bytes) as usize;
        let read = byte_of(inside.start)..byte_of(inside.end.max(inside.start));
        let fill = if self.tensor.fills_with_nan { NAN_FILL } else { [0; 2] };
        let outside: Vec<_> = fill.into_iter().cycle().take(row_bytes as usize).collect();
        let mut data = outside.clone();
        for (row, address) in self.rows.iter().enumerate() {
            data.copy_from_slice(&outside);
            let taint = address.map_or(Taint::KNOWN, |address| {
                let address = address.wrapping_add_signed(self.bytes(inside.start));
                let taint = memory.device.read(address, &mut data[read.clone()]);
                if self.tensor.rounds_to_tf32 {
                    data[read.clone()].as_chunks_mut().0.iter_mut().for_each(round_to_tf32);
                }
                taint
            });
            for (offset, elements) in self.chunks(to.offset, row) {
                let [start, end] = [elements.start, elements.end].map(|it| self.bytes(it.into()));
                let chunk = &data[start as usize..end as usize];
                memory.shared(to.cta).write(offset.into(), chunk, taint);
            }
        }
    }
}

fn round_to_tf32(bytes: &mut [u8; 4]) {
    let value = Rounded::exact(f32::from_le_bytes(*bytes).into());
    let format = float::named("tf32").expect("it is a format");
    *bytes = (format.encode(value, Rounding::NearestEven) as u32).to_le_bytes();
}
