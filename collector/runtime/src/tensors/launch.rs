//! Computes one launch on its tensors, and hands it to the observer.

use std::fs;
use std::hash::BuildHasher;
use std::path::PathBuf;
use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHashMap};
use trace_device::compute::{Computed, End, Surroundings};
use trace_device::{DeviceMemory, Kernel, Launch, LaunchConfig};
use trace_sim::internal::FileLaunch;

use super::Service;
use super::buffers::Buffers;
use super::protocol::{LaunchRequest, Parameter, Reply};
use crate::device::{Actor, Function, Registered, describe_sizes, strays};
use crate::host::Host;
use crate::{KernelCode, Lack, Launched};

/// So many multiply-adds of a matrix instruction take about as long as another instruction.
const MULTIPLY_ADDS_PER_STEP: f64 = 16.0;
/// A launch whose products seem too long gets this part of the limit.
const GLIMPSES: u64 = 256;

/// A kernel, with a memory that holds the variables of its file.
struct Loaded {
    function: Function,
    memory: DeviceMemory,
}

/// Makes the launches of one process.
pub(super) struct Launcher<'a> {
    service: &'a Service,
    host: Arc<Host>,
    kernels: FxHashMap<PathBuf, Result<Arc<Loaded>, String>>,
}

/// The process waits for each launch, so nothing else writes its memory.
struct Alone(DeviceMemory);

impl Surroundings for Alone {
    fn memory(&mut self) -> &mut DeviceMemory {
        &mut self.0
    }

    fn wait_for_change(&mut self) -> bool {
        false
    }
}

impl<'a> Launcher<'a> {
    pub fn new(service: &'a Service, host: Arc<Host>) -> Self {
        Self { service, host, kernels: FxHashMap::default() }
    }

    /// A launch that cannot be made is a gap, and counts as one that was not computed.
    pub fn launch(&mut self, request: &LaunchRequest) -> Reply {
        let loaded = self
            .kernels
            .entry(request.file.clone())
            .or_insert_with(|| load(request, DeviceMemory::lasting()).map(Arc::new));
        loaded.clone().and_then(|loaded| self.compute(request, &loaded)).unwrap_or_else(|reason| {
            self.service
                .observer
                .lacks(&request.file, Lack::Refused(request.symbol.clone(), reason));
            Reply::default()
        })
    }

    fn compute(&self, request: &LaunchRequest, loaded: &Loaded) -> Result<Reply, String> {
        let Service { observer, terms } = self.service;
        let Loaded { function, memory } = loaded;
        let mut before = memory.clone();
        let buffers = Buffers::place(&request.buffers, &self.host, &mut before)?;
        let config = config(request, &*function.kernel, &request.parameters)?;
        let mut launch = Launch::new(function.kernel.clone(), config.clone(), &mut before)?;
        let number = observer.submitted(&function.code);
        let mut after = Alone(before.clone());
        // A matrix instruction is one step however large it is, so a large product would run for
        // minutes before it met the limit.
        let is_glimpsed = request.multiply_adds > MULTIPLY_ADDS_PER_STEP * terms.step_limit as f64;
        let step_limit = terms.step_limit / if is_glimpsed { GLIMPSES } else { 1 };
        let computed = launch.compute(step_limit, terms.threads, &mut after);
        let Computed { end, steps, started, compared, telling_groups, footprint, console, .. } =
            computed;

        let actor = Actor::Launch(function.clone(), number);
        let (far, overruns) = strays(&actor, &footprint, &after.0);
        far.into_iter().for_each(|fault| observer.fault(&request.file, fault));
        let assertion = console.failed_assertions.first();
        assertion.inspect(|message| {
            observer.lacks(&request.file, Lack::Assertion(format!("in {actor}, {message}")));
        });
        let is_lowered = end == End::TooLong && !request.lowered.is_empty();
        if end == End::TooLong {
            // Its results are lost anyway. On the memory of a kernel file, a check leaves out the
            // products that decide nothing, which are most of the work.
            let Loaded { function, memory } = load(request, DeviceMemory::default())?;
            before = memory;
            Buffers::place(&request.buffers, &self.host, &mut before)?;
            let config = if is_lowered {
                lowered_config(request, &*function.kernel)?
            } else {
                config.clone()
            };
            launch = Launch::new(function.kernel, config, &mut before)?;
        }
        let lowered = request.lowered.iter().filter(|_| is_lowered);
        observer.launched(Launched {
            number,
            code: function.code.clone(),
            description: describe_sizes(&config),
            kernel: trace_collector::Kernel::of_program(FileLaunch::of_program(launch, before)),
            signature: FxBuildHasher.hash_one((shape(request), steps, &telling_groups)),
            end,
            groups: config.group_count(),
            group_steps: steps / started.max(1),
            compared_groups: compared,
            telling_groups,
            depends_on_others: end == End::Hung && request.has_neighbours,
            follows_invented_data: request.follows_invented_data,
            overruns,
            is_glimpsed,
            lowered: lowered.map(|it| it.sentence.clone()).collect(),
        });

        // The check has read the tensors as they were, so only now may they change.
        let is_computed = end == End::Exited;
        let keeps_results = is_computed && !request.is_trial;
        let trap = || assertion.map_or("the kernel trapped", String::as_str).to_owned();
        Ok(Reply {
            number,
            is_computed,
            known: if keeps_results { buffers.write_back(after.0, &footprint) } else { Vec::new() },
            printed: String::from_utf8_lossy(&console.printed).into(),
            error: (end == End::Trapped).then(trap),
        })
    }
}

