//! A cluster's port to global memory.

use trace_device::global::{Details, GlobalAccess, Port};
use trace_device::{DeviceMemory, Taint};
use trace_formats::AccessId;

use super::At;
use super::trace::Trace;

impl Trace<'_> {
    #[inline]
    pub fn global_port(&mut self) -> &mut Port {
        &mut self.recorder.global
    }

    #[inline]
    pub fn is_in_cohort(&self) -> bool {
        self.recorder.global.is_in_cohort()
    }

    /// Says whether the access must be recorded too.
    #[inline]
    pub fn note_global(&mut self, access: &GlobalAccess, memory: &DeviceMemory) -> bool {
        self.recorder.global.note(access, memory)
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

    pub fn define_global_source(
        &mut self,
        access: &GlobalAccess,
        details: &Details,
        memory: &DeviceMemory,
    ) -> Option<AccessId> {
        self.recorder.define_global_source(access, details, memory)
    }
}
