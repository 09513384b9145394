//! The bytes of LDS that nothing has written, and the registers that hold a value from them.

use rustc_hash::FxHashMap;
use trace_device::flow::Pc;
use trace_formats::Span;

use crate::arch::registers::RegisterSet;

/// For each byte of one workgroup's LDS, whether anything has written it.
pub struct Written(Vec<bool>);

impl Written {
    pub fn new(bytes: u32) -> Self {
        Self(vec![false; bytes as usize])
    }

    pub fn add(&mut self, span: Span) {
        let bytes = self.0.iter_mut().skip(span.offset as usize).take(span.bytes as usize);
        bytes.for_each(|byte| *byte = true);
    }

    /// Bytes past the end count as written, since the analyzer reports an access to them.
    pub fn lacks_all(&self, offset: u32, bytes: u32) -> bool {
        let bytes = self.0.get(offset as usize..offset as usize + bytes as usize);
        bytes.is_some_and(|bytes| !bytes.contains(&true))
    }
}

/// The lanes of a register whose value is undefined, and the load that gave it to them.
pub type Poison = trace_device::Poison<u64, Pc>;

/// Those of one wave, by slot.
#[derive(Clone, Default)]
pub struct Poisons {
    all: FxHashMap<usize, Poison>,
    slots: RegisterSet,
}

impl Poisons {
    pub fn slots(&self) -> &RegisterSet {
        &self.slots
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn get(&self, slot: usize) -> Poison {
        self.all.get(&slot).copied().unwrap_or_default()
    }

    /// Notes that `lanes` of a register are written.
    pub fn set(&mut self, slot: usize, lanes: u64, poison: Poison) {
        let new = self.get(slot).overwritten(lanes, poison);
        if new.lanes == 0 {
            self.all.remove(&slot);
            self.slots.remove(slot);
        } else {
            self.all.insert(slot, new);
            self.slots.insert(slot);
        }
    }
}
