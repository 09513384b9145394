//! A group and its tables: who runs, on which memory, through which objects, from which code.

use serde::{Deserialize, Serialize};

use super::{AgentId, MemoryId, ObjectId, QueueId, Site, SiteId, TextId};

/// The unit of analysis: a workgroup, a cluster, or the tiles of one program. Groups share nothing.
///
/// Agents and memories are fixed before the first event. The other tables grow during the run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Group {
    /// What reports call it, such as `workgroup (3, 0, 0)`.
    pub name: String,
    /// Everything that has a program order.
    pub agents: Vec<Agent>,
    /// The checked memories.
    pub memories: Vec<Memory>,
    /// The kinds of queue. Every agent has its own instance of each.
    pub queues: Vec<Queue>,
    /// The synchronisation objects.
    pub objects: Vec<Object>,
    /// The places in the program that events come from.
    pub sites: Vec<Site>,
    /// Register names and reasons that events refer to.
    pub texts: Vec<String>,
}

fn push<T>(table: &mut Vec<T>, entry: T) -> u32 {
    table.push(entry);
    table.len() as u32 - 1
}

impl Group {
    /// A group with empty tables.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// Appends an agent.
    pub fn add_agent(&mut self, agent: Agent) -> AgentId {
        AgentId(push(&mut self.agents, agent))
    }

    /// Appends a memory.
    pub fn add_memory(&mut self, memory: Memory) -> MemoryId {
        MemoryId(push(&mut self.memories, memory))
    }

    /// Appends a kind of queue.
    pub fn add_queue(&mut self, queue: Queue) -> QueueId {
        QueueId(push(&mut self.queues, queue))
    }

    /// Appends an object.
    pub fn add_object(&mut self, object: Object) -> ObjectId {
        ObjectId(push(&mut self.objects, object))
    }

    /// Appends a site.
    pub fn add_site(&mut self, site: Site) -> SiteId {
        SiteId(push(&mut self.sites, site))
    }

    /// Appends a text.
    pub fn add_text(&mut self, text: impl Into<String>) -> TextId {
        TextId(push(&mut self.texts, text.into()))
    }
}

/// Anything with its own program order: a wave, a warp, a RISC-V core, a Tensix thread.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Agent {
    /// What reports call it, such as `wave 4`.
    pub name: String,
    /// How many lanes it has.
    pub lanes: u32,
    /// Each lane is a thread, so two lanes can race. Otherwise they run in lockstep.
    #[serde(default)]
    pub independent_lanes: bool,
    /// The part of the group that [`Scope::Domain`](crate::Scope::Domain) covers: its CTA in a
    /// cluster.
    #[serde(default)]
    pub domain: u32,
    /// The domains that [`Scope::Cluster`](crate::Scope::Cluster) covers share this number.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub cluster: u32,
    /// The clusters that [`Scope::Device`](crate::Scope::Device) covers share this number.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub device: u32,
    /// The agent that runs, later, the instructions that this one queues.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub feeds: Option<AgentId>,
}

fn is_zero(number: &u32) -> bool {
    *number == 0
}

impl Agent {
    /// An agent of domain 0 whose lanes run in lockstep.
    pub fn new(name: impl Into<String>, lanes: u32) -> Self {
        Self {
            name: name.into(),
            lanes,
            independent_lanes: false,
            domain: 0,
            cluster: 0,
            device: 0,
            feeds: None,
        }
    }
}

/// An address space whose accesses are checked. Addresses start at 0.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Memory {
    /// What reports call it, such as `LDS`.
    pub name: String,
    /// Its size. An access past it is out of bounds.
    pub bytes: u32,
    /// The domain with whose last agent the memory goes away, if any.
    #[serde(default)]
    pub owner: Option<u32>,
    /// No such memory is this large. A read from here on returns 0, and programs use that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reads_zero_from: Option<u32>,
    /// Set for global memory: it is this part of the buffer that it is named after.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window: Option<Window>,
    /// What an address stands for, if not a byte, such as `bank`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unit: Option<String>,
    /// If not 0, an address is a bit, and a [unit](Self::unit) has this many.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub unit_bits: u32,
    /// The help for a race here between agents of which neither follows the other.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remedy: Option<String>,
    /// Why a race with a volatile read on a queue is only a warning here.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tolerance: Option<String>,
}

