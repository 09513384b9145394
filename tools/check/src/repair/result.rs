//! What came of trying repairs, as plain data for reports.

use std::collections::BTreeSet;

use similar::TextDiff;

use super::flaw::Key;
use super::listing::Listing;
use super::patch::{Change, Edited, Sort};
use super::search::Record;
use super::timing::Cycles;

/// What is known of a finding's help.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Standing {
    /// It follows from the rule, and no run has settled it.
    #[default]
    Suggestion,
    /// The finding is gone under the repair of its input. It holds the index of its cause there.
    Proved(usize),
    /// Every form of it was tried, and none works.
    Refuted,
}

impl Standing {
    /// The name that reports use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Suggestion => "suggestion",
            Self::Proved(_) => "proved",
            Self::Refuted => "refuted",
        }
    }
}

/// The search for a repair of one input.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Repair {
    /// The parts of the repair that was proved, if one was. They were proved together.
    pub causes: Vec<Cause>,
    /// The user asked for it, so that it is the cheapest of a whole search.
    pub was_asked_for: bool,
    /// How many candidates of each sort were tried, by the sort's plural.
    pub tried: Vec<(u32, &'static str)>,
    /// The modelled time of the input, unless that hangs or waits for other groups.
    pub before: Option<Cycles>,
    /// Likewise with the repair.
    pub after: Option<Cycles>,
}

/// Changes that remove some findings together.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Cause {
    /// A sentence for each.
    pub changes: Vec<String>,
    /// They are what the findings' own help asks for.
    pub is_advised: bool,
    /// A unified diff without its header.
    pub diff: String,
    /// The same as edits of whole lines, in their order.
    pub replacements: Vec<Replacement>,
}

/// Text in place of some lines of the input.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Replacement {
    /// They count from 1. If there are none, the text goes where they would start.
    pub lines: std::ops::Range<u32>,
    /// Whole lines, with their endings.
    pub text: String,
}

/// The synchronisation that one launch does not need.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Redundancy {
    /// They can all go together.
    pub items: Vec<Redundant>,
    /// Why none are offered, or no more.
    pub withheld: Option<String>,
    /// The modelled time as the kernel is.
    pub before: Option<Cycles>,
    /// Likewise without the items.
    pub after: Option<Cycles>,
}

/// An instruction that can go, or be weaker.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Redundant {
    pub line: u32,
    pub instruction: String,
    /// What to do, in words.
    pub change: String,
    /// Of the modelled run, once the items before it are gone.
    pub cycles_saved: Option<i64>,
}

impl Cause {
    pub(super) fn new(listing: &Listing, input: &str, patch: &[Change], record: &Record) -> Self {
        let edited = Edited::new(listing, patch).text;
        let diff = TextDiff::from_lines(input, &edited);
        let replacement = |operation: &similar::DiffOp| {
            let old = operation.old_range();
            let text = diff.new_slices()[operation.new_range()].concat();
            Replacement { lines: old.start as u32 + 1..old.end as u32 + 1, text }
        };
        let changed = diff.ops().iter().filter(|it| it.tag() != similar::DiffTag::Equal);
        Self {
            changes: patch.iter().map(Change::to_string).collect(),
            is_advised: patch.iter().all(|change| record.advised.contains(change)),
            diff: diff.unified_diff().context_radius(2).to_string(),
            replacements: changed.map(replacement).collect(),
        }
    }
}

/// Parts a patch so that no flaw needs changes of two parts. `needs` has the flaws that come back
/// without each change. If some of the `flaws` came back without none, all is one part.
pub(super) fn parts(
    patch: &[Change],
    needs: &[BTreeSet<Key>],
    flaws: &[BTreeSet<Key>],
) -> Vec<(Vec<Change>, BTreeSet<usize>)> {
    let mut parts: Vec<(Vec<Change>, BTreeSet<usize>)> = Vec::new();
    for (change, keys) in patch.iter().zip(needs) {
        let mut own: BTreeSet<_> =
            (0..flaws.len()).filter(|&it| !flaws[it].is_disjoint(keys)).collect();
        let mut changes = vec![change.clone()];
        for (more, theirs) in Vec::from_iter(parts.extract_if(.., |(_, it)| !it.is_disjoint(&own)))
        {
            changes.extend(more);
            own.extend(theirs);
        }
        changes.sort();
        parts.push((changes, own));
    }
    let is_settled = needs.len() == patch.len()
        && parts.iter().all(|(_, own)| !own.is_empty())
        && parts.iter().map(|(_, own)| own.len()).sum::<usize>() == flaws.len();
    if !is_settled {
        return vec![(patch.into(), (0..flaws.len()).collect())];
    }
    parts.sort_by_key(|(_, own)| own.first().copied());
    parts
}

pub(super) fn plural(sort: Sort) -> &'static str {
    match sort {
        Sort::Tightening => "lower counts",
        Sort::Strengthening => "stronger scopes or orders",
        Sort::Correction => "other counts or parities",
        Sort::WaitStates => "wait states",
        Sort::Wait => "waits",
        Sort::Fence => "fences",
        Sort::Declaration => "new registers",
        Sort::Arrival => "arrivals",
        Sort::Await => "waits at split barriers",
        Sort::PhaseWait => "waits on mbarriers",
        Sort::LaneBarrier => "warp barriers",
        Sort::Barrier => "barriers",
        Sort::GroupBarrier => "cluster barriers",
        Sort::Move => "moves",
        Sort::Removal => "removals",
    }
}
