//! Everything in a stream that is not an access.

use serde::{Deserialize, Serialize};

use super::{AccessId, Lanes, ObjectId, QueueId, SiteId, TextId};

/// One operation of one agent.
///
/// A wait stands in its stream where it returned, with its failed polls left out. Waits that never
/// returned stand last; there are several only where different lanes are stuck in different places.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Event {
    /// The instruction.
    pub site: SiteId,
    /// What it does.
    pub op: Op,
    /// The object it works on. [`Op`] says which operations need one, and of which kind.
    pub object: Option<ObjectId>,
    /// The lanes that take part. It matters only where lanes are independent.
    pub lanes: Lanes,
    /// Whether it also orders memory. An operation uses whichever half applies to it.
    pub order: Order,
    /// Which agents it orders memory for.
    pub scope: Scope,
    /// A release that takes effect only after the accesses issued on this queue so far, and so
    /// publishes them, whatever its order, although the agent has not waited for them.
    pub carries: Option<QueueId>,
    /// False for a wait that was entered and had not returned when the trace ended.
    pub returned: bool,
    /// How much of its order the target's manual promises.
    #[serde(default)]
    pub promise: Promise,
}

impl Event {
    /// An operation of all lanes with no object.
    #[inline]
    pub fn new(site: SiteId, op: Op) -> Self {
        let order = Order::AcquireRelease;
        let scope = Scope::Group;
        Self {
            site,
            op,
            object: None,
            lanes: Lanes::ALL,
            order,
            scope,
            carries: None,
            returned: true,
            promise: Promise::All,
        }
    }

    /// An operation of all lanes on `object`, ordering memory for the whole group.
    #[inline]
    pub fn on(object: ObjectId, site: SiteId, op: Op) -> Self {
        Self { object: Some(object), ..Self::new(site, op) }
    }
}

