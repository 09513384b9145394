//! Names a race between a read and a write of which neither is first in every schedule.
//!
//! The pair alone cannot say which access was meant to come first. The accesses around it can:
//!
//! - An access comes second if it is a round ahead of the other, and its previous execution is
//!   ordered before the other.
//! - An access comes first if it follows a signal that the other waited for, with no wait in
//!   between.
//!
//! With neither sign, the pair keeps the order in which it was logged.

use trace_formats::AccessKind;

use super::log::{Cause, Pair, Race, Side};
use super::rule::Hazard;
use crate::Kind;
use crate::cursor::Streams;
use crate::draft::Point;
use crate::when::{Located, Query, Touched, scan};

/// What the context of a race shows.
#[derive(Clone, Copy, Debug, Default)]
pub struct Diagnosis {
    /// The access that was logged second was meant to be first.
    pub is_reversed: bool,
    /// The signal that should have followed the access that was meant to be first.
    pub early_release: Option<Point>,
}

/// One access of a pair, with what its stream shows.
#[derive(Clone, Copy)]
struct LocatedSide<'a> {
    side: &'a Side,
    located: Located,
}

pub fn diagnose(streams: Streams, races: &[Race]) -> Vec<Diagnosis> {
    let is_ambiguous = |pair: &Pair| {
        pair.cause == Cause::Concurrent
            && pair.hazard != Hazard::Unfenced
            && pair.kind != Kind::WriteAfterWrite
    };
    let pairs =
        || races.iter().map(|race| &race.example).enumerate().filter(|(_, it)| is_ambiguous(it));
    let queries: Vec<_> = pairs()
        .flat_map(|(_, pair)| [query(pair, &pair.first), query(pair, &pair.second)])
        .collect();
    let mut diagnoses = vec![Diagnosis::default(); races.len()];
    for ((index, pair), answers) in pairs().zip(scan(streams, &queries).chunks(2)) {
        if let [Some(first), Some(second)] = *answers {
            let first = LocatedSide { side: &pair.first, located: first };
            let second = LocatedSide { side: &pair.second, located: second };
            diagnoses[index] = diagnose_pair(first, second);
        }
    }
    diagnoses
}

fn query(pair: &Pair, side: &Side) -> Query {
    let touched =
        Touched { memory: side.access.memory, kind: side.access.kind, bytes: pair.bytes.clone() };
    Query { point: side.point, offset: side.moment.offset, touched: Some(touched) }
}

fn diagnose_pair(first: LocatedSide, second: LocatedSide) -> Diagnosis {
    let is_reversed = if second.is_a_round_ahead_of(first) {
        false
    } else if first.is_a_round_ahead_of(second) {
        true
    } else {
        second.was_released_early_to(first) && !first.was_released_early_to(second)
    };
    let (leader, follower) = if is_reversed { (second, first) } else { (first, second) };
    Diagnosis { is_reversed, early_release: leader.release_to(follower) }
}

impl LocatedSide<'_> {
    /// Whether this access belongs to the round after `other`'s, in a loop that orders the two
    /// within a round. The race is then carried round the loop.
    fn is_a_round_ahead_of(self, other: Self) -> bool {
        let are_counts_whole =
            !self.located.when.is_after_loss && !other.located.when.is_after_loss;
        let earlier = self.located.earlier;
        are_counts_whole
            && earlier.repeats == other.located.earlier.repeats + 1
            && earlier.last_repeat.is_some_and(|position| position < other.side.known.operations)
    }

    /// The signal of this access's agent that `other` follows, if no wait lies between that signal
    /// and this access. A wait would mean that the agent has begun another round.
    fn release_to(self, other: Self) -> Option<Point> {
        let known = other.side.known;
        let position = known.operations.checked_sub(1).filter(|_| known.is_exact)?;
        let has_waited_since = self.located.last_wait.is_some_and(|wait| wait >= position);
        let release = Point { agent: self.side.point.agent, site: known.last_site?, position };
        (!has_waited_since).then_some(release)
    }

    /// Whether that signal was meant to cover this access.
    fn was_released_early_to(self, other: Self) -> bool {
        // If the agent has used these bytes since its last wait, the signal covers that use, and it
        // is a wait that this access lacks.
        let Located { earlier, last_wait, .. } = self.located;
        let has_used_them =
            earlier.last.is_some_and(|used| last_wait.is_none_or(|wait| wait < used));
        // A read comes first only if it has something to read.
        let is_written = other
            .located
            .earlier
            .last
            .is_some_and(|position| position < self.side.known.operations);
        let has_its_data = self.side.access.kind != AccessKind::Read || is_written;
        self.release_to(other).is_some() && !has_used_them && has_its_data
    }
}
