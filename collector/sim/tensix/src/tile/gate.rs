//! A Tensix thread: the queue that its core fills, and the wait gate at the end of it.
//!
//! A wait is latched, and the thread goes on until an instruction of a blocked class reaches the
//! gate. The wait is recorded there, because only that instruction and later ones are ordered by
//! it.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use trace_formats::{Op, Until};

use super::dest::DestCounters;
use super::frontend::Frontend;
use super::units::{self, Work, opcode};
use super::{Attempt, Role, Stop, Tile, Turn};
use crate::arch::{CoreId, bit, bits};
use crate::memory::Word;
use crate::trace::{Actor, Key, Path, Place, Serial};

/// The pushes that a thread's queue holds.
const QUEUE_DEPTH: usize = 32;
const BLOCKS_SYNC: u32 = 1 << 1;
const BLOCKS_FPU: u32 = 1 << 6;
const UNITS: [Path; 4] = [Path::Unpacker(0), Path::Unpacker(1), Path::Packer, Path::Math];

#[derive(Clone, Copy, Debug)]
struct Instruction {
    word: u32,
    place: Place,
    /// The core's cycle at the push.
    cycle: u64,
    /// The core sent its clock with it.
    has_message: bool,
    /// It is the last that its push expanded to.
    ends_push: bool,
}

#[derive(Clone, Copy, Debug)]
struct Latch {
    who: Actor,
    blocks: u32,
    awaited: Awaited,
    /// Its condition has held at some time.
    cleared: bool,
}

#[derive(Clone, Copy, Debug)]
enum Awaited {
    /// `moved` has the semaphores that the thread itself has changed since.
    Semaphores { mask: u32, data: bool, room: bool, moved: u32 },
    /// The work on the units up to `serial`, and on the FPU and SFPU up to `math`.
    Units { conditions: u32, serial: Serial, math: Serial },
}

pub struct Thread {
    pub(super) frontend: Frontend,
    queue: VecDeque<Instruction>,
    pushes_queued: usize,
    /// How many instructions have been queued, and how many have passed the gate.
    pub(super) pushed: u64,
    pub(super) passed: u64,
    latch: Option<Latch>,
    pub(super) registers: [Word; 64],
    pub(super) config: [u16; 256],
    pub(super) dest: DestCounters,
    /// For each unpacker, the context of an unpack that names none.
    pub(super) next_context: [usize; 2],
    pub(super) last_work: FxHashMap<Path, Work>,
    /// The newest work on the FPU, and on the SFPU.
    pub(super) last_math: [Serial; 2],
    /// Every word that has passed the gate, if someone has asked for them.
    pub log: Option<Vec<u32>>,
}

impl Default for Thread {
    fn default() -> Self {
        let (
            frontend,
            queue,
            pushes_queued,
            pushed,
            passed,
            latch,
            dest,
            last_work,
            last_math,
            log,
        ) = Default::default();
        let registers = [Word::new(0); 64];
        let config = [0; 256];
        Self {
            frontend,
            queue,
            pushes_queued,
            pushed,
            passed,
            latch,
            registers,
            config,
            dest,
            next_context: [0; 2],
            last_work,
            last_math,
            log,
        }
    }
}

impl Thread {
    pub fn is_idle(&self) -> bool {
        self.queue.is_empty()
    }
}

fn selected(mask: u32) -> impl Iterator<Item = usize> {
    (0..8).filter(move |&index| bit(mask, index as u32))
}

impl Tile {
    /// The first part of a latched wait's condition that does not hold.
    fn unmet(&self, awaited: Awaited) -> Option<Stop> {
        match awaited {
            Awaited::Semaphores { mask, data, room, .. } => selected(mask).find_map(|index| {
                let until =
                    semaphore_conditions(data, room).find(|&until| !self.holds(index, until))?;
                let seen = Some(self.semaphores[index].value.into());
                Some(Stop::Wait(Key::Semaphore(index), Some(Op::Wait { until, seen })))
            }),
            Awaited::Units { conditions, .. } => {
                self.src_conditions(conditions).find_map(|need| self.check_src(need).err())
            }
        }
    }

    fn holds(&self, index: usize, until: Until) -> bool {
        let semaphore = self.semaphores[index];
        if until == Until::Room(1) {
            semaphore.value < semaphore.max.unwrap_or(0)
        } else {
            semaphore.value > 0
        }
    }

    /// Clears the latches whose conditions hold. It must follow every change that one may wait for.
    pub(super) fn clear_latches(&mut self) {
        for thread in 0..self.threads.len() {
            if let Some(latch) = self.threads[thread].latch.filter(|latch| !latch.cleared) {
                self.threads[thread].latch =
                    Some(Latch { cleared: self.unmet(latch.awaited).is_none(), ..latch });
            }
        }
    }
}

