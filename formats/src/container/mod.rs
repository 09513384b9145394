//! The binary container, `.trace.zst`. `docs/trace-format.md` specifies it.
//!
//! Invariant: a stream ends quietly only where the file proves that nothing of it is missing.
//! The container checks structure. Whether ids fit their tables is the consumer's to check.

mod ahead;
mod atomic_file;
mod catalog;
mod chunk;
mod events;
mod file;
mod index;
mod scan;
mod steps;
mod storage;
mod tables;
mod timings;
mod wire;
mod writer;

pub use atomic_file::AtomicFile;
pub use file::TraceFile;
pub use storage::Storage;
pub use writer::TraceWriter;

use crate::ReadError;

/// What the decompressed stream starts with. The version follows.
const MAGIC: [u8; 8] = *b"\x89TRACE\r\n";
const VERSION: u32 = 1;
const PREAMBLE_BYTES: usize = 12;
const ZSTD_MAGIC: [u8; 4] = 0xfd2f_b528_u32.to_le_bytes();
const NEEDS_NEWER: &str = "install a newer trace-analyze";

fn fault(offset: u64, problem: impl Into<String>) -> ReadError {
    ReadError::Binary { offset, problem: problem.into() }
}

fn starts_skippable_frame(bytes: &[u8]) -> bool {
    matches!(bytes, [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..])
}

fn is_compressed(start: &[u8]) -> bool {
    start.starts_with(&ZSTD_MAGIC) || starts_skippable_frame(start)
}

/// Whether a file that begins with `start` may be a container. Any zstd stream may.
pub(crate) fn recognises(start: &[u8]) -> bool {
    is_compressed(start) || start.starts_with(&MAGIC)
}
