//! Stores whose address is unknown, or that may or may not have run.
//!
//! Whatever such a store could have written becomes unknown, so nothing stale is read.

use trace_device::{Taint, ones};

use super::addressing::{Addressing, Family, OFF};
use super::places::Places;
use crate::arch::addresses::{CODE_WINDOW, SCRATCH_BUFFER, WINDOW_BYTES};
use crate::arch::registers::{Input, RegisterSet};
use crate::state::workgroup::Context;

/// An address in the window that a lane with an unknown address aims at, if that is global memory.
/// A known pointer plus an unknown index has a stand-in near the start of its window.
pub fn global_target(
    context: &Context,
    addressing: &Addressing,
    places: &Places,
    lane: usize,
) -> Option<u64> {
    let near = places.addresses[lane].wrapping_add(WINDOW_BYTES / 2);
    let is_near_a_buffer = places.unknown.taint.has_bits() && near < SCRATCH_BUFFER;
    let window = is_near_a_buffer.then_some(near / WINDOW_BYTES * WINDOW_BYTES);
    addressing.known_base(&context.wave.registers).or(window)
}

/// Accounts for the lanes of a store or an atomic whose address is unknown.
pub fn forget_targets(context: &mut Context, addressing: &Addressing, places: &Places) {
    let is_private = addressing.is_private(&context.wave.registers);
    let has_base = addressing.known_base(&context.wave.registers).is_some();
    let mut forgotten = None;
    for lane in ones(places.unknown.lanes()) {
        let target = global_target(context, addressing, places, lane);
        if is_private || addressing.family == Family::Flat && target.is_none() {
            context.wave.scratch.forget(lane, places.unknown.taint);
        }
        if is_private || forgotten.replace(target) == Some(target) {
            continue;
        }
        // A binary's variables lie among its code.
        if target.is_some_and(|it| CODE_WINDOW.contains(&it)) && !has_base {
            let writable_data = &context.group.facts.writable_data;
            context.forget_global(|global| writable_data.iter().for_each(|&it| global.forget(it)));
            continue;
        }
        // A stand-in cannot tell apart the allocations that share a window.
        let target = target.filter(|address| has_base || context.global.locate(*address).is_some());
        context.forget_global(|global| match target {
            Some(address) => global.forget(address),
            None => global.forget_buffers(),
        });
    }
}

/// Code that may or may not have run, at the point where it ends.
#[derive(Clone, Copy)]
pub struct MaybeRun<'r> {
    /// The taint of the condition that decides it.
    pub taint: Taint,
    pub lanes: u64,
    /// The registers that it may write. They do not say where its stores went.
    pub writes: &'r RegisterSet,
}

impl MaybeRun<'_> {
    fn leaves_alone(&self, input: Input) -> bool {
        input.slots().all(|slot| !self.writes.contains(slot))
    }
}

/// Accounts for a store in such code, of `bytes` bytes in each lane, to private memory. It does
/// nothing for a store to any other.
pub fn taint_spill(context: &mut Context, addressing: &Addressing, bytes: usize, code: MaybeRun) {
    if !addressing.is_private(&context.wave.registers) {
        return;
    }
    let places = addressing.places(&context.wave.registers, code.lanes);
    let is_fixed_slot = addressing.vector == OFF && !places.unknown.any();
    if is_fixed_slot {
        taint_bytes(context, &places, bytes, code.taint);
    } else {
        ones(code.lanes).for_each(|lane| context.wave.scratch.forget(lane, code.taint));
    }
}

/// Likewise for a store or an atomic to any other memory. It taints the very bytes if the address
/// is known, or else the allocation if that is known, or else all that can be written.
pub fn taint_store(context: &mut Context, addressing: &Addressing, bytes: usize, code: MaybeRun) {
    let registers = &context.wave.registers;
    let has_same_base = addressing.base_operand().is_none_or(|base| code.leaves_alone(base));
    if addressing.family == Family::Scratch || has_same_base && addressing.is_private(registers) {
        return;
    }
    if has_same_base && code.leaves_alone(addressing.vector) && code.leaves_alone(addressing.scalar)
    {
        let places = addressing.places(registers, code.lanes);
        taint_bytes(context, &places, bytes, code.taint);
        forget_targets(context, addressing, &places);
    } else if let Some(base) = addressing.known_base(registers).filter(|_| has_same_base) {
        context.forget_global(|global| global.forget_known(base));
    } else {
        taint_all_global(context);
        if addressing.family == Family::Flat {
            ones(code.lanes).for_each(|lane| context.wave.scratch.forget(lane, code.taint));
        }
    }
}

/// Accounts for a store that may have been made to any part of global memory.
pub fn taint_all_global(context: &mut Context) {
    let writable_data = &context.group.facts.writable_data;
    context.forget_global(|global| {
        global.forget_known_buffers();
        writable_data.iter().for_each(|&address| global.forget_known(address));
    });
}

/// Makes `bytes` bytes at each known address unknown, and keeps their bits as the stand-in.
fn taint_bytes(context: &mut Context, places: &Places, bytes: usize, taint: Taint) {
    let word_bytes = bytes.min(4);
    for lane in ones(places.known_lanes()) {
        let words = (0..bytes as u64).step_by(4).map(|at| places.addresses[lane].wrapping_add(at));
        for address in words.filter(|&address| address < places.end) {
            let (bits, taints) = context.read(lane, address, word_bytes);
            if taints.iter().any(|old| old.is_known()) {
                context.write(lane, address, word_bytes, (bits, taints.map(|old| old.join(taint))));
            }
        }
    }
}
