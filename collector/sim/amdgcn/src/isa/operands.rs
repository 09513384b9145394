//! The view of an instruction that the families decode from. It notes what each operand is used
//! for.

use trace_device::float::{BF16, F16, Format, Rounded, Rounding};
use trace_device::flow::Pc;

pub use crate::arch::opcodes::{Class, Type};
use crate::arch::opcodes::{Family, Opcode, Trait};
use crate::arch::registers::{
    ACCUMULATORS, Input, NULL, RegisterRange, RegisterSet, Use, VECTORS, scalar_slot,
};
use crate::arch::target::Target;
use crate::code::{Operand, OperandKind, number};

/// What an instruction reads and writes that its operands do not show, such as `exec`, `vcc`,
/// `scc`, `m0`, or a result that is also a source.
pub struct Implicit {
    pub reads: RegisterSet,
    pub writes: RegisterSet,
    /// It may leave part of a vector result as it was, even in an active lane.
    pub writes_in_part: bool,
    /// `m0` decides which registers it uses, so these sets do not hold them all.
    pub is_indexed: bool,
    /// The registers in a lane mask.
    mask_words: u16,
}

impl Implicit {
    pub fn new(target: &Target) -> Self {
        let none = RegisterSet::default();
        let mask_words = target.lanes as u16 / 32;
        Self { reads: none, writes: none, writes_in_part: false, is_indexed: false, mask_words }
    }

    pub fn read(&mut self, input: Input) {
        self.reads.extend(input.slots());
    }

    pub fn read_scalar(&mut self, register: u16) {
        self.reads.insert(scalar_slot(register));
    }

    pub fn write_scalar(&mut self, register: u16) {
        self.writes.insert(scalar_slot(register));
    }

    pub fn read_lane_mask(&mut self, first: u16) {
        self.reads.extend(RegisterRange::new(first, self.mask_words).scalar_slots());
    }

    pub fn write_lane_mask(&mut self, first: u16) {
        self.writes.extend(RegisterRange::new(first, self.mask_words).scalar_slots());
    }
}

#[derive(Clone)]
pub struct Operands<'t> {
    pub opcode: &'static Opcode,
    /// The address after the instruction.
    pub end: u64,
    /// The instruction at an address.
    pub pc_at: &'t dyn Fn(u64) -> Option<Pc>,
    /// Everything after the mnemonic.
    pub text: &'t str,
    pub target: &'t Target,
    list: Vec<Operand<'t>>,
    written: Vec<bool>,
    modifiers: Vec<(&'t str, &'t str)>,
}

impl<'t> Operands<'t> {
    pub fn new(
        opcode: &'static Opcode,
        text: &'t str,
        list: Vec<Operand<'t>>,
        modifiers: Vec<(&'t str, &'t str)>,
        target: &'t Target,
    ) -> Self {
        let written = vec![false; list.len()];
        Self { opcode, end: 0, pc_at: &|_| None, text, target, list, written, modifiers }
    }

    pub fn count(&self) -> usize {
        self.list.len()
    }

