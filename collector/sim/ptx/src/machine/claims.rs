//! Registers that belong to an asynchronous operation which has not been waited for.
//!
//! Touching those of a `wgmma` is a hazard. Using those of a `tcgen05.ld` waits for it. A `mov`
//! does neither: register allocation makes its two registers one, so it only passes the claim on.

use rustc_hash::FxHashSet;
use trace_formats::Op as Record;

use super::record::queue_id;
use super::{At, Machine};
use crate::program::{Op, Pc, Queue, Reg, Step};

/// The claims of one warp's operations on one queue. They are timed by its count of accesses.
#[derive(Default)]
pub(super) struct Claims {
    registers: Vec<Claim>,
    issued: u64,
    complete: u64,
    reported: FxHashSet<Pc>,
}

#[derive(Clone, Copy, Default)]
struct Claim {
    /// It holds until this many accesses are complete.
    until: u64,
    owner: u32,
    is_result: bool,
    /// A `mov` made it, so overwriting the register does no harm.
    is_copy: bool,
}

impl Claims {
    #[inline]
    fn any_pending(&self) -> bool {
        self.issued > self.complete
    }

    /// Claims a step's data and outputs until `accesses` accesses are complete.
    pub fn issue(&mut self, at: At, accesses: u64, register_count: usize) {
        self.issued = accesses;
        self.registers.resize(register_count, Claim::default());
        for (registers, is_result) in [(&at.step.data, false), (&at.step.outputs, true)] {
            let claim = Claim { until: accesses, owner: at.pc as u32, is_result, is_copy: false };
            registers.iter().for_each(|register| self.registers[register.index()] = claim);
        }
    }

    pub fn complete(&mut self, accesses: u64) {
        self.complete = self.complete.max(accesses);
    }

    #[inline]
    fn on(&self, register: Reg) -> Option<Claim> {
        Some(self.registers[register.index()]).filter(|claim| claim.until > self.complete)
    }

    /// The newest pending result among a step's inputs.
    #[inline]
    fn read_by(&self, step: &Step) -> Option<(Reg, Claim)> {
        let results = step
            .inputs()
            .filter_map(|input| Some((input, self.on(input).filter(|claim| claim.is_result)?)));
        results.max_by_key(|(_, claim)| claim.until)
    }

    /// Passes a claim on if the step is a `mov`, and says whether it was.
    fn renames(&mut self, step: &Step, claim: Claim) -> bool {
        let is_move = matches!(&step.op, Op::Compute(compute) if compute.is_move);
        if is_move {
            let is_copy = self.on(step.outputs[0]).is_none_or(|old| old.is_copy);
            self.registers[step.outputs[0].index()] = Claim { is_copy, ..claim };
        }
        is_move
    }
}

impl Machine<'_> {
    /// Looks at the registers of a step that is about to run.
    #[inline(always)]
    pub(super) fn check_claims(&mut self, at: At) {
        if self.warps[at.warp].products.any_pending() && at.lanes != 0 {
            self.check_products(at);
        }
        if self.warps[at.warp].loads.any_pending() && at.lanes != 0 {
            self.await_loads(at);
        }
    }

    /// Records a touch of a register that a `wgmma` owns.
    fn check_products(&mut self, at: At) {
        let claims = &mut self.warps[at.warp].products;
        let read = claims.read_by(at.step);
        if read.is_some_and(|(_, claim)| claims.renames(at.step, claim)) {
            return;
        }
        let accumulates =
            |claim: Claim| match (&self.program.steps[claim.owner as usize].op, &at.step.op) {
                (Op::Wgmma(last), Op::Wgmma(next)) => claim.is_result && last.n == next.n,
                _ => false,
            };
        let mut touch = read.map(|(register, claim)| (register, claim, false));
        for &output in &at.step.outputs {
            match claims.on(output) {
                Some(claim) if claim.is_copy => claims.registers[output.index()] = Claim::default(),
                Some(claim) if !accumulates(claim) => touch = touch.or(Some((output, claim, true))),
                _ => {}
            }
        }
        if let Some((register, claim, write)) = touch.filter(|_| claims.reported.insert(at.pc)) {
            let register = self.recorder.text(&self.program.registers[register.index()].name);
            let owner = self.site(self.at(at.warp, claim.owner as Pc, 0));
            self.record_op(
                at,
                Record::TouchRegister { register, owner, queue: queue_id(Queue::Wgmma), write },
            );
        }
    }

    /// Records that a `tcgen05.ld` is complete if the step uses its result.
    fn await_loads(&mut self, at: At) {
        let warp = &mut self.warps[at.warp];
        let read = warp.loads.read_by(at.step);
        if read.is_some_and(|(_, claim)| warp.loads.renames(at.step, claim)) {
            return;
        }
        at.step
            .outputs
            .iter()
            .for_each(|output| warp.loads.registers[output.index()] = Claim::default());
        if let Some((_, claim)) = read {
            let live = warp.registers.live;
            let cycle = warp.queues[Queue::TensorLoad as usize].idle_at;
            self.drain(at.with(live), Queue::TensorLoad, claim.until, cycle);
        }
    }
}
