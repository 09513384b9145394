//! The rules about memory: races, proxy fences, bounds and lifetimes.
//!
//! Order comes from clocks alone. Branches that the run did not take are not checked.

mod alphabet;
mod bounds;
mod fast;
mod index;
mod letter;
mod lifetime;
mod log;
mod pattern;
mod plain;
mod rule;
mod wording;

use std::rc::Rc;

use trace_formats::{AccessId, AgentId, Batch};

use self::alphabet::{Alphabet, Definition, Transfer};
use self::fast::FastDetector;
pub use self::letter::PhaseComponents;
use self::letter::{Instance, Letter};
pub use self::lifetime::Lifetimes;
pub use self::log::RaceLog;
use self::plain::PlainDetector;
use crate::Finding;
use crate::draft::Names;
use crate::order::Order;

/// Longer runs are cut into pieces of this many accesses.
const LONGEST_RUN: usize = 128;

/// Why the accesses of a stream cannot be checked any further.
pub type Fault = &'static str;
const UNDEFINED: Fault = "it uses an access that it has not defined";

enum Detector {
    Fast(FastDetector),
    Plain(PlainDetector),
}

pub struct Races<'a> {
    names: Names<'a>,
    alphabets: Vec<Alphabet>,
    detector: Detector,
    pub log: RaceLog<'a>,
    pub lifetimes: Lifetimes,
    pub out_of_bounds: Vec<Finding>,
    pub lane_accesses: u64,
    /// The group has accesses in the asynchronous proxy, so one that no fence has followed must be
    /// kept.
    has_proxy: bool,
    has_dropped: bool,
    /// Unfenced accesses were dropped before that was known. The replay must be repeated.
    pub dropped_too_early: bool,
}

impl<'a> Races<'a> {
    pub fn new(names: Names<'a>, plain: bool, has_proxy: bool) -> Self {
        Self {
            names,
            alphabets: names.group.agents.iter().map(|_| Alphabet::default()).collect(),
            detector: if plain {
                Detector::Plain(PlainDetector::default())
            } else {
                Detector::Fast(FastDetector::new())
            },
            log: RaceLog::new(names),
            lifetimes: Lifetimes::default(),
            out_of_bounds: Vec::new(),
            lane_accesses: 0,
            has_proxy,
            has_dropped: false,
            dropped_too_early: false,
        }
    }

    /// Takes the definitions at the head of a batch.
    pub fn define(&mut self, agent: AgentId, batch: &Batch) {
        let alphabet = &mut self.alphabets[agent.index()];
        if batch.forgets() {
            alphabet.forget();
        }
        for access in batch.definitions() {
            let owner = self.names.group.memories[access.memory.index()].owner;
            alphabet.reaches_out |= lifetime::is_remote(self.names.group, agent, owner);
            if access.async_proxy && !std::mem::replace(&mut self.has_proxy, true) {
                self.dropped_too_early = self.has_dropped;
            }
            let mut access = access.clone();
            // An access that is never proved complete would race with everything after it.
            access.queue = access.queue.filter(|_| self.names.header.knows.completions);
            alphabet.definitions.push(Definition { access, letter: None, pattern: None });
        }
    }

    /// Checks consecutive accesses.
    #[inline(always)]
    pub fn run(&mut self, order: &mut Order, agent: AgentId, ids: &[u32]) -> Result<(), Fault> {
        let alphabet = &self.alphabets[agent.index()];
        if let Detector::Fast(fast) = &mut self.detector
            && !fast.wants_sweep()
            && let Some(pattern) = alphabet.known(ids)
        {
            self.lane_accesses += fast.execute(order, &mut self.log, pattern, false, &[], None);
            return Ok(());
        }
        self.run_in_pieces(order, agent, ids)
    }

