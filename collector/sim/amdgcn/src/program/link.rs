//! Places a file's data in device memory, gives its symbols their addresses, and decodes its code.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use trace_device::flow::Pc;
use trace_device::{Contents, DeviceMemory, Purpose, Taint, Variable};
use trace_sim::Error;

use super::code::{Instruction, Program, Reference};
use crate::arch::addresses::{BUFFERS_END, SCRATCH_BUFFER, WINDOW_BYTES, code_address, pc_at};
use crate::arch::caches::{Caches, Family};
use crate::arch::registers::Input;
use crate::arch::target::Target;
use crate::isa::control::Control;
use crate::isa::{self, Op, Operands};
use crate::state::workgroup::FileFacts;
use crate::text::{Assembly, Listing, Operand, OperandKind, Statement, Symbol};
use crate::text::{evaluate, split_operands, split_word};

pub struct Linker<'a, 't> {
    assembly: &'a Assembly<'t>,
    /// The address of the initialised data.
    data: u64,
    /// The address of the variables that have no initialiser.
    variables: u64,
    /// The address of the pointer to each symbol that is reached through the global offset table.
    offset_table: FxHashMap<&'t str, u64>,
    functions_in_data: Vec<Pc>,
}

/// Allocates some of a module's data, in a window of its own while there are any.
fn place(
    memory: &mut DeviceMemory,
    name: &str,
    bytes: u64,
    contents: Contents,
) -> Result<u64, Error> {
    let in_window = |window: u64| {
        let reserved = window * WINDOW_BYTES..(window + 1) * WINDOW_BYTES;
        memory.allocate_at(reserved, name, bytes, contents.clone(), Purpose::Module)
    };
    (BUFFERS_END / WINDOW_BYTES..SCRATCH_BUFFER / WINDOW_BYTES)
        .take_while(|_| bytes > 0)
        .find_map(in_window)
        .or_else(|| memory.allocate(name, bytes, contents, Purpose::Module))
        .ok_or_else(|| Error::new(format!("device memory has no room for {name}")))
}

impl<'a, 't> Linker<'a, 't> {
    pub fn new(assembly: &'a Assembly<'t>, memory: &mut DeviceMemory) -> Result<Self, Error> {
        let image = &assembly.data;
        let contents = Contents::new(&image.bytes[..], []);
        let mut linker = Self {
            assembly,
            data: place(memory, "the file's data", image.bytes.len() as u64, contents)?,
            variables: place(
                memory,
                "the file's variables",
                image.variable_bytes,
                Contents::unknown(),
            )?,
            offset_table: FxHashMap::default(),
            functions_in_data: Vec::new(),
        };
        for relocation in &image.relocations {
            let value =
                evaluate(relocation.expression, &|name| linker.address(name)).ok().flatten();
            write_address(memory, linker.data + relocation.offset as u64, relocation.bytes, value);
            let function = value.map(|address| pc_at(address as u64));
            linker.functions_in_data.extend(function.filter(|&pc| pc < assembly.statements.len()));
        }
        let indirect = assembly.statements.iter().filter_map(|it| it.relocated_symbol("@gotpcrel"));
        let bytes = 8 * indirect.clone().count() as u64;
        let table = place(memory, "the global offset table", bytes, Contents::unknown())?;
        for name in indirect {
            let next = table + 8 * linker.offset_table.len() as u64;
            let entry = *linker.offset_table.entry(name).or_insert(next);
            write_address(memory, entry, 8, linker.address(name));
        }
        Ok(linker)
    }

    /// The file's variables, by address. One with no `.size` lasts until the next.
    pub fn variables(&self) -> Vec<Variable> {
        let image = &self.assembly.data;
        let mut variables = Vec::new();
        for (&name, &symbol) in &self.assembly.symbols {
            let addresses = match symbol {
                Symbol::Data(offset) => self.data + offset..self.data + image.bytes.len() as u64,
                Symbol::Variable(offset) => {
                    self.variables + offset..self.variables + image.variable_bytes
                }
                Symbol::Code(_) | Symbol::Constant(_) => continue,
            };
            variables.push(Variable { name: name.into(), addresses });
        }
        variables.sort_by(|a, b| (a.addresses.start, &a.name).cmp(&(b.addresses.start, &b.name)));
        let starts: Vec<_> = variables.iter().map(|variable| variable.addresses.start).collect();
        for Variable { name, addresses } in &mut variables {
            let stated =
                self.assembly.sizes.get(&**name).map(|&size| addresses.start.saturating_add(size));
            let next = starts.get(starts.partition_point(|&start| start <= addresses.start));
            addresses.end = addresses.end.min(stated.or(next.copied()).unwrap_or(u64::MAX));
        }
        variables.retain(|variable| !variable.name.starts_with(".L"));
        variables
    }

