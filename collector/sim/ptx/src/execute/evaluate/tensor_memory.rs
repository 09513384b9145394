//! The values that `tcgen05` moves into and out of tensor memory.

use trace_device::{Bytes, Taint};
use trace_formats::AccessKind;

use super::{Context, tensor_product};
use crate::arithmetic::{LANES, Row};
use crate::footprint;
use crate::layout::descriptor::{Descriptor, Shape};
use crate::layout::fragment::spread;
use crate::layout::tensor_memory::{TensorMemory, cell};
use crate::machine::{At, Mask, Unknown};
use crate::program::evaluation::{Extremum, TensorValues};
use crate::program::{Address, Op, TensorOp};

pub(super) fn apply(cx: &mut Context, at: At, values: &TensorValues) -> Vec<(Row, Unknown)> {
    let Op::Tensor(op) = &at.step.op else { unreachable!("only `tcgen05` has this evaluation") };
    let is_sure_to_run = cx.trace.doubtful_lanes == 0;
    match (&**op, values) {
        (
            &TensorOp::Move { address, second, stores, .. },
            &TensorValues::Move { bits, packs, reduction },
        ) if at.lanes == Mask::MAX && (is_sure_to_run || !stores) => {
            // A warp reaches only its own quarter of the lanes.
            let start = tensor_address(cx, at, address) & 0x001f_ffff | (cx.warp.number % 4) << 21;
            let mut loaded = move_registers(cx, at, Moved { start, bits, packs, second });
            if let Some((extremum, (last, others))) = reduction.zip(loaded.split_last_mut()) {
                *last = reduce(extremum, others);
            }
            return loaded;
        }
        (&TensorOp::Copy { .. }, &TensorValues::Copy { rows, packed_bits }) => {
            at.each_lane().for_each(|at| copy(cx, at, op, rows, packed_bits));
        }
        (&TensorOp::Shift { address, paired }, TensorValues::Shift) => {
            for at in at.each_lane() {
                let start = tensor_address(cx, at, address);
                for cta in ctas(cx, paired).into_iter().flatten() {
                    shift(cx.memory.tensor(cta), start);
                }
            }
        }
        (TensorOp::Mma(mma), TensorValues::Product(product)) => {
            for at in at.each_lane() {
                if tensor_product::multiply(cx, at, mma, product).is_none() {
                    forget_written(cx, at, op);
                }
            }
        }
        _ => at.each_lane().for_each(|at| forget_written(cx, at, op)),
    }
    Vec::new()
}

pub(super) fn tensor_address(cx: &Context, at: At, address: Address) -> u32 {
    cx.warp.first(at, address.base).wrapping_add_signed(address.offset) as u32
}

/// The CTAs that an operation works on, unless the cluster has no such pair.
pub(super) fn ctas(cx: &Context, paired: bool) -> Option<std::ops::Range<usize>> {
    let own = cx.warp.cta;
    let ctas = if paired { own & !1..(own | 1) + 1 } else { own..own + 1 };
    (ctas.end <= cx.plan.ctas()).then_some(ctas)
}

fn forget_written(cx: &mut Context, at: At, op: &TensorOp) {
    let touches = footprint::tensor(op, cx.warp.issuer(), |register| cx.warp.first(at, register));
    let writes = touches.into_iter().flatten().filter(|it| it.attributes.kind == AccessKind::Write);
    for touch in writes {
        for range in touch.area.ranges(TensorMemory::WIDEST) {
            cx.memory.tensor(touch.cta).forget(range.start.into(), range.len(), Taint::UNMODELLED);
        }
    }
}

/// The shape of a `tcgen05.ld` or `tcgen05.st`.
struct Moved {
    start: u32,
    bits: u32,
    packs: bool,
    second: Option<u32>,
}

