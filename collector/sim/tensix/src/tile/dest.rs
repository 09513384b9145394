//! Which rows of Dest an instruction touches.
//!
//! The FPU and the SFPU are followed to the row, an unpack to its tile, and a pack to its half.
//! While `MATH_PACK` has a Max of 1, Dest is one piece, and a pack may read any of it.

use trace_formats::AccessKind::{self, Read, Write};

use super::address::DEBUG_FEATURES;
use super::units::opcode::*;
use super::{Attempt, Stop, Tile, Turn};
use crate::arch::{bit, bits};
use crate::trace::{Actor, Path, Touch};

const ROW_BYTES: u32 = 32;
const ROWS: u32 = 1024;
const HALF: u32 = ROWS / 2;
const TILE_ROWS: u32 = 64;
pub const DEST_BYTES: u32 = ROWS * ROW_BYTES;

const MATH_PACK: usize = 1;
/// Words of a thread's own configuration.
const MATH_OFFSET: usize = 1;
const WORMHOLE_MODE_BASE: usize = 2;
const WORMHOLE_MODE_BIAS: usize = 48;
/// Words of the shared configuration.
const ACCUMULATOR_CONTROL: usize = 1;
const ROW_BASE: usize = 6;
/// On Blackhole, bit 3 makes ZEROACC count faces as Wormhole does.
const DEST_ACCESS: usize = 220;

/// A thread's row counter, which FPU and SFPU instructions add to their operand.
#[derive(Debug, Default)]
pub struct DestCounters {
    row: u32,
    /// Where a carriage return goes back to.
    line_start: u32,
    /// On Wormhole, address modes 4 to 7 are in use.
    upper_modes: bool,
}

impl DestCounters {
    fn set(&mut self, row: u32) {
        (self.row, self.line_start) = (row % ROWS, row % ROWS);
    }

    fn step(&mut self, rows: u32, new_line: bool) {
        if new_line {
            self.set(self.line_start + rows)
        } else {
            self.row = (self.row + rows) % ROWS
        }
    }
}

impl Tile {
    fn dest_is_one_piece(&self) -> bool {
        self.semaphores[MATH_PACK].max == Some(1)
    }

    /// One half of Dest, or all of it.
    pub(super) fn dest_part(&self, kind: AccessKind, upper_half: Option<bool>) -> Touch {
        let (first, rows) = upper_half.map_or((0, ROWS), |upper| (u32::from(upper) * HALF, HALF));
        Touch::new(kind, self.dest_memory, first * ROW_BYTES, rows * ROW_BYTES)
    }

    /// Whether Dest holds 32-bit numbers.
    fn dest_is_wide(&self, thread: usize) -> bool {
        let control = self.config_word(thread, ACCUMULATOR_CONTROL).bits;
        bit(control, 29) || bit(control, 31) || bit(self.register(DEBUG_FEATURES).bits, 11)
    }

    /// `rows` rows from `base + offset`. Where Dest has halves, `base` alone chooses one.
    fn dest_rows(
        &self,
        is_wide: bool,
        kind: AccessKind,
        base: u32,
        offset: u32,
        rows: u32,
    ) -> Touch {
        // A row of 32-bit numbers takes two, which lie eight apart.
        let stored = |row: u32| if is_wide { (row & 0x1F8) << 1 | row & HALF } else { row % ROWS };
        let aligned = (base + offset) & !(rows.min(8) - 1);
        let mut first = stored(aligned);
        let rows = if is_wide { 2 * rows.max(8) } else { rows };
        let mut end = ROWS;
        if !self.dest_is_one_piece() {
            first = (first % HALF) | (stored(base) & HALF);
            end = (first & HALF) + HALF;
        }
        Touch::new(kind, self.dest_memory, first * ROW_BYTES, rows.min(end - first) * ROW_BYTES)
    }

    pub(super) fn packed_rows(&self, thread: usize) -> Attempt<Touch> {
        let offset = self.config_word(thread, self.arch.config.pack_dest_offset).get();
        let offset = offset
            .ok_or_else(|| Stop::Lost("the packer's offset into Dest is not known".into()))?;
        Ok(self.dest_part(Read, (!self.dest_is_one_piece()).then_some(offset & HALF != 0)))
    }

    /// The rows that unpacker 0 writes in a context, if it is set to write Dest and not SrcA.
    pub(super) fn unpacked_rows(
        &self,
        thread: usize,
        context: Option<usize>,
    ) -> Attempt<Option<Touch>> {
        let words = &self.arch.config;
        let word = |index| self.config_word(thread, index);
        let not_modelled =
            |how| Err(Stop::Lost(format!("unpacking to Dest {how} is not modelled")));
        let Some(context) = context else {
            return if bit(word(words.unpack_settings[0]).bits, 11) {
                not_modelled("without contexts")
            } else {
                Ok(None)
            };
        };
        if !bit(
            word(words.unpack_settings[0] + 1).bits,
            (4 + context % 4 + context / 4 * 16) as u32,
        ) {
            return Ok(None);
        }
        let Some(addresses) = word(words.unpack_dest_address + context / 2 % 2).get() else {
            return not_modelled("at a computed address");
        };
        // The address counts numbers, 16 to a row, and the first four rows are skipped.
        let row = ((addresses >> (context % 2 * 16) & 0xFFFF) / 16 + ROWS - 4) % ROWS;
        Ok(Some(self.dest_rows(self.dest_is_wide(thread), Write, row, 0, TILE_ROWS)))
    }

