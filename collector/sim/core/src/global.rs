//! Global memory as one group sees it: the launch's buffers, and the group's own writes.
//!
//! Invariant: only written pages take space, and at most [`MAX_PAGES`] of them. Past that, a buffer
//! that is written becomes unknown wherever it has no page, so memory stays flat and nothing stale
//! is read.

use rustc_hash::FxHashMap;
use trace_formats::buffer::{CONTROL_BYTES, Layout, MAGIC};

use crate::{Bytes, Contents, Launch, Taint, Value, stand_in};

const PAGE: u64 = 1024;
const MAX_PAGES: usize = 1 << 14;
/// A longer dump is cut off, and its reader counts the rest as lost.
const LARGEST_DUMP: u64 = 1 << 32;
/// Each buffer has this many address bits to itself, so a stray index meets no other buffer.
pub(crate) const REGION_BITS: u32 = 40;

/// Global memory. Cloning one that has few writes is cheap.
#[derive(Clone, Debug, Default)]
pub struct Global {
    regions: Vec<Region>,
    pages: FxHashMap<u64, Bytes>,
}

#[derive(Clone, Debug)]
struct Region {
    bytes: u64,
    contents: Contents,
    origin: Taint,
    /// A write to it was not kept.
    lost_writes: bool,
    has_pages: bool,
}

impl Region {
    fn new(bytes: u64, contents: Contents, origin: Taint) -> Self {
        Self { bytes, contents, origin, lost_writes: false, has_pages: false }
    }
}

impl Global {
    /// The buffers of `launch`, each at its [`Launch::address`].
    pub fn new(launch: &Launch) -> Self {
        let mut global = Self::default();
        for (index, argument) in launch.args.iter().enumerate() {
            let (bytes, contents) = match &argument.value {
                Value::Pointer(buffer) => (buffer.bytes, buffer.contents.clone()),
                Value::TensorMap(map) => (map.buffer.bytes, map.buffer.contents.clone()),
                _ => (0, Contents::Unknown),
            };
            global.regions.push(Region::new(bytes, contents, Taint::argument(index)));
        }
        global
    }

    /// Adds a buffer of the kernel's own, such as a constant table, and returns its address.
    pub fn allocate(&mut self, bytes: u64, contents: Contents) -> u64 {
        self.regions.push(Region::new(bytes, contents, Taint::OUTSIDE));
        (self.regions.len() as u64) << REGION_BITS
    }

    fn region_index(address: u64) -> usize {
        ((address >> REGION_BITS) as usize).wrapping_sub(1)
    }

    /// The taint of every byte in the buffer that holds `address`, if none of them is known.
    /// A caller that needs no stand-ins can then skip the read.
    #[inline]
    pub fn wholly_unknown(&self, address: u64) -> Option<Taint> {
        let region = self.regions.get(Self::region_index(address))?;
        (matches!(region.contents, Contents::Unknown) && !region.has_pages).then_some(region.origin)
    }

    /// Fills `into` from `address`, and returns the taint of those bytes together.
    pub fn read(&self, mut address: u64, mut into: &mut [u8]) -> Taint {
        let mut taint = Taint::KNOWN;
        while !into.is_empty() {
            let (part, rest) = into.split_at_mut(into.len().min((PAGE - address % PAGE) as usize));
            taint = taint.join(match self.pages.get(&(address / PAGE)) {
                Some(page) => page.read(address % PAGE, part),
                None => self.read_initial(address, part),
            });
            address = address.wrapping_add(part.len() as u64);
            into = rest;
        }
        taint
    }

    /// Reads a little-endian number of at most 8 bytes.
    pub fn read_number(&self, address: u64, bytes: usize) -> (u64, Taint) {
        let mut number = [0; 8];
        let taint = self.read(address, &mut number[..bytes]);
        (u64::from_le_bytes(number), taint)
    }

    fn read_initial(&self, address: u64, into: &mut [u8]) -> Taint {
        let offset = address % (1 << REGION_BITS);
        let region = self.regions.get(Self::region_index(address));
        let inside = region.filter(|region| offset + into.len() as u64 <= region.bytes);
        if inside.is_some_and(|region| !region.lost_writes && region.contents.read(offset, into)) {
            return Taint::KNOWN;
        }
        let mut word = [0; 4];
        for (index, byte) in into.iter_mut().enumerate() {
            let at = address.wrapping_add(index as u64);
            if index == 0 || at.is_multiple_of(4) {
                word = stand_in(at / 4).to_le_bytes();
            }
            *byte = word[at as usize % 4];
        }
        let origin = inside.map_or(Taint::OUTSIDE, |region| region.origin);
        if region.is_some_and(|region| region.lost_writes) { origin.without_bits() } else { origin }
    }

    /// Writes `bytes` at `address`, and returns whether that changed anything.
    pub fn write(&mut self, mut address: u64, mut bytes: &[u8], taint: Taint) -> bool {
        let mut changed = false;
        while !bytes.is_empty() {
            let (part, rest) = bytes.split_at(bytes.len().min((PAGE - address % PAGE) as usize));
            changed |=
                self.page(address).is_none_or(|page| page.write(address % PAGE, part, taint));
            address = address.wrapping_add(part.len() as u64);
            bytes = rest;
        }
        changed
    }

