//! Scalar stores and atomics, which gfx9 and gfx10.1 have.

use trace_device::global::{Details, Extent, GlobalAccess, Operation};
use trace_formats::{Order, Route, Scope, Strength};

use super::atomic::Atomic;
use super::global;
use super::operands::{Implicit, Operands};
use super::places::Width;
use super::scalar_memory::Address;
use crate::arch::registers::{Input, RegisterRange};
use crate::state::counters::Counter;
use crate::state::value::Scalar64;
use crate::state::workgroup::Context;

pub struct ScalarWrite {
    data: RegisterRange,
    to: Address,
    atomic: Option<Atomic>,
}

pub fn decode(name: &str, operands: &mut Operands) -> Option<ScalarWrite> {
    let (verb, rest) = name.strip_prefix("buffer_").unwrap_or(name).split_once('_')?;
    let data = operands.scalars(0)?;
    if verb == "store" {
        return Some(ScalarWrite {
            data,
            to: Address::decode(operands, Width::parse(rest)?)?,
            atomic: None,
        });
    }
    let result =
        operands.has_modifier(|name| name == "glc").then(|| operands.scalar_result(0)).flatten();
    let atomic = Atomic::decode(rest, operands.opcode.source, &[data], result)?;
    let width = Width::parse(if atomic.bytes == 8 { "b64" } else { "b32" })?;
    Some(ScalarWrite { data, to: Address::decode(operands, width)?, atomic: Some(atomic) })
}

impl ScalarWrite {
    pub fn note_implicit(&self, implicit: &mut Implicit) {
        implicit.read(Input::Scalars(self.data));
    }

    pub fn execute(&self, context: &mut Context) {
        let place = self.to.place(&context.wave.registers);
        let address = place.word.address;
        let control = context.wave.control_taint();
        let registers = &context.wave.registers;
        let mut old = Scalar64::tainted(0, place.taint);
        let mut writers = 1;
        if !place.taint.is_known() {
            super::unknown_stores::taint_all_global(context);
        } else if let Some(atomic) = &self.atomic {
            let words = atomic.bytes as u16 / 4;
            let operand =
                |first| registers.number(Input::Scalars(RegisterRange::new(first, words)));
            let [a, b] = atomic.data.map(|first| first.map(operand).unwrap_or_default());
            let (bits, taint) = context.global.read_number(address, atomic.bytes);
            old = Scalar64::tainted(bits, taint);
            let new = atomic.apply(bits, a.bits, b.bits);
            writers = u64::from(new != bits || !atomic.exchanges);
            let taint = taint.join(a.taint).join(b.taint).join(control);
            context.forget_global(|global| {
                _ = global.write(address, &new.to_le_bytes()[..place.word.bytes], taint)
            });
        } else {
            let words: Vec<_> = self
                .data
                .iter()
                .map(|it| registers.scalar(it))
                .take(place.word.bytes / 4)
                .collect();
            for (at, word) in (address..).step_by(4).zip(words) {
                context.forget_global(|global| {
                    _ = global.write(at, &word.bits.to_le_bytes(), word.taint.join(control))
                });
            }
        }
        match place.taint.join(control) {
            _ if !context.group.tracer.recorder.global.is_open() || place.word.bytes == 0 => {}
            taint if taint.is_known() => {
                self.report(context, address, place.word.bytes as u32, writers)
            }
            taint => context.group.tracer.note_unplaced(context.wave.here(), taint),
        }
        context.wave.issue_scalar();
        if let Some(result) = self.atomic.as_ref().and_then(|atomic| atomic.result) {
            context.wave.registers.set_scalars(result, old);
            context.wave.own(Counter::Scalar, result.scalar_slots(), None);
            context.group.schedule_mattered = true;
        }
    }

    fn report(&self, context: &mut Context, address: u64, bytes: u32, writers: u64) {
        let operation = self.atomic.as_ref().map_or(Operation::Store, |atomic| Operation::Update {
            writers,
            is_device_wide: true,
            overwrites: atomic.exchanges && atomic.data[1].is_none(),
        });
        let addresses = [address];
        let observes = self.atomic.as_ref().is_some_and(|atomic| atomic.result.is_some());
        let access = GlobalAccess {
            observes,
            ..global::access(context, 1, Extent::Lanes { addresses: &addresses, bytes }, operation)
        };
        let Context { wave, group, global } = context;
        if !group.tracer.recorder.global.note(&access, global) {
            return;
        }
        group.tracer.drain_all(wave);
        let mut details = Details::new(group.tracer.site(wave.here()));
        details.queue = Some(Counter::Scalar.queue());
        details.route = Route::Bypassing;
        details.scope = Scope::Domain;
        details.order = if observes { Order::AcquireRelease } else { Order::Release };
        details.is_strong_on_flags = true;
        if self.atomic.is_some() {
            details.strength = Strength::Atomic(Scope::Device);
        }
        let count = group.tracer.recorder.record_global(&access, &details, global);
        (0..count).for_each(|_| wave.counters[Counter::Scalar].ledger.record());
    }
}
