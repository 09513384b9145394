//! The bytes of global memory that a whole launch has touched.
//!
//! Invariant: it is exact to the byte, so that launches on interleaved elements do not overlap.

use std::cmp::Reverse;
use std::collections::hash_map::Entry;
use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::global::access::{Coalesced, LaneRows};
use crate::global::{GlobalAccess, Operation, Rows};
use crate::ones;

const CHUNK_BYTES: u64 = u64::BITS as u64;
/// So many neighbouring chunks lie together, since they tend to be touched together.
const BLOCK_CHUNKS: u64 = 16;
const BLOCK_BYTES: u64 = BLOCK_CHUNKS * CHUNK_BYTES;
const MOST_COVERED: usize = 4;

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

/// What has been touched of some neighbouring chunks.
#[derive(Debug)]
struct Block {
    /// A bit for each byte. Most accesses find theirs set, and look no further.
    seen: [u64; BLOCK_CHUNKS as usize],
    /// The first instruction to touch it, and often the only one.
    instruction: u32,
    /// The bytes that another was the first to touch.
    others: Vec<First>,
}

#[derive(Clone, Copy, Debug)]
struct First {
    instruction: u32,
    /// In its block.
    chunk: u8,
    bits: u64,
}

impl Block {
    #[inline(never)]
    fn new(instruction: u32) -> Box<Self> {
        Box::new(Self { seen: [0; _], instruction, others: Vec::new() })
    }

    #[inline(always)]
    fn add(&mut self, touch: First) {
        let seen = &mut self.seen[usize::from(touch.chunk)];
        let bits = touch.bits & !*seen;
        if bits != 0 {
            *seen |= bits;
            self.attribute(First { bits, ..touch });
        }
    }

    #[inline(never)]
    fn attribute(&mut self, new: First) {
        if new.instruction == self.instruction {
            return;
        }
        let is_alike = |it: &&mut First| it.chunk == new.chunk && it.instruction == new.instruction;
        match self.others.iter_mut().rfind(is_alike) {
            Some(old) => old.bits |= new.bits,
            None => self.others.push(new),
        }
    }

    /// All its bytes, each under the instruction that was the first to touch it.
    fn into_firsts(self) -> impl Iterator<Item = First> {
        let Self { mut seen, instruction, others } = self;
        others.iter().for_each(|other| seen[usize::from(other.chunk)] &= !other.bits);
        (0..).zip(seen).map(move |(chunk, bits)| First { instruction, chunk, bits }).chain(others)
    }
}

/// What has been touched in one class.
#[derive(Debug, Default)]
struct Blocks {
    by_number: FxHashMap<u64, Box<Block>>,
    /// A few long ranges that have been touched in every byte, and so need no look at a block. The
    /// groups of a product read an operand again and again.
    covered: Vec<Range<u64>>,
}

impl Blocks {
    #[inline(always)]
    fn add(&mut self, Range { mut start, end }: Range<u64>, instruction: u32) {
        if self.covered.iter().any(|it| it.start <= start && end <= it.end) {
            return;
        }
        while start < end {
            let number = start / BLOCK_BYTES;
            let block = self.by_number.entry(number).or_insert_with(|| Block::new(instruction));
            while start < end && start / BLOCK_BYTES == number {
                let count = (end - start).min(CHUNK_BYTES - start % CHUNK_BYTES);
                let bits = u64::MAX >> (CHUNK_BYTES - count) << (start % CHUNK_BYTES);
                let chunk = (start / CHUNK_BYTES % BLOCK_CHUNKS) as u8;
                block.add(First { instruction, chunk, bits });
                start += count;
            }
        }
    }

    fn find_covered(&mut self) {
        let full = self.by_number.iter().filter(|(_, block)| block.seen == [u64::MAX; _]);
        let mut numbers = Vec::from_iter(full.map(|(&number, _)| number));
        numbers.sort_unstable();
        let bytes = |row: &[u64]| row[0] * BLOCK_BYTES..(row[row.len() - 1] + 1) * BLOCK_BYTES;
        let mut rows = Vec::from_iter(numbers.chunk_by(|&a, &b| b == a + 1));
        rows.sort_by_key(|row| Reverse(row.len()));
        self.covered = rows.into_iter().take(MOST_COVERED).map(bytes).collect();
    }
}

/// A footprint that is still growing.
#[derive(Debug, Default)]
pub(crate) struct Touched(Vec<(Class, Blocks)>);

impl Touched {
    #[inline]
    pub fn add(&mut self, access: &GlobalAccess, bytes: &Coalesced, stage: Stage) {
        let effect = match access.operation {
            Operation::Load | Operation::LoadOfInput => Effect::Read,
            Operation::Store => Effect::Write,
            Operation::Update { .. } => Effect::Update,
        };
        let class = Class { effect, observes: access.observes, stage };
        match bytes {
            Coalesced::Lanes(rows) => self.add_lanes(class, access.instruction, rows, 0),
            Coalesced::Rows(all) => {
                let blocks = self.of_class(class);
                for row in all.iter().flat_map(|rows| rows.iter()) {
                    blocks.add(row, access.instruction);
                }
            }
        }
    }

