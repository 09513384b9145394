//! Gives variables their addresses. Only those that the kernel names take space.

use std::ops::Range;

use rustc_hash::FxHashMap;
use trace_sim::{Bytes, Contents, Global, Launch, Taint, Value};

use super::names::Declared;
use super::operands::literal;
use super::{Decoded, Decoder, Fault};
use crate::analysis::Reach;
use crate::arithmetic::types::Type;
use crate::layout::address::{CONSTANTS, FUNCTIONS, LOCAL};
use crate::layout::tensor_map;
use crate::program::{Initial, Reg};
use crate::syntax::{Function, Module, Operand, StateSpace, Variable};

/// The most bytes of static shared, constant or local memory. Devices allow far less of the first
/// two.
const SPACE_BYTES: u64 = 1 << 19;
/// Swizzled tiles need it, whatever the declaration says.
const DYNAMIC_ALIGNMENT: u32 = 1024;
/// How many initialisers may be open, each waiting for the address of the next variable.
const OPEN_INITIALISERS: u32 = 32;

pub(super) struct Storage<'m, 'a> {
    module_variables: FxHashMap<&'a str, &'m Variable<'a>>,
    /// By the position of the declaration and the depth of its frame.
    addresses: FxHashMap<(usize, u32), u64>,
    pub parameter_offsets: Vec<u64>,
    pub constants: Bytes,
    pub global: Global,
    pub local_bytes: u32,
    pub reserved_shared: Range<u64>,
    shared_bytes: u32,
    open_initialisers: u32,
}

impl<'m, 'a> Storage<'m, 'a> {
    pub fn new(module: &'m Module<'a>, entry: &Function<'a>, launch: &Launch) -> Self {
        let mut constants = Bytes::new(0);
        let mut parameter_offsets = Vec::new();
        for (index, (parameter, argument)) in entry.parameters.iter().zip(&launch.args).enumerate()
        {
            let bytes = match &argument.value {
                Value::TensorMap(map) => tensor_map::encode(map, launch.address(index)),
                _ => launch.argument_bytes(index),
            };
            let offset = constants.size().next_multiple_of(parameter.align.min(256) as usize);
            constants.grow(offset + bytes.len());
            constants.write(offset as u64, &bytes, Taint::KNOWN);
            parameter_offsets.push(offset as u64);
        }
        Self {
            module_variables: module
                .variables
                .iter()
                .map(|variable| (variable.name, variable))
                .collect(),
            addresses: FxHashMap::default(),
            parameter_offsets,
            constants,
            global: Global::new(launch),
            local_bytes: 0,
            reserved_shared: 0..0,
            shared_bytes: 0,
            open_initialisers: 0,
        }
    }

    pub fn variable(&self, name: &str) -> Option<&'m Variable<'a>> {
        self.module_variables.get(name).copied()
    }

    pub fn dynamic_shared(&self, launch: &Launch) -> Range<u32> {
        let alignment = if launch.shared_bytes == 0 { 1 } else { DYNAMIC_ALIGNMENT };
        let start = self.shared_bytes.next_multiple_of(alignment);
        start..start + launch.shared_bytes
    }

    /// Takes the one stretch of shared memory that the driver keeps for libraries, and returns its
    /// offset.
    pub fn reserve_for_libraries(&mut self, bytes: u64) -> Decoded<u64> {
        if self.reserved_shared.is_empty() {
            let start = self.reserve(StateSpace::Shared, bytes, 16)?;
            self.reserved_shared = start..start + bytes;
        }
        Ok(self.reserved_shared.start)
    }

    /// Takes `bytes` bytes of a space that is not global, and returns their offset.
    pub fn reserve(&mut self, space: StateSpace, bytes: u64, align: u32) -> Decoded<u64> {
        let used = match space {
            StateSpace::Shared => self.shared_bytes,
            StateSpace::Local => self.local_bytes,
            _ => self.constants.size() as u32,
        };
        let start = u64::from(used).next_multiple_of(align.into());
        let end = start.saturating_add(bytes);
        if end > SPACE_BYTES {
            let problem = format!(
                "the variables of one state space take over {SPACE_BYTES} bytes, which is the limit"
            );
            return Err(Fault::Invalid(problem));
        }
        match space {
            StateSpace::Shared => self.shared_bytes = end as u32,
            StateSpace::Local => self.local_bytes = end as u32,
            _ => self.constants.grow(end as usize),
        }
        Ok(start)
    }
}

