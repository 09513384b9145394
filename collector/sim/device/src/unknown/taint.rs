//! What is known about a value.
//!
//! An unknown value must never decide an address, a branch or a synchronisation. It may still have
//! a stand-in: the bits that it would have if every unknown input held [`stand_in`]'s arbitrary
//! data. Two stores with equal stand-ins are taken to write the same value, unless the stand-ins
//! are [*coarse*](Taint::coarse).

use std::num::NonZeroU32;

use trace_formats::Digest;

/// Whether a value is known, and if not, where it came from and whether its bits are a stand-in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Taint(u8);

const NO_STAND_IN: u8 = 0x80;
/// Set unless the value is known or [coarse](Taint::coarse).
const FINE: u8 = 0x40;
const FLAGS: u8 = NO_STAND_IN | FINE;

impl Taint {
    /// The bits are the value.
    pub const KNOWN: Self = Self(0);
    /// The result of an instruction that is not computed, such as a matrix product.
    pub const UNMODELLED: Self = Self(FINE | 1);
    /// Read from a register or memory that nothing has written.
    pub const UNINITIALISED: Self = Self(FINE | 2);
    /// Read from global memory outside every buffer of the launch.
    pub const OUTSIDE: Self = Self(FINE | 3);
    const FIRST_ALLOCATION: u8 = 4;

    /// Read from the buffer or variable that was allocated after `index` others.
    pub fn allocation(index: usize) -> Self {
        let code = index.saturating_add(Self::FIRST_ALLOCATION.into());
        if code < FINE.into() { Self(FINE | code as u8) } else { Self::OUTSIDE }
    }

    /// The `index` of [`allocation`](Self::allocation), if that is where the value came from.
    pub fn allocation_index(self) -> Option<usize> {
        (self.0 & !FLAGS).checked_sub(Self::FIRST_ALLOCATION).map(usize::from)
    }

    /// Its one byte, which is 0 for [`KNOWN`](Self::KNOWN).
    #[inline]
    pub(crate) fn to_byte(self) -> u8 {
        self.0
    }

    #[inline]
    pub(crate) fn from_byte(byte: u8) -> Self {
        Self(byte)
    }

    /// Where the value came from, whatever became of its bits.
    fn origin(self) -> Self {
        Self(self.fine().0 & !NO_STAND_IN)
    }

    /// The taint of a result, such as a comparison with a limit, that came out the same from
    /// different stand-ins. Other data might not, so equal bits do not show that two such values
    /// are equal. What is computed from it stays coarse until other unknown data enters.
    #[inline]
    pub fn coarse(self) -> Self {
        if self.has_bits() { Self(self.0 & !FINE) } else { self }
    }

    /// Whether it is [coarse](Self::coarse).
    #[inline]
    pub fn is_coarse(self) -> bool {
        !self.is_known() && self.0 & FINE == 0
    }

    /// The taint of a copy that passes to other threads, which then do hold the same value.
    #[inline]
    pub fn fine(self) -> Self {
        if self.is_known() { self } else { Self(self.0 | FINE) }
    }

    /// Whether a loop that retries a compare-and-swap of this value may be taken to end. A retry
    /// on unknown data succeeds sooner or later, but one on a lock that was never set up may not.
    pub fn lets_a_retry_end(self) -> bool {
        self.origin() != Self::UNINITIALISED
    }

    /// Whether it comes only from memory that nothing wrote, so that its bits are as good as any
    /// that a device would give.
    #[inline]
    pub fn is_arbitrary(self) -> bool {
        self.has_bits() && self.origin() == Self::UNINITIALISED
    }

    /// Whether the bits are the value.
    #[inline]
    pub fn is_known(self) -> bool {
        self == Self::KNOWN
    }

    /// Whether the bits are the value or its stand-in.
    #[inline]
    pub fn has_bits(self) -> bool {
        self.0 < NO_STAND_IN
    }

    /// The taint of a value from the same origin whose bits mean nothing.
    #[inline]
    pub fn without_bits(self) -> Self {
        Self((self.0 | FINE).max(Self::UNMODELLED.0) | NO_STAND_IN)
    }

    /// The taint of a value computed from both. It prefers an origin that the user can fill in.
    #[inline]
    pub fn join(self, other: Self) -> Self {
        Self((self.0 & !FLAGS).max(other.0 & !FLAGS) | (self.0 | other.0) & FLAGS)
    }

    /// The reason to record when `what`, such as "the address", has this taint. `buffer` is the
    /// name of its [allocation](Self::allocation_index).
    pub fn explain(self, what: &str, buffer: Option<&str>) -> String {
        let cause = match (buffer, self.origin()) {
            (Some(name), _) => {
                &format!("the contents of `{name}`; give it `fill` or `values` in the launch file")
            }
            (_, Self::UNINITIALISED) => "a register or memory that was never written",
            (_, Self::OUTSIDE) => "global memory outside the launch's buffers",
            _ => "a result that the simulator does not compute",
        };
        format!("{what} depends on {cause}")
    }
}

/// Folds `value` into the hash `state`.
#[inline]
pub fn mix(state: u64, value: u64) -> u64 {
    let product =
        (state.rotate_left(23) ^ value ^ 0x2545_f491_4f6c_dd1d).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    product ^ product >> 32
}

/// Arbitrary bits chosen by `seed`. They are finite and below 2 as `f32`, and as a pair of `f16` or
/// `bf16`.
#[inline]
pub fn stand_in(seed: u64) -> u32 {
    mix(mix(0, seed), 0) as u32 & 0x83ff_83ff | 0x3c00_3c00
}

/// The digest of one span of a store.
#[inline]
pub fn digest(bytes: &[u8], taint: Taint) -> Digest {
    let hash = bytes.iter().fold(0, |state, &byte| mix(state, byte.into()));
    taint.has_bits().then(|| NonZeroU32::new(hash as u32).unwrap_or(NonZeroU32::MIN))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn joining_keeps_the_buffer_and_loses_the_bits() {
        let joined = Taint::allocation(2).join(Taint::KNOWN.without_bits());
        assert_eq!(joined, Taint::allocation(2).without_bits());
        assert_eq!(digest(&[1], joined), None);
        assert_eq!(digest(&[1], Taint::allocation(2)), digest(&[1], Taint::KNOWN));
        assert_ne!(digest(&[1], Taint::KNOWN), digest(&[2], Taint::KNOWN));
    }

    #[test]
    fn a_value_is_coarse_until_other_unknown_data_enters() {
        let compared = Taint::allocation(2).coarse();
        assert!(compared.join(Taint::KNOWN).is_coarse());
        assert_eq!(compared.allocation_index(), Some(2));
        assert_eq!(compared.join(Taint::OUTSIDE), Taint::allocation(2));
        assert!(!Taint::KNOWN.coarse().is_coarse() && !compared.without_bits().is_coarse());
    }

    #[test]
    fn stand_ins_are_small_floats() {
        assert!((0..1000).all(|seed| f32::from_bits(stand_in(seed)).abs() < 2.0));
    }
}
