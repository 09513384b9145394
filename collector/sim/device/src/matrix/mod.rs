//! The one routine behind every target's matrix instructions. A simulator only says which register
//! or address holds each element.
//!
//! Sums are formed in `f64` and rounded once, so integers are exact, and floats may differ from a
//! device's in their last bits. No manual fixes the order of a device's sums.

mod element;
mod places;

pub use self::element::{Element, single_bits};
pub use self::places::Places;
use crate::{Taint, vectorised};

/// The rows and columns of a product whose sums stay in vector registers together.
const BLOCK: (usize, usize) = (4, 8);

/// Numbers in rows and columns, each known or not. It starts as zeros.
///
/// A simulator decodes registers in the order in which they hold the elements, and then
/// [rearranges](Self::rearranged) those by a table.
#[derive(Clone, Debug)]
pub struct Matrix {
    columns: usize,
    values: Vec<f64>,
    /// Empty while all are known.
    taints: Vec<Taint>,
}

impl Matrix {
    /// Zeros.
    #[inline]
    pub fn new(rows: usize, columns: usize) -> Self {
        Self { columns, values: vec![0.0; rows * columns], taints: Vec::new() }
    }

    /// Whether every element is certainly known.
    #[inline]
    pub fn is_known(&self) -> bool {
        self.taints.is_empty()
    }

    fn taints_mut(&mut self) -> &mut [Taint] {
        self.taints.resize(self.values.len(), Taint::KNOWN);
        &mut self.taints
    }

    /// How many rows it has.
    pub fn rows(&self) -> usize {
        self.values.len() / self.columns
    }

    /// How many columns it has.
    #[inline]
    pub fn columns(&self) -> usize {
        self.columns
    }

    /// One element.
    #[inline]
    pub fn get(&self, row: usize, column: usize) -> (f64, Taint) {
        debug_assert!(column < self.columns);
        let index = row * self.columns + column;
        (self.values[index], self.taints.get(index).copied().unwrap_or(Taint::KNOWN))
    }

    /// Replaces one element.
    #[inline]
    pub fn set(&mut self, row: usize, column: usize, (value, taint): (f64, Taint)) {
        debug_assert!(column < self.columns);
        let index = row * self.columns + column;
        self.values[index] = value;
        if !taint.is_known() || !self.is_known() {
            self.taints_mut()[index] = taint;
        }
    }

    /// Joins `taint` to that of one element.
    #[inline]
    pub fn taint(&mut self, row: usize, column: usize, taint: Taint) {
        let (value, old) = self.get(row, column);
        self.set(row, column, (value, old.join(taint)));
    }

    /// Gives the values of `words` to the elements from number `first` on, row after row.
    #[inline]
    pub fn decode_from(
        &mut self,
        first: usize,
        element: Element,
        words: impl Iterator<Item = u64>,
    ) {
        element.decode_all(words, &mut self.values[first..]);
    }

    /// Fills `words` with the bits of the elements from number `first` on. See [`Element::encode`].
    pub fn encode_from(&self, first: usize, element: Element, saturates: bool, words: &mut [u64]) {
        element.encode_all(&self.values[first..][..words.len()], saturates, words);
    }

    /// The matrix of so many columns that has its elements with the numbers in `places`.
    pub fn rearranged(&self, columns: usize, places: &Places) -> Self {
        let taints = if self.is_known() { Vec::new() } else { places.pick(&self.taints) };
        Self { columns, values: places.pick(&self.values), taints }
    }

    /// Its rows as columns.
    pub fn transposed(&self) -> Self {
        fn transpose<T: Copy>(from: &[T], columns: usize) -> Vec<T> {
            let mut to = Vec::with_capacity(from.len());
            (0..columns).for_each(|it| to.extend(from.chunks_exact(columns).map(|row| row[it])));
            to
        }
        let values = transpose(&self.values, self.columns);
        Self { columns: self.rows(), values, taints: transpose(&self.taints, self.columns) }
    }

    /// Puts the rows of `below` under its own.
    pub fn append(&mut self, mut below: Self) {
        debug_assert_eq!(self.columns, below.columns);
        if !self.is_known() || !below.is_known() {
            self.taints_mut();
            self.taints.extend_from_slice(below.taints_mut());
        }
        self.values.extend(below.values);
    }

