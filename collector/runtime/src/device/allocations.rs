//! What a process has allocated, and the memory that it shares with the device.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use trace_device::{DeviceMemory, HostWrite, Origin, Taint};

use crate::Lack;
use crate::host::{Host, Mirror};
use crate::status::{Answer, Status, require};
use crate::target::MEMORY_BYTES;

/// What the host is handed in place of an unknown byte. It makes any float a NaN.
const UNKNOWN_BYTE: u8 = 0xff;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MemoryKind {
    Device,
    Pinned,
    Managed,
    /// The host's own, which it has registered.
    Registered,
}

/// One allocation of the program's.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Buffer {
    pub kind: MemoryKind,
    pub start: u64,
    pub bytes: u64,
    /// Its place among all that the process has made, from 1.
    pub number: u64,
    /// A graph allocates it at each of its launches, so it is never freed.
    pub is_of_graph: bool,
}

pub(crate) struct Allocations {
    pub memory: DeviceMemory,
    host: Arc<Host>,
    /// By their addresses.
    buffers: BTreeMap<u64, Buffer>,
    mirrors: FxHashMap<u64, Arc<Mirror>>,
    count: u64,
    pub used_bytes: u64,
    /// The taint of what each kernel would have written, by its symbol.
    uncomputed: FxHashMap<String, Taint>,
    /// The host has been handed bytes that were never computed.
    pub has_invented_data: bool,
}

impl Allocations {
    pub(super) fn new(host: Arc<Host>) -> Self {
        Self {
            memory: DeviceMemory::lasting(),
            host,
            buffers: BTreeMap::new(),
            mirrors: FxHashMap::default(),
            count: 0,
            used_bytes: 0,
            uncomputed: FxHashMap::default(),
            has_invented_data: false,
        }
    }

    /// The buffer that `address` lies in.
    pub fn find(&self, address: u64) -> Option<Buffer> {
        let (_, buffer) = self.buffers.range(..=address).next_back()?;
        (address - buffer.start < buffer.bytes).then_some(*buffer)
    }

    pub fn all(&self) -> Vec<Buffer> {
        self.buffers.values().copied().collect()
    }

    fn next_name(&self) -> String {
        format!("allocation#{}", self.count + 1)
    }

    fn add(&mut self, kind: MemoryKind, start: u64, bytes: u64) {
        self.count += 1;
        self.buffers
            .insert(start, Buffer { kind, start, bytes, number: self.count, is_of_graph: false });
    }

    /// Unless it is of the device alone, the caller must map it in the process too.
    pub fn allocate(&mut self, kind: MemoryKind, bytes: u64) -> Answer<u64> {
        debug_assert!(bytes > 0 && kind != MemoryKind::Registered);
        require(bytes <= MEMORY_BYTES - self.used_bytes, Status::OUT_OF_MEMORY)?;
        let start =
            self.memory.allocate_buffer(&self.next_name(), bytes).ok_or(Status::OUT_OF_MEMORY)?;
        self.used_bytes += bytes;
        self.add(kind, start, bytes);
        if kind != MemoryKind::Device {
            self.share(start..start + bytes);
        }
        Ok(start)
    }

    pub fn give_to_graph(&mut self, start: u64) {
        self.buffers.entry(start).and_modify(|buffer| buffer.is_of_graph = true);
    }

    /// Makes an allocation read as the host's bytes at its addresses do.
    pub fn share(&mut self, Range { start, end }: Range<u64>) {
        let mirror = Mirror::new(self.host.clone(), start, end - start);
        self.memory.attach(start, mirror.clone());
        self.mirrors.insert(start, mirror);
    }

    pub fn register(&mut self, start: u64, bytes: u64) -> Answer {
        let last = start.checked_add(bytes.checked_sub(1).ok_or(Status::INVALID_VALUE)?);
        self.host.get::<u8>(start).and(self.host.get::<u8>(last.ok_or(Status::INVALID_VALUE)?))?;
        let mirror = Mirror::new(self.host.clone(), start, bytes);
        let is_new = self.memory.register(&self.next_name(), start..start + bytes, mirror.clone());
        require(is_new, Status::ALREADY_REGISTERED)?;
        self.mirrors.insert(start, mirror);
        self.add(MemoryKind::Registered, start, bytes);
        Ok(())
    }

    pub fn free(&mut self, start: u64) {
        let Some(buffer) = self.find(start).filter(|it| it.start == start && !it.is_of_graph)
        else {
            return;
        };
        self.buffers.remove(&start);
        self.mirrors.remove(&start);
        self.memory.free(start, &format!("the freed allocation#{}", buffer.number));
        if buffer.kind != MemoryKind::Registered {
            self.used_bytes -= buffer.bytes;
        }
    }

    /// Lets the device see the host's bytes as they are now, of the mirrors that `are_old`.
    pub(super) fn renew_mirrors(&mut self, are_old: impl Fn(&Mirror) -> bool) {
        for (&start, mirror) in self.mirrors.iter_mut().filter(|(_, mirror)| are_old(mirror)) {
            *mirror = mirror.renewed();
            self.memory.attach(start, mirror.clone());
        }
    }

    /// Makes what launches have written last, and hands the host its part of that.
    pub(super) fn settle(&mut self) -> Option<Lack> {
        let mut unknown = None;
        // A process that has gone needs no results.
        self.memory.settle(|write| match write {
            HostWrite::Bytes { address, data, taint } if is_usable(taint) => {
                _ = self.host.write(address, data);
            }
            HostWrite::Bytes { address, data, taint } => {
                _ = self.host.write(address, &vec![UNKNOWN_BYTE; data.len()]);
                unknown = Some(taint);
            }
            HostWrite::Lost(_, taint) => unknown = Some(taint),
        });
        unknown.map(|taint| self.invent(taint))
    }

    /// Reads device memory for the host.
    pub(super) fn load_for_host(&mut self, address: u64, into: &mut [u8]) -> Option<Lack> {
        let unknown = self.memory.load(address, into);
        let unusable = || unknown.iter().filter(|(_, taint)| !is_usable(*taint));
        unusable().for_each(|(run, _)| into[run.clone()].fill(UNKNOWN_BYTE));
        unusable().next().map(|&(_, taint)| self.invent(taint))
    }

    fn invent(&mut self, taint: Taint) -> Lack {
        self.has_invented_data = true;
        Lack::UnknownResults(self.memory.explain(taint, "memory that reached the host"))
    }

    /// The taint of the results of a kernel's launches that are not computed. The first is named.
    pub(super) fn origin_of_uncomputed(&mut self, symbol: &str, launch: &str) -> Taint {
        let add = || match self.memory.add_origin(Origin::Launch(launch.into())) {
            Taint::OUTSIDE => Taint::UNMODELLED,
            taint => taint,
        };
        *self.uncomputed.entry(symbol.into()).or_insert_with(add)
    }
}

/// Whether bytes are as good as a device's. Padding that nothing wrote is.
pub(crate) fn is_usable(taint: Taint) -> bool {
    taint.is_known() || taint.is_arbitrary()
}
