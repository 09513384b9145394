//! Calls, which are inlined, so that a thread's whole state is its registers and one position.
//!
//! Recursion is unrolled to a limit. A call past it ends the run only if it is reached.

use smallvec::smallvec;

use super::evaluation::signal;
use super::memory::plain_access;
use super::names::{Binding, CallFrame, Declared};
use super::{Decoded, Decoder, Fault, unknown_form};
use crate::arithmetic::Formula;
use crate::arithmetic::types::{Type, low_bits};
use crate::layout::address::LOCAL;
use crate::program::evaluation::HostSignal;
use crate::program::{Address, Guard, Initial, Op, Reach, Reg, Regs, Space};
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

/// The outer error is a fault inside the function that is called.
pub(super) fn call<'m, 'a>(
    decoder: &mut Decoder<'m, 'a>,
    instruction: &'m Instruction<'a>,
) -> Result<Decoded, SyntaxError> {
    let (results, rest) = match instruction.operands.as_slice() {
        [Operand::List(results), rest @ ..] => (results.as_slice(), rest),
        rest => (&[][..], rest),
    };
    let [target @ Operand::Name(name, 0), rest @ ..] = rest else {
        return Ok(Err(unknown_form()));
    };
    let arguments =
        if let Some(Operand::List(arguments)) = rest.first() { arguments.as_slice() } else { &[] };
    let call = Call { results, arguments };
    let after = decoder.new_label();
    if let Some(guard) = decoder.current.guard {
        branch_unless(decoder, guard, after);
    }
    let functions = decoder
        .ast
        .functions
        .iter()
        .filter(|function| function.body.is_some() && !function.is_entry);
    let decoded = if decoder.find(name).is_some() {
        call_through(
            decoder,
            target,
            functions.filter(|function| call.fits(function)),
            &call,
            after,
        )?
    } else if let Some(function) = functions.clone().find(|function| function.name == *name) {
        inline(decoder, function, &call)?
    } else {
        call_outside(decoder, name, &call)
    };
    match decoded {
        Err(Fault::Unsupported(reason)) => decoder.refuse(reason),
        Err(invalid) => return Ok(Err(invalid)),
        Ok(()) => {}
    }
    decoder.set_label(after);
    Ok(Ok(()))
}

fn branch_unless(decoder: &mut Decoder, guard: Guard, label: usize) {
    decoder.current.guard = Some(Guard { negated: !guard.negated, ..guard });
    decoder.emit(Op::Branch(label));
    decoder.current.guard = None;
}

/// Compares a pointer with each function that it could name.
fn call_through<'m, 'a>(
    decoder: &mut Decoder<'m, 'a>,
    pointer: &Operand<'a>,
    candidates: impl Iterator<Item = &'m Function<'a>>,
    call: &Call<'m, 'a>,
    after: usize,
) -> Result<Decoded, SyntaxError> {
    let Ok(pointer) = decoder.register(pointer) else { return Ok(Err(unknown_form())) };
    for function in candidates {
        let address = decoder.variables.function_address(function.name);
        let next = decoder.new_label();
        let predicate =
            decoder.derive(&[pointer], move |[pointer, ..]| (Some(pointer) == address).into());
        branch_unless(decoder, Guard { predicate, negated: false }, next);
        if let Err(Fault::Unsupported(reason) | Fault::Invalid(reason)) =
            inline(decoder, function, call)?
        {
            decoder.refuse(reason);
        }
        decoder.emit(Op::Branch(after));
        decoder.set_label(next);
    }
    Ok(Err(Fault::Unsupported("the pointer names no function of this file".into())))
}

fn call_outside<'m, 'a>(decoder: &mut Decoder<'m, 'a>, name: &str, call: &Call<'m, 'a>) -> Decoded {
    match (name, call.results, call.arguments) {
        ("__assertfail", _, arguments) => {
            if let Some(operands) = assertion_operands(decoder, arguments) {
                signal(decoder, HostSignal::FailedAssertion(operands));
            }
            decoder.plain(Op::Trap)
        }
        ("vprintf", results, arguments) => {
            let addresses = arguments.iter().map(|it| argument(decoder, it, Type::U64));
            if let Ok(&[format, values]) = addresses.collect::<Decoded<Regs>>().as_deref() {
                signal(decoder, HostSignal::Print([format, values]));
            }
            let unknown = decoder.fixed(Initial::Unknown, Reach::NONE);
            results.iter().try_for_each(|result| give_result(decoder, result, 4, unknown))
        }
        ("malloc", [result], [size]) => {
            let size = argument(decoder, size, Type::U64)?;
            let address = decoder.temporary(64);
            decoder.emit_with(Op::Allocate, smallvec![address], smallvec![size]);
            give_result(decoder, result, 8, address)
        }
        ("free", [], [_]) => decoder.plain(Op::Nothing),
        _ => Err(Fault::Unsupported(format!(
            "`{name}` has no body in this file; link it in and compile again"
        ))),
    }
}

