//! LDS, private and global memory behind one flat address space.

use std::ops::Range;

use trace_sim::{Bytes, Taint};

use super::{PRIVATE_APERTURE, SHARED_APERTURE, Wave, Workgroup};

/// The most private memory that one lane can have.
const MAX_SCRATCH_BYTES: u64 = 1 << 18;

/// A value of at most 32 bits with the taints of its halves.
pub type Word = (u32, [Taint; 2]);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Lds,
    Private,
    Global,
}

impl Space {
    #[inline]
    pub fn of(address: u64) -> Self {
        match address & !0xffff_ffff {
            SHARED_APERTURE => Self::Lds,
            PRIVATE_APERTURE => Self::Private,
            _ => Self::Global,
        }
    }
}

/// The contents of LDS.
///
/// Invariant: no byte outside `informative` is known or has a stand-in. Moving unknown data in and
/// out of the rest therefore takes no work for each lane, which is what makes long kernels fast.
pub struct Lds {
    bytes: Bytes,
    informative: Range<u32>,
    /// Where the other bytes came from.
    pub origin: Taint,
}

impl Lds {
    pub fn new(size: u32) -> Self {
        Self { bytes: Bytes::new(size as usize), informative: 0..u32::MAX, origin: Taint::KNOWN }
    }

    pub fn drop_stand_ins(&mut self) {
        self.informative = 0..0;
        for address in 0..self.bytes.size() as u32 {
            match self.bytes.read_number(address.into(), 1).1 {
                Taint::KNOWN => self.inform(address, 1),
                taint => {
                    self.bytes.forget(address.into(), 1, taint);
                    self.origin = self.origin.join(taint);
                }
            }
        }
    }

    /// Whether nothing is known about the bytes of `range`.
    #[inline]
    pub fn is_blank(&self, range: &Range<u32>) -> bool {
        range.end <= self.informative.start || self.informative.end <= range.start
    }

    #[inline]
    fn inform(&mut self, address: u32, bytes: u32) {
        let Range { start, end } =
            if self.informative.is_empty() { address..address } else { self.informative.clone() };
        self.informative = start.min(address)..end.max(address.saturating_add(bytes));
    }
}

impl Workgroup<'_> {
    /// Reads 1, 2 or 4 bytes for one lane, zero-extended.
    #[inline]
    pub fn read(&self, wave: &Wave, lane: usize, address: u64, bytes: usize) -> Word {
        match Space::of(address) {
            Space::Lds => self.lds.bytes.read_word(address & 0xffff_ffff, bytes),
            Space::Private => wave.scratch[lane].read_word(address & 0xffff_ffff, bytes),
            Space::Global => {
                let (value, taint) = self.global.read_number(address, bytes);
                (value as u32, [taint, if bytes > 2 { taint } else { Taint::KNOWN }])
            }
        }
    }

    /// Reads at most 8 bytes of LDS or global memory.
    pub fn read_shared(&self, address: u64, bytes: usize) -> (u64, Taint) {
        match Space::of(address) {
            Space::Lds => self.lds.bytes.read_number(address & 0xffff_ffff, bytes),
            _ => self.global.read_number(address, bytes),
        }
    }

    /// Writes 1, 2 or 4 bytes for one lane.
    #[inline]
    pub fn write(&mut self, wave: &mut Wave, lane: usize, address: u64, bytes: usize, word: Word) {
        let offset = address & 0xffff_ffff;
        let (value, [low, high]) = word;
        let changed = match Space::of(address) {
            Space::Lds => {
                if low.has_bits() || high.has_bits() {
                    self.lds.inform(offset as u32, bytes as u32);
                }
                self.lds.bytes.write_word(offset, bytes, word)
            }
            Space::Private => {
                if offset < MAX_SCRATCH_BYTES {
                    wave.scratch[lane].grow(offset as usize + bytes);
                    wave.scratch[lane].write_word(offset, bytes, word);
                }
                false
            }
            Space::Global => {
                let taint = if bytes > 2 { low.join(high) } else { low };
                self.global.write(address, &value.to_le_bytes()[..bytes], taint)
            }
        };
        self.changes += u64::from(changed);
    }
}

impl Wave {
    /// Accounts for a store by `lane` to an unknown place in its private memory.
    pub fn forget_scratch(&mut self, lane: usize, origin: Taint) {
        let scratch = &mut self.scratch[lane];
        scratch.forget(0, scratch.size(), origin);
    }
}
