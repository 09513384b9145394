//! The view of an instruction that the families decode from. It notes what each operand is used
//! for.

use std::ops::Range;

use half::{bf16, f16};

use crate::machine::registers::{NULL, Registers};
use crate::target::Target;
use crate::text::{Argument, Operand, evaluate};

/// Where a value comes from, or goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Input {
    Scalars(Registers),
    Vectors(Registers),
    Constant(u64),
}

/// How an instruction uses one register operand.
#[derive(Clone, Debug)]
pub struct Use {
    pub slots: Range<usize>,
    /// The only 16-bit half that it touches.
    pub half: Option<u8>,
    pub write: bool,
}

/// A type in a mnemonic, such as the `f16` of `v_add_f16`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Type {
    pub class: Class,
    pub bits: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Unsigned,
    Signed,
    Float,
    BrainFloat,
}

impl Type {
    pub const WORD: Self = Self { class: Class::Unsigned, bits: 32 };

    pub fn parse(token: &str) -> Option<Self> {
        let (class, bits) =
            token.split_at(token.find(|character: char| character.is_ascii_digit())?);
        let class = match class {
            "b" | "u" => Class::Unsigned,
            "i" => Class::Signed,
            "f" => Class::Float,
            "bf" => Class::BrainFloat,
            _ => return None,
        };
        Some(Self { class, bits: bits.parse().ok().filter(|bits| (1..=64).contains(bits))? })
    }

    /// The types of the result and of the sources.
    pub fn of(name: &str) -> (Self, Self) {
        let mut types = name.split('_').filter_map(Self::parse);
        let first = types.next().unwrap_or(Self::WORD);
        (first, types.next_back().unwrap_or(first))
    }
}

#[derive(Clone)]
pub struct Operands<'t> {
    pub mnemonic: String,
    /// Everything after the mnemonic.
    pub text: &'t str,
    pub target: &'t Target,
    arguments: Vec<Argument<'t>>,
    written: Vec<bool>,
    modifiers: Vec<(&'t str, &'t str)>,
}

impl<'t> Operands<'t> {
    pub fn new(
        mnemonic: &str,
        text: &'t str,
        arguments: Vec<Argument<'t>>,
        modifiers: Vec<(&'t str, &'t str)>,
        target: &'t Target,
    ) -> Self {
        let written = vec![false; arguments.len()];
        Self {
            mnemonic: mnemonic.to_ascii_lowercase(),
            text,
            target,
            arguments,
            written,
            modifiers,
        }
    }

    pub fn count(&self) -> usize {
        self.arguments.len()
    }

    pub fn argument(&self, index: usize) -> Option<Argument<'t>> {
        self.arguments.get(index).copied()
    }

    pub fn uses(&self) -> impl Iterator<Item = Use> {
        self.arguments.iter().zip(&self.written).filter_map(|(argument, &write)| {
            let slots = match argument.operand {
                Operand::Vectors(registers) => registers.vector_slots(),
                Operand::Scalars(registers) if registers.first != NULL => registers.scalar_slots(),
                _ => return None,
            };
            Some(Use { slots, half: argument.half, write })
        })
    }

    /// Notes that only one half of an operand is touched.
    pub fn narrow(&mut self, index: usize, half: u8) {
        self.arguments[index].half = Some(half);
    }

    /// A register or constant that is read as `kind`.
    pub fn input(&self, index: usize, kind: Type) -> Option<Input> {
        let float = matches!(kind.class, Class::Float);
        Some(Input::Constant(match (self.argument(index)?.operand, kind.bits) {
            (Operand::Scalars(registers), _) => return Some(Input::Scalars(registers)),
            (Operand::Vectors(registers), _) => return Some(Input::Vectors(registers)),
            // A 32-bit literal is the high half of a double.
            (Operand::Integer(value @ 65..=0xffff_ffff), 64) if float => (value as u64) << 32,
            (Operand::Integer(value), 64) => value as u64,
            (Operand::Integer(value), _) => (value as u32).into(),
            (Operand::Float(value), 64) => value.to_bits(),
            (Operand::Float(value), 16) if float => f16::from_f64(value).to_bits().into(),
            (Operand::Float(value), 16) if kind.class == Class::BrainFloat => {
                bf16::from_f64(value).to_bits().into()
            }
            (Operand::Float(value), _) => (value as f32).to_bits().into(),
            (Operand::Aperture(base), 64) => base,
            (Operand::Aperture(base), _) => base >> 32,
            (Operand::Off | Operand::Other, _) => return None,
        }))
    }

    /// An input that is the same in every lane.
    pub fn uniform(&self, index: usize, kind: Type) -> Option<Input> {
        self.input(index, kind).filter(|input| !matches!(input, Input::Vectors(_)))
    }

    pub fn is_off(&self, index: usize) -> bool {
        self.argument(index).is_some_and(|argument| argument.operand == Operand::Off)
    }

    pub fn integer(&self, index: usize) -> Option<i64> {
        if let Operand::Integer(value) = self.argument(index)?.operand { Some(value) } else { None }
    }

    pub fn vectors(&self, index: usize) -> Option<Registers> {
        if let Operand::Vectors(registers) = self.argument(index)?.operand {
            Some(registers)
        } else {
            None
        }
    }

    pub fn scalars(&self, index: usize) -> Option<Registers> {
        if let Operand::Scalars(registers) = self.argument(index)?.operand {
            Some(registers)
        } else {
            None
        }
    }

    pub fn vector_result(&mut self, index: usize) -> Option<Registers> {
        self.vectors(index).inspect(|_| self.written[index] = true)
    }

    pub fn scalar_result(&mut self, index: usize) -> Option<Registers> {
        self.scalars(index).inspect(|_| self.written[index] = true)
    }

    /// Removes a modifier, and returns its value.
    pub fn take(&mut self, name: &str) -> Option<&'t str> {
        let index = self.modifiers.iter().position(|&(found, _)| found == name)?;
        Some(self.modifiers.remove(index).1)
    }

    pub fn take_flag(&mut self, name: &str) -> bool {
        self.take(name).is_some()
    }

    /// Removes a modifier whose value is a number. One with another value stays, and so is not
    /// modelled.
    pub fn take_number(&mut self, name: &str) -> Option<i64> {
        let number = number(self.modifiers.iter().find(|&&(found, _)| found == name)?.1)?;
        self.take(name).map(|_| number)
    }

    /// Removes a modifier such as `quad_perm:[1,0,3,2]`.
    pub fn take_list(&mut self, name: &str) -> Option<Vec<i64>> {
        let (_, value) = self.modifiers.iter().find(|&&(found, _)| found == name)?;
        let list = value
            .strip_prefix('[')?
            .strip_suffix(']')?
            .split(',')
            .map(number)
            .collect::<Option<_>>()?;
        self.take(name).map(|_| list)
    }

    /// Removes a modifier such as `op_sel:[0,1]`, and returns it with the first entry in bit 0.
    pub fn take_bits(&mut self, name: &str) -> Option<u8> {
        Some(
            self.take_list(name)?.iter().rev().fold(0, |bits, &bit| bits << 1 | u8::from(bit != 0)),
        )
    }

    pub fn has_no_other_modifiers(&self) -> bool {
        self.modifiers.is_empty()
    }

    pub fn has_modifier(&self, test: impl Fn(&str) -> bool) -> bool {
        self.modifiers.iter().any(|&(name, _)| test(name))
    }
}

pub fn number(text: &str) -> Option<i64> {
    evaluate(text, &|_| None).ok()?
}
