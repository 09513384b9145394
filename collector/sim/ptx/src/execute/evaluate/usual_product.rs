//! The values of `mma.m16n8k16` of known 16-bit floats into `f32`, which is most of the work of a
//! GEMM without `wgmma`. It is so small that moving its elements by tables costs more than summing.
//!
//! Invariant: it gives the bits of the general form, since each sum takes the same terms in the
//! same order.

use trace_device::float::{BF16, F16, F32, Format, widen_bf16, widen_f16};
use trace_device::matrix::{Element, single_bits};
use trace_device::vectorised;

use crate::arithmetic::{LANES, Row};
use crate::machine::Unknown;
use crate::machine::registers::Registers;
use crate::program::evaluation::{Factor, Held, Product};

/// Eight rows of eight elements, of which each lane holds two.
type Tile = [[f64; 8]; 8];

/// The results, if it is such a product.
pub(super) fn multiply(registers: &Registers, op: &Product) -> Option<Vec<(Row, Unknown)>> {
    let (Factor::Held(a), Factor::Held(b)) = (&op.a, &op.b) else { return None };
    let has = |held: &Held, format: &Format, count: usize| {
        matches!(held.packing.element, Element::Float(own) if own.is(format))
            && held.registers.len() == count
    };
    let format = [&F16, &BF16].into_iter().find(|format| has(a, format, 4) && has(b, format, 2))?;
    let is_plain = op.sparsity.is_none() && op.scaling.is_none() && op.adds_c.is_none();
    let is_usual = op.shape == [16, 8, 16] && has(&op.c, &F32, 4) && has(&op.d, &F32, 4);
    if !is_usual || !is_plain || op.negates || op.saturates || op.is_exclusive_or {
        return None;
    }
    let mut inputs = [&[0; LANES]; 10];
    let mut spares = [None; 10];
    let named = a.registers.iter().chain(&b.registers).chain(&op.c.registers);
    for ((input, spare), &register) in inputs.iter_mut().zip(&mut spares).zip(named) {
        if registers.unknown(register).any() {
            return None;
        }
        *input = registers.borrow_row(register, spare);
    }
    let mut results = vec![([0; LANES], Unknown::NONE); 4];
    vectorised(
        #[inline(always)]
        || match format.is(&F16) {
            true => add_product(&inputs, &mut results, widen_f16),
            false => add_product(&inputs, &mut results, widen_bf16),
        },
    );
    Some(results)
}

/// `inputs` are the four registers of `A`, the two of `B`, and the four of `C`.
#[inline(always)]
fn add_product(inputs: &[&Row; 10], results: &mut [(Row, Unknown)], widen: impl Fn(u32) -> f32) {
    let mut tiles: [Tile; 6] = [[[0.0; 8]; 8]; 6];
    for (tile, words) in tiles.iter_mut().zip(inputs) {
        let pairs = tile.as_flattened_mut().as_chunks_mut::<2>().0;
        for lane in 0..LANES {
            let word = words[lane] as u32;
            pairs[lane] = [widen(word).into(), widen(word >> 16).into()];
        }
    }
    // The rows of `B`'s tiles are its columns.
    let mut b = [[0.0; 8]; 16];
    for (k, row) in b.iter_mut().enumerate() {
        for (column, element) in row.iter_mut().enumerate() {
            *element = tiles[4 + k / 8][column][k % 8];
        }
    }
    for half in 0..2 {
        let mut sums: Tile = [[0.0; 8]; 8];
        let [even, odd] = [inputs[6 + 2 * half], inputs[7 + 2 * half]];
        let pairs = sums.as_flattened_mut().as_chunks_mut::<2>().0;
        for lane in 0..LANES {
            let single = |word: u64| f64::from(f32::from_bits(word as u32));
            pairs[lane] = [single(even[lane]), single(odd[lane])];
        }
        for (k, b_row) in b.iter().enumerate() {
            let a = &tiles[half + k / 8 * 2];
            for row in 0..8 {
                for column in 0..8 {
                    sums[row][column] += a[row][k % 8] * b_row[column];
                }
            }
        }
        let pairs = sums.as_flattened().as_chunks::<2>().0;
        let [(even, _), (odd, _)] = &mut results[2 * half..][..2] else { unreachable!() };
        for lane in 0..LANES {
            even[lane] = single_bits(pairs[lane][0]);
            odd[lane] = single_bits(pairs[lane][1]);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::product::{Side, finish, read_held};
    use super::*;
    use crate::layout::fragment::{Fragment, Packing};
    use crate::machine::Mask;
    use crate::program::Reg;

    fn held(numbers: std::ops::Range<u32>, fragment: Fragment, packing: Packing) -> Held {
        Held {
            registers: numbers.map(Reg).collect(),
            fragment,
            packing,
            places: Default::default(),
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn it_gives_the_bits_of_the_general_form(
            words: [[u32; LANES]; 10],
            name in prop::sample::select(vec!["f16", "bf16"]),
            // Without the top bit of its exponent a number is small, so that sums stay finite.
            kept in prop::sample::select(vec![u32::MAX, 0xbfff_bfff, 0xbfff_bfff]),
        ) {
            let mut registers = Registers::new(10, Mask::MAX);
            for (number, words) in (0..).zip(words) {
                let row = words.map(|word| u64::from(word & kept));
                registers.set(Reg(number), Mask::MAX, &row, Unknown::NONE);
            }
            let [narrow, single] = [name, "f32"].map(|it| Packing::named(it, false).unwrap());
            let a = || held(0..4, Fragment::of_factor(16, 16, narrow), narrow);
            let b = || held(4..6, Fragment::of_factor(8, 16, narrow), narrow);
            let sums = || held(6..10, Fragment::of_sums(16, 8), single);
            let op = Product {
                shape: [16, 8, 16],
                a: Factor::Held(a()),
                b: Factor::Held(b()),
                c: sums(),
                d: sums(),
                adds_c: None,
                negates: false,
                saturates: false,
                is_exclusive_or: false,
                sparsity: None,
                scaling: None,
            };
            let a = read_held(&registers, &a(), (16, 16), Side::Left);
            let b = read_held(&registers, &b(), (8, 16), Side::Right);
            prop_assert_eq!(multiply(&registers, &op), Some(finish(&registers, &op, a, b)));
        }
    }
}
