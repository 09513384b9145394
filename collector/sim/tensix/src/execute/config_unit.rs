//! The instructions that read and write configuration words.

use std::ops::Range;

use super::{Instruction, thread_config};
use crate::memory::Word;
use crate::opcode::*;
use crate::tile::Tile;
use crate::tile::config::{Config, Written};
use crate::tile::thread::Thread;
use crate::trace::Tracer;

/// Blackhole's three words that CFGSHIFTMASK takes its operand from.
const SCRATCH: usize = 209;

pub fn execute(tile: &mut Tile, tracer: &mut Tracer, instruction: Instruction) {
    let Instruction { who, thread, .. } = instruction;
    if instruction.opcode() == SETC16 {
        thread_config::record_write(tile, tracer, instruction);
    }
    let written = apply(&mut tile.config, &mut tile.threads[thread], instruction);
    for &word in &written {
        tile.config_accesses.write(tracer, who, Some(thread), word, None);
    }
    let changed = || written.iter().map(|word| (word.position, word.changed)).collect();
    tile.config_accesses.fresh[thread] = (instruction.opcode() == WRCFG).then(|| (who, changed()));
}

/// Returns what it has done to the shared configuration.
fn apply(config: &mut Config, thread: &mut Thread, instruction: Instruction) -> Vec<Written> {
    let field = |high, low| instruction.index(high, low);
    let mut written = Vec::new();
    if let Some((gprs, first)) = copied_gprs(config, instruction) {
        for (gpr, index) in gprs.zip(first..) {
            written.push(config.write(&thread.config, (index, u32::MAX), thread.gprs[gpr]));
        }
    }
    match instruction.opcode() {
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
            written.push(config.write(&thread.config, (field(7, 0), mask), data));
        }
        CFGSHIFTMASK => {
            let scratch = if field(9, 8) == 3 { instruction.thread } else { field(9, 8) };
            let old = config.read(&thread.config, field(7, 0));
            let operand = config.read(&thread.config, SCRATCH + scratch);
            let new =
                old.combine(operand, |old, operand| shift_and_mask(instruction, old, operand));
            written.push(config.write(&thread.config, (field(7, 0), u32::MAX), new));
        }
        _ => {}
    }
    written
}

/// The registers that a WRCFG or a REG2FLOP copies, and the first word that it copies them to.
pub fn copied_gprs(config: &Config, instruction: Instruction) -> Option<(Range<usize>, usize)> {
    let field = |high, low| instruction.index(high, low);
    let (gpr, index, is_wide) = match instruction.opcode() {
        WRCFG => (field(21, 16), field(10, 0), instruction.bit(15)),
        // Its other targets are address counters.
        REG2FLOP if field(21, 20) == 0 => {
            (field(5, 0), config.arch.config.first_flop + field(12, 6), field(23, 22) == 0)
        }
        _ => return None,
    };
    Some(if is_wide { (gpr & !3..(gpr & !3) + 4, index & !3) } else { (gpr..gpr + 1, index) })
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
