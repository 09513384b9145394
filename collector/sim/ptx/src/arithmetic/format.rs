//! Floating-point formats from 4 to 64 bits, and rounding into them from `f64`.

use super::types::low_bits;
use crate::syntax::Instruction;

#[derive(Debug, PartialEq)]
pub(crate) struct Format {
    name: &'static str,
    exponent: u32,
    mantissa: u32,
    /// The bits that one value takes in a register.
    pub container: u32,
    /// Unused bits below the mantissa.
    padding: u32,
    top: Top,
}

/// What the greatest exponent holds.
#[derive(Debug, PartialEq)]
enum Top {
    InfinityAndNan,
    /// Numbers, but for a mantissa of all ones.
    OneNan,
    Numbers,
}

const fn format(
    name: &'static str,
    exponent: u32,
    mantissa: u32,
    container: u32,
    top: Top,
) -> Format {
    Format { name, exponent, mantissa, container, padding: 0, top }
}

pub(crate) static F32: Format = format("f32", 8, 23, 32, Top::InfinityAndNan);
pub(crate) static F64: Format = format("f64", 11, 52, 64, Top::InfinityAndNan);
static NARROW: [Format; 8] = [
    format("f16", 5, 10, 16, Top::InfinityAndNan),
    format("bf16", 8, 7, 16, Top::InfinityAndNan),
    Format { padding: 13, ..format("tf32", 8, 10, 32, Top::InfinityAndNan) },
    format("e5m2", 5, 2, 8, Top::InfinityAndNan),
    format("e4m3", 4, 3, 8, Top::OneNan),
    format("e3m2", 3, 2, 8, Top::Numbers),
    format("e2m3", 2, 3, 8, Top::Numbers),
    format("e2m1", 2, 1, 4, Top::Numbers),
];

pub(super) fn named(name: &str) -> Option<&'static Format> {
    [&F32, &F64].into_iter().chain(&NARROW).find(|format| format.name == name)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rounding {
    NearestEven,
    NearestAway,
    Zero,
    Down,
    Up,
}

impl Rounding {
    /// The instruction's mode, whether it rounds to a format or to a whole number.
    pub fn of(instruction: &Instruction) -> Self {
        match instruction.one_of(&["rna", "rz", "rm", "rp", "rzi", "rmi", "rpi"]) {
            Some("rna") => Self::NearestAway,
            Some("rz" | "rzi") => Self::Zero,
            Some("rm" | "rmi") => Self::Down,
            Some(_) => Self::Up,
            None => Self::NearestEven,
        }
    }

    #[inline]
    pub fn to_whole(self, value: f64) -> f64 {
        match self {
            Self::NearestEven => value.round_ties_even(),
            Self::NearestAway => value.round(),
            Self::Zero => value.trunc(),
            Self::Down => value.floor(),
            Self::Up => value.ceil(),
        }
    }
}

/// 2 to a power that a normal `f64` can hold.
fn two_to(power: i32) -> f64 {
    f64::from_bits(((power + 1023) as u64) << 52)
}

impl Format {
    fn bias(&self) -> i32 {
        (1 << (self.exponent - 1)) - 1
    }

    fn magnitude_mask(&self) -> u64 {
        low_bits(self.exponent + self.mantissa)
    }

    fn largest_finite(&self) -> u64 {
        self.magnitude_mask()
            - match self.top {
                Top::InfinityAndNan => 1 << self.mantissa,
                Top::OneNan => 1,
                Top::Numbers => 0,
            }
    }

    pub fn decode(&self, bits: u64) -> f64 {
        match self.mantissa {
            52 => return f64::from_bits(bits),
            23 => return f32::from_bits(bits as u32).into(),
            _ => {}
        }
        let bits = bits >> self.padding;
        let magnitude = bits & self.magnitude_mask();
        let exponent = (magnitude >> self.mantissa) as i32;
        let fraction = magnitude & low_bits(self.mantissa);
        let value = if magnitude <= self.largest_finite() {
            let significand = fraction | u64::from(exponent > 0) << self.mantissa;
            significand as f64 * two_to(exponent.max(1) - self.bias() - self.mantissa as i32)
        } else if fraction == 0 {
            f64::INFINITY
        } else {
            f64::NAN
        };
        if bits >> (self.exponent + self.mantissa) & 1 == 1 { -value } else { value }
    }

    /// Replaces a value that is subnormal in this format with zero, as `.ftz` does.
    pub fn flush(&self, value: f64) -> f64 {
        if value.abs() < two_to(1 - self.bias()) { 0f64.copysign(value) } else { value }
    }

