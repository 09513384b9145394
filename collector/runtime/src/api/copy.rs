//! Copies and fills, and which of them the host waits for.

use super::{Call, Handler};
use crate::device::{Copy, CopyEnd, Extent, Fill, StreamId, Work};
use crate::library::Api;
use crate::status::{Answer, Status, require};

pub(super) fn handler(stem: &str, api: Api) -> Option<Handler> {
    Some(match stem.trim_end_matches("Async") {
        "Memcpy" if api == Api::Driver => directed,
        "MemcpyHtoD" | "MemcpyDtoH" | "MemcpyDtoD" => directed,
        "Memcpy" | "MemcpyWithStream" => |call| linear(call).and_then(|copy| issue(call, copy)),
        "MemcpyToSymbol" | "MemcpyFromSymbol" => {
            |call| of_symbol(call).and_then(|copy| issue(call, copy))
        }
        "MemcpyPeer" => |call| {
            let [to, _, from, _, bytes] = call.words()?;
            issue(call, between(call, [to, from], [true; 2], bytes))
        },
        "Memcpy2D" | "Memcpy2DUnaligned" if api == Api::Driver => driver_rows,
        "MemcpyParam2D" | "DrvMemcpy2DUnaligned" => driver_rows,
        "Memcpy2D" => rows,
        "Memcpy3D" if api != Api::Driver => |call| {
            let parameters = call.word()?;
            issue(call, slices(call, parameters)?)
        },
        "Memset" | "MemsetD8" | "MemsetD16" | "MemsetD32" => |call| {
            let [address, value, count] = call.words()?;
            issue_fill(call, CopyEnd::linear(address, true), value, [count, 1, 1])
        },
        "Memset2D" | "MemsetD2D8" | "MemsetD2D16" | "MemsetD2D32" => |call| {
            let [address, pitch, value, width, height] = call.words()?;
            issue_fill(call, pitched(address, [pitch, 0], true), value, [width, height, 1])
        },
        "Memset3D" => |call| {
            let [address, pitch, _, height] = call.on_stack()?;
            let (value, extent) = (call.word()?, call.on_stack()?);
            issue_fill(
                call,
                pitched(address, [pitch, pitch.saturating_mul(height)], true),
                value,
                extent,
            )
        },
        _ => return None,
    })
}

pub(super) fn pitched(address: u64, pitches: [u64; 2], must_be_on_device: bool) -> CopyEnd {
    CopyEnd { address, pitches, must_be_on_device }
}

/// Whether a `cudaMemcpyKind` puts the destination and the source on the device.
fn sides(kind: u32) -> [bool; 2] {
    [matches!(kind, 1 | 3), matches!(kind, 2 | 3)]
}

fn between(call: &Call, addresses: [u64; 2], on_device: [bool; 2], bytes: u64) -> Copy {
    let [to, from] = [0, 1].map(|end| CopyEnd::linear(addresses[end], on_device[end]));
    Copy { call: call.title(), to, from, extent: Extent::linear(bytes), staged: None }
}

/// From the next arguments: a destination, a source, a size and a kind.
pub(super) fn linear(call: &mut Call) -> Answer<Copy> {
    let [to, from, bytes, kind] = call.words()?;
    Ok(between(call, [to, from], sides(kind as u32), bytes))
}

fn directed(call: &mut Call) -> Answer {
    let [to, from, bytes] = call.words()?;
    let on_device = [call.stem.contains("toD"), call.stem.contains("Dto")];
    issue(call, between(call, [to, from], on_device, bytes))
}

/// From the next arguments: a destination, a source, a size, an offset in the symbol and a kind.
pub(super) fn of_symbol(call: &mut Call) -> Answer<Copy> {
    let mut addresses: [u64; 2] = call.words()?;
    let [bytes, offset, kind] = call.words()?;
    let end = usize::from(call.stem.contains("FromSymbol"));
    addresses[end] = super::module::variable(call, addresses[end])?.start.wrapping_add(offset);
    let mut on_device = sides(kind as u32);
    on_device[end] = true;
    Ok(between(call, addresses, on_device, bytes))
}

fn rows(call: &mut Call) -> Answer {
    let [to, to_pitch, from, from_pitch, width, height, kind] = call.words()?;
    let on_device = sides(kind as u32);
    let to = pitched(to, [to_pitch, 0], on_device[0]);
    let from = pitched(from, [from_pitch, 0], on_device[1]);
    issue(
        call,
        Copy { call: call.title(), to, from, extent: Extent([width, height, 1]), staged: None },
    )
}

