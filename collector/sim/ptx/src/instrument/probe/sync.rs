//! Barriers, mbarriers and commit groups.

use trace_formats::buffer::code::event::{KNOWN, VARIANT};
use trace_formats::buffer::code::{key, kind};
use trace_formats::{Order, Scope, Strength};

use super::copy::receivers;
use super::poll::poll_phase;
use super::{Probed, Prober};
use crate::footprint::Attributes;
use crate::instrument::code::{Term, Width, compute, emit};
use crate::instrument::manifest::{WARPGROUP_FLAGS, WARPGROUP_RING};
use crate::instrument::ring::{Access, Event, Object, SharedAddress};
use crate::program::{
    Mbarrier, MbarrierAction, NamedBarrier, Pc, PhaseWait, Queue, Reg, Signal, Step,
};

const MBARRIER_BYTES: u32 = 8;

fn cluster_barrier() -> Object {
    let family = key::BARRIER | key::OF_GROUP;
    Object { key: family.into(), domain: Term::ZERO, family }
}

pub(super) fn sync_lanes(prober: &mut Prober, members: Reg) -> Probed {
    let event = Event { a: prober.word(members)?, ..Event::new(kind::SYNC_LANES) };
    prober.pass_instruction();
    prober.event(event);
    Ok(())
}

pub(super) fn named_barrier(prober: &mut Prober, barrier: &NamedBarrier) -> Probed {
    let id = prober.word(barrier.id)?;
    let object = Object {
        key: prober.ring.code.either(id, key::BARRIER.into()),
        domain: Term::ZERO,
        family: key::BARRIER,
    };
    let mut event = Event::on(object, if barrier.waits { kind::MEET } else { kind::ARRIVE });
    event.a = barrier.threads.map(|threads| prober.word(threads)).transpose()?.unwrap_or_default();
    event.is_stamped = prober.plan.launch.facts.counted_barriers != 0;
    if barrier.waits {
        prober.wait(event.with(VARIANT, barrier.aligned))
    } else {
        prober.event(event)
    }
    Ok(())
}

pub(super) fn cluster_arrive(prober: &mut Prober, order: Order) {
    prober.event(
        Event { object: cluster_barrier(), ..Event::new(kind::ARRIVE) }
            .ordered(order, Scope::Group),
    );
}

pub(super) fn cluster_wait(prober: &mut Prober, aligned: bool) {
    prober.wait(
        Event { object: cluster_barrier(), ..Event::new(kind::AWAIT) }.with(VARIANT, aligned),
    );
}

pub(super) fn mbarrier(prober: &mut Prober, pc: Pc, step: &Step, op: &Mbarrier) -> Probed {
    let shared_address = prober.shared_address(op.address)?;
    let object = prober.phase_barrier(shared_address);
    let event = |kind| Event::on(object, kind).ordered(op.order, op.scope);
    match op.action {
        MbarrierAction::Init { count } => {
            let event = Event { a: prober.word(count)?, ..event(kind::INIT) };
            if prober.plan.records_accesses {
                let attributes = Attributes::WRITE.with_strength(Strength::Atomic(Scope::Group));
                prober.record(|ring, site| {
                    ring.listed(
                        site,
                        Access::new(attributes, shared_address, MBARRIER_BYTES),
                        Term::ZERO,
                    )
                });
            }
            prober.event(event);
        }
        MbarrierAction::Invalidate => prober.event(event(kind::INVALIDATE)),
        MbarrierAction::Signal(signal) => {
            record_signal(prober, event(kind::SIGNAL), shared_address, &signal)?
        }
        MbarrierAction::Wait(PhaseWait { phase, is_parity, .. }) => {
            let [low, high] = prober.halves(phase)?;
            // A token is opaque, but the assembler takes its top bit as the parity.
            let parity = match is_parity {
                true => compute!(prober.ring.code, Word, "and.b32", low, 1),
                false => compute!(prober.ring.code, Word, "shr.u32", high, 31),
            };
            let mut event = Event { a: parity, ..event(kind::WAIT_PHASE) };
            if let Some(load) =
                prober.plan.provenance.origin(pc).filter(|_| prober.plan.records_accesses)
            {
                event.b = prober.tables.site(load).into();
                event.c = origin_register(prober, load);
                event = event.with(KNOWN, true);
            }
            poll_phase(prober, event, step.outputs[0])?;
        }
    }
    Ok(())
}

