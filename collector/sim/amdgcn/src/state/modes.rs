//! A wave's modes, and what it must track in the mode where software orders its registers.

use trace_device::flow::Pc;

use super::counters::{Counter, Counters};
use super::poison::Poisons;
use crate::arch::registers::VECTORS;

/// No more results of one unit can be in flight than its counter holds.
const MOST_RESULTS: u64 = 16;
/// The units whose operations complete in order among themselves, but not against each other.
pub const UNITS: usize = 4;

#[derive(Clone, Default)]
pub struct Modes {
    /// VSKIP: vector, memory and LDS instructions do not issue.
    pub skips_vectors: bool,
    pub software_order: Option<Box<SoftwareOrder>>,
    /// While a register holds a value that nothing wrote, each instruction is looked at.
    pub poisons: Option<Box<Poisons>>,
}

impl Modes {
    #[inline]
    pub fn are_usual(&self) -> bool {
        !self.skips_vectors && self.software_order.is_none() && self.poisons.is_none()
    }
}

/// An operation that uses a register.
#[derive(Clone, Copy, Default)]
pub struct User {
    pub instruction: Pc,
    unit: usize,
    /// Its number among those of its unit, from 1.
    number: u64,
    /// For a memory instruction, its counter and its number there. Its completion ends the use too.
    completion: (Counter, u64),
}

/// The operations of one kind, by unit.
#[derive(Clone, Default)]
struct Progress {
    issued: [u64; UNITS],
    done: [u64; UNITS],
}

impl Progress {
    fn issue(&mut self, unit: usize, instruction: Pc) -> User {
        self.issued[unit] += 1;
        User { instruction, unit, number: self.issued[unit], ..User::default() }
    }

    fn wait(&mut self, most: u64) {
        for (done, issued) in self.done.iter_mut().zip(self.issued) {
            *done = issued.saturating_sub(most).max(*done);
        }
    }

    /// The weakest count that ends this use, unless it is over.
    fn count_for(&self, user: User) -> Option<u64> {
        (user.number > self.done[user.unit]).then(|| self.issued[user.unit] - user.number)
    }
}

#[derive(Clone)]
pub struct SoftwareOrder {
    results: Progress,
    sources: Progress,
    /// For each vector register, the last vector instruction to write it.
    writers: Vec<User>,
    /// And the last memory instruction of each unit to read it.
    readers: Vec<[User; UNITS]>,
}

impl Default for SoftwareOrder {
    fn default() -> Self {
        let (results, sources) = Default::default();
        Self {
            results,
            sources,
            writers: vec![User::default(); VECTORS],
            readers: vec![Default::default(); VECTORS],
        }
    }
}

impl SoftwareOrder {
    pub fn wait(&mut self, results: Option<u32>, sources: Option<u32>) {
        results.into_iter().for_each(|most| self.results.wait(most.into()));
        sources.into_iter().for_each(|most| self.sources.wait(most.into()));
    }

    pub fn note_writes(&mut self, unit: usize, pc: Pc, slots: impl Iterator<Item = usize>) {
        let user = self.results.issue(unit, pc);
        slots.for_each(|slot| self.writers[slot] = user);
        self.results.wait(MOST_RESULTS);
    }

    pub fn note_reads(
        &mut self,
        unit: usize,
        pc: Pc,
        completion: (Counter, u64),
        slots: impl Iterator<Item = usize>,
    ) {
        let user = User { completion, ..self.sources.issue(unit, pc) };
        slots.for_each(|slot| self.readers[slot][unit] = user);
    }

    /// The write of `slot` that may be in flight, and the `va_vdst` that ends it. It is forgotten.
    pub fn take_writer(&mut self, slot: usize) -> Option<(Pc, u64)> {
        let count = self.results.count_for(self.writers[slot])?;
        Some((std::mem::take(&mut self.writers[slot]).instruction, count))
    }

    /// Likewise a read, with its `vm_vsrc`.
    pub fn take_reader(&mut self, slot: usize, counters: &Counters) -> Option<(Pc, u64)> {
        self.readers[slot].iter_mut().find_map(|user| {
            let (counter, number) = user.completion;
            let count = self
                .sources
                .count_for(*user)
                .filter(|_| counters[counter].is_outstanding(number))?;
            Some((std::mem::take(user).instruction, count))
        })
    }
}
