//! `cvt` between integers and floats of every width, and `cvt.pack`.

use trace_device::float::{
    self, BF16, F16, F32, Format, Rounded, Rounding, decode_scale, encode_scale,
};

use super::Formula;
use super::float::Modes;
use super::types::{Type, low_bits};
use crate::syntax::Instruction;

pub(super) fn formula(
    instruction: &Instruction,
    types: &[Type],
    result_bits: u32,
) -> Option<Formula> {
    if instruction.has("ue8m0x2") {
        return scales(instruction, *types.first()?);
    }
    let &[to, from, ..] = types else { return None };
    if instruction.has("rs") || to.bits > 64 || from.bits > 64 {
        return None;
    }
    // A register that is wider than the type gets the extended value.
    let register = low_bits(result_bits);
    let source = from.widener();
    let target = to.widener();
    let modes = Modes::of(instruction);
    let (least, most) = to.range();
    Some(match (to.format(), from.format()) {
        (None, None) if instruction.has("pack") => {
            let operands = [from; 3];
            Formula::new(&operands[..types.len().min(3)], move |[a, b, c, _]| {
                let [a, b] =
                    [a, b].map(|bits| source.number(bits).clamp(least, most) as u64 & to.mask());
                ((c << to.bits | a) << to.bits | b) & low_bits(32)
            })
        }
        (None, None) if instruction.has("sat") => Formula::new(&[from], move |[a, ..]| {
            source.number(a).clamp(least, most) as u64 & register
        }),
        (None, None) => {
            Formula::new(&[from], move |[a, ..]| target.widen(source.widen(a)) & register)
        }
        (None, Some(format)) => {
            // The manual gives NaN the top bit alone where either type has 64 bits, and 0
            // otherwise.
            let for_nan =
                if from.bits == 64 || to.bits == 64 { target.widen(1 << (to.bits - 1)) } else { 0 };
            Formula::new(&[from], move |[a, ..]| {
                let whole = modes.rounding.to_whole(modes.read(format, a));
                register
                    & if whole.is_nan() {
                        for_nan
                    } else {
                        (whole as i128).clamp(least, most) as u64
                    }
            })
        }
        (Some(format), None) => Formula::new(&[from], move |[a, ..]| {
            modes.write(format, Rounded::integer(source.number(a)))
        }),
        (Some(to_format), Some(from_format)) => {
            between_floats(instruction, (to, to_format), (from, from_format))
        }
    })
}

/// Conversions between a pair of `ue8m0` and `other`.
fn scales(instruction: &Instruction, other: Type) -> Option<Formula> {
    let format = other.format().filter(|&format| *format == F32 || *format == BF16)?;
    let rounds_up = instruction.has("rp");
    let saturates = instruction.has("satfinite");
    let narrow =
        move |bits| u64::from(encode_scale(format.decode(bits) as f32, rounds_up, saturates));
    let widen = move |bits: u64| {
        format.encode(Rounded::exact(decode_scale(bits as u8)), Rounding::NearestEven)
    };
    Some(match (instruction.qualifiers.last() == Some(&"ue8m0x2"), other.packed) {
        (true, _) => {
            Formula::new(&[Type::unsigned(16)], move |[a, ..]| widen(a >> 8) << 16 | widen(a))
        }
        (false, 1) => Formula::new(&[other; 2], move |[a, b, ..]| narrow(a) << 8 | narrow(b)),
        (false, _) => Formula::new(&[other], move |[a, ..]| narrow(a >> 16) << 8 | narrow(a)),
    })
}

fn between_floats(
    instruction: &Instruction,
    (to, to_format): (Type, &'static Format),
    (from, from_format): (Type, &'static Format),
) -> Formula {
    let modes = Modes::of(instruction);
    let is_plain = matches!(instruction.qualifiers[..], ["rn", _, "f32"]);
    if is_plain && let Some(formula) = narrowing(to, to_format, from) {
        return formula;
    }
    let to_whole = instruction.one_of(&["rni", "rzi", "rmi", "rpi"]).is_some();
    // Here `.ftz` applies to `f32` alone.
    let for_format = |format: &Format| {
        let mut modes = modes;
        modes.flush &= *format == F32;
        modes
    };
    let reading = for_format(from_format);
    let writing = for_format(to_format);
    let convert = move |bits: u64| {
        let value = reading.read(from_format, bits);
        let value = if to_whole { modes.rounding.to_whole(value) } else { value };
        writing.write(to_format, Rounded::exact(value))
    };
    let to_bits = to_format.container;
    let from_bits = from_format.container;
    match (to.packed, from.packed) {
        (2, 1) => Formula::new(&[from; 2], move |[a, b, ..]| convert(a) << to_bits | convert(b)),
        (2, _) => {
            Formula::new(&[from], move |[a, ..]| convert(a >> from_bits) << to_bits | convert(a))
        }
        _ => Formula::new(&[from], move |[a, ..]| convert(a)),
    }
}

/// From `f32` to the nearest of 16 bits, as every kernel with such results ends. The general form
/// is its twin.
fn narrowing(to: Type, format: &Format, from: Type) -> Option<Formula> {
    let is_half = *format == F16;
    let convert = move |bits: u64| match f32::from_bits(bits as u32) {
        value if value.is_nan() => 0x7fff,
        value if is_half => u64::from(float::f32_to_f16(value)),
        value => u64::from(float::f32_to_bf16(value)),
    };
    (is_half || *format == BF16).then(|| match to.packed {
        1 => Formula::new(&[from], move |[a, ..]| convert(a)),
        _ => Formula::new(&[from; 2], move |[a, b, ..]| convert(a) << 16 | convert(b)),
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn narrowing_agrees_with_the_general_form(
            a: u32,
            b in prop::sample::select(vec![0x7f80_0000u32, 0xffc0_0001, 0x8000_0000, 0x477f_f000]),
        ) {
            for (name, format) in [("f16x2", &F16), ("bf16x2", &BF16)] {
                let [to, from] = [name, "f32"].map(|name| Type::parse(name).unwrap());
                let fast = narrowing(to, format, from).unwrap().function;
                let [high, low] = [a, b].map(|bits| {
                    format.encode(Rounded::exact(F32.decode(bits.into())), Rounding::NearestEven)
                });
                prop_assert_eq!(fast.one([a.into(), b.into(), 0, 0]), high << 16 | low);
            }
        }
    }
}
