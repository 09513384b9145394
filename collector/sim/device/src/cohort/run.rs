//! One run of a cohort.
//!
//! A group that has started stays resident, and groups start in order. They start in waves, each
//! when all that are resident wait. Under the order `first` a wave is one group, so the most that
//! are resident at once is what the kernel needs.
//!
//! Invariant: what is recorded has no bearing on what runs, so both runs of a cohort are alike.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;

use trace_formats::{MemoryTrace, Sink};

use super::Cohort;
use super::contested::Contested;
use super::queue::{Ready, Waiters};
use super::written::Written;
use crate::global::Port;
use crate::global::port::Watch;
use crate::global::summary::Summary;
use crate::run::{Ending, Neighbours, Policy, Progress, RunSummary, RunningGroup};
use crate::{DeviceMemory, Discard};

/// Starting a group takes about as long as this many instructions.
pub(crate) const START_STEPS: u64 = 200;
/// Past this many, a run that has reached all of its tails starts no more groups.
const SAMPLE_STEPS: u64 = 1 << 18;
/// A launch that takes no more than this runs whole, under the order `first`.
pub(crate) const AFFORDABLE_STEPS: u64 = 1 << 24;
/// The agents of one wave of groups.
const WAVE_AGENTS: usize = 256;
/// The fewest groups in a wave, however large they are.
const WAVE_GROUPS: usize = 4;

/// The numbers of a cohort's groups.
#[derive(Clone, Copy, Debug)]
pub(super) struct Roster {
    pub first: u64,
    pub step: u64,
    pub count: u64,
}

/// What a cohort's second run writes to.
pub(super) struct Recording<'s> {
    pub contested: Rc<RefCell<Contested>>,
    /// For each member that has not started.
    pub sinks: BTreeMap<u64, &'s mut MemoryTrace>,
    /// Only then is a read known to follow no write.
    pub knows_all_writes: bool,
}

/// What a run came to.
#[derive(Default)]
pub(super) struct Pass {
    /// Those that started, in order.
    pub groups: Vec<Finished>,
    pub summary: RunSummary,
    /// The most that were resident at once, under the order `first`, if they all came to an end.
    pub resident: Option<Crowd>,
    /// Those that filled the device and waited for more.
    pub deadlock: Option<Crowd>,
    pub gap: Option<Gap>,
    /// As they have left it.
    pub memory: DeviceMemory,
}

/// One group of a run that is over.
#[derive(Default)]
pub(super) struct Finished {
    pub number: u64,
    pub summary: Summary,
    pub fate: Fate,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Fate {
    #[default]
    Exited,
    /// It hung by itself, or could not be followed.
    Failed,
    /// It was still resident when the run ended.
    Left,
}

/// Groups that are resident at once.
#[derive(Clone, Copy, Debug)]
pub(super) struct Crowd {
    pub groups: u64,
    /// Where the last of them to wait did so.
    pub line: u32,
}

/// Why a run is not the evidence that it should be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Gap {
    /// The groups that had started did not end within the step limit.
    StepLimit,
    /// Later groups must run too, and would pass it.
    TooManyGroups,
    /// A trace has no room for the contested words.
    TooMuchContested,
    /// What the launch before it leaves in memory is not known.
    EarlierLaunch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Ready,
    Parked,
    /// It could run, but only to read the same again.
    Spinning,
}

struct Resident<'a> {
    group: RunningGroup<'a>,
    state: State,
    is_member: bool,
    /// The version of memory when it last ran.
    version: u64,
}

impl Resident<'_> {
    fn port(&mut self) -> &mut Port {
        self.group.global_port().expect("a simulator with facts has a port")
    }

    fn watch(&mut self) -> &mut Watch {
        self.port().watch.get_or_insert_default()
    }

    fn wake(&mut self) {
        self.watch().clear();
        self.group.wake_pollers();
    }

    fn may_read_news(&mut self, memory: &DeviceMemory) -> bool {
        self.version != memory.version()
            && self.watch().readings().is_none_or(|mut all| all.any(|it| it.is_stale(memory)))
    }
}

struct Runner<'a> {
    cohort: &'a Cohort<'a>,
    memory: DeviceMemory,
    contested: Option<Rc<RefCell<Contested>>>,
    sinks: BTreeMap<u64, &'a mut dyn Sink>,
    members_left: usize,
    /// If some buffer starts with no contents.
    written: Option<Rc<RefCell<Written>>>,
    reports_unwritten: bool,
    /// By their position in the roster.
    residents: BTreeMap<usize, Resident<'a>>,
    ready: Ready,
    waiters: Waiters,
    parked: u64,
    /// The line of the last poll at which a group began to wait.
    waiting_line: u32,
    crowd: Crowd,
    unreached_tails: Vec<&'a [u32]>,
    /// Some group was abandoned, and might have gone on to end the others' waits.
    is_cut_short: bool,
    pass: Pass,
}

