//! The private memory of a wave's lanes.

use trace_device::{Bytes, Taint};

use super::value::LaneValue;

/// The most that one lane can have.
const MAX_BYTES: u32 = 1 << 18;

#[derive(Clone, Hash)]
pub struct Scratch(Vec<Bytes>);

impl Scratch {
    pub fn new() -> Self {
        Self(vec![Bytes::new(0); 64])
    }

    #[inline]
    pub fn read(&self, lane: usize, offset: u32, bytes: usize) -> LaneValue {
        self.0[lane].read_word(offset.into(), bytes)
    }

    #[inline]
    pub fn write(&mut self, lane: usize, offset: u32, bytes: usize, value: LaneValue) {
        if offset < MAX_BYTES {
            self.0[lane].grow(offset as usize + bytes);
            self.0[lane].write_word(offset.into(), bytes, value);
        }
    }

    /// Accounts for a store by `lane` to an unknown place.
    pub fn forget(&mut self, lane: usize, origin: Taint) {
        let bytes = &mut self.0[lane];
        bytes.forget(0, bytes.size(), origin);
    }
}
