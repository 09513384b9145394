//! Steps and branches whose condition is unknown.
//!
//! Invariant: whatever either way could have changed is unknown afterwards. A read that either way
//! could have made is recorded, because some data would make it, and compilers sink reads into
//! branches. To find those reads, each way is run *speculatively*: from the same registers, and
//! with no effect that another warp could wait for.

use trace_device::Taint;
use trace_device::run::Turn;

use super::step::{run_alone, uncommon_step};
use super::{Executed, Next, atomic, context, control, hazard, poison};
use crate::arithmetic::Row;
use crate::machine::memory::Memory;
use crate::machine::registers::Registers;
use crate::machine::splits::Split;
use crate::machine::{At, Cluster, Mask, Stop, Unknown, lanes_where};
use crate::program::{Op, Pc, Reach, Reg};

/// The steps that may be speculated for one branch, and how deeply branches may nest within it.
const MOST_STEPS: u32 = 1 << 16;
const MOST_DEPTH: usize = 64;

fn unknown_guard(taint: Taint) -> Stop {
    Stop::Unknown { what: "whether the instruction runs", taint }
}

/// Runs a step whose guard is `unknown` in some lanes. `at` has the lanes in which the guard, or
/// its stand-in, holds.
#[cold]
pub(super) fn under_unknown_guard<'k>(
    cluster: &mut Cluster<'k>,
    turn: &mut Turn,
    at: At<'k>,
    split: &mut Split,
    unknown: Unknown,
) -> Executed {
    let step = at.step;
    let may_run = at.with(at.lanes | unknown.lanes());
    cluster.trace.note_unplaced(at, unknown.taint);
    poison::under_unknown_guard(&mut cluster.warps[at.warp], &mut cluster.trace, may_run);
    match &step.op {
        Op::Branch(_) | Op::Switch { .. } => {
            return pass_over_branch(cluster, turn, at, split, unknown);
        }
        // An assertion is taken to hold, unless it is known to fail.
        Op::Trap if at.lanes & !unknown.lanes() == 0 => {}
        Op::Load(_) if step.can_be_speculated() => {
            in_doubt(cluster, unknown.lanes(), |it| speculate_step(it, turn, may_run, unknown))?;
        }
        // Whoever polls this word will find it unknown, and be abandoned there.
        Op::Atomic(..) if !step.reach.meets(Reach::SHARED) && step.is_memory_poll() => {
            let written = [step.written()];
            forget_effects(cluster, turn, may_run, &step.outputs, &written, unknown.taint);
        }
        _ if step.is_unchecked() && !step.may_signal(cluster.plan.facts.polled) => {
            run_with_stand_ins(cluster, turn, at, unknown)?;
        }
        _ => return Err(unknown_guard(unknown.taint)),
    }
    split.pc += 1;
    Ok(Next::Continue)
}

/// Does `work`, in which what `lanes` do to global memory is no evidence.
fn in_doubt<'k, T>(
    cluster: &mut Cluster<'k>,
    lanes: Mask,
    work: impl FnOnce(&mut Cluster<'k>) -> T,
) -> T {
    let before = cluster.trace.doubtful_lanes;
    cluster.trace.doubtful_lanes |= lanes;
    let result = work(cluster);
    cluster.trace.doubtful_lanes = before;
    result
}

/// Runs an unchecked step as the stand-ins would have it, and makes unknown what it may have
/// changed.
fn run_with_stand_ins<'k>(
    cluster: &mut Cluster<'k>,
    turn: &mut Turn,
    at: At<'k>,
    unknown: Unknown,
) -> Executed<()> {
    let registers = &mut cluster.warps[at.warp].registers;
    match &at.step.op {
        _ if at.lanes == 0 => {}
        Op::Compute(compute) => registers.compute(compute, at.step.outputs[0], at.lanes),
        Op::MatrixTile(_) => registers.forget(&at.step.outputs, at.lanes, unknown.taint),
        _ => _ = in_doubt(cluster, unknown.lanes(), |cluster| run_alone(cluster, turn, at))?,
    }
    let cx = context!(cluster, turn.memory, at);
    at.step.outputs.iter().for_each(|&output| cx.warp.registers.add_unknown(output, unknown));
    cx.memory.forget(at.warp, at.step.written(), unknown);
    Ok(())
}

