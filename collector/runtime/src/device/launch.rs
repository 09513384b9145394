//! Computes one launch, hands it to the observer, and makes its results last.

use std::hash::BuildHasher;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use rustc_hash::FxBuildHasher;
use trace_device::compute::{Computed, Effect, End, Footprint};
use trace_device::{DeviceMemory, Launch, LaunchConfig, Taint};
use trace_sim::internal::FileLaunch;

use super::history::{Actor, Operation};
use super::queue::Place;
use super::waiting::Outside;
use super::{Device, Function, Locked, State, fault};
use crate::host::Mirror;
use crate::status::Status;
use crate::wire::Output;
use crate::{Lack, Launched};

/// Decoding and analysis recurse on what a program gives them.
pub(crate) const STACK_BYTES: usize = 16 << 20;
/// The allocations that the description of a launch names.
const DESCRIBED_ALLOCATIONS: usize = 8;

/// A launch with its parameters copied.
pub(crate) struct KernelLaunch {
    pub function: Function,
    pub config: LaunchConfig,
}

impl Device {
    /// It gets a thread of its own, on whose stack it can wait while other work is done.
    pub(super) fn start_launch(
        self: &Arc<Self>,
        state: &mut State,
        launch: Arc<KernelLaunch>,
        place: Place,
    ) {
        let stamp = place.stamp;
        let device = self.clone();
        let run = move || {
            let state = &mut device.lock();
            if catch_unwind(AssertUnwindSafe(|| device.run_launch(state, &launch, place))).is_err()
            {
                device.lacks(Lack::Internal);
                state.failure = Some(Status::LAUNCH_FAILED);
            }
            state.queue.launches_running -= 1;
            state.queue.launches_under_way -= 1;
            state.complete(stamp);
            device.changed.notify_all();
            device.work(state);
        };
        if std::thread::Builder::new().stack_size(STACK_BYTES).spawn(run).is_ok() {
            state.queue.launches_running += 1;
            state.queue.launches_under_way += 1;
        } else {
            self.lacks(Lack::Internal);
            state.failure = Some(Status::OUT_OF_MEMORY);
            state.complete(stamp);
        }
    }

    fn run_launch(&self, state: &mut Locked, request: &KernelLaunch, place: Place) {
        let KernelLaunch { function, config } = request;
        state.allocations.renew_mirrors(Mirror::is_used);
        let memory = &mut state.allocations.memory;
        let own_start = memory.next_address();
        let launch = match Launch::new(function.kernel.clone(), config.clone(), memory) {
            Ok(launch) => launch,
            Err(reason) => {
                state.failure = Some(Status::LAUNCH_FAILED);
                return self.lacks(Lack::Refused(function.code.name.clone(), reason));
            }
        };
        let own_addresses = own_start..memory.next_address();
        let mut before = memory.clone();
        let follows_invented_data = state.allocations.has_invented_data;
        let number = place.launch;
        let mut outside = Outside { device: self, state, launch: number, is_given_up_early: false };
        let mut computed =
            launch.compute(self.settings.step_limit, self.settings.threads, &mut outside);
        let Outside { is_given_up_early, state, .. } = outside;

        let actor = Actor::Launch(function.clone(), number);
        let footprint = std::mem::take(&mut computed.footprint);
        let operation = Operation { actor, place, footprint };
        let memory = &state.allocations.memory;
        let (strays, overruns) = fault::strays(&operation.actor, &operation.footprint, memory);
        strays.into_iter().for_each(|fault| self.observer.fault(&self.program, fault));
        if operation.footprint.iter().flat_map(|(_, it)| it).any(fault::asks_for_service) {
            let name = &function.code.name;
            let what = format!(
                "buffered `printf`, an inlined `malloc` or a launch in the kernel `{name}`"
            );
            self.lacks(Lack::Unsupported(what));
        }
        let may_be_released = is_given_up_early && polls_host(&operation.footprint, memory);
        if computed.has_waited {
            add_writes_of_others(&mut before, memory, &operation.footprint);
        }
        self.conclude(state, &launch, &operation, &mut computed);
        let is_placed = computed.end == End::Exited;
        self.add_to_history(state, operation, Some(&before).filter(|_| is_placed));

        let Computed { end, steps, started, compared, telling_groups, has_waited, .. } = computed;
        let sizes = (config.grid, config.block, config.cluster, config.shared_bytes);
        self.observer.launched(Launched {
            number,
            code: function.code.clone(),
            description: describe(request, &before),
            kernel: trace_collector::Kernel::of_program(FileLaunch::of_program(launch, before)),
            signature: FxBuildHasher.hash_one((sizes, &config.parameters, steps, &telling_groups)),
            end,
            groups: config.group_count(),
            group_steps: steps / started.max(1),
            compared_groups: compared,
            telling_groups,
            depends_on_others: if end == End::Hung { may_be_released } else { has_waited },
            follows_invented_data,
            overruns,
            is_glimpsed: false,
            lowered: Vec::new(),
        });
        state.allocations.settle().into_iter().for_each(|lack| self.lacks(lack));
        state.allocations.memory.remove(own_addresses);
    }

