//! Branches and exits, and steps whose guard is unknown.

use trace_formats::{Event, Op as Record};

use super::registers::Doubt;
use super::warp::{State, Strand};
use super::{At, Flow, Lost, Machine, Mask, partition};
use crate::analysis::region;
use crate::program::{Op, Pc, Reg};

impl<'k> Machine<'k> {
    #[inline]
    pub(super) fn branch(&mut self, at: At, strand: &mut Strand, target: Pc) -> Flow {
        if at.lanes == strand.lanes {
            strand.pc = target;
        } else {
            self.split(at, strand, target, at.lanes);
            strand.pc += 1;
        }
        Flow::Go
    }

    /// Sends some of a strand's lanes to `target`.
    fn split(&mut self, at: At, strand: &mut Strand, target: Pc, lanes: Mask) {
        let warp = &mut self.warps[at.warp];
        if at.step.join != self.program.exit() {
            warp.expect_at(at.step.join, strand.lanes);
        }
        strand.lanes &= !lanes;
        warp.put(Strand::ready(target, lanes));
    }

    pub(super) fn switch(
        &mut self,
        at: At,
        strand: &mut Strand,
        index: Reg,
        targets: &[Pc],
    ) -> Result<Flow, Lost> {
        let registers = &self.warps[at.warp].registers;
        let doubt = registers.doubt(index).within(at.lanes);
        if doubt.lanes != 0 {
            return self.pass_over(at, strand, doubt);
        }
        let ways = partition(at.lanes, |lane| targets.get(registers.lane(index, lane) as usize));
        let ways: Option<Vec<_>> = ways.map(|(target, lanes)| Some((*target?, lanes))).collect();
        for (target, lanes) in ways.ok_or("the index is past the end of the branch table")? {
            self.split(at, strand, target, lanes);
        }
        strand.pc += 1;
        Ok(Flow::Pause)
    }

    pub(super) fn exit(&mut self, at: At, strand: &mut Strand) -> Flow {
        let warp = &mut self.warps[at.warp];
        warp.registers.live &= !std::mem::take(&mut strand.lanes);
        warp.rouse(|state| state == State::Parked);
        if !warp.has_exited() {
            return Flow::Pause;
        }
        let (cta, site) = (warp.cta, self.site(at));
        self.record(at, &Event::new(site, Record::Exit));
        self.leave_barriers(at.warp, cta);
        Flow::Yield
    }

    /// Runs a step whose guard is unknown in some lanes. `at` has the lanes that the stand-ins choose.
    #[cold]
    pub(super) fn step_in_doubt(
        &mut self,
        at: At<'k>,
        strand: &mut Strand,
        doubt: Doubt,
    ) -> Result<Flow, Lost> {
        match &at.step.op {
            Op::Branch(_) | Op::Switch { .. } => return self.pass_over(at, strand, doubt),
            Op::Trap if at.lanes & !doubt.lanes == 0 => {
                strand.pc += 1;
                return Ok(Flow::Go);
            }
            Op::Store(memory) | Op::Atomic(memory, _)
                if memory.is_strong() && at.step.reach.meets(self.program.facts.polled) => {}
            _ if at.step.is_unchecked() => return self.guess(at, strand, doubt),
            _ => {}
        }
        Err(self.explain(doubt, "whether the instruction runs"))
    }

    /// Runs an unchecked step as the stand-ins would have it, and makes unknown what it may have changed.
    fn guess(&mut self, at: At<'k>, strand: &mut Strand, doubt: Doubt) -> Result<Flow, Lost> {
        match &at.step.op {
            _ if at.lanes == 0 => {}
            Op::Compute(compute) => {
                self.warps[at.warp].registers.compute(compute, at.step.outputs[0], at.lanes)
            }
            Op::MatrixTile(_) => {
                self.warps[at.warp].registers.forget(&at.step.outputs, at.lanes, doubt.cause)
            }
            _ => _ = self.perform_alone(at, strand)?,
        }
        at.step.outputs.iter().for_each(|&output| self.warps[at.warp].registers.add_doubt(output, doubt));
        self.forget_memory(at.warp, at.step.written(), doubt);
        strand.pc += 1;
        Ok(Flow::Go)
    }

    /// Moves the lanes whose way is unknown to the branch's join, if nothing on the way is checked.
    fn pass_over(&mut self, at: At, strand: &mut Strand, doubt: Doubt) -> Result<Flow, Lost> {
        let (program, registers) = (self.program, &mut self.warps[at.warp].registers);
        let region = self
            .regions
            .entry(at.pc)
            .or_insert_with(|| region::of_branch(&program.steps, at.pc, program.facts.polled));
        let Some(region) =
            region.as_ref().filter(|region| !region.is_collective || doubt.lanes == registers.live)
        else {
            return Err(self.explain(doubt, "the branch"));
        };
        registers.forget(&region.outputs, doubt.lanes, doubt.cause);
        let written = region.written;
        self.forget_memory(at.warp, written, doubt);
        if doubt.lanes == strand.lanes {
            strand.pc = at.step.join;
        } else {
            // The other lanes come to this step again, and know their way.
            self.split(at, strand, at.step.join, doubt.lanes);
        }
        Ok(Flow::Go)
    }
}
