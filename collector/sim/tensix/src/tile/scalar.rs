//! The scalar and configuration units, as far as page counts and Dest addresses go through them.

use super::address::{PRIVATE, Region};
use super::units::opcode::*;
use super::{Attempt, Stop, Tile, Turn};
use crate::arch::{bit, bits};
use crate::memory::Word;
use crate::trace::Actor;

impl Tile {
    /// Where a word is kept, counting on from state 0 into state 1.
    pub(super) fn config_index(&self, word: usize) -> usize {
        let words = &self.arch.config;
        let within = word % words.state_words;
        if within >= words.pack_dest_offset { within } else { word % (2 * words.state_words) }
    }

    fn thread_config_index(&self, thread: usize, word: usize) -> usize {
        let (state, words) = (usize::from(self.threads[thread].config[0] & 1), self.arch.config.state_words);
        self.config_index(state * words + word % words)
    }

    /// A word of the configuration state that a thread uses.
    pub(super) fn config_word(&self, thread: usize, word: usize) -> Word {
        self.config[self.thread_config_index(thread, word)]
    }

    fn set_config_word(&mut self, thread: usize, word: usize, value: Word) {
        let index = self.thread_config_index(thread, word);
        self.config[index] = value;
    }
}

fn with_field(old: Word, mask: u32, value: u32) -> Word {
    old.combine(Word::new(value), |old, new| old & !mask | new & mask)
}

impl Turn<'_, '_> {
    pub(super) fn run_scalar(&mut self, who: Actor, thread: usize, word: u32) -> Attempt {
        let field = |high, low| bits(word, high, low) as usize;
        let tile = &mut *self.tile;
        let registers = &mut tile.threads[thread].registers;
        match word >> 24 {
            SETDMAREG if bit(word, 7) => registers[field(6, 1)] = Word::UNKNOWN,
            SETDMAREG => {
                // Half of an unknown register is worth knowing: page counts use the low half alone.
                let (register, shift) = (&mut registers[field(6, 1)], 16 * (word & 1));
                *register = with_field(Word::new(register.bits), 0xFFFF << shift, bits(word, 23, 8) << shift);
            }
            ADDDMAREG..=CMPDMAREG => {
                let second =
                    if bit(word, 23) { Word::new(bits(word, 11, 6)) } else { registers[field(11, 6)] };
                registers[field(17, 12)] =
                    registers[field(5, 0)].combine(second, |a, b| arithmetic(word, a, b));
            }
            LOADIND => registers[field(11, 6)] = Word::UNKNOWN,
            LOADREG => registers[field(23, 18)] = Word::UNKNOWN,
            STOREIND => return Err(Stop::Lost("STOREIND is not modelled".into())),
            STOREREG => {
                let (address, value) = (PRIVATE + 4 * bits(word, 17, 0), registers[field(23, 18)]);
                if matches!(Region::of(address, tile.arch), Region::Noc { .. }) {
                    return Err(Stop::Lost("a thread's store to the NoC's registers is not modelled".into()));
                }
                return self.write_register(who, address, value);
            }
            WRCFG => {
                let (count, registers) = (if bit(word, 15) { 4 } else { 1 }, *registers);
                let (from, to) = (field(21, 16) / count * count, field(10, 0) / count * count);
                (0..count)
                    .for_each(|index| tile.set_config_word(thread, to + index, registers[from + index]));
            }
            RDCFG => tile.threads[thread].registers[field(21, 16)] = tile.config_word(thread, field(10, 0)),
            SETC16 => tile.threads[thread].config[field(23, 16)] = word as u16,
            opcode @ RMWCIB0..=RMWCIB3 => {
                let (old, shift) = (tile.config_word(thread, field(7, 0)), 8 * (opcode - RMWCIB0));
                let new = with_field(old, bits(word, 23, 16) << shift, bits(word, 15, 8) << shift);
                tile.set_config_word(thread, field(7, 0), new);
            }
            CFGSHIFTMASK => tile.set_config_word(thread, field(7, 0), Word::UNKNOWN),
            _ => {}
        }
        Ok(())
    }
}

fn arithmetic(word: u32, a: u32, b: u32) -> u32 {
    match (word >> 24, bits(word, 20, 18)) {
        (ADDDMAREG, _) => a.wrapping_add(b),
        (SUBDMAREG, _) => a.wrapping_sub(b),
        (MULDMAREG, _) => (a & 0xFFFF) * (b & 0xFFFF),
        (BITWOPDMAREG, 0) => a & b,
        (BITWOPDMAREG, 1) => a | b,
        (BITWOPDMAREG, _) => a ^ b,
        (SHIFTDMAREG, 0) => a.wrapping_shl(b),
        (SHIFTDMAREG, _) => a.wrapping_shr(b),
        (_, 0) => (a > b).into(),
        (_, 1) => (a < b).into(),
        _ => (a == b).into(),
    }
}