    /// Moves the row counter as the instruction's address mode says.
    fn apply_address_mode(&mut self, thread: usize, word: u32) {
        let arch = self.arch;
        let state = &mut self.threads[thread];
        let upper = state.dest.upper_modes || state.config[WORMHOLE_MODE_BASE] & 1 != 0;
        let mode = match (arch.is_blackhole, word >> 24) {
            (true, SFPLOAD..) => bits(word, 15, 13),
            (true, GMPOOL | GAPOOL) => bits(word, 17, 15),
            (true, _) => bits(word, 16, 14),
            (false, SFPLOAD..) => bits(word, 15, 14) + 4 * u32::from(upper),
            (false, _) => bits(word, 16, 15) + 4 * u32::from(upper),
        } as usize;
        let step = u32::from(state.config[arch.config.thread_dest_steps + mode]);
        match (bit(step, 11), bit(step, 12)) {
            (true, _) => state.dest.set(0),
            (_, true) => state.dest.set(state.dest.row + step % ROWS),
            _ => state.dest.step(step % ROWS, bit(step, 10)),
        }
        let bias = u32::from(state.config[WORMHOLE_MODE_BIAS + mode]);
        state.dest.upper_modes = !bit(bias, 4) && state.dest.upper_modes != (bias & 3 != 0);
    }
}

impl Turn<'_, '_> {
    /// Records the access of an FPU or SFPU instruction, and moves the row counter.
    pub(super) fn touch_dest(&mut self, who: Actor, thread: usize, word: u32) {
        let is_blackhole = self.tile.arch.is_blackhole;
        let counters = &mut self.tile.threads[thread].dest;
        let access = match word >> 24 {
            SETRWC if bit(word, 21) => return counters.set(counters.row + bits(word, 17, 14)),
            SETRWC if bit(word, 2) => {
                return counters
                    .set(bits(word, 17, 14) + if bit(word, 20) { counters.line_start } else { 0 });
            }
            INCRWC => return counters.step(bits(word, 17, 14), bit(word, 20)),
            MVMUL..=DOTPV | ELWSUB => Some((Write, 8)),
            GMPOOL | GAPOOL | SFPSTORE | SFPLOADMACRO => Some((Write, 4)),
            SFPLOAD => Some((Read, 4)),
            MOVD2A | MOVD2B => Some((Read, if bit(word, 13) { 4 } else { 1 })),
            MOVA2D | MOVDBGA2D => Some((Write, if bit(word, 13) { 8 } else { 1 })),
            MOVB2D => Some((
                Write,
                [1, 8, 4, 8][(word >> if is_blackhole { 12 } else { 13 }) as usize & 3],
            )),
            ZEROACC if !bit(word, 19) => Some((Write, 1)),
            ZEROACC => return self.clear_face(who, thread, word),
            MOVB2A | SHIFTXB | 0x22..=0x25 | 0x31 | 0x32 | 0x3A => None,
            _ => return,
        };
        if let Some((kind, rows)) = access {
            let state = &self.tile.threads[thread];
            let base = u32::from(state.config[MATH_OFFSET])
                + self.tile.config_word(thread, ROW_BASE).bits % ROWS;
            let touch = self.tile.dest_rows(
                self.tile.dest_is_wide(thread),
                kind,
                base,
                state.dest.row + word % ROWS,
                rows,
            );
            self.trace.access(who, touch.on(Path::Math));
        }
        self.tile.apply_address_mode(thread, word);
    }

    /// ZEROACC of 16 rows. Its operand counts faces: on Wormhole from the start of Dest, on
    /// Blackhole from the half that the thread's offset lies in.
    fn clear_face(&mut self, who: Actor, thread: usize, word: u32) {
        // On Blackhole bit 17 leaves the numbers as they are. A face past the end only applies the
        // mode.
        let tile = &*self.tile;
        let row = (word & 0xFF) * 16;
        let is_blackhole = tile.arch.is_blackhole;
        let is_wide = bit(word, if is_blackhole { 18 } else { 21 });
        let half = if is_wide { HALF / 2 } else { HALF };
        if !(is_blackhole && bit(word, 17)) && row < 2 * half {
            let is_relative = is_blackhole && !bit(tile.config_word(thread, DEST_ACCESS).bits, 3);
            let in_upper_half = u32::from(tile.threads[thread].config[MATH_OFFSET]) % ROWS >= half;
            let row = if is_relative && in_upper_half { row | half } else { row };
            self.trace.access(who, tile.dest_rows(is_wide, Write, row, 0, 16).on(Path::Math));
        }
        self.tile.apply_address_mode(thread, word);
    }
}
