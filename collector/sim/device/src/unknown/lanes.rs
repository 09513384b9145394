//! The lanes of a vector register whose values are unknown.
//!
//! Invariant: the taint is [`Taint::KNOWN`] exactly if no lane is unknown.

use std::ops::{BitAnd, BitOr, Not};

use super::Taint;

/// A set of the lanes of a warp or a wave, a bit for each.
pub trait LaneMask:
    Copy + Eq + Into<u64> + BitAnd<Output = Self> + BitOr<Output = Self> + Not<Output = Self>
{
    /// No lane.
    const EMPTY: Self;

    /// Only `lane`.
    fn of(lane: usize) -> Self;
}

impl LaneMask for u32 {
    const EMPTY: Self = 0;

    #[inline]
    fn of(lane: usize) -> Self {
        1 << lane
    }
}

impl LaneMask for u64 {
    const EMPTY: Self = 0;

    #[inline]
    fn of(lane: usize) -> Self {
        1 << lane
    }
}

/// Which lanes of a value are unknown, and why. A target whose registers can be written in parts,
/// such as 16-bit halves, keeps a mask for each of `PARTS`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct UnknownLanes<M, const PARTS: usize = 1> {
    /// For each part, from the lowest, the lanes in which it is unknown.
    pub parts: [M; PARTS],
    /// The join of all their taints.
    pub taint: Taint,
}

impl<M: LaneMask, const PARTS: usize> UnknownLanes<M, PARTS> {
    /// Every lane is known.
    pub const NONE: Self = Self { parts: [M::EMPTY; PARTS], taint: Taint::KNOWN };

    /// All parts of `lanes` have `taint`.
    #[inline]
    pub fn new(lanes: M, taint: Taint) -> Self {
        if lanes == M::EMPTY || taint.is_known() {
            Self::NONE
        } else {
            Self { parts: [lanes; PARTS], taint }
        }
    }

    /// The lanes in which any part is unknown.
    #[inline]
    pub fn lanes(self) -> M {
        self.parts.into_iter().fold(M::EMPTY, BitOr::bitor)
    }

    /// Whether any lane is unknown.
    #[inline]
    pub fn any(self) -> bool {
        self.lanes() != M::EMPTY
    }

    /// Whether all parts of all of `lanes` are unknown.
    #[inline]
    pub fn covers(self, lanes: M) -> bool {
        self.any() && self.parts.into_iter().all(|part| part & lanes == lanes)
    }

    /// Whether none of `lanes` has even a stand-in, so that there is nothing to compute.
    #[inline]
    pub fn leaves_no_bits(self, lanes: M) -> bool {
        !self.taint.has_bits() && self.covers(lanes)
    }

    /// What is unknown in a value computed from both.
    #[inline]
    pub fn or(self, other: Self) -> Self {
        let parts = std::array::from_fn(|part| self.parts[part] | other.parts[part]);
        Self { parts, taint: self.taint.join(other.taint) }
    }

    /// The same, but only for `lanes`.
    #[inline]
    pub fn within(self, lanes: M) -> Self {
        if self.lanes() & lanes == M::EMPTY {
            return Self::NONE;
        }
        debug_assert!(!self.taint.is_known());
        Self { parts: self.parts.map(|part| part & lanes), ..self }
    }

    /// What is unknown in a value whose every part depends on all of this one.
    #[inline]
    pub fn spread(self) -> Self {
        Self::new(self.lanes(), self.taint)
    }

    /// The same, for a copy that passes to other lanes. See [`Taint::fine`].
    #[inline]
    pub fn fine(self) -> Self {
        Self { taint: self.taint.fine(), ..self }
    }

    /// The taint of a lane's whole value.
    #[inline]
    pub fn of_lane(self, lane: usize) -> Taint {
        if self.lanes() & M::of(lane) == M::EMPTY { Taint::KNOWN } else { self.taint }
    }

    /// The taint of one part of a lane's value.
    #[inline]
    pub fn of_part(self, lane: usize, part: usize) -> Taint {
        if self.parts[part] & M::of(lane) == M::EMPTY { Taint::KNOWN } else { self.taint }
    }

    /// Adds the taints of one lane's parts.
    #[inline]
    pub fn add(&mut self, lane: usize, taints: [Taint; PARTS]) {
        for (part, taint) in self.parts.iter_mut().zip(taints) {
            *part = *part | if taint.is_known() { M::EMPTY } else { M::of(lane) };
            self.taint = self.taint.join(taint);
        }
    }
}

impl<M: LaneMask, const PARTS: usize> Default for UnknownLanes<M, PARTS> {
    fn default() -> Self {
        Self::NONE
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_half_leaves_the_other_known() {
        let mut unknown = UnknownLanes::<u64, 2>::NONE;
        unknown.add(40, [Taint::KNOWN, Taint::OUTSIDE]);
        assert_eq!(unknown.of_part(40, 0), Taint::KNOWN);
        assert_eq!(unknown.of_lane(40), Taint::OUTSIDE);
        assert!(!unknown.covers(1 << 40) && unknown.spread().covers(1 << 40));
        assert_eq!(unknown.within(0xffff), UnknownLanes::NONE);
    }
}
