//! The values of `mma`, `wmma.mma` and `wgmma`.

use trace_device::matrix::{self, Matrix, Places};
use trace_device::{Bytes, Taint, float, ones, vectorised};

use super::Context;
use crate::arithmetic::{LANES, Row};
use crate::layout::descriptor::{Descriptor, Shape};
use crate::layout::fragment::Packing;
use crate::machine::registers::Registers;
use crate::machine::{At, Unknown};
use crate::program::Reg;
use crate::program::evaluation::{Factor, Held, Product, Scaling};

/// Which factor of a product a matrix is. The rows of a `Shape` or a fragment are `B`'s columns.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Left,
    Right,
}

pub(super) fn multiply(cx: &mut Context, at: At, op: &Product) -> Vec<(Row, Unknown)> {
    let [m, n, k] = op.shape;
    let first_row = cx.warp.number % 4 * 16;
    let size = (first_row..first_row + m as u32, k >> usize::from(op.sparsity.is_some()));
    let a = read_factor(cx, at, &op.a, size, Side::Left);
    let b = read_factor(cx, at, &op.b, (0..n as u32, k), Side::Right);
    finish(&cx.warp.registers, op, a, b)
}

/// The results, from the factors as they are stored.
pub(super) fn finish(
    registers: &Registers,
    op: &Product,
    mut a: Matrix,
    mut b: Matrix,
) -> Vec<(Row, Unknown)> {
    let [m, n, _] = op.shape;
    if let Some((metadata, selector)) = op.sparsity {
        a = expand(&a, op.a.packing(), |lane| word(registers, metadata, lane), selector);
    }
    if let Some(scaling) = &op.scaling {
        scale(&mut a, &mut b, registers, scaling);
    }
    if op.negates {
        a.scale(|_, _| (-1.0, Taint::KNOWN));
    }
    let mut sums = match op.adds_c.map_or((1, Taint::KNOWN), |it| word(registers, it, 0)) {
        (_, taint) if !taint.is_known() => return Vec::new(),
        (0, _) => Matrix::new(m, n),
        _ => read_held(registers, &op.c, (m, n), Side::Left),
    };
    if op.is_exclusive_or {
        sums.add_differing_bits(&a, &b);
    } else {
        sums.add_product(&a, &b);
    }
    pack(&sums, &op.d, op.saturates)
}

fn word(registers: &Registers, register: Reg, lane: usize) -> (u64, Taint) {
    (registers.lane(register, lane), registers.unknown(register).of_lane(lane))
}

/// Where a lane's element `item` lies while registers are decoded or encoded. Each two of a lane
/// lie together, which keeps the rows of the usual fragments in runs.
fn cell(item: usize, lane: usize) -> usize {
    (item / 2 * LANES + lane) * 2 + item % 2
}

/// The elements that each lane holds.
fn items(held: &Held) -> usize {
    held.registers.len() * held.packing.per_register()
}

/// Each [`cell`] with its row and column, from the last.
fn places(held: &Held) -> impl Iterator<Item = (usize, (usize, usize))> {
    let all = (0..items(held)).flat_map(|item| (0..LANES).map(move |lane| (item, lane)));
    all.rev().map(|(item, lane)| (cell(item, lane), held.fragment.place(lane, item)))
}

pub(super) fn read_held(
    registers: &Registers,
    held: &Held,
    (rows, columns): (usize, usize),
    side: Side,
) -> Matrix {
    let Held { packing, .. } = *held;
    let items = items(held);
    let in_register = packing.per_register().ilog2();
    let source = |item: usize| {
        let item = item.min(items - 1);
        (held.registers[item >> in_register], packing.first_bit(item & !(!0 << in_register)))
    };
    // The last cell stays zero, for the elements that no lane holds.
    let zero = items.next_multiple_of(2) * LANES;
    let mut cells = Matrix::new(zero + 1, 1);
    let mut words = [[0; 2]; LANES];
    for item in (0..items).step_by(2) {
        let [(first, first_shift), (second, second_shift)] = [source(item), source(item + 1)];
        let [of_first, of_second] = &mut [None; 2];
        let rows = [registers.borrow_row(first, of_first), registers.borrow_row(second, of_second)];
        vectorised(
            #[inline(always)]
            || interleave(rows[0], rows[1], [first_shift, second_shift], &mut words),
        );
        cells.decode_from(cell(item, 0), packing.element, words.as_flattened().iter().copied());
        for (item, register) in [(item, first), (item + 1, second)] {
            let unknown = registers.unknown(register);
            ones(unknown.lanes()).for_each(|lane| cells.taint(cell(item, lane), 0, unknown.taint));
        }
    }
    let table = held.places.get_or_init(|| {
        let mut table = vec![zero; rows * columns];
        // Of the copies in a fragment, the first counts.
        for (cell, (row, column)) in places(held) {
            let place =
                if side == Side::Left { row * columns + column } else { column * rows + row };
            table[place] = cell;
        }
        Places::from_iter(table)
    });
    cells.rearranged(if side == Side::Left { columns } else { rows }, table)
}