    /// Accounts for a write to an unknown place in the buffer that holds `address`, or in any
    /// argument's.
    pub fn forget(&mut self, address: Option<u64>) {
        let only = address.map(Self::region_index);
        let arguments =
            self.regions.iter().take_while(|region| region.origin != Taint::OUTSIDE).count();
        let spared = self.debug_buffer();
        let hit =
            |index| only.map_or(index < arguments, |only| only == index) && spared != Some(index);
        self.pages.retain(|&page, _| !hit(Self::region_index(page * PAGE)));
        for (_, region) in self.regions.iter_mut().enumerate().filter(|&(index, _)| hit(index)) {
            region.lost_writes = true;
        }
    }

    /// The buffer in which the kernel has written the control block of a debug buffer. All of it is
    /// kept.
    fn debug_buffer(&self) -> Option<usize> {
        let has_magic = |index: usize| {
            self.read_number((index as u64 + 1) << REGION_BITS, MAGIC.len())
                == (u64::from_le_bytes(MAGIC), Taint::KNOWN)
        };
        (0..self.regions.len()).find(|&index| self.regions[index].has_pages && has_magic(index))
    }

    /// Lays what was written to a debug buffer over `dump`, which may hold what other groups wrote
    /// to it. A word that has no stand-in is 0, which is how a record says that a digest is
    /// unknown.
    pub fn add_debug_buffer_to(&self, dump: &mut Vec<u8>) {
        let Some(index) = self.debug_buffer() else { return };
        let start = (index as u64 + 1) << REGION_BITS;
        let mut control = [0; CONTROL_BYTES];
        self.read(start, &mut control);
        let bytes = Layout::parse(&control).map_or(CONTROL_BYTES as u64, |layout| layout.bytes());
        dump.resize(
            dump.len().max(bytes.min(self.regions[index].bytes).min(LARGEST_DUMP) as usize),
            0,
        );
        for (number, page) in
            self.pages.iter().filter(|&(number, _)| Self::region_index(number * PAGE) == index)
        {
            let words = dump
                .get_mut((number * PAGE - start) as usize..)
                .unwrap_or_default()
                .as_chunks_mut()
                .0;
            for (word, offset) in words.iter_mut().zip((0..PAGE).step_by(4)) {
                let (value, taint) = page.read_number(offset, 4);
                if value != 0 && taint.has_bits() {
                    *word = (value as u32).to_le_bytes();
                }
            }
        }
    }

    fn page(&mut self, address: u64) -> Option<&mut Bytes> {
        let number = address / PAGE;
        if !self.pages.contains_key(&number) {
            let full = self.pages.len() >= MAX_PAGES
                && self.debug_buffer() != Some(Self::region_index(address));
            if let Some(region) = self.regions.get_mut(Self::region_index(address)) {
                region.lost_writes |= full;
                region.has_pages = true;
            }
            if full {
                return None;
            }
            self.pages.insert(number, self.initial_page(number * PAGE));
        }
        self.pages.get_mut(&number)
    }

    fn initial_page(&self, start: u64) -> Bytes {
        let mut page = Bytes::new(PAGE as usize);
        let mut data = [0; PAGE as usize];
        let mut taint_at = |offset| self.read_initial(start + offset, &mut data[..1]);
        // A page that holds the end of a buffer, or of its stated values, is filled byte by byte.
        let step = if taint_at(0) == taint_at(PAGE - 1) { PAGE } else { 1 };
        for offset in (0..PAGE).step_by(step as usize) {
            let taint = self.read_initial(start + offset, &mut data[..step as usize]);
            page.write(offset, &data[..step as usize], taint);
        }
        page
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writes_lie_over_the_stated_contents() {
        let mut global = Global::default();
        let table = global.allocate(2000, Contents::known(vec![7, 8], Some(vec![1])));
        assert!(global.write(table + 1023, &[5, 6], Taint::KNOWN));
        assert_eq!(global.read_number(table, 3), (0x01_08_07, Taint::KNOWN));
        assert_eq!(global.read_number(table + 1022, 4), (0x01_06_05_01, Taint::KNOWN));
        assert_eq!(global.read_number(table + 1999, 1), (1, Taint::KNOWN));
        assert_eq!(global.read_number(table + 1999, 2).1, Taint::OUTSIDE);
    }

    #[test]
    fn stand_ins_survive_a_write_beside_them() {
        let mut global = Global::default();
        let buffer = global.allocate(1 << 32, Contents::Unknown);
        let before = global.read_number(buffer + 6, 8);
        global.write(buffer, &[1], Taint::KNOWN);
        assert_eq!(global.read_number(buffer + 6, 8), before);
        assert_eq!(global.wholly_unknown(buffer), None);
    }

    #[test]
    fn a_write_that_is_not_kept_leaves_nothing_stale() {
        let mut global = Global::default();
        let buffer = global.allocate(1 << 32, Contents::zero());
        (0..=MAX_PAGES as u64)
            .for_each(|page| _ = global.write(buffer + page * PAGE, &[1], Taint::KNOWN));
        assert_eq!(global.read_number(buffer, 1), (1, Taint::KNOWN));
        assert!(!global.read_number(buffer + MAX_PAGES as u64 * PAGE, 1).1.has_bits());
    }
}
