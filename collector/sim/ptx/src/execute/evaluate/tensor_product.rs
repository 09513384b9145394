//! The values of `tcgen05.mma`.

use std::ops::Range;

use trace_device::matrix::{self, Matrix};
use trace_device::{Bytes, Taint};

use super::Context;
use super::product::{Side, read_shared, scale_value, shared_shape, unit_columns};
use super::tensor_memory::{ctas, shift, tensor_address};
use crate::footprint::product_size;
use crate::layout::descriptor::Descriptor;
use crate::layout::fragment::Packing;
use crate::layout::tensor_memory::{DataPath, cell};
use crate::machine::At;
use crate::program::evaluation::{ScaleBlocks, TensorKind, TensorProduct};
use crate::program::{TensorInput, TensorMma};

/// The fields of an instruction descriptor.
#[derive(Clone, Copy)]
struct Fields(u32);

impl Fields {
    fn get(self, first: u32, count: u32) -> usize {
        (self.0 >> first) as usize & ((1 << count) - 1)
    }

    fn has(self, bit: u32) -> bool {
        self.get(bit, 1) == 1
    }

    /// That of `A`, or with `operand` 1 of `B`.
    fn factor_packing(self, kind: TensorKind, operand: u32) -> Option<Packing> {
        let names: &[&str] = match kind {
            TensorKind::F16 => &["f16", "bf16"],
            TensorKind::Tf32 => &["", "", "tf32"],
            TensorKind::I8 => &["u8", "s8"],
            TensorKind::Narrow => &["e4m3", "e5m2", "", "e2m3", "e3m2", "e2m1"],
            TensorKind::Packed => &["", "e2m1"],
        };
        let width = if kind == TensorKind::Packed && operand == 1 { 2 } else { 3 };
        Packing::named(names.get(self.get(7 + 3 * operand, width))?, kind == TensorKind::Narrow)
    }
}

/// The zero-column mask descriptor of `.ws`.
#[derive(Clone, Copy)]
struct ColumnMask(u64);

impl ColumnMask {
    /// The first column of `B` that is used.
    fn shift(self) -> u32 {
        (self.0 >> 56 & 63) as u32
    }

    /// Whether a column of one piece keeps its values. Spans that do and that do not alternate.
    fn keeps(self, piece: usize, column: usize) -> bool {
        let bytes = self.0.to_le_bytes().map(usize::from);
        let [zeroed, kept] = [bytes[5] + 1, bytes[6] + 1];
        let starts_zeroed = bytes[4] >> piece & 1 == 1;
        let position = column + bytes[piece] + if starts_zeroed { kept } else { 0 };
        bytes[4] >> 7 == 0 || position % (kept + zeroed) < kept
    }
}

/// One product, as each of its CTAs makes it.
struct Plan<'a> {
    mma: &'a TensorMma,
    op: &'a TensorProduct,
    fields: Fields,
    path: DataPath,
    /// Those of one CTA.
    rows: usize,
    columns: usize,
    /// That of `A` as it is stored.
    depth: usize,
    a: Packing,
    sums: Packing,
}

/// Returns `None`, and has written nothing, if it cannot be computed.
pub(super) fn multiply(
    cx: &mut Context,
    at: At,
    mma: &TensorMma,
    op: &TensorProduct,
) -> Option<()> {
    let ctas = ctas(cx, mma.paired)?;
    let fields = Fields(cx.warp.first(at, mma.instruction) as u32);
    let (m, n) = product_size(fields.0);
    let rows = m / ctas.len() as u32;
    let is_sparse = mma.metadata.is_some();
    let path = DataPath::new(rows, mma.weight_stationary || mma.paired && !is_sparse)?;
    let depth_bits = if mma.may_be_deep && fields.has(31) { 384 } else { 256 };
    let is_sure = cx.warp.registers.unknown(op.adds_d).of_lane(at.first_lane()).is_known();
    if n == 0 || !is_sure {
        return None;
    }
    let a = fields.factor_packing(op.kind, 0)?;
    let sums =
        if op.blocks.is_some() { "f32" } else { ["f16", "f32", "s32", ""][fields.get(4, 2)] };
    let plan = Plan {
        mma,
        op,
        fields,
        path,
        rows: rows as usize,
        columns: n as usize,
        depth: depth_bits / a.slot_bits as usize,
        a,
        sums: Packing::named(sums, false)?,
    };
    let b = plan.read_b(cx, at, ctas.clone())?;
    ctas.for_each(|cta| plan.accumulate(cx, at, cta, b.clone()));
    Some(())
}

