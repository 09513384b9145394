//! Joins the launch file and [`Simulator`] to the device. It is for this workspace's simulators,
//! and no part of the stable API.

use std::io;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use trace_device::global::Tracking;
use trace_device::run::{RunOptions, RunSummary, Stores};
use trace_device::timing::{Exposure, Margin};
use trace_device::{DeviceMemory, Kernel};
use trace_formats::{Header, Sink};

pub use crate::launch::{Convention, Variable, VariableStart, device_contents, memory_of};
pub use crate::launch::{plain_name, short_names, stated_text, template_text};
pub use crate::survey::{Cohort, Observed, Survey};
use crate::{Error, Guess, Launch, LaunchFile, Outcome, Run, Schedule, Signature, Simulator};

/// A program under inputs that send a branch the other way than its launch does.
#[expect(clippy::exhaustive_structs, reason = "it is no part of the stable API")]
pub struct OtherPath {
    /// Those inputs, in words.
    pub condition: String,
    /// It has one group.
    pub simulator: Box<dyn Simulator>,
}

/// The device's form of `run`.
pub fn run_options(run: &Run, stores: Stores) -> RunOptions {
    RunOptions {
        schedule: run.schedule.0,
        step_limit: run.step_limit,
        timings: run.timings,
        stores,
        tracking: Tracking::None,
    }
}

/// The stable form of `summary`.
pub fn outcome(summary: RunSummary) -> Outcome {
    let RunSummary { schedule_mattered, step_limit_reached, steps, .. } = summary;
    Outcome { schedule_mattered, step_limit_reached, steps }
}

/// A file of kernels that has been parsed.
pub trait KernelFile: Send + Sync {
    /// The symbols of its kernels, in the order of the file.
    fn names(&self) -> Vec<&str>;

    /// The kernel at `index` in those. `launch` stands in for what the file does not say of it.
    fn load(&self, index: usize, launch: &LaunchFile) -> Result<LoadedKernel, Error>;

    /// The processor that it is for, if the file names one that a user can choose.
    fn target(&self, _index: usize) -> Option<String> {
        None
    }

    /// What tells it from a kernel of the same name in the file: its target, or its file in an
    /// archive.
    fn place(&self, _index: usize) -> Option<String> {
        None
    }

    /// The targets that the file has code for, and that cannot be simulated.
    fn unsupported(&self) -> Vec<String> {
        Vec::new()
    }

    /// Its instructions with their addresses, one on each line.
    fn disassembly(&self, _index: usize) -> Result<String, Error> {
        Err(Error::new("only AMD code has a disassembly"))
    }
}

/// A kernel that has been decoded, for any launch file.
#[expect(clippy::exhaustive_structs, reason = "it is no part of the stable API")]
pub struct LoadedKernel {
    /// What it says about its launch.
    pub signature: Signature,
    /// Its code.
    pub kernel: Arc<dyn Kernel>,
    /// Device memory with the variables of its file, and no buffer.
    pub memory: DeviceMemory,
    /// How its target takes a launch.
    pub convention: Convention,
}

impl LoadedKernel {
    /// The whole launch that `file` describes.
    pub fn resolve(&self, file: &LaunchFile) -> Result<Launch, Error> {
        let launch = file.resolve(&self.signature)?;
        let most = self.convention.most_shared_bytes;
        if launch.shared_bytes > most {
            let problem = format!("`shared_bytes` may be {most} at most");
            return Err(file.error("shared_bytes", problem));
        }
        Ok(launch)
    }
}

/// A launch to check: every group or cohort starts from the same memory.
pub struct FileLaunch {
    pub(crate) launch: trace_device::Launch,
    memory: DeviceMemory,
    /// Its launch file and its kernel, unless a program made it.
    file: Option<(Launch, Arc<LoadedKernel>)>,
}

// A run changes nothing in it but caches, whose entries are added whole.
impl UnwindSafe for FileLaunch {}
impl RefUnwindSafe for FileLaunch {}

