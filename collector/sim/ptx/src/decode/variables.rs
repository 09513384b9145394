//! The `.global` and `.const` variables, which lie in device memory and which all entries share.

use std::cell::LazyCell;

use rustc_hash::{FxHashMap, FxHashSet};
use trace_device::{Contents, DeviceMemory, Purpose, Taint};
use trace_sim::internal::{self, VariableStart};

use super::names::undeclared;
use super::operands::literal;
use super::storage::reserve;
use super::{Decoded, Fault, unknown_form};
use crate::arithmetic::types::Type;
use crate::layout::address::{self, CONSTANT_BANK_BYTES, CONSTANTS, LOCAL};
use crate::program::{Initial, LaunchValue, Op, Program, Reg};
use crate::syntax::{Ast, Operand, StateSpace, SyntaxError, Variable};

/// How many initialisers may be open, each waiting for the address of the next variable.
const OPEN_INITIALISERS: u32 = 32;

/// A module's variables. Each is given its memory when it is first named.
pub(crate) struct Variables<'m, 'a> {
    pub(super) ast: &'m Ast<'a>,
    memory: &'m mut DeviceMemory,
    /// All that the file declares outside its functions, in any state space.
    declared: FxHashMap<&'a str, &'m Variable<'a>>,
    /// By the position of the declaration.
    addresses: FxHashMap<usize, u64>,
    /// Those that functions declare, once they have their memory.
    in_functions: Vec<Variable<'a>>,
    constant_bank: Option<u64>,
    constant_bytes: u32,
    open_initialisers: u32,
}

fn lies_in_device_memory(variable: &Variable) -> bool {
    matches!(variable.space, StateSpace::Global | StateSpace::Const)
}

/// Whether it belongs to NVIDIA's headers, whose host code sets no variable.
fn is_library_state(variable: &Variable) -> bool {
    const NAMESPACES: [&str; 2] = ["4cuda", "18cooperative_groups"];
    // The name of a `static` starts with a namespace that stands for its file.
    let name = variable.name;
    let is_in = |namespace: &str| {
        name.starts_with(&format!("_ZN{namespace}"))
            || name.contains("_INTERNAL_") && name.contains(namespace)
    };
    NAMESPACES.into_iter().any(is_in)
}

/// The addresses of the `.global` variables that an atomic or volatile write may aim at.
fn signalled_variables(program: &Program) -> FxHashSet<u64> {
    let mut sources: FxHashMap<Reg, Vec<Reg>> = FxHashMap::default();
    let mut open = Vec::new();
    for step in &program.steps {
        match &step.op {
            Op::Compute(_) => sources.entry(step.outputs[0]).or_default().extend(&step.data),
            Op::Store(memory) | Op::Atomic(memory, _) if memory.is_strong() => {
                open.push(memory.address.base);
            }
            _ => {}
        }
    }
    let mut starts = FxHashSet::default();
    while let Some(register) = open.pop() {
        open.extend(sources.remove(&register).into_iter().flatten());
        if let Initial::OfLaunch(LaunchValue::Variable { start, .. }) =
            program.register(register).initial
        {
            starts.insert(start);
        }
    }
    starts
}

impl<'m, 'a> Variables<'m, 'a> {
    pub fn new(ast: &'m Ast<'a>, memory: &'m mut DeviceMemory) -> Self {
        Self {
            ast,
            memory,
            declared: ast.variables.iter().map(|variable| (variable.name, variable)).collect(),
            addresses: FxHashMap::default(),
            in_functions: Vec::new(),
            constant_bank: None,
            constant_bytes: 0,
            open_initialisers: 0,
        }
    }

    /// Gives memory to all that the host can name, whether or not a kernel does.
    pub fn allocate_all(&mut self) -> Result<Vec<trace_device::Variable>, SyntaxError> {
        let mut all = Vec::new();
        for variable in self.ast.variables.iter().filter(|it| lies_in_device_memory(it)) {
            // An `.extern` declaration may come before the definition.
            if !std::ptr::eq(variable, self.declared[variable.name]) {
                continue;
            }
            let start = self.address(variable).map_err(|fault| fault.at(variable.span.start))?;
            let addresses = start..start + variable.bytes();
            all.push(trace_device::Variable { name: variable.name.into(), addresses });
        }
        Ok(all)
    }

