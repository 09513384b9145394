//! Joins the launch file and [`Simulator`] to the device. It is for this workspace's simulators,
//! and no part of the stable API.

use std::io;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use trace_device::run::{RunOptions, RunSummary, Stores};
use trace_device::{DeviceMemory, Kernel, Purpose};
use trace_formats::{Header, Sink};

use crate::launch::BUFFER_SPACING;
use crate::{Contents, Error, Guess, Launch, LaunchFile, Outcome, Run, Schedule, Simulator};
use crate::{TensorMap, Value};

/// The device's form of `run`.
pub fn run_options(run: &Run, stores: Stores) -> RunOptions {
    RunOptions {
        schedule: run.schedule.0,
        step_limit: run.step_limit,
        timings: run.timings,
        stores,
    }
}

/// The stable form of `summary`.
pub fn outcome(summary: RunSummary) -> Outcome {
    let RunSummary { schedule_mattered, step_limit_reached, steps } = summary;
    Outcome { schedule_mattered, step_limit_reached, steps }
}

/// The device's form of `contents`.
pub fn device_contents(contents: &Contents) -> trace_device::Contents {
    match contents {
        Contents::Unknown => trace_device::Contents::unknown(),
        Contents::Known { start, fill } => {
            trace_device::Contents::new(start.clone(), fill.clone().unwrap_or_default())
        }
    }
}

/// A memory that holds the buffers of `launch`, each at its [`Launch::address`].
pub fn memory_of(launch: &Launch) -> DeviceMemory {
    let mut memory = DeviceMemory::default();
    add_buffers(&mut memory, launch);
    memory
}

fn add_buffers(memory: &mut DeviceMemory, launch: &Launch) {
    for (index, argument) in launch.args.iter().enumerate() {
        // A scalar gets an empty buffer, so that buffers and arguments have the same numbers.
        let (bytes, contents) = match &argument.value {
            Value::Pointer(buffer) | Value::TensorMap(TensorMap { buffer, .. }) => {
                (buffer.bytes.min(BUFFER_SPACING), device_contents(&buffer.contents))
            }
            Value::Scalar(_) => (0, trace_device::Contents::unknown()),
        };
        let reserved = launch.address(index)..launch.address(index + 1);
        let address =
            memory.allocate_at(reserved, &argument.name, bytes, contents, Purpose::Buffer);
        debug_assert!(address.is_some());
    }
}

/// A launch as a launch file describes it: every group starts from the same memory, alone.
pub struct FileLaunch {
    described: Launch,
    launch: trace_device::Launch,
    memory: DeviceMemory,
    kernel: Arc<dyn Kernel>,
    encode_map: fn(&TensorMap, u64) -> Vec<u8>,
}

// A run changes nothing in it but caches, whose entries are added whole.
impl UnwindSafe for FileLaunch {}
impl RefUnwindSafe for FileLaunch {}

impl FileLaunch {
    /// `kernel` has been loaded into `memory`, which [`memory_of`] gave. `encode_map` gives the
    /// target's bytes for a tensor map of the buffer at an address.
    pub fn new(
        described: Launch,
        kernel: Arc<dyn Kernel>,
        mut memory: DeviceMemory,
        encode_map: fn(&TensorMap, u64) -> Vec<u8>,
    ) -> Result<Self, Error> {
        let bytes_of = |index: usize| match &described.args[index].value {
            Value::TensorMap(map) => encode_map(map, described.address(index)),
            _ => described.argument_bytes(index),
        };
        let arguments: Vec<_> = (0..described.args.len()).map(bytes_of).collect();
        let config = described.config().with_arguments(&*kernel, &arguments);
        let launch =
            trace_device::Launch::new(kernel.clone(), config, &mut memory).map_err(Error::new)?;
        Ok(Self { described, launch, memory, kernel, encode_map })
    }

    /// The launch file, with everything that it left out filled in.
    pub fn described(&self) -> &Launch {
        &self.described
    }

    /// The grid and the parameter bytes.
    pub fn config(&self) -> &trace_device::LaunchConfig {
        self.launch.config()
    }

