//! MFMA and WMMA, dense and sparse. They write every lane, whatever `exec` is.

mod decode;
mod layout;
mod scales;

use std::sync::OnceLock;

use trace_device::matrix::{Element, Matrix, Places, of_result};
use trace_device::{Taint, ones, vectorised};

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
    /// They are made when first needed.
    tables: OnceLock<Tables>,
}

/// What [`Matrix::rearranged`] takes to move elements from lanes and back.
struct Tables {
    /// For each block, those of A, B and C.
    inputs: Vec<[Places; 3]>,
    /// From the sums of all blocks, one below the other.
    output: Places,
}

pub fn decode(operands: &mut Operands) -> Option<Product> {
    let squares = decode::decode(operands).unwrap_or_default();
    Some(Product { unknown: unmodelled::decode_vector(operands)?, squares })
}

impl Product {
    pub fn note_implicit(&self, implicit: &mut Implicit) {
        self.unknown.note_implicit(implicit);
    }

    pub fn result(&self) -> Option<RegisterRange> {
        self.unknown.vectors
    }

    #[inline(always)]
    pub fn execute(&self, wave: &mut Wave, group: &Workgroup) {
        let is_wanted = |values: &Values| match group.products {
            Products::None => false,
            Products::OfKnown => values.has_known_inputs(&wave.registers),
            Products::All => true,
        };
        let is_computed = group.products != Products::None && !self.squares.is_empty();
        if !is_computed || !self.squares.iter().all(is_wanted) {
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
        let Self { shape, factors, .. } = *self;
        let tables = self.tables.get_or_init(|| self.tables());
        let [a, b] = factors.map(|it| by_lane(registers, it.registers, it.element, it.pitch, 0));
        let c = self.addend(registers);
        let products = tables.inputs.iter().enumerate().map(|(block, [of_a, of_b, of_c])| {
            let a = self.left(registers, block, a.rearranged(factors[0].depth.count, of_a));
            let mut b = b.rearranged(shape.side, of_b);
            self.scale(registers, 1, &mut b);
            let mut sums = c.rearranged(shape.side, of_c);
            self.scale(registers, 2, &mut sums);
            sums.add_product(&a, &b);
            sums
        });
        let sums = products.reduce(|mut all, below| {
            all.append(below);
            all
        });
        let sums = sums.expect("there is a block").rearranged(shape.lanes, &tables.output);
        self.write(registers, &sums);
    }

    fn tables(&self) -> Tables {
        let Self { shape, factors: [a, b], broadcast: (size, chosen), .. } = *self;
        let Shape { lanes, side, blocks, .. } = shape;
        let table = |rows: usize, columns: usize, cell: &dyn Fn(usize, usize) -> Cell| {
            let cells = (0..rows * columns).map(|it| cell(it / columns, it % columns));
            Vec::from_iter(cells.map(|(lane, item)| item * lanes + lane % lanes))
        };
        let sums = |block, sum: Sum| {
            let is_wide = sum.element.bits() == 64;
            table(side, side, &|row, column| shape.output(is_wide, block, row, column))
        };
        let inputs = (0..blocks).map(|block| {
            let left = |row, k| shape.input(a.depth, (block >> size << size) + chosen, row, k);
            let right = |k, column| {
                let (lane, item) = shape.input(b.depth, block, column, k);
                (permuted(lane, self.pattern), item)
            };
            let left = table(side, a.depth.count, &left);
            [left, table(b.depth.count, side, &right), sums(block, self.addend)]
                .map(Places::from_iter)
        });
        let mut output = vec![0; blocks * side * side];
        for (number, cell) in (0..blocks).flat_map(|it| sums(it, self.result)).enumerate() {
            output[cell] = number;
        }
        Tables { inputs: inputs.collect(), output: Places::from_iter(output) }
    }

    /// C, as the lanes hold it.
    fn addend(&self, registers: &RegisterFile) -> Matrix {
        let Self { shape, addend: Sum { input, element, pitch, shift }, .. } = *self;
        if let Input::Vectors(range) = input {
            return by_lane(registers, range, element, pitch, shift);
        }
        let mut constant = Matrix::new(shape.blocks * shape.side.pow(2) / shape.lanes, shape.lanes);
        constant.decode_from(0, element, std::iter::repeat(registers.number(input).bits));
        constant
    }

    /// Gives A, B or C, by its `index`, its sign and its scales.
    fn scale(&self, registers: &RegisterFile, index: usize, matrix: &mut Matrix) {
        if self.negations >> index & 1 == 1 {
            matrix.scale(|_, _| (-1.0, Taint::KNOWN));
        }
        let side = self.shape.side;
        match (index, &self.scales) {
            (0, Some([of_a, _])) => matrix.scale(|row, k| of_a.get(registers, side, row, k)),
            (1, Some([_, of_b])) => matrix.scale(|k, column| of_b.get(registers, side, column, k)),
            _ => {}
        }
    }

    /// A, from the elements that are stored of it.
    fn left(&self, registers: &RegisterFile, block: usize, mut stored: Matrix) -> Matrix {
        self.scale(registers, 0, &mut stored);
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

    /// `sums` are as the lanes hold them.
    fn write(&self, registers: &mut RegisterFile, sums: &Matrix) {
        let Sum { element, pitch, shift, .. } = self.result;
        let lanes = self.shape.lanes;
        let bits = element.bits() as usize;
        let mut written = Vec::from_iter(self.registers.iter().map(|register| {
            // A result that takes half of its register leaves the other half.
            let mut vector = if bits < pitch { registers.vector(register) } else { Vector::ZERO };
            vector.unknown.parts[shift / 16] = 0;
            vector
        }));
        let words = &mut [0; 64][..lanes];
        for item in 0..sums.rows() {
            sums.encode_from(item * lanes, element, self.saturates, words);
            for piece in (0..bits).step_by(32) {
                let bit = item * pitch + shift + piece;
                let vector = &mut written[bit / 32];
                let mask = u32::MAX >> (32 - bits.min(32)) << (bit % 32);
                vectorised(
                    #[inline(always)]
                    || insert(&mut vector.bits, words, piece as u32, mask),
                );
                for lane in 0..if sums.is_known() { 0 } else { lanes } {
                    let taint = of_result(sums.get(item, lane).1);
                    let of = |half: u32| if mask & half == 0 { Taint::KNOWN } else { taint };
                    vector.unknown.add(lane, [0xffff, 0xffff_0000].map(of));
                }
            }
        }
        let lanes = Scalar64::known(registers.all_lanes());
        for (register, vector) in self.registers.iter().zip(&written) {
            registers.set_vector(register, vector, lanes);
        }
    }
}

/// Replaces the bits of `mask` in each lane with those of its word from bit `first` on.
#[inline(always)]
fn insert(lanes: &mut [u32], words: &[u64], first: u32, mask: u32) {
    for (bits, word) in lanes.iter_mut().zip(words) {
        *bits = *bits & !mask | ((word >> first) as u32) << mask.trailing_zeros() & mask;
    }
}

/// The items of `range`, with a column for each lane. They lie `pitch` bits apart from `shift` on.
fn by_lane(
    registers: &RegisterFile,
    range: RegisterRange,
    element: Element,
    pitch: usize,
    shift: usize,
) -> Matrix {
    let lanes = registers.all_lanes().count_ones() as usize;
    let bits = pitch.min(element.bits() as usize);
    let mut matrix = Matrix::new(32 * usize::from(range.count) / pitch, lanes);
    for item in 0..matrix.rows() {
        let first = item * pitch + shift;
        let ends = [first, first + bits - 1].map(|bit| range.first + (bit / 32) as u16);
        let [low, high] = ends.map(|register| &registers.bits(register)[..lanes]);
        let shift = first % 32;
        if ends[0] == ends[1] {
            matrix.decode_from(
                item * lanes,
                element,
                low.iter().map(move |it| (it >> shift).into()),
            );
        } else {
            let word = |lane: usize| (u64::from(low[lane]) | u64::from(high[lane]) << 32) >> shift;
            matrix.decode_from(item * lanes, element, (0..lanes).map(word));
        }
        let unknown = registers.unknown(ends[0]).or(registers.unknown(ends[1]));
        for lane in ones(unknown.lanes() & registers.all_lanes()) {
            matrix.taint(item, lane, read(registers, range, lane, first, bits).1);
        }
    }
    matrix
}
