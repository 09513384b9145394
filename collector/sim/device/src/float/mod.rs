//! Floating-point formats from 4 to 64 bits, and rounding into them from `f64`.

mod halves;
mod rounding;

pub use self::halves::{bf16_to_f32, f16_to_f32, f32_to_bf16, f32_to_f16, widen_bf16, widen_f16};
pub use self::rounding::{Rounded, Rounding};

/// A binary floating-point format: a sign, an exponent and a mantissa.
#[derive(Debug, PartialEq)]
pub struct Format {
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
    /// Numbers. The bias is one more than usual, and the one NaN takes the place of minus zero.
    NumbersWithOneZero,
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

/// IEEE 754 binary64.
pub static F64: Format = format("f64", 11, 52, 64, Top::InfinityAndNan);
/// IEEE 754 binary32.
pub static F32: Format = format("f32", 8, 23, 32, Top::InfinityAndNan);
/// IEEE 754 binary16.
pub static F16: Format = format("f16", 5, 10, 16, Top::InfinityAndNan);
/// The upper half of binary32.
pub static BF16: Format = format("bf16", 8, 7, 16, Top::InfinityAndNan);
static OTHERS: [Format; 8] = [
    Format { padding: 13, ..format("tf32", 8, 10, 32, Top::InfinityAndNan) },
    format("e5m2", 5, 2, 8, Top::InfinityAndNan),
    format("e4m3", 4, 3, 8, Top::OneNan),
    format("e5m2fnuz", 5, 2, 8, Top::NumbersWithOneZero),
    format("e4m3fnuz", 4, 3, 8, Top::NumbersWithOneZero),
    format("e3m2", 3, 2, 8, Top::Numbers),
    format("e2m3", 2, 3, 8, Top::Numbers),
    format("e2m1", 2, 1, 4, Top::Numbers),
];

/// The format with this name, such as `bf16` or `e4m3`.
pub fn named(name: &str) -> Option<&'static Format> {
    [&F32, &F64, &F16, &BF16].into_iter().chain(&OTHERS).find(|format| format.name == name)
}

/// The value of a scale in the format `ue8m0`, which is all exponent.
pub fn decode_scale(bits: u8) -> f64 {
    if bits == u8::MAX { f64::NAN } else { two_to(i32::from(bits) - 127) }
}

/// The scale in that format next to the size of `value`: above it if it `rounds_up`, else below.
/// Unless it `saturates`, what is too large is no number.
pub fn encode_scale(value: f32, rounds_up: bool, saturates: bool) -> u8 {
    let size = value.abs();
    let below = (size.to_bits() >> 23) as u8;
    let bits = below.saturating_add((rounds_up && f64::from(size) > decode_scale(below)).into());
    if saturates && !value.is_nan() { bits.min(u8::MAX - 1) } else { bits }
}

fn low_bits(count: u32) -> u64 {
    (1 << count) - 1
}

/// 2 to a power that a normal `f64` can hold.
fn two_to(power: i32) -> f64 {
    f64::from_bits(((power + 1023) as u64) << 52)
}

impl Format {
    /// The bytes of one number, if it is one of the four formats that arithmetic is done in.
    pub fn arithmetic_bytes(&self) -> Option<usize> {
        [&F16, &BF16, &F32, &F64].contains(&self).then_some(self.container as usize / 8)
    }

    /// The distance from 1 to the next number.
    pub fn epsilon(&self) -> f64 {
        1.0 / (1u64 << self.mantissa) as f64
    }

    fn bias(&self) -> i32 {
        (1 << (self.exponent - 1)) - i32::from(self.top != Top::NumbersWithOneZero)
    }

    fn magnitude_mask(&self) -> u64 {
        low_bits(self.exponent + self.mantissa)
    }

    fn largest_finite(&self) -> u64 {
        self.magnitude_mask()
            - match self.top {
                Top::InfinityAndNan => 1 << self.mantissa,
                Top::OneNan => 1,
                Top::Numbers | Top::NumbersWithOneZero => 0,
            }
    }

