//! Operands as registers.

use smallvec::smallvec;
use trace_device::float::{F32, F64, Rounded, Rounding};

use super::names::{Binding, Declared, undeclared};
use super::{Decoded, Decoder, Fault, unknown_form};
use crate::arithmetic::types::Type;
use crate::arithmetic::{BitFlow, Formula};
use crate::layout::address::CONSTANTS;
use crate::program::{Address, Compute, Initial, LaunchValue, Op, Reach, Reg, Regs, Space};
use crate::syntax::{Instruction, Operand, StateSpace};

/// The bits of a literal where `ty` is wanted.
pub(super) fn literal(operand: &Operand, ty: Type) -> Option<u64> {
    let format = ty.format().filter(|_| ty.packed == 1);
    let float = |value: f64| {
        let format = format.unwrap_or(if ty.bits == 64 { &F64 } else { &F32 });
        format.encode(Rounded::exact(value), Rounding::NearestEven)
    };
    Some(match *operand {
        Operand::Integer(value) if ty == Type::PREDICATE => (value != 0).into(),
        Operand::Integer(value) if format == Some(&F32) || format == Some(&F64) => {
            float(value as f64)
        }
        Operand::Integer(value) => value as u64 & ty.mask(),
        Operand::Single(bits) if ty.bits == 32 => bits.into(),
        Operand::Single(bits) => float(f32::from_bits(bits).into()),
        Operand::Double(value) if ty.bits == 64 => value.to_bits(),
        Operand::Double(value) => float(value),
        _ => return None,
    })
}

/// The value of an operand that must be a literal.
pub(super) fn immediate(operand: &Operand) -> Decoded<u32> {
    if let Operand::Integer(value) = *operand { Ok(value as u32) } else { Err(unknown_form()) }
}

pub(super) fn operand<'i, 'a>(
    instruction: &'i Instruction<'a>,
    index: usize,
) -> Decoded<&'i Operand<'a>> {
    let few = || Fault::Invalid(format!("`{}` has too few operands", instruction.opcode));
    instruction.operands.get(index).ok_or_else(few)
}

/// The state spaces that an instruction names, in order.
pub(super) fn spaces(instruction: &Instruction) -> impl Iterator<Item = Space> {
    instruction.qualifiers.iter().filter_map(|qualifier| match *qualifier {
        "shared" | "shared::cta" => Some(Space::Shared),
        "shared::cluster" => Some(Space::Cluster),
        "global" => Some(Space::Global),
        "local" => Some(Space::Local),
        "const" | "param::entry" => Some(Space::Constant),
        // The address of a call's parameter is that of a copy in local memory.
        "param" | "param::func" => Some(Space::Generic),
        _ => None,
    })
}

pub(super) fn space(instruction: &Instruction) -> Space {
    spaces(instruction).next().unwrap_or(Space::Generic)
}

fn computation(formula: &Formula, inputs: &[Reg]) -> Compute {
    Compute {
        rounding: formula.rounding,
        sums: formula.sums,
        function: formula.function.clone(),
        operands: std::array::from_fn(|index| inputs.get(index).copied().unwrap_or(Reg::ZERO)),
        shortcut: formula.shortcut,
        is_move: false,
        bit_flow: formula.bit_flow,
    }
}

impl<'m, 'a> Decoder<'m, 'a> {
    /// Appends a step that computes `output`.
    pub(super) fn compute(&mut self, formula: &Formula, output: Reg, inputs: &[Reg]) {
        let op = Op::Compute(computation(formula, inputs));
        self.emit_with(op, smallvec![output], inputs.into());
    }

    /// Appends a step that only renames or regroups registers.
    pub(super) fn rename(&mut self, formula: &Formula, output: Reg, inputs: &[Reg]) {
        let bit_flow = BitFlow::Moves(4);
        let op = Op::Compute(Compute { is_move: true, bit_flow, ..computation(formula, inputs) });
        self.emit_with(op, smallvec![output], inputs.into());
    }

    pub(super) fn copy_register(&mut self, output: Reg, input: Reg) {
        let mask = Type::unsigned(self.bits(output)).mask();
        self.rename(&Formula::new(&[], move |[a, ..]| a & mask), output, &[input]);
    }