/// As [`HostSignal::FailedAssertion`] lists them.
fn assertion_operands<'a>(
    decoder: &mut Decoder<'_, 'a>,
    arguments: &[Operand<'a>],
) -> Option<[Reg; 10]> {
    let [text, file, line, function, _] = arguments else { return None };
    let mut operands = Vec::new();
    for (operand, bits) in [(text, 64), (file, 64), (function, 64), (line, 32)] {
        operands.push(argument(decoder, operand, Type::unsigned(bits)).ok()?);
    }
    for name in ["%ctaid.x", "%ctaid.y", "%ctaid.z", "%tid.x", "%tid.y", "%tid.z"] {
        operands.push(super::special::special(decoder, name)?.ok()?);
    }
    operands.try_into().ok()
}

fn inline<'m, 'a>(
    decoder: &mut Decoder<'m, 'a>,
    function: &'m Function<'a>,
    call: &Call<'m, 'a>,
) -> Result<Decoded, SyntaxError> {
    let frame = match new_frame(decoder, function, call) {
        Ok(frame) => frame,
        Err(fault) => return Ok(Err(fault)),
    };
    let end = frame.end;
    let depth = frame.depth;
    let caller_instruction = decoder.current.instruction;
    let source = decoder.current.source;
    decoder.frames.push(frame);
    decoder.block(function.body.as_deref().unwrap_or_default())?;
    decoder.frames.pop();
    decoder.set_label(end);
    decoder.current.instruction = caller_instruction;
    decoder.current.source = source;
    decoder.current.guard = None;
    let mut results = function.results.iter().zip(call.results);
    Ok(results.try_for_each(|(variable, result)| {
        take_result(decoder, Declared { variable, depth }, result)
    }))
}

/// The callee's frame, with the arguments passed.
fn new_frame<'m, 'a>(
    decoder: &mut Decoder<'m, 'a>,
    function: &'m Function<'a>,
    call: &Call<'m, 'a>,
) -> Decoded<CallFrame<'m, 'a>> {
    if !call.fits(function) {
        return Err(Fault::Invalid(format!(
            "the call does not fit the parameters of `{}`",
            function.name
        )));
    }
    let depth =
        decoder.frames.iter().filter(|frame| std::ptr::eq(frame.function, function)).count();
    let caller = decoder.frame();
    let copies = caller.copies * if depth > 0 { count_calls(caller.function) } else { 1 };
    if decoder.frames.len() > CALL_DEPTH || copies > COPIES || decoder.steps.len() > STEPS {
        return Err(Fault::Unsupported("calls nest more deeply than the simulator follows".into()));
    }
    let mut frame = CallFrame::new(function, depth as u32, copies, decoder.new_label());
    for (variable, actual) in function.results.iter().zip(call.results) {
        frame.bind(
            variable.name,
            parameter_of_caller(decoder, variable, actual).unwrap_or(frame.binding(variable)),
        );
    }
    for (variable, actual) in function.parameters.iter().zip(call.arguments) {
        let of_caller = parameter_of_caller(decoder, variable, actual);
        frame.bind(variable.name, of_caller.unwrap_or(frame.binding(variable)));
        if of_caller.is_none() {
            pass(decoder, Declared { variable, depth: depth as u32 }, actual)?;
        }
    }
    Ok(frame)
}

fn operand_binding<'m, 'a>(
    decoder: &Decoder<'m, 'a>,
    operand: &Operand,
) -> Option<Binding<'m, 'a>> {
    if let Operand::Name(name, 0) = operand { decoder.find(name) } else { None }
}

/// Where both sides are `.param` variables, the callee uses the caller's.
fn parameter_of_caller<'m, 'a>(
    decoder: &Decoder<'m, 'a>,
    formal: &Variable,
    actual: &Operand,
) -> Option<Binding<'m, 'a>> {
    let binding = operand_binding(decoder, actual)?;
    (formal.space == StateSpace::Param && matches!(binding, Binding::CallParameter(_)))
        .then_some(binding)
}

