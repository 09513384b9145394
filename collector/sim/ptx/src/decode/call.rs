//! Calls, which are inlined, so that a thread's whole state is its registers and one position.
//!
//! Recursion is unrolled to a limit. A call past it ends the run only if it is reached.

use smallvec::smallvec;

use super::memory::plain_access;
use super::names::{Binding, Declared, Frame};
use super::{Decoded, Decoder, Fault, unknown_form};
use crate::arithmetic::Formula;
use crate::arithmetic::types::{Type, low_bits};
use crate::layout::address::LOCAL;
use crate::program::Reach;
use crate::program::{Address, Guard, Initial, Op, Reg, Regs, Space};
use crate::syntax::{Function, Instruction, Operand, StateSpace, Statement, SyntaxError, Variable};

const CALL_DEPTH: usize = 40;
/// How many copies of a function recursion may make.
const COPIES: usize = 1 << 10;
/// The size of the program past which nothing more is inlined.
const STEPS: usize = 1 << 19;
/// The largest parameter whose address a function may take.
const SPILLED_BYTES: u64 = 1 << 12;

struct Call<'m, 'a> {
    results: &'m [Operand<'a>],
    arguments: &'m [Operand<'a>],
}

impl<'m, 'a> Decoder<'m, 'a> {
    /// The outer error is a fault inside the function that is called.
    pub(super) fn call(
        &mut self,
        instruction: &'m Instruction<'a>,
    ) -> Result<Decoded, SyntaxError> {
        let (results, rest) = match instruction.operands.as_slice() {
            [Operand::List(results), rest @ ..] => (results.as_slice(), rest),
            rest => (&[][..], rest),
        };
        let [target @ Operand::Name(name, 0), rest @ ..] = rest else {
            return Ok(Err(unknown_form()));
        };
        let arguments = if let Some(Operand::List(arguments)) = rest.first() {
            arguments.as_slice()
        } else {
            &[]
        };
        let call = Call { results, arguments };
        let after = self.new_label();
        if let Some(guard) = self.current.guard {
            self.branch_unless(guard, after);
        }
        let functions = self
            .ast
            .functions
            .iter()
            .filter(|function| function.body.is_some() && !function.is_entry);
        let decoded = if self.find(name).is_some() {
            self.call_through(
                target,
                functions.filter(|function| call.fits(function)),
                &call,
                after,
            )?
        } else if let Some(function) = functions.clone().find(|function| function.name == *name) {
            self.inline(function, &call)?
        } else {
            self.call_outside(name, &call)
        };
        match decoded {
            Err(Fault::Unsupported(reason)) => self.refuse(reason),
            Err(invalid) => return Ok(Err(invalid)),
            Ok(()) => {}
        }
        self.set_label(after);
        Ok(Ok(()))
    }

    fn branch_unless(&mut self, guard: Guard, label: usize) {
        self.current.guard = Some(Guard { negated: !guard.negated, ..guard });
        self.emit(Op::Branch(label));
        self.current.guard = None;
    }

    /// Compares a pointer with each function that it could name.
    fn call_through(
        &mut self,
        pointer: &Operand<'a>,
        candidates: impl Iterator<Item = &'m Function<'a>>,
        call: &Call<'m, 'a>,
        after: usize,
    ) -> Result<Decoded, SyntaxError> {
        let Ok(pointer) = self.register(pointer) else { return Ok(Err(unknown_form())) };
        for function in candidates {
            let address = self.variables.function_address(function.name);
            let next = self.new_label();
            let predicate =
                self.derive(&[pointer], move |[pointer, ..]| (Some(pointer) == address).into());
            self.branch_unless(Guard { predicate, negated: false }, next);
            if let Err(Fault::Unsupported(reason) | Fault::Invalid(reason)) =
                self.inline(function, call)?
            {
                self.refuse(reason);
            }
            self.emit(Op::Branch(after));
            self.set_label(next);
        }
        Ok(Err(Fault::Unsupported("the pointer names no function of this file".into())))
    }

