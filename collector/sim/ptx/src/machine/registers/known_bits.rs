//! Values of which only some bits are known, such as a word that packs a known flag with unknown
//! data. They are followed only on the way to a poll, or from one.

use trace_device::ones;

use super::Registers;
use crate::arithmetic::types::low_bits;
use crate::arithmetic::{BitFlow, LANES};
use crate::machine::{Mask, Unknown};
use crate::program::{Compute, Program, Reg};

impl Registers {
    /// As [`compute`](Self::compute), but it keeps the bits of the result that are known.
    pub fn compute_bits(&mut self, program: &Program, compute: &Compute, to: Reg, lanes: Mask) {
        let operands = self.unknown_in_any(&compute.operands).within(lanes);
        if !operands.any() {
            return self.compute(compute, to, lanes);
        }
        let width = |register: Reg| low_bits(program.register(register).bits);
        let mut values = [0; LANES];
        let mut unknown_lanes = 0;
        let mut known_in_all = u64::MAX;
        for lane in ones(lanes) {
            let open = compute.operands.map(|it| self.unknown_bits(it, lane) & width(it));
            let operands = compute.operands.map(|it| self.lane(it, lane));
            values[lane] = compute.function.one(operands);
            let known = known_result_bits(compute, operands, open) | !width(to);
            unknown_lanes |= Mask::from(known != u64::MAX) << lane;
            known_in_all &= known;
        }
        let unknown = Unknown::new(unknown_lanes, operands.taint);
        self.set_in_part(to, lanes, &values, unknown, known_in_all & width(to));
    }
}

/// The bits of a result that are the same whatever the `open` bits of its operands are.
fn known_result_bits(compute: &Compute, operands: [u64; 4], open: [u64; 4]) -> u64 {
    match compute.bit_flow {
        _ if open == [0; 4] => u64::MAX,
        // Each bit of the result rises with those operands, so their least and greatest bound it.
        BitFlow::Moves(count) if open[count..].iter().all(|&bits| bits == 0) => {
            let least = std::array::from_fn(|index| operands[index] & !open[index]);
            let greatest = std::array::from_fn(|index| operands[index] | open[index]);
            !(compute.function.one(least) ^ compute.function.one(greatest))
        }
        BitFlow::Carries => low_bits(open.iter().fold(0, |all, bits| all | bits).trailing_zeros()),
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::arithmetic::{Formula, Shortcut};

    fn computations() -> impl Strategy<Value = usize> {
        0..5usize
    }

    fn computation(index: usize) -> Compute {
        let (formula, bit_flow) = match index {
            0 => (Formula::new(&[], |[a, b, ..]| a & b), BitFlow::Moves(2)),
            1 => (Formula::new(&[], |[a, b, ..]| a | b), BitFlow::Moves(2)),
            2 => (Formula::new(&[], |[a, b, ..]| a << (b & 7)), BitFlow::Moves(1)),
            3 => (Formula::new(&[], |[a, b, ..]| (a as i8 >> (b & 7)) as u64), BitFlow::Moves(1)),
            _ => (Formula::new(&[], |[a, b, ..]| a + b), BitFlow::Carries),
        };
        Compute {
            function: formula.function,
            operands: [Reg::ZERO; 4],
            shortcut: Shortcut::None,
            rounding: None,
            sums: false,
            is_move: false,
            bit_flow,
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_known_bit_is_the_same_for_all_unknown_ones(
            index in computations(),
            [a, b, open_a] in prop::array::uniform3(0..256u64),
            open_b in prop_oneof![Just(0), 0..256u64],
        ) {
            let compute = computation(index);
            let known = known_result_bits(&compute, [a, b, 0, 0], [open_a, open_b, 0, 0]);
            let expected = compute.function.one([a, b, 0, 0]) & known;
            for (x, y) in (0..256).flat_map(|x| (0..256).step_by(5).map(move |y| (x, y))) {
                let other = compute.function.one([a ^ x & open_a, b ^ y & open_b, 0, 0]);
                prop_assert_eq!(other & known, expected);
            }
        }
    }
}
