//! Whether a plain load is no more than the first guess of a loop of compare-and-swap.
//!
//! A swap that succeeds confirms the guess, and one that fails replaces it. So the load's race is
//! harmless, unless its value is used on the way to the swap, or outlives a failed try.
//!
//! The search does not tell success from failure by their conditions. A value that comes to the
//! swap a second time has outlived a failure, and one that leaves the loop sooner is not followed.

use rustc_hash::FxHashSet;

use crate::flow::{self, Pc};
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
    /// It is written to memory, or chooses an address.
    Escapes,
}

/// How often a value has passed the swap.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Tries {
    None,
    One,
    More,
}

/// Whether the value of `load` may be used although `swap` has not confirmed it.
pub fn is_used_unconfirmed<C: Dataflow>(
    code: &C,
    load: Pc,
    swap: Pc,
    use_of: impl Fn(Pc, C::Register) -> Use,
) -> bool {
    let way = flow::between(code, load, swap);
    let rechecks = dependents(code, swap, &way);
    let mut open = Vec::from_iter(code.outputs(load).map(|it| (load + 1, it, Tries::None)));
    let mut seen = FxHashSet::default();
    while let Some((pc, holder, tries)) = open.pop() {
        let is_followed = tries == Tries::More || way.contains(&pc);
        if !is_followed || pc >= code.instruction_count() || !seen.insert((pc, holder, tries)) {
            continue;
        }
        let usage = code.inputs(pc).any(|it| it == holder).then(|| use_of(pc, holder));
        let is_stale_choice = usage == Some(Use::Decides) && tries == Tries::More;
        if usage == Some(Use::Escapes) || is_stale_choice || seen.len() > MOST_VISITS {
            return true;
        }
        // To compare the guess with what the swap found, or to choose between them, is the retry.
        let is_recheck = tries != Tries::None && rechecks.contains(&pc);
        let overwrites = is_recheck || !code.is_conditional(pc);
        let is_lost = overwrites && code.outputs(pc).any(|it| it == holder);
        let is_passed_on = usage == Some(Use::Computes) && !is_recheck;
        let holders = code.outputs(pc).filter(|_| is_passed_on).chain((!is_lost).then_some(holder));
        let tries = match tries {
            _ if pc != swap => tries,
            Tries::None => Tries::One,
            _ => Tries::More,
        };
        for holder in holders {
            open.extend(code.successors(pc).into_iter().map(|next| (next, holder, tries)));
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
