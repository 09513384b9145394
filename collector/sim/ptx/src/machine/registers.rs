//! A warp's registers.
//!
//! Invariant: a value that is the same in all lanes, or that has no bits, takes no row of lanes
//! and costs one operation. The lanes of threads that have exited hold nothing of meaning.

use trace_sim::{Taint, ones};

use super::Mask;
use crate::arithmetic::{LANES, Row, Shortcut};
use crate::program::{Compute, Reg};

/// The lanes of a value that are unknown, and why.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Doubt {
    pub lanes: Mask,
    pub cause: Taint,
}

impl Doubt {
    pub const NONE: Self = Self { lanes: 0, cause: Taint::KNOWN };

    #[inline]
    pub fn new(lanes: Mask, cause: Taint) -> Self {
        if lanes == 0 || cause.is_known() { Self::NONE } else { Self { lanes, cause } }
    }

    #[inline]
    pub fn within(self, lanes: Mask) -> Self {
        Self::new(self.lanes & lanes, self.cause)
    }

    #[inline]
    pub fn or(self, other: Self) -> Self {
        Self { lanes: self.lanes | other.lanes, cause: self.cause.join(other.cause) }
    }

    #[inline]
    pub fn add(&mut self, lane: usize, taint: Taint) {
        *self = self.or(Self::new(1 << lane, taint));
    }

    #[inline]
    pub fn of(self, lane: usize) -> Taint {
        if self.lanes >> lane & 1 == 1 { self.cause } else { Taint::KNOWN }
    }

    /// Whether none of `lanes` has even a stand-in.
    #[inline]
    pub fn blanks(self, lanes: Mask) -> bool {
        !self.cause.has_bits() && lanes & !self.lanes == 0
    }
}

#[derive(Clone, Copy, Default)]
struct Slot {
    /// The value of every lane, unless it `varies`.
    scalar: u64,
    /// Its entry of `rows`, or 0 until it needs one.
    row: u32,
    doubt: Doubt,
    /// The load of shared memory that it was computed from, as the warp numbers them; 0 for none.
    origin: u32,
    /// The lanes that are not zero, once somebody has asked.
    truth: Option<Mask>,
    varies: bool,
    /// Its row is up to date.
    is_spread: bool,
}

pub(super) struct Registers {
    slots: Vec<Slot>,
    rows: Vec<Row>,
    /// The threads that exist and have not exited.
    pub live: Mask,
}

impl Registers {
    /// `count` registers that hold zero.
    pub fn new(count: usize, live: Mask) -> Self {
        Self { slots: vec![Slot::default(); count], rows: vec![[0; LANES]], live }
    }

    #[inline]
    pub fn doubt(&self, register: Reg) -> Doubt {
        self.slots[register.index()].doubt
    }

    #[inline]
    pub fn doubts(&self, registers: &[Reg]) -> Doubt {
        registers.iter().fold(Doubt::NONE, |all, &register| all.or(self.doubt(register)))
    }

    /// The value that all lanes share, if they do.
    #[inline]
    pub fn uniform(&self, register: Reg) -> Option<u64> {
        let slot = &self.slots[register.index()];
        (!slot.varies).then_some(slot.scalar)
    }

    #[inline]
    pub fn lane(&self, register: Reg, lane: usize) -> u64 {
        let slot = &self.slots[register.index()];
        if slot.varies { self.rows[slot.row as usize][lane % LANES] } else { slot.scalar }
    }

    #[inline]
    pub fn row(&mut self, register: Reg) -> &Row {
        let row = self.spread(register);
        &self.rows[row]
    }

    /// Each lane's value with `offset` added.
    #[inline]
    pub fn row_plus(&mut self, register: Reg, offset: i64) -> Row {
        let mut row = *self.row(register);
        row.iter_mut().for_each(|value| *value = value.wrapping_add_signed(offset));
        row
    }

    /// The lanes in which a predicate holds.
    #[inline]
    pub fn truth(&mut self, register: Reg) -> Mask {
        let slot = &mut self.slots[register.index()];
        if !slot.varies {
            return if slot.scalar == 0 { 0 } else { Mask::MAX };
        }
        let row = &self.rows[slot.row as usize];
        *slot.truth.get_or_insert_with(|| {
            (0..LANES).fold(0, |truth, lane| truth | Mask::from(row[lane] != 0) << lane)
        })
    }

