//! Global memory: allocations at real addresses, with each byte known or unknown.
//!
//! The caller owns it and lends it to launches, so pointers can lie in structures, arguments can
//! alias, and a launch sees what an earlier one wrote.
//!
//! Invariant: only written pages take space, and at most [`MOST_PAGES`] of them. Past that, an
//! allocation that is written becomes unknown wherever it has no page, so memory stays flat and
//! nothing stale is read. Only a program's [memory](DeviceMemory::lasting) has no limit.

mod allocation;
mod bytes;
mod contents;
mod debug_buffer;
mod fork;
mod image;
mod lanes;
mod lasting;
mod origins;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::Arc;

use self::allocation::PAGE_BYTES;
pub use self::allocation::{Allocation, Purpose};
pub use self::bytes::Bytes;
pub use self::contents::Contents;
use self::fork::Fork;
pub(crate) use self::fork::{Merged, Parent, Writes};
use self::image::Image;
pub use self::lanes::{LaneBytes, Numbers};
pub use self::lasting::{HostBytes, HostWrite};
pub use self::origins::Origin;
use crate::Taint;

const MOST_PAGES: usize = 1 << 14;
const FEW_ALLOCATIONS: usize = 16;
/// Where [`DeviceMemory::allocate`] finds addresses. No target's apertures or code lie there.
const HEAP: Range<u64> = 1 << 36..1 << 40;
/// Those allocations start at multiples of this, and have at least as much room behind them.
const GUARD_BYTES: u64 = 1 << 16;
/// All that the device's `malloc` hands out, since no address is handed out twice.
const DEVICE_HEAP_BYTES: u64 = 1 << 36;
/// What `malloc` promises.
const DEVICE_HEAP_ALIGNMENT: u64 = 16;

/// Global memory. Cloning one that has few writes is cheap.
#[derive(Clone, Debug)]
pub struct DeviceMemory {
    /// In the order of their addresses. The first is empty, and takes what falls in no other.
    allocations: Vec<Allocation>,
    heap_top: u64,
    /// The addresses that the device's `malloc` has left, once it has been called.
    device_heap: Option<Range<u64>>,
    /// By their [`Taint::allocation_index`].
    origins: Arc<Vec<Origin>>,
    pages: usize,
    version: u64,
    is_lasting: bool,
    fork: Option<Fork>,
}

impl Default for DeviceMemory {
    fn default() -> Self {
        let nowhere = Allocation::new("", 0, 0, Contents::unknown());
        Self {
            allocations: vec![nowhere],
            heap_top: HEAP.start,
            device_heap: None,
            origins: Arc::default(),
            pages: 0,
            version: 0,
            is_lasting: false,
            fork: None,
        }
    }
}

impl DeviceMemory {
    /// Adds an allocation and returns its address, unless there is no room.
    pub fn allocate(
        &mut self,
        name: &str,
        bytes: u64,
        contents: Contents,
        purpose: Purpose,
    ) -> Option<u64> {
        let start = self.heap_top;
        let end = start.checked_add(bytes).filter(|&end| end < HEAP.end - 2 * GUARD_BYTES)?;
        let reserved = start..end.next_multiple_of(GUARD_BYTES) + GUARD_BYTES;
        self.allocate_at(reserved.clone(), name, bytes, contents, purpose)?;
        self.heap_top = reserved.end;
        Some(start)
    }

