//! Turns one entry of a syntax tree into a [`Program`], for any launch.
//!
//! The `Decoder` knows names and operands. Each family of instructions is a file of functions.
//!
//! Invariant: nothing is dropped silently. An instruction that is not understood becomes a step
//! that ends the run if it is reached, unless its opcode is known to do nothing but compute.

mod arithmetic;
mod call;
mod copy;
mod evaluation;
mod matrix;
mod memory;
mod names;
mod operands;
mod parameter_uses;
mod signature;
mod special;
mod storage;
mod sync;
mod variables;

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::lines::Lines;
use crate::program::{Demand, Guard, Initial, ListedInstruction, Listing, Op, Pc, Program};
use crate::program::{LaunchBounds, PtxFile, Reach, Reg, Register, Regs, SourceLine, Step};
use crate::syntax::{Ast, Function, Instruction, Loc, Operand, SourcePoint};
use crate::syntax::{Statement, StatementKind, SyntaxError};
use names::{CallFrame, RegisterKey};
use operands::{immediate, operand};
pub(crate) use signature::signature;
use storage::Storage;
pub(crate) use variables::Variables;

/// Why an instruction was not decoded.
enum Fault {
    /// The text is wrong.
    Invalid(String),
    /// It may be right, but the simulator cannot run it.
    Unsupported(String),
}

impl Fault {
    /// An error at byte `at` of the text.
    fn at(self, at: usize) -> SyntaxError {
        let (Self::Invalid(problem) | Self::Unsupported(problem)) = self;
        SyntaxError { at, problem }
    }
}

type Decoded<T = ()> = Result<T, Fault>;

fn unknown_form() -> Fault {
    Fault::Unsupported("this form of the instruction is not modelled".into())
}

/// How the qualifiers with `::` start that copies, mbarriers and `tcgen05` may have. Later versions
/// of PTX add others, which change what an operation touches or completes and so cannot be ignored.
const SCOPED_QUALIFIERS: &str = "shared::cta shared::cluster L2:: cta_group:: multicast::cluster \
    tile:: im2col:: mbarrier::complete_tx::bytes mbarrier::arrive::one mbarrier::report::disabled \
    layout:: phase_type::primary kind:: collector:: scale_vec:: pack:: unpack:: warpx2:: wait:: \
    fence::";

fn foreign_qualifier<'a>(instruction: &Instruction<'a>) -> Option<&'a str> {
    let is_foreign = |qualifier: &&str| {
        qualifier.contains("::")
            && !SCOPED_QUALIFIERS.split(' ').any(|start| qualifier.starts_with(start))
    };
    instruction.qualifiers.iter().copied().find(is_foreign)
}

struct Decoder<'m, 'a> {
    ast: &'m Ast<'a>,
    lines: &'m Lines<'a>,
    steps: Vec<Step>,
    registers: Vec<Register>,
    named_registers: FxHashMap<RegisterKey, Reg>,
    constants: FxHashMap<(Initial, Reach), Reg>,
    storage: Storage,
    variables: Variables<'m, 'a>,
    /// Where each label stands. Until the end, branches hold indices into this.
    labels: Vec<Pc>,
    /// The calls being inlined, the kernel first.
    frames: Vec<CallFrame<'m, 'a>>,
    instructions: Vec<ListedInstruction>,
    /// Indices into those, by where they start in the text.
    instruction_at: FxHashMap<usize, usize>,
    source_lines: Vec<SourceLine>,
    source_at: FxHashMap<SourcePoint, usize>,
    current: Current,
}

/// The instruction being decoded.
#[derive(Default)]
struct Current {
    instruction: usize,
    source: Option<usize>,
    guard: Option<Guard>,
    controls: Regs,
    pointers: Regs,
}

