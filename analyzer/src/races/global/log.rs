//! Gathers clashes in global memory into flaws: one for each two instructions, buffer and hazard.

use std::ops::Range;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};
use trace_formats::{Group, MemoryId, SiteId, Word};

use super::flags::FlagLog;
use super::link::{self, Link};
use super::rule::{Clash, Hazard, Judge};
use super::shadow::Execution;
use crate::finding::add_range;
use crate::races::access::PreparedAccess;

/// Past this many flaws in one group, only the first of each hazard is added.
const MOST_FLAWS: usize = 1024;
/// How many pairs of one flaw are searched for a better link.
const MOST_DIAGNOSES: u64 = 4096;
/// How many runs of bytes a flaw lists.
const MOST_RANGES: usize = 4096;
/// How many words may wait to turn out polled.
const MOST_DEFERRED: usize = 1 << 16;

/// One access of a pair.
#[derive(Clone, Debug)]
pub struct Side {
    pub execution: Rc<Execution>,
    pub lane: u8,
}

/// A pair as a report tells it.
#[derive(Clone, Debug)]
pub struct Pair {
    pub hazard: Hazard,
    pub link: Link,
    /// The access that was meant to be first.
    pub first: Side,
    pub second: Side,
    pub bytes: Range<u32>,
}

#[derive(Debug)]
pub struct Flaw {
    pub example: Pair,
    pub pairs: u64,
    pub bytes: Vec<Range<u32>>,
    /// It stands for more than it lists.
    pub overflowed: bool,
    /// Its example is told the other way round than its instructions stand in the code.
    pub is_reversed: bool,
    /// The steps of the last pair that was counted.
    counted: (u64, u64),
}

type Key = (Hazard, MemoryId, SiteId, SiteId);

#[derive(Debug, Default)]
pub struct Log {
    flaws: Vec<Flaw>,
    known: FxHashMap<Key, usize>,
    /// For each word, its first volatile pair. It is harmless if the word is polled later.
    deferred: FxHashMap<Word, Pair>,
    /// The instructions, first and second, with which two lanes of one agent touch the same bytes.
    program_orders: FxHashSet<[SiteId; 2]>,
}

fn key(hazard: Hazard, a: &PreparedAccess, b: &PreparedAccess) -> Key {
    let [a, b] = [&a.access, &b.access];
    (hazard, a.memory, a.site.min(b.site), a.site.max(b.site))
}

impl Log {
    pub fn record(&mut self, judge: &Judge, clash: Clash) {
        let [earlier, later] = [clash.earlier.prepared(), clash.later.prepared()];
        if earlier.agent == later.agent && matches!(clash.hazard, Hazard::Race | Hazard::Lockstep) {
            self.program_orders.insert([earlier.access.site, later.access.site]);
        }
        if clash.hazard == Hazard::Lockstep {
            return;
        }
        let word = clash.later.word();
        if clash.hazard == Hazard::Volatile {
            if self.deferred.contains_key(&word) {
                return;
            } else if self.deferred.len() < MOST_DEFERRED {
                self.deferred.insert(word, describe(judge, &clash));
                return;
            }
        }
        let key = key(clash.hazard, earlier, later);
        let flaw = self.flaw(key, || describe(judge, &clash));
        let steps = (clash.earlier.execution.step, clash.later.execution.step);
        if std::mem::replace(&mut flaw.counted, steps) != steps {
            flaw.pairs += 1;
            let may_improve = flaw.pairs <= MOST_DIAGNOSES && !flaw.overflowed;
            if may_improve && flaw.pairs > 1 {
                flaw.consider(describe(judge, &clash));
            }
        }
        flaw.add_bytes(key, clash.bytes());
    }

    fn flaw(&mut self, key: Key, example: impl FnOnce() -> Pair) -> &mut Flaw {
        if let Some(&index) = self.known.get(&key) {
            return &mut self.flaws[index];
        }
        let is_alike = |flaw: &Flaw| flaw.example.hazard == key.0;
        if self.flaws.len() >= MOST_FLAWS
            && let Some(index) = self.flaws.iter().rposition(is_alike)
        {
            self.flaws[index].overflowed = true;
            return &mut self.flaws[index];
        }
        let index = self.flaws.len();
        self.known.insert(key, index);
        self.flaws.push(Flaw {
            example: example(),
            pairs: 0,
            bytes: Vec::new(),
            overflowed: false,
            is_reversed: false,
            counted: (0, 0),
        });
        &mut self.flaws[index]
    }

