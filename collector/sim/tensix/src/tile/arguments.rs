//! The runtime arguments that the compute kernels of a recording have loaded.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::memory::Ram;

/// A word of L1 that a program was given.
#[derive(Clone, Copy, Debug)]
pub struct Argument {
    /// The tile's launch, from 1. A launch file has only launch 0.
    pub launch: u32,
    pub address: u32,
    pub value: u32,
}

/// What the same argument has in common on all tiles and in all launches: a digest of the compute
/// kernels, and an offset.
pub type ArgumentId = (u64, u32);

#[derive(Debug, Default)]
pub struct Arguments {
    /// How many launches have begun.
    pub launches: u32,
    /// Where those of the present launch lie.
    words: Range<u32>,
    kernels: u64,
    /// The first load of each.
    pub loaded: BTreeMap<ArgumentId, Argument>,
}

impl Arguments {
    pub fn begin_launch(&mut self, words: Range<u32>, kernels: u64) {
        self.launches += 1;
        self.words = words;
        self.kernels = kernels;
    }

    pub fn note_load(&mut self, l1: &Ram, address: u32) {
        let address = address & !3;
        if self.words.contains(&address) {
            let value = l1.load(address, 4).bits;
            let id = (self.kernels, address - self.words.start);
            self.loaded.entry(id).or_insert(Argument { launch: self.launches, address, value });
        }
    }
}
