//! The values of `mma`, `wmma.mma` and `wgmma`.

use trace_device::matrix::{self, Matrix};
use trace_device::{Bytes, Taint, float};

use super::Context;
use crate::arithmetic::{LANES, Row};
use crate::layout::descriptor::{Descriptor, Shape};
use crate::layout::fragment::Packing;
use crate::machine::registers::Registers;
use crate::machine::{At, Unknown};
use crate::program::Reg;
use crate::program::evaluation::{Factor, Held, Product, Scaling};

/// One element, with its row and its column or depth.
type Visit<'a> = &'a mut dyn FnMut(usize, usize, (f64, Taint));

pub(super) fn multiply(cx: &mut Context, at: At, op: &Product) -> Vec<(Row, Unknown)> {
    let [m, n, k] = op.shape;
    let mut a = Matrix::new(m, k >> usize::from(op.sparsity.is_some()));
    let first_row = cx.warp.number % 4 * 16;
    let rows = first_row..first_row + m as u32;
    read_factor(cx, at, &op.a, (rows, a.columns()), &mut |row, depth, it| a.set(row, depth, it));
    let mut b = Matrix::new(k, n);
    read_factor(cx, at, &op.b, (0..n as u32, k), &mut |row, depth, it| b.set(depth, row, it));

    let registers = &cx.warp.registers;
    if let Some((metadata, selector)) = op.sparsity {
        a = expand(&a, op.a.packing(), |lane| word(registers, metadata, lane), selector);
    }
    if let Some(scaling) = &op.scaling {
        scale(&mut a, &mut b, registers, scaling);
    }
    if op.negates {
        a.scale(|_, _| (-1.0, Taint::KNOWN));
    }
    let mut sums = Matrix::new(m, n);
    let (adds_c, taint) = op.adds_c.map_or((1, Taint::KNOWN), |it| word(registers, it, 0));
    if !taint.is_known() {
        return Vec::new();
    } else if adds_c != 0 {
        read_held(registers, &op.c, &mut |row, column, it| sums.set(row, column, it));
    }
    if op.is_exclusive_or {
        sums.add_differing_bits(&a, &b);
    } else {
        sums.add_product(&a, &b);
    }
    (0..op.d.registers.len()).map(|register| pack(&sums, op, register)).collect()
}

fn word(registers: &Registers, register: Reg, lane: usize) -> (u64, Taint) {
    (registers.lane(register, lane), registers.unknown(register).of_lane(lane))
}

fn read_held(registers: &Registers, held: &Held, visit: Visit) {
    let count = held.packing.per_register();
    // Of the copies in a fragment, the first counts.
    for (number, &register) in held.registers.iter().enumerate().rev() {
        for lane in 0..LANES {
            let (bits, taint) = word(registers, register, lane);
            for index in 0..count {
                let (row, column) = held.fragment.place(lane, number * count + index);
                visit(row, column, (held.packing.unpack(bits, index), taint));
            }
        }
    }
}

fn pack(sums: &Matrix, op: &Product, register: usize) -> (Row, Unknown) {
    let Held { fragment, packing, .. } = op.d;
    let count = packing.per_register();
    let mut values = [0; LANES];
    let mut unknown = Unknown::NONE;
    for (lane, bits) in values.iter_mut().enumerate() {
        for index in 0..count {
            let (row, column) = fragment.place(lane, register * count + index);
            let (value, taint) = sums.get(row, column);
            *bits |=
                packing.element.encode(value, op.saturates) << (index as u32 * packing.slot_bits);
            unknown.add(lane, [matrix::of_result(taint)]);
        }
    }
    (values, unknown)
}

/// `size` has the rows that this warp takes from a matrix in shared memory, and their depth.
fn read_factor(
    cx: &mut Context,
    at: At,
    factor: &Factor,
    (rows, depth): (std::ops::Range<u32>, usize),
    visit: Visit,
) {
    match *factor {
        Factor::Held(ref held) => read_held(&cx.warp.registers, held, visit),
        Factor::Shared { descriptor, packing, is_transposed } => {
            let descriptor = Descriptor::wgmma(cx.warp.first(at, descriptor));
            let shape = shared_shape(rows, depth, packing, is_transposed);
            read_shared(cx.memory.shared(cx.warp.cta), &descriptor, &shape, packing, visit);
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

/// Visits the elements of a matrix in shared memory. Rows count from the first of `shape`.
pub(super) fn read_shared(
    memory: &Bytes,
    descriptor: &Descriptor,
    shape: &Shape,
    packing: Packing,
    visit: Visit,
) {
    descriptor.for_each_chunk(shape, |row, depth_byte, address| {
        let mut bytes = [0; 16];
        let of_chunk = memory.read(address.into(), &mut bytes);
        let bits = u128::from_le_bytes(bytes);
        let row = (row - shape.rows.start) as usize;
        let depth = (8 * depth_byte / packing.slot_bits) as usize;
        for index in 0..128 / packing.slot_bits {
            let first_bit = index * packing.bits;
            let value = packing.element.decode((bits >> first_bit) as u64);
            let taint = match of_chunk {
                Taint::KNOWN => of_chunk,
                _ => {
                    let size = (first_bit % 8 + packing.bits).div_ceil(8) as usize;
                    memory.taint(u64::from(address) + u64::from(first_bit / 8), size)
                }
            };
            match shape.transposed {
                None => visit(row, depth + index as usize, (value, taint)),
                Some(_) if row + index as usize >= shape.rows.len() => {}
                Some(_) => visit(row + index as usize, depth, (value, taint)),
            }
        }
    });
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
