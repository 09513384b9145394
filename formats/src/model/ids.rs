//! Typed indices into a group's tables, and sets of lanes.

use serde::{Deserialize, Serialize};

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize)]
        #[serde(transparent)]
        #[allow(clippy::exhaustive_structs, reason = "an id is its number")]
        pub struct $name(pub u32);

        impl $name {
            /// The position in its table.
            #[inline]
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

ids! {
    /// An entry of [`Group::agents`](crate::Group::agents).
    AgentId;
    /// An entry of [`Group::memories`](crate::Group::memories).
    MemoryId;
    /// An entry of [`Group::queues`](crate::Group::queues).
    QueueId;
    /// An entry of [`Group::objects`](crate::Group::objects).
    ObjectId;
    /// An entry of [`Group::sites`](crate::Group::sites).
    SiteId;
    /// An entry of [`Group::texts`](crate::Group::texts).
    TextId;
    /// An access that one agent's stream has defined. Each agent counts its own from 0.
    AccessId;
}

/// A set of an agent's lanes, lane 0 in bit 0. Bits past the agent's last lane mean nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
#[allow(clippy::exhaustive_structs, reason = "a set of lanes is its mask")]
pub struct Lanes(pub u64);

impl Lanes {
    /// Every lane of any agent.
    pub const ALL: Self = Self(u64::MAX);

    /// Lanes `0..count`.
    pub fn first(count: u32) -> Self {
        Self(1u64.checked_shl(count).map_or(u64::MAX, |bit| bit - 1))
    }

    /// The set that holds `lane` alone, or nothing if there is no such lane.
    pub fn only(lane: u8) -> Self {
        Self(1u64.checked_shl(lane.into()).unwrap_or(0))
    }

    /// The lanes in rising order.
    pub fn iter(self) -> impl Iterator<Item = u8> {
        let rest = |bits: &u64| Some(bits & bits.wrapping_sub(1));
        std::iter::successors(Some(self.0), rest)
            .take_while(|&bits| bits != 0)
            .map(|bits| bits.trailing_zeros() as u8)
    }
}
