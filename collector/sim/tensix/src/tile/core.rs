//! A RISC-V core on its tile: fetches, and routes loads and stores.

use std::ops::Range;

use rustc_hash::FxHashMap;
use trace_formats::{Op, Until};

use super::address::{IRAM, PRIVATE, PRIVATE_BYTES, Region};
use super::noc::Unproved;
use super::probe::Fate;
use super::{Attempt, Role, Stop, Tile, Turn};
use crate::arch::CoreId;
use crate::input::elf::Elf;
use crate::memory::{Ram, Word};
use crate::riscv::{Cpu, Effect, Load};
use crate::trace::{Actor, Code, Key, Place};

pub struct Core {
    pub cpu: Cpu,
    pub private: Ram,
    code: u32,
    kernel: Range<u32>,
    callers: Option<u32>,
    depth: usize,
    /// For each instruction that has loaded ordinary L1, whether it is a poll.
    pub polls: FxHashMap<u32, bool>,
    pub unproved: Unproved,
    /// Its progress when it last passed its clock to its thread.
    pub shared_progress: u64,
}

impl Default for Core {
    fn default() -> Self {
        let (cpu, code, kernel, callers, depth, polls, unproved, shared_progress) =
            Default::default();
        Self {
            cpu,
            private: Ram::new(PRIVATE_BYTES),
            code,
            kernel,
            callers,
            depth,
            polls,
            unproved,
            shared_progress,
        }
    }
}

impl Tile {
    #[inline]
    pub(super) fn fetch(&self, pc: u32) -> Option<u32> {
        if pc < IRAM { self.l1.fetch(pc) } else { self.iram.fetch(pc - IRAM) }
    }
}

impl Turn<'_, '_> {
    pub(super) fn set_code(&mut self, code: Code) {
        let core = &mut self.tile.cores[code.core.index()];
        core.kernel = code.kernel.clone();
        core.code = self.trace.sites.code(code);
        core.polls.clear();
    }

    /// Loads a program that needs no firmware, and starts it.
    pub fn start_program(&mut self, id: CoreId, elf: &Elf) {
        for segment in &elf.segments {
            let contents = elf.contents(segment);
            if let Some(offset) = segment.address.checked_sub(PRIVATE) {
                self.tile.cores[id.index()].private.write(offset, contents);
            }
            self.tile.l1.write(segment.address, contents);
            self.tile.l1.write(segment.load_address, contents);
        }
        self.set_code(Code { core: id, kernel: Code::BARE, origin: None });
        self.start_core(id, elf.entry);
    }

    pub(super) fn start_core(&mut self, id: CoreId, pc: u32) {
        let core = &mut self.tile.cores[id.index()];
        core.cpu = Cpu::at(pc);
        core.callers = None;
        core.depth = 0;
        self.tile.status[id.index()].stop = None;
    }

    pub(super) fn hold_in_reset(&mut self, id: CoreId) {
        let status = &self.tile.status[id.index()];
        if !matches!(status.stop, Some((_, Stop::Lost(_)))) {
            self.tile.status[id.index()].stop = Some((self.core_actor(id), Stop::Ended));
        }
    }

    pub(super) fn place(&self, id: CoreId) -> Place {
        let Core { cpu: Cpu { pc, .. }, code, kernel, callers, .. } = &self.tile.cores[id.index()];
        Place { code: *code, callers: *callers, pc: *pc, in_kernel: kernel.contains(pc) }
    }

    pub(super) fn core_actor(&self, id: CoreId) -> Actor {
        Actor {
            agent: self.tile.agent(Role::Core(id)),
            place: Some(self.place(id)),
            what: "instruction",
        }
    }

    #[inline]
    pub(super) fn step_core(&mut self, id: CoreId) -> Attempt {
        let pc = self.tile.cores[id.index()].cpu.pc;
        let Some(word) = self.tile.fetch(pc) else {
            return Err(Stop::Lost(format!("the core jumps to {pc:#x}, where there is no code")));
        };
        match self.tile.cores[id.index()].cpu.execute(word) {
            Effect::Nothing => {}
            effect => self.finish(id, effect, pc, word)?,
        }
        self.trace.spend(self.tile.agent(Role::Core(id)), 1);
        Ok(())
    }

    fn finish(&mut self, id: CoreId, effect: Effect, pc: u32, word: u32) -> Attempt {
        match effect {
            Effect::Nothing => {}
            Effect::Call => {
                let place = Place { pc, ..self.place(id) };
                let core = &mut self.tile.cores[id.index()];
                core.callers = self.trace.sites.call(place, core.depth);
                core.depth += 1;
            }
            Effect::Return => {
                let core = &mut self.tile.cores[id.index()];
                core.depth = core.depth.saturating_sub(1);
                core.callers = self.trace.sites.leave(core.callers, core.depth);
            }
            Effect::Load(load) => {
                let value = self.load(id, load)?;
                self.tile.cores[id.index()].cpu.finish_load(load, value);
            }
            Effect::Atomic { load, operand, operation } => {
                let old = self.atomic(id, load.address, |old| old.combine(operand, operation))?;
                self.tile.cores[id.index()].cpu.finish_load(load, old);
            }
            Effect::Store { address, bytes, value } => {
                self.store(id, address, bytes, value)?;
                self.tile.cores[id.index()].cpu.advance();
            }
            Effect::Push(instruction) if word != 0 => {
                self.push(id, 0, instruction)?;
                self.tile.cores[id.index()].cpu.advance();
            }
            Effect::Push(_) => {
                return Err(Stop::Lost(format!("the core runs into empty memory at {pc:#x}")));
            }
            Effect::Break if self.tile.launch.is_none() => return Err(Stop::Ended),
            Effect::Break => {
                return Err(Stop::Lost(
                    "the core stops at `ebreak`, as a failed assertion does".into(),
                ));
            }
            Effect::Spin => return Err(Stop::Spin),
            Effect::Depends(what) => return Err(Stop::depends(what)),
            Effect::NotModelled => {
                return Err(Stop::Lost(format!(
                    "the RISC-V instruction {word:#010x} at {pc:#x} is not modelled"
                )));
            }
        }
        Ok(())
    }

