//! Steps and branches whose condition is unknown.
//!
//! Invariant: whatever either way could have changed is unknown afterwards. A read that either way
//! could have made is recorded, because some data would make it, and compilers sink reads into
//! branches.

use std::rc::Rc;

use trace_sim::{Taint, ones};

use super::record::Manner;
use super::registers::Doubt;
use super::warp::Strand;
use super::{At, Flow, Lost, Machine};
use crate::analysis::region::{self, Region};
use crate::analysis::{Reach, spin};
use crate::arithmetic::Row;
use crate::program::{MemoryOp, Op, Pc, Reg};

/// The steps that one rehearsal may take, and how deeply its branches may nest.
const REHEARSED_STEPS: u32 = 1 << 16;
const REHEARSED_DEPTH: usize = 64;

/// A walk along every way through a region.
struct Rehearsal {
    /// The unknown branches that it is inside.
    branches: Vec<Pc>,
    steps_left: u32,
}

impl<'k> Machine<'k> {
    /// Runs a step whose guard is unknown in some lanes. `at` has the lanes that the stand-ins
    /// choose.
    #[cold]
    pub(super) fn step_in_doubt(
        &mut self,
        at: At<'k>,
        strand: &mut Strand,
        doubt: Doubt,
    ) -> Result<Flow, Lost> {
        match &at.step.op {
            Op::Branch(_) | Op::Switch { .. } => return self.pass_over(at, strand, doubt),
            Op::Trap if at.lanes & !doubt.lanes == 0 => {
                strand.pc += 1;
                return Ok(Flow::Go);
            }
            Op::Load(_) if at.step.is_rehearsable() => {
                self.rehearse_step(at.with(at.lanes | doubt.lanes), doubt)?;
                strand.pc += 1;
                return Ok(Flow::Go);
            }
            // Whoever polls this word will find it unknown, and be lost there.
            Op::Atomic(..)
                if !at.step.reach.meets(Reach::SHARED) && spin::is_memory_poll(at.step) =>
            {
                self.forget_effects(
                    at.with(at.lanes | doubt.lanes),
                    &at.step.outputs,
                    at.step.written(),
                    doubt.cause,
                );
                strand.pc += 1;
                return Ok(Flow::Go);
            }
            Op::Store(memory) | Op::Atomic(memory, _)
                if memory.is_strong() && at.step.reach.meets(self.program.facts.polled) => {}
            _ if at.step.is_unchecked() => return self.guess(at, strand, doubt),
            _ => {}
        }
        Err(self.explain(doubt, "whether the instruction runs"))
    }

    /// Runs an unchecked step as the stand-ins would have it, and makes unknown what it may have
    /// changed.
    fn guess(&mut self, at: At<'k>, strand: &mut Strand, doubt: Doubt) -> Result<Flow, Lost> {
        match &at.step.op {
            _ if at.lanes == 0 => {}
            Op::Compute(compute) => {
                self.warps[at.warp].registers.compute(compute, at.step.outputs[0], at.lanes)
            }
            Op::MatrixTile(_) => {
                self.warps[at.warp].registers.forget(&at.step.outputs, at.lanes, doubt.cause)
            }
            _ => _ = self.perform_alone(at, strand)?,
        }
        at.step
            .outputs
            .iter()
            .for_each(|&output| self.warps[at.warp].registers.add_doubt(output, doubt));
        self.forget_memory(at.warp, at.step.written(), doubt);
        strand.pc += 1;
        Ok(Flow::Go)
    }

    /// Moves the lanes whose way is unknown to the branch's join, if all on the way can be
    /// accounted for.
    pub(super) fn pass_over(
        &mut self,
        at: At<'k>,
        strand: &mut Strand,
        doubt: Doubt,
    ) -> Result<Flow, Lost> {
        let mut rehearsal = Rehearsal { branches: Vec::new(), steps_left: REHEARSED_STEPS };
        self.account_for_region(at.with(doubt.lanes), doubt.cause, &mut rehearsal)
            .ok_or_else(|| self.explain(doubt, "the branch"))?;
        if doubt.lanes == strand.lanes {
            strand.pc = at.step.join;
        } else {
            // The other lanes come to this step again, and know their way.
            self.split(at, strand, at.step.join, doubt.lanes);
        }
        Ok(Flow::Go)
    }

