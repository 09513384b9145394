//! Semaphores, mutexes and mailboxes.

use trace_formats::{Op, Until};

use super::{Attempt, Stop, Tile, Turn, condition};
use crate::arch::{CoreId, bit};
use crate::memory::Word;
use crate::riscv::Load;
use crate::trace::{Actor, Key};

/// Where posts saturate.
pub const CEILING: u32 = 15;
/// The words that one writer's mailboxes hold together.
pub const MAILBOX_WORDS: usize = 4;

#[derive(Clone, Copy, Debug, Default)]
pub struct Semaphore {
    pub value: u32,
    /// Until it is set, a wait for room never ends.
    pub max: Option<u32>,
}

impl Tile {
    pub(super) fn semaphore_condition(&self, core: CoreId, index: usize, load: Load) -> Until {
        condition::find(self.semaphores[index].value, CEILING, 0..=CEILING, |value| {
            self.passes(core, load, value)
        })
    }
}

impl Turn<'_, '_> {
    fn change_semaphore(
        &mut self,
        who: Actor,
        index: usize,
        op: Op,
        change: impl FnOnce(&mut Semaphore),
    ) {
        let object = self.object(Key::Semaphore(index));
        change(&mut self.tile.semaphores[index]);
        self.trace.signal(who, object, op, None);
    }

    pub(super) fn init(&mut self, who: Actor, index: usize, value: u32, max: u32) {
        let op = Op::Init { value, depth: max };
        self.change_semaphore(who, index, op, |semaphore| {
            *semaphore = Semaphore { value, max: Some(max) }
        });
        self.tile.clear_latches();
    }

    pub(super) fn post(&mut self, who: Actor, index: usize) {
        self.change_semaphore(who, index, Op::Post { count: 1 }, |s| {
            s.value = CEILING.min(s.value + 1)
        });
        self.tile.clear_latches();
    }

    pub(super) fn get(&mut self, who: Actor, index: usize) {
        self.change_semaphore(who, index, Op::Get { count: 1 }, |s| {
            s.value = s.value.saturating_sub(1)
        });
        self.tile.clear_latches();
    }

    pub(super) fn read_semaphore(&mut self, id: CoreId, index: usize, load: Load) {
        let until = self.tile.semaphore_condition(id, index, load);
        let seen = self.tile.semaphores[index].value;
        let who = self.core_actor(id).doing("semaphore poll");
        let object = self.object(Key::Semaphore(index));
        self.trace.wait(who, object, Op::Wait { until, seen: Some(seen.into()) });
    }

    fn mutex(&self, index: u32) -> Attempt<usize> {
        let exists = index < 8 && bit(self.tile.arch.mutexes, index);
        if exists { Ok(index as usize) } else { Err(Stop::Wait(Key::MissingMutex(index), None)) }
    }

    pub(super) fn lock(&mut self, who: Actor, thread: usize, index: u32) -> Attempt {
        let mutex = self.mutex(index)?;
        if *self.tile.mutexes[mutex].get_or_insert(thread) != thread {
            return Err(Stop::Wait(Key::Mutex(index), Some(Op::Lock)));
        }
        let object = self.object(Key::Mutex(index));
        self.trace.wait(who, object, Op::Lock);
        Ok(())
    }

    pub(super) fn unlock(&mut self, who: Actor, thread: usize, index: u32) -> Attempt {
        let mutex = self.mutex(index)?;
        self.tile.mutexes[mutex].take_if(|holder| *holder == thread);
        let object = self.object(Key::Mutex(index));
        self.trace.signal(who, object, Op::Unlock, None);
        Ok(())
    }

    pub(super) fn send(&mut self, from: CoreId, to: CoreId, value: Word) -> Attempt {
        let messages = &mut self.tile.mailboxes[from.index()];
        if messages.len() == MAILBOX_WORDS {
            return Err(Stop::Wait(Key::Mailbox { from, to }, Some(Op::Send)));
        }
        messages.push_back((to, value));
        let object = self.object(Key::Mailbox { from, to });
        self.trace.signal(self.core_actor(from).doing("mailbox_write"), object, Op::Send, None);
        Ok(())
    }

    pub(super) fn receive(&mut self, to: CoreId, from: CoreId) -> Attempt<Word> {
        let key = Key::Mailbox { from, to };
        let messages = &mut self.tile.mailboxes[from.index()];
        let oldest = messages
            .iter()
            .position(|&(reader, _)| reader == to)
            .and_then(|at| messages.remove(at));
        let (_, value) = oldest.ok_or(Stop::Wait(key, Some(Op::Receive)))?;
        let object = self.object(key);
        self.trace.wait(self.core_actor(to).doing("mailbox_read"), object, Op::Receive);
        Ok(value)
    }
}