/// Decodes `entry`, and hands back the module's variables with those that it names placed.
pub(crate) fn decode<'m, 'a>(
    entry: &'m Function<'a>,
    file: &Arc<PtxFile>,
    lines: &'m Lines<'a>,
    variables: Variables<'m, 'a>,
) -> Result<(Program, Variables<'m, 'a>), SyntaxError> {
    let mut decoder = Decoder {
        ast: variables.ast,
        lines,
        steps: Vec::new(),
        registers: Vec::new(),
        named_registers: FxHashMap::default(),
        constants: FxHashMap::default(),
        storage: Storage::new(entry)?,
        variables,
        labels: Vec::new(),
        frames: Vec::new(),
        instructions: Vec::new(),
        instruction_at: FxHashMap::default(),
        source_lines: Vec::new(),
        source_at: FxHashMap::default(),
        current: Current::default(),
    };
    assert_eq!(decoder.constant(0), Reg::ZERO);
    assert_eq!(decoder.temporary(64), Reg::SINK);
    decoder.kernel(entry)?;
    Ok(decoder.finish(file, launch_bounds(entry)))
}

fn launch_bounds(entry: &Function) -> LaunchBounds {
    let product = |name| {
        let all = entry.directive(name)?.iter().copied().fold(1, u64::saturating_mul);
        u32::try_from(all).ok()
    };
    LaunchBounds {
        registers: product("maxnreg"),
        threads: product("reqntid").or(product("maxntid")),
        ctas: product("minnctapersm"),
    }
}

/// What an instruction does that is not modelled, although the run goes on past it.
fn unchecked(instruction: &Instruction) -> Option<&'static str> {
    Some(match instruction.opcode {
        "tex" | "tld4" | "suld" | "sust" | "sured" => "what textures and surfaces touch",
        "multimem" => "what `multimem` does on other devices",
        "griddepcontrol" => Program::ORDER_OF_LAUNCHES,
        "discard" => "the contents that `discard` destroys",
        "fence" | "membar" if instruction.has("alias") => "accesses through aliased addresses",
        _ => return None,
    })
}

impl<'m, 'a> Decoder<'m, 'a> {
    fn kernel(&mut self, entry: &'m Function<'a>) -> Result<(), SyntaxError> {
        let exit = self.new_label();
        self.frames.push(CallFrame::of_kernel(entry, exit));
        self.block(entry.body.as_deref().unwrap_or_default())?;
        self.set_label(exit);
        // Threads leave where the last `ret` stands, which says more than the closing brace.
        self.current.guard = None;
        if let Some(last) =
            self.steps.iter().rfind(|step| matches!(step.op, Op::Branch(to) if to == exit))
        {
            self.current.instruction = last.instruction;
        } else {
            // The brace is no instruction, so it takes the first id that none has.
            self.enter_instruction(entry.span.end - 1..entry.span.end, self.ast.instruction_count);
        }
        self.emit(Op::Exit);
        Ok(())
    }

    fn finish(mut self, file: &Arc<PtxFile>, bounds: LaunchBounds) -> (Program, Variables<'m, 'a>) {
        for step in &mut self.steps {
            match &mut step.op {
                Op::Branch(target) => *target = self.labels[*target],
                Op::Switch { targets, .. } => {
                    targets.iter_mut().for_each(|target| *target = self.labels[*target])
                }
                _ => {}
            }
        }
        let listing = Listing {
            file: Arc::clone(file),
            instructions: self.instructions,
            source_lines: self.source_lines,
        };
        let program = Program {
            steps: self.steps,
            registers: self.registers,
            listing: Arc::new(listing),
            shared_variables: self.storage.take_shared_variables(),
            parameters: self.storage.parameters,
            static_shared_bytes: self.storage.shared_bytes,
            local_bytes: self.storage.local_bytes,
            reserved_shared: self.storage.reserved_shared,
            dynamic_alignment: self.storage.dynamic_alignment,
            bounds,
            unchecked: self.storage.unchecked,
        };
        (program, self.variables)
    }