#[inline(always)]
fn interleave(first: &Row, second: &Row, shifts: [u32; 2], pairs: &mut [[u64; 2]; LANES]) {
    for lane in 0..LANES {
        pairs[lane] = [first[lane] >> shifts[0], second[lane] >> shifts[1]];
    }
}

fn pack(sums: &Matrix, held: &Held, saturates: bool) -> Vec<(Row, Unknown)> {
    let Held { packing, .. } = *held;
    let items = items(held);
    debug_assert!(items.is_multiple_of(2));
    let table = held.places.get_or_init(|| {
        let mut table = vec![0; items * LANES];
        places(held).for_each(|(cell, (row, column))| table[cell] = row * sums.columns() + column);
        Places::from_iter(table)
    });
    let cells = sums.rearranged(1, table);
    let in_register = packing.per_register().ilog2();
    let mut results = vec![([0; LANES], Unknown::NONE); held.registers.len()];
    let mut words = [[0; 2]; LANES];
    for first in (0..items).step_by(2) {
        cells.encode_from(cell(first, 0), packing.element, saturates, words.as_flattened_mut());
        for (half, item) in [(0, first), (1, first + 1)] {
            let (values, unknown) = &mut results[item >> in_register];
            let shift = packing.first_bit(item & !(!0 << in_register));
            vectorised(
                #[inline(always)]
                || insert(values, &words, half, shift),
            );
            if !cells.is_known() {
                let taint = |lane| matrix::of_result(cells.get(cell(item, lane), 0).1);
                (0..LANES).for_each(|lane| unknown.add(lane, [taint(lane)]));
            }
        }
    }
    results
}

/// Puts one `half` of each pair into `values`, from bit `shift` on.
#[inline(always)]
fn insert(values: &mut Row, pairs: &[[u64; 2]; LANES], half: usize, shift: u32) {
    for lane in 0..LANES {
        values[lane] |= if half == 0 { pairs[lane][0] } else { pairs[lane][1] } << shift;
    }
}

/// `size` has the rows that this warp takes from a matrix in shared memory, and their depth.
fn read_factor(
    cx: &mut Context,
    at: At,
    factor: &Factor,
    (rows, depth): (std::ops::Range<u32>, usize),
    side: Side,
) -> Matrix {
    match *factor {
        Factor::Held(ref held) => read_held(&cx.warp.registers, held, (rows.len(), depth), side),
        Factor::Shared { descriptor, packing, is_transposed } => {
            let descriptor = Descriptor::wgmma(cx.warp.first(at, descriptor));
            let shape = shared_shape(rows, depth, packing, is_transposed);
            read_shared(cx.memory.shared(cx.warp.cta), &descriptor, &shape, packing, side)
        }
    }
}

pub(super) fn shared_shape(
    rows: std::ops::Range<u32>,
    depth: usize,
    packing: Packing,
    is_transposed: bool,
) -> Shape {
    let transposed = (is_transposed && packing.slot_bits >= 8).then_some(packing.slot_bits / 8);
    Shape { rows, depth_bytes: depth as u32 * packing.slot_bits / 8, transposed }
}

/// A factor in shared memory.
pub(super) fn read_shared(
    memory: &Bytes,
    descriptor: &Descriptor,
    shape: &Shape,
    packing: Packing,
    side: Side,
) -> Matrix {
    // Its chunks are first laid out as lines: rows, or if it is transposed, depths.
    let depth = (8 * shape.depth_bytes / packing.slot_bits) as usize;
    let size = shape.transposed;
    let (lines, length) = size.map_or((shape.rows.len(), depth), |_| (depth, shape.rows.len()));
    let line_bytes = (length as u32 * packing.slot_bits / 8).next_multiple_of(16);
    let mut chunks = Bytes::new(lines * line_bytes as usize);
    descriptor.for_each_chunk(shape, |row, depth_byte, address| {
        let row = row - shape.rows.start;
        let place = match size {
            None => row * line_bytes + depth_byte,
            Some(size) => (depth_byte >> size.ilog2()) * line_bytes + row * size,
        };
        chunks.copy_from(place.into(), memory, address.into(), 16);
    });
    let mut matrix = decode_chunks(&chunks, lines, packing);
    if matrix.columns() != length {
        let kept = (0..lines * length).map(|it| it / length * matrix.columns() + it % length);
        matrix = matrix.rearranged(length, &Places::from_iter(kept));
    }
    if size.is_some() == (side == Side::Right) { matrix } else { matrix.transposed() }
}

