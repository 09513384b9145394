//! Runs a whole launch once, for its results. No trace is kept.
//!
//! Groups start in order, each when all that are resident wait. When none can go on, the launch
//! waits for its [`Surroundings`], since the host or another launch may write what it polls.
//! Other threads may run groups ahead, which changes nothing but the time.
//!
//! Invariant: nothing here is a finding. It only names the groups that a check should run.

mod ahead;
mod footprint;
pub mod printf;
mod telling;

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use self::ahead::Pace;
pub(crate) use self::footprint::Touched;
pub use self::footprint::{Class, Effect, Footprint, Stage, Touch};
use self::telling::{Telling, Traits};
use crate::cohort::START_STEPS;
use crate::cohort::queue::Waiters;
use crate::global::port::Watch;
use crate::global::{Port, Tracking};
use crate::run::{Neighbours, Progress, RunOptions, RunningGroup, Schedule, Stores};
use crate::{DeviceMemory, Discard, Launch};

/// The turns for which a group may keep the others from running.
const SLICE_TURNS: usize = 1 << 10;
/// How many groups can be resident, where the simulator does not say.
const USUAL_ROOM: u64 = 1 << 10;
/// What is kept of a launch's `printf`. The driver's buffer is no larger.
const MOST_PRINTED_BYTES: usize = 8 << 20;

/// All that lies outside a launch.
pub trait Surroundings {
    /// The memory that it runs on.
    fn memory(&mut self) -> &mut DeviceMemory;

    /// Waits until something else has changed that memory. Returns `false` once nothing can.
    fn wait_for_change(&mut self) -> bool;
}

/// What a launch tells the host, beside what it writes to memory.
#[derive(Debug, Default)]
pub struct Console {
    /// From `printf`.
    pub printed: Vec<u8>,
    /// A line for each thread whose assertion failed.
    pub failed_assertions: Vec<String>,
    /// A thread has stopped the launch on purpose.
    pub has_trapped: bool,
}

impl Console {
    /// Adds to what has been printed, while there is room.
    pub fn print(&mut self, text: &[u8]) {
        if self.printed.len() < MOST_PRINTED_BYTES {
            self.printed.extend(text);
        }
    }

    fn is_empty(&self) -> bool {
        self.printed.is_empty() && self.failed_assertions.is_empty() && !self.has_trapped
    }
}

/// What the groups of a launch share through their ports.
#[derive(Debug, Default)]
pub(crate) struct Shared {
    pub touched: Touched,
    pub console: Console,
}

/// How a launch ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// Every group ran to its end, so memory holds the results.
    Exited,
    /// Some group waits for ever.
    Hung,
    /// A thread trapped, or its assertion failed.
    Trapped,
    /// A group met something that the simulator cannot follow.
    Abandoned,
    /// It would pass the step limit.
    TooLong,
}

/// What one run of a whole launch came to.
#[derive(Debug)]
pub struct Computed {
    /// How it ended.
    pub end: End,
    /// The instructions that it executed.
    pub steps: u64,
    /// The groups that started, which are the first.
    pub started: u64,
    /// So many of those had their footprints compared with each other.
    pub compared: u64,
    /// Groups that show each failure, each stray access, each pair of instructions that conflict,
    /// and each global access. The most telling come first.
    pub telling_groups: Vec<u64>,
    /// What it touched, as far as the addresses were known.
    pub footprint: Footprint,
    /// What it told the host.
    pub console: Console,
    /// It went on only after its surroundings had changed memory.
    pub has_waited: bool,
    /// The groups that ran side by side with others. Nothing else here depends on the threads.
    pub run_ahead: u64,
}

struct Resident<'a> {
    group: RunningGroup<'a>,
    is_waiting: bool,
    /// The version of memory when it last ran.
    version: u64,
}

impl<'a> Resident<'a> {
    fn start(
        launch: &'a Launch,
        number: u64,
        options: &'a RunOptions,
        shared: &Rc<RefCell<Shared>>,
        memory: &DeviceMemory,
    ) -> Self {
        // It has no size, so nothing leaks.
        let sink = Box::leak(Box::new(Discard));
        let mut group = launch.start(number, options, memory, sink);
        group.set_neighbours(Neighbours::MayWrite);
        if let Some(port) = group.global_port() {
            *port = Port::of_computed_launch(shared.clone());
        }
        Self { group, is_waiting: false, version: memory.version() }
    }

