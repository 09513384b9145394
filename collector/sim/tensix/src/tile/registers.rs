//! The device registers that belong to no other part. Nearly all are plain storage.

use rustc_hash::FxHashMap;

use super::address::{DEBUG_DATA, MOVER_STATUS, SOFT_RESET};
use crate::memory::Word;

const ALL_IN_RESET: u32 = 0x47800;
const MOVER_IDLE: u32 = 8;

pub struct Registers(FxHashMap<u32, Word>);

impl Default for Registers {
    fn default() -> Self {
        Self(FxHashMap::from_iter([(SOFT_RESET, Word::new(ALL_IN_RESET))]))
    }
}

impl Registers {
    pub fn read(&self, address: u32) -> Word {
        match address {
            MOVER_STATUS => Word::new(MOVER_IDLE),
            DEBUG_DATA => Word::UNKNOWN,
            _ => self.0.get(&address).copied().unwrap_or(Word::new(0)),
        }
    }

    pub fn write(&mut self, address: u32, value: Word) {
        self.0.insert(address, value);
    }
}