    /// Multiplies each element by the factor for its row and column.
    pub fn scale(&mut self, mut factor: impl FnMut(usize, usize) -> (f64, Taint)) {
        for row in 0..self.rows() {
            for column in 0..self.columns {
                let (value, taint) = self.get(row, column);
                let (factor, of_factor) = factor(row, column);
                self.set(row, column, (value * factor, taint.join(of_factor)));
            }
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
        let (rows, columns) = (self.rows(), self.columns);
        vectorised(
            #[inline(always)]
            || match rows.is_multiple_of(BLOCK.0) && columns.is_multiple_of(BLOCK.1) {
                true => self.add_blocks::<{ BLOCK.0 }, { BLOCK.1 }>(a, b, term),
                false => self.add_blocks::<1, 1>(a, b, term),
            },
        );
        if a.is_known() && b.is_known() {
            return;
        }
        let of_column = |column| joined(b.taints.iter().skip(column).step_by(columns));
        let of_columns: Vec<_> = (0..columns).map(of_column).collect();
        for (row, taints) in self.taints_mut().chunks_mut(columns).enumerate() {
            let of_row = joined(a.taints.iter().skip(row * a.columns).take(a.columns));
            for (taint, &of_column) in taints.iter_mut().zip(&of_columns) {
                *taint = taint.join(of_row).join(of_column);
            }
        }
    }

    /// Each sum takes its terms in the order of their depth, so the size of a block changes no bit.
    #[inline(always)]
    fn add_blocks<const ROWS: usize, const COLUMNS: usize>(
        &mut self,
        a: &Self,
        b: &Self,
        term: impl Fn(f64, f64) -> f64,
    ) {
        let (columns, depth) = (self.columns, a.columns);
        for first_row in (0..self.rows()).step_by(ROWS) {
            let mut a_rows = [&a.values[..depth]; ROWS];
            for (row, a_row) in a_rows.iter_mut().enumerate() {
                *a_row = &a.values[(first_row + row) * depth..][..depth];
            }
            for first in (0..columns).step_by(COLUMNS) {
                let start = |row: usize| (first_row + row) * columns + first;
                let mut block = [[0.0; COLUMNS]; ROWS];
                for (row, sums) in block.iter_mut().enumerate() {
                    sums.copy_from_slice(&self.values[start(row)..][..COLUMNS]);
                }
                for (k, b_row) in (0..depth).zip(b.values.chunks_exact(columns)) {
                    let b_row = &b_row[first..first + COLUMNS];
                    for (sums, a_row) in block.iter_mut().zip(a_rows) {
                        for (sum, &b) in sums.iter_mut().zip(b_row) {
                            *sum += term(a_row[k], b);
                        }
                    }
                }
                for (row, sums) in block.iter().enumerate() {
                    self.values[start(row)..][..COLUMNS].copy_from_slice(sums);
                }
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

    fn filled(rows: usize, columns: usize, random: &mut fastrand::Rng) -> Matrix {
        let mut matrix = Matrix::new(rows, columns);
        for index in 0..rows * columns {
            let taint = if random.u8(..60) == 0 { Taint::UNMODELLED } else { Taint::KNOWN };
            matrix.set(index / columns, index % columns, (random.f64() - 0.5, taint));
        }
        matrix
    }

    proptest! {
        #![proptest_config(crate::seeded(64))]

        #[test]
        fn a_product_is_the_plain_one(m in 1..5usize, n in 1..5usize, k in 1..9usize, seed: u64) {
            let (m, n) = if seed % 2 == 0 { (m * BLOCK.0, n * BLOCK.1) } else { (m, n) };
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
    fn rearranging_moves_values_and_taints_together() {
        let mut matrix = Matrix::new(2, 3);
        matrix.decode_from(0, Element::Unsigned(8), 1..7);
        matrix.taint(1, 0, Taint::OUTSIDE);
        let transposed = matrix.transposed();
        assert_eq!(transposed.values, [1.0, 4.0, 2.0, 5.0, 3.0, 6.0]);
        assert_eq!(transposed.get(0, 1), (4.0, Taint::OUTSIDE));
        let picked = matrix.rearranged(1, &Places::from_iter([3, 0, 3]));
        assert_eq!([0, 1, 2].map(|row| picked.get(row, 0).0), [4.0, 1.0, 4.0]);
        assert_eq!([0, 1, 2].map(|row| picked.get(row, 0).1.is_known()), [false, true, false]);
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
