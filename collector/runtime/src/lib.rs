//! Stands in for CUDA and HIP under a whole program. **It is internal: any release may change or
//! remove any item.** It judges no trace, and hands each launch to an [`Observer`].
//!
//! ```text
//! program -> stand-in library -> socket -> api -> device -> Launch::compute -> Observer
//! ```
//!
//! Each module uses only those above it.
//!
//! | Module | Job |
//! |---|---|
//! | `system` | The system calls that `std` lacks |
//! | `status`, `target`, `observer` | Error codes; the device that is pretended; what is told |
//! | `library`, `wire` | The embedded stand-ins, and a thread's connection to one |
//! | `host` | A process's memory |
//! | `code` | Finds the PTX or the code object in what a program loads |
//! | `device` | One process's memory, modules, streams and graphs, and the work on them |
//! | `api` | What each function of the vendors' does, by family |
//! | `server`, `program` | Accepts connections; runs the command and ends its processes |
//! | `tensors` | Takes the launches of the Python package, on the memory of its tensors |
//! | `mock` | A process that is only a file, for fuzzers |

mod api;
mod code;
mod device;
mod host;
mod library;
mod mock;
mod observer;
mod program;
mod server;
mod status;
mod system;
mod target;
mod tensors;
mod wire;

pub use mock::MockProcess;
pub use observer::{Fault, KernelCode, Lack, Launched, Observer};
pub use program::{Ending, Settings, run};
pub use target::Target;
pub use tensors::{Terms, answer_requests, serve};
pub use trace_device::compute::End;
