//! Register numbers, and the values that registers hold.
//!
//! Invariant: a known bit is exact. An unknown one holds its stand-in if its taint says so.
//! Scalars are known bit by bit, because they hold lane masks; vectors by lane and 16-bit half.

use std::ops::Range;

use trace_sim::{Taint, ones};

pub const VCC: u16 = 106;
pub const TTMP: u16 = 108;
pub const M0: u16 = 124;
pub const EXEC: u16 = 126;
pub const FLAT_SCRATCH: u16 = 128;
pub const SCC: u16 = 132;
/// Reads as 0, and drops writes.
pub const NULL: u16 = 133;
/// Scalar registers, with room for the widest operand to start at any of them.
pub const SCALARS: usize = 192;
/// The vector register that `a0` is kept as.
pub const ACCUMULATORS: u16 = 256;
pub const VECTORS: usize = 512;
/// Each register has a slot: the vectors first, then the scalars.
pub const SLOTS: usize = VECTORS + SCALARS;

/// Consecutive registers of one file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Registers {
    pub first: u16,
    pub count: u16,
}

impl Registers {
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

pub fn slot_name(slot: usize) -> String {
    match (slot.checked_sub(VECTORS), slot.checked_sub(ACCUMULATORS.into())) {
        (Some(scalar), _) if scalar == usize::from(VCC) => "vcc_lo".into(),
        (Some(scalar), _) if scalar == usize::from(VCC + 1) => "vcc_hi".into(),
        (Some(scalar), _) => format!("s{scalar}"),
        (_, Some(accumulator)) => format!("a{accumulator}"),
        _ => format!("v{slot}"),
    }
}

/// A set of slots.
#[derive(Clone, Copy, Debug, Default)]
pub struct RegisterSet(pub [u64; SLOTS / 64]);

impl RegisterSet {
    #[inline]
    pub fn insert(&mut self, slot: usize) {
        self.0[slot / 64] |= 1 << (slot % 64);
    }

    #[inline]
    pub fn remove(&mut self, slot: usize) {
        self.0[slot / 64] &= !(1 << (slot % 64));
    }

    pub fn iter(&self) -> impl Iterator<Item = usize> {
        self.0
            .iter()
            .enumerate()
            .flat_map(|(word, &bits)| ones(bits).map(move |bit| 64 * word + bit))
    }
}

/// The contents of a scalar register.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Scalar {
    pub bits: u32,
    pub unknown: u32,
    pub taint: Taint,
    /// Copies of one unknown value share this number. It is 0 until the value is in a register.
    pub identity: u32,
}

impl Scalar {
    #[inline]
    pub fn known(bits: u32) -> Self {
        Self { bits, ..Self::default() }
    }
}

/// Up to 64 bits from scalar registers: a number, or a set of lanes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mask {
    pub bits: u64,
    pub unknown: u64,
    pub taint: Taint,
}

impl Mask {
    #[inline]
    pub fn known(bits: u64) -> Self {
        Self { bits, ..Self::default() }
    }

    /// `bits`, all of them unknown unless `taint` is known.
    #[inline]
    pub fn tainted(bits: u64, taint: Taint) -> Self {
        Self { bits, unknown: if taint.is_known() { 0 } else { u64::MAX }, taint }
    }

    #[inline]
    pub fn from_words(low: Scalar, high: Scalar) -> Self {
        let join = |low: u32, high: u32| u64::from(low) | u64::from(high) << 32;
        Self {
            bits: join(low.bits, high.bits),
            unknown: join(low.unknown, high.unknown),
            taint: low.taint.join(high.taint),
        }
    }

    #[inline]
    pub fn word(self, index: u16) -> Scalar {
        let part = |all: u64| all.checked_shr(32 * u32::from(index)).unwrap_or(0) as u32;
        Scalar {
            bits: part(self.bits),
            unknown: part(self.unknown),
            taint: self.taint,
            identity: 0,
        }
    }

    /// The bits that are certainly 1.
    #[inline]
    pub fn certain(self) -> u64 {
        self.bits & !self.unknown
    }

