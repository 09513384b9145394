//! The options of every subcommand that runs kernels.

use std::num::{NonZeroU32, NonZeroU64, NonZeroUsize};
use std::path::PathBuf;

use trace_check::{Options, Schedules};
use trace_collector::{Fill, Groups, Schedule};

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Running kernels")]
pub struct KernelOptions {
    /// The launch file [default: NAME.launch.json beside the kernel]
    #[arg(long, value_name = "FILE")]
    launch: Option<PathBuf>,
    /// Run this schedule alone, such as the one that a finding prints
    #[arg(long, value_name = "S")]
    schedule: Option<Schedule>,
    /// The groups to run, such as 0,4-7 [default: all of up to 8, else five spread over the grid;
    /// a check adds more within its budget]
    #[arg(long, value_name = "all|LIST")]
    groups: Option<Groups>,
    /// The instructions after which a group is given up as incomplete [default: 100000000]
    #[arg(long, value_name = "N")]
    step_limit: Option<NonZeroU64>,
    /// Leave global memory unchecked, and run every group alone
    #[arg(long)]
    no_global_memory: bool,
    /// The entry to run, or a pattern such as 'gemm*' [default: a check runs all]
    #[arg(long, value_name = "NAME")]
    kernel: Option<String>,
    /// Of an AMD binary's kernels, take only those for this processor, such as gfx942
    #[arg(long, value_name = "ARCH")]
    arch: Option<String>,
    /// Of the launches that a check of the file runs, take only this one, counted from 1
    #[arg(long, value_name = "N")]
    launch_number: Option<NonZeroUsize>,
    /// Workgroups or CTAs in the grid
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = sizes)]
    grid: Option<[u32; 3]>,
    /// Threads in each
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = sizes)]
    block: Option<[u32; 3]>,
    /// CTAs in a cluster
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = sizes)]
    cluster: Option<[u32; 3]>,
    /// Dynamic shared memory or LDS
    #[arg(long, value_name = "N")]
    shared_bytes: Option<u32>,
    /// The value of a scalar argument, by its name or its position from 0
    #[arg(long = "arg", value_name = "NAME=VALUE", value_parser = assignment)]
    arguments: Vec<(String, String)>,
    /// The 32-bit words in buffers whose contents are not stated [default: unknown]
    #[arg(long, value_name = "zero|one|distinct")]
    fill: Option<Fill>,
}

impl KernelOptions {
    /// The launch file that was named.
    pub fn launch_file(&self) -> Option<&PathBuf> {
        self.launch.as_ref()
    }

    /// `options`, with whatever was given here in place of what they say.
    pub fn over(self, mut options: Options) -> Options {
        options.schedules = self.schedule.map_or(options.schedules, Schedules::Only);
        options.groups = self.groups.unwrap_or(options.groups);
        options.step_limit = self.step_limit.map(u64::from).or(options.step_limit);
        options.skip_global_memory |= self.no_global_memory;
        let launch = &mut options.launch;
        launch.file = self.launch;
        launch.kernel = self.kernel;
        launch.arch = self.arch;
        launch.launch_number = self.launch_number;
        launch.arguments = self.arguments;
        launch.fill = self.fill;
        launch.grid = self.grid;
        launch.block = self.block;
        launch.cluster = self.cluster;
        launch.shared_bytes = self.shared_bytes;
        options
    }
}

fn sizes(text: &str) -> Result<[u32; 3], &'static str> {
    let sizes: Result<Vec<NonZeroU32>, _> =
        text.split([',', 'x']).map(|size| size.trim().parse()).collect();
    let sizes = sizes
        .ok()
        .filter(|sizes| sizes.len() <= 3)
        .ok_or("expected one to three sizes, such as 16,16")?;
    Ok([0, 1, 2].map(|axis| sizes.get(axis).map_or(1, |size| size.get())))
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE, such as k=4096")?;
    Ok((name.trim().into(), value.trim().into()))
}
