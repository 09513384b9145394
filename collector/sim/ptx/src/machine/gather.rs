//! Steps that several lanes must run together: warp operations, barriers and `.aligned`
//! instructions.
//!
//! Converged lanes pay for one comparison. Others wait until the rest arrive, which for a warp
//! operation or a barrier may be at another instruction of the same kind.

use std::mem::discriminant;

use smallvec::SmallVec;
use trace_formats::{Lanes, Op as Record};
use trace_sim::ones;

use super::warp::{State, Strand};
use super::{At, Flow, Lost, Machine, Mask};
use crate::program::{Op, Queue, TensorOp};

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

/// Whether all of a warp's lanes must be at the very same instruction.
pub(super) fn is_aligned(op: &Op) -> bool {
    match op {
        Op::Warp { .. } => false,
        Op::Barrier(barrier) => barrier.aligned,
        Op::ClusterArrive { aligned, .. } | Op::ClusterWait { aligned } => *aligned,
        _ => true,
    }
}

impl<'k> Machine<'k> {
    /// The lanes that must run a step together, if it is collective.
    pub(super) fn members(&self, at: At) -> Option<Mask> {
        let registers = &self.warps[at.warp].registers;
        match &at.step.op {
            Op::Warp { members, .. } => {
                let each =
                    || ones(at.lanes).fold(0, |all, lane| all | registers.lane(*members, lane));
                Some(registers.uniform(*members).unwrap_or_else(each) as Mask)
            }
            Op::Commit(queue) | Op::WaitGroups { queue, .. } => {
                (!matches!(queue, Queue::Copy | Queue::Bulk)).then_some(Mask::MAX)
            }
            Op::Tensor(op) => matches!(
                **op,
                TensorOp::Allocate { .. } | TensorOp::Free { .. } | TensorOp::Move { .. }
            )
            .then_some(Mask::MAX),
            Op::Barrier(_) | Op::ClusterArrive { .. } | Op::ClusterWait { .. } => Some(Mask::MAX),
            Op::MatrixRows(_) | Op::MatrixTile(_) | Op::Wgmma(_) | Op::PublishMap { .. } => {
                Some(Mask::MAX)
            }
            _ => None,
        }
    }

    pub(super) fn gather(
        &mut self,
        at: At<'k>,
        strand: &mut Strand,
        members: Mask,
    ) -> Result<Flow, Lost> {
        if at.lanes & !members != 0 {
            // Lanes that are not in their own mask leave the members without them.
            self.diverge(at.with(at.lanes & !members), at.with(members));
        }
        let warp = &mut self.warps[at.warp];
        if members & warp.registers.live & !at.lanes == 0 {
            let flow = self.perform_together(&[at])?;
            strand.pc += 1;
            return Ok(flow);
        }
        warp.put(Strand::ready(at.pc + 1, strand.lanes & !at.lanes));
        strand.lanes = at.lanes;
        strand.state = State::Gathering(members);
        Ok(Flow::Pause)
    }

    /// Runs the collective steps whose lanes are all there, and says whether the turn should end.
    #[inline]
    pub(super) fn settle(&mut self, warp: usize) -> bool {
        let mut yields = false;
        while self.warps[warp]
            .strands
            .iter()
            .any(|strand| matches!(strand.state, State::Gathering(_)))
        {
            let Some(parties) =
                self.complete_gathering(warp).filter(|_| self.warps[warp].is_free())
            else {
                break;
            };
            let lanes = parties.iter().fold(0, |lanes, party| lanes | party.lanes);
            self.warps[warp].strands.retain(|strand| strand.lanes & lanes == 0);
            parties
                .iter()
                .for_each(|party| self.warps[warp].put(Strand::ready(party.pc + 1, party.lanes)));
            match self.perform_together(&parties) {
                Ok(flow) => yields |= flow == Flow::Yield,
                Err(reason) => self.lose(parties[0], &reason),
            }
        }
        yields
    }

    /// Strands that need no lanes but each other's. It frees the parked lanes that others need.
    fn complete_gathering(&mut self, warp: usize) -> Option<SmallVec<[At<'k>; 4]>> {
        let live = self.warps[warp].registers.live;
        let waiting = |strand: &Strand| match strand.state {
            State::Gathering(members) => {
                Some((self.at(warp, strand.pc, strand.lanes), members & live))
            }
            _ => None,
        };
        let gathering: Vec<_> = self.warps[warp].strands.iter().filter_map(waiting).collect();
        for &(first, members) in &gathering {
            let alike = || gathering.iter().filter(|(other, _)| belong_together(first, *other));
            let mut needed = members | first.lanes;
            for _ in alike() {
                needed = alike()
                    .filter(|(other, _)| other.lanes & needed != 0)
                    .fold(needed, |all, (_, more)| all | more);
            }
            let mut parties: SmallVec<[At; 4]> = SmallVec::new();
            for &(other, _) in alike().filter(|(other, _)| other.lanes & needed != 0) {
                match parties.iter_mut().find(|party| party.pc == other.pc) {
                    Some(party) => party.lanes |= other.lanes,
                    None => parties.push(other),
                }
            }
            if parties.iter().fold(needed, |missing, party| missing & !party.lanes) == 0 {
                return Some(parties);
            }
            self.warps[warp].release(members);
        }
        None
    }

    fn perform_together(&mut self, parties: &[At<'k>]) -> Result<Flow, Lost> {
        let at = parties[0];
        let apart = |other: &&At| {
            other.step.place != at.step.place
                && (is_aligned(&at.step.op) || is_aligned(&other.step.op))
        };
        if let Some(&other) = parties.iter().find(apart) {
            self.diverge(at, other);
        }
        match &at.step.op {
            Op::Warp { kind, .. } => self.exchange(parties, kind),
            Op::Barrier(barrier) => return self.named_barrier(parties, barrier),
            Op::ClusterArrive { order, .. } => return Ok(self.cluster_arrive(at, *order)),
            Op::ClusterWait { .. } => return Ok(self.cluster_wait(at)),
            Op::MatrixRows(rows) => self.matrix_rows(at, rows)?,
            Op::MatrixTile(tile) => self.matrix_tile(at, tile)?,
            Op::Wgmma(wgmma) => self.wgmma(at, wgmma),
            Op::Commit(Queue::Wgmma) => self.commit_wgmma(at),
            &Op::WaitGroups { queue: Queue::Wgmma, keep } => return Ok(self.wait_wgmma(at, keep)),
            &Op::PublishMap { to, from } => self.publish_map(at, to, from),
            _ => return self.perform_alone(at, &mut Strand::ready(at.pc, at.lanes)),
        }
        Ok(Flow::Go)
    }

    /// Records that the lanes of `other` are not with those of `at`, as they must be.
    #[cold]
    pub(super) fn diverge(&mut self, at: At, other: At) {
        let op = Record::Diverge { absent: Lanes(other.lanes.into()), at: self.site(other) };
        self.record_op(at, op);
    }
}