    /// The bits that may be 1.
    #[inline]
    pub fn possible(self) -> u64 {
        self.bits | self.unknown
    }

    #[inline]
    pub fn and(self, bits: u64) -> Self {
        let unknown = self.unknown & bits;
        Self {
            bits: self.bits & bits,
            unknown,
            taint: if unknown == 0 { Taint::KNOWN } else { self.taint },
        }
    }

    /// One bit: whether any of these is 1.
    #[inline]
    pub fn any(self) -> Self {
        let open = self.unknown != 0 && self.certain() == 0;
        Self::tainted((self.bits != 0).into(), if open { self.taint } else { Taint::KNOWN }).and(1)
    }
}

/// One 32-bit value for each lane.
pub type Bits = [u32; 64];

/// What is not known about a vector.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Doubt {
    /// The lanes whose low half is unknown, and those whose high half is.
    pub halves: [u64; 2],
    pub taint: Taint,
}

impl Doubt {
    #[inline]
    pub fn new(lanes: u64, taint: Taint) -> Self {
        if lanes == 0 || taint.is_known() {
            Self::default()
        } else {
            Self { halves: [lanes; 2], taint }
        }
    }

    #[inline]
    pub fn lanes(self) -> u64 {
        self.halves[0] | self.halves[1]
    }

    /// Whether nothing is known in any of `lanes`.
    #[inline]
    pub fn covers(self, lanes: u64) -> bool {
        self.halves[0] & self.halves[1] & lanes == lanes && lanes != 0
    }

    #[inline]
    pub fn or(self, other: Self) -> Self {
        Self {
            halves: [0, 1].map(|half| self.halves[half] | other.halves[half]),
            taint: self.taint.join(other.taint),
        }
    }

    #[inline]
    pub fn within(self, lanes: u64) -> Self {
        if self.lanes() & lanes == 0 {
            Self::default()
        } else {
            Self { halves: self.halves.map(|h| h & lanes), ..self }
        }
    }

    /// The doubt of a value whose every bit depends on all of this one.
    #[inline]
    pub fn spread(self) -> Self {
        Self::new(self.lanes(), self.taint)
    }

    #[inline]
    pub fn of_half(self, lane: usize, half: usize) -> Taint {
        if self.halves[half] >> lane & 1 == 1 { self.taint } else { Taint::KNOWN }
    }

    #[inline]
    pub fn of_lane(self, lane: usize) -> Taint {
        if self.lanes() >> lane & 1 == 1 { self.taint } else { Taint::KNOWN }
    }

    /// Adds the taints of one lane's halves.
    #[inline]
    pub fn add(&mut self, lane: usize, taints: [Taint; 2]) {
        for (half, taint) in self.halves.iter_mut().zip(taints) {
            *half |= u64::from(!taint.is_known()) << lane;
            self.taint = self.taint.join(taint);
        }
    }
}

/// The contents of a vector register.
#[derive(Clone, Copy, Debug)]
pub struct Row {
    pub bits: Bits,
    pub doubt: Doubt,
}

impl Row {
    pub const ZERO: Self =
        Self { bits: [0; 64], doubt: Doubt { halves: [0; 2], taint: Taint::KNOWN } };

    #[inline]
    pub fn known(bits: Bits) -> Self {
        Self { bits, doubt: Doubt::default() }
    }

    pub fn lane(&self, lane: usize) -> Scalar {
        let half = |half: usize| (self.doubt.halves[half] >> lane & 1) as u32 * 0xffff;
        Scalar {
            bits: self.bits[lane],
            unknown: half(0) | half(1) << 16,
            taint: self.doubt.of_lane(lane),
            identity: 0,
        }
    }

    /// Each lane takes the value of the lane that `from` names, or 0.
    pub fn gather(&self, from: impl Fn(usize) -> Option<usize>) -> Self {
        let mut row = Self::ZERO;
        for (lane, source) in (0..64).filter_map(|lane| Some((lane, from(lane)?))) {
            row.bits[lane] = self.bits[source];
            row.doubt.add(lane, [0, 1].map(|half| self.doubt.of_half(source, half)));
        }
        row
    }
}
