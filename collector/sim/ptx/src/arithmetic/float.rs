//! Floating-point arithmetic, scalar and packed.
//!
//! Results are exact in every rounding mode, but for the bits of a NaN and for directed `f64`
//! results at the ends of the range. An `.approx` instruction gives a correctly rounded result,
//! which is within its tolerance but need not be the hardware's.

use trace_device::float::{F32, F64, Format, Rounded, Rounding};

use super::Formula;
use super::types::{Type, each_element};
use crate::syntax::Instruction;

/// The qualifiers that change operands and results.
#[derive(Clone, Copy)]
pub(super) struct Modes {
    pub rounding: Rounding,
    pub flush: bool,
    saturate: bool,
    finite: bool,
    relu: bool,
}

impl Modes {
    pub fn of(instruction: &Instruction) -> Self {
        let has = |qualifier| instruction.has(qualifier);
        let rounding = match instruction.one_of(&["rna", "rz", "rm", "rp", "rzi", "rmi", "rpi"]) {
            Some("rna") => Rounding::NearestAway,
            Some("rz" | "rzi") => Rounding::Zero,
            Some("rm" | "rmi") => Rounding::Down,
            Some(_) => Rounding::Up,
            None => Rounding::NearestEven,
        };
        Self {
            rounding,
            flush: has("ftz"),
            saturate: has("sat"),
            finite: has("satfinite"),
            relu: has("relu"),
        }
    }

    pub fn read(self, format: &Format, bits: u64) -> f64 {
        let value = format.decode(bits);
        if self.flush { format.flush(value) } else { value }
    }

    pub fn write(self, format: &Format, result: Rounded) -> u64 {
        let mut value = if self.flush { format.flush(result.nearest) } else { result.nearest };
        if self.saturate {
            value = if value > 0.0 { value.min(1.0) } else { 0.0 };
        }
        if self.relu && value <= 0.0 {
            value = 0.0;
        }
        if self.finite {
            value = format.clamp_finite(value);
        }
        let error = if value == result.nearest { result.error } else { 0.0 };
        format.encode(Rounded { nearest: value, error }, self.rounding)
    }
}

type Operation = fn([f64; 3]) -> Rounded;

/// How many operands `opcode` has, and what it makes of them.
fn operation(opcode: &str, format: &Format) -> Option<(usize, Operation)> {
    Some(match opcode {
        "add" => (2, |[a, b, _]| Rounded::sum(a, b)),
        "sub" => (2, |[a, b, _]| Rounded::sum(a, -b)),
        "mul" => (2, |[a, b, _]| Rounded::product(a, b)),
        "fma" | "mad" if *format == F64 => (3, |[a, b, c]| Rounded::exact(a.mul_add(b, c))),
        "fma" | "mad" => (3, |[a, b, c]| Rounded::fused_multiply_add(a, b, c)),
        "div" => (2, |[a, b, _]| Rounded::quotient(a, b)),
        "rcp" => (1, |[a, ..]| Rounded::quotient(1.0, a)),
        "sqrt" => (1, |[a, ..]| Rounded::square_root(a)),
        "rsqrt" => (1, |[a, ..]| Rounded::exact(a.sqrt().recip())),
        "sin" => (1, |[a, ..]| Rounded::exact(a.sin())),
        "cos" => (1, |[a, ..]| Rounded::exact(a.cos())),
        "lg2" => (1, |[a, ..]| Rounded::exact(a.log2())),
        "ex2" => (1, |[a, ..]| Rounded::exact(a.exp2())),
        "tanh" => (1, |[a, ..]| Rounded::exact(a.tanh())),
        "abs" => (1, |[a, ..]| Rounded::exact(a.abs())),
        "neg" => (1, |[a, ..]| Rounded::exact(-a)),
        _ => return None,
    })
}

/// `narrow` differs from `ty` in the mixed forms, where it is the type of all operands but the
/// last.
pub(super) fn formula(instruction: &Instruction, ty: Type, narrow: Type) -> Option<Formula> {
    let format = ty.format()?;
    let narrow_format = narrow.format()?;
    let modes = Modes::of(instruction);
    let nearest = modes.rounding == Rounding::NearestEven;
    match instruction.opcode {
        "min" | "max" => return Some(extreme(instruction, ty, format)),
        "testp" => return classify(instruction, ty, format),
        "copysign" => {
            let sign = 1 << (ty.bits - 1);
            return Some(Formula::new(&[ty; 2], move |[a, b, ..]| a & sign | b & (sign - 1)));
        }
        "fma" | "mad" if *format == F64 && !nearest => return None,
        _ => {}
    }
    let is_plain = ty == narrow && *format == F32 && ty.packed == 1 && nearest && !modes.saturate;
    if let Some(formula) = single(instruction.opcode, ty, modes.flush).filter(|_| is_plain) {
        return Some(formula);
    }
    let (count, operation) = operation(instruction.opcode, format)?;
    // A sum that cancels is -0 when it is rounded down, as the negative of the mirrored sum is.
    let is_mirrored = modes.rounding == Rounding::Down
        && ["add", "sub", "fma", "mad"].contains(&instruction.opcode);
    let operation = move |[a, b, c]: [f64; 3]| {
        if !is_mirrored {
            return operation([a, b, c]);
        }
        -operation([-a, if count == 3 { b } else { -b }, -c])
    };
    let mut operands = vec![narrow; count - 1];
    operands.push(ty);
    Some(Formula::new(&operands, move |operands| {
        each_element(ty, operands, |bits| {
            let read = |index: usize| {
                modes.read(if index + 1 < count { narrow_format } else { format }, bits[index])
            };
            modes.write(format, operation([read(0), read(1), read(2)]))
        })
    }))
}

