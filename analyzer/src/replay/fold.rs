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

use std::hash::{Hash, Hasher};

use trace_formats::{Event, Op};

use super::{Replay, Runner};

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
    pub countdown: u32,
    rest: u32,
    search: Option<Search>,
    pub has_folded: bool,
}

struct Search {
    start: Mark,
    control: ControlState,
    turns: u32,
    patience: u32,
    /// Once it is found: where the first period ends, and how many like ones follow.
    period: Option<(Mark, usize)>,
}

/// How far the replay has come.
struct Mark {
    /// For each agent, the words read of its batch, and its events.
    streams: Vec<(usize, u64)>,
    tickets: Vec<u32>,
    lane_accesses: u64,
    global_accesses: u64,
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
        Self { countdown, rest: FIRST_REST, search: None, has_folded: false }
    }

    /// Ends a search, since a period lies within one batch of each agent, and nobody ends in it or is
    /// forced.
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
        self.folder.countdown = 1;
        let Some(mut search) = self.folder.search.take() else {
            return self.begin_search(FIRST_PATIENCE);
        };
        search.turns += 1;
        let effort = 16 * search.turns as usize * (1 + search.control.0.len() / 256);
        if let Some((end, repeats)) = &search.period {
            return match self.fold(&search, end, *repeats) {
                true => self.folder.countdown = self.folder.rest,
                false => self.folder.rest(effort),
            };
        }
        if let Some(repeats) = self.repeats_ahead(&search) {
            search.period = Some((self.mark(), repeats));
            self.folder.countdown = (REPLAYED as u32 - 1) * search.turns;
        } else if search.turns == LONGEST_PERIOD {
            return self.folder.rest(effort);
        } else if search.turns == search.patience {
            return self.begin_search(2 * search.patience);
        }
        self.folder.search = Some(search);
    }

    fn begin_search(&mut self, patience: u32) {
        let control = self.control_state();
        self.folder.search =
            Some(Search { start: self.mark(), control, turns: 0, patience, period: None });
    }

    fn mark(&self) -> Mark {
        let place = |runner: &Runner| (runner.cursor.batch.position(), runner.events);
        Mark {
            streams: self.runners.iter().map(place).collect(),
            tickets: self.scheduler.next_tickets().collect(),
            lane_accesses: self.context.races.lane_accesses,
            global_accesses: self.context.races.global.lane_accesses,
        }
    }

    fn control_state(&self) -> ControlState {
        let mut state = ControlState::default();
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

    /// Leaves out the repeats that are left, unless the replay has strayed from the period.
    fn fold(&mut self, search: &Search, end: &Mark, repeats: usize) -> bool {
        let start = &search.start;
        let periods = || start.streams.iter().zip(&end.streams);
        let has_kept_pace = self.runners.iter().zip(periods()).all(|(runner, (start, end))| {
            runner.cursor.batch.position() == start.0 + REPLAYED * (end.0 - start.0)
        });
        if !has_kept_pace || self.control_state() != search.control {
            return false;
        }
        let times = repeats - (REPLAYED - 1);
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
        self.folder.has_folded = true;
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
        let trace = text::parse(&text).unwrap();
        let group = trace.group(0).unwrap();
        let names = Names { header: trace.header(), group: &group };
        let streams = Streams { source: &trace, index: 0, names };
        Replay::new(streams, ReplayHints::default(), None, Default::default()).run()
    }

    #[test]
    fn only_a_quiet_loop_over_barriers_is_folded() {
        let trip = "p wait empty parity=i+1\np write m 0:8\np signal full\n\
                    c wait full parity=i\nc read m 0:8\nc signal empty";
        for ring in ["phase-barrier full,empty count=1", "phase-barrier full,empty count=1 ordered"]
        {
            let result = replay(ring, trip);
            assert!(result.has_folded && result.is_clean());
            assert_eq!((result.coverage.events, result.coverage.lane_accesses), (3002, 1000));
            assert!(!replay(ring, &format!("{trip}\nc read m 0:4")).has_folded);
        }
        let trip = "p wait s room=1\np post s\nc wait s\nc get s";
        assert!(!replay("semaphore s max=2", trip).has_folded);
    }
}
