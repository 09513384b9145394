//! Integer arithmetic, with its packed, 24-bit, dot-product and carrying forms.

use super::Formula;
use super::types::{Type, each_element, low_bits};
use crate::syntax::Instruction;

/// `second` differs from `ty` only in the dot products.
pub(super) fn formula(instruction: &Instruction, ty: Type, second: Type) -> Option<Formula> {
    let mask = ty.mask();
    let widener = ty.widener();
    let number = move |bits| widener.number(bits);
    let (least, most) = ty.range();
    Some(match instruction.opcode {
        _ if ty.bits > 64 => return None,
        "add" | "min" | "max" if ty.packed > 1 || instruction.has("relu") => {
            packed(instruction, ty)
        }
        "add" | "sub" if instruction.has("sat") => {
            let sign = if instruction.opcode == "add" { 1 } else { -1 };
            Formula::new(&[ty; 2], move |[a, b, ..]| {
                (number(a) + sign * number(b)).clamp(least, most) as u64 & mask
            })
        }
        "add" => Formula::new(&[ty; 2], move |[a, b, ..]| a.wrapping_add(b) & mask),
        "sub" => Formula::new(&[ty; 2], move |[a, b, ..]| a.wrapping_sub(b) & mask),
        "mul" | "mad" | "mul24" | "mad24" => multiply(instruction, ty),
        "sad" => Formula::new(&[ty; 3], move |[a, b, c, _]| {
            (number(a).abs_diff(number(b)) as u64).wrapping_add(c) & mask
        }),
        // The manual leaves division by zero open; all ones is what devices are reported to give.
        "div" => Formula::new(&[ty; 2], move |[a, b, ..]| {
            number(a).checked_div(number(b)).unwrap_or(-1) as u64 & mask
        }),
        "rem" => Formula::new(&[ty; 2], move |[a, b, ..]| {
            number(a).checked_rem(number(b)).unwrap_or(-1) as u64 & mask
        }),
        "abs" => {
            Formula::new(&[ty], move |[a, ..]| (widener.widen(a) as i64).unsigned_abs() & mask)
        }
        "neg" => Formula::new(&[ty], move |[a, ..]| a.wrapping_neg() & mask),
        "min" => Formula::new(
            &[ty; 2],
            move |[a, b, ..]| if widener.rank(a) < widener.rank(b) { a } else { b },
        ),
        "max" => Formula::new(
            &[ty; 2],
            move |[a, b, ..]| if widener.rank(a) > widener.rank(b) { a } else { b },
        ),
        "dp4a" => dot_product(ty, second, 8, 0),
        "dp2a" => dot_product(ty, second, 16, if instruction.has("hi") { 16 } else { 0 }),
        _ => return None,
    })
}

fn packed(instruction: &Instruction, ty: Type) -> Formula {
    let operation: fn(i128, i128) -> i128 = match instruction.opcode {
        "add" => |a, b| a + b,
        "min" => i128::min,
        _ => i128::max,
    };
    let widener = ty.element().widener();
    let floor = if instruction.has("relu") { 0 } else { i128::MIN };
    Formula::new(&[ty; 2], move |operands| {
        each_element(ty, operands, |[a, b, ..]| {
            operation(widener.number(a), widener.number(b)).max(floor) as u64
        })
    })
}

fn multiply(instruction: &Instruction, ty: Type) -> Formula {
    let narrow = instruction.opcode.ends_with("24");
    let factor = if narrow { Type { bits: 24, ..ty } } else { ty }.widener();
    let result =
        if instruction.has("wide") { Type { bits: (2 * ty.bits).min(64), ..ty } } else { ty };
    let mask = result.mask();
    let types = [ty, ty, result];
    let operands = &types[..if instruction.opcode.starts_with("mad") { 3 } else { 2 }];
    if !instruction.has("hi") {
        return Formula::new(operands, move |[a, b, c, _]| {
            factor.widen(a).wrapping_mul(factor.widen(b)).wrapping_add(c) & mask
        });
    }
    let shift = if narrow { 16 } else { ty.bits };
    let addend = ty.widener();
    let (least, most) = if instruction.has("sat") { ty.range() } else { (i128::MIN, i128::MAX) };
    Formula::new(operands, move |[a, b, c, _]| {
        let high = factor.number(a).wrapping_mul(factor.number(b)) >> shift;
        (high + addend.number(c)).clamp(least, most) as u64 & mask
    })
}

/// Multiplies the `bits`-wide parts of the first operand with the second's bytes from bit `first`.
fn dot_product(a_type: Type, b_type: Type, bits: u32, first: u32) -> Formula {
    let part = Type { bits, ..a_type }.widener();
    let byte = Type { bits: 8, ..b_type }.widener();
    Formula::new(&[Type::U32; 3], move |[a, b, c, _]| {
        let term = |index: u32| {
            part.widen(a >> (index * bits)).wrapping_mul(byte.widen(b >> (first + index * 8)))
        };
        (0..32 / bits).map(term).fold(c, u64::wrapping_add) & low_bits(32)
    })
}

/// The result and the carry of an extended-precision instruction. The fourth operand is the carry
/// in.
pub(crate) fn with_carry(instruction: &Instruction) -> Option<[Formula; 2]> {
    let ty = Type::all(instruction).next().filter(|ty| ty.bits <= 64)?;
    let mask = ty.mask();
    let widener = ty.widener();
    let multiplies = instruction.opcode.starts_with("mad");
    let subtracts = instruction.opcode.starts_with("sub");
    let shift = if instruction.has("hi") { ty.bits } else { 0 };
    let whole = move |[a, b, c, carry]: [u64; 4]| {
        let product = (widener.number(a).wrapping_mul(widener.number(b)) >> shift) as u64 & mask;
        let (a, b) = if multiplies { (product, c) } else { (a, b) };
        let rest = i128::from(b) + i128::from(carry);
        i128::from(a) + if subtracts { -rest } else { rest }
    };
    let operands = &[ty; 3][..if multiplies { 3 } else { 2 }];
    Some([
        Formula::new(operands, move |operands| whole(operands) as u64 & mask),
        Formula::new(operands, move |operands| (whole(operands) >> ty.bits) as u64 & 1),
    ])
}
