//! Waits that are loops: tries of an mbarrier, and atomic or volatile reads of a word.
//!
//! A thread remembers the poll that made its last entry, and failing there again makes no other, so
//! a hang does not overwrite the ring. A loop that polls two things in turn does.

use trace_formats::Order;
use trace_formats::buffer::code::{key, kind};

use super::access::LaneAccess;
use super::operands::may_be_shared;
use super::{Probed, Prober};
use crate::instrument::code::{Term, compute, emit};
use crate::instrument::ring::{Event, Object, Ring};
use crate::program::{Atomic, MemoryOp, Reg, Space, Step};

/// The condition of a wait for any other value.
const NOT: u32 = 4;

fn list_lanes(ring: &mut Ring, site: u32, access: LaneAccess) {
    if let Some((access, touches)) = access {
        ring.when(touches, |ring| ring.listed(site, access, Term::ZERO));
    }
}

/// What a thread remembers this poll as. It adds 1 once it has recorded that it spins.
fn poll_tag(prober: &Prober) -> u32 {
    2 * (prober.site + 1)
}

/// Whether the thread's last entry came from this poll of this object.
fn repeats_last_poll(prober: &mut Prober, object: Object) -> Term {
    let tag = poll_tag(prober);
    let carried = &prober.carried;
    let code = &mut prober.ring.code;
    let is_here = compute!(
        code,
        Truth,
        "setp.eq.u32",
        compute!(code, Word, "and.b32", carried.poll, !1u32),
        tag
    );
    compute!(code, Truth, "setp.eq.and.u32", carried.polled, object.key, is_here)
}

fn runs_unless(prober: &mut Prober, condition: Term) -> Term {
    let opposite = compute!(prober.ring.code, Truth, "not.pred", condition);
    prober.ring.code.both(prober.runs, opposite)
}

/// Makes entries if `condition` holds, and remembers that this poll made them.
fn record_poll(
    prober: &mut Prober,
    condition: Term,
    object: Object,
    body: impl FnOnce(&mut Ring, u32),
) {
    let tag = poll_tag(prober);
    let poll = prober.carried.poll;
    let polled = prober.carried.polled;
    prober.record_if(condition, |ring, site| {
        emit!(ring.code, "mov.u32 {poll}, {tag}");
        emit!(ring.code, "mov.u32 {polled}, {}", object.key);
        body(ring, site);
    });
}

pub(super) fn poll_phase(prober: &mut Prober, event: Event, result: Reg) -> Probed {
    let is_retry = repeats_last_poll(prober, event.object);
    let is_first = runs_unless(prober, is_retry);
    record_poll(prober, is_first, event.object, |ring, site| ring.event(site, event.entering()));
    prober.pass_instruction();
    let has_passed =
        compute!(prober.ring.code, Truth, "setp.ne.and.u32", prober.word(result)?, 0, prober.runs);
    prober.record_if(has_passed, |ring, site| ring.event(site, event.returning()));
    Ok(())
}

/// Whether the access may pass on order, or be what a thread spins on.
pub(super) fn is_flag(prober: &Prober, step: &Step, memory: &MemoryOp) -> bool {
    // A relaxed load that steers nothing neither waits nor passes on order.
    let reads_for_nothing =
        !step.outputs.is_empty() && step.data.is_empty() && !is_wait(prober, step, memory);
    let is_polled = |step: &Step| step.reach.meets(prober.plan.launch.facts.polled);
    memory.is_strong() && !reads_for_nothing && copies(prober, step).any(is_polled)
}

fn is_wait(prober: &Prober, step: &Step, memory: &MemoryOp) -> bool {
    memory.order.acquires() || copies(prober, step).any(Step::is_memory_poll)
}

/// The step, in every call of its function.
fn copies<'k>(prober: &Prober<'_, 'k>, step: &Step) -> impl Iterator<Item = &'k Step> {
    prober.plan.provenance.steps_at(step.instruction).iter().map(|&pc| &prober.program.steps[pc])
}

