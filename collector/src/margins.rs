//! What a kernel can say of its findings beyond their trace. This is shared with the crates of this
//! workspace, and is no part of the stable API.

pub use trace_device::timing::{Exposure, Margin};
use trace_formats::Site;

use crate::{Kernel, Run};

#[doc(hidden)]
impl Kernel {
    /// Runs a group with modelled time, and gives the margin of each exposure. There are none on a
    /// target whose waits take no counts of operations.
    pub fn margins(&self, group: u64, run: &Run, exposures: &[Exposure]) -> Vec<Option<Margin>> {
        self.simulator.file_launch().map_or_else(Vec::new, |it| it.margins(group, run, exposures))
    }

    /// Whether a group leaves in global memory what that of `other` does under one of `runs`, as
    /// far as both values are known.
    pub fn leaves_values_of(&self, other: &Self, group: u64, runs: &[Run]) -> bool {
        let memory = |kernel: &Self, run| {
            let launch = kernel.simulator.file_launch()?;
            launch.run_to_memory(group, run, &mut trace_device::Discard).ok()
        };
        let Some(own) = runs.first().and_then(|run| memory(self, run)) else { return false };
        runs.iter().filter_map(|run| memory(other, run)).any(|theirs| own.agrees_with(&theirs))
    }

    /// The site of an [instruction](Site::instruction).
    pub fn site(&self, instruction: u32) -> Option<Site> {
        self.simulator.file_launch()?.site(instruction)
    }
}
