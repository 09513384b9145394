//! Registers that belong to an asynchronous operation which has not been waited for.
//!
//! A `mov` neither reads nor writes one: register allocation makes its two registers the same, so
//! it only passes the reservation on.

use rustc_hash::FxHashSet;
use trace_device::queue::Mark;

use super::At;
use crate::program::{Op, Pc, Reg, Step};

#[derive(Clone, Copy, Default)]
pub(crate) struct Reservation {
    /// It holds until the queue's accesses before this are complete.
    pub until: Mark,
    /// The step that made it.
    pub owner: u32,
    /// The operation writes the register.
    pub is_result: bool,
    /// A `mov` passed it on, so overwriting the register does no harm.
    pub is_copy: bool,
}

/// The reservations of one warp's operations on one queue.
#[derive(Default)]
pub(crate) struct Scoreboard {
    registers: Vec<Reservation>,
    issued: Mark,
    complete: Mark,
    reported: FxHashSet<Pc>,
}

impl Scoreboard {
    #[inline]
    pub fn any_pending(&self) -> bool {
        self.issued > self.complete
    }

    /// Reserves a step's data and outputs until the accesses before `until` are complete.
    pub fn reserve(&mut self, at: At, until: Mark, register_count: usize) {
        self.issued = until;
        self.registers.resize(register_count, Reservation::default());
        for (registers, is_result) in [(&at.step.data, false), (&at.step.outputs, true)] {
            let reservation = Reservation { until, owner: at.pc as u32, is_result, is_copy: false };
            registers.iter().for_each(|register| self.registers[register.index()] = reservation);
        }
    }

    pub(super) fn complete(&mut self, mark: Mark) {
        self.complete = self.complete.max(mark);
    }

    #[inline]
    pub fn get(&self, register: Reg) -> Option<Reservation> {
        Some(self.registers[register.index()]).filter(|it| it.until > self.complete)
    }

    pub fn clear(&mut self, register: Reg) {
        self.registers[register.index()] = Reservation::default();
    }

    /// The newest pending result among a step's inputs.
    #[inline]
    pub fn read_by(&self, step: &Step) -> Option<(Reg, Reservation)> {
        let result = |input| Some((input, self.get(input).filter(|it| it.is_result)?));
        step.inputs().filter_map(result).max_by_key(|(_, reservation)| reservation.until)
    }

    /// Passes a reservation on if the step is a `mov`, and says whether it was.
    pub fn pass_through_move(&mut self, step: &Step, reservation: Reservation) -> bool {
        let is_move = matches!(&step.op, Op::Compute(compute) if compute.is_move);
        if is_move {
            let is_copy = self.get(step.outputs[0]).is_none_or(|old| old.is_copy);
            self.registers[step.outputs[0].index()] = Reservation { is_copy, ..reservation };
        }
        is_move
    }

    /// Whether this is the first hazard at the step `pc`.
    pub fn is_first_report(&mut self, pc: Pc) -> bool {
        self.reported.insert(pc)
    }
}
