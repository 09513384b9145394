//! Which columns of a CTA's tensor memory are allocated.

use std::ops::Range;

use crate::layout::tensor_memory::COLUMNS;

/// An allocation starts at a multiple of this.
const GRANULE: usize = 32;

#[derive(Default)]
pub(crate) struct TensorColumns(Vec<Range<u32>>);

impl TensorColumns {
    /// Takes the first `count` free columns in a row, and returns where they start.
    pub fn allocate(&mut self, count: u32) -> Option<u32> {
        let is_free = |new: &Range<u32>| {
            let is_apart = |old: &Range<u32>| old.end <= new.start || new.end <= old.start;
            new.end <= COLUMNS && self.0.iter().all(is_apart)
        };
        let starts = (0..COLUMNS).step_by(GRANULE);
        let columns = starts.map(|start| start..start.saturating_add(count)).find(is_free)?;
        self.0.push(columns.clone());
        Some(columns.start)
    }

    pub fn free(&mut self, start: u32) {
        self.0.retain(|columns| columns.start != start);
    }
}
