//! What lies between a branch and its join, for passing over a branch whose condition is unknown.

use trace_device::flow::Region;

use crate::program::{Idiom, Op, Pc, Program, Reach, Reg, Step, WarpOp};

/// The effects that any path through a region can have. A `trap` is taken not to be reached.
#[derive(Debug, Default)]
pub(crate) struct RegionEffects {
    pub outputs: Vec<Reg>,
    /// The reaches of its stores, each once.
    pub written: Vec<Reach>,
    /// Its steps that can touch global memory.
    pub global_accesses: Vec<Pc>,
    /// Lanes exchange values in it, so it can be passed over only by a whole warp.
    pub is_collective: bool,
    /// Some step in it is checked, and [can be speculated](Step::can_be_speculated).
    pub needs_speculation: bool,
    /// It has an [`Idiom::Retry`].
    pub retries: bool,
    /// The branch can run again before its join.
    pub loops: bool,
}

impl RegionEffects {
    /// Those of the branch at `branch`, unless something in its region must be followed. `polled`
    /// is the memory whose writes may be signals.
    pub(super) fn new(program: &Program, branch: Pc, polled: Reach) -> Option<Self> {
        let region = Region::new(program, branch, program.steps[branch].join);
        let mut effects = Self { loops: region.loops, ..Self::default() };
        for pc in region.instructions() {
            effects.add(&program.steps[pc], polled)?;
            effects.global_accesses.extend(program.steps[pc].is_global.then_some(pc));
        }
        effects.outputs.sort_unstable_by_key(|output| output.0);
        effects.outputs.dedup();
        Some(effects)
    }

    fn add(&mut self, step: &Step, polled: Reach) -> Option<()> {
        match &step.op {
            Op::Branch(_) | Op::Switch { .. } | Op::Trap | Op::ActiveLanes => {}
            Op::Warp { kind, .. } if !matches!(kind, WarpOp::Sync) => self.is_collective = true,
            _ if step.can_be_speculated() => {
                self.needs_speculation = true;
                self.retries |= step.idiom == Some(Idiom::Retry);
                self.is_collective |=
                    !matches!(step.op, Op::Load(_) | Op::Atomic(..) | Op::Mbarrier(_));
            }
            _ if step.is_unchecked() && !step.may_signal(polled) => {}
            _ => return None,
        }
        if step.written() != Reach::NONE && !self.written.contains(&step.written()) {
            self.written.push(step.written());
        }
        self.outputs.extend(&step.outputs);
        Some(())
    }
}
