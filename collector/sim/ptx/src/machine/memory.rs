//! The contents of every state space. Accesses are recorded elsewhere.

use trace_device::{Bytes, DeviceMemory, LaneBytes, Numbers, Taint, ones};

use super::address::{Addresses, Location, SharedAddress};
use super::{Mask, Unknown};
use crate::analysis::LaunchPlan;
use crate::arithmetic::{LANES, Row};
use crate::layout::address::{CONSTANT_BANK_BYTES, CONSTANTS};
use crate::layout::tensor_memory::TensorMemory;
use crate::program::{Demand, Reach};

/// The memories that a cluster has to itself.
#[derive(Hash)]
pub(crate) struct Memories {
    /// For each CTA.
    shared: Vec<Bytes>,
    /// Likewise. It is empty unless its values are computed.
    tensor: Vec<Bytes>,
    /// For each warp. It is empty until it is first written.
    local: Vec<Bytes>,
    /// The global memory whose contents anybody will read.
    kept_buffers: Reach,
    /// A poll may read something new.
    has_changed: bool,
    /// How often the cluster has changed global memory.
    global_changes: u64,
}

impl Memories {
    pub(super) fn new(plan: &LaunchPlan, warps: usize, kept_buffers: Reach) -> Self {
        let mut shared = Bytes::new(plan.dynamic_shared.end as usize);
        let reserved = &plan.program.reserved_shared;
        let zeros = vec![0; (reserved.end - reserved.start) as usize];
        shared.write(reserved.start, &zeros, Taint::KNOWN);
        Self {
            shared: vec![shared; plan.ctas()],
            tensor: vec![Bytes::new(0); plan.ctas()],
            local: vec![Bytes::new(0); warps],
            kept_buffers,
            has_changed: false,
            global_changes: 0,
        }
    }

    /// Whether a poll may read something that it could not at the last call.
    #[inline]
    pub(super) fn take_change(&mut self) -> bool {
        std::mem::take(&mut self.has_changed)
    }
}

/// All memory, for as long as the device's is lent to the cluster.
pub(crate) struct Memory<'a> {
    plan: &'a LaunchPlan,
    own: &'a mut Memories,
    pub device: &'a mut DeviceMemory,
}

impl<'a> Memory<'a> {
    #[inline]
    pub fn new(plan: &'a LaunchPlan, own: &'a mut Memories, device: &'a mut DeviceMemory) -> Self {
        Self { plan, own, device }
    }

    /// Whether anybody will read what a store with this reach writes to global memory.
    #[inline]
    pub fn keeps(&self, reach: Reach) -> bool {
        reach.meets(self.own.kept_buffers)
    }

    /// Whether any step needs what shared memory holds.
    #[inline]
    pub fn keeps_shared(&self) -> bool {
        self.plan.facts.shared_demand != Demand::NONE
    }

    /// One CTA's shared memory, for bulk data. Writing it wakes nobody.
    #[inline]
    pub fn shared(&mut self, cta: usize) -> &mut Bytes {
        &mut self.own.shared[cta]
    }

    /// One CTA's tensor memory.
    pub fn tensor(&mut self, cta: usize) -> &mut Bytes {
        self.shared_and_tensor(cta).1
    }

    pub fn shared_and_tensor(&mut self, cta: usize) -> (&Bytes, &mut Bytes) {
        self.own.tensor[cta].grow(TensorMemory::WIDEST.bytes() as usize);
        (&self.own.shared[cta], &mut self.own.tensor[cta])
    }

    #[inline]
    pub fn forget_shared(&mut self, start: SharedAddress, bytes: u32, origin: Taint) {
        self.shared(start.cta).forget(start.offset.into(), bytes as usize, origin);
    }

    fn warp_local_bytes(&self) -> usize {
        LANES * self.plan.program.local_bytes as usize
    }

    /// Threads start with zeros in their local memory, because compilers copy what they never set.
    fn local(&mut self, warp: usize) -> &mut Bytes {
        if self.own.local[warp].size() == 0 {
            self.own.local[warp] = Bytes::zeroed(self.warp_local_bytes());
        }
        &mut self.own.local[warp]
    }

    #[inline]
    pub fn read(&mut self, location: Location, into: &mut [u8]) -> Taint {
        match location {
            Location::Shared(address) => self.shared(address.cta).read(address.offset.into(), into),
            Location::Global(address) => self.device.read(address, into),
            Location::Local { warp, offset } => self.local(warp).read(offset, into),
            Location::Constant(offset) => self.read_constant(offset, into),
        }
    }

    /// Reads a number for each lane from the memory that starts at `memory`, if all are known.
    /// Returns whether it did.
    #[inline(always)]
    pub fn read_numbers(&mut self, memory: Location, from: Numbers<LANES>, into: &mut Row) -> bool {
        let bytes = match memory {
            Location::Shared(start) => self.shared(start.cta),
            Location::Local { warp, .. } => self.local(warp),
            Location::Global(_) => return self.device.read_numbers(from, into),
            Location::Constant(_) => return false,
        };
        bytes.read_numbers(from, into)
    }

