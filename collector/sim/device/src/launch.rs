//! A kernel, a grid and parameter bytes.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use trace_formats::{Checkable, Header, Sink, Vocabulary};

use crate::global::Facts;
use crate::run::{Machine, Neighbours, RunOptions, RunSummary, RunningGroup, Schedule};
use crate::timing::Clock;
use crate::timing::{Exposure, Margin};
use crate::{Bytes, DeviceMemory, Kernel, Taint};

/// What the host says when it launches a kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LaunchConfig {
    /// Workgroups or CTAs in the grid. Each size is a multiple of the cluster's.
    pub grid: [u32; 3],
    /// Threads in each.
    pub block: [u32; 3],
    /// CTAs in a cluster.
    pub cluster: [u32; 3],
    /// Dynamic shared memory or LDS.
    pub shared_bytes: u32,
    /// The parameters, laid out as [`Kernel::parameters`] says. A pointer is just its address.
    pub parameters: Bytes,
    /// The launch is cooperative, so the driver starts all its groups at once or none.
    pub is_cooperative: bool,
    /// How many workgroups or CTAs the device holds at once, if the host says so.
    pub resident: Option<u64>,
    /// The grid and the sizes of the buffers are the host's and no guess, so that an access outside
    /// a buffer is a fault.
    pub checks_bounds: bool,
    /// How many times the host makes this launch, each on the memory that the last has left.
    pub repeat: u32,
    /// It may start before the launch ahead of it in its stream has ended.
    pub starts_early: bool,
    /// How many multiprocessors the host has been told of.
    pub multiprocessors: Option<u32>,
}

impl LaunchConfig {
    /// A launch with no clusters, no dynamic shared memory and no parameters.
    pub fn new(grid: [u32; 3], block: [u32; 3]) -> Self {
        Self {
            grid,
            block,
            cluster: [1; 3],
            shared_bytes: 0,
            parameters: Bytes::new(0),
            is_cooperative: false,
            resident: None,
            checks_bounds: true,
            repeat: 1,
            starts_early: false,
            multiprocessors: None,
        }
    }

    /// Lays out one little-endian argument for each parameter of `kernel`. Padding is zero.
    pub fn with_arguments(mut self, kernel: &dyn Kernel, arguments: &[impl AsRef<[u8]>]) -> Self {
        let size = kernel.parameters().iter().map(|range| range.end).max().unwrap_or(0);
        self.parameters = Bytes::zeroed(size as usize);
        for (range, argument) in kernel.parameters().iter().zip(arguments) {
            let argument = argument.as_ref();
            let fitting = &argument[..argument.len().min(range.len())];
            self.parameters.write(range.start.into(), fitting, Taint::KNOWN);
        }
        self
    }

    /// Threads in one workgroup or CTA.
    pub fn threads(&self) -> u32 {
        self.block.iter().product()
    }

    /// Workgroups or CTAs in one group, which is a cluster if the launch has them.
    pub fn blocks_in_group(&self) -> u64 {
        volume(self.cluster)
    }

    /// The thread ids of the thread with this linear index.
    pub fn thread_position(&self, thread: u32) -> [u32; 3] {
        position(thread.into(), self.block)
    }

    /// How many clusters there are along each axis.
    pub fn group_grid(&self) -> [u32; 3] {
        [0, 1, 2].map(|axis| self.grid[axis] / self.cluster[axis])
    }

    /// How many clusters, or without clusters workgroups, the grid has.
    pub fn group_count(&self) -> u64 {
        volume(self.group_grid())
    }

    /// Where group `index` lies in the [`group_grid`](Self::group_grid). x varies fastest.
    pub fn group_position(&self, index: u64) -> [u32; 3] {
        position(index, self.group_grid())
    }

    /// Whether a group of this launch has others beside it.
    pub fn neighbours(&self) -> Neighbours {
        if self.group_count() > 1 { Neighbours::MayWrite } else { Neighbours::None }
    }

    /// Refuses sizes that no target accepts, so that simulators can rely on the rest.
    fn validate(&self) -> Result<(), String> {
        const MOST_THREADS: u64 = 1024;
        const MOST_CTAS_IN_CLUSTER: u64 = 16;
        if [self.grid, self.block, self.cluster].as_flattened().contains(&0) {
            Err("no size of the grid, the block or the cluster may be 0".into())
        } else if volume(self.block) > MOST_THREADS {
            Err(format!("a block may have {MOST_THREADS} threads at most"))
        } else if volume(self.cluster) > MOST_CTAS_IN_CLUSTER {
            Err(format!("a cluster may have {MOST_CTAS_IN_CLUSTER} CTAs at most"))
        } else if (0..3).any(|axis| !self.grid[axis].is_multiple_of(self.cluster[axis])) {
            Err("the grid is not a multiple of the cluster".into())
        } else {
            Ok(())
        }
    }
}

/// How many threads or groups three sizes hold, or `u64::MAX` if that is less.
pub fn volume(sizes: [u32; 3]) -> u64 {
    sizes.iter().fold(1, |volume: u64, &size| volume.saturating_mul(size.into()))
}

fn position(index: u64, sizes: [u32; 3]) -> [u32; 3] {
    let [x, y, _] = sizes.map(u64::from);
    [index % x, index / x % y, index / x / y].map(|coordinate| coordinate as u32)
}

