//! The one routine behind every target's matrix instructions. A simulator only says which register
//! or address holds each element.
//!
//! Sums are formed in `f64` and rounded once, so integers are exact, and floats may differ from a
//! device's in their last bits. No manual fixes the order of a device's sums.

use crate::float::{Format, Rounded, Rounding};
use crate::{Taint, vectorised};

/// How a matrix stores one number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Element {
    /// In this format.
    Float(&'static Format),
    /// In two's complement, in so many bits.
    Signed(u32),
    /// In so many bits.
    Unsigned(u32),
}

impl Element {
    /// The bits that it takes in a register.
    #[inline]
    pub fn bits(self) -> u32 {
        match self {
            Self::Float(format) => format.container,
            Self::Signed(bits) | Self::Unsigned(bits) => bits,
        }
    }

    /// The value of the low bits of `word`.
    #[inline]
    pub fn decode(self, word: u64) -> f64 {
        let unused = u64::BITS - self.bits();
        match self {
            Self::Float(format) => format.decode(word << unused >> unused),
            Self::Signed(_) => ((word << unused) as i64 >> unused) as f64,
            Self::Unsigned(_) => (word << unused >> unused) as f64,
        }
    }

    /// The bits of a result. Unless it `saturates`, an integer wraps and a float becomes infinite.
    #[inline]
    pub fn encode(self, value: f64, saturates: bool) -> u64 {
        match self {
            Self::Float(format) if format.container == 32 && !saturates && !value.is_nan() => {
                (value as f32).to_bits().into()
            }
            Self::Float(format) => {
                let value = if saturates { format.clamp_finite(value) } else { value };
                format.encode(Rounded::exact(value), Rounding::NearestEven)
            }
            Self::Signed(bits) | Self::Unsigned(bits) => {
                let limit = (1u64 << (bits - 1)) as f64;
                let value = if saturates { value.clamp(-limit, limit - 1.0) } else { value };
                value as i64 as u64 & u64::MAX >> (u64::BITS - bits)
            }
        }
    }
}

/// Numbers in rows and columns, each known or not. It starts as zeros.
#[derive(Clone, Debug, PartialEq)]
pub struct Matrix {
    columns: usize,
    values: Vec<f64>,
    taints: Vec<Taint>,
}

impl Matrix {
    /// Zeros.
    pub fn new(rows: usize, columns: usize) -> Self {
        let count = rows * columns;
        Self { columns, values: vec![0.0; count], taints: vec![Taint::KNOWN; count] }
    }

    /// How many rows it has.
    pub fn rows(&self) -> usize {
        self.values.len() / self.columns
    }

    /// How many columns it has.
    pub fn columns(&self) -> usize {
        self.columns
    }

    /// One element.
    #[inline]
    pub fn get(&self, row: usize, column: usize) -> (f64, Taint) {
        debug_assert!(column < self.columns);
        let index = row * self.columns + column;
        (self.values[index], self.taints[index])
    }

    /// Replaces one element.
    #[inline]
    pub fn set(&mut self, row: usize, column: usize, (value, taint): (f64, Taint)) {
        debug_assert!(column < self.columns);
        self.values[row * self.columns + column] = value;
        self.taints[row * self.columns + column] = taint;
    }

    /// Multiplies each element by the factor for its row and column.
    pub fn scale(&mut self, mut factor: impl FnMut(usize, usize) -> (f64, Taint)) {
        for (index, (value, taint)) in self.values.iter_mut().zip(&mut self.taints).enumerate() {
            let (factor, of_factor) = factor(index / self.columns, index % self.columns);
            *value *= factor;
            *taint = taint.join(of_factor);
        }
    }

    /// The dense form of a sparse matrix, which holds two units of every four in a row. A unit is
    /// `unit_columns` elements, or with 0 half of one. `metadata` gives, for a row and a number of
    /// such a four, the two positions as two bits each.
    pub fn expand(
        &self,
        unit_columns: usize,
        mut metadata: impl FnMut(usize, usize) -> (u32, Taint),
    ) -> Self {
        let mut dense = Self::new(self.rows(), 2 * self.columns);
        let kept = (2 * unit_columns).max(1);
        for row in 0..self.rows() {
            for column in 0..self.columns {
                let (positions, of_metadata) = metadata(row, column / kept);
                let within = column % kept;
                let position = |unit: usize| (positions >> (2 * unit) & 3) as usize;
                let place = match unit_columns {
                    0 => position(0) / 2,
                    _ => position(within / unit_columns) * unit_columns + within % unit_columns,
                };
                let (value, taint) = self.get(row, column);
                let place = column / kept * 2 * kept + place;
                dense.set(row, place, (value, taint.join(of_metadata)));
            }
        }
        dense
    }