/// The elements in chunks of 16 bytes, as so many rows.
fn decode_chunks(chunks: &Bytes, rows: usize, packing: Packing) -> Matrix {
    let Packing { element, slot_bits, bits } = packing;
    let in_chunk = (128 / slot_bits) as usize;
    let count = chunks.size() / 16 * in_chunk;
    let columns = count / rows;
    let first_bit = |index: usize| index / in_chunk * 128 + index % in_chunk * bits as usize;
    let mut matrix = Matrix::new(rows, columns);
    let data = chunks.data();
    match bits {
        8 => matrix.decode_from(0, element, data.iter().map(|&it| it.into())),
        16 => {
            let words = data.as_chunks().0.iter().map(|&it| u16::from_le_bytes(it).into());
            matrix.decode_from(0, element, words);
        }
        32 => {
            let words = data.as_chunks().0.iter().map(|&it| u32::from_le_bytes(it).into());
            matrix.decode_from(0, element, words);
        }
        _ => {
            let chunk = |bit: usize| u128::from_le_bytes(data.as_chunks().0[bit / 128]);
            let words = (0..count).map(first_bit).map(|bit| (chunk(bit) >> (bit % 128)) as u64);
            matrix.decode_from(0, element, words);
        }
    }
    if !chunks.taint(0, chunks.size()).is_known() {
        for (index, bit) in (0..count).map(first_bit).enumerate() {
            let taint = chunks.taint(bit as u64 / 8, (bit % 8 + bits as usize).div_ceil(8));
            matrix.taint(index / columns, index % columns, taint);
        }
    }
    matrix
}

/// The elements in one unit of a sparse matrix, as [`Matrix::expand`] counts them.
pub(super) fn unit_columns(packing: Packing) -> usize {
    match packing.slot_bits {
        32 => 0,
        4 => 2,
        _ => 1,
    }
}

/// Of each quad, the lanes that `selector` picks give the metadata of two rows.
fn expand(
    a: &Matrix,
    packing: Packing,
    metadata: impl Fn(usize) -> (u64, Taint),
    selector: usize,
) -> Matrix {
    let unit = unit_columns(packing);
    let lanes = a.columns() / (2 * unit).max(1) / 4;
    a.expand(unit, |row, four| {
        let (lane, field) = match packing.slot_bits {
            16.. => (four / 4, row / 8 * 4 + four % 4),
            _ => (row / 8 + four / 8 * 2, four % 8),
        };
        let (bits, taint) = metadata(row % 8 * 4 + (selector * lanes + lane) % 4);
        ((bits >> (4 * field)) as u32, taint)
    })
}

/// The value of a block's scale.
pub(super) fn scale_value(byte: u8, has_mantissa: bool) -> f64 {
    match float::named("e4m3").filter(|_| has_mantissa) {
        Some(format) => format.decode((byte & 0x7f).into()),
        None => float::decode_scale(byte),
    }
}

fn scale(a: &mut Matrix, b: &mut Matrix, registers: &Registers, scaling: &Scaling) {
    let block = a.columns().div_ceil(scaling.count);
    let factor =
        |[data, byte, selector]: [Reg; 3], lane_of: &dyn Fn(usize) -> usize, depth: usize| {
            let [(byte, of_byte), (selector, of_selector)] =
                [byte, selector].map(|register| word(registers, register, 0));
            let (bits, taint) = word(registers, data, lane_of(selector as usize % 4));
            let byte = bits.to_le_bytes()[(byte as usize % 4 + depth / block) % 4];
            (scale_value(byte, scaling.has_mantissa), taint.join(of_byte).join(of_selector))
        };
    let [of_a, of_b] = scaling.operands;
    a.scale(|row, depth| factor(of_a, &|pair| row % 8 * 4 + pair % 2 * 2 + row / 8, depth));
    b.scale(|depth, column| factor(of_b, &|lane| column * 4 + lane, depth));
}
