//! A group's timings in the order in which they begin, whatever order they were written in.
//!
//! This is the k-way merge of an external sort (Knuth, TAOCP volume 3, section 5.4.1), with the
//! trace's chunks as its runs. A chunk is read when the merge reaches its first cycle. Where too
//! many overlap in time, each holds only a part of itself and is read again for the next.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use trace_formats::Timing;

use super::survey::{Chunk, Input};

/// The timings that all open chunks hold together: 40 MiB.
pub const HELD_TIMINGS: usize = 1 << 20;
/// No chunk is read more often than this, which keeps time linear where memory cannot stay flat.
const MOST_READS: usize = 16;

/// Of timings that begin together the shortest is first, so that the last arrival at a barrier
/// comes before an arrival for its next generation.
type Key = (u64, u64);

fn key(timing: &Timing) -> Key {
    (timing.begin, timing.cycles.unwrap_or(u64::MAX))
}

pub struct Merge<'a> {
    input: Input<'a>,
    runs: Vec<Run>,
    /// For each run that has more, a key that its next timing is not below.
    heap: BinaryHeap<Reverse<(Key, usize)>>,
    /// How many timings a run may hold.
    window: usize,
    scratch: Vec<Timing>,
}

struct Run {
    chunk: usize,
    /// The next timings, last first.
    held: Vec<Timing>,
    /// How many have been read into `held` so far.
    taken: usize,
    has_unread: bool,
}

impl<'a> Merge<'a> {
    pub fn new(input: Input<'a>, chunks: &[Chunk], held_timings: usize) -> Self {
        let run = |chunk: &Chunk| Run {
            chunk: chunk.number,
            held: Vec::new(),
            taken: 0,
            has_unread: true,
        };
        let entry = |(run, chunk): (usize, &Chunk)| Reverse(((*chunk.begins.start(), 0), run));
        Self {
            input,
            runs: chunks.iter().map(run).collect(),
            heap: chunks.iter().enumerate().map(entry).collect(),
            window: held_timings / most_overlapping(chunks).max(1),
            scratch: Vec::new(),
        }
    }
}

impl Iterator for Merge<'_> {
    type Item = Timing;

    fn next(&mut self) -> Option<Timing> {
        loop {
            let mut top = self.heap.peek_mut()?;
            let Reverse((bound, index)) = &mut *top;
            let run = &mut self.runs[*index];
            let timing = run.held.pop();
            if timing.is_none() {
                run.refill(self.input, self.window, &mut self.scratch);
            }
            match run.held.last() {
                Some(next) => *bound = key(next),
                None if run.has_unread => {}
                None => {
                    run.held = Vec::new();
                    PeekMut::pop(top);
                }
            }
            if timing.is_some() {
                return timing;
            }
        }
    }
}

impl Run {
    fn refill(&mut self, input: Input, window: usize, chunk: &mut Vec<Timing>) {
        // The survey has reported the chunk's faults.
        input.read_chunk(self.chunk, chunk);
        chunk.sort_by_key(key);
        let window = window.max(chunk.len().div_ceil(MOST_READS));
        let unread = chunk.get(self.taken..).unwrap_or_default();
        self.has_unread = unread.len() > window;
        self.held.extend(unread.iter().take(window).rev());
        self.taken += self.held.len();
    }
}

/// The most chunks that are open at one cycle.
fn most_overlapping(chunks: &[Chunk]) -> usize {
    let mut starts: Vec<_> = chunks.iter().map(|chunk| *chunk.begins.start()).collect();
    let mut ends: Vec<_> = chunks.iter().map(|chunk| *chunk.begins.end()).collect();
    starts.sort_unstable();
    ends.sort_unstable();
    let open = |(start, opened): (&u64, usize)| opened - ends.partition_point(|end| end < start);
    starts.iter().zip(1..).map(open).max().unwrap_or(0)
}
