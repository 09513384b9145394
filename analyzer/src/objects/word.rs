//! Flags in global memory: locks, tickets and counters that several domains share.
//!
//! A simulator records what each poll read and not what it waits for. So the tests here infer that
//! from the run, and give warnings or advice. Only a wait that never returned is an error.

use rustc_hash::{FxHashMap, FxHashSet};
use trace_formats::{AgentId, Event, ObjectId, Op, SiteId, Until, Word};

use super::flag::{Flag, State, satisfies};
use super::{Context, Obstacle, Operation, Readiness, Rules};
use crate::clocks::ReleaseSequence;
use crate::draft::{Names, Point, counted, locate};
use crate::fix::Advice;
use crate::races::Visit;
use crate::{Finding, Grade, Kind, Role};

pub struct GlobalFlag {
    id: ObjectId,
    word: Word,
    /// It keeps the value and the writers, and no order.
    flag: Flag,
    releases: ReleaseSequence,
    /// The last read of each agent that no write follows yet, by its place among the visits.
    open_reads: Vec<(Point, usize)>,
    /// Reads that came earlier than they had to, each with the last write that it could have seen.
    overtaken: Vec<(usize, usize)>,
    last_write: usize,
}

impl GlobalFlag {
    pub fn new(id: ObjectId, word: Word, state: State) -> Self {
        Self {
            id,
            word,
            flag: Flag::new(state),
            releases: ReleaseSequence::default(),
            open_reads: Vec::new(),
            overtaken: Vec::new(),
            last_write: 0,
        }
    }

    /// Closes the reads that `is_closed` accepts. No later write can come before them.
    fn close_reads(&mut self, is_closed: impl Fn(Point) -> bool) {
        let closed = self.open_reads.extract_if(.., |(point, _)| is_closed(*point));
        let overtaken = closed.filter(|&(_, read)| read < self.last_write);
        self.overtaken.extend(overtaken.map(|(_, read)| (read, self.last_write)));
    }

    /// A poll that passed, and a write that could have taken its value away for good.
    fn lapped_poll(&self, visits: &[Visit]) -> Option<(Visit, Visit)> {
        if self.overtaken.is_empty() {
            return None;
        }
        let polls = Polls::new(visits);
        let is_lapped = |&&(read, write): &&(usize, usize)| {
            let Some((seen, left)) = visits[read].value.zip(visits[write].value) else {
                return false;
            };
            let site = visits[read].point.site;
            match visits[read].until {
                Until::Any => {
                    polls.last_reads.contains(&read) && polls.failures.contains(&(site, seen, left))
                }
                until => !satisfies(until, None, left),
            }
        };
        self.overtaken.iter().find(is_lapped).map(|&(read, write)| (visits[read], visits[write]))
    }

    fn split_generation(&self, names: Names, poll: Visit, write: Visit) -> Finding {
        let flag = names.object(self.id);
        let waiter = names.agent(poll.point.agent);
        let writer = names.agent(write.point.agent);
        let [seen, left] = [poll, write].map(|visit| visit.value.unwrap_or(0));
        let message =
            format!("{flag} can move on before {waiter} has seen the value that it waits for");
        names
            .draft(Kind::SplitGeneration, Grade::Suspected, message)
            .at(Role::Wait, poll.point, format!("{waiter} passes on the value {seen}"))
            .at(
                Role::Arrive,
                write.point,
                format!("{writer} makes it {left}, and nothing orders the two"),
            )
            .fix(Advice::TellRoundsApart)
    }
}

/// The spins of a word. A spin is one agent's reads at one site, with no other operation between.
#[derive(Default)]
struct Polls {
    /// The reads that ended a spin.
    last_reads: FxHashSet<usize>,
    /// A site, a value that ended one of its spins, and another on which that spin went on.
    failures: FxHashSet<(SiteId, u64, u64)>,
}

