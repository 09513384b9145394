//! Runs AMDGCN assembly and machine code on a CPU, and records its trace.
//!
//! `docs/amdgcn.md` says what is exact, what is unknown and what is not modelled. Each module
//! imports only those above it:
//!
//! | Module | Job |
//! |---|---|
//! | `arch` | Processors, opcodes, register numbers and the map of addresses |
//! | `code` | What text and binaries both become: instructions as text, with addresses |
//! | `encoding` | Decodes machine code into such text |
//! | `text` | Assembles a file |
//! | `state` | Registers, counters, LDS, flags and the trace of a running workgroup |
//! | `isa` | Decodes and executes each family of instructions |
//! | `program` | Links a file's code, and analyses its branches and loops |
//! | `binary` | Reads code objects and bundles |
//! | `machine` | Runs waves for the device's run loop |
//! | `launch` | The file as a device's module, and the calling convention |
//! | `kernel` | One kernel with its launch file |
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

mod arch;
mod binary;
mod code;
mod encoding;
mod isa;
mod kernel;
mod launch;
mod machine;
mod program;
mod state;
#[cfg(test)]
mod tests;
mod text;

#[doc(hidden)]
pub use binary::{Contents, Packed, parts, unpack};
pub use kernel::Kernel;
#[doc(hidden)]
pub use kernel::{parse_file, parse_object};
#[doc(hidden)]
pub use launch::{HOST_SERVICES, binary_targets, load_binary, load_module};
