//! The memory of a whole program, which lasts from one launch to the next.
//!
//! A launch writes pages, as it does on any memory, so a clone from before it stays cheap and
//! true. [`DeviceMemory::settle`] then moves those pages into each allocation's backing.
//!
//! Invariant: the host reads and writes only memory that has been settled.

use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;

use super::allocation::PAGE_BYTES;
use super::image::Image;
use super::lanes::View;
use super::{Allocation, Contents, DeviceMemory, Purpose};
use crate::Taint;

/// So many freed allocations keep their addresses and names, for the reports of later uses.
const REMEMBERED_FREES: usize = 256;

/// The host's own bytes, as a launch finds them. The same offset always reads the same.
pub trait HostBytes: Debug + Send + Sync {
    /// Fills `into` from `offset`.
    fn read(&self, offset: u64, into: &mut [u8]);

    /// Bytes that `offset` lies among, with the offset of the first, if it can lend them.
    fn around(&self, _offset: u64) -> Option<(u64, &[u8])> {
        None
    }
}

/// What lies under an allocation's pages.
#[derive(Clone, Debug)]
pub(super) enum Backing {
    Device(Arc<Image>),
    Host(Arc<dyn HostBytes>),
}

impl Backing {
    /// Reads bytes that lie inside the allocation.
    #[inline]
    pub(super) fn read(&self, offset: u64, into: &mut [u8]) -> Taint {
        match self {
            Self::Device(image) => image.read(offset, into),
            Self::Host(host) => {
                host.read(offset, into);
                Taint::KNOWN
            }
        }
    }

    /// Bytes around `offset` and within `bounds`, for an allocation at the address `start`.
    #[inline]
    pub(super) fn view(&self, offset: u64, bounds: Range<u64>, start: u64) -> View<'_> {
        match self {
            Self::Device(image) => {
                image.view(bounds.start as usize..bounds.end as usize, start + bounds.start)
            }
            Self::Host(host) => host.around(offset).map_or(View::default(), |(first, data)| {
                let skipped = bounds.start.saturating_sub(first);
                let end = data.len().min((bounds.end - first) as usize);
                let data = &data[skipped as usize..end];
                View { start: start + first + skipped, data, taints: &[] }
            }),
        }
    }

    /// Copies `bytes` bytes from `offset` to the start of `page`, each with its own taint.
    pub(super) fn copy_to(&self, offset: u64, bytes: usize, page: &mut Image) {
        let mut data = [0; PAGE_BYTES as usize];
        if self.read(offset, &mut data[..bytes]).is_known() {
            page.write(0, &data[..bytes], Taint::KNOWN);
            return;
        }
        for index in 0..bytes as u64 {
            let taint = self.read(offset + index, &mut data[..1]);
            page.write(index, &data[..1], taint);
        }
    }
}

/// A change that launches have made to the host's own memory.
#[derive(Clone, Copy, Debug)]
pub enum HostWrite<'a> {
    /// These bytes have changed.
    Bytes {
        /// Where they start.
        address: u64,
        /// What they hold now.
        data: &'a [u8],
        /// That of each.
        taint: Taint,
    },
    /// Any byte of this allocation may have changed, to a value with this taint.
    Lost(&'a Allocation, Taint),
}

impl Allocation {
    /// Whether its bytes are the host's own.
    pub fn is_on_host(&self) -> bool {
        matches!(self.backing, Some(Backing::Host(_)))
    }

    fn settle(&mut self, write_to_host: &mut impl FnMut(HostWrite)) {
        let pages = std::mem::take(&mut self.pages);
        let lost = std::mem::take(&mut self.has_lost_writes).then(|| self.origin.without_bits());
        self.starts_unwritten &= pages.is_empty() && lost.is_none();
        if let Some(taint) = lost.filter(|_| self.is_on_host()) {
            write_to_host(HostWrite::Lost(self, taint));
        }
        let size = self.bytes;
        let mut inside = Vec::from_iter(pages.iter().filter(|it| *it.0 * PAGE_BYTES < size));
        // The order of the map depends on that of the writes, and so on the number of threads.
        inside.sort_unstable_by_key(|&(number, _)| number);
        let runs = inside.into_iter().flat_map(|(number, page)| {
            let start = number * PAGE_BYTES;
            let runs = page.runs(0..(size - start).min(PAGE_BYTES) as usize);
            runs.map(move |(offset, data, taint)| (start + offset, data, taint))
        });
        match &mut self.backing {
            Some(Backing::Device(image)) => {
                let image = Arc::make_mut(image);
                lost.inspect(|&taint| image.set_taint(0..size as usize, taint));
                runs.for_each(|(offset, data, taint)| image.write(offset, data, taint));
            }
            // What was lost has been told, and the rest of a page says nothing new.
            Some(Backing::Host(_)) if lost.is_some() => {}
            Some(Backing::Host(host)) => {
                for (offset, data, taint) in runs {
                    for changed in changes(&**host, offset, data, taint) {
                        let address = self.start + offset + changed.start as u64;
                        write_to_host(HostWrite::Bytes { address, data: &data[changed], taint });
                    }
                }
            }
            None => unreachable!("only what has a backing is settled"),
        }
    }
}

