//! A short cut for pipelines in their steady state: trips that repeat word for word are counted,
//! and not replayed.
//!
//! A *period* is a stretch of the replay that ends in the control state in which it began. That
//! state is all that the order of operations depends on: the scheduler's queues, the pending
//! operations, and what the hardware keeps of each barrier. If every stream then holds the same
//! words again, the next period has the same operations in the same order, paired in the same way.
//!
//! Every rule asks whether one event happens before a later one. A chain between two events lies
//! between them, so among like periods the answer depends only on how far apart they are. The rules
//! look back by one execution of an access, or three phases of a barrier, so [`REPLAYED`] periods
//! ask every question that further ones would. Those only add order between what comes before the
//! loop and what comes after. So a replay with some left out is clean only if the whole one is.
//!
//! The reverse fails, and positions are off after a fold. So a folded replay that has anything to
//! report is thrown away, and repeated whole. The plain replay never folds, and judges this one.
//!
//! There is one exception. In [lockstep](super::lockstep), an access that is complete is ordered
//! before all that follows the next barrier. If every access is complete within two periods, the
//! ones left out add no order, and each has the racing pairs of the last. So races that were
//! described before the first fold stand, and their pairs are counted on.

use std::hash::{Hash, Hasher};

use trace_formats::{AgentId, Event, Op};

use super::{Replay, Runner};
use crate::objects::Context;

/// How many like periods are replayed before any is left out.
const REPLAYED: usize = 4;
/// Fewer are not worth leaving out.
const LEAST_FOLDED: usize = 4;
/// A search starts afresh after this many turns, and then after twice as many, as in Brent's
/// method, since it may have begun before the steady state.
const FIRST_PATIENCE: u32 = 32;
/// The turns in the longest period that is sought.
const LONGEST_PERIOD: u32 = 512;
/// The turns before a search, which double each time that one finds nothing.
const FIRST_REST: u32 = 16;
const LONGEST_REST: u32 = 1 << 18;

pub struct Folder {
    /// The turns until [`Replay::seek_fold`] wants to be called.
    countdown: u32,
    rest: u32,
    search: Option<Search>,
    /// The [revision](crate::races::RaceLog::revision) of the races at the first fold.
    pub first_fold: Option<u64>,
    /// It grows whenever lockstep begins or ends, so it is odd in lockstep.
    pub lockstep_changes: u64,
}

struct Search {
    start: Mark,
    control: ControlState,
    turns: u32,
    patience: u32,
    /// Once a period is found, where each ends.
    ends: Vec<Mark>,
    /// How many like ones follow the first.
    repeats: usize,
}

/// How far the replay has come.
struct Mark {
    /// For each agent, the words read of its batch, and its events.
    streams: Vec<(usize, u64)>,
    tickets: Vec<u32>,
    lane_accesses: u64,
    global_accesses: u64,
    lockstep_changes: u64,
    /// For each race.
    pairs: Vec<u64>,
    /// For each agent and counter, unless there is no race.
    issued: Vec<u32>,
    /// Likewise, how many of those all its lanes know to be complete.
    completed: Vec<u32>,
}

/// The bytes that the control state hashes to, kept whole so that no two states are confused.
#[derive(Default, PartialEq, Eq)]
pub struct ControlState(Vec<u8>);

impl Hasher for ControlState {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        unreachable!("states are compared, and never looked up")
    }
}

impl Folder {
    pub fn new(is_allowed: bool) -> Self {
        let countdown = if is_allowed { FIRST_REST } else { 0 };
        Self { countdown, rest: FIRST_REST, search: None, first_fold: None, lockstep_changes: 0 }
    }

    /// Counts a turn, and says whether to call [`Replay::seek_fold`].
    #[inline(always)]
    pub fn is_due(&mut self) -> bool {
        let is_due = self.countdown == 1;
        self.countdown = self.countdown.saturating_sub(1);
        is_due
    }

    fn is_in_lockstep(&self) -> bool {
        self.lockstep_changes % 2 == 1
    }

    /// Ends a search, since a period lies within one batch of each agent, and nobody ends in it or
    /// is forced.
    pub fn interrupt(&mut self) {
        if self.search.take().is_some() {
            self.rest(0);
        }
    }

    /// Gives a search up. What it has cost is `effort` turns at most.
    fn rest(&mut self, effort: usize) {
        self.rest = LONGEST_REST.min(2 * self.rest);
        self.countdown = self.rest.saturating_add(effort.try_into().unwrap_or(u32::MAX));
    }
}

