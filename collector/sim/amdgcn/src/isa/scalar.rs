//! Scalar integer arithmetic, comparisons and lane-mask logic.

use super::next::{Executed, Next, Stop};
use super::operands::{Class, Implicit, Operands};
use super::scalar_rules::{Rule, Scc, arithmetic, comparison};
use crate::arch::registers::{EXEC, Input, M0, NULL, RegisterRange, SCC, VCC};
use crate::state::register_file::RegisterFile;
use crate::state::value::{Scalar32, Scalar64};

pub struct ScalarOp {
    kind: Kind,
    result: RegisterRange,
    inputs: [Input; 2],
}

enum Kind {
    Move,
    /// The first input if `scc` is set, else the second.
    Select,
    Logic(Logic, fn(u32, u32) -> u32),
    /// Sets `exec` from the first input and itself. The result is the old `exec` if `saves`, else
    /// the new.
    Exec {
        operation: fn(u32, u32) -> u32,
        saves: bool,
    },
    Arithmetic(Rule),
    /// A move whose source is `m0` registers further on.
    RelativeSource,
    /// Likewise its result.
    RelativeResult,
    /// Sets the index in `m0`, and which vector operands it applies to.
    Indexing(Option<u8>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Logic {
    And,
    AndNot,
    Or,
    Xor,
    Other,
}

type Bitwise = fn(u32, u32) -> u32;

fn logic(name: &str) -> Option<(Logic, Bitwise)> {
    Some(match name {
        "andn2" => (Logic::AndNot, |a, b| a & !b),
        "xor" => (Logic::Xor, |a, b| a ^ b),
        "and" => (Logic::And, |a, b| a & b),
        "or" => (Logic::Or, |a, b| a | b),
        "not" => (Logic::Other, |a, _| !a),
        "nand" => (Logic::Other, |a, b| !(a & b)),
        "nor" => (Logic::Other, |a, b| !(a | b)),
        "xnor" => (Logic::Other, |a, b| !(a ^ b)),
        "andn1" => (Logic::Other, |a, b| !a & b),
        "orn1" => (Logic::Other, |a, b| !a | b),
        "orn2" => (Logic::Other, |a, b| a | !b),
        _ => return None,
    })
}

const ZERO: Input = Input::Constant(0);

pub fn decode(name: &str, operands: &mut Operands) -> Option<ScalarOp> {
    let kind = operands.opcode.source;
    let op = |kind, result, inputs| Some(ScalarOp { kind, result, inputs });
    let (stem, rest) = name.split_once('_')?;
    // The 16-bit immediate of a `k` form.
    let short = || {
        Some(operands.integer(1)? as i16)
            .map(|k| if kind.class == Class::Signed { k as u32 } else { (k as u16).into() })
    };
    let short = short().map(|value| Input::Constant(value.into()));
    let first = operands.uniform(0, kind);
    let second = operands.uniform(1, kind);
    let nowhere = RegisterRange::new(NULL, 1);
    match (stem, rest) {
        ("cmp" | "bitcmp0" | "bitcmp1", _) => {
            return op(Kind::Arithmetic(comparison(name)?), nowhere, [first?, second?]);
        }
        ("cmpk", _) => {
            return op(
                Kind::Arithmetic(comparison(&format!("cmp_{rest}"))?),
                nowhere,
                [first?, short?],
            );
        }
        ("set", "gpr_idx_on") => {
            return op(Kind::Indexing(Some(indexed_operands(operands)?)), nowhere, [first?, ZERO]);
        }
        ("set", "gpr_idx_idx") => return op(Kind::Indexing(None), nowhere, [first?, ZERO]),
        ("set", "gpr_idx_mode") => {
            let m0 = Input::Scalars(RegisterRange::new(M0, 1));
            return op(Kind::Indexing(Some(indexed_operands(operands)?)), nowhere, [m0, ZERO]);
        }
        ("set", "gpr_idx_off") => {
            return op(
                Kind::Indexing(Some(0)),
                nowhere,
                [Input::Scalars(RegisterRange::new(M0, 1)), ZERO],
            );
        }
        _ => {}
    }
    let third = if operands.count() > 2 { operands.uniform(2, kind)? } else { ZERO };
    let (kind, inputs) = match (stem, rest) {
        ("mov", _) => (Kind::Move, [second?, ZERO]),
        ("movk", _) => (Kind::Move, [short?, ZERO]),
        ("cselect", _) => (Kind::Select, [second?, third]),
        ("cmov", _) => (Kind::Select, [second?, first?]),
        ("cmovk", _) => (Kind::Select, [short?, first?]),
        ("addk", _) => (Kind::Arithmetic(arithmetic("add_i32")?), [first?, short?]),
        ("mulk", _) => (Kind::Arithmetic(arithmetic("mul_i32")?), [first?, short?]),
        ("bitset0" | "bitset1", _) => (Kind::Arithmetic(arithmetic(name)?), [first?, second?]),
        ("movrels", _) => (Kind::RelativeSource, [second?, ZERO]),
        ("movreld", _) => (Kind::RelativeResult, [second?, ZERO]),
        _ if rest.contains("exec_") => (
            Kind::Exec { operation: logic(stem)?.1, saves: rest.starts_with("save") },
            [second?, ZERO],
        ),
        _ => (
            logic(stem)
                .map(|(logic, apply)| Kind::Logic(logic, apply))
                .or_else(|| arithmetic(name).map(Kind::Arithmetic))?,
            [second?, third],
        ),
    };
    op(kind, operands.scalar_result(0).filter(|result| result.count <= 2)?, inputs)
}

/// The operands in `gpr_idx(SRC0,DST)`, the sources in bits 0 to 2 and the result in bit 3.
fn indexed_operands(operands: &Operands) -> Option<u8> {
    let last = operands.count().checked_sub(1)?;
    let text = operands.operand(last)?.text;
    let named = (0..)
        .zip(["SRC0", "SRC1", "SRC2", "DST"])
        .map(|(bit, name)| u8::from(text.contains(name)) << bit);
    Some(operands.integer(last).map_or(named.sum(), |bits| bits as u8))
}

/// The lanes that leave a loop.
#[derive(Clone, Copy)]
pub struct LeavingLanes {
    pub mask: RegisterRange,
    /// Whether the mask holds all that have left so far.
    pub accumulates: bool,
}

impl ScalarOp {
    pub fn writes_exec(&self) -> bool {
        self.result.first == EXEC || matches!(self.kind, Kind::Exec { .. })
    }

    /// Whether it works on `bits` bits, each by itself.
    pub fn is_bitwise(&self, bits: u32) -> bool {
        matches!(self.kind, Kind::Move | Kind::Logic(..))
            && 32 * u32::from(self.result.count) == bits
    }

    /// The lanes that this takes out of `exec`, if it is the latch of a divergent loop.
    pub fn leaving_lanes(&self) -> Option<LeavingLanes> {
        match (&self.kind, self.inputs) {
            (
                &Kind::Logic(logic @ (Logic::AndNot | Logic::Xor), _),
                [Input::Scalars(RegisterRange { first: EXEC, .. }), Input::Scalars(mask)],
            ) => Some(LeavingLanes { mask, accumulates: logic == Logic::AndNot }),
            _ => None,
        }
    }

    /// The mask that it updates in place, if doing so again with the same operand changes nothing.
    pub fn idempotent_update(&self) -> Option<RegisterRange> {
        let updates = match self.kind {
            Kind::Logic(Logic::And | Logic::Or, _) => &self.inputs[..],
            Kind::Logic(Logic::AndNot, _) => &self.inputs[..1],
            _ => &[],
        };
        updates.contains(&Input::Scalars(self.result)).then_some(self.result)
    }

    pub fn note_implicit(&self, implicit: &mut Implicit) {
        self.inputs.into_iter().for_each(|input| implicit.read(input));
        match self.kind {
            Kind::Move | Kind::Arithmetic(Rule { scc: Scc::Kept, .. }) => {}
            Kind::Select => implicit.read_scalar(SCC),
            Kind::Arithmetic(Rule { scc: Scc::Chained, .. }) => {
                implicit.read_scalar(SCC);
                implicit.write_scalar(SCC);
            }
            Kind::Logic(..) | Kind::Arithmetic(_) => implicit.write_scalar(SCC),
            Kind::Exec { .. } => {
                implicit.read_lane_mask(EXEC);
                implicit.write_lane_mask(EXEC);
                implicit.write_scalar(SCC);
            }
            Kind::RelativeSource | Kind::RelativeResult => implicit.is_indexed = true,
            Kind::Indexing(_) => {
                implicit.write_scalar(M0);
                implicit.is_indexed = true;
            }
        }
    }

    #[inline]
    pub fn execute(&self, registers: &mut RegisterFile) -> Executed {
        let [a, b] = self.inputs;
        match self.kind {
            Kind::Move => set(registers, self.result, [registers.word(a, 0), registers.word(a, 1)]),
            Kind::Select => set(
                registers,
                self.result,
                [0, 1].map(|word| {
                    select(registers.scc(), registers.word(a, word), registers.word(b, word))
                }),
            ),
            Kind::Logic(_, operation) => {
                _ = combine(registers, self.result, self.inputs, operation)
            }
            Kind::Exec { operation, saves } => {
                let exec = RegisterRange::new(EXEC, self.result.count);
                let old = [registers.scalar(EXEC), registers.scalar(EXEC + 1)];
                let new = combine(registers, exec, [a, Input::Scalars(exec)], operation);
                set(registers, self.result, if saves { old } else { new });
            }
            Kind::Arithmetic(rule) => {
                rule.execute(registers, self.result, registers.number(a), registers.number(b))
            }
            Kind::RelativeSource | Kind::RelativeResult => return self.move_relative(registers),
            Kind::Indexing(operands) => {
                registers.set_scalar(M0, registers.number(a).and(0xff).word(0));
                registers.indexed_operands = operands.unwrap_or(registers.indexed_operands);
            }
        }
        Ok(Next::Continue)
    }

    fn move_relative(&self, registers: &mut RegisterFile) -> Executed {
        let index = registers.scalar(M0);
        if index.unknown != 0 {
            return Err(Stop::Unknown("the register index", index.taint));
        }
        let moved = |range: RegisterRange| {
            let first =
                u32::from(range.first).checked_add(index.bits).filter(|&first| first < VCC.into());
            first
                .map(|first| RegisterRange::new(first as u16, range.count))
                .ok_or(Stop::Because("the register index is out of range"))
        };
        let (result, input) = match self.inputs[0] {
            Input::Scalars(range) if matches!(self.kind, Kind::RelativeSource) => {
                (self.result, Input::Scalars(moved(range)?))
            }
            input => (moved(self.result)?, input),
        };
        set(registers, result, [registers.word(input, 0), registers.word(input, 1)]);
        Ok(Next::Continue)
    }
}

#[inline]
fn set(registers: &mut RegisterFile, result: RegisterRange, words: [Scalar32; 2]) {
    result.iter().zip(words).for_each(|(register, word)| registers.set_scalar(register, word));
}

fn select(condition: Scalar64, a: Scalar32, b: Scalar32) -> Scalar32 {
    let chosen = if condition.bits == 1 { a } else { b };
    if condition.unknown == 0 {
        return chosen;
    }
    let taint = condition.taint.join(a.taint).join(b.taint);
    Scalar32 {
        bits: chosen.bits,
        unknown: a.unknown | b.unknown | a.bits ^ b.bits,
        taint,
        value_number: 0,
    }
}

#[inline]
fn combine(
    registers: &mut RegisterFile,
    result: RegisterRange,
    [a, b]: [Input; 2],
    operation: fn(u32, u32) -> u32,
) -> [Scalar32; 2] {
    let mut words = [Scalar32::default(); 2];
    for word in 0..result.count {
        words[usize::from(word)] = registers.truth_tables.combine(
            registers.word(a, word),
            registers.word(b, word),
            operation,
        );
    }
    set(registers, result, words);
    registers.set_scc(Scalar64::from_words(words[0], words[1]).any());
    words
}
