//! The private memory of a wave's lanes.

use trace_device::{Bytes, Taint};

use super::hostcall::Hostcall;
use super::value::LaneValue;
use crate::arch::addresses::HOSTCALL_OFFSET;

/// The most that one lane can have.
const MAX_BYTES: u32 = 1 << 18;

#[derive(Clone, Hash)]
pub struct Scratch {
    lanes: Vec<Bytes>,
    /// All lanes share it.
    pub hostcall: Option<Box<Hostcall>>,
}

#[inline]
fn is_hostcall(offset: u32) -> bool {
    offset >> 16 == HOSTCALL_OFFSET >> 16
}

impl Scratch {
    pub fn new() -> Self {
        Self { lanes: vec![Bytes::new(0); 64], hostcall: None }
    }

    #[inline]
    pub fn read(&self, lane: usize, offset: u32, bytes: usize) -> LaneValue {
        if is_hostcall(offset) {
            return Hostcall::read(self.hostcall.as_deref(), offset, bytes);
        }
        self.lanes[lane].read_word(offset.into(), bytes)
    }

    #[inline]
    pub fn write(&mut self, lane: usize, offset: u32, bytes: usize, value: LaneValue) {
        if offset < MAX_BYTES {
            self.lanes[lane].grow(offset as usize + bytes);
            self.lanes[lane].write_word(offset.into(), bytes, value);
        } else if is_hostcall(offset) {
            let buffer = self.hostcall.get_or_insert_with(|| Box::new(Hostcall::new()));
            buffer.write(offset, bytes, value);
        }
    }

    /// Accounts for a store by `lane` to an unknown place.
    pub fn forget(&mut self, lane: usize, origin: Taint) {
        let bytes = &mut self.lanes[lane];
        bytes.forget(0, bytes.size(), origin);
    }
}
