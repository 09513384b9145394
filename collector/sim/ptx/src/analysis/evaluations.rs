//! Which evaluations a run keeps. Products cost far more than all else in a kernel that has them.

use trace_device::DeviceMemory;
use trace_device::global::Tracking;

use super::demand;
use crate::program::evaluation::Evaluation;
use crate::program::{Demand, Step};

/// Drops those that only a launch that is computed has a use for.
pub(super) fn drop_signals(steps: &mut [Step]) {
    for step in steps {
        step.evaluation.take_if(|it| matches!(**it, Evaluation::Signal(_)));
    }
}

/// For a run whose results nobody reads: keeps them only if the launch states its data, and what
/// they compute may decide a branch or an address.
pub(super) fn keep_if_deciding(
    steps: &mut [Step],
    registers: usize,
    tracking: Tracking,
    memory: &DeviceMemory,
) {
    drop_signals(steps);
    let has_results = |step: &Step| step.evaluation.is_some() && !step.outputs.is_empty();
    let mut decides = false;
    if steps.iter().any(has_results) && memory.has_stated_data() {
        demand::propagate(steps, registers, tracking);
        decides = steps.iter().any(|it| has_results(it) && it.demand.includes(Demand::DECIDES));
    }
    if !decides {
        steps.iter_mut().for_each(|step| step.evaluation = None);
    }
}
