//! The numbers inside records.

/// The first word of a record. `more` is how many records continue it, and `lap` is its index
/// divided by the ring's capacity, modulo 256.
pub const fn first_word(kind: u8, flags: u8, more: u8, lap: u8) -> u32 {
    u32::from_le_bytes([kind, flags, more, lap])
}

/// In a site word: the rest is a file's number times 2^20 plus a line, not an index into the
/// manifest's sites.
pub const SOURCE_SITE: u32 = 1 << 31;

macro_rules! codes {
    ($type:ty: $($(#[$doc:meta])* $name:ident = $value:expr;)*) => {$(
        $(#[$doc])*
        pub const $name: $type = $value;
    )*};
}

/// What an entry records.
pub mod kind {
    codes! { u8:
        /// Waits for all but some accesses on a queue.
        DRAIN = 1;
        /// A barrier among lanes.
        SYNC_LANES = 2;
        /// A memory fence.
        FENCE = 3;
        /// A fence between ordinary accesses and the asynchronous proxy.
        PROXY_FENCE = 4;
        /// Arrives at a barrier.
        ARRIVE = 5;
        /// Waits at a barrier after arriving.
        AWAIT = 6;
        /// Arrives at a barrier and waits.
        MEET = 7;
        /// Initialises an object.
        INIT = 8;
        /// Ends the life of a phase barrier.
        INVALIDATE = 9;
        /// Arrives at a phase barrier.
        SIGNAL = 10;
        /// Starts a copy that completes on a phase barrier.
        TRANSFER = 11;
        /// Waits for a phase.
        WAIT_PHASE = 12;
        /// Posts a semaphore, or pushes pages.
        POST = 13;
        /// Gets from a semaphore, or pops pages.
        GET = 14;
        /// Waits for a value.
        WAIT = 15;
        /// Sends to a mailbox.
        SEND = 16;
        /// Receives from a mailbox.
        RECEIVE = 17;
        /// Takes a mutex.
        LOCK = 18;
        /// Frees a mutex.
        UNLOCK = 19;
        /// Stores to a flag.
        STORE = 20;
        /// Reads and writes a flag at once.
        UPDATE = 21;
        /// Lanes end.
        EXIT = 24;
        /// The recorder cannot describe what happens here.
        UNKNOWN = 25;
        /// The agent starts.
        START = 32;
        /// Closes a commit group of a queue.
        COMMIT = 33;
        /// Waits for all but some commit groups of a queue.
        DRAIN_GROUPS = 34;
        /// Reads memory.
        READ = 64;
        /// Writes memory.
        WRITE = 65;
        /// The operands of one of the manifest's instructions, from which its accesses follow.
        INSTRUCTION = 66;
        /// A record that continues an entry.
        MORE = 255;
    }
}

/// The flags of an event.
pub mod event {
    codes! { u8:
        /// It does not acquire.
        NO_ACQUIRE = 1;
        /// It does not release.
        NO_RELEASE = 2;
        /// It orders memory only within its domain.
        DOMAIN_SCOPE = 4;
        /// A wait begins. The same entry without this flag records its return.
        ENTERING = 8;
        /// The operand `c` is known.
        KNOWN = 16;
        /// A barrier is aligned, a signal leaves, or a phase is given as a token.
        VARIANT = 32;
    }
}

/// The flags of an access.
pub mod access {
    codes! { u8:
        /// A volatile access.
        VOLATILE = 1;
        /// An atomic access whose scope is the domain.
        ATOMIC_IN_DOMAIN = 2;
        /// An atomic access whose scope is the group.
        ATOMIC = 3;
        /// It goes through the asynchronous proxy.
        ASYNC_PROXY = 4;
        /// The agent performs it as one operation.
        COLLECTIVE = 8;
        /// It belongs to the next transfer of the same lanes.
        HELD = 16;
        /// A record follows for each span.
        LISTED = 32;
        /// The footprint is a box.
        BOX = 64;
    }
}

/// The parts of an object's key, which are added to its number.
pub mod key {
    codes! { u32:
        /// A barrier.
        BARRIER = 1 << 28;
        /// A phase barrier.
        PHASE_BARRIER = 2 << 28;
        /// A semaphore.
        SEMAPHORE = 3 << 28;
        /// A circular buffer.
        CIRCULAR_BUFFER = 4 << 28;
        /// A mailbox.
        MAILBOX = 5 << 28;
        /// A mutex.
        MUTEX = 6 << 28;
        /// A flag.
        FLAG = 7 << 28;
        /// The group has one such object, and not one in each domain.
        OF_GROUP = 1 << 27;
    }
}

/// The flags of the control block.
pub mod control {
    codes! { u32:
        /// Each lane is a thread.
        INDEPENDENT_LANES = 1;
        /// A domain's memories and objects go away with its last agent.
        DOMAINS_EXPIRE = 2;
        /// Not every access is recorded.
        LACKS_ACCESSES = 4;
        /// Some records show only that an operation was queued.
        LACKS_RETURNS = 8;
        /// Not every wait for a queue is recorded.
        LACKS_COMPLETIONS = 16;
        /// Each ring has a read cursor, for which its writer waits. This needs version 2.
        READ_CURSORS = 32;
    }
}

/// The flags in the head of a ring.
pub mod ring {
    codes! { u32:
        /// No agent runs here.
        ABSENT = 1;
        /// An object found no free tally.
        TALLIES_FULL = 2;
    }
}
