//! What can be told about a program before it runs. All of it errs towards doing more work.
//!
//! [`annotate`] runs once for each entry. What depends on where the parameters point is worked out
//! for each launch, in a [`LaunchPlan`].

mod allocations;
mod bases;
mod choices;
pub(crate) mod cooperation;
mod demand;
mod evaluations;
mod exchanges;
mod facts;
mod guesses;
mod idioms;
mod liveness;
mod plan;
mod reach;
mod region;
mod retry;
mod usage;
mod warpgroups;

pub(crate) use facts::Facts;
pub(crate) use plan::LaunchPlan;
pub(crate) use region::RegionEffects;
use trace_device::flow::Joins;

use crate::program::{Op, Program, Space};

/// Fills in what holds for every launch: the joins of branches, the idioms, and what becomes of
/// loaded values.
pub(crate) fn annotate(program: &mut Program) {
    let joins = Joins::new(program);
    let exit = program.exit();
    for pc in 0..exit {
        let step = &mut program.steps[pc];
        if matches!(step.op, Op::Branch(_) | Op::Switch { .. }) {
            let successors = step.successors(pc);
            let join = if successors[..] == [pc + 1] { pc + 1 } else { joins.of(pc).min(exit) };
            step.join = join;
            program.steps[join].is_join |= successors.len() > 1;
        }
    }
    idioms::find(program);
    allocations::find(program);
    idioms::find_rounding(&mut program.steps, Space::may_be_shared);
    usage::find(program, usage::Loads::Shared);
    exchanges::find(program, Space::may_be_shared);
    bases::find(program);
    warpgroups::find_missing_fences(program);
}

/// Adds the same for the values that pass through global memory, which only a cohort records.
fn annotate_global(program: &mut Program) {
    idioms::find_rounding(&mut program.steps, Space::may_be_global);
    usage::find(program, usage::Loads::Global);
    exchanges::find(program, |space| space.may_be_shared() || space.may_be_global());
    cooperation::find_guards(program);
}
