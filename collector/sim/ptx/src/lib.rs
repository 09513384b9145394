//! Runs NVIDIA PTX on a CPU and records its trace. It judges nothing.
//!
//! Each module uses only those above it.
//!
//! | Module | Job |
//! |---|---|
//! | `syntax`, `lines` | Text to a tree |
//! | `arithmetic` | What each computing instruction makes of one lane's operands |
//! | `layout` | The address map, fragments, matrix descriptors, tensor maps and tensor memory |
//! | `program` | One entry as a flat list of steps |
//! | `decode` | The tree to a program, by instruction family |
//! | `analysis` | Where branches join; for a launch, where pointers lead and which values matter |
//! | `footprint` | The accesses of `wgmma` and `tcgen05`, from their operands |
//! | `machine` | The state of one cluster: warps, memories, barriers and its trace |
//! | `execute` | What each step does to that state, by instruction family |
//! | `module`, `kernel` | A file for the device crate; one entry with a launch file |
//! | `instrument` | Rewrites a kernel so that it records itself on a device |
//!
//! ```
//! use trace_formats::{MemoryTrace, Source};
//! use trace_sim::{LaunchFile, Run, Simulator};
//!
//! let text = ".version 8.0 .target sm_80 .address_size 64 .entry meet() { bar.sync 0; ret; }";
//! let launch = LaunchFile::parse(r#"{"block": [64]}"#)?;
//! let kernel = trace_sim_ptx::Kernel::load(text, "meet.ptx".as_ref(), &launch)?;
//!
//! let run = Run::default();
//! let mut trace = MemoryTrace::new(kernel.header(&run.schedule));
//! kernel.run_group(0, &run, &mut trace)?;
//! assert_eq!(trace.group(0)?.agents.len(), 2);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod analysis;
mod arithmetic;
mod decode;
mod deprecated;
mod execute;
mod footprint;
mod instrument;
mod kernel;
mod layout;
mod lines;
mod machine;
mod module;
mod program;
mod syntax;

pub use instrument::{Expander, Instrumented, Probes, Touched};
pub use kernel::Kernel;
#[doc(hidden)]
pub use kernel::parse_file;
#[doc(hidden)]
pub use layout::tensor_map::tensor_map_of;
#[doc(hidden)]
pub use module::load_module;

/// The settings of this crate's property tests, which always try the same cases.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, ..Default::default() }
}
