//! Which columns of a CTA's tensor memory are allocated.

use std::ops::Range;

use trace_formats::{ObjectId, ObjectKind};

use super::trace::Trace;
use crate::layout::tensor_memory::TensorMemory;
use crate::program::Pc;

/// Columns are allocated in pieces of this many.
pub(crate) const GRANULE: u32 = 32;

/// What a piece was last used for, with the step that did it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Granule {
    #[default]
    Untouched,
    Allocated(Pc),
    Freed(Pc),
}

#[derive(Default)]
pub(crate) struct TensorColumns {
    granules: [Granule; (TensorMemory::WIDEST.columns / GRANULE) as usize],
    /// How many there are.
    pub total: u32,
    /// The step and the size of the newest allocation.
    pub last_allocation: Option<(Pc, u32)>,
    /// The step at which the CTA gave up its right to allocate.
    pub relinquished: Option<Pc>,
    flag: Option<ObjectId>,
}

impl TensorColumns {
    pub fn new(memory: TensorMemory) -> Self {
        Self { total: memory.columns, ..Self::default() }
    }

    /// The pieces that hold some of `columns`.
    pub fn granules(&self, columns: &Range<u32>) -> &[Granule] {
        &self.granules[positions(columns)]
    }

    /// The first of those that is not allocated.
    pub fn first_gap(&self, columns: &Range<u32>) -> Option<Granule> {
        self.granules(columns).iter().copied().find(|it| !matches!(it, Granule::Allocated(_)))
    }

    /// The step that allocated each piece that is in use.
    pub fn allocated(&self) -> impl Iterator<Item = Pc> {
        self.granules.iter().filter_map(|it| match *it {
            Granule::Allocated(pc) => Some(pc),
            _ => None,
        })
    }

    /// The first `count` free columns in a row.
    pub fn room_for(&self, count: u32) -> Option<Range<u32>> {
        let is_free = |columns: &Range<u32>| {
            columns.end <= self.total
                && !self.granules(columns).iter().any(|it| matches!(it, Granule::Allocated(_)))
        };
        let starts = (0..self.total).step_by(GRANULE as usize);
        starts.map(|start| start..start.saturating_add(count)).find(is_free)
    }

    pub fn mark(&mut self, columns: &Range<u32>, state: Granule) {
        self.granules[positions(columns)].fill(state);
    }

    /// The flag that orders a release of columns before their next allocation.
    pub fn flag(&mut self, cta: usize, trace: &mut Trace) -> ObjectId {
        *self.flag.get_or_insert_with(|| {
            trace.add_object("freed tensor memory".into(), cta, ObjectKind::Flag { value: None })
        })
    }
}

fn positions(columns: &Range<u32>) -> Range<usize> {
    let [start, end] =
        [columns.start, columns.end].map(|column| column.min(TensorMemory::WIDEST.columns));
    (start / GRANULE) as usize..end.div_ceil(GRANULE) as usize
}
