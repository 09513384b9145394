//! A warp's registers.
//!
//! Invariant: a value that is the same in all lanes, or that has no bits, takes no row of lanes
//! and costs one operation. The lanes of threads that have exited hold nothing of meaning.

mod compute;
mod known_bits;
mod usage;

use std::hash::{Hash, Hasher};

use trace_device::{Taint, ones, vectorised};

use super::{Mask, Unknown};
use crate::arithmetic::{LANES, Row};
use crate::program::Reg;

/// Room for so many rows is made at once, which is all that a small kernel needs.
const FIRST_ROWS: usize = 24;

#[derive(Clone, Copy, Default)]
struct Slot {
    /// The value of every lane, unless it `varies`.
    scalar: u64,
    /// Its entry of `rows`, or 0 until it needs one.
    row: u32,
    unknown: Unknown,
    /// The bits that are right even in its unknown lanes.
    known_bits: u64,
    /// The load of shared memory that it was computed from, as the warp numbers them; 0 for none.
    origin: u32,
    /// The lanes that are not zero, once somebody has asked.
    truth: Option<Mask>,
    varies: bool,
    /// Its row holds its value, as it does whenever that `varies`.
    has_current_row: bool,
}

impl Slot {
    /// That of a register whose row has just been written whole.
    #[inline(always)]
    fn of_row(row: u32, values: &Row, unknown: Unknown) -> Self {
        let varies = values[0] != values[LANES - 1] || has_two_values(values);
        Self { scalar: values[0], row, unknown, varies, has_current_row: true, ..Self::default() }
    }
}

/// A row that no vector instruction finds spread over two cache lines.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct AlignedRow(Row);

pub(crate) struct Registers {
    slots: Vec<Slot>,
    rows: Vec<AlignedRow>,
    /// The entry of `rows` that no register has. A result is made there, and so is never copied.
    spare: u32,
    /// The threads that exist and have not exited.
    pub live: Mask,
}

impl Hash for Registers {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        for (register, slot) in (0..).map(Reg).zip(&self.slots) {
            slot.unknown.hash(hasher);
            ones(self.live).for_each(|lane| self.lane(register, lane).hash(hasher));
        }
    }
}

impl Registers {
    /// `count` registers that hold zero.
    pub fn new(count: usize, live: Mask) -> Self {
        let mut rows = Vec::with_capacity(FIRST_ROWS.min(count + 2));
        rows.extend([AlignedRow([0; LANES]); 2]);
        Self { slots: vec![Slot::default(); count], rows, spare: 1, live }
    }

    #[inline]
    pub fn unknown(&self, register: Reg) -> Unknown {
        self.slots[register.index()].unknown
    }

    #[inline]
    pub fn unknown_in_any(&self, registers: &[Reg]) -> Unknown {
        registers.iter().fold(Unknown::NONE, |all, &register| all.or(self.unknown(register)))
    }

    /// The bits of a lane's value that are not known.
    #[inline]
    pub fn unknown_bits(&self, register: Reg, lane: usize) -> u64 {
        let slot = &self.slots[register.index()];
        if slot.unknown.of_lane(lane).is_known() { 0 } else { !slot.known_bits }
    }

    /// Whether its unknown lanes have some bits that are known.
    #[inline]
    pub fn is_known_in_part(&self, register: Reg) -> bool {
        self.slots[register.index()].known_bits != 0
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
        debug_assert!(!slot.varies || slot.has_current_row && slot.row != 0);
        if slot.varies { self.rows[slot.row as usize].0[lane % LANES] } else { slot.scalar }
    }

    #[inline]
    pub fn row(&mut self, register: Reg) -> &Row {
        let row = self.current_row(register);
        &self.rows[row].0
    }

    /// Likewise. A value that all lanes share is spread over `spare`.
    #[inline]
    pub fn borrow_row<'a>(&'a self, register: Reg, spare: &'a mut Option<Row>) -> &'a Row {
        let slot = &self.slots[register.index()];
        if slot.varies {
            &self.rows[slot.row as usize].0
        } else {
            spare.insert([slot.scalar; LANES])
        }
    }

    /// Gives `sums` each lane's value with `offset` added, and cut to `mask`.
    #[inline(always)]
    pub fn add_to_row(&mut self, register: Reg, offset: i64, mask: u64, sums: &mut Row) {
        #[inline(always)]
        fn add(row: &Row, offset: i64, mask: u64, sums: &mut Row) {
            for lane in 0..LANES {
                sums[lane] = row[lane].wrapping_add_signed(offset) & mask;
            }
        }
        let row = self.row(register);
        vectorised(
            #[inline(always)]
            || add(row, offset, mask, sums),
        );
    }