    /// `offset` is added to each address.
    #[inline(always)]
    pub fn add_lanes(&mut self, class: Class, instruction: u32, rows: &LaneRows, offset: u64) {
        let blocks = self.of_class(class);
        let mut last = 0..0;
        for first in ones(rows.distinct_starts()) {
            let row = rows.row(first);
            let row = Rows::one(row.start.wrapping_add(offset), row.bytes).row(0);
            // Where a warp spans rows of its block of threads, they often read the same bytes.
            if row != last {
                blocks.add(row.clone(), instruction);
            }
            last = row;
        }
    }

    #[inline(always)]
    fn of_class(&mut self, class: Class) -> &mut Blocks {
        let index = self.0.iter().position(|(own, _)| *own == class).unwrap_or_else(|| {
            self.0.push((class, Blocks::default()));
            self.0.len() - 1
        });
        &mut self.0[index].1
    }

    /// Makes later touches of what it has in every byte cheap. It takes time for every block.
    pub fn find_covered(&mut self) {
        self.0.iter_mut().for_each(|(_, blocks)| blocks.find_covered());
    }

    /// An empty one, which is to be [appended](Self::append) to this.
    pub fn sequel(&self) -> Self {
        let sequel = |(class, blocks): &(Class, Blocks)| {
            (*class, Blocks { covered: blocks.covered.clone(), ..Blocks::default() })
        };
        Self(self.0.iter().map(sequel).collect())
    }

    /// Drops blocks that would add nothing if it were [appended](Self::append) to `earlier`.
    pub fn drop_known(&mut self, earlier: &Self) {
        for (class, blocks) in &mut self.0 {
            let Some((_, known)) = earlier.0.iter().find(|(it, _)| it == class) else { continue };
            blocks.by_number.retain(|number, block| {
                let adds = |old: &Block| old.seen.iter().zip(block.seen).any(|(a, b)| b & !a != 0);
                known.by_number.get(number).is_none_or(|old| adds(old))
            });
        }
    }

    /// Takes in what was touched after all of its own.
    pub fn append(&mut self, later: Self) {
        for (class, blocks) in later.0 {
            let own = self.of_class(class);
            for (number, block) in blocks.by_number {
                match own.by_number.entry(number) {
                    Entry::Vacant(entry) => _ = entry.insert(block),
                    Entry::Occupied(mut entry) => {
                        block.into_firsts().for_each(|first| entry.get_mut().add(first));
                    }
                }
            }
        }
    }

    pub fn finish(self) -> Footprint {
        self.0.into_iter().map(|(class, blocks)| (class, touches(blocks))).collect()
    }
}

fn touches(blocks: Blocks) -> Vec<Touch> {
    let mut blocks = Vec::from_iter(blocks.by_number);
    blocks.sort_unstable_by_key(|&(number, _)| number);
    let mut all: Vec<Touch> = Vec::new();
    let mut in_block = Vec::new();
    for (number, block) in blocks {
        for First { instruction, chunk, mut bits } in block.into_firsts() {
            while bits != 0 {
                let first = bits.trailing_zeros();
                let count = (bits >> first).trailing_ones();
                bits &= u64::MAX.checked_shl(first + count).unwrap_or(0);
                let chunk = number * BLOCK_CHUNKS + u64::from(chunk);
                let start = chunk * CHUNK_BYTES + u64::from(first);
                in_block.push(Touch { bytes: start..start + u64::from(count), instruction });
            }
        }
        in_block.sort_unstable_by_key(|touch| touch.bytes.start);
        for touch in in_block.drain(..) {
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
            spans in prop::collection::vec(
                (0..2100u64, prop_oneof![0..300u64, 0..2100u64], 0..3u32),
                0..12,
            )
        ) {
            let [mut all, mut later] = [Touched::default(), Touched::default()];
            let mut plain = vec![None; 4200];
            for (index, (start, bytes, instruction)) in spans.into_iter().enumerate() {
                if index == 3 || index == 6 {
                    all.find_covered();
                    later = all.sequel();
                }
                let half = if index < 6 { &mut all } else { &mut later };
                half.of_class(Class::default()).add(start..start + bytes, instruction);
                for at in start..start + bytes {
                    plain[at as usize].get_or_insert(instruction);
                }
            }
            later.drop_known(&all);
            all.append(later);
            let touches = Vec::from_iter(all.finish().into_iter().flat_map(|(_, it)| it));
            prop_assert!(touches.is_sorted_by(|a, b| a.bytes.end <= b.bytes.start));
            let mut fast = vec![None; 4200];
            for Touch { bytes, instruction } in touches {
                bytes.for_each(|at| fast[at as usize] = Some(instruction));
            }
            prop_assert_eq!(fast, plain);
        }
    }
}
