//! Device registers: what they read as, and the few whose writes do something.

use super::address::{self, Region};
use super::{Attempt, Stop, Tile, Turn};
use crate::arch::{CoreId, bit};
use crate::memory::Word;
use crate::riscv::Load;
use crate::trace::{Actor, Key};

pub const ALL_IN_RESET: u32 = 0x47800;
/// Each core's bit in the soft reset register.
const RESET_BITS: [u32; 5] = [11, 18, 12, 13, 14];
const MOVER_IDLE: u32 = 8;

impl Tile {
    pub(super) fn register(&self, address: u32) -> Word {
        match Region::of(address, self.arch) {
            Region::Config(word) => self.config[self.config_index(word)],
            Region::Counter(number, side) => Word::new(self.counter(number, side)),
            Region::Noc { offset, .. } if offset == self.arch.noc.own_position => {
                Word::new(self.xy.pack())
            }
            _ if address == address::MOVER_STATUS => Word::new(MOVER_IDLE),
            _ if address == address::DEBUG_DATA => Word::UNKNOWN,
            _ => self.registers.get(&address).copied().unwrap_or(Word::new(0)),
        }
    }

    /// What a load from outside the core would give, unless it has an effect.
    pub(super) fn peek(&self, core: CoreId, load: Load) -> Option<Word> {
        let word = match (Region::of(load.address & !3, self.arch), core.thread()) {
            (Region::L1, _) => return Some(self.l1.load(load.address, load.bytes)),
            (Region::TensixSync | Region::Mailbox(_) | Region::NotModelled(_), _) => return None,
            (Region::Semaphore(index), Some(_)) => Word::new(self.semaphores[index].value),
            (Region::MailboxTest(from), _) => {
                Word::new(self.mailboxes[from.index()].iter().any(|&(to, _)| to == core).into())
            }
            (Region::Gpr(index), thread) => {
                self.threads[thread.unwrap_or(index / 64)].registers[index % 64]
            }
            _ => self.register(load.address & !3),
        };
        Some(Word { bits: word.bits >> (8 * (load.address & 3)), ..word })
    }

    /// Whether a core that spins on `address` waits for something that the model keeps.
    pub fn can_change(&self, address: u32) -> bool {
        match Region::of(address, self.arch) {
            Region::L1 | Region::Semaphore(_) | Region::Counter(..) | Region::MailboxTest(_) => {
                true
            }
            Region::Noc { offset, .. } => super::noc::is_counted(offset),
            _ => false,
        }
    }
}

impl Turn<'_, '_> {
    /// A store by a core, a thread or the host.
    pub fn write_register(&mut self, who: Actor, address: u32, value: Word) -> Attempt {
        let known = |what| value.get().ok_or_else(|| Stop::depends(what));
        self.tile.version += 1;
        match Region::of(address, self.tile.arch) {
            Region::Counter(number, side) => {
                self.write_counter(who, number, side, known("a page count")?)
            }
            Region::Config(word) => {
                let index = self.tile.config_index(word);
                self.tile.config[index] = value;
            }
            Region::Register if address == address::SOFT_RESET => {
                self.soft_reset(who, known("a reset")?)
            }
            Region::Register if address == address::MOVER_START => {
                let [source, bytes] = [address::MOVER_SOURCE, address::MOVER_SIZE]
                    .map(|at| self.tile.register(at).bits << 4);
                let code = self.tile.l1.slice(source, bytes.min(address::IRAM_BYTES));
                self.tile.iram.paste(0, &code);
            }
            Region::Register | Region::Noc { .. } => {
                self.tile.registers.insert(address, value);
            }
            _ => {}
        }
        Ok(())
    }

    fn soft_reset(&mut self, who: Actor, held: u32) {
        let before = self
            .tile
            .registers
            .insert(address::SOFT_RESET, Word::new(held))
            .map_or(0, |word| word.bits);
        for (core, index) in CoreId::ALL.into_iter().zip(RESET_BITS) {
            let is_lost = matches!(self.tile.status[core.index()].stop, Some((_, Stop::Lost(_))));
            if bit(held, index) {
                self.hold_in_reset(core);
            } else if bit(before, index) && !is_lost {
                let start =
                    core.index().checked_sub(1).map(|index| self.tile.arch.reset_pcs[index]);
                self.start_core(
                    core,
                    start.map_or(0, |register| self.tile.register(register).bits),
                );
                let reset = self.object(Key::Reset(core));
                self.trace.release(who, reset, None);
                self.trace.acquire(self.core_actor(core).doing("start"), reset);
            }
        }
    }
}
