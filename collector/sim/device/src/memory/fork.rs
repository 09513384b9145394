//! Forks of a program's memory, on which groups run side by side, and the merging of their writes.
//!
//! Invariant: a fork is merged only if it would have done the same after all that were merged
//! before it. It would if it touched no byte that those wrote (Kung and Robinson, "On Optimistic
//! Methods for Concurrency Control", 1981).
//!
//! Most reads are of inputs, so a fork notes only those of allocations that had been written when
//! it was made. Nothing is therefore merged after a fork that was the first to write one.

use std::collections::hash_map::Entry;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::DeviceMemory;
use super::allocation::PAGE_BYTES;
use super::image::Image;

const WORD_BITS: usize = u64::BITS as usize;

/// A bit for each byte of a page.
type PageBits = [u64; PAGE_BYTES as usize / WORD_BITS];
/// The index of an allocation, and the number of a page in it.
type PageId = (usize, u64);

#[derive(Clone, Debug, Default)]
struct ByteSet(FxHashMap<PageId, PageBits>);

impl ByteSet {
    /// The bytes lie in one page.
    fn add(&mut self, index: usize, offset: u64, bytes: usize) {
        let bits = self.0.entry((index, offset / PAGE_BYTES)).or_default();
        let mut next = (offset % PAGE_BYTES) as usize;
        let end = next + bytes;
        while next < end {
            let count = (end - next).min(WORD_BITS - next % WORD_BITS);
            bits[next / WORD_BITS] |= u64::MAX >> (WORD_BITS - count) << (next % WORD_BITS);
            next += count;
        }
    }

    fn meets(&self, other: &Self) -> bool {
        let meet = |a: &PageBits, b: &PageBits| a.iter().zip(b).any(|(a, b)| a & b != 0);
        self.0.iter().any(|(page, own)| other.0.get(page).is_some_and(|it| meet(own, it)))
    }
}

/// The offsets that have a bit, in runs.
fn runs(bits: &PageBits) -> impl Iterator<Item = Range<usize>> {
    (0..).step_by(WORD_BITS).zip(bits).flat_map(|(start, &(mut word))| {
        std::iter::from_fn(move || {
            let first = (word != 0).then(|| word.trailing_zeros())?;
            let end = first + (word >> first).trailing_ones();
            word &= u64::MAX.checked_shl(end).unwrap_or(0);
            Some(start + first as usize..start + end as usize)
        })
    })
}

/// What a memory that is a fork keeps note of.
#[derive(Clone, Debug, Default)]
pub(super) struct Fork {
    /// Clones share it, since what a dry run sees on one may steer the real run.
    dependence: Arc<Mutex<Dependence>>,
    written: ByteSet,
}

#[derive(Debug, Default)]
struct Dependence {
    /// A write counts too, since it tells whether it changed anything.
    touched: ByteSet,
    /// It has done more than read and write, and cannot be merged.
    is_spoilt: bool,
}

impl Fork {
    pub fn note_write(&mut self, index: usize, offset: u64, bytes: usize) {
        self.dependence.lock().touched.add(index, offset, bytes);
        self.written.add(index, offset, bytes);
    }
}

/// All that a fork has done.
pub(crate) struct Writes {
    touched: ByteSet,
    pages: Vec<(PageId, Image, PageBits)>,
    /// What it has added to the version.
    changes: u64,
}

/// What the forks that were merged so far have written.
#[derive(Default)]
pub(crate) struct Merged {
    written: ByteSet,
    /// One was the first to write an allocation.
    is_closed: bool,
}

/// A memory that stands still while it has forks.
pub(crate) struct Parent<'a>(&'a DeviceMemory);

impl Parent<'_> {
    /// Lends `work` a fork, and returns its result with the fork's writes, unless either failed.
    pub fn fork<T>(
        &self,
        work: impl FnOnce(&mut DeviceMemory) -> Option<T>,
    ) -> Option<(T, Writes)> {
        let mut memory = DeviceMemory { fork: Some(Fork::default()), ..self.0.clone() };
        let result = work(&mut memory)?;
        let Fork { dependence, written } = memory.fork.take().expect("it was made as a fork");
        let Dependence { touched, is_spoilt } = std::mem::take(&mut *dependence.lock());
        if is_spoilt {
            return None;
        }
        let pages = Vec::from_iter(written.0.into_iter().map(|((index, number), bits)| {
            let page = memory.allocations[index].pages.remove(&number);
            ((index, number), page.expect("a program's memory keeps every write"), bits)
        }));
        Some((result, Writes { touched, pages, changes: memory.version - self.0.version }))
    }
}

impl DeviceMemory {
    /// Lets `work` make forks, which share the pages that have been written so far.
    pub(crate) fn with_forks<T>(&mut self, work: impl FnOnce(&Parent) -> T) -> T {
        debug_assert!(self.is_lasting && self.fork.is_none());
        for allocation in self.allocations.iter_mut().filter(|it| !it.pages.is_empty()) {
            allocation.inherited = Some(Arc::new(std::mem::take(&mut allocation.pages)));
        }
        let result = work(&Parent(self));
        for allocation in &mut self.allocations {
            if let Some(pages) = allocation.inherited.take() {
                allocation.pages = Arc::unwrap_or_clone(pages);
            }
        }
        result
    }