/// Moves the lanes whose way is `unknown` to the branch's join, if all on the way can be accounted
/// for.
pub(super) fn pass_over_branch<'k>(
    cluster: &mut Cluster<'k>,
    turn: &mut Turn,
    at: At<'k>,
    split: &mut Split,
    unknown: Unknown,
) -> Executed {
    let at = at.with(unknown.lanes());
    let taint = unknown.taint;
    let region = cluster.plan.region(at.pc);
    if region.as_ref().as_ref().is_none_or(|region| !region.written.is_empty()) {
        poison::at_branch(&cluster.warps[at.warp], &mut cluster.trace, at);
    }
    let accounted = in_doubt(cluster, at.lanes, |cluster| {
        Speculation { cluster, turn, open_branches: Vec::new(), steps_left: MOST_STEPS }
            .account_for_region(at, taint)
    });
    accounted.ok_or(Stop::Unknown { what: "the branch", taint })?;
    if at.lanes == split.lanes {
        split.pc = at.step.join;
    } else {
        // The other lanes come to this step again, and know their way.
        control::diverge(cluster.plan, &mut cluster.warps[at.warp], at, split, at.step.join);
    }
    Ok(Next::Continue)
}

/// Makes unknown, in the lanes of `at`, some registers and the memory that some stores may hit.
fn forget_effects(
    cluster: &mut Cluster,
    turn: &mut Turn,
    at: At,
    outputs: &[Reg],
    written: &[Reach],
    taint: Taint,
) {
    cluster.warps[at.warp].registers.forget(outputs, at.lanes, taint);
    cluster.warps[at.warp].poisons.clear(outputs, at.lanes);
    let mut memory = Memory::new(cluster.plan, &mut cluster.memories, turn.memory);
    for &reach in written {
        memory.forget(at.warp, reach, Unknown::new(at.lanes, taint));
        if reach.meets(cluster.plan.facts.polled) {
            memory.note_change();
        }
    }
    cluster.wake_after_step();
}

/// Runs a step that changes nothing but registers and tensor memory. Of any other, the results
/// become unknown. `guard` has the lanes in which its own guard is unknown.
fn speculate_step<'k>(
    cluster: &mut Cluster<'k>,
    turn: &mut Turn,
    at: At<'k>,
    guard: Unknown,
) -> Executed<()> {
    let warp = &mut cluster.warps[at.warp];
    hazard::check(cluster.plan, warp, &mut cluster.trace, at);
    let registers = &mut warp.registers;
    let outputs = &at.step.outputs;
    // The other steps that can be speculated are collective.
    let has_its_lanes = matches!(at.step.op, Op::Load(_)) || at.lanes == registers.live;
    match &at.step.op {
        Op::Compute(compute) => registers.compute(compute, outputs[0], at.lanes),
        // A `try_wait` is taken to fail.
        Op::Mbarrier(_) => registers.set_all(outputs[0], at.lanes, 0, Unknown::NONE),
        op if matches!(op, Op::Load(_)) || at.step.can_be_speculated() => {
            if !has_its_lanes {
                return Err(unknown_guard(guard.taint));
            }
            uncommon_step(cluster, turn, at, &mut Split::ready(at.pc, at.lanes))?;
        }
        _ => registers.forget(outputs, at.lanes, Taint::UNMODELLED),
    }
    cluster.warps[at.warp].registers.forget(outputs, guard.lanes(), guard.taint);
    Ok(())
}

fn save(registers: &mut Registers, which: &[Reg]) -> Vec<(Row, Unknown)> {
    which.iter().map(|&register| (*registers.row(register), registers.unknown(register))).collect()
}

/// A walk along every way through a region. Its methods give `None` where that cannot be done.
struct Speculation<'a, 'k, 't, 'log> {
    cluster: &'a mut Cluster<'k>,
    turn: &'a mut Turn<'t, 'log>,
    /// The unknown branches that it is inside.
    open_branches: Vec<Pc>,
    steps_left: u32,
}