    /// The value of `bits`, which is exact.
    #[inline]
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
        match bits >> (self.exponent + self.mantissa) & 1 {
            0 => value,
            _ if magnitude == 0 && self.top == Top::NumbersWithOneZero => f64::NAN,
            _ => -value,
        }
    }

    /// [`decode`](Self::decode) for a format of less than 32 bits, as a function that has no branch
    /// and so vectorises. Bits above the container are ignored.
    #[inline(always)]
    pub(crate) fn narrow_decoder(&self) -> impl Fn(u64) -> f64 + Copy + use<> {
        let Self { exponent, mantissa, padding, .. } = *self;
        let magnitude_mask = self.magnitude_mask();
        let largest_finite = self.largest_finite() as i64;
        let infinity = if self.top == Top::InfinityAndNan { largest_finite + 1 } else { -1 };
        let lone_nan = if self.top == Top::NumbersWithOneZero { magnitude_mask + 1 } else { !0 };
        let least_normal = two_to(1 - self.bias());
        #[inline(always)]
        move |word| {
            let bits = word >> padding & (2 * magnitude_mask + 1);
            let magnitude = (bits & magnitude_mask) as i64;
            // With the exponent of the least normal number, a subnormal one is too large by that.
            let raised = ((magnitude as u64) << (52 - mantissa)) + least_normal.to_bits();
            let normal = f64::from_bits(raised - (1 << 52));
            let subnormal = f64::from_bits(raised) - least_normal;
            let size = if magnitude < 1 << mantissa { subnormal } else { normal };
            let size =
                if (magnitude > largest_finite) | (bits == lone_nan) { f64::NAN } else { size };
            let size = if magnitude == infinity { f64::INFINITY } else { size };
            f64::from_bits(size.to_bits() | bits >> (exponent + mantissa) << 63)
        }
    }

    /// Whether it is `other`. Each format exists once, so this is quicker than `==`.
    #[inline]
    pub fn is(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }

    /// Replaces a value that is subnormal in this format with zero.
    pub fn flush(&self, value: f64) -> f64 {
        if value.abs() < two_to(1 - self.bias()) { 0f64.copysign(value) } else { value }
    }

    /// Limits a value to the finite range.
    pub fn clamp_finite(&self, value: f64) -> f64 {
        let largest = self.decode(self.largest_finite() << self.padding);
        value.clamp(-largest, largest)
    }

    /// The bits of a number, rounded once. A NaN has all its magnitude bits set, if it can.
    pub fn encode(&self, Rounded { nearest, error }: Rounded, rounding: Rounding) -> u64 {
        let has_one_zero = self.top == Top::NumbersWithOneZero;
        if nearest.is_nan() {
            return (self.magnitude_mask() + u64::from(has_one_zero)) << self.padding;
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
        let is_negative = value.is_sign_negative() && !(has_one_zero && magnitude == 0);
        (u64::from(is_negative) << (self.exponent + self.mantissa) | magnitude) << self.padding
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

    fn nearest(format: &Format, number: Rounded) -> u64 {
        format.encode(number, Rounding::NearestEven)
    }

    proptest! {
        #![proptest_config(crate::seeded(4096))]

        #[test]
        fn rounding_to_nearest_agrees_with_the_fast_forms_and_the_host(bits: u32, low: u32) {
            let single = f32::from_bits(bits);
            prop_assume!(single.is_finite());
            let number = Rounded::exact(single.into());
            prop_assert_eq!(nearest(&F16, number), u64::from(f32_to_f16(single)));
            prop_assert_eq!(nearest(&BF16, number), u64::from(f32_to_bf16(single)));
            let double = f64::from_bits(f64::from(single).to_bits() | u64::from(low >> 3));
            let expected = (double as f32).to_bits();
            prop_assert_eq!(nearest(&F32, Rounded::exact(double)), u64::from(expected));
        }

        #[test]
        fn a_fused_multiply_add_rounds_once(a in -4f32..4.0, b in -4f32..4.0, scale in 0..60i32) {
            let c = a * 0.5f32.powi(scale);
            let fused = Rounded::fused_multiply_add(a.into(), b.into(), c.into());
            prop_assert_eq!(nearest(&F32, fused), u64::from(a.mul_add(b, c).to_bits()));
        }

        #[test]
        fn directed_rounding_brackets_the_value(value in -1e39f64..1e39, scale in 0..200i32) {
            let value = value * two_to(-scale);
            let round = |rounding| F32.decode(F32.encode(Rounded::exact(value), rounding)) as f32;
            let down = round(Rounding::Down);
            let up = round(Rounding::Up);
            prop_assert!(f64::from(down) <= value && value <= up.into() && up <= down.next_up());
            prop_assert_eq!(round(Rounding::Zero), if value < 0.0 { up } else { down });
        }
    }

    #[test]
    fn widening_agrees_with_the_fast_forms() {
        for bits in 0..=u16::MAX {
            let word = u32::from(bits) | 0xabcd_0000;
            let halves = [f16_to_f32(bits), widen_f16(word)].map(|fast| (&F16, fast));
            let brains = [bf16_to_f32(bits), widen_bf16(word)].map(|fast| (&BF16, fast));
            for (format, fast) in halves.into_iter().chain(brains) {
                let plain = format.decode(bits.into());
                let is_same = plain.to_bits() == f64::from(fast).to_bits();
                assert!(is_same || plain.is_nan() && fast.is_nan(), "{bits:#x}");
            }
        }
    }

    #[test]
    fn the_decoder_without_branches_agrees_on_every_narrow_value() {
        for format in OTHERS.iter().chain([&F16, &BF16]) {
            let count = 2u64 << (format.exponent + format.mantissa);
            for bits in (0..count).map(|bits| bits << format.padding) {
                let fast = format.narrow_decoder()(bits | u64::MAX << format.container);
                let plain = format.decode(bits);
                let agrees = plain.to_bits() == fast.to_bits() || plain.is_nan() && fast.is_nan();
                assert!(agrees, "{format:?} {bits:#x}");
            }
        }
    }

    #[test]
    fn every_narrow_value_survives_a_round_trip() {
        for format in OTHERS.iter().chain([&F16, &BF16]) {
            let count = 2u64 << (format.exponent + format.mantissa);
            for bits in (0..count).map(|bits| bits << format.padding) {
                let value = format.decode(bits);
                let again = format.encode(Rounded::exact(value), Rounding::Zero);
                assert!(value.is_nan() || again == bits, "{format:?} {bits}");
            }
        }
    }

    #[test]
    fn a_scale_is_a_power_of_two() {
        assert_eq!([0, 127, 130].map(decode_scale), [two_to(-127), 1.0, 8.0]);
        assert_eq!([false, true].map(|up| encode_scale(-5.0, up, false)), [129, 130]);
        assert_eq!([0.0, 4.0].map(|value| encode_scale(value, true, false)), [0, 129]);
        assert_eq!([false, true].map(|it| encode_scale(f32::MAX, true, it)), [255, 254]);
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