impl Plan<'_> {
    /// Each CTA of a pair holds half of the columns.
    fn read_b(&self, cx: &mut Context, at: At, ctas: Range<usize>) -> Option<Matrix> {
        let packing = self.fields.factor_packing(self.op.kind, 1)?;
        let depth = self.depth << usize::from(self.mma.metadata.is_some());
        let share = self.columns / ctas.len();
        let mask = ColumnMask(self.mma.column_mask.map_or(0, |it| cx.warp.first(at, it)));
        let columns = mask.shift()..mask.shift() + share as u32;
        let shape = shared_shape(columns, depth, packing, self.fields.has(16));
        let descriptor = Descriptor::tcgen05(cx.warp.first(at, self.mma.b));
        let mut read =
            |cta| read_shared(cx.memory.shared(cta), &descriptor, &shape, packing, Side::Right);
        if ctas.len() == 1 && self.mma.column_mask.is_none() {
            return Some(read(ctas.start));
        }
        let mut b = Matrix::new(depth, self.columns);
        let width = self.piece_columns();
        for (part, own) in ctas.map(read).enumerate() {
            for (k, column) in
                grid(depth, share).filter(|it| mask.keeps(it.1 / width, it.1 % width))
            {
                b.set(k, part * share + column, own.get(k, column));
            }
        }
        Some(b)
    }

    fn read_a(&self, cx: &mut Context, at: At, cta: usize) -> Matrix {
        match self.mma.a {
            TensorInput::Shared { descriptor } => {
                let descriptor = Descriptor::tcgen05(cx.warp.first(at, descriptor));
                let rows = 0..self.rows as u32;
                let shape = shared_shape(rows, self.depth, self.a, self.fields.has(15));
                read_shared(cx.memory.shared(cta), &descriptor, &shape, self.a, Side::Left)
            }
            TensorInput::Tensor(address) => {
                let start = tensor_address(cx, at, address);
                let memory = cx.memory.tensor(cta);
                let count = self.a.per_register();
                let mut a = Matrix::new(self.rows, self.depth);
                for (row, depth) in grid(self.rows, self.depth) {
                    let address = cell(start, self.lane(row, 0), (depth / count) as u32);
                    let (bits, taint) = memory.read_number(address, 4);
                    a.set(row, depth, (self.a.unpack(bits, depth % count), taint));
                }
                a
            }
        }
    }

    /// The columns of `D` that one lane holds.
    fn piece_columns(&self) -> usize {
        self.columns / self.path.pieces as usize
    }

    /// The lane that holds a piece of a row.
    fn lane(&self, row: usize, piece: usize) -> u32 {
        self.path.lane(row as u32, piece as u32)
    }

    /// Metadata lies as in the registers of `mma.sp`, with the lanes of a quad 8 apart.
    fn expand(&self, a: &Matrix, memory: &Bytes, start: u32) -> Matrix {
        a.expand(unit_columns(self.a), |row, four| {
            let lane = self.lane(row, 0);
            let four = four as u32;
            let (lane, column, field) = match self.a.slot_bits {
                16.. => {
                    let column = self.fields.get(0, 2) as u32;
                    (lane & !8 | (four / 4 * 8), column, (lane & 8) / 2 + four % 4)
                }
                _ => (lane, four / 8, four % 8),
            };
            let (bits, taint) = memory.read_number(cell(start, lane, column), 4);
            ((bits >> (4 * field)) as u32, taint)
        })
    }

    /// The scales of 32 rows share a column.
    fn scale(&self, memory: &Bytes, starts: [u32; 2], a: &mut Matrix, b: &mut Matrix) {
        let block = match self.op.blocks {
            Some(ScaleBlocks::Count(count)) => a.columns() / count,
            Some(ScaleBlocks::Every(size)) => size,
            None => return,
        };
        // `B` is scaled in the lanes that take its piece. A row's fifth byte follows all fourths.
        let factor = |start: u32, first_byte: usize, [row, rows]: [usize; 2], depth: usize| {
            let (piece, row) = (row / rows, row % rows);
            let byte = first_byte + depth / block;
            let column = row / 32 + byte / 4 * rows.next_multiple_of(128) / 32;
            let address =
                cell(start & 0x3fff_ffff, self.lane(0, piece) + row as u32 % 32, column as u32);
            let byte = byte as u64 % 4;
            let (bits, taint) = memory.read_number(address + byte, 1);
            (scale_value(bits as u8, !self.fields.has(23)), taint)
        };
        a.scale(|row, depth| factor(starts[0], self.fields.get(29, 2), [row, self.rows], depth));
        let columns = self.piece_columns();
        b.scale(|depth, it| factor(starts[1], self.fields.get(4, 2), [it, columns], depth));
    }

    fn accumulate(&self, cx: &mut Context, at: At, cta: usize, mut b: Matrix) {
        let Self { mma, op, fields, sums: packing, .. } = *self;
        let mut a = self.read_a(cx, at, cta);
        let metadata = mma.metadata.map(|it| tensor_address(cx, at, it));
        let scales = mma.scales.map(|both| both.map(|it| tensor_address(cx, at, it)));
        let start = tensor_address(cx, at, mma.accumulator);
        let masks = mma.disabled.iter().skip(if mma.paired { 4 * (cta & 1) } else { 0 });
        let masks: Vec<_> = masks.map(|&mask| cx.warp.first(at, mask)).collect();
        let adds_d = cx.warp.first(at, op.adds_d) != 0;
        if let (TensorInput::Tensor(address), true) = (mma.a, mma.shifts_a) {
            let start = tensor_address(cx, at, address);
            (0..4).for_each(|it| shift(cx.memory.tensor(cta), start.wrapping_add(it << 21)));
        }

        let memory = cx.memory.tensor(cta);
        if let Some(start) = metadata {
            a = self.expand(&a, memory, start);
        }
        scales.inspect(|&starts| self.scale(memory, starts, &mut a, &mut b));
        if fields.has(13) != fields.has(14) {
            a.scale(|_, _| (-1.0, Taint::KNOWN));
        }
        let count = self.piece_columns();
        let pieces = grid(self.rows, self.path.pieces as usize).filter_map(|(row, piece)| {
            let lane = self.lane(row, piece);
            let absolute = (start >> 16) + lane;
            let mask = masks.get(absolute as usize / 32 % 4).unwrap_or(&0);
            let piece = Piece { start, lane, row, first: piece * count, count };
            (mask >> (absolute % 32) & 1 == 0).then_some(piece)
        });
        let mut sums = Matrix::new(self.rows, self.columns);
        pieces.clone().filter(|_| adds_d).for_each(|piece| piece.read(memory, packing, &mut sums));
        if op.d_shift != 0 {
            let factor = 0.5f64.powi(op.d_shift);
            sums.scale(|_, _| (factor, Taint::KNOWN));
        }
        sums.add_product(&a, &b);
        let saturates = op.kind == TensorKind::I8 && fields.has(3);
        pieces.for_each(|piece| piece.write(memory, packing, saturates, &sums));
    }
}