impl<'m, 'a> Decoder<'m, 'a> {
    /// The register that holds a variable's address in its own space, plus `offset`.
    pub(super) fn variable_address(
        &mut self,
        declared: Declared<'m, 'a>,
        offset: i64,
    ) -> Decoded<Reg> {
        let register = self.address_register(declared, offset)?;
        let name = declared.variable.name;
        self.registers[register.index()].name =
            if offset == 0 { name.into() } else { format!("{name}+{offset}").into() };
        Ok(register)
    }

    fn address_register(&mut self, declared: Declared<'m, 'a>, offset: i64) -> Decoded<Reg> {
        let variable = declared.variable;
        if variable.space == StateSpace::Shared && (variable.is_extern || variable.elements == 0) {
            return Ok(self.fixed(Initial::DynamicShared(offset), Reach::NONE));
        }
        let address = self.place_variable(declared)?.wrapping_add_signed(offset);
        Ok(match variable.space {
            StateSpace::Shared => self.fixed(Initial::Shared(address as i64), Reach::NONE),
            StateSpace::Local => self.fixed(Initial::Constant(address), Reach::LOCAL),
            StateSpace::Global => self.fixed(Initial::Constant(address), Reach::VARIABLES),
            _ => self.fixed(Initial::Constant(address), Reach::CONSTANT),
        })
    }

    pub(super) fn function_address(&self, name: &str) -> Option<u64> {
        let index = self.module.functions.iter().position(|function| function.name == name)?;
        Some(FUNCTIONS + 16 * index as u64)
    }

    fn place_variable(&mut self, Declared { variable, depth }: Declared<'m, 'a>) -> Decoded<u64> {
        let key =
            (variable.span.start, if variable.space == StateSpace::Local { depth } else { 0 });
        if let Some(&address) = self.storage.addresses.get(&key) {
            return Ok(address);
        }
        let bytes = variable.bytes();
        let storage = &mut self.storage;
        let address = match variable.space {
            StateSpace::Shared => storage.reserve(StateSpace::Shared, bytes, variable.align)?,
            StateSpace::Local => {
                LOCAL + storage.reserve(StateSpace::Local, bytes, variable.align)?
            }
            StateSpace::Const => {
                CONSTANTS + storage.reserve(StateSpace::Const, bytes, variable.align)?
            }
            // An array with no initialiser is taken to be filled by the host.
            _ if variable.is_extern || variable.initial.is_empty() && bytes > 8 => {
                storage.global.allocate(bytes, Contents::Unknown)
            }
            _ => storage.global.allocate(bytes, Contents::zero()),
        };
        storage.addresses.insert(key, address);
        if !variable.initial.is_empty() && storage.open_initialisers < OPEN_INITIALISERS {
            self.storage.open_initialisers += 1;
            self.initialise(variable, address)?;
            self.storage.open_initialisers -= 1;
        }
        Ok(address)
    }

    fn initialise(&mut self, variable: &Variable<'a>, address: u64) -> Decoded {
        let ty = Type::parse(variable.element).unwrap_or(Type::U64);
        let mut bytes = Vec::new();
        for element in &variable.initial {
            let value = u128::from(self.initial_value(element, ty)?);
            bytes.extend(&value.to_le_bytes()[..variable.element_bytes as usize]);
        }
        match variable.space {
            StateSpace::Const => {
                bytes.resize(variable.bytes() as usize, 0);
                self.storage.constants.write(address - CONSTANTS, &bytes, Taint::KNOWN);
            }
            StateSpace::Global => _ = self.storage.global.write(address, &bytes, Taint::KNOWN),
            _ => {
                return Err(Fault::Invalid(format!(
                    "`{}` cannot have an initial value",
                    variable.name
                )));
            }
        }
        Ok(())
    }

    fn initial_value(&mut self, element: &Operand<'a>, ty: Type) -> Decoded<u64> {
        match element {
            Operand::Masked(mask, inner) => Ok((self.initial_value(inner, Type::U64)? & mask)
                .checked_shr(mask.trailing_zeros())
                .unwrap_or(0)),
            &Operand::Name(name, offset) => match self.storage.variable(name) {
                Some(variable) => Ok(self
                    .place_variable(Declared { variable, depth: 0 })?
                    .wrapping_add_signed(offset)),
                None => self.function_address(name).ok_or_else(|| super::names::undeclared(name)),
            },
            _ => literal(element, ty)
                .ok_or_else(|| Fault::Invalid("an initial value is not a constant".into())),
        }
    }
}
