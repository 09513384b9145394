//! What an instruction does once it is through the gate, on the unpackers, the packer, the FPU and
//! the SFPU.

use trace_formats::AccessKind::{self, Read, Write};

use super::src_banks::{Need, selected};
use super::{Attempt, Stop, Tile, Turn, latency};
use crate::arch::{bit, bits};
use crate::trace::{Actor, Path, Serial, Touch};

/// The bytes of L1 that a unit touches for certain. Only a circular buffer's pages give the full
/// extent.
const FIRST_BYTES: u32 = 16;
/// The bytes that a pack with no buffer is taken to fill with unknown data: a tile of 16-bit
/// numbers.
const TILE_BYTES: u32 = 2048;

macro_rules! opcodes {
    ($($name:ident = $code:literal,)*) => {
        /// The top bytes of the instructions that the model gives an effect or a name.
        pub mod opcode {
            $(pub const $name: u32 = $code;)*
        }

        pub fn name(word: u32) -> &'static str {
            match word >> 24 {
                $(opcode::$name => stringify!($name),)*
                _ => "Tensix instruction",
            }
        }

        /// Its name where it passes a wait, which is the likely cause of any race that it is in.
        pub fn unblocked_name(word: u32) -> &'static str {
            match word >> 24 {
                $(opcode::$name => concat!(stringify!($name), ", not blocked by the SEMWAIT before it"),)*
                _ => name(word),
            }
        }
    };
}

opcodes! {
    NOP = 0x02, MOVD2A = 0x08, MOVDBGA2D = 0x09, MOVD2B = 0x0A, MOVB2A = 0x0B, ZEROACC = 0x10, MOVA2D = 0x12,
    MOVB2D = 0x13, TRNSPSRCB = 0x16, SHIFTXA = 0x17, SHIFTXB = 0x18, MVMUL = 0x26, ELWMUL = 0x27,
    ELWADD = 0x28, DOTPV = 0x29, ELWSUB = 0x30, GMPOOL = 0x33, GAPOOL = 0x34, CLEARDVALID = 0x36,
    SETRWC = 0x37, INCRWC = 0x38, XMOV = 0x40, PACR = 0x41, UNPACR = 0x42, UNPACR_NOP = 0x43,
    SETDMAREG = 0x45, REG2FLOP = 0x48, LOADIND = 0x49,
    PACR_SETREG = 0x4A, SETDVALID = 0x57, ADDDMAREG = 0x58, SUBDMAREG = 0x59, MULDMAREG = 0x5A,
    BITWOPDMAREG = 0x5B, SHIFTDMAREG = 0x5C, CMPDMAREG = 0x5D, ATINCGET = 0x61, ATINCGETPTR = 0x62,
    ATSWAP = 0x63, ATCAS = 0x64, STOREIND = 0x66, STOREREG = 0x67, LOADREG = 0x68, SFPLOAD = 0x70,
    SFPSTORE = 0x72, SFPLOADMACRO = 0x93, ATGETM = 0xA0, ATRELM = 0xA1, STALLWAIT = 0xA2, SEMINIT = 0xA3,
    SEMPOST = 0xA4, SEMGET = 0xA5, SEMWAIT = 0xA6, STREAMWAIT = 0xA7, WRCFG = 0xB0, RDCFG = 0xB1,
    SETC16 = 0xB2, RMWCIB0 = 0xB3, RMWCIB3 = 0xB6, CFGSHIFTMASK = 0xB8,
}

/// The bits of a wait's block mask that hold an instruction.
pub fn block_bits(word: u32) -> u32 {
    match word >> 24 {
        0x08..=0x3A => 1 << 6,
        0x40 => 1 | 1 << 4,
        0x41 | 0x4A => 1 | 1 << 2,
        0x42 | 0x43 => 1 | 1 << 3,
        0x44 | 0x50..=0x57 | 0x5E => 1,
        0x45..=0x68 => 1 | 1 << 5,
        0x70..=0x99 => 1 << 8,
        0xA0..=0xA7 => 1 << 1,
        0xB0.. => 1 << 7,
        _ => 0,
    }
}