/// The register with the value of a call's scalar argument.
fn argument<'a>(decoder: &mut Decoder<'_, 'a>, actual: &Operand<'a>, ty: Type) -> Decoded<Reg> {
    match operand_binding(decoder, actual) {
        Some(Binding::CallParameter(declared)) => {
            Ok(read_parameter(decoder, declared, 0, ty.bits / 8))
        }
        _ => decoder.input(actual, ty),
    }
}

fn pass<'a>(decoder: &mut Decoder<'_, 'a>, formal: Declared, actual: &Operand<'a>) -> Decoded {
    let ty = scalar_type(formal.variable)?;
    let value = argument(decoder, actual, ty)?;
    if formal.variable.space == StateSpace::Param {
        write_parameter(decoder, formal, 0, ty.bits / 8, value);
    } else {
        let register = decoder.named_register(formal, 0, 0, formal.variable.name, ty.bits);
        decoder.copy_register(register, value);
    }
    Ok(())
}

fn take_result<'a>(
    decoder: &mut Decoder<'_, 'a>,
    formal: Declared,
    actual: &Operand<'a>,
) -> Decoded {
    if parameter_of_caller(decoder, formal.variable, actual).is_some() {
        return Ok(());
    }
    let ty = scalar_type(formal.variable)?;
    let value = match formal.variable.space {
        StateSpace::Param => read_parameter(decoder, formal, 0, ty.bits / 8),
        _ => decoder.named_register(formal, 0, 0, formal.variable.name, ty.bits),
    };
    give_result(decoder, actual, ty.bits / 8, value)
}

/// Puts `value`, of so many bytes, where the caller expects a result.
fn give_result<'a>(
    decoder: &mut Decoder<'_, 'a>,
    actual: &Operand<'a>,
    bytes: u32,
    value: Reg,
) -> Decoded {
    match operand_binding(decoder, actual) {
        Some(Binding::CallParameter(declared)) => {
            write_parameter(decoder, declared, 0, bytes, value)
        }
        _ => decoder.register(actual).map(|output| decoder.copy_register(output, value))?,
    }
    Ok(())
}

/// A new register that holds up to 8 bytes of a call's parameter.
pub(super) fn read_parameter(
    decoder: &mut Decoder,
    declared: Declared,
    offset: u32,
    bytes: u32,
) -> Reg {
    let cells: Vec<_> = (0..bytes)
        .map(|byte| decoder.parameter_byte(declared, offset.wrapping_add(byte)))
        .collect();
    let join = |[a, b, c, d]: [u64; 4]| a | b << 8 | c << 16 | d << 24;
    let halves: Regs = cells.chunks(4).map(|cells| decoder.derive(cells, join)).collect();
    if let [only] = halves[..] {
        only
    } else {
        decoder.derive(&halves, |[low, high, ..]| low | high << 32)
    }
}

pub(super) fn write_parameter(
    decoder: &mut Decoder,
    declared: Declared,
    offset: u32,
    bytes: u32,
    value: Reg,
) {
    for byte in 0..bytes {
        let cell = decoder.parameter_byte(declared, offset.wrapping_add(byte));
        decoder.compute(
            &Formula::new(&[], move |[value, ..]| value >> (8 * byte) & low_bits(8)),
            cell,
            &[value],
        );
    }
}

/// Copies a call's parameter to local memory, and returns the copy's address plus `offset`.
pub(super) fn spill_parameter(
    decoder: &mut Decoder,
    declared: Declared,
    offset: i64,
) -> Decoded<Reg> {
    let bytes = Some(declared.variable.bytes())
        .filter(|&bytes| bytes <= SPILLED_BYTES)
        .ok_or_else(unknown_form)?;
    let start = LOCAL + decoder.storage.reserve_local(bytes, 16)?;
    let base = decoder.fixed(Initial::Constant(start), Reach::LOCAL);
    for byte in 0..bytes as u32 {
        let cell = decoder.parameter_byte(declared, byte);
        let address = Address { space: Space::Local, base, offset: byte.into() };
        decoder.current.pointers.push(base);
        decoder.emit_with(Op::Store(plain_access(address, 1)), Regs::new(), smallvec![cell]);
    }
    Ok(decoder.fixed(Initial::Constant(start.wrapping_add_signed(offset)), Reach::LOCAL))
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