    /// Decodes the whole file for `target`.
    pub fn program(&self, target: &Target, listing: Arc<Listing>) -> Result<Program, Error> {
        let statements = &self.assembly.statements;
        let mut instructions = Vec::with_capacity(statements.len());
        let mut references = Vec::new();
        let mut lds_instructions = 0;
        for (pc, statement) in statements.iter().enumerate() {
            let mut instruction = self.decode(pc, statement, target)?;
            references.extend(self.reference(statement, &instruction.op).map(|to| (pc, to)));
            match &mut instruction.op {
                Op::Control(Control::Indirect { label, .. }) => {
                    *label = self.long_branch_target(pc)
                }
                Op::Lds(lds) => {
                    lds.number = lds_instructions;
                    lds_instructions += 1;
                }
                _ => {}
            }
            instructions.push(instruction);
        }
        let ops = || instructions.iter().map(|instruction| &instruction.op);
        let mut writable_data = vec![self.variables];
        writable_data.extend(self.assembly.has_writable_data.then_some(self.data));
        let has_returning_atomics =
            ops().filter_map(Op::transfer).any(|it| it.is_returning_atomic());
        let takes_lds_address = statements.iter().any(|it| it.text.contains("shared_base"));
        let mut program = Program {
            target: target.clone(),
            facts: FileFacts {
                lds_instructions,
                has_returning_atomics,
                writable_data,
                acquires: ops().any(|op| matches!(op, Op::CacheControl(op) if op.acquires())),
                invalidates_scalar_cache: statements
                    .iter()
                    .any(|it| it.text.starts_with("s_dcache_inv")),
                ..FileFacts::default()
            },
            has_lds: takes_lds_address || ops().any(Op::is_checked),
            has_matrices: ops().any(|op| matches!(op, Op::Matrix(_))),
            has_flat_accesses: ops().any(Op::is_flat),
            functions_in_data: self.functions_in_data.clone(),
            instructions,
            listing,
            references,
            choices: Vec::new(),
        };
        program.facts.rounded_stores = super::rounding::rounded_stores(&program);
        let caches = Caches { family: Family::of(&program.target), is_split: false };
        program.facts.has_unmarked_stores = caches.stores_are_unmarked();
        super::usage::annotate(&mut program);
        super::steering::annotate(&mut program);
        Ok(program)
    }

    fn reference(&self, statement: &Statement, op: &Op) -> Option<Reference> {
        if let Op::Control(Control::Indirect { address: Input::Constant(address), .. }) = *op {
            return Some(Reference::Function(pc_at(address)));
        }
        match *self.assembly.symbols.get(statement.relocated_symbol("@")?)? {
            Symbol::Code(function) => Some(Reference::Function(function)),
            Symbol::Data(_) | Symbol::Variable(_) => Some(Reference::Data),
            Symbol::Constant(_) => None,
        }
    }

    fn address(&self, name: &str) -> Option<i64> {
        Some(match *self.assembly.symbols.get(name)? {
            Symbol::Code(pc) => code_address(pc) as i64,
            Symbol::Data(offset) => (self.data + offset) as i64,
            Symbol::Variable(offset) => (self.variables + offset) as i64,
            Symbol::Constant(value) => value,
        })
    }

    /// The value of an operand such as `table@rel32@lo+4` in instruction `pc`.
    fn relocation(&self, text: &str, pc: Pc) -> Option<i64> {
        let (name, rest) = text.split_once('@')?;
        let (kind, rest) = rest.split_once('@')?;
        let is_high = rest.starts_with("hi");
        let addend = self.assembly.constant(&format!("0{}", rest.get(2..)?))?;
        // The addend counts the literal of the low half's instruction, which takes no room here.
        let literal = code_address(pc) as i64 + if is_high { 8 } else { 4 };
        let value = match kind {
            "rel32" => self.address(name)?.wrapping_sub(literal),
            "gotpcrel32" => *self.offset_table.get(name)? as i64 - literal,
            "abs32" => self.address(name)?,
            _ => return None,
        };
        Some(value.wrapping_add(addend) >> if is_high { 32 } else { 0 } & 0xffff_ffff)
    }

    /// The label in the `(.LBB0_3-.Lpost_getpc0)` that a long branch at `pc` was computed from.
    fn long_branch_target(&self, pc: Pc) -> Option<Pc> {
        self.assembly.statements[pc.saturating_sub(4)..pc].iter().find_map(|statement| {
            let (before, _) = statement.text.split_once("-.Lpost_getpc")?;
            match self.assembly.symbols.get(before.rsplit('(').next()?)? {
                Symbol::Code(target) => Some(*target),
                _ => None,
            }
        })
    }

    /// Parses an instruction, or one half of a dual one.
    fn operands<'s>(
        &self,
        pc: Pc,
        text: &'s str,
        target: &'s Target,
    ) -> Result<Operands<'s>, (&'s str, String)> {
        let (mnemonic, rest) = split_word(text.trim());
        let (operands, modifiers) =
            if isa::has_free_text(mnemonic) { Default::default() } else { split_operands(rest) };
        let mut parsed = Vec::new();
        for text in operands {
            let mut operand = Operand::parse(text, &|name| self.address(name))
                .map_err(|problem| (text, problem))?;
            if let Some(value) = self.relocation(text, pc) {
                operand.kind = OperandKind::Integer(value);
            } else if operand.kind == OperandKind::Other && mnemonic.contains("branch") {
                return Err((text, format!("the label `{text}` is not defined")));
            }
            parsed.push(operand);
        }
        Ok(Operands::new(mnemonic, rest, parsed, modifiers, target))
    }

    fn decode(&self, pc: Pc, statement: &Statement, target: &Target) -> Result<Instruction, Error> {
        let halves = statement.text.splitn(2, "::").map(|half| self.operands(pc, half, target));
        let mut halves = halves.collect::<Result<Vec<_>, _>>().map_err(|(operand, problem)| {
            let before = &statement.text[..statement.text.rfind(operand).unwrap_or(0)];
            Error::at(statement.line, statement.column + before.chars().count() as u32, problem)
        })?;
        let op = isa::decode(&mut halves);
        Ok(Instruction::new(op, halves.iter().flat_map(Operands::uses).collect(), target))
    }
}

fn write_address(memory: &mut DeviceMemory, at: u64, bytes: usize, address: Option<i64>) {
    let taint = if address.is_some() { Taint::KNOWN } else { Taint::OUTSIDE };
    memory.write(at, &address.unwrap_or(0).to_le_bytes()[..bytes], taint);
}
