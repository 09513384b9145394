//! The state of a running workgroup. It knows no instruction, and each type owns its methods.

pub mod barrier;
pub mod caches;
pub mod counters;
pub mod dry_run;
pub mod flags;
pub mod hostcall;
pub mod lds;
pub mod modes;
pub mod poison;
pub mod register_file;
pub mod scoreboard;
pub mod scratch;
pub mod spin;
pub mod tracer;
pub mod truth_tables;
pub mod value;
pub mod wave;
pub mod workgroup;