    /// What a launch of `program`, the only one decoded with these, needs to know of each.
    pub(super) fn describe(&self, program: &Program) -> Vec<internal::Variable> {
        let signalled = LazyCell::new(|| signalled_variables(program));
        let describe = |variable: &Variable| {
            let address = self.addresses.get(&variable.span.start).copied();
            let mut described = internal::Variable {
                name: variable.name.into(),
                bytes: variable.bytes(),
                address,
                is_named: address.is_some(),
                start: VariableStart::Unknown,
            };
            // A counter, a lock or a flag is kept by kernels, and so is a `static` in a function,
            // which the host cannot name. A table of that sort is left over from other launches.
            let is_kept_by_kernels = described.is_scalar()
                && (variable.name.starts_with("_ZZ")
                    || address.is_some_and(|address| signalled.contains(&address)));
            if !variable.initial.is_empty() {
                described.start = VariableStart::Initialised;
            } else if !variable.is_extern && (is_kept_by_kernels || is_library_state(variable)) {
                described.start = VariableStart::Zero;
            }
            described
        };
        let all = self.ast.variables.iter().filter(|it| lies_in_device_memory(it));
        let defined = all.filter(|it| std::ptr::eq(*it, self.declared[it.name]));
        defined.chain(&self.in_functions).map(describe).collect()
    }

    pub(super) fn named(&self, name: &str) -> Option<&'m Variable<'a>> {
        self.declared.get(name).copied()
    }

    pub(super) fn function_address(&self, name: &str) -> Option<u64> {
        self.ast.function_index(name).map(address::of_function)
    }

    pub(super) fn address(&mut self, variable: &Variable<'a>) -> Decoded<u64> {
        if let Some(&address) = self.addresses.get(&variable.span.start) {
            return Ok(address);
        }
        let name = variable.name;
        let no_room = || Fault::Invalid(format!("device memory has no room for `{name}`"));
        let address = self.allocate(variable)?.ok_or_else(no_room)?;
        self.addresses.insert(variable.span.start, address);
        if self.named(name).is_none_or(|declared| !std::ptr::eq(declared, variable)) {
            self.in_functions.push(variable.clone());
        }
        if !variable.initial.is_empty() && self.open_initialisers < OPEN_INITIALISERS {
            self.open_initialisers += 1;
            let bytes = self.initial_bytes(variable);
            self.open_initialisers -= 1;
            self.memory.write(address, &bytes?, Taint::KNOWN);
        }
        Ok(address)
    }

    fn allocate(&mut self, variable: &Variable) -> Decoded<Option<u64>> {
        let bytes = variable.bytes();
        let is_constant = variable.space == StateSpace::Const;
        // This is what loading the module leaves there. A launch may say otherwise.
        let contents = if variable.is_extern { Contents::unknown() } else { Contents::zero() };
        if !is_constant {
            return Ok(self.memory.allocate(variable.name, bytes, contents, Purpose::Module));
        }
        let offset = reserve(&mut self.constant_bytes, bytes.max(1), variable.align)?;
        let Some(bank) = self.constant_bank() else { return Ok(None) };
        let reserved = bank + offset..bank + u64::from(self.constant_bytes);
        Ok(self.memory.allocate_at(reserved, variable.name, bytes, contents, Purpose::Module))
    }

    /// The module's bank. One that is taken has a variable at its start.
    fn constant_bank(&mut self) -> Option<u64> {
        let mut banks = (CONSTANTS..LOCAL).step_by(CONSTANT_BANK_BYTES as usize).skip(1);
        let first_free = || banks.find(|&start| self.memory.locate(start).is_none());
        self.constant_bank = self.constant_bank.or_else(first_free);
        self.constant_bank
    }

    fn initial_bytes(&mut self, variable: &Variable) -> Decoded<Vec<u8>> {
        let ty = Type::parse(variable.element).unwrap_or(Type::U64);
        let mut bytes = Vec::new();
        for element in &variable.initial {
            let value = u128::from(self.initial_value(element, ty)?);
            bytes.extend(&value.to_le_bytes()[..variable.element_bytes as usize]);
        }
        bytes.truncate(variable.bytes() as usize);
        Ok(bytes)
    }

    fn initial_value(&mut self, element: &Operand, ty: Type) -> Decoded<u64> {
        match element {
            Operand::Masked(mask, inner) => {
                let masked = self.initial_value(inner, Type::U64)? & mask;
                Ok(masked.checked_shr(mask.trailing_zeros()).unwrap_or(0))
            }
            &Operand::Name(name, offset) => match self.named(name) {
                Some(variable) if lies_in_device_memory(variable) => {
                    Ok(self.address(variable)?.wrapping_add_signed(offset))
                }
                Some(_) => Err(unknown_form()),
                None => self.function_address(name).ok_or_else(|| undeclared(name)),
            },
            _ => literal(element, ty)
                .ok_or_else(|| Fault::Invalid("an initial value is not a constant".into())),
        }
    }
}
