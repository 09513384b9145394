//! Barriers, mbarriers and commit groups.

use trace_formats::buffer::code::event::{KNOWN, VARIANT};
use trace_formats::buffer::code::{key, kind};
use trace_formats::{Order, Scope, Strength};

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

impl Prober<'_, '_> {
    pub(super) fn sync_lanes(&mut self, members: Reg) -> Probed {
        let event = Event { a: self.word(members)?, ..Event::new(kind::SYNC_LANES) };
        self.pass_instruction();
        self.event(event);
        Ok(())
    }

    pub(super) fn named_barrier(&mut self, barrier: &NamedBarrier) -> Probed {
        let id = self.word(barrier.id)?;
        let object = Object {
            key: self.ring.code.either(id, key::BARRIER.into()),
            domain: Term::ZERO,
            family: key::BARRIER,
        };
        let mut event = Event::on(object, if barrier.waits { kind::MEET } else { kind::ARRIVE });
        event.a =
            barrier.threads.map(|threads| self.word(threads)).transpose()?.unwrap_or_default();
        event.is_stamped = self.plan.launch.facts.counted_barriers != 0;
        if barrier.waits {
            self.wait(event.with(VARIANT, barrier.aligned))
        } else {
            self.event(event)
        }
        Ok(())
    }

    pub(super) fn cluster_arrive(&mut self, order: Order) {
        self.event(
            Event { object: cluster_barrier(), ..Event::new(kind::ARRIVE) }
                .ordered(order, Scope::Group),
        );
    }

    pub(super) fn cluster_wait(&mut self, aligned: bool) {
        self.wait(
            Event { object: cluster_barrier(), ..Event::new(kind::AWAIT) }.with(VARIANT, aligned),
        );
    }

    pub(super) fn mbarrier(&mut self, pc: Pc, step: &Step, op: &Mbarrier) -> Probed {
        let shared_address = self.shared_address(op.address)?;
        let object = self.phase_barrier(shared_address);
        let event = |kind| Event::on(object, kind).ordered(op.order, op.scope);
        match op.action {
            MbarrierAction::Init { count } => {
                let event = Event { a: self.word(count)?, ..event(kind::INIT) };
                if self.plan.records_accesses {
                    let attributes = Attributes {
                        strength: Strength::Atomic(Scope::Group),
                        ..Attributes::WRITE
                    };
                    self.record(|ring, site| {
                        ring.listed(
                            site,
                            Access::new(attributes, shared_address, MBARRIER_BYTES),
                            Term::ZERO,
                        )
                    });
                }
                self.event(event);
            }
            MbarrierAction::Invalidate => self.event(event(kind::INVALIDATE)),
            MbarrierAction::Signal(signal) => {
                self.signal(event(kind::SIGNAL), shared_address, &signal)?
            }
            MbarrierAction::Wait(PhaseWait { phase, is_parity, .. }) => {
                let [low, high] = self.halves(phase)?;
                // A token is opaque, but the assembler takes its top bit as the parity.
                let parity = match is_parity {
                    true => compute!(self.ring.code, Word, "and.b32", low, 1),
                    false => compute!(self.ring.code, Word, "shr.u32", high, 31),
                };
                let mut event = Event { a: parity, ..event(kind::WAIT_PHASE) };
                if let Some(load) =
                    self.plan.provenance.origin(pc).filter(|_| self.plan.records_accesses)
                {
                    event.b = self.tables.site(load).into();
                    event.c = self.origin_register(load);
                    event = event.with(KNOWN, true);
                }
                self.poll_phase(event, step.outputs[0])?;
            }
        }
        Ok(())
    }

    fn signal(&mut self, event: Event, shared_address: SharedAddress, signal: &Signal) -> Probed {
        let a = self.word(signal.count)?;
        let mut b = self.word(signal.bytes)?;
        if signal.completes {
            b = compute!(self.ring.code, Word, "neg.s32", b);
        }
        let event = Event { a, b, sums: true, carries: signal.carries, ..event }
            .with(VARIANT, signal.leaves);
        let Some(mask) = signal.multicast else {
            self.event(event);
            return Ok(());
        };
        for (rank, receives) in self.receivers(mask)? {
            let domain = self.domain_of(rank.into());
            let object = self.phase_barrier(SharedAddress { domain, ..shared_address });
            self.record_if(receives, |ring, site| ring.event(site, Event { object, ..event }));
        }
        Ok(())
    }

    fn origin_register(&mut self, load: usize) -> Term {
        *self.carried.origins.entry(load).or_insert_with(|| self.ring.code.fresh(Width::Word))
    }

    /// Keeps what a load has just read, if some wait is computed from it.
    pub(super) fn remember_origin(&mut self) -> Probed {
        if let Some(output) = self.plan.provenance.origin_output(self.instruction) {
            let value = self.word(output)?;
            let register = self.origin_register(self.instruction);
            emit!(self.ring.code, "@{} mov.u32 {register}, {value}", self.runs);
        }
        Ok(())
    }

    pub(super) fn commit(&mut self, queue: Queue) {
        self.event(Event::on_queue(queue, kind::COMMIT));
        if queue == Queue::Wgmma {
            emit!(self.ring.code, "@{} add.u32 {1}, {1}, 1", self.runs, self.carried.commits);
        }
    }

    pub(super) fn wait_groups(&mut self, queue: Queue, keep: u32) {
        self.wait(Event { a: keep.into(), ..Event::on_queue(queue, kind::DRAIN_GROUPS) });
        if queue == Queue::Wgmma && self.shares_groups() {
            let code = &mut self.ring.code;
            let commits = self.carried.commits;
            let has_closed = compute!(code, Truth, "setp.gt.and.u32", commits, keep, self.runs);
            let closed = compute!(code, Word, "sub.u32", commits, keep.saturating_add(1));
            let event = Event::on(self.group_flag(closed), kind::WAIT)
                .ordered(Order::Acquire, Scope::Group);
            self.record_if(has_closed, |ring, site| ring.event(site, event));
        }
    }

    /// A `wgmma` group belongs to a whole warpgroup. As in the simulator, a ring of flags says so.
    fn shares_groups(&self) -> bool {
        self.plan.records_accesses && self.plan.launch.facts.has_mbarriers
    }

    /// Carries a `wgmma`'s reads to the flag of the open group, before any warp can have waited for
    /// that.
    pub(super) fn share_with_warpgroup(&mut self) {
        if self.shares_groups() {
            let event = Event::on(self.group_flag(self.carried.commits), kind::UPDATE);
            self.event(
                Event { carries: Some(Queue::Wgmma), ..event }
                    .ordered(Order::Relaxed, Scope::Group),
            );
        }
    }

    fn group_flag(&mut self, group: Term) -> Object {
        let code = &mut self.ring.code;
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
}
