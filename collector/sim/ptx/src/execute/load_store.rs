//! `ld`, `st` and `st.bulk`.

use trace_device::{DeviceMemory, StoredValue, Taint, digest, ones};
use trace_formats::Origin;

use super::{Context, Executed, Next, atomic, global, packed, poison};
use crate::arithmetic::LANES;
use crate::arithmetic::types::{Class, Type, low_bits};
use crate::footprint::Attributes;
use crate::layout::address::OFFSET_MASK;
use crate::machine::address::{Addresses, Location};
use crate::machine::flags::Flags;
use crate::machine::registers::Registers;
use crate::machine::warp::Warp;
use crate::machine::{At, latency};
use crate::program::{Address, Demand, MemoryOp, Reach, Reg, Space};

/// The bytes of one lane, with room to take any element as 8 bytes.
type Vector = [u8; MemoryOp::MOST_BYTES as usize + 8];
const EMPTY: Vector = [0; _];

fn element(vector: &Vector, offset: usize) -> u64 {
    vector[offset..].first_chunk().map_or(0, |&bytes| u64::from_le_bytes(bytes))
}

pub(super) fn load(cx: &mut Context, flags: &Flags, at: At, load: &MemoryOp) -> Executed {
    if matches!(load.address.space, Space::Global | Space::Generic) {
        cx.warp.clock.advance(latency::GLOBAL_READ);
    }
    let is_needed = at.step.demand != Demand::NONE;
    let is_recorded = at.step.reach.meets(Reach::SHARED) || load.order.acquires();
    if !is_needed && !is_recorded && !at.step.is_global {
        return Ok(Next::Continue);
    }
    let mut addresses = cx.warp.no_addresses();
    cx.warp.find_addresses(at, load.address, &mut addresses)?;
    let users = at.step.load_use().map(|usage| cx.warp.registers.users(usage));
    let used = users.as_deref().unwrap_or_default();
    if is_needed {
        load_values(cx, at, &addresses, load);
    }
    if at.step.is_memory_poll() || load.order.acquires() {
        return Ok(atomic::strong_load(cx, flags, at, &addresses, load));
    }
    if at.step.is_global {
        global::load(cx, at, &addresses, load, used, false);
    }
    let attributes = Attributes::READ.with_strength(load.strength);
    cx.trace.record_parts(cx.warp, at, &addresses, load.bytes(), attributes, used);
    Ok(Next::Continue)
}

#[inline(always)]
fn load_values(cx: &mut Context, at: At, addresses: &Addresses, load: &MemoryOp) {
    let class = if load.signed { Class::Signed } else { Class::Unsigned };
    let ty = Type { class, ..Type::unsigned(8 * load.element_bytes) };
    let steers = at.step.demand.includes(Demand::STEERS);
    let may_steer_a_wait = steers && addresses.shared != 0 && cx.plan.facts.has_mbarriers;
    if let Some(taint) = taint_of_whole_read(cx.memory.device, at, addresses, at.step.demand) {
        cx.warp.registers.forget(&at.step.outputs, at.lanes, taint);
    } else if !may_steer_a_wait && packed::load(cx, at, addresses, load, ty) {
        return;
    } else {
        load_each_lane(cx, at, addresses, load, ty, may_steer_a_wait);
    }
    if addresses.shared != 0 {
        poison::after_load(cx, at, addresses, load);
    }
}

#[inline(never)]
fn load_each_lane(
    cx: &mut Context,
    at: At,
    addresses: &Addresses,
    load: &MemoryOp,
    ty: Type,
    may_steer_a_wait: bool,
) {
    let mut vectors = [EMPTY; LANES];
    let mut in_any_element = addresses.unknown;
    for lane in ones(at.lanes) {
        let into = &mut vectors[lane][..load.bytes() as usize];
        in_any_element.add(lane, [cx.memory.read(addresses.location(lane), into)]);
    }
    let size = load.element_bytes;
    let steers = at.step.demand.includes(Demand::STEERS);
    let widener = ty.widener();
    for (offset, &output) in (0..).step_by(size as usize).zip(&at.step.outputs) {
        let mut unknown = in_any_element;
        // An element that steers must not be spoilt by an unknown neighbour.
        if steers {
            unknown = addresses.unknown;
            for lane in ones(in_any_element.lanes()) {
                let (_, taint) = cx.memory.read_number(addresses.location(lane).plus(offset), size);
                unknown.add(lane, [taint]);
            }
        }
        let mut known_bits = 0;
        if at.step.keeps_bits && unknown.any() && !addresses.unknown.any() {
            let of_lane = |lane| cx.memory.known_bits(addresses.location(lane).plus(offset), size);
            known_bits = ones(unknown.lanes()).map(of_lane).fold(u64::MAX, |all, it| all & it);
        }
        if known_bits == 0 && unknown.leaves_no_bits(at.lanes) {
            cx.warp.registers.forget(&[output], at.lanes, unknown.taint);
            continue;
        }
        let mask = low_bits(cx.plan.program.register(output).bits);
        let value = |vector| widener.widen(element(vector, offset as usize)) & mask;
        let values = vectors.each_ref().map(value);
        cx.warp.registers.set_in_part(output, at.lanes, &values, unknown, known_bits);
        if may_steer_a_wait {
            let origin = Origin::new(cx.trace.site(at), values[at.first_lane()]);
            cx.warp.registers.set_origin(output, cx.warp.origins.number(origin));
        }
    }
}

