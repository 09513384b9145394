//! Which words of L1 a program with no firmware has been given, and which nothing has written.
//!
//! A device's L1 holds whatever ran last. So a word that nothing wrote is unknown, unless it is a
//! flag, which any harness must have cleared.

use std::collections::BTreeSet;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Source {
    Nobody,
    LaunchFile,
    Program,
}

#[derive(Debug)]
pub struct Provenance {
    words: Vec<Source>,
    /// A dry run has yet to find the flags, so it reads zeros in place of unknown words.
    pub reads_zeros: bool,
    /// The words that cores have loaded as the launch file left them, stated or not.
    pub loaded_inputs: BTreeSet<u32>,
    /// The first of those that was not stated.
    pub first_unwritten: Option<u32>,
}

impl Provenance {
    pub fn new(l1_bytes: u32) -> Self {
        Self {
            words: vec![Source::Nobody; l1_bytes as usize / 4],
            reads_zeros: false,
            loaded_inputs: BTreeSet::new(),
            first_unwritten: None,
        }
    }

    fn set(&mut self, address: u32, bytes: u32, source: Source) {
        let end = address.saturating_add(bytes).div_ceil(4) as usize;
        let words = self.words.iter_mut().take(end).skip(address as usize / 4);
        words.for_each(|word| *word = source);
    }

    pub fn note_write(&mut self, address: u32, bytes: u32) {
        self.set(address, bytes, Source::Program);
    }

    pub fn note_unwritten(&mut self, address: u32, bytes: u32) {
        self.set(address, bytes, Source::Nobody);
    }

    pub fn note_stated(&mut self, address: u32) {
        self.set(address, 4, Source::LaunchFile);
    }

    /// Notes a load of data, and says whether its value can be known.
    pub fn note_load(&mut self, address: u32) -> bool {
        let source = self.words.get(address as usize / 4).copied().unwrap_or(Source::Program);
        if source != Source::Program {
            self.loaded_inputs.insert(address & !3);
        }
        if source == Source::Nobody {
            self.first_unwritten.get_or_insert(address & !3);
        }
        source != Source::Nobody || self.reads_zeros
    }
}