    /// [Writes](Self::write) known bytes that are packed, if all lie in one memory. Returns whether
    /// it did.
    #[inline]
    pub fn scatter(&mut self, to: &Addresses, lanes: Mask, bytes: u32, packed: &[u8]) -> bool {
        let spare = &mut None;
        let Some((memory, addresses)) = to.in_one_memory(lanes, spare) else { return false };
        let to = LaneBytes { lanes: lanes.into(), addresses, bytes: bytes as usize };
        match memory {
            Location::Shared(start) => {
                let changed = self.shared(start.cta).scatter(to, packed);
                self.own.has_changed |= changed;
            }
            Location::Global(_) => {
                let changed = self.device.scatter(to, packed);
                self.own.global_changes += u64::from(changed);
                self.own.has_changed |= changed;
            }
            Location::Local { warp, .. } => _ = self.local(warp).scatter(to, packed),
            Location::Constant(_) => {}
        }
        true
    }

    fn read_constant(&self, offset: u64, into: &mut [u8]) -> Taint {
        if offset < CONSTANT_BANK_BYTES {
            return self.plan.config.parameters.read(offset, into);
        }
        match self.device.read(CONSTANTS.wrapping_add(offset), into) {
            // What lies past a constant is no global memory.
            Taint::OUTSIDE => Taint::UNINITIALISED,
            taint => taint,
        }
    }

    /// Reads a little-endian number of at most 8 bytes.
    pub fn read_number(&mut self, location: Location, bytes: u32) -> (u64, Taint) {
        let mut number = [0; 8];
        let taint = self.read(location, &mut number[..bytes as usize]);
        (u64::from_le_bytes(number), taint)
    }

    /// The bits of such a number that are known.
    pub fn known_bits(&mut self, location: Location, bytes: u32) -> u64 {
        let mut is_known = |byte| self.read_number(location.plus(byte), 1).1.is_known();
        (0..bytes).filter(|&byte| is_known(byte)).fold(0, |bits, byte| bits | 0xff << (8 * byte))
    }

    /// Writes a number that has `taint` only in the bytes with some of `unknown_bits`.
    pub fn write_in_part(
        &mut self,
        location: Location,
        bytes: u32,
        (value, taint): (u64, Taint),
        unknown_bits: u64,
    ) -> bool {
        let mut changed = false;
        for byte in 0..bytes {
            let taint = if unknown_bits >> (8 * byte) & 0xff == 0 { Taint::KNOWN } else { taint };
            changed |= self.write(location.plus(byte), &[(value >> (8 * byte)) as u8], taint);
        }
        changed
    }

    /// Returns whether anything changed, and if so has the warps that poll woken.
    #[inline]
    pub fn write(&mut self, location: Location, bytes: &[u8], taint: Taint) -> bool {
        let taint = if matches!(location, Location::Local { .. }) { taint } else { taint.fine() };
        let changed = match location {
            Location::Shared(address) => {
                self.shared(address.cta).write(address.offset.into(), bytes, taint)
            }
            Location::Global(address) => {
                let changed = self.device.write(address, bytes, taint);
                self.own.global_changes += u64::from(changed);
                changed
            }
            // No other thread can poll it.
            Location::Local { warp, offset } => {
                return self.local(warp).write(offset, bytes, taint);
            }
            Location::Constant(_) => false,
        };
        self.own.has_changed |= changed;
        changed
    }

    /// Copies in pieces of 16 bytes, and of single bytes where a piece is known only in part.
    pub fn copy(&mut self, from: Location, to: Location, bytes: u32) {
        /// More than any shared memory holds.
        const MOST_BYTES: u32 = 1 << 19;
        let mut piece = [0; 16];
        for start in (0..bytes.min(MOST_BYTES)).step_by(piece.len()) {
            let piece = &mut piece[..(bytes - start).min(16) as usize];
            let taint = self.read(from.plus(start), piece);
            if taint.is_known() || matches!(from, Location::Global(_)) {
                self.write(to.plus(start), piece, taint);
                continue;
            }
            for byte in start..start + piece.len() as u32 {
                let (value, taint) = self.read_number(from.plus(byte), 1);
                self.write(to.plus(byte), &[value as u8], taint);
            }
        }
    }

    /// Accounts for stores by some lanes of `warp` to unknown addresses in unchecked memory.
    pub fn forget(&mut self, warp: usize, reach: Reach, stores: Unknown) {
        if reach.meets(Reach::LOCAL) {
            let frame = self.plan.program.local_bytes as usize;
            for lane in ones(stores.lanes()) {
                self.local(warp).forget((lane * frame) as u64, frame, stores.taint);
            }
        }
        if reach.meets(Reach::GLOBAL) && self.keeps(reach) {
            self.plan.allocations.forget(reach, self.device);
        }
    }

    /// Has the warps that poll woken, because what they read may have become unknown.
    pub fn note_change(&mut self) {
        self.own.has_changed = true;
    }
}
