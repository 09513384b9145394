//! One agent's definitions, and the patterns that its runs of accesses map to.

use std::hash::BuildHasher;
use std::rc::Rc;

use rustc_hash::{FxBuildHasher, FxHashMap};
use trace_formats::Access;

use super::fast::Renumbering;
use super::letter::{Letter, PhaseComponents};

/// New runs that become patterns at first sight. Most kernels have no more than this.
const TRUSTED_RUNS: u32 = 24;
/// How often any further run must come before it does. Until then its accesses go one by one.
const SIGHTINGS: u32 = 4;
const SIGHTING_SLOTS: usize = 256;
const MOST_RUNS: usize = 256;

#[derive(Debug)]
pub struct Definition {
    pub access: Access,
    pub letter: Option<Rc<Letter>>,
    /// The pattern that is this access alone.
    pub pattern: Option<u32>,
}

/// An access that completes on a phase barrier.
#[derive(Debug)]
pub struct Transfer {
    pub letter: Rc<Letter>,
    pub pattern: Option<u32>,
}

#[derive(Debug, Default)]
pub struct Alphabet {
    pub definitions: Vec<Definition>,
    pub transfers: FxHashMap<(u32, PhaseComponents), Transfer>,
    pub runs: FxHashMap<Box<[u32]>, u32>,
    /// Whether some definition touches a memory of another domain.
    pub reaches_out: bool,
    trusted: u32,
    /// The hash and count of recent runs that are not patterns. A collision only delays one.
    sightings: Vec<(u64, u32)>,
}

impl Alphabet {
    pub fn forget(&mut self) {
        self.definitions.clear();
        self.transfers.clear();
        self.runs.clear();
    }

    /// Notes a run that is not a pattern, and says whether it should become one.
    pub fn promotes(&mut self, run: &[u32]) -> bool {
        if self.trusted < TRUSTED_RUNS {
            self.trusted += 1;
            return true;
        }
        self.sightings.resize(SIGHTING_SLOTS, (0, 0));
        let hash = FxBuildHasher.hash_one(run);
        let slot = &mut self.sightings[hash as usize % SIGHTING_SLOTS];
        *slot = (hash, if slot.0 == hash { slot.1.saturating_add(1) } else { 1 });
        slot.1 >= SIGHTINGS && self.runs.len() < MOST_RUNS
    }

    pub fn renumber(&mut self, renumbering: &Renumbering) {
        let singles = self.definitions.iter_mut().map(|definition| &mut definition.pattern);
        for pattern in singles.chain(self.transfers.values_mut().map(|transfer| &mut transfer.pattern)) {
            *pattern = pattern.and_then(|old| renumbering[old as usize]);
        }
        self.runs.retain(|_, pattern| renumbering[*pattern as usize].map(|new| *pattern = new).is_some());
    }
}
