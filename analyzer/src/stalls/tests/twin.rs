//! The plain twin of the sweep. It runs a random program and so knows each wait's true ender, and
//! it keeps each agent's critical path as one label for every cycle.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use fastrand::Rng;
use trace_formats::{
    Activity, Agent, AgentId, Event, Group, GroupWriter, Header, MemoryTrace, Object, ObjectId,
    ObjectKind, Op, ReadError, Site, SiteId, Source, Stream, Timing, Until,
};

use crate::stalls::State;
use crate::stalls::operands::Operands;
use crate::stalls::path::Label;
use crate::stalls::survey::{Input, Survey};
use crate::stalls::sweep::{Ending, Observer, Room, Sweep};

const AGENTS: usize = 4;
const BARRIER: ObjectId = ObjectId(0);
const PHASE: ObjectId = ObjectId(1);
const SITES: u32 = 5;

/// The semaphore through which one agent hands over to another.
fn semaphore(from: usize, to: usize) -> ObjectId {
    ObjectId((2 + from * AGENTS + to) as u32)
}

/// For a wait's agent and first cycle: its ender and that signal's cycle, its wake-up, its causes.
type Answers = BTreeMap<(AgentId, u64), Option<(AgentId, u64, u64, BTreeMap<Label, u64>)>>;

fn sums(segments: impl IntoIterator<Item = (Label, u64)>) -> BTreeMap<Label, u64> {
    let mut sums = BTreeMap::new();
    segments.into_iter().for_each(|(label, cycles)| *sums.entry(label).or_default() += cycles);
    sums
}

fn sums_of_cycles(path: &[Label]) -> BTreeMap<Label, u64> {
    sums(path.iter().map(|&label| (label, 1)))
}

/// A signal's agent, and its path, whose length is the signal's cycle.
type Given = (usize, Vec<Label>);

struct Machine {
    random: Rng,
    /// An agent's time is the length of its path.
    paths: [Vec<Label>; AGENTS],
    posts: BTreeMap<(usize, usize), VecDeque<Given>>,
    timings: Vec<Timing>,
    events: Vec<(AgentId, Event)>,
    answers: Answers,
}

impl Machine {
    /// Spends some cycles. No two agents ever stop at one cycle, so the truth has no ties.
    fn spend(&mut self, agent: usize, state: State, site: SiteId) {
        let most = if self.random.u8(..8) == 0 { 40 } else { 4 };
        let path = &mut self.paths[agent];
        let end = (path.len() / AGENTS + self.random.usize(1..most)) * AGENTS + agent;
        path.resize(end, Label { agent: AgentId(agent as u32), state, site });
    }

    fn work(&mut self, agent: usize, site: SiteId) -> Given {
        self.spend(agent, State::Working, site);
        (agent, self.paths[agent].clone())
    }

    fn time(&mut self, agent: usize, site: SiteId, activity: Activity, begin: usize) {
        let cycles = (self.paths[agent].len() - begin) as u64;
        let agent = AgentId(agent as u32);
        self.timings.push(Timing::new(agent, site, activity, begin as u64, Some(cycles)));
    }

    fn signal(&mut self, agent: usize, site: SiteId, object: ObjectId, op: Op) -> Given {
        let given = self.work(agent, site);
        self.time(agent, site, Activity::Signal(object), given.1.len());
        self.events.push((AgentId(agent as u32), Event::on(object, site, op)));
        given
    }

    fn wait(&mut self, agent: usize, site: SiteId, activity: Activity, release: Option<&Given>) {
        let begin = self.paths[agent].len();
        let release = release.filter(|(_, path)| path.len() >= begin);
        if let Some((_, path)) = release {
            self.paths[agent] = path.clone();
        }
        self.spend(agent, if release.is_some() { State::WakingUp } else { State::Waiting }, site);
        self.time(agent, site, activity, begin);
        let answer = release.map(|(ender, path)| {
            let wake_up = (self.paths[agent].len() - path.len()) as u64;
            (AgentId(*ender as u32), path.len() as u64, wake_up, sums_of_cycles(&path[begin..]))
        });
        self.answers.insert((AgentId(agent as u32), begin as u64), answer);
    }

    fn step(&mut self) {
        let agent = self.random.usize(..AGENTS);
        let other = (agent + self.random.usize(1..AGENTS)) % AGENTS;
        let last = |arrivals: [Given; AGENTS]| arrivals.into_iter().max_by_key(|it| it.1.len());
        match self.random.u8(..24) {
            0 => {
                let site = SiteId(self.random.u32(..SITES));
                let release = last(std::array::from_fn(|agent| self.work(agent, site)));
                for agent in 0..AGENTS {
                    self.wait(agent, site, Activity::Meet(BARRIER), release.as_ref());
                }
            }
            1 => {
                let op = Op::Signal { count: 1, bytes: 0, leave: false };
                let arrive = |agent| self.signal(agent, SiteId(0), PHASE, op);
                let release = last(std::array::from_fn(arrive));
                for agent in 0..AGENTS {
                    self.work(agent, SiteId(1));
                    self.wait(agent, SiteId(1), Activity::Wait(PHASE), release.as_ref());
                }
            }
            2..5 => {
                self.work(agent, SiteId(0));
                self.wait(agent, SiteId(0), Activity::Stall, None);
            }
            5..14 => {
                let post = Op::Post { count: 1 };
                let given = self.signal(agent, SiteId(2), semaphore(agent, other), post);
                self.posts.entry((agent, other)).or_default().push_back(given);
            }
            _ => self.take(other, agent),
        }
    }