    /// A new register that holds a function of `inputs`.
    pub(super) fn derive(
        &mut self,
        inputs: &[Reg],
        function: impl Fn([u64; 4]) -> u64 + Copy + Send + Sync + 'static,
    ) -> Reg {
        let output = self.temporary(64);
        self.compute(&Formula::new(&[], function), output, inputs);
        output
    }

    pub(super) fn bits(&self, register: Reg) -> u32 {
        self.registers[register.index()].bits
    }

    /// The one register that an operand names.
    pub(super) fn register(&mut self, operand: &Operand<'a>) -> Decoded<Reg> {
        if let [only] = self.outputs(operand)?[..] { Ok(only) } else { Err(unknown_form()) }
    }

    /// The registers of a result, in order.
    pub(super) fn outputs(&mut self, operand: &Operand<'a>) -> Decoded<Regs> {
        match operand {
            Operand::Name("_", 0) => Ok(smallvec![Reg::SINK]),
            Operand::Name(name, 0) => {
                self.find_registers(name).ok_or_else(|| match self.find(name) {
                    Some(_) => unknown_form(),
                    None => undeclared(name),
                })
            }
            Operand::Vector(items) => self.flatten(items, Self::outputs),
            Operand::Pair(items) => self.flatten(&items[..], Self::outputs),
            _ => Err(unknown_form()),
        }
    }