/// With a `CUDA_MEMCPY2D`.
fn driver_rows(call: &mut Call) -> Answer {
    let address = call.word()?;
    let [from, to]: [[u64; 7]; 2] = call.host.get(address)?;
    let [width, height] = call.host.get(address + 112)?;
    let end = |[x, y, memory, on_host, on_device, _, pitch]: [u64; 7]| {
        let start = match memory as u32 {
            1 => on_host,
            2 | 4 | 11 => on_device,
            _ => return Err(call.unsupported(" with arrays")),
        };
        let address = start.wrapping_add(x).wrapping_add(y.wrapping_mul(pitch));
        Ok(pitched(address, [pitch, 0], memory as u32 == 2))
    };
    let extent = Extent([width, height, 1]);
    issue(call, Copy { call: call.title(), to: end(to)?, from: end(from)?, extent, staged: None })
}

/// From the `cudaMemcpy3DParms` at `address`.
pub(super) fn slices(call: &Call, address: u64) -> Answer<Copy> {
    let [from, to]: [[u64; 8]; 2] = call.host.get(address)?;
    let extent = Extent(call.host.get(address + 128)?);
    let on_device = sides(call.host.get(address + 152)?);
    let end = |[array, x, y, z, start, pitch, _, height]: [u64; 8], on_device| {
        if array != 0 {
            return Err(call.unsupported(" with arrays"));
        }
        let offset = z.wrapping_mul(height).wrapping_add(y).wrapping_mul(pitch).wrapping_add(x);
        Ok(pitched(start.wrapping_add(offset), [pitch, pitch.saturating_mul(height)], on_device))
    };
    Ok(Copy {
        call: call.title(),
        to: end(to, on_device[0])?,
        from: end(from, on_device[1])?,
        extent,
        staged: None,
    })
}

/// The work of a copy that a graph makes later.
pub(super) fn work_of(copy: Copy) -> Work {
    if copy.extent.is_empty() { Work::Nothing } else { Work::Copy(copy) }
}

/// Follows the runtime manual's "API synchronization behavior". A blocking copy from pageable
/// memory counts as complete when it returns, since working code everywhere relies on that.
fn issue(call: &mut Call, mut copy: Copy) -> Answer {
    let has_stream = call.is_asynchronous() || call.stem == "MemcpyWithStream";
    let stream: StreamId = if has_stream { call.stream()? } else { call.stream_of(0) };
    if copy.extent.is_empty() {
        return Ok(());
    }
    let device = call.device;
    let state = &mut device.lock();
    let target = device.side(state, &copy.call, copy.to, copy.extent, true)?;
    let source = device.side(state, &copy.call, copy.from, copy.extent, false)?;
    let stays_on_device = target.is_on_device() && source.is_on_device();
    let blocks = target.is_pageable() || !call.is_asynchronous() && !stays_on_device;
    if source.is_pageable() && !blocks && !state.is_capturing(stream)? && !state.is_idle(stream)? {
        device.stage(&mut copy)?;
    }
    let clock = device.submit(state, stream, Work::Copy(copy))?;
    if blocks { device.synchronise(state, &clock) } else { Ok(()) }
}

/// The work of filling `width` elements of so many bytes in each row.
pub(super) fn fill(
    call: &Call,
    to: CopyEnd,
    element: &[u8],
    [width, height, depth]: [u64; 3],
) -> Answer<Work> {
    require(to.address.is_multiple_of(element.len() as u64), Status::INVALID_VALUE)?;
    let extent = Extent([width.saturating_mul(element.len() as u64), height, depth]);
    if extent.is_empty() {
        return Ok(Work::Nothing);
    }
    call.device.side(&call.device.lock(), &call.title(), to, extent, true)?;
    Ok(Work::Fill(Fill { call: call.title(), to, extent, element: element.into() }))
}

/// The host waits only for a blocking fill of its own memory.
fn issue_fill(call: &mut Call, to: CopyEnd, value: u64, extent: [u64; 3]) -> Answer {
    let element_bytes = match call.stem.trim_end_matches("Async") {
        stem if stem.ends_with("32") => 4,
        stem if stem.ends_with("16") => 2,
        _ => 1,
    };
    let stream = call.stream_if_asynchronous()?;
    let clock =
        call.submit(stream, fill(call, to, &value.to_le_bytes()[..element_bytes], extent)?)?;
    let is_on_host = call
        .device
        .lock()
        .allocations
        .memory
        .locate(to.address)
        .is_some_and(|it| it.0.is_on_host());
    if is_on_host && !call.is_asynchronous() { call.wait_for(&clock) } else { Ok(()) }
}
