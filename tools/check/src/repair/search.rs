//! Searches sets of changes for one that is proved, and then makes it as cheap as it can be.
//!
//! The search is best first. A node is a patch with what a quick check of it has found, and its
//! children add one candidate for one of those findings. Only a patch in which the quick check
//! finds nothing gets the whole check.
//!
//! Where that gives nothing or a heavy patch, a thorough search tries the sides of handshakes that
//! may be [missing], each alone.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};

use trace_analyzer::{Edit, Kind};

use super::bench::{Bench, Depth, Trial};
use super::candidates::{self, Candidate};
use super::flaw::{Flaw, Key};
use super::patch::{Change, Sort, weight};
use super::{missing, spelling};

/// The findings of a node whose candidates are tried.
const FLAWS_AT_ONCE: usize = 3;
/// The nodes that are kept for later.
const MOST_NODES: usize = 24;
const MOST_CHANGES: usize = 32;
/// After so many, the quick check is taken to miss what matters, and gives way to a deeper one.
const MOST_FAILED_PROOFS: u32 = 6;
/// At one depth.
const MOST_ATTEMPTS: usize = 600;
/// A patch that weighs more than any one change may be working round a missing handshake.
const HEAVY: u32 = 9;
/// So many candidates for a missing handshake are compared by their modelled times.
const BATCH: usize = 8;

pub struct Search<'a> {
    bench: &'a Bench<'a>,
    /// A glance at the input.
    input: &'a Trial,
    /// It looks for the cheapest repair, and not for the first.
    is_thorough: bool,
    depth: Depth,
    seen: HashSet<Vec<Change>>,
    failed_proofs: u32,
    pub record: Record,
}

/// What a search has learnt on its way.
#[derive(Default)]
pub struct Record {
    /// How many patches were tried, by the sort of their last change.
    pub tried: BTreeMap<Sort, u32>,
    /// Flaws of the input that no form of their advice removes without harm.
    pub refuted: BTreeSet<Key>,
    /// The changes that some finding's help asked for.
    pub advised: HashSet<Change>,
}

/// A patch that is proved.
pub struct Found {
    pub trial: Trial,
    /// For each change, the flaws that come back without it.
    pub needs: Vec<BTreeSet<Key>>,
}

/// Lower is nearer to a repair. A hang hides what would follow it, so it counts first.
fn distance(trial: &Trial) -> (bool, usize) {
    (trial.has(Kind::WaitNeverFires), trial.keys().len())
}

/// What a node's findings ask for. A change that alters none of it has led nowhere.
fn demands(trial: &Trial) -> Vec<(BTreeSet<Key>, Vec<u32>, Vec<&'static str>)> {
    let name = |edit: &Edit| match edit {
        Edit::Insert { primitive, .. } => primitive.name(),
        _ => "",
    };
    let of = |flaw: Flaw| {
        (flaw.keys(), flaw.lines(), flaw.finding.fix.edits().iter().map(name).collect())
    };
    trial.flaws().map(|(_, flaw)| of(flaw)).collect()
}

/// Whether `child` has fewer flaws than `parent`, or asks for the next step of a repair.
fn is_progress(parent: &Trial, child: &Trial) -> bool {
    let steps = |trial| BTreeSet::from_iter(demands(trial).into_iter().flat_map(|it| it.2));
    !parent.keys().is_subset(&child.keys()) || !steps(child).is_subset(&steps(parent))
}

/// Whether `child` breaks a protocol that held in `parent`.
fn does_harm(parent: &Trial, child: &Trial) -> bool {
    let is_about_order = |kind: Kind| {
        use Kind::*;
        kind.is_race()
            || matches!(kind, MissingProxyFence | RegisterHazard | TrailingLane | MissingFence)
    };
    let is_new = |kind| !is_about_order(kind) && !parent.has(kind);
    !parent.has(Kind::WaitNeverFires) && child.flaws().any(|(_, flaw)| is_new(flaw.finding.kind))
}

impl<'a> Search<'a> {
    pub fn new(bench: &'a Bench<'a>, input: &'a Trial, is_thorough: bool) -> Self {
        Self {
            bench,
            input,
            is_thorough,
            depth: Depth::Glance,
            seen: HashSet::new(),
            failed_proofs: 0,
            record: Record::default(),
        }
    }

