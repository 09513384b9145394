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

fn record_lanes(ring: &mut Ring, site: u32, access: LaneAccess) {
    if let Some((access, touches)) = access {
        ring.when(touches, |ring| ring.listed(site, access, Term::ZERO));
    }
}

impl Prober<'_, '_> {
    /// What a thread remembers this poll as. It adds 1 once it has recorded that it spins.
    fn tag(&self) -> u32 {
        2 * (self.site + 1)
    }

    /// Whether the thread's last entry came from this poll of this object.
    fn is_retry(&mut self, object: Object) -> Term {
        let tag = self.tag();
        let carried = &self.carried;
        let code = &mut self.ring.code;
        let is_here = compute!(
            code,
            Truth,
            "setp.eq.u32",
            compute!(code, Word, "and.b32", carried.poll, !1u32),
            tag
        );
        compute!(code, Truth, "setp.eq.and.u32", carried.polled, object.key, is_here)
    }

    fn runs_unless(&mut self, condition: Term) -> Term {
        let opposite = compute!(self.ring.code, Truth, "not.pred", condition);
        self.ring.code.both(self.runs, opposite)
    }

    /// Makes entries if `condition` holds, and remembers that this poll made them.
    fn record_poll(&mut self, condition: Term, object: Object, body: impl FnOnce(&mut Ring, u32)) {
        let tag = self.tag();
        let poll = self.carried.poll;
        let polled = self.carried.polled;
        self.record_if(condition, |ring, site| {
            emit!(ring.code, "mov.u32 {poll}, {tag}");
            emit!(ring.code, "mov.u32 {polled}, {}", object.key);
            body(ring, site);
        });
    }

    pub(super) fn poll_phase(&mut self, event: Event, result: Reg) -> Probed {
        let is_retry = self.is_retry(event.object);
        let is_first = self.runs_unless(is_retry);
        self.record_poll(is_first, event.object, |ring, site| ring.event(site, event.entering()));
        self.pass_instruction();
        let has_passed =
            compute!(self.ring.code, Truth, "setp.ne.and.u32", self.word(result)?, 0, self.runs);
        self.record_if(has_passed, |ring, site| ring.event(site, event.returning()));
        Ok(())
    }

    /// Whether the access may pass on order, or be what a thread spins on.
    pub(super) fn is_flag(&self, step: &Step, memory: &MemoryOp) -> bool {
        let reads_for_nothing =
            !step.outputs.is_empty() && step.data.is_empty() && !self.is_wait(step, memory);
        let is_polled = |step: &Step| step.reach.meets(self.plan.launch.facts.polled);
        memory.is_strong() && !reads_for_nothing && self.copies(step).any(is_polled)
    }

    fn is_wait(&self, step: &Step, memory: &MemoryOp) -> bool {
        memory.order.acquires() || self.copies(step).any(Step::is_memory_poll)
    }

    /// The step, in every call of its function.
    fn copies(&self, step: &Step) -> impl Iterator<Item = &Step> {
        self.plan.provenance.steps_at(step.instruction).iter().map(|&pc| &self.program.steps[pc])
    }

    /// Words of global memory whose addresses agree in their low 27 bits count as one flag.
    fn flag(&mut self, memory: &MemoryOp) -> Probed<Object> {
        let address = memory.address;
        let family = key::FLAG;
        let low = compute!(
            self.ring.code,
            Word,
            "and.b32",
            self.low_address(address)?,
            key::OF_GROUP - 1
        );
        let global = self.ring.code.either(low, (family | key::OF_GROUP).into());
        if !may_be_shared(address) {
            return Ok(Object { key: global, domain: Term::ZERO, family });
        }
        let (shared_address, is_shared) = self.locate(address)?;
        let code = &mut self.ring.code;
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
    fn flag_write(&mut self, memory: &MemoryOp, kind: u8) -> Probed<Event> {
        let order = if memory.order.releases() { Order::Release } else { Order::Relaxed };
        Ok(Event::on(self.flag(memory)?, kind).ordered(order, memory.scope))
    }

    pub(super) fn store_flag(&mut self, store: &MemoryOp) -> Probed {
        // As an update it keeps what earlier stores published, which a reader with a late stamp
        // still needs.
        let event = self.flag_write(store, kind::UPDATE)?;
        self.event(event);
        Ok(())
    }

    pub(super) fn load_flag(&mut self, step: &Step, load: &MemoryOp, access: LaneAccess) -> Probed {
        let object = self.flag(load)?;
        let is_retry = self.is_retry(object);
        self.read_flag(step, load, object, is_retry, access)
    }

    pub(super) fn update_flag(
        &mut self,
        step: &Step,
        memory: &MemoryOp,
        atomic: &Atomic,
        access: LaneAccess,
    ) -> Probed {
        let event = self.flag_write(memory, kind::UPDATE)?;
        let is_retry = self.is_retry(event.object);
        let is_first = self.runs_unless(is_retry);
        self.record_if(is_first, |ring, site| {
            record_lanes(ring, site, access);
            ring.event(site, event);
        });
        let is_read =
            atomic.reads && step.outputs.first() != Some(&Reg::SINK) && self.is_wait(step, memory);
        if is_read { self.read_flag(step, memory, event.object, is_retry, None) } else { Ok(()) }
    }

    /// Records a read of a new value as a wait that returned, and the second read of it as one that
    /// is entered.
    fn read_flag(
        &mut self,
        step: &Step,
        memory: &MemoryOp,
        object: Object,
        is_retry: Term,
        access: LaneAccess,
    ) -> Probed {
        self.pass_instruction();
        let value = self.word(step.outputs[0])?;
        let tag = self.tag();
        let poll = self.carried.poll;
        let seen = self.carried.seen;
        let order = if memory.order.acquires() { Order::Acquire } else { Order::Relaxed };
        let event = Event::on(object, kind::WAIT).ordered(order, memory.scope);
        let is_same = compute!(self.ring.code, Truth, "setp.eq.and.u32", value, seen, is_retry);
        let is_new = self.runs_unless(is_same);
        let is_futile = self.ring.code.both(self.runs, is_same);
        let starts_spinning =
            compute!(self.ring.code, Truth, "setp.eq.and.u32", poll, tag, is_futile);
        self.record_poll(is_new, object, |ring, site| {
            emit!(ring.code, "mov.u32 {seen}, {value}");
            ring.event(site, event);
            record_lanes(ring, site, access);
        });
        self.record_if(starts_spinning, |ring, site| {
            emit!(ring.code, "mov.u32 {poll}, {}", tag + 1);
            ring.event(site, Event { a: value, b: NOT.into(), ..event }.entering());
        });
        Ok(())
    }
}
