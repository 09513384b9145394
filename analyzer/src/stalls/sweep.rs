//! One pass through a group in the order of time, which pairs each wait with its ender and follows
//! it to its root causes: the segments of the ender's critical path that the wait overlaps.
//!
//! Memory is that of the open waits and of the agents' compacted paths, however long the run is.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::rc::Rc;

use trace_formats::{Activity, AgentId, Timing, limits};

use super::State;
use super::enders::{Enders, Entry, Release, Sent, Signal};
use super::merge::{HELD_TIMINGS, Merge};
use super::operands::Operands;
use super::path::{Label, Path};
use super::survey::{Input, Survey, end_of};

/// How much a sweep holds before it saves memory. Its results are the same for any.
#[derive(Clone, Copy)]
pub struct Room {
    pub timings: usize,
    /// The segments by which a path grows between compactions, at least.
    pub segments: usize,
}

impl Default for Room {
    fn default() -> Self {
        Self { timings: HELD_TIMINGS, segments: 256 }
    }
}

pub trait Observer {
    /// Any timing, when it begins.
    fn begin(&mut self, _timing: &Timing) {}
    /// A stall, when it returns.
    fn returned(&mut self, wait: &Timing, ending: Option<Ending>);
}

/// How a signal ended a wait.
#[derive(Clone, Copy)]
pub struct Ending<'a> {
    pub signal: Signal,
    /// The cycles from the release to the return.
    pub wake_up: u64,
    /// What the cycles before the release went to. A label may come more than once.
    pub causes: &'a [(Label, u64)],
}

pub struct Sweep<'a> {
    input: Input<'a>,
    survey: &'a Survey,
    room: Room,
    /// The cycle from which the critical path is wanted.
    from: u64,
    now: u64,
    enders: Enders<'a>,
    agents: Vec<Agent>,
    due: BinaryHeap<Reverse<Due>>,
    serial: u64,
    /// The waits that return at this cycle, by agent.
    returning: Vec<Returning>,
    /// The signals that are given at this cycle.
    given: Vec<Rc<Sent>>,
    /// The runs that end at this cycle.
    ended_runs: Vec<Timing>,
    causes: Vec<(Label, u64)>,
}

#[derive(Clone)]
struct Agent {
    path: Path,
    is_running: bool,
    open_waits: u32,
}

struct Due {
    /// The cycle, and a serial number that keeps the order of those at one cycle.
    when: (u64, u64),
    what: Happening,
}

enum Happening {
    Landing(Rc<Sent>),
    Return(Wait),
    EndOfRun(Timing),
}

struct Wait {
    timing: Timing,
    entry: Option<Entry>,
    /// An agent has at most a wait for each lane. More at once would make time quadratic, so they
    /// are not followed to their causes.
    is_followed: bool,
}

struct Returning {
    wait: Wait,
    release: Option<Release>,
    is_reported: bool,
}

impl<'a> Sweep<'a> {
    pub fn new(input: Input<'a>, survey: &'a Survey, operands: &'a Operands, room: Room) -> Self {
        let start = survey.span.start;
        let agent = Agent { path: Path::starting_at(start), is_running: false, open_waits: 0 };
        Self {
            input,
            survey,
            room,
            from: start,
            now: 0,
            enders: Enders::new(input, operands),
            agents: vec![agent; input.group.agents.len()],
            due: BinaryHeap::new(),
            serial: 0,
            returning: Vec::new(),
            given: Vec::new(),
            ended_runs: Vec::new(),
            causes: Vec::new(),
        }
    }

    /// Returns the path of the agent that ends last, which is exact from cycle `from` on.
    pub fn run(mut self, from: u64, observer: &mut impl Observer) -> Path {
        self.from = from;
        let mut timings = Merge::new(self.input, &self.survey.chunks, self.room.timings).peekable();
        let mut beginning = Vec::new();
        loop {
            let next_begin = timings.peek().map(|timing| timing.begin);
            let next_due = self.due.peek().map(|due| due.0.when.0);
            let Some(now) = next_begin.into_iter().chain(next_due).min() else { break };
            debug_assert!(now >= self.now);
            self.now = now;
            beginning.clear();
            beginning.extend(std::iter::from_fn(|| timings.next_if(|it| it.begin == now)));
            beginning.iter().for_each(|timing| observer.begin(timing));
            self.pair(&beginning);
            self.extend_paths(&beginning, observer);
        }
        let paths = self.agents.into_iter().map(|agent| agent.path);
        paths.min_by_key(|path| Reverse(path.end())).unwrap_or_default()
    }

