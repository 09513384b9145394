//! What an allocation holds before anything writes it.

use std::sync::Arc;

/// Stated bytes, then an element over and over. Whatever neither gives is unknown.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Contents {
    start: Arc<[u8]>,
    /// Empty if the rest is unknown.
    fill: Arc<[u8]>,
}

impl Contents {
    /// Anything.
    pub fn unknown() -> Self {
        Self::default()
    }

    /// Zero everywhere.
    pub fn zero() -> Self {
        Self::new([], [0])
    }

    /// `start`, and after it the bytes that `fill` would have there if it filled everything.
    pub fn new(start: impl Into<Arc<[u8]>>, fill: impl Into<Arc<[u8]>>) -> Self {
        Self { start: start.into(), fill: fill.into() }
    }

    /// Whether no byte is stated.
    #[inline]
    pub fn is_unknown(&self) -> bool {
        self.start.is_empty() && self.fill.is_empty()
    }

    /// Fills `into` from `offset`, and returns whether all those bytes are stated.
    pub(super) fn read(&self, offset: u64, into: &mut [u8]) -> bool {
        for (byte, at) in into.iter_mut().zip(offset as usize..) {
            match self.start.get(at) {
                Some(&stated) => *byte = stated,
                None if self.fill.is_empty() => return false,
                None => *byte = self.fill[at % self.fill.len()],
            }
        }
        true
    }
}