    fn load(&mut self, id: CoreId, load: Load) -> Attempt<Word> {
        let region = Region::of(load.address, self.tile.arch);
        let who = self.core_actor(id);
        match region {
            Region::Private(offset) => {
                Ok(self.tile.cores[id.index()].private.load(offset, load.bytes))
            }
            Region::L1 => self.load_l1(id, load),
            Region::ClockLow => Ok(Word::new(self.trace.cycle(who.agent) as u32)),
            Region::ClockHigh => Ok(Word::new((self.trace.cycle(who.agent) >> 32) as u32)),
            Region::TensixSync => self.tensix_sync(id).map(|()| Word::new(0)),
            Region::Mailbox(from) => self.receive(id, from),
            Region::NotModelled(what) => Err(direct_access(what)),
            _ => {
                let value = self.tile.peek(id, load).unwrap_or(Word::UNKNOWN);
                if self.ends_poll(id, load, value)? {
                    match region {
                        Region::Semaphore(index) => self.read_semaphore(id, index, load),
                        Region::Counter(number, side) => self.read_counter(id, number, side, load),
                        Region::Noc { noc, offset } => self.read_noc_counter(id, noc, offset),
                        _ => {}
                    }
                }
                Ok(value)
            }
        }
    }

    /// Whether the core gets past a load of `value`. False for a failed poll, which leaves no
    /// event.
    pub(super) fn ends_poll(&mut self, id: CoreId, load: Load, value: Word) -> Attempt<bool> {
        let (fate, watched) = self.tile.probe(id, load, value);
        let patience = &mut self.tile.status[id.index()].patience;
        match (fate, *patience) {
            (Fate::Leaves, _) => *patience = None,
            (Fate::Loops, _) => {}
            (Fate::Counts, Some(left @ 1..)) => *patience = Some(left - 1),
            _ => return Err(Stop::Poll { load, watched, counts: fate == Fate::Counts }),
        }
        Ok(fate == Fate::Leaves)
    }

    fn store(&mut self, id: CoreId, address: u32, bytes: u32, value: Word) -> Attempt {
        let who = self.core_actor(id).doing("store");
        let known = |what| value.get().ok_or_else(|| Stop::depends(what));
        match (Region::of(address, self.tile.arch), id.thread()) {
            (Region::Private(offset), _) => {
                self.tile.cores[id.index()].private.store(offset, bytes, value)
            }
            (Region::L1, _) => {
                self.store_l1(who, address, bytes, |l1| l1.store(address, bytes, value), None)
            }
            (Region::Push(thread), _) => self.push(id, thread, known("a Tensix instruction")?)?,
            (Region::MopConfig(index), Some(thread)) => {
                self.tile.threads[thread].frontend.mop_config[index] =
                    known("a Tensix instruction")?;
            }
            (Region::Semaphore(index), Some(_)) => match known("a semaphore operation")? & 1 {
                0 => self.post(who.doing("semaphore_post"), index),
                _ => self.get(who.doing("semaphore_get"), index),
            },
            (Region::Mailbox(to), _) => self.send(id, to, value)?,
            (Region::Gpr(index), thread) => {
                self.tile.threads[thread.unwrap_or(index / 64)].registers[index % 64] = value;
            }
            (Region::Noc { noc, offset }, _) => self.write_noc(id, noc, offset, value)?,
            (Region::NotModelled(what), _) => return Err(direct_access(what)),
            _ => self.write_register(who, address, value)?,
        }
        Ok(())
    }

    /// Records the poll in which a core is stuck, or says why it is not a wait that the model
    /// knows.
    pub fn record_stuck_poll(&mut self, id: CoreId, load: Load) {
        let who = self.core_actor(id);
        let value = self.tile.peek(id, load).unwrap_or(Word::UNKNOWN).bits;
        let wait = |until: Until| Some(Op::Wait { until, seen: Some(value.into()) });
        let (what, key, op) = match Region::of(load.address, self.tile.arch) {
            Region::Semaphore(index) => (
                "semaphore poll",
                Key::Semaphore(index),
                wait(self.tile.semaphore_condition(id, index, load)),
            ),
            Region::Counter(number, side) => {
                let until = self.tile.missing_pages(id, number, side, load);
                (side.wait_name(), self.tile.buffer_key(number), wait(until))
            }
            Region::MailboxTest(from) => {
                ("mailbox poll", Key::Mailbox { from, to: id }, Some(Op::Receive))
            }
            Region::Noc { noc, offset } => {
                let until = self.tile.word_condition(id, load, value);
                ("NoC barrier", Key::NocCounter { noc, offset }, wait(until))
            }
            _ => return self.record_stuck_l1_poll(id, load),
        };
        let object = self.object(key);
        self.trace.stuck(who.doing(what), object, op);
    }
}

fn direct_access(what: &str) -> Stop {
    Stop::Lost(format!("a core's direct access to {what} is not modelled"))
}
