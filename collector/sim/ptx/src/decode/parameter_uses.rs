//! Tells a pointer from a 64-bit number by what an entry does with the parameter.
//!
//! Uses flow backwards from each instruction to the names that its operands were copied or offset
//! from, without regard to control flow. In doubt a parameter is a pointer, which costs at most a
//! long loop, while a pointer that is taken for a number would lead nowhere.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::syntax::{Function, Instruction, Operand, Statement, StatementKind};

/// A set of uses, as bits.
type Uses = u8;
/// The value itself is an address.
const DEREFERENCED: Uses = 1;
/// The value itself is multiplied or divided.
const SCALED: Uses = 2;
/// It is a term of an address, or goes to a function that may make it one.
const IN_ADDRESS: Uses = 4;
/// It or a sum with it is ordered, scaled or converted.
const COUNTED: Uses = 8;
/// The uses of a sum that are those of each term too.
const OF_TERMS: Uses = IN_ADDRESS | COUNTED;

#[derive(Default)]
pub(super) struct ParameterUses<'a> {
    uses: FxHashMap<&'a str, Uses>,
    /// For a register, each name that it is computed from, with the uses that it passes on to that.
    sources: FxHashMap<&'a str, Vec<(&'a str, Uses)>>,
    /// The results of `cvta`. Whatever is added to one is an offset.
    converted: FxHashSet<&'a str>,
}

fn name<'a>(operand: &Operand<'a>) -> Option<&'a str> {
    if let Operand::Name(name, _) = operand { Some(name) } else { None }
}

impl<'a> ParameterUses<'a> {
    pub fn of(entry: &Function<'a>) -> Self {
        let mut all = Self::default();
        all.block(entry.body.as_deref().unwrap_or_default());
        let mut open: Vec<_> = all.uses.keys().copied().collect();
        while let Some(result) = open.pop() {
            let of_result = all.uses[result];
            for &(source, passed) in all.sources.get(result).into_iter().flatten() {
                let uses = all.uses.entry(source).or_default();
                if of_result & passed & !*uses != 0 {
                    *uses |= of_result & passed;
                    open.push(source);
                }
            }
        }
        all
    }

    /// Whether the code shows that this 64-bit parameter is no pointer.
    pub fn is_number(&self, parameter: &str) -> bool {
        let has = |wanted| self.uses.get(parameter).is_some_and(|uses| uses & wanted != 0);
        !has(DEREFERENCED) && (has(SCALED) || has(COUNTED) && !has(IN_ADDRESS))
    }

    fn block(&mut self, statements: &[Statement<'a>]) {
        for statement in statements {
            match &statement.kind {
                StatementKind::Instruction(instruction) => self.instruction(instruction),
                StatementKind::Block(inner) => self.block(inner),
                _ => {}
            }
        }
    }

    fn instruction(&mut self, instruction: &Instruction<'a>) {
        let Some((result, inputs)) = instruction.operands.split_first() else { return };
        match (instruction.opcode, inputs) {
            ("ld", [Operand::Address(address)]) if instruction.after("param").is_some() => {
                self.flow(result, address, Uses::MAX);
            }
            ("mov", [_]) | ("selp", _) => self.flow(result, inputs, Uses::MAX),
            ("cvta", _) => {
                self.converted.extend(name(result));
                self.note(inputs, DEREFERENCED);
            }
            ("add", [a, b]) if self.is_converted(a) || self.is_converted(b) => {
                self.note(inputs, COUNTED);
            }
            ("add" | "sub" | "and" | "or", _) => self.flow(result, inputs, OF_TERMS),
            ("mad", [_, _, _]) => {
                self.note(&inputs[..2], SCALED | COUNTED);
                self.flow(result, &inputs[2..], OF_TERMS);
            }
            ("mul" | "div" | "shl", _) => self.note(inputs, SCALED | COUNTED),
            // A pointer is tested for null too.
            ("setp", [_, Operand::Integer(0)]) if instruction.one_of(&["eq", "ne"]).is_some() => {}
            ("setp" | "rem" | "shr" | "cvt" | "min" | "max" | "xor" | "not" | "neg", _) => {
                self.note(inputs, COUNTED);
            }
            ("st", _) if instruction.after("param").is_some() => self.note(inputs, IN_ADDRESS),
            _ => {
                for operand in &instruction.operands {
                    if let Operand::Address(parts) = operand {
                        self.note(parts, DEREFERENCED | IN_ADDRESS);
                    }
                }
            }
        }
    }

    fn is_converted(&self, operand: &Operand) -> bool {
        name(operand).is_some_and(|name| self.converted.contains(name))
    }

    fn note(&mut self, operands: &[Operand<'a>], uses: Uses) {
        for name in operands.iter().filter_map(name) {
            *self.uses.entry(name).or_default() |= uses;
        }
    }

    fn flow(&mut self, result: &Operand<'a>, inputs: &[Operand<'a>], passed: Uses) {
        if let Some(result) = name(result) {
            let sources = inputs.iter().filter_map(name).map(|source| (source, passed));
            self.sources.entry(result).or_default().extend(sources);
        }
    }
}
