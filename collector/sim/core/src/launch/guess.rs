//! The parts of a launch that nobody stated, so that a checker can try other values for them.

use std::fmt;
use std::str::FromStr;
use std::sync::{Arc, LazyLock};

use super::Contents;
use crate::Error;

/// The words at the start of a buffer that [`Fill::Distinct`] gives values. The rest is unknown.
const DISTINCT_WORDS: u32 = 1 << 16;

/// A part of a launch that was assumed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Guess {
    /// The block.
    #[non_exhaustive]
    Block {
        /// Along how many axes the kernel reads its thread's position.
        axes: usize,
        /// The bound on threads that it was compiled for, if it has one.
        max_threads: Option<u32>,
    },
    /// The cluster, of a kernel that looks beyond its own CTA.
    Cluster,
    /// That there is dynamic shared memory at all.
    DynamicShared,
    /// The value of an integer argument.
    #[non_exhaustive]
    Integer {
        /// A name or position by which [`overrides`](super::LaunchFile::overrides) can set it.
        key: String,
        /// What was assumed.
        value: u64,
        /// The kernel may have been compiled for multiples of this alone.
        multiple_of: u64,
    },
    /// The contents of some buffer, which are unknown.
    Contents,
}

/// What the buffers hold whose contents a launch does not state, as 32-bit words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Fill {
    /// 0 everywhere.
    Zero,
    /// 1 everywhere.
    One,
    /// 0, 1, 2 and so on.
    Distinct,
}

impl Fill {
    /// Every fill.
    pub const ALL: &[Self] = &[Self::Zero, Self::One, Self::Distinct];

    pub(super) fn contents(self) -> Contents {
        static COUNTING: LazyLock<Arc<[u8]>> =
            LazyLock::new(|| (0..DISTINCT_WORDS).flat_map(u32::to_le_bytes).collect());
        match self {
            Self::Zero => Contents::zero(),
            Self::One => Contents::known(Vec::new(), Some(1u32.to_le_bytes().into())),
            Self::Distinct => Contents::Known { start: COUNTING.clone(), fill: None },
        }
    }
}

impl fmt::Display for Fill {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Zero => "zero",
            Self::One => "one",
            Self::Distinct => "distinct",
        })
    }
}

impl FromStr for Fill {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let found = Self::ALL.iter().copied().find(|fill| fill.to_string() == text);
        found.ok_or_else(|| Error::new("expected `zero`, `one` or `distinct`"))
    }
}
