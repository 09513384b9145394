//! Modules: those that a compiler's code registers, and those that a program loads itself.

use std::fs;
use std::ops::Range;

use trace_device::Taint;

use super::{Call, Handler, succeed};
use crate::code::{self, Image};
use crate::device::{MemoryKind, Registered};
use crate::host::MOST_BYTES;
use crate::library::Api;
use crate::status::{Answer, Status, require};

pub(super) fn is_registration(stem: &str) -> bool {
    stem.starts_with("Register") || stem == "UnregisterFatBinary"
}

pub(super) fn handler(stem: &str, api: Api) -> Option<Handler> {
    Some(match stem {
        "RegisterFatBinary" => |call| {
            let address = call.word()?;
            call.returned = call.fresh_handle();
            call.device.lock().modules.register(call.returned, address, call.api == Api::Hip);
            Ok(())
        },
        "RegisterManagedVar" if api == Api::Hip => register_managed_pointer,
        "RegisterFunction" | "RegisterVar" | "RegisterManagedVar" => register,
        "RegisterFatBinaryEnd"
        | "RegisterHostVar"
        | "RegisterUnifiedTable"
        | "RegisterTexture"
        | "RegisterSurface" => succeed,
        "UnregisterFatBinary" | "ModuleUnload" | "LibraryUnload" => {
            |call| call.word().and_then(|module| call.device.lock().modules.remove(module))
        }
        "InitModule" => |call| {
            call.returned = place_managed(call).is_ok().into();
            Ok(())
        },
        "GetSymbolAddress" | "GetSymbolSize" => |call| {
            let [result, symbol] = call.words()?;
            let Range { start, end } = variable(call, symbol)?;
            call.host.put(result, if call.stem == "GetSymbolSize" { end - start } else { start })
        },
        "ModuleLoadData" | "ModuleLoadDataEx" | "ModuleLoadFatBinary" | "LibraryLoadData" => {
            |call| {
                let [result, address] = call.words()?;
                load(call, result, code::read_image(call.host, address)?)
            }
        }
        "ModuleLoad" | "LibraryLoadFromFile" => |call| {
            let [result, path] = call.words()?;
            load(call, result, read_file(call, path)?)
        },
        "ModuleGetFunction" | "LibraryGetKernel" => get_function,
        "ModuleGetGlobal" | "LibraryGetGlobal" => get_global,
        // A library is its module, and a kernel its function.
        "LibraryGetModule" | "KernelGetFunction" | "GetKernel" | "GetFuncBySymbol" => |call| {
            let [result, handle] = call.words()?;
            call.host.put(result, handle)
        },
        "ModuleGetLoadingMode" => |call| call.give(2u32),
        "LinkCreate" if api == Api::Driver => |call| {
            let [_, _, _, result] = call.words()?;
            let linker = call.fresh_handle();
            call.device.lock().modules.linkers.insert(linker, Image::default());
            call.host.put(result, linker)
        },
        "LinkAddData" | "LinkAddFile" if api == Api::Driver => add_to_link,
        "LinkComplete" if api == Api::Driver => complete_link,
        "LinkDestroy" if api == Api::Driver => |call| {
            let linker = call.word()?;
            call.device
                .lock()
                .modules
                .linkers
                .remove(&linker)
                .map(drop)
                .ok_or(Status::INVALID_HANDLE)
        },
        _ => return None,
    })
}

fn register(call: &mut Call) -> Answer {
    let [module, on_host, _, name] = call.words()?;
    let name = Registered { module, symbol: call.host.string(name)? };
    let modules = &mut call.device.lock().modules;
    match call.stem {
        "RegisterFunction" => _ = modules.functions.insert(on_host, name),
        "RegisterVar" => _ = modules.variables.insert(on_host, name),
        _ => modules.managed.push((on_host, name)),
    }
    Ok(())
}

/// In HIP, both sides reach a managed variable through a pointer, which the host needs at once.
fn register_managed_pointer(call: &mut Call) -> Answer {
    let [module, pointer, initial, name, bytes] = call.words()?;
    let name = Registered { module, symbol: call.host.string(name)? };
    let start = super::memory::new_buffer(call, MemoryKind::Managed, bytes)?;
    call.host.write(start, &call.host.array(initial, bytes)?)?;
    call.device.lock().modules.managed_pointers.push((start, name));
    call.host.put(pointer, start)
}

