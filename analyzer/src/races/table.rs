//! One agent's table of accesses, and the patterns that its runs of accesses map to.
//!
//! Which runs become patterns changes only the speed: a run that is none is checked access by
//! access.

use std::hash::BuildHasher;
use std::rc::Rc;

use rustc_hash::{FxBuildHasher, FxHashMap};
use trace_formats::Access;

use super::access::{PhaseComponents, PreparedAccess};
use super::discipline::Touch;
use super::fast::{CopyId, Renumbering};
use super::screen::Plan;

/// New runs that become patterns at first sight. Most kernels have no more than this. A chunk of a
/// longer run starts anywhere, so it is never one of them.
const TRUSTED_RUNS: u32 = 24;
/// How often any further run must come before it does. Until then its accesses go one by one.
const OCCURRENCES: u32 = 4;
const OCCURRENCE_SLOTS: usize = 256;
const MOST_RUNS: usize = 256;
/// Links grow with the square of the patterns that overlap, so past this many runs a new one
/// becomes a copy where it can. A race with copies is told by the last of them, so short kernels
/// keep theirs apart.
const RUNS_KEPT_APART: usize = 8;

/// What a replay has learnt of an access.
#[derive(Debug)]
pub struct Definition {
    pub is_global: bool,
    /// It touches no byte that the screen suspects.
    pub is_cleared: bool,
    pub prepared: Option<Rc<PreparedAccess>>,
    /// The pattern that is this access alone.
    pub pattern: Option<u32>,
}

/// An access that completes on a phase barrier.
#[derive(Debug)]
pub struct Transfer {
    pub prepared: Rc<PreparedAccess>,
    pub pattern: Option<u32>,
}

#[derive(Debug, Default)]
pub struct AccessTable {
    pub accesses: Vec<Access>,
    /// For each of those.
    pub definitions: Vec<Definition>,
    /// Likewise, in a replay with a screen.
    pub plans: Vec<Plan>,
    /// Likewise, in one that tests the lock discipline.
    pub touches: Vec<Touch>,
    pub transfers: FxHashMap<(u32, PhaseComponents), Transfer>,
    /// The runs that are patterns, by their [`sample_key`].
    runs: FxHashMap<u64, (Box<[u32]>, CopyId)>,
    /// Their patterns, by a sample of their addresses.
    shapes: FxHashMap<u64, u32>,
    /// Whether some definition touches a memory of another domain.
    pub has_remote_access: bool,
    /// Whether some definition touches global memory. Such an access is in no pattern.
    pub has_global_access: bool,
    trusted: u32,
    /// The hash and count of recent runs that are not patterns. A collision only delays one.
    occurrences: Vec<(u64, u32)>,
}

impl AccessTable {
    pub fn forget(&mut self) {
        self.accesses.clear();
        self.definitions.clear();
        self.plans.clear();
        self.touches.clear();
        self.transfers.clear();
        self.runs.clear();
        self.shapes.clear();
    }

    pub fn is_global(&self, id: u32) -> bool {
        self.has_global_access && self.definitions.get(id as usize).is_some_and(|it| it.is_global)
    }

    pub fn are_cleared(&self, run: &[u32]) -> bool {
        run.iter().all(|&id| self.definitions.get(id as usize).is_some_and(|it| it.is_cleared))
    }

    /// The pattern that these accesses are, if executing it is all that they need.
    #[inline(always)]
    pub fn known(&self, ids: &[u32]) -> Option<CopyId> {
        match ids {
            _ if self.has_remote_access => None,
            [] => None,
            [id] => self.definitions.get(*id as usize)?.pattern.map(|pattern| (pattern, 0)),
            _ => self.pattern_of(ids),
        }
    }

    #[inline(always)]
    pub fn pattern_of(&self, run: &[u32]) -> Option<CopyId> {
        self.runs
            .get(&sample_key(run))
            .filter(|(known, _)| **known == *run)
            .map(|(_, pattern)| *pattern)
    }

    pub fn add_run(&mut self, run: &[u32], pattern: u32, copy: u32) {
        self.runs.insert(sample_key(run), (run.into(), (pattern, copy)));
        self.shapes.extend(self.shape(run).map(|shape| (shape, pattern)));
    }

    fn shape(&self, run: &[u32]) -> Option<u64> {
        let base = |index: usize| Some(self.accesses.get(run[index] as usize)?.base);
        Some(FxBuildHasher.hash_one((
            run.len(),
            base(0)?,
            base(run.len() / 2)?,
            base(run.len() - 1)?,
        )))
    }

    /// The pattern that a new run is likely to be a copy of.
    pub fn original_of(&self, run: &[u32]) -> Option<u32> {
        let has_room = (RUNS_KEPT_APART..MOST_RUNS).contains(&self.runs.len());
        let original = self.shapes.get(&self.shape(run).filter(|_| has_room)?)?;
        (!self.runs.contains_key(&sample_key(run))).then_some(*original)
    }

    /// Notes a run that is not a pattern, and says whether it should become one.
    pub fn promotes(&mut self, run: &[u32], is_chunk: bool) -> bool {
        if self.runs.contains_key(&sample_key(run)) {
            return false;
        } else if self.trusted < TRUSTED_RUNS && !is_chunk {
            self.trusted += 1;
            return true;
        }
        self.occurrences.resize(OCCURRENCE_SLOTS, (0, 0));
        let hash = FxBuildHasher.hash_one(run);
        let slot = &mut self.occurrences[hash as usize % OCCURRENCE_SLOTS];
        *slot = (hash, if slot.0 == hash { slot.1.saturating_add(1) } else { 1 });
        slot.1 >= OCCURRENCES && self.runs.len() < MOST_RUNS
    }

    /// Forgets a pattern that starts with the access `id`, so that its next execution is a first.
    pub fn drop_pattern(&mut self, pattern: u32, id: u32) {
        match self.definitions.get_mut(id as usize) {
            Some(definition) if definition.pattern == Some(pattern) => definition.pattern = None,
            _ => {
                self.runs.retain(|_, (_, (known, _))| *known != pattern);
                self.shapes.retain(|_, known| *known != pattern);
            }
        }
    }

    /// Frees the prepared accesses that nothing else holds. One that comes again is prepared
    /// again, as if its stream had defined it anew.
    pub fn drop_unused_prepared(&mut self) {
        for definition in &mut self.definitions {
            definition.prepared.take_if(|prepared| Rc::strong_count(prepared) == 1);
        }
    }

    pub fn renumber(&mut self, renumbering: &Renumbering) {
        let singles = self.definitions.iter_mut().map(|definition| &mut definition.pattern);
        for pattern in
            singles.chain(self.transfers.values_mut().map(|transfer| &mut transfer.pattern))
        {
            *pattern = pattern.and_then(|old| renumbering[old as usize]);
        }
        let survives =
            |pattern: &mut u32| renumbering[*pattern as usize].map(|new| *pattern = new).is_some();
        self.runs.retain(|_, (_, (pattern, _))| survives(pattern));
        self.shapes.retain(|_, pattern| survives(pattern));
    }
}

/// A key that costs less than hashing the whole run. Of runs that share one, only the first is a
/// pattern.
#[inline]
fn sample_key(run: &[u32]) -> u64 {
    let ids = [run[0], run[run.len() / 2], run[run.len() - 1]];
    ids.into_iter().fold(run.len() as u64, |key, id| key << 16 ^ u64::from(id))
}
