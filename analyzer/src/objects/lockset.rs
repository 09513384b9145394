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
    /// The locks that acquire in this replay.
    acquiring: BTreeSet<SiteId>,
    /// The locks whose sections touch what an earlier section wrote, those that acquire included.
    pub dependent: BTreeSet<SiteId>,
}

impl Locksets {
    pub fn new(acquiring: BTreeSet<SiteId>) -> Self {
        let ids = FxHashMap::from_iter([(Lockset::new(), LocksetId::EMPTY)]);
        Self { sets: vec![Lockset::new()], ids, dependent: acquiring.clone(), acquiring }
    }

    pub fn acquires(&self, lock: SiteId) -> bool {
        self.acquiring.contains(&lock)
    }

    pub fn with(&mut self, id: LocksetId, mutex: ObjectId, lock: SiteId) -> LocksetId {
        self.change(id, |set| set.push((mutex, lock)))
    }

    pub fn without(&mut self, id: LocksetId, mutex: ObjectId) -> LocksetId {
        self.change(id, |set| set.retain(|(held, _)| *held != mutex))
    }

    fn change(&mut self, id: LocksetId, change: impl FnOnce(&mut Lockset)) -> LocksetId {
        let Some(mut set) = self.sets.get(usize::from(id.0)).cloned() else { return UNLISTED };
        change(&mut set);
        if let Some(&id) = self.ids.get(&set) {
            return id;
        }
        let id = LocksetId(self.sets.len() as u16);
        if id != UNLISTED {
            self.ids.insert(set.clone(), id);
            self.sets.push(set);
        }
        id
    }

    /// Whether two accesses hold a common mutex.
    pub fn exclude(&self, a: LocksetId, b: LocksetId) -> bool {
        a == UNLISTED || b == UNLISTED || self.common_locks(a, b).next().is_some()
    }

    /// Notes that an access under `later` touches what one under `earlier` wrote.
    pub fn note_dependence(&mut self, earlier: LocksetId, later: LocksetId) {
        let locks: Vec<_> = self.common_locks(earlier, later).collect();
        self.dependent.extend(locks);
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