impl Moved {
    /// The bytes in tensor memory of one half of a thread's register.
    fn address(&self, thread: usize, register: usize, half: u32) -> u64 {
        let [thread, register] = [thread as u32, register as u32];
        let (lane, column) = match self.bits {
            32 if self.second.is_some() => (thread % 16, register),
            32 => (thread, register),
            64 => (thread / 4 + thread % 2 * 8, thread / 2 % 2 + 2 * register),
            128 => (thread / 4 + register % 2 * 8, thread % 4 + register / 2 * 4),
            _ => (
                thread / 4 + register / 2 % 2 * 8,
                thread % 4 * 2 + register % 2 + register / 4 * 8,
            ),
        };
        let start = self.start.wrapping_add(self.second.filter(|_| thread >= 16).unwrap_or(0));
        match self.packs {
            true => cell(start, lane, 2 * column + half),
            false => cell(start, lane, column) + 2 * u64::from(half),
        }
    }
}

fn move_registers(cx: &mut Context, at: At, moved: Moved) -> Vec<(Row, Unknown)> {
    let memory = cx.memory.tensor(cx.warp.cta);
    let registers = &cx.warp.registers;
    let halves = || (0..LANES).flat_map(|thread| [(thread, 0), (thread, 1)]);
    for (number, &register) in at.step.data.iter().enumerate() {
        for (thread, half) in halves() {
            let bits = (registers.lane(register, thread) >> (16 * half)) as u16;
            let taint = registers.unknown(register).of_lane(thread).fine();
            memory.write(moved.address(thread, number, half), &bits.to_le_bytes(), taint);
        }
    }
    let load = |number| {
        let mut values = [0; LANES];
        let mut unknown = Unknown::NONE;
        for (thread, half) in halves() {
            let (bits, taint) = memory.read_number(moved.address(thread, number, half), 2);
            values[thread] |= bits << (16 * half);
            unknown.add(thread, [taint]);
        }
        (values, unknown)
    };
    (0..at.step.outputs.len()).map(load).collect()
}

/// `tcgen05.cp`. `first_rows` has the row that each quarter of the lanes starts with.
fn copy(cx: &mut Context, at: At, op: &TensorOp, first_rows: [u32; 4], packed_bits: u32) {
    let &TensorOp::Copy { address, descriptor, rows, row_bytes, paired } = op else { return };
    let start = tensor_address(cx, at, address);
    let descriptor = Descriptor::tcgen05(cx.warp.first(at, descriptor));
    let shape = Shape { rows: 0..rows, depth_bytes: row_bytes, transposed: None };
    for cta in ctas(cx, paired).into_iter().flatten() {
        let (shared, tensor) = cx.memory.shared_and_tensor(cta);
        descriptor.for_each_chunk(&shape, |row, byte, from| {
            // Each of only four rows goes to one lane.
            let lane = if rows == 4 { 0 } else { row % 32 };
            for (quarter, _) in (0..).zip(first_rows).filter(|&(_, first)| first == row - lane) {
                let to = cell(start, 32 * quarter + lane, byte / 4);
                if packed_bits == 8 {
                    tensor.copy_from(to, shared, from.into(), 16);
                    continue;
                }
                let mut packed = [0; 16];
                let taint = shared.read(from.into(), &mut packed[..2 * packed_bits as usize]);
                // Four bits lie in the middle of their byte, as if they were six.
                let bytes = spread(packed, packed_bits).map(|it| it << (6 - packed_bits));
                tensor.write(to, &bytes, taint);
            }
        });
    }
}

/// Each of 31 lanes from `start` takes 32 bytes from the next. The last keeps its own.
pub(super) fn shift(memory: &mut Bytes, start: u32) {
    for (lane, column) in (0..31).flat_map(|lane| (0..8).map(move |column| (lane, column))) {
        let word = memory.read_word(cell(start, lane + 1, column), 4);
        memory.write_word(cell(start, lane, column), 4, word);
    }
}

fn reduce(op: Extremum, registers: &[(Row, Unknown)]) -> (Row, Unknown) {
    let of_lane = |lane: usize| {
        let values = registers.iter().map(|(row, _)| op.element.decode(row[lane]));
        let values = values.map(|value| if op.is_absolute { value.abs() } else { value });
        let best = values.reduce(|a, b| match op.is_max {
            _ if op.keeps_nan && (a.is_nan() || b.is_nan()) => f64::NAN,
            true => a.max(b),
            false => a.min(b),
        });
        op.element.encode(best.unwrap_or(0.0), false)
    };
    let unknown = registers.iter().fold(Unknown::NONE, |all, &(_, unknown)| all.or(unknown));
    (std::array::from_fn(of_lane), unknown)
}
