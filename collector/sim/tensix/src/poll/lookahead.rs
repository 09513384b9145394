//! Runs a copy of a core from a load, until it repeats a state or has an effect outside itself.

use trace_device::mix;

use super::Poll;
use crate::arch::CoreId;
use crate::memory::Word;
use crate::opcode::NOP;
use crate::riscv::{Cpu, Effect, Load};
use crate::tile::Tile;
use crate::tile::address::Region;

/// The most instructions between two polls of a loop with no delay.
const LOOP_INSTRUCTIONS: u64 = 128;
/// Likewise with a delay.
const DELAY_INSTRUCTIONS: u64 = 1 << 20;
/// A long round that loads more from outside the core, or changes more of its RAM, is work.
const DELAY_LOADS: u32 = 4;
const DELAY_STORES: usize = 16;

/// How far a copy is followed.
#[derive(Clone, Copy)]
pub(super) struct Reach {
    /// In one round.
    instructions: u64,
    /// After this many loads in different states, the loop is taken to count its tries.
    rounds: usize,
}

impl Reach {
    pub const SHORT: Self = Self { instructions: LOOP_INSTRUCTIONS, rounds: 8 };
    /// For a kernel's load of which nothing is known yet.
    pub const FULL: Self = Self { instructions: DELAY_INSTRUCTIONS, ..Self::SHORT };
    /// For a known poll, whose rounds are costly.
    pub const DELAYED: Self = Self { rounds: 3, ..Self::FULL };
}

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
    /// One of its rounds is long.
    pub(super) has_delay: bool,
}

/// A store to the core's local RAM.
#[derive(Clone, Debug, PartialEq, Eq)]
struct LocalStore {
    offset: u32,
    bytes: u32,
    value: Word,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct State {
    cpu: Cpu,
    /// Where its local RAM differs from the core's, oldest first.
    stores: Vec<LocalStore>,
    clock_reads: u32,
}

struct Lookahead<'t> {
    tile: &'t Tile,
    core: CoreId,
    reach: Reach,
    state: State,
    cycle: u64,
    has_delay: bool,
    /// How often it has loaded from outside the core since the last poll.
    outside_loads: u32,
    /// A hash of the addresses of the data that was read since the last poll, or 0.
    data_read: u64,
    watched: Vec<(Load, Word)>,
}

pub(super) fn predict(poll: Poll, value: Word, reach: Reach) -> Prediction {
    let Poll { tile, core, load, cycle } = poll;
    let cpu = tile.cores[core.index()].cpu.clone();
    let mut lookahead = Lookahead {
        tile,
        core,
        reach,
        state: State { cpu, stores: Vec::new(), clock_reads: 0 },
        cycle,
        has_delay: false,
        outside_loads: 0,
        data_read: 0,
        watched: Vec::new(),
    };
    let course = lookahead.run(load, value).unwrap_or(Course::Proceeds);
    Prediction { course, watched: lookahead.watched, has_delay: lookahead.has_delay }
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
                None if states.len() == self.reach.rounds => break Course::MayTimeOut,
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
        self.outside_loads = 0;
        for count in 0..self.reach.instructions {
            let is_long = count >= LOOP_INSTRUCTIONS;
            if is_long
                && (self.outside_loads > DELAY_LOADS || self.state.stores.len() > DELAY_STORES)
            {
                return None;
            }
            self.cycle += 1;
            match self.state.cpu.execute(self.tile.fetch(self.state.cpu.pc)?) {
                Effect::Nothing | Effect::Call | Effect::Return => {}
                Effect::Load(load) if load.address == poll.address && load.bytes == poll.bytes => {
                    self.has_delay |= is_long;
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
                    self.store_local(LocalStore { offset, bytes, value });
                    self.state.cpu.advance();
                }
                Effect::Push(word) if word >> 24 == NOP => self.state.cpu.advance(),
                _ => return None,
            }
        }
        None
    }

    fn load(&mut self, load: Load) -> Option<Word> {
        match Region::of(load.address, self.tile.arch) {
            Region::LocalRam(offset) => return self.load_local(offset, load.bytes),
            clock @ (Region::ClockLow | Region::ClockHigh) => {
                self.state.clock_reads += 1;
                let shift = if matches!(clock, Region::ClockHigh) { 32 } else { 0 };
                return Some(Word::new((self.cycle >> shift) as u32));
            }
            Region::L1 if self.tile.l1.is_data(load.address) => {
                self.data_read = mix(self.data_read, load.address.into()) | 1;
            }
            _ => {}
        }
        self.outside_loads += 1;
        let value = self.tile.peek(self.core, load)?;
        if !self.watched.contains(&(load, value)) {
            self.watched.push((load, value));
        }
        Some(value)
    }

    /// A delay's counter that ends where it began leaves the state as it was.
    fn store_local(&mut self, store: LocalStore) {
        let LocalStore { offset, bytes, value } = store;
        if self.load_local(offset, bytes) == Some(value) {
            return;
        }
        self.state.stores.retain(|old| (old.offset, old.bytes) != (offset, bytes));
        if self.load_local(offset, bytes) != Some(value) {
            self.state.stores.push(store);
        }
    }

    /// Local RAM as the copy has left it, unless a store covers only a part.
    fn load_local(&self, offset: u32, bytes: u32) -> Option<Word> {
        let overlaps = |store: &&LocalStore| {
            store.offset < offset + bytes && offset < store.offset + store.bytes
        };
        match self.state.stores.iter().rfind(overlaps) {
            Some(store) => (store.offset == offset && store.bytes == bytes).then_some(store.value),
            None => Some(self.tile.cores[self.core.index()].local_ram.load(offset, bytes)),
        }
    }
}