    pub fn run(&mut self) -> Option<Found> {
        let allowance = self.bench.allowance.get();
        let found = self.deepen(Self::search);
        let is_light = |it: &Found| weight(&it.trial.loaded.patch) <= HEAVY;
        if !self.is_thorough || found.as_ref().is_some_and(is_light) {
            return found;
        }
        self.bench.allowance.set(allowance);
        self.deepen(Self::complete_a_handshake).or(found)
    }

    /// Runs `search` from the input, with ever deeper checks.
    fn deepen(&mut self, search: fn(&mut Self, &Trial) -> Option<Found>) -> Option<Found> {
        for depth in [Depth::Glance, Depth::Defaults, Depth::Whole] {
            self.depth = depth;
            self.failed_proofs = 0;
            self.seen.clear();
            let deeper = (depth != Depth::Glance && !self.bench.is_spent())
                .then(|| self.bench.attempt(&[], depth));
            let root =
                if depth == Depth::Glance { self.input } else { deeper.as_ref()?.as_ref()? };
            if let Some(found) = search(self, root) {
                return Some(found);
            }
            // A deeper check only finds more, so it helps only where this one was too lenient.
            if !root.is_flawless() && self.failed_proofs == 0 {
                break;
            }
        }
        None
    }

    fn is_over(&self) -> bool {
        self.bench.is_spent()
            || self.failed_proofs >= MOST_FAILED_PROOFS
            || self.seen.len() >= MOST_ATTEMPTS
    }

    /// With little to spend or far to go, one step that works is worth more than a choice of them.
    fn is_hasty(&self, node: &Trial) -> bool {
        !self.is_thorough || node.flaws().count() > FLAWS_AT_ONCE
    }

    fn search(&mut self, root: &Trial) -> Option<Found> {
        let mut nodes = Vec::new();
        let mut known = HashSet::from([demands(root)]);
        let mut found = self.expand(root, &mut nodes);
        while found.is_none() && !self.is_over() {
            nodes.retain_mut(|(node, is_new)| {
                !std::mem::take(is_new) || known.insert(demands(node))
            });
            nodes.reverse();
            nodes.sort_by_cached_key(|(node, _)| {
                Reverse((distance(node), weight(&node.loaded.patch)))
            });
            nodes.drain(..nodes.len().saturating_sub(MOST_NODES));
            let (node, _) = nodes.pop()?;
            nodes.reverse();
            found = self.expand(&node, &mut nodes);
        }
        found
    }

    fn complete_a_handshake(&mut self, root: &Trial) -> Option<Found> {
        let all = missing::candidates(self.bench.listing, root);
        for batch in all.chunks(BATCH) {
            let children = batch.iter().filter_map(|candidate| self.attempt(root, candidate));
            let flawless = children.filter(Trial::is_flawless);
            let mut flawless = Vec::from_iter(flawless);
            // An operand may have no value on some path, which ends the run there with no finding.
            flawless.retain(|it| !self.bench.stops_anew(it));
            let found = self.finish_cheapest(flawless);
            if found.is_some() || self.is_over() {
                return found;
            }
        }
        None
    }

    /// Tries the candidates of a node. Those that may lead further join `nodes`, marked as new.
    fn expand(&mut self, node: &Trial, nodes: &mut Vec<(Trial, bool)>) -> Option<Found> {
        let flaws = node.flaws().take(FLAWS_AT_ONCE);
        let of = |(subject, flaw): (usize, Flaw<'_>)| {
            let vocabulary = &node.outcomes[subject].header.vocabulary;
            (flaw.keys(), candidates::of(self.bench.listing, vocabulary, flaw))
        };
        let all = Vec::from_iter(flaws.map(of));
        for is_advised in [true, false] {
            for (keys, candidates) in &all {
                let own =
                    Vec::from_iter(candidates.iter().filter(|it| it.is_advised == is_advised));
                let waiting = nodes.len();
                if let Some(found) = self.try_each(node, keys, &own, nodes) {
                    return Some(found);
                }
                let has_led_on = nodes[waiting..].iter().any(|(it, _)| is_progress(node, it));
                let is_tried_out = !own.is_empty() && !self.is_over() && self.failed_proofs == 0;
                if is_advised && node.loaded.patch.is_empty() && is_tried_out && !has_led_on {
                    self.record.refuted.extend(keys);
                }
                if has_led_on && self.is_hasty(node) {
                    return None;
                }
            }
        }
        None
    }

