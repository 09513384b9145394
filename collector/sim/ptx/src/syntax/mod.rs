//! PTX text as a tree. Every instruction is an opcode, unordered qualifiers and operands.
//!
//! The tree borrows from the text and keeps byte positions. It gives no meaning to any opcode and
//! resolves no name, so a file with instructions newer than this crate still parses.

mod debug_info;
mod lexer;
mod operand;
mod parser;

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

pub(crate) use parser::parse;

/// A fault in the text, at a byte offset.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SyntaxError {
    pub at: usize,
    pub problem: String,
}

/// A whole file.
#[derive(Debug, Default)]
pub(crate) struct Ast<'a> {
    /// The first name after `.target`, such as `sm_90a`.
    pub target: Option<&'a str>,
    /// Where the last of `.target` and `.address_size` is followed by something else.
    pub directives_end: usize,
    pub variables: Vec<Variable<'a>>,
    pub functions: Vec<Function<'a>>,
    /// The paths of `.file`, by number.
    pub files: FxHashMap<u32, Arc<str>>,
    /// The strings of `.debug_str`, by label.
    pub strings: FxHashMap<&'a str, String>,
    /// What stands between the braces of each section, by its name.
    sections: FxHashMap<&'a str, &'a str>,
    debug_info: std::sync::OnceLock<debug_info::DebugInfo>,
    /// How many instructions all its functions have.
    pub instruction_count: u32,
}

impl<'a> Ast<'a> {
    /// The kernels that it defines.
    pub fn entries(&self) -> impl Iterator<Item = &Function<'a>> {
        self.functions.iter().filter(|function| function.is_entry && function.body.is_some())
    }

    pub fn debug_info(&self) -> &debug_info::DebugInfo {
        let section = |name| self.sections.get(name).copied().unwrap_or_default();
        let read = || debug_info::DebugInfo::read(section(".debug_abbrev"), section(".debug_info"));
        self.debug_info.get_or_init(read)
    }

    /// The number in the target's name, such as 90 for `sm_90a`.
    pub fn compute_capability(&self) -> Option<u32> {
        self.target?.trim_matches(|c: char| !c.is_ascii_digit()).parse().ok()
    }

    /// Where a function stands among the file's.
    pub fn function_index(&self, name: &str) -> Option<usize> {
        self.functions.iter().position(|function| function.name == name)
    }
}

/// An `.entry` or a `.func`.
#[derive(Debug, Default)]
pub(crate) struct Function<'a> {
    pub name: &'a str,
    pub is_entry: bool,
    pub results: Vec<Variable<'a>>,
    pub parameters: Vec<Variable<'a>>,
    /// Directives such as `.reqntid 128`, without their dots.
    pub directives: Vec<(&'a str, Vec<u64>)>,
    /// `None` for a declaration.
    pub body: Option<Vec<Statement<'a>>>,
    /// From `.entry` or `.func` to the closing brace.
    pub span: Range<usize>,
}

impl Function<'_> {
    /// The numbers after a directive.
    pub fn directive(&self, name: &str) -> Option<&[u64]> {
        self.directives
            .iter()
            .find(|(found, _)| *found == name)
            .map(|(_, numbers)| numbers.as_slice())
    }
}

/// A state space.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StateSpace {
    Reg,
    Param,
    Local,
    Shared,
    Const,
    Global,
}

/// One declared name.
#[derive(Clone, Debug)]
pub(crate) struct Variable<'a> {
    pub name: &'a str,
    pub space: StateSpace,
    /// The element type without its dot, such as `b32`.
    pub element: &'a str,
    pub element_bytes: u32,
    /// 1, or the width of a `.v2` or `.v4` type.
    pub vector: u32,
    pub align: u32,
    /// The product of the array's sizes: 1 for a scalar, 0 for `[]` with no initialiser.
    pub elements: u64,
    /// The `n` of `%r<n>`, which declares `%r0` to `%r(n-1)`.
    pub numbered: Option<u32>,
    pub is_extern: bool,
    /// It has the attribute `.ptr`.
    pub is_pointer: bool,
    /// The initial elements, flattened.
    pub initial: Vec<Operand<'a>>,
    /// The name's position.
    pub span: Range<usize>,
}

impl Variable<'_> {
    pub fn bytes(&self) -> u64 {
        self.elements.saturating_mul(u64::from(self.element_bytes * self.vector))
    }
}

/// One item of a function's body.
#[derive(Debug)]
pub(crate) struct Statement<'a> {
    pub kind: StatementKind<'a>,
    /// For an instruction, from its guard to its semicolon.
    pub span: Range<usize>,
    /// How many instructions of the file stand before it.
    pub instructions_before: u32,
}

#[derive(Debug)]
pub(crate) enum StatementKind<'a> {
    Instruction(Instruction<'a>),
    Label(&'a str),
    /// A label with `.branchtargets` or `.calltargets`.
    Targets(&'a str, Vec<&'a str>),
    Declare(Vec<Variable<'a>>),
    Loc(Loc<'a>),
    /// Braces, with names and labels of their own.
    Block(Vec<Statement<'a>>),
}

/// A file number, a line and a column of the source.
pub(crate) type SourcePoint = [u32; 3];

/// A `.loc`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Loc<'a> {
    pub point: SourcePoint,
    /// The label of the inlined function's name.
    pub function: Option<&'a str>,
    pub inlined_at: Option<SourcePoint>,
}

#[derive(Debug)]
pub(crate) struct Instruction<'a> {
    /// A name or its negation.
    pub guard: Option<Operand<'a>>,
    pub opcode: &'a str,
    /// What follows the opcode, split at dots: `shared::cta`, `v4`, `b32`.
    pub qualifiers: Vec<&'a str>,
    pub operands: Vec<Operand<'a>>,
}

impl<'a> Instruction<'a> {
    pub fn has(&self, qualifier: &str) -> bool {
        self.qualifiers.contains(&qualifier)
    }

    /// The first qualifier that is one of `choices`.
    pub fn one_of(&self, choices: &[&str]) -> Option<&'a str> {
        self.qualifiers.iter().copied().find(|qualifier| choices.contains(qualifier))
    }

    /// The rest of the first qualifier that starts with `prefix`.
    pub fn after(&self, prefix: &str) -> Option<&'a str> {
        self.qualifiers.iter().find_map(|qualifier| qualifier.strip_prefix(prefix))
    }

    /// The number in a qualifier such as `v4` or `x128`.
    pub fn number_after(&self, prefix: &str) -> Option<u32> {
        self.qualifiers.iter().find_map(|qualifier| qualifier.strip_prefix(prefix)?.parse().ok())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Operand<'a> {
    /// A register, variable, label or function, and a constant added to it. The sink is `_`.
    Name(&'a str, i64),
    /// `array[index]`.
    Element(&'a str, i64),
    Integer(i64),
    /// A `0f` literal's bits.
    Single(u32),
    Double(f64),
    /// `!p`.
    Not(Box<Operand<'a>>),
    /// `d|p`.
    Pair(Box<[Operand<'a>; 2]>),
    /// `[a]`, or `[map, {x, y}]`.
    Address(Vec<Operand<'a>>),
    /// `{a, b}`.
    Vector(Vec<Operand<'a>>),
    /// `(a, b)` in a call.
    List(Vec<Operand<'a>>),
    /// `0xff00(name)` in an initialiser: one byte of an address.
    Masked(u64, Box<Operand<'a>>),
}
