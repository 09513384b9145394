//! Products that are not computed, and arithmetic that is not modelled. Their results are unknown.
//!
//! The stand-in is a hash of the sources, so waves that repeat one computation still store equal
//! values.

use smallvec::SmallVec;
use trace_device::flow::Pc;
use trace_device::{Taint, mix, vectorised};

use super::operands::{Implicit, Operands, Type};
use crate::arch::opcodes::{Family, Trait};
use crate::arch::registers::{Input, RegisterRange, SCC};
use crate::state::register_file::RegisterFile;
use crate::state::value::{PerLane, Scalar64, StandIns, UnknownHalves, Vector};

pub struct Unmodelled {
    pub vectors: Option<RegisterRange>,
    scalars: SmallVec<[RegisterRange; 2]>,
    /// Each source, with the bits of it that count.
    sources: Box<[(Input, u32)]>,
    /// Every lane's result depends on all lanes, and is written whatever `exec` is.
    pub is_matrix: bool,
}

/// The operands from `first` on. One that names no half uses `half`, or else the whole.
fn sources(operands: &Operands, first: usize, half: Option<u8>) -> Box<[(Input, u32)]> {
    let source = |index| {
        let half = operands.operand(index)?.half.or(half);
        Some((
            operands.input(index, Type::WORD)?,
            half.map_or(u32::MAX, |half| 0xffff << (16 * half)),
        ))
    };
    (first..operands.count()).filter_map(source).collect()
}

/// The operations that write more than their first operands, by how their names start.
const WIDER_WRITERS: [&str; 5] = ["cmpx", "swap", "movrel", "permlane16_swap", "permlane32_swap"];
/// The scalar operations that are only arithmetic, and that have no rule.
const SCALAR_ARITHMETIC: [&str; 2] = ["quadmask", "bitreplicate"];

pub fn decode_vector(operands: &mut Operands) -> Option<Unmodelled> {
    let opcode = operands.opcode;
    if WIDER_WRITERS.iter().any(|start| opcode.operation.starts_with(start)) {
        return None;
    }
    let is_matrix = opcode.family == Family::Matrix;
    let vectors = operands.vector_result(0);
    let mut scalars = SmallVec::new();
    if vectors.is_none() {
        scalars.push(operands.scalar_result(0)?);
    } else if operands.has_carry_out() {
        scalars.push(operands.scalar_result(1)?);
    }
    let reads_low_halves = opcode.source.bits == 16
        && !is_matrix
        && !opcode.is(Trait::Packed)
        && !opcode.is(Trait::Dot)
        && !operands.text.contains("sel");
    let results = usize::from(vectors.is_some()) + scalars.len();
    let sources = sources(operands, results, reads_low_halves.then_some(0));
    Some(Unmodelled { vectors, scalars, sources, is_matrix })
}

/// A dual instruction with a half that has a wide result.
pub fn decode_dual(first: &mut Operands, second: &mut Operands) -> Option<[Unmodelled; 2]> {
    let half = |operands: &mut Operands| {
        decode_vector(operands).filter(|_| operands.opcode.family == Family::Vector)
    };
    Some([half(first)?, half(second)?])
}

pub fn decode_scalar(operands: &mut Operands) -> Option<Unmodelled> {
    let opcode = operands.opcode;
    let is_integer = opcode.family == Family::Scalar;
    if is_integer && !SCALAR_ARITHMETIC.iter().any(|start| opcode.operation.starts_with(start)) {
        return None;
    }
    let mut scalars = SmallVec::from_iter([operands.scalar_result(0)?]);
    scalars.extend(is_integer.then_some(RegisterRange::new(SCC, 1)));
    Some(Unmodelled {
        vectors: None,
        scalars,
        sources: sources(operands, 1, None),
        is_matrix: false,
    })
}

fn words(input: Input) -> u16 {
    match input {
        Input::Scalars(range) | Input::Vectors(range) => range.count,
        Input::Constant(_) => 1,
    }
}

#[inline(always)]
fn stir(hash: u32, value: u32) -> u32 {
    (hash.rotate_left(13) ^ value).wrapping_add(0x9e37_79b9).wrapping_mul(0x85eb_ca6b)
}

impl Unmodelled {
    /// Nothing says that it does not accumulate into its results.
    pub fn note_implicit(&self, implicit: &mut Implicit) {
        self.vectors.into_iter().for_each(|result| implicit.read(Input::Vectors(result)));
        for &result in &self.scalars {
            implicit.read(Input::Scalars(result));
            implicit.writes.extend(result.scalar_slots());
        }
    }

    #[inline(always)]
    pub fn execute(&self, pc: Pc, registers: &mut RegisterFile, stand_ins: StandIns) {
        match self.vectors {
            Some(sums) if self.is_matrix && stand_ins == StandIns::Dropped => {
                debug_assert!(self.scalars.is_empty());
                registers.forget_sums(sums);
            }
            _ => self.write_results(pc, registers, stand_ins),
        }
    }

    #[inline(never)]
    fn write_results(&self, pc: Pc, registers: &mut RegisterFile, stand_ins: StandIns) {
        let lanes =
            if self.is_matrix { Scalar64::known(registers.all_lanes()) } else { registers.exec() };
        match self.vectors {
            Some(result) if stand_ins == StandIns::Kept => vectorised(
                #[inline(always)]
                || self.write_stand_ins(pc, registers, result, lanes),
            ),
            Some(result) => registers.forget(result, Taint::UNMODELLED, lanes.possible()),
            None => {}
        }
        for &result in &self.scalars {
            registers.set_scalars(result, Scalar64::tainted(0, Taint::UNMODELLED.without_bits()));
        }
    }

    #[inline(always)]
    fn write_stand_ins(
        &self,
        pc: Pc,
        registers: &mut RegisterFile,
        result: RegisterRange,
        lanes: Scalar64,
    ) {
        let mut hashes: PerLane = [pc as u32; 64];
        let mut lacks_bits = false;
        for &(input, mask) in &self.sources {
            for word in 0..words(input) {
                for (hash, bits) in hashes.iter_mut().zip(registers.borrow(input, word, &mut None))
                {
                    *hash = stir(*hash, bits & mask);
                }
                lacks_bits |=
                    !registers.input_unknown(input, word).within(lanes.possible()).taint.has_bits();
            }
        }
        if self.is_matrix {
            let used = &hashes[..registers.all_lanes().count_ones() as usize];
            let all = used.iter().fold(0, |all, &hash| mix(all, hash.into())) as u32;
            hashes = std::array::from_fn(|lane| stir(all, lane as u32));
        }
        let unknown = UnknownHalves::new(
            registers.all_lanes(),
            if lacks_bits { Taint::UNMODELLED.without_bits() } else { Taint::UNMODELLED },
        );
        let mut vector = Vector { unknown, ..Vector::ZERO };
        for register in result.iter() {
            for (hash, bits) in hashes.iter_mut().zip(&mut vector.bits) {
                *hash = stir(*hash, 0);
                // The same shape as every other stand-in: small and finite in each floating-point
                // type.
                *bits = (*hash ^ *hash >> 15) & 0x83ff_83ff | 0x3c00_3c00;
            }
            registers.set_vector(register, &vector, lanes);
        }
    }
}