    fn region(&mut self, branch: Pc) -> Option<Rc<Region>> {
        let find = || {
            region::of_branch(&self.program.steps, branch, self.program.facts.polled).map(Rc::new)
        };
        self.regions.entry(branch).or_insert_with(find).clone()
    }

    /// Accounts for all that may happen between the branch `at` and its join.
    fn account_for_region(
        &mut self,
        at: At<'k>,
        cause: Taint,
        rehearsal: &mut Rehearsal,
    ) -> Option<()> {
        let region = self.region(at.pc)?;
        // A retry on unknown data succeeds in the end, but one on a lock that was never set up may
        // not.
        let is_blind =
            region.retries && cause.without_bits() == Taint::UNINITIALISED.without_bits();
        let lacks_lanes = region.is_collective && at.lanes != self.warps[at.warp].registers.live;
        if is_blind || lacks_lanes || rehearsal.branches.len() == REHEARSED_DEPTH {
            return None;
        }
        let rehearses = region.needs_rehearsal && !rehearsal.branches.contains(&at.pc);
        // With all that a loop writes unknown, one round stands for every round.
        let varying = if rehearses && !region.loops { &[][..] } else { &region.outputs };
        self.forget_effects(at, varying, region.written, cause);
        if rehearses {
            rehearsal.branches.push(at.pc);
            self.rehearse_ways(at, &region.outputs, cause, rehearsal)?;
            rehearsal.branches.pop();
        }
        Some(())
    }

    /// Takes each way from a branch with the same registers, and keeps the `outputs` on which all
    /// agree.
    fn rehearse_ways(
        &mut self,
        at: At<'k>,
        outputs: &[Reg],
        cause: Taint,
        rehearsal: &mut Rehearsal,
    ) -> Option<()> {
        let save = |machine: &mut Self| -> Vec<(Row, Doubt)> {
            let registers = &mut machine.warps[at.warp].registers;
            outputs
                .iter()
                .map(|&output| (*registers.row(output), registers.doubt(output)))
                .collect()
        };
        let before = save(self);
        let mut ends = Vec::new();
        for way in at.step.successors(at.pc) {
            for (&output, (row, doubt)) in outputs.iter().zip(&before) {
                self.warps[at.warp].registers.set(output, at.lanes, row, *doubt);
            }
            self.rehearse_way(self.at(at.warp, way, at.lanes), at.step.join, cause, rehearsal)?;
            ends.push(save(self));
        }
        let registers = &mut self.warps[at.warp].registers;
        for (&output, (row, doubt)) in ends.iter().flat_map(|end| outputs.iter().zip(end)) {
            let differing =
                ones(at.lanes).filter(|&lane| registers.lane(output, lane) != row[lane]);
            let unknown = differing.fold(doubt.lanes & at.lanes, |lanes, lane| lanes | 1 << lane);
            registers.forget(&[output], unknown, cause.join(doubt.cause));
        }
        Some(())
    }

    fn forget_effects(&mut self, at: At, outputs: &[Reg], written: Reach, cause: Taint) {
        self.warps[at.warp].registers.forget(outputs, at.lanes, cause);
        self.forget_memory(at.warp, written, Doubt::new(at.lanes, cause));
        if written.meets(self.program.facts.polled) {
            self.wake_sleepers();
        }
    }