    /// Adds the product of `a` and `b`. A result is known only if all that enters it is.
    pub fn add_product(&mut self, a: &Self, b: &Self) {
        self.accumulate(a, b, |a, b| a * b);
    }

    /// Likewise for matrices of single bits, with exclusive or in place of multiplication.
    pub fn add_differing_bits(&mut self, a: &Self, b: &Self) {
        self.accumulate(a, b, |a, b| (a - b).abs());
    }

    #[inline]
    fn accumulate(&mut self, a: &Self, b: &Self, term: impl Fn(f64, f64) -> f64) {
        debug_assert_eq!((a.rows(), a.columns, b.columns), (self.rows(), b.rows(), self.columns));
        let columns = self.columns;
        vectorised(
            #[inline(always)]
            || {
                let rows = self.values.chunks_mut(columns).zip(a.values.chunks(a.columns));
                for (sums, a_row) in rows {
                    for (&a, b_row) in a_row.iter().zip(b.values.chunks(columns)) {
                        sums.iter_mut().zip(b_row).for_each(|(sum, &b)| *sum += term(a, b));
                    }
                }
            },
        );
        if [a, b].iter().all(|it| it.taints.iter().all(|taint| taint.is_known())) {
            return;
        }
        let of_column = |column| joined(b.taints.iter().skip(column).step_by(columns));
        let of_columns: Vec<_> = (0..columns).map(of_column).collect();
        for (taints, a_row) in self.taints.chunks_mut(columns).zip(a.taints.chunks(a.columns)) {
            let of_row = joined(a_row.iter());
            for (taint, &of_column) in taints.iter_mut().zip(&of_columns) {
                *taint = taint.join(of_row).join(of_column);
            }
        }
    }
}

fn joined<'a>(taints: impl Iterator<Item = &'a Taint>) -> Taint {
    taints.fold(Taint::KNOWN, |all, &taint| all.join(taint))
}

/// The taint to give a result whose inputs have `taint`. A product has no stand-in, but padding
/// that nothing wrote stays just that.
#[inline]
pub fn of_result(taint: Taint) -> Taint {
    if taint.is_known() || taint.is_arbitrary() { taint } else { taint.without_bits() }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::float::{F16, F32};

    fn filled(rows: usize, columns: usize, random: &mut fastrand::Rng) -> Matrix {
        let mut matrix = Matrix::new(rows, columns);
        for index in 0..rows * columns {
            let taint = if random.u8(..60) == 0 { Taint::UNMODELLED } else { Taint::KNOWN };
            matrix.set(index / columns, index % columns, (random.i8(..).into(), taint));
        }
        matrix
    }

    proptest! {
        #![proptest_config(crate::seeded(64))]

        #[test]
        fn a_product_is_the_plain_one(m in 1..9usize, n in 1..20usize, k in 1..9usize, seed: u64) {
            let random = &mut fastrand::Rng::with_seed(seed);
            let [a, b, c] = [(m, k), (k, n), (m, n)].map(|it| filled(it.0, it.1, random));
            let mut d = c.clone();
            d.add_product(&a, &b);
            for (row, column) in (0..m).flat_map(|row| (0..n).map(move |column| (row, column))) {
                let (mut sum, mut taint) = c.get(row, column);
                for depth in 0..k {
                    let [a, b] = [a.get(row, depth), b.get(depth, column)];
                    sum += a.0 * b.0;
                    taint = taint.join(a.1).join(b.1);
                }
                prop_assert_eq!(d.get(row, column), (sum, taint));
            }
        }
    }

    #[test]
    fn integers_wrap_unless_they_saturate() {
        let large = 2f64.powi(31) + 5.0;
        assert_eq!(Element::Signed(32).encode(large, false), 0x8000_0005);
        assert_eq!(Element::Signed(32).encode(large, true), 0x7fff_ffff);
        assert_eq!(Element::Signed(4).decode(0x1e), -2.0);
        assert_eq!(Element::Float(&F16).encode(1e6, true), 0x7bff);
        assert_eq!(Element::Float(&F32).encode(1.5, false), 0x3fc0_0000);
    }

    #[test]
    fn metadata_places_two_units_of_every_four() {
        let mut sparse = Matrix::new(1, 4);
        (0..4).for_each(|column| sparse.set(0, column, (column as f64 + 1.0, Taint::KNOWN)));
        let dense = |unit, positions| sparse.expand(unit, |_, _| (positions, Taint::KNOWN)).values;
        assert_eq!(dense(1, 0b1101), [0.0, 1.0, 0.0, 2.0, 0.0, 3.0, 0.0, 4.0]);
        assert_eq!(dense(2, 0b1100), [1.0, 2.0, 0.0, 0.0, 0.0, 0.0, 3.0, 4.0]);
        assert_eq!(dense(0, 0b1110), [0.0, 1.0, 0.0, 2.0, 0.0, 3.0, 0.0, 4.0]);
    }
}
