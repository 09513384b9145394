//! A small memory whose bytes are each known or not: LDS, shared memory, a stack.

use std::ops::Range;

use super::lanes::{View, are_known};
use crate::Taint;

/// Bytes from address 0, each with its [`Taint`]. An access that does not fit is dropped whole.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Bytes {
    data: Vec<u8>,
    /// As plain bytes, so that a zeroed memory takes no pages until it is written.
    taints: Vec<u8>,
}

impl Bytes {
    /// `size` bytes that nothing has written.
    pub fn new(size: usize) -> Self {
        Self { data: vec![0; size], taints: vec![Taint::UNINITIALISED.to_byte(); size] }
    }

    /// `size` bytes that are known to be zero.
    pub fn zeroed(size: usize) -> Self {
        Self { data: vec![0; size], taints: vec![Taint::KNOWN.to_byte(); size] }
    }

    /// How many bytes it holds.
    pub fn size(&self) -> usize {
        self.data.len()
    }

    /// Makes it at least `size` bytes long.
    pub fn grow(&mut self, size: usize) {
        if size > self.size() {
            self.data.resize(size, 0);
            self.taints.resize(size, Taint::UNINITIALISED.to_byte());
        }
    }

    #[inline]
    fn range(&self, address: u64, bytes: usize) -> Option<Range<usize>> {
        let start = usize::try_from(address).ok()?;
        Some(start..start.checked_add(bytes).filter(|&end| end <= self.data.len())?)
    }

    /// Fills `into` from `address`, and returns the taint of those bytes together.
    #[inline]
    pub fn read(&self, address: u64, into: &mut [u8]) -> Taint {
        let Some(range) = self.range(address, into.len()) else {
            into.fill(0);
            return Taint::UNINITIALISED;
        };
        into.copy_from_slice(&self.data[range.clone()]);
        joined(&self.taints[range])
    }

    /// Every byte, whether it is known or not.
    #[inline]
    pub fn data(&self) -> &[u8] {
        &self.data
    }

    #[inline]
    pub(super) fn view(&self) -> View<'_> {
        View { start: 0, data: &self.data, taints: &self.taints }
    }

    /// The taint of `bytes` bytes at `address` together.
    #[inline]
    pub fn taint(&self, address: u64, bytes: usize) -> Taint {
        self.range(address, bytes).map_or(Taint::UNINITIALISED, |range| joined(&self.taints[range]))
    }

    /// Copies `bytes` bytes at `from` in `source` to `address`, each with its own taint.
    #[inline]
    pub fn copy_from(&mut self, address: u64, source: &Self, from: u64, bytes: usize) {
        if let Some((to, from)) = self.range(address, bytes).zip(source.range(from, bytes)) {
            self.data[to.clone()].copy_from_slice(&source.data[from.clone()]);
            self.taints[to].copy_from_slice(&source.taints[from]);
        }
    }

    /// Reads a little-endian number of at most 8 bytes.
    #[inline]
    pub fn read_number(&self, address: u64, bytes: usize) -> (u64, Taint) {
        let mut number = [0; 8];
        let taint = self.read(address, &mut number[..bytes]);
        (u64::from_le_bytes(number), taint)
    }

    /// Writes `bytes` at `address`, and returns whether that changed anything.
    #[inline]
    pub fn write(&mut self, address: u64, bytes: &[u8], taint: Taint) -> bool {
        let Some(range) = self.range(address, bytes.len()) else { return false };
        let data = &mut self.data[range.clone()];
        let taints = &mut self.taints[range];
        let changed = data != bytes || taints.iter().any(|&old| old != taint.to_byte());
        data.copy_from_slice(bytes);
        taints.fill(taint.to_byte());
        changed
    }

    /// Likewise, for bytes that are known.
    #[inline(always)]
    pub(super) fn write_known(&mut self, address: u64, bytes: &[u8]) -> bool {
        let Some(range) = self.range(address, bytes.len()) else { return false };
        let data = &mut self.data[range.clone()];
        let taints = &mut self.taints[range];
        let changed = (data != bytes) | !are_known(taints);
        data.copy_from_slice(bytes);
        taints.fill(Taint::KNOWN.to_byte());
        changed
    }

    /// Reads at most 4 bytes, zero-extended, with the taints of the value's 16-bit halves.
    #[inline]
    pub fn read_word(&self, address: u64, bytes: usize) -> (u32, [Taint; 2]) {
        if let Some(range) = self.range(address, 4).filter(|_| bytes == 4) {
            let data = &self.data[range.clone()];
            let taints = &self.taints[range];
            let value = u32::from_le_bytes([data[0], data[1], data[2], data[3]]);
            return (value, [joined(&taints[..2]), joined(&taints[2..])]);
        }
        let (value, taint) = self.read_number(address, bytes);
        (value as u32, [taint, if bytes > 2 { taint } else { Taint::KNOWN }])
    }

    /// Writes what [`read_word`](Self::read_word) reads, and returns whether that changed anything.
    #[inline]
    pub fn write_word(
        &mut self,
        address: u64,
        bytes: usize,
        (value, [low, high]): (u32, [Taint; 2]),
    ) -> bool {
        let data = value.to_le_bytes();
        let Some(range) = self.range(address, 4).filter(|_| bytes == 4) else {
            return self.write(
                address,
                &data[..bytes],
                if bytes > 2 { low.join(high) } else { low },
            );
        };
        let taints = [low, low, high, high].map(Taint::to_byte);
        let changed = self.data[range.clone()] != data || self.taints[range.clone()] != taints;
        self.data[range.clone()].copy_from_slice(&data);
        self.taints[range].copy_from_slice(&taints);
        changed
    }

    /// Makes `bytes` bytes at `address` unknown, with no stand-in.
    #[inline]
    pub fn forget(&mut self, address: u64, bytes: usize, origin: Taint) {
        if let Some(range) = self.range(address, bytes) {
            self.taints[range].fill(origin.without_bits().to_byte());
        }
    }
}

#[inline]
pub(super) fn joined(taints: &[u8]) -> Taint {
    if are_known(taints) {
        return Taint::KNOWN;
    }
    taints.iter().fold(Taint::KNOWN, |all, &taint| all.join(Taint::from_byte(taint)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_keeps_the_taint_of_each_byte() {
        let mut source = Bytes::new(4);
        source.write(1, &[7], Taint::KNOWN);
        let mut copy = Bytes::zeroed(4);
        copy.copy_from(2, &source, 1, 2);
        assert_eq!(copy.data(), [0, 0, 7, 0]);
        assert_eq!([copy.taint(0, 3), copy.taint(3, 1)], [Taint::KNOWN, Taint::UNINITIALISED]);
    }

    #[test]
    fn a_read_is_known_only_if_every_byte_is() {
        let mut memory = Bytes::new(8);
        assert!(memory.write(2, &[1, 2], Taint::KNOWN));
        assert!(!memory.write(2, &[1, 2], Taint::KNOWN));
        assert_eq!(memory.read_number(2, 2), (0x201, Taint::KNOWN));
        assert_eq!(memory.read_number(2, 3).1, Taint::UNINITIALISED);
        assert!(
            !memory.write(7, &[1, 2], Taint::KNOWN) && !memory.write(u64::MAX, &[1], Taint::KNOWN)
        );
    }
}
