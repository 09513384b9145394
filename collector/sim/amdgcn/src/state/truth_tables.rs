//! Lane masks that depend on unknown conditions, kept as truth tables.
//!
//! Compiled control flow splits `exec` by a condition and joins the parts again. Bit by bit that
//! reads "unknown or unknown", but the table shows that the whole is back, whatever the condition
//! was. A value whose table has been dropped counts as a condition of its own, which is always
//! safe.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use trace_device::mix;

use super::value::Scalar32;

const MAX_CONDITIONS: usize = 8;
const MAX_TABLES: usize = 1 << 12;

#[derive(Clone, Debug)]
struct TruthTable {
    /// The value numbers of the unknown values that it depends on.
    conditions: SmallVec<[u32; 4]>,
    /// The mask for each choice of conditions. Every lane makes its own choice.
    rows: SmallVec<[u32; 4]>,
}

#[derive(Clone, Default)]
pub struct TruthTables {
    last_value_number: u32,
    by_value_number: FxHashMap<u32, TruthTable>,
    /// The masks that have been spilled, by the token that stands for each.
    spilled: FxHashMap<u32, Scalar32>,
}

impl TruthTable {
    fn plain(value: Scalar32) -> Self {
        if value.unknown == 0 {
            return Self { conditions: smallvec![], rows: smallvec![value.bits] };
        }
        Self {
            conditions: smallvec![value.value_number],
            rows: smallvec![value.bits & !value.unknown, value.bits | value.unknown],
        }
    }

    /// The mask when `all[i]` is bit `i` of `choice`. Conditions outside `all` are 0.
    fn at(&self, all: &[u32], choice: usize) -> u32 {
        let bit = |condition| {
            all.iter().position(|other| other == condition).map_or(0, |at| choice >> at & 1)
        };
        self.rows[self.conditions.iter().rev().fold(0, |row, condition| row << 1 | bit(condition))]
    }

    fn without_irrelevant_conditions(&self) -> Self {
        let matters =
            |at: &usize| (0..self.rows.len()).any(|row| self.rows[row] != self.rows[row ^ 1 << at]);
        let conditions: SmallVec<_> =
            (0..self.conditions.len()).filter(matters).map(|at| self.conditions[at]).collect();
        Self {
            rows: (0..1 << conditions.len()).map(|choice| self.at(&conditions, choice)).collect(),
            conditions,
        }
    }
}

impl TruthTables {
    pub fn new_value_number(&mut self) -> u32 {
        self.last_value_number = self.last_value_number.wrapping_add(1).max(1);
        self.last_value_number
    }

    /// What to put in a lane for a scalar that is spilled there. A lane cannot say which bits are
    /// known, so a partly known mask becomes an unknown token from which it can be restored.
    pub fn spill(&mut self, value: Scalar32) -> Scalar32 {
        let is_plain_unknown =
            value.unknown == u32::MAX && !self.by_value_number.contains_key(&value.value_number);
        if value.unknown == 0 || is_plain_unknown {
            return value;
        }
        if self.spilled.len() >= MAX_TABLES {
            self.spilled.clear();
        }
        let token = mix(0, value.value_number.into()) as u32;
        self.spilled.insert(token, value);
        Scalar32 { bits: token, unknown: u32::MAX, ..value }
    }

    /// The scalar that was spilled as `lane`.
    pub fn restore(&self, lane: Scalar32) -> Scalar32 {
        self.spilled.get(&lane.bits).filter(|_| lane.unknown == u32::MAX).copied().unwrap_or(lane)
    }

    /// Applies a bitwise operation to two values from registers.
    #[inline]
    pub fn combine(
        &mut self,
        a: Scalar32,
        b: Scalar32,
        operation: fn(u32, u32) -> u32,
    ) -> Scalar32 {
        let bits = operation(a.bits, b.bits);
        if a.unknown | b.unknown == 0 {
            Scalar32::known(bits)
        } else {
            Scalar32 { bits, ..self.tabulate([a, b], operation) }
        }
    }

    fn tabulate(&mut self, values: [Scalar32; 2], operation: fn(u32, u32) -> u32) -> Scalar32 {
        let union = |[a, b]: &[TruthTable; 2]| -> SmallVec<[u32; 4]> {
            a.conditions
                .iter()
                .chain(b.conditions.iter().filter(|c| !a.conditions.contains(c)))
                .copied()
                .collect()
        };
        let mut parts = values.map(|v| {
            self.by_value_number
                .get(&v.value_number)
                .cloned()
                .unwrap_or_else(|| TruthTable::plain(v))
        });
        if union(&parts).len() > MAX_CONDITIONS {
            parts = values.map(TruthTable::plain);
        }
        let conditions = union(&parts);
        let row =
            |choice| operation(parts[0].at(&conditions, choice), parts[1].at(&conditions, choice));
        let result = TruthTable { rows: (0..1 << conditions.len()).map(row).collect(), conditions }
            .without_irrelevant_conditions();
        let unknown = result.rows.iter().fold(0, |unknown, row| unknown | row ^ result.rows[0]);
        if unknown == 0 {
            return Scalar32::default();
        }
        if self.by_value_number.len() >= MAX_TABLES {
            let recent = self.last_value_number.saturating_sub(MAX_TABLES as u32 / 2)
                ..=self.last_value_number;
            self.by_value_number.retain(|value_number, _| recent.contains(value_number));
        }
        let value_number = self.new_value_number();
        self.by_value_number.insert(value_number, result);
        Scalar32 { bits: 0, unknown, taint: values[0].taint.join(values[1].taint), value_number }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use trace_device::Taint;

    use super::*;

    const OPERATIONS: [fn(u32, u32) -> u32; 4] =
        [|a, b| a & b, |a, b| a | b, |a, b| a ^ b, |a, b| a & !b];

    proptest! {
        #![proptest_config(crate::tests::seeded(256))]

        #[test]
        fn a_bit_is_unknown_exactly_where_some_choice_changes_it(
            inputs in prop::array::uniform3(any::<(u32, u32)>()),
            steps in prop::collection::vec((0..4usize, 0..64usize, 0..64usize), 1..12),
        ) {
            let mut truth_tables = TruthTables::default();
            let mut values = Vec::new();
            // Each value under all eight choices for the inputs.
            let mut worlds: Vec<[u32; 8]> = Vec::new();
            for (index, (bits, unknown)) in inputs.into_iter().enumerate() {
                let value_number = truth_tables.new_value_number();
                values.push(Scalar32 { bits, unknown, taint: Taint::UNMODELLED, value_number });
                let extremes = [bits & !unknown, bits | unknown];
                worlds.push(std::array::from_fn(|choice| extremes[choice >> index & 1]));
            }
            for (operation, a, b) in steps {
                let operation = OPERATIONS[operation];
                let a = a % values.len();
                let b = b % values.len();
                let value = truth_tables.combine(values[a], values[b], operation);
                let world: [u32; 8] =
                    std::array::from_fn(|choice| operation(worlds[a][choice], worlds[b][choice]));
                let differing = world.iter().fold(0, |differing, bits| differing | bits ^ world[0]);
                prop_assert_eq!(value.unknown, differing);
                prop_assert_eq!(value.bits & !value.unknown, world[0] & !value.unknown);
                values.push(value);
                worlds.push(world);
            }
        }
    }
}
