//! Polls: reads that a thread repeats until they give something else.
//!
//! Threads sleep when the same poll fails again with nothing changed, and wake at a change. That is
//! only a choice of schedule. When no agent can run, each sleeper is [examined](examine): it is
//! taken once round its loop, and is stuck only if that loop is shown to have no other way out.
//! Any other loop runs on, for twice as long each time, since it may give up and do something else.

mod spin;
#[cfg(test)]
mod tests;

pub use self::spin::{Dataflow, Effect, never_leaves};
use crate::flow::Pc;
use crate::run::Neighbours;

/// The polls that an agent remembers.
const REMEMBERED_POLLS: usize = 40;
/// The repeats after which threads sleep although their loop does other things too.
const BUSY_REPEATS: u32 = 1 << 8;
/// The repeats after which a loop that another group could end is parked, with no proof.
const PARKING_REPEATS: u32 = 1 << 14;
/// The repeats after which any loop that only waits is given up.
const HOPELESS_REPEATS: u32 = 1 << 21;
/// The longest loop that can be shown to be stuck.
const LOOP_STEPS: usize = 1 << 12;

/// The reason to record for threads whose fate is [`Fate::Hopeless`].
pub const HOPELESS: &str = "the loop keeps polling a value that does not change; it may have \
                            another way out, or wait for another group";

/// An instruction that polls, and the lanes that run it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PollSite {
    /// The instruction.
    pub pc: Pc,
    /// The lanes. A target whose lanes run in lockstep gives all of them.
    pub lanes: u64,
}

impl PollSite {
    fn meets(self, other: Self) -> bool {
        self.pc == other.pc && self.lanes & other.lanes != 0
    }
}

/// One execution of a poll that did not end the wait, or of a read that may be one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attempt {
    /// Who polled where.
    pub site: PollSite,
    /// A hash of what was polled and what was seen.
    pub reading: u64,
    /// How many things the agent has done so far that another could notice.
    pub effects: u64,
    /// Whether it reads device memory, which another group may write.
    pub is_of_device_memory: bool,
    /// Whether it is an atomic update, as when a lock is tried.
    pub is_atomic: bool,
    /// Whether its failure is known to lead straight back to it.
    pub is_bare_retry: bool,
}

/// What threads do after a failed poll. In each case the turn ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backoff {
    /// Nothing more: it has read something new.
    Yield,
    /// Their agent goes behind all others.
    Demote,
    /// They sleep until memory or a barrier changes.
    Sleep,
}

/// The last attempt at one site. `S` is what the simulator must keep to record an endless wait.
#[derive(Clone, Debug)]
pub struct Poll<S> {
    /// That attempt.
    pub attempt: Attempt,
    /// How many attempts before it read the same.
    pub repeats: u32,
    /// What was polled.
    pub subject: S,
    /// It does not sleep before this many repeats, because its loop was seen to get somewhere.
    grace: u32,
}

impl<S> Poll<S> {
    /// Whether it has read the same so often that it sleeps even if its loop does other things.
    pub fn is_busy(&self) -> bool {
        self.repeats >= BUSY_REPEATS
    }
}

/// The recent polls of one agent.
#[derive(Clone, Debug)]
pub struct Polls<S>(Vec<Poll<S>>);

impl<S> Default for Polls<S> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<S> Polls<S> {
    /// The last poll at this instruction by any of these lanes.
    #[inline]
    pub fn find(&self, site: PollSite) -> Option<&Poll<S>> {
        self.0.iter().find(|poll| poll.attempt.site.meets(site))
    }

    fn find_same(&self, site: PollSite, reading: u64) -> Option<&Poll<S>> {
        self.find(site).filter(|poll| poll.attempt.site == site && poll.attempt.reading == reading)
    }

    /// Whether the site read the same last time, and its agent has done nothing since. Such a poll
    /// adds nothing to the trace.
    #[inline]
    pub fn is_futile(&self, site: PollSite, reading: u64, effects: u64) -> bool {
        self.find_same(site, reading).is_some_and(|poll| poll.attempt.effects == effects)
    }

    /// Notes that a poll has succeeded.
    #[inline]
    pub fn forget(&mut self, site: PollSite) {
        self.0.retain(|poll| !poll.attempt.site.meets(site));
    }

