//! The words of memory through which a workgroup synchronises.
//!
//! A *flag* is a word that a wave spins on, or takes and gives back as a lock. In global memory any
//! word that is exchanged is one. Its reads and writes are events in place of accesses.
//!
//! Invariant: no two flags overlap.

use std::collections::{BTreeMap, BTreeSet};

use trace_formats::Span;

use crate::arch::addresses::{MemoryWord, lds_address};

const LONGEST_FLAG: u64 = 8;

#[derive(Clone, Debug, Default)]
pub struct Flags {
    /// The size of each flag, by its flat address.
    sizes: BTreeMap<u64, usize>,
    /// The addresses of those that are barriers.
    barriers: BTreeSet<u64>,
}

impl Flags {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.sizes.is_empty()
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.sizes.len()
    }

    /// Makes `word` a flag, unless part of it is one.
    pub fn insert(&mut self, word: MemoryWord) {
        debug_assert!(word.bytes as u64 <= LONGEST_FLAG);
        if !self.overlap(word) {
            self.sizes.insert(word.address, word.bytes);
        }
    }

    /// Makes `word` a barrier, in place of any flags in it.
    pub fn insert_barrier(&mut self, word: MemoryWord) {
        if self.barriers.insert(word.address) {
            let replaced: Vec<_> = self.overlapping(word).collect();
            replaced.iter().for_each(|flag| _ = self.sizes.remove(&flag.address));
            self.insert(word);
        }
    }

    pub fn is_barrier(&self, word: MemoryWord) -> bool {
        self.barriers.contains(&word.address)
    }

    /// The flags that share a byte with `range`, which may have any size.
    pub fn overlapping(&self, range: MemoryWord) -> impl Iterator<Item = MemoryWord> {
        let near = self.sizes.range(range.address.saturating_sub(LONGEST_FLAG - 1)..range.end());
        let near = near.map(|(&address, &bytes)| MemoryWord { address, bytes });
        near.filter(move |flag| flag.end() > range.address)
    }

    pub fn overlap(&self, range: MemoryWord) -> bool {
        self.overlapping(range).next().is_some()
    }

    pub fn is_exactly(&self, word: MemoryWord) -> bool {
        self.sizes.get(&word.address) == Some(&word.bytes)
    }

    /// The flag that holds the byte at `address`.
    pub fn at(&self, address: u64) -> Option<MemoryWord> {
        self.overlapping(MemoryWord { address, bytes: 1 }).next()
    }

    /// Spans of LDS, less the bytes of flags.
    pub fn cut_out(&self, spans: impl Iterator<Item = Span>) -> Vec<Span> {
        let mut kept = Vec::new();
        for span in spans {
            let whole =
                MemoryWord { address: lds_address(span.offset), bytes: span.bytes as usize };
            let sentinel = MemoryWord { address: whole.end(), bytes: 0 };
            let mut from = whole.address;
            for flag in self.overlapping(whole).chain([sentinel]) {
                if flag.address > from {
                    kept.push(Span::new(span.lane, from as u32, (flag.address - from) as u32));
                }
                from = flag.end();
            }
        }
        kept
    }
}
