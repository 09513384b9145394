//! Finds patterns that the fast detector can drop, so that its work does not grow with the square
//! of the instructions or of the agents that touch the same bytes.
//!
//! **Covered.** Of two accesses by one lane of the same bytes in the same way, the later has the
//! later epoch, so whatever races with the earlier races with the later too. FastTrack keeps only
//! the later for that reason. This keeps several, so that a report can list the sites.
//!
//! **Reported.** Where many agents race at one instruction, the oldest go. They are part of an
//! error already.
//!
//! Either way a race may list fewer pairs than it has, and is then marked as overflowed.

use std::hash::{BuildHasher, Hash};

use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use super::access::PreparedAccess;
use super::fast::Renumbering;
use super::log::RaceLog;
use super::pattern::Pattern;

/// How many of one agent's like patterns are kept between two operations on objects.
const COVERED_KEPT: usize = 16;
/// Likewise for all the patterns that start in one row of this many bytes.
const ROW_KEPT: usize = 64;
const ROW_BYTES: u32 = 128;
/// How many agents are kept that race at one instruction on the same bytes. A block has no more.
const REPORTED_KEPT: usize = 32;

/// A pattern that can go.
#[derive(Clone, Copy, Debug)]
pub struct Redundant {
    pub old: u32,
    /// The later pattern that stands for it from now on.
    pub cover: Option<u32>,
}

/// The newest patterns that look alike. A collision of keys only keeps a pattern that could go.
#[derive(Debug, Default)]
pub struct Redundancy {
    alike: FxHashMap<u64, SmallVec<[u32; 4]>>,
}

impl Redundancy {
    /// Notes the first execution of a pattern, and returns the patterns that can go.
    pub fn note(
        &mut self,
        patterns: &[Pattern],
        id: u32,
        log: &mut RaceLog,
    ) -> [Option<Redundant>; 3] {
        let new = &patterns[id as usize];
        let head = &*new.members[0].prepared;
        let first_bytes = head.segments.first().map(|segment| (segment.start, segment.end));
        let sort = (head.access.memory, head.access.kind, new.members.len());
        let shape = (sort, first_bytes);

        let interval = (new.agent, new.moment.position);
        let covered = self.push_covering(patterns, (shape, interval), id, COVERED_KEPT);
        // Branches give one row of words a shape for each set of lanes.
        let row = first_bytes.map(|(start, _)| start / ROW_BYTES);
        let covered_in_row = self.push_covering(patterns, (sort, row, interval), id, ROW_KEPT);

        let has_raced = |pattern| accesses(pattern).all(|access| access.error.get().is_some());
        let reported =
            has_raced(new).then(|| self.push((shape, head.access.site), id, REPORTED_KEPT));
        let reported = reported.flatten().filter(|&old| patterns[old as usize].agent != new.agent);
        let errors = reported.iter().flat_map(|&old| accesses(&patterns[old as usize]));
        errors.filter_map(|access| access.error.get()).for_each(|race| log.mark_overflowed(race));
        [covered, covered_in_row, reported.map(|old| Redundant { old, cover: None })]
    }

    /// Like [`Self::push`], but gives the oldest only if one of those that stay covers it.
    fn push_covering(
        &mut self,
        patterns: &[Pattern],
        key: impl Hash + Copy,
        id: u32,
        kept: usize,
    ) -> Option<Redundant> {
        let old = self.push(key, id, kept).filter(|&old| !patterns[old as usize].is_dropped)?;
        let covers = |&&new: &&u32| {
            let new = &patterns[new as usize];
            !new.is_dropped && is_covered(&patterns[old as usize], new)
        };
        // Patterns are numbered in the order of their first executions, so all these are later.
        let cover = *self.alike[&FxBuildHasher.hash_one(key)].iter().rev().find(covers)?;
        accesses(&patterns[cover as usize]).for_each(|access| access.covers_others.set(true));
        Some(Redundant { old, cover: Some(cover) })
    }

    /// Appends a pattern to those with this key, and takes out the oldest if there are too many.
    fn push(&mut self, key: impl Hash, id: u32, kept: usize) -> Option<u32> {
        let alike = self.alike.entry(FxBuildHasher.hash_one(key)).or_default();
        alike.push(id);
        (alike.len() > kept).then(|| alike.remove(0))
    }

    pub fn renumber(&mut self, renumbering: &Renumbering) {
        self.alike.retain(|_, alike| {
            alike.retain(|id| renumbering[*id as usize].map(|new| *id = new).is_some());
            !alike.is_empty()
        });
    }
}

fn accesses(pattern: &Pattern) -> impl Iterator<Item = &PreparedAccess> {
    pattern.members.iter().map(|member| &*member.prepared)
}

fn is_covered(old: &Pattern, new: &Pattern) -> bool {
    // A pattern that repeats would only be built again.
    let is_straight_line = old.uses <= 1
        && old.copies.is_empty()
        && accesses(old).all(|access| access.patterns_made.get() == 1);
    is_straight_line
        && old.members.len() == new.members.len()
        && accesses(old).zip(accesses(new)).all(|(old, new)| new.covers(old))
}
