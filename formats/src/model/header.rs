//! What a trace says about itself.

use serde::{Deserialize, Serialize};

/// Where a trace came from, and what it can and cannot show.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Header {
    /// The program that wrote the trace.
    pub producer: String,
    /// The accelerator, such as `gfx942`.
    pub target: Option<String>,
    /// The kernel's name.
    pub kernel: Option<String>,
    /// The file that [`Site::line`](crate::Site::line) counts lines in.
    pub file: Option<String>,
    /// The simulator schedule that reproduces the trace.
    pub schedule: Option<String>,
    /// How many groups the launch had. The trace may hold fewer.
    pub launched_groups: Option<u64>,
    /// How many of those the trace holds, where some of its groups stand for several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checked_groups: Option<u64>,
    /// How many of those had their footprints in global memory compared with each other.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compared_groups: Option<u64>,
    /// How many instructions of the kernel touch global memory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub global_sites: Option<u64>,
    /// How many of those ran, and were checked wherever they did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checked_global_sites: Option<u64>,
    /// Which kinds of evidence were recorded.
    pub knows: Knows,
    /// Evidence that is missing from the whole trace. Each entry rules out a clean verdict.
    pub gaps: Vec<String>,
    /// What lies outside the trace by design, such as global memory. Reports list these.
    pub unchecked: Vec<String>,
    /// What the producer had to assume, such as a launch size. Reports list these.
    pub assumptions: Vec<String>,
    /// The target's names for the usual fixes.
    pub vocabulary: Vocabulary,
    /// The clock behind the trace's [`Timing`](crate::Timing)s, if it has any.
    pub time: Option<TimeBase>,
    /// The variables of the source that lie in the groups' memories.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub variables: Vec<Variable>,
    /// Every instruction of the kernel that can touch checked memory or synchronise, if the
    /// producer knows them all. One was reached if a group has a [`Site`](crate::Site) for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checkable: Option<Vec<Checkable>>,
    /// For a program of several files, which has no [`Self::checkable`]: the synchronising
    /// instructions that never ran, if the producer has looked for them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unreached: Option<Vec<Unreached>>,
}

/// A synchronising instruction that never ran.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Unreached {
    /// The instruction's name.
    pub instruction: String,
    /// The name of its object, without the part that says where that lies. With none it may work on
    /// any.
    pub object: Option<String>,
    /// Where it is, such as `kernel.cpp:12`.
    pub place: String,
}

impl Unreached {
    /// The instruction at `place`.
    pub fn new(instruction: impl Into<String>, object: Option<String>, place: String) -> Self {
        Self { instruction: instruction.into(), object, place }
    }
}

impl std::fmt::Display for Unreached {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&self.instruction)?;
        self.object.iter().try_for_each(|object| write!(out, " on {object}"))?;
        write!(out, " at {}", self.place)
    }
}

/// An instruction that can touch checked memory or synchronise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "[u32; 2]", into = "[u32; 2]")]
#[non_exhaustive]
pub struct Checkable {
    /// Its [`Site::instruction`](crate::Site::instruction).
    pub instruction: u32,
    /// Its [`Site::line`](crate::Site::line).
    pub line: u32,
}

impl Checkable {
    /// The most that a header is sure to have room for.
    pub const MOST: usize = 40_000;

    /// The instruction with this id, on this line.
    pub fn new(instruction: u32, line: u32) -> Self {
        Self { instruction, line }
    }
}

impl From<[u32; 2]> for Checkable {
    fn from([instruction, line]: [u32; 2]) -> Self {
        Self { instruction, line }
    }
}

impl From<Checkable> for [u32; 2] {
    fn from(checkable: Checkable) -> Self {
        [checkable.instruction, checkable.line]
    }
}

/// A named part of a memory.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Variable {
    /// As the source writes it.
    pub name: String,
    /// It lies in each memory whose name starts so.
    pub memory: String,
    /// The address of its first byte.
    pub start: u32,
    /// Its size.
    pub bytes: u32,
    /// For an array whose type is known, its extents, the outermost first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub dimensions: Vec<u32>,
}

impl Variable {
    /// The most that a header is sure to have room for.
    pub const MOST: usize = 256;

    /// The variable at `start` in `memory`.
    pub fn new(name: impl Into<String>, memory: impl Into<String>, start: u32, bytes: u32) -> Self {
        Self { name: name.into(), memory: memory.into(), start, bytes, dimensions: Vec::new() }
    }
}

impl Header {
    /// The header of a trace that records everything.
    pub fn new(producer: impl Into<String>) -> Self {
        Self { producer: producer.into(), ..Self::default() }
    }
}

/// The kinds of evidence in a trace. The default is all of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Knows {
    /// Synchronisation is recorded as events. A profile holds timings alone.
    pub synchronisation: bool,
    /// Every access to the group's memories is recorded.
    pub accesses: bool,
    /// [`Event::returned`](crate::Event::returned) is true to life. Without it an event shows only
    /// that an operation was queued, and the agent may be stuck at any wait before it.
    pub returns: bool,
    /// Every wait for a queue is recorded as an [`Op::Drain`](crate::Op::Drain).
    pub completions: bool,
}

impl Default for Knows {
    fn default() -> Self {
        Self { synchronisation: true, accesses: true, returns: true, completions: true }
    }
}

/// Instructions that help texts may name, so that the analyzer need know no vendor.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Vocabulary {
    /// A barrier among the agents of one domain, such as `s_barrier`.
    pub barrier: Option<String>,
    /// A barrier across domains, such as a cluster barrier.
    pub group_barrier: Option<String>,
    /// A barrier among the lanes of one agent.
    pub lane_barrier: Option<String>,
    /// The fence between ordinary accesses and the asynchronous proxy.
    pub proxy_fence: Option<String>,
    /// What releases global memory to the device, ahead of the write of a flag.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<String>,
    /// What acquires global memory from the device, after the read of a flag.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub acquire: Option<String>,
    /// What empties an agent's private cache.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub private_acquire: Option<String>,
    /// How an instruction names the scope of the device, such as `.gpu`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device_scope: Option<String>,
    /// In a trace whose agents are whole launches and copies, the change to the host's code that
    /// repairs what it shows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host_repair: Option<String>,
    /// The note of a race that only an event with no [`Promise`](crate::Promise) rules out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unpromised: Option<String>,
}

/// The clock that timings are read from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct TimeBase {
    /// The cycles come from a simulator's latency model, not from a device.
    pub modelled: bool,
    /// Cycles in a second, where known.
    pub hertz: Option<u64>,
}
