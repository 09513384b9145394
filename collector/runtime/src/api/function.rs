//! What a program asks about a kernel, and what it sets on one.

use super::{Call, Handler, succeed};
use crate::Target;
use crate::device::Function;
use crate::library::Api;
use crate::status::{Answer, Status, require};
use crate::target::{MOST_THREADS, MULTIPROCESSORS};

// The numbers of `CUfunction_attribute`, which the runtime and HIP share where they can be set.
pub(super) const MOST_THREADS_IN_BLOCK: u32 = 0;
const STATIC_SHARED_BYTES: u32 = 1;
const LOCAL_BYTES: u32 = 3;
const REGISTERS: u32 = 4;
const PTX_VERSION: u32 = 5;
const BINARY_VERSION: u32 = 6;
pub(super) const MOST_DYNAMIC_SHARED_BYTES: u32 = 8;
const CARVEOUT: u32 = 9;
pub(super) const CLUSTER_SIZES: [u32; 3] = [11, 12, 13];

/// PTX does not say how many registers a kernel takes. With so few, they limit nothing.
const ASSUMED_REGISTERS: u32 = 32;
const PORTABLE_CLUSTER_SIZE: u32 = 8;

pub(super) fn handler(stem: &str, _: Api) -> Option<Handler> {
    Some(match stem {
        "FuncGetAttributes" => all_attributes,
        "FuncGetAttribute" | "KernelGetAttribute" => |call| {
            let (result, number) = (call.word()?, call.int()?);
            call.host.put(result, Attributes::next(call)?.get(number))
        },
        "FuncSetAttribute" | "KernelSetAttributeForDevice" => |call| {
            let [function, number, value] = call.words()?;
            set(call, function, number as u32, value as u32)
        },
        "KernelSetAttribute" => |call| {
            let [number, value, function] = call.words()?;
            set(call, function, number as u32, value as u32)
        },
        "FuncSetCacheConfig" | "FuncSetSharedMemConfig" | "KernelSetCacheConfig" | "FuncLoad" => {
            succeed
        }
        "FuncGetName" | "KernelGetName" => |call| {
            let result = call.word()?;
            let name = Attributes::next(call)?.function.name;
            call.host.put(result, call.text(&name.symbol)?)
        },
        "FuncGetModule" | "KernelGetLibrary" => |call| {
            let result = call.word()?;
            call.host.put(result, Attributes::next(call)?.function.name.module)
        },
        "FuncGetParamCount" | "KernelGetParamCount" => |call| {
            let count = Attributes::next(call)?.function.kernel.parameters().len();
            call.give(count as u64)
        },
        "FuncGetParamInfo" | "KernelGetParamInfo" => parameter,
        "OccupancyMaxPotentialBlockSize"
        | "OccupancyMaxPotentialBlockSizeWithFlags"
        | "ModuleOccupancyMaxPotentialBlockSize"
        | "ModuleOccupancyMaxPotentialBlockSizeWithFlags" => best_block,
        "OccupancyAvailableDynamicSMemPerBlock" => available_shared_bytes,
        "OccupancyMaxPotentialClusterSize" => |call| call.give(PORTABLE_CLUSTER_SIZE),
        "OccupancyMaxActiveClusters" => active_clusters,
        _ if stem.contains("OccupancyMaxActiveBlocksPerMultiprocessor") => |call| {
            let (result, attributes) = (call.word()?, Attributes::next(call)?);
            call.host.put(result, attributes.resident_blocks(call.int()?, call.word()?))
        },
        _ => return None,
    })
}

/// A kernel on a device, with all that has been set on it.
pub(super) struct Attributes {
    pub function: Function,
    pub target: Target,
    set: Vec<(u32, u32)>,
}

impl Attributes {
    pub fn of(call: &Call, handle: u64) -> Answer<Self> {
        let target = call.target();
        let state = &mut call.device.lock();
        let function = call.device.function(state, handle)?;
        let set = state.modules.attributes.get(&function.name).cloned().unwrap_or_default();
        Ok(Self { function, target, set })
    }

    /// Of the kernel that is the next argument.
    fn next(call: &mut Call) -> Answer<Self> {
        let handle = call.word()?;
        Self::of(call, handle)
    }

    pub fn get(&self, number: u32) -> u32 {
        if let Some(&(_, value)) = self.set.iter().find(|(own, _)| *own == number) {
            return value;
        }
        let needs = self.function.kernel.needs();
        let [major, minor] = self.target.version();
        let axis = CLUSTER_SIZES.iter().position(|&it| it == number);
        match number {
            MOST_THREADS_IN_BLOCK => needs.most_threads.unwrap_or(MOST_THREADS).min(MOST_THREADS),
            STATIC_SHARED_BYTES => needs.shared_bytes,
            LOCAL_BYTES => needs.local_bytes,
            REGISTERS => ASSUMED_REGISTERS,
            PTX_VERSION => self.function.capability,
            BINARY_VERSION => 10 * major + minor,
            MOST_DYNAMIC_SHARED_BYTES => {
                self.target.limits().usual_block_bytes.saturating_sub(needs.shared_bytes)
            }
            CARVEOUT => u32::MAX,
            _ => axis.zip(needs.cluster).map_or(0, |(axis, sizes)| sizes[axis]),
        }
    }