fn semaphore_conditions(data: bool, room: bool) -> impl Iterator<Item = Until> {
    data.then_some(Until::AtLeast(1)).into_iter().chain(room.then_some(Until::Room(1)))
}

impl Turn<'_, '_> {
    /// Queues an instruction for a TRISC's own thread. One from BRISC runs at once, on BRISC's
    /// clock.
    pub(super) fn push(&mut self, id: CoreId, named_thread: usize, word: u32) -> Attempt {
        let who = self.core_actor(id);
        let Some(thread) = id.thread() else {
            if word >> 24 == opcode::NOP {
                return Ok(());
            }
            let stuck =
                || Stop::Lost(format!("{} pushes {word:#010x}, which has to wait", id.name()));
            let attempt = self.pass(who.doing(units::name(word)), named_thread, word);
            return attempt
                .map_err(|stop| if matches!(stop, Stop::Lost(_)) { stop } else { stuck() });
        };
        let place = self.place(id);
        let cycle = self.trace.cycle(who.agent);
        let Thread { frontend, queue, pushes_queued, pushed, .. } = &mut self.tile.threads[thread];
        if *pushes_queued == QUEUE_DEPTH {
            return Err(Stop::Wait(Key::Idle(thread), None));
        }
        let first = queue.len();
        frontend.expand(self.tile.arch, word, &mut |word| {
            queue.push_back(Instruction {
                word,
                place,
                cycle,
                has_message: false,
                ends_push: false,
            });
        });
        let Some(last) = queue.len().checked_sub(1).filter(|&last| last >= first) else {
            return Ok(());
        };
        *pushes_queued = *pushes_queued + 1;
        *pushed = *pushed + (queue.len() - first) as u64;
        queue[last].ends_push = true;
        if self.trace.progress(who.agent) != self.tile.cores[id.index()].shared_progress {
            queue[first].has_message = true;
            let object = self.object(Key::Instructions(thread));
            self.trace.signal(who.doing("push"), object, Op::Send, None);
            self.tile.cores[id.index()].shared_progress = self.trace.progress(who.agent);
        }
        Ok(())
    }

    pub(super) fn tensix_sync(&mut self, id: CoreId) -> Attempt {
        let Some(thread) = id.thread() else { return Ok(()) };
        if !self.tile.threads[thread].is_idle() {
            return Err(Stop::Wait(Key::Idle(thread), None));
        }
        let core = self.core_actor(id).doing("tensix_sync");
        let idle = self.object(Key::Idle(thread));
        let who = Actor { agent: self.tile.agent(Role::Thread(thread)), ..core };
        UNITS.into_iter().for_each(|unit| self.trace.drain(who, unit, Serial::MAX));
        self.trace.release(who, idle, None);
        self.trace.acquire(core, idle);
        Ok(())
    }

    /// The thread at the wait that holds it, else at its next instruction, else where its core is.
    pub(super) fn thread_actor(&self, thread: usize) -> Actor {
        let state = &self.tile.threads[thread];
        let agent = self.tile.agent(Role::Thread(thread));
        let Some(next) = state.queue.front() else {
            return Actor {
                agent,
                ..self.core_actor(CoreId::of_thread(thread)).doing("waiting for instructions")
            };
        };
        let holding =
            state.latch.filter(|latch| !latch.cleared && self.holds_back(latch, next.word));
        let next = Actor { agent, place: Some(next.place), what: units::name(next.word) };
        holding.map_or(next, |latch| Actor { agent, ..latch.who })
    }

    pub(super) fn step_thread(&mut self, thread: usize) -> Attempt {
        let agent = self.tile.agent(Role::Thread(thread));
        let Some(next) = self.tile.threads[thread].queue.front_mut() else {
            return Err(Stop::Wait(Key::Instructions(thread), Some(Op::Receive)));
        };
        let word = next.word;
        let who = Actor { agent, place: Some(next.place), what: units::name(next.word) };
        self.trace.reach(agent, next.cycle);
        if std::mem::take(&mut next.has_message) {
            let object = self.object(Key::Instructions(thread));
            self.trace.wait(who, object, Op::Receive);
        }
        self.pass(who, thread, word)?;
        self.trace.spend(agent, 1);
        let state = &mut self.tile.threads[thread];
        state.passed += 1;
        if state.queue.pop_front().is_some_and(|instruction| instruction.ends_push) {
            let was_full = state.pushes_queued == QUEUE_DEPTH;
            state.pushes_queued -= 1;
            if was_full {
                self.trace.reach(
                    self.tile.agent(Role::Core(CoreId::of_thread(thread))),
                    self.trace.cycle(agent),
                );
            }
        }
        Ok(())
    }