fn record_signal(
    prober: &mut Prober,
    event: Event,
    shared_address: SharedAddress,
    signal: &Signal,
) -> Probed {
    let a = prober.word(signal.count)?;
    let mut b = prober.word(signal.bytes)?;
    if signal.completes {
        b = compute!(prober.ring.code, Word, "neg.s32", b);
    }
    let event =
        Event { a, b, sums: true, carries: signal.carries, ..event }.with(VARIANT, signal.leaves);
    let Some(mask) = signal.multicast else {
        prober.event(event);
        return Ok(());
    };
    for (rank, receives) in receivers(prober, mask)? {
        let domain = prober.domain_of(rank.into());
        let object = prober.phase_barrier(SharedAddress { domain, ..shared_address });
        prober.record_if(receives, |ring, site| ring.event(site, Event { object, ..event }));
    }
    Ok(())
}

fn origin_register(prober: &mut Prober, load: usize) -> Term {
    *prober.carried.origins.entry(load).or_insert_with(|| prober.ring.code.fresh(Width::Word))
}

/// Keeps what a load has just read, if some wait is computed from it.
pub(super) fn remember_origin(prober: &mut Prober) -> Probed {
    if let Some(output) = prober.plan.provenance.origin_output(prober.instruction) {
        let value = prober.word(output)?;
        let register = origin_register(prober, prober.instruction);
        emit!(prober.ring.code, "@{} mov.u32 {register}, {value}", prober.runs);
    }
    Ok(())
}

pub(super) fn commit(prober: &mut Prober, queue: Queue) {
    prober.event(Event::on_queue(queue, kind::COMMIT));
    if queue == Queue::Wgmma {
        emit!(prober.ring.code, "@{} add.u32 {1}, {1}, 1", prober.runs, prober.carried.commits);
    }
}

pub(super) fn wait_groups(prober: &mut Prober, queue: Queue, keep: u32) {
    prober.wait(Event { a: keep.into(), ..Event::on_queue(queue, kind::DRAIN_GROUPS) });
    if queue == Queue::Wgmma && shares_groups(prober) {
        let code = &mut prober.ring.code;
        let commits = prober.carried.commits;
        let has_closed = compute!(code, Truth, "setp.gt.and.u32", commits, keep, prober.runs);
        let closed = compute!(code, Word, "sub.u32", commits, keep.saturating_add(1));
        let event =
            Event::on(group_flag(prober, closed), kind::WAIT).ordered(Order::Acquire, Scope::Group);
        prober.record_if(has_closed, |ring, site| ring.event(site, event));
    }
}

/// A `wgmma` group belongs to a whole warpgroup. As in the simulator, a ring of flags says so.
fn shares_groups(prober: &Prober) -> bool {
    prober.plan.records_accesses && prober.plan.launch.facts.shares_wgmma_waits
}

/// Carries a `wgmma`'s reads to the flag of the open group, before any warp can have waited for
/// that.
pub(super) fn share_with_warpgroup(prober: &mut Prober) {
    if shares_groups(prober) {
        let event = Event::on(group_flag(prober, prober.carried.commits), kind::UPDATE);
        prober.event(
            Event { carries: Some(Queue::Wgmma), ..event }.ordered(Order::Relaxed, Scope::Group),
        );
    }
}

fn group_flag(prober: &mut Prober, group: Term) -> Object {
    let code = &mut prober.ring.code;
    let warpgroup =
        compute!(code, Word, "shr.u32", crate::instrument::prologue::linear(code, "tid"), 7);
    let first = compute!(
        code,
        Word,
        "mad.lo.u32",
        warpgroup,
        WARPGROUP_RING,
        Term::Number(key::FLAG + WARPGROUP_FLAGS)
    );
    let key = compute!(
        code,
        Word,
        "add.u32",
        first,
        compute!(code, Word, "and.b32", group, WARPGROUP_RING - 1)
    );
    Object { key, domain: Term::ZERO, family: key::FLAG }
}
