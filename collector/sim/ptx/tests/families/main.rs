//! A test for each family of PTX instructions, through the public interface alone.
//!
//! Expected values and footprints are worked out from the PTX ISA manual, version 9.1, whose
//! sections the files name. None is copied from the simulator's output. Where the manual leaves
//! room, they follow `docs/ptx.md`. Scalar arithmetic is in `tests/values.rs`.

// A footprint is a list of ranges, and many have only one.
#![allow(clippy::single_range_in_vec_init)]

mod atomics;
mod barriers;
mod bulk_copies;
mod control;
mod copies;
mod coverage;
mod harness;
mod launch_control;
mod layouts;
mod matrices;
mod mbarriers;
mod memory;
#[path = "../../../device/tests/shared/ranges.rs"]
mod ranges;
mod tcgen05;
mod tensor_copies;
mod tensor_maps;
mod warp;
mod wgmma;