    /// Limits a value to the finite range, as `.satfinite` does.
    pub fn clamp_finite(&self, value: f64) -> f64 {
        let largest = self.decode(self.largest_finite() << self.padding);
        value.clamp(-largest, largest)
    }

    /// Rounds the number `nearest + error`, of which `nearest` is the nearest `f64`. Only the sign
    /// of `error` matters.
    pub fn encode(&self, nearest: f64, error: f64, rounding: Rounding) -> u64 {
        if nearest.is_nan() {
            return self.magnitude_mask() << self.padding;
        }
        if self.mantissa == 52 {
            return round_double(nearest, error, rounding).to_bits();
        }
        let value = round_to_odd(nearest, error);
        let power =
            ((value.to_bits() >> 52 & 0x7ff) as i32 - 1023).clamp(1 - self.bias(), self.bias() + 2);
        let steps = rounding.to_whole(value * two_to(self.mantissa as i32 - power)).abs() as u64;
        // A significand that rounds up to the next power of two carries into the exponent.
        let mut magnitude =
            (((power + self.bias() - 1) as u64) << self.mantissa).saturating_add(steps);
        if magnitude > self.largest_finite() {
            let inwards = [Rounding::Zero, if value < 0.0 { Rounding::Up } else { Rounding::Down }];
            let stays_finite =
                self.top == Top::Numbers || value.is_finite() && inwards.contains(&rounding);
            magnitude = self.largest_finite() + u64::from(!stays_finite);
        }
        (u64::from(value.is_sign_negative()) << (self.exponent + self.mantissa) | magnitude)
            << self.padding
    }
}

fn round_double(nearest: f64, error: f64, rounding: Rounding) -> f64 {
    let towards_zero = |sign: f64| rounding == Rounding::Zero && nearest * sign > 0.0;
    if error < 0.0 && (rounding == Rounding::Down || towards_zero(1.0)) {
        nearest.next_down()
    } else if error > 0.0 && (rounding == Rounding::Up || towards_zero(-1.0)) {
        nearest.next_up()
    } else {
        nearest
    }
}

/// Keeps an inexact value off every tie of a narrower format, so that rounding twice does no harm.
fn round_to_odd(nearest: f64, error: f64) -> f64 {
    match nearest.to_bits() & 1 == 0 && nearest.is_finite() {
        true if error > 0.0 => nearest.next_up(),
        true if error < 0.0 => nearest.next_down(),
        _ => nearest,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), cases: 4096, ..ProptestConfig::default() })]

        #[test]
        fn rounding_to_nearest_agrees_with_other_implementations(bits: u32, low: u32) {
            let single = f32::from_bits(bits);
            prop_assume!(single.is_finite());
            let encode = |name, value| named(name).unwrap().encode(value, 0.0, Rounding::NearestEven);
            prop_assert_eq!(encode("f16", single.into()), u64::from(half::f16::from_f32(single).to_bits()));
            prop_assert_eq!(encode("bf16", single.into()), u64::from(half::bf16::from_f32(single).to_bits()));
            let double = f64::from_bits(f64::from(single).to_bits() | u64::from(low >> 3));
            prop_assert_eq!(encode("f32", double), u64::from((double as f32).to_bits()));
        }

        #[test]
        fn directed_rounding_brackets_the_value(value in -1e39f64..1e39, scale in 0..200i32) {
            let value = value * two_to(-scale);
            let round = |rounding| F32.decode(F32.encode(value, 0.0, rounding)) as f32;
            let down = round(Rounding::Down);
            let up = round(Rounding::Up);
            prop_assert!(f64::from(down) <= value && value <= up.into() && up <= down.next_up());
            prop_assert_eq!(round(Rounding::Zero), if value < 0.0 { up } else { down });
        }
    }

    #[test]
    fn every_narrow_value_survives_a_round_trip() {
        for format in &NARROW {
            for bits in
                (0..2u64 << (format.exponent + format.mantissa)).map(|bits| bits << format.padding)
            {
                let value = format.decode(bits);
                assert!(
                    value.is_nan() || format.encode(value, 0.0, Rounding::Zero) == bits,
                    "{format:?} {bits}"
                );
            }
        }
    }

    #[test]
    fn the_largest_values_are_those_of_the_standards() {
        for (name, largest) in
            [("e4m3", 448.0), ("e5m2", 57344.0), ("e2m1", 6.0), ("e2m3", 7.5), ("e3m2", 28.0)]
        {
            assert_eq!(named(name).unwrap().clamp_finite(f64::INFINITY), largest);
        }
    }
}
