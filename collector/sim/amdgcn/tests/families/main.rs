//! A test for each family of AMDGCN instructions, through the public interface alone.
//!
//! Expected values and footprints are worked out from the definitions in AMD's instruction set
//! manuals (CDNA3, CDNA4, RDNA3 and RDNA4). None is copied from the simulator's output, and none
//! has been compared with a GPU. Where the manuals leave room, they follow `docs/amdgcn.md`.

// A footprint is a list of ranges, and many have only one.
#![allow(clippy::single_range_in_vec_init)]

mod arithmetic;
mod atomics;
mod barriers;
mod compares;
mod control;
mod harness;
mod lanes;
mod lds;
mod matrices;
mod memory;
#[path = "../../../device/tests/shared/ranges.rs"]
mod ranges;
mod table;
mod waits;
