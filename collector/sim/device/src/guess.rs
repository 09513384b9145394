//! Whether a plain load is no more than the first guess of a loop of compare-and-swap.
//!
//! A swap that succeeds confirms the guess, and one that fails replaces it. So the load's race is
//! harmless, unless its value is used on the way to the swap, on a path that skips the swap, or
//! after it has outlived a failed try.
//!
//! The search does not tell success from failure by their conditions. A value that comes to the
//! swap a second time has outlived a failure, and one that leaves the loop sooner is not followed.

use rustc_hash::FxHashSet;

use crate::flow::{self, Pc, Region};
use crate::poll::Dataflow;

/// The steps that one search may take. Past that, the value may go anywhere.
const MOST_VISITS: usize = 1 << 15;

/// How a register's value matters to an instruction that reads it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    /// It goes into the outputs.
    Computes,
    /// It goes no further, as an operand of a compare-and-swap.
    Ends,
    /// It is tested. That may decide whether to try the swap at all.
    Decides,
    /// It decides whether to try the swap, and nothing else.
    Skips,
    /// It decides a branch whose sides do nothing but compute.
    Branches {
        /// Where they meet.
        join: Pc,
    },
    /// It is written to memory, or chooses an address.
    Escapes,
}

/// What has become of a value at the swap.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Standing {
    /// It is on its way there.
    Untried,
    /// It has gone round the swap.
    Skipped,
    /// It has passed once, and may have been confirmed.
    Tried,
    /// It has passed twice.
    Stale,
}

impl Standing {
    fn forbids(self, usage: Use) -> bool {
        match usage {
            Use::Computes | Use::Ends => false,
            Use::Skips | Use::Branches { .. } => self == Self::Stale,
            Use::Decides => matches!(self, Self::Skipped | Self::Stale),
            Use::Escapes => true,
        }
    }

    fn has_passed(self) -> bool {
        matches!(self, Self::Tried | Self::Stale)
    }

    fn after_swap(self) -> Self {
        match self {
            Self::Untried => Self::Tried,
            Self::Skipped => Self::Skipped,
            Self::Tried | Self::Stale => Self::Stale,
        }
    }
}

/// Whether the value of `load` may be used although `swap` has not confirmed it. `is_live` says
/// whether a register may still be read from an instruction on.
pub fn is_used_unconfirmed<C: Dataflow>(
    code: &C,
    load: Pc,
    swap: Pc,
    use_of: impl Fn(Pc, C::Register) -> Use,
    is_live: impl Fn(Pc, C::Register) -> bool,
) -> bool {
    let way = flow::between(code, load, swap);
    let rechecks = dependents(code, swap, &way);
    let mut open = Vec::from_iter(code.outputs(load).map(|it| (load + 1, it, Standing::Untried)));
    // Where values lie if the swap's own predicate turns it off. Triton gives a predicate to each
    // swap of a loop that loads afresh, so there it counts only if the guess is seen to decide it.
    let mut passed_over = Vec::new();
    let mut may_be_off = code.is_conditional(swap) && way.contains(&(swap + 1));
    let mut seen = FxHashSet::default();
    while let Some((pc, holder, standing)) = open.pop() {
        let standing = match standing {
            _ if way.contains(&pc) => standing,
            Standing::Untried => Standing::Skipped,
            Standing::Tried => continue,
            Standing::Skipped | Standing::Stale => standing,
        };
        let is_followed = pc < code.instruction_count() && is_live(pc, holder);
        if !is_followed || !seen.insert((pc, holder, standing)) {
            continue;
        }
        let usage = code.inputs(pc).any(|it| it == holder).then(|| use_of(pc, holder));
        if usage.is_some_and(|it| standing.forbids(it)) || seen.len() > MOST_VISITS {
            return true;
        }
        if (pc, standing) == (swap, Standing::Untried) {
            passed_over.push((swap + 1, holder, Standing::Skipped));
            may_be_off |= usage == Some(Use::Skips);
            if may_be_off {
                open.append(&mut passed_over);
            }
        }
        if let Some(Use::Branches { join }) = usage.filter(|_| !standing.has_passed()) {
            // Whatever either side computes tells afterwards which way the guess has led.
            let region = Region::new(code, pc, join);
            let results = region.instructions().flat_map(|pc| code.outputs(pc));
            open.extend(results.map(|result| (join, result, standing)));
        }
        // To compare the guess with what the swap found, or to choose between them, is the retry.
        let is_recheck = standing.has_passed() && rechecks.contains(&pc);
        let overwrites = is_recheck || !code.is_conditional(pc);
        let is_lost = overwrites && code.outputs(pc).any(|it| it == holder);
        let is_passed_on = usage == Some(Use::Computes) && !is_recheck;
        let holders = code.outputs(pc).filter(|_| is_passed_on).chain((!is_lost).then_some(holder));
        let standing = if pc == swap { standing.after_swap() } else { standing };
        for holder in holders {
            open.extend(code.successors(pc).into_iter().map(|next| (next, holder, standing)));
        }
    }
    false
}

/// The instructions of `way` that take something which comes from the result of `swap`.
fn dependents(code: &impl Dataflow, swap: Pc, way: &FxHashSet<Pc>) -> FxHashSet<Pc> {
    let mut found = FxHashSet::default();
    let mut open = Vec::from_iter(code.outputs(swap).map(|it| (swap + 1, it)));
    let mut seen = FxHashSet::default();
    while let Some((pc, holder)) = open.pop() {
        if pc == swap || !way.contains(&pc) || !seen.insert((pc, holder)) {
            continue;
        }
        let reads = code.inputs(pc).any(|it| it == holder);
        found.extend(reads.then_some(pc));
        let is_kept = code.is_conditional(pc) || code.outputs(pc).all(|it| it != holder);
        for holder in code.outputs(pc).filter(|_| reads).chain(is_kept.then_some(holder)) {
            open.extend(code.successors(pc).into_iter().map(|next| (next, holder)));
        }
    }
    found
}
