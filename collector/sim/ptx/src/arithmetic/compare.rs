//! Comparison and selection: `setp`, `set`, `selp` and `slct`.

use trace_device::float::{Rounded, Rounding};

use super::float::Modes;
use super::types::{Type, low_bits};
use super::{Formula, Shortcut};
use crate::syntax::Instruction;

const LESS: u64 = 1;
const EQUAL: u64 = 2;
const GREATER: u64 = 4;
const UNORDERED: u64 = 8;

/// The relations for which a comparison is true.
fn relations(name: &str) -> Option<u64> {
    Some(match name {
        "eq" => EQUAL,
        "ne" => LESS | GREATER,
        "lt" | "lo" => LESS,
        "le" | "ls" => LESS | EQUAL,
        "gt" | "hi" => GREATER,
        "ge" | "hs" => GREATER | EQUAL,
        "num" => LESS | EQUAL | GREATER,
        "nan" => UNORDERED,
        _ => relations(name.strip_suffix('u').filter(|ordered| ordered.len() == 2)?)? | UNORDERED,
    })
}

/// A comparison, and the truth table that combines it with an optional third operand.
#[derive(Clone, Copy)]
struct Test {
    accepted: u64,
    table: u64,
    modes: Modes,
    ty: Type,
}

impl Test {
    fn of(instruction: &Instruction, ty: Type) -> Option<(Self, Vec<Type>)> {
        let accepted = instruction.qualifiers.iter().find_map(|name| relations(name))?;
        let (table, operands) = match instruction.one_of(&["and", "or", "xor"]) {
            Some("and") => (0b1000, 3),
            Some("or") => (0b1110, 3),
            Some(_) => (0b0110, 3),
            None => (0b1010, 2),
        };
        let test = Self { accepted, table, modes: Modes::of(instruction), ty };
        Some((test, [ty, ty, Type::PREDICATE][..operands].to_vec()))
    }

    #[inline(always)]
    fn judge(self, relation: u64, other: u64) -> u64 {
        self.table >> (u64::from(relation & self.accepted != 0) | (other & 1) << 1) & 1
    }

    /// The result for one packed element.
    fn apply(self, [a, b, other, _]: [u64; 4], element: u32) -> u64 {
        let ty = self.ty.element();
        let [a, b] = [a, b].map(|bits| bits >> (element * ty.bits));
        let order = match ty.format() {
            Some(format) => self.modes.read(format, a).partial_cmp(&self.modes.read(format, b)),
            None => Some(ty.widener().rank(a).cmp(&ty.widener().rank(b))),
        };
        self.judge(order.map_or(UNORDERED, |order| 1 << (order as i32 + 1)), other)
    }
}

/// The formula for the first result of `setp`, or for the one after `|`.
pub(crate) fn setp(instruction: &Instruction, second: bool) -> Option<Formula> {
    let ty = Type::all(instruction).next()?;
    let (mut test, operands) = Test::of(instruction, ty)?;
    if second && ty.packed == 1 {
        test.accepted = !test.accepted;
    }
    if ty.format().is_some() {
        let element = u32::from(second) * (ty.packed - 1);
        return Some(Formula::new(&operands, move |operands| test.apply(operands, element)));
    }
    let widener = ty.widener();
    Some(Formula::new(&operands, move |[a, b, other, _]| {
        let a = widener.rank(a);
        let b = widener.rank(b);
        test.judge(1 << (u64::from(a >= b) + u64::from(a > b)), other)
    }))
}

pub(super) fn set(instruction: &Instruction, result: Type, compared: Type) -> Option<Formula> {
    let (test, operands) = Test::of(instruction, compared)?;
    let bits = result.bits.min(32) / compared.packed;
    let truth = result
        .format()
        .map_or(low_bits(bits), |format| format.encode(Rounded::exact(1.0), Rounding::Zero));
    Some(Formula::new(&operands, move |operands| {
        (0..compared.packed)
            .map(|element| (test.apply(operands, element) * truth) << (element * bits))
            .sum()
    }))
}

pub(super) fn select(instruction: &Instruction, types: &[Type]) -> Option<Formula> {
    let modes = Modes::of(instruction);
    Some(match *types {
        [ty] => Formula::new(&[ty, ty, Type::PREDICATE], |[a, b, c, _]| if c != 0 { a } else { b })
            .with(Shortcut::Selects),
        [ty, tested] => Formula::new(&[ty, ty, tested], move |[a, b, c, _]| {
            let first =
                tested.format().map_or(c as i32 >= 0, |format| modes.read(format, c) >= 0.0);
            if first { a } else { b }
        }),
        _ => return None,
    })
}
