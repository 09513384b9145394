//! The types that instructions name.

use trace_device::float::{self, Format};

use crate::syntax::Instruction;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Class {
    /// `.b` and `.u` types, and predicates.
    Unsigned,
    Signed,
    Float(&'static Format),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Type {
    pub class: Class,
    /// The width of the whole operand.
    pub bits: u32,
    /// How many elements are packed in it: 2 for `f16x2`.
    pub packed: u32,
}

impl Type {
    pub const PREDICATE: Self = Self::unsigned(1);
    pub const U32: Self = Self::unsigned(32);
    pub const U64: Self = Self::unsigned(64);

    pub const fn unsigned(bits: u32) -> Self {
        Self { class: Class::Unsigned, bits, packed: 1 }
    }

    pub fn parse(name: &str) -> Option<Self> {
        if name == "pred" {
            return Some(Self::PREDICATE);
        }
        let (element, packed) = name.strip_suffix("x2").map_or((name, 1), |element| (element, 2));
        if let Some(format) = float::named(element) {
            return Some(Self {
                class: Class::Float(format),
                bits: format.container * packed,
                packed,
            });
        }
        let class = match element.as_bytes().first()? {
            b'b' | b'u' => Class::Unsigned,
            b's' => Class::Signed,
            _ => return None,
        };
        let bits: u32 =
            element[1..].parse().ok().filter(|bits| [2, 4, 8, 16, 32, 64, 128].contains(bits))?;
        (packed == 1 || bits == 16).then_some(Self { class, bits: bits * packed, packed })
    }

    /// An instruction's types, in the order written.
    pub fn all(instruction: &Instruction) -> impl Iterator<Item = Self> {
        instruction.qualifiers.iter().filter_map(|qualifier| Self::parse(qualifier))
    }

    pub fn format(self) -> Option<&'static Format> {
        if let Class::Float(format) = self.class { Some(format) } else { None }
    }

    pub fn is_signed(self) -> bool {
        self.class == Class::Signed
    }

    /// One of the packed elements.
    pub fn element(self) -> Self {
        Self { bits: self.bits / self.packed, packed: 1, ..self }
    }

    #[inline(always)]
    pub fn mask(self) -> u64 {
        low_bits(self.bits)
    }

    pub fn widener(self) -> Widener {
        let sign = if self.is_signed() { 1 << (self.bits.min(64) - 1) } else { 0 };
        Widener { mask: self.mask(), sign }
    }

    /// The least and the greatest value of an integer type.
    pub fn range(self) -> (i128, i128) {
        let Widener { mask, sign } = self.widener();
        (-i128::from(sign), i128::from(mask - sign))
    }
}

/// A mask of the lowest `count` bits.
#[inline(always)]
pub(crate) fn low_bits(count: u32) -> u64 {
    1u64.checked_shl(count).map_or(u64::MAX, |bit| bit - 1)
}

/// Extends values of an integer type by their sign or by zeros. It has no branch, so it vectorises.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Widener {
    mask: u64,
    sign: u64,
}

impl Widener {
    #[inline(always)]
    pub fn widen(self, bits: u64) -> u64 {
        ((bits & self.mask) ^ self.sign).wrapping_sub(self.sign)
    }

    /// The number that the bits stand for.
    #[inline(always)]
    pub fn number(self, bits: u64) -> i128 {
        i128::from(self.rank(bits)) - i128::from(self.sign)
    }

    /// A key that sorts as the numbers do.
    #[inline(always)]
    pub fn rank(self, bits: u64) -> u64 {
        (bits & self.mask) ^ self.sign
    }
}

/// Applies `function` to each packed element of the operands.
#[inline(always)]
pub(crate) fn each_element(
    ty: Type,
    operands: [u64; 4],
    function: impl Fn([u64; 4]) -> u64,
) -> u64 {
    let bits = ty.bits / ty.packed;
    let element =
        |index: u32| function(operands.map(|operand| operand >> (index * bits) & low_bits(bits)));
    (0..ty.packed)
        .fold(0, |result, index| result | (element(index) & low_bits(bits)) << (index * bits))
}
