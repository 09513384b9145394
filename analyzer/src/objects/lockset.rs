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

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;
use trace_formats::{AgentId, Group, ObjectId, SiteId};

use crate::clocks::LocksetId;

/// Sorted. It leaves out the locks' sites, of which a trace may have one for each line.
type Lockset = SmallVec<[ObjectId; 2]>;

/// Stands for every lockset that has no id left. It counts as holding every mutex.
const UNLISTED: LocksetId = LocksetId(u16::MAX);

/// A mutex that is held, and the instruction that took it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hold {
    mutex: ObjectId,
    lock: SiteId,
}

#[derive(Debug)]
pub struct Locksets {
    sets: IndexSet<Lockset, FxBuildHasher>,
    /// For each agent, sorted by mutex.
    holds: Vec<Vec<Hold>>,
    /// For each site, whether it is a lock that acquires in this replay.
    acquires: Vec<bool>,
    /// Likewise, whether it does or its section touches what an earlier section wrote.
    depends: Vec<bool>,
    /// A pair of accesses was passed over only because a lockset had no id.
    pub has_overflowed: bool,
}

impl Locksets {
    pub fn new(group: &Group, acquiring: &BTreeSet<SiteId>) -> Self {
        let mut acquires = vec![false; group.sites.len()];
        acquiring.iter().for_each(|lock| acquires[lock.index()] = true);
        Self {
            sets: IndexSet::from_iter([Lockset::new()]),
            holds: vec![Vec::new(); group.agents.len()],
            depends: acquires.clone(),
            acquires,
            has_overflowed: false,
        }
    }

    pub fn acquires(&self, lock: SiteId) -> bool {
        self.acquires[lock.index()]
    }

    /// The locks whose sections touch what an earlier section wrote, those that acquire included.
    pub fn dependent_locks(&self) -> BTreeSet<SiteId> {
        let sites = (0..).map(SiteId).zip(&self.depends);
        sites.filter_map(|(site, &depends)| depends.then_some(site)).collect()
    }

    pub fn holds(&self, agent: AgentId) -> &[Hold] {
        &self.holds[agent.index()]
    }

    /// Returns the agent's new lockset.
    pub fn take(&mut self, agent: AgentId, mutex: ObjectId, lock: SiteId) -> LocksetId {
        let holds = &mut self.holds[agent.index()];
        holds.insert(holds.partition_point(|hold| hold.mutex < mutex), Hold { mutex, lock });
        self.lockset_of(agent)
    }

    /// Returns the agent's new lockset.
    pub fn free(&mut self, agent: AgentId, mutex: ObjectId) -> LocksetId {
        self.holds[agent.index()].retain(|hold| hold.mutex != mutex);
        self.lockset_of(agent)
    }

    fn lockset_of(&mut self, agent: AgentId) -> LocksetId {
        let set: Lockset = self.holds(agent).iter().map(|hold| hold.mutex).collect();
        let index = match self.sets.get_index_of(&set) {
            Some(index) => index,
            None if self.sets.len() == usize::from(UNLISTED.0) => return UNLISTED,
            None => self.sets.insert_full(set).0,
        };
        LocksetId(index as u16)
    }

    /// Whether an earlier access of a byte and the one that `agent` is making hold a common mutex.
    /// If the earlier one writes, the agent's section then depends on it.
    pub fn keeps_apart(&mut self, earlier: LocksetId, agent: AgentId, writes: bool) -> bool {
        let holds = &self.holds[agent.index()];
        let Some(earlier) = self.sets.get_index(earlier.0.into()) else {
            self.has_overflowed |= !holds.is_empty();
            return !holds.is_empty();
        };
        let mut are_apart = false;
        for hold in holds.iter().filter(|hold| earlier.binary_search(&hold.mutex).is_ok()) {
            self.depends[hold.lock.index()] |= writes;
            are_apart = true;
        }
        are_apart
    }

    /// Whether the agent's accesses are [kept apart](Self::keeps_apart) from others under `own`,
    /// its lockset, with no dependence left to learn from them.
    #[inline(always)]
    pub fn guards_and_depends(&self, agent: AgentId, own: LocksetId) -> bool {
        ![LocksetId::EMPTY, UNLISTED].contains(&own)
            && self.holds(agent).iter().all(|hold| self.depends[hold.lock.index()])
    }
}