/// The parts of `data` that the host does not hold at `offset`. It may have written the rest since.
fn changes(host: &dyn HostBytes, offset: u64, data: &[u8], taint: Taint) -> Vec<Range<usize>> {
    let mut old = vec![0; data.len()];
    host.read(offset, &mut old);
    let mut changes: Vec<Range<usize>> = Vec::new();
    for index in (0..data.len()).filter(|&index| !taint.is_known() || old[index] != data[index]) {
        match changes.last_mut() {
            Some(last) if last.end == index => last.end += 1,
            _ => changes.push(index..index + 1),
        }
    }
    changes
}

impl DeviceMemory {
    /// The memory of a whole program. It keeps every write, however many there are.
    pub fn lasting() -> Self {
        Self { is_lasting: true, ..Self::default() }
    }

    /// Whether it is that of a whole program, or a clone of that.
    pub fn is_lasting(&self) -> bool {
        self.is_lasting
    }

    /// Adds a buffer that holds zeros and that nothing has written, and returns its address.
    pub fn allocate_buffer(&mut self, name: &str, bytes: u64) -> Option<u64> {
        // Zeros are had from the system with no way to fail, so this asks first.
        Vec::<u8>::new().try_reserve_exact(bytes.try_into().ok()?).ok()?;
        let start = self.allocate(name, bytes, Contents::unknown(), Purpose::Module)?;
        let buffer = self.make_buffer(start);
        buffer.backing = Some(Backing::Device(Arc::new(Image::zeroed(bytes))));
        buffer.starts_unwritten = true;
        Some(start)
    }

    /// Adds a buffer of the host's at its own addresses, unless some of them are taken.
    pub fn register(
        &mut self,
        name: &str,
        addresses: Range<u64>,
        host: Arc<dyn HostBytes>,
    ) -> bool {
        let Range { start, end } = addresses;
        let added =
            self.allocate_at(addresses, name, end - start, Contents::zero(), Purpose::Module);
        if added.is_some() {
            self.make_buffer(start).backing = Some(Backing::Host(host));
        }
        added.is_some()
    }

    /// Buffers share one origin, since a program has far more of them than there are taints.
    fn make_buffer(&mut self, start: u64) -> &mut Allocation {
        let index = self.index_of(start);
        let buffer = &mut self.allocations[index];
        buffer.purpose = Purpose::Buffer;
        buffer.origin = Taint::UNMODELLED;
        buffer
    }

    /// Gives a module's variable a backing with what it holds, so that clones stay cheap.
    pub fn adopt_variable(&mut self, start: u64) {
        let index = self.index_of(start);
        let variable = &mut self.allocations[index];
        if index != 0 && variable.backing.is_none() && variable.contents == Contents::zero() {
            variable.backing = Some(Backing::Device(Arc::new(Image::zeroed(variable.bytes))));
            variable.origin = Taint::UNMODELLED;
        }
    }

    /// Makes the allocation at `start` read as `host` does, wherever it has no page.
    pub fn attach(&mut self, start: u64, host: Arc<dyn HostBytes>) {
        let index = self.index_of(start);
        debug_assert_ne!(index, 0);
        self.allocations[index].backing = Some(Backing::Host(host));
        self.allocations[index].starts_unwritten = false;
        self.version += 1;
    }

    /// Frees the buffer at `start`. For a while an empty one called `name` keeps its addresses,
    /// unless the host may hand them out again.
    pub fn free(&mut self, start: u64, name: &str) {
        let index = self.index_of(start);
        debug_assert_ne!(index, 0);
        let buffer = self.allocations.remove(index);
        self.pages -= buffer.pages.len();
        self.version += 1;
        if !Self::is_device_address(start) {
            return;
        }
        let mut freed = Allocation::new(name, start, 0, Contents::unknown());
        freed.reserved_bytes = buffer.reserved_bytes;
        freed.is_freed = true;
        self.allocations.insert(index, freed);
        let remembered = self.allocations.iter().filter(|it| it.is_freed).count();
        let lowest = self.allocations.iter().position(|it| it.is_freed && it.start != start);
        if let Some(lowest) = lowest.filter(|_| remembered > REMEMBERED_FREES) {
            self.allocations.remove(lowest);
        }
    }

    /// Whether `address` is one that only the device hands out.
    pub fn is_device_address(address: u64) -> bool {
        super::HEAP.contains(&address)
    }

    /// Where the next allocation will lie.
    pub fn next_address(&self) -> u64 {
        self.heap_top
    }

    /// Removes all that starts at `addresses`, such as what a launch was given for its own use.
    pub fn remove(&mut self, addresses: Range<u64>) {
        for removed in self.allocations.extract_if(.., |it| addresses.contains(&it.start)) {
            self.pages -= removed.pages.len();
        }
    }