impl Polls {
    fn new(visits: &[Visit]) -> Self {
        // A site that also writes is a lock or a retry loop, and takes the value away itself.
        let writers: FxHashSet<_> =
            visits.iter().filter(|it| it.is_write).map(|it| it.point.site).collect();
        let mut polls = Self::default();
        // For each agent, the earliest read so far of its spin, and the value that ends that.
        let mut spins = FxHashMap::<AgentId, (Point, u64)>::default();
        for (index, visit) in visits.iter().enumerate().rev() {
            let Point { agent, site, position } = visit.point;
            let Some(value) = visit.value.filter(|_| !writers.contains(&site)) else { continue };
            match spins.get_mut(&agent) {
                Some((next, passed)) if (next.site, next.position) == (site, position + 1) => {
                    polls.failures.extend((value != *passed).then_some((site, *passed, value)));
                    *next = visit.point;
                }
                _ => {
                    polls.last_reads.insert(index);
                    spins.insert(agent, (visit.point, value));
                }
            }
        }
        polls
    }
}

/// The likely cause of a wait that never returned, from the word's writes, and what to say of it.
fn cause(names: Names, visits: &[Visit], wait: Point) -> Option<(Advice, String)> {
    let writes = || visits.iter().filter(|visit| visit.is_write);
    let last = writes().next_back()?;
    let writer = names.agent(last.point.agent);
    if names.is_same_code(last.point.site, wait.site) {
        let lock = names.site_at(last.point);
        return Some((
            Advice::FreeLock { lock },
            format!("{writer} took it last, and never freed it"),
        ));
    }
    // The waiter has counted itself in. Since then the count has been reset, and has grown again.
    let own = visits.iter().rposition(|it| it.is_write && it.point.agent == wait.agent);
    let reset = own.filter(|&own| visits[own].point.site == last.point.site).and_then(|own| {
        visits[own..].iter().find(|it| it.is_write && it.point.site != last.point.site)
    });
    if let Some(reset) = reset {
        let reset = names.locate(reset.point.site);
        return Some((
            Advice::TellRoundsApart,
            format!("{reset} reset it, and {writer} changed it again before this wait saw that"),
        ));
    }
    let count = writes().count() as u64;
    let is_counter = count > 1 && writes().all(|it| it.point.site == last.point.site);
    is_counter.then(|| {
        let signal = names.site_at(last.point);
        let story = format!("that is after {} at {}", counted(count, "write"), locate(&signal));
        (Advice::CountEverySignal { signal }, story)
    })
}

impl Rules for GlobalFlag {
    fn readiness(&self, agent: AgentId, event: &Event) -> Readiness {
        self.flag.readiness(agent, event)
    }

    fn apply(&mut self, operation: &Operation, context: &mut Context) -> bool {
        let Operation { point, event, .. } = *operation;
        let global = &mut context.races.global;
        let index = global.flags.visits(self.word).len();
        if matches!(event.op, Op::Wait { .. }) {
            global.read_flag(&mut context.clocks, point, &event, &self.releases);
            // An agent that reads again is not stuck at its last read.
            self.open_reads.retain(|(read, _)| read.agent != point.agent);
            self.open_reads.push((point, index));
        } else {
            global.write_flag(&mut context.clocks, point, &event, &mut self.releases);
            let progress = context.clocks.progress(point.agent);
            self.close_reads(|read| read.precedes(progress));
            self.last_write = index;
        }
        self.flag.step(operation, context)
    }

    fn obstacle(&self, wait: &Operation, context: &mut Context) -> Option<Obstacle> {
        let mut obstacle = self.flag.obstacle(wait, context)?;
        let visits = context.races.global.flags.visits(self.word);
        if let Some((advice, story)) = cause(context.names, visits, wait.point) {
            obstacle.hint = Some(advice);
            obstacle.found = format!("{} ({story})", obstacle.found);
        }
        Some(obstacle)
    }

    fn finish(&mut self, whole: bool, context: &mut Context) {
        if !whole {
            return;
        }
        self.close_reads(|_| true);
        if let Some((poll, write)) = self.lapped_poll(context.races.global.flags.visits(self.word))
        {
            context.conclusions.add(self.split_generation(context.names, poll, write));
        }
    }
}
