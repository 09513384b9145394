//! Which bytes have been written so far, of the buffers that start with no contents.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::DeviceMemory;
use crate::global::{GlobalAccess, Operation};

const CHUNK_BYTES: u64 = u64::BITS as u64;

/// A bit for each byte, by the number of its chunk.
#[derive(Default)]
pub(crate) struct Written(FxHashMap<u64, u64>);

/// Each chunk that `bytes` meet, with their bits in it.
fn chunks(bytes: Range<u64>) -> impl Iterator<Item = (u64, u64)> {
    (bytes.start / CHUNK_BYTES..bytes.end.div_ceil(CHUNK_BYTES)).map(move |chunk| {
        let first = bytes.start.saturating_sub(chunk * CHUNK_BYTES);
        let end = (bytes.end - chunk * CHUNK_BYTES).min(CHUNK_BYTES);
        (chunk, u64::MAX >> (CHUNK_BYTES - (end - first)) << first)
    })
}

impl Written {
    /// Takes in an access. Returns each lane that reads a byte which nothing has written, with the
    /// address of that byte.
    pub fn add(&mut self, access: &GlobalAccess, memory: &DeviceMemory) -> Vec<(usize, u64)> {
        let reads = !matches!(
            access.operation,
            Operation::Store | Operation::Update { overwrites: true, .. }
        );
        let mut unwritten = Vec::new();
        access.for_each_span(|lane, span| {
            let buffer = memory.locate(span.start).filter(|(it, _)| it.starts_unwritten);
            if buffer.is_none_or(|(it, _)| span.end > it.addresses().end) {
                return;
            }
            let mut first = None;
            for (chunk, bits) in chunks(span) {
                let missing = bits & !self.0.get(&chunk).copied().unwrap_or(0);
                if missing != 0 {
                    first.get_or_insert(chunk * CHUNK_BYTES + u64::from(missing.trailing_zeros()));
                }
                if access.operation.writes() {
                    *self.0.entry(chunk).or_default() |= bits;
                }
            }
            unwritten.extend(first.filter(|_| reads).map(|address| (lane, address)));
        });
        unwritten
    }
}
