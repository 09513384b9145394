//! The largest sizes that a trace may declare. Readers refuse more.

/// Agents in one group.
pub const AGENTS: usize = 2048;
/// Lanes in one agent.
pub const LANES: u32 = 64;
/// Memories in one group.
pub const MEMORIES: usize = 4096;
/// Queues in one group.
pub const QUEUES: usize = 4096;
/// Sites, source lines, objects or texts in one group, each.
pub const TABLE_ENTRIES: usize = 1 << 20;
/// Accesses that one agent has defined and not forgotten.
pub const DEFINITIONS: usize = 1 << 16;
/// Spans in one footprint.
pub const SPANS: usize = 1 << 16;
/// Bytes in one memory, and so in one span.
pub const MEMORY_BYTES: u32 = 1 << 26;
/// Groups in one trace.
pub const GROUPS: usize = 1 << 20;

/// Chunks in a container.
pub(crate) const CHUNKS: usize = 1 << 22;
/// Bytes in the payload of one chunk, decompressed.
pub(crate) const CHUNK_BYTES: usize = 1 << 23;
/// Bytes in the payload of a header or tables chunk.
pub(crate) const JSON_CHUNK_BYTES: usize = 1 << 20;
/// Bytes in all the tables chunks of one group.
pub(crate) const TABLE_BYTES: usize = 1 << 26;
/// Distinct events, or timings, in one chunk.
pub(crate) const CHUNK_ENTRIES: usize = 1 << 16;
/// Words, or spans, in one chunk.
pub(crate) const CHUNK_WORDS: usize = 1 << 19;

/// Bytes of a text in which its first statement is sought.
pub const TEXT_BYTES: usize = 1 << 31;
/// Bytes in one line of the text form.
pub const LINE_BYTES: usize = 1 << 22;
/// Words in one line of the text form.
pub(crate) const LINE_WORDS: usize = 64;
/// `repeat` blocks inside each other.
pub(crate) const NESTING: usize = 8;
/// Lines in one `repeat` block.
pub(crate) const BLOCK_LINES: usize = 1 << 20;
/// Steps that the lists and `repeat` blocks of one text expand to, so that a few lines cannot take
/// hours. Steps that are written out have no limit.
pub(crate) const EXPANDED_STEPS: usize = 1 << 28;
pub(crate) const EXPANDED_SPANS: usize = u32::MAX as usize;
/// Likewise in a text that is parsed into memory, and its spans.
pub(crate) const HELD_STEPS: usize = 1 << 20;
pub(crate) const HELD_SPANS: usize = 1 << 23;
/// Lines of a group that get a site of their own. Later ones share sites where they can.
pub(crate) const LINE_SITES: usize = 1 << 18;