    fn flatten(
        &mut self,
        items: &[Operand<'a>],
        each: impl Fn(&mut Self, &Operand<'a>) -> Decoded<Regs>,
    ) -> Decoded<Regs> {
        items.iter().try_fold(Regs::new(), |mut all, item| {
            all.extend(each(self, item)?);
            Ok(all)
        })
    }

    /// The registers of an input that may be a vector of `ty`.
    pub(super) fn inputs(&mut self, operand: &Operand<'a>, ty: Type) -> Decoded<Regs> {
        match operand {
            Operand::Vector(items) => self.flatten(items, |decoder, item| decoder.inputs(item, ty)),
            Operand::Name("_", 0) => Ok(smallvec![Reg::ZERO]),
            Operand::Name(name, 0) if let Some(registers) = self.find_registers(name) => {
                Ok(registers)
            }
            &Operand::Name(name, offset) => Ok(smallvec![self.named_value(name, offset)?]),
            &Operand::Element(name, index) => {
                let Some(Binding::Memory(declared)) = self.find(name) else {
                    return Err(unknown_form());
                };
                let offset = index.wrapping_mul(declared.variable.element_bytes.into());
                Ok(smallvec![self.variable_address(declared, offset)?])
            }
            Operand::Not(predicate) => {
                let predicate = self.register(predicate)?;
                Ok(smallvec![self.derive(&[predicate], |[p, ..]| p ^ 1)])
            }
            _ => Ok(smallvec![self.constant(literal(operand, ty).ok_or_else(unknown_form)?)]),
        }
    }

    pub(super) fn input(&mut self, operand: &Operand<'a>, ty: Type) -> Decoded<Reg> {
        if let [only] = self.inputs(operand, ty)?[..] { Ok(only) } else { Err(unknown_form()) }
    }

    /// An input that must be known when the step runs.
    pub(super) fn control(&mut self, operand: &Operand<'a>) -> Decoded<Reg> {
        let register = self.input(operand, Type::U64)?;
        self.current.controls.push(register);
        Ok(register)
    }

    pub(super) fn optional_control(
        &mut self,
        operand: Option<&Operand<'a>>,
    ) -> Decoded<Option<Reg>> {
        operand.map(|operand| self.control(operand)).transpose()
    }

    /// The register that holds a variable's address in its own space, plus `offset`.
    fn variable_address(&mut self, declared: Declared<'m, 'a>, offset: i64) -> Decoded<Reg> {
        let Declared { variable, depth } = declared;
        let constant = |address: u64| Initial::Constant(address.wrapping_add_signed(offset));
        let register = match variable.space {
            StateSpace::Shared if variable.is_extern || variable.elements == 0 => {
                let alignment = &mut self.storage.dynamic_alignment;
                *alignment = variable.align.max(*alignment);
                self.fixed(Initial::DynamicShared(offset), Reach::NONE)
            }
            StateSpace::Shared => {
                let (start, number) = self.storage.shared_variable(variable, self.ast)?;
                self.fixed(
                    Initial::Shared(i64::from(start).wrapping_add(offset), number),
                    Reach::NONE,
                )
            }
            StateSpace::Local => {
                let start = self.storage.address(variable, depth)?;
                self.fixed(constant(start), Reach::LOCAL)
            }
            StateSpace::Const => {
                let start = self.variables.address(variable)?;
                self.fixed(constant(start), Reach::CONSTANT)
            }
            _ => {
                let start = self.variables.address(variable)?;
                self.fixed(Initial::OfLaunch(LaunchValue::Variable { start, offset }), Reach::NONE)
            }
        };
        let name = variable.name;
        self.registers[register.index()].name =
            if offset == 0 { name.into() } else { format!("{name}+{offset}").into() };
        Ok(register)
    }

    fn named_value(&mut self, name: &'a str, offset: i64) -> Decoded<Reg> {
        match self.find(name) {
            Some(Binding::Memory(declared)) => self.variable_address(declared, offset),
            Some(Binding::KernelParameter(index)) => {
                let start = self.storage.parameters[index].start;
                let address = (CONSTANTS + u64::from(start)).wrapping_add_signed(offset);
                Ok(self.fixed(Initial::Constant(address), Reach::CONSTANT))
            }
            Some(Binding::CallParameter(declared)) => {
                super::call::spill_parameter(self, declared, offset)
            }
            Some(Binding::Register(..)) => {
                let base = self.register(&Operand::Name(name, 0))?;
                let mask = Type::unsigned(self.bits(base)).mask();
                Ok(self.derive(&[base], move |[a, ..]| a.wrapping_add_signed(offset) & mask))
            }
            None => match self.variables.function_address(name) {
                Some(address) => Ok(self.constant(address)),
                None if name.starts_with('%') && !name.ends_with(|c: char| c.is_ascii_digit()) => {
                    let unknown = || {
                        Fault::Unsupported(format!(
                            "`{name}` is neither declared nor a special register"
                        ))
                    };
                    super::special::special(self, name).ok_or_else(unknown)?
                }
                None => super::special::special(self, name).ok_or_else(|| undeclared(name))?,
            },
        }
    }

    /// An address that must be known when the step runs.
    pub(super) fn address(&mut self, operand: &Operand<'a>, space: Space) -> Decoded<Address> {
        let address = self.resolve_address(operand, space)?;
        self.current.controls.push(address.base);
        Ok(address)
    }

    /// An address that may be unknown unless it is one of shared memory.
    pub(super) fn pointer(&mut self, operand: &Operand<'a>, space: Space) -> Decoded<Address> {
        let address = self.resolve_address(operand, space)?;
        let is_shared = matches!(address.space, Space::Shared | Space::Cluster);
        (if is_shared { &mut self.current.controls } else { &mut self.current.pointers })
            .push(address.base);
        Ok(address)
    }

    fn resolve_address(&mut self, operand: &Operand<'a>, mut space: Space) -> Decoded<Address> {
        let inner = match operand {
            Operand::Address(items) => items.first().ok_or_else(unknown_form)?,
            Operand::Element(..) => operand,
            _ => return Err(unknown_form()),
        };
        if let &(Operand::Name(name, offset) | Operand::Element(name, offset)) = inner {
            match self.find(name) {
                Some(Binding::Register(..)) => {
                    return Ok(Address {
                        space,
                        base: self.register(&Operand::Name(name, 0))?,
                        offset,
                    });
                }
                // A variable stands for its generic address where the instruction names no space.
                Some(Binding::Memory(declared))
                    if declared.variable.space == StateSpace::Shared =>
                {
                    space = Space::Shared;
                }
                _ => {}
            }
        }
        Ok(Address { space, base: self.input(inner, Type::U64)?, offset: 0 })
    }
}