    fn block(&mut self, statements: &'m [Statement<'a>]) -> Result<(), SyntaxError> {
        self.open_scope(statements);
        for statement in statements {
            match &statement.kind {
                StatementKind::Instruction(instruction) => {
                    self.statement(instruction, statement)?
                }
                StatementKind::Label(name) => {
                    let label = self.label(name).ok().expect("a scope declares its labels");
                    self.set_label(label);
                }
                StatementKind::Declare(variables) => {
                    variables.iter().for_each(|variable| self.declare(variable))
                }
                StatementKind::Loc(location) => self.locate(location),
                StatementKind::Block(inner) => self.block(inner)?,
                StatementKind::Targets(..) => {}
            }
        }
        self.close_scope();
        Ok(())
    }

    fn statement(
        &mut self,
        instruction: &'m Instruction<'a>,
        statement: &Statement,
    ) -> Result<(), SyntaxError> {
        self.enter_instruction(statement.span.clone(), statement.instructions_before);
        let decoded = match self.guard(instruction) {
            Ok(()) if instruction.opcode == "call" => call::call(self, instruction)?,
            Ok(()) => self.instruction(instruction),
            fault => fault,
        };
        match decoded {
            Ok(()) => evaluation::attach(self, instruction),
            Err(Fault::Unsupported(reason)) => self.refuse(reason),
            Err(invalid) => return Err(invalid.at(statement.span.start)),
        }
        Ok(())
    }

    fn guard(&mut self, instruction: &Instruction<'a>) -> Decoded {
        self.current.guard = match &instruction.guard {
            None => None,
            Some(Operand::Not(name)) => {
                Some(Guard { predicate: self.register(name)?, negated: true })
            }
            Some(name) => Some(Guard { predicate: self.register(name)?, negated: false }),
        };
        Ok(())
    }

    fn instruction(&mut self, instruction: &Instruction<'a>) -> Decoded {
        self.storage.unchecked.extend(unchecked(instruction));
        match instruction.opcode {
            "bra" | "brx" | "ret" | "exit" | "trap" | "brkpt" => self.control_flow(instruction),
            "cp" | "mbarrier" | "tcgen05"
                if let Some(qualifier) = foreign_qualifier(instruction) =>
            {
                Err(Fault::Unsupported(format!("`.{qualifier}` is not modelled")))
            }
            "st" | "red" if instruction.has("async") => memory::async_store(self, instruction),
            "ld" | "ldu" => memory::load(self, instruction),
            "st" => memory::store(self, instruction),
            "atom" | "red" => memory::atomic(self, instruction),
            "cvta" | "isspacep" | "mapa" | "getctarank" => {
                arithmetic::address_arithmetic(self, instruction)
            }
            "fence" | "membar" => memory::fence(self, instruction),
            "bar" | "barrier" => sync::barrier(self, instruction),
            "shfl" | "vote" | "match" | "redux" | "elect" | "activemask" => {
                sync::warp_operation(self, instruction)
            }
            "mbarrier" => sync::mbarrier(self, instruction),
            "cp" => copy::copy(self, instruction),
            "tensormap" => copy::tensor_map(self, instruction),
            "clusterlaunchcontrol" => copy::launch_control(self, instruction),
            "ldmatrix" | "stmatrix" => matrix::matrix_rows(self, instruction),
            "wmma" => matrix::wmma(self, instruction),
            "wgmma" => matrix::wgmma(self, instruction),
            "tcgen05" => matrix::tcgen05(self, instruction),
            "multimem" => memory::multimem(self, instruction),
            "nanosleep" => self.plain(Op::Sleep),
            "setmaxnreg" => self.plain(Op::SetRegisters {
                count: immediate(operand(instruction, 0)?)?.min(256),
                grows: instruction.has("inc"),
            }),
            "prefetch" | "prefetchu" | "applypriority" | "pmevent" => self.plain(Op::Nothing),
            "griddepcontrol" => {
                evaluation::grid_dependency(self, instruction);
                Ok(())
            }
            "discard" | "sust" | "sured" => self.plain(Op::Nothing),
            _ => arithmetic::arithmetic(self, instruction),
        }
    }

    fn control_flow(&mut self, instruction: &Instruction<'a>) -> Decoded {
        let op = match (instruction.opcode, instruction.operands.as_slice()) {
            ("ret", []) => Op::Branch(self.frame().end),
            ("exit", []) => Op::Branch(self.frames[0].end),
            ("trap" | "brkpt", []) => Op::Trap,
            ("bra", [Operand::Name(name, 0)]) => Op::Branch(self.label(name)?),
            ("brx", [index, Operand::Name(table, 0)]) => {
                let targets = self.targets(table).ok_or_else(|| names::undeclared(table))?;
                let targets =
                    targets.iter().map(|name| self.label(name)).collect::<Decoded<_>>()?;
                Op::Switch { index: self.control(index)?, targets }
            }
            _ => return Err(unknown_form()),
        };
        self.plain(op)
    }

    fn enter_instruction(&mut self, span: Range<usize>, id: u32) {
        let source = self.current.source;
        let instruction = *self.instruction_at.entry(span.start).or_insert_with(|| {
            let line = self.lines.line(span.start);
            self.instructions.push(ListedInstruction { id, line, span, source });
            self.instructions.len() - 1
        });
        self.current = Current { instruction, source, ..Current::default() };
    }

    fn locate(&mut self, location: &Loc<'a>) {
        let [file, line, _] = location.point;
        let inlined_at = location.inlined_at.and_then(|point| {
            // LLVM may name a call site that no `.loc` has named before.
            self.source_at
                .get(&point)
                .copied()
                .or_else(|| self.add_source_line(point[0], point[1], None, None))
        });
        let function = location.function.and_then(|label| self.ast.strings.get(label));
        let function = function.filter(|name| !name.starts_with("_Z")).cloned();
        self.current.source = self.add_source_line(file, line, function, inlined_at).or(inlined_at);
        self.source_at.extend(self.current.source.map(|source| (location.point, source)));
    }

    fn add_source_line(
        &mut self,
        file: u32,
        line: u32,
        function: Option<String>,
        inlined_at: Option<usize>,
    ) -> Option<usize> {
        let file = Arc::clone(self.ast.files.get(&file).filter(|_| line > 0)?);
        self.source_lines.push(SourceLine { file, line, function, inlined_at });
        Some(self.source_lines.len() - 1)
    }

    fn new_label(&mut self) -> usize {
        self.labels.push(0);
        self.labels.len() - 1
    }

    fn set_label(&mut self, label: usize) {
        self.labels[label] = self.steps.len();
    }

    /// Appends a step, which takes the controls and pointers named since the last one.
    fn emit_with(&mut self, op: Op, outputs: Regs, data: Regs) {
        let controls = &mut self.current.controls;
        let pointers = &mut self.current.pointers;
        let (controls, pointers) = match op {
            // These may prepare the operands of the step that is still being decoded.
            Op::Compute(_) | Op::ReadClock => Default::default(),
            _ => (std::mem::take(controls), std::mem::take(pointers)),
        };
        self.steps.push(Step {
            is_matrix: op.is_matrix(),
            evaluation: None,
            values: None,
            op,
            guard: self.current.guard,
            instruction: self.current.instruction,
            outputs,
            data,
            controls,
            pointers,
            demand: Demand::NONE,
            reach: Reach::NONE,
            join: 0,
            is_join: false,
            is_bare_retry: false,
            is_global: false,
            keeps_bits: false,
            is_checkable: false,
            idiom: None,
            base: None,
            lacks_fence: false,
        });
    }

    fn emit(&mut self, op: Op) {
        self.emit_with(op, Regs::new(), Regs::new());
    }

    /// The last act of decoding an instruction that moves no values.
    fn plain(&mut self, op: Op) -> Decoded {
        self.emit(op);
        Ok(())
    }

    fn refuse(&mut self, reason: String) {
        self.current.controls.clear();
        self.emit(Op::Unsupported(reason.into()));
    }
}
