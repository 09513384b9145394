//! The largest sizes that a trace may declare. Readers refuse more.

/// Agents in one group.
pub const AGENTS: usize = 1024;
/// Lanes in one agent.
pub const LANES: u32 = 64;
/// Memories in one group.
pub const MEMORIES: usize = 1024;
/// Queues in one group.
pub const QUEUES: usize = 4096;
/// Sites, objects or texts in one group, each.
pub const TABLE_ENTRIES: usize = 1 << 20;
/// Accesses that one agent has defined and not forgotten.
pub const DEFINITIONS: usize = 1 << 16;
/// Spans in one footprint.
pub const SPANS: usize = 1 << 16;
/// Bytes in one memory, and so in one span.
pub const MEMORY_BYTES: u32 = 1 << 26;
