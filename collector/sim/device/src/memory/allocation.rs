//! One allocation of device memory: its initial contents, under the pages that have been written.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Contents;
use super::image::Image;
use super::lanes::View;
use super::lasting::Backing;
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
    /// The size of its elements, or 0 if that is unknown.
    pub element_bytes: u16,
    /// The host has put nothing in it, so a kernel must write a byte before it uses that.
    pub starts_unwritten: bool,
    /// The host has freed it, and only its addresses and its name are left.
    pub is_freed: bool,
    /// What it is for.
    pub purpose: Purpose,
    /// The addresses from `start` on that no other allocation has. One past `bytes` is taken to be
    /// a stray index into this one.
    pub(super) reserved_bytes: u64,
    pub(super) contents: Contents,
    /// In the memory of a program, it takes the place of `contents`.
    pub(super) backing: Option<Backing>,
    /// The taint of the bytes that `contents` does not state.
    pub(super) origin: Taint,
    /// The parts that have other contents, the last on top.
    parts: Vec<Part>,
    /// By their offset, in pages.
    pub(super) pages: FxHashMap<u64, Image>,
    /// In a fork, the pages of its parent, if that has any. They lie under its own.
    pub(super) inherited: Option<Arc<FxHashMap<u64, Image>>>,
    /// A write to it was not kept, so what has no page is unknown, whatever `contents` says.
    pub(super) has_lost_writes: bool,
}

/// One of several variables that share an allocation.
#[derive(Clone, Debug)]
struct Part {
    offsets: Range<u64>,
    contents: Contents,
    origin: Taint,
}

impl Allocation {
    pub(super) fn new(name: &str, start: u64, bytes: u64, contents: Contents) -> Self {
        Self {
            name: name.into(),
            start,
            bytes,
            element_bytes: 0,
            starts_unwritten: false,
            purpose: Purpose::Module,
            reserved_bytes: bytes,
            is_freed: false,
            contents,
            backing: None,
            origin: Taint::OUTSIDE,
            parts: Vec::new(),
            pages: FxHashMap::default(),
            inherited: None,
            has_lost_writes: false,
        }
    }

    /// The addresses of its bytes.
    #[inline]
    pub fn addresses(&self) -> Range<u64> {
        self.start..self.start + self.bytes
    }

    /// Its addresses, and those behind it that no other allocation has.
    #[inline]
    pub fn reserved(&self) -> Range<u64> {
        self.start..self.start + self.reserved_bytes
    }

    /// The taint of every byte, if none of them is known.
    #[inline]
    pub(super) fn wholly_unknown(&self) -> Option<Taint> {
        let is_untouched = !self.has_pages() && self.parts.is_empty() && self.backing.is_none();
        (self.contents.is_unknown() && is_untouched).then_some(self.origin)
    }

    #[inline]
    fn has_pages(&self) -> bool {
        !self.pages.is_empty() || self.inherited.is_some()
    }

    #[inline]
    fn page(&self, number: u64) -> Option<&Image> {
        self.pages.get(&number).or_else(|| self.inherited.as_ref()?.get(&number))
    }

    /// Some of its bytes around `offset`. It is empty where they are not at hand.
    #[inline(always)]
    pub(super) fn view(&self, offset: u64) -> View<'_> {
        if offset >= self.bytes {
            return View::default();
        }
        let first = offset - offset % PAGE_BYTES;
        let end = self.bytes.min(first + PAGE_BYTES);
        if let Some(page) = self.page(offset / PAGE_BYTES) {
            return page.view(0..(end - first) as usize, self.start + first);
        }
        let Some(backing) = self.backing.as_ref().filter(|_| !self.has_lost_writes) else {
            return View::default();
        };
        // Another page may have been written.
        let bounds = if self.has_pages() { first..end } else { 0..self.bytes };
        backing.view(offset, bounds, self.start)
    }

    /// Gives other initial contents to the bytes at `offsets`, also where they have been written.
    pub(super) fn define(&mut self, offsets: Range<u64>, contents: Contents, origin: Taint) {
        if offsets == (0..self.bytes) {
            self.parts.clear();
            self.contents = contents;
            self.origin = origin;
        } else {
            self.parts.push(Part { offsets: offsets.clone(), contents, origin });
        }
        let mut pages = std::mem::take(&mut self.pages);
        for (number, page) in &mut pages {
            let start = number * PAGE_BYTES;
            for offset in offsets.start.max(start)..offsets.end.min(start + PAGE_BYTES) {
                let mut byte = [0];
                let taint = self.read_initial(offset, &mut byte);
                page.write(offset - start, &byte, taint);
            }
        }
        self.pages = pages;
    }

    /// Reads bytes that lie in one page.
    #[inline]
    pub(super) fn read(&self, offset: u64, into: &mut [u8]) -> Taint {
        debug_assert!(offset % PAGE_BYTES + into.len() as u64 <= PAGE_BYTES);
        match self.page(offset / PAGE_BYTES) {
            Some(page) => page.read(offset % PAGE_BYTES, into),
            None => self.read_initial(offset, into),
        }
    }

    fn read_initial(&self, offset: u64, into: &mut [u8]) -> Taint {
        if self.parts.is_empty() {
            return self.read_from(&self.contents, 0, self.origin, offset, into);
        }
        let read_byte = |(byte, offset): (&mut [u8], u64)| match self
            .parts
            .iter()
            .rfind(|part| part.offsets.contains(&offset))
        {
            Some(it) => self.read_from(&it.contents, it.offsets.start, it.origin, offset, byte),
            None => self.read_from(&self.contents, 0, self.origin, offset, byte),
        };
        into.chunks_mut(1).zip(offset..).map(read_byte).fold(Taint::KNOWN, Taint::join)
    }

    /// Reads at `offset` from `contents`, which begin at the offset `start`.
    #[inline]
    fn read_from(
        &self,
        contents: &Contents,
        start: u64,
        origin: Taint,
        offset: u64,
        into: &mut [u8],
    ) -> Taint {
        let is_inside = offset.saturating_add(into.len() as u64) <= self.bytes;
        match &self.backing {
            _ if !is_inside || self.has_lost_writes => {}
            Some(backing) => return backing.read(offset, into),
            None if contents.read(offset - start, into) => return Taint::KNOWN,
            None => {}
        }
        fill_with_stand_ins(self.start.wrapping_add(offset), into);
        let origin = if is_inside { origin } else { Taint::OUTSIDE };
        if self.has_lost_writes { origin.without_bits() } else { origin }
    }

    /// Page `number` as it is before its first write.
    pub(super) fn initial_page(&self, number: u64) -> Image {
        if let Some(inherited) = self.page(number) {
            return inherited.clone();
        }
        let start = number * PAGE_BYTES;
        let mut page = Image::zeroed(PAGE_BYTES);
        if let Some(backing) = self.backing.as_ref().filter(|_| !self.has_lost_writes) {
            let inside = self.bytes.saturating_sub(start).min(PAGE_BYTES) as usize;
            backing.copy_to(start.min(self.bytes), inside, &mut page);
            if inside < PAGE_BYTES as usize {
                page.set_taint(inside..PAGE_BYTES as usize, Taint::OUTSIDE);
            }
            return page;
        }
        let mut data = [0; PAGE_BYTES as usize];
        let mut taint_at = |offset| self.read_initial(start + offset, &mut data[..1]);
        // A page that holds the end of a buffer, or of its stated values, is filled byte by byte.
        let is_uniform = self.parts.is_empty() && taint_at(0) == taint_at(PAGE_BYTES - 1);
        let step = if is_uniform { PAGE_BYTES } else { 1 };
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