    /// Adds an allocation at the start of `reserved`, and keeps the rest of those addresses free.
    /// Returns its address, unless it does not fit there or some of them are taken.
    pub fn allocate_at(
        &mut self,
        reserved: Range<u64>,
        name: &str,
        bytes: u64,
        contents: Contents,
        purpose: Purpose,
    ) -> Option<u64> {
        let reserved_bytes = reserved.end.checked_sub(reserved.start)?;
        let index = self.allocations.partition_point(|other| other.start <= reserved.start);
        let is_free = self.allocations[index - 1].reserved().end <= reserved.start
            && self.allocations.get(index).is_none_or(|next| reserved.end <= next.start);
        if !is_free || reserved_bytes < bytes.max(1) {
            return None;
        }
        let mut allocation = Allocation::new(name, reserved.start, bytes, contents);
        allocation.purpose = purpose;
        allocation.reserved_bytes = reserved_bytes;
        if purpose == Purpose::Buffer {
            allocation.origin = self.add_origin(Origin::Buffer(allocation.name.clone()));
        }
        self.allocations.insert(index, allocation);
        debug_assert!(self.allocations.is_sorted_by(|a, b| a.reserved().end <= b.start));
        Some(reserved.start)
    }

    /// The device's `malloc`: fresh addresses of unknown contents, unless all are used up.
    pub fn allocate_for_kernel(&mut self, bytes: u64) -> Option<u64> {
        self.spoil_fork();
        if self.device_heap.is_none() {
            let name = "the device's heap";
            let start =
                self.allocate(name, DEVICE_HEAP_BYTES, Contents::unknown(), Purpose::Module)?;
            let index = self.index_of(start);
            self.allocations[index].origin = self.add_origin(Origin::DeviceHeap);
            // Like a buffer, it may be hit through any pointer.
            self.allocations[index].purpose = Purpose::Buffer;
            self.device_heap = Some(start..start + DEVICE_HEAP_BYTES);
        }
        let free = self.device_heap.as_mut()?;
        let start = free.start;
        let end = start.checked_add(bytes.max(1)).filter(|&end| end <= free.end)?;
        free.start = end.next_multiple_of(DEVICE_HEAP_ALIGNMENT);
        Some(start)
    }

    /// Replaces what a variable holds, before any kernel runs. `addresses` lie in one allocation,
    /// and `origin` is the taint of the bytes that `contents` does not state.
    pub fn define(&mut self, addresses: Range<u64>, contents: Contents, origin: Taint) {
        let index = self.index_of(addresses.start);
        if index != 0 && !addresses.is_empty() {
            let allocation = &mut self.allocations[index];
            let offsets = addresses.start - allocation.start..addresses.end - allocation.start;
            allocation.define(offsets, contents, origin);
        }
    }

    /// The index of the allocation that reserves `address`, or 0.
    #[inline]
    fn index_of(&self, address: u64) -> usize {
        let is_below = |allocation: &Allocation| allocation.start <= address;
        // Each step of a binary search waits for the last, which costs more than passing a few.
        let index = match self.allocations.len() {
            ..=FEW_ALLOCATIONS => self.allocations.iter().rposition(is_below).unwrap_or(0),
            _ => self.allocations.partition_point(is_below) - 1,
        };
        if self.allocations[index].reserved().contains(&address) { index } else { 0 }
    }

    /// The allocation that `address` lies in or has strayed from, and the offset there.
    #[inline]
    pub fn locate(&self, address: u64) -> Option<(&Allocation, u64)> {
        let index = self.index_of(address);
        let allocation = &self.allocations[index];
        (index != 0).then(|| (allocation, address - allocation.start))
    }

    /// The allocation that `address` was most likely computed from: the one that it lies in, or
    /// else the nearest, on either side. Empty ones do not count.
    pub fn nearest(&self, address: u64) -> Option<&Allocation> {
        if self.locate(address).is_some_and(|(allocation, _)| allocation.is_freed) {
            return None;
        }
        let next = self.allocations.partition_point(|allocation| allocation.start <= address);
        let distance = |it: &&Allocation| {
            it.start.saturating_sub(address).max(address.saturating_sub(it.addresses().end))
        };
        let is_near = |it: &&Allocation| it.bytes > 0 && distance(it) < it.reserved_bytes / 2;
        let around = self.allocations[next - 1..].iter().take(2);
        around.filter(is_near).min_by_key(distance)
    }

