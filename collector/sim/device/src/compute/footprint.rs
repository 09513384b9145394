//! The bytes of global memory that a whole launch has touched.
//!
//! Invariant: it is exact to the byte, so that launches on interleaved elements do not overlap.

use std::ops::Range;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::global::access::adjoining_lanes;
use crate::global::{Extent, GlobalAccess, Operation};

const CHUNK_BYTES: u64 = u128::BITS as u64;

/// What an access does to its bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Effect {
    /// It reads them.
    #[default]
    Read,
    /// It writes them.
    Write,
    /// It is an atomic.
    Update,
}

/// How far a group has come through the handshake of a dependent launch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stage {
    /// It has waited for the launch before its own.
    pub has_waited: bool,
    /// It has let the launch after its own start.
    pub has_triggered: bool,
}

/// All that decides whether an access can race with one of another launch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Class {
    /// What it does.
    pub effect: Effect,
    /// As [`GlobalAccess::observes`].
    pub observes: bool,
    /// That of its group.
    pub stage: Stage,
}

/// Bytes in a row, and the first instruction of their class that touched them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Touch {
    /// Their addresses.
    pub bytes: Range<u64>,
    /// As [`GlobalAccess::instruction`].
    pub instruction: u32,
}

/// For each class, touches that rise and do not overlap.
pub type Footprint = Vec<(Class, Vec<Touch>)>;

/// The instructions that were the first to touch bytes of a chunk, each with a bit for each.
type Chunk = SmallVec<[(u32, u128); 1]>;

/// A footprint that is still growing.
#[derive(Debug, Default)]
pub(crate) struct Touched(Vec<(Class, FxHashMap<u64, Chunk>)>);

impl Touched {
    pub fn add(&mut self, access: &GlobalAccess, stage: Stage) {
        let effect = match access.operation {
            Operation::Load | Operation::LoadOfInput => Effect::Read,
            Operation::Store => Effect::Write,
            Operation::Update { .. } => Effect::Update,
        };
        let class = Class { effect, observes: access.observes, stage };
        let index = self.0.iter().position(|(own, _)| *own == class).unwrap_or_else(|| {
            self.0.push((class, FxHashMap::default()));
            self.0.len() - 1
        });
        let mut add = |bytes| add_bytes(&mut self.0[index].1, bytes, access.instruction);
        match access.extent {
            Extent::Lanes { addresses, bytes } => {
                adjoining_lanes(access.lanes, addresses, bytes).for_each(|(_, it)| add(it.row(0)));
            }
            Extent::Rows(all) => all.iter().flat_map(|rows| rows.iter()).for_each(add),
        }
    }

    pub fn finish(self) -> Footprint {
        self.0.into_iter().map(|(class, chunks)| (class, touches(&chunks))).collect()
    }
}

fn add_bytes(chunks: &mut FxHashMap<u64, Chunk>, bytes: Range<u64>, instruction: u32) {
    if bytes.is_empty() {
        return;
    }
    for number in bytes.start / CHUNK_BYTES..bytes.end.div_ceil(CHUNK_BYTES) {
        let first = bytes.start.saturating_sub(number * CHUNK_BYTES);
        let end = (bytes.end - number * CHUNK_BYTES).min(CHUNK_BYTES);
        let bits = u128::MAX >> (CHUNK_BYTES - (end - first)) << first;
        let chunk = chunks.entry(number).or_default();
        let new = chunk.iter().fold(bits, |new, (_, old)| new & !old);
        match chunk.iter_mut().find(|(own, _)| *own == instruction) {
            Some((_, old)) => *old |= new,
            None if new != 0 => chunk.push((instruction, new)),
            None => {}
        }
    }
}

fn touches(chunks: &FxHashMap<u64, Chunk>) -> Vec<Touch> {
    let mut numbers: Vec<_> = chunks.keys().copied().collect();
    numbers.sort_unstable();
    let mut all: Vec<Touch> = Vec::new();
    let mut in_chunk = Vec::new();
    for number in numbers {
        for &(instruction, mut bits) in &chunks[&number] {
            while bits != 0 {
                let first = bits.trailing_zeros();
                let count = (bits >> first).trailing_ones();
                bits &= u128::MAX.checked_shl(first + count).unwrap_or(0);
                let start = number * CHUNK_BYTES + u64::from(first);
                in_chunk.push(Touch { bytes: start..start + u64::from(count), instruction });
            }
        }
        in_chunk.sort_unstable_by_key(|touch| touch.bytes.start);
        for touch in in_chunk.drain(..) {
            let goes_on = |last: &&mut Touch| {
                last.bytes.end == touch.bytes.start && last.instruction == touch.instruction
            };
            match all.last_mut().filter(goes_on) {
                Some(last) => last.bytes.end = touch.bytes.end,
                None => all.push(touch),
            }
        }
    }
    all
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn each_byte_keeps_its_first_instruction(
            spans in prop::collection::vec((0..600u64, 0..300u64, 0..3u32), 0..12)
        ) {
            let mut chunks = FxHashMap::default();
            let mut plain = vec![None; 900];
            for (start, bytes, instruction) in spans {
                add_bytes(&mut chunks, start..start + bytes, instruction);
                for at in start..start + bytes {
                    plain[at as usize].get_or_insert(instruction);
                }
            }
            let touches = touches(&chunks);
            prop_assert!(touches.is_sorted_by(|a, b| a.bytes.end <= b.bytes.start));
            let mut fast = vec![None; 900];
            for Touch { bytes, instruction } in touches {
                bytes.for_each(|at| fast[at as usize] = Some(instruction));
            }
            prop_assert_eq!(fast, plain);
        }
    }
}
