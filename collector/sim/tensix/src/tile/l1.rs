//! L1 as checked memory. Three kinds of byte behave differently:
//!
//! | Bytes | A store | A load |
//! |---|---|---|
//! | The firmware's flags | releases | acquires |
//! | A semaphore, or a word that is polled or added to | releases, and can race | acquires |
//! | All others | can race | can race |

use trace_formats::{AccessKind, Digest, ObjectId, Op, Until};

use super::address::Region;
use super::{Attempt, Stop, Tile, Turn, condition};
use crate::arch::CoreId;
use crate::memory::{Ram, Word};
use crate::riscv::Load;
use crate::trace::{Actor, Key, Path, Touch};

/// The bytes that tt-metal keeps for each semaphore.
const FLAG_SPACING: u32 = 16;

/// How a write comes over the NoC.
#[derive(Clone, Copy, Debug)]
pub struct Delivery {
    pub path: Path,
    /// Other work that must be complete for this write to have landed.
    pub follows: Option<Path>,
    pub atomic: bool,
    pub digest: Digest,
}

impl Tile {
    pub(super) fn flags_end(&self) -> u32 {
        self.firmware_flags.len() as u32
    }

    pub(super) fn is_data(&self, address: u32) -> bool {
        address >= self.flags_end() && !self.flag_words.contains(&(address & !3))
    }

    /// Makes a word a flag from now on, unless it is the firmware's or does not exist.
    pub fn add_flag_word(&mut self, address: u32) {
        if (self.flags_end()..self.l1.len()).contains(&address) {
            self.flag_words.insert(address & !3);
        }
    }

    /// Whether some value makes the core spin on this load, and another lets it go on.
    fn is_poll(&self, core: CoreId, load: Load, value: u32) -> bool {
        let others = [0, value.wrapping_add(1), value.wrapping_sub(1)];
        !self.passes(core, load, value)
            || others.iter().any(|&other| !self.passes(core, load, other))
    }

    fn flag_condition(&self, core: CoreId, load: Load) -> Until {
        let Some(value) = self.l1.load(load.address, 4).get().filter(|_| load.bytes == 4) else {
            return Until::Any;
        };
        self.word_condition(core, load, value)
    }

    /// What a poll of a 32-bit word waits for. Its bound is likely to be in a register.
    pub(super) fn word_condition(&self, core: CoreId, load: Load, value: u32) -> Until {
        let registers = self.cores[core.index()].cpu.registers;
        let hints =
            registers.into_iter().flat_map(|bound| [bound, bound.wrapping_add(1)]).chain(0..16);
        condition::find(value, value.max(i32::MAX as u32), hints, |value| {
            self.passes(core, load, value)
        })
    }
}

impl Turn<'_, '_> {
    pub(super) fn load_l1(&mut self, id: CoreId, load: Load) -> Attempt<Word> {
        let who = self.core_actor(id).doing("load");
        let value = self.tile.l1.load(load.address, load.bytes);
        if load.address < self.tile.flags_end() {
            self.ends_poll(id, load, value)?;
            self.acquire_firmware_flags(who, load.address, load.bytes);
            return Ok(value);
        }
        self.notice_poll(id, load, value);
        if self.tile.is_data(load.address) {
            self.trace.access(
                who,
                Touch::new(AccessKind::Read, self.tile.l1_memory, load.address, load.bytes),
            );
        } else if self.ends_poll(id, load, value)? {
            let flag = self.object(Key::Word(load.address & !3));
            let until = self.tile.flag_condition(id, load);
            if until != Until::Any || self.trace.has_news(who.agent, flag) {
                let seen = self.tile.l1.load(load.address & !3, 4).get().map(u64::from);
                self.trace.wait(who.doing("semaphore wait"), flag, Op::Wait { until, seen });
            }
        }
        Ok(value)
    }

    fn notice_poll(&mut self, id: CoreId, load: Load, value: Word) {
        let core = &self.tile.cores[id.index()];
        let pc = core.cpu.pc;
        let known = core.polls.get(&core.cpu.pc).copied();
        let is_poll = known.unwrap_or_else(|| self.tile.is_poll(id, load, value.bits));
        if known.is_none() {
            self.tile.cores[id.index()].polls.insert(pc, is_poll);
        }
        if is_poll {
            self.tile.add_flag_word(load.address);
        }
    }

    pub fn acquire_firmware_flags(&mut self, who: Actor, address: u32, bytes: u32) {
        let writes = self.tile.firmware_flags.iter().skip(address as usize).take(bytes as usize);
        writes.flatten().for_each(|&flag| self.trace.acquire(who, flag));
    }

    pub(super) fn record_stuck_l1_poll(&mut self, id: CoreId, load: Load) {
        let who = self.core_actor(id).doing("semaphore wait");
        if let Some(&written) = self.tile.firmware_flags.get(load.address as usize) {
            let key = Key::Firmware { address: load.address, bytes: load.bytes };
            let flag = written.unwrap_or_else(|| self.object(key));
            return self.trace.stuck(who, flag, None);
        }
        let value = u64::from(self.tile.l1.load(load.address & !3, 4).bits);
        let until = Some(self.tile.flag_condition(id, load)).filter(|&until| until != Until::Any);
        let flag = self.object(Key::Word(load.address & !3));
        self.trace.stuck(
            who,
            flag,
            Some(Op::Wait { until: until.unwrap_or(Until::Not(value)), seen: Some(value) }),
        );
    }

