//! Puts tensors into device memory, and takes a launch's results back to them.
//!
//! Invariant: a buffer is called known only if the host holds every byte as a device would.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use trace_device::compute::{Effect, Footprint};
use trace_device::{Contents, DeviceMemory, HostBytes, HostWrite, Origin, Purpose, Taint};

use super::protocol::Buffer;
use crate::device::is_usable;
use crate::host::{Host, read_in_blocks};

const CHUNK_BYTES: u64 = 1 << 16;
/// No device holds a larger tensor.
const MOST_BYTES: u64 = 1 << 40;

/// A tensor's bytes. Each chunk is fetched when it is first read, so a launch that touches little
/// of a large tensor costs little.
#[derive(Debug)]
struct Snapshot {
    host: Arc<Host>,
    addresses: Range<u64>,
    chunks: Vec<OnceLock<Box<[u8]>>>,
}

impl Snapshot {
    fn chunk(&self, number: u64) -> &[u8] {
        self.chunks[number as usize].get_or_init(|| {
            let start = self.addresses.start + number * CHUNK_BYTES;
            let mut data = vec![0; (self.addresses.end - start).min(CHUNK_BYTES) as usize];
            // A process that has gone leaves zeros, and its report says that it failed.
            _ = self.host.read(start, &mut data);
            data.into()
        })
    }
}

impl HostBytes for Snapshot {
    fn read(&self, offset: u64, into: &mut [u8]) {
        read_in_blocks(offset, into, CHUNK_BYTES, |number| self.chunk(number));
    }

    fn around(&self, offset: u64) -> Option<(u64, &[u8])> {
        Some((offset - offset % CHUNK_BYTES, self.chunk(offset / CHUNK_BYTES)))
    }
}

/// The buffers of one launch.
pub(super) struct Buffers<'a> {
    host: &'a Host,
    all: &'a [Buffer],
    /// For each of those, if its contents are known and the host's.
    snapshots: Vec<Option<Arc<Snapshot>>>,
}

impl<'a> Buffers<'a> {
    pub fn place(
        all: &'a [Buffer],
        host: &'a Arc<Host>,
        memory: &mut DeviceMemory,
    ) -> Result<Self, String> {
        // Origins are few, so those that a report must name are taken first.
        let origin = |buffer: &Buffer| {
            buffer.unknown.as_ref().map(|it| memory.add_origin(Origin::Launch(it.as_str().into())))
        };
        let origins = Vec::from_iter(all.iter().map(origin));
        let mut snapshots = Vec::new();
        for (buffer, origin) in all.iter().zip(origins) {
            let &Buffer { ref name, address, bytes, .. } = buffer;
            let reserved = address..address.saturating_add(buffer.reserved_bytes);
            let contents = Contents::zero();
            (bytes <= MOST_BYTES)
                .then(|| memory.allocate_at(reserved, name, bytes, contents, Purpose::Buffer))
                .flatten()
                .ok_or_else(|| format!("there is no room for `{name}`"))?;
            let contents = if origin.is_some() { Contents::unknown() } else { Contents::zero() };
            memory.define(address..address + bytes, contents, origin.unwrap_or(Taint::UNMODELLED));
            memory.set_element_bytes(address, buffer.element_bytes);
            let snapshot = buffer.host_address.filter(|_| origin.is_none()).map(|start| {
                let chunks = vec![OnceLock::new(); bytes.div_ceil(CHUNK_BYTES) as usize];
                let addresses = start..start.saturating_add(bytes);
                Arc::new(Snapshot { host: host.clone(), addresses, chunks })
            });
            snapshot.iter().for_each(|it| memory.attach(address, it.clone()));
            snapshots.push(snapshot);
        }
        Ok(Self { host, all, snapshots })
    }

    /// Writes to the host what a launch has left in `memory`. Returns which buffers are known.
    pub fn write_back(&self, mut memory: DeviceMemory, footprint: &Footprint) -> Vec<bool> {
        let is_known = |buffer: &Buffer| {
            buffer.unknown.is_none() || self.write_back_whole(buffer, &memory, footprint)
        };
        let mut known = Vec::from_iter(self.all.iter().map(is_known));
        let by_address = BTreeMap::from_iter(self.all.iter().map(|it| it.address).zip(0..));
        let index_of = |address| by_address.range(..=address).next_back().map(|(_, &it)| it);
        // Changes come in runs of a few bytes, and each write to the host is a system call.
        let mut changed = BTreeMap::<u64, Vec<u8>>::new();
        memory.settle(|write| match write {
            HostWrite::Bytes { address, data, taint } => {
                let index: usize = index_of(address).expect("only buffers are the host's");
                let snapshot = self.snapshots[index].as_ref().expect("it is the host's");
                known[index] &= is_usable(taint);
                let offset = address - self.all[index].address;
                let (number, start) = (offset / CHUNK_BYTES, (offset % CHUNK_BYTES) as usize);
                let chunk = changed.entry(snapshot.addresses.start + number * CHUNK_BYTES);
                // A run lies in one page of the device's, and so in one chunk.
                let chunk = chunk.or_insert_with(|| snapshot.chunk(number).into());
                chunk[start..start + data.len()].copy_from_slice(data);
            }
            HostWrite::Lost(allocation, _) => {
                index_of(allocation.start).into_iter().for_each(|index| known[index] = false);
            }
        });
        // A process that has gone needs no results.
        changed.iter().for_each(|(&address, data)| _ = self.host.write(address, data));
        known
    }

    /// Does so for a buffer that was unknown, if the launch has made all of it known.
    fn write_back_whole(
        &self,
        buffer: &Buffer,
        memory: &DeviceMemory,
        footprint: &Footprint,
    ) -> bool {
        let addresses = buffer.address..buffer.address + buffer.bytes;
        let writes = footprint.iter().filter(|(class, _)| class.effect != Effect::Read);
        let inside = writes.flat_map(|(_, it)| it).filter(|it| addresses.contains(&it.bytes.start));
        let may_be_whole =
            inside.map(|it| it.bytes.end - it.bytes.start).sum::<u64>() >= buffer.bytes;
        let Some(start) = buffer.host_address.filter(|_| may_be_whole) else { return false };
        let mut data = vec![0; buffer.bytes as usize];
        is_usable(memory.read(buffer.address, &mut data)) && self.host.write(start, &data).is_ok()
    }
}
