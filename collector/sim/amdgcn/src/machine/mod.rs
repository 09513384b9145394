//! Runs the waves of one workgroup for the device's run loop.
//!
//! A wave runs until it waits, touches a flag or has used its turn. Data moves when an instruction
//! issues; when it is complete is left to the counters, and so to the trace.

mod clauses;
mod hazards;
mod journal;
mod log;
mod modes;
mod poison;
mod sleeper;
mod step;
mod unknown_branches;
mod workgroup;

pub use self::workgroup::{Setup, WorkgroupMachine};