/// A simulator's side of one launch: what all its groups share.
pub trait Dispatch: Send + Sync {
    /// Adds the target, the file, the names of the fixes, and what is and is not checked.
    fn describe(&self, header: &mut Header);

    /// What running groups together takes, if its machines report their global accesses.
    fn global_facts(&self) -> Option<&Facts> {
        None
    }

    /// Whether a group may cancel others and do their work. It must then never succeed in a run
    /// that [tracks](crate::global::Tracking) global memory.
    fn takes_over_groups(&self) -> bool {
        false
    }

    /// Adds the names of the fixes that only the trace of a cohort needs.
    fn describe_global(&self, _: &mut Vocabulary) {}

    /// Makes unknown all that the launch may write.
    fn forget_writes(&self, memory: &mut DeviceMemory) {
        memory.forget_buffers();
    }

    /// Runs group `index` with no trace, and gives the margin of each exposure. It is empty for a
    /// target that has none.
    fn margins(
        &self,
        _index: u64,
        _: &RunOptions,
        _: &mut DeviceMemory,
        _: &[Exposure],
    ) -> Vec<Option<Margin>> {
        Vec::new()
    }

    /// The machine of group `index`, before its first instruction. `memory` is for a dry run on a
    /// clone; the machine is lent the real one for each turn.
    fn machine<'a>(
        &'a self,
        index: u64,
        options: &'a RunOptions,
        memory: &DeviceMemory,
        sink: &'a mut dyn Sink,
    ) -> Box<dyn Machine + 'a>;
}

/// A kernel with its grid and parameters. Its groups can be started in any order, from any thread.
pub struct Launch {
    kernel: Arc<dyn Kernel>,
    config: LaunchConfig,
    dispatch: Box<dyn Dispatch>,
}

impl Launch {
    /// Prepares a launch on the memory that the kernel's module was loaded into.
    pub fn new(
        kernel: Arc<dyn Kernel>,
        config: LaunchConfig,
        memory: &mut DeviceMemory,
    ) -> Result<Self, String> {
        config.validate()?;
        let dispatch = kernel.clone().dispatch(&config, memory)?;
        Ok(Self { kernel, config, dispatch })
    }

    /// The grid and the parameters.
    pub fn config(&self) -> &LaunchConfig {
        &self.config
    }

    /// Makes unknown all that it may write, in place of running it.
    pub fn forget_writes(&self, memory: &mut DeviceMemory) {
        self.dispatch.forget_writes(memory);
    }

    /// What running its groups together takes, if its simulator checks global memory.
    pub fn global_facts(&self) -> Option<&Facts> {
        self.dispatch.global_facts()
    }

    pub(crate) fn takes_over_groups(&self) -> bool {
        self.dispatch.takes_over_groups()
    }

    /// How many of the kernel's instructions surely touch global memory when they run.
    pub fn global_sites(&self) -> Option<u64> {
        self.global_facts().map(|facts| BTreeSet::from_iter(&facts.lines).len() as u64)
    }

    /// Adds to its [`header`](Self::header) what a trace with cohorts needs.
    pub fn describe_global(&self, header: &mut Header) {
        self.dispatch.describe_global(&mut header.vocabulary);
        if !self.config.checks_bounds {
            let bounds = "the bounds of global memory, since no sizes are stated for this launch";
            header.unchecked.insert(0, bounds.into());
        }
    }

    /// The header of a trace of this launch under `schedule`. It says nothing of global memory,
    /// since what is checked there depends on which cohorts the trace holds.
    pub fn header(&self, schedule: &Schedule) -> Header {
        let mut header = Header::default();
        header.kernel = Some(self.kernel.name().into());
        header.schedule = Some(schedule.to_string());
        header.launched_groups = Some(self.config.group_count());
        header.time = schedule.is_fair().then(Clock::time_base);
        self.dispatch.describe(&mut header);
        header.checkable = header.checkable.filter(|all| all.len() <= Checkable::MOST);
        header
    }

    /// Group `index`, ready to be [resumed](RunningGroup::resume). It writes one group to `sink`.
    pub fn start<'a>(
        &'a self,
        index: u64,
        options: &'a RunOptions,
        memory: &DeviceMemory,
        sink: &'a mut dyn Sink,
    ) -> RunningGroup<'a> {
        debug_assert!(index < self.config.group_count());
        let machine = self.dispatch.machine(index, options, memory, sink);
        RunningGroup::new(machine, options, self.config.neighbours())
    }

    /// See [`Kernel::site`].
    pub fn site(&self, instruction: u32) -> Option<trace_formats::Site> {
        self.kernel.site(instruction)
    }

    /// See [`Dispatch::margins`].
    pub fn margins(
        &self,
        index: u64,
        options: &RunOptions,
        memory: &mut DeviceMemory,
        exposures: &[Exposure],
    ) -> Vec<Option<Margin>> {
        self.dispatch.margins(index, options, memory, exposures)
    }

    /// Runs group `index` until it can do no more, and ends its trace there.
    pub fn run_group(
        &self,
        index: u64,
        options: &RunOptions,
        memory: &mut DeviceMemory,
        sink: &mut dyn Sink,
    ) -> io::Result<RunSummary> {
        let mut group = self.start(index, options, memory, sink);
        group.resume(memory);
        group.finish(memory)
    }
}