    /// Whether at least a sixteenth of the bytes of its buffers are stated. A few indices beside
    /// unknown data are not.
    pub fn has_stated_data(&self) -> bool {
        let buffers = || self.allocations.iter().filter(|it| it.purpose == Purpose::Buffer);
        let stated = buffers().filter(|it| it.wholly_unknown().is_none()).map(|it| it.bytes);
        stated.sum::<u64>() > buffers().map(|it| it.bytes).sum::<u64>() / 16
    }

    /// Says what the elements of the allocation at `address` are, for messages.
    pub fn set_element_bytes(&mut self, address: u64, bytes: u16) {
        let index = self.index_of(address);
        self.allocations[index].element_bytes = bytes;
    }

    /// Says that the host has put nothing in the allocation at `address`.
    pub fn mark_unwritten(&mut self, address: u64) {
        let index = self.index_of(address);
        self.allocations[index].starts_unwritten = true;
    }

    /// Whether any allocation is [marked](Self::mark_unwritten) so.
    pub fn has_unwritten_buffers(&self) -> bool {
        self.allocations.iter().any(|allocation| allocation.starts_unwritten)
    }

    /// A number that grows with each change of the contents.
    #[inline]
    pub fn version(&self) -> u64 {
        self.version
    }

    /// The taint of every byte in the allocation that holds `address`, if none of them is known.
    /// A caller that needs no stand-ins can then skip the read.
    #[inline]
    pub fn wholly_unknown(&self, address: u64) -> Option<Taint> {
        self.locate(address)?.0.wholly_unknown()
    }

    /// The allocation and offset of `address`, and how many of `bytes` bytes lie in its page.
    #[inline]
    fn first_piece(&self, address: u64, bytes: usize) -> (usize, u64, usize) {
        let index = self.index_of(address);
        let allocation = &self.allocations[index];
        let offset = address - allocation.start;
        let in_page = PAGE_BYTES - offset % PAGE_BYTES;
        let room =
            if index == 0 { self.free_bytes(address) } else { allocation.reserved_bytes - offset };
        (index, offset, bytes.min(in_page.min(room) as usize))
    }

    /// From an address that no allocation reserves to the next that one does.
    #[cold]
    fn free_bytes(&self, address: u64) -> u64 {
        let next = self.allocations.partition_point(|allocation| allocation.start <= address);
        self.allocations.get(next).map_or(u64::MAX, |next| next.start - address)
    }

