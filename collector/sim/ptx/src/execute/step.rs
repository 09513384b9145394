//! Hands one step to its family.

use trace_device::Taint;
use trace_device::run::Turn;

use super::{Context, Executed, Next, async_copy, atomic, barrier, bulk_copy, collective, context};
use super::{
    control, hazard, launch_control, load_store, matrix, mbarrier, packed, poll, queue, speculate,
};
use super::{evaluate, heap, operands, resources, tcgen05, tensor_map, warp_exchange, wgmma};
use crate::machine::splits::Split;
use crate::machine::warp::Warp;
use crate::machine::{At, Cluster, Stop, Unknown, latency};
use crate::program::{Demand, MemoryOp, Notice, Op, Queue, TensorOp};

/// Runs a split's next step. On failure the split stays at that step.
#[inline(always)]
pub(super) fn step(
    cluster: &mut Cluster,
    turn: &mut Turn,
    warp: usize,
    split: &mut Split,
) -> Executed {
    let at = At::new(cluster.plan, warp, split.pc, split.lanes);
    let warp = &mut cluster.warps[warp];
    turn.steps += 1;
    warp.clock.advance(latency::ISSUE);
    let (lanes, unknown) = warp.guarded(at);
    let at = at.with(lanes);
    if unknown.any() {
        return speculate::under_unknown_guard(cluster, turn, at, split, unknown);
    }
    hazard::check(cluster.plan, warp, &mut cluster.trace, at);
    match &at.step.op {
        _ if lanes == 0 => {}
        Op::Compute(_) if at.step.demand == Demand::NONE => {}
        Op::Compute(compute) if at.step.keeps_bits => {
            warp.registers.compute_bits(&cluster.plan.program, compute, at.step.outputs[0], lanes);
        }
        Op::Compute(compute) => warp.registers.compute(compute, at.step.outputs[0], lanes),
        Op::Opaque => {
            if at.step.is_matrix {
                collective::check_whole_warp(cluster.plan, warp, &mut cluster.trace, at);
                cluster.trace.note_matrix_instruction(at);
            }
            if at.step.demand != Demand::NONE && at.step.evaluation.is_some() {
                run_alone(cluster, turn, at)?;
            } else if at.step.demand != Demand::NONE {
                warp.registers.forget(&at.step.outputs, lanes, Taint::UNMODELLED);
            }
        }
        Op::Branch(target) => {
            control::branch(cluster.plan, warp, at, split, *target);
            return Ok(Next::Continue);
        }
        Op::Load(load) if !load.is_strong() && !load.order.acquires() => {
            weak_load(cluster, turn, at, load)?;
        }
        _ => return uncommon_step(cluster, turn, at, split),
    }
    split.pc += 1;
    Ok(Next::Continue)
}

/// The part of [`uncommon_step`] that a weak load needs. It never ends a turn.
#[inline(never)]
fn weak_load(cluster: &mut Cluster, turn: &mut Turn, at: At, load: &MemoryOp) -> Executed<()> {
    if packed::load_untraced(context!(cluster, turn.memory, at), at, load) {
        return Ok(());
    }
    if at.step.is_checkable {
        cluster.trace.site(at);
    }
    require_controls(&cluster.warps[at.warp], at)?;
    let next = load_store::load(context!(cluster, turn.memory, at), &cluster.flags, at, load)?;
    debug_assert!(next == Next::Continue && at.step.evaluation.is_none());
    cluster.wake_after_step();
    Ok(())
}

