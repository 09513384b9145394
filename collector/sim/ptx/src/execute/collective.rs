//! Steps that several lanes must run together: warp operations, barriers and `.aligned`
//! instructions.
//!
//! Converged lanes pay for one comparison. Others wait until the rest arrive, which for a warp
//! operation or a barrier may be at another instruction of the same kind.

use std::mem::discriminant;

use smallvec::SmallVec;
use trace_device::run::Turn;
use trace_device::{Misuse, ones};
use trace_formats::Misused;

use super::step::run_together;
use super::{Next, abandon_for, log};
use crate::analysis::LaunchPlan;
use crate::machine::splits::{Split, SplitState};
use crate::machine::trace::Trace;
use crate::machine::warp::Warp;
use crate::machine::{At, Cluster, Mask, lanes_where, partition};
use crate::program::{Op, Queue, TensorOp};

/// The lanes of one collective operation, by the step that they are at.
type Parties<'k> = SmallVec<[At<'k>; 4]>;

pub(super) fn all_lanes(parties: &[At]) -> Mask {
    parties.iter().fold(0, |lanes, party| lanes | party.lanes)
}

/// The lanes that must run a step together, if it is collective.
pub(super) fn members(warp: &Warp, at: At) -> Option<Mask> {
    let is_warp_wide = match &at.step.op {
        &Op::Warp { members, .. } => {
            let registers = &warp.registers;
            let each = || ones(at.lanes).fold(0, |all, lane| all | registers.lane(members, lane));
            return Some(registers.uniform(members).unwrap_or_else(each) as Mask);
        }
        Op::Commit(queue) | Op::WaitGroups { queue, .. } => {
            !matches!(queue, Queue::Copy | Queue::Bulk)
        }
        Op::Tensor(op) => {
            matches!(
                **op,
                TensorOp::Allocate { .. } | TensorOp::Free { .. } | TensorOp::Move { .. }
            )
        }
        Op::Barrier(_) | Op::ClusterArrive { .. } | Op::ClusterWait { .. } => true,
        Op::SetRegisters { .. } => true,
        Op::MatrixRows(_) | Op::MatrixTile(_) | Op::Wgmma(_) | Op::PublishMap { .. } => true,
        _ => false,
    };
    is_warp_wide.then_some(Mask::MAX)
}

/// Whether all `members` are at the step. If not, the lanes that are there wait for the rest.
pub(super) fn converge(
    warp: &mut Warp,
    trace: &mut Trace,
    at: At,
    split: &mut Split,
    members: Mask,
) -> bool {
    check_masks(warp, trace, at);
    // Lanes that have exited are not waited for.
    let missing = members & warp.registers.live & !at.lanes;
    if missing != 0 {
        if split.lanes != at.lanes && at.step.is_aligned_cta_barrier() {
            warp.bypass = Some((split.lanes & !at.lanes, at.pc + 1));
        }
        warp.splits.put(Split::ready(at.pc + 1, split.lanes & !at.lanes));
        split.lanes = at.lanes;
        split.state = SplitState::AtCollective(members);
    }
    missing == 0
}

/// Records it if a lane is not in its own member mask, or another lane in that has a different one.
#[inline]
fn check_masks(warp: &Warp, trace: &mut Trace, at: At) {
    let Op::Warp { members, .. } = at.step.op else { return };
    if warp.registers.uniform(members).is_some_and(|mask| at.lanes & !(mask as Mask) == 0) {
        return;
    }
    let mask_of = |lane| warp.registers.lane(members, lane) as Mask;
    let remedy = "give each lane the mask of exactly the lanes that run this with it";
    if let Some(lane) = ones(lanes_where(at.lanes, |lane| mask_of(lane) >> lane & 1 == 0)).next() {
        let what =
            format!("runs this in lane {lane}, which its mask {:#x} leaves out", mask_of(lane));
        return trace.misuse(at, Misuse::new(Misused::Mask, what, remedy));
    }
    let mut teams = partition(at.lanes, mask_of);
    if let Some((mask, _)) = teams.find(|&(mask, team)| mask & at.lanes != team) {
        let what =
            format!("names the mask {mask:#x} in some lanes of that mask, and not in others");
        trace.misuse(at, Misuse::new(Misused::Mask, what, remedy).tolerated());
    }
}