    /// Takes in what a fork has written, unless it may depend on what its siblings in `merged`
    /// have. Returns whether it did.
    pub(crate) fn merge(&mut self, writes: Writes, merged: &mut Merged) -> bool {
        if merged.is_closed || writes.touched.meets(&merged.written) {
            return false;
        }
        for ((index, number), page, bits) in writes.pages {
            let pages = &mut self.allocations[index].pages;
            merged.is_closed |= pages.is_empty();
            match pages.entry(number) {
                Entry::Vacant(entry) => {
                    entry.insert(page);
                    self.pages += 1;
                }
                Entry::Occupied(mut entry) => {
                    for (offset, data, taint) in runs(&bits).flat_map(|run| page.runs(run)) {
                        entry.get_mut().write(offset, data, taint);
                    }
                }
            }
            let all = merged.written.0.entry((index, number)).or_default();
            all.iter_mut().zip(bits).for_each(|(all, more)| *all |= more);
        }
        self.version += writes.changes;
        true
    }

    /// Notes, if this is a fork, that these bytes have been read.
    pub(super) fn note_read(&self, mut address: u64, mut bytes: usize) {
        let Some(fork) = &self.fork else { return };
        let touched = &mut fork.dependence.lock().touched;
        while bytes > 0 {
            let (index, offset, piece) = self.first_piece(address, bytes);
            touched.add(index, offset, piece);
            address = address.wrapping_add(piece as u64);
            bytes -= piece;
        }
    }

    /// Notes, if this is a fork, that it changes in a way that cannot be merged.
    pub(super) fn spoil_fork(&self) {
        if let Some(fork) = &self.fork {
            fork.dependence.lock().is_spoilt = true;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::Taint;

    const SIZE: u64 = 3000;

    /// Copies a few bytes from one place to another and adds to them, or forgets a buffer.
    fn work(memory: &mut DeviceMemory, buffers: [u64; 3], seed: u64) {
        let mut random = fastrand::Rng::with_seed(seed);
        let [from, to] = [0, 1].map(|_| buffers[random.usize(..3)] + random.u64(..SIZE - 300));
        let mut data = vec![0; random.usize(1..300)];
        let taint = memory.read(from, &mut data);
        data.iter_mut().for_each(|byte| *byte = byte.wrapping_add(random.u8(..)));
        match random.u8(..30) {
            0 => memory.forget(to),
            1..4 => _ = memory.write(to, &data, Taint::UNMODELLED),
            _ => _ = memory.write(to, &data, taint),
        }
    }

    #[test]
    fn forks_that_share_only_a_page_are_both_merged() {
        let mut memory = DeviceMemory::lasting();
        let start = memory.allocate_buffer("a", SIZE).unwrap();
        memory.write(start, &[1], Taint::KNOWN);
        let copy = |parent: &Parent, from, to| {
            let work = |fork: &mut DeviceMemory| {
                let (value, taint) = fork.read_number(start + from, 1);
                Some(fork.write(start + to, &[value as u8 + 1], taint))
            };
            parent.fork(work).unwrap().1
        };
        let all = memory.with_forks(|it| [copy(it, 0, 1), copy(it, 0, 2), copy(it, 2, 3)]);
        let merged = &mut Merged::default();
        assert_eq!(all.map(|writes| memory.merge(writes, merged)), [true, true, false]);
        assert_eq!(memory.read_number(start, 4), (0x02_02_01, Taint::KNOWN));
    }

    proptest! {
        #![proptest_config(crate::seeded(64))]

        #[test]
        fn merged_forks_leave_what_one_after_another_would(seeds: [u64; 24]) {
            let mut fast = DeviceMemory::lasting();
            let buffers = ["a", "b", "c"].map(|name| fast.allocate_buffer(name, SIZE).unwrap());
            let mut plain = fast.clone();
            seeds.iter().for_each(|&seed| work(&mut plain, buffers, seed));
            let mut rest = &seeds[..];
            while !rest.is_empty() {
                let forks = fast.with_forks(|parent| {
                    let run = |&seed| parent.fork(|it| { work(it, buffers, seed); Some(0) });
                    Vec::from_iter(rest.iter().map_while(run))
                });
                let merged = &mut Merged::default();
                let merges = forks.into_iter().map(|(_, writes)| fast.merge(writes, merged));
                rest = &rest[merges.take_while(|&is_merged| is_merged).count()..];
                if let Some(&seed) = rest.split_off_first() {
                    work(&mut fast, buffers, seed);
                }
            }
            prop_assert_eq!(fast.version(), plain.version());
            for address in buffers.into_iter().flat_map(|start| start..start + SIZE) {
                prop_assert_eq!(fast.read_number(address, 1), plain.read_number(address, 1));
            }
        }
    }
}
