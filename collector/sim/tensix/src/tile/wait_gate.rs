//! A thread's Wait Gate, as the ISA documentation of `STALLWAIT` and `SEMWAIT` describes it.
//!
//! A wait is latched, and the thread goes on until an instruction of a blocked class reaches the
//! gate. The wait is recorded there, because only that instruction and later ones are ordered by
//! it.

use trace_device::ones;
use trace_formats::{Op, Until};

use super::agents::Stop;
use super::src_banks::{SrcBanks, SrcCondition, selected_srcs};
use super::sync_unit::Semaphores;
use crate::arch::Arch;
use crate::opcode::{SEMWAIT, STALLWAIT};
use crate::trace::{Issuer, Sequence, SyncObject};

/// The bits of a wait's block mask. The first blocks the Miscellaneous Unit, and also the mover,
/// the Scalar Unit, the packer and the unpackers.
const BLOCKS_MISC: u32 = 1;
const BLOCKS_SYNC: u32 = 1 << 1;
const BLOCKS_PACKER: u32 = 1 << 2;
const BLOCKS_UNPACKERS: u32 = 1 << 3;
const BLOCKS_MOVER: u32 = 1 << 4;
const BLOCKS_SCALAR: u32 = 1 << 5;
pub const BLOCKS_FPU: u32 = 1 << 6;
const BLOCKS_CONFIG: u32 = 1 << 7;
const BLOCKS_SFPU: u32 = 1 << 8;

/// The bits of a block mask that hold an instruction.
fn blocked_by(word: u32) -> u32 {
    match word >> 24 {
        0x08..=0x3A => BLOCKS_FPU,
        0x40 => BLOCKS_MISC | BLOCKS_MOVER,
        0x41 | 0x4A => BLOCKS_MISC | BLOCKS_PACKER,
        0x42 | 0x43 => BLOCKS_MISC | BLOCKS_UNPACKERS,
        0x44 | 0x50..=0x57 | 0x5E => BLOCKS_MISC,
        0x45..=0x68 => BLOCKS_MISC | BLOCKS_SCALAR,
        0x70..=0x99 => BLOCKS_SFPU,
        0xA0..=0xA7 => BLOCKS_SYNC,
        0xB0.. => BLOCKS_CONFIG,
        _ => 0,
    }
}

#[derive(Clone, Copy, Debug)]
pub struct LatchedWait {
    pub who: Issuer,
    pub block_mask: u32,
    pub condition: Condition,
    /// Its condition has held at some time, which ends it in the hardware.
    pub was_met: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Condition {
    Semaphores(SemWait),
    Units(StallWait),
}

#[derive(Clone, Copy, Debug)]
pub struct SemWait {
    pub mask: u32,
    pub needs_value: bool,
    pub needs_room: bool,
    /// The semaphores that the thread itself has changed since.
    pub changed_since: u32,
}

impl SemWait {
    /// Each semaphore with each thing that is asked of it.
    pub fn parts(self) -> impl Iterator<Item = (usize, Until)> {
        let value = self.needs_value.then_some(Until::AtLeast(1));
        let room = self.needs_room.then_some(Until::Room(1));
        ones(self.mask)
            .flat_map(move |index| value.into_iter().chain(room).map(move |until| (index, until)))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct StallWait {
    /// The newest work that it waits for, on each unpacker and on the packer, or 0.
    pub unpackers: [Sequence; 2],
    pub packer: Sequence,
    /// Likewise on the FPU and SFPU.
    pub math: Sequence,
    /// From bit 0: SrcA is free, SrcB is free, SrcA is valid, SrcB is valid.
    pub src_bits: u32,
    /// The Srcs whose valid flag it may test before the FPU has turned to the next bank, as a mask.
    pub stale_srcs: u32,
    pub core_stores: bool,
}

impl StallWait {
    pub fn src_conditions(self) -> impl Iterator<Item = SrcCondition> {
        let free = selected_srcs(self.src_bits).map(SrcCondition::UnpackerBankFree);
        free.chain(selected_srcs(self.src_bits >> 2).map(SrcCondition::FpuBankValid))
    }
}

impl Condition {
    /// The first part of it that does not hold. Units take effect at once, so they hold none up.
    pub fn first_unmet(self, semaphores: &Semaphores, src: &SrcBanks) -> Option<Stop> {
        match self {
            Self::Semaphores(wait) => {
                let (index, until) =
                    wait.parts().find(|&(index, until)| !semaphores.satisfies(index, until))?;
                let seen = Some(semaphores.value(index).into());
                Some(Stop::Wait(SyncObject::Semaphore(index), Some(Op::Wait { until, seen })))
            }
            Self::Units(wait) => wait.src_conditions().find_map(|part| src.check(part).err()),
        }
    }
}

#[derive(Debug, Default)]
pub struct WaitGate {
    latched: Option<LatchedWait>,
}

impl WaitGate {
    /// Replaces any wait that is latched.
    pub fn latch(&mut self, who: Issuer, block_mask: u32, condition: Condition) {
        self.latched = Some(LatchedWait { who, block_mask, condition, was_met: false });
    }

    pub fn unlatch(&mut self) {
        self.latched = None;
    }

    /// The latched wait, if the instruction `word` has to come after it.
    pub fn wait_that_blocks(&self, arch: &Arch, word: u32) -> Option<LatchedWait> {
        self.latched.filter(|wait| match word >> 24 {
            STALLWAIT => true,
            // On Wormhole it replaces a wait that does not block the Sync Unit.
            SEMWAIT => arch.is_blackhole || wait.block_mask & BLOCKS_SYNC != 0,
            _ => wait.block_mask & blocked_by(word) != 0,
        })
    }

    pub fn has_semwait(&self) -> bool {
        matches!(self.latched, Some(LatchedWait { condition: Condition::Semaphores(_), .. }))
    }

    /// Notes that this thread changes the semaphores of `mask`.
    pub fn note_own_change(&mut self, mask: u32) {
        if let Some(LatchedWait { condition: Condition::Semaphores(wait), .. }) = &mut self.latched
        {
            wait.changed_since |= mask;
        }
    }

    pub fn refresh(&mut self, semaphores: &Semaphores, src: &SrcBanks) {
        if let Some(wait) = self.latched.as_mut().filter(|wait| !wait.was_met) {
            wait.was_met = wait.condition.first_unmet(semaphores, src).is_none();
        }
    }
}
