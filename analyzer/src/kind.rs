//! The kinds of finding, and their names in reports and options.

/// The kinds of finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// Posts and gets, or arrivals and bytes, do not balance.
    PostGetDrift,
    /// Nothing can satisfy a wait.
    WaitNeverFires,
    /// Agents can disagree on which generation of a barrier they mean.
    SplitGeneration,
    /// A write is not ordered after a read of the same bytes.
    WriteAfterRead,
    /// A read is not ordered after a write of the same bytes.
    ReadAfterWrite,
    /// Two writes of the same bytes are not ordered.
    WriteAfterWrite,
    /// An object is used before or while it is initialised, or its depth does not fit its use.
    BadInit,
    /// A mutex is held at exit, or freed by an agent that does not hold it.
    MutexMisuse,
    /// A barrier gets counts that differ, or lanes diverge at it.
    BarrierMisuse,
    /// An ordinary access and an asynchronous one are ordered, but by no proxy fence.
    MissingProxyFence,
    /// An agent touches memory whose owner may have exited.
    AccessAfterExit,
    /// A register is used while an asynchronous operation owns it.
    RegisterHazard,
    /// An access passes the end of its memory.
    OutOfBounds,
    /// One store writes copies of a value that differ only by rounding.
    RoundingRace,
    /// A read or an arrival is at risk only if lanes that run an instruction together fall apart.
    TrailingLane,
    /// A value that nothing wrote is used.
    UninitRead,
    /// An operand or an order leaves an instruction undefined.
    UndefinedUse,
    /// A mask of lanes does not fit those that run, or a value comes from a lane that took no part.
    WarpSyncMisuse,
    /// The manual asks for a fence that compilers often omit.
    MissingFence,
}

impl Kind {
    /// Every kind.
    pub const ALL: &[Self] = &[
        Self::PostGetDrift,
        Self::WaitNeverFires,
        Self::SplitGeneration,
        Self::WriteAfterRead,
        Self::ReadAfterWrite,
        Self::WriteAfterWrite,
        Self::BadInit,
        Self::MutexMisuse,
        Self::BarrierMisuse,
        Self::MissingProxyFence,
        Self::AccessAfterExit,
        Self::RegisterHazard,
        Self::OutOfBounds,
        Self::RoundingRace,
        Self::TrailingLane,
        Self::UninitRead,
        Self::UndefinedUse,
        Self::WarpSyncMisuse,
        Self::MissingFence,
    ];

    /// The name that reports and options use.
    pub fn name(self) -> &'static str {
        match self {
            Self::PostGetDrift => "post-get-drift",
            Self::WaitNeverFires => "wait-never-fires",
            Self::SplitGeneration => "split-generation",
            Self::WriteAfterRead => "write-after-read",
            Self::ReadAfterWrite => "read-after-write",
            Self::WriteAfterWrite => "write-after-write",
            Self::BadInit => "bad-init",
            Self::MutexMisuse => "mutex-misuse",
            Self::BarrierMisuse => "barrier-misuse",
            Self::MissingProxyFence => "missing-proxy-fence",
            Self::AccessAfterExit => "access-after-exit",
            Self::RegisterHazard => "register-hazard",
            Self::OutOfBounds => "out-of-bounds",
            Self::RoundingRace => "rounding-race",
            Self::TrailingLane => "trailing-lane",
            Self::UninitRead => "uninit-read",
            Self::UndefinedUse => "undefined-use",
            Self::WarpSyncMisuse => "warp-sync-misuse",
            Self::MissingFence => "missing-fence",
        }
    }

    /// Whether a check reports it only if the user names it. [`analyze`](crate::analyze) always
    /// does.
    pub fn is_off_by_default(self) -> bool {
        self == Self::MissingFence
    }

    /// Whether it is one of the three kinds of unordered, overlapping accesses.
    pub fn is_race(self) -> bool {
        matches!(self, Self::WriteAfterRead | Self::ReadAfterWrite | Self::WriteAfterWrite)
    }
}