impl FileLaunch {
    /// Gives memory to the buffers that `file` describes, and prepares the launch.
    pub fn new(loaded: Arc<LoadedKernel>, file: &LaunchFile) -> Result<Self, Error> {
        let described = loaded.resolve(file)?;
        let mut memory = loaded.memory.clone();
        let mut config = described.config();
        config.parameters = described
            .place(loaded.kernel.parameters(), loaded.convention, &mut memory)
            .map_err(|problem| file.error("args", problem))?;
        let launch = trace_device::Launch::new(loaded.kernel.clone(), config, &mut memory)
            .map_err(Error::new)?;
        Ok(Self { launch, memory, file: Some((described, loaded)) })
    }

    /// A launch that a program has made on `memory`.
    pub fn of_program(launch: trace_device::Launch, memory: DeviceMemory) -> Self {
        Self { launch, memory, file: None }
    }

    /// Whether so little was assumed that its global addresses are no guesses.
    pub(crate) fn has_stated_addresses(&self) -> bool {
        self.file.as_ref().is_none_or(|(described, _)| described.has_stated_addresses)
    }

    /// The launch file, with everything that it left out filled in.
    pub fn described(&self) -> &Launch {
        &self.file.as_ref().expect("only a launch from a file is asked for that").0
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

    /// Runs a group with modelled time, and gives the margin of each exposure.
    pub fn margins(&self, index: u64, run: &Run, exposures: &[Exposure]) -> Vec<Option<Margin>> {
        if run.schedule.is_of_cohort() {
            return Vec::new();
        }
        let options = RunOptions { timings: true, ..run_options(run, Stores::ReadBack) };
        self.launch.margins(index, &options, &mut self.memory.clone(), exposures)
    }

    /// The site of one of the kernel's instructions.
    pub fn site(&self, instruction: u32) -> Option<trace_formats::Site> {
        self.launch.site(instruction)
    }

    /// A header that says nothing of global memory.
    pub(crate) fn bare_header(&self, schedule: &Schedule) -> Header {
        let mut header = self.launch.header(&schedule.0);
        header.global_sites = self.launch.global_sites().filter(|&count| count > 0);
        if let Some((described, _)) = &self.file {
            header.kernel = Some(described.title());
            header.assumptions.splice(..0, described.assumptions.iter().cloned());
        }
        header
    }

    fn runs_cohort(&self, schedule: &Schedule) -> bool {
        schedule.is_of_cohort() && self.launch.global_facts().is_some()
    }
}

impl Simulator for FileLaunch {
    fn header(&self, schedule: &Schedule) -> Header {
        let mut header = self.bare_header(schedule);
        if self.config().repeat > 1 && !self.runs_cohort(schedule) {
            header.unchecked.push("the launches after the first".into());
        }
        if self.runs_cohort(schedule) {
            self.launch.describe_global(&mut header);
        } else if self.has_stated_addresses() {
            header.unchecked.insert(0, "global memory".into());
        } else {
            header.unchecked.insert(0, "global memory, since the launch was partly assumed".into());
        }
        header
    }

    fn group_count(&self) -> u64 {
        self.launch.config().group_count()
    }

    fn run_group(&self, index: u64, run: &Run, sink: &mut dyn Sink) -> io::Result<Outcome> {
        if self.runs_cohort(&run.schedule) {
            return self.observe(index, run, sink).map(|observed| observed.outcome());
        }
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

    fn file_launch(&self) -> Option<&FileLaunch> {
        Some(self)
    }

    fn guesses(&self) -> &[Guess] {
        self.file.as_ref().map_or(&[], |(described, _)| &described.guesses)
    }

    fn relaunched(&self, launch: &LaunchFile) -> Result<Box<dyn Simulator>, Error> {
        let (_, loaded) =
            self.file.as_ref().ok_or(Error::new("a program makes its own launches"))?;
        Ok(Box::new(Self::new(loaded.clone(), launch)?))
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

            fn file_launch(&self) -> Option<&$crate::internal::FileLaunch> {
                self.$field.file_launch()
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
