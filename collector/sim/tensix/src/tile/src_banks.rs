//! The two banks of SrcA and of SrcB. Their valid flags, not a semaphore, order unpacking with
//! math.

use super::{Attempt, Role, Stop, Tile, Turn};
use crate::arch::bit;
use crate::trace::{Actor, Key, Path};

#[derive(Clone, Copy, Debug, Default)]
pub struct Src {
    valid: [bool; 2],
    /// The bank that the unpacker fills next, and the one that the FPU reads.
    unpacker: usize,
    fpu: usize,
}

/// What an instruction needs of SrcA (0) or SrcB (1).
#[derive(Clone, Copy, Debug)]
pub enum Need {
    UnpackersBankFree(usize),
    FpusBankFree(usize),
    FpusBankValid(usize),
}

/// The Srcs that two bits of an instruction select.
pub fn selected(word: u32, first_bit: u32) -> impl Iterator<Item = usize> + Clone {
    (0..2).filter(move |&src| bit(word, first_bit + src as u32))
}

impl Tile {
    /// The flag behind a need, and whether the need is met.
    fn src_flag(&self, need: Need) -> (Key, bool) {
        let free =
            |src: usize, bank: usize| (Key::SrcFree { src, bank }, !self.src[src].valid[bank]);
        match need {
            Need::UnpackersBankFree(src) => free(src, self.src[src].unpacker),
            Need::FpusBankFree(src) => free(src, self.src[src].fpu),
            Need::FpusBankValid(src) => {
                let bank = self.src[src].fpu;
                (Key::SrcValid { src, bank }, self.src[src].valid[bank])
            }
        }
    }

    pub(super) fn check_src(&self, need: Need) -> Attempt {
        let (key, met) = self.src_flag(need);
        if met { Ok(()) } else { Err(Stop::Wait(key, None)) }
    }

    /// The needs among a STALLWAIT's conditions.
    pub(super) fn src_conditions(&self, conditions: u32) -> impl Iterator<Item = Need> + use<> {
        let first = self.arch.stall.first_src_bit;
        let free = selected(conditions, first).map(Need::UnpackersBankFree);
        free.chain(selected(conditions, first + 2).map(Need::FpusBankValid))
    }
}

impl Turn<'_, '_> {
    /// Orders the agent after whoever met the need.
    pub(super) fn follow_src(&mut self, who: Actor, need: Need) {
        let flag = self.object(self.tile.src_flag(need).0);
        self.trace.acquire(who, flag);
    }

    pub(super) fn await_src(
        &mut self,
        who: Actor,
        needs: impl Iterator<Item = Need> + Clone,
    ) -> Attempt {
        needs.clone().try_for_each(|need| self.tile.check_src(need))?;
        needs.for_each(|need| self.follow_src(who, need));
        Ok(())
    }

    /// Holds back a hand-over that the hardware would not. Kernels rely on timing to keep it in
    /// step.
    pub(super) fn await_turn_to_give(
        &mut self,
        who: Actor,
        thread: usize,
        srcs: impl Iterator<Item = usize> + Clone,
    ) -> Attempt {
        let insists = self.tile.status[Role::Thread(thread).index()].patience.take().is_some();
        match self.await_src(who, srcs.map(Need::UnpackersBankFree)) {
            Err(_) if !insists => Err(Stop::Give),
            _ => Ok(()),
        }
    }

    /// Hands the unpacker's bank to the FPU, behind that unpacker's work.
    pub(super) fn give(&mut self, who: Actor, src: usize) {
        let state = &mut self.tile.src[src];
        let bank = state.unpacker;
        (state.valid[bank], state.unpacker) = (true, bank ^ 1);
        let flag = self.object(Key::SrcValid { src, bank });
        self.trace.release(who, flag, Some(Path::Unpacker(src)));
        self.tile.clear_latches();
    }

    /// Hands the FPU's bank back, and turns to the other one.
    pub(super) fn release_src(&mut self, who: Actor, src: usize, clears: bool, turns: bool) {
        let state = &mut self.tile.src[src];
        let bank = state.fpu;
        state.fpu ^= usize::from(turns);
        if clears {
            state.valid[bank] = false;
            let flag = self.object(Key::SrcFree { src, bank });
            self.trace.release(who, flag, None);
        }
        self.tile.clear_latches();
    }

    pub(super) fn reset_src(&mut self, who: Actor) {
        for src in [0, 0, 1, 1] {
            self.release_src(who, src, true, true);
        }
        self.tile.src = Default::default();
        self.tile.clear_latches();
    }
}
