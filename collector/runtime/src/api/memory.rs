//! Allocating, freeing and asking about memory.

use super::context::PRIMARY_CONTEXT;
use super::{Call, Handler, succeed};
use crate::device::{MemoryKind, Work};
use crate::library::Api;
use crate::status::{Answer, Status, require};
use crate::target::MEMORY_BYTES;

const PITCH_ALIGNMENT: u64 = 512;
/// Every pool is this one, since no allocation is ever reused.
const POOL: u64 = 0x79fe_0000_0000;

pub(super) fn handler(stem: &str, api: Api) -> Option<Handler> {
    Some(match stem {
        "Malloc" | "MemAlloc" | "ExtMallocWithFlags" => |call| allocate(call, MemoryKind::Device),
        "MallocHost" | "HostAlloc" | "HostMalloc" | "MemAllocHost" | "MemHostAlloc" => {
            |call| allocate(call, MemoryKind::Pinned)
        }
        "MallocManaged" | "MemAllocManaged" => |call| allocate(call, MemoryKind::Managed),
        "MallocAsync" | "MemAllocAsync" | "MallocFromPoolAsync" | "MemAllocFromPoolAsync" => {
            allocate_in_order
        }
        "MallocPitch" | "MemAllocPitch" => allocate_rows,
        "Malloc3D" => allocate_slices,
        "Free" | "MemFree" | "FreeHost" | "HostFree" | "MemFreeHost" => free,
        "FreeAsync" | "MemFreeAsync" => free_in_order,
        "HostRegister" | "MemHostRegister" => |call| {
            let [start, bytes] = call.words()?;
            call.device.lock().allocations.register(start, bytes)
        },
        "HostUnregister" | "MemHostUnregister" => unregister,
        "HostGetDevicePointer" | "MemHostGetDevicePointer" => |call| {
            let [result, address] = call.words()?;
            kind_of(call, address)
                .filter(|&it| it != MemoryKind::Device)
                .ok_or(Status::INVALID_VALUE)?;
            call.host.put(result, address)
        },
        "HostGetFlags" | "MemHostGetFlags" => |call| call.give(2u32),
        "MemGetInfo" => |call| {
            let [free, total] = call.words()?;
            let used = call.device.lock().allocations.used_bytes;
            call.host
                .put_if_wanted(free, MEMORY_BYTES - used)
                .and(call.host.put_if_wanted(total, MEMORY_BYTES))
        },
        "MemGetAddressRange" => |call| {
            let [start, bytes, address] = call.words()?;
            let buffer = call.device.lock().allocations.find(address).ok_or(Status::NOT_FOUND)?;
            call.host
                .put_if_wanted(start, buffer.start)
                .and(call.host.put_if_wanted(bytes, buffer.bytes))
        },
        "PointerGetAttributes" if api != Api::Driver => describe_pointer,
        "PointerGetAttributes" | "DrvPointerGetAttributes" => pointer_attributes,
        "PointerGetAttribute" => |call| {
            let [result, attribute, address] = call.words()?;
            kind_of(call, address).ok_or(Status::INVALID_VALUE)?;
            pointer_attribute(call, result, attribute as u32, address)
        },
        "DeviceGetDefaultMemPool"
        | "DeviceGetMemPool"
        | "MemGetDefaultMemPool"
        | "MemGetMemPool" => |call| call.give(POOL),
        "MemPoolCreate" => create_pool,
        "MemPoolGetAttribute" | "DeviceGetGraphMemAttribute" => pool_attribute,
        "MemPoolSetAttribute"
        | "MemPoolSetAccess"
        | "MemPoolTrimTo"
        | "MemPoolDestroy"
        | "DeviceSetMemPool"
        | "DeviceGraphMemTrim"
        | "MemAdvise"
        | "MemPrefetchAsync"
        | "StreamAttachMemAsync"
        | "PointerSetAttribute" => succeed,
        _ => return None,
    })
}

pub(super) fn new_buffer(call: &mut Call, kind: MemoryKind, bytes: u64) -> Answer<u64> {
    if bytes == 0 {
        return Ok(0);
    }
    let state = &mut call.device.lock();
    state.require_no_failure()?;
    let start = state.allocations.allocate(kind, bytes)?;
    if kind != MemoryKind::Device && call.thread.connection.map(start, bytes).is_none() {
        state.allocations.free(start);
        return Err(Status::OUT_OF_MEMORY);
    }
    Ok(start)
}

fn allocate(call: &mut Call, kind: MemoryKind) -> Answer {
    let [result, bytes] = call.words()?;
    call.host.put(result, new_buffer(call, kind, bytes)?)
}

fn allocate_in_order(call: &mut Call) -> Answer {
    let [result, bytes] = call.words()?;
    if call.stem.contains("Pool") {
        call.word()?;
    }
    let stream = call.stream()?;
    let start = new_buffer(call, MemoryKind::Device, bytes)?;
    let state = &mut call.device.lock();
    if state.is_capturing(stream)? {
        state.allocations.give_to_graph(start);
    }
    call.host.put(result, start)
}

/// Returns the address and the pitch.
fn new_rows(call: &mut Call, width: u64, rows: u64) -> Answer<[u64; 2]> {
    let pitch = width.checked_next_multiple_of(PITCH_ALIGNMENT).ok_or(Status::OUT_OF_MEMORY)?;
    Ok([new_buffer(call, MemoryKind::Device, pitch.saturating_mul(rows))?, pitch])
}

