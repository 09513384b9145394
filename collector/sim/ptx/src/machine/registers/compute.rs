//! Arithmetic on a warp's registers, and which lanes of its result are unknown.

use trace_device::ones;

use super::Registers;
use crate::arithmetic::{Row, Shortcut};
use crate::machine::{Mask, Unknown, lanes_where};
use crate::program::{Compute, Reg};

impl Registers {
    #[inline]
    pub fn compute(&mut self, compute: &Compute, output: Reg, lanes: Mask) {
        let (mut unknown_lanes, mut varies, mut origin) = (0, false, 0);
        for operand in compute.operands {
            let slot = &self.slots[operand.index()];
            unknown_lanes |= slot.unknown.lanes();
            varies |= slot.varies;
            origin = origin.max(slot.origin);
        }
        if unknown_lanes & lanes == 0 {
            self.apply(compute, output, lanes, varies, Unknown::NONE);
        } else {
            self.apply_to_unknown(compute, output, lanes, varies);
        }
        self.slots[output.index()].origin = origin;
    }

    #[inline(never)]
    fn apply_to_unknown(&mut self, compute: &Compute, output: Reg, lanes: Mask, varies: bool) {
        match self.result_unknown(compute, lanes) {
            unknown if unknown.leaves_no_bits(lanes) => {
                _ = self.set_unknown(output, lanes, unknown)
            }
            unknown => self.apply(compute, output, lanes, varies, unknown),
        }
    }

    /// `varies` says whether any operand does.
    #[inline(always)]
    fn apply(
        &mut self,
        compute: &Compute,
        output: Reg,
        lanes: Mask,
        varies: bool,
        mut unknown: Unknown,
    ) {
        if !varies {
            let scalars = compute.operands.map(|operand| self.slots[operand.index()].scalar);
            self.set_all(output, lanes, compute.function.one(scalars), unknown);
        } else if lanes.is_power_of_two() {
            let lane = lanes.trailing_zeros() as usize;
            let value =
                compute.function.one(compute.operands.map(|operand| self.lane(operand, lane)));
            self.set_all(output, lanes, value, unknown);
        } else {
            let mut rows = [0; 4];
            for (row, operand) in rows.iter_mut().zip(compute.operands) {
                *row = self.current_row(operand);
            }
            let spare = self.spare as usize;
            let (below, rest) = self.rows.split_at_mut(spare);
            let (values, above) = rest.split_first_mut().expect("the spare row exists");
            let row = |index: usize| match rows[index].checked_sub(spare + 1) {
                Some(index) => &above[index].0,
                None => &below[rows[index]].0,
            };
            compute.function.all([row(0), row(1), row(2), row(3)], &mut values.0);
            if unknown.any() && self.is_coarse(compute, &self.rows[spare].0, unknown) {
                unknown.taint = unknown.taint.coarse();
            }
            self.set_from_spare(output, lanes, unknown);
        }
    }

    /// Whether stand-ins that differ from lane to lane have given one result, as other data need
    /// not. See [`Taint::coarse`](trace_device::Taint::coarse).
    #[inline]
    fn is_coarse(&self, compute: &Compute, results: &Row, unknown: Unknown) -> bool {
        let lanes = unknown.lanes();
        let Some(first) = ones(lanes).next() else { return false };
        let is_uniform = |row: &Row| ones(lanes).all(|lane| row[lane] == row[first]);
        if !is_uniform(results) {
            return false;
        }
        let is_unknown = |operand: &&Reg| self.unknown(**operand).lanes() & lanes != 0;
        let mut inputs = compute.operands.iter().filter(is_unknown);
        // Two unknown operands that give one sum or maximum are one pair, in either order.
        let may_be_a_comparison = results[first] <= 1;
        (may_be_a_comparison || inputs.clone().count() == 1)
            && inputs.any(|it| !is_uniform(&self.rows[self.slots[it.index()].row as usize].0))
    }

    fn result_unknown(&mut self, compute: &Compute, lanes: Mask) -> Unknown {
        let [a, b, c, _] = compute.operands;
        match compute.shortcut {
            Shortcut::None => self.unknown_in_any(&compute.operands).within(lanes),
            Shortcut::Absorbs(value) => {
                let decided = self.known_to_be(a, value) | self.known_to_be(b, value);
                self.unknown_in_any(&[a, b]).within(lanes & !decided)
            }
            Shortcut::Selects => {
                let first = self.truth(c);
                let choice = self.unknown(c).within(lanes);
                let a = self.unknown(a).within(lanes & (first | choice.lanes()));
                a.or(self.unknown(b).within(lanes & (!first | choice.lanes()))).or(choice)
            }
        }
    }

    fn known_to_be(&self, register: Reg, value: u64) -> Mask {
        let known = !self.unknown(register).lanes();
        match self.uniform(register) {
            Some(all) if all == value => known,
            Some(_) => 0,
            None => lanes_where(known, |lane| self.lane(register, lane) == value),
        }
    }
}