/// The common `f32` instructions, in a form that vectorises. The general form is their twin.
fn single(opcode: &str, ty: Type, flush: bool) -> Option<Formula> {
    fn lift(
        types: &[Type],
        flush: bool,
        f: impl Fn(f32, f32, f32) -> f32 + Copy + Send + Sync + 'static,
    ) -> Formula {
        let kept = if flush { 1 << 31 } else { u32::MAX };
        let flushed = move |bits: u32| if bits & 0x7f80_0000 == 0 { bits & kept } else { bits };
        Formula::new(types, move |[a, b, c, _]| {
            let read = |bits: u64| f32::from_bits(flushed(bits as u32));
            let result = f(read(a), read(b), read(c));
            u64::from(if result.is_nan() { 0x7fff_ffff } else { flushed(result.to_bits()) })
        })
    }
    Some(match opcode {
        "add" => lift(&[ty; 2], flush, |a, b, _| a + b),
        "sub" => lift(&[ty; 2], flush, |a, b, _| a - b),
        "mul" => lift(&[ty; 2], flush, |a, b, _| a * b),
        "div" => lift(&[ty; 2], flush, |a, b, _| a / b),
        "fma" | "mad" => lift(&[ty; 3], flush, f32::mul_add),
        _ => return None,
    })
}

fn extreme(instruction: &Instruction, ty: Type, format: &'static Format) -> Formula {
    let modes = Modes::of(instruction);
    let greatest = instruction.opcode == "max";
    let [keeps_nan, absolute, xor_sign] =
        ["NaN", "abs", "xorsign"].map(|name| instruction.has(name));
    let count = if instruction.operands.len() == 4 { 3 } else { 2 };
    let better = move |a: f64, b: f64| match (a.is_nan(), b.is_nan()) {
        (false, false) if a.total_cmp(&b).is_gt() == greatest => a,
        (false, false) => b,
        _ if keeps_nan => f64::NAN,
        _ => a.max(b),
    };
    Formula::new(&[ty; 3][..count], move |operands| {
        each_element(ty, operands, |bits| {
            let [a, b, c] = [0, 1, count - 1].map(|index| modes.read(format, bits[index]));
            let size = |value: f64| if absolute { value.abs() } else { value };
            let best = better(better(size(a), size(b)), size(c));
            let negate = xor_sign && a.is_sign_negative() != b.is_sign_negative();
            modes.write(format, Rounded::exact(if negate { -best } else { best }))
        })
    })
}

fn classify(instruction: &Instruction, ty: Type, format: &'static Format) -> Option<Formula> {
    let test: fn(f64, bool) -> bool = match *instruction.qualifiers.first()? {
        "finite" => |value, _| value.is_finite(),
        "infinite" => |value, _| value.is_infinite(),
        "number" => |value, _| !value.is_nan(),
        "notanumber" => |value, _| value.is_nan(),
        "normal" => |value, subnormal| value.is_finite() && !subnormal,
        "subnormal" => |_, subnormal| subnormal,
        _ => return None,
    };
    Some(Formula::new(&[ty], move |[bits, ..]| {
        let value = format.decode(bits);
        test(value, value != 0.0 && format.flush(value) == 0.0).into()
    }))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_fast_forms_agree_with_the_general_one(rows: [[u32; 32]; 3], flush: bool) {
            let rows = rows.map(|row| row.map(u64::from));
            let modes = Modes {
                rounding: Rounding::NearestEven,
                flush,
                saturate: false,
                finite: false,
                relu: false,
            };
            for opcode in ["add", "sub", "mul", "div", "fma"] {
                let fast = single(opcode, Type::parse("f32").unwrap(), flush).unwrap();
                let mut results = [0; 32];
                fast.function.all([&rows[0], &rows[1], &rows[2], &[0; 32]], &mut results);
                let (_, general) = operation(opcode, &F32).unwrap();
                for lane in 0..32 {
                    let exact = general(rows.map(|row| modes.read(&F32, row[lane])));
                    prop_assert_eq!(results[lane], modes.write(&F32, exact), "{}", opcode);
                }
            }
        }
    }
}
