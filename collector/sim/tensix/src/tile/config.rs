//! The backend configuration: two states that the threads share, and each thread's own words.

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
    fn state_id(&self) -> usize {
        usize::from(self.0[0] & 1)
    }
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

    fn mapped_index(&self, thread: &ThreadConfig, index: usize) -> usize {
        let state_words = self.arch.config.state_words;
        thread.state_id() * state_words + index % state_words
    }

    /// A word as a core addresses it.
    pub fn read_mapped(&self, index: usize) -> Word {
        self.words[self.position(index)]
    }

    pub fn write_mapped(&mut self, index: usize, value: Word) {
        let position = self.position(index);
        self.words[position] = value;
    }

    /// A word of the state that a thread uses.
    pub fn read(&self, thread: &ThreadConfig, index: usize) -> Word {
        self.read_mapped(self.mapped_index(thread, index))
    }

    pub fn write(&mut self, thread: &ThreadConfig, index: usize, value: Word) {
        self.write_mapped(self.mapped_index(thread, index), value);
    }
}
