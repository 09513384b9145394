//! Notices an instruction that touches a register before the load into it has been waited for.
//!
//! Invariant: `owned` holds every register with a load in flight. It may hold more, because a wait
//! that leaves something outstanding does not visit registers; each is cleared when it is next
//! touched.

use std::ops::Range;

use rustc_hash::FxHashSet;
use trace_formats::{Event, Op as EventOp, QueueId};
use trace_sim::ones;

use super::counters::Counter;
use super::registers::{RegisterSet, SLOTS, VECTORS, slot_name};
use super::{Wave, Workgroup};
use crate::program::Instruction;

/// The last load into one half of a register: its number on its counter, then two bits for the
/// counter.
#[derive(Clone, Copy, Debug, Default)]
struct Owner(u64);

impl Owner {
    #[inline]
    fn counter(self) -> Counter {
        Counter::ALL[self.0 as usize & 3]
    }

    #[inline]
    fn number(self) -> u64 {
        self.0 >> 2
    }
}

pub struct Hazards {
    owned: RegisterSet,
    /// The part of `owned` that each counter gave.
    by_counter: [RegisterSet; 4],
    owners: Box<[[Owner; 2]; SLOTS]>,
    /// The pairs of instructions that the trace already has.
    recorded: FxHashSet<(usize, usize)>,
}

impl Hazards {
    pub fn new() -> Self {
        let owned = RegisterSet::default();
        let owners = Box::new([Default::default(); SLOTS]);
        Self { owned, by_counter: [owned; 4], owners, recorded: FxHashSet::default() }
    }

    /// Frees the registers of a counter that has become empty.
    #[inline]
    pub fn release(&mut self, counter: Counter) {
        self.by_counter[counter as usize] = RegisterSet::default();
        for (word, owned) in self.owned.0.iter_mut().enumerate() {
            *owned &= self.by_counter.iter().fold(0, |any, set| any | set.0[word]);
        }
    }
}

impl Wave {
    /// Issues an operation of `lanes` on `counter`.
    #[inline]
    pub fn issue(&mut self, counter: Counter, lanes: u64) {
        self.counters.issue(counter, self.here(), lanes, self.clock.now());
    }

    /// Gives registers, or one `half` of them, to the operation last issued on `counter`.
    #[inline]
    pub fn own(&mut self, counter: Counter, slots: Range<usize>, half: Option<u8>) {
        let owner = Owner(self.counters[counter].issued << 2 | counter as u64);
        for slot in slots {
            self.hazards.owned.insert(slot);
            self.hazards.by_counter[counter as usize].insert(slot);
            match half {
                Some(half) => self.hazards.owners[slot][usize::from(half & 1)] = owner,
                None => self.hazards.owners[slot] = [owner; 2],
            }
        }
    }

    #[inline]
    fn in_flight(&self, owner: Owner) -> bool {
        owner.number() > self.counters[owner.counter()].retired
    }
}

impl Workgroup<'_> {
    #[inline]
    pub(super) fn check_registers(&mut self, wave: &mut Wave, instruction: &Instruction) {
        for &(word, touched) in &instruction.touches {
            for slot in ones(touched & wave.hazards.owned.0[word]).map(|bit| 64 * word + bit) {
                if wave.hazards.owners[slot].iter().any(|&owner| wave.in_flight(owner)) {
                    self.touch(wave, instruction, slot);
                } else {
                    wave.hazards.owned.remove(slot);
                }
            }
        }
    }

    #[cold]
    fn touch(&mut self, wave: &mut Wave, instruction: &Instruction, slot: usize) {
        let lanes = if slot >= VECTORS || instruction.op.crosses_lanes() {
            u64::MAX
        } else {
            wave.exec().certain()
        };
        for used in instruction.uses.iter().filter(|used| used.slots.contains(&slot)) {
            for half in (0..2).filter(|&half| used.half.is_none_or(|only| only == half)) {
                let owner = wave.hazards.owners[slot][usize::from(half)];
                let load = *wave.counters[owner.counter()].entry(owner.number());
                let in_order = used.write && instruction.op.returns_in_order_on(owner.counter());
                if !wave.in_flight(owner) || load.lanes & lanes == 0 || in_order {
                    continue;
                }
                // One missing wait is one fact, however many instructions go on to use the
                // register.
                wave.hazards.owners[slot] = Default::default();
                if wave.hazards.recorded.insert((wave.here(), load.instruction)) {
                    let op = EventOp::TouchRegister {
                        register: self.recorder.text(&slot_name(slot)),
                        owner: self.site(load.instruction),
                        queue: QueueId(owner.counter() as u32),
                        write: used.write,
                    };
                    let event = Event::new(self.site(wave.here()), op);
                    self.recorder.writer.event(wave.agent, &event);
                }
            }
        }
    }
}
