//! What memory outside the simulated tiles holds.
//!
//! A byte is known where the host wrote it, until a launch in which any kernel writes it. That does
//! not depend on the schedule or on the other groups of tiles, so every run can share one table.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::arch::Xy;
use crate::memory::Ram;

const PAGE_BITS: u32 = 12;

#[derive(Clone, Debug, PartialEq, Eq)]
struct Write {
    /// The host's step that made it, or that launched the kernel that did.
    step: usize,
    addresses: Range<u64>,
    /// Where the host's bytes start in the recording's data.
    data: Option<usize>,
}

/// The writes that touch each page, in the order of the host's steps.
#[derive(Clone, Debug, Default)]
pub struct ExternalMemory {
    pages: FxHashMap<(Xy, u64), Vec<Write>>,
}

fn pages(addresses: &Range<u64>) -> Range<u64> {
    addresses.start >> PAGE_BITS..addresses.end.div_ceil(1 << PAGE_BITS)
}

impl ExternalMemory {
    /// Adds a write of the host, or with no `data` one of a kernel.
    pub fn write(&mut self, tile: Xy, address: u64, bytes: u32, step: usize, data: Option<usize>) {
        let write = Write { step, addresses: address..address.saturating_add(bytes.into()), data };
        for page in pages(&write.addresses) {
            let writes = self.pages.entry((tile, page)).or_default();
            let position = writes.partition_point(|earlier| earlier.step <= step);
            if writes[..position].last() != Some(&write) {
                writes.insert(position, write.clone());
            }
            debug_assert!(writes.get(position + 1).is_none_or(|later| later.step > step));
        }
    }

    /// What a kernel reads while the host is at `step`.
    pub fn read(&self, tile: Xy, address: u64, bytes: u32, step: usize, data: &[u8]) -> Ram {
        let wanted = address..address.saturating_add(bytes.into());
        let mut contents = Ram::unknown(bytes);
        for page in pages(&wanted) {
            let first = wanted.start.max(page << PAGE_BITS);
            let limit = wanted.end.min((page << PAGE_BITS).saturating_add(1 << PAGE_BITS));
            let writes = self.pages.get(&(tile, page)).into_iter().flatten();
            for write in writes.take_while(|write| write.step < step) {
                let start = write.addresses.start.max(first);
                let end = write.addresses.end.min(limit);
                let Some(length) = end.checked_sub(start) else { continue };
                match write.data.map(|offset| offset + (start - write.addresses.start) as usize) {
                    Some(offset) => {
                        contents.write((start - address) as u32, &data[offset..][..length as usize])
                    }
                    None => contents.forget((start - address) as u32, length as u32),
                }
            }
        }
        contents
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::Word;

    #[test]
    fn the_hosts_bytes_are_known_until_a_kernel_writes_them() {
        let mut external = ExternalMemory::default();
        let tile = Xy(0, 0);
        let data = [1, 0, 0, 0, 2, 0, 0, 0];
        external.write(tile, 0xFFC, 8, 3, Some(0));
        external.write(tile, 0x1000, 4, 7, None);
        let words = |step| {
            [0, 4, 8].map(|offset| external.read(tile, 0xFFC, 12, step, &data).load(offset, 4))
        };
        assert_eq!(words(3), [Word::UNKNOWN; 3]);
        assert_eq!(words(4), [Word::new(1), Word::new(2), Word::UNKNOWN]);
        assert_eq!(words(8), [Word::new(1), Word::UNKNOWN, Word::UNKNOWN]);
    }
}
