//! Fixed movements of data between lanes: the DPP modifiers, and the core of `v_permlane`.

use crate::isa::operands::Operands;
use crate::state::value::{Scalar64, UnknownHalves, Vector};

#[derive(Clone, Debug)]
pub struct Shuffle {
    /// The lane that each lane reads, if there is one.
    pub from: [Option<u8>; 64],
    /// The lanes that may be written.
    pub written: u64,
    /// Lanes that are not active can be read.
    pub reads_inactive: bool,
    /// A lane with nothing to read takes 0. Otherwise it is not written.
    pub zero_fills: bool,
}

/// The lane that `lane` reads, if any.
type DppControl = fn(lane: i64, amount: i64) -> Option<i64>;

fn in_row(lane: i64, step: i64) -> Option<i64> {
    (0..16).contains(&(lane % 16 + step)).then_some(lane + step)
}

const CONTROLS: [(&str, DppControl); 13] = [
    ("row_shl", in_row),
    ("row_shr", |lane, amount| in_row(lane, -amount)),
    ("row_ror", |lane, amount| Some(lane & !15 | (lane - amount) & 15)),
    ("row_share", |lane, amount| Some(lane & !15 | amount & 15)),
    ("row_newbcast", |lane, amount| Some(lane & !15 | amount & 15)),
    ("row_xmask", |lane, amount| Some(lane ^ amount & 15)),
    ("row_mirror", |lane, _| Some(lane ^ 15)),
    ("row_half_mirror", |lane, _| Some(lane ^ 7)),
    ("row_bcast", |lane, last| {
        (lane > last).then_some(if last == 15 { (lane & !15) - 1 } else { 31 })
    }),
    ("wave_shl", |lane, _| (lane < 63).then_some(lane + 1)),
    ("wave_shr", |lane, _| (lane > 0).then_some(lane - 1)),
    ("wave_rol", |lane, _| Some((lane + 1) & 63)),
    ("wave_ror", |lane, _| Some((lane - 1) & 63)),
];

impl Shuffle {
    /// Takes the DPP modifiers of an instruction, if it has any.
    pub fn decode(operands: &mut Operands) -> Option<Self> {
        let lanes = |from: &dyn Fn(i64) -> Option<i64>| {
            std::array::from_fn(|lane| Some(from(lane as i64)? as u8 & 63))
        };
        let from = match operands.take_list("quad_perm").or_else(|| operands.take_list("dpp8")) {
            Some(list) => lanes(&|lane| {
                Some(lane - lane % list.len() as i64 + (list[lane as usize % list.len()] & 7))
            }),
            None => {
                let (name, control) = CONTROLS
                    .iter()
                    .find(|(name, _)| operands.has_modifier(|found| found == *name))?;
                let amount =
                    operands.take_number(name).or_else(|| operands.take(name).map(|_| 0))? & 63;
                lanes(&|lane| control(lane, amount))
            }
        };
        let [rows, banks] =
            ["row_mask", "bank_mask"].map(|mask| operands.take_number(mask).unwrap_or(15));
        let written = (0..64)
            .map(|lane| ((rows >> (lane / 16) & banks >> (lane / 4 % 4) & 1) as u64) << lane)
            .sum();
        // Old assemblers spell the set bit `bound_ctrl:0`, and all leave a clear one out.
        let zero_fills = operands.take_flag("bound_ctrl") || operands.text.contains("dpp8");
        Some(Self {
            from,
            written,
            reads_inactive: operands.take_number("fi") == Some(1),
            zero_fills,
        })
    }

    /// The moved values, and the lanes of `exec` that take them.
    pub fn apply(&self, vector: &Vector, exec: Scalar64) -> (Vector, Scalar64) {
        let from = |lane: usize| {
            self.from[lane]
                .map(usize::from)
                .filter(|&from| self.reads_inactive || exec.bits >> from & 1 == 1)
        };
        let mut moved = vector.gather(from);
        if exec.unknown != 0 {
            moved.unknown = moved.unknown.or(UnknownHalves::new(exec.possible(), exec.taint));
        }
        let valid = if self.zero_fills {
            u64::MAX
        } else {
            (0..64).map(|lane| u64::from(from(lane).is_some()) << lane).sum()
        };
        let lanes = exec.and(self.written);
        (
            moved,
            Scalar64 {
                bits: lanes.bits & valid,
                unknown: if exec.unknown == 0 { 0 } else { lanes.possible() },
                taint: exec.taint,
            },
        )
    }
}
