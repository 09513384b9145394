//! The backend configuration: two states that the threads share, and each thread's own words.

use super::config_fields::Bits;
use crate::arch::Arch;
use crate::memory::Word;

pub struct ThreadConfig([u16; 256]);

impl Default for ThreadConfig {
    fn default() -> Self {
        Self([0; 256])
    }
}

impl ThreadConfig {
    pub fn read(&self, index: usize) -> u32 {
        self.0[index].into()
    }

    pub fn write(&mut self, index: usize, value: u16) {
        self.0[index] = value;
    }

    /// Which of the two shared states the thread uses.
    pub fn state_id(&self) -> usize {
        usize::from(self.0[0] & 1)
    }
}

/// What a write has done to one word.
#[derive(Clone, Copy, Debug)]
pub struct Written {
    pub position: usize,
    /// The bits that may now differ.
    pub changed: u32,
    /// Those that it has given the values they had.
    pub kept: u32,
}

pub struct Config {
    pub arch: &'static Arch,
    words: Vec<Word>,
}

impl Config {
    pub fn new(arch: &'static Arch) -> Self {
        Self { arch, words: vec![Word::new(0); 2 * arch.config.state_words] }
    }

    /// Where a word is kept, whose `index` counts on from state 0 into state 1.
    fn position(&self, index: usize) -> usize {
        let layout = &self.arch.config;
        let within_state = index % layout.state_words;
        let is_global = within_state >= layout.pack_dest_offset;
        if is_global { within_state } else { index % (2 * layout.state_words) }
    }

    /// Where a word of the state that a thread uses is kept.
    pub fn position_for(&self, thread: &ThreadConfig, index: usize) -> usize {
        let state_words = self.arch.config.state_words;
        self.position(thread.state_id() * state_words + index % state_words)
    }

    /// A word as a core addresses it.
    pub fn read_mapped(&self, index: usize) -> Word {
        self.words[self.position(index)]
    }

    pub fn write_mapped(&mut self, index: usize, value: Word) -> Written {
        self.write_at(self.position(index), u32::MAX, value)
    }

    /// A word of the state that a thread uses.
    pub fn read(&self, thread: &ThreadConfig, index: usize) -> Word {
        self.words[self.position_for(thread, index)]
    }

    pub fn write(&mut self, thread: &ThreadConfig, (index, mask): Bits, value: Word) -> Written {
        self.write_at(self.position_for(thread, index), mask, value)
    }

    fn write_at(&mut self, position: usize, mask: u32, value: Word) -> Written {
        let old = self.words[position];
        let merged = old.combine(value, |old, value| old & !mask | value & mask);
        self.words[position] = if mask == u32::MAX { value } else { merged };
        let changed = old.combine(value, |old, value| old ^ value).get().unwrap_or(u32::MAX) & mask;
        Written { position, changed, kept: mask & !changed }
    }
}
