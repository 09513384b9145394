//! The names of a tile's parts, and the numbers that differ between Wormhole and Blackhole.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A tile's position on the NoC.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize,
)]
pub struct Xy(pub u8, pub u8);

impl Xy {
    /// Reads `x | y << 6`.
    pub fn unpack(bits: u32) -> Self {
        Self((bits & 63) as u8, (bits >> 6 & 63) as u8)
    }

    pub fn pack(self) -> u32 {
        u32::from(self.0) | u32::from(self.1) << 6
    }

    /// The rectangle that has this tile and `other` at opposite corners.
    pub fn rectangle(self, other: Self) -> impl Iterator<Item = Self> {
        let span = |a: u8, b: u8| a.min(b)..=a.max(b);
        span(self.0, other.0).flat_map(move |x| span(self.1, other.1).map(move |y| Self(x, y)))
    }
}

impl fmt::Display for Xy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "tile ({},{})", self.0, self.1)
    }
}

/// One of a tile's five RISC-V cores, in the order that tt-metal lists them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CoreId {
    Brisc,
    Ncrisc,
    Trisc0,
    Trisc1,
    Trisc2,
}

impl CoreId {
    pub const ALL: [Self; 5] =
        [Self::Brisc, Self::Ncrisc, Self::Trisc0, Self::Trisc1, Self::Trisc2];

    pub fn index(self) -> usize {
        self as usize
    }

    /// The core that feeds a Tensix thread.
    pub fn of_thread(thread: usize) -> Self {
        Self::ALL[thread + 2]
    }

    /// The Tensix thread that it feeds.
    pub fn thread(self) -> Option<usize> {
        self.index().checked_sub(2)
    }

    /// Its name in launch files and in the names of ELF files.
    pub fn short_name(self) -> &'static str {
        ["brisc", "ncrisc", "trisc0", "trisc1", "trisc2"][self.index()]
    }

    /// Its name in reports.
    pub fn name(self) -> &'static str {
        ["BRISC", "NCRISC", "unpack core (TRISC0)", "math core (TRISC1)", "pack core (TRISC2)"]
            [self.index()]
    }
}

/// The words that one writer's mailboxes hold together.
pub const MAILBOX_WORDS: usize = 4;

pub const THREAD_NAMES: [&str; 3] = ["unpack thread (T0)", "math thread (T1)", "pack thread (T2)"];

pub const SEMAPHORE_NAMES: [&str; 8] = [
    "FPU_SFPU",
    "MATH_PACK",
    "UNPACK_TO_DEST",
    "UNPACK_OPERAND_SYNC",
    "PACK_DONE",
    "UNPACK_SYNC",
    "UNPACK_MATH_DONE",
    "MATH_DONE",
];

/// Extracts bits `high:low`.
#[inline]
pub fn bits(word: u32, high: u32, low: u32) -> u32 {
    word >> low & u32::MAX >> (31 - (high - low))
}

#[inline]
pub fn bit(word: u32, index: u32) -> bool {
    word >> index & 1 != 0
}

/// One generation of the chip.
#[derive(Debug)]
pub struct Arch {
    pub name: &'static str,
    /// Its prefix in the names of firmware files.
    pub short_name: &'static str,
    pub is_blackhole: bool,
    pub hertz: u64,
    pub l1_bytes: u32,
    /// The mutexes that exist, as a mask.
    pub mutexes: u32,
    pub buffers: usize,
    /// The offsets of a circular buffer's received and acked counters.
    pub buffer_counters: [u32; 2],
    /// The registers that hold the start addresses of NCRISC and TRISC0 to 2.
    pub reset_pcs: [u32; 4],
    pub stall: StallConditions,
    pub config: ConfigWords,
    pub noc: NocRegisters,
}

/// Masks of STALLWAIT's condition field.
#[derive(Debug)]
pub struct StallConditions {
    pub all: u32,
    /// What a field of zero stands for.
    pub default: u32,
    pub packer: u32,
    pub fpu: u32,
    pub sfpu: u32,
    /// The core's stores to configuration and registers.
    pub core_stores: u32,
    /// The bit for "SrcA is free". Those for SrcB free, SrcA valid and SrcB valid follow it.
    pub first_src_bit: u32,
}

/// Numbers of configuration words.
#[derive(Debug)]
pub struct ConfigWords {
    /// The words in each of the two states.
    pub state_words: usize,
    /// Words from this one up are shared by the states. It is also the packer's offset into Dest.
    pub pack_dest_offset: usize,
    /// The first word that REG2FLOP reaches.
    pub first_flop: usize,
    pub pack_address: usize,
    /// For each unpacker, its L1 address in context 0. Other contexts follow, and 16 words on,
    /// their offsets.
    pub unpack_address: [usize; 2],
    /// For each unpacker. Bit 11 sends the first to Dest, and the next word has such a bit for each
    /// context.
    pub unpack_config: [usize; 2],
    pub unpack_dest_address: usize,
    /// The words of strides, masks and counters that all packers share.
    pub pack_shared: std::ops::Range<usize>,
    /// For each unpacker, the words of its output: base, exponent, and two of strides.
    pub unpack_output: [[usize; 4]; 2],
    /// The rest are words of a thread's own configuration. This one keeps the FPU from freeing a
    /// Src bank.
    pub thread_clear_dvalid_disable: usize,
    pub thread_unpack_context: usize,
    pub thread_dest_address_modes: usize,
}