    /// Follows the lanes of `start` to `join`.
    fn rehearse_way(
        &mut self,
        start: At<'k>,
        join: Pc,
        cause: Taint,
        rehearsal: &mut Rehearsal,
    ) -> Option<()> {
        let warp = start.warp;
        let mut ways = vec![(start.pc, start.lanes)];
        let was_idle = self.warps[warp].queues.each_ref().map(|queue| queue.is_drained());
        let mut has_peeked = false;
        while let Some((pc, lanes)) = ways.pop() {
            if pc == join || lanes == 0 {
                continue;
            }
            rehearsal.steps_left = rehearsal.steps_left.checked_sub(1)?;
            let at = self.at(warp, pc, lanes);
            // The way that a `try_wait` would take on success is not followed, so nothing here may
            // depend on it.
            if has_peeked && (at.step.guard.is_some() || at.step.is_rehearsable()) {
                return None;
            }
            has_peeked |= matches!(at.step.op, Op::Mbarrier(_));
            let (runs, doubt) = self.guarded(at);
            let certain = runs & !doubt.lanes;
            let skips = lanes & !runs & !doubt.lanes;
            match at.step.op {
                Op::Branch(target) => {
                    if doubt.lanes != 0 {
                        self.account_for_region(at.with(doubt.lanes), doubt.cause, rehearsal)?;
                    }
                    ways.extend([(at.step.join, doubt.lanes), (target, certain), (pc + 1, skips)]);
                    continue;
                }
                Op::Switch { .. } => return None,
                // A wait that may not run proves nothing about what was issued before the branch.
                Op::WaitGroups { queue, .. } if !was_idle[queue as usize] || doubt.lanes != 0 => {
                    return None;
                }
                Op::Trap => {
                    ways.push((pc + 1, lanes & !certain));
                    continue;
                }
                _ if lanes == skips => {}
                Op::Atomic(ref memory, _) if at.step.is_rehearsable() => {
                    self.rehearse_retry(at.with(lanes & !skips), memory, cause)?
                }
                _ => self.rehearse_step(at.with(lanes & !skips), doubt).ok()?,
            }
            ways.push((pc + 1, lanes));
        }
        Some(())
    }

    /// Runs a step that changes nothing but registers and tensor memory. Of any other, the results
    /// become unknown.
    fn rehearse_step(&mut self, at: At<'k>, doubt: Doubt) -> Result<(), Lost> {
        let live = self.warps[at.warp].registers.live;
        let mut strand = Strand::ready(at.pc, at.lanes);
        self.check_claims(at);
        match &at.step.op {
            Op::Compute(compute) => {
                self.warps[at.warp].registers.compute(compute, at.step.outputs[0], at.lanes)
            }
            Op::Mbarrier(_) => {
                self.warps[at.warp].registers.set_all(at.step.outputs[0], at.lanes, 0, Doubt::NONE)
            }
            op if matches!(op, Op::Load(_)) || at.step.is_rehearsable() && at.lanes == live => {
                self.perform(at, &mut strand)?;
            }
            _ if at.step.is_rehearsable() => {
                return Err(self.explain(doubt, "whether the instruction runs"));
            }
            _ => {
                self.warps[at.warp].registers.forget(&at.step.outputs, at.lanes, Taint::UNMODELLED)
            }
        }
        self.warps[at.warp].registers.forget(&at.step.outputs, doubt.lanes, doubt.cause);
        Ok(())
    }

    /// Records a compare-and-swap that may not run, and makes its word unknown.
    fn rehearse_retry(&mut self, at: At<'k>, memory: &MemoryOp, cause: Taint) -> Option<()> {
        let addresses = self.addresses(at, memory.address).ok()?;
        self.record_lanes(
            at,
            &addresses,
            memory.bytes(),
            Manner { strength: memory.strength, ..Manner::WRITE },
        );
        for lane in ones(addresses.shared) {
            let unknown = &[0; MemoryOp::MOST_BYTES as usize][..memory.bytes() as usize];
            self.write(self.lane_target(at, &addresses, lane), unknown, cause.without_bits());
        }
        self.warps[at.warp].registers.forget(&at.step.outputs, at.lanes, cause);
        Some(())
    }
}