/// A thread's newest unpack or pack.
#[derive(Clone, Copy, Debug)]
pub struct Work {
    pub who: Actor,
    pub serial: Serial,
    /// Its number among the thread's instructions, from 1.
    pub number: u64,
    /// The address in L1 that the unit was pointed at.
    pub address: u32,
}

impl Tile {
    /// Sets an unpacker's counter to the context after `context`.
    fn count_on_from(&mut self, thread: usize, src: usize, context: usize) {
        let settings = self.config_word(thread, self.arch.config.unpack_settings[src]).bits;
        self.threads[thread].next_context[src] =
            if context + 1 < 1 << bits(settings, 7, 6) { context + 1 } else { 0 };
    }
}

impl Turn<'_, '_> {
    pub(super) fn run_on_unit(&mut self, who: Actor, thread: usize, word: u32) -> Attempt {
        use opcode::*;
        match word >> 24 {
            UNPACR => self.unpack(who, thread, word),
            UNPACR_NOP => self.unpack_nothing(who, thread, word),
            PACR => self.pack(who, thread, word),
            SETDVALID => {
                self.await_turn_to_give(who, thread, selected(word, 0))?;
                selected(word, 0).for_each(|src| self.give(who, src));
                Ok(())
            }
            0x08..=0x3A => self.run_on_fpu(who, thread, word),
            0x70..=0x99 => {
                self.start_math(who, thread, 1);
                self.touch_dest(who, thread, word);
                Ok(())
            }
            XMOV | PACR_SETREG | LOADIND | STOREIND | ATINCGET..=ATCAS | STREAMWAIT => {
                Err(Stop::Lost(format!("{} is not modelled", name(word))))
            }
            NOP | 0x05 | 0x44..=0x68 | 0xB0..=0xB8 => self.run_scalar(who, thread, word),
            _ => Err(Stop::Lost(format!(
                "{word:#010x} is not a Tensix instruction of {}",
                self.tile.arch.name
            ))),
        }
    }

    fn start_math(&mut self, who: Actor, thread: usize, unit: usize) {
        let serial = self.trace.start(who.agent, Path::Math, latency::MATH, latency::UNIT_RESULT);
        self.tile.threads[thread].last_math[unit] = serial;
    }

    fn run_on_fpu(&mut self, who: Actor, thread: usize, word: u32) -> Attempt {
        use opcode::*;
        let (needs, releases) = match word >> 24 {
            MVMUL..=DOTPV | ELWSUB | GMPOOL | GAPOOL => (0b11, bits(word, 23, 22)),
            MOVA2D | SHIFTXA => (0b01, 0),
            MOVB2D | MOVB2A | TRNSPSRCB | SHIFTXB => (0b10, 0),
            // The manual has no wait here, but stock kernels lose step without one.
            SETRWC => (bits(word, 23, 22), bits(word, 23, 22)),
            _ => (0, 0),
        };
        self.await_src(who, selected(needs, 0).map(Need::FpusBankValid))?;
        match word >> 24 {
            CLEARDVALID if bit(word, 0) => self.reset_src(who),
            CLEARDVALID => {
                selected(word, 22).for_each(|src| self.release_src(who, src, true, !bit(word, 1)))
            }
            ZEROACC if bit(word, 20) => self.clear_dest(who, thread, word),
            _ => {
                self.start_math(who, thread, 0);
                self.touch_dest(who, thread, word);
            }
        }
        let kept = self.tile.threads[thread].config[self.tile.arch.config.thread_keep_valid];
        selected(releases, 0)
            .for_each(|src| self.release_src(who, src, !bit(kept.into(), src as u32), true));
        Ok(())
    }

    /// Clears a half or all of Dest. It takes effect before later FPU work, so it needs no wait of
    /// its own.
    fn clear_dest(&mut self, who: Actor, thread: usize, word: u32) {
        let mut touch = self.tile.dest_part(Write, (!bit(word, 19)).then_some(bit(word, 0)));
        if self.trace.is_busy(who.agent, Path::Math) {
            self.start_math(who, thread, 0);
            touch = touch.on(Path::Math);
        }
        self.trace.access(who, touch);
    }