/// Runs any step but the commonest, in lanes that are known to run it.
#[inline(never)]
pub(super) fn uncommon_step<'k>(
    cluster: &mut Cluster<'k>,
    turn: &mut Turn,
    at: At<'k>,
    split: &mut Split,
) -> Executed {
    debug_assert_ne!(at.lanes, 0);
    let warp = &mut cluster.warps[at.warp];
    match &at.step.op {
        Op::Switch { index, targets } => {
            let unknown = warp.registers.unknown(*index).within(at.lanes);
            if unknown.any() {
                return speculate::pass_over_branch(cluster, turn, at, split, unknown);
            }
            return control::switch(cluster.plan, warp, at, split, *index, targets);
        }
        Op::Exit => return Ok(control::exit(cluster, at, split)),
        _ => {}
    }
    // The site alone says that the instruction was reached, even if it records nothing this time.
    if at.step.is_checkable {
        cluster.trace.site(at);
    }
    require_controls(warp, at)?;
    operands::check(warp, &mut cluster.trace, at);
    let next = match collective::members(warp, at) {
        None => run_alone(cluster, turn, at)?,
        Some(members) => {
            if !collective::converge(warp, &mut cluster.trace, at, split, members) {
                return Ok(Next::SwitchSplit);
            }
            run_together(cluster, turn, &[at])?
        }
    };
    split.pc += 1;
    let Next::BackOff(backoff) = next else { return Ok(next) };
    poll::back_off(cluster, turn, at, split, backoff);
    Ok(Next::EndTurn)
}

/// Fails if an operand that decides a checked address or a synchronisation is unknown.
#[inline(always)]
fn require_controls(warp: &Warp, at: At) -> Executed<()> {
    let unknown = warp.registers.unknown_in_any(&at.step.controls).within(at.lanes);
    if !unknown.any() {
        return Ok(());
    }
    let what = match at.step.op {
        Op::Load(_) | Op::Store(_) | Op::Atomic(..) | Op::AsyncCopy(_) => "the address",
        _ => "an operand",
    };
    Err(Stop::Unknown { what, taint: unknown.taint })
}

/// Runs a step that needs no other lanes.
pub(super) fn run_alone<'k>(cluster: &mut Cluster<'k>, turn: &mut Turn, at: At<'k>) -> Executed {
    let cx = context!(cluster, turn.memory, at);
    let flags = &mut cluster.flags;
    let mbarriers = &mut cluster.mbarriers;
    let evaluation = at.step.evaluation.as_deref();
    let evaluated = evaluation.map(|it| evaluate::evaluate(cx, turn.scheduler, at, it));
    let executed = match &at.step.op {
        Op::Load(load) => load_store::load(cx, flags, at, load),
        Op::Store(store) => load_store::store(cx, flags, at, store),
        Op::Atomic(access, update) => atomic::atomic(cx, flags, at, access, update),
        Op::Mbarrier(op) => Ok(mbarrier::mbarrier(cx, mbarriers, turn.scheduler, at, op)),
        Op::AsyncCopy(copy) => async_copy::copy(cx, at, copy),
        Op::BulkCopy(copy) => {
            tensor_map::note_copy(cx, &mut cluster.changed_maps, mbarriers, at, copy);
            bulk_copy::copy(cx, mbarriers, at, copy)
        }
        Op::Notice(Notice::Relinquish) => {
            cluster.ctas[cx.warp.cta].tensor_columns.relinquished = Some(at.pc);
            Ok(Next::Continue)
        }
        Op::Notice(Notice::WgmmaFence) => Ok(Next::Continue),
        Op::ReplaceInMap { .. } | Op::PublishMap { .. } | Op::Notice(_) => {
            tensor_map::operation(cx, &mut cluster.changed_maps, mbarriers, at);
            Ok(Next::Continue)
        }
        Op::WaitGroups { queue: Queue::Bulk, .. } => {
            tensor_map::note_bulk_wait(&mut cluster.changed_maps, at);
            run_within_warp(cx, at).map(|()| Next::Continue)
        }
        Op::AsyncStore { store, update, barrier } => {
            async_copy::store(cx, mbarriers, at, store, update.as_ref(), *barrier)
        }
        Op::TryCancel(op) => {
            let attempts = &mut cluster.cancel_attempts;
            Ok(launch_control::try_cancel(cx, mbarriers, cluster.index, attempts, at, op))
        }
        Op::Tensor(op) => tcgen05::operation(cx, &cluster.ctas, at, op).map(|()| Next::Continue),
        _ => run_within_warp(cx, at).map(|()| Next::Continue),
    };
    cluster.wake_after_step();
    let Some(evaluated) = evaluated else { return executed };
    Ok(evaluated.finish(&mut cluster.warps[at.warp].registers, at, executed?))
}

