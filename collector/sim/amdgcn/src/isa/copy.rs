//! Copies between global memory and LDS that pass through no register.

use trace_device::{Taint, ones};

use super::memory::MemoryOp;
use super::next::Stop;
use super::places::{load_vector, store_lane};
use super::transfer::Transfer;
use super::unknown_stores::forget_targets;
use crate::arch::addresses::{MemoryWord, lds_address};
use crate::arch::registers::M0;
use crate::state::tracer::{AccessMode, LdsAccess};
use crate::state::value::{PerLane, Scalar64};
use crate::state::workgroup::Context;

/// Where the lanes of a copy lie in LDS.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LdsSide {
    /// One after another, from `m0` on. Each takes a word at least.
    Consecutive,
    /// Each at its own address in this register, as in the asynchronous copies of gfx1250.
    Lanes(u16),
}

/// `origin` is that of the data in global memory, if none of it is known.
pub fn execute(
    op: &MemoryOp,
    side: LdsSide,
    context: &mut Context,
    exec: Scalar64,
    origin: Option<Taint>,
) -> Result<(), Stop> {
    let (Transfer::Load { width, .. } | Transfer::Store { width, .. }) = op.transfer else {
        return Ok(());
    };
    let registers = &context.wave.registers;
    let offset = op.addressing.offset as u32;
    let (addresses, bytes, taint): (PerLane, _, _) = match side {
        LdsSide::Consecutive => {
            let m0 = registers.scalar(M0);
            let stride = if width.bytes > 4 { 16 } else { 4 };
            let start = (m0.bits & 0x3_ffff).wrapping_add(offset);
            (
                std::array::from_fn(|lane| start.wrapping_add(stride * lane as u32)),
                width.bytes.max(4),
                m0.taint,
            )
        }
        LdsSide::Lanes(register) => {
            let taint = registers.unknown(register).within(exec.possible()).taint;
            (
                registers.bits(register).map(|address| address.wrapping_add(offset)),
                width.bytes,
                taint,
            )
        }
    };
    if exec.unknown != 0 || !taint.is_known() {
        return Err(Stop::Unknown("the LDS address", exec.taint.join(taint)));
    }
    let access = LdsAccess {
        mode: if op.writes() { AccessMode::Read } else { AccessMode::Write },
        is_guess: false,
        counter: op.counter,
        lanes: exec.bits,
        addresses: &addresses,
        offsets: &[0],
        bytes: bytes as u32,
        used: &[],
        data: None,
    };
    let in_lds = |lane: usize, word: u16| MemoryWord {
        address: lds_address(addresses[lane].wrapping_add(4 * u32::from(word))),
        bytes: bytes.min(4),
    };
    let lds = &mut context.group.lds;
    if let Some(origin) = origin.filter(|_| !op.writes() && lds.has_no_bits(&access.range())) {
        lds.origin = lds.origin.join(origin);
    } else if op.writes() {
        let places = op.addressing.places(&context.wave.registers, exec.bits);
        forget_targets(context, &op.addressing, &places);
        for (lane, word) in ones(places.known_lanes())
            .flat_map(|lane| (0..width.words()).map(move |word| (lane, word)))
        {
            let from = in_lds(lane, word);
            let to = MemoryWord {
                address: places.addresses[lane].wrapping_add(4 * u64::from(word)),
                ..from
            };
            store_lane(context, exec, lane, to, context.read(lane, from.address, from.bytes));
        }
    } else {
        let places = op.addressing.places(&context.wave.registers, exec.bits);
        for word in 0..width.words() {
            let loaded = load_vector(context, &places, width, word);
            ones(exec.bits).for_each(|lane| {
                store_lane(context, exec, lane, in_lds(lane, word), loaded.lane_value(lane))
            });
        }
    }
    context.record(&access);
    Ok(())
}
