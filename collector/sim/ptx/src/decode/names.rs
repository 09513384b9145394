//! What names mean. Braces open a scope for registers, variables and labels alike.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use super::{Decoded, Decoder, Fault};
use crate::program::{Initial, Reach, Reg, Register, Regs};
use crate::syntax::{Function, StateSpace, Statement, StatementKind, Variable};

/// One inlined call, or the kernel itself.
pub(super) struct CallFrame<'m, 'a> {
    pub function: &'m Function<'a>,
    /// How many frames below it are of the same function. Calls that are not nested share
    /// registers.
    pub depth: u32,
    /// How many copies of this frame recursion may have made.
    pub copies: usize,
    /// The label that `ret` goes to.
    pub end: usize,
    scopes: Vec<NameScope<'m, 'a>>,
}

#[derive(Default)]
struct NameScope<'m, 'a> {
    names: FxHashMap<&'a str, Binding<'m, 'a>>,
    /// `%r<n>`, by prefix.
    numbered: FxHashMap<&'a str, Declared<'m, 'a>>,
    labels: FxHashMap<&'a str, usize>,
    targets: FxHashMap<&'a str, &'m [&'a str]>,
}

/// A declaration in one frame.
#[derive(Clone, Copy)]
pub(super) struct Declared<'m, 'a> {
    pub variable: &'m Variable<'a>,
    pub depth: u32,
}

#[derive(Clone, Copy)]
pub(super) enum Binding<'m, 'a> {
    /// With its number, if the declaration has several.
    Register(Declared<'m, 'a>, u32),
    /// A `.param` variable of a call. Each of its bytes is a register.
    CallParameter(Declared<'m, 'a>),
    KernelParameter(usize),
    Memory(Declared<'m, 'a>),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct RegisterKey {
    declared_at: usize,
    depth: u32,
    number: u32,
    part: u32,
}

pub(super) fn undeclared(name: &str) -> Fault {
    Fault::Invalid(format!("`{name}` is not declared"))
}

impl<'m, 'a> CallFrame<'m, 'a> {
    pub fn new(function: &'m Function<'a>, depth: u32, copies: usize, end: usize) -> Self {
        Self { function, depth, copies, end, scopes: vec![NameScope::default()] }
    }

    pub fn of_kernel(entry: &'m Function<'a>, end: usize) -> Self {
        let mut frame = Self::new(entry, 0, 1, end);
        for (index, parameter) in entry.parameters.iter().enumerate() {
            frame.bind(parameter.name, Binding::KernelParameter(index));
        }
        frame
    }

    pub fn bind(&mut self, name: &'a str, binding: Binding<'m, 'a>) {
        self.scope().names.insert(name, binding);
    }

    fn scope(&mut self) -> &mut NameScope<'m, 'a> {
        self.scopes.last_mut().expect("a frame has the scope of its parameters")
    }

    /// What a declaration in this frame makes of a name.
    pub fn binding(&self, variable: &'m Variable<'a>) -> Binding<'m, 'a> {
        let declared = Declared { variable, depth: self.depth };
        match variable.space {
            StateSpace::Reg => Binding::Register(declared, 0),
            StateSpace::Param => Binding::CallParameter(declared),
            _ => Binding::Memory(declared),
        }
    }
}

impl<'m, 'a> NameScope<'m, 'a> {
    fn find(&self, name: &str) -> Option<Binding<'m, 'a>> {
        let digits = name.trim_end_matches(|c: char| c.is_ascii_digit()).len()..name.len();
        self.names.get(name).copied().or_else(|| {
            digits.into_iter().find_map(|split| {
                let declared = self.numbered.get(&name[..split])?;
                let number = name[split..].parse().ok()?;
                (Some(number) < declared.variable.numbered)
                    .then_some(Binding::Register(*declared, number))
            })
        })
    }
}

impl<'m, 'a> Decoder<'m, 'a> {
    pub(super) fn frame(&mut self) -> &mut CallFrame<'m, 'a> {
        self.frames.last_mut().expect("the kernel's frame is open")
    }

    fn scopes(&self) -> impl Iterator<Item = &NameScope<'m, 'a>> {
        self.frames.last().into_iter().flat_map(|frame| frame.scopes.iter().rev())
    }

    /// Declares the labels at once, because a branch may come before its target.
    pub(super) fn open_scope(&mut self, statements: &'m [Statement<'a>]) {
        let mut scope = NameScope::default();
        for statement in statements {
            match &statement.kind {
                StatementKind::Label(name) => _ = scope.labels.insert(*name, self.new_label()),
                StatementKind::Targets(name, targets) => {
                    _ = scope.targets.insert(*name, targets.as_slice())
                }
                _ => {}
            }
        }
        self.frame().scopes.push(scope);
    }

