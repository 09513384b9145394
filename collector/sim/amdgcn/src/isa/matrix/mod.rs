//! MFMA and WMMA, dense and sparse. They write every lane, whatever `exec` is.

mod decode;
mod layout;
mod scales;

use trace_device::Taint;
use trace_device::matrix::{Element, Matrix, of_result};

use self::layout::{Cell, Depth, Shape, permuted};
use self::scales::Scales;
use super::operands::{Implicit, Operands};
use super::unmodelled::{self, Unmodelled};
use crate::arch::registers::{Input, RegisterRange};
use crate::state::register_file::RegisterFile;
use crate::state::value::{Products, Scalar64, Vector};
use crate::state::wave::Wave;
use crate::state::workgroup::Workgroup;

pub struct Product {
    /// What it does when it is not computed.
    unknown: Unmodelled,
    /// None for a form that is not understood.
    squares: Vec<Values>,
}

/// A or B.
#[derive(Clone, Copy)]
struct Factor {
    registers: RegisterRange,
    element: Element,
    /// The bits from one item of a lane to the next.
    pitch: usize,
    depth: Depth,
}

/// C or D.
#[derive(Clone, Copy)]
struct Sum {
    input: Input,
    element: Element,
    pitch: usize,
    /// Where a lane's first item starts.
    shift: usize,
}

/// Two bits for each item of a sparse A: its place among four.
#[derive(Clone, Copy)]
struct Positions {
    registers: RegisterRange,
    /// Where a lane's first starts.
    shift: usize,
    depth: Depth,
}

struct Values {
    shape: Shape,
    factors: [Factor; 2],
    addend: Sum,
    result: Sum,
    /// Those of the result.
    registers: RegisterRange,
    /// `cbsz` and `abid`: of each 2 to the first of blocks, all take the A of the second.
    broadcast: (usize, usize),
    /// `blgp`.
    pattern: usize,
    positions: Option<Positions>,
    scales: Option<[Scales; 2]>,
    /// A bit for each of A, B and C.
    negations: u8,
    saturates: bool,
}

pub fn decode(operands: &mut Operands) -> Option<Product> {
    let squares = decode::decode(operands).unwrap_or_default();
    Some(Product { unknown: unmodelled::decode_vector(operands)?, squares })
}

impl Product {
    pub fn note_implicit(&self, implicit: &mut Implicit) {
        self.unknown.note_implicit(implicit);
    }

    #[inline]
    pub fn execute(&self, wave: &mut Wave, group: &Workgroup) {
        let is_wanted = |values: &Values| match group.products {
            Products::None => false,
            Products::OfKnown => values.has_known_inputs(&wave.registers),
            Products::All => true,
        };
        if self.squares.is_empty() || !self.squares.iter().all(is_wanted) {
            return self.unknown.execute(wave.here(), &mut wave.registers, group.stand_ins);
        }
        self.squares.iter().for_each(|values| values.compute(&mut wave.registers));
    }
}

/// `count` bits of what `lane` holds in `range`, from bit `first`. Higher ones may follow them.
#[inline]
fn read(
    registers: &RegisterFile,
    range: RegisterRange,
    lane: usize,
    first: usize,
    count: usize,
) -> (u64, Taint) {
    let register = |bit: usize| range.first + (bit / 32) as u16;
    let last = first + count - 1;
    let [low, high] = [first, last].map(|bit| u64::from(registers.bits(register(bit))[lane]));
    let of_half = |half: usize| registers.unknown(register(16 * half)).of_part(lane, half % 2);
    let taint = (first / 16..=last / 16).map(of_half).fold(Taint::KNOWN, Taint::join);
    ((low | high << 32) >> (first % 32), taint)
}

impl Values {
    fn has_known_inputs(&self, registers: &RegisterFile) -> bool {
        let addend = if let Input::Vectors(range) = self.addend.input { Some(range) } else { None };
        let ranges = self.factors.iter().map(|factor| factor.registers).chain(addend);
        ranges.flat_map(|range| range.iter()).all(|it| registers.unknown(it).lanes() == 0)
    }