    /// Applies this cycle's signals, then its entries into waits, then its returns.
    fn pair(&mut self, beginning: &[Timing]) {
        beginning.iter().for_each(|timing| self.start(timing));
        while let Some(what) = self.next_due() {
            self.happen(what);
        }
        for timing in beginning {
            if let Activity::Meet(object) = timing.activity {
                let Timing { agent, site, .. } = *timing;
                let sent = self.give(Signal { object, cycle: self.now, agent, site });
                let entry = self.enders.signal(sent);
                self.open(timing, entry);
            }
        }
        for timing in beginning {
            match timing.activity {
                Activity::Wait(object) => {
                    let entry = self.enders.enter(timing, object);
                    self.open(timing, entry);
                }
                Activity::Drain(_) | Activity::Stall => self.open(timing, None),
                _ => {}
            }
        }
        for Returning { wait, release, .. } in &mut self.returning {
            if let Activity::Wait(object) | Activity::Meet(object) = wait.timing.activity {
                *release = self.enders.leave(&wait.timing, object, wait.entry.take());
            }
        }
    }

    fn start(&mut self, timing: &Timing) {
        let Timing { agent, site, activity, cycles, .. } = *timing;
        let state = &mut self.agents[agent.index()];
        if activity == Activity::Run && !state.is_running && state.open_waits == 0 {
            state.path.extend(Label { agent, state: State::NotRunning, site }, self.now);
        }
        state.is_running = true;
        let cycle = end_of(timing);
        match (activity, cycles) {
            (Activity::Run, Some(_)) => self.schedule(cycle, Happening::EndOfRun(*timing)),
            (Activity::Signal(object), Some(_)) => {
                let sent = self.give(Signal { object, cycle, agent, site });
                self.schedule(cycle, Happening::Landing(sent));
            }
            _ => {}
        }
    }

    fn give(&mut self, signal: Signal) -> Rc<Sent> {
        let sent = Sent::new(signal);
        self.given.push(sent.clone());
        sent
    }

    fn open(&mut self, timing: &Timing, entry: Option<Entry>) {
        if timing.cycles.is_none() {
            return;
        }
        let open_waits = &mut self.agents[timing.agent.index()].open_waits;
        *open_waits += 1;
        let wait = Wait { timing: *timing, entry, is_followed: *open_waits <= limits::LANES };
        match end_of(timing) {
            end if end == self.now => self.happen(Happening::Return(wait)),
            end => self.schedule(end, Happening::Return(wait)),
        }
    }

    fn schedule(&mut self, cycle: u64, what: Happening) {
        self.serial += 1;
        self.due.push(Reverse(Due { when: (cycle, self.serial), what }));
    }

    fn next_due(&mut self) -> Option<Happening> {
        let due = self.due.peek_mut().filter(|due| due.0.when.0 == self.now)?;
        Some(PeekMut::pop(due).0.what)
    }

    fn happen(&mut self, what: Happening) {
        match what {
            Happening::Landing(sent) => _ = self.enders.signal(sent),
            Happening::Return(wait) => {
                self.returning.push(Returning { wait, release: None, is_reported: false });
            }
            Happening::EndOfRun(run) => {
                if self.survey.lives[run.agent.index()].exit == Some(self.now) {
                    self.enders.exit(run.agent, self.now, &mut self.given);
                }
                self.ended_runs.push(run);
            }
        }
    }

    /// Brings up to this cycle the path of each agent that does something at it.
    fn extend_paths(&mut self, beginning: &[Timing], observer: &mut impl Observer) {
        self.returning.sort_by_key(|returning| returning.wait.timing.agent);
        (0..self.returning.len()).for_each(|index| self.report(index, observer));
        self.returning.clear();
        let mut given = std::mem::take(&mut self.given);
        given.drain(..).for_each(|sent| self.attach_path(&sent));
        self.given = given;
        for &Timing { agent, site, activity, .. } in beginning {
            use Activity::{Drain, Meet, Stall, Wait};
            if matches!(activity, Wait(_) | Meet(_) | Drain(_) | Stall) {
                self.extend(Label { agent, state: State::Working, site });
            }
        }
        while let Some(Timing { agent, site, .. }) = self.ended_runs.pop() {
            self.extend(Label { agent, state: State::Finishing, site });
            self.agents[agent.index()].is_running = false;
        }
    }

