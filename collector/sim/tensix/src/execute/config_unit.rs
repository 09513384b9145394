//! The instructions that read and write configuration words.

use std::ops::Range;

use super::Instruction;
use crate::memory::Word;
use crate::opcode::*;
use crate::tile::config::Config;
use crate::tile::thread::Thread;

/// Blackhole's three words that CFGSHIFTMASK takes its operand from.
const SCRATCH: usize = 209;

pub fn execute(config: &mut Config, thread: &mut Thread, instruction: Instruction) {
    let field = |high, low| instruction.index(high, low);
    match instruction.opcode() {
        WRCFG => {
            let words = if instruction.bit(15) { 4 } else { 1 };
            copy_gprs(config, thread, field(21, 16), field(10, 0), words);
        }
        // Its other targets are address counters.
        REG2FLOP if field(21, 20) == 0 => {
            let words = if field(23, 22) == 0 { 4 } else { 1 };
            let index = config.arch.config.first_flop + field(12, 6);
            copy_gprs(config, thread, field(5, 0), index, words);
        }
        RDCFG => thread.gprs[field(21, 16)] = config.read(&thread.config, field(10, 0)),
        SETC16 => {
            thread.config.write(field(23, 16), instruction.word as u16);
            if field(23, 16) == config.arch.config.thread_unpack_context {
                let resets = (0..2).filter(|&unpacker| instruction.bit(4 + 8 * unpacker as u32));
                resets.for_each(|unpacker| thread.context_counters[unpacker] = 0);
            }
        }
        opcode @ RMWCIB0..=RMWCIB3 => {
            let shift = 8 * (opcode - RMWCIB0);
            let mask = instruction.bits(23, 16) << shift;
            let data = Word::new(instruction.bits(15, 8) << shift);
            let old = config.read(&thread.config, field(7, 0));
            let new = old.combine(data, |old, data| old & !mask | data & mask);
            config.write(&thread.config, field(7, 0), new);
        }
        CFGSHIFTMASK => {
            let scratch = if field(9, 8) == 3 { instruction.thread } else { field(9, 8) };
            let old = config.read(&thread.config, field(7, 0));
            let operand = config.read(&thread.config, SCRATCH + scratch);
            let new =
                old.combine(operand, |old, operand| shift_and_mask(instruction, old, operand));
            config.write(&thread.config, field(7, 0), new);
        }
        _ => {}
    }
}

/// Copies the aligned block of `words` registers that holds `gpr` to the one that holds `index`.
fn copy_gprs(config: &mut Config, thread: &Thread, gpr: usize, index: usize, words: usize) {
    let block = |member: usize| -> Range<usize> {
        let start = member / words * words;
        start..start + words
    };
    for (gpr, index) in block(gpr).zip(block(index)) {
        config.write(&thread.config, index, thread.gprs[gpr]);
    }
}

fn shift_and_mask(instruction: Instruction, old: u32, operand: u32) -> u32 {
    let mask = u32::MAX >> (31 - instruction.bits(19, 15));
    let rotation = instruction.bits(14, 10);
    let operand = (operand & mask).rotate_right(rotation);
    let old = if instruction.bit(23) { old } else { old & !mask.rotate_right(rotation) };
    let logical = if instruction.bit(22) { !operand } else { operand };
    match instruction.bits(22, 20) {
        0 | 4 => old | logical,
        1 | 5 => old & logical,
        2 | 6 => old ^ logical,
        3 => old.wrapping_add(operand),
        _ => old.wrapping_sub(operand),
    }
}