    #[inline(never)]
    fn run_in_pieces(
        &mut self,
        order: &mut Order,
        agent: AgentId,
        ids: &[u32],
    ) -> Result<(), Fault> {
        for run in ids.chunks(LONGEST_RUN) {
            if !self.run_as_one(order, agent, run, ids.len() > LONGEST_RUN)? {
                run.iter().try_for_each(|&id| self.single(order, agent, id, &[]))?;
            }
            self.tidy(order)?;
        }
        Ok(())
    }

    /// Checks a store whose values are known by their digests.
    pub fn store(
        &mut self,
        order: &mut Order,
        agent: AgentId,
        id: AccessId,
        digests: &[u32],
    ) -> Result<(), Fault> {
        self.single(order, agent, id.0, digests)?;
        self.tidy(order)
    }

    /// Checks an access that is complete when `phase` reaches `stamp`.
    pub fn transfer(
        &mut self,
        order: &mut Order,
        agent: AgentId,
        id: AccessId,
        phase: PhaseComponents,
        stamp: u32,
    ) -> Result<(), Fault> {
        let key = (id.0, phase);
        if !self.alphabets[agent.index()].transfers.contains_key(&key) {
            let letter = self.new_letter(order, agent, id.0, Some(phase))?;
            self.alphabets[agent.index()].transfers.insert(key, Transfer { letter, pattern: None });
        }
        let Transfer { letter, pattern } =
            self.alphabets[agent.index()].transfers.get_mut(&key).ok_or(UNDEFINED)?;
        self.lifetimes
            .access(self.names.group, &Instance { letter, stamp, moment: order.thread(agent).now });
        self.lane_accesses += letter.lane_count(self.names.group);
        match &mut self.detector {
            Detector::Plain(plain) => plain.access(
                order,
                Some(&mut self.log),
                letter,
                (stamp, order.thread(agent).now),
                &[],
            ),
            Detector::Fast(fast) => {
                let first = pattern.is_none();
                let pattern =
                    *pattern.get_or_insert_with(|| fast.add(order, vec![letter.clone()], 0));
                fast.execute(order, &mut self.log, (pattern, 0), first, &[], Some(stamp));
            }
        }
        self.tidy(order)
    }

    #[inline]
    fn run_as_one(
        &mut self,
        order: &mut Order,
        agent: AgentId,
        run: &[u32],
        is_piece: bool,
    ) -> Result<bool, Fault> {
        let alphabet = &mut self.alphabets[agent.index()];
        let Detector::Fast(fast) = &mut self.detector else { return Ok(false) };
        if run.len() == 1 || alphabet.reaches_out {
            return Ok(false);
        }
        if let Some(pattern) = alphabet.pattern_of(run) {
            self.lane_accesses += fast.execute(order, &mut self.log, pattern, false, &[], None);
            return Ok(true);
        }
        let original = alphabet.original_of(run);
        let is_promoted = alphabet.promotes(run, is_piece);
        if !is_promoted && original.is_none() {
            return Ok(false);
        }
        let letters: Vec<_> =
            run.iter().map(|&id| self.letter(order, agent, id)).collect::<Result<_, _>>()?;
        if let (Some(pattern), Detector::Fast(fast)) = (original, &mut self.detector)
            && let Some(copy) = fast.add_copy(pattern, &letters)
        {
            self.alphabets[agent.index()].add_run(run, pattern, copy);
            self.lane_accesses +=
                fast.execute(order, &mut self.log, (pattern, copy), false, &[], None);
            return Ok(true);
        }
        if is_promoted && let Some(pattern) = self.first_execution(order, letters, &[]) {
            self.alphabets[agent.index()].add_run(run, pattern, 0);
        }
        Ok(is_promoted)
    }

