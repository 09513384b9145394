//! Maps the many spellings of vector arithmetic onto rules, sources and destinations.

use smallvec::SmallVec;
use trace_device::mix;

use super::alu::Alu;
use super::destination::{Destination, UnusedBits};
use super::dpp::Shuffle;
use super::rule::Rule;
use super::source::{Field, Source};
use super::{float, integer, narrow};
use crate::arch::opcodes::Trait;
use crate::arch::registers::{Input, RegisterRange, VCC};
use crate::isa::operands::{Class, Operands, Type};

const HALF: Type = Type { class: Class::Float, bits: 16 };
const SINGLE: Type = Type { class: Class::Float, bits: 32 };

/// The operations of one instruction.
pub enum Issued {
    Single(Box<Alu>),
    Pair(Box<[Alu; 2]>),
}

/// The rule for `name`. One on 16-bit values is that for 32, with its sources widened.
fn find(name: &str, operands: &Operands) -> Option<Rule> {
    let is_integer = operands.opcode.result.class != Class::Float;
    if is_integer && operands.has_modifier(|modifier| modifier == "clamp") {
        return integer::saturating(name);
    }
    let widened = match name {
        "cvt_f16_f32" | "cvt_f32_f16" | "cvt_i32_i16" | "cvt_u32_u16" => "mov_b32".into(),
        "mad_u16" | "mad_legacy_u16" | "mad_u32_u16" => "mad_u32_u24".into(),
        "mad_i16" | "mad_legacy_i16" | "mad_i32_i16" => "mad_i32_i24".into(),
        "ldexp_f16" => return None,
        _ if name.starts_with("cvt_f32_ubyte") => "cvt_f32_u32".into(),
        _ if operands.opcode.is(Trait::Dot) || name.contains("pk") || name.contains("sad") => {
            name.into()
        }
        _ => name.replace("16", "32"),
    };
    [name, &widened].into_iter().find_map(|name| integer::find(name).or_else(|| float::find(name)))
}

pub fn decode(name: &str, operands: &mut Operands) -> Option<Issued> {
    let single = |alu| Issued::Single(Box::new(alu));
    let pair = |halves| Issued::Pair(Box::new(halves));
    match name.strip_prefix("pk_") {
        Some(name) => packed(name, operands).map(pair),
        None if name == "mov_b64" => move_wide(operands).map(pair),
        None if name.starts_with("swap_b") => swap(operands).map(pair),
        None if name.starts_with("dot2") => narrow::decode_dot(name, operands).map(single),
        None if ["fp8", "bf8", "fp4"].iter().any(|it| name.contains(it)) => {
            narrow::decode_conversion(name, operands)
        }
        None if name.contains("_mix") => mixed(name, operands).map(single),
        None => decode_single(name.strip_prefix("s_").unwrap_or(name), operands).map(single),
    }
}

/// The scalar floating-point instructions of gfx11.5 and gfx12 compute what the vector ones do.
pub fn decode_scalar_float(name: &str, operands: &mut Operands) -> Option<Alu> {
    let mut alu = decode_single(&name.replace("_hi_", "_"), operands)?;
    if name.contains("_hi_") {
        alu.sources.first_mut()?.field = Field::half(1);
    }
    Some(alu)
}

/// An operation with one result.
pub fn decode_single(name: &str, operands: &mut Operands) -> Option<Alu> {
    let rule = find(name, operands)?;
    let clamp = operands.take_flag("clamp");
    let (mut result_type, source_type) = (operands.opcode.result, operands.opcode.source);
    result_type = if operands.opcode.is(Trait::Packed) { Type::WORD } else { result_type };
    let select = if source_type.bits == 16 || result_type.bits == 16 {
        operands.take_bits("op_sel").unwrap_or(0)
    } else {
        0
    };
    let count = operands.count().checked_sub(1).filter(|&count| count <= 3)?;
    let mut sources = SmallVec::new();
    for position in 0..count {
        sources.push(match (name, position) {
            ("cndmask_b32" | "cndmask_b16", 2) => {
                Source::lane_bit(operands.uniform(3, Type::DOUBLE_WORD)?)
            }
            ("mad_u32_u16" | "mad_i32_i16", 2) => Source::decode(operands, 3, 2, Type::WORD, 0)?,
            _ => Source::decode(
                operands,
                position + 1,
                position,
                source_type,
                select >> position & 1,
            )?,
        });
    }
    let mut destination = destination(operands, result_type, select >> count & 1)?;
    destination.clamp = clamp && result_type.class == Class::Float;
    let mut alu = Alu::new(rule, sources, destination);
    alu.shuffle = Shuffle::decode(operands);
    add_implicit_operands(&mut alu, name, operands, source_type)?;
    Some(alu)
}