    /// Device memory as every group finds it.
    pub fn memory(&self) -> &DeviceMemory {
        &self.memory
    }

    /// Runs a group, and returns device memory as it stands when the group ends or hangs.
    pub fn run_to_memory(
        &self,
        index: u64,
        run: &Run,
        sink: &mut dyn Sink,
    ) -> io::Result<DeviceMemory> {
        let mut memory = self.memory.clone();
        self.launch.run_group(index, &run_options(run, Stores::All), &mut memory, sink)?;
        Ok(memory)
    }
}

impl Simulator for FileLaunch {
    fn header(&self, schedule: &Schedule) -> Header {
        let mut header = self.launch.header(&schedule.0);
        header.kernel = Some(self.described.title());
        header.assumptions.splice(..0, self.described.assumptions.iter().cloned());
        header
    }

    fn group_count(&self) -> u64 {
        self.launch.config().group_count()
    }

    fn run_group(&self, index: u64, run: &Run, sink: &mut dyn Sink) -> io::Result<Outcome> {
        let options = run_options(run, Stores::ReadBack);
        self.launch.run_group(index, &options, &mut self.memory.clone(), sink).map(outcome)
    }

    fn run_group_for_buffer(
        &self,
        index: u64,
        run: &Run,
        sink: &mut dyn Sink,
        dump: &mut Vec<u8>,
    ) -> io::Result<()> {
        self.run_to_memory(index, run, sink)?.add_debug_buffer_to(dump);
        Ok(())
    }

    fn run_group_with_log(
        &self,
        index: u64,
        run: &Run,
        sink: &mut dyn Sink,
        log: &mut dyn io::Write,
    ) -> io::Result<Outcome> {
        let options = run_options(run, Stores::ReadBack);
        let mut memory = self.memory.clone();
        let mut group = self.launch.start(index, &options, &memory, sink);
        group.log_to(log);
        group.resume(&mut memory);
        group.finish(&memory).map(outcome)
    }

    fn guesses(&self) -> &[Guess] {
        &self.described.guesses
    }

    fn relaunched(&self, launch: &LaunchFile) -> Result<Box<dyn Simulator>, Error> {
        let described = launch.resolve(&self.described.signature)?;
        let mut memory = self.memory.without_buffers();
        add_buffers(&mut memory, &described);
        Ok(Box::new(Self::new(described, self.kernel.clone(), memory, self.encode_map)?))
    }
}

/// Implements [`Simulator`] for a type by passing every call on to a field.
#[doc(hidden)]
#[macro_export]
macro_rules! delegate_simulator {
    ($type:ty, $field:ident) => {
        impl $crate::Simulator for $type {
            fn header(&self, schedule: &$crate::Schedule) -> trace_formats::Header {
                self.$field.header(schedule)
            }

            fn group_count(&self) -> u64 {
                self.$field.group_count()
            }

            fn run_group(
                &self,
                index: u64,
                run: &$crate::Run,
                sink: &mut dyn trace_formats::Sink,
            ) -> std::io::Result<$crate::Outcome> {
                self.$field.run_group(index, run, sink)
            }

            fn run_group_for_buffer(
                &self,
                index: u64,
                run: &$crate::Run,
                sink: &mut dyn trace_formats::Sink,
                dump: &mut Vec<u8>,
            ) -> std::io::Result<()> {
                self.$field.run_group_for_buffer(index, run, sink, dump)
            }

            fn run_group_with_log(
                &self,
                index: u64,
                run: &$crate::Run,
                sink: &mut dyn trace_formats::Sink,
                log: &mut dyn std::io::Write,
            ) -> std::io::Result<$crate::Outcome> {
                self.$field.run_group_with_log(index, run, sink, log)
            }

            fn guesses(&self) -> &[$crate::Guess] {
                self.$field.guesses()
            }

            fn relaunched(
                &self,
                launch: &$crate::LaunchFile,
            ) -> Result<Box<dyn $crate::Simulator>, $crate::Error> {
                self.$field.relaunched(launch)
            }
        }
    };
}