    fn call_outside(&mut self, name: &str, call: &Call<'m, 'a>) -> Decoded {
        match name {
            "__assertfail" => self.plain(Op::Trap),
            "vprintf" => {
                let unknown = self.fixed(Initial::Unknown, Reach::NONE);
                for result in call.results {
                    match self.operand_binding(result) {
                        Some(Binding::CallParameter(declared)) => {
                            self.write_parameter(declared, 0, 4, unknown)
                        }
                        _ => self
                            .register(result)
                            .map(|output| self.copy_register(output, unknown))?,
                    }
                }
                Ok(())
            }
            _ => Err(Fault::Unsupported(format!(
                "`{name}` has no body in this file; link it in and compile again"
            ))),
        }
    }

    fn inline(
        &mut self,
        function: &'m Function<'a>,
        call: &Call<'m, 'a>,
    ) -> Result<Decoded, SyntaxError> {
        let frame = match self.new_frame(function, call) {
            Ok(frame) => frame,
            Err(fault) => return Ok(Err(fault)),
        };
        let end = frame.end;
        let depth = frame.depth;
        let instruction = self.current.instruction;
        let source = self.current.source;
        self.frames.push(frame);
        self.block(function.body.as_deref().unwrap_or_default())?;
        self.frames.pop();
        self.set_label(end);
        self.current.instruction = instruction;
        self.current.source = source;
        self.current.guard = None;
        let mut results = function.results.iter().zip(call.results);
        Ok(results.try_for_each(|(variable, result)| {
            self.take_result(Declared { variable, depth }, result)
        }))
    }

    /// The callee's frame, with the arguments passed.
    fn new_frame(
        &mut self,
        function: &'m Function<'a>,
        call: &Call<'m, 'a>,
    ) -> Decoded<Frame<'m, 'a>> {
        if !call.fits(function) {
            return Err(Fault::Invalid(format!(
                "the call does not fit the parameters of `{}`",
                function.name
            )));
        }
        let depth =
            self.frames.iter().filter(|frame| std::ptr::eq(frame.function, function)).count();
        let caller = self.frame();
        let copies = caller.copies * if depth > 0 { count_calls(caller.function) } else { 1 };
        if self.frames.len() > CALL_DEPTH || copies > COPIES || self.steps.len() > STEPS {
            return Err(Fault::Unsupported(
                "calls nest more deeply than the simulator follows".into(),
            ));
        }
        let mut frame = Frame::new(function, depth as u32, copies, self.new_label());
        for (variable, actual) in function.results.iter().zip(call.results) {
            frame.bind(
                variable.name,
                self.shared_parameter(variable, actual).unwrap_or(frame.binding(variable)),
            );
        }
        for (variable, actual) in function.parameters.iter().zip(call.arguments) {
            let shared = self.shared_parameter(variable, actual);
            frame.bind(variable.name, shared.unwrap_or(frame.binding(variable)));
            if shared.is_none() {
                self.pass(Declared { variable, depth: depth as u32 }, actual)?;
            }
        }
        Ok(frame)
    }

    fn operand_binding(&self, operand: &Operand) -> Option<Binding<'m, 'a>> {
        if let Operand::Name(name, 0) = operand { self.find(name) } else { None }
    }

    /// Where both sides are `.param` variables, the callee uses the caller's.
    fn shared_parameter(&self, formal: &Variable, actual: &Operand) -> Option<Binding<'m, 'a>> {
        let binding = self.operand_binding(actual)?;
        (formal.space == StateSpace::Param && matches!(binding, Binding::CallParameter(_)))
            .then_some(binding)
    }

    fn pass(&mut self, formal: Declared, actual: &Operand<'a>) -> Decoded {
        let ty = scalar_type(formal.variable)?;
        let value = match self.operand_binding(actual) {
            Some(Binding::CallParameter(declared)) => self.read_parameter(declared, 0, ty.bits / 8),
            _ => self.input(actual, ty)?,
        };
        if formal.variable.space == StateSpace::Param {
            self.write_parameter(formal, 0, ty.bits / 8, value);
        } else {
            let register = self.named_register(formal, 0, 0, formal.variable.name, ty.bits);
            self.copy_register(register, value);
        }
        Ok(())
    }

