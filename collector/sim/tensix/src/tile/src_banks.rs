//! The two banks of SrcA and of SrcB. Their valid flags, not a semaphore, order unpacking with
//! math.
//!
//! Each bank is one checked address. The FPU frees a bank behind its own work on it, so its
//! accesses count as complete at once.

use trace_formats::{AccessKind, MemoryId};

use super::agents::{Attempt, Stop};
use crate::arch::bit;
use crate::trace::{Issuer, RangeAccess, SyncObject, TileName, Tracer, WorkQueue};

#[derive(Clone, Copy, Debug, Default)]
struct Src {
    valid: [bool; 2],
    /// The bank that the unpacker fills next.
    unpacker_bank: usize,
    /// The bank that the FPU reads.
    fpu_bank: usize,
}

/// What an instruction needs of SrcA (0) or SrcB (1).
#[derive(Clone, Copy, Debug)]
pub enum SrcCondition {
    UnpackerBankFree(usize),
    FpuBankFree(usize),
    FpuBankValid(usize),
}

/// Which banks of a Src an instruction touches.
#[derive(Clone, Copy, Debug)]
pub enum Banks {
    Unpackers,
    Fpus,
    Both,
}

/// The Srcs that the low two bits of `mask` select.
pub fn selected_srcs(mask: u32) -> impl Iterator<Item = usize> + Clone {
    (0..2).filter(move |&src| bit(mask, src as u32))
}

pub struct SrcBanks {
    tile: TileName,
    memories: [MemoryId; 2],
    srcs: [Src; 2],
}

impl SrcBanks {
    pub fn new(tile: TileName, memories: [MemoryId; 2]) -> Self {
        Self { tile, memories, srcs: Default::default() }
    }

    pub fn access(&self, kind: AccessKind, src: usize, banks: Banks) -> RangeAccess {
        let (first, count) = match banks {
            Banks::Unpackers => (self.srcs[src].unpacker_bank, 1),
            Banks::Fpus => (self.srcs[src].fpu_bank, 1),
            Banks::Both => (0, 2),
        };
        RangeAccess::new(kind, self.memories[src], first as u32, count)
    }

    /// The flag that is stored to when a condition comes to hold, and whether it holds.
    fn flag_of(&self, condition: SrcCondition) -> (SyncObject, bool) {
        let free = |src: usize, bank: usize| {
            (SyncObject::SrcFree { src, bank }, !self.srcs[src].valid[bank])
        };
        match condition {
            SrcCondition::UnpackerBankFree(src) => free(src, self.srcs[src].unpacker_bank),
            SrcCondition::FpuBankFree(src) => free(src, self.srcs[src].fpu_bank),
            SrcCondition::FpuBankValid(src) => {
                let bank = self.srcs[src].fpu_bank;
                (SyncObject::SrcValid { src, bank }, self.srcs[src].valid[bank])
            }
        }
    }

    pub fn check(&self, condition: SrcCondition) -> Attempt {
        let (flag, holds) = self.flag_of(condition);
        if holds { Ok(()) } else { Err(Stop::Wait(flag, None)) }
    }

    /// Orders the agent after whoever made the condition hold.
    pub fn acquire(&self, tracer: &mut Tracer, who: Issuer, condition: SrcCondition) {
        let (flag, _) = self.flag_of(condition);
        let flag = tracer.object(self.tile, flag);
        tracer.acquire(who, flag);
    }

    /// Acquires all the conditions, or none if one does not hold.
    pub fn wait_for(
        &self,
        tracer: &mut Tracer,
        who: Issuer,
        conditions: impl IntoIterator<Item = SrcCondition> + Clone,
    ) -> Attempt {
        conditions.clone().into_iter().try_for_each(|condition| self.check(condition))?;
        conditions.into_iter().for_each(|condition| self.acquire(tracer, who, condition));
        Ok(())
    }

    /// Hands the unpacker's bank to the FPU, behind that unpacker's work, and flips the unpacker.
    pub fn set_valid(&mut self, tracer: &mut Tracer, who: Issuer, src: usize) {
        let state = &mut self.srcs[src];
        let bank = state.unpacker_bank;
        state.valid[bank] = true;
        state.unpacker_bank ^= 1;
        let flag = tracer.object(self.tile, SyncObject::SrcValid { src, bank });
        tracer.release(who, flag, Some(WorkQueue::Unpacker(src)));
    }

    /// Hands the FPU's bank back to the unpacker.
    pub fn clear_valid(&mut self, tracer: &mut Tracer, who: Issuer, src: usize) {
        let state = &mut self.srcs[src];
        let bank = state.fpu_bank;
        state.valid[bank] = false;
        let flag = tracer.object(self.tile, SyncObject::SrcFree { src, bank });
        tracer.release(who, flag, None);
    }

    pub fn flip_fpu_bank(&mut self, src: usize) {
        self.srcs[src].fpu_bank ^= 1;
    }

    /// Points the unpackers and the FPU at bank 0. Every bank must have been cleared.
    pub fn rewind(&mut self) {
        debug_assert!(self.srcs.iter().all(|src| src.valid == [false; 2]));
        self.srcs = Default::default();
    }
}