    /// How many blocks of this size one multiprocessor holds.
    fn resident_blocks(&self, threads: u32, dynamic_bytes: u64) -> u32 {
        let limits = self.target.limits();
        let fixed_bytes = u64::from(self.get(STATIC_SHARED_BYTES) + limits.reserved_bytes);
        let by_memory =
            u64::from(limits.shared_bytes) / dynamic_bytes.saturating_add(fixed_bytes).max(1);
        if threads == 0 || threads > self.get(MOST_THREADS_IN_BLOCK) {
            return 0;
        }
        let by_threads = limits.threads / threads.next_multiple_of(self.target.warp_size());
        limits.blocks.min(by_threads).min(by_memory as u32)
    }
}

fn set(call: &Call, handle: u64, number: u32, value: u32) -> Answer {
    let attributes = Attributes::of(call, handle)?;
    let room = attributes
        .target
        .limits()
        .block_bytes()
        .saturating_sub(attributes.get(STATIC_SHARED_BYTES));
    let fits = number != MOST_DYNAMIC_SHARED_BYTES || value <= room;
    require(number >= MOST_DYNAMIC_SHARED_BYTES && fits, Status::INVALID_VALUE)?;
    let state = &mut call.device.lock();
    let set = state.modules.attributes.entry(attributes.function.name).or_default();
    set.retain(|&(own, _)| own != number);
    set.push((number, value));
    Ok(())
}

/// Fills a `cudaFuncAttributes` or a `hipFuncAttributes`.
fn all_attributes(call: &mut Call) -> Answer {
    let (result, attributes) = (call.word()?, Attributes::next(call)?);
    // The attribute in each 32 bits. One that does not exist is 0, as the top of a size is.
    const NONE: u32 = u32::MAX;
    let numbers: &[u32] = match call.api {
        Api::Hip => &[6, 7, 2, NONE, 3, NONE, 8, 0, 4, 9, 5, NONE, 1, NONE],
        _ => &[1, NONE, 2, NONE, 3, NONE, 0, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 15, 14],
    };
    let words = numbers.iter().flat_map(|&number| attributes.get(number).to_le_bytes());
    call.host.write(result, &Vec::from_iter(words))
}

fn parameter(call: &mut Call) -> Answer {
    let kernel = Attributes::next(call)?.function.kernel;
    let [index, offset, bytes] = call.words()?;
    let range = kernel.parameters().get(index as usize).ok_or(Status::INVALID_VALUE)?;
    call.host
        .put(offset, u64::from(range.start))
        .and(call.host.put_if_wanted(bytes, range.len() as u64))
}

/// The largest block of those that put the most threads on a multiprocessor.
fn best_block(call: &mut Call) -> Answer {
    let [grid_result, block_result] = call.words()?;
    let attributes = Attributes::next(call)?;
    let bytes_of_block = if call.api == Api::Driver { call.word()? } else { 0 };
    let (fixed_bytes, limit) = (call.word()?, call.int()?);
    let most = attributes.get(MOST_THREADS_IN_BLOCK).min(if limit == 0 { u32::MAX } else { limit });
    let mut best = (0, 0, 0);
    for threads in
        (1..=most).rev().filter(|&it| it == most || it % attributes.target.warp_size() == 0)
    {
        let bytes = match bytes_of_block {
            0 => fixed_bytes,
            function => call.thread.connection.call(function, [threads.into(), 0, 0]).unwrap_or(0),
        };
        let blocks = attributes.resident_blocks(threads, bytes);
        best = best.max((blocks * threads, threads, blocks));
    }
    let (_, threads, blocks) = best;
    call.host.put(grid_result, blocks * MULTIPROCESSORS).and(call.host.put(block_result, threads))
}

fn available_shared_bytes(call: &mut Call) -> Answer {
    let (result, attributes) = (call.word()?, Attributes::next(call)?);
    let limits = attributes.target.limits();
    let share = limits.shared_bytes.checked_div(call.int()?).ok_or(Status::INVALID_VALUE)?;
    let bytes = share.saturating_sub(limits.reserved_bytes + attributes.get(STATIC_SHARED_BYTES));
    call.host.put(result, u64::from(bytes.min(attributes.get(MOST_DYNAMIC_SHARED_BYTES))))
}

fn active_clusters(call: &mut Call) -> Answer {
    let (result, attributes) = (call.word()?, Attributes::next(call)?);
    let launch = super::launch::Configuration::next_structure(call)?;
    let volume = |sizes: [u32; 3]| sizes.into_iter().fold(1, u32::saturating_mul);
    let blocks =
        attributes.resident_blocks(volume(launch.block), launch.shared_bytes) * MULTIPROCESSORS;
    call.host.put(result, blocks.div_ceil(volume(launch.cluster_of(&attributes)).max(1)))
}