    fn take_result(&mut self, formal: Declared, actual: &Operand<'a>) -> Decoded {
        if self.shared_parameter(formal.variable, actual).is_some() {
            return Ok(());
        }
        let ty = scalar_type(formal.variable)?;
        let value = match formal.variable.space {
            StateSpace::Param => self.read_parameter(formal, 0, ty.bits / 8),
            _ => self.named_register(formal, 0, 0, formal.variable.name, ty.bits),
        };
        match self.operand_binding(actual) {
            Some(Binding::CallParameter(declared)) => {
                self.write_parameter(declared, 0, ty.bits / 8, value)
            }
            _ => self.register(actual).map(|output| self.copy_register(output, value))?,
        }
        Ok(())
    }

    /// A new register that holds up to 8 bytes of a call's parameter.
    pub(super) fn read_parameter(&mut self, declared: Declared, offset: u32, bytes: u32) -> Reg {
        let cells: Vec<_> = (0..bytes)
            .map(|byte| self.parameter_byte(declared, offset.wrapping_add(byte)))
            .collect();
        let join = |[a, b, c, d]: [u64; 4]| a | b << 8 | c << 16 | d << 24;
        let halves: Regs = cells.chunks(4).map(|cells| self.derive(cells, join)).collect();
        if let [only] = halves[..] {
            only
        } else {
            self.derive(&halves, |[low, high, ..]| low | high << 32)
        }
    }

    pub(super) fn write_parameter(
        &mut self,
        declared: Declared,
        offset: u32,
        bytes: u32,
        value: Reg,
    ) {
        for byte in 0..bytes {
            let cell = self.parameter_byte(declared, offset.wrapping_add(byte));
            self.compute(
                &Formula::new(&[], move |[value, ..]| value >> (8 * byte) & low_bits(8)),
                cell,
                &[value],
            );
        }
    }

    /// Copies a call's parameter to local memory, and returns the copy's address plus `offset`.
    pub(super) fn spill_parameter(&mut self, declared: Declared, offset: i64) -> Decoded<Reg> {
        let bytes = Some(declared.variable.bytes())
            .filter(|&bytes| bytes <= SPILLED_BYTES)
            .ok_or_else(unknown_form)?;
        let start = LOCAL + self.storage.reserve_local(bytes, 16)?;
        let base = self.fixed(Initial::Constant(start), Reach::LOCAL);
        for byte in 0..bytes as u32 {
            let cell = self.parameter_byte(declared, byte);
            let address = Address { space: Space::Local, base, offset: byte.into() };
            self.current.pointers.push(base);
            self.emit_with(Op::Store(plain_access(address, 1)), Regs::new(), smallvec![cell]);
        }
        Ok(self.fixed(Initial::Constant(start.wrapping_add_signed(offset)), Reach::LOCAL))
    }
}

impl Call<'_, '_> {
    fn fits(&self, function: &Function) -> bool {
        (self.results.len(), self.arguments.len())
            == (function.results.len(), function.parameters.len())
    }
}

fn scalar_type(variable: &Variable) -> Decoded<Type> {
    Type::parse(variable.element)
        .filter(|ty| ty.bits <= 64 && variable.elements == 1)
        .ok_or_else(unknown_form)
}

fn count_calls(function: &Function) -> usize {
    fn count(statements: &[Statement]) -> usize {
        use crate::syntax::StatementKind::{Block, Instruction};
        let each = |statement: &Statement| match &statement.kind {
            Instruction(instruction) => usize::from(instruction.opcode == "call"),
            Block(inner) => count(inner),
            _ => 0,
        };
        statements.iter().map(each).sum()
    }
    count(function.body.as_deref().unwrap_or_default())
}
