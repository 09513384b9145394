//! What was done to the flags in global memory.
//!
//! Each word keeps its operations in coherence order, for the rule about observation. Each domain
//! keeps its last few in more detail, which only the wording of a finding uses.

use std::cell::Cell;
use std::collections::VecDeque;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use trace_formats::{AgentId, Event, Group, ObjectId, Op, Until, Word};

use super::shadow::Execution;
use crate::clocks::{HappensBefore, Level, Releases, Staging};
use crate::draft::Point;
use crate::races::access::PreparedAccess;

/// How many signals, and how many polls, a domain keeps.
const RECENT: usize = 32;

/// One operation on a word.
#[derive(Clone, Copy, Debug)]
pub struct Visit {
    pub point: Point,
    pub is_write: bool,
    /// What it read or wrote, if that is known.
    pub value: Option<u64>,
    /// The condition of a read.
    pub until: Until,
}

/// A write of a flag.
#[derive(Debug)]
pub struct Signal {
    pub point: Point,
    pub flag: ObjectId,
    pub step: u64,
    /// How far it releases, and the operation that decides that, if any does.
    pub release: Option<(Level, Point)>,
    /// How many operations of each agent of its domain it follows.
    follows: Vec<(AgentId, u32)>,
    shares: Vec<Share>,
}

/// How much of one category of its own domain's accesses a signal stands for.
#[derive(Clone, Copy, Debug)]
pub struct Share {
    agent: AgentId,
    category: usize,
    lanes: u64,
    /// The last epoch that the signalling lanes have learnt to be complete.
    learnt: u32,
    /// Those of them that are the agent's, and the last that they have completed themselves.
    own: (u64, u32),
    /// The last that it releases, at each [`Level`] or further.
    pub released: [u32; 4],
}

impl Share {
    /// The last epoch of `lane` that is complete for the signalling lanes.
    pub fn known(&self, lane: u8) -> u32 {
        let (lanes, completed) = self.own;
        if lanes >> lane & 1 == 1 { self.learnt.max(completed) } else { self.learnt }
    }
}

impl Signal {
    /// How many of an agent's operations it follows, if that agent is of its domain.
    pub fn progress_of(&self, agent: AgentId) -> u32 {
        self.follows.iter().find(|(known, _)| *known == agent).map_or(0, |(_, count)| *count)
    }

    pub fn share(&self, agent: AgentId, category: usize, lane: u8) -> Option<Share> {
        let is_its =
            |it: &&Share| (it.agent, it.category) == (agent, category) && it.lanes >> lane & 1 == 1;
        self.shares.iter().find(is_its).copied()
    }
}

/// A strong read of a flag.
#[derive(Debug)]
pub struct Poll {
    pub point: Point,
    pub flag: ObjectId,
    pub step: u64,
    /// The write that it saw.
    pub source: Option<Rc<Signal>>,
}

#[derive(Debug, Default)]
pub struct Domain {
    members: SmallVec<[AgentId; 8]>,
    /// The newest first, as are the polls.
    pub signals: VecDeque<Rc<Signal>>,
    pub polls: VecDeque<Poll>,
}

#[derive(Debug, Default)]
struct History {
    visits: Vec<Visit>,
    /// Where each agent's writes lie among them.
    writes: FxHashMap<AgentId, Vec<usize>>,
    /// The step of the last access to ask for its last read, and the answer.
    last_query: Cell<(u64, Option<usize>)>,
    /// It is forgotten when its domain forgets it.
    last_signal: std::rc::Weak<Signal>,
}

impl History {
    /// The last of its reads that an access with this progress follows.
    fn last_read_before(&self, access: &Execution, progress: &[u32]) -> Option<usize> {
        if self.last_query.get().0 != access.step {
            // The event of a read stands before its access, and does not order that.
            let Point { agent, site, .. } = access.point();
            let is_followed = |visit: &Visit| {
                let is_its_own = (visit.point.agent, visit.point.site) == (agent, site);
                !visit.is_write && visit.point.precedes(progress) && !is_its_own
            };
            self.last_query.set((access.step, self.visits.iter().rposition(is_followed)));
        }
        self.last_query.get().1
    }
}

#[derive(Debug)]
pub struct FlagLog {
    polled: FxHashSet<Word>,
    words: FxHashMap<Word, History>,
    domains: FxHashMap<u32, Domain>,
}

impl FlagLog {
    pub fn new(group: &Group) -> Self {
        let mut domains = FxHashMap::<u32, Domain>::default();
        for (id, agent) in (0..).map(AgentId).zip(&group.agents) {
            domains.entry(agent.domain).or_default().members.push(id);
        }
        Self { polled: FxHashSet::default(), words: FxHashMap::default(), domains }
    }

    pub fn domain(&self, group: &Group, agent: AgentId) -> &Domain {
        &self.domains[&group.agents[agent.index()].domain]
    }

