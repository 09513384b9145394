//! Takes a dump of the debug buffer that a simulated kernel has recorded itself into.

use trace_formats::buffer::{CONTROL_BYTES, Layout, MAGIC};

use super::Allocation;
use super::allocation::PAGE_BYTES;

/// A longer dump is cut off, and its reader counts the rest as lost.
const LARGEST_DUMP: u64 = 1 << 32;

/// Whether a kernel has written the control block of a debug buffer at the start of `allocation`.
pub(super) fn is_one(allocation: &Allocation) -> bool {
    let mut magic = [0; MAGIC.len()];
    let first_page = allocation.pages.get(&0);
    first_page.is_some_and(|page| page.read(0, &mut magic).is_known()) && magic == MAGIC
}

/// Lays what was written to `buffer` over `dump`. A word that has no stand-in is 0, which is how a
/// record says that a digest is unknown.
pub(super) fn add_to(dump: &mut Vec<u8>, buffer: &Allocation) {
    let mut control = [0; CONTROL_BYTES];
    buffer.read(0, &mut control);
    let stated = Layout::parse(&control).map_or(CONTROL_BYTES as u64, |layout| layout.bytes());
    let bytes = stated.min(buffer.bytes).min(LARGEST_DUMP) as usize;
    dump.resize(dump.len().max(bytes), 0);
    for (number, page) in &buffer.pages {
        let rest = dump.get_mut((number * PAGE_BYTES) as usize..).unwrap_or_default();
        for (word, offset) in rest.as_chunks_mut().0.iter_mut().zip((0..PAGE_BYTES).step_by(4)) {
            let mut value = [0; 4];
            if page.read(offset, &mut value).has_bits() && value != [0; 4] {
                *word = value;
            }
        }
    }
}
