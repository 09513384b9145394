//! Work that may still be spent, counted in instructions so that no clock decides a verdict.

use trace_collector::RunSummary;

use crate::{Options, Outcome};

/// Starting a group and opening its trace take about as long as this many instructions.
pub(crate) const RUN_OVERHEAD: u64 = 8_000;
/// The most times that new code renews one budget.
const RENEWALS: u32 = 8;

/// What one run has cost. Analysing an event takes about as long as an instruction.
pub(super) fn cost_of(summary: &RunSummary, found: &Outcome) -> u64 {
    RUN_OVERHEAD + summary.steps + found.coverage.events
}

/// The budget of one sort of further run: groups, schedules or values.
pub(super) struct Budget {
    whole: u64,
    left: u64,
    renewals_left: u32,
    /// How many instructions had been reached at the last look.
    reached: usize,
}

impl Budget {
    pub fn new(options: &Options, found: &Outcome) -> Self {
        let whole = options.budget.unwrap_or(Options::BUDGET);
        Self { whole, left: whole, renewals_left: RENEWALS, reached: found.reached.len() }
    }

    /// How many runs of this cost are left.
    pub fn affords(&self, cost: u64) -> u64 {
        self.left / cost.max(1)
    }

    /// Pays for runs that have been merged into `found`. Those that reached new code are free, and
    /// start the budget again, since more may lie behind it.
    pub fn spend(&mut self, cost: u64, found: &Outcome) {
        let reached_new_code = found.reached.len() > self.reached;
        self.reached = found.reached.len();
        if reached_new_code && self.renewals_left > 0 {
            self.renewals_left -= 1;
            self.left = self.whole;
        } else {
            self.left = self.left.saturating_sub(cost);
        }
    }
}
