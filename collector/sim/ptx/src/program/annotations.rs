//! What the analyses note on each step.

use std::ops::{BitOr, BitOrAssign};

use super::Space;

/// The part that a step plays in an idiom.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Idiom {
    /// A relaxed compare-and-swap that tries again with the value it found. It computes, and waits
    /// for nobody.
    Retry,
    /// The load of what a loop's compare-and-swap expects, before the loop or in each round. A
    /// stale value costs a round, so it counts as atomic.
    FirstGuess,
    /// A shuffle of what a lane has just acquired, as in the wide tiles of cooperative groups. It
    /// orders memory.
    Broadcast,
    /// A weak load of global memory that only decides whether to try an atomic there.
    Guard,
    /// A butterfly shuffle of an `f32` that is then summed.
    Term,
    /// Likewise of one or two `f16`.
    F16Term,
    /// Likewise of one or two `bf16`.
    Bf16Term,
    /// `tcgen05.alloc`, or the load of the address that it has just written.
    AllocatedAddress,
}

/// The uses that a value may come to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Demand(u8);

impl Demand {
    pub const NONE: Self = Self(0);
    /// It is wanted if it is known.
    pub const VALUE: Self = Self(1);
    /// It may be stored to shared memory, so its stand-in is wanted too.
    pub const STAND_IN: Self = Self(1 | 2);
    /// It may decide a branch, a checked address or a synchronisation.
    pub const STEERS: Self = Self(1 | 4);
    /// It may steer, or decide what is touched in global memory, without first being stored there.
    pub const DECIDES: Self = Self(1 | 8);

    #[inline]
    pub fn includes(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    pub fn without_stand_in(self) -> Self {
        Self(self.0 & !2)
    }
}

impl BitOr for Demand {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Demand {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

/// The memories that an address may point into: a launch's first allocations one by one, and the
/// kinds below.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Reach(u64);

impl Reach {
    /// The allocations that have a bit of their own.
    const LISTED: usize = 57;

    pub const NONE: Self = Self(0);
    /// A null pointer, such as that of an argument which the launch does not use.
    pub const NULL: Self = Self(1 << 58);
    /// Only an address of which nothing is known has this bit.
    const ANY_BUFFER: Self = Self(1 << 59);
    /// It was loaded, so if nothing else says where it points, it may point anywhere in global
    /// memory.
    pub const LOADED: Self = Self(1 << 60);
    pub const CONSTANT: Self = Self(1 << 61);
    pub const LOCAL: Self = Self(1 << 62);
    pub const SHARED: Self = Self(1 << 63);
    pub const GLOBAL: Self = Self(Self::LOADED.0 - 1);

    /// The allocation with this number in the launch. The late ones share a bit.
    pub fn allocation(number: usize) -> Self {
        Self(1 << number.min(Self::LISTED))
    }

    #[inline]
    pub fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub fn only(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    pub fn may_be_any_buffer(self) -> bool {
        self.meets(Self::ANY_BUFFER)
    }

    /// What an address in `space` may point into, if its register has this reach.
    pub fn within(self, space: Space) -> Self {
        // What looks like a null pointer may be an offset of 0, added to a loaded pointer.
        let is_loaded = self.meets(Self::LOADED);
        let global = self.only(Self::GLOBAL);
        let names_buffer = global != Self::NONE && !(global == Self::NULL && is_loaded);
        let names_window = self != Self::NONE && !is_loaded;
        match space {
            Space::Shared | Space::Cluster => Self::SHARED,
            Space::Local => Self::LOCAL,
            Space::Constant => Self::CONSTANT,
            Space::Global if names_buffer => global,
            Space::Global => Self::GLOBAL,
            Space::Generic if names_buffer || names_window => self,
            Space::Generic => self | Self::GLOBAL,
        }
    }
}

impl BitOr for Reach {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Reach {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}
