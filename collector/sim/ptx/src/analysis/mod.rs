//! What can be told about a program before it runs. All of it errs towards doing more work.
//!
//! [`annotate`] runs once for each entry. What depends on where the parameters point is worked out
//! for each launch, in a [`LaunchPlan`].

mod demand;
mod exchanges;
mod facts;
mod idioms;
mod plan;
mod reach;
mod region;
mod retry;
mod usage;

pub(crate) use facts::Facts;
pub(crate) use plan::LaunchPlan;
pub(crate) use region::RegionEffects;
use trace_device::flow::Joins;

use crate::program::{Op, Program};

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
    idioms::find(&mut program.steps);
    usage::find(program);
    exchanges::find(program);
}