    #[inline(never)]
    fn compute(&self, registers: &mut RegisterFile) {
        let Self { shape, result, .. } = *self;
        let bits = result.element.bits() as usize;
        let mut written = Vec::from_iter(self.registers.iter().map(|register| {
            // A result that takes half of its register leaves the other half.
            let mut vector =
                if bits < result.pitch { registers.vector(register) } else { Vector::ZERO };
            vector.unknown.parts[result.shift / 16] = 0;
            vector
        }));
        for block in 0..shape.blocks {
            let mut sums = self.addend(registers, block);
            sums.add_product(&self.left(registers, block), &self.right(registers, block));
            for (row, column) in (0..shape.side.pow(2)).map(|it| (it / shape.side, it % shape.side))
            {
                let (lane, item) = shape.output(bits == 64, block, row, column);
                let (value, taint) = sums.get(row, column);
                let value = result.element.encode(value, self.saturates);
                for piece in (0..bits).step_by(16) {
                    let bit = item * result.pitch + result.shift + piece;
                    let (vector, shift) = (&mut written[bit / 32], bit % 32);
                    let half = u32::from((value >> piece) as u16);
                    vector.bits[lane] = vector.bits[lane] & !(0xffff << shift) | half << shift;
                    if !taint.is_known() {
                        let of = |own| if own == shift { of_result(taint) } else { Taint::KNOWN };
                        vector.unknown.add(lane, [of(0), of(16)]);
                    }
                }
            }
        }
        let lanes = Scalar64::known(registers.all_lanes());
        for (register, vector) in self.registers.iter().zip(&written) {
            registers.set_vector(register, vector, lanes);
        }
    }

    /// 1, or -1 if operand `index` is negated.
    fn sign(&self, index: usize) -> f64 {
        if self.negations >> index & 1 == 1 { -1.0 } else { 1.0 }
    }

    fn addend(&self, registers: &RegisterFile, block: usize) -> Matrix {
        let Self { shape, addend: Sum { input, element, pitch, shift }, .. } = *self;
        let bits = element.bits() as usize;
        filled(shape.side, shape.side, |row, column| {
            let (lane, item) = shape.output(bits == 64, block, row, column);
            let (word, taint) = match input {
                Input::Vectors(range) => read(registers, range, lane, item * pitch + shift, bits),
                _ => (registers.number(input).bits, Taint::KNOWN),
            };
            (self.sign(2) * element.decode(word), taint)
        })
    }

    /// The element of factor `index` in a cell, times its scale. `row` and `k` say which it is.
    #[inline]
    fn factor(
        &self,
        registers: &RegisterFile,
        index: usize,
        (lane, item): Cell,
        (row, k): (usize, usize),
    ) -> (f64, Taint) {
        let Factor { registers: range, element, pitch, .. } = self.factors[index];
        let (word, taint) = read(registers, range, lane, item * pitch, pitch);
        let value = self.sign(index) * element.decode(word);
        let Some(scales) = &self.scales else { return (value, taint) };
        let (scale, of_scale) = scales[index].get(registers, self.shape.side, row, k);
        (value * scale, taint.join(of_scale))
    }

    fn left(&self, registers: &RegisterFile, block: usize) -> Matrix {
        let (size, chosen) = self.broadcast;
        let depth = self.factors[0].depth;
        let cell = |row, k| self.shape.input(depth, (block >> size << size) + chosen, row, k);
        let element = |row, k| self.factor(registers, 0, cell(row, k), (row, k));
        let stored = filled(self.shape.side, depth.count, element);
        let Some(Positions { registers: range, shift, depth }) = self.positions else {
            return stored;
        };
        stored.expand(1, |row, four| {
            let (lane, item) = self.shape.input(depth, block, row, 2 * four);
            let first = (shift + 2 * item) % (32 * usize::from(range.count));
            let (positions, taint) = read(registers, range, lane, first, 4);
            (positions as u32, taint)
        })
    }

    fn right(&self, registers: &RegisterFile, block: usize) -> Matrix {
        let depth = self.factors[1].depth;
        filled(depth.count, self.shape.side, |k, column| {
            let (lane, item) = self.shape.input(depth, block, column, k);
            self.factor(registers, 1, (permuted(lane, self.pattern), item), (column, k))
        })
    }
}

#[inline]
fn filled(rows: usize, columns: usize, element: impl Fn(usize, usize) -> (f64, Taint)) -> Matrix {
    let mut matrix = Matrix::new(rows, columns);
    for row in 0..rows {
        (0..columns).for_each(|column| matrix.set(row, column, element(row, column)));
    }
    matrix
}
