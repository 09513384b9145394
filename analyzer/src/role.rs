//! The part that a site plays in a finding.

/// What happens at a [`Mention`](crate::Mention).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Role {
    /// An access that reads, or the read of a register.
    Read,
    /// An access that writes, or the write of a register.
    Write,
    /// The synchronisation that fails to order two accesses, or at which lanes diverge.
    Barrier,
    /// A signal that comes before the access that it should follow.
    Release,
    /// A wait that is at fault.
    Wait,
    /// A wait that is stuck only in consequence.
    Blocked,
    /// An arrival at a barrier.
    Arrive,
    /// A copy that completes on a phase barrier.
    Copy,
    /// A post to a semaphore, or a send to a mailbox.
    Post,
    /// A get from a semaphore.
    Get,
    /// A push to a circular buffer.
    Push,
    /// A pop from a circular buffer.
    Pop,
    /// The operation at which a count or a pairing first goes wrong.
    Slip,
    /// An initialisation.
    Init,
    /// A use of an object that its initialisation does not precede.
    Use,
    /// The taking of a mutex.
    Lock,
    /// The freeing of a mutex.
    Unlock,
    /// An agent's exit.
    Exit,
    /// The asynchronous operation that owns a register.
    Owner,
    /// Where the lanes are that an instruction lacks.
    Elsewhere,
    /// An instruction that is misused.
    Misuse,
    /// Another instruction that has a part in a misuse.
    Related,
    /// A wait whose count leaves the operation outstanding.
    WeakWait,
}

impl Role {
    /// The name that reports use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Barrier => "barrier",
            Self::Release => "release",
            Self::Wait => "wait",
            Self::Blocked => "blocked",
            Self::Arrive => "arrive",
            Self::Copy => "copy",
            Self::Post => "post",
            Self::Get => "get",
            Self::Push => "push",
            Self::Pop => "pop",
            Self::Slip => "slip",
            Self::Init => "init",
            Self::Use => "use",
            Self::Lock => "lock",
            Self::Unlock => "unlock",
            Self::Exit => "exit",
            Self::Owner => "owner",
            Self::Elsewhere => "elsewhere",
            Self::Misuse => "misuse",
            Self::Related => "related",
            Self::WeakWait => "weak-wait",
        }
    }

    /// Whether it is a read or a write.
    pub fn is_access(self) -> bool {
        matches!(self, Self::Read | Self::Write)
    }
}