    /// The lanes in which a predicate holds.
    #[inline]
    pub fn truth(&mut self, register: Reg) -> Mask {
        let slot = &mut self.slots[register.index()];
        if !slot.varies {
            return if slot.scalar == 0 { 0 } else { Mask::MAX };
        }
        let row = &self.rows[slot.row as usize].0;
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

    #[inline(always)]
    fn current_row(&mut self, register: Reg) -> usize {
        let slot = &self.slots[register.index()];
        if slot.has_current_row { slot.row as usize } else { self.spread(register) }
    }

    /// Fills the row of a register whose lanes share one value.
    #[inline(never)]
    fn spread(&mut self, register: Reg) -> usize {
        let row = self.own_row(register);
        let slot = &mut self.slots[register.index()];
        self.rows[row].0 = [slot.scalar; LANES];
        slot.has_current_row = true;
        row
    }

    #[inline(always)]
    fn own_row(&mut self, register: Reg) -> usize {
        match self.slots[register.index()].row {
            0 => self.add_row(register),
            row => row as usize,
        }
    }

    #[inline(never)]
    fn add_row(&mut self, register: Reg) -> usize {
        self.slots[register.index()].row = self.rows.len() as u32;
        self.rows.push(AlignedRow([0; LANES]));
        self.rows.len() - 1
    }

    #[inline]
    fn is_whole(&self, lanes: Mask) -> bool {
        self.live & !lanes == 0
    }

    #[inline]
    fn set_unknown(&mut self, register: Reg, lanes: Mask, unknown: Unknown) -> &mut Slot {
        let slot = &mut self.slots[register.index()];
        slot.unknown = slot.unknown.within(self.live & !lanes).or(unknown.within(lanes));
        slot.origin = 0;
        slot.known_bits = 0;
        slot
    }

    /// Gives `lanes` one value.
    #[inline]
    pub fn set_all(&mut self, register: Reg, lanes: Mask, value: u64, unknown: Unknown) {
        let is_whole = self.is_whole(lanes);
        let slot = self.set_unknown(register, lanes, unknown);
        if !slot.varies && slot.scalar == value {
            return;
        }
        if is_whole {
            slot.scalar = value;
            slot.varies = false;
            slot.has_current_row = false;
        } else {
            self.merge(register, lanes, |_| value);
        }
    }

    #[inline]
    pub fn set(&mut self, register: Reg, lanes: Mask, values: &Row, unknown: Unknown) {
        if self.is_whole(lanes) {
            let row = self.own_row(register);
            self.rows[row].0 = *values;
            self.slots[register.index()] = Slot::of_row(row as u32, values, unknown.within(lanes));
        } else {
            self.set_unknown(register, lanes, unknown);
            self.merge(register, lanes, |lane| values[lane]);
        }
    }

    /// A row to make a value in, for [`set_from_spare`](Self::set_from_spare).
    #[inline]
    pub fn spare(&mut self) -> &mut Row {
        &mut self.rows[self.spare as usize].0
    }

    /// A register's row, beside the [spare](Self::spare) one.
    #[inline(always)]
    pub fn row_and_spare(&mut self, register: Reg) -> (&Row, &mut Row) {
        let row = self.current_row(register);
        let both = self.rows.get_disjoint_mut([row, self.spare as usize]);
        let [row, spare] = both.expect("no register has the spare row");
        (&row.0, &mut spare.0)
    }

    /// [Sets](Self::set) a register to what the spare row holds.
    #[inline(always)]
    pub fn set_from_spare(&mut self, register: Reg, lanes: Mask, unknown: Unknown) {
        if !self.is_whole(lanes) {
            return self.merge_spare(register, lanes, unknown);
        }
        let old_row = self.own_row(register) as u32;
        let row = std::mem::replace(&mut self.spare, old_row);
        let values = &self.rows[row as usize].0;
        self.slots[register.index()] = Slot::of_row(row, values, unknown.within(lanes));
    }

    #[inline(never)]
    fn merge_spare(&mut self, register: Reg, lanes: Mask, unknown: Unknown) {
        let values = *self.spare();
        self.set(register, lanes, &values, unknown);
    }

    /// As [`set`](Self::set), with the bits of `values` that are right even in the unknown lanes.
    pub fn set_in_part(
        &mut self,
        to: Reg,
        lanes: Mask,
        values: &Row,
        unknown: Unknown,
        known: u64,
    ) {
        let old = self.slots[to.index()];
        let keeps_unknown_lanes = old.unknown.within(self.live & !lanes).any();
        self.set(to, lanes, values, unknown);
        let slot = &mut self.slots[to.index()];
        if slot.unknown.any() {
            slot.known_bits = if keeps_unknown_lanes { known & old.known_bits } else { known };
        }
    }

    fn merge(&mut self, register: Reg, lanes: Mask, value: impl Fn(usize) -> u64) {
        let row = self.current_row(register);
        ones(lanes).for_each(|lane| self.rows[row].0[lane] = value(lane));
        let slot = &mut self.slots[register.index()];
        slot.varies = true;
        slot.truth = None;
    }

    /// Makes `lanes` unknown, with no stand-in.
    #[inline]
    pub fn forget(&mut self, registers: &[Reg], lanes: Mask, taint: Taint) {
        let unknown = Unknown::new(lanes, taint.without_bits());
        registers.iter().for_each(|&register| _ = self.set_unknown(register, lanes, unknown));
    }

    /// Makes more lanes unknown, and keeps their bits as stand-ins.
    pub fn add_unknown(&mut self, register: Reg, unknown: Unknown) {
        let slot = &mut self.slots[register.index()];
        slot.unknown = slot.unknown.or(unknown);
        slot.known_bits = 0;
    }
}

#[inline(never)]
fn has_two_values(row: &Row) -> bool {
    row.iter().fold(0, |all, value| all | (value ^ row[0])) != 0
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::arithmetic::{BitFlow, Formula, Shortcut};
    use crate::program::Compute;

    fn masks() -> impl Strategy<Value = Mask> {
        prop_oneof![Just(Mask::MAX), (0..32u32).prop_map(|lane| 1u32 << lane), 1..=Mask::MAX]
    }

    #[derive(Clone, Copy, Debug)]
    enum Change {
        SetAll,
        Set,
        Forget,
        Add,
        Select,
    }

    fn changes() -> impl Strategy<Value = (Change, [u32; 4], Mask, u64)> {
        let kinds = [Change::SetAll, Change::Set, Change::Forget, Change::Add, Change::Select];
        (prop::sample::select(kinds.to_vec()), prop::array::uniform4(0..4u32), masks(), 0..3u64)
    }

    fn computation(change: Change, [a, b, c]: [u32; 3]) -> Compute {
        let add = Formula::new(&[], |[a, b, ..]| a.wrapping_add(b)).function;
        let select = Formula::new(&[], |[a, b, c, _]| if c != 0 { a } else { b }).function;
        let (function, operands, shortcut) = match change {
            Change::Add => (add, [a, b, a, a], Shortcut::None),
            _ => (select, [a, b, c, a], Shortcut::Selects),
        };
        let operands = operands.map(Reg);
        let bit_flow = BitFlow::Mixes;
        Compute {
            function,
            operands,
            shortcut,
            rounding: None,
            sums: false,
            is_move: false,
            bit_flow,
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn registers_agree_with_a_table_of_every_lane(
            changes in prop::collection::vec(changes(), 1..60)
        ) {
            let mut fast = Registers::new(4, Mask::MAX);
            let mut plain = [[Some(0); LANES]; 4];
            for (change, [output, a, b, c], lanes, value) in changes {
                let output = Reg(output);
                let row: Row = std::array::from_fn(|lane| lane as u64 * value % 3);
                match change {
                    Change::SetAll => fast.set_all(output, lanes, value, Unknown::NONE),
                    Change::Set => fast.set(output, lanes, &row, Unknown::NONE),
                    Change::Forget => fast.forget(&[output], lanes, Taint::UNMODELLED),
                    _ => fast.compute(&computation(change, [a, b, c]), output, lanes),
                }
                for lane in ones(lanes) {
                    let [a, b, c] = [a, b, c].map(|register| plain[register as usize][lane]);
                    plain[output.index()][lane] = match change {
                        Change::SetAll => Some(value),
                        Change::Set => Some(row[lane]),
                        Change::Forget => None,
                        Change::Add => a.zip(b).map(|(a, b)| a.wrapping_add(b)),
                        Change::Select => c.and_then(|c| if c != 0 { a } else { b }),
                    };
                }
                let is_known = |lane| fast.unknown(output).of_lane(lane).is_known();
                let known = |lane| is_known(lane).then(|| fast.lane(output, lane));
                prop_assert_eq!(std::array::from_fn(known), plain[output.index()]);
            }
        }
    }
}
