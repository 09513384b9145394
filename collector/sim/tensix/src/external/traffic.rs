//! Finds, in a dry run, the accesses to outside memory that could race.
//!
//! The host orders two launches if it waits for all tiles in between. So an access is compared only
//! with those of its own launch, and with earlier ones that their kernels never waited for.

use std::collections::BTreeSet;
use std::ops::Range;

use trace_formats::AgentId;

use super::Area;
use crate::arch::Xy;
use crate::trace::{Sequence, WorkQueue};

/// One request's access to one area.
#[derive(Clone, Debug)]
pub struct Touch {
    pub area: Area,
    pub bytes: Range<u32>,
    pub writes: bool,
    /// It is a multicast, which lands on every idle tile in its rectangle. That matters only to a
    /// reader.
    pub is_stray: bool,
    pub sender: Xy,
    pub work: (AgentId, WorkQueue, Sequence),
}

impl Touch {
    fn conflicts_with(&self, other: &Self) -> bool {
        match (self.writes, other.writes) {
            (true, true) => !self.is_stray && !other.is_stray,
            (one, another) => one || another,
        }
    }
}

#[derive(Debug, Default)]
pub struct Traffic {
    touches: Vec<Touch>,
    /// The areas of the accesses that earlier launches have left in flight.
    left_in: BTreeSet<Area>,
    pub contested: BTreeSet<Area>,
    /// The pairs of tiles that must be checked together.
    pub links: BTreeSet<(Xy, Xy)>,
}

impl Traffic {
    pub fn add(&mut self, touch: Touch) {
        self.touches.push(touch);
    }

    pub fn add_host_write(&mut self, area: Area) {
        self.contested.extend(self.left_in.get(&area));
    }

    /// Compares the accesses so far, and keeps those that are not complete.
    pub fn end_launch(&mut self, mut is_complete: impl FnMut(&Touch) -> bool) {
        self.touches.sort_by_key(|touch| (touch.area, touch.bytes.start));
        for touches in self.touches.chunk_by(|a, b| a.area == b.area) {
            // Those that start no later and may still overlap: the reads, and the writes.
            let mut open: [Vec<&Touch>; 2] = Default::default();
            for touch in touches {
                for earlier in &mut open[usize::from(!touch.writes)..] {
                    earlier.retain(|other| other.bytes.end > touch.bytes.start);
                    for other in earlier.iter().filter(|other| other.conflicts_with(touch)) {
                        self.contested.insert(touch.area);
                        self.links.insert((
                            other.sender.min(touch.sender),
                            other.sender.max(touch.sender),
                        ));
                    }
                }
                // Many equal accesses of one tile would cost their square, and add nothing.
                let own = &mut open[usize::from(touch.writes)];
                let is_repeat = |last: &&Touch| {
                    (&last.bytes, last.sender, last.is_stray)
                        == (&touch.bytes, touch.sender, touch.is_stray)
                };
                if !own.last().is_some_and(is_repeat) {
                    own.push(touch);
                }
            }
        }
        self.touches.retain(|touch| !is_complete(touch));
        self.left_in = self.touches.iter().filter(|it| !it.is_stray).map(|it| it.area).collect();
    }
}

#[cfg(test)]
mod tests {
    use trace_device::mix;

    use super::*;

    fn random_touch(seed: u64) -> Touch {
        let pick = |field, count: u64| ((mix(mix(1, seed), field) >> 20) % count) as u32;
        let start = pick(0, 60);
        Touch {
            area: Area { tile: Xy(pick(1, 3) as u8, 0), start: 0 },
            bytes: start..start + 1 + pick(2, 8),
            writes: pick(3, 3) == 0,
            is_stray: pick(4, 4) == 0,
            sender: Xy(pick(5, 6) as u8, 18),
            work: (AgentId(0), WorkQueue::Packer, 0),
        }
    }

    #[test]
    fn the_sweep_finds_what_comparing_every_pair_does() {
        let mut contested = 0;
        for run in 0..500 {
            let touches: Vec<_> = (0..run % 25).map(|n| random_touch(100 * run + n)).collect();
            let mut swept = Traffic { touches: touches.clone(), ..Traffic::default() };
            swept.end_launch(|_| true);
            let mut plain = Traffic::default();
            for (index, a) in touches.iter().enumerate() {
                for b in touches[..index].iter().filter(|b| b.area == a.area) {
                    let overlap = a.bytes.start < b.bytes.end && b.bytes.start < a.bytes.end;
                    if overlap && a.conflicts_with(b) {
                        plain.contested.insert(a.area);
                        plain.links.insert((a.sender.min(b.sender), a.sender.max(b.sender)));
                    }
                }
            }
            contested += plain.contested.len();
            assert_eq!((swept.contested, swept.links), (plain.contested, plain.links), "{run}");
        }
        assert!(contested > 100);
    }
}