impl Replay<'_> {
    /// Takes the search one step further, between two turns. It leaves the countdown at 0 to stop.
    #[inline(never)]
    pub(super) fn seek_fold(&mut self) {
        let context = &self.context;
        let is_quiet = context.races.is_quiet()
            && context.conclusions.is_empty()
            && context.pairing.slip.is_none()
            && context.locks.is_unused();
        if !is_quiet {
            return;
        }
        if !context.races.log.races.is_empty() && !self.folder.is_in_lockstep() {
            self.folder.search = None;
            return self.folder.rest(0);
        }
        self.folder.countdown = 1;
        let Some(mut search) = self.folder.search.take() else {
            return self.begin_search(FIRST_PATIENCE);
        };
        search.turns += u32::from(search.ends.is_empty());
        let effort = 16 * search.turns as usize * (1 + search.control.0.len() / 256);
        if search.ends.is_empty() {
            search.repeats = self.repeats_ahead(&search).unwrap_or(0);
        }
        if search.repeats > 0 {
            search.ends.push(self.mark());
            if search.ends.len() == REPLAYED {
                return match self.fold(&search) {
                    true => self.folder.countdown = self.folder.rest,
                    false => self.folder.rest(effort),
                };
            }
            self.folder.countdown = search.turns;
        } else if search.turns == LONGEST_PERIOD {
            return self.folder.rest(effort);
        } else if search.turns == search.patience {
            return self.begin_search(2 * search.patience);
        }
        self.folder.search = Some(search);
    }

    fn begin_search(&mut self, patience: u32) {
        let control = self.control_state();
        let start = self.mark();
        self.folder.search =
            Some(Search { start, control, turns: 0, patience, ends: Vec::new(), repeats: 0 });
    }

    fn mark(&self) -> Mark {
        let place = |runner: &Runner| (runner.cursor.batch.position(), runner.events);
        let Context { races, clocks, .. } = &self.context;
        let agents = if races.log.races.is_empty() { 0 } else { self.runners.len() as u32 };
        let states = || (0..agents).map(|agent| clocks.state(AgentId(agent)));
        Mark {
            streams: self.runners.iter().map(place).collect(),
            tickets: self.scheduler.next_tickets().collect(),
            lane_accesses: races.lane_accesses,
            global_accesses: races.global.lane_accesses,
            lockstep_changes: self.folder.lockstep_changes,
            pairs: races.log.races.iter().map(|race| race.pairs).collect(),
            issued: states().flat_map(|state| state.issued()).copied().collect(),
            completed: states().flat_map(|state| state.drained()).collect(),
        }
    }

    fn control_state(&self) -> ControlState {
        let mut state = ControlState::default();
        self.folder.is_in_lockstep().hash(&mut state);
        for runner in &self.runners {
            (runner.end.is_some(), runner.stuck.len(), runner.pending.is_some()).hash(&mut state);
            if let Some(pending) = &runner.pending {
                let turn = pending.ticket.map(|it| self.scheduler.turns_until(pending.object, it));
                (pending.operation.event, turn).hash(&mut state);
            }
        }
        self.scheduler.control_state(&mut state);
        state
    }

    /// If the search has covered a period, how often that comes again, unless it is too seldom.
    fn repeats_ahead(&self, search: &Search) -> Option<usize> {
        let moved = || {
            self.runners.iter().zip(&search.start.streams).filter_map(|(runner, (start, _))| {
                let batch = &runner.cursor.batch;
                Some((batch, batch.position() - start)).filter(|&(_, words)| words > 0)
            })
        };
        let wanted = REPLAYED + LEAST_FOLDED;
        let is_period = moved().all(|(batch, words)| batch.repeats(words, wanted) == wanted)
            && search.start.global_accesses == self.context.races.global.lane_accesses
            && moved().all(|(batch, words)| batch.last_events(words).all(can_fold))
            && self.control_state() == search.control;
        moved().filter(|_| is_period).fold(None, |least, (batch, words)| {
            Some(batch.repeats(words, least.unwrap_or(usize::MAX)))
        })
    }

    /// The racing pairs that each further period would add to each race, if that is certain.
    fn pairs_of_a_period(&self, search: &Search) -> Option<Vec<u64>> {
        let Search { start, ends, .. } = search;
        let [first, .., before, last] = &ends[..] else { return None };
        let is_steady = start.pairs.len() == last.pairs.len()
            && start.lockstep_changes == last.lockstep_changes
            && !self.context.races.has_proxy
            && first.issued.len() == before.completed.len()
            && first.issued.iter().zip(&before.completed).all(|(issued, done)| issued <= done);
        let added = last.pairs.iter().zip(&before.pairs).map(|(last, before)| last - before);
        (last.pairs.is_empty() || is_steady).then(|| added.collect())
    }

    /// Leaves out the repeats that are left, unless the replay has strayed from the period.
    fn fold(&mut self, search: &Search) -> bool {
        let (start, end) = (&search.start, &search.ends[0]);
        let periods = || start.streams.iter().zip(&end.streams);
        let has_kept_pace = self.runners.iter().zip(periods()).all(|(runner, (start, end))| {
            runner.cursor.batch.position() == start.0 + REPLAYED * (end.0 - start.0)
        });
        if !has_kept_pace || self.control_state() != search.control {
            return false;
        }
        let Some(pairs) = self.pairs_of_a_period(search) else { return false };
        let times = search.repeats - (REPLAYED - 1);
        for (race, pairs) in self.context.races.log.races.iter_mut().zip(pairs) {
            race.pairs += pairs * times as u64;
        }
        let skipped_tickets = |object: usize| {
            end.tickets[object].wrapping_sub(start.tickets[object]).wrapping_mul(times as u32)
        };
        for (runner, (start, end)) in self.runners.iter_mut().zip(periods()) {
            if end.0 > start.0 {
                runner.cursor.batch.skip_repeats(end.0 - start.0, times);
                runner.events += (end.1 - start.1) * times as u64;
            }
            if let Some(pending) = &mut runner.pending {
                let skipped = skipped_tickets(pending.object.index());
                pending.ticket = pending.ticket.map(|ticket| ticket.wrapping_add(skipped));
            }
        }
        self.scheduler.skip_tickets(skipped_tickets);
        self.context.races.lane_accesses +=
            (end.lane_accesses - start.lane_accesses) * times as u64;
        self.folder.first_fold.get_or_insert(self.context.races.log.revision);
        self.folder.rest = FIRST_REST;
        true
    }
}

