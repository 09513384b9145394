//! Runs AMDGCN assembly, as Triton and clang print it, on a CPU and records its trace.
//!
//! `text` reads the file, `isa` decodes each instruction once and holds its meaning, one file for
//! each family, and `machine` runs the waves of a workgroup. `docs/amdgcn.md` says what is exact,
//! what is unknown and what is not modelled.
//!
//! ```
//! use std::path::Path;
//! use trace_formats::{MemoryTrace, Source};
//! use trace_sim::{LaunchFile, Run, Simulator};
//!
//! let text = r#"
//!     .amdgcn_target "amdgcn-amd-amdhsa--gfx942"
//! idle:
//!     s_barrier
//!     s_endpgm
//!     .amdhsa_kernel idle
//!     .end_amdhsa_kernel"#;
//! let launch = LaunchFile::parse(r#"{"block": [128]}"#)?;
//! let kernel = trace_sim_amdgcn::Kernel::load(text, Path::new("idle.s"), &launch)?;
//! let run = Run::default();
//! let mut trace = MemoryTrace::new(kernel.header(&run.schedule));
//! kernel.run_group(0, &run, &mut trace)?;
//! assert_eq!(trace.group(0)?.agents.len(), 2);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![allow(deprecated)]

mod abi;
mod flow;
mod isa;
mod kernel;
mod machine;
mod program;
mod target;
#[cfg(test)]
mod tests;
mod text;

pub use kernel::Kernel;
