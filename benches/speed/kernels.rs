//! Traces of the sample kernels, with their loops made long.

use std::fs::File;
use std::path::Path;

use trace_collector::{Input, LaunchOptions, Run};

/// A sample, the argument that bounds its loop, and how much of that one round takes.
#[derive(Clone, Copy)]
pub struct Sample(&'static str, &'static str, u32);

pub const PING_PONG: Sample = Sample("amd/pingpong.fixed.amdgcn", "k", 64);
/// These two are one Triton kernel, compiled for each target.
pub const AMDGCN_GEMM: Sample = Sample("amd/matmul.amdgcn", "depth", 32);
pub const PTX_GEMM: Sample = Sample("nvidia/matmul.ptx", "depth", 32);
pub const RING: Sample = Sample("nvidia/ring_sum.fixed.ptx", "tiles", 1);
pub const RACY_RING: Sample = Sample("nvidia/ring_sum.ptx", "tiles", 1);

/// Simulates the sample's first group into `path`, and returns the CPU seconds that took.
pub fn write(path: &Path, Sample(name, argument, step): Sample, rounds: u32) -> f64 {
    let start = cpu_time::ProcessTime::now();
    let mut launch = LaunchOptions::default();
    launch.arguments.push((argument.into(), (step * rounds).to_string()));
    let sample = Path::new(env!("CARGO_MANIFEST_DIR")).join("samples").join(name);
    let Input::Kernel(kernel) = trace_collector::open(&sample, &launch, 1).unwrap() else {
        panic!("{name} is no kernel")
    };
    kernel.record(&[0], &Run::default(), File::create(path).unwrap()).unwrap();
    start.elapsed().as_secs_f64()
}
