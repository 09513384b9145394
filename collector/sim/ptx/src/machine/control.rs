//! Branches and exits.

use trace_formats::{Event, Op as Record};

use super::warp::{State, Strand};
use super::{At, Flow, Lost, Machine, Mask, partition};
use crate::program::{Pc, Reg};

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
    pub(super) fn split(&mut self, at: At, strand: &mut Strand, target: Pc, lanes: Mask) {
        let warp = &mut self.warps[at.warp];
        if at.step.join != self.program.exit() {
            warp.expect_at(at.step.join, strand.lanes);
        }
        strand.lanes &= !lanes;
        warp.put(Strand::ready(target, lanes));
    }

    pub(super) fn switch(
        &mut self,
        at: At<'k>,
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
        let cta = warp.cta;
        let site = self.site(at);
        self.record(at, &Event::new(site, Record::Exit));
        self.leave_barriers(at.warp, cta);
        Flow::Yield
    }
}