    fn holds_back(&self, latch: &Latch, word: u32) -> bool {
        match word >> 24 {
            opcode::STALLWAIT => true,
            // On Wormhole it replaces a wait that does not block the Sync Unit.
            opcode::SEMWAIT => self.tile.arch.is_blackhole || latch.blocks & BLOCKS_SYNC != 0,
            _ => latch.blocks & units::block_bits(word) != 0,
        }
    }

    /// Takes an instruction through the gate and runs it.
    fn pass(&mut self, who: Actor, thread: usize, word: u32) -> Attempt {
        if let Some(latch) =
            self.tile.threads[thread].latch.filter(|latch| self.holds_back(latch, word))
        {
            if let Some(stop) = self.tile.unmet(latch.awaited).filter(|_| !latch.cleared) {
                return Err(stop);
            }
            self.tile.threads[thread].latch = None;
            self.record_wait(Actor { agent: who.agent, ..latch.who }, latch.awaited);
        }
        match word >> 24 {
            opcode::ATGETM => self.lock(who, thread, word & 0xFFFF)?,
            opcode::ATRELM => self.unlock(who, thread, word & 0xFFFF)?,
            opcode::STALLWAIT | opcode::SEMWAIT => self.latch(who, thread, word)?,
            opcode::SEMINIT..=opcode::SEMGET => self.signal_semaphores(who, thread, word),
            _ => {
                let latch = self.tile.threads[thread].latch;
                let passes_wait =
                    matches!(latch, Some(Latch { awaited: Awaited::Semaphores { .. }, .. }));
                self.run_on_unit(
                    if passes_wait { who.doing(units::unblocked_name(word)) } else { who },
                    thread,
                    word,
                )?;
            }
        }
        self.tile.threads[thread].log.iter_mut().for_each(|log| log.push(word));
        Ok(())
    }

    fn signal_semaphores(&mut self, who: Actor, thread: usize, word: u32) {
        let mask = bits(word, 9, 2);
        if let Some(Latch { awaited: Awaited::Semaphores { moved, .. }, .. }) =
            &mut self.tile.threads[thread].latch
        {
            *moved |= mask;
        }
        for index in selected(mask) {
            match word >> 24 {
                opcode::SEMINIT => self.init(who, index, bits(word, 19, 16), bits(word, 23, 20)),
                opcode::SEMPOST => self.post(who, index),
                _ => self.get(who, index),
            }
        }
    }

    fn latch(&mut self, who: Actor, thread: usize, word: u32) -> Attempt {
        let stall = &self.tile.arch.stall;
        let state = &mut self.tile.threads[thread];
        let or = |field: u32, default: u32| if field == 0 { default } else { field };
        let awaited = if word >> 24 == opcode::STALLWAIT {
            let conditions = or(word & stall.all, stall.default);
            let waited = [stall.fpu, stall.sfpu].into_iter().zip(state.last_math);
            let math =
                waited.filter(|&(unit, _)| conditions & unit != 0).map(|(_, serial)| serial).max();
            Awaited::Units { conditions, serial: self.trace.serial, math: math.unwrap_or(0) }
        } else if word & 3 != 0 {
            Awaited::Semaphores {
                mask: bits(word, 9, 2),
                data: bit(word, 0),
                room: bit(word, 1),
                moved: 0,
            }
        } else {
            return Err(Stop::Lost("a SEMWAIT with no condition is undefined".into()));
        };
        state.latch = Some(Latch {
            who,
            blocks: or(bits(word, 23, 15), BLOCKS_FPU),
            awaited,
            cleared: false,
        });
        self.tile.clear_latches();
        Ok(())
    }

    fn record_wait(&mut self, who: Actor, awaited: Awaited) {
        match awaited {
            Awaited::Semaphores { mask, data, room, moved } => {
                for (index, until) in selected(mask)
                    .flat_map(|i| semaphore_conditions(data, room).map(move |u| (i, u)))
                {
                    // The condition may be history by now. The wait then follows what made the
                    // present value.
                    let is_current = !bit(moved, index as u32) && self.tile.holds(index, until);
                    let until = if is_current { until } else { Until::Any };
                    let seen = Some(self.tile.semaphores[index].value.into());
                    let object = self.object(Key::Semaphore(index));
                    self.trace.wait(who, object, Op::Wait { until, seen });
                }
            }
            Awaited::Units { conditions, serial, math } => {
                let masks = [1 << 1, 1 << 2, self.tile.arch.stall.packer];
                for (unit, _) in
                    UNITS.into_iter().zip(masks).filter(|&(_, mask)| conditions & mask != 0)
                {
                    self.trace.drain(who, unit, serial);
                }
                self.trace.drain(who, Path::Math, math);
                self.tile.src_conditions(conditions).for_each(|need| self.follow_src(who, need));
            }
        }
    }
}