    pub fn origin(&self, register: Reg) -> u32 {
        self.slots[register.index()].origin
    }

    pub fn set_origin(&mut self, register: Reg, origin: u32) {
        self.slots[register.index()].origin = origin;
    }

    #[inline]
    fn spread(&mut self, register: Reg) -> usize {
        if !self.slots[register.index()].is_spread {
            let row = self.own_row(register);
            let slot = &mut self.slots[register.index()];
            self.rows[row] = [slot.scalar; LANES];
            slot.is_spread = true;
        }
        self.slots[register.index()].row as usize
    }

    #[inline]
    fn own_row(&mut self, register: Reg) -> usize {
        let slot = &mut self.slots[register.index()];
        if slot.row == 0 {
            slot.row = self.rows.len() as u32;
            self.rows.push([0; LANES]);
        }
        slot.row as usize
    }

    #[inline]
    fn is_whole(&self, lanes: Mask) -> bool {
        self.live & !lanes == 0
    }

    #[inline]
    fn set_doubt(&mut self, register: Reg, lanes: Mask, doubt: Doubt) -> &mut Slot {
        let slot = &mut self.slots[register.index()];
        slot.doubt = slot.doubt.within(self.live & !lanes).or(doubt.within(lanes));
        slot.origin = 0;
        slot
    }

    /// Gives `lanes` one value.
    #[inline]
    pub fn set_all(&mut self, register: Reg, lanes: Mask, value: u64, doubt: Doubt) {
        let is_whole = self.is_whole(lanes);
        let slot = self.set_doubt(register, lanes, doubt);
        if !slot.varies && slot.scalar == value {
        } else if is_whole {
            slot.scalar = value;
            slot.varies = false;
            slot.is_spread = false;
        } else {
            self.merge(register, lanes, |_| value);
        }
    }

    #[inline]
    pub fn set(&mut self, register: Reg, lanes: Mask, values: &Row, doubt: Doubt) {
        self.set_doubt(register, lanes, doubt);
        if self.is_whole(lanes) {
            let row = self.own_row(register);
            self.rows[row] = *values;
            self.classify(register);
        } else {
            self.merge(register, lanes, |lane| values[lane]);
        }
    }

    /// Looks at a row that was just written whole.
    #[inline]
    fn classify(&mut self, register: Reg) {
        let slot = &mut self.slots[register.index()];
        let row = &self.rows[slot.row as usize];
        slot.varies = row[0] != row[LANES - 1]
            || row.iter().fold(0, |all, value| all | (value ^ row[0])) != 0;
        slot.scalar = row[0];
        slot.truth = None;
        slot.is_spread = true;
    }

    fn merge(&mut self, register: Reg, lanes: Mask, value: impl Fn(usize) -> u64) {
        let row = self.spread(register);
        ones(lanes).for_each(|lane| self.rows[row][lane] = value(lane));
        let slot = &mut self.slots[register.index()];
        slot.varies = true;
        slot.truth = None;
    }

    /// Makes `lanes` unknown, with no stand-in.
    #[inline]
    pub fn forget(&mut self, registers: &[Reg], lanes: Mask, cause: Taint) {
        let doubt = Doubt::new(lanes, cause.without_bits());
        registers.iter().for_each(|&register| _ = self.set_doubt(register, lanes, doubt));
    }

    /// Makes more lanes unknown, and keeps their bits as stand-ins.
    pub fn add_doubt(&mut self, register: Reg, doubt: Doubt) {
        let slot = &mut self.slots[register.index()];
        slot.doubt = slot.doubt.or(doubt);
    }

