//! The scalar and configuration units, as far as page counts and Dest addresses go through them.

use super::address::{PRIVATE, Region};
use super::units::opcode::*;
use super::{Attempt, Stop, Tile, Turn};
use crate::arch::{bit, bits};
use crate::memory::Word;
use crate::trace::Actor;

/// Blackhole's three words that CFGSHIFTMASK takes its operand from.
const SCRATCH: usize = 209;

impl Tile {
    /// Where a word is kept, counting on from state 0 into state 1.
    pub(super) fn config_index(&self, word: usize) -> usize {
        let words = &self.arch.config;
        let within = word % words.state_words;
        if within >= words.pack_dest_offset { within } else { word % (2 * words.state_words) }
    }

    fn thread_config_index(&self, thread: usize, word: usize) -> usize {
        let state = usize::from(self.threads[thread].config[0] & 1);
        let words = self.arch.config.state_words;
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

    /// Copies a register into a configuration word, or with `wide` the aligned four that hold each.
    fn copy_to_config(&mut self, thread: usize, register: usize, word: usize, wide: bool) {
        let count = if wide { 4 } else { 1 };
        for index in 0..count {
            let value = self.threads[thread].registers[register / count * count + index];
            self.set_config_word(thread, word / count * count + index, value);
        }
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
            // These forms read the packers' results.
            SETDMAREG if bit(word, 7) && bit(word, 23) => {
                registers[field(6, 3) * 4..][..4].fill(Word::UNKNOWN)
            }
            SETDMAREG if bit(word, 7) => registers[field(6, 1)] = Word::UNKNOWN,
            SETDMAREG => {
                // Half of an unknown register is worth knowing: page counts use the low half alone.
                let register = &mut registers[field(6, 1)];
                let shift = 16 * (word & 1);
                *register = with_field(
                    Word::new(register.bits),
                    0xFFFF << shift,
                    bits(word, 23, 8) << shift,
                );
            }
            ADDDMAREG..=CMPDMAREG => {
                let second = if bit(word, 23) {
                    Word::new(bits(word, 11, 6))
                } else {
                    registers[field(11, 6)]
                };
                registers[field(17, 12)] =
                    registers[field(5, 0)].combine(second, |a, b| arithmetic(word, a, b));
            }
            LOADREG => registers[field(23, 18)] = Word::UNKNOWN,
            STOREREG => {
                let address = PRIVATE + 4 * bits(word, 17, 0);
                let value = registers[field(23, 18)];
                if matches!(Region::of(address, tile.arch), Region::Noc { .. }) {
                    return Err(Stop::Lost(
                        "a thread's store to the NoC's registers is not modelled".into(),
                    ));
                }
                return self.write_register(who, address, value);
            }
            WRCFG => tile.copy_to_config(thread, field(21, 16), field(10, 0), bit(word, 15)),
            // Its other targets are address counters.
            REG2FLOP if field(21, 20) == 0 => {
                let to = tile.arch.config.first_flop + field(12, 6);
                tile.copy_to_config(thread, field(5, 0), to, field(23, 22) == 0);
            }
            RDCFG => {
                tile.threads[thread].registers[field(21, 16)] =
                    tile.config_word(thread, field(10, 0))
            }
            SETC16 => {
                let state = &mut tile.threads[thread];
                state.config[field(23, 16)] = word as u16;
                if field(23, 16) == tile.arch.config.thread_unpack_context {
                    let resets = (0..2).filter(|&src| bit(word, 4 + 8 * src as u32));
                    resets.for_each(|src| state.next_context[src] = 0);
                }
            }
            opcode @ RMWCIB0..=RMWCIB3 => {
                let old = tile.config_word(thread, field(7, 0));
                let shift = 8 * (opcode - RMWCIB0);
                let new = with_field(old, bits(word, 23, 16) << shift, bits(word, 15, 8) << shift);
                tile.set_config_word(thread, field(7, 0), new);
            }
            CFGSHIFTMASK => {
                let scratch = SCRATCH + if field(9, 8) == 3 { thread } else { field(9, 8) };
                let [old, operand] =
                    [field(7, 0), scratch].map(|index| tile.config_word(thread, index));
                tile.set_config_word(
                    thread,
                    field(7, 0),
                    old.combine(operand, |a, b| shift_and_mask(word, a, b)),
                );
            }
            _ => {}
        }
        Ok(())
    }
}

fn shift_and_mask(word: u32, old: u32, operand: u32) -> u32 {
    let mask = u32::MAX >> (31 - bits(word, 19, 15));
    let rotation = bits(word, 14, 10);
    let operand = (operand & mask).rotate_right(rotation);
    let old = if bit(word, 23) { old } else { old & !mask.rotate_right(rotation) };
    let logical = if bit(word, 22) { !operand } else { operand };
    match bits(word, 22, 20) {
        0 | 4 => old | logical,
        1 | 5 => old & logical,
        2 | 6 => old ^ logical,
        3 => old.wrapping_add(operand),
        _ => old.wrapping_sub(operand),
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
