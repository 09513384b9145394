//! Which group of a cohort runs next, and which wait for a word to change.

use std::collections::{BTreeMap, BTreeSet};

use crate::DeviceMemory;
use crate::global::port::{Reading, Watch};
use crate::run::Policy;

/// The turns for which a group may keep the others from running.
const PATIENCE: usize = 1 << 12;
/// Waiters are looked at once in as many slices as it takes to pay for this many words each.
const WORDS_PER_SLICE: usize = 8;

/// The groups that can run, by their position in the cohort.
pub(super) struct Ready {
    policy: Policy,
    agents: usize,
    /// By priority, the least first.
    queue: BTreeSet<(u64, usize)>,
    arrivals: u64,
    random: fastrand::Rng,
}

impl Ready {
    /// For groups of so many agents.
    pub fn new(policy: Policy, agents: usize) -> Self {
        let seed = if let Policy::Random(seed) = policy { seed } else { 0 };
        let random = fastrand::Rng::with_seed(seed);
        Self { policy, agents, queue: BTreeSet::new(), arrivals: 0, random }
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    /// Adds a group that has just started or woken.
    pub fn add(&mut self, position: usize) {
        let priority = match self.policy {
            Policy::Fair => return self.add_last(position),
            Policy::First => position as u32,
            Policy::Last => !(position as u32),
            Policy::Random(_) => self.random.u32(..),
        };
        self.queue.insert((priority.into(), position));
    }

    /// Adds a group that has used up its slice.
    pub fn put_back(&mut self, position: usize) {
        let keeps_up = matches!(self.policy, Policy::Random(_)) && self.random.bool();
        if keeps_up { self.add(position) } else { self.add_last(position) }
    }

    fn add_last(&mut self, position: usize) {
        self.arrivals += 1;
        self.queue.insert(((1 << u32::BITS) + self.arrivals, position));
    }

    /// The group to run next, and the turns of its slice.
    pub fn take(&mut self) -> Option<(usize, usize)> {
        let (_, position) = self.queue.pop_first()?;
        let turns = match self.policy {
            Policy::Fair => self.agents,
            Policy::First | Policy::Last => PATIENCE,
            Policy::Random(_) => 1 << self.random.u32(..8),
        };
        Some((position, turns))
    }
}

/// The groups that wait, by what they have read.
#[derive(Default)]
pub(crate) struct Waiters {
    /// Those under `None` are woken by any change. A group that was woken through one word stays
    /// listed under its others, which costs it a needless look at worst.
    by_reading: BTreeMap<Option<Reading>, Vec<usize>>,
    /// The version of memory at the last look.
    version: u64,
    slices_since_look: usize,
}

impl Waiters {
    pub fn add(&mut self, position: usize, watch: &Watch) {
        let mut add = |reading| self.by_reading.entry(reading).or_default().push(position);
        match watch.readings() {
            Some(readings) => readings.map(Some).for_each(add),
            None => add(None),
        }
    }

    /// Takes out those whose words have changed. Unless it is `urgent`, that may be put off.
    pub fn take_woken(&mut self, memory: &DeviceMemory, is_urgent: bool) -> Vec<usize> {
        self.slices_since_look += 1;
        let is_due = is_urgent || self.slices_since_look * WORDS_PER_SLICE >= self.by_reading.len();
        if !is_due || self.version == memory.version() {
            return Vec::new();
        }
        self.version = memory.version();
        self.slices_since_look = 0;
        let has_changed = |it: &Option<Reading>, _: &mut _| it.is_none_or(|it| it.is_stale(memory));
        self.by_reading.extract_if(.., has_changed).flat_map(|(_, waiters)| waiters).collect()
    }
}
