//! Every way to launch a kernel.

use std::sync::Arc;

use trace_device::{Bytes, LaunchConfig, Taint};

use super::function::{self, Attributes};
use super::{Call, Handler};
use crate::Lack;
use crate::device::{KernelLaunch, Work};
use crate::library::Api;
use crate::status::{Answer, Status, require};
use crate::target::MULTIPROCESSORS;

// The numbers of launch attributes, which are the same in all three.
const COOPERATIVE: u32 = 2;
const CLUSTER_SIZE: u32 = 4;
const PROGRAMMATIC_SERIALISATION: u32 = 6;
const PROGRAMMATIC_EVENT: u32 = 7;
const COMPLETION_EVENT: u32 = 12;
const MOST_ATTRIBUTES: u32 = 64;

/// All that a launch says, but for its kernel and its arguments.
#[derive(Clone, Debug, Default)]
pub(super) struct Configuration {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u64,
    /// As the program gave it.
    stream: u64,
    cluster: Option<[u32; 3]>,
    is_cooperative: bool,
    starts_early: bool,
    /// To record after it.
    events: Vec<u64>,
}

/// Where the arguments are: an array of pointers, or a list of options that names one buffer.
#[derive(Clone, Copy)]
pub(super) struct Arguments {
    pub pointers: u64,
    pub extra: u64,
}

pub(super) fn handler(stem: &str, api: Api) -> Option<Handler> {
    Some(match stem {
        "PushCallConfiguration" => |call| {
            let configuration = Configuration::new(call.dim3()?, call.dim3()?, call.word()?);
            let configuration = Configuration { stream: call.word()?, ..configuration };
            call.thread.configurations.push(configuration);
            Ok(())
        },
        "PopCallConfiguration" => |call| {
            let popped = call.thread.configurations.pop().ok_or(Status::MISSING_CONFIGURATION)?;
            call.give(popped.grid)?;
            call.give(popped.block)?;
            call.give(popped.shared_bytes)?;
            call.give(popped.stream)
        },
        "LaunchKernel" | "LaunchCooperativeKernel" if api == Api::Driver => launch_with_sizes,
        "ModuleLaunchKernel" | "ModuleLaunchCooperativeKernel" | "ExtModuleLaunchKernel" => {
            launch_with_sizes
        }
        "LaunchKernel" | "LaunchCooperativeKernel" | "ExtLaunchKernel" => launch_with_dim3,
        "LaunchKernelExC" | "LaunchKernelEx" | "DrvLaunchKernelEx" => |call| {
            let configuration = Configuration::next_structure(call)?;
            let [function, pointers, extra] = call.words()?;
            let extra = if call.stem == "LaunchKernelExC" { 0 } else { extra };
            launch(call, function, configuration, Arguments { pointers, extra })
        },
        _ => return None,
    })
}

impl Configuration {
    pub fn new(grid: [u32; 3], block: [u32; 3], shared_bytes: u64) -> Self {
        Self { grid, block, shared_bytes, ..Self::default() }
    }

    /// From the `cudaLaunchConfig_t` or `CUlaunchConfig` that the next argument points to.
    pub fn next_structure(call: &mut Call) -> Answer<Self> {
        let address = call.word()?;
        let [grid, block] = call.host.get(address)?;
        let [shared_bytes, stream, attributes, count]: [u64; 4] = call.host.get(address + 24)?;
        let mut configuration =
            Self { stream, ..Self::new(grid, block, (shared_bytes as u32).into()) };
        require(count as u32 <= MOST_ATTRIBUTES, Status::INVALID_VALUE)?;
        for attribute in call.host.array::<[u32; 18]>(attributes, (count as u32).into())? {
            let [id, _, x, y, z, ..] = attribute;
            match id {
                COOPERATIVE => configuration.is_cooperative = x != 0,
                CLUSTER_SIZE => configuration.cluster = Some([x, y, z]).filter(|&it| it != [0; 3]),
                PROGRAMMATIC_SERIALISATION => configuration.starts_early = x != 0,
                PROGRAMMATIC_EVENT | COMPLETION_EVENT => {
                    call.device.unchecked(
                        "what may overlap a launch through an event among its attributes",
                    );
                    configuration.events.push(u64::from(y) << 32 | u64::from(x));
                }
                // The rest only tune the hardware.
                _ => {}
            }
        }
        Ok(configuration)
    }

    pub fn cluster_of(&self, attributes: &Attributes) -> [u32; 3] {
        self.cluster.unwrap_or(function::CLUSTER_SIZES.map(|number| attributes.get(number).max(1)))
    }

