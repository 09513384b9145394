//! Notices an instruction that touches a register before the load into it has been waited for.
//!
//! Invariant: `owned` holds every register with a load in flight. It may hold more, because a wait
//! does not visit registers; each is cleared when it is next touched.

use std::ops::Range;

use rustc_hash::FxHashSet;
use trace_formats::{Event, Op as EventOp, QueueId};

use super::counters::Counter;
use super::registers::{RegisterSet, SLOTS, VECTORS, ones, slot_name};
use super::{Wave, Workgroup};
use crate::program::Instruction;

/// The last load into one half of a register.
#[derive(Clone, Copy, Debug, Default)]
struct Owner {
    /// Its number on its counter.
    number: u64,
    lanes: u64,
    instruction: u32,
    counter: Counter,
}

pub struct Hazards {
    pub owned: RegisterSet,
    owners: Box<[[Owner; 2]; SLOTS]>,
    /// The pairs of instructions that the trace already has.
    recorded: FxHashSet<(usize, u32)>,
}

impl Default for Hazards {
    fn default() -> Self {
        Self {
            owned: RegisterSet::default(),
            owners: Box::new([Default::default(); SLOTS]),
            recorded: FxHashSet::default(),
        }
    }
}

impl Wave {
    /// Issues an operation on `counter`.
    #[inline]
    pub fn issue(&mut self, counter: Counter) {
        self.counters.issue(counter, self.here(), self.clock.now());
    }

    /// Gives registers, or one `half` of them, to the operation last issued on `counter`.
    #[inline]
    pub fn own(&mut self, counter: Counter, slots: Range<usize>, half: Option<u8>, lanes: u64) {
        let owner =
            Owner { number: self.counters[counter].issued, lanes, instruction: self.here() as u32, counter };
        for slot in slots {
            self.hazards.owned.insert(slot);
            match half {
                Some(half) => self.hazards.owners[slot][usize::from(half)] = owner,
                None => self.hazards.owners[slot] = [owner; 2],
            }
        }
    }

    #[inline]
    fn in_flight(&self, owner: &Owner) -> bool {
        owner.number > self.counters[owner.counter].retired
    }
}

impl Workgroup<'_> {
    /// Checks the registers of `instruction` that may be owned.
    pub(super) fn check_registers(&mut self, wave: &mut Wave, instruction: &Instruction) {
        for (word, touched) in instruction.touches.0.iter().enumerate() {
            for slot in ones(touched & wave.hazards.owned.0[word]).map(|bit| 64 * word + bit) {
                if wave.hazards.owners[slot].iter().any(|owner| wave.in_flight(owner)) {
                    self.touch(wave, instruction, slot);
                } else {
                    wave.hazards.owned.remove(slot);
                }
            }
        }
    }

    #[cold]
    fn touch(&mut self, wave: &mut Wave, instruction: &Instruction, slot: usize) {
        let lanes =
            if slot >= VECTORS || instruction.op.crosses_lanes() { u64::MAX } else { wave.exec().certain() };
        for used in instruction.uses.iter().filter(|used| used.slots.contains(&slot)) {
            for half in (0..2).filter(|&half| used.half.is_none_or(|only| only == half)) {
                let owner = wave.hazards.owners[slot][usize::from(half)];
                let in_order = used.write && instruction.op.returns_in_order_on(owner.counter);
                if !wave.in_flight(&owner) || owner.lanes & lanes == 0 || in_order {
                    continue;
                }
                // One missing wait is one fact, however many instructions go on to use the register.
                wave.hazards.owners[slot] = Default::default();
                if wave.hazards.recorded.insert((wave.here(), owner.instruction)) {
                    let op = EventOp::TouchRegister {
                        register: self.recorder.text(&slot_name(slot)),
                        owner: self.site(owner.instruction as usize),
                        queue: QueueId(owner.counter as u32),
                        write: used.write,
                    };
                    let event = Event::new(self.site(wave.here()), op);
                    self.recorder.writer.event(wave.agent, &event);
                }
            }
        }
    }
}
