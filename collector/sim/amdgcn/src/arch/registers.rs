//! The numbers of registers, and sets of them.

use std::ops::Range;

use trace_device::ones;

use super::target::Target;

pub const VCC: u16 = 106;
pub const TTMP: u16 = 108;
pub const M0: u16 = 124;
/// No operand names it. It holds what `IB_STS2` says of the wave's cluster.
pub const CLUSTER_STATE: u16 = 125;
pub const EXEC: u16 = 126;
pub const FLAT_SCRATCH: u16 = 128;
pub const SCC: u16 = 132;
/// Reads as 0, and drops writes.
pub const NULL: u16 = 133;
/// Scalar registers, with room for the widest operand to start at any of them.
pub const SCALARS: usize = 192;
/// The vector register that `a0` is kept as. No target has both these and high registers.
pub const ACCUMULATORS: u16 = 256;
pub const VECTORS: usize = 1024;
/// Each register has a slot: the vectors first, then the scalars.
pub const SLOTS: usize = VECTORS + SCALARS;

/// Consecutive registers of one file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RegisterRange {
    pub first: u16,
    pub count: u16,
}

impl RegisterRange {
    pub const fn new(first: u16, count: u16) -> Self {
        Self { first, count }
    }

    pub fn iter(self) -> Range<u16> {
        self.first..self.first + self.count
    }

    pub fn vector_slots(self) -> Range<usize> {
        self.first.into()..usize::from(self.first + self.count)
    }

    pub fn scalar_slots(self) -> Range<usize> {
        VECTORS + usize::from(self.first)..VECTORS + usize::from(self.first + self.count)
    }
}

pub fn scalar_slot(register: u16) -> usize {
    VECTORS + usize::from(register)
}

pub fn slot_name(slot: usize, target: &Target) -> String {
    let Some(scalar) = slot.checked_sub(VECTORS) else {
        return match slot.checked_sub(ACCUMULATORS.into()).filter(|_| target.generation == 9) {
            Some(accumulator) => format!("a{accumulator}"),
            None => format!("v{slot}"),
        };
    };
    let pair = |name: &str| format!("{name}_{}", if scalar % 2 == 0 { "lo" } else { "hi" });
    match scalar as u16 {
        M0 => "m0".into(),
        SCC => "scc".into(),
        register if register & !1 == VCC => pair("vcc"),
        register if register & !1 == EXEC => pair("exec"),
        _ => format!("s{scalar}"),
    }
}

/// A set of slots.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RegisterSet(pub [u64; SLOTS / 64]);

/// A [`RegisterSet`] of which at most four words are not 0, as is that of nearly any instruction.
#[derive(Clone, Copy, Debug, Default)]
pub struct SmallSet {
    words: [u8; 4],
    bits: [u64; 4],
}

impl SmallSet {
    pub fn new(set: &RegisterSet) -> Option<Self> {
        let mut small = Self::default();
        for (index, (word, bits)) in (0..).zip(set.0).filter(|&(_, bits)| bits != 0).enumerate() {
            *small.words.get_mut(index)? = word;
            small.bits[index] = bits;
        }
        Some(small)
    }

    /// As [`RegisterSet::meets`].
    #[inline(always)]
    pub fn meets(&self, other: &RegisterSet) -> bool {
        let common = |index: usize| self.bits[index] & other.0[usize::from(self.words[index])];
        common(0) | common(1) | common(2) | common(3) != 0
    }
}

impl RegisterSet {
    /// Each word that `slots` reach, with their bits in it.
    #[inline(always)]
    pub fn words_of(mut slots: Range<usize>) -> impl Iterator<Item = (usize, u64)> {
        std::iter::from_fn(move || {
            let first = (slots.start < slots.end).then_some(slots.start)?;
            let count = (slots.end - first).min(64 - first % 64);
            slots.start += count;
            Some((first / 64, u64::MAX >> (64 - count) << (first % 64)))
        })
    }

    #[inline]
    pub fn insert(&mut self, slot: usize) {
        self.0[slot / 64] |= 1 << (slot % 64);
    }

    #[inline]
    pub fn remove(&mut self, slot: usize) {
        self.0[slot / 64] &= !(1 << (slot % 64));
    }

    pub fn contains(&self, slot: usize) -> bool {
        self.0[slot / 64] >> (slot % 64) & 1 == 1
    }

    /// Whether the two have a slot in common.
    #[inline]
    pub fn meets(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).fold(0, |any, (own, other)| any | own & other) != 0
    }

    pub fn union(self, other: Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] | other.0[word]))
    }

    pub fn iter(self) -> impl Iterator<Item = usize> {
        self.0
            .into_iter()
            .enumerate()
            .flat_map(|(word, bits)| ones(bits).map(move |bit| 64 * word + bit))
    }
}

impl Extend<usize> for RegisterSet {
    fn extend<T: IntoIterator<Item = usize>>(&mut self, slots: T) {
        slots.into_iter().for_each(|slot| self.insert(slot));
    }
}

/// Where a value comes from, or goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Input {
    Scalars(RegisterRange),
    Vectors(RegisterRange),
    Constant(u64),
}

impl Input {
    /// The slots of its registers.
    pub fn slots(self) -> Range<usize> {
        match self {
            Self::Scalars(range) => range.scalar_slots(),
            Self::Vectors(range) => range.vector_slots(),
            Self::Constant(_) => 0..0,
        }
    }
}

/// How an instruction uses one register operand.
#[derive(Clone, Debug)]
pub struct Use {
    pub slots: Range<usize>,
    /// The only 16-bit half that it touches.
    pub half: Option<u8>,
    pub is_write: bool,
    /// Its position among the operands.
    pub operand: u8,
}
