//! The device under the simulators. **It is internal: any release may change or remove any item.**
//! Use `trace-sim` or `trace-collector`.
//!
//! A simulator keeps its parser, its registers and the meaning of its instructions. Whatever two of
//! them would both need is here, so that a question gets the same answer on every target.
//!
//! ```text
//! Module --kernel--> Launch --start--> RunningGroup --resume--> events
//!    \_________________\____________________\______ DeviceMemory, which the caller owns
//! ```
//!
//! | Job | Where |
//! |---|---|
//! | Code, decoded once for any launch | [`Module`], [`Kernel`] |
//! | A kernel, a grid and parameter bytes | [`Launch`] |
//! | Memory | [`DeviceMemory`], [`Bytes`] |
//! | The run loop, schedules and the instruction log | [`run`] |
//! | What groups do to global memory; groups that run together | [`global`]; [`cohort`] |
//! | A whole launch, for its results | [`compute`] |
//! | Values that are not known; not defined | [`Taint`], [`UnknownLanes`]; [`Poison`] |
//! | Spin loops | [`poll`] |
//! | Asynchronous operations that are outstanding | [`queue`] |
//! | Where branches join, and what lies between | [`flow`] |
//! | Which lanes use what a load reads | [`usage`] |
//! | Whether a load only seeds a compare-and-swap | [`guess`] |
//! | Floating-point formats and rounding; matrix products | [`float`]; [`matrix`] |
//! | Writing the trace; modelled time | [`Recorder`]; [`timing`] |

pub mod cohort;
pub mod compute;
pub mod float;
pub mod flow;
pub mod global;
pub mod guess;
mod lanes;
mod launch;
pub mod matrix;
mod memory;
mod module;
pub mod poll;
pub mod queue;
mod record;
pub mod run;
pub mod timing;
mod unknown;
pub mod usage;

pub use lanes::{ones, vectorised};
pub use launch::{Dispatch, Launch, LaunchConfig, volume};
pub use memory::{
    Allocation, Bytes, Contents, DeviceMemory, HostBytes, HostWrite, LaneBytes, Numbers, Origin,
    Purpose,
};
pub use module::{Kernel, Module, Needs, Variable};
pub use record::{Discard, Interner, Misuse, Recorder, Request, StoredValue, relative_footprint};
pub use unknown::{LaneMask, Poison, Taint, UnknownLanes, digest, mix, stand_in};

/// The settings of this crate's property tests, which always try the same cases.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, cases, ..Default::default() }
}