    #[inline]
    pub fn compute(&mut self, compute: &Compute, output: Reg, lanes: Mask) {
        let mut doubted = 0;
        let mut varies = false;
        let mut origin = 0;
        let mut scalars = [0; 4];
        for (scalar, operand) in scalars.iter_mut().zip(compute.operands) {
            let slot = &self.slots[operand.index()];
            doubted = doubted | slot.doubt.lanes;
            varies = varies | slot.varies;
            origin = origin.max(slot.origin);
            *scalar = slot.scalar;
        }
        let doubt =
            if doubted & lanes == 0 { Doubt::NONE } else { self.result_doubt(compute, lanes) };
        if doubt.blanks(lanes) {
            self.set_doubt(output, lanes, doubt);
        } else if !varies {
            self.set_all(output, lanes, compute.function.one(scalars), doubt);
        } else if lanes.is_power_of_two() {
            let lane = lanes.trailing_zeros() as usize;
            let value =
                compute.function.one(compute.operands.map(|operand| self.lane(operand, lane)));
            self.set_all(output, lanes, value, doubt);
        } else {
            let rows = compute.operands.map(|operand| self.spread(operand));
            let mut values = [0; LANES];
            compute.function.all(rows.map(|row| &self.rows[row]), &mut values);
            self.set(output, lanes, &values, doubt);
        }
        self.slots[output.index()].origin = origin;
    }

    fn result_doubt(&mut self, compute: &Compute, lanes: Mask) -> Doubt {
        let [a, b, c, _] = compute.operands;
        match compute.shortcut {
            Shortcut::None => self.doubts(&compute.operands).within(lanes),
            Shortcut::Absorbs(value) => {
                let decided = self.known_to_be(a, value) | self.known_to_be(b, value);
                self.doubts(&[a, b]).within(lanes & !decided)
            }
            Shortcut::Selects => {
                let first = self.truth(c);
                let unsure = self.doubt(c).within(lanes);
                let a = self.doubt(a).within(lanes & (first | unsure.lanes));
                a.or(self.doubt(b).within(lanes & (!first | unsure.lanes))).or(unsure)
            }
        }
    }

    fn known_to_be(&self, register: Reg, value: u64) -> Mask {
        let known = !self.doubt(register).lanes;
        match self.uniform(register) {
            Some(all) if all == value => known,
            Some(_) => 0,
            None => ones(known)
                .filter(|&lane| self.lane(register, lane) == value)
                .fold(0, |all, lane| all | 1 << lane),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::arithmetic::Formula;

    fn masks() -> impl Strategy<Value = Mask> {
        prop_oneof![Just(Mask::MAX), (0..32u32).prop_map(|lane| 1u32 << lane), 1..=Mask::MAX]
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn registers_agree_with_a_table_of_every_lane(
            steps in prop::collection::vec((0..5u8, prop::array::uniform4(0..4u32), masks(), 0..3u64), 1..60)
        ) {
            let mut fast = Registers::new(4, Mask::MAX);
            let mut plain = [[Some(0); LANES]; 4];
            for (kind, [output, a, b, c], lanes, value) in steps {
                let formula = if kind == 3 { Formula::new(&[], |[a, b, ..]| a.wrapping_add(b)) } else {
                    Formula::new(&[], |[a, b, c, _]| if c != 0 { a } else { b })
                };
                let shortcut = if kind == 3 { Shortcut::None } else { Shortcut::Selects };
                let operands = [a, b, if kind == 3 { a } else { c }, a].map(Reg);
                let row: Row = std::array::from_fn(|lane| lane as u64 * value % 3);
                match kind {
                    0 => fast.set_all(Reg(output), lanes, value, Doubt::NONE),
                    1 => fast.set(Reg(output), lanes, &row, Doubt::NONE),
                    2 => fast.forget(&[Reg(output)], lanes, Taint::UNMODELLED),
                    _ => fast.compute(&Compute { function: formula.function, operands, shortcut, is_move: false }, Reg(output), lanes),
                }
                for lane in ones(lanes) {
                    let [a, b, c] = [a, b, c].map(|register| plain[register as usize][lane]);
                    plain[output as usize][lane] = match kind {
                        0 => Some(value),
                        1 => Some(row[lane]),
                        2 => None,
                        3 => a.zip(b).map(|(a, b)| a.wrapping_add(b)),
                        _ => c.and_then(|c| if c != 0 { a } else { b }),
                    };
                }
                let known = |lane| fast.doubt(Reg(output)).of(lane).is_known().then(|| fast.lane(Reg(output), lane));
                prop_assert_eq!(std::array::from_fn(known), plain[output as usize]);
            }
        }
    }
}