    fn unpack(&mut self, who: Actor, thread: usize, word: u32) -> Attempt {
        let src = bit(word, 23).into();
        let words = &self.tile.arch.config;
        let state = &self.tile.threads[thread];
        // These two forms flush a cache and step the counter of contexts.
        if bit(word, 1) || bit(word, 13) {
            if bit(word, 13) {
                self.tile.count_on_from(thread, src, state.next_context[src]);
            }
            return Ok(());
        }
        let offset = usize::from(state.config[words.thread_unpack_context] >> (8 * src) & 15);
        let named =
            if bit(word, 3) { state.next_context[src] } else { bits(word, 12, 10) as usize };
        let context = bit(word, 7).then_some((named + offset) % 8);
        let dest = if src == 0 { self.tile.unpacked_rows(thread, context)? } else { None };
        // An unpack to Dest waits for SrcA's bank too.
        self.await_src(who, [Need::UnpackersBankFree(src)].into_iter())?;
        let setting =
            |index: usize| self.tile.config_word(thread, words.unpack_address[src] + index).bits;
        let context = context.unwrap_or(0);
        let address = setting(context).wrapping_add(setting(16 + context % 4) & 0xFFFF);
        // Bit 4 unpacks zeros.
        self.start_transfer(
            who,
            thread,
            Path::Unpacker(src),
            address,
            (!bit(word, 4)).then_some(Read),
        );
        if bit(word, 7) && bit(word, 3) {
            self.tile.count_on_from(thread, src, context);
        }
        dest.into_iter().for_each(|touch| self.trace.access(who, touch.on(Path::Unpacker(0))));
        if bit(word, 6) {
            self.give(who, src);
        }
        Ok(())
    }

    /// The forms that zero a bank or hand it over.
    fn unpack_nothing(&mut self, who: Actor, thread: usize, word: u32) -> Attempt {
        let src = bit(word, 23).into();
        let is_blackhole = self.tile.arch.is_blackhole;
        if word & 3 == 1 {
            let own_bank = bit(word, if is_blackhole { 5 } else { 4 });
            let need =
                if own_bank { Need::UnpackersBankFree(src) } else { Need::FpusBankFree(src) };
            self.await_src(who, [need].into_iter())?;
        }
        if if is_blackhole { bit(word, 8) } else { word & 7 == 7 } {
            self.await_turn_to_give(who, thread, src..=src)?;
            self.give(who, src);
        }
        Ok(())
    }

    fn pack(&mut self, who: Actor, thread: usize, word: u32) -> Attempt {
        let rows = self.tile.packed_rows(thread)?;
        let address = self.tile.config_word(thread, self.tile.arch.config.pack_address).bits;
        self.start_transfer(who, thread, Path::Packer, address, (!bit(word, 1)).then_some(Write));
        // A flush and a write of zeros read nothing.
        if !bit(word, 1) && !bit(word, 12) {
            self.trace.access(who, rows.on(Path::Packer));
        }
        Ok(())
    }

    /// Starts an unpack or a pack of the tile that follows `header`, which counts 16-byte units of
    /// L1.
    fn start_transfer(
        &mut self,
        who: Actor,
        thread: usize,
        path: Path,
        header: u32,
        kind: Option<AccessKind>,
    ) {
        let cycles = if path == Path::Packer { latency::PACK } else { latency::UNPACK };
        let serial = self.trace.start(who.agent, path, cycles, latency::UNIT_RESULT);
        let address = ((header & 0x1_FFFF) + 1) * 16;
        let has_buffers = self.tile.launch.is_some();
        if has_buffers {
            let state = &mut self.tile.threads[thread];
            state.last_work.insert(path, Work { who, serial, number: state.passed + 1, address });
            self.trace.keep_slot(who.agent, path);
        }
        let is_checked = self.tile.is_data(address) && address < self.tile.l1.len();
        if let Some(kind) = kind.filter(|_| is_checked) {
            self.trace
                .access(who, Touch::new(kind, self.tile.l1_memory, address, FIRST_BYTES).on(path));
            if kind == Write {
                self.tile.l1.forget(address, if has_buffers { FIRST_BYTES } else { TILE_BYTES });
            }
        }
    }
}