/// Shares the managed variables of every module with the host, and tells it where they are.
pub(super) fn place_managed(call: &mut Call) -> Answer {
    let state = &mut call.device.lock();
    for (start, name) in std::mem::take(&mut state.modules.managed_pointers) {
        let pointer = call.device.variable(state, &name)?.start;
        state.allocations.memory.write(pointer, &start.to_le_bytes(), Taint::KNOWN);
        state.allocations.memory.settle(|_| {});
    }
    for (pointer, name) in std::mem::take(&mut state.modules.managed) {
        let addresses = call.device.variable(state, &name)?;
        let Range { start, end } = addresses;
        let mut initial = vec![0; (end - start) as usize];
        state.allocations.memory.read(start, &mut initial);
        call.thread.connection.map(start, (end - start).max(1)).ok_or(Status::OUT_OF_MEMORY)?;
        call.host.write(start, &initial)?;
        state.allocations.share(addresses);
        state.modules.variables.insert(start, name);
        call.host.put(pointer, start)?;
    }
    Ok(())
}

/// The addresses of the variable that the host's `symbol` stands for.
pub(super) fn variable(call: &Call, symbol: u64) -> Answer<Range<u64>> {
    let state = &mut call.device.lock();
    let name = state.modules.variables.get(&symbol).ok_or(Status::INVALID_SYMBOL)?.clone();
    call.device.variable(state, &name)
}

/// A relative path counts from the program's working directory.
fn read_file(call: &Call, path: u64) -> Answer<Image> {
    let folder = std::path::PathBuf::from(format!("/proc/{}/cwd", call.host.process));
    let path = folder.join(call.host.string(path)?);
    let is_plain = fs::metadata(&path).is_ok_and(|it| it.is_file() && it.len() <= MOST_BYTES);
    require(is_plain, Status::FILE_NOT_FOUND)?;
    Ok(Image { parts: vec![fs::read(path).map_err(|_| Status::FILE_NOT_FOUND)?] })
}

fn load(call: &Call, result: u64, image: Image) -> Answer {
    let module = call.fresh_handle();
    call.device.lock().modules.add(module, image, call.api == Api::Hip);
    call.host.put(result, module)
}

fn get_function(call: &mut Call) -> Answer {
    let [result, module, name] = call.words()?;
    let name = Registered { module, symbol: call.host.string(name)? };
    let state = &mut call.device.lock();
    call.device.module(state, module)?.module.kernel(&name.symbol).ok_or(Status::NOT_FOUND)?;
    let function = state.handles.fresh();
    state.modules.functions.insert(function, name);
    call.host.put(result, function)
}

fn get_global(call: &mut Call) -> Answer {
    let [address, bytes, module, name] = call.words()?;
    let name = Registered { module, symbol: call.host.string(name)? };
    let found = call.device.variable(&mut call.device.lock(), &name);
    let Range { start, end } = found.map_err(Status::in_driver)?;
    call.host.put_if_wanted(address, start).and(call.host.put_if_wanted(bytes, end - start))
}

fn add_to_link(call: &mut Call) -> Answer {
    // The types of input that hold code in the open: a cubin, PTX and a fatbin.
    const READABLE: Range<u32> = 0..3;
    let [linker, ty, input, bytes] = call.words()?;
    if !READABLE.contains(&(ty as u32)) {
        return Err(call.unsupported(" of an object, a library or NVVM"));
    }
    let parts = match call.stem {
        "LinkAddFile" => read_file(call, input)?.parts,
        _ => vec![call.host.array(input, bytes)?],
    };
    let linkers = &mut call.device.lock().modules.linkers;
    linkers.get_mut(&linker).ok_or(Status::INVALID_HANDLE)?.parts.extend(parts);
    Ok(())
}

/// What it hands back for a cubin is PTX, which a module can be loaded from just as well.
fn complete_link(call: &mut Call) -> Answer {
    let [linker, result, bytes] = call.words()?;
    let image =
        call.device.lock().modules.linkers.get(&linker).ok_or(Status::INVALID_HANDLE)?.clone();
    let ptx = code::choose_ptx(&image, None, false).map_err(|reason| {
        call.device.lacks(crate::Lack::NoCode(reason));
        Status::NO_CODE
    })?;
    call.host.put(result, call.text(&ptx.text)?)?;
    call.host.put_if_wanted(bytes, ptx.text.len() as u64 + 1)
}
