//! The rules about memory: races, proxy fences, bounds and lifetimes.
//!
//! This is a happens-before race detector. Each access gets an *epoch*, the value of one component
//! of the vector clocks at which it is complete, and a later access is ordered after it if its own
//! clock has reached that epoch. The test is that of Flanagan and Freund, "FastTrack: Efficient and
//! Precise Dynamic Race Detection" (2009).
//!
//! | File | Job |
//! |---|---|
//! | [`rule`], [`values`] | Judge one pair of accesses |
//! | [`plain`], [`fast`] | Find the pairs: by shadow memory, or by patterns that repeat |
//! | [`screen`], [`screening`] | Clear most bytes first, where accesses do not repeat |
//! | [`discipline`] | Clears all bytes of threads that keep to their mutexes |
//! | [`method`] | Chooses among those |
//! | [`log`] | Gathers pairs into flaws |
//! | [`naming`], [`wording`] | Name each flaw and propose its fix |
//! | [`global`] | Does all of that for global memory, which has a model of its own |
//!
//! Order comes from clocks alone. Branches that the run did not take are not checked.

mod access;
mod bounds;
mod discipline;
mod fast;
mod global;
mod index;
mod lifetime;
mod log;
mod method;
mod naming;
mod pattern;
mod plain;
mod redundancy;
mod rule;
mod screen;
mod screening;
mod table;
mod values;
mod wording;

use std::rc::Rc;

use trace_formats::{AccessId, AgentId, Batch};

pub use self::access::PhaseComponents;
use self::access::{Instance, PreparedAccess};
use self::discipline::Discipline;
use self::fast::{FastDetector, Novelty};
pub use self::global::{GlobalRaces, Visit};
pub use self::lifetime::Lifetimes;
pub use self::log::{Race, RaceLog};
use self::method::Meter;
pub use self::method::Method;
use self::plain::PlainDetector;
use self::screen::{Screen, Suspects};
use self::table::{AccessTable, Definition, Transfer};
pub use self::wording::{ReportedRace, report};
use crate::clocks::HappensBefore;
use crate::cursor::Streams;
use crate::draft::Names;
use crate::{Abandonment, Finding, Options};

/// Longer runs are cut into chunks of this many accesses.
const LONGEST_RUN: usize = 128;

#[expect(clippy::large_enum_variant, reason = "there is one, and a box would cost the hot path")]
enum Detector {
    Fast(FastDetector),
    Plain(PlainDetector),
    Screen(Screen),
    Discipline(Discipline),
}

pub struct Races<'a> {
    names: Names<'a>,
    streams: Streams<'a>,
    tables: Vec<AccessTable>,
    detector: Detector,
    meter: Meter,
    may_screen: bool,
    /// If set, the screen has cleared all other bytes.
    suspects: Option<Rc<Suspects>>,
    /// The method that this replay was given up for.
    successor: Option<Method>,
    pub log: RaceLog<'a>,
    pub global: GlobalRaces<'a>,
    pub lifetimes: Lifetimes,
    pub out_of_bounds: Vec<Finding>,
    pub lane_accesses: u64,
    /// The group has accesses in the asynchronous proxy, so one that no fence has followed must be
    /// kept.
    pub has_proxy: bool,
    /// A sweep has dropped some pattern.
    has_dropped: bool,
    /// Unfenced accesses were dropped before that was known. The replay must be repeated.
    pub dropped_too_early: bool,
}

impl<'a> Races<'a> {
    pub fn new(
        streams: Streams<'a>,
        clocks: &HappensBefore,
        options: &Options,
        method: Method,
    ) -> Self {
        let names = streams.names;
        Self {
            names,
            streams,
            tables: names.group.agents.iter().map(|_| AccessTable::default()).collect(),
            detector: match method {
                _ if options.plain => Detector::Plain(PlainDetector::default()),
                Method::Screen => Detector::Screen(Screen::new(names.group, clocks)),
                Method::Discipline => Detector::Discipline(Discipline::new(names.group)),
                _ => Detector::Fast(FastDetector::new()),
            },
            meter: Meter::default(),
            may_screen: method == Method::PatternsFirst,
            suspects: match method {
                Method::Explain(suspects) => Some(suspects),
                _ => None,
            },
            successor: None,
            log: RaceLog::new(names),
            global: GlobalRaces::new(names, options.plain),
            lifetimes: Lifetimes::default(),
            out_of_bounds: Vec::new(),
            lane_accesses: 0,
            has_proxy: false,
            has_dropped: false,
            dropped_too_early: false,
        }
    }

