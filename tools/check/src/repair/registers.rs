//! What the text of a PTX function says of its registers: where each is set, whether it is read,
//! and which variable an address is worked out from.
//!
//! It follows no branch, so each answer is only likely. A check settles what is built on it.

use std::collections::{HashMap, HashSet};

use super::listing::{Instruction, Listing, number};

/// How many instructions an address is followed back through.
const LONGEST_CHAIN: u32 = 10;

pub struct Registers<'t> {
    pub code: Vec<Instruction<'t>>,
    /// The positions in `code` of the instructions that set each.
    definitions: HashMap<String, Vec<usize>>,
    read: HashSet<String>,
}

/// An address as a variable and an offset.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Base {
    pub variable: String,
    pub offset: i64,
    /// A value of the run is added, such as the slot of a ring.
    pub is_indexed: bool,
    /// It may lie in another block of the cluster.
    pub is_remote: bool,
}

impl Base {
    /// Whether both may name one word, if they are in one block.
    pub fn may_be(&self, other: &Self) -> bool {
        let reaches = |from: &Self, to: &Self| from.is_indexed && from.offset < to.offset;
        self.variable == other.variable
            && (self.offset == other.offset || reaches(self, other) || reaches(other, self))
    }

    pub fn starts_with(&self, other: &Self) -> bool {
        self.variable == other.variable && self.offset == other.offset
    }
}

/// The name and the offset in an operand such as `[%r1+8]`.
pub fn address_parts(operand: &str) -> Option<(&str, i64)> {
    let inner = operand.trim_matches(['[', ']', ' ']);
    match inner.split_once('+') {
        Some((name, offset)) => Some((name.trim(), number(offset.trim())?)),
        None => Some((inner, 0)),
    }
}

impl<'t> Registers<'t> {
    /// Those of the function around `line`.
    pub fn new(listing: &Listing<'t>, line: u32) -> Self {
        let code = Vec::from_iter(listing.within(listing.function(line)));
        let mut definitions = HashMap::<_, Vec<_>>::new();
        let mut read = HashSet::new();
        for (index, instruction) in code.iter().enumerate() {
            let outputs = instruction.outputs();
            // A register that only feeds itself round a loop is of no use yet.
            read.extend(instruction.named().into_iter().filter(|it| !outputs.contains(it)));
            outputs.into_iter().for_each(|it| definitions.entry(it).or_default().push(index));
        }
        Self { code, definitions, read }
    }

    /// The registers that nothing reads, each with the last instruction that sets it.
    pub fn unread(&self) -> Vec<(String, &Instruction<'t>)> {
        let mut all = Vec::new();
        for (index, instruction) in self.code.iter().enumerate() {
            let is_last = |it: &String| self.definitions[it].last() == Some(&index);
            let own = instruction.outputs().into_iter();
            let own = own.filter(|it| !self.read.contains(it) && is_last(it));
            all.extend(own.map(|it| (it, instruction)));
        }
        all
    }

    /// The line on which `name` was last set, down to `line`.
    pub fn set_on(&self, name: &str, line: u32) -> Option<u32> {
        let lines = self.definitions.get(name)?.iter().map(|&index| self.code[index].line);
        lines.take_while(|&it| it <= line).last()
    }

    /// What an operand of an instruction on `line` is worked out from.
    pub fn base(&self, operand: &str, line: u32) -> Option<Base> {
        let end = self.code.partition_point(|it| it.line <= line);
        self.follow(operand, end, LONGEST_CHAIN)
    }

    fn follow(&self, operand: &str, end: usize, steps: u32) -> Option<Base> {
        let (name, offset) = address_parts(operand)?;
        let Some(all) = self.definitions.get(name) else {
            let is_variable = !name.starts_with('%') && number(name).is_none();
            let base = Base { variable: name.into(), offset, is_indexed: false, is_remote: false };
            return is_variable.then_some(base);
        };
        let index = *all.iter().rfind(|&&index| index < end).filter(|_| steps > 0)?;
        let Instruction { opcode, operands, .. } = &self.code[index];
        let from = |position: usize| self.follow(operands.get(position)?, index, steps - 1);
        let either = || from(1).or_else(|| from(2));
        let indexed = |base| Base { is_indexed: true, ..base };
        let remote = |base| Base { is_remote: true, ..base };
        let mut base = match (opcode.split('.').next()?, operands.get(2).and_then(|it| number(it)))
        {
            ("mov" | "cvt" | "cvta", _) => from(1)?,
            ("add", Some(more)) => {
                from(1).map(|it| Base { offset: it.offset.wrapping_add(more), ..it })?
            }
            ("add", None) => indexed(either()?),
            ("mad", _) => indexed(from(3)?),
            ("mapa", _) => remote(from(1)?),
            // Compilers also reach a peer through the high bits of an address.
            ("xor" | "or" | "and", _) => remote(either()?),
            _ => return None,
        };
        base.offset = base.offset.wrapping_add(offset);
        base.is_indexed |= all.len() > 1;
        Some(base)
    }
}

#[cfg(test)]
mod tests {
    use trace_collector::launches::Language;

    use super::*;

    #[test]
    fn an_address_is_followed_to_its_variable_and_a_register_that_feeds_itself_is_unread() {
        let text = "mov.u32 %a, bars;\nadd.s32 %b, %i, %a;\nadd.s32 %c, %b, 16;\n\
                    xor.b32 %phase, %phase, 1;\nst.shared.u32 [%c+8], %i;\n";
        let listing = Listing::new(text, Language::Ptx);
        let registers = Registers::new(&listing, 1);
        let base = Base { variable: "bars".into(), offset: 24, is_indexed: true, is_remote: false };
        assert_eq!(registers.base("[%c+8]", 5), Some(base));
        assert_eq!(registers.base("%i", 5), None);
        assert_eq!(Vec::from_iter(registers.unread().into_iter().map(|it| it.0)), ["%phase"]);
    }
}
