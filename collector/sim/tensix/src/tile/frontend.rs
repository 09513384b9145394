//! A thread's front end: the expanders, and the FIFO of instructions ahead of its wait gate.
//!
//! A push is expanded at once, and counts as one entry of the FIFO until all of it has run.
//!
//! Invariant: the FIFO holds at most [`FIFO_DEPTH`] pushes, and none exactly if it is empty.

use std::collections::VecDeque;
use std::collections::vec_deque::IterMut;

use super::expanders::{Expanders, is_nop};
use crate::arch::Arch;
use crate::trace::Location;

const FIFO_DEPTH: usize = 32;

#[derive(Clone, Copy, Debug)]
pub struct QueuedInstruction {
    pub word: u32,
    /// Where the core pushed it.
    pub location: Location,
    /// The core's cycle at the push.
    pub cycle: u64,
    /// The trace has an edge from the core to it, which the thread has yet to receive.
    pub has_edge: bool,
    /// It is a STALLWAIT that has an edge from its core's stores.
    pub awaits_stores: bool,
    /// A NOP came directly before it. NOPs themselves are not queued.
    pub follows_nop: bool,
    /// It is the last that its push expanded to.
    ends_push: bool,
}

#[derive(Debug, Default)]
pub struct Frontend {
    expanders: Expanders,
    fifo: VecDeque<QueuedInstruction>,
    queued_pushes: usize,
    ends_with_nop: bool,
    /// How many instructions have left the FIFO.
    retired: u64,
}

impl Frontend {
    pub fn is_empty(&self) -> bool {
        self.fifo.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.queued_pushes == FIFO_DEPTH
    }

    /// How many instructions have ever entered the FIFO.
    pub fn pushed_count(&self) -> u64 {
        self.retired + self.fifo.len() as u64
    }

    pub fn retired_count(&self) -> u64 {
        self.retired
    }

    /// Says whether that changed the word.
    pub fn set_mop_config(&mut self, index: usize, value: u32) -> bool {
        std::mem::replace(&mut self.expanders.mop_config[index], value) != value
    }

    /// Queues what `word` expands to, and returns that.
    pub fn push(
        &mut self,
        arch: &Arch,
        word: u32,
        location: Location,
        cycle: u64,
    ) -> IterMut<'_, QueuedInstruction> {
        debug_assert!(!self.is_full());
        let first = self.fifo.len();
        self.expanders.expand(arch, word, &mut |word| {
            let follows_nop = std::mem::replace(&mut self.ends_with_nop, is_nop(word));
            self.fifo.extend((!is_nop(word)).then_some(QueuedInstruction {
                word,
                location,
                cycle,
                has_edge: false,
                awaits_stores: false,
                follows_nop,
                ends_push: false,
            }));
        });
        if let Some(last) = self.fifo.range_mut(first..).next_back() {
            last.ends_push = true;
            self.queued_pushes += 1;
        }
        self.fifo.range_mut(first..)
    }

    pub fn next(&self) -> Option<&QueuedInstruction> {
        self.fifo.front()
    }

    pub fn next_mut(&mut self) -> Option<&mut QueuedInstruction> {
        self.fifo.front_mut()
    }

    /// Removes the instruction that has just run.
    pub fn retire(&mut self) {
        self.retired += 1;
        if self.fifo.pop_front().is_some_and(|instruction| instruction.ends_push) {
            self.queued_pushes -= 1;
        }
        debug_assert_eq!(self.queued_pushes == 0, self.is_empty());
    }
}
