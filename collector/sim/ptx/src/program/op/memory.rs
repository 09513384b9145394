//! Loads, stores, atomics and fences.

use std::sync::Arc;

use trace_formats::{Order, Promise, Route, Scope, Strength};

use crate::arithmetic::LaneFunction;
use crate::program::Reg;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Space {
    Generic,
    Global,
    Local,
    Constant,
    /// `.shared::cta`.
    Shared,
    /// `.shared::cluster`.
    Cluster,
}

impl Space {
    pub fn may_be_global(self) -> bool {
        matches!(self, Self::Generic | Self::Global)
    }

    pub fn may_be_shared(self) -> bool {
        matches!(self, Self::Generic | Self::Shared | Self::Cluster)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Address {
    pub space: Space,
    pub base: Reg,
    pub offset: i64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct MemoryOp {
    pub address: Address,
    /// At most 8: a `.b128` is two elements.
    pub element_bytes: u32,
    pub elements: u32,
    pub signed: bool,
    pub strength: Strength,
    pub order: Order,
    /// Its scope within a cluster, which is its CTA or all of them.
    pub scope: Scope,
    /// Its scope as it is written.
    pub global_scope: Scope,
    /// The way of a weak load through the caches.
    pub route: Route,
}

impl MemoryOp {
    /// The most that one lane moves.
    pub const MOST_BYTES: u32 = 32;

    pub fn bytes(&self) -> u32 {
        self.element_bytes * self.elements
    }

    /// Whether it is atomic or volatile.
    pub fn is_strong(&self) -> bool {
        self.strength != Strength::Plain
    }
}

/// A read-modify-write. Its data are an operand for each element, then the new values of a `cas`.
#[derive(Clone)]
pub(crate) struct Atomic {
    pub function: Arc<dyn LaneFunction>,
    pub compares: bool,
    /// The new value does not depend on the old one.
    pub overwrites: bool,
    /// It adds to the old value.
    pub is_sum: bool,
    /// It is an `atom`, not a `red`.
    pub reads: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FenceKind {
    Memory,
    /// One that is restricted to the CTA's own shared memory.
    OwnMemory,
    /// `fence.mbarrier_init`.
    Inits,
    /// `tcgen05.fence`.
    Tensor,
}

impl FenceKind {
    /// Whether it matters only to barriers with `.relaxed`.
    pub fn is_for_barriers(self) -> bool {
        matches!(self, Self::Inits | Self::Tensor)
    }

    pub fn promise(self) -> Promise {
        match self {
            Self::Memory | Self::Tensor => Promise::All,
            Self::OwnMemory => Promise::OwnMemory,
            Self::Inits => Promise::Nothing,
        }
    }
}
