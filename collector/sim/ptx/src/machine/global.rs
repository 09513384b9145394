//! What a cluster adds to the device crate's recording of global memory.

use trace_device::global::{Details, GlobalAccess};
use trace_device::{DeviceMemory, Taint};

use super::At;
use super::trace::Trace;

impl Trace<'_> {
    #[inline]
    pub fn is_in_cohort(&self) -> bool {
        self.recorder.global.is_in_cohort()
    }

    /// Notes that what a step touches in global memory, if anything, depends on `taint`.
    pub fn note_unplaced(&mut self, at: At, taint: Taint) {
        if at.step.is_global {
            let instruction = at.step.instruction;
            let line = self.plan.program.listing.instructions[instruction].line;
            self.recorder.global.note_unknown(instruction as u32, line, taint);
        }
    }

    /// Returns how many accesses it has recorded.
    pub fn record_global(
        &mut self,
        access: &GlobalAccess,
        details: &Details,
        memory: &DeviceMemory,
    ) -> usize {
        let warp = access.agent.index();
        if access.operation.writes() {
            self.record_convergence(warp);
        } else if !details.collective {
            self.note_read(warp);
        }
        self.recorder.record_global(access, details, memory)
    }
}
