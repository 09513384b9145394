//! Accesses to checked memory.

use std::num::NonZeroU32;

use super::{Footprint, Lanes, MemoryId, QueueId, Scope, SiteId};

/// One instruction's touch of memory. A stream defines it once and then names it by its id.
///
/// It lasts from issue until its completion is proved. A release publishes only what is complete.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Access {
    /// The instruction.
    pub site: SiteId,
    /// Whether it changes the bytes.
    pub kind: AccessKind,
    /// The memory it touches.
    pub memory: MemoryId,
    /// Added to every offset of the footprint, modulo 2^32.
    pub base: u32,
    /// The bytes of each lane.
    pub footprint: Footprint,
    /// The active lanes, which coverage counts. By default, those of the footprint.
    pub lanes: Lanes,
    /// The queue that it completes on. With none it is complete at issue, unless an
    /// [`Op::Transfer`](crate::Op::Transfer) names it.
    pub queue: Option<QueueId>,
    /// Whether it may overlap others of its like.
    pub strength: Strength,
    /// It goes through the asynchronous proxy, so earlier ordinary accesses need a proxy fence.
    pub async_proxy: bool,
    /// The agent performs it as one operation, as with `ldmatrix` or `wgmma`: it starts after every
    /// lane has reached it, and any lane that knows it complete can publish all of it.
    pub collective: bool,
    /// It is collective, and which lane touches which bytes is not specified. So a later access of
    /// a single lane follows it only after a barrier of the lanes.
    pub scattered: bool,
    /// How it meets the caches. It matters only in [global memory](crate::Memory::window).
    pub route: Route,
}

impl Access {
    /// A plain access that is complete at issue.
    pub fn new(
        site: SiteId,
        kind: AccessKind,
        memory: MemoryId,
        base: u32,
        footprint: Footprint,
    ) -> Self {
        let lanes = footprint.lanes();
        let strength = Strength::Plain;
        Self {
            site,
            kind,
            memory,
            base,
            footprint,
            lanes,
            queue: None,
            strength,
            async_proxy: false,
            collective: false,
            scattered: false,
            route: Route::Cached,
        }
    }
}

/// Whether an access changes memory. A read-modify-write is a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum AccessKind {
    /// It leaves the bytes as they are.
    Read,
    /// It may change them.
    Write,
}

/// How an access behaves when nothing orders it against another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Strength {
    /// Any conflict is a race.
    Plain,
    /// A conflict with another volatile or atomic access is defined, but seldom meant.
    Volatile,
    /// It never races with another atomic access when both scopes cover both agents.
    Atomic(Scope),
}

/// How an access to global memory meets the caches between its agent and the other domains.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Route {
    /// It may use its domain's cache, so it follows another domain's access only after an acquire.
    #[default]
    Cached,
    /// It goes past that cache, so it needs no acquire.
    Bypassing,
    /// A read through a cache that nothing invalidates while the kernel runs.
    Incoherent,
    /// A read that may also use a cache of its agent's own, until the agent
    /// [invalidates](crate::Op::InvalidateCache) that.
    Private,
    /// A write that needs no acquire, and stays in its domain's cache until that is
    /// [written back](crate::Op::WriteBack).
    Dirty,
}

/// A hash of the value that one span of a store writes, or `None` where the value is unknown.
///
/// It tells unordered stores of one value from a race.
pub type Digest = Option<NonZeroU32>;
