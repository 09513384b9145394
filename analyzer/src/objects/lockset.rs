//! The mutexes that an access is made under, for predicting the races that another order of a mutex
//! would expose.
//!
//! Happens-before orders critical sections as they ran, and so hides such races. A second replay
//! leaves those edges out and passes over pairs that hold a common mutex: the hybrid detector of
//! O'Callahan and Choi, "Hybrid Dynamic Data Race Detection" (2003). That alone raises false alarms
//! where a critical section acts on what an earlier one wrote. So such a section keeps its edge, as
//! in Kini, Mathur and Viswanathan, "Dynamic Race Prediction in Linear Time" (2017), and a race is
//! an error only once the witness search has brought its accesses together.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use trace_formats::{ObjectId, SiteId};

use crate::clocks::LocksetId;

/// The mutexes held, each with the instruction that took it.
type Lockset = Vec<(ObjectId, SiteId)>;

/// Stands for every lockset that has no id left. It counts as holding every mutex.
const UNLISTED: LocksetId = LocksetId(u16::MAX);

#[derive(Debug)]
pub struct Locksets {
    sets: Vec<Lockset>,
    ids: FxHashMap<Lockset, LocksetId>,
    /// What each lockset has become on taking a mutex at a site, or with no site on freeing it.
    changes: FxHashMap<(u16, ObjectId, Option<SiteId>), LocksetId>,
    /// For each lockset, whether it has a lock and all its locks are known to be `dependent`.
    depends: Vec<bool>,
    /// The locks that acquire in this replay.
    acquiring: BTreeSet<SiteId>,
    /// The locks whose sections touch what an earlier section wrote, those that acquire included.
    pub dependent: BTreeSet<SiteId>,
}

impl Locksets {
    pub fn new(acquiring: BTreeSet<SiteId>) -> Self {
        let ids = FxHashMap::from_iter([(Lockset::new(), LocksetId::EMPTY)]);
        Self {
            sets: vec![Lockset::new()],
            ids,
            changes: FxHashMap::default(),
            depends: vec![false],
            dependent: acquiring.clone(),
            acquiring,
        }
    }

    pub fn acquires(&self, lock: SiteId) -> bool {
        self.acquiring.contains(&lock)
    }

    pub fn with(&mut self, id: LocksetId, mutex: ObjectId, lock: SiteId) -> LocksetId {
        self.change(id, mutex, Some(lock))
    }

    pub fn without(&mut self, id: LocksetId, mutex: ObjectId) -> LocksetId {
        self.change(id, mutex, None)
    }

    #[inline]
    fn change(&mut self, id: LocksetId, mutex: ObjectId, lock: Option<SiteId>) -> LocksetId {
        if let Some(&known) = self.changes.get(&(id.0, mutex, lock)) {
            return known;
        }
        let Some(mut set) = self.sets.get(usize::from(id.0)).cloned() else { return UNLISTED };
        match lock {
            Some(lock) => set.push((mutex, lock)),
            None => set.retain(|(held, _)| *held != mutex),
        }
        let changed = self.id_of(set);
        if changed != UNLISTED {
            self.changes.insert((id.0, mutex, lock), changed);
        }
        changed
    }

    fn id_of(&mut self, set: Lockset) -> LocksetId {
        if let Some(&id) = self.ids.get(&set) {
            return id;
        }
        let id = LocksetId(self.sets.len() as u16);
        if id != UNLISTED {
            self.ids.insert(set.clone(), id);
            self.sets.push(set);
            self.depends.push(false);
        }
        id
    }

    /// Whether two unordered accesses of one byte hold a common mutex. If the earlier one writes,
    /// the later one's section then depends on it.
    pub fn keeps_apart(&mut self, earlier: LocksetId, later: LocksetId, writes: bool) -> bool {
        if earlier == UNLISTED || later == UNLISTED {
            return true;
        }
        let locks: SmallVec<[_; 2]> = self.common_locks(earlier, later).collect();
        if writes && !locks.is_empty() {
            self.dependent.extend(&locks);
            self.depends[usize::from(later.0)] |= earlier == later;
        }
        !locks.is_empty()
    }

    /// Whether two accesses under this lockset are [kept apart](Self::keeps_apart), with no
    /// dependence left to learn from them.
    #[inline(always)]
    pub fn guards_and_depends(&self, id: LocksetId) -> bool {
        self.depends.get(usize::from(id.0)) == Some(&true)
    }

    /// The locks of `later` on mutexes that `earlier` holds too.
    fn common_locks(&self, earlier: LocksetId, later: LocksetId) -> impl Iterator<Item = SiteId> {
        let set = |id: LocksetId| self.sets.get(usize::from(id.0)).map_or(&[][..], Vec::as_slice);
        let earlier = set(earlier);
        let common = set(later)
            .iter()
            .filter(move |(mutex, _)| earlier.iter().any(|(held, _)| held == mutex));
        common.map(|&(_, lock)| lock)
    }
}
