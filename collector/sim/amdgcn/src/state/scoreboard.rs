//! Which registers belong to loads that have not been waited for.
//!
//! Invariant: `owned` holds every register with a load in flight. It may hold more, because a wait
//! that leaves something outstanding does not visit registers; each is cleared when it is next
//! touched.

use std::ops::Range;

use rustc_hash::FxHashSet;
use trace_device::flow::Pc;
use trace_device::ones;

use super::counters::{Counter, Counters};
use crate::arch::registers::{RegisterRange, RegisterSet, SLOTS, Use};

/// The last load into one half of a register: its number on its counter, then two bits for the
/// counter.
#[derive(Clone, Copy, Debug, Default)]
struct Owner(u64);

impl Owner {
    #[inline]
    fn new(counter: Counter, number: u64) -> Self {
        Self(number << 2 | counter as u64)
    }

    #[inline]
    fn counter(self) -> Counter {
        Counter::ALL[self.0 as usize & 3]
    }

    #[inline]
    fn number(self) -> u64 {
        self.0 >> 2
    }

    #[inline]
    fn is_in_flight(self, counters: &Counters) -> bool {
        counters[self.counter()].is_outstanding(self.number())
    }
}

/// A load that is in flight into a register.
#[derive(Clone, Copy, Debug)]
pub struct PendingLoad {
    pub instruction: Pc,
    pub lanes: u64,
    pub counter: Counter,
    /// Its number on that.
    pub number: u64,
}

#[derive(Clone)]
pub struct Scoreboard {
    owned: RegisterSet,
    /// The part of `owned` that each counter gave.
    by_counter: [RegisterSet; Counter::COMMON],
    owners: Box<[[Owner; 2]; SLOTS]>,
    /// The pairs of a use and a load that the trace already has.
    recorded: FxHashSet<(Pc, Pc)>,
}

impl Scoreboard {
    pub fn new() -> Self {
        let owned = RegisterSet::default();
        let owners = Box::new([Default::default(); SLOTS]);
        Self { owned, by_counter: [owned; _], owners, recorded: FxHashSet::default() }
    }

    /// Gives registers, or one `half` of them, to operation `number` of `counter`.
    #[inline]
    pub fn own(&mut self, counter: Counter, number: u64, slots: Range<usize>, half: Option<u8>) {
        let owner = Owner::new(counter, number);
        self.mark_owned(counter, slots.clone());
        for owners in &mut self.owners[slots] {
            match half {
                Some(half) => owners[usize::from(half & 1)] = owner,
                None => *owners = [owner; 2],
            }
        }
    }

    /// Gives each of `results` to one operation, from number `first` on. `all` is their union.
    #[inline]
    pub fn own_in_turn(
        &mut self,
        counter: Counter,
        first: u64,
        results: &[RegisterRange],
        all: &[RegisterRange],
    ) {
        all.iter().for_each(|range| self.mark_owned(counter, range.vector_slots()));
        for (number, result) in (first..).zip(results) {
            self.owners[result.vector_slots()].fill([Owner::new(counter, number); 2]);
        }
    }

    #[inline(always)]
    fn mark_owned(&mut self, counter: Counter, slots: Range<usize>) {
        for (word, bits) in RegisterSet::words_of(slots) {
            self.owned.0[word] |= bits;
            self.by_counter[counter as usize].0[word] |= bits;
        }
    }

    /// Frees the registers of a counter that has become empty.
    #[inline]
    pub fn release(&mut self, counter: Counter, counters: &Counters) {
        debug_assert_eq!(counters[counter].outstanding(), 0);
        let Some(own) = self.by_counter.get_mut(counter as usize) else { return };
        *own = RegisterSet::default();
        for (word, owned) in self.owned.0.iter_mut().enumerate() {
            *owned &= self.by_counter.iter().fold(0, |any, set| any | set.0[word]);
        }
    }

    /// The registers that may have a load in flight.
    #[inline]
    pub fn maybe_owned(&self) -> &RegisterSet {
        &self.owned
    }

    /// Whether the register in `slot` has a load in flight. If not, it is cleared.
    #[inline]
    pub fn confirm(&mut self, slot: usize, counters: &Counters) -> bool {
        let is_owned = self.owners[slot].iter().any(|owner| owner.is_in_flight(counters));
        if !is_owned {
            self.owned.remove(slot);
        }
        is_owned
    }

    /// Likewise for a set, up to the first that has.
    #[inline]
    pub fn confirm_any(&mut self, slots: &RegisterSet, counters: &Counters) -> bool {
        slots.meets(&self.owned)
            && slots.0.iter().enumerate().any(|(word, bits)| {
                ones(bits & self.owned.0[word]).any(|bit| self.confirm(64 * word + bit, counters))
            })
    }

    /// The loads in flight into the halves of `slot` that `used` touches.
    pub fn pending_loads(
        &self,
        slot: usize,
        used: &Use,
        counters: &Counters,
    ) -> impl Iterator<Item = PendingLoad> {
        let halves = (0..2).filter(|&half| used.half.is_none_or(|only| only == half));
        let owners = halves.map(move |half| self.owners[slot][usize::from(half)]);
        owners.filter(|owner| owner.is_in_flight(counters)).map(move |owner| {
            debug_assert!(self.owned.contains(slot));
            let counter = owner.counter();
            let load = counters[counter].operation(owner.number());
            PendingLoad {
                instruction: load.instruction,
                lanes: load.lanes,
                counter,
                number: owner.number(),
            }
        })
    }

    /// Notes that instruction `pc` touched `slot` before `load` was complete, and returns whether
    /// the trace lacks that pair. One missing wait is one fact, however many instructions go on to
    /// use the register, so it is freed.
    pub fn note_hazard(&mut self, slot: usize, pc: Pc, load: PendingLoad) -> bool {
        self.owners[slot] = Default::default();
        self.recorded.insert((pc, load.instruction))
    }
}
