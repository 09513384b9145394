//! The contents of LDS.
//!
//! Invariant: no byte outside `with_bits` is known or has a stand-in. Moving unknown data in and
//! out of the rest therefore takes no work for each lane, which is what makes long kernels fast.

use std::ops::Range;

use trace_device::{Bytes, LaneBytes, Taint, ones};
use trace_formats::Span;

use super::value::LaneValue;

#[derive(Clone)]
pub struct Lds {
    bytes: Bytes,
    with_bits: Range<u32>,
    /// Where the bytes outside that range came from.
    pub origin: Taint,
}

impl Lds {
    pub fn new(size: u32) -> Self {
        Self { bytes: Bytes::new(size as usize), with_bits: 0..u32::MAX, origin: Taint::KNOWN }
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.size() == 0
    }

    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    #[inline]
    pub fn read(&self, offset: u32, bytes: usize) -> LaneValue {
        self.bytes.read_word(offset.into(), bytes)
    }

    /// Returns whether the write changed anything.
    #[inline]
    pub fn write(&mut self, offset: u32, bytes: usize, value: LaneValue) -> bool {
        let (_, [low, high]) = value;
        if low.has_bits() || high.has_bits() {
            self.include(offset, bytes as u32);
        }
        self.bytes.write_word(offset.into(), bytes, value)
    }

    /// See [`Bytes::scatter`]. There must be a lane, and all must lie inside.
    pub fn scatter(&mut self, to: LaneBytes, packed: &[u8]) -> bool {
        let mut hull = (u32::MAX, 0);
        for offset in ones(to.lanes).map(|lane| to.addresses[lane] as u32) {
            hull = (hull.0.min(offset), hull.1.max(offset));
        }
        self.include(hull.0, hull.1 - hull.0 + to.bytes as u32);
        self.bytes.scatter(to, packed)
    }

    pub fn write_bytes(&mut self, offset: u32, data: &[u8], taint: Taint) {
        if !taint.has_bits() {
            return self.forget(Span::new(0, offset, data.len() as u32), taint);
        }
        self.include(offset, data.len() as u32);
        self.bytes.write(offset.into(), data, taint);
    }

    pub fn forget(&mut self, span: Span, origin: Taint) {
        self.origin = self.origin.join(origin);
        if !self.has_no_bits(&(span.offset..span.offset.saturating_add(span.bytes))) {
            self.bytes.forget(span.offset.into(), span.bytes as usize, origin);
        }
    }

    pub fn drop_stand_ins(&mut self) {
        self.with_bits = 0..0;
        let size = self.bytes.size() as u32;
        for offset in 0..size {
            match self.taint_at(offset) {
                Taint::KNOWN => self.include(offset, 1),
                taint => {
                    self.bytes.forget(offset.into(), 1, taint);
                    self.origin = self.origin.join(taint);
                }
            }
        }
        debug_assert!(
            (0..size).all(|at| self.with_bits.contains(&at) || !self.taint_at(at).has_bits())
        );
    }

    /// Whether no byte of `range` is known or has a stand-in.
    #[inline]
    pub fn has_no_bits(&self, range: &Range<u32>) -> bool {
        range.end <= self.with_bits.start || self.with_bits.end <= range.start
    }

    fn taint_at(&self, offset: u32) -> Taint {
        self.bytes.read_number(offset.into(), 1).1
    }

    #[inline]
    fn include(&mut self, offset: u32, bytes: u32) {
        let Range { start, end } =
            if self.with_bits.is_empty() { offset..offset } else { self.with_bits.clone() };
        self.with_bits = start.min(offset)..end.max(offset.saturating_add(bytes));
    }
}