/// The taint of all that the lanes would read, if none of it is known and no stand-in is wanted.
/// Such a read is not worth making.
#[inline(always)]
pub(super) fn taint_of_whole_read(
    device: &DeviceMemory,
    at: At,
    addresses: &Addresses,
    demand: Demand,
) -> Option<Taint> {
    if addresses.unknown.leaves_no_bits(at.lanes) {
        return Some(addresses.unknown.taint);
    }
    if addresses.space != Space::Global || demand.includes(Demand::STAND_IN) {
        return None;
    }
    let first = addresses.row[at.first_lane()];
    let taint = device.wholly_unknown(first)?;
    let reserved = device.locate(first)?.0.reserved();
    let in_one_buffer = ones(at.lanes).all(|lane| reserved.contains(&addresses.row[lane]));
    in_one_buffer.then(|| taint.join(addresses.unknown.taint))
}

/// What one lane of a store writes.
#[inline]
fn pack(registers: &Registers, at: At, store: &MemoryOp, lane: usize) -> Vector {
    let mut vector = EMPTY;
    for (offset, &input) in (0..).step_by(store.element_bytes as usize).zip(&at.step.data) {
        vector[offset..][..8].copy_from_slice(&registers.lane(input, lane).to_le_bytes());
    }
    vector
}

pub(super) fn store(cx: &mut Context, flags: &mut Flags, at: At, store: &MemoryOp) -> Executed {
    cx.warp.effects += 1;
    let reach = at.step.reach;
    let is_observed = reach.meets(Reach::SHARED | Reach::LOCAL) || cx.memory.keeps(reach);
    if !is_observed && !at.step.is_global {
        return Ok(Next::Continue);
    }
    let mut addresses = cx.warp.no_addresses();
    cx.warp.find_addresses(at, store.address, &mut addresses)?;
    let bytes = store.bytes();
    let unknown = cx.warp.registers.unknown_in_any(&at.step.data);
    let value_of = |warp: &Warp, lane| match unknown.of_lane(lane) {
        taint if !taint.has_bits() => StoredValue::without_bits(),
        taint if let ([input], 4) = (&at.step.data[..], bytes) => {
            StoredValue::new(&(warp.registers.lane(*input, lane) as u32).to_le_bytes(), taint)
        }
        taint => StoredValue::new(&pack(&warp.registers, at, store, lane)[..bytes as usize], taint),
    };
    if !is_observed {
        global::store(cx, at, &addresses, store, value_of);
        return Ok(Next::Continue);
    }
    let attributes = Attributes::WRITE.with_strength(store.strength);
    cx.trace.record_lane_stores(cx.warp, at, &addresses, bytes, attributes, value_of);
    if reach.meets(cx.plan.facts.polled) {
        let first_word_of = |warp: &Warp, lane| {
            let word = element(&pack(&warp.registers, at, store, lane), 0) & low_bits(8 * bytes);
            unknown.of_lane(lane).is_known().then_some(word)
        };
        atomic::signal_by_store(cx, flags, at, &addresses, store, first_word_of);
    }
    store_values(cx, at, &addresses, store);
    if at.step.is_global {
        global::store(cx, at, &addresses, store, value_of);
    }
    Ok(if store.is_strong() { Next::EndTurn } else { Next::Continue })
}

pub(super) fn store_values(cx: &mut Context, at: At, addresses: &Addresses, store: &MemoryOp) {
    let never_read = if cx.memory.keeps_shared() { 0 } else { addresses.shared };
    let unknown = cx.warp.registers.unknown_in_any(&at.step.data);
    if !unknown.any() && never_read == 0 && packed::store(cx, at, addresses, store) {
        return;
    }
    let registers = &cx.warp.registers;
    let memory = &mut cx.memory;
    let size = store.element_bytes as usize;
    let elements_differ =
        at.step.data.iter().any(|&input| registers.unknown(input).lanes() != unknown.lanes());
    let is_known_in_part = at.step.data.iter().any(|&input| registers.is_known_in_part(input));
    for lane in ones(at.lanes & !addresses.unknown.lanes() & !never_read) {
        let location = addresses.location(lane);
        let taint = unknown.of_lane(lane);
        match location {
            _ if is_known_in_part => {
                for (offset, &input) in (0..).step_by(size).zip(&at.step.data) {
                    let value =
                        (registers.lane(input, lane), registers.unknown(input).of_lane(lane));
                    let unknown_bits = registers.unknown_bits(input, lane);
                    memory.write_in_part(location.plus(offset), size as u32, value, unknown_bits);
                }
            }
            _ if elements_differ => {
                for (offset, &input) in (0..).step_by(size).zip(&at.step.data) {
                    let bytes = registers.lane(input, lane).to_le_bytes();
                    let taint = registers.unknown(input).of_lane(lane);
                    memory.write(location.plus(offset), &bytes[..size], taint);
                }
            }
            Location::Shared(start) if !taint.has_bits() => {
                memory.forget_shared(start, store.bytes(), taint);
            }
            _ => {
                let vector = pack(registers, at, store, lane);
                memory.write(location, &vector[..store.bytes() as usize], taint);
            }
        }
    }
    if addresses.unknown.any() {
        memory.forget(at.warp, at.step.reach, addresses.unknown);
    }
}

/// `st.bulk`.
pub(super) fn zero_fill(cx: &mut Context, at: At, address: Address, bytes: Reg) {
    for at in at.each_lane() {
        let start = cx.warp.shared_address(at, address);
        let bytes = cx.warp.first(at, bytes).min(OFFSET_MASK.into()) as u32;
        if bytes > 0 {
            let store = cx.trace.define_range(at, start, bytes, Attributes::WRITE);
            cx.trace.record_store(cx.warp, at, store, &[digest(&[0], Taint::KNOWN)]);
            cx.memory.write(Location::Shared(start), &vec![0; bytes as usize], Taint::KNOWN);
        }
    }
}
