//! Matrix instructions, and any arithmetic that is not modelled. Their results are unknown.
//!
//! The stand-in is a hash of the sources, so waves that repeat one computation still store equal
//! values.

use smallvec::SmallVec;
use trace_sim::{Taint, mix, vectorised};

use super::operands::Type;
use super::{Decoded, Input, Op, Operands};
use crate::machine::registers::{Bits, Doubt, Registers, Row, SCC};
use crate::machine::{Mask, Wave, Workgroup};

pub struct Opaque {
    vectors: Option<Registers>,
    scalars: SmallVec<[Registers; 2]>,
    /// Each source, with the bits of it that count.
    sources: Box<[(Input, u32)]>,
    /// Every lane's result depends on all lanes, and is written whatever `exec` is.
    matrix: bool,
}

fn sources(operands: &Operands, first: usize, narrow: bool) -> Box<[(Input, u32)]> {
    let source = |index| {
        let half = operands.argument(index)?.half.or(narrow.then_some(0));
        Some((
            operands.input(index, Type::WORD)?,
            half.map_or(u32::MAX, |half| 0xffff << (16 * half)),
        ))
    };
    (first..operands.count()).filter_map(source).collect()
}

pub fn decode_vector(name: &str, operands: &mut Operands) -> Decoded {
    if ["cmpx", "swap", "movrel", "interp"].iter().any(|word| name.contains(word)) {
        return None;
    }
    let matrix = ["mfma", "smfmac", "wmma", "swmmac"].iter().any(|stem| name.starts_with(stem));
    let vectors = operands.vector_result(0);
    let mut scalars = SmallVec::new();
    if vectors.is_none() {
        scalars.push(operands.scalar_result(0)?);
    } else if name.contains("_co_")
        || name.starts_with("div_scale")
        || name.starts_with("mad") && operands.count() == 5
    {
        scalars.push(operands.scalar_result(1)?);
    }
    let narrow = Type::of(name).1.bits == 16
        && !matrix
        && !name.contains("pk")
        && !name.contains("dot")
        && !operands.text.contains("sel");
    let opaque = Opaque {
        sources: sources(operands, usize::from(vectors.is_some()) + scalars.len(), narrow),
        vectors,
        scalars,
        matrix,
    };
    Some(if matrix { Op::Matrix(opaque) } else { Op::Opaque(opaque) })
}

pub fn decode_scalar(name: &str, operands: &mut Operands) -> Decoded {
    const UNSAFE: [&str; 12] = [
        "exec", "pc", "branch", "call", "store", "atomic", "movrel", "set", "cmp", "rfe", "alloc",
        "loop",
    ];
    if UNSAFE.iter().any(|word| name.contains(word)) || operands.count() < 2 {
        return None;
    }
    let mut scalars = SmallVec::from_iter([operands.scalar_result(0)?]);
    scalars.extend(
        (!name.starts_with("get") && !name.starts_with("sendmsg"))
            .then_some(Registers::new(SCC, 1)),
    );
    Some(Op::Opaque(Opaque {
        vectors: None,
        scalars,
        sources: sources(operands, 1, false),
        matrix: false,
    }))
}

fn words(input: Input) -> u16 {
    match input {
        Input::Scalars(registers) | Input::Vectors(registers) => registers.count,
        Input::Constant(_) => 1,
    }
}

#[inline(always)]
fn stir(hash: u32, value: u32) -> u32 {
    (hash.rotate_left(13) ^ value).wrapping_add(0x9e37_79b9).wrapping_mul(0x85eb_ca6b)
}

impl Opaque {
    #[inline]
    pub fn execute(&self, group: &Workgroup, wave: &mut Wave) {
        let lanes = if self.matrix { Mask::known(wave.all_lanes) } else { wave.exec() };
        match self.vectors {
            Some(result) if group.stand_ins => vectorised(
                #[inline(always)]
                || self.write_stand_ins(wave, result, lanes),
            ),
            Some(result) => wave.forget(result, Taint::UNMODELLED, lanes.possible()),
            None => {}
        }
        for &result in &self.scalars {
            wave.set_scalars(result, Mask::tainted(0, Taint::UNMODELLED.without_bits()));
        }
    }

    #[inline(always)]
    fn write_stand_ins(&self, wave: &mut Wave, result: Registers, lanes: Mask) {
        let (mut hashes, mut lacks_bits): (Bits, _) = ([wave.here() as u32; 64], false);
        for &(input, mask) in &self.sources {
            for word in 0..words(input) {
                for (hash, bits) in hashes.iter_mut().zip(wave.borrow(input, word, &mut None)) {
                    *hash = stir(*hash, bits & mask);
                }
                lacks_bits |=
                    !wave.input_doubt(input, word).within(lanes.possible()).taint.has_bits();
            }
        }
        if self.matrix {
            let used = &hashes[..wave.all_lanes.count_ones() as usize];
            let all = used.iter().fold(0, |all, &hash| mix(all, hash.into())) as u32;
            hashes = std::array::from_fn(|lane| stir(all, lane as u32));
        }
        let doubt = Doubt::new(
            wave.all_lanes,
            if lacks_bits { Taint::UNMODELLED.without_bits() } else { Taint::UNMODELLED },
        );
        let mut row = Row { doubt, ..Row::ZERO };
        for register in result.iter() {
            for (hash, bits) in hashes.iter_mut().zip(&mut row.bits) {
                *hash = stir(*hash, 0);
                // The same shape as every other stand-in: small and finite in each floating-point
                // type.
                *bits = (*hash ^ *hash >> 15) & 0x83ff_83ff | 0x3c00_3c00;
            }
            wave.set_vector(register, &row, lanes);
        }
    }
}