fn add_implicit_operands(
    alu: &mut Alu,
    name: &str,
    operands: &mut Operands,
    kind: Type,
) -> Option<()> {
    let stem = name.split('_').next()?;
    let two_sources = alu.sources.len() == 2;
    match stem {
        "fmac" | "mac" | "dot4c" if two_sources => {
            alu.sources.push(Source::decode(operands, 0, 2, kind, 0)?)
        }
        "cndmask" if two_sources => {
            let vcc = RegisterRange::new(VCC, operands.target.lanes as u16 / 32);
            alu.sources.push(Source::lane_bit(Input::Scalars(vcc)));
        }
        "mbcnt" if two_sources => alu.sources.push(Source::lane_number()),
        "bitop3" => {
            alu.table = operands.take_number("bitop3").unwrap_or(0) as u32;
            // The form with two sources takes 0 for the third.
            alu.sources.resize(3, Source::plain(Input::Constant(0)));
        }
        "lshlrev" | "lshrrev" | "ashrrev" if kind.bits == 16 => {
            alu.sources.first_mut()?.field.bits = 4
        }
        "movrels" => alu.indexed = 1,
        "movreld" => alu.indexed = 8,
        "movrelsd" => alu.indexed = 9,
        _ => {
            if let Some(byte) = name.strip_prefix("cvt_f32_ubyte") {
                let source = alu
                    .sources
                    .first_mut()
                    .filter(|source| source.field.shift == 0 || byte == "0")?;
                source.field = Field {
                    shift: source.field.shift + Field::named(&format!("BYTE_{byte}"))?.shift,
                    bits: 8,
                };
            }
        }
    }
    Some(())
}

/// Half of a dual instruction that is not modelled.
pub fn decode_unmodelled(operands: &mut Operands) -> Option<Alu> {
    let source = |index| operands.input(index, Type::WORD).map(Source::plain);
    let sources = (1..operands.count().min(4)).map(source).collect::<Option<_>>()?;
    let mut alu = Alu::new(integer::unmodelled(), sources, destination(operands, Type::WORD, 0)?);
    alu.table =
        operands.opcode.mnemonic.bytes().fold(0, |hash, byte| mix(hash, byte.into())) as u32;
    Some(alu)
}

fn destination(operands: &mut Operands, kind: Type, op_sel: u8) -> Option<Destination> {
    let vector = operands.vector_result(0);
    let registers =
        vector.or_else(|| operands.scalar_result(0)).filter(|registers| registers.count == 1)?;
    let mut destination = Destination::whole(if vector.is_some() {
        Input::Vectors(registers)
    } else {
        Input::Scalars(registers)
    });
    destination.to_half = kind == HALF;
    if let Some(selector) = operands.take("dst_sel") {
        destination.field = Field::named(selector)?;
        if destination.field == Field::WHOLE && kind.bits == 16 {
            destination.field = Field::half(0);
        }
        destination.unused = match operands.take("dst_unused") {
            Some("UNUSED_PAD") => UnusedBits::Zero,
            Some("UNUSED_SEXT") => UnusedBits::Sign,
            _ => UnusedBits::Kept,
        };
    } else if kind.bits == 16 {
        // gfx9 clears the other half, except in the three-operand forms that it added.
        let stem = operands.opcode.mnemonic.split('_').nth(1).unwrap_or_default();
        let newer = stem.ends_with('3')
            || matches!(stem, "fma" | "mad" | "div")
                && !operands.opcode.mnemonic.contains("legacy");
        let signed_sum = matches!(stem, "add" | "sub") && kind.class == Class::Signed;
        let keeps = operands.target.generation > 9 || newer || signed_sum;
        let half = operands.operand(0)?.half.unwrap_or(op_sel);
        destination.field = Field::half(half);
        destination.unused =
            if keeps && vector.is_some() { UnusedBits::Kept } else { UnusedBits::Zero };
        if destination.unused == UnusedBits::Kept {
            operands.narrow(0, half);
        }
    }
    Some(destination)
}

/// Register `word` of `input`. A single register stands for both.
fn word_of(input: Input, word: u16) -> Input {
    let pick = |registers: RegisterRange| {
        RegisterRange::new(registers.first + word.min(registers.count - 1), 1)
    };
    match input {
        Input::Scalars(registers) => Input::Scalars(pick(registers)),
        Input::Vectors(registers) => Input::Vectors(pick(registers)),
        Input::Constant(value) => Input::Constant(value >> (32 * word) & 0xffff_ffff),
    }
}