    /// Why the device would not take it, if so.
    fn objection(&self, attributes: &Attributes) -> Option<(Status, String)> {
        let Self { grid, block, shared_bytes, .. } = *self;
        let target = &attributes.target;
        let threads = block.into_iter().fold(1, u32::saturating_mul);
        let most_threads = attributes.get(function::MOST_THREADS_IN_BLOCK);
        let most_bytes = attributes.get(function::MOST_DYNAMIC_SHARED_BYTES);
        let cluster = self.cluster_of(attributes);
        let is_too_long =
            grid[0] > i32::MAX as u32 || grid[1].max(grid[2]) > u16::MAX.into() || block[2] > 64;
        let reason = if [grid, block, cluster].as_flattened().contains(&0) {
            "a size of its grid or block is 0".into()
        } else if threads > most_threads {
            format!("its block has {threads} threads, and may have {most_threads}")
        } else if is_too_long && !target.is_amd() {
            "its grid or block is too long along one axis".into()
        } else if (0..3).any(|axis| grid[axis] % cluster[axis] != 0) {
            "its grid is no multiple of its cluster".into()
        } else if shared_bytes > most_bytes.into() {
            let reason = format!(
                "it asks for {shared_bytes} bytes of dynamic shared memory, and may have \
                 {most_bytes} on {target}; raise the kernel's attribute for that, or name another \
                 device with `--arch`"
            );
            return Some((Status::INVALID_VALUE, reason));
        } else {
            return None;
        };
        Some((Status::INVALID_CONFIGURATION, reason))
    }
}

fn launch_with_dim3(call: &mut Call) -> Answer {
    let (function, grid, block) = (call.word()?, call.dim3()?, call.dim3()?);
    let [pointers, shared_bytes, stream] = call.words()?;
    // HIP's cooperative launch takes this size as 32 bits.
    let shared_bytes =
        if call.api == Api::Hip { (shared_bytes as u32).into() } else { shared_bytes };
    let mut configuration =
        Configuration { stream, ..Configuration::new(grid, block, shared_bytes) };
    if call.stem == "ExtLaunchKernel" {
        configuration.events = call.words::<2>()?.into();
    }
    launch(call, function, configuration, Arguments { pointers, extra: 0 })
}

fn launch_with_sizes(call: &mut Call) -> Answer {
    let function = call.word()?;
    let [mut grid, block] =
        [call.words::<3>()?, call.words()?].map(|sizes| sizes.map(|it| it as u32));
    let (shared_bytes, [stream, pointers]) = (call.int()?, call.words()?);
    let extra = if call.stem.contains("Cooperative") { 0 } else { call.word()? };
    let mut events = Vec::new();
    // This one counts its grid in threads.
    if call.stem == "ExtModuleLaunchKernel" {
        if (0..3).any(|axis| !grid[axis].is_multiple_of(block[axis])) {
            return Err(call.unsupported(" with a partial workgroup"));
        }
        grid = [0, 1, 2].map(|axis| grid[axis] / block[axis].max(1));
        events = call.words::<2>()?.into();
    }
    let configuration =
        Configuration { stream, events, ..Configuration::new(grid, block, shared_bytes.into()) };
    launch(call, function, configuration, Arguments { pointers, extra })
}

fn launch(
    call: &mut Call,
    function: u64,
    mut configuration: Configuration,
    arguments: Arguments,
) -> Answer {
    configuration.is_cooperative |= call.stem.contains("Cooperative");
    let stream = call.stream_of(configuration.stream);
    let work = work_of(call, function, &configuration, arguments)?;
    call.submit(stream, work)?;
    let mut events = configuration.events.into_iter().filter(|&event| event != 0);
    events.try_for_each(|event| call.device.lock().streams.record(event, stream))
}

/// Checks a launch, and copies its arguments.
pub(super) fn work_of(
    call: &mut Call,
    function: u64,
    configuration: &Configuration,
    arguments: Arguments,
) -> Answer<Work> {
    super::module::place_managed(call)?;
    let attributes = Attributes::of(call, function)?;
    let refuse = |status, reason| {
        call.device.lacks(Lack::Refused(attributes.function.code.name.clone(), reason));
        status
    };
    if let Some((status, reason)) = configuration.objection(&attributes) {
        return Err(refuse(status, reason));
    }
    let mut config = LaunchConfig::new(configuration.grid, configuration.block);
    config.cluster = configuration.cluster_of(&attributes);
    config.shared_bytes = configuration.shared_bytes as u32;
    config.is_cooperative = configuration.is_cooperative;
    config.starts_early = configuration.starts_early;
    config.multiprocessors = Some(MULTIPROCESSORS);
    config.parameters = parameter_bytes(call, attributes.function.kernel.parameters(), arguments)
        .map_err(|status| refuse(status, "its arguments cannot be read".into()))?;
    Ok(Work::Launch(Arc::new(KernelLaunch { function: attributes.function, config })))
}

fn parameter_bytes(
    call: &Call,
    ranges: &[std::ops::Range<u32>],
    arguments: Arguments,
) -> Answer<Bytes> {
    let host = call.host;
    let size = ranges.iter().map(|range| range.end).max().unwrap_or(0);
    let mut bytes = Bytes::zeroed(size as usize);
    if arguments.pointers == 0 && size > 0 {
        // The list holds pairs. The buffer is under 1 and its size under 2, in either order.
        let [first, first_value, _, second_value]: [u64; 4] = host.get(arguments.extra)?;
        let (buffer, given) =
            if first == 1 { (first_value, second_value) } else { (second_value, first_value) };
        bytes.write(
            0,
            &host.array(buffer, host.get::<u64>(given)?.min(size.into()))?,
            Taint::KNOWN,
        );
        return Ok(bytes);
    }
    for (range, pointer) in ranges.iter().zip(host.array(arguments.pointers, ranges.len() as u64)?)
    {
        bytes.write(range.start.into(), &host.array(pointer, range.len() as u64)?, Taint::KNOWN);
    }
    Ok(bytes)
}
