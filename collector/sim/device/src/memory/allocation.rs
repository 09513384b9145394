//! One allocation of device memory: its initial contents, under the pages that have been written.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Bytes, Contents};
use crate::{Taint, stand_in};

pub(super) const PAGE_BYTES: u64 = 1024;

/// What an allocation is for, which says who may write it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// The host's. A store through an unknown pointer may land in it.
    Buffer,
    /// A module's own. Only a store that is known to aim at it lands in it.
    Module,
}

/// A run of device addresses that belong together.
#[derive(Clone, Debug)]
pub struct Allocation {
    /// What messages call it.
    pub name: Arc<str>,
    /// The address of its first byte.
    pub start: u64,
    /// Its size.
    pub bytes: u64,
    /// What it is for.
    pub purpose: Purpose,
    /// The addresses from `start` on that no other allocation has. One past `bytes` is taken to be
    /// a stray index into this one.
    pub(super) reserved_bytes: u64,
    pub(super) contents: Contents,
    /// The taint of the bytes that `contents` does not state.
    pub(super) origin: Taint,
    /// By their offset, in pages.
    pub(super) pages: FxHashMap<u64, Bytes>,
    /// A write to it was not kept, so what has no page is unknown, whatever `contents` says.
    pub(super) has_lost_writes: bool,
}

impl Allocation {
    pub(super) fn new(name: &str, start: u64, bytes: u64, contents: Contents) -> Self {
        Self {
            name: name.into(),
            start,
            bytes,
            purpose: Purpose::Module,
            reserved_bytes: bytes,
            contents,
            origin: Taint::OUTSIDE,
            pages: FxHashMap::default(),
            has_lost_writes: false,
        }
    }

    /// Its addresses, and those behind it that no other allocation has.
    #[inline]
    pub fn reserved(&self) -> Range<u64> {
        self.start..self.start + self.reserved_bytes
    }

    /// The taint of every byte, if none of them is known.
    #[inline]
    pub(super) fn wholly_unknown(&self) -> Option<Taint> {
        (self.contents.is_unknown() && self.pages.is_empty()).then_some(self.origin)
    }

    /// Reads bytes that lie in one page.
    #[inline]
    pub(super) fn read(&self, offset: u64, into: &mut [u8]) -> Taint {
        debug_assert!(offset % PAGE_BYTES + into.len() as u64 <= PAGE_BYTES);
        match self.pages.get(&(offset / PAGE_BYTES)) {
            Some(page) => page.read(offset % PAGE_BYTES, into),
            None => self.read_initial(offset, into),
        }
    }

    fn read_initial(&self, offset: u64, into: &mut [u8]) -> Taint {
        let is_inside = offset.saturating_add(into.len() as u64) <= self.bytes;
        if is_inside && !self.has_lost_writes && self.contents.read(offset, into) {
            return Taint::KNOWN;
        }
        fill_with_stand_ins(self.start.wrapping_add(offset), into);
        let origin = if is_inside { self.origin } else { Taint::OUTSIDE };
        if self.has_lost_writes { origin.without_bits() } else { origin }
    }

    /// Page `number` as it is before its first write.
    pub(super) fn initial_page(&self, number: u64) -> Bytes {
        let start = number * PAGE_BYTES;
        let mut page = Bytes::new(PAGE_BYTES as usize);
        let mut data = [0; PAGE_BYTES as usize];
        let mut taint_at = |offset| self.read_initial(start + offset, &mut data[..1]);
        // A page that holds the end of a buffer, or of its stated values, is filled byte by byte.
        let step = if taint_at(0) == taint_at(PAGE_BYTES - 1) { PAGE_BYTES } else { 1 };
        for offset in (0..PAGE_BYTES).step_by(step as usize) {
            let part = &mut data[..step as usize];
            let taint = self.read_initial(start + offset, part);
            page.write(offset, part, taint);
        }
        page
    }
}

/// Each aligned word has the stand-in of its address, however it is read.
fn fill_with_stand_ins(address: u64, into: &mut [u8]) {
    let mut word = [0; 4];
    for (index, byte) in into.iter_mut().enumerate() {
        let at = address.wrapping_add(index as u64);
        if index == 0 || at.is_multiple_of(4) {
            word = stand_in(at / 4).to_le_bytes();
        }
        *byte = word[at as usize % 4];
    }
}
