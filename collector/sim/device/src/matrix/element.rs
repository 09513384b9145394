//! From the bits of a matrix's elements to their values, and back.

use crate::float::{F16, F32, F64, Format, Rounded, Rounding, widen_f16};
use crate::vectorised;

/// How a matrix stores one number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Element {
    /// In this format.
    Float(&'static Format),
    /// In two's complement, in so many bits.
    Signed(u32),
    /// In so many bits.
    Unsigned(u32),
}

impl Element {
    /// The bits that it takes in a register.
    #[inline]
    pub fn bits(self) -> u32 {
        match self {
            Self::Float(format) => format.container,
            Self::Signed(bits) | Self::Unsigned(bits) => bits,
        }
    }

    /// The value of the low bits of `word`.
    #[inline]
    pub fn decode(self, word: u64) -> f64 {
        let unused = u64::BITS - self.bits();
        match self {
            Self::Float(format) => format.decode(word << unused >> unused),
            Self::Signed(_) => ((word << unused) as i64 >> unused) as f64,
            Self::Unsigned(_) => (word << unused >> unused) as f64,
        }
    }

    /// The bits of a result. Unless it `saturates`, an integer wraps and a float becomes infinite.
    #[inline]
    pub fn encode(self, value: f64, saturates: bool) -> u64 {
        match self {
            Self::Float(format) if format.container == 32 && !saturates && !value.is_nan() => {
                (value as f32).to_bits().into()
            }
            Self::Float(format) => {
                let value = if saturates { format.clamp_finite(value) } else { value };
                format.encode(Rounded::exact(value), Rounding::NearestEven)
            }
            Self::Signed(bits) | Self::Unsigned(bits) => {
                let limit = (1u64 << (bits - 1)) as f64;
                let value = if saturates { value.clamp(-limit, limit - 1.0) } else { value };
                value as i64 as u64 & u64::MAX >> (u64::BITS - bits)
            }
        }
    }

    /// [`decode`](Self::decode) for many words at once.
    #[inline]
    pub(super) fn decode_all(self, words: impl Iterator<Item = u64>, values: &mut [f64]) {
        vectorised(
            #[inline(always)]
            || match self {
                Self::Float(format) if format.is(&F32) => {
                    convert(words, values, |word| f32::from_bits(word as u32).into());
                }
                Self::Float(format) if format.is(&F64) => {
                    convert(words, values, f64::from_bits);
                }
                Self::Float(format) if format.is(&F16) => {
                    convert(words, values, |word| widen_f16(word as u32).into());
                }
                Self::Float(format) => convert(words, values, format.narrow_decoder()),
                Self::Signed(_) | Self::Unsigned(_) => convert(words, values, |it| self.decode(it)),
            },
        );
    }

    /// [`encode`](Self::encode) for many values at once.
    pub(super) fn encode_all(self, values: &[f64], saturates: bool, words: &mut [u64]) {
        let values = values.iter().copied();
        match self {
            Self::Float(format) if format.is(&F32) && !saturates => vectorised(
                #[inline(always)]
                || {
                    convert(values, words, single_bits);
                },
            ),
            _ => convert(values, words, |value| self.encode(value, saturates)),
        }
    }
}

/// What [`Element::encode`] gives for an `f32` that does not saturate.
#[inline(always)]
pub fn single_bits(value: f64) -> u64 {
    if value.is_nan() { 0x7fff_ffff } else { (value as f32).to_bits().into() }
}

#[inline(always)]
fn convert<A, B>(from: impl Iterator<Item = A>, to: &mut [B], function: impl Fn(A) -> B) {
    for (to, from) in to.iter_mut().zip(from) {
        *to = function(from);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::float::named;

    proptest! {
        #![proptest_config(crate::seeded(64))]

        #[test]
        fn many_at_once_are_converted_as_each_is(words: [u64; 21], saturates: bool) {
            let floats = ["f64", "f32", "tf32", "f16", "bf16", "e4m3", "e5m2fnuz", "e3m2", "e2m1"];
            let floats = floats.map(|name| Element::Float(named(name).unwrap()));
            let words = [&words[..], &[0x7fc0_0001, 0xff80_0000, 0x8000_0000, 1]].concat();
            for element in floats.into_iter().chain([Element::Signed(32), Element::Unsigned(4)]) {
                let mut values = [0.0; 25];
                element.decode_all(words.iter().copied(), &mut values);
                let mut encoded = [0; 25];
                element.encode_all(&values, saturates, &mut encoded);
                for ((&word, fast), encoded) in words.iter().zip(values).zip(encoded) {
                    let plain = element.decode(word);
                    let are_nan = fast.is_nan() && plain.is_nan();
                    prop_assert!(fast.to_bits() == plain.to_bits() || are_nan);
                    prop_assert_eq!(encoded, element.encode(plain, saturates));
                }
            }
        }
    }

    #[test]
    fn integers_wrap_unless_they_saturate() {
        let large = 2f64.powi(31) + 5.0;
        assert_eq!(Element::Signed(32).encode(large, false), 0x8000_0005);
        assert_eq!(Element::Signed(32).encode(large, true), 0x7fff_ffff);
        assert_eq!(Element::Signed(4).decode(0x1e), -2.0);
        assert_eq!(Element::Float(&F16).encode(1e6, true), 0x7bff);
        assert_eq!(Element::Float(&F32).encode(1.5, false), 0x3fc0_0000);
    }
}
