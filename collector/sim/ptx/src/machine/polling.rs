//! Polls, and what happens when nobody can run.
//!
//! A strand sleeps when the same poll fails again with nothing changed, and wakes at a change. That
//! is only a choice of schedule. When all are asleep, each is taken once round its loop, and is
//! stuck only if that loop is shown to have no other way out.

use smallvec::SmallVec;
use trace_formats::Event;

use super::memory::Target;
use super::warp::{State, Strand, Waiting};
use super::{At, Flow, Machine, Mask};
use crate::analysis::spin;
use crate::program::Pc;

/// The polls that a warp remembers.
const POLLS: usize = 40;
/// The repeats after which a strand sleeps although its loop does other things too.
const BUSY_REPEATS: u32 = 1 << 8;
/// The repeats after which a loop that only another group could end is given up.
const HOPELESS_REPEATS: u32 = 1 << 14;
/// The longest loop that can be shown to be stuck.
const LOOP_STEPS: usize = 1 << 12;

pub(super) const OTHER_GROUP: &str =
    "the loop waits on global memory that another CTA may write, but each cluster runs alone";

/// The last result of one polling step, for one set of lanes.
pub(super) struct Poll {
    pc: Pc,
    lanes: Mask,
    /// A hash of what was polled and what was seen.
    signature: u64,
    /// The warp's effects at the time.
    effects: u64,
    repeats: u32,
    /// It does not sleep before this many repeats, because its loop was seen to get somewhere.
    grace: u32,
    pub subject: Subject,
}

pub(super) enum Subject {
    /// The waits that failed.
    Phases(SmallVec<[Event; 1]>),
    Word {
        target: Target,
        value: u64,
        is_atomic: bool,
    },
}

impl<'k> Machine<'k> {
    pub(super) fn find_poll(&self, at: At) -> Option<&Poll> {
        self.warps[at.warp].polls.iter().find(|poll| poll.pc == at.pc && poll.lanes & at.lanes != 0)
    }

    pub(super) fn has_polled(&self, at: At) -> bool {
        self.find_poll(at).is_some()
    }

    /// Whether the step saw the same last time, and its warp has done nothing since.
    pub(super) fn is_futile(&self, at: At, signature: u64) -> bool {
        let effects = self.warps[at.warp].effects;
        self.find_poll(at).is_some_and(|poll| {
            (poll.lanes, poll.signature, poll.effects) == (at.lanes, signature, effects)
        })
    }

    #[inline]
    pub(super) fn forget_poll(&mut self, at: At) {
        self.warps[at.warp].polls.retain(|poll| poll.pc != at.pc || poll.lanes & at.lanes == 0);
    }

    /// Notes a poll that failed, or a read of memory that may have been one.
    pub(super) fn poll_failed(
        &mut self,
        at: At,
        strand: &mut Strand,
        signature: u64,
        subject: Subject,
    ) -> Flow {
        let is_futile = self.is_futile(at, signature);
        let same =
            self.find_poll(at).filter(|poll| (poll.lanes, poll.signature) == (at.lanes, signature));
        let (repeats, grace) =
            same.map_or((0, 0), |poll| (poll.repeats.saturating_add(1), poll.grace));
        self.forget_poll(at);
        let warp = &mut self.warps[at.warp];
        if warp.polls.len() == POLLS {
            warp.polls.remove(0);
        }
        warp.polls.push(Poll {
            pc: at.pc,
            lanes: at.lanes,
            signature,
            effects: warp.effects,
            repeats,
            grace,
            subject,
        });
        if repeats >= grace && (is_futile || at.step.is_bare_retry || repeats >= BUSY_REPEATS) {
            strand.state = State::Asleep { stuck: false };
            // A bare retry depends on its own barrier alone, which wakes it.
            if !at.step.is_bare_retry && !self.sleepers.contains(&at.warp) {
                self.sleepers.push(at.warp);
            }
        } else if repeats > 0 {
            self.scheduler.demote(at.agent());
        }
        Flow::Yield
    }

    #[inline]
    pub(super) fn wake_sleepers(&mut self) {
        while let Some(warp) = self.sleepers.pop() {
            self.warps[warp].wake();
        }
    }

    /// Finds something to do when no warp can run, and says whether there was anything.
    #[cold]
    pub(super) fn break_stall(&mut self) -> bool {
        let mut has_moved = false;
        for warp in 0..self.warps.len() {
            if let Some(Waiting::Warpgroup { .. }) = self.warps[warp].waiting {
                self.warps[warp].waiting = None;
                has_moved = true;
            }
            if !self.warps[warp].is_free() {
                continue;
            }
            let strands = &mut self.warps[warp].strands;
            if let Some(index) =
                strands.iter().position(|strand| strand.state == State::Asleep { stuck: false })
            {
                let strand = strands.remove(index);
                self.probe(warp, strand);
                has_moved = true;
            }
            has_moved |= self.warps[warp].release(Mask::MAX);
        }
        has_moved
    }

    /// Takes a sleeping strand once round its loop.
    fn probe(&mut self, warp: usize, mut strand: Strand) {
        let poll = self.at(warp, strand.pc - 1, strand.lanes);
        let effects = self.warps[warp].effects;
        let mut path = Vec::new();
        let mut flow = Ok(Flow::Go);
        let signature = self.find_poll(poll).map(|poll| poll.signature);
        let is_idle = |machine: &Self, strand: &Strand| {
            strand.lanes == poll.lanes && machine.warps[warp].effects == effects
        };
        while path.last() != Some(&poll.pc) && path.len() < LOOP_STEPS && is_idle(self, &strand) {
            strand.state = State::Ready;
            path.push(strand.pc);
            flow = self.step(warp, &mut strand);
            if !matches!(flow, Ok(Flow::Go | Flow::Yield)) {
                break;
            }
        }
        let has_come_round =
            flow.is_ok() && path.last() == Some(&poll.pc) && is_idle(self, &strand);
        let is_unchanged = signature.is_some_and(|signature| {
            self.find_poll(poll).is_some_and(|poll| poll.signature == signature)
        });
        if has_come_round && is_unchanged && spin::never_leaves(&self.program.steps, &path) {
            strand.state = State::Asleep { stuck: true };
        } else if self.extend_grace(poll, has_come_round) {
            strand.pc = poll.pc;
            flow = Err(OTHER_GROUP.into());
        } else if matches!(strand.state, State::Asleep { .. }) {
            strand.state = State::Ready;
        }
        self.put_back(warp, strand, flow);
    }

    /// Lets a loop that is not provably stuck run on for twice as long, and says whether that is
    /// hopeless.
    fn extend_grace(&mut self, at: At, is_idle: bool) -> bool {
        let has_neighbours = self.kernel.launch.group_count() > 1;
        let polls = &mut self.warps[at.warp].polls;
        polls
            .iter_mut()
            .filter(|poll| poll.lanes & at.lanes != 0)
            .for_each(|poll| poll.grace = poll.repeats.saturating_mul(2));
        self.find_poll(at).is_some_and(|poll| match poll.subject {
            Subject::Word { target: Target::Global(_), is_atomic, .. } => {
                has_neighbours && (is_atomic || is_idle) && poll.repeats >= HOPELESS_REPEATS
            }
            _ => false,
        })
    }
}
