//! Loads and stores in which everything is known, for all lanes at once.
//!
//! Invariant: each does what `load_store` does lane by lane, or else leaves the step to that.

use trace_device::Numbers;

use super::Context;
use crate::analysis::LaunchPlan;
use crate::arithmetic::types::{Type, low_bits};
use crate::arithmetic::{LANES, Row};
use crate::machine::address::{Addresses, Location, SharedAddress};
use crate::machine::{At, Unknown, latency};
use crate::program::{Address, Demand, MemoryOp, Space};

/// The bytes of all lanes, one after another.
type Packed = [u8; LANES * MemoryOp::MOST_BYTES as usize];

/// Returns whether it has loaded the step's outputs, whose elements have the type `ty`.
/// If not, it may have written some of them.
#[inline(always)]
pub(super) fn load(cx: &mut Context, at: At, from: &Addresses, op: &MemoryOp, ty: Type) -> bool {
    let spare = &mut None;
    let Some((memory, addresses)) = from.in_one_memory(at.lanes, spare) else { return false };
    let bytes = op.element_bytes as usize;
    for (index, &output) in at.step.outputs.iter().enumerate() {
        let offset = (index * bytes) as u64;
        let from = Numbers { lanes: at.lanes.into(), addresses, offset, bytes };
        let values = cx.warp.registers.spare();
        if !cx.memory.read_numbers(memory, from, values) {
            return false;
        }
        let bits = cx.plan.program.register(output).bits;
        if op.signed || bits < ty.bits {
            let widener = ty.widener();
            values.iter_mut().for_each(|value| *value = widener.widen(*value) & low_bits(bits));
        }
        cx.warp.registers.set_from_spare(output, at.lanes, Unknown::NONE);
    }
    true
}

/// Runs a weak load of one unsigned element, of a lone CTA's shared memory or of an input, in a run
/// that keeps no trace. Most loads of a computed launch are that. Returns whether it has.
#[inline(always)]
pub(super) fn load_untraced(cx: &mut Context, at: At, op: &MemoryOp) -> bool {
    let Address { space, base, offset } = op.address;
    let &[output] = &at.step.outputs[..] else { return false };
    let is_plain = cx.trace.is_discarded
        && !op.signed
        && cx.plan.program.register(output).bits >= 8 * op.element_bytes
        && !cx.warp.registers.unknown(base).any();
    if !is_plain {
        return false;
    }
    let (addresses, values) = cx.warp.registers.row_and_spare(base);
    let bytes = op.element_bytes as usize;
    let from = Numbers { lanes: at.lanes.into(), addresses, offset: offset as u64, bytes };
    let (has_loaded, cycles) = match space {
        Space::Shared if cx.warp.map.ctas == 1 && !cx.plan.facts.has_mbarriers => {
            let memory = Location::Shared(SharedAddress { cta: 0, offset: 0 });
            (cx.memory.read_numbers(memory, from, values), latency::SHARED_ACCESS)
        }
        Space::Global if is_wholly_of_input(cx.plan, at) && cx.trace.doubtful_lanes == 0 => {
            let port = &mut cx.trace.recorder.global;
            let instruction = at.step.instruction as u32;
            (port.load_input(instruction, &from, cx.memory.device, values), latency::GLOBAL_READ)
        }
        _ => return false,
    };
    if has_loaded {
        cx.warp.registers.set_from_spare(output, at.lanes, Unknown::NONE);
        cx.warp.clock.advance(cycles);
    }
    has_loaded
}

/// Whether a load is of an input, and every lane may use all of it.
#[inline(always)]
fn is_wholly_of_input(plan: &LaunchPlan, at: At) -> bool {
    at.step.is_global
        && at.step.demand != Demand::NONE
        && at.step.load_use().is_none()
        && plan.facts.is_input(at.step.reach)
}

/// Returns whether it has stored the step's data, which must be known.
#[inline]
pub(super) fn store(cx: &mut Context, at: At, to: &Addresses, op: &MemoryOp) -> bool {
    let mut packed: Packed = [0; _];
    for (index, &input) in at.step.data.iter().enumerate().take(op.elements as usize) {
        let values = cx.warp.registers.row(input);
        match op.element_bytes {
            1 => pack::<1>(values, index, op.elements as usize, &mut packed),
            2 => pack::<2>(values, index, op.elements as usize, &mut packed),
            4 => pack::<4>(values, index, op.elements as usize, &mut packed),
            _ => pack::<8>(values, index, op.elements as usize, &mut packed),
        }
    }
    cx.memory.scatter(to, at.lanes, op.bytes(), &packed)
}

/// Makes `values` element `index` of the `count` that each lane has.
#[inline(always)]
fn pack<const BYTES: usize>(values: &Row, index: usize, count: usize, packed: &mut Packed) {
    let elements = packed.as_chunks_mut::<BYTES>().0;
    for (lane, value) in values.iter().enumerate() {
        elements[lane * count + index].copy_from_slice(&value.to_le_bytes()[..BYTES]);
    }
}