    pub fn into_flaws(mut self, group: &Group, flags: &FlagLog) -> Vec<Flaw> {
        let deferred = std::mem::take(&mut self.deferred).into_iter();
        let mut unpolled: Vec<_> = deferred.filter(|(word, _)| !flags.is_polled(*word)).collect();
        unpolled.sort_by_key(|(word, _)| (word.memory, word.address));
        for (_, pair) in unpolled {
            let key = pair.key_as(pair.hazard);
            let flaw = self.flaw(key, || pair.clone());
            flaw.pairs += 1;
            flaw.add_bytes(key, pair.bytes.clone());
            flaw.consider(pair);
        }
        // Where the same instructions also race outright, that finding says all.
        self.flaws.retain(|Flaw { example, .. }| {
            example.hazard != Hazard::RedundantStore
                || !self.known.contains_key(&example.key_as(Hazard::Race))
        });
        for flaw in &mut self.flaws {
            flaw.example.seek_early_poll(group, flags);
            flaw.follow_program_order(&self.program_orders);
        }
        // Of the flaws that turn out to be one, a report shows the first.
        self.flaws.sort_by_key(|flaw| std::cmp::Reverse(flaw.example.link.weight()));
        self.flaws
    }
}

impl Side {
    fn writes(&self) -> bool {
        self.execution.prepared.writes()
    }
}

impl Pair {
    fn key_as(&self, hazard: Hazard) -> Key {
        key(hazard, &self.first.execution.prepared, &self.second.execution.prepared)
    }

    fn is_in_program_order(&self) -> bool {
        self.first.execution.prepared.agent == self.second.execution.prepared.agent
    }

    fn seek_early_poll(&mut self, group: &Group, flags: &FlagLog) {
        if !matches!((self.hazard, self.link), (Hazard::Race | Hazard::Volatile, Link::None)) {
            return;
        }
        let [first, second] = [&self.first.execution, &self.second.execution];
        if let Some(link) = link::early_poll(group, flags, first, second) {
            self.link = link;
        } else if let Some(link) = link::early_poll(group, flags, second, first) {
            self.link = link;
            std::mem::swap(&mut self.first, &mut self.second);
        }
    }
}

impl Flaw {
    fn add_bytes(&mut self, (_, memory, ..): Key, bytes: Range<u32>) {
        let is_its_memory = memory == self.example.first.execution.prepared.access.memory;
        if is_its_memory && self.bytes.len() < MOST_RANGES {
            add_range(&mut self.bytes, bytes);
        }
    }

    /// Orders an example with no link as the lanes of one agent make the same two accesses.
    ///
    /// In a loop the places of two instructions do not say which is first: a load at the top may
    /// read what the last trip stored at the bottom. Nor do their rounds, since a trace holds only
    /// the trips that touch contested bytes.
    fn follow_program_order(&mut self, orders: &FxHashSet<[SiteId; 2]>) {
        let Pair { hazard, link, first, second, .. } = &mut self.example;
        let is_by_place = matches!((*hazard, *link), (Hazard::Race, Link::None));
        let is_read_and_write = first.writes() != second.writes();
        let [one, other] = [&first, &second].map(|side| side.execution.prepared.access.site);
        let runs_backwards = orders.contains(&[other, one]) && !orders.contains(&[one, other]);
        if is_by_place && is_read_and_write && runs_backwards {
            std::mem::swap(first, second);
            self.is_reversed = true;
        }
    }

    /// Takes a pair as its example if that shows more. Two agents come before two lanes of one,
    /// since what orders the agents orders the lanes too.
    fn consider(&mut self, pair: Pair) {
        let merit = |pair: &Pair| {
            let is_between_agents = !pair.is_in_program_order();
            let is_of_a_lane = match pair.link {
                Link::NoBarrier(signal) => {
                    signal.point.agent == pair.first.execution.prepared.agent
                }
                _ => false,
            };
            (pair.link.weight(), is_between_agents, !is_of_a_lane)
        };
        if merit(&pair) > merit(&self.example) {
            self.example = pair;
        }
    }
}

fn describe(judge: &Judge, clash: &Clash) -> Pair {
    let (link, is_backward) = link::find(judge, clash);
    let earlier = Side { execution: clash.earlier.execution.clone(), lane: clash.lanes[0] };
    let later = Side { execution: clash.later.execution.clone(), lane: clash.lanes[1] };
    // With no link, the pair is named as it runs when both agents keep in step.
    let in_step = |side: &Side| {
        let site = judge.names.site(side.execution.prepared.access.site);
        (site.position(), side.execution.prepared.agent)
    };
    let is_reversed = match (clash.hazard, link) {
        (Hazard::Incoherent, _) => later.execution.prepared.writes(),
        (Hazard::Unfenced | Hazard::Unacquired(_) | Hazard::Stale(_), _) => false,
        _ if earlier.execution.prepared.agent == later.execution.prepared.agent => false,
        (_, Link::None) => in_step(&later) < in_step(&earlier),
        _ => is_backward,
    };
    let (first, second) = if is_reversed { (later, earlier) } else { (earlier, later) };
    Pair { hazard: clash.hazard, link, first, second, bytes: clash.bytes() }
}
