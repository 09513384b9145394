//! The one device, its contexts, versions and errors. Every context is the same one.

use super::{Call, Handler, properties, succeed};
use crate::device::MemoryKind;
use crate::library::{Api, Library};
use crate::status::{Answer, Status, require};
use crate::target::MEMORY_BYTES;

pub(super) const PRIMARY_CONTEXT: u64 = 0x79ff_0000_0000;
const UUID: [u8; 16] = *b"trace-analyze\0\0\0";

pub(super) fn is_about_errors(stem: &str) -> bool {
    matches!(stem, "GetErrorName" | "GetErrorString" | "GetLastError" | "PeekAtLastError")
}

pub(super) fn handler(stem: &str, api: Api) -> Option<Handler> {
    Some(match stem {
        "GetLastError" | "PeekAtLastError" | "ExtGetLastError" => last_error,
        "GetErrorName" | "GetErrorString" if api != Api::Driver => |call| {
            call.returned = error_text(call)?;
            Ok(())
        },
        "GetErrorName" | "GetErrorString" | "DrvGetErrorName" | "DrvGetErrorString" => |call| {
            let text = error_text(call)?;
            call.give(text)
        },
        "DriverGetVersion" if api != Api::Hip => |call| call.give(Library::DRIVER.version),
        "DriverGetVersion" | "RuntimeGetVersion" => |call| call.give(call.thread.library.version),
        "GetDeviceCount" | "DeviceGetCount" => |call| call.give(1u32),
        "GetDevice" | "CtxGetDevice" | "ChooseDevice" | "DeviceGetByPCIBusId" => {
            |call| call.give(0u32)
        }
        "GetDeviceFlags" | "CtxGetFlags" | "DeviceCanAccessPeer" => |call| call.give(0u32),
        "DeviceGetCacheConfig" | "CtxGetCacheConfig" => |call| call.give(0u32),
        "DeviceGetSharedMemConfig" | "CtxGetSharedMemConfig" => |call| call.give(1u32),
        "SetDevice" | "InitDevice" => require_device,
        "DeviceGet" => |call| call.give(0u32).and_then(|()| require_device(call)),
        "DeviceGetName" => |call| call.give_text(&properties::name(&call.target())),
        "DeviceGetPCIBusId" => |call| call.give_text("0000:00:00.0"),
        "DeviceGetUuid" => |call| call.give(UUID),
        "DeviceTotalMem" => |call| call.give(MEMORY_BYTES),
        "DeviceComputeCapability" => {
            |call| call.target().version().iter().try_for_each(|&it| call.give(it))
        }
        "DeviceGetAttribute" => properties::attribute,
        "GetDeviceProperties" | "GetDevicePropertiesR0000" | "GetDevicePropertiesR0600" => {
            properties::structure
        }
        "DeviceGetStreamPriorityRange" | "CtxGetStreamPriorityRange" => |call| {
            let [least, greatest] = call.words()?;
            call.host.put_if_wanted(least, 0i32).and(call.host.put_if_wanted(greatest, -5i32))
        },
        "DeviceGetLimit" | "CtxGetLimit" => limit,
        "DeviceSynchronize" | "CtxSynchronize" | "ThreadSynchronize" => {
            |call| call.wait_for_device()
        }
        "DeviceReset" | "ThreadExit" | "DevicePrimaryCtxReset" => reset,
        "DevicePrimaryCtxRetain" => |call| call.give(PRIMARY_CONTEXT),
        "DevicePrimaryCtxGetState" => |call| {
            let [_, flags, is_active] = call.words()?;
            call.host.put(flags, 0u32).and(call.host.put(is_active, 1u32))
        },
        "CtxCreate" => |call| {
            let context = call.fresh_handle();
            call.thread.contexts.push(context);
            call.give(context)
        },
        "CtxDestroy" => |call| {
            let context = call.word()?;
            call.thread.contexts.retain(|&own| own != context);
            call.wait_for_device()
        },
        "CtxPushCurrent" | "CtxSetCurrent" => |call| {
            let context = call.word()?;
            call.thread.contexts.pop_if(|_| call.stem == "CtxSetCurrent");
            call.thread.contexts.extend((context != 0).then_some(context));
            Ok(())
        },
        "CtxPopCurrent" => |call| {
            let context = call.thread.contexts.pop().unwrap_or(PRIMARY_CONTEXT);
            call.host.put_if_wanted(call.word()?, context)
        },
        "CtxGetCurrent" => |call| call.give(current_context(call)),
        "CtxGetApiVersion" => |call| call.word().and_then(|_| call.give(3020u32)),
        "CtxGetId" => |call| call.word().and_then(|context| call.give(context)),
        "Init"
        | "SetDeviceFlags"
        | "SetValidDevices"
        | "CtxSetFlags"
        | "DeviceSetLimit"
        | "CtxSetLimit"
        | "DeviceSetCacheConfig"
        | "CtxSetCacheConfig"
        | "DeviceSetSharedMemConfig"
        | "CtxSetSharedMemConfig"
        | "CtxResetPersistingL2Cache"
        | "DevicePrimaryCtxRelease"
        | "DevicePrimaryCtxSetFlags"
        | "ProfilerStart"
        | "ProfilerStop" => succeed,
        _ => return None,
    })
}

/// The runtime makes the primary context current at its first call, which a driver's thread does
/// not hear of.
pub(super) fn current_context(call: &Call) -> u64 {
    call.thread.contexts.last().copied().unwrap_or(PRIMARY_CONTEXT)
}

/// Takes the next argument, which must be the device's number.
pub(super) fn require_device(call: &mut Call) -> Answer {
    require(call.int()? == 0, Status::INVALID_DEVICE)
}

fn last_error(call: &mut Call) -> Answer {
    let last = if call.stem == "PeekAtLastError" {
        call.thread.last_error
    } else {
        call.thread.last_error.take()
    };
    call.returned = last.or(call.device.lock().failure).map_or(0, |status| status.0.into());
    Ok(())
}

fn error_text(call: &mut Call) -> Answer<u64> {
    let number = call.int()?;
    let (name, description) = Status(number).words();
    let name = if number == 0 { "Success".into() } else { format!("Error{name}") };
    let text = match call.api {
        _ if call.stem.ends_with("String") => {
            (if number == 0 { "no error" } else { description }).into()
        }
        Api::Runtime => format!("cuda{name}"),
        Api::Hip => format!("hip{name}"),
        Api::Driver => name.chars().fold("CUDA".to_owned(), |text, letter| {
            format!(
                "{text}{}{}",
                if letter.is_uppercase() { "_" } else { "" },
                letter.to_ascii_uppercase()
            )
        }),
    };
    call.text(&text)
}

fn limit(call: &mut Call) -> Answer {
    let result = call.word()?;
    // The stack, the buffer of `printf` and the heap.
    let defaults = [1u64 << 10, 8 << 20, 8 << 20];
    call.host.put(result, defaults.get(call.int()? as usize).copied().unwrap_or(0))
}

/// Frees the device's memory, and clears the error of a launch. Variables keep their values.
fn reset(call: &mut Call) -> Answer {
    _ = call.wait_for_device();
    let state = &mut call.device.lock();
    let buffers = state.allocations.all().into_iter().filter(|it| it.kind == MemoryKind::Device);
    buffers.for_each(|buffer| state.allocations.free(buffer.start));
    state.failure = None;
    Ok(())
}