    /// Whether it compares every access with every other, and has found none out of bounds.
    pub fn is_quiet(&self) -> bool {
        matches!(self.detector, Detector::Fast(_))
            && self.suspects.is_none()
            && self.out_of_bounds.is_empty()
    }

    /// Takes the definitions at the head of a batch.
    pub fn define(
        &mut self,
        clocks: &mut HappensBefore,
        agent: AgentId,
        batch: &mut Batch,
    ) -> Result<(), Abandonment> {
        let table = &mut self.tables[agent.index()];
        if batch.forgets() {
            table.forget();
        }
        self.meter.count(self.names.group, batch);
        let group = self.names.group;
        let first = table.definitions.len();
        batch.move_definitions(&mut table.accesses);
        table.definitions.extend(table.accesses[first..].iter_mut().map(|access| {
            let memory = &group.memories[access.memory.index()];
            let is_global = memory.window.is_some();
            let is_cleared = self.suspects.as_ref().is_some_and(|it| !it.are_touched_by(access));
            table.has_global_access |= is_global;
            table.has_remote_access |= lifetime::is_remote(group, agent, memory.owner);
            if access.async_proxy && !self.has_proxy && !is_global {
                self.has_proxy = true;
                self.dropped_too_early = self.has_dropped;
            }
            if !self.names.header.knows.completions {
                // An access that is never proved complete would race with everything after it.
                access.queue = None;
            }
            Definition { is_global, is_cleared, prepared: None, pattern: None }
        }));
        self.plan(clocks, agent)?;
        self.weigh_methods(agent)
    }

    /// Checks consecutive accesses.
    #[inline(always)]
    pub fn run(
        &mut self,
        clocks: &mut HappensBefore,
        agent: AgentId,
        ids: &[u32],
    ) -> Result<(), Abandonment> {
        let table = &self.tables[agent.index()];
        if let Detector::Fast(fast) = &mut self.detector
            && !fast.wants_sweep()
            && let Some(pattern) = table.known(ids)
        {
            self.lane_accesses +=
                fast.execute(clocks, &mut self.log, pattern, Novelty::Repeat, &[], None);
            return Ok(());
        }
        if table.has_global_access {
            return self.run_around_global(clocks, agent, ids);
        }
        self.run_in_chunks(clocks, agent, ids)
    }

    /// Checks the global accesses one by one, and the runs between them as usual.
    #[inline(never)]
    fn run_around_global(
        &mut self,
        clocks: &mut HappensBefore,
        agent: AgentId,
        mut ids: &[u32],
    ) -> Result<(), Abandonment> {
        while let Some(index) = ids.iter().position(|&id| self.tables[agent.index()].is_global(id))
        {
            self.run_in_chunks(clocks, agent, &ids[..index])?;
            self.global_access(clocks, agent, ids[index], &[])?;
            ids = &ids[index + 1..];
        }
        self.run_in_chunks(clocks, agent, ids)
    }

    fn global_access(
        &mut self,
        clocks: &mut HappensBefore,
        agent: AgentId,
        id: u32,
        digests: &[u32],
    ) -> Result<(), Abandonment> {
        let prepared = self.prepared(clocks, agent, id)?;
        let state = clocks.state_mut(agent);
        let moment = state.now;
        let epoch = state.issue(prepared.counter, 1) + 1;
        self.global.access(clocks, prepared, (epoch, moment), digests)
    }

    #[inline(never)]
    fn run_in_chunks(
        &mut self,
        clocks: &mut HappensBefore,
        agent: AgentId,
        ids: &[u32],
    ) -> Result<(), Abandonment> {
        match self.detector {
            Detector::Screen(_) => return self.screen_run(clocks, agent, ids),
            Detector::Discipline(_) => return self.discipline_run(agent, ids),
            _ => {}
        }
        for run in ids.chunks(LONGEST_RUN) {
            if !self.run_as_one(clocks, agent, run, ids.len() > LONGEST_RUN)? {
                run.iter().try_for_each(|&id| self.single(clocks, agent, id, &[]))?;
            }
            self.bound_memory(clocks)?;
        }
        Ok(())
    }