/// Records it if an instruction needs all 32 lanes, and some have exited or never existed.
#[inline]
pub(super) fn check_whole_warp(plan: &LaunchPlan, warp: &Warp, trace: &mut Trace, at: At) {
    if at.lanes == Mask::MAX || !at.step.is_matrix && !matches!(at.step.op, Op::Tensor(_)) {
        return;
    }
    let leaving = warp.splits.iter().filter(|split| plan.program.only_exits(split.pc));
    let live = leaving.fold(warp.registers.live, |live, split| live & !split.lanes) | at.lanes;
    if live != Mask::MAX {
        let what =
            format!("runs an instruction of the whole warp with {} lanes", live.count_ones());
        let misuse = Misuse::new(Misused::Mask, what, "keep all 32 lanes until after it");
        trace.misuse(at, if at.step.is_matrix { misuse } else { misuse.tolerated() });
    }
}

/// Runs the collective steps whose lanes are all there. Returns the end of the turn, if one asks
/// for that.
#[inline]
pub(super) fn run_converged(cluster: &mut Cluster, turn: &mut Turn, warp: usize) -> Option<Next> {
    let is_at_collective = |split: &Split| matches!(split.state, SplitState::AtCollective(_));
    let mut next = None;
    while cluster.warps[warp].splits.iter().any(is_at_collective)
        && let Some(parties) = find_converged(cluster.plan, &mut cluster.warps[warp], warp)
        && cluster.warps[warp].is_free()
    {
        let splits = &mut cluster.warps[warp].splits;
        splits.remove(all_lanes(&parties));
        parties.iter().for_each(|party| splits.put(Split::ready(party.pc + 1, party.lanes)));
        match run_together(cluster, turn, &parties) {
            Ok(Next::EndTurn) => next = Some(Next::EndTurn),
            Ok(_) => {}
            Err(stop) => abandon_for(cluster, turn.memory, parties[0], stop),
        }
        parties.iter().for_each(|&party| log::note(cluster, turn, party));
    }
    next
}

/// Whether lanes at these two steps take part in one operation.
fn belong_together(a: At, b: At) -> bool {
    match (&a.step.op, &b.step.op) {
        (Op::Warp { kind: a, .. }, Op::Warp { kind: b, .. }) => discriminant(a) == discriminant(b),
        (Op::Barrier(_), Op::Barrier(_))
        | (Op::ClusterArrive { .. }, Op::ClusterArrive { .. })
        | (Op::ClusterWait { .. }, Op::ClusterWait { .. }) => true,
        _ => a.pc == b.pc,
    }
}

/// Splits that need no lanes but each other's. Lanes that others need stop waiting at joins.
fn find_converged<'k>(plan: &'k LaunchPlan, warp: &mut Warp, index: usize) -> Option<Parties<'k>> {
    let live = warp.registers.live;
    let with_members = |split: &Split| match split.state {
        SplitState::AtCollective(members) => {
            Some((At::new(plan, index, split.pc, split.lanes), members & live))
        }
        _ => None,
    };
    let waiting: Vec<_> = warp.splits.iter().filter_map(with_members).collect();
    for &(first, members) in &waiting {
        let alike = || waiting.iter().filter(|(other, _)| belong_together(first, *other));
        // A needed split may need further lanes. Each round takes in at least one more, or none.
        let mut needed = members | first.lanes;
        for _ in alike() {
            let involved = alike().filter(|(other, _)| other.lanes & needed != 0);
            needed = involved.fold(needed, |all, (_, more)| all | more);
        }
        let mut parties = Parties::new();
        for &(other, _) in alike().filter(|(other, _)| other.lanes & needed != 0) {
            match parties.iter_mut().find(|party| party.pc == other.pc) {
                Some(party) => party.lanes |= other.lanes,
                None => parties.push(other),
            }
        }
        if needed & !all_lanes(&parties) == 0 {
            return Some(parties);
        }
        if first.step.is_aligned_cta_barrier()
            && let Some(split) = warp.splits.iter().find(|it| it.state == SplitState::AtJoin)
        {
            warp.bypass = Some((split.lanes, split.pc));
        }
        warp.splits.give_up_joins(members);
    }
    None
}

/// Records it if lanes have met at different instructions, although one of those is `.aligned`.
/// Copies of one instruction in different calls are the same instruction.
pub(super) fn check_alignment(trace: &mut Trace, parties: &[At]) {
    let first = parties[0];
    let is_misaligned = |other: &&At| {
        other.step.instruction != first.step.instruction
            && (first.step.is_aligned() || other.step.is_aligned())
    };
    if let Some(&other) = parties.iter().find(is_misaligned) {
        trace.record_divergence(first, other);
    }
}
