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

    /// The site of an [instruction](Site::instruction).
    pub fn site(&self, instruction: u32) -> Option<Site> {
        self.simulator.file_launch()?.site(instruction)
    }
}