    /// Lets `change` write a run of bytes, and records that. The host's writes are not accesses.
    pub fn store_l1(
        &mut self,
        who: Actor,
        address: u32,
        bytes: u32,
        change: impl FnOnce(&mut Ram),
        delivery: Option<Delivery>,
    ) {
        let end = address.saturating_add(bytes);
        let words: Vec<_> = self.tile.flag_words.range(address & !3..end).copied().collect();
        let flags: Vec<_> = words
            .iter()
            .map(|&word| (word, self.object(Key::Word(word)), self.value(word)))
            .collect();
        change(&mut self.tile.l1);
        self.tile.version += 1;
        if end > self.tile.flags_end() && who.place.is_some() {
            let mut touch = Touch::new(AccessKind::Write, self.tile.l1_memory, address, bytes);
            if let Some(Delivery { path, atomic, digest, .. }) = delivery {
                touch.path = Some(path);
                touch.atomic = atomic;
                touch.digest = digest;
            }
            self.trace.access(who, touch);
        }
        if address < self.tile.flags_end() {
            let flag = self.object(Key::Firmware { address, bytes });
            let covered = address as usize..end.min(self.tile.flags_end()) as usize;
            self.tile.firmware_flags[covered].fill(Some(flag));
            self.trace.release(who, flag, delivery.map(|delivery| delivery.path));
        }
        for (word, flag, old) in flags {
            self.signal_flag(who, flag, old, self.value(word), delivery);
        }
    }

    fn value(&self, word: u32) -> Option<u64> {
        self.tile.l1.load(word, 4).get().map(u64::from)
    }

    fn signal_flag(
        &mut self,
        who: Actor,
        flag: ObjectId,
        old: Option<u64>,
        new: Option<u64>,
        via: Option<Delivery>,
    ) {
        let Some(Delivery { path, follows, atomic, .. }) = via else {
            return self.trace.signal(who, flag, Op::Store { value: new }, None);
        };
        let mut keeps = atomic;
        let op = |keeps, value| if keeps { Op::Update { value } } else { Op::Store { value } };
        // An event carries one queue, so the second goes ahead in an event that leaves the value as
        // it is.
        if let Some(earlier) = follows.filter(|&earlier| self.trace.is_busy(who.agent, earlier)) {
            self.trace.signal(who, flag, op(keeps, old), Some(earlier));
            keeps = true;
        }
        self.trace.signal(who, flag, op(keeps, new), Some(path));
    }

    /// A core's own read-modify-write. Returns the old value.
    pub(super) fn atomic(
        &mut self,
        id: CoreId,
        address: u32,
        change: impl FnOnce(Word) -> Word,
    ) -> Attempt<Word> {
        self.tile.add_flag_word(address);
        if Region::of(address, self.tile.arch) != Region::L1 || self.tile.is_data(address) {
            return Err(Stop::Lost(format!(
                "an atomic operation on {address:#x}, outside L1, is not modelled"
            )));
        }
        let who = self.core_actor(id).doing("atomic");
        let old = self.tile.l1.load(address, 4);
        let new = change(old);
        if address < self.tile.flags_end() {
            self.acquire_firmware_flags(who, address, 4);
            self.store_l1(who, address, 4, |l1| l1.store(address, 4, new), None);
            return Ok(old);
        }
        let flag = self.object(Key::Word(address));
        self.trace.wait(who, flag, Op::Wait { until: Until::Any, seen: self.value(address) });
        self.tile.l1.store(address, 4, new);
        self.trace.access(
            who,
            Touch {
                atomic: true,
                ..Touch::new(AccessKind::Write, self.tile.l1_memory, address, 4)
            },
        );
        self.trace.signal(who, flag, Op::Update { value: self.value(address) }, None);
        Ok(old)
    }

    /// Records that another tile reads L1. A read of one flag alone is a poll from afar.
    pub fn read_remotely(&mut self, who: Actor, address: u32, bytes: u32, path: Path) -> Ram {
        if bytes > FLAG_SPACING || !self.tile.flag_words.contains(&address) {
            return self.read_for_transfer(who, address, bytes, path);
        }
        let flag = self.object(Key::Word(address));
        if self.trace.has_news(who.agent, flag) {
            self.trace.wait(who, flag, Op::Wait { until: Until::Any, seen: self.value(address) });
        }
        self.tile.l1.slice(address, bytes)
    }

    /// Records that a transfer reads L1.
    pub fn read_for_transfer(&mut self, who: Actor, address: u32, bytes: u32, path: Path) -> Ram {
        if address.saturating_add(bytes) > self.tile.flags_end() {
            self.trace.access(
                who,
                Touch::new(AccessKind::Read, self.tile.l1_memory, address, bytes).on(path),
            );
        }
        self.tile.l1.slice(address, bytes)
    }
}
