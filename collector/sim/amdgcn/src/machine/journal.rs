//! A record of when each wave issued, waited and synchronised, and the margins that it shows.
//!
//! A trace counts accesses, and a wait counts operations. So the count to wait for takes another
//! run, which is made only for a kernel with findings.

use trace_device::flow::Pc;
use trace_device::timing::{Exposure, Margin};

use crate::isa::Op;
use crate::program::Program;
use crate::state::counters::Counter;
use crate::state::tracer::{AccessMode, Hazard};
use crate::state::wave::Wave;

/// A longer run is given up, since loops have shown their steady state by then.
const MOST_ENTRIES: usize = 1 << 20;

/// One execution of an instruction.
#[derive(Clone, Copy)]
struct Entry {
    pc: Pc,
    cycle: u64,
    /// The wave's synchronisations before it.
    epoch: u32,
    /// For each counter, its operations so far, and those of them that are proved complete.
    issued: [u32; Counter::ALL.len()],
    retired: [u32; Counter::ALL.len()],
}

#[derive(Default)]
struct WaveJournal {
    entries: Vec<Entry>,
    /// For each counter, each operation's entry and the cycle at which it is done.
    operations: [Vec<(usize, u64)>; Counter::ALL.len()],
    hazards: Vec<(usize, Hazard)>,
    epoch: u32,
}

#[derive(Default)]
pub struct Journal {
    waves: Vec<WaveJournal>,
    entries: usize,
}

/// One operation that is in flight at one deadline.
#[derive(Clone, Copy)]
struct Case<'j> {
    wave: &'j WaveJournal,
    counter: Counter,
    /// Its number on the counter, from 1.
    number: u32,
    /// An index into the wave's entries.
    deadline: usize,
}

/// The counter on which an instruction's access to LDS completes, and what that access does.
fn lds_access(op: &Op) -> Option<(Counter, AccessMode)> {
    let copying = |is_store| if is_store { AccessMode::Read } else { AccessMode::Write };
    match op {
        Op::Memory(op) if op.touches_lds() => Some((op.counter, copying(op.writes()))),
        Op::Tensor(op) => Some((Counter::Tensor, copying(op.is_store))),
        _ => Some((Counter::Lds, op.transfer()?.mode())),
    }
}

impl Journal {
    pub fn is_full(&self) -> bool {
        self.entries >= MOST_ENTRIES
    }

    /// Notes what `step` does to `wave`.
    pub fn watch<T>(
        &mut self,
        program: &Program,
        wave: &mut Wave,
        step: impl FnOnce(&mut Wave) -> (T, Vec<Hazard>),
    ) -> T {
        let counters = Counter::of(&program.target);
        let count = |of: &dyn Fn(Counter) -> u64| {
            std::array::from_fn(|index| counters.get(index).map_or(0, |&it| of(it) as u32))
        };
        self.waves.resize_with(self.waves.len().max(wave.agent.index() + 1), Default::default);
        let own = &mut self.waves[wave.agent.index()];
        let entry = Entry {
            pc: wave.pc,
            cycle: wave.clock.now(),
            epoch: own.epoch,
            issued: count(&|it| wave.counters[it].issued()),
            retired: count(&|it| wave.counters[it].issued() - wave.counters[it].outstanding()),
        };
        let (result, hazards) = step(wave);
        let index = own.entries.len();
        let op = program.instructions.get(entry.pc).map(|it| &it.op);
        let synchronises =
            matches!(op, Some(Op::Barrier(_) | Op::NamedBarrier(_) | Op::LdsBarrier(_)));
        let mut matters = synchronises || matches!(op, Some(Op::Wait(_))) || !hazards.is_empty();
        for &counter in counters {
            let operations = &mut own.operations[counter as usize];
            let issued = wave.counters[counter].issued();
            if issued > operations.len() as u64 {
                operations.push((index, wave.counters[counter].operation(issued).done_cycle));
                matters = true;
            }
        }
        own.hazards.extend(hazards.into_iter().map(|hazard| (index, hazard)));
        own.entries.extend(matters.then_some(entry));
        own.epoch += u32::from(synchronises);
        self.entries += usize::from(matters);
        result
    }

