//! Values and memory that are known exactly or not at all. The model does no tensor arithmetic, so
//! results are unknown.
//!
//! Memory is the device's [`Bytes`]. A register needs only one bit of its [`Taint`]: no launch file
//! can fill an unknown value in, so its origin is of no use, and none has a stand-in.

use trace_device::{Bytes, Taint};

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

/// A memory that starts as zeros. Past its end, reads are unknown and writes are dropped; the part
/// of a transfer that lies before the end still moves.
#[derive(Clone, Debug)]
pub struct Ram(Bytes);

impl Ram {
    pub fn new(bytes: u32) -> Self {
        Self(Bytes::zeroed(bytes as usize))
    }

    pub fn unknown(bytes: u32) -> Self {
        Self(Bytes::new(bytes as usize))
    }

    pub fn of_word(value: Word) -> Self {
        let mut ram = Self::new(4);
        ram.store(0, 4, value);
        ram
    }

    pub fn len(&self) -> u32 {
        self.0.size() as u32
    }

    /// All bytes, whether known or not.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        self.0.data()
    }

    pub fn is_known(&self) -> bool {
        self.0.taint(0, self.0.size()).is_known()
    }

    /// How many of `bytes` bytes from `address` exist.
    #[inline]
    fn clip(&self, address: u32, bytes: usize) -> usize {
        bytes.min(self.0.size().saturating_sub(address as usize))
    }

    /// An instruction word, if the address exists.
    #[inline]
    pub fn fetch(&self, address: u32) -> Option<u32> {
        self.bytes().get(address as usize..)?.first_chunk().copied().map(u32::from_le_bytes)
    }

    #[inline]
    pub fn load(&self, address: u32, bytes: u32) -> Word {
        let (bits, [low, high]) = self.0.read_word(address.into(), bytes as usize);
        if low.is_known() && high.is_known() { Word::new(bits) } else { Word::UNKNOWN }
    }

    #[inline]
    pub fn store(&mut self, address: u32, bytes: u32, value: Word) {
        let taint = if value.known { Taint::KNOWN } else { Taint::UNMODELLED.without_bits() };
        let bytes = self.clip(address, bytes as usize);
        self.0.write_word(address.into(), bytes, (value.bits, [taint; 2]));
    }

    pub fn write(&mut self, address: u32, data: &[u8]) {
        self.0.write(address.into(), &data[..self.clip(address, data.len())], Taint::KNOWN);
    }

    pub fn forget(&mut self, address: u32, bytes: u32) {
        self.0.forget(address.into(), self.clip(address, bytes as usize), Taint::UNMODELLED);
    }

    /// A copy of `bytes` bytes from `address`.
    pub fn slice(&self, address: u32, bytes: u32) -> Self {
        let mut copy = Self::unknown(bytes);
        copy.0.copy_from(0, &self.0, address.into(), self.clip(address, bytes as usize));
        copy
    }

    pub fn paste(&mut self, address: u32, data: &Self) {
        self.0.copy_from(address.into(), &data.0, 0, self.clip(address, data.0.size()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_transfer_across_the_end_moves_the_bytes_that_exist() {
        let mut ram = Ram::new(6);
        ram.paste(4, &Ram::of_word(Word::new(0x0403_0201)));
        let copy = ram.slice(4, 4);
        assert_eq!(copy.load(0, 2), Word::new(0x0201));
        assert_eq!(copy.load(0, 4), Word::UNKNOWN);
        assert_eq!(ram.load(4, 4), Word::UNKNOWN);
    }
}