    #[inline]
    fn single(
        &mut self,
        order: &mut Order,
        agent: AgentId,
        id: u32,
        digests: &[u32],
    ) -> Result<(), Fault> {
        let alphabet = &self.alphabets[agent.index()];
        let pattern = alphabet.definitions.get(id as usize).ok_or(UNDEFINED)?.pattern;
        let reaches_out = alphabet.reaches_out;
        if let (Some(pattern), Detector::Fast(fast)) = (pattern, &mut self.detector) {
            self.lane_accesses +=
                fast.execute(order, &mut self.log, (pattern, 0), false, digests, None);
        } else {
            let letter = self.letter(order, agent, id)?;
            self.alphabets[agent.index()].definitions[id as usize].pattern =
                self.first_execution(order, vec![letter], digests);
        }
        if reaches_out {
            let letter = self.letter(order, agent, id)?;
            let thread = order.thread_mut(agent);
            let instance = Instance {
                letter: &letter,
                stamp: thread.issue(letter.counter, 0),
                moment: thread.now,
            };
            self.lifetimes.access(self.names.group, &instance);
        }
        Ok(())
    }

    /// Checks accesses that are no pattern yet, and returns the pattern if they have become one.
    fn first_execution(
        &mut self,
        order: &mut Order,
        letters: Vec<Rc<Letter>>,
        digests: &[u32],
    ) -> Option<u32> {
        let lane_accesses = letters.iter().map(|letter| letter.lane_count(self.names.group)).sum();
        self.lane_accesses += lane_accesses;
        match &mut self.detector {
            Detector::Fast(fast) => {
                let pattern = fast.add(order, letters, lane_accesses);
                fast.execute(order, &mut self.log, (pattern, 0), true, digests, None);
                Some(pattern)
            }
            Detector::Plain(plain) => {
                for letter in &letters {
                    let thread = order.thread_mut(letter.agent);
                    let moment = thread.now;
                    let stamp = thread.issue(letter.counter, 1) + 1;
                    plain.access(order, Some(&mut self.log), letter, (stamp, moment), digests);
                }
                None
            }
        }
    }

    fn letter(&mut self, order: &mut Order, agent: AgentId, id: u32) -> Result<Rc<Letter>, Fault> {
        if let Some(letter) =
            &self.alphabets[agent.index()].definitions.get(id as usize).ok_or(UNDEFINED)?.letter
        {
            return Ok(letter.clone());
        }
        let letter = self.new_letter(order, agent, id, None)?;
        self.alphabets[agent.index()].definitions[id as usize].letter = Some(letter.clone());
        Ok(letter)
    }

    fn new_letter(
        &mut self,
        order: &mut Order,
        agent: AgentId,
        id: u32,
        phase: Option<PhaseComponents>,
    ) -> Result<Rc<Letter>, Fault> {
        let access = self.alphabets[agent.index()]
            .definitions
            .get(id as usize)
            .ok_or(UNDEFINED)?
            .access
            .clone();
        bounds::check(self.names, agent, order.thread(agent).now, &access, &mut self.out_of_bounds);
        let letter = Letter::new(self.names.group, order, agent, access, phase);
        if letter.pieces.iter().map(|piece| u64::from(piece.end - piece.start)).sum::<u64>()
            > trace_formats::limits::MEMORY_BYTES.into()
        {
            return Err("one of its accesses covers more bytes than a memory may hold");
        }
        self.lifetimes.introduce(&letter, order.thread(agent).now);
        Ok(Rc::new(letter))
    }

    /// Keeps the detector's memory bounded.
    #[inline]
    fn tidy(&mut self, order: &Order) -> Result<(), Fault> {
        match &mut self.detector {
            Detector::Plain(plain) if plain.is_full() => {
                Err("too many of the group's accesses are unordered at once")
            }
            Detector::Fast(fast) if fast.wants_sweep() => {
                if let Some(renumbering) = fast.sweep(order, self.has_proxy) {
                    self.has_dropped = true;
                    self.alphabets.iter_mut().for_each(|alphabet| alphabet.renumber(&renumbering));
                }
                if fast.is_overloaded() {
                    self.detector = Detector::Plain(fast.to_plain(order));
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }
}
