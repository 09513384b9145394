//! Bytes that are known exactly or not at all. The model does no tensor arithmetic, so results are
//! unknown.

use std::ops::Range;

/// A value of up to 32 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Word {
    /// Zero when the value is unknown.
    pub bits: u32,
    pub known: bool,
}

impl Word {
    pub const UNKNOWN: Self = Self { bits: 0, known: false };

    #[inline]
    pub fn new(bits: u32) -> Self {
        Self { bits, known: true }
    }

    #[inline]
    pub fn get(self) -> Option<u32> {
        self.known.then_some(self.bits)
    }

    #[inline]
    pub fn combine(self, other: Self, operation: impl FnOnce(u32, u32) -> u32) -> Self {
        if self.known && other.known {
            Self::new(operation(self.bits, other.bits))
        } else {
            Self::UNKNOWN
        }
    }
}

/// A memory that starts as zeros. Past its end, reads are unknown and writes are dropped.
#[derive(Clone, Debug, Default)]
pub struct Ram {
    pub bytes: Vec<u8>,
    unknown: Vec<bool>,
}

impl Ram {
    pub fn new(bytes: u32) -> Self {
        Self { bytes: vec![0; bytes as usize], unknown: vec![false; bytes as usize] }
    }

    pub fn unknown(bytes: u32) -> Self {
        Self { bytes: vec![0; bytes as usize], unknown: vec![true; bytes as usize] }
    }

    pub fn of_word(value: Word) -> Self {
        let mut ram = Self::new(4);
        ram.store(0, 4, value);
        ram
    }

    pub fn len(&self) -> u32 {
        self.bytes.len() as u32
    }

    pub fn is_known(&self) -> bool {
        !self.unknown.contains(&true)
    }

    /// The part of a run of bytes that exists.
    #[inline]
    fn clip(&self, address: u32, bytes: usize) -> Range<usize> {
        let start = (address as usize).min(self.bytes.len());
        start..start.saturating_add(bytes).min(self.bytes.len())
    }

    /// An instruction word, if the address exists.
    #[inline]
    pub fn fetch(&self, address: u32) -> Option<u32> {
        self.bytes.get(address as usize..)?.first_chunk().copied().map(u32::from_le_bytes)
    }

    #[inline]
    pub fn load(&self, address: u32, bytes: u32) -> Word {
        let range = self.clip(address, bytes as usize);
        if range.len() < bytes as usize || self.unknown[range.clone()].contains(&true) {
            return Word::UNKNOWN;
        }
        Word::new(self.bytes[range].iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte)))
    }

    #[inline]
    pub fn store(&mut self, address: u32, bytes: u32, value: Word) {
        let range = self.clip(address, bytes as usize);
        self.bytes[range.clone()].copy_from_slice(&value.bits.to_le_bytes()[..range.len()]);
        self.unknown[range].fill(!value.known);
    }

    pub fn write(&mut self, address: u32, data: &[u8]) {
        let range = self.clip(address, data.len());
        self.bytes[range.clone()].copy_from_slice(&data[..range.len()]);
        self.unknown[range].fill(false);
    }

    pub fn forget(&mut self, address: u32, bytes: u32) {
        let range = self.clip(address, bytes as usize);
        self.unknown[range].fill(true);
    }

    /// A copy of `bytes` bytes from `address`.
    pub fn slice(&self, address: u32, bytes: u32) -> Self {
        let range = self.clip(address, bytes as usize);
        let mut copy = Self::unknown(bytes);
        copy.bytes[..range.len()].copy_from_slice(&self.bytes[range.clone()]);
        copy.unknown[..range.len()].copy_from_slice(&self.unknown[range]);
        copy
    }

    pub fn paste(&mut self, address: u32, data: &Self) {
        let range = self.clip(address, data.bytes.len());
        self.bytes[range.clone()].copy_from_slice(&data.bytes[..range.len()]);
        self.unknown[range.clone()].copy_from_slice(&data.unknown[..range.len()]);
    }
}
