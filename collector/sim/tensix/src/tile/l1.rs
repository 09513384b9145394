//! L1 as checked memory. Three kinds of byte behave differently:
//!
//! | Bytes | A store | A load |
//! |---|---|---|
//! | The firmware's flags | releases | acquires |
//! | A flag word: a semaphore, or one that is polled or added to | releases, can race | acquires |
//! | Data: all others | can race | can race |

use std::collections::BTreeSet;
use std::num::NonZeroU32;

use trace_formats::{AccessKind, Digest, MemoryId, ObjectId, ObjectKind, Op, Until};

use super::provenance::Provenance;
use crate::arch::Arch;
use crate::memory::{Ram, Word};
use crate::trace::{Issuer, RangeAccess, SyncObject, TileName, Tracer, WorkQueue};

/// The bytes that tt-metal keeps for each semaphore.
const SEMAPHORE_SPACING: u32 = 16;

/// How a write comes over the NoC.
#[derive(Clone, Copy, Debug)]
pub struct Delivery {
    pub queue: WorkQueue,
    /// Other work that must be complete for this write to have landed.
    pub follows: Option<WorkQueue>,
    pub is_atomic: bool,
    pub digest: Digest,
}

pub struct L1 {
    tile: TileName,
    memory: MemoryId,
    /// What is written here directly leaves no record.
    pub ram: Ram,
    pub flag_words: BTreeSet<u32>,
    /// Only a program with no firmware has it.
    pub provenance: Option<Provenance>,
    /// For each byte of the firmware's flags, the object of the write that it came from.
    firmware_flags: Vec<Option<ObjectId>>,
}

impl L1 {
    pub fn new(tile: TileName, arch: &Arch, memory: MemoryId, flags_end: u32) -> Self {
        Self {
            tile,
            memory,
            ram: Ram::new(arch.l1_bytes),
            flag_words: BTreeSet::new(),
            provenance: None,
            firmware_flags: vec![None; flags_end as usize],
        }
    }

    /// Notes that the program has given a run of bytes their contents.
    pub fn note_write(&mut self, address: u32, bytes: u32) {
        self.provenance.iter_mut().for_each(|it| it.note_write(address, bytes));
    }

    /// Notes a load that is no poll, and says whether anything has given the word its value.
    pub fn note_load(&mut self, address: u32) -> bool {
        self.provenance.as_mut().is_none_or(|it| it.note_load(address))
    }

    pub fn is_firmware_flag(&self, address: u32) -> bool {
        (address as usize) < self.firmware_flags.len()
    }

    fn lies_within_firmware_flags(&self, address: u32, bytes: u32) -> bool {
        address.saturating_add(bytes) as usize <= self.firmware_flags.len()
    }

    pub fn is_data(&self, address: u32) -> bool {
        !self.is_firmware_flag(address) && !self.flag_words.contains(&(address & !3))
    }

    /// Makes a word a flag from now on, unless it is the firmware's or does not exist.
    pub fn add_flag_word(&mut self, address: u32) {
        if !self.is_firmware_flag(address) && address < self.ram.len() {
            self.flag_words.insert(address & !3);
        }
    }

    pub fn range(&self, kind: AccessKind, address: u32, bytes: u32) -> RangeAccess {
        RangeAccess::new(kind, self.memory, address, bytes)
    }

    pub fn flag_value(&self, word: u32) -> Option<u64> {
        self.ram.load(word, 4).get().map(u64::from)
    }

    pub fn flag_object(&self, tracer: &mut Tracer, word: u32) -> ObjectId {
        let state = || ObjectKind::Flag { value: self.flag_value(word) };
        tracer.object_in_state(self.tile, SyncObject::L1Flag(word), state)
    }

    /// The object that a load of the firmware's flags at `address` waits on.
    pub fn firmware_object(&self, tracer: &mut Tracer, address: u32, bytes: u32) -> ObjectId {
        self.firmware_flags[address as usize].unwrap_or_else(|| {
            tracer.object(self.tile, SyncObject::FirmwareFlag { address, bytes })
        })
    }

    pub fn acquire_firmware_flags(
        &self,
        tracer: &mut Tracer,
        who: Issuer,
        address: u32,
        bytes: u32,
    ) {
        let writes = self.firmware_flags.iter().skip(address as usize).take(bytes as usize);
        writes.flatten().for_each(|&flag| tracer.acquire(who, flag));
    }

    /// Records a load of a flag word that has passed the test `until`.
    pub fn acquire_flag_word(&self, tracer: &mut Tracer, who: Issuer, word: u32, until: Until) {
        let flag = self.flag_object(tracer, word);
        let adds_no_order = until == Until::Any && !tracer.has_unseen_signal(who.agent, flag);
        if !adds_no_order {
            tracer.wait(who, flag, Op::Wait { until, seen: self.flag_value(word) });
        }
    }

