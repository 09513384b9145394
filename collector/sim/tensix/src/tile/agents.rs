//! Which of a tile's agents have stopped, and why.
//!
//! Invariant: an abandoned agent never runs again, not even after a reset.

use trace_formats::{AgentId, Op};

use crate::arch::CoreId;
use crate::memory::Word;
use crate::riscv::Load;
use crate::trace::{Issuer, SyncObject};

/// How many polls a loop with a timeout gets, once nothing else can change.
const FORCED_TRIES: u32 = 20_000;

/// The part of a tile that one agent stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Processor {
    Core(CoreId),
    Thread(usize),
}

impl Processor {
    pub const COUNT: usize = 8;

    fn index(self) -> usize {
        match self {
            Self::Core(core) => core.index(),
            Self::Thread(thread) => CoreId::ALL.len() + thread,
        }
    }
}

/// Why an agent cannot run its next instruction.
#[derive(Clone, Debug)]
pub enum Stop {
    /// It waits on an object. With no operation, it waits for the next store to a flag.
    Wait(SyncObject, Option<Op>),
    /// It would hand over a Src bank that the FPU still has, and holds back while anyone else can
    /// run.
    SrcBankBusy,
    /// It spins on a load, and nothing changes until one of the watched loads would.
    Poll {
        load: Load,
        watched: Vec<(Load, Word)>,
        may_time_out: bool,
    },
    /// It is held in reset, or has reached `ebreak`.
    Halted,
    JumpsToItself,
    /// This operand, which decides what happens next, is unknown. It ends as `Abandoned`.
    UnknownOperand(&'static str),
    /// The model cannot follow it.
    Abandoned(String),
}

impl Stop {
    pub fn not_modelled(feature: impl std::fmt::Display) -> Self {
        Self::Abandoned(format!("{feature} is not modelled"))
    }
}

/// The outcome of trying an instruction. A stop leaves it ready to be tried again.
pub type Attempt<T = ()> = Result<T, Stop>;

/// The bits of a value that decides what happens next. `operand` names it.
pub fn known(value: Word, operand: &'static str) -> Attempt<u32> {
    value.get().ok_or(Stop::UnknownOperand(operand))
}

#[derive(Debug, Default)]
struct Status {
    id: AgentId,
    stopped: Option<(Issuer, Stop)>,
    /// The count of changes when it last looked at the tile.
    seen_changes: u64,
    /// Set by [`Agents::force`]: how many more times it may go past its stop.
    forced_tries: Option<u32>,
}

#[derive(Debug, Default)]
pub struct Agents {
    /// Grows whenever a stopped agent may be able to go on.
    changes: u64,
    statuses: [Status; Processor::COUNT],
}

impl Agents {
    #[inline]
    pub fn id(&self, processor: Processor) -> AgentId {
        self.statuses[processor.index()].id
    }

    pub fn set_id(&mut self, processor: Processor, id: AgentId) {
        self.statuses[processor.index()].id = id;
    }

    /// The thread that has this id, if any.
    pub fn thread_of(&self, id: AgentId) -> Option<usize> {
        (0..3).find(|&thread| self.id(Processor::Thread(thread)) == id)
    }

    /// Where the agent has stopped, and why.
    #[inline]
    pub fn stopped(&self, processor: Processor) -> Option<&(Issuer, Stop)> {
        self.statuses[processor.index()].stopped.as_ref()
    }

    #[inline]
    pub fn stop_of(&self, processor: Processor) -> Option<&Stop> {
        self.stopped(processor).map(|(_, stop)| stop)
    }

    pub fn is_abandoned(&self, processor: Processor) -> bool {
        matches!(self.stop_of(processor), Some(Stop::Abandoned(_)))
    }

    pub fn stop(&mut self, processor: Processor, who: Issuer, stop: Stop) {
        debug_assert!(!self.is_abandoned(processor));
        self.statuses[processor.index()].stopped = Some((who, stop));
    }

    pub fn resume(&mut self, processor: Processor) {
        debug_assert!(!self.is_abandoned(processor));
        self.statuses[processor.index()].stopped = None;
    }

    /// Makes every stopped agent look at the tile again.
    pub fn note_change(&mut self) {
        self.changes += 1;
    }

    #[inline]
    pub fn has_unseen_change(&self, processor: Processor) -> bool {
        self.statuses[processor.index()].seen_changes != self.changes
    }

    pub fn mark_changes_seen(&mut self, processor: Processor) {
        self.statuses[processor.index()].seen_changes = self.changes;
    }

    /// Lets an agent past a stop that the hardware would pass, and says whether it was at one. It
    /// is for when nobody else can run.
    pub fn force(&mut self, processor: Processor) -> bool {
        let hardware_goes_on = matches!(
            self.stop_of(processor),
            Some(Stop::SrcBankBusy | Stop::Poll { may_time_out: true, .. })
        );
        let status = &mut self.statuses[processor.index()];
        // A poll that has used up its tries is a hang.
        let is_forced = hardware_goes_on && status.forced_tries.is_none();
        if is_forced {
            status.stopped = None;
            status.forced_tries = Some(FORCED_TRIES);
        }
        is_forced
    }

    /// Uses one of a forced agent's tries, and says whether it had one left.
    pub fn use_forced_try(&mut self, processor: Processor) -> bool {
        let tries = &mut self.statuses[processor.index()].forced_tries;
        tries.as_mut().filter(|left| **left > 0).map(|left| *left -= 1).is_some()
    }

    /// Notes that the agent gets past its stop, and says whether it had been forced.
    pub fn end_forcing(&mut self, processor: Processor) -> bool {
        self.statuses[processor.index()].forced_tries.take().is_some()
    }
}
