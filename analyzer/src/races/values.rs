//! What the values of two stores make of their race.
//!
//! Whichever of two equal values lands last, memory holds the same. So such stores do not race,
//! though each still races with a reader that it is not ordered with.

use trace_formats::Strength;

use super::access::{Instance, PreparedAccess, Segment};
use super::log::Collision;
use super::rule::{self, Hazard};
use crate::clocks::HappensBefore;

/// One lane's part of an access, with what it stores.
#[derive(Clone, Copy, Debug)]
pub struct Stored {
    pub lane: u8,
    start: u32,
    end: u32,
    /// 0 if the value is unknown, and for a read.
    digest: u32,
    /// The epoch of the last execution that this one stands for and that stored something else, or
    /// 0. A detector keeps only the last execution, and must not forget that.
    pub differed_at: u32,
}

impl Stored {
    #[inline]
    pub fn new(segment: &Segment, digests: &[u32]) -> Self {
        let &Segment { start, end, lane, index } = segment;
        let digest = digests.get(usize::from(index)).copied().unwrap_or(0);
        Self { lane, start, end, digest, differed_at: 0 }
    }

    pub fn unknown(self) -> Self {
        Self { digest: 0, ..self }
    }

    /// A digest covers a whole span, so spans of other bytes cannot be compared.
    #[inline]
    fn is_comparable(self, other: Self) -> bool {
        self.digest != 0 && other.digest != 0 && (self.start, self.end) == (other.start, other.end)
    }

    #[inline]
    pub fn equals(self, other: Self) -> bool {
        self.is_comparable(other) && self.digest == other.digest
    }
}

/// Judges parts of two conflicting accesses that share a byte.
#[inline]
pub fn hazard(
    clocks: &HappensBefore,
    earlier: &Instance,
    theirs: Stored,
    later: &PreparedAccess,
    ours: Stored,
) -> Option<Hazard> {
    let are_stores = earlier.prepared.writes() && later.writes();
    let is_one_store = are_stores && earlier.prepared.access.site == later.access.site;
    let mut earlier = *earlier;
    if are_stores && theirs.equals(ours) {
        if is_one_store || theirs.differed_at == 0 {
            return None;
        }
        earlier.epoch = theirs.differed_at;
    }
    match rule::hazard(clocks, &earlier, theirs.lane, later, ours.lane)? {
        Hazard::Race if is_one_store => Some(difference(later, theirs, ours)),
        other => Some(other),
    }
}

/// How two values of `store` differ, that are not known to be equal.
fn difference(store: &PreparedAccess, a: Stored, b: Stored) -> Hazard {
    if !a.is_comparable(b) {
        Hazard::IndistinctStores
    } else if store.rounds && a.digest >> u8::BITS == b.digest >> u8::BITS {
        Hazard::RoundedStores
    } else {
        Hazard::UnequalStores
    }
}

/// The bytes to which lanes in lockstep store different values at once. Lockstep orders
/// instructions, and not the lanes of one.
pub fn lockstep_collisions(store: &PreparedAccess, digests: &[u32]) -> Vec<Collision> {
    let collision = |pair: &[Segment]| {
        let [a, b] = [0, 1].map(|index| Stored::new(&pair[index], digests));
        let is_at_odds = a.start == b.start && a.lane != b.lane && a.digest != b.digest;
        is_at_odds.then(|| {
            let hazard = match difference(store, a, b) {
                Hazard::UnequalStores => Hazard::UnequalLanes,
                milder => milder,
            };
            Collision { hazard, lanes: (a.lane, b.lane), bytes: a.start..a.end }
        })
    };
    let takes_turns =
        store.access.collective || matches!(store.access.strength, Strength::Atomic(_));
    if takes_turns || !store.writes() {
        return Vec::new();
    }
    store.segments.windows(2).filter_map(collision).collect()
}