    /// Checks a store whose values are known by their digests.
    pub fn store(
        &mut self,
        clocks: &mut HappensBefore,
        agent: AgentId,
        id: AccessId,
        digests: &[u32],
    ) -> Result<(), Abandonment> {
        if self.tables[agent.index()].is_global(id.0) {
            return self.global_access(clocks, agent, id.0, digests);
        }
        if matches!(self.detector, Detector::Screen(_) | Detector::Discipline(_)) {
            return self.run_in_chunks(clocks, agent, &[id.0]);
        }
        let moment = clocks.state(agent).now;
        self.single(clocks, agent, id.0, digests)?;
        if !clocks.state(agent).independent {
            let prepared = &self.prepared(clocks, agent, id.0)?;
            let collisions = values::lockstep_collisions(prepared, digests);
            if !collisions.is_empty() {
                let store = Instance { prepared, epoch: 0, moment };
                self.log.record(clocks, &store, &store, collisions);
            }
        }
        self.bound_memory(clocks)
    }

    /// Checks an access that is complete when `phase` reaches `epoch`.
    pub fn transfer(
        &mut self,
        clocks: &mut HappensBefore,
        agent: AgentId,
        id: AccessId,
        phase: PhaseComponents,
        epoch: u32,
    ) -> Result<(), Abandonment> {
        if self.tables[agent.index()].is_global(id.0) {
            let prepared = self.prepare(clocks, agent, id.0, Some(phase))?;
            return self.global.access(clocks, prepared, (epoch, clocks.state(agent).now), &[]);
        }
        let key = (id.0, phase);
        if !self.tables[agent.index()].transfers.contains_key(&key) {
            let prepared = self.prepare(clocks, agent, id.0, Some(phase))?;
            self.tables[agent.index()].transfers.insert(key, Transfer { prepared, pattern: None });
        }
        let Transfer { prepared, pattern } = self.tables[agent.index()]
            .transfers
            .get_mut(&key)
            .ok_or(Abandonment::UndefinedAccess)?;
        self.lifetimes.access(
            self.names.group,
            &Instance { prepared, epoch, moment: clocks.state(agent).now },
        );
        self.lane_accesses += prepared.lane_count(self.names.group);
        match &mut self.detector {
            Detector::Screen(_) => return self.screen_transfer(clocks, agent, id.0, phase, epoch),
            Detector::Discipline(_) => return Err(self.give_way(Method::Screen)),
            Detector::Plain(plain) => plain.access(
                clocks,
                Some(&mut self.log),
                prepared,
                (epoch, clocks.state(agent).now),
                &[],
            ),
            Detector::Fast(fast) => {
                let novelty = if pattern.is_none() { Novelty::First } else { Novelty::Repeat };
                let pattern =
                    *pattern.get_or_insert_with(|| fast.add(clocks, vec![prepared.clone()], 0));
                fast.execute(clocks, &mut self.log, (pattern, 0), novelty, &[], Some(epoch));
            }
        }
        self.bound_memory(clocks)
    }

    /// Checks a run as one pattern, and says whether it could.
    #[inline]
    fn run_as_one(
        &mut self,
        clocks: &mut HappensBefore,
        agent: AgentId,
        run: &[u32],
        is_chunk: bool,
    ) -> Result<bool, Abandonment> {
        let table = &mut self.tables[agent.index()];
        let Detector::Fast(fast) = &mut self.detector else { return Ok(false) };
        // The rule about lifetimes needs to see each remote access by itself.
        if run.len() == 1 || table.has_remote_access || table.are_cleared(run) {
            return Ok(false);
        }
        if let Some(pattern) = table.pattern_of(run) {
            self.lane_accesses +=
                fast.execute(clocks, &mut self.log, pattern, Novelty::Repeat, &[], None);
            return Ok(true);
        }
        let original = table.original_of(run);
        let is_promoted = table.promotes(run, is_chunk);
        if !is_promoted && original.is_none() {
            return Ok(false);
        }
        let accesses: Vec<_> =
            run.iter().map(|&id| self.prepared(clocks, agent, id)).collect::<Result<_, _>>()?;
        if let (Some(pattern), Detector::Fast(fast)) = (original, &mut self.detector)
            && let Some(copy) = fast.add_copy(pattern, &accesses)
        {
            self.tables[agent.index()].add_run(run, pattern, copy);
            self.lane_accesses +=
                fast.execute(clocks, &mut self.log, (pattern, copy), Novelty::Repeat, &[], None);
            return Ok(true);
        }
        if is_promoted && let Some(pattern) = self.first_execution(clocks, accesses, &[]) {
            self.tables[agent.index()].add_run(run, pattern, 0);
        }
        Ok(is_promoted)
    }

