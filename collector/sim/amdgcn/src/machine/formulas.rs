//! Lane masks that depend on unknown conditions, kept as truth tables.
//!
//! Compiled control flow splits `exec` by a condition and joins the parts again. Bit by bit that
//! reads "unknown or unknown", but the table shows that the whole is back, whatever the condition
//! was. A value whose table has been dropped counts as a condition of its own, which is always
//! safe.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use trace_sim::mix;

use super::registers::Scalar;

const MAX_CONDITIONS: usize = 8;
const MAX_FORMULAS: usize = 1 << 12;

#[derive(Clone, Debug)]
struct Formula {
    /// The identities of the unknown values that it depends on.
    conditions: SmallVec<[u32; 4]>,
    /// The mask for each choice of conditions. Every lane makes its own choice.
    table: SmallVec<[u32; 4]>,
}

#[derive(Default)]
pub struct Formulas {
    last_identity: u32,
    by_identity: FxHashMap<u32, Formula>,
    /// The masks that have been spilled, by the token that stands for each.
    spilled: FxHashMap<u32, Scalar>,
}

impl Formula {
    fn plain(value: Scalar) -> Self {
        if value.unknown == 0 {
            return Self { conditions: smallvec![], table: smallvec![value.bits] };
        }
        Self {
            conditions: smallvec![value.identity],
            table: smallvec![value.bits & !value.unknown, value.bits | value.unknown],
        }
    }

    /// The mask when `all[i]` is bit `i` of `choice`. Conditions outside `all` are 0.
    fn at(&self, all: &[u32], choice: usize) -> u32 {
        let bit = |condition| {
            all.iter().position(|other| other == condition).map_or(0, |at| choice >> at & 1)
        };
        self.table[self.conditions.iter().rev().fold(0, |row, condition| row << 1 | bit(condition))]
    }

    fn without_idle_conditions(&self) -> Self {
        let matters = |at: &usize| {
            (0..self.table.len()).any(|row| self.table[row] != self.table[row ^ 1 << at])
        };
        let conditions: SmallVec<_> =
            (0..self.conditions.len()).filter(matters).map(|at| self.conditions[at]).collect();
        Self {
            table: (0..1 << conditions.len()).map(|choice| self.at(&conditions, choice)).collect(),
            conditions,
        }
    }
}

impl Formulas {
    pub fn new_identity(&mut self) -> u32 {
        self.last_identity = self.last_identity.wrapping_add(1).max(1);
        self.last_identity
    }

    /// What to put in a lane for a scalar that is spilled there. A lane cannot say which bits are
    /// known, so a partly known mask becomes an unknown token from which it can be restored.
    pub fn spill(&mut self, value: Scalar) -> Scalar {
        if value.unknown == 0
            || value.unknown == u32::MAX && !self.by_identity.contains_key(&value.identity)
        {
            return value;
        }
        if self.spilled.len() >= MAX_FORMULAS {
            self.spilled.clear();
        }
        let token = mix(0, value.identity.into()) as u32;
        self.spilled.insert(token, value);
        Scalar { bits: token, unknown: u32::MAX, ..value }
    }

    /// The scalar that was spilled as `lane`.
    pub fn restore(&self, lane: Scalar) -> Scalar {
        self.spilled.get(&lane.bits).filter(|_| lane.unknown == u32::MAX).copied().unwrap_or(lane)
    }

    /// Applies a bitwise operation to two values from registers.
    #[inline]
    pub fn combine(&mut self, a: Scalar, b: Scalar, operation: fn(u32, u32) -> u32) -> Scalar {
        let bits = operation(a.bits, b.bits);
        if a.unknown | b.unknown == 0 {
            Scalar::known(bits)
        } else {
            Scalar { bits, ..self.tabulate([a, b], operation) }
        }
    }

    fn tabulate(&mut self, values: [Scalar; 2], operation: fn(u32, u32) -> u32) -> Scalar {
        let union = |[a, b]: &[Formula; 2]| -> SmallVec<[u32; 4]> {
            a.conditions
                .iter()
                .chain(b.conditions.iter().filter(|c| !a.conditions.contains(c)))
                .copied()
                .collect()
        };
        let mut parts = values.map(|v| {
            self.by_identity.get(&v.identity).cloned().unwrap_or_else(|| Formula::plain(v))
        });
        if union(&parts).len() > MAX_CONDITIONS {
            parts = values.map(Formula::plain);
        }
        let conditions = union(&parts);
        let row =
            |choice| operation(parts[0].at(&conditions, choice), parts[1].at(&conditions, choice));
        let formula = Formula { table: (0..1 << conditions.len()).map(row).collect(), conditions }
            .without_idle_conditions();
        let unknown = formula.table.iter().fold(0, |unknown, row| unknown | row ^ formula.table[0]);
        if unknown == 0 {
            return Scalar::default();
        }
        if self.by_identity.len() >= MAX_FORMULAS {
            let recent =
                self.last_identity.saturating_sub(MAX_FORMULAS as u32 / 2)..=self.last_identity;
            self.by_identity.retain(|identity, _| recent.contains(identity));
        }
        let identity = self.new_identity();
        self.by_identity.insert(identity, formula);
        Scalar { bits: 0, unknown, taint: values[0].taint.join(values[1].taint), identity }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use trace_sim::Taint;

    use super::*;

    const OPERATIONS: [fn(u32, u32) -> u32; 4] =
        [|a, b| a & b, |a, b| a | b, |a, b| a ^ b, |a, b| a & !b];

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_bit_is_unknown_exactly_where_some_choice_changes_it(
            inputs in prop::array::uniform3(any::<(u32, u32)>()),
            steps in prop::collection::vec((0..4usize, 0..64usize, 0..64usize), 1..12),
        ) {
            let mut formulas = Formulas::default();
            let mut values = Vec::new();
            // Each value under all eight choices for the inputs.
            let mut worlds: Vec<[u32; 8]> = Vec::new();
            for (index, (bits, unknown)) in inputs.into_iter().enumerate() {
                values.push(Scalar { bits, unknown, taint: Taint::UNMODELLED, identity: formulas.new_identity() });
                worlds.push(std::array::from_fn(|choice| if choice >> index & 1 == 1 { bits | unknown } else { bits & !unknown }));
            }
            for (operation, a, b) in steps {
                let operation = OPERATIONS[operation];
                let a = a % values.len();
                let b = b % values.len();
                let value = formulas.combine(values[a], values[b], operation);
                let world: [u32; 8] = std::array::from_fn(|choice| operation(worlds[a][choice], worlds[b][choice]));
                prop_assert_eq!(value.unknown, world.iter().fold(0, |differing, bits| differing | bits ^ world[0]));
                prop_assert_eq!(value.bits & !value.unknown, world[0] & !value.unknown);
                values.push(value);
                worlds.push(world);
            }
        }
    }
}