impl<'k> Speculation<'_, 'k, '_, '_> {
    fn registers(&mut self, at: At) -> &mut Registers {
        &mut self.cluster.warps[at.warp].registers
    }

    /// Accounts for all that may happen between the branch `at` and its join.
    fn account_for_region(&mut self, at: At<'k>, taint: Taint) -> Option<()> {
        let region = self.cluster.plan.region(at.pc);
        let region = region.as_ref().as_ref()?;
        let may_retry_for_ever = region.retries && !taint.lets_a_retry_end();
        let lacks_lanes = region.is_collective && at.lanes != self.registers(at).live;
        if may_retry_for_ever || lacks_lanes || self.open_branches.len() == MOST_DEPTH {
            return None;
        }
        for &pc in &region.global_accesses {
            let access = At::new(self.cluster.plan, at.warp, pc, at.lanes);
            self.cluster.trace.note_unplaced(access, taint);
        }
        let speculates = region.needs_speculation && !self.open_branches.contains(&at.pc);
        // With all that a loop writes unknown, one round stands for every round.
        let varying = if speculates && !region.loops { &[][..] } else { &region.outputs };
        forget_effects(self.cluster, self.turn, at, varying, &region.written, taint);
        if speculates {
            self.open_branches.push(at.pc);
            self.take_each_way(at, &region.outputs, taint)?;
            self.open_branches.pop();
        }
        Some(())
    }

    /// Takes each way from a branch with the same registers, and keeps the `outputs` on which all
    /// agree.
    fn take_each_way(&mut self, at: At<'k>, outputs: &[Reg], taint: Taint) -> Option<()> {
        let before = save(self.registers(at), outputs);
        let mut ends = Vec::new();
        for way in at.step.successors(at.pc) {
            for (&output, (row, unknown)) in outputs.iter().zip(&before) {
                self.registers(at).set(output, at.lanes, row, *unknown);
            }
            self.take_way(At::new(self.cluster.plan, at.warp, way, at.lanes), at.step.join, taint)?;
            ends.push(save(self.registers(at), outputs));
        }
        self.cluster.warps[at.warp].poisons.clear(outputs, at.lanes);
        let registers = self.registers(at);
        for (&output, (row, unknown)) in ends.iter().flat_map(|end| outputs.iter().zip(end)) {
            let differing = lanes_where(at.lanes, |lane| registers.lane(output, lane) != row[lane]);
            let lanes = differing | unknown.lanes() & at.lanes;
            registers.forget(&[output], lanes, taint.join(unknown.taint));
        }
        Some(())
    }

    /// Follows the lanes of `start` to `join`.
    fn take_way(&mut self, start: At<'k>, join: Pc, taint: Taint) -> Option<()> {
        let warp = start.warp;
        let mut open = vec![(start.pc, start.lanes)];
        let was_drained = self.cluster.warps[warp].queues.drained();
        let mut has_tried_a_wait = false;
        while let Some((pc, lanes)) = open.pop() {
            if pc == join || lanes == 0 {
                continue;
            }
            self.steps_left = self.steps_left.checked_sub(1)?;
            let at = At::new(self.cluster.plan, warp, pc, lanes);
            // The way that a `try_wait` would take on success is not followed, so nothing here may
            // depend on it.
            if has_tried_a_wait && (at.step.guard.is_some() || at.step.can_be_speculated()) {
                return None;
            }
            has_tried_a_wait |= matches!(at.step.op, Op::Mbarrier(_));
            let (holds, guard) = self.cluster.warps[warp].guarded(at);
            let surely_run = holds & !guard.lanes();
            let may_run = holds | guard.lanes();
            match &at.step.op {
                &Op::Branch(target) => {
                    if guard.any() {
                        self.account_for_region(at.with(guard.lanes()), guard.taint)?;
                    }
                    open.push((at.step.join, guard.lanes()));
                    open.push((target, surely_run));
                    open.push((pc + 1, lanes & !may_run));
                    continue;
                }
                Op::Switch { .. } => return None,
                // A wait that may not run proves nothing about what was issued before the branch.
                &Op::WaitGroups { queue, .. } if !was_drained[queue as usize] || guard.any() => {
                    return None;
                }
                Op::Trap => {
                    open.push((pc + 1, lanes & !surely_run));
                    continue;
                }
                _ if may_run == 0 => {}
                Op::Atomic(access, _) if at.step.can_be_speculated() => {
                    let cx = context!(self.cluster, self.turn.memory, at);
                    atomic::speculate(cx, at.with(may_run), access, taint).ok()?;
                    self.cluster.wake_after_step();
                }
                _ => speculate_step(self.cluster, self.turn, at.with(may_run), guard).ok()?,
            }
            open.push((pc + 1, lanes));
        }
        Some(())
    }
}