/// Where a memory lies in a buffer of global memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Window {
    /// The byte of the buffer that is the memory's address 0.
    pub offset: u64,
    /// The size of the buffer's elements, or 0 if that is unknown.
    #[serde(default)]
    pub element_bytes: u32,
}

impl Window {
    /// The part of a buffer from `offset` on.
    pub fn new(offset: u64, element_bytes: u32) -> Self {
        Self { offset, element_bytes }
    }
}

impl Memory {
    /// A memory that outlives every agent.
    pub fn new(name: impl Into<String>, bytes: u32) -> Self {
        Self {
            name: name.into(),
            bytes,
            owner: None,
            reads_zero_from: None,
            window: None,
            unit: None,
            unit_bits: 0,
            remedy: None,
            tolerance: None,
        }
    }
}

/// A path on which accesses finish later than they start: a wait counter, commit groups, a unit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Queue {
    /// What reports call it, such as `lgkmcnt`.
    pub name: String,
    /// The instruction that empties it, for help texts, such as `s_waitcnt lgkmcnt(0)`.
    #[serde(default)]
    pub wait: Option<String>,
    /// One thread's accesses on it take effect in order, so they never race with each other.
    #[serde(default)]
    pub in_order: bool,
    /// The agents of a domain reach global memory through it in one order. So for them a global
    /// access on it is complete at issue.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub shared: bool,
    /// The instruction that waits for an atomic access on it, if [`Self::wait`] does not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub atomic_wait: Option<String>,
}

impl Queue {
    /// A queue whose accesses may overtake each other.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), wait: None, in_order: false, shared: false, atomic_wait: None }
    }
}

/// Something that agents synchronise through.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Object {
    /// What reports call it, such as `MATH_PACK` or `mbarrier 0x18`.
    pub name: String,
    /// Which operations apply to it.
    pub kind: ObjectKind,
    /// The domain with whose last agent the object goes away, if any.
    #[serde(default)]
    pub owner: Option<u32>,
    /// Set for a flag that is a word of global memory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub word: Option<Word>,
}

/// Where a flag lies in global memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Word {
    /// The memory, which has a [`Window`].
    pub memory: MemoryId,
    /// The address of its first byte there.
    pub address: u32,
}

impl Word {
    /// The word at `address` of `memory`.
    pub fn new(memory: MemoryId, address: u32) -> Self {
        Self { memory, address }
    }
}

impl Object {
    /// An object that outlives every agent.
    pub fn new(name: impl Into<String>, kind: ObjectKind) -> Self {
        Self { name: name.into(), kind, owner: None, word: None }
    }
}

/// The kinds of object, each with its state at the start of the trace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ObjectKind {
    /// Pairs arrivals by count, never by site: a workgroup, named or cluster barrier.
    Barrier {
        /// Who an arrival with no count waits for, until they exit. Empty means every agent.
        #[serde(default)]
        members: Vec<AgentId>,
    },
    /// Completes a phase when its arrivals and its bytes are all in: an mbarrier.
    PhaseBarrier {
        /// Arrivals in a phase, if it is initialised before the trace starts.
        count: Option<u32>,
    },
    /// A counter whose posts and gets never block, with separate waits.
    Semaphore {
        /// The value at the start.
        value: u32,
        /// The depth that [`Until::Room`](crate::Until::Room) waits for, if it has been set.
        max: Option<u32>,
        /// Where posts saturate. Gets stop at 0.
        ceiling: u32,
    },
    /// A ring of pages, kept as counts of the pages pushed and popped.
    CircularBuffer {
        /// Its capacity, if it has been set.
        pages: Option<u32>,
        /// Where both counters start.
        start: u32,
        /// The width at which both counters wrap, 1 to 32.
        counter_bits: u32,
    },
    /// A queue of messages. A receive blocks while it is empty, a send while it is full.
    Mailbox {
        /// How many messages it holds.
        capacity: u32,
    },
    /// A lock. Its holder may take it again, and that is not counted.
    Mutex,
    /// A word that is stored, updated and polled. Any other release and acquire is one too.
    Flag {
        /// The value at the start, if known.
        value: Option<u64>,
    },
}