    pub fn margin(&self, program: &Program, exposure: &Exposure) -> Option<Margin> {
        let is_race = !exposure.accesses.is_empty();
        let all = if is_race { self.races(program, exposure)? } else { self.hazards() };
        let is_asked = |case: &&Case| {
            let operation = case.wave.entries[case.operation().0].pc as u32;
            case.wave.entries[case.deadline].pc as u32 == exposure.deadline
                && (is_race || operation == exposure.operation)
        };
        let asked = Vec::from_iter(all.iter().filter(is_asked));
        let counter = asked.first()?.counter;
        // A wait serves only if it lies before the deadline each time.
        let wait_of =
            |case: &Case| case.last_wait(program).map(|index| case.wave.entries[index].pc);
        let wait =
            wait_of(asked[0]).filter(|&wait| asked.iter().all(|it| wait_of(it) == Some(wait)));
        let count = match wait {
            Some(_) => {
                let served = all.iter().filter(|it| it.counter == counter && wait_of(it) == wait);
                served.filter_map(|it| Some(it.count_at(it.last_wait(program)?))).min()?
            }
            None => asked.iter().map(|it| it.count_at(it.deadline)).min()?,
        };
        let slack = |case: &&Case| {
            let conflict = if is_race {
                self.conflict(program, exposure, case)?
            } else {
                case.wave.entries[case.deadline].cycle
            };
            Some(conflict as i64 - case.operation().1 as i64)
        };
        let target = &program.target;
        let is_unordered =
            counter == Counter::Scalar || target.generation == 9 && program.has_flat_accesses;
        Some(Margin {
            slack: asked.iter().filter_map(slack).min(),
            wait: wait.map(|pc| program.listing.site(pc)),
            instruction: counter.wait_for(if is_unordered { 0 } else { count.into() }, target),
        })
    }

    fn hazards(&self) -> Vec<Case<'_>> {
        let mut cases = Vec::new();
        for wave in &self.waves {
            for &(deadline, Hazard { counter, number }) in &wave.hazards {
                cases.push(Case { wave, counter, number: number as u32, deadline });
            }
        }
        cases
    }

    /// At each execution of the deadline, the newest operation of the race that is old enough and
    /// still in flight.
    fn races(&self, program: &Program, exposure: &Exposure) -> Option<Vec<Case<'_>>> {
        let access = |pc: Pc| lds_access(&program.instructions.get(pc)?.op);
        let own @ (counter, _) = access(exposure.operation as Pc)?;
        let mut cases = Vec::new();
        for wave in &self.waves {
            for (deadline, entry) in
                wave.entries.iter().enumerate().filter(|it| it.1.pc as u32 == exposure.deadline)
            {
                let is_exposed = |&number: &u32| {
                    let issue =
                        wave.entries[wave.operations[counter as usize][number as usize - 1].0];
                    access(issue.pc) == Some(own)
                        && exposure.accesses.contains(&(issue.pc as u32))
                        && issue.epoch + exposure.distance <= entry.epoch
                };
                let mut in_flight =
                    entry.retired[counter as usize] + 1..=entry.issued[counter as usize];
                cases.extend(in_flight.rfind(is_exposed).map(|number| Case {
                    wave,
                    counter,
                    number,
                    deadline,
                }));
            }
        }
        Some(cases)
    }

    /// The first cycle after the deadline at which some wave's other access of the race takes
    /// effect.
    fn conflict(&self, program: &Program, exposure: &Exposure, case: &Case) -> Option<u64> {
        let deadline = case.wave.entries[case.deadline];
        let own = lds_access(&program.instructions[exposure.operation as Pc].op);
        let effect = |entry: &Entry| {
            let access = lds_access(&program.instructions[entry.pc].op)
                .filter(|_| exposure.accesses.contains(&(entry.pc as u32)))?;
            // A copy touches LDS only when its data comes.
            let delay = if access.0 == Counter::Lds {
                0
            } else {
                access.0.latency() - Counter::Lds.latency()
            };
            (Some(access) != own)
                .then_some(entry.cycle + if access.1 == AccessMode::Write { delay } else { 0 })
        };
        if exposure.accesses.contains(&exposure.deadline) {
            return effect(&deadline);
        }
        let first = |wave: &WaveJournal| {
            let later =
                &wave.entries[wave.entries.partition_point(|it| it.epoch <= deadline.epoch)..];
            later.iter().take_while(|it| it.epoch <= deadline.epoch + 2).find_map(effect)
        };
        self.waves.iter().filter_map(first).min()
    }
}

impl Case<'_> {
    /// The operation's entry, and the cycle at which it is done.
    fn operation(&self) -> (usize, u64) {
        self.wave.operations[self.counter as usize][self.number as usize - 1]
    }

    /// The last wait for its counter between the operation and the deadline.
    fn last_wait(&self, program: &Program) -> Option<usize> {
        let waits = |&index: &usize| {
            let op = &program.instructions[self.wave.entries[index].pc].op;
            let Op::Wait(wait) = op else { return false };
            let capacity = self.counter.capacity(&program.target);
            wait.count(self.counter).is_some_and(|count| u64::from(count) < capacity)
        };
        (self.operation().0..self.deadline).rfind(waits)
    }

    /// The weakest count that proves it complete at an entry.
    fn count_at(&self, entry: usize) -> u32 {
        self.wave.entries[entry].issued[self.counter as usize] - self.number
    }
}