    /// Checks one access by itself.
    #[inline]
    fn single(
        &mut self,
        clocks: &mut HappensBefore,
        agent: AgentId,
        id: u32,
        digests: &[u32],
    ) -> Result<(), Abandonment> {
        let table = &self.tables[agent.index()];
        let definition = table.definitions.get(id as usize).ok_or(Abandonment::UndefinedAccess)?;
        if definition.is_cleared {
            return self.pass(clocks, agent, id);
        }
        let pattern = definition.pattern;
        let has_remote_access = table.has_remote_access;
        if let (Some(pattern), Detector::Fast(fast)) = (pattern, &mut self.detector) {
            self.lane_accesses +=
                fast.execute(clocks, &mut self.log, (pattern, 0), Novelty::Repeat, digests, None);
        } else {
            let prepared = self.prepared(clocks, agent, id)?;
            self.tables[agent.index()].definitions[id as usize].pattern =
                self.first_execution(clocks, vec![prepared], digests);
        }
        if has_remote_access { self.note_lifetime(clocks, agent, id) } else { Ok(()) }
    }

    /// Checks accesses that are no pattern yet, and returns the pattern if they have become one.
    fn first_execution(
        &mut self,
        clocks: &mut HappensBefore,
        accesses: Vec<Rc<PreparedAccess>>,
        digests: &[u32],
    ) -> Option<u32> {
        let lane_accesses =
            accesses.iter().map(|prepared| prepared.lane_count(self.names.group)).sum();
        self.lane_accesses += lane_accesses;
        match &mut self.detector {
            Detector::Fast(fast) => {
                let pattern = fast.add(clocks, accesses, lane_accesses);
                fast.execute(clocks, &mut self.log, (pattern, 0), Novelty::First, digests, None);
                fast.drop_redundant(pattern, &mut self.log, &mut self.tables);
                Some(pattern)
            }
            Detector::Screen(_) | Detector::Discipline(_) => {
                unreachable!("screens take each access by itself")
            }
            Detector::Plain(plain) => {
                for prepared in &accesses {
                    let state = clocks.state_mut(prepared.agent);
                    let moment = state.now;
                    let epoch = state.issue(prepared.counter, 1) + 1;
                    plain.access(clocks, Some(&mut self.log), prepared, (epoch, moment), digests);
                }
                None
            }
        }
    }

    fn prepared(
        &mut self,
        clocks: &mut HappensBefore,
        agent: AgentId,
        id: u32,
    ) -> Result<Rc<PreparedAccess>, Abandonment> {
        if let Some(prepared) = &self.tables[agent.index()]
            .definitions
            .get(id as usize)
            .ok_or(Abandonment::UndefinedAccess)?
            .prepared
        {
            return Ok(prepared.clone());
        }
        let prepared = self.prepare(clocks, agent, id, None)?;
        self.tables[agent.index()].definitions[id as usize].prepared = Some(prepared.clone());
        Ok(prepared)
    }

    fn prepare(
        &mut self,
        clocks: &mut HappensBefore,
        agent: AgentId,
        id: u32,
        phase: Option<PhaseComponents>,
    ) -> Result<Rc<PreparedAccess>, Abandonment> {
        let access = self.tables[agent.index()]
            .accesses
            .get(id as usize)
            .ok_or(Abandonment::UndefinedAccess)?
            .clone();
        // A window is only part of its buffer, and outlives the kernel.
        let is_global = self.tables[agent.index()].is_global(id);
        let now = clocks.state(agent).now;
        if !is_global {
            bounds::check(self.names, agent, now, &access, &mut self.out_of_bounds);
        }
        let prepared = PreparedAccess::new(self.names.group, clocks, agent, id, access, phase);
        let lengths = prepared.segments.iter().map(|it| u64::from(it.end - it.start));
        if lengths.sum::<u64>() > trace_formats::limits::MEMORY_BYTES.into() {
            return Err(Abandonment::AccessTooWide);
        }
        if !is_global {
            self.lifetimes.introduce(&prepared, now);
        }
        Ok(Rc::new(prepared))
    }

    /// Keeps the detector's memory bounded.
    #[inline]
    fn bound_memory(&mut self, clocks: &HappensBefore) -> Result<(), Abandonment> {
        match &mut self.detector {
            Detector::Plain(plain) if plain.is_full() => Err(Abandonment::TooManyAccesses),
            Detector::Fast(fast) if fast.wants_sweep() => {
                let is_crowded = fast.is_crowded();
                if let Some(renumbering) = fast.sweep(clocks, self.has_proxy) {
                    self.has_dropped = true;
                    self.tables.iter_mut().for_each(|table| table.renumber(&renumbering));
                }
                if is_crowded {
                    self.tables.iter_mut().for_each(AccessTable::drop_unused_prepared);
                }
                if fast.is_overloaded() {
                    self.detector = Detector::Plain(fast.to_plain(clocks));
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }
}