    fn report(&mut self, index: usize, observer: &mut impl Observer) {
        let returning = &mut self.returning[index];
        if std::mem::replace(&mut returning.is_reported, true) {
            return;
        }
        let Wait { timing: wait, is_followed, .. } = returning.wait;
        let release = returning.release.take();
        let label = |state| Label { agent: wait.agent, state, site: wait.site };
        self.agents[wait.agent.index()].open_waits -= 1;
        let Some(release) = release else {
            if wait.begin < self.now {
                self.extend(label(State::Waiting));
            }
            return observer.returned(&wait, None);
        };
        let was_held_up = release.cycle > wait.begin;
        let path = (was_held_up && is_followed).then(|| self.path_to(&release, observer));
        self.causes.clear();
        if let Some(path) = path {
            self.causes.extend(path.since(wait.begin));
            let followed = || self.causes.iter().map(|(_, cycles)| cycles).sum::<u64>();
            debug_assert_eq!(followed(), release.cycle - wait.begin);
            self.agents[wait.agent.index()].path = path;
        }
        if wait.begin < self.now {
            self.extend(label(State::WakingUp));
        }
        let wake_up = self.now - release.cycle;
        let ending = Ending { signal: release.by.signal, wake_up, causes: &self.causes };
        observer.returned(&wait, Some(ending));
    }

    /// The critical path up to a release.
    fn path_to(&mut self, release: &Release, observer: &mut impl Observer) -> Path {
        let Signal { agent, site, .. } = release.by.signal;
        if release.by.path.borrow().is_none() {
            // It was given at this very cycle, perhaps by an agent that has itself just returned.
            self.report_returns_of(agent, observer);
            self.attach_path(&release.by);
        }
        let mut shared = release.by.path.borrow_mut();
        let shared = shared.as_mut().expect("the path has been attached");
        // Compacted here once, it is not compacted by each agent that takes it over.
        if shared.has_outgrown(self.slack()) {
            shared.compact(&self.cuts());
        }
        let mut path = shared.clone();
        path.extend(Label { agent, state: State::Signalling, site }, release.cycle);
        path
    }

    fn report_returns_of(&mut self, agent: AgentId, observer: &mut impl Observer) {
        let first = self.returning.partition_point(|it| it.wait.timing.agent < agent);
        let end = self.returning.partition_point(|it| it.wait.timing.agent <= agent);
        // An agent whose first is under way is not entered again, which bounds the recursion.
        if first < end && !self.returning[first].is_reported {
            (first..end).for_each(|index| self.report(index, observer));
        }
    }

    fn attach_path(&mut self, sent: &Sent) {
        if sent.path.borrow().is_none() {
            let Signal { agent, site, .. } = sent.signal;
            self.extend(Label { agent, state: State::Working, site });
            sent.path.replace(Some(self.agents[agent.index()].path.clone()));
        }
    }

    fn extend(&mut self, label: Label) {
        let agent = label.agent.index();
        self.agents[agent].path.extend(label, self.now);
        if self.agents[agent].path.has_outgrown(2 * self.slack()) {
            let cuts = self.cuts();
            self.agents[agent].path.compact(&cuts);
        }
    }

    /// It covers the cost of gathering the cuts.
    fn slack(&self) -> usize {
        self.room.segments + self.due.len() + self.returning.len()
    }

    /// The cycles from which a path may still be read. Any other wait begins past its end.
    fn cuts(&self) -> Vec<u64> {
        let open = self.due.iter().filter_map(|due| match &due.0.what {
            Happening::Return(wait) => Some(wait),
            _ => None,
        });
        let open = open.chain(self.returning.iter().map(|returning| &returning.wait));
        let begins = open.filter(|wait| wait.is_followed).map(|wait| wait.timing.begin);
        let mut cuts: Vec<_> = begins.chain([self.from]).collect();
        cuts.sort_unstable();
        cuts
    }
}

impl Ord for Due {
    fn cmp(&self, other: &Self) -> Ordering {
        self.when.cmp(&other.when)
    }
}

impl PartialOrd for Due {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Due {
    fn eq(&self, other: &Self) -> bool {
        self.when == other.when
    }
}

impl Eq for Due {}