    /// Fills `into` from `address`, and returns the taint of those bytes together.
    pub fn read(&self, mut address: u64, mut into: &mut [u8]) -> Taint {
        let mut taint = Taint::KNOWN;
        while !into.is_empty() {
            let (index, offset, bytes) = self.first_piece(address, into.len());
            let (piece, rest) = into.split_at_mut(bytes);
            let allocation = &self.allocations[index];
            taint = taint.join(allocation.read(offset, piece));
            if allocation.inherited.is_some() {
                self.note_read(address, bytes);
            }
            address = address.wrapping_add(bytes as u64);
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

    /// Writes `data` at `address`, and returns whether that changed anything.
    pub fn write(&mut self, mut address: u64, mut data: &[u8], taint: Taint) -> bool {
        let mut changed = false;
        while !data.is_empty() {
            let (index, offset, bytes) = self.first_piece(address, data.len());
            let (piece, rest) = data.split_at(bytes);
            match self.page(index, offset / PAGE_BYTES) {
                Some(page) => {
                    changed = changed || page.differs(offset % PAGE_BYTES, piece, taint);
                    page.write(offset % PAGE_BYTES, piece, taint);
                }
                None => changed = true,
            }
            if let Some(fork) = &mut self.fork {
                fork.note_write(index, offset, bytes);
            }
            address = address.wrapping_add(bytes as u64);
            data = rest;
        }
        self.version += u64::from(changed);
        changed
    }

    /// A page to write, unless there is no room for another.
    fn page(&mut self, index: usize, number: u64) -> Option<&mut Image> {
        let allocation = &mut self.allocations[index];
        if !allocation.pages.contains_key(&number) {
            let is_small = allocation.pages.len() < MOST_PAGES / 16;
            // Locks and flags lie in small allocations, which must outlast a large one's writes.
            let most = if is_small { MOST_PAGES } else { MOST_PAGES / 4 * 3 };
            // A debug buffer is the result of the run, so all of it is kept.
            if self.pages >= most && !self.is_lasting && !debug_buffer::is_one(allocation) {
                allocation.has_lost_writes = true;
                return None;
            }
            allocation.pages.insert(number, allocation.initial_page(number));
            self.pages += 1;
        }
        allocation.pages.get_mut(&number)
    }

    /// Accounts for a write to an unknown place in the allocation that holds `address`.
    pub fn forget(&mut self, address: u64) {
        self.forget_allocation(self.index_of(address));
    }

    /// Accounts for a write of unknown values to `addresses`.
    pub fn forget_range(&mut self, addresses: Range<u64>) {
        let buffer = self.locate(addresses.start).map(|(buffer, _)| buffer);
        match buffer.map(|buffer| (buffer.wholly_unknown(), buffer.origin)) {
            Some((None, origin)) => {
                let bytes = vec![0; (addresses.end - addresses.start) as usize];
                self.write(addresses.start, &bytes, origin.without_bits());
            }
            _ => self.forget(addresses.start),
        }
    }

    /// Accounts for a write to an unknown place in any [buffer](Purpose::Buffer).
    pub fn forget_buffers(&mut self) {
        for index in 0..self.allocations.len() {
            if self.allocations[index].purpose == Purpose::Buffer {
                self.forget_allocation(index);
            }
        }
    }

    /// Accounts for a write that stand-ins skipped, to an unknown place in the allocation that
    /// holds `address`. One of which nothing is known keeps its stand-ins: for them it did not run.
    pub fn forget_known(&mut self, address: u64) {
        self.forget_if_known(self.index_of(address));
    }

    /// Likewise, in any [buffer](Purpose::Buffer).
    pub fn forget_known_buffers(&mut self) {
        for index in 0..self.allocations.len() {
            if self.allocations[index].purpose == Purpose::Buffer {
                self.forget_if_known(index);
            }
        }
    }

    fn forget_if_known(&mut self, index: usize) {
        if self.allocations[index].wholly_unknown().is_none() {
            self.forget_allocation(index);
        }
    }

    fn forget_allocation(&mut self, index: usize) {
        self.spoil_fork();
        let allocation = &mut self.allocations[index];
        let is_forgotten = allocation.has_lost_writes && allocation.pages.is_empty();
        // Only the recorder writes a debug buffer, and it always knows where.
        if is_forgotten || debug_buffer::is_one(allocation) {
            return;
        }
        self.pages -= std::mem::take(&mut allocation.pages).len();
        allocation.has_lost_writes = true;
        self.version += 1;
    }

    /// Whether every byte that both know is equal. Both must have started as one memory.
    pub fn agrees_with(&self, other: &Self) -> bool {
        let byte_agrees = |address| {
            let [one, other] = [self, other].map(|memory| memory.read_number(address, 1));
            one.0 == other.0 || !one.1.is_known() || !other.1.is_known()
        };
        self.allocations.iter().chain(&other.allocations).all(|allocation| {
            let mut starts = allocation.pages.keys().map(|it| allocation.start + it * PAGE_BYTES);
            starts.all(|start| (start..start.saturating_add(PAGE_BYTES)).all(byte_agrees))
        })
    }

    /// Lays what was written to a debug buffer over `dump`, which may hold what other groups wrote
    /// to it.
    pub fn add_debug_buffer_to(&self, dump: &mut Vec<u8>) {
        if let Some(buffer) = self.allocations.iter().find(|it| debug_buffer::is_one(it)) {
            debug_buffer::add_to(dump, buffer);
        }
    }
}
