//! Writes PTX instructions, with a fresh register for each result.

use std::fmt::{self, Write};

/// What the names of our registers and labels start with, after their sigil.
pub(super) const PREFIX: &str = "trace_analyze_";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Width {
    Truth,
    Half,
    Word,
    Wide,
}

/// The letter and the type of the registers of each width.
const FAMILIES: [(char, &str); 4] = [('p', "pred"), ('h', "b16"), ('w', "b32"), ('d', "b64")];

/// An operand of our own instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Term {
    Number(u32),
    Register(Width, u32),
}

impl Term {
    pub const ZERO: Self = Self::Number(0);
    pub const ONE: Self = Self::Number(1);

    pub fn is_number(self) -> bool {
        matches!(self, Self::Number(_))
    }
}

impl Default for Term {
    fn default() -> Self {
        Self::ZERO
    }
}

impl From<u32> for Term {
    fn from(number: u32) -> Self {
        Self::Number(number)
    }
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Number(number @ ..1024) => write!(f, "{number}"),
            Self::Number(number) => write!(f, "{number:#x}"),
            Self::Register(width, number) => {
                write!(f, "%{PREFIX}{}{number}", FAMILIES[width as usize].0)
            }
        }
    }
}

/// `compute!(code, Word, "add.u32", a, b)` writes that instruction, and is its result.
macro_rules! compute {
    ($code:expr, $width:ident, $opcode:expr, $($operand:expr),*) => {{
        let operands: &[String] = &[$($operand.to_string()),*];
        let result = $code.fresh($crate::instrument::code::Width::$width);
        let line = std::iter::once(format!("{} {result}", $opcode)).chain(operands.iter().cloned());
        $code.line(format_args!("{}", line.collect::<Vec<_>>().join(", ")));
        result
    }};
}

/// Writes one instruction from a format string.
macro_rules! emit {
    ($code:expr, $($format:tt)*) => { $code.line(format_args!($($format)*)) };
}

pub(super) use {compute, emit};

/// What is added to one function.
#[derive(Default)]
pub(super) struct Code {
    text: String,
    registers: [u32; 4],
    labels: u32,
}

impl Code {
    pub fn fresh(&mut self, width: Width) -> Term {
        self.registers[width as usize] += 1;
        Term::Register(width, self.registers[width as usize] - 1)
    }

    pub fn line(&mut self, instruction: fmt::Arguments) {
        _ = write!(self.text, "{instruction};\n\t");
    }

    /// Branches to the label that it returns, unless `condition` holds.
    pub fn skip_unless(&mut self, condition: Term) -> u32 {
        self.labels += 1;
        let label = self.labels;
        emit!(self, "@!{condition} bra ${PREFIX}{label}");
        label
    }

    pub fn set_label(&mut self, label: u32) {
        _ = write!(self.text, "${PREFIX}{label}:\n\t");
    }

    pub fn either(&mut self, a: Term, b: Term) -> Term {
        match (a, b) {
            (Term::Number(a), Term::Number(b)) => Term::Number(a | b),
            (Term::ZERO, other) | (other, Term::ZERO) => other,
            _ => compute!(self, Word, "or.b32", a, b),
        }
    }

    pub fn product(&mut self, a: Term, b: Term) -> Term {
        match (a, b) {
            (Term::ZERO, _) | (_, Term::ZERO) => Term::ZERO,
            (Term::ONE, other) | (other, Term::ONE) => other,
            _ => compute!(self, Word, "mul.lo.u32", a, b),
        }
    }

    pub fn both(&mut self, a: Term, b: Term) -> Term {
        compute!(self, Truth, "and.pred", a, b)
    }

    /// Reads a special register such as `%tid.x`.
    pub fn special(&mut self, name: &str) -> Term {
        compute!(self, Word, "mov.u32", name)
    }

    /// What has been written since the last call.
    pub fn take(&mut self) -> String {
        std::mem::take(&mut self.text)
    }

    /// Declares every register that has been handed out.
    pub fn declarations(&self) -> String {
        let used = FAMILIES.iter().zip(self.registers).filter(|&(_, count)| count > 0);
        used.map(|((letter, ty), count)| format!(".reg .{ty} %{PREFIX}{letter}<{count}>;\n\t"))
            .collect()
    }
}