/// Runs a step that concerns nothing but its warp and memory, and never ends a turn.
fn run_within_warp(cx: &mut Context, at: At) -> Executed<()> {
    let registers = &mut cx.warp.registers;
    let outputs = &at.step.outputs;
    match &at.step.op {
        Op::Nothing => {}
        Op::Opaque => registers.forget(outputs, at.lanes, Taint::UNMODELLED),
        Op::ReadClock => {
            registers.set_all(outputs[0], at.lanes, cx.warp.clock.now(), Unknown::NONE)
        }
        Op::ActiveLanes => registers.set_all(outputs[0], at.lanes, at.lanes.into(), Unknown::NONE),
        Op::Allocate => heap::allocate(cx, at)?,
        Op::Sleep => cx.warp.clock.advance(latency::SLEEP),
        Op::Unsupported(reason) => return Err(Stop::Unsupported(reason.clone())),
        Op::Trap => return Err(control::trap(cx.trace)),
        &Op::ZeroFill { address, bytes } => load_store::zero_fill(cx, at, address, bytes),
        &Op::Fence { order, scope, global_scope, kind } => {
            let scope = if cx.trace.is_in_cohort() { global_scope } else { scope };
            atomic::fence(cx, at, order, scope, kind);
        }
        &Op::ProxyFence(promise) => {
            let mut event = cx.trace.event(at, trace_formats::Op::ProxyFence);
            event.promise = promise;
            cx.trace.record(at.warp, &event);
        }
        &Op::Commit(queue) => {
            cx.warp.queues[queue].commit(at.lanes);
            if queue == Queue::Bulk && cx.trace.is_in_cohort() {
                cx.warp.queues[Queue::BulkWrite].commit(at.lanes);
            }
        }
        &Op::WaitGroups { queue, keep, writes } => {
            queue::wait(cx.warp, cx.trace, at, queue, keep);
            if writes {
                queue::wait(cx.warp, cx.trace, at, Queue::BulkWrite, keep);
            }
        }
        Op::MatrixRows(rows) => matrix::move_rows(cx, at, rows)?,
        Op::MatrixTile(tile) => matrix::move_tile(cx, at, tile)?,
        Op::Wgmma(op) => wgmma::issue(cx, at, op),
        _ => unreachable!("the step is run elsewhere"),
    }
    Ok(())
}

/// Runs a collective step. `parties` are its lanes, by the step that they are at.
pub(super) fn run_together<'k>(
    cluster: &mut Cluster<'k>,
    turn: &mut Turn,
    parties: &[At<'k>],
) -> Executed {
    collective::check_alignment(&mut cluster.trace, parties);
    let at = parties[0];
    collective::check_whole_warp(cluster.plan, &cluster.warps[at.warp], &mut cluster.trace, at);
    if at.step.is_matrix {
        cluster.trace.note_matrix_instruction(at);
    }
    Ok(match &at.step.op {
        Op::Warp { kind, .. } => {
            warp_exchange::exchange(&mut cluster.warps[at.warp], &mut cluster.trace, parties, kind);
            Next::Continue
        }
        Op::Barrier(op) => barrier::named(cluster, parties, op)?,
        Op::ClusterArrive { order, .. } => barrier::cluster_arrive(cluster, at, *order),
        Op::ClusterWait { .. } => barrier::cluster_wait(cluster, at),
        Op::Commit(Queue::Wgmma) => wgmma::commit(cluster, at),
        &Op::WaitGroups { queue: Queue::Wgmma, keep, .. } => wgmma::wait(cluster, at, keep),
        Op::SetRegisters { .. } => resources::request(cluster, turn.memory, at)?,
        Op::Tensor(op) if matches!(**op, TensorOp::Allocate { .. } | TensorOp::Free { .. }) => {
            resources::request(cluster, turn.memory, at)?
        }
        _ => run_alone(cluster, turn, at)?,
    })
}