    /// The operations on a word, oldest first.
    pub fn visits(&self, word: Word) -> &[Visit] {
        self.words.get(&word).map_or(&[], |history| &history.visits)
    }

    /// Notes the words of an access whose site polls.
    pub(super) fn note_poll(&mut self, poll: &PreparedAccess) {
        self.polled.extend(poll.segments.iter().map(|it| Word::new(poll.access.memory, it.start)));
    }

    pub fn is_polled(&self, word: Word) -> bool {
        self.polled.contains(&word)
    }

    /// Whether `later`, whose progress this is, follows a read that saw the write at `write` or a
    /// later one. The access of a write stands before its event.
    pub fn was_observed(
        &self,
        word: Word,
        write: Point,
        later: &Execution,
        progress: &[u32],
    ) -> bool {
        let Some(history) = self.words.get(&word) else { return false };
        let Some(read) = history.last_read_before(later, progress) else { return false };
        let writes = history.writes.get(&write.agent).map_or(&[][..], Vec::as_slice);
        let last_write = writes[..writes.partition_point(|&index| index < read)].last();
        last_write.is_some_and(|&index| history.visits[index].point.position >= write.position)
    }

    pub(super) fn read(&mut self, group: &Group, point: Point, event: &Event, step: u64) {
        let Some((flag, history, domain)) = self.visit(group, point, event) else { return };
        domain.polls.truncate(RECENT - 1);
        domain.polls.push_front(Poll { point, flag, step, source: history.last_signal.upgrade() });
    }

    pub(super) fn write(
        &mut self,
        group: &Group,
        clocks: &HappensBefore,
        point: Point,
        event: &Event,
        releases: &Releases,
        step: u64,
    ) {
        let Some((flag, history, domain)) = self.visit(group, point, event) else { return };
        let progress = clocks.progress(point.agent);
        let shares = domain
            .members
            .iter()
            .flat_map(|&member| shares(clocks, point.agent, event, releases, member));
        let signal = Rc::new(Signal {
            point,
            flag,
            step,
            release: widest_release(clocks, point, event),
            follows: domain.members.iter().map(|&it| (it, progress[it.index()])).collect(),
            shares: shares.collect(),
        });
        history.writes.entry(point.agent).or_default().push(history.visits.len() - 1);
        history.last_signal = Rc::downgrade(&signal);
        domain.signals.truncate(RECENT - 1);
        domain.signals.push_front(signal);
    }

    fn visit(
        &mut self,
        group: &Group,
        point: Point,
        event: &Event,
    ) -> Option<(ObjectId, &mut History, &mut Domain)> {
        let flag = event.object?;
        let history = self.words.entry(group.objects[flag.index()].word?).or_default();
        history.visits.push(match event.op {
            Op::Wait { until, seen } => Visit { point, is_write: false, value: seen, until },
            Op::Store { value } | Op::Update { value } => {
                Visit { point, is_write: true, value, until: Until::Any }
            }
            _ => return None,
        });
        Some((flag, history, self.domains.get_mut(&group.agents[point.agent.index()].domain)?))
    }
}

/// The reach of a write's own order or of its last fence, and which of the two limits that.
fn widest_release(clocks: &HappensBefore, point: Point, event: &Event) -> Option<(Level, Point)> {
    let own = (Level::from(event.scope), point);
    let state = clocks.state(point.agent);
    let fences =
        state.classes_in(state.acting(event.lanes)).filter_map(|it| state.classes[it].last_fence);
    let by_fence = fences.map(|(level, fence)| if level <= own.0 { (level, fence) } else { own });
    by_fence.chain(event.order.releases().then_some(own)).max_by_key(|(level, _)| *level)
}

/// The shares of `member`'s global accesses in a signal of `agent`.
fn shares<'s>(
    clocks: &'s HappensBefore,
    agent: AgentId,
    event: &'s Event,
    releases: &'s Releases,
    member: AgentId,
) -> impl Iterator<Item = Share> + 's {
    let signaller = clocks.state(agent);
    let acting = signaller.acting(event.lanes);
    let state = clocks.state(member);
    let categories =
        state.categories.iter().enumerate().filter(|(_, it)| it.staging != Staging::None);
    categories.flat_map(move |(category, sort)| {
        state.classes.iter().enumerate().map(move |(index, class)| {
            let component = class.components[category].complete;
            let learnt =
                signaller.classes_in(acting).map(|it| signaller.classes[it].knows.at(component));
            let own = (if member == agent { acting } else { 0 }, state.completed(index, sort));
            let released = std::array::from_fn(|least| {
                let far_enough = releases.iter().filter(|(level, _)| *level as usize >= least);
                far_enough.map(|(_, clock)| clock.at(component)).max().unwrap_or(0)
            });
            let learnt = learnt.max().unwrap_or(0);
            Share { agent: member, category, lanes: class.lanes, learnt, own, released }
        })
    })
}
