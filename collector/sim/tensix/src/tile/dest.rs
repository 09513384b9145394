//! The rows of Dest, and a thread's counter into them. Dest has no contents here.
//!
//! The FPU and the SFPU are followed to the row, an unpack to its tile, and a pack to its half.
//!
//! Invariant: every access lies within Dest.

use trace_formats::{AccessKind, MemoryId};

use super::address::DEBUG_FEATURES;
use super::config::{Config, ThreadConfig};
use super::registers::Registers;
use super::sync_unit::Semaphores;
use crate::arch::{Arch, bit};
use crate::trace::RangeAccess;

const ROW_BYTES: u32 = 32;
pub const ROWS: u32 = 1024;
pub const HALF_ROWS: u32 = ROWS / 2;
pub const DEST_BYTES: u32 = ROWS * ROW_BYTES;

const MATH_PACK: usize = 1;
/// A word of the shared configuration.
const ACCUMULATOR_CONTROL: usize = 1;
/// Words of a thread's own configuration.
const WORMHOLE_MODE_BASE: usize = 2;
const WORMHOLE_MODE_BIAS: usize = 48;

/// Dest, as it is laid out for one instruction.
#[derive(Clone, Copy, Debug)]
pub struct Dest {
    memory: MemoryId,
    /// Math and the packer take turns on all of it, not on halves: LLK's `SyncFull`.
    is_full_sync: bool,
    pub holds_32_bits: bool,
}

impl Dest {
    pub fn new(
        memory: MemoryId,
        semaphores: &Semaphores,
        config: &Config,
        thread: &ThreadConfig,
        registers: &Registers,
    ) -> Self {
        let control = config.read(thread, ACCUMULATOR_CONTROL).bits;
        let accumulates_32_bits = bit(control, 29) || bit(control, 31);
        Self {
            memory,
            // No register holds the mode. It shows in how many parts math may be ahead of the pack.
            is_full_sync: semaphores.max(MATH_PACK) == Some(1),
            holds_32_bits: accumulates_32_bits || bit(registers.read(DEBUG_FEATURES).bits, 11),
        }
    }

    fn stored_rows(self, kind: AccessKind, first: u32, rows: u32) -> RangeAccess {
        debug_assert!(first + rows <= ROWS);
        RangeAccess::new(kind, self.memory, first * ROW_BYTES, rows * ROW_BYTES)
    }

    pub fn all(self, kind: AccessKind) -> RangeAccess {
        self.stored_rows(kind, 0, ROWS)
    }

    /// The half that holds `row`.
    pub fn half(self, kind: AccessKind, row: u32) -> RangeAccess {
        self.stored_rows(kind, row & HALF_ROWS, HALF_ROWS)
    }

    /// What a pack from the offset `row` may read. Its address counters are not followed.
    pub fn packed_from(self, row: u32) -> RangeAccess {
        if self.is_full_sync {
            self.all(AccessKind::Read)
        } else {
            self.half(AccessKind::Read, row)
        }
    }

    /// `rows` rows from `row`, of which ten bits count. It may lie in either half.
    pub fn rows(self, kind: AccessKind, row: u32, rows: u32) -> RangeAccess {
        // A row of 32-bit numbers takes two, which lie eight apart.
        let stored = |row: u32| match self.holds_32_bits {
            true => (row & 0x1F8) << 1 | row & HALF_ROWS,
            false => row % ROWS,
        };
        let first = stored(row & !(rows.min(8) - 1));
        let rows = if self.holds_32_bits { 2 * rows.max(8) } else { rows };
        self.stored_rows(kind, first, rows.min(ROWS - first))
    }
}

/// A thread's read-write counter (RWC) for Dest, which the FPU and SFPU add to their operand.
#[derive(Debug, Default)]
pub struct DestRwc {
    pub row: u32,
    /// Where a carriage return goes back to.
    carriage_return: u32,
    /// On Wormhole, address modes 4 to 7 are in use.
    uses_upper_modes: bool,
}

impl DestRwc {
    /// Sets the row, and the carriage return with it.
    pub fn set(&mut self, row: u32) {
        self.row = row % ROWS;
        self.carriage_return = self.row;
    }

    pub fn increment(&mut self, rows: u32) {
        self.row = (self.row + rows) % ROWS;
    }

    pub fn increment_carriage_return(&mut self, rows: u32) {
        self.set(self.carriage_return + rows);
    }

    /// Which of the eight address modes an instruction gets that names `named`.
    pub fn selected_mode(&self, arch: &Arch, config: &ThreadConfig, named: u32) -> usize {
        let wants_upper = self.uses_upper_modes || bit(config.read(WORMHOLE_MODE_BASE), 0);
        named as usize + if wants_upper && !arch.is_blackhole { 4 } else { 0 }
    }

    /// Moves as the address mode with the number `named` says.
    pub fn apply_address_mode(&mut self, arch: &Arch, config: &ThreadConfig, named: u32) {
        let index = self.selected_mode(arch, config, named);
        let mode = config.read(arch.config.thread_dest_address_modes + index);
        let rows = mode % ROWS;
        if bit(mode, 11) {
            self.set(0);
        } else if bit(mode, 12) {
            self.set(self.row + rows);
        } else if bit(mode, 10) {
            self.increment_carriage_return(rows);
        } else {
            self.increment(rows);
        }
        let bias = config.read(WORMHOLE_MODE_BIAS + index);
        let clears = bit(bias, 4);
        let flips = bias & 3 != 0;
        self.uses_upper_modes = !clears && self.uses_upper_modes != flips;
    }
}
