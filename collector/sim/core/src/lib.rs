//! How a simulator is driven, whatever its target. It knows no instruction set.
//!
//! | Job | Types |
//! |---|---|
//! | Running a kernel | [`Simulator`], [`Run`], [`Schedule`], [`Outcome`], [`Error`] |
//! | Describing a launch | [`LaunchFile`] and a kernel's [`Signature`] give a [`Launch`] |
//! | Quoting its source | [`Sources`] |
//!
//! ```
//! use trace_sim::{LaunchFile, Parameter, ParameterKind, Signature};
//!
//! let mut signature = Signature::new("scale");
//! signature.parameters.push(Parameter::new("n", ParameterKind::Integer, 4));
//! let text = r#"{"grid": [4], "block": [128], "args": [{"type": "i32", "value": 7}]}"#;
//! let file = LaunchFile::parse(text)?;
//! let launch = file.resolve(&signature)?;
//! assert_eq!((launch.group_count(), launch.argument_bytes(0)), (4, vec![7, 0, 0, 0]));
//! # Ok::<(), trace_sim::Error>(())
//! ```

mod deprecated;
mod error;
pub mod file;
#[doc(hidden)]
pub mod internal;
mod json;
mod launch;
mod schedule;
mod simulator;
mod source;
mod survey;
mod typed;
pub mod wording;

#[allow(deprecated)]
pub use deprecated::{
    Bytes, Clock, Discard, Global, Recorder, Scheduler, Taint, digest, mix, ones,
    relative_footprint, stand_in, vectorised,
};
pub use error::Error;
pub use json::{from_json, from_json_strictly};
pub use launch::{
    Argument, Buffer, Contents, Launch, LaunchFile, Parameter, ParameterKind, Signature,
};
pub use launch::{Field, Fill, Guess, ScalarType, Structure, Symbol, TensorMap, Value, Within};
pub use schedule::Schedule;
pub use simulator::{Outcome, Run, Simulator};
pub use source::{Sources, is_source_file};
