//! Tells a poll from any other load, by running a copy of the core while nothing else moves.
//!
//! The copy stops at its first effect outside the core, so a loop that has one is not seen as a
//! poll. Each of its loads is then recorded, and a hang in it ends at the step limit.

use trace_sim::mix;

use super::Tile;
use super::address::Region;
use crate::arch::CoreId;
use crate::memory::Word;
use crate::riscv::{Cpu, Effect, Load};

/// The most instructions between two polls of one loop.
const LOOP_INSTRUCTIONS: u32 = 128;
/// After this many loads in different states, the loop is taken to count its tries.
const TRIES: usize = 8;

/// What a core does if a load keeps giving one value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// It gets on with its work.
    Leaves,
    /// It comes to spin on that address.
    Loops,
    /// It comes back to exactly where it is.
    Stays,
    /// It spins, but its state moves on, so it may give up in the end.
    Counts,
}

struct Probe<'t> {
    tile: &'t Tile,
    core: CoreId,
    cpu: Cpu,
    /// The address, size and value of each store to the core's own memory.
    stores: Vec<(u32, u32, Word)>,
    /// Counts the changes of state that the registers do not show.
    changes: u32,
    /// A hash of the checked addresses that were read since the last poll, or 0.
    data: u64,
    watched: Vec<(Load, Word)>,
}

impl Tile {
    /// The fate of a core that is at `poll`, and the loads on which that fate depends.
    pub(super) fn probe(&self, core: CoreId, poll: Load, value: Word) -> (Fate, Vec<(Load, Word)>) {
        let cpu = self.cores[core.index()].cpu.clone();
        let mut probe = Probe {
            tile: self,
            core,
            cpu,
            stores: Vec::new(),
            changes: 0,
            data: 0,
            watched: Vec::new(),
        };
        let fate = probe.run(poll, value).unwrap_or(Fate::Leaves);
        (fate, probe.watched)
    }

    /// Whether `value` would end the core's polling.
    pub(super) fn passes(&self, core: CoreId, poll: Load, value: u32) -> bool {
        self.probe(core, poll, Word::new(value)).0 == Fate::Leaves
    }
}

impl Probe<'_> {
    fn run(&mut self, poll: Load, value: Word) -> Option<Fate> {
        let mut load = poll;
        let mut states = Vec::new();
        let mut rounds = Vec::new();
        let fate = loop {
            let state = (self.cpu.clone(), self.changes);
            self.cpu.finish_load(load, value);
            load = self.run_to(poll)?;
            states.push(state);
            rounds.push(std::mem::take(&mut self.data));
            match states
                .iter()
                .position(|(cpu, changes)| *cpu == self.cpu && *changes == self.changes)
            {
                Some(0) => break Fate::Stays,
                Some(_) => break Fate::Loops,
                None if states.len() == TRIES => break Fate::Counts,
                None => {}
            }
        };
        self.watched.push((poll, value));
        // Data that is read on the way to the spin, and not in it, needs the order that this load
        // gives.
        let only_spins = rounds.iter().all(|data| *data == 0 || Some(data) == rounds.last());
        (only_spins || fate == Fate::Stays).then_some(fate)
    }

    /// Runs to the next load of the polled address, unless the core has an effect first.
    fn run_to(&mut self, poll: Load) -> Option<Load> {
        for _ in 0..LOOP_INSTRUCTIONS {
            match self.cpu.execute(self.tile.fetch(self.cpu.pc)?) {
                Effect::Nothing | Effect::Call | Effect::Return => {}
                Effect::Load(load) if (load.address, load.bytes) == (poll.address, poll.bytes) => {
                    return Some(load);
                }
                Effect::Load(load) => {
                    let value = self.load(load)?;
                    self.cpu.finish_load(load, value);
                }
                Effect::Store { address, bytes, value } => {
                    let Region::Private(offset) = Region::of(address, self.tile.arch) else {
                        return None;
                    };
                    if self.private(offset, bytes) != Some(value) {
                        self.stores.push((offset, bytes, value));
                        self.changes += 1;
                    }
                    self.cpu.advance();
                }
                _ => return None,
            }
        }
        None
    }

    fn load(&mut self, load: Load) -> Option<Word> {
        match Region::of(load.address, self.tile.arch) {
            Region::Private(offset) => return self.private(offset, load.bytes),
            Region::ClockLow | Region::ClockHigh => {
                self.changes += 1;
                return Some(Word::new(0));
            }
            Region::L1 if self.tile.is_data(load.address) => {
                self.data = mix(self.data, load.address.into()) | 1
            }
            _ => {}
        }
        let seen = (load, self.tile.peek(self.core, load)?);
        if !self.watched.contains(&seen) {
            self.watched.push(seen);
        }
        Some(seen.1)
    }

    /// The core's own memory as the copy has left it, unless a store covers only a part.
    fn private(&self, offset: u32, bytes: u32) -> Option<Word> {
        match self
            .stores
            .iter()
            .rfind(|(start, size, _)| *start < offset + bytes && offset < start + size)
        {
            Some(&(start, size, value)) => ((start, size) == (offset, bytes)).then_some(value),
            None => Some(self.tile.cores[self.core.index()].private.load(offset, bytes)),
        }
    }
}
