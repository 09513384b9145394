//! The accesses that a stream has defined, and when it forgets them. A reader must hold them too,
//! so this bounds its memory, and keeps it in its cache where they would never be used again.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Access, AccessId};

/// The spans that all streams of a group may have defined, and the least and most for one stream.
const GROUP_SPANS: usize = 1 << 22;
const STREAM_SPANS: (usize, usize) = (1 << 11, 1 << 18);
/// What a definition counts for besides its spans. It keeps ids within `limits::DEFINITIONS`.
const OVERHEAD: usize = 8;
/// The spans after which a new stream is tested for being a scatter.
const TRIAL_SPANS: usize = 1 << 14;
/// For how many batches a scatter is forgotten at once, before it gets another chance to repeat.
const FORGETFUL_BATCHES: u32 = 1 << 11;

pub struct Definitions {
    ids: FxHashMap<Access, AccessId>,
    spans: usize,
    most_spans: usize,
    /// How often it has forgotten, and the accesses that it has sent since.
    pub era: u32,
    uses: usize,
    has_had_trial: bool,
    forgetful_batches: u32,
}

impl Definitions {
    /// For one of so many streams.
    pub fn new(streams: usize) -> Self {
        Self {
            ids: FxHashMap::default(),
            spans: 0,
            most_spans: (GROUP_SPANS / streams.max(1)).clamp(STREAM_SPANS.0, STREAM_SPANS.1),
            era: 0,
            uses: 0,
            has_had_trial: false,
            forgetful_batches: 0,
        }
    }

    /// The id of an access. `define` hears of it if it is new.
    #[inline]
    pub fn id_of(&mut self, access: Access, define: impl FnOnce(&Access)) -> AccessId {
        let next = AccessId(self.ids.len() as u32);
        *self.ids.entry(access).or_insert_with_key(|access| {
            self.spans += OVERHEAD + access.footprint.spans().len();
            define(access);
            next
        })
    }

    pub fn count_uses(&mut self, accesses: usize) {
        self.uses += accesses;
    }

    /// Called between batches. Says whether it has forgotten.
    pub fn forget_if_due(&mut self) -> bool {
        let is_full = self.spans >= self.most_spans;
        let is_on_trial = self.spans >= TRIAL_SPANS && !self.has_had_trial;
        self.has_had_trial |= is_on_trial;
        let hardly_repeats = self.uses < self.ids.len() + self.ids.len() / 8;
        self.forgetful_batches = match self.forgetful_batches {
            _ if !hardly_repeats => 0,
            0 if is_full || is_on_trial && self.has_no_common_shape() => FORGETFUL_BATCHES,
            left => left.saturating_sub(1),
        };
        let forgets = is_full || self.forgetful_batches > 0;
        if forgets {
            self.ids.clear();
            self.spans = 0;
            self.uses = 0;
            self.era += 1;
        }
        forgets
    }

    /// The first trip of a long loop does not repeat either, but it has few footprints.
    fn has_no_common_shape(&self) -> bool {
        let footprints: FxHashSet<_> = self.ids.keys().map(|access| &access.footprint).collect();
        footprints.len() > self.ids.len() - self.ids.len() / 8
    }
}