/// `v_pk_*`: one operation on the low parts, and one on the high parts.
fn packed(name: &str, operands: &mut Operands) -> Option<[Alu; 2]> {
    let kind = operands.opcode.source;
    let rule = find(name, operands)
        .filter(|_| matches!(kind.bits, 16 | 32) && kind.class != Class::BrainFloat)?;
    let clamp = operands.take_flag("clamp");
    let selects =
        [operands.take_bits("op_sel").unwrap_or(0), operands.take_bits("op_sel_hi").unwrap_or(7)];
    let negations =
        [operands.take_bits("neg_lo").unwrap_or(0), operands.take_bits("neg_hi").unwrap_or(0)];
    let result =
        operands.vector_result(0).filter(|result| result.count * 16 == u16::from(kind.bits))?;
    let count = operands
        .count()
        .checked_sub(1)
        .filter(|count| (2..=3).contains(count) && !name.contains("fmac"))?;
    let half = |part: u8| {
        let source = |position: usize| {
            let high = selects[usize::from(part)] >> position & 1;
            let mut source =
                Source::decode(&mut operands.clone(), position + 1, position, kind, high)?;
            source.input =
                if kind.bits == 32 { word_of(source.input, high.into()) } else { source.input };
            source.neg ^= negations[usize::from(part)] >> position & 1 == 1;
            Some(source)
        };
        let mut sources: SmallVec<[Source; 3]> = (0..count).map(source).collect::<Option<_>>()?;
        if name == "mov_b32" {
            // The low result comes from the first source and the high one from the second, both by
            // `op_sel`.
            let input = operands.input(usize::from(part) + 1, kind)?;
            sources = [Source::plain(word_of(input, (selects[0] >> part & 1).into()))]
                .into_iter()
                .collect();
        } else if name.contains("rev_") && kind.bits == 16 {
            sources[0].field.bits = 4;
        }
        let mut destination = Destination::whole(word_of(Input::Vectors(result), part.into()));
        if kind.bits == 16 {
            destination.field = Field::half(part);
            destination.unused = UnusedBits::Kept;
            destination.to_half = kind == HALF;
        }
        destination.clamp = clamp && kind.class == Class::Float;
        Some(Alu::new(rule, sources, destination))
    };
    Some([half(0)?, half(1)?])
}

/// `v_fma_mix*`: `op_sel_hi` says which sources are `f16`. The fused operation is one of `f32`, and
/// the `lo` and `hi` forms convert its result.
fn mixed(name: &str, operands: &mut Operands) -> Option<Alu> {
    let high = operands.take_bits("op_sel").unwrap_or(0);
    let halves = operands.take_bits("op_sel_hi").unwrap_or(0);
    let source = |position: usize| {
        let kind = if halves >> position & 1 == 1 { HALF } else { SINGLE };
        Source::decode(operands, position + 1, position, kind, high >> position & 1)
    };
    let sources = (0..3).map(source).collect::<Option<_>>().filter(|_| !name.contains("bf16"))?;
    let mut destination = Destination::whole(Input::Vectors(
        operands.vector_result(0).filter(|result| result.count == 1)?,
    ));
    if !name.ends_with("f32") {
        destination.field = Field::half(name.contains("mixhi").into());
        destination.unused = UnusedBits::Kept;
        destination.to_half = true;
    }
    destination.clamp = operands.take_flag("clamp");
    Some(Alu::new(float::find("fma_f32")?, sources, destination))
}

fn copy(source: Source, destination: Destination) -> Option<Alu> {
    Some(Alu::new(integer::find("mov_b32")?, [source].into_iter().collect(), destination))
}

fn move_wide(operands: &mut Operands) -> Option<[Alu; 2]> {
    let result = Input::Vectors(operands.vector_result(0).filter(|result| result.count == 2)?);
    let input = operands.input(1, Type::DOUBLE_WORD)?;
    let shuffle = Shuffle::decode(operands);
    let half = |word| {
        let alu =
            copy(Source::plain(word_of(input, word)), Destination::whole(word_of(result, word)))?;
        Some(Alu { shuffle: shuffle.clone(), ..alu })
    };
    Some([half(0)?, half(1)?])
}

fn swap(operands: &mut Operands) -> Option<[Alu; 2]> {
    let mut half = |to: usize| {
        let mut destination = Destination::whole(Input::Vectors(
            operands.vector_result(to).filter(|r| r.count == 1)?,
        ));
        destination.field = operands.operand(to)?.half.map_or(Field::WHOLE, Field::half);
        destination.unused = UnusedBits::Kept;
        copy(Source::decode(operands, 1 - to, 0, operands.opcode.source, 0)?, destination)
    };
    Some([half(0)?, half(1)?])
}