    pub(super) fn close_scope(&mut self) {
        self.frame().scopes.pop();
    }

    pub(super) fn declare(&mut self, variable: &'m Variable<'a>) {
        let frame = self.frame();
        match frame.binding(variable) {
            Binding::Register(declared, _) if variable.numbered.is_some() => {
                frame.scope().numbered.insert(variable.name, declared);
            }
            binding => frame.bind(variable.name, binding),
        }
    }

    pub(super) fn label(&self, name: &str) -> Decoded<usize> {
        self.scopes()
            .find_map(|scope| scope.labels.get(name).copied())
            .ok_or_else(|| undeclared(name))
    }

    pub(super) fn targets(&self, name: &str) -> Option<&'m [&'a str]> {
        self.scopes().find_map(|scope| scope.targets.get(name).copied())
    }

    pub(super) fn find(&self, name: &str) -> Option<Binding<'m, 'a>> {
        let in_module = || {
            self.variables
                .named(name)
                .map(|variable| Binding::Memory(Declared { variable, depth: 0 }))
        };
        self.scopes().find_map(|scope| scope.find(name)).or_else(in_module)
    }

    /// The registers that a name stands for: several for a vector or a `.b128`.
    pub(super) fn find_registers(&mut self, name: &str) -> Option<Regs> {
        let (whole, component) = name.split_once('.').unwrap_or((name, ""));
        let Binding::Register(declared, number) = self.find(whole)? else { return None };
        let variable = declared.variable;
        let bits =
            if variable.element == "pred" { 1 } else { (8 * variable.element_bytes).min(64) };
        let parts = match component {
            "" => 0..variable.vector * variable.element_bytes.div_ceil(8),
            _ => "xyzw"
                .find(component)
                .or("rgba".find(component))
                .map(|part| part as u32..part as u32 + 1)?,
        };
        let name = |part: u32| match "xyzw".chars().nth(part as usize) {
            Some(letter) if variable.vector > 1 => Cow::Owned(format!("{whole}.{letter}")),
            _ => Cow::Borrowed(whole),
        };
        Some(
            parts
                .map(|part| self.named_register(declared, number, part, &name(part), bits))
                .collect(),
        )
    }

    /// The register that holds one byte of a call's parameter.
    pub(super) fn parameter_byte(&mut self, declared: Declared, offset: u32) -> Reg {
        self.named_register(declared, offset, 0, declared.variable.name, 8)
    }

    pub(super) fn named_register(
        &mut self,
        declared: Declared,
        number: u32,
        part: u32,
        name: &str,
        bits: u32,
    ) -> Reg {
        let key = RegisterKey {
            declared_at: declared.variable.span.start,
            depth: declared.depth,
            number,
            part,
        };
        *self.named_registers.entry(key).or_insert_with(|| {
            self.registers.push(Register {
                name: name.into(),
                bits,
                initial: Initial::Constant(0),
                is_fixed: false,
                reach: Reach::NONE,
            });
            Reg(self.registers.len() as u32 - 1)
        })
    }

    pub(super) fn temporary(&mut self, bits: u32) -> Reg {
        self.registers.push(Register {
            name: "".into(),
            bits,
            initial: Initial::Constant(0),
            is_fixed: false,
            reach: Reach::NONE,
        });
        Reg(self.registers.len() as u32 - 1)
    }

    /// The register that always holds `initial`.
    pub(super) fn fixed(&mut self, initial: Initial, reach: Reach) -> Reg {
        *self.constants.entry((initial, reach)).or_insert_with(|| {
            self.registers.push(Register {
                name: "".into(),
                bits: 64,
                initial,
                is_fixed: true,
                reach,
            });
            Reg(self.registers.len() as u32 - 1)
        })
    }

    pub(super) fn constant(&mut self, value: u64) -> Reg {
        self.fixed(Initial::Constant(value), Reach::NONE)
    }

    /// The carry flag of the extended-precision instructions.
    pub(super) fn carry(&mut self) -> Reg {
        let key = RegisterKey { declared_at: usize::MAX, depth: 0, number: 0, part: 0 };
        let carry = self.named_registers.get(&key).copied().unwrap_or_else(|| self.temporary(1));
        self.named_registers.insert(key, carry);
        carry
    }
}
