//! Runs NVIDIA PTX on a CPU and records its trace. It judges nothing.
//!
//! | Module | Job |
//! |---|---|
//! | `syntax` | Text to a tree |
//! | `decode` | One entry of the tree to a flat `program`, by instruction family |
//! | `arithmetic` | What each computing instruction makes of one lane's operands |
//! | `analysis` | Where branches join, which values matter, where pointers lead |
//! | `layout` | The address map, matrix descriptors, tensor maps and tensor memory |
//! | `machine` | Runs one cluster under one schedule, by instruction family |
//! | `footprint` | The accesses of `wgmma` and `tcgen05`, from their operands |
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

#![allow(deprecated)]

mod analysis;
mod arithmetic;
mod decode;
mod footprint;
mod instrument;
mod kernel;
mod layout;
mod lines;
mod machine;
mod program;
mod syntax;

pub use instrument::{Expander, Instrumented, Probes, Touched};
pub use kernel::Kernel;