/// The part of a row of `D` that one lane holds.
#[derive(Clone, Copy)]
struct Piece {
    /// The address of `D` in tensor memory.
    start: u32,
    lane: u32,
    row: usize,
    /// Its first column.
    first: usize,
    count: usize,
}

impl Piece {
    /// More columns than an instruction descriptor can name.
    const MOST_CELLS: usize = 512;

    fn cell(self, index: usize) -> u64 {
        cell(self.start, self.lane, index as u32)
    }

    /// Its bytes, if they lie in a row inside tensor memory.
    fn bytes(self, memory: &Bytes) -> Option<Range<usize>> {
        let [first, last] = [0, self.count.checked_sub(1)?].map(|it| self.cell(it) as usize);
        let bytes = first..last + 4;
        (bytes.len() == 4 * self.count && bytes.end <= memory.size()).then_some(bytes)
    }

    fn read(self, memory: &Bytes, packing: Packing, sums: &mut Matrix) {
        let is_known = |it: &Range<usize>| memory.taint(it.start as u64, it.len()).is_known();
        if let Some(bytes) = self.bytes(memory).filter(is_known) {
            let cells = memory.data()[bytes].as_chunks().0.iter();
            let words = cells.map(|&it| u32::from_le_bytes(it).into());
            return sums.decode_from(
                self.row * sums.columns() + self.first,
                packing.element,
                words,
            );
        }
        for index in 0..self.count {
            let (bits, taint) = memory.read_number(self.cell(index), packing.bits as usize / 8);
            sums.set(self.row, self.first + index, (packing.element.decode(bits), taint));
        }
    }

    fn write(self, memory: &mut Bytes, packing: Packing, saturates: bool, sums: &Matrix) {
        let words = &mut [0; Self::MOST_CELLS][..self.count];
        sums.encode_from(self.row * sums.columns() + self.first, packing.element, saturates, words);
        if let Some(bytes) = self.bytes(memory).filter(|_| sums.is_known()) {
            let cells = &mut [[0; 4]; Self::MOST_CELLS][..self.count];
            cells.iter_mut().zip(words).for_each(|(to, word)| *to = (*word as u32).to_le_bytes());
            memory.write(bytes.start as u64, cells.as_flattened(), Taint::KNOWN);
            return;
        }
        for (index, &word) in words.iter().enumerate() {
            let taint = matrix::of_result(sums.get(self.row, self.first + index).1);
            memory.write_word(self.cell(index), 4, (word as u32, [taint; 2]));
        }
    }
}

fn grid(rows: usize, columns: usize) -> impl Iterator<Item = (usize, usize)> + Clone {
    (0..rows).flat_map(move |row| (0..columns).map(move |column| (row, column)))
}
