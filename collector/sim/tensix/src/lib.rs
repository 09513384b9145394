//! Runs Tenstorrent programs on a model of the Tensix tile that has its synchronisation and no
//! arithmetic.
//!
//! [`Program::load`] reads a launch file that names ELF files, or a recorded tt-metal launch. The
//! result is a [`Simulator`](trace_sim::Simulator). `docs/tensix.md` says what the model keeps
//! exact.

#![allow(deprecated)]

mod arch;
mod capture;
mod far;
mod input;
mod machine;
mod memory;
mod program;
mod riscv;
mod tile;
mod trace;

pub use capture::Capture;
pub use program::{Program, Snapshot};