    /// Notes a poll that has failed.
    pub fn fail(&mut self, attempt: Attempt, subject: S) -> Backoff {
        let is_futile = self.is_futile(attempt.site, attempt.reading, attempt.effects);
        let same = self.find_same(attempt.site, attempt.reading);
        let repeats = same.map_or(0, |poll| poll.repeats.saturating_add(1));
        let grace = same.map_or(0, |poll| poll.grace);
        self.forget(attempt.site);
        if self.0.len() == REMEMBERED_POLLS {
            self.0.remove(0);
        }
        self.0.push(Poll { attempt, repeats, subject, grace });
        let gets_nowhere = is_futile || attempt.is_bare_retry || repeats >= BUSY_REPEATS;
        if gets_nowhere && repeats >= grace {
            Backoff::Sleep
        } else if repeats > 0 {
            Backoff::Demote
        } else {
            Backoff::Yield
        }
    }

    /// Lets the polls of `lanes` run for twice as long before they sleep again.
    fn extend_grace(&mut self, lanes: u64) {
        for poll in self.0.iter_mut().filter(|poll| poll.attempt.site.lanes & lanes != 0) {
            poll.grace = poll.repeats.saturating_mul(2);
        }
    }
}

/// Threads that sleep just past a poll, as their simulator lets [`examine`] drive them.
pub trait Sleeper {
    /// As in [`Poll`].
    type Subject;

    /// The polls of their agent.
    fn polls(&mut self) -> &mut Polls<Self::Subject>;

    /// Runs their next instruction, and returns its index. Returns `None` if it did something that
    /// another agent could notice, or if it blocked, split or stopped them.
    fn step(&mut self) -> Option<Pc>;

    /// [`never_leaves`], on the simulator's code.
    fn never_leaves(&self, path: &[Pc]) -> bool;

    /// A hash of all their private state, if the simulator can give one.
    fn state_hash(&self) -> Option<u64> {
        None
    }
}

/// What becomes of threads that have been examined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// They stand just past their poll again, and sleep until something changes. Either they cannot
    /// leave their loop, or they have waited long for what another group may write.
    Sleeps,
    /// They go on from wherever they are now.
    GoesOn,
    /// Their agent is abandoned, for the reason [`HOPELESS`].
    Hopeless,
}

/// Takes threads that sleep at `site` once round their loop, when no agent of the group can run.
pub fn examine(sleeper: &mut impl Sleeper, site: PollSite, neighbours: Neighbours) -> Fate {
    let reading_before = sleeper.polls().find(site).map(|poll| poll.attempt.reading);
    let state_before = sleeper.state_hash();
    let path = go_round(sleeper, site.pc);
    let reading_after = sleeper.polls().find(site).map(|poll| poll.attempt.reading);
    if let Some(path) = &path
        && reading_before.is_some()
        && reading_before == reading_after
    {
        // With the same state and the same memory, every further round is this round again.
        let is_fixed_point = state_before.is_some() && state_before == sleeper.state_hash();
        if is_fixed_point || sleeper.never_leaves(path) {
            return Fate::Sleeps;
        }
    }
    sleeper.polls().extend_grace(site.lanes);
    let Some(poll) = sleeper.polls().find(site) else { return Fate::GoesOn };
    let waits_for_neighbour =
        poll.attempt.is_of_device_memory && neighbours == Neighbours::MayWrite;
    let patience = if waits_for_neighbour { PARKING_REPEATS } else { HOPELESS_REPEATS };
    // A loop that works between its reads may just be rereading a value that does not change.
    let only_waits = path.is_some() || poll.attempt.is_atomic;
    if !only_waits || poll.repeats < patience {
        Fate::GoesOn
    } else if waits_for_neighbour && path.is_some() {
        // This needs no proof: while there are neighbours, the run loop never calls it a hang.
        Fate::Sleeps
    } else {
        Fate::Hopeless
    }
}

/// The instructions of one quiet round, which ends with the poll.
fn go_round(sleeper: &mut impl Sleeper, poll: Pc) -> Option<Vec<Pc>> {
    let mut path = Vec::new();
    while path.len() < LOOP_STEPS {
        let pc = sleeper.step()?;
        path.push(pc);
        if pc == poll {
            return Some(path);
        }
    }
    None
}
