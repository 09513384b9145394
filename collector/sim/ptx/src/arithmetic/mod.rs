//! What arithmetic instructions compute, as pure functions of one lane's operands.
//!
//! Invariant: operands and results are zero-extended to 64 bits, and a predicate is 0 or 1. Each
//! function is written once, for one lane; the loop over a warp is generated from it.

pub(crate) mod compare;
mod convert;
mod float;
mod integer;
mod logic;
pub(crate) mod types;

use std::sync::Arc;

use trace_device::float::Format;

use crate::syntax::Instruction;
use types::Type;

/// The lanes of a warp.
pub(crate) const LANES: usize = 32;

/// One value for each lane.
pub(crate) type Row = [u64; LANES];

/// A function of up to four operands. Those that it does not have are zero.
pub(crate) trait LaneFunction: Send + Sync {
    fn one(&self, operands: [u64; 4]) -> u64;
    fn all(&self, operands: [&Row; 4], results: &mut Row);
}

impl<F: Fn([u64; 4]) -> u64 + Copy + Send + Sync> LaneFunction for F {
    fn one(&self, operands: [u64; 4]) -> u64 {
        self(operands)
    }

    fn all(&self, [a, b, c, d]: [&Row; 4], results: &mut Row) {
        /// Only as parameters are the rows known not to overlap.
        #[inline(always)]
        fn each(
            function: impl Fn([u64; 4]) -> u64,
            a: &Row,
            b: &Row,
            c: &Row,
            d: &Row,
            to: &mut Row,
        ) {
            for lane in 0..LANES {
                to[lane] = function([a[lane], b[lane], c[lane], d[lane]]);
            }
        }
        trace_device::vectorised(
            #[inline(always)]
            || each(*self, a, b, c, d, results),
        );
    }
}

/// When a result is known although an operand is not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shortcut {
    None,
    /// One of the first two operands is known to be this value, which decides the result.
    Absorbs(u64),
    /// The third operand is known, and picks the first or the second.
    Selects,
}

/// Which bits of a result are known when only some of its operands' are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BitFlow {
    /// None.
    Mixes,
    /// It moves, masks or merges the bits of so many first operands, as the others direct.
    Moves(usize),
    /// Those below the lowest unknown one, as in a sum.
    Carries,
}

/// An instruction's meaning: its function, and the types that give its literals their bits.
#[derive(Clone)]
pub(crate) struct Formula {
    pub operands: Vec<Type>,
    pub function: Arc<dyn LaneFunction>,
    pub shortcut: Shortcut,
    /// The format of its result, if it does arithmetic on floats.
    pub rounding: Option<&'static Format>,
    /// It adds or subtracts numbers of 16 or 32 bits.
    pub sums: bool,
    pub bit_flow: BitFlow,
}

impl Formula {
    pub fn new(
        operands: &[Type],
        function: impl Fn([u64; 4]) -> u64 + Copy + Send + Sync + 'static,
    ) -> Self {
        Self {
            operands: operands.to_vec(),
            function: Arc::new(function),
            shortcut: Shortcut::None,
            rounding: None,
            sums: false,
            bit_flow: BitFlow::Mixes,
        }
    }

    fn with(self, shortcut: Shortcut) -> Self {
        Self { shortcut, ..self }
    }
}

/// The formula of an instruction whose first operand, of `result_bits`, is its only result.
pub(crate) fn formula(instruction: &Instruction, result_bits: u32) -> Option<Formula> {
    let types: Vec<Type> = Type::all(instruction).collect();
    let is_on_floats = types.iter().all(|ty| ty.format().is_some())
        && !["set", "selp", "slct", "testp"].contains(&instruction.opcode);
    let rounding = types.first().and_then(|ty| ty.format()).filter(|_| is_on_floats);
    let formula = match (instruction.opcode, types.as_slice()) {
        ("cvt", _) => convert::formula(instruction, &types, result_bits),
        ("set", &[result, compared]) => compare::set(instruction, result, compared),
        ("selp" | "slct", _) => compare::select(instruction, &types),
        (_, &[first, ..]) if first.format().is_some() => {
            float::formula(instruction, first, *types.last()?)
        }
        (_, &[first, ..]) => integer::formula(instruction, first, *types.last()?)
            .or_else(|| logic::formula(instruction, first)),
        _ => None,
    };
    let sums = ["add", "sub", "fma", "mad"].contains(&instruction.opcode)
        && rounding.is_some_and(|format| matches!(format.arithmetic_bytes(), Some(2 | 4)));
    Some(Formula { rounding, sums, bit_flow: bit_flow(instruction, &types), ..formula? })
}

fn bit_flow(instruction: &Instruction, types: &[Type]) -> BitFlow {
    let is_plain = |ty: &Type| ty.format().is_none();
    let has_lanes = instruction.qualifiers.iter().any(|it| it.ends_with("x2") || *it == "pack");
    match instruction.opcode {
        _ if !types.iter().all(is_plain) || has_lanes || instruction.has("sat") => BitFlow::Mixes,
        "shl" | "shr" | "bfe" | "cvt" => BitFlow::Moves(1),
        "and" | "or" | "bfi" | "prmt" | "shf" | "selp" => BitFlow::Moves(2),
        "add" => BitFlow::Carries,
        _ => BitFlow::Mixes,
    }
}

pub(crate) use integer::with_carry;

/// What an atomic or a reduction makes of the old value, its operand, and the new value of a `cas`.
pub(crate) fn update(instruction: &Instruction, ty: Type) -> Option<Formula> {
    let mask = ty.mask();
    let operation = instruction
        .one_of(&["add", "min", "max", "and", "or", "xor", "inc", "dec", "exch", "cas"])?;
    Some(match operation {
        "inc" => Formula::new(&[ty; 2], |[old, limit, ..]| if old >= limit { 0 } else { old + 1 }),
        "dec" => Formula::new(
            &[ty; 2],
            |[old, limit, ..]| if old == 0 || old > limit { limit } else { old - 1 },
        ),
        "exch" => Formula::new(&[ty; 2], move |[_, new, ..]| new & mask),
        "cas" => Formula::new(
            &[ty; 3],
            |[old, expected, new, _]| if old == expected { new } else { old },
        ),
        opcode => {
            let qualifiers = instruction.qualifiers.clone();
            return formula(
                &Instruction { guard: None, opcode, qualifiers, operands: Vec::new() },
                ty.bits,
            );
        }
    })
}