impl Pass {
    pub fn run<'a>(cohort: &'a Cohort, recording: Option<Recording<'a>>) -> io::Result<Self> {
        let mut runner = Runner {
            cohort,
            memory: cohort.memory.clone(),
            contested: None,
            sinks: BTreeMap::new(),
            members_left: usize::MAX,
            written: cohort.memory.has_unwritten_buffers().then(Rc::default),
            reports_unwritten: false,
            residents: BTreeMap::new(),
            ready: Ready::new(cohort.options.schedule.policy, cohort.facts.agents),
            waiters: Waiters::default(),
            parked: 0,
            waiting_line: 0,
            crowd: Crowd { groups: 1, line: 0 },
            unreached_tails: cohort.facts.tails.iter().map(Vec::as_slice).collect(),
            is_cut_short: false,
            pass: Self::default(),
        };
        if let Some(Recording { contested, sinks, knows_all_writes }) = recording {
            runner.reports_unwritten = knows_all_writes;
            runner.contested = Some(contested);
            runner.members_left = sinks.len();
            runner.sinks.extend(sinks.into_iter().map(|(number, sink)| (number, sink as _)));
        }
        while runner.members_left > 0 && runner.advance()? {}
        runner.end()
    }
}

impl Runner<'_> {
    /// Does one thing, and says whether there was anything to do.
    fn advance(&mut self) -> io::Result<bool> {
        for position in self.waiters.take_woken(&self.memory, self.ready.is_empty()) {
            self.wake(position);
        }
        if self.residents.is_empty() {
            return Ok(self.wants_more() && self.start_wave());
        } else if self.is_past_limit() {
            self.pass.gap = Some(Gap::StepLimit);
            return Ok(false);
        }
        if let Some((position, turns)) = self.ready.take() {
            self.run_slice(position, turns)?;
            return Ok(true);
        }
        Ok(!self.is_cut_short && (self.start_wave() || self.insist()?))
    }

    fn started(&self) -> u64 {
        self.pass.groups.len() as u64
    }

    fn is_past_limit(&self) -> bool {
        self.pass.summary.steps >= self.cohort.options.step_limit
    }

    fn measures_residency(&self) -> bool {
        self.cohort.options.schedule.policy == Policy::First
    }

    fn is_whole_launch(&self) -> bool {
        self.cohort.roster.count == self.cohort.launch.config().group_count()
    }

    /// Whether to go on when all groups so far have ended. They are then a sample of the launch.
    fn wants_more(&mut self) -> bool {
        let count = self.cohort.roster.count;
        if self.started() == 0 || self.started() == count || self.is_cut_short {
            return self.started() == 0;
        }
        let steps = self.pass.summary.steps;
        let limit = self.cohort.options.step_limit;
        let affordable = AFFORDABLE_STEPS.min(limit);
        let mean = steps / self.started();
        let projected = |groups: u64| mean.saturating_mul(groups);
        let gains_by_whole = self.measures_residency() || self.written.is_some();
        let has_enough =
            steps >= SAMPLE_STEPS.min(limit / 2) && self.started() >= WAVE_GROUPS as u64;
        let goes_on = if self.started() < self.cohort.least {
            projected(self.cohort.least) <= limit
        } else if !self.unreached_tails.is_empty() {
            // A tail may be met early, so a part of the limit goes into looking for it.
            projected(count) <= limit || steps < affordable / 4
        } else {
            return !has_enough || gains_by_whole && projected(count) <= affordable;
        };
        if !goes_on {
            self.pass.gap = Some(Gap::TooManyGroups);
        }
        goes_on
    }

    /// Starts some groups, if any are left and there is room.
    fn start_wave(&mut self) -> bool {
        let resident = self.residents.len() as u64;
        let wave = match self.measures_residency() {
            true => 1,
            false => resident.max((WAVE_AGENTS / self.cohort.facts.agents).max(WAVE_GROUPS) as u64),
        };
        let room = self.cohort.room().saturating_sub(resident);
        let count = wave.min(room).min(self.cohort.roster.count - self.started());
        if count > 0 && self.parked >= self.crowd.groups {
            self.crowd = Crowd { groups: self.parked + 1, line: self.waiting_line };
        }
        (0..count).for_each(|_| self.start());
        count > 0
    }

    fn start(&mut self) {
        let Cohort { launch, roster, options, .. } = self.cohort;
        let position = self.pass.groups.len();
        let number = roster.first + roster.step * position as u64;
        let sink = self.sinks.remove(&number);
        let is_member = sink.is_some();
        // It has no size, so nothing leaks.
        let sink = sink.unwrap_or_else(|| Box::leak(Box::new(Discard)));
        let group = launch.start(number, options, &self.memory, sink);
        let version = self.memory.version();
        let mut resident = Resident { group, state: State::Ready, is_member, version };
        let port = resident.port();
        *port = Port::open(launch.config().checks_bounds);
        port.watch = Some(Watch::default());
        port.written.clone_from(&self.written);
        if let Some(contested) = &self.contested {
            port.seat(contested.clone(), is_member, self.reports_unwritten);
        }
        self.residents.insert(position, resident);
        self.pass.groups.push(Finished { number, ..Finished::default() });
        self.pass.summary.steps += START_STEPS;
        self.ready.add(position);
    }

    fn set_state(&mut self, position: usize, state: State) {
        let resident = self.residents.get_mut(&position).expect("it is resident");
        self.parked -= u64::from(resident.state == State::Parked);
        self.parked += u64::from(state == State::Parked);
        resident.state = state;
        if state != State::Ready {
            self.waiting_line = resident.watch().line;
            self.waiters.add(position, resident.watch());
        }
    }

    fn wake(&mut self, position: usize) {
        let waiting = self.residents.get_mut(&position).filter(|it| it.state != State::Ready);
        if let Some(resident) = waiting {
            resident.wake();
            self.set_state(position, State::Ready);
            self.ready.add(position);
        }
    }

    fn give_turns(&mut self, position: usize, turns: usize) -> Option<Progress> {
        let resident = self.residents.get_mut(&position).expect("it is resident");
        if resident.may_read_news(&self.memory) {
            resident.wake();
        }
        let before = resident.group.steps();
        let progress = resident.group.run_for(turns, &mut self.memory);
        resident.version = self.memory.version();
        self.pass.summary.steps += resident.group.steps() - before;
        progress
    }

    fn run_slice(&mut self, position: usize, turns: usize) -> io::Result<()> {
        match self.give_turns(position, turns) {
            Some(Progress::Ended) => return self.finish(position, None),
            Some(Progress::Parked) => self.set_state(position, State::Parked),
            None if self.is_spinning(position) => self.set_state(position, State::Spinning),
            None => self.ready.put_back(position),
        }
        Ok(())
    }

    fn is_spinning(&mut self, position: usize) -> bool {
        self.residents.get_mut(&position).is_some_and(|it| it.watch().spins())
    }

    /// When all groups wait and no more can start, runs each until it is shown to be stuck. Says
    /// whether one got anywhere instead.
    fn insist(&mut self) -> io::Result<bool> {
        let neighbours =
            if self.is_whole_launch() { Neighbours::None } else { Neighbours::MayWrite };
        let version = self.memory.version();
        for position in Vec::from_iter(self.residents.keys().copied()) {
            let resident = self.residents.get_mut(&position).expect("it is resident");
            resident.group.set_neighbours(neighbours);
            resident.wake();
            let mut progress = None;
            while progress.is_none() && self.memory.version() == version && !self.is_past_limit() {
                progress = self.give_turns(position, self.cohort.facts.agents);
            }
            if progress == Some(Progress::Ended) {
                self.finish(position, None)?;
            } else if progress.is_none() || self.memory.version() != version {
                self.wake(position);
            } else {
                self.set_state(position, State::Parked);
                continue;
            }
            let neighbours = self.cohort.launch.config().neighbours();
            self.residents.values_mut().for_each(|it| it.group.set_neighbours(neighbours));
            return Ok(true);
        }
        if self.is_whole_launch() && self.started() < self.cohort.roster.count {
            self.pass.deadlock = Some(Crowd { groups: self.parked, line: self.waiting_line });
        }
        Ok(false)
    }

    /// Ends a group's trace. With no `ending`, the group itself says how it has ended.
    fn finish(&mut self, position: usize, ending: Option<Ending>) -> io::Result<()> {
        let mut resident = self.residents.remove(&position).expect("it is resident");
        self.parked -= u64::from(resident.state == State::Parked);
        self.members_left -= usize::from(resident.is_member);
        self.is_cut_short |= resident.group.is_abandoned();
        let finished = &mut self.pass.groups[position];
        finished.summary = resident.port().take_summary();
        finished.fate = match resident.state {
            _ if resident.group.has_exited() => Fate::Exited,
            _ if resident.group.is_abandoned() => Fate::Failed,
            State::Ready if ending.is_none() => Fate::Failed,
            _ => Fate::Left,
        };
        self.unreached_tails.retain(|tail| !finished.summary.reaches(tail));
        let run = match ending {
            Some(ending) => resident.group.finish_as(ending, &self.memory)?,
            None => resident.group.finish(&self.memory)?,
        };
        let all = &mut self.pass.summary;
        all.schedule_mattered |= run.schedule_mattered;
        all.step_limit_reached |= run.step_limit_reached;
        all.waits_for_others |= run.waits_for_others;
        Ok(())
    }

    fn end(mut self) -> io::Result<Pass> {
        self.is_cut_short |= self.residents.values().any(|it| it.group.is_abandoned());
        let is_cut_short = self.is_cut_short || self.pass.gap.is_some() || self.members_left == 0;
        if self.residents.is_empty() && !is_cut_short && self.measures_residency() {
            self.pass.resident = Some(self.crowd);
        }
        self.pass.deadlock.take_if(|_| is_cut_short);
        while let Some(&position) = self.residents.keys().next() {
            self.finish(position, is_cut_short.then_some(Ending::CutShort))?;
        }
        self.pass.summary.step_limit_reached |= self.pass.gap.is_some();
        Ok(Pass { memory: self.memory, ..self.pass })
    }
}

impl Cohort<'_> {
    /// How many groups can be resident at once.
    fn room(&self) -> u64 {
        let config = self.launch.config();
        let stated = config.resident.map(|blocks| blocks / config.blocks_in_group());
        stated.unwrap_or(self.facts.residency.most).max(1)
    }
}