    fn spins(&mut self) -> bool {
        self.watch().is_some_and(|watch| watch.spins())
    }

    fn take_traits(&mut self, number: u64) -> Traits {
        Traits::of(number, self.group.global_port().map(Port::take_summary).unwrap_or_default())
    }

    fn watch(&mut self) -> Option<&mut Watch> {
        self.group.global_port()?.watch.as_mut()
    }

    fn wake(&mut self) {
        self.watch().map(Watch::clear);
        self.group.wake_pollers();
    }
}

struct Runner<'a> {
    launch: &'a Launch,
    options: &'a RunOptions,
    shared: Rc<RefCell<Shared>>,
    residents: BTreeMap<usize, Resident<'a>>,
    ready: VecDeque<usize>,
    waiters: Waiters,
    telling: Telling,
    pace: Pace,
    started: u64,
    /// The value of `started` at which to find what the footprint covers. It doubles, so that all
    /// looks together cost about twice the last.
    next_look_at_footprint: u64,
    steps: u64,
    has_waited: bool,
}

impl Launch {
    /// Runs every group on the memory of `surroundings`, within `step_limit` instructions in all
    /// and on up to `threads` threads. Unless it [exits](End::Exited), it has written only a part
    /// of what it should.
    pub fn compute(
        &self,
        step_limit: u64,
        threads: usize,
        surroundings: &mut dyn Surroundings,
    ) -> Computed {
        // Under `first`, a warp that waits for the launch before can be put behind all others.
        let [fair, first, ..] = Schedule::DEFAULTS;
        let options = RunOptions {
            schedule: if self.config().starts_early { first } else { fair },
            step_limit,
            timings: false,
            stores: Stores::All,
            tracking: Tracking::Summary,
        };
        debug_assert!(options.computes_launch());
        let mut runner = Runner {
            launch: self,
            options: &options,
            shared: Rc::default(),
            residents: BTreeMap::new(),
            ready: VecDeque::new(),
            waiters: Waiters::default(),
            telling: Telling::default(),
            pace: Pace::new(threads),
            started: 0,
            next_look_at_footprint: 4,
            steps: 0,
            has_waited: false,
        };
        let end = loop {
            if let Some(end) = runner.advance(surroundings) {
                break end;
            }
        };
        runner.finish(end)
    }
}