fn load(request: &LaunchRequest, mut memory: DeviceMemory) -> Result<Loaded, String> {
    let LaunchRequest { file, symbol, config, origin, .. } = request;
    let text = fs::read(file).map_err(|error| format!("{}: {error}", file.display()))?;
    let text = trace_formats::decode(&text);
    let module = match file.extension().is_some_and(|it| it == "amdgcn") {
        true => trace_sim_amdgcn::load_module(&text, file, &mut memory),
        false => trace_sim_ptx::load_module(&text, file, &mut memory),
    };
    let kernel = module.map_err(|error| error.to_string())?.kernel(symbol);
    let code = KernelCode {
        program: file.clone(),
        file: file.clone(),
        text: None,
        symbol: symbol.clone(),
        name: symbol.clone(),
        config: Some(config.clone()),
        origin: origin.clone(),
    };
    let function = Function {
        name: Registered { module: 0, symbol: symbol.clone() },
        kernel: kernel.ok_or("its file has no kernel of that name")?,
        code: code.into(),
        capability: 0,
    };
    Ok(Loaded { function, memory })
}

fn config(
    request: &LaunchRequest,
    kernel: &dyn Kernel,
    parameters: &[Parameter],
) -> Result<LaunchConfig, String> {
    let (given, taken) = (parameters.len(), kernel.parameters().len());
    if given != taken {
        return Err(format!("it was given {given} parameters, and its code takes {taken}"));
    }
    let bytes = parameters.iter().map(bytes_of).collect::<Result<Vec<_>, _>>()?;
    let mut config = LaunchConfig::new(request.grid, [request.threads, 1, 1]);
    config.cluster[0] = request.cluster;
    config.shared_bytes = request.shared_bytes;
    config.is_cooperative = request.is_cooperative;
    config.multiprocessors = Some(request.multiprocessors);
    Ok(config.with_arguments(kernel, &bytes))
}

fn lowered_config(request: &LaunchRequest, kernel: &dyn Kernel) -> Result<LaunchConfig, String> {
    let mut parameters = request.parameters.clone();
    for lowered in &request.lowered {
        let parameter = parameters.get_mut(lowered.index).ok_or("it has no such parameter")?;
        parameter.clone_from(&lowered.parameter);
    }
    // A lowered size no longer describes its tensor.
    Ok(LaunchConfig { checks_bounds: false, ..config(request, kernel, &parameters)? })
}

fn bytes_of(parameter: &Parameter) -> Result<Vec<u8>, String> {
    match parameter {
        Parameter::Bytes(bytes) => Ok(bytes.clone()),
        Parameter::TensorMap(fields) => {
            let fields = fields.iter().map(|(name, ordinal, value)| (&**name, *ordinal, *value));
            let map = trace_sim_ptx::tensor_map_of(&Vec::from_iter(fields));
            map.map(Vec::from).ok_or("a descriptor has a field that is not modelled".into())
        }
    }
}

/// A hash of the grid and the parameters. A pointer counts by its place among the buffers, since
/// each step of a model has fresh tensors.
fn shape(request: &LaunchRequest) -> u64 {
    let relative = |bytes: Vec<u8>| {
        let address = <[u8; 8]>::try_from(&*bytes).map_or(0, u64::from_le_bytes);
        let place = request.buffers.iter().enumerate().find_map(|(index, buffer)| {
            let offset = address.checked_sub(buffer.address).filter(|&it| it < buffer.bytes)?;
            Some((index, offset, buffer.bytes, buffer.unknown.is_some()))
        });
        place.ok_or(bytes)
    };
    let parameters = Vec::from_iter(request.parameters.iter().flat_map(bytes_of).map(relative));
    FxBuildHasher.hash_one((request.grid, parameters))
}
