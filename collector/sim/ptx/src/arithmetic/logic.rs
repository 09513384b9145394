//! Logic, shifts and bit fields.

use super::types::{Type, low_bits};
use super::{Formula, Shortcut};
use crate::syntax::Instruction;

const U32: Type = Type::U32;
const NOT_FOUND: u64 = 0xffff_ffff;

pub(super) fn formula(instruction: &Instruction, ty: Type) -> Option<Formula> {
    let mask = ty.mask();
    let widener = ty.widener();
    let bits = u64::from(ty.bits);
    let clamps = instruction.has("clamp");
    let amount = move |count: u64| if clamps { count.min(32) } else { count & 31 };
    Some(match instruction.opcode {
        _ if bits > 64 => return None,
        "and" => Formula::new(&[ty; 2], |[a, b, ..]| a & b).with(Shortcut::Absorbs(0)),
        "or" => Formula::new(&[ty; 2], |[a, b, ..]| a | b).with(Shortcut::Absorbs(mask)),
        "xor" => Formula::new(&[ty; 2], |[a, b, ..]| a ^ b),
        "not" => Formula::new(&[ty], move |[a, ..]| !a & mask),
        "cnot" => Formula::new(&[ty], |[a, ..]| (a == 0).into()),
        "lop3" => Formula::new(&[ty; 4], move |operands| look_up(operands) & mask),
        "shl" => Formula::new(
            &[ty, U32],
            move |[a, b, ..]| if b < bits { a << (b & 63) & mask } else { 0 },
        ),
        "shr" if ty.is_signed() => Formula::new(&[ty, U32], move |[a, b, ..]| {
            (widener.widen(a) as i64 >> b.min(63)) as u64 & mask
        }),
        "shr" => {
            Formula::new(&[ty, U32], move |[a, b, ..]| if b < bits { a >> (b & 63) } else { 0 })
        }
        "shf" if instruction.has("l") => {
            Formula::new(&[U32; 3], move |[a, b, c, _]| (b << 32 | a) << amount(c) >> 32)
        }
        "shf" => Formula::new(&[U32; 3], move |[a, b, c, _]| (b << 32 | a) >> amount(c) & mask),
        "popc" => Formula::new(&[ty], |[a, ..]| a.count_ones().into()),
        "clz" => Formula::new(&[ty], move |[a, ..]| {
            (u64::from(a.leading_zeros()) + bits).saturating_sub(64)
        }),
        "brev" => Formula::new(&[ty], move |[a, ..]| a.reverse_bits() >> (64 - bits)),
        "bfind" => {
            let as_shift = instruction.has("shiftamt");
            Formula::new(&[ty], move |[a, ..]| {
                let top = (if widener.number(a) < 0 { !a } else { a } & mask)
                    .checked_ilog2()
                    .map(u64::from);
                top.map_or(NOT_FOUND, |top| if as_shift { bits - 1 - top } else { top })
            })
        }
        "fns" => Formula::new(&[U32; 3], |[set, base, offset, _]| {
            nth_set_bit(set, base & 31, offset as i32)
        }),
        "bfe" => extract(ty),
        "bfi" => Formula::new(&[ty, ty, U32, U32], move |[a, b, start, length]| {
            let shifted = |value: u64| value.checked_shl(start as u32 & 0xff).unwrap_or(0);
            let field = shifted(low_bits(length as u32 & 0xff)) & mask;
            b & !field | shifted(a) & field
        }),
        "szext" => Formula::new(&[ty, U32], move |[a, b, ..]| match amount(b) as u32 {
            0 => 0,
            bits => Type { bits, ..ty }.widener().widen(a) & mask,
        }),
        "bmsk" => Formula::new(&[U32; 2], move |[a, b, ..]| {
            low_bits(amount(b) as u32) << amount(a) & mask
        }),
        "prmt" => permute(instruction),
        _ => return None,
    })
}

#[inline(always)]
fn look_up([a, b, c, table]: [u64; 4]) -> u64 {
    let literal = |value: u64, set: u32| if set != 0 { value } else { !value };
    let term = |row: u32| {
        (table >> row & 1).wrapping_neg()
            & literal(a, row & 4)
            & literal(b, row & 2)
            & literal(c, row & 1)
    };
    (0..8).fold(0, |result, row| result | term(row))
}

fn nth_set_bit(set: u64, base: u64, offset: i32) -> u64 {
    let is_set = |bit: &u64| set >> bit & 1 == 1;
    let skipped = offset.unsigned_abs().saturating_sub(1) as usize;
    let found = match offset {
        0 => Some(base).filter(is_set),
        1.. => (base..32).filter(is_set).nth(skipped),
        _ => (0..=base).rev().filter(is_set).nth(skipped),
    };
    found.unwrap_or(NOT_FOUND)
}

fn extract(ty: Type) -> Formula {
    let mask = ty.mask();
    let widener = ty.widener();
    let signed = ty.is_signed();
    Formula::new(&[ty, U32, U32], move |[a, start, length, _]| {
        let start = start & 0xff;
        let field = low_bits(length as u32 & 0xff);
        if !signed {
            return if start < 64 { a >> (start & 63) & field } else { 0 };
        }
        let sign = field ^ field >> 1;
        let value = (widener.widen(a) as i64 >> start.min(63)) as u64 & field;
        (value ^ sign).wrapping_sub(sign) & mask
    })
}

fn permute(instruction: &Instruction) -> Formula {
    // Each mode is four selectors of the general form, chosen by the low two bits of the third
    // operand.
    let modes: [u64; 4] = match instruction.one_of(&["f4e", "b4e", "rc8", "ecl", "ecr", "rc16"]) {
        Some("f4e") => [0x3210, 0x4321, 0x5432, 0x6543],
        Some("b4e") => [0x5670, 0x6701, 0x7012, 0x0123],
        Some("rc8") => [0x0000, 0x1111, 0x2222, 0x3333],
        Some("ecl") => [0x3210, 0x3211, 0x3222, 0x3333],
        Some("ecr") => [0x0000, 0x1110, 0x2210, 0x3210],
        Some(_) => [0x1010, 0x3232, 0x1010, 0x3232],
        None => {
            return Formula::new(&[U32; 3], |[a, b, selectors, _]| {
                pick_bytes(b << 32 | a, selectors)
            });
        }
    };
    Formula::new(&[U32; 3], move |[a, b, c, _]| pick_bytes(b << 32 | a, modes[c as usize & 3]))
}

#[inline(always)]
fn pick_bytes(bytes: u64, selectors: u64) -> u64 {
    (0..4).fold(0, |result, index| {
        let selector = selectors >> (4 * index);
        let byte = bytes >> (8 * (selector & 7)) & 0xff;
        result | (if selector & 8 == 0 { byte } else { (byte >> 7) * 0xff }) << (8 * index)
    })
}