    /// Moves what launches have written into the backings. A write outside every allocation is
    /// dropped.
    pub fn settle(&mut self, mut write_to_host: impl FnMut(HostWrite)) {
        for (index, allocation) in self.allocations.iter_mut().enumerate() {
            let is_written = !allocation.pages.is_empty() || allocation.has_lost_writes;
            if is_written && allocation.backing.is_some() {
                self.pages -= allocation.pages.len();
                allocation.settle(&mut write_to_host);
            } else if is_written && (index == 0 || allocation.is_freed) {
                self.pages -= std::mem::take(&mut allocation.pages).len();
            }
        }
    }

    /// A write by the host to device memory. `data` lies inside one allocation.
    pub fn store(&mut self, address: u64, data: &[u8], taint: Taint) {
        let index = self.index_of(address);
        let allocation = &mut self.allocations[index];
        debug_assert!(address + data.len() as u64 <= allocation.addresses().end);
        allocation.starts_unwritten = false;
        let Some(Backing::Device(image)) = &mut allocation.backing else {
            self.write(address, data, taint);
            return;
        };
        debug_assert!(allocation.pages.is_empty() && !allocation.has_lost_writes);
        Arc::make_mut(image).write(address - allocation.start, data, taint);
        self.version += 1;
    }

    /// A read by the host. Returns each run of bytes that are not known, with its taint.
    pub fn load(&self, address: u64, into: &mut [u8]) -> Vec<(Range<usize>, Taint)> {
        let mut unknown: Vec<(Range<usize>, Taint)> = Vec::new();
        for (start, piece) in (0..).step_by(4096).zip(into.chunks_mut(4096)) {
            if self.read(address + start as u64, piece).is_known() {
                continue;
            }
            for (index, byte) in (start..).zip(piece.chunks_mut(1)) {
                let taint = self.read(address + index as u64, byte);
                match unknown.last_mut() {
                    _ if taint.is_known() => {}
                    Some((run, own)) if run.end == index && *own == taint => run.end += 1,
                    _ => unknown.push((index..index + 1, taint)),
                }
            }
        }
        unknown
    }

    /// Gives `origin` to all that has been [forgotten](Self::forget) since the last settling.
    pub fn blame_lost_writes(&mut self, origin: Taint) {
        let lost = self.allocations.iter_mut().filter(|it| it.has_lost_writes);
        lost.filter(|it| it.backing.is_some()).for_each(|it| it.origin = origin);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const SIZE: usize = 2500;

    #[derive(Debug)]
    struct Counting;

    impl HostBytes for Counting {
        fn read(&self, offset: u64, into: &mut [u8]) {
            (offset..).zip(into).for_each(|(offset, byte)| *byte = offset as u8);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(64))]

        #[test]
        fn settled_memory_agrees_with_a_table_of_every_byte(
            changes in prop::collection::vec((0..5u8, 0..SIZE, 1..1200usize, any::<u8>()), 1..20)
        ) {
            let mut memory = DeviceMemory::lasting();
            let start = memory.allocate_buffer("a", SIZE as u64).unwrap();
            let untouched = memory.clone();
            let mut plain = vec![Some(0); SIZE];
            for (change, offset, bytes, value) in changes {
                let range = offset..SIZE.min(offset + bytes);
                let data = vec![value; range.len()];
                let address = start + offset as u64;
                match change {
                    0 => _ = memory.write(address, &data, Taint::UNMODELLED),
                    1 if value < 64 => {
                        memory.forget(start);
                        plain.fill(None);
                        continue;
                    }
                    1 | 2 => _ = memory.write(address, &data, Taint::KNOWN),
                    _ => {
                        memory.settle(|_| unreachable!());
                        memory.store(address, &data, Taint::KNOWN);
                    }
                }
                plain[range].fill((change != 0).then_some(value));
            }
            memory.settle(|_| unreachable!());
            let mut data = vec![0; SIZE];
            let unknown = memory.load(start, &mut data);
            let mut found: Vec<_> = data.iter().copied().map(Some).collect();
            unknown.into_iter().for_each(|(run, _)| found[run].fill(None));
            prop_assert_eq!(found, plain);
            prop_assert!(untouched.load(start, &mut data).is_empty());
            prop_assert_eq!(data, vec![0; SIZE]);
        }
    }

    #[test]
    fn the_host_is_told_only_of_bytes_that_changed() {
        let mut memory = DeviceMemory::lasting();
        let start = 1 << 45;
        assert!(memory.register("pinned", start..start + 64, Arc::new(Counting)));
        assert!(!memory.register("again", start + 8..start + 16, Arc::new(Counting)));
        memory.write(start + 4, &[9, 5, 9, 9], Taint::KNOWN);
        let mut told = Vec::new();
        memory.settle(|write| match write {
            HostWrite::Bytes { address, data, .. } => told.push((address - start, data.to_vec())),
            HostWrite::Lost(..) => unreachable!(),
        });
        assert_eq!(told, [(4, vec![9]), (6, vec![9, 9])]);
    }

    #[test]
    fn a_freed_buffer_keeps_its_addresses_and_none_of_its_bytes() {
        let mut memory = DeviceMemory::lasting();
        let start = memory.allocate_buffer("a", 64).unwrap();
        memory.free(start, "a, freed");
        assert!(memory.locate(start + 8).unwrap().0.is_freed);
        assert_eq!(memory.read_number(start, 4).1, Taint::OUTSIDE);
    }
}