/// Words of global memory whose addresses agree in their low 27 bits count as one flag.
fn flag(prober: &mut Prober, memory: &MemoryOp) -> Probed<Object> {
    let address = memory.address;
    let family = key::FLAG;
    let low = compute!(
        prober.ring.code,
        Word,
        "and.b32",
        prober.low_address(address)?,
        key::OF_GROUP - 1
    );
    let global = prober.ring.code.either(low, (family | key::OF_GROUP).into());
    if !may_be_shared(address) {
        return Ok(Object { key: global, domain: Term::ZERO, family });
    }
    let (shared_address, is_shared) = prober.locate(address)?;
    let code = &mut prober.ring.code;
    let mut object = Object {
        key: code.either(shared_address.offset, family.into()),
        domain: shared_address.domain,
        family,
    };
    if let Some(is_shared) = is_shared.filter(|_| address.space == Space::Generic) {
        object.key = compute!(code, Word, "selp.b32", object.key, global, is_shared);
        object.domain = compute!(code, Word, "selp.b32", object.domain, 0, is_shared);
    }
    Ok(object)
}

/// Stamps order a flag's events only nearly, so its values are left out: they might contradict
/// that order.
fn flag_write(prober: &mut Prober, memory: &MemoryOp, kind: u8) -> Probed<Event> {
    let order = if memory.order.releases() { Order::Release } else { Order::Relaxed };
    Ok(Event::on(flag(prober, memory)?, kind).ordered(order, memory.scope))
}

pub(super) fn store_flag(prober: &mut Prober, store: &MemoryOp) -> Probed {
    // As an update it keeps what earlier stores published, which a reader with a late stamp
    // still needs.
    let event = flag_write(prober, store, kind::UPDATE)?;
    prober.event(event);
    Ok(())
}

pub(super) fn load_flag(
    prober: &mut Prober,
    step: &Step,
    load: &MemoryOp,
    access: LaneAccess,
) -> Probed {
    let object = flag(prober, load)?;
    let is_retry = repeats_last_poll(prober, object);
    read_flag(prober, step, load, object, is_retry, access)
}

pub(super) fn update_flag(
    prober: &mut Prober,
    step: &Step,
    memory: &MemoryOp,
    atomic: &Atomic,
    access: LaneAccess,
) -> Probed {
    let event = flag_write(prober, memory, kind::UPDATE)?;
    let is_retry = repeats_last_poll(prober, event.object);
    let is_first = runs_unless(prober, is_retry);
    prober.record_if(is_first, |ring, site| {
        list_lanes(ring, site, access);
        ring.event(site, event);
    });
    let is_read =
        atomic.reads && step.outputs.first() != Some(&Reg::SINK) && is_wait(prober, step, memory);
    if is_read { read_flag(prober, step, memory, event.object, is_retry, None) } else { Ok(()) }
}

/// Records a read of a new value as a wait that returned, and the second read of it as one that
/// is entered.
fn read_flag(
    prober: &mut Prober,
    step: &Step,
    memory: &MemoryOp,
    object: Object,
    is_retry: Term,
    access: LaneAccess,
) -> Probed {
    prober.pass_instruction();
    let value = prober.word(step.outputs[0])?;
    let tag = poll_tag(prober);
    let poll = prober.carried.poll;
    let seen = prober.carried.seen;
    let order = if memory.order.acquires() { Order::Acquire } else { Order::Relaxed };
    let event = Event::on(object, kind::WAIT).ordered(order, memory.scope);
    let is_same = compute!(prober.ring.code, Truth, "setp.eq.and.u32", value, seen, is_retry);
    let is_new = runs_unless(prober, is_same);
    let is_futile = prober.ring.code.both(prober.runs, is_same);
    let starts_spinning =
        compute!(prober.ring.code, Truth, "setp.eq.and.u32", poll, tag, is_futile);
    record_poll(prober, is_new, object, |ring, site| {
        emit!(ring.code, "mov.u32 {seen}, {value}");
        ring.event(site, event);
        list_lanes(ring, site, access);
    });
    prober.record_if(starts_spinning, |ring, site| {
        emit!(ring.code, "mov.u32 {poll}, {}", tag + 1);
        ring.event(site, Event { a: value, b: NOT.into(), ..event }.entering());
    });
    Ok(())
}
