//! A thread's front end: the expanders, and the FIFO of instructions ahead of its wait gate.
//!
//! A push is expanded at once, and counts as one entry of the FIFO until all of it has run.
//!
//! Invariant: the FIFO holds at most [`FIFO_DEPTH`] pushes, and none exactly if it is empty.

use std::collections::VecDeque;

use super::expanders::Expanders;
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
    /// It is the last that its push expanded to.
    ends_push: bool,
}

#[derive(Debug, Default)]
pub struct Frontend {
    expanders: Expanders,
    fifo: VecDeque<QueuedInstruction>,
    queued_pushes: usize,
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

    pub fn set_mop_config(&mut self, index: usize, value: u32) {
        self.expanders.mop_config[index] = value;
    }

    /// Queues what `word` expands to, and returns the first of it.
    pub fn push(
        &mut self,
        arch: &Arch,
        word: u32,
        location: Location,
        cycle: u64,
    ) -> Option<&mut QueuedInstruction> {
        debug_assert!(!self.is_full());
        let first = self.fifo.len();
        self.expanders.expand(arch, word, &mut |word| {
            let queued =
                QueuedInstruction { word, location, cycle, has_edge: false, ends_push: false };
            self.fifo.push_back(queued);
        });
        self.fifo.range_mut(first..).next_back()?.ends_push = true;
        self.queued_pushes += 1;
        self.fifo.get_mut(first)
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
