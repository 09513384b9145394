//! Memory outside the simulated tiles: DRAM, and the L1 of tiles that run no kernel.
//!
//! Most of it is only read while a launch runs, or is written by one request. So a trace has only
//! the [areas](Area) in which a dry run has seen two accesses that could race.

mod contents;
mod traffic;

use std::ops::Range;

use trace_formats::{Memory, limits};

pub use self::contents::ExternalMemory;
pub use self::traffic::{Touch, Traffic};
use crate::arch::{Arch, Xy};

const AREA_BYTES: u64 = limits::MEMORY_BYTES as u64;

/// As much of one tile's memory as a trace can hold in one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Area {
    tile: Xy,
    start: u64,
}

impl Area {
    /// The areas that a run of bytes lies in, each with its part of the run.
    pub fn split(tile: Xy, address: u64, bytes: u32) -> impl Iterator<Item = (Self, Range<u32>)> {
        let end = address.saturating_add(bytes.into());
        (address - address % AREA_BYTES..end).step_by(AREA_BYTES as usize).map(move |start| {
            let part = address.saturating_sub(start) as u32..(end - start).min(AREA_BYTES) as u32;
            (Self { tile, start }, part)
        })
    }

    pub fn memory(self, arch: &Arch) -> Memory {
        let Self { tile, start } = self;
        let sort = if arch.is_worker(tile) { "L1 of" } else { "DRAM at" };
        let from = if start > 0 { format!(", counted from {start:#x},") } else { String::new() };
        let mut memory = Memory::new(format!("{sort} {tile}{from}"), limits::MEMORY_BYTES);
        memory.remedy = Some(
            "finish the first access with its NoC barrier, and then signal the other side with a \
             semaphore"
                .into(),
        );
        memory
    }
}