    /// Passes on to the program how a launch has ended.
    fn conclude(
        &self,
        state: &mut State,
        launch: &Launch,
        operation: &Operation,
        computed: &mut Computed,
    ) {
        let console = std::mem::take(&mut computed.console);
        let name = operation.actor.to_string();
        state
            .output
            .extend((!console.printed.is_empty()).then_some((Output::Standard, console.printed)));
        let failure = match computed.end {
            End::Exited => None,
            End::Hung => {
                state.announce(&format!("{name} hangs"));
                Some(Status::TIMED_OUT)
            }
            End::Trapped => {
                let lines = console.failed_assertions.iter().map(|line| format!("{line}\n"));
                state.output.push((Output::Error, String::from_iter(lines).into_bytes()));
                let first = console.failed_assertions.first();
                first.inspect(|message| {
                    self.lacks(Lack::Assertion(format!("in {name}, {message}")))
                });
                Some(first.map_or(Status::LAUNCH_FAILED, |_| Status::ASSERTION))
            }
            End::Abandoned | End::TooLong => {
                let symbol = operation.actor.code().map_or("", |code| &code.symbol);
                let origin = state.allocations.origin_of_uncomputed(symbol, &name);
                launch.forget_writes(&mut state.allocations.memory);
                state.allocations.memory.blame_lost_writes(origin);
                None
            }
        };
        state.failure = state.failure.or(failure);
    }
}

fn polls_host(footprint: &Footprint, memory: &DeviceMemory) -> bool {
    let mut polled = footprint.iter().filter(|(class, _)| class.observes).flat_map(|(_, it)| it);
    polled.any(|touch| memory.locate(touch.bytes.start).is_some_and(|(it, _)| it.is_on_host()))
}

/// A check runs a launch alone, so what others wrote for it meanwhile must be there from the start.
/// That is all that it has read and not written.
fn add_writes_of_others(before: &mut DeviceMemory, after: &DeviceMemory, footprint: &Footprint) {
    let original = before.clone();
    let copy = |to: &mut DeviceMemory, from: &DeviceMemory, effects: &[Effect]| {
        let classes = footprint.iter().filter(|(class, _)| effects.contains(&class.effect));
        for touch in classes.flat_map(|(_, touches)| touches) {
            let mut data = vec![0; (touch.bytes.end - touch.bytes.start) as usize];
            let unknown = from.load(touch.bytes.start, &mut data);
            to.write(touch.bytes.start, &data, Taint::KNOWN);
            for (run, taint) in unknown {
                to.write(touch.bytes.start + run.start as u64, &data[run], taint);
            }
        }
    };
    copy(before, after, &[Effect::Read]);
    copy(before, &original, &[Effect::Write, Effect::Update]);
}

/// Such as `grid 8, block 16x16`.
pub(crate) fn describe_sizes(config: &LaunchConfig) -> String {
    let sizes = |sizes: [u32; 3]| {
        let count = sizes.iter().rposition(|&size| size > 1).map_or(1, |axis| axis + 1);
        Vec::from_iter(sizes[..count].iter().map(u32::to_string)).join("x")
    };
    format!("grid {}, block {}", sizes(config.grid), sizes(config.block))
}

/// Such as `grid 8, block 16x16; parameter 0 points into allocation#2`.
fn describe(KernelLaunch { function, config }: &KernelLaunch, memory: &DeviceMemory) -> String {
    let parameters = function.kernel.parameters().iter().enumerate();
    let pointers = parameters.filter(|(_, bytes)| bytes.len() == 8).filter_map(|(index, bytes)| {
        let (allocation, _) =
            memory.locate(config.parameters.read_number(bytes.start.into(), 8).0)?;
        Some(format!("; parameter {index} points into {}", allocation.name))
    });
    let pointers: String = pointers.take(DESCRIBED_ALLOCATIONS).collect();
    describe_sizes(config) + &pointers
}
