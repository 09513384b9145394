//! Values that are undefined, and not merely unknown. Computing with one does no harm, and
//! compilers do it. A simulator reports it where it is stored, makes an address or decides a
//! branch.

use super::LaneMask;

/// The lanes of one register whose value is undefined, and what gave it to them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Poison<M, Source> {
    /// Those lanes.
    pub lanes: M,
    /// What to blame. It means nothing if there are no lanes.
    pub source: Source,
}

impl<M: LaneMask, Source> Poison<M, Source> {
    /// The same, but only for `lanes`.
    #[inline]
    pub fn within(self, lanes: M) -> Self {
        Self { lanes: self.lanes & lanes, ..self }
    }

    /// What is undefined in a value computed from both. The first that has any lane is blamed.
    #[inline]
    pub fn or(self, other: Self) -> Self {
        let source = if self.lanes == M::EMPTY { other.source } else { self.source };
        Self { lanes: self.lanes | other.lanes, source }
    }

    /// What is undefined in this register once `lanes` of it are written with `new`.
    #[inline]
    pub fn overwritten(self, lanes: M, new: Self) -> Self {
        new.within(lanes).or(self.within(!lanes))
    }
}
