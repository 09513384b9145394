//! Runs a copy of a core from a load, until it repeats a state or has an effect outside itself.

use trace_device::mix;

use crate::arch::CoreId;
use crate::memory::Word;
use crate::riscv::{Cpu, Effect, Load};
use crate::tile::Tile;
use crate::tile::address::Region;

/// The most instructions between two polls of one loop.
const LOOP_INSTRUCTIONS: u32 = 128;
/// After this many loads in different states, the loop is taken to count its tries.
const ROUNDS: usize = 8;

/// What a core does if a load keeps giving one value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Course {
    /// It gets on with its work.
    Proceeds,
    /// It comes to spin on that address.
    EntersSpin,
    /// It comes back to exactly where it is.
    Spins,
    /// It spins, but its state moves on, so it may give up in the end.
    MayTimeOut,
}

pub struct Prediction {
    pub course: Course,
    /// The loads on which the course depends, with their values.
    pub watched: Vec<(Load, Word)>,
}

/// A store to the core's local RAM.
struct LocalStore {
    offset: u32,
    bytes: u32,
    value: Word,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct State {
    cpu: Cpu,
    /// Counts the changes that the registers do not show.
    changes: u32,
}

struct Lookahead<'t> {
    tile: &'t Tile,
    core: CoreId,
    state: State,
    stores: Vec<LocalStore>,
    /// A hash of the addresses of the data that was read since the last poll, or 0.
    data_read: u64,
    watched: Vec<(Load, Word)>,
}

pub(super) fn predict(tile: &Tile, core: CoreId, poll: Load, value: Word) -> Prediction {
    let mut lookahead = Lookahead {
        tile,
        core,
        state: State { cpu: tile.cores[core.index()].cpu.clone(), changes: 0 },
        stores: Vec::new(),
        data_read: 0,
        watched: Vec::new(),
    };
    let course = lookahead.run(poll, value).unwrap_or(Course::Proceeds);
    Prediction { course, watched: lookahead.watched }
}

impl Lookahead<'_> {
    fn run(&mut self, poll: Load, value: Word) -> Option<Course> {
        let mut load = poll;
        let mut states = Vec::new();
        let mut data_by_round = Vec::new();
        let course = loop {
            let before = self.state.clone();
            self.state.cpu.finish_load(load, value);
            load = self.run_to(poll)?;
            states.push(before);
            data_by_round.push(std::mem::take(&mut self.data_read));
            match states.iter().position(|state| *state == self.state) {
                Some(0) => break Course::Spins,
                Some(_) => break Course::EntersSpin,
                None if states.len() == ROUNDS => break Course::MayTimeOut,
                None => {}
            }
        };
        self.watched.push((poll, value));
        // Data that is read on the way to the spin, and not in it, needs the order that this load
        // gives.
        let reads_data_first =
            data_by_round.iter().any(|data| *data != 0 && Some(data) != data_by_round.last());
        (course == Course::Spins || !reads_data_first).then_some(course)
    }

    /// Runs to the next load of the polled address, unless the core has an effect first.
    fn run_to(&mut self, poll: Load) -> Option<Load> {
        for _ in 0..LOOP_INSTRUCTIONS {
            match self.state.cpu.execute(self.tile.fetch(self.state.cpu.pc)?) {
                Effect::Nothing | Effect::Call | Effect::Return => {}
                Effect::Load(load) if load.address == poll.address && load.bytes == poll.bytes => {
                    return Some(load);
                }
                Effect::Load(load) => {
                    let value = self.load(load)?;
                    self.state.cpu.finish_load(load, value);
                }
                Effect::Store { address, bytes, value } => {
                    let Region::LocalRam(offset) = Region::of(address, self.tile.arch) else {
                        return None;
                    };
                    if self.load_local(offset, bytes) != Some(value) {
                        self.stores.push(LocalStore { offset, bytes, value });
                        self.state.changes += 1;
                    }
                    self.state.cpu.advance();
                }
                _ => return None,
            }
        }
        None
    }

    fn load(&mut self, load: Load) -> Option<Word> {
        match Region::of(load.address, self.tile.arch) {
            Region::LocalRam(offset) => return self.load_local(offset, load.bytes),
            Region::ClockLow | Region::ClockHigh => {
                self.state.changes += 1;
                return Some(Word::new(0));
            }
            Region::L1 if self.tile.l1.is_data(load.address) => {
                self.data_read = mix(self.data_read, load.address.into()) | 1;
            }
            _ => {}
        }
        let value = self.tile.peek(self.core, load)?;
        if !self.watched.contains(&(load, value)) {
            self.watched.push((load, value));
        }
        Some(value)
    }

    /// Local RAM as the copy has left it, unless a store covers only a part.
    fn load_local(&self, offset: u32, bytes: u32) -> Option<Word> {
        let overlaps = |store: &&LocalStore| {
            store.offset < offset + bytes && offset < store.offset + store.bytes
        };
        match self.stores.iter().rfind(overlaps) {
            Some(store) => (store.offset == offset && store.bytes == bytes).then_some(store.value),
            None => Some(self.tile.cores[self.core.index()].local_ram.load(offset, bytes)),
        }
    }
}
