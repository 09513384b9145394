//! Runs Tenstorrent programs on a model of the Tensix tile that has its synchronisation and no
//! arithmetic.
//!
//! [`Program::load`] reads a launch file that names ELF files, or a recorded tt-metal launch. The
//! result is a [`Simulator`](trace_sim::Simulator). `docs/tensix.md` says what the model keeps
//! exact.
//!
//! | Module | Holds |
//! |---|---|
//! | `input`, `capture` | Launch files, ELF files and recordings, and the making of a recording |
//! | `program` | A loaded program, split into groups of tiles |
//! | `survey`, `coverage`, `paths` | The dry run, the code that it misses, and other inputs |
//! | `external` | DRAM, and the L1 of tiles that run no kernel |
//! | `machine` | One group on the device's run loop: its host, its NoC, and how its agents end |
//! | `execute` | The meaning of instructions, as functions |
//! | `poll` | What a core's polling loop waits for |
//! | `tile` | The state of a tile, with a type for each part |
//! | `trace` | Events, sites and modelled time |

mod arch;
mod capture;
mod coverage;
mod execute;
mod external;
mod input;
mod latency;
mod machine;
mod memory;
mod opcode;
mod paths;
mod poll;
mod program;
mod riscv;
mod survey;
mod tile;
mod trace;

pub use capture::Capture;
pub use program::{Program, Snapshot};