/// What an event does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Op {
    /// Proves the agent's accesses on a queue complete, oldest first, for the event's lanes.
    Drain {
        /// The queue.
        queue: QueueId,
        /// How many of the newest may still be in flight. It counts the accesses in this stream,
        /// not the hardware's operations or commit groups.
        pending: u32,
    },
    /// A barrier among the event's lanes.
    SyncLanes,
    /// Makes earlier relaxed waits acquire, and later relaxed signals release.
    Fence,
    /// Orders the ordinary accesses that happen before it with the asynchronous proxy.
    ProxyFence,

    /// Barrier: arrives with all the agent's lanes, and goes on.
    Arrive {
        /// The lanes that complete a generation. With none, it takes every live member.
        expected: Option<u32>,
    },
    /// Barrier: waits for the generation of the agent's last arrival.
    Await,
    /// Barrier: arrives, then waits.
    Meet {
        /// As in [`Op::Arrive`].
        expected: Option<u32>,
    },

    /// Phase barrier, semaphore or circular buffer: starts it afresh.
    Init {
        /// A semaphore's value, or where a buffer's counters start. 0 for a phase barrier.
        value: u32,
        /// The arrivals in a phase, a semaphore's max, or a buffer's pages.
        depth: u32,
    },
    /// Phase barrier: ends its life.
    Invalidate,
    /// Phase barrier: expects more bytes, then arrives.
    Signal {
        /// The arrivals of all the event's lanes together. It may be 0.
        count: u32,
        /// Bytes that the phase must also wait for, or, if negative, bytes that have come.
        bytes: i32,
        /// Later phases expect `count` fewer arrivals.
        leave: bool,
    },
    /// Phase barrier: starts a copy whose bytes count towards the current phase. Its accesses are
    /// complete for those who see that phase end. It publishes nothing else.
    Transfer {
        /// The bytes it delivers.
        bytes: u32,
        /// Its access to the destination, if that is checked memory.
        write: Option<AccessId>,
        /// Its access to the source, likewise.
        read: Option<AccessId>,
    },
    /// Phase barrier: waits for a phase to end.
    WaitPhase {
        /// Which one.
        phase: Phase,
        /// The load that the choice of barrier or phase was computed from.
        origin: Option<Origin>,
    },

    /// Semaphore: adds to the value. Circular buffer: pushes pages.
    Post {
        /// How much.
        count: u32,
    },
    /// Semaphore: takes from the value, without blocking. Circular buffer: pops pages.
    Get {
        /// How much.
        count: u32,
    },
    /// Semaphore, circular buffer or flag: waits for a value, and consumes nothing. A buffer's
    /// value is the number of pages in it. A flag's wait is any load of it.
    Wait {
        /// The condition.
        until: Until,
        /// What the last poll read, if known. For a buffer it is the other side's counter: pages
        /// popped for [`Until::Room`], else pages pushed.
        seen: Option<u64>,
    },

    /// Mailbox: appends a message.
    Send,
    /// Mailbox: takes the oldest message.
    Receive,
    /// Mutex: takes it.
    Lock,
    /// Mutex: frees it.
    Unlock,

    /// Flag: replaces its value, and with it what earlier writes had published. Where the word can
    /// also race, the stream holds an access beside this event.
    Store {
        /// The new value, if known.
        value: Option<u64>,
    },
    /// Flag: reads and writes it at once, which keeps what earlier writes had published.
    Update {
        /// The new value, if known.
        value: Option<u64>,
    },

    /// The instruction touches a register that an asynchronous operation still owns.
    TouchRegister {
        /// The register's name.
        register: TextId,
        /// The instruction that owns it.
        owner: SiteId,
        /// The queue on which the owner has not been waited for.
        queue: QueueId,
        /// The touch is a write.
        write: bool,
    },
    /// The event's lanes are at an instruction that other lanes must run with them, and do not.
    Diverge {
        /// The missing lanes.
        absent: Lanes,
        /// Where one of them is.
        at: SiteId,
    },
    /// The agent ends. It publishes what is complete to the barriers that it is a member of.
    Exit,
    /// The producer could not follow the agent past this point.
    Unknown {
        /// Why, and what the user can do about it.
        reason: TextId,
    },
    /// Records of this agent are missing here.
    Lost {
        /// How many, or 0 if nobody counted.
        records: u64,
    },
    /// Any object: what the agent did to it in the whole run, lost records included, modulo 2^32.
    /// It changes nothing. It stands after a [`Op::Lost`], before the agent's stuck waits or exit.
    Tally {
        /// The sum of its posts, arrivals, sends, unlocks and stores.
        given: u32,
        /// The sum of its gets, receives and locks, and its returns from a barrier or phase.
        taken: u32,
    },
    /// The event's lanes have all come to an instruction that they must run together. It promises
    /// nothing about memory, but in practice their earlier reads are over.
    Converge,
    /// The event's lanes have passed each other values computed from what they last read at a
    /// site. Those reads are over, for all of these lanes.
    Exchange {
        /// The site of the reads.
        load: SiteId,
    },

    /// Starts to write back the [dirty](crate::Route::Dirty) writes that the agent follows.
    WriteBack,
    /// The agent has waited for a queue. The global accesses on it that the agent knows complete
    /// are now out of its domain, dirty ones only if a write back has covered them. Any later write
    /// of a flag publishes them.
    Settle {
        /// The queue.
        queue: QueueId,
    },
    /// With domain scope, empties the agent's [private](crate::Route::Private) cache. With a wider
    /// one it empties the domain's, which acquires all that the agent has seen published.
    InvalidateCache,
    /// The event's lanes touch global memory outside the buffer that their address comes from.
    Overrun {
        /// The buffer's name.
        buffer: TextId,
        /// The byte that lies furthest outside, from the buffer's start.
        offset: i64,
        /// The buffer's size.
        size: u64,
        /// The size of its elements, or 0 if that is unknown.
        element_bytes: u16,
        /// The touch is a write.
        write: bool,
    },
    /// The event's lanes use bytes that started with no contents, and that nothing wrote.
    ReadUnwritten {
        /// The buffer's name.
        buffer: TextId,
        /// The first such byte.
        offset: u64,
        /// The size of its elements, or 0 if that is unknown.
        element_bytes: u16,
    },
    /// The domains that run all wait, and the launch has more that a device has no room to start.
    CannotStart {
        /// How many must be resident at once, at least.
        needed: u64,
        /// How many there is room for.
        room: u64,
        /// No device of the target has more room, so the stuck waits never fire. Otherwise `room`
        /// is only what is certain, and the run went on.
        certain: bool,
    },
    /// The event's lanes do what the target's manual forbids, and only the producer can see that.
    Misuse {
        /// What sort of thing is misused.
        of: Misused,
        /// What the agent does: a sentence with its subject left out.
        what: TextId,
        /// What to change. For a fence it is the instruction that must come before this one.
        remedy: TextId,
        /// Another instruction that has a part in it.
        related: Option<Related>,
        /// Working programs do it too.
        tolerated: bool,
    },
    /// A wait for something that is no object, such as registers. It orders nothing, so it is
    /// recorded only if it never returns.
    Request {
        /// What it waits on.
        resource: TextId,
        /// What it waits for.
        wanted: TextId,
        /// What there is instead, and why.
        found: TextId,
        /// What to change.
        remedy: TextId,
    },
}

