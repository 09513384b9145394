//! When to record that a warp's lanes have met at a matrix instruction.
//!
//! That bears only on reads that no barrier has followed, and only once the warp writes or signals.
//! So the event is held back, and the usual loop of reads, products and a barrier has none.

use trace_formats::Op as EventOp;

use super::trace::Trace;
use super::{At, Mask};
use crate::program::Pc;

/// What has followed the last read that a warp's lanes made one by one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum LastRead {
    /// A barrier of all lanes.
    #[default]
    Ordered,
    Open,
    /// The matrix instruction at this step, which the trace does not show yet.
    BeforeMatrix(Pc),
    /// A matrix instruction that the trace shows.
    Converged,
}

impl Trace<'_> {
    /// Call it before a read by separate lanes is recorded.
    #[inline]
    pub(super) fn note_read(&mut self, warp: usize) {
        // Without mbarriers no single lane releases a buffer, and the next barrier is near.
        if self.plan.facts.has_mbarriers {
            self.record_convergence(warp);
        }
        self.last_reads[warp] = LastRead::Open;
    }

    #[inline]
    pub fn note_matrix_instruction(&mut self, at: At) {
        if self.last_reads[at.warp] == LastRead::Open {
            self.last_reads[at.warp] = LastRead::BeforeMatrix(at.pc);
        }
    }

    /// Call it before a write or a signal is recorded.
    #[inline]
    pub(super) fn record_convergence(&mut self, warp: usize) {
        if let LastRead::BeforeMatrix(pc) = self.last_reads[warp] {
            self.last_reads[warp] = LastRead::Converged;
            self.record_op(At::new(self.plan, warp, pc, Mask::MAX), EventOp::Converge);
        }
    }

    /// Records that the lanes of `at` have passed each other what some loads read.
    pub fn record_exchange(&mut self, at: At) {
        if self.last_reads[at.warp] == LastRead::Ordered {
            return;
        }
        for &load in at.step.exchanged_loads() {
            let instruction = self.plan.program.steps[load].instruction;
            if let Some(load) = self.recorder.known_site(instruction) {
                self.record_op(at, EventOp::Exchange { load });
            }
        }
    }
}