impl Runner<'_> {
    /// Does one thing, unless the launch is at its end.
    fn advance(&mut self, surroundings: &mut dyn Surroundings) -> Option<End> {
        let memory = surroundings.memory();
        for number in self.waiters.take_woken(memory, self.ready.is_empty()) {
            self.wake(number);
        }
        let all_started = self.started == self.group_count();
        if all_started && self.residents.is_empty() {
            Some(End::Exited)
        } else if self.is_too_long() {
            Some(End::TooLong)
        } else if let Some(number) = self.ready.pop_front() {
            self.run_slice(number, memory)
        } else if !all_started && self.has_room() {
            if self.started >= self.next_look_at_footprint {
                self.next_look_at_footprint = 2 * self.started;
                self.shared.borrow_mut().touched.find_covered();
            }
            if !self.residents.is_empty() || !self.run_ahead(memory) {
                self.start(memory);
            }
            None
        } else if surroundings.wait_for_change() {
            self.has_waited = true;
            None
        } else {
            self.insist(surroundings.memory())
        }
    }

    fn is_too_long(&self) -> bool {
        self.passes_limit(self.steps, self.residents.is_empty().then_some(self.started))
    }

    /// Whether to give up after `steps`. `exited` counts the groups, if all that started have.
    fn passes_limit(&self, steps: u64, exited: Option<u64>) -> bool {
        let limit = self.options.step_limit;
        let fair_sample = exited.filter(|&exited| exited >= 4 && steps >= limit / 256);
        let projected = |exited| u64::saturating_mul(steps / exited, self.group_count());
        // The first groups may have more to do than the rest.
        steps >= limit || fair_sample.is_some_and(|exited| projected(exited) / 2 > limit)
    }

    fn group_count(&self) -> u64 {
        self.launch.config().group_count()
    }

    fn has_room(&self) -> bool {
        let resident = self.residents.len() as u64;
        let room = || self.launch.global_facts().map_or(USUAL_ROOM, |it| it.residency.most);
        resident == 0 || resident < room()
    }

    fn start(&mut self, memory: &DeviceMemory) {
        let resident =
            Resident::start(self.launch, self.started, self.options, &self.shared, memory);
        self.residents.insert(self.started as usize, resident);
        self.ready.push_back(self.started as usize);
        self.started += 1;
        self.steps += START_STEPS;
    }

    fn wake(&mut self, number: usize) {
        if let Some(resident) = self.residents.get_mut(&number).filter(|it| it.is_waiting) {
            resident.wake();
            resident.is_waiting = false;
            self.ready.push_back(number);
        }
    }

    fn give_turns(&mut self, number: usize, memory: &mut DeviceMemory) -> Option<Progress> {
        let resident = self.residents.get_mut(&number).expect("it is resident");
        if resident.version != memory.version() {
            resident.wake();
        }
        let before = resident.group.steps();
        let progress = resident.group.run_for(SLICE_TURNS, memory);
        resident.version = memory.version();
        self.steps += resident.group.steps() - before;
        progress
    }

    fn run_slice(&mut self, number: usize, memory: &mut DeviceMemory) -> Option<End> {
        let progress = self.give_turns(number, memory);
        let resident = self.residents.get_mut(&number).expect("it is resident");
        let spins = resident.spins();
        if progress == Some(Progress::Ended) || resident.group.is_abandoned() {
            return self.retire(number);
        } else if progress.is_some() || spins {
            resident.is_waiting = true;
            self.waiters.add(number, resident.watch().map_or(&Watch::default(), |it| it));
        } else {
            self.ready.push_back(number);
        }
        None
    }

    /// Takes out a group that can do no more. Unless it has exited, that is the launch's end.
    fn retire(&mut self, number: usize) -> Option<End> {
        let mut resident = self.residents.remove(&number).expect("it is resident");
        self.telling.add(number as u64, resident.take_traits(number as u64));
        if self.residents.is_empty() {
            // Groups that run ahead start from here, so nothing may be left over.
            self.waiters = Waiters::default();
        }
        let group = resident.group;
        if group.has_exited() {
            return None;
        }
        self.telling.add_failure(number as u64);
        Some(match group.is_abandoned() {
            _ if self.shared.borrow().console.has_trapped => End::Trapped,
            true if group.steps() >= self.options.step_limit => End::TooLong,
            true => End::Abandoned,
            false => End::Hung,
        })
    }

    /// When nobody else can write, runs each group until it is shown to be stuck. A loop with a
    /// time limit leaves here.
    fn insist(&mut self, memory: &mut DeviceMemory) -> Option<End> {
        let version = memory.version();
        for number in Vec::from_iter(self.residents.keys().copied()) {
            let resident = self.residents.get_mut(&number).expect("it is resident");
            resident.group.set_neighbours(Neighbours::None);
            resident.wake();
            let mut progress = None;
            while progress.is_none() && memory.version() == version && !self.is_too_long() {
                progress = self.give_turns(number, memory);
            }
            if progress != Some(Progress::Parked) || memory.version() != version {
                let groups = self.residents.values_mut().map(|it| &mut it.group);
                groups.for_each(|group| group.set_neighbours(Neighbours::MayWrite));
                self.wake(number);
                return None;
            }
        }
        Some(End::Hung)
    }

    fn finish(mut self, end: End) -> Computed {
        let left = [self.residents.first_key_value(), self.residents.last_key_value()];
        left.into_iter().flatten().for_each(|(&it, _)| self.telling.add_failure(it as u64));
        let Shared { touched, console } = self.shared.take();
        Computed {
            end,
            steps: self.steps,
            started: self.started,
            compared: self.telling.compared(),
            telling_groups: self.telling.into_groups(),
            footprint: touched.finish(),
            console,
            has_waited: self.has_waited,
            run_ahead: self.pace.groups,
        }
    }
}