impl Op {
    /// Whether the agent can be stuck here.
    pub fn can_block(&self) -> bool {
        use Op::*;
        matches!(
            self,
            SyncLanes
                | Await
                | Meet { .. }
                | WaitPhase { .. }
                | Wait { .. }
                | Send
                | Receive
                | Lock
                | Request { .. }
        )
    }
}

/// What an [`Op::Misuse`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Misused {
    /// An instruction, by an operand or an order that leaves it undefined.
    Instruction,
    /// The mask of the lanes that take part in an operation.
    Mask,
    /// A value from a lane that took no part.
    Lane,
    /// A barrier that all threads must reach.
    Barrier,
    /// An instruction that needs a fence before it.
    Fence,
    /// A value that nothing wrote.
    Value,
    /// A variable, by an address outside it.
    Variable,
    /// A counter that an earlier launch has left. Its sentence has a subject of its own.
    Counter,
    /// A register, sooner after its last use than hardware allows.
    Register,
    /// A request that is still on its way when its kernel ends.
    Request,
}

/// The other instruction of an [`Op::Misuse`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Related {
    /// The instruction.
    pub site: SiteId,
    /// What happens there.
    pub label: TextId,
}

impl Related {
    /// The instruction at `site`, with its label.
    pub fn new(site: SiteId, label: TextId) -> Self {
        Self { site, label }
    }
}

/// How much of an event's order the target's manual promises. Devices are taken to give all of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Promise {
    /// All of it.
    #[default]
    All,
    /// For a fence: none for what its domain has done outside that domain's own memories.
    OwnMemory,
    /// None for a drain or a fence. For a release, none for the agent's own accesses that are
    /// complete at issue.
    Nothing,
}

/// Which phase of a phase barrier a wait means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Phase {
    /// Passes while the current phase has the other parity; `true` is odd.
    Parity(bool),
    /// The phase, counted from initialisation, that an arrival returned. Hardware keeps only its
    /// parity, so it passes as [`Phase::Parity`] does.
    Token(u32),
}

/// The load of checked memory behind a wait's operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Origin {
    /// The load.
    pub site: SiteId,
    /// What it read.
    pub value: u64,
}

impl Origin {
    /// The load at `site`, which read `value`.
    pub fn new(site: SiteId, value: u64) -> Self {
        Self { site, value }
    }
}

/// The condition that ends an [`Op::Wait`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Until {
    /// Not known, or a single read. The wait follows whatever produced the value that it saw.
    Any,
    /// The value is this or more. For a buffer, `AtLeast(0)` with `seen` is a poll for an unknown
    /// amount.
    AtLeast(u64),
    /// The value is this or less.
    AtMost(u64),
    /// The value is this.
    Equal(u64),
    /// The value is anything else. A spin that is stuck on a value waits for this.
    Not(u64),
    /// This much can be posted without passing the depth. For a buffer, `Room(0)` with `seen` is a
    /// poll for an unknown amount.
    Room(u32),
}

/// The memory order of an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Order {
    /// It orders execution, and memory only through fences.
    Relaxed,
    /// It learns what was published.
    Acquire,
    /// It publishes what is complete.
    Release,
    /// Both.
    AcquireRelease,
}

impl Order {
    /// Whether it includes the acquiring half.
    #[inline]
    pub fn acquires(self) -> bool {
        matches!(self, Self::Acquire | Self::AcquireRelease)
    }

    /// Whether it includes the releasing half.
    #[inline]
    pub fn releases(self) -> bool {
        matches!(self, Self::Release | Self::AcquireRelease)
    }
}

/// The agents that an ordering covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Scope {
    /// Those with the same [`Agent::domain`](crate::Agent::domain).
    Domain,
    /// All of them.
    Group,
    /// Those with the same [`Agent::cluster`](crate::Agent::cluster) and device.
    Cluster,
    /// Those with the same [`Agent::device`](crate::Agent::device).
    Device,
    /// Those of every device, which is as wide as [`Self::Group`].
    System,
}