    /// Lets `change` write a run of bytes, and records that.
    pub fn store(
        &mut self,
        tracer: &mut Tracer,
        who: Issuer,
        address: u32,
        bytes: u32,
        change: impl FnOnce(&mut Ram),
        delivery: Option<Delivery>,
    ) {
        let end = address.saturating_add(bytes);
        let flag_words: Vec<_> = (self.flag_words.range(address & !3..end))
            .map(|&word| (word, self.flag_object(tracer, word), self.flag_value(word)))
            .collect();
        change(&mut self.ram);
        self.note_write(address, bytes);
        if !self.lies_within_firmware_flags(address, bytes) {
            let mut access = self.range(AccessKind::Write, address, bytes);
            if let Some(Delivery { queue, is_atomic, digest, .. }) = delivery {
                access = RangeAccess { digest, ..access.on(queue).atomic_if(is_atomic) };
            } else if bytes <= 4 {
                // Several cores may clear one word, and stores of equal values do not race.
                access.digest = self.ram.load(address, bytes).get().and_then(digest_of_word);
            }
            tracer.access(who, access);
        }
        if self.is_firmware_flag(address) {
            let flag = tracer.object(self.tile, SyncObject::FirmwareFlag { address, bytes });
            let covered = address as usize..self.firmware_flags.len().min(end as usize);
            self.firmware_flags[covered].fill(Some(flag));
            tracer.release(who, flag, delivery.map(|delivery| delivery.queue));
        }
        for (word, flag, old) in flag_words {
            let new = self.flag_value(word);
            match delivery {
                Some(delivery) => signal_delivery(tracer, who, flag, old, new, delivery),
                None => tracer.signal(who, flag, Op::Store { value: new }, None),
            }
        }
    }

    /// A core's own read-modify-write of a flag. Returns the old value.
    pub fn update(
        &mut self,
        tracer: &mut Tracer,
        who: Issuer,
        address: u32,
        change: impl FnOnce(Word) -> Word,
    ) -> Word {
        debug_assert!(!self.is_data(address));
        let old = self.ram.load(address, 4);
        let new = change(old);
        if self.is_firmware_flag(address) {
            self.acquire_firmware_flags(tracer, who, address, 4);
            self.store(tracer, who, address, 4, |ram| ram.store(address, 4, new), None);
            return old;
        }
        let flag = self.flag_object(tracer, address);
        tracer.wait(who, flag, Op::Wait { until: Until::Any, seen: self.flag_value(address) });
        self.ram.store(address, 4, new);
        let write = self.range(AccessKind::Write, address, 4);
        tracer.access(who, write.atomic_if(true));
        tracer.signal(who, flag, Op::Update { value: self.flag_value(address) }, None);
        old
    }

    /// Records that a request from any tile reads L1 as its remote end.
    pub fn read_remotely(
        &self,
        tracer: &mut Tracer,
        who: Issuer,
        address: u32,
        bytes: u32,
        queue: WorkQueue,
    ) -> Ram {
        // Kernels poll another tile's semaphore by reading it alone, so that is no race.
        let is_remote_poll = bytes <= SEMAPHORE_SPACING && self.flag_words.contains(&address);
        if !is_remote_poll {
            return self.read_as_source(tracer, who, address, bytes, queue);
        }
        self.acquire_flag_word(tracer, who, address, Until::Any);
        self.ram.slice(address, bytes)
    }

    /// Records that a NoC transfer reads L1.
    pub fn read_as_source(
        &self,
        tracer: &mut Tracer,
        who: Issuer,
        address: u32,
        bytes: u32,
        queue: WorkQueue,
    ) -> Ram {
        if !self.lies_within_firmware_flags(address, bytes) {
            tracer.access(who, self.range(AccessKind::Read, address, bytes).on(queue));
        }
        self.ram.slice(address, bytes)
    }
}

/// Tells apart any two values but the largest, which counts as unknown.
fn digest_of_word(value: u32) -> Digest {
    NonZeroU32::new(value.wrapping_add(1))
}

/// Records that a write over the NoC changes a flag word from `old` to `new`.
fn signal_delivery(
    tracer: &mut Tracer,
    who: Issuer,
    flag: ObjectId,
    old: Option<u64>,
    new: Option<u64>,
    delivery: Delivery,
) {
    // An update keeps the order that earlier writers released; a store replaces it.
    let op = |value| if delivery.is_atomic { Op::Update { value } } else { Op::Store { value } };
    match delivery.follows.filter(|&earlier| tracer.has_access_in_flight(who.agent, earlier)) {
        // An event carries one queue, so the second goes ahead in an event that leaves the value as
        // it is.
        Some(earlier) => {
            tracer.signal(who, flag, op(old), Some(earlier));
            tracer.signal(who, flag, Op::Update { value: new }, Some(delivery.queue));
        }
        None => tracer.signal(who, flag, op(new), Some(delivery.queue)),
    }
}