    fn take(&mut self, from: usize, agent: usize) {
        let Some(post) = self.posts.entry((from, agent)).or_default().pop_front() else { return };
        let object = semaphore(from, agent);
        self.work(agent, SiteId(3));
        self.wait(agent, SiteId(3), Activity::Wait(object), Some(&post));
        let wait = Op::Wait { until: Until::AtLeast(1), seen: None };
        self.events.push((AgentId(agent as u32), Event::on(object, SiteId(3), wait)));
        self.signal(agent, SiteId(4), object, Op::Get { count: 1 });
    }

    fn trace(&self) -> MemoryTrace {
        let mut group = Group::new("group");
        (0..AGENTS).for_each(|agent| _ = group.add_agent(Agent::new(format!("a{agent}"), 1)));
        (0..SITES).for_each(|site| _ = group.add_site(Site::new(format!("s{site}"))));
        group.add_object(Object::new("barrier", ObjectKind::Barrier { members: Vec::new() }));
        group.add_object(Object::new("phase", ObjectKind::PhaseBarrier { count: Some(4) }));
        let kind = ObjectKind::Semaphore { value: 0, max: None, ceiling: u32::MAX };
        (0..AGENTS * AGENTS).for_each(|_| _ = group.add_object(Object::new("s", kind.clone())));
        let mut trace = MemoryTrace::new(Header::new("twin"));
        let mut writer = GroupWriter::new(&mut trace, group);
        self.events.iter().for_each(|(agent, event)| writer.event(*agent, event));
        writer.finish().unwrap();
        trace
    }
}

/// A trace with other timings, in small chunks.
struct Chunked<'a> {
    trace: MemoryTrace,
    chunks: Vec<&'a [Timing]>,
    reads: AtomicUsize,
}

impl Source for Chunked<'_> {
    fn header(&self) -> &Header {
        self.trace.header()
    }

    fn damage(&self) -> &[ReadError] {
        &[]
    }

    fn group_count(&self) -> usize {
        1
    }

    fn group(&self, group: usize) -> Result<Group, ReadError> {
        self.trace.group(group)
    }

    fn stream(&self, group: usize, agent: AgentId) -> Box<dyn Stream + '_> {
        self.trace.stream(group, agent)
    }

    fn timings(&self, _: usize, visit: &mut dyn FnMut(&[Timing])) -> Result<(), ReadError> {
        self.chunks.iter().for_each(|chunk| visit(chunk));
        Ok(())
    }

    fn timing_chunk(&self, _: usize, at: usize, out: &mut Vec<Timing>) -> Result<bool, ReadError> {
        self.reads.fetch_add(1, Relaxed);
        out.clear();
        Ok(self.chunks.get(at).map(|chunk| out.extend_from_slice(chunk)).is_some())
    }
}

impl Observer for Answers {
    fn returned(&mut self, wait: &Timing, ending: Option<Ending>) {
        let answer = ending.map(|Ending { signal, wake_up, causes }| {
            (signal.agent, signal.cycle, wake_up, sums(causes.iter().copied()))
        });
        assert!(self.insert((wait.agent, wait.begin), answer).is_none());
    }
}

#[test]
fn the_sweep_finds_the_true_enders_causes_and_critical_path_in_any_order_and_room() {
    for seed in 0..150 {
        let mut machine = Machine {
            random: Rng::with_seed(seed),
            paths: Default::default(),
            posts: BTreeMap::new(),
            timings: (0..AGENTS as u32)
                .map(|agent| Timing::new(AgentId(agent), SiteId(0), Activity::Run, 0, None))
                .collect(),
            events: Vec::new(),
            answers: Answers::new(),
        };
        (0..300).for_each(|_| machine.step());
        match seed % 3 {
            0 => machine.random.shuffle(&mut machine.timings),
            1 => machine.timings.sort_by_key(|timing| timing.agent),
            _ => {}
        }
        let chunks = machine.timings.chunks(machine.random.usize(1..100)).collect();
        let source = Chunked { trace: machine.trace(), chunks, reads: AtomicUsize::new(0) };
        let input = Input { source: &source, index: 0, group: &source.group(0).unwrap() };
        let survey = Survey::of(input);
        let operands = Operands::of(input, &survey);
        let critical = machine.paths.iter().max_by_key(|path| path.len()).unwrap();
        let from = machine.random.usize(..critical.len());
        for (room, reads_of_a_chunk) in
            [(Room { timings: 1, segments: 0 }, 16), (Room::default(), 1)]
        {
            source.reads.store(0, Relaxed);
            let mut answers = Answers::new();
            let path = Sweep::new(input, &survey, &operands, room).run(from as u64, &mut answers);
            assert_eq!(answers.len(), machine.answers.len(), "seed {seed}");
            for (wait, truth) in &machine.answers {
                assert_eq!(&answers[wait], truth, "seed {seed}, wait {wait:?}");
            }
            assert!(source.reads.load(Relaxed) <= reads_of_a_chunk * source.chunks.len());
            let found = sums(path.since(from as u64));
            assert_eq!(found, sums_of_cycles(&critical[from..]), "seed {seed}");
        }
    }
}
