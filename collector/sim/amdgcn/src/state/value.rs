//! The values that registers hold.
//!
//! Invariant: a known bit is exact. An unknown one holds its stand-in if its taint says so.
//! Scalars are known bit by bit, because they hold lane masks; vectors by lane and 16-bit half.

use trace_device::{Taint, UnknownLanes};

/// The contents of a scalar register.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Scalar32 {
    pub bits: u32,
    pub unknown: u32,
    pub taint: Taint,
    /// Copies of one unknown value share this number. It is 0 until the value is in a register.
    pub value_number: u32,
}

impl Scalar32 {
    #[inline]
    pub fn known(bits: u32) -> Self {
        Self { bits, ..Self::default() }
    }

    /// `bits`, all of them unknown unless `taint` is known.
    #[inline]
    pub fn tainted(bits: u32, taint: Taint) -> Self {
        Scalar64::tainted(bits.into(), taint).word(0)
    }
}

/// Up to 64 bits from scalar registers: a number, or a set of lanes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Scalar64 {
    pub bits: u64,
    pub unknown: u64,
    pub taint: Taint,
}

impl Scalar64 {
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
    pub fn from_words(low: Scalar32, high: Scalar32) -> Self {
        let join = |low: u32, high: u32| u64::from(low) | u64::from(high) << 32;
        Self {
            bits: join(low.bits, high.bits),
            unknown: join(low.unknown, high.unknown),
            taint: low.taint.join(high.taint),
        }
    }

    #[inline]
    pub fn word(self, index: u16) -> Scalar32 {
        let part = |all: u64| all.checked_shr(32 * u32::from(index)).unwrap_or(0) as u32;
        Scalar32 {
            bits: part(self.bits),
            unknown: part(self.unknown),
            taint: self.taint,
            value_number: 0,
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
        let is_undecided = self.unknown != 0 && self.certain() == 0;
        Self::tainted((self.bits != 0).into(), if is_undecided { self.taint } else { Taint::KNOWN })
            .and(1)
    }
}

/// One 32-bit value for each lane.
pub type PerLane = [u32; 64];

/// The lanes of a vector whose low half is unknown, and those whose high half is.
pub type UnknownHalves = UnknownLanes<u64, 2>;

/// One lane's value of at most 32 bits, with the taints of its halves.
pub type LaneValue = (u32, [Taint; 2]);

/// Whether unknown values are still given stand-ins. Without them, an instruction whose sources are
/// all unknown does no work for each lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StandIns {
    Kept,
    Dropped,
}

/// Which products of matrices are computed. They cost far more than all else in a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Products {
    None,
    /// Those whose inputs are wholly known. The others keep their stand-ins.
    OfKnown,
    All,
}

/// The contents of a vector register.
#[derive(Clone, Copy, Debug)]
pub struct Vector {
    pub bits: PerLane,
    pub unknown: UnknownHalves,
}

impl Vector {
    pub const ZERO: Self = Self { bits: [0; 64], unknown: UnknownHalves::NONE };

    #[inline]
    pub fn known(bits: PerLane) -> Self {
        Self { bits, unknown: UnknownHalves::default() }
    }

    pub fn lane(&self, lane: usize) -> Scalar32 {
        let half = |half: usize| (self.unknown.parts[half] >> lane & 1) as u32 * 0xffff;
        Scalar32 {
            bits: self.bits[lane],
            unknown: half(0) | half(1) << 16,
            taint: self.unknown.of_lane(lane),
            value_number: 0,
        }
    }

    /// One lane, as memory holds it.
    #[inline]
    pub fn lane_value(&self, lane: usize) -> LaneValue {
        (self.bits[lane], [0, 1].map(|half| self.unknown.of_part(lane, half)))
    }

    /// Each lane takes the value of the lane that `from` names, or 0.
    pub fn gather(&self, from: impl Fn(usize) -> Option<usize>) -> Self {
        let mut vector = Self::ZERO;
        for (lane, source) in (0..64).filter_map(|lane| Some((lane, from(lane)?))) {
            vector.bits[lane] = self.bits[source];
            vector.unknown.add(lane, [0, 1].map(|half| self.unknown.of_part(source, half)));
        }
        vector.unknown = vector.unknown.fine();
        vector
    }
}
