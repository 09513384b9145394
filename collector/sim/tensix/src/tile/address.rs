//! The address map as a core sees it.

use crate::arch::{Arch, CoreId};

/// Each core's local data RAM. Every address below it belongs to L1.
pub const LOCAL_RAM: u32 = 0xFFB0_0000;
pub const LOCAL_RAM_BYTES: u32 = 8 << 10;
/// Wormhole's NCRISC runs its kernels from here.
pub const IRAM: u32 = 0xFFC0_0000;
pub const IRAM_BYTES: u32 = 16 << 10;
pub const SOFT_RESET: u32 = 0xFFB1_21B0;
pub const MOVER_SOURCE: u32 = 0xFFB1_1000;
pub const MOVER_SIZE: u32 = 0xFFB1_1008;
pub const MOVER_START: u32 = 0xFFB1_1010;
pub const MOVER_STATUS: u32 = 0xFFB1_1014;
pub const DEBUG_FEATURES: u32 = 0xFFB1_2068;
/// What a debug read of Dest or a Src bank gives.
pub const DEBUG_DATA: u32 = 0xFFB1_206C;

/// Where a core runs the kernel that lies in L1 at `start`.
pub fn run_address(arch: &Arch, core: CoreId, start: u32) -> u32 {
    if core == CoreId::Ncrisc && !arch.is_blackhole { IRAM } else { start }
}

/// One of a circular buffer's two counters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counter {
    /// The pages that have been pushed.
    Received,
    /// The pages that have been popped.
    Acked,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Region {
    L1,
    LocalRam(u32),
    /// A store pushes an instruction. BRISC names the thread; a TRISC reaches only its own.
    InstructionFifo(usize),
    TensixSync,
    MopSync,
    Semaphore(usize),
    Mailbox(CoreId),
    MailboxTest(CoreId),
    /// A general-purpose register of a thread, counted over all three for BRISC.
    Gpr(usize),
    Config(usize),
    MopConfig(usize),
    BufferCounter(usize, Counter),
    ClockLow,
    ClockHigh,
    Noc {
        noc: usize,
        offset: u32,
    },
    /// Something that would order or touch what is checked.
    NotModelled(&'static str),
    /// Plain storage, but for the few that are named above.
    Register,
}

impl Region {
    #[inline]
    pub fn of(address: u32, arch: &Arch) -> Self {
        match address {
            ..LOCAL_RAM => Self::L1,
            _ if address - LOCAL_RAM < LOCAL_RAM_BYTES => Self::LocalRam(address - LOCAL_RAM),
            _ => Self::of_device(address, arch),
        }
    }

    fn of_device(address: u32, arch: &Arch) -> Self {
        let word = |base: u32| (address - base) as usize / 4;
        let partner = || {
            [CoreId::Brisc, CoreId::Trisc0, CoreId::Trisc1, CoreId::Trisc2]
                [address as usize >> 12 & 3]
        };
        match address {
            0xFFB1_21F0 => Self::ClockLow,
            0xFFB1_21F4 | 0xFFB1_21F8 => Self::ClockHigh,
            0xFFB2_0000..0xFFB4_0000 => {
                Self::Noc { noc: address as usize >> 16 & 1, offset: address & 0xFFFF }
            }
            0xFFB4_0000..0xFFB8_0000 => {
                let number = address as usize >> 12 & 63;
                match arch.buffer_counters.map(|offset| offset == address & 0xFFF) {
                    _ if number >= arch.buffers => Self::Register,
                    [true, _] => Self::BufferCounter(number, Counter::Received),
                    [_, true] => Self::BufferCounter(number, Counter::Acked),
                    _ => Self::Register,
                }
            }
            0xFFB8_0000..0xFFB8_0024 => Self::MopConfig(word(0xFFB8_0000)),
            0xFFBD_8000..0xFFBE_0000 if arch.is_blackhole => Self::NotModelled("Dest"),
            0xFFE0_0000..0xFFE0_0300 => Self::Gpr(word(0xFFE0_0000)),
            0xFFE4_0000..0xFFE7_0000 => Self::InstructionFifo((address as usize >> 16) - 0xFFE4),
            0xFFE8_0004 => Self::TensixSync,
            0xFFE8_0008 => Self::MopSync,
            0xFFE8_0000 => Self::NotModelled("a PC buffer"),
            0xFFE8_0020..0xFFE8_0040 => Self::Semaphore(word(0xFFE8_0020)),
            0xFFEC_0000..0xFFEC_4000 if address & 4 == 0 => Self::Mailbox(partner()),
            0xFFEC_0000..0xFFEC_4000 => Self::MailboxTest(partner()),
            0xFFEF_0000.. if word(0xFFEF_0000) < 2 * arch.config.state_words => {
                Self::Config(word(0xFFEF_0000))
            }
            _ => Self::Register,
        }
    }
}