    fn try_each(
        &mut self,
        node: &Trial,
        keys: &BTreeSet<Key>,
        candidates: &[&Candidate],
        nodes: &mut Vec<(Trial, bool)>,
    ) -> Option<Found> {
        let same_weight = |a: &&Candidate, b: &&Candidate| weight(&a.changes) == weight(&b.changes);
        for tier in candidates.chunk_by(same_weight) {
            let mut flawless = Vec::new();
            for candidate in tier {
                let Some(child) = self.attempt(node, candidate) else { continue };
                if child.is_flawless() && self.is_thorough {
                    flawless.push(child);
                } else if child.is_flawless() {
                    if let Some(found) = self.finish(child) {
                        return Some(found);
                    }
                } else if !does_harm(node, &child) {
                    let has_removed_it =
                        child.keys().is_disjoint(keys) && distance(&child) < distance(node);
                    nodes.push((child, true));
                    if has_removed_it && self.is_hasty(node) {
                        return None;
                    }
                }
            }
            let found = self.finish_cheapest(flawless);
            if found.is_some() {
                return found;
            }
        }
        None
    }

    fn finish_cheapest(&mut self, mut flawless: Vec<Trial>) -> Option<Found> {
        let cost = |trial: &Trial| {
            let cycles = self.bench.time(&trial.loaded).and_then(|timed| timed.cycles);
            (weight(&trial.loaded.patch), cycles.is_none(), cycles)
        };
        flawless.sort_by_cached_key(cost);
        flawless.into_iter().find_map(|trial| self.finish(trial))
    }

    fn attempt(&mut self, node: &Trial, candidate: &Candidate) -> Option<Trial> {
        let mut patch = [&node.loaded.patch[..], &candidate.changes].concat();
        patch.sort();
        patch.dedup();
        if self.is_over() || patch.len() > MOST_CHANGES || !self.seen.insert(patch.clone()) {
            return None;
        }
        *self.record.tried.entry(candidate.changes.last()?.sort).or_default() += 1;
        if candidate.is_advised {
            self.record.advised.extend(candidate.changes.iter().cloned());
        }
        self.bench.attempt(&patch, self.depth)
    }

    /// Trims a patch in which the quick check finds nothing, and proves it.
    fn finish(&mut self, screened: Trial) -> Option<Found> {
        if self.failed_proofs >= MOST_FAILED_PROOFS {
            return None;
        }
        let untrimmed = screened.loaded.patch.clone();
        let (trimmed, needs) = self.trim(screened);
        if !self.bench.admits(&trimmed.loaded) {
            return None;
        }
        let is_changed = trimmed.loaded.patch != untrimmed;
        let found = self.prove(trimmed).map(|trial| Found { trial, needs }).or_else(|| {
            let is_worth_it = is_changed && !self.bench.is_spent();
            let screened = is_worth_it.then(|| self.bench.attempt(&untrimmed, self.depth))??;
            let screened = Some(screened).filter(|it| self.bench.admits(&it.loaded))?;
            Some(Found { trial: self.prove(screened)?, needs: Vec::new() })
        });
        self.failed_proofs += u32::from(found.is_none());
        found
    }

    fn prove(&self, screened: Trial) -> Option<Trial> {
        let whole = self.bench.prove(screened, self.depth, self.input)?;
        if !self.bench.converges_elsewhere(&whole, self.is_thorough) {
            return None;
        }
        match self.is_thorough {
            true => self.bench.check(whole.loaded, Depth::ManySchedules).filter(Trial::is_flawless),
            false => Some(whole),
        }
    }

    /// Drops the changes that are not needed and, in a thorough search, weakens the others.
    fn trim(&mut self, mut best: Trial) -> (Trial, Vec<BTreeSet<Key>>) {
        let mut needs = Vec::new();
        while best.loaded.patch.len() > needs.len().max(1) {
            let mut patch = best.loaded.patch.clone();
            patch.remove(needs.len());
            match self.bench.attempt(&patch, self.depth) {
                Some(trial) if trial.is_flawless() => best = trial,
                trial => needs.push(trial.map(|it| it.keys()).unwrap_or_default()),
            }
        }
        for index in (0..best.loaded.patch.len()).filter(|_| self.is_thorough) {
            let change = best.loaded.patch[index].clone();
            for weaker in spelling::weaker(&change) {
                let mut patch = best.loaded.patch.clone();
                patch[index] = weaker.clone();
                let Some(trial) = self.bench.attempt(&patch, self.depth).filter(Trial::is_flawless)
                else {
                    break;
                };
                best = trial;
                if self.record.advised.contains(&change) {
                    self.record.advised.insert(weaker);
                }
            }
        }
        (best, needs)
    }
}