/// Offsets within a NoC's registers.
#[derive(Debug)]
pub struct NocRegisters {
    pub command_stride: u32,
    pub data: u32,
    pub send: u32,
    pub own_position: u32,
    /// A longer request is split, and each packet is counted.
    pub packet_bytes: u32,
}

pub static WORMHOLE: Arch = Arch {
    name: "wormhole",
    short_name: "wh",
    is_blackhole: false,
    hertz: 1_000_000_000,
    l1_bytes: 1464 << 10,
    mutexes: 0b1111_1101,
    buffers: 32,
    buffer_counters: [0x10, 0x0C],
    reset_pcs: [0xFFEF_0288, 0xFFEF_0278, 0xFFEF_027C, 0xFFEF_0280],
    stall: StallConditions {
        all: 0x7FFF,
        default: 0x7F,
        packer: 0x78,
        fpu: 0x80,
        sfpu: 0x4000,
        core_stores: 0x2000,
        first_src_bit: 8,
    },
    config: ConfigWords {
        state_words: 188,
        pack_dest_offset: 152,
        first_flop: 52,
        pack_address: 57,
        unpack_address: [64, 104],
        unpack_config: [60, 100],
        unpack_dest_address: 72,
        pack_shared: 8..36,
        unpack_output: [[40, 41, 44, 45], [48, 49, 46, 47]],
        thread_clear_dvalid_disable: 5,
        thread_unpack_context: 39,
        thread_dest_address_modes: 23,
    },
    noc: NocRegisters {
        command_stride: 0x400,
        data: 0x24,
        send: 0x28,
        own_position: 0x138,
        packet_bytes: 8 << 10,
    },
};

pub static BLACKHOLE: Arch = Arch {
    name: "blackhole",
    short_name: "bh",
    is_blackhole: true,
    hertz: 1_350_000_000,
    l1_bytes: 1536 << 10,
    mutexes: 0b1_1101,
    buffers: 64,
    buffer_counters: [0x28, 0x20],
    reset_pcs: [0xFFB1_2238, 0xFFB1_2228, 0xFFB1_222C, 0xFFB1_2230],
    stall: StallConditions {
        all: 0x1FFF,
        default: 0x0F,
        packer: 0x08,
        fpu: 0x10,
        sfpu: 0x800,
        core_stores: 0x400,
        first_src_bit: 5,
    },
    config: ConfigWords {
        state_words: 224,
        pack_dest_offset: 180,
        first_flop: 64,
        pack_address: 69,
        unpack_address: [76, 124],
        unpack_config: [72, 120],
        unpack_dest_address: 84,
        pack_shared: 12..40,
        unpack_output: [[49, 50, 56, 57], [61, 62, 58, 59]],
        thread_clear_dvalid_disable: 7,
        thread_unpack_context: 41,
        thread_dest_address_modes: 28,
    },
    noc: NocRegisters {
        command_stride: 0x800,
        data: 0x28,
        send: 0x40,
        own_position: 0x148,
        packet_bytes: 16 << 10,
    },
};

impl Arch {
    pub fn other(&self) -> &'static Self {
        if self.is_blackhole { &WORMHOLE } else { &BLACKHOLE }
    }

    pub fn firmware_file(&self, core: CoreId) -> String {
        format!("{}.{}.elf", self.short_name, core.short_name())
    }

    pub fn is_worker(&self, Xy(x, y): Xy) -> bool {
        if self.is_blackhole {
            matches!((x, y), (1..=7 | 10..=16, 2..=11))
        } else {
            x >= 18 && y >= 18
        }
    }

    pub fn is_ethernet(&self, Xy(x, y): Xy) -> bool {
        match self.is_blackhole {
            true => matches!((x, y), (1..=7 | 10..=16, 1) | (20..=31, 25)),
            false => matches!((x, y), (18..=25, 16 | 17)),
        }
    }

    /// The position that stands for all of a DRAM channel's NoC endpoints. Other tiles stand for
    /// themselves.
    pub fn canonical(&self, tile: Xy, noc: usize) -> Xy {
        let Xy(x, y) = tile;
        if self.is_blackhole {
            return if matches!((x, y), (17 | 18, 12..=23)) { Xy(x, y - y % 3) } else { tile };
        }
        // Wormhole does not translate DRAM positions, and NoC 1 counts from the opposite corner.
        match if noc == 1 && x <= 9 && y <= 11 { (9 - x, 11 - y) } else { (x, y) } {
            (x @ (0 | 5), 0 | 1 | 11) => Xy(x, 0),
            (x @ (0 | 5), 5..=7) => Xy(x, 5),
            (5, 2 | 9 | 10) => Xy(5, 2),
            (5, 3 | 4 | 8) => Xy(5, 3),
            (x, y) => Xy(x, y),
        }
    }
}