fn allocate_rows(call: &mut Call) -> Answer {
    let [result, pitch_result, width, height] = call.words()?;
    let [start, pitch] = new_rows(call, width, height)?;
    call.host.put(result, start).and(call.host.put(pitch_result, pitch))
}

fn allocate_slices(call: &mut Call) -> Answer {
    let [width, height, depth] = call.on_stack()?;
    let [start, pitch] = new_rows(call, width, height.saturating_mul(depth))?;
    call.give([start, pitch, width, height])
}

fn kind_of(call: &Call, address: u64) -> Option<MemoryKind> {
    let allocations = &call.device.lock().allocations;
    let of_variable = || {
        let (variable, _) =
            allocations.memory.locate(address).filter(|(it, offset)| *offset < it.bytes)?;
        Some(if variable.is_on_host() { MemoryKind::Managed } else { MemoryKind::Device })
    };
    allocations.find(address).map(|buffer| buffer.kind).or_else(of_variable)
}

/// It waits for the device, as the vendors' do.
fn free(call: &mut Call) -> Answer {
    let start = call.word()?;
    if start == 0 {
        return call.device.lock().require_no_failure();
    }
    let waited = call.wait_for_device();
    let state = &mut call.device.lock();
    let buffer = state
        .allocations
        .find(start)
        .filter(|it| it.start == start && it.kind != MemoryKind::Registered);
    let buffer = buffer.ok_or(Status::INVALID_VALUE)?;
    state.allocations.free(start);
    if buffer.kind != MemoryKind::Device {
        call.thread.connection.unmap(start, buffer.bytes);
    }
    waited
}

fn free_in_order(call: &mut Call) -> Answer {
    let start = call.word()?;
    let stream = call.stream()?;
    let buffer = call.device.lock().allocations.find(start).filter(|buffer| buffer.start == start);
    require(start == 0 || buffer.is_some(), Status::INVALID_VALUE)?;
    call.submit(stream, if start == 0 { Work::Nothing } else { Work::Free(start) }).map(drop)
}

fn unregister(call: &mut Call) -> Answer {
    let start = call.word()?;
    let waited = call.wait_for_device();
    let allocations = &mut call.device.lock().allocations;
    let is_registered = allocations
        .find(start)
        .is_some_and(|it| it.start == start && it.kind == MemoryKind::Registered);
    require(is_registered, Status::NOT_REGISTERED)?;
    allocations.free(start);
    waited
}

/// Fills a `cudaPointerAttributes` or a `hipPointerAttribute_t`.
fn describe_pointer(call: &mut Call) -> Answer {
    let [result, address] = call.words()?;
    let kind = kind_of(call, address);
    let fields = match kind {
        None => [u64::from(-2i32 as u32) << 32, 0, address],
        Some(MemoryKind::Pinned | MemoryKind::Registered) => [1, address, address],
        Some(MemoryKind::Device) => [2, address, 0],
        Some(MemoryKind::Managed) => [3, address, address],
    };
    if call.api == Api::Hip {
        call.host.put(result.wrapping_add(24), u64::from(kind == Some(MemoryKind::Managed)))?;
    }
    call.host.put(result, fields)
}

fn pointer_attributes(call: &mut Call) -> Answer {
    let count = call.int()?.into();
    let [attributes, results, address] = call.words()?;
    let pairs =
        call.host.array(attributes, count)?.into_iter().zip(call.host.array(results, count)?);
    pairs
        .into_iter()
        .try_for_each(|(attribute, result)| pointer_attribute(call, result, attribute, address))
}

/// By the numbers of `CUpointer_attribute`. All are 0 for memory that the device does not know.
fn pointer_attribute(call: &Call, result: u64, attribute: u32, address: u64) -> Answer {
    let kind = kind_of(call, address);
    let buffer = call.device.lock().allocations.find(address);
    let is_on_host = matches!(kind, Some(MemoryKind::Pinned | MemoryKind::Registered));
    let (value, bytes) = match attribute {
        1 => (PRIMARY_CONTEXT, 8),
        2 => (if is_on_host { 1 } else { 2 }, 4),
        3 => (address, 8),
        4 => (if kind == Some(MemoryKind::Device) { 0 } else { address }, 8),
        7 => (buffer.map_or(0, |it| it.number), 8),
        8 => ((kind == Some(MemoryKind::Managed)).into(), 4),
        6 | 9 => (0, 4),
        11 => (buffer.map_or(address, |it| it.start), 8),
        12 => (buffer.map_or(0, |it| it.bytes), 8),
        13 => (1, 1),
        17 => (0, 8),
        _ => return Err(call.unsupported(&format!(" of attribute {attribute}"))),
    };
    call.host.write(result, &kind.map_or(0, |_| value).to_le_bytes()[..bytes])
}

fn create_pool(call: &mut Call) -> Answer {
    let [result, properties] = call.words()?;
    let [_, handle_types, location]: [u32; 3] = call.host.get(properties)?;
    if handle_types != 0 || location != 1 {
        return Err(call.unsupported(" of a pool that is shared or lies on the host"));
    }
    call.host.put(result, POOL)
}

/// A pool holds nothing back, so its sizes are those of all that is allocated.
fn pool_attribute(call: &mut Call) -> Answer {
    let [_, attribute, result] = call.words()?;
    match attribute as u32 {
        1..=3 if call.stem == "MemPoolGetAttribute" => call.host.put(result, 0u32),
        4 => call.host.put(result, 0u64),
        _ => call.host.put(result, call.device.lock().allocations.used_bytes),
    }
}
