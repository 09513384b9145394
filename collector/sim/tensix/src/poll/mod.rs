//! Tells a poll from any other load, and finds what it waits for, by running a copy of the core
//! ahead while nothing else moves.
//!
//! This is not the device's `poll`, which learns from a warp's past rounds that it spins. A Tensix
//! wait needs its condition, such as "two more pages", also when its first load passes: the wait is
//! ordered only after the signals that it needs. A scalar core is small enough to copy, so other
//! values can be tried on its loop.
//!
//! The copy stops at its first effect outside the core, so a loop that has one is not seen as a
//! poll. Each of its loads is then recorded, and a hang in it ends at the step limit.

mod condition;
mod lookahead;

use trace_formats::Until;

use self::lookahead::Reach;
pub use self::lookahead::{Course, Prediction};
use crate::arch::CoreId;
use crate::memory::Word;
use crate::riscv::Load;
use crate::tile::Tile;
use crate::tile::core::LoadKind;
use crate::tile::sync_unit::SEMAPHORE_CEILING;

/// A core at a load that may be a poll.
#[derive(Clone, Copy)]
pub struct Poll<'t> {
    pub tile: &'t Tile,
    pub core: CoreId,
    pub load: Load,
    /// What the core's clock reads.
    pub cycle: u64,
}

impl Poll<'_> {
    /// What the core does if the load keeps giving `value`.
    pub fn predict(self, value: Word) -> Prediction {
        let core = &self.tile.cores[self.core.index()];
        let reach = match core.load_kinds.get(&core.cpu.pc) {
            Some(LoadKind::DelayedPoll) => Reach::DELAYED,
            _ => Reach::SHORT,
        };
        lookahead::predict(self, value, reach)
    }

    /// Whether `value` would end the core's polling.
    pub fn passes(self, value: u32) -> bool {
        self.predict(Word::new(value)).course == Course::Proceeds
    }

    /// It is a poll if `value`, or one that a flag is likely to have held, makes the core spin.
    pub fn classify(self, value: u32) -> LoadKind {
        let in_kernel = self.tile.cores[self.core.index()].location().in_kernel;
        let reach = if in_kernel { Reach::FULL } else { Reach::SHORT };
        let spin = |value| {
            Some(lookahead::predict(self, value, reach)).filter(|it| it.course != Course::Proceeds)
        };
        let values = [value, 0, value.wrapping_add(1), value.wrapping_sub(1)];
        let spins = values.into_iter().filter_map(|value| spin(Word::new(value)));
        match spins.map(|it| it.has_delay).max() {
            None => LoadKind::Plain,
            Some(false) => LoadKind::Poll,
            // A long loop that never branches on the word only reads it again.
            Some(true) if spin(Word::UNKNOWN).is_some() => LoadKind::Plain,
            Some(true) => LoadKind::DelayedPoll,
        }
    }

    pub fn semaphore_condition(self, index: usize) -> Until {
        let value = self.tile.semaphores.value(index);
        condition::find(value, SEMAPHORE_CEILING, 0..=SEMAPHORE_CEILING, |value| self.passes(value))
    }

    /// What a poll of a flag word in L1 waits for, as far as that can be said of the whole word.
    pub fn flag_condition(self) -> Until {
        match self.tile.l1.ram.load(self.load.address, 4).get() {
            Some(value) if self.load.bytes == 4 => self.word_condition(value),
            _ => Until::Any,
        }
    }

    /// What a poll of a 32-bit word waits for. Its bound is likely to be in a register.
    pub fn word_condition(self, value: u32) -> Until {
        let registers = self.tile.cores[self.core.index()].cpu.registers;
        let bounds = registers.into_iter().flat_map(|bound| [bound, bound.wrapping_add(1)]);
        // Below the sign bit, signed and unsigned comparisons agree.
        let max = value.max(i32::MAX as u32);
        condition::find(value, max, bounds.chain(0..16), |value| self.passes(value))
    }
}