/// The operations that the argument above covers. A semaphore's rules look back without bound.
fn can_fold(event: &Event) -> bool {
    use Op::*;
    let is_local = matches!(
        event.op,
        Drain { .. } | SyncLanes | Fence | ProxyFence | Converge | Exchange { .. }
    );
    let is_on_a_barrier = matches!(event.op, Arrive { .. } | Await | Meet { .. });
    is_local
        || is_on_a_barrier
        || matches!(event.op, Signal { .. } | Transfer { .. } | WaitPhase { .. })
}

#[cfg(test)]
mod tests {
    use trace_formats::{Source, text};

    use super::super::{ReplayHints, ReplayResult};
    use super::*;
    use crate::cursor::Streams;
    use crate::draft::Names;

    fn replay(declarations: &str, trip: &str) -> ReplayResult {
        let text = format!("agent p,c\nmemory m\n{declarations}\nrepeat 500\n{trip}\nend");
        replay_text(&text, false)
    }

    fn replay_text(text: &str, is_unfolded: bool) -> ReplayResult {
        let trace = text::parse(text).unwrap();
        let group = trace.group(0).unwrap();
        let names = Names { header: trace.header(), group: &group };
        let streams = Streams { source: &trace, index: 0, names };
        Replay::new(
            streams,
            ReplayHints { is_unfolded, ..Default::default() },
            None,
            Default::default(),
        )
        .run()
    }

    #[test]
    fn only_a_quiet_loop_over_barriers_is_folded() {
        let trip = "p wait empty parity=i+1\np write m 0:8\np signal full\n\
                    c wait full parity=i\nc read m 0:8\nc signal empty";
        for ring in ["phase-barrier full,empty count=1", "phase-barrier full,empty count=1 ordered"]
        {
            let result = replay(ring, trip);
            assert!(result.has_folded && result.is_believable() && result.races.is_empty());
            assert_eq!((result.coverage.events, result.coverage.lane_accesses), (3002, 1000));
            assert!(!replay(ring, &format!("{trip}\nc read m 0:4")).has_folded);
        }
        let trip = "p wait s room=1\np post s\nc wait s\nc get s";
        assert!(!replay("semaphore s max=2", trip).has_folded);
    }

    /// Accesses and waits of three agents, with a barrier after every few.
    fn phases(random: &mut fastrand::Rng, count: u32) -> String {
        let mut text = String::new();
        for _ in 0..count {
            for _ in 0..random.u32(1..5) {
                let (agent, word) = (random.u32(..3), 4 * random.u32(..5));
                let kind = ["read", "write"][random.usize(..2)];
                text += &match random.u8(..8) {
                    0..3 => format!("w{agent} {kind} m {word}:4\n"),
                    3..6 => format!("w{agent} {kind} m {word}:4 queue=q\n"),
                    6 => format!("w{agent} write m {word}:4 value={}\n", random.u32(..2)),
                    _ => format!("all drain q pending={}\n", random.u32(..3)),
                };
            }
            if random.bool() {
                text += &format!("all drain q pending={}\n", [0, 0, 1, 2, 40][random.usize(..5)]);
            }
            text += "all meet b\n";
        }
        text
    }

    #[test]
    fn a_racy_loop_in_lockstep_has_the_races_and_pairs_of_the_whole_replay() {
        let mut believed = 0;
        for seed in 0..400 {
            let random = &mut fastrand::Rng::with_seed(seed);
            let counts = [random.u32(..3), random.u32(1..4), random.u32(..2)];
            let [before, trip, after] = counts.map(|count| phases(random, count));
            let deep = "w0 write m 0:4 queue=q\n".repeat(40 * usize::from(random.u8(..4) == 0));
            let text = format!(
                "agent w0..3\nmemory m\nqueue q\nbarrier b\n{before}{deep}\
                 repeat 100\n{trip}end\n{after}"
            );
            let folded = replay_text(&text, false);
            if folded.has_folded && folded.is_believable() {
                let told = |it: &ReplayResult| {
                    let races = it.races.iter().map(|it| (&it.example, it.pairs, &it.bytes));
                    format!("{:?}", (Vec::from_iter(races), &it.findings, &it.coverage))
                };
                assert_eq!(told(&folded), told(&replay_text(&text, true)), "{text}");
                believed += usize::from(!folded.races.is_empty());
            }
        }
        assert!(believed > 40, "{believed}");
    }
}
