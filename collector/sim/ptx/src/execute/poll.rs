//! Splits whose polls fail. The device crate decides what becomes of them.

use trace_device::mix;
use trace_device::poll::{self, Backoff, Fate, PollSite, Polls, Sleeper};
use trace_device::run::Turn;

use super::turn::watched_step;
use super::{Executed, Next};
use crate::machine::splits::{Split, SplitState};
use crate::machine::warp::Polled;
use crate::machine::{At, Cluster, Mask, Stop};
use crate::program::Pc;

pub(super) fn back_off(
    cluster: &mut Cluster,
    turn: &mut Turn,
    at: At,
    split: &mut Split,
    backoff: Backoff,
) {
    match backoff {
        Backoff::Yield => {}
        Backoff::Demote => turn.scheduler.demote(at.agent()),
        Backoff::Sleep => sleep(cluster, at, split, SplitState::Asleep),
    }
}

fn sleep(cluster: &mut Cluster, poll: At, split: &mut Split, state: SplitState) {
    debug_assert_eq!(split.pc, poll.pc + 1);
    split.state = state;
    // A bare retry depends on its own barrier alone, which wakes it.
    if !poll.step.is_bare_retry {
        cluster.add_poller(poll.warp);
    }
}

/// Takes a sleeping split once round its loop, when no warp can run.
pub(super) fn examine(
    cluster: &mut Cluster,
    turn: &mut Turn,
    warp: usize,
    split: &mut Split,
) -> Executed {
    let at = At::new(cluster.plan, warp, split.pc - 1, split.lanes);
    let site = PollSite { pc: at.pc, lanes: at.lanes.into() };
    if whole_cluster_goes_round(cluster, warp, split, site) {
        sleep(cluster, at, split, SplitState::Stuck);
        return Ok(Next::EndTurn);
    }
    let neighbours = turn.neighbours;
    let effects = cluster.warps[warp].effects;
    let last = Ok(Next::Continue);
    let mut round = Round { cluster, turn, warp, split, lanes: at.lanes, effects, last };
    let fate = poll::examine(&mut round, site, neighbours);
    let next = round.last?;
    match fate {
        Fate::Sleeps => sleep(cluster, at, split, SplitState::Stuck),
        Fate::GoesOn if split.sleeps() => split.state = SplitState::Ready,
        Fate::GoesOn => {}
        Fate::Hopeless => {
            split.pc = at.pc;
            return Err(Stop::unsupported(poll::HOPELESS));
        }
    }
    Ok(next)
}

/// Whether a cluster is as it was when this poll of global memory was last examined, and has read
/// the same ever since. It is then stuck although its loop has barriers, as when one thread polls
/// and `bar.red` tells the others.
fn whole_cluster_goes_round(
    cluster: &mut Cluster,
    warp: usize,
    split: &Split,
    site: PollSite,
) -> bool {
    let poll = cluster.warps[warp].polls.find(site);
    let busy = poll.filter(|it| it.attempt.is_of_device_memory && it.is_busy());
    let state = busy.map(|it| mix(it.attempt.reading, (split.pc as u64) << 32 | site.lanes));
    let state = state.map(|state| mix(state, cluster.state_hash()));
    let before = std::mem::replace(&mut cluster.warps[warp].examined_state, state);
    state.is_some() && state == before
}

/// A split on its way round its loop.
struct Round<'a, 'k, 't, 'log> {
    cluster: &'a mut Cluster<'k>,
    turn: &'a mut Turn<'t, 'log>,
    warp: usize,
    split: &'a mut Split,
    /// Its lanes and its warp's effects when it set out.
    lanes: Mask,
    effects: u64,
    /// What its last step gave.
    last: Executed,
}

impl Sleeper for Round<'_, '_, '_, '_> {
    type Subject = Polled;

    fn polls(&mut self) -> &mut Polls<Polled> {
        &mut self.cluster.warps[self.warp].polls
    }

    fn step(&mut self) -> Option<Pc> {
        let pc = self.split.pc;
        self.split.state = SplitState::Ready;
        self.last = watched_step(self.cluster, self.turn, self.warp, self.split);
        let warp = &self.cluster.warps[self.warp];
        let goes_on = matches!(self.last, Ok(Next::Continue | Next::EndTurn)) && warp.is_free();
        let is_quiet = self.split.lanes == self.lanes && warp.effects == self.effects;
        (goes_on && is_quiet).then_some(pc)
    }

    fn never_leaves(&self, path: &[Pc]) -> bool {
        poll::never_leaves(&self.cluster.plan.program, path)
    }
}
