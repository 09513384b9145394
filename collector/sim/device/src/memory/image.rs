//! Bytes of global memory that are nearly always known: a written page, or a program's buffer.
//!
//! Invariant: there is a taint for every byte, or for none, and then all are known.

use std::ops::Range;

use super::bytes::joined;
use super::lanes::View;
use crate::Taint;

/// Zeros that nothing has written take no space.
#[derive(Clone, Debug)]
pub(super) struct Image {
    data: Box<[u8]>,
    taints: Box<[u8]>,
}

impl Image {
    pub fn zeroed(bytes: u64) -> Self {
        Self { data: vec![0; bytes as usize].into(), taints: Box::default() }
    }

    /// Fills `into` from `offset`, and returns the taint of those bytes together.
    #[inline]
    pub fn read(&self, offset: u64, into: &mut [u8]) -> Taint {
        let range = offset as usize..offset as usize + into.len();
        into.copy_from_slice(&self.data[range.clone()]);
        self.taints.get(range).map_or(Taint::KNOWN, joined)
    }

    /// The bytes at `offsets`, of which the first has the address `start`.
    #[inline]
    pub fn view(&self, offsets: Range<usize>, start: u64) -> View<'_> {
        let taints = self.taints.get(offsets.clone()).unwrap_or_default();
        View { start, data: &self.data[offsets], taints }
    }

    /// Whether a write of `data` with `taint` would change anything.
    #[inline]
    pub fn differs(&self, offset: u64, data: &[u8], taint: Taint) -> bool {
        let range = offset as usize..offset as usize + data.len();
        self.data[range.clone()] != *data
            || match self.taints.get(range) {
                Some(taints) => taints.iter().any(|&old| old != taint.to_byte()),
                None => !taint.is_known(),
            }
    }

    #[inline]
    pub fn write(&mut self, offset: u64, data: &[u8], taint: Taint) {
        let range = offset as usize..offset as usize + data.len();
        self.data[range.clone()].copy_from_slice(data);
        self.set_taint(range, taint);
    }

    #[inline]
    pub fn set_taint(&mut self, range: Range<usize>, taint: Taint) {
        if range.len() == self.data.len() && taint.is_known() {
            self.taints = Box::default();
        } else if !taint.is_known() && self.taints.is_empty() {
            self.taints = vec![Taint::KNOWN.to_byte(); self.data.len()].into();
        }
        if let Some(taints) = self.taints.get_mut(range) {
            taints.fill(taint.to_byte());
        }
    }

    /// The bytes at `offsets` as the longest runs that have one taint, each with its offset.
    pub fn runs(&self, offsets: Range<usize>) -> impl Iterator<Item = (u64, &[u8], Taint)> {
        let Range { mut start, end } = offsets;
        std::iter::from_fn(move || {
            let taints = self.taints.get(start..end).unwrap_or_default();
            let taint = taints.first().map_or(Taint::KNOWN, |&it| Taint::from_byte(it));
            let count = taints.iter().position(|&it| it != taint.to_byte());
            let run = start..count.map_or(end, |count| start + count);
            start = run.end;
            (!run.is_empty()).then(|| (run.start as u64, &self.data[run], taint))
        })
    }
}
