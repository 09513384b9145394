//! What the simulators share. It knows no instruction set.
//!
//! | Job | Types |
//! |---|---|
//! | Driving any simulator | [`Simulator`], [`Run`], [`Outcome`], [`Error`] |
//! | Reading what people saved | [`file`](mod@file), [`from_json`], [`wording`] |
//! | Describing a launch | [`LaunchFile`] and a kernel's [`Signature`] give a [`Launch`] |
//! | Choosing who runs | [`Schedule`], [`Scheduler`] |
//! | Values and memory | [`Taint`], [`Bytes`], [`Global`], [`digest`], [`mix`] |
//! | Writing the trace | [`Recorder`], [`Sources`], [`Clock`] |
//!
//! ```
//! use trace_sim::{LaunchFile, Parameter, ParameterKind, Signature};
//!
//! let mut signature = Signature::new("scale");
//! signature.parameters.push(Parameter::new("n", ParameterKind::Integer, 4));
//! let file = LaunchFile::parse(r#"{"grid": [4], "block": [128], "args": [{"type": "i32", "value": 7}]}"#)?;
//! let launch = file.resolve(&signature)?;
//! assert_eq!((launch.group_count(), launch.argument_bytes(0)), (4, vec![7, 0, 0, 0]));
//! # Ok::<(), trace_sim::Error>(())
//! ```

mod clock;
mod error;
pub mod file;
mod global;
mod json;
mod lanes;
mod launch;
mod memory;
mod recorder;
mod replicas;
mod schedule;
mod scheduler;
mod simulator;
mod source;
mod value;
pub mod wording;

pub use clock::Clock;
pub use error::Error;
pub use global::Global;
pub use json::{from_json, from_json_strictly};
pub use lanes::{ones, vectorised};
pub use launch::{
    Argument, Buffer, Contents, Launch, LaunchFile, Parameter, ParameterKind, Signature,
};
pub use launch::{ScalarType, TensorMap, Value};
pub use memory::Bytes;
pub use recorder::{Discard, Recorder, relative_footprint};
pub use schedule::Schedule;
pub use scheduler::Scheduler;
pub use simulator::{Outcome, Run, Simulator};
pub use source::Sources;
pub use value::{Taint, digest, mix, stand_in};