    pub fn operand(&self, index: usize) -> Option<Operand<'t>> {
        self.list.get(index).copied()
    }

    pub fn uses(&self) -> impl Iterator<Item = Use> {
        self.list.iter().zip(&self.written).zip(0..).filter_map(|((operand, &is_write), index)| {
            let slots = match operand.kind {
                OperandKind::Vectors(registers) => registers.vector_slots(),
                OperandKind::Scalars(registers) if registers.first != NULL => {
                    registers.scalar_slots()
                }
                _ => return None,
            };
            Some(Use { slots, half: operand.half, is_write, operand: index })
        })
    }

    /// Gives each vector register the number that `place` makes of its own and its role: 0 to 2 for
    /// the sources, and 3 for the result. `decoded` is a copy that knows which is which.
    pub fn move_registers(&mut self, decoded: &Self, place: impl Fn(u16, u8) -> u16) {
        let opcode = self.opcode;
        let is_copy_to_lds = opcode.family == Family::Copy && opcode.operation.starts_with("load");
        let starts_with_data = opcode.unit == "buffer" || is_copy_to_lds;
        let mut sources = u8::from(opcode.operation.starts_with("write_addtid"))..;
        for (index, (operand, &is_write)) in self.list.iter_mut().zip(&decoded.written).enumerate()
        {
            let is_result = index == 0 && (is_write || starts_with_data);
            let is_carry = is_write && matches!(operand.kind, OperandKind::Scalars(_));
            let role =
                if is_result || is_carry { Some(3) } else { sources.next().filter(|&it| it < 3) };
            if let (OperandKind::Vectors(range), Some(role)) = (&mut operand.kind, role)
                && (range.first < ACCUMULATORS || self.target.generation > 9)
            {
                range.first = place(range.first, role);
            }
        }
    }

    /// Whether the target has every register that it names.
    pub fn has_real_registers(&self) -> bool {
        self.uses().all(|used| {
            used.slots.start >= VECTORS || used.slots.end <= self.target.vector_registers()
        })
    }

    /// Notes that only one half of an operand is touched.
    pub fn narrow(&mut self, index: usize, half: u8) {
        self.list[index].half = Some(half);
    }

    /// A register or constant that is read as `kind`.
    pub fn input(&self, index: usize, kind: Type) -> Option<Input> {
        let is_float = matches!(kind.class, Class::Float);
        Some(Input::Constant(match (self.operand(index)?.kind, kind.bits) {
            (OperandKind::Scalars(registers), _) => return Some(Input::Scalars(registers)),
            (OperandKind::Vectors(registers), _) => return Some(Input::Vectors(registers)),
            // A 32-bit literal is the high half of a double.
            (OperandKind::Integer(value @ 65..=0xffff_ffff), 64) if is_float => {
                (value as u64) << 32
            }
            (OperandKind::Integer(value), 64) => value as u64,
            (OperandKind::Integer(value), _) => (value as u32).into(),
            (OperandKind::Float(value), 64) => value.to_bits(),
            (OperandKind::Float(value), 16) if is_float => nearest(&F16, value),
            (OperandKind::Float(value), 16) if kind.class == Class::BrainFloat => {
                nearest(&BF16, value)
            }
            (OperandKind::Float(value), _) => (value as f32).to_bits().into(),
            (OperandKind::Aperture(base), 64) => base,
            (OperandKind::Aperture(base), _) => base >> 32,
            (OperandKind::Off | OperandKind::Other, _) => return None,
        }))
    }

    /// An input that is the same in every lane.
    pub fn uniform(&self, index: usize, kind: Type) -> Option<Input> {
        self.input(index, kind).filter(|input| !matches!(input, Input::Vectors(_)))
    }

    pub fn is_off(&self, index: usize) -> bool {
        self.operand(index).is_some_and(|operand| operand.kind == OperandKind::Off)
    }

    pub fn integer(&self, index: usize) -> Option<i64> {
        if let OperandKind::Integer(value) = self.operand(index)?.kind { Some(value) } else { None }
    }

    pub fn vectors(&self, index: usize) -> Option<RegisterRange> {
        if let OperandKind::Vectors(registers) = self.operand(index)?.kind {
            Some(registers)
        } else {
            None
        }
    }

    pub fn scalars(&self, index: usize) -> Option<RegisterRange> {
        if let OperandKind::Scalars(registers) = self.operand(index)?.kind {
            Some(registers)
        } else {
            None
        }
    }

    pub fn vector_result(&mut self, index: usize) -> Option<RegisterRange> {
        self.vectors(index).inspect(|_| self.written[index] = true)
    }

    pub fn scalar_result(&mut self, index: usize) -> Option<RegisterRange> {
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

    /// Whether the second operand is a scalar result, such as a carry.
    pub fn has_carry_out(&self) -> bool {
        self.opcode.is(Trait::Carry)
    }

    pub fn has_no_other_modifiers(&self) -> bool {
        self.modifiers.is_empty()
    }

    pub fn modifier(&self, name: &str) -> Option<&'t str> {
        self.modifiers.iter().find(|it| it.0 == name).map(|it| it.1)
    }

    pub fn has_modifier(&self, test: impl Fn(&str) -> bool) -> bool {
        self.modifiers.iter().any(|&(name, _)| test(name))
    }
}

fn nearest(format: &Format, value: f64) -> u64 {
    format.encode(Rounded::exact(value), Rounding::NearestEven)
}
