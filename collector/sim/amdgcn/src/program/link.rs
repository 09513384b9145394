//! Decodes a listing, and joins its instructions to each other and to the file's data.

use std::sync::Arc;

use trace_sim::Error;

use super::code::{Instruction, Program, Reference};
use super::parse::Parser;
use super::{addresses, high_registers};
use crate::arch::caches::Caches;
use crate::arch::registers::Input;
use crate::arch::target::Target;
use crate::code::{FileData, Listing, Statement};
use crate::isa::Op;
use crate::isa::control::Control;
use crate::state::workgroup::FileFacts;

pub fn link(listing: Listing, data: &FileData, target: &Target) -> Result<Program, Error> {
    let listing = Arc::new(listing);
    let statements = &listing.instructions;
    let function_at = |address| listing.pc_at(address).filter(|&pc| pc < statements.len());
    let parser = Parser { target, pc_at: &|address| listing.pc_at(address) };
    let instructions = statements.iter().map(|statement| parser.instruction(statement, 0));
    let mut program = Program {
        target: target.clone(),
        instructions: instructions.collect::<Result<_, _>>()?,
        functions_in_data: data.functions.iter().copied().filter_map(function_at).collect(),
        listing: listing.clone(),
        facts: FileFacts::default(),
        has_lds: false,
        has_matrices: false,
        has_flat_accesses: false,
        references: Vec::new(),
        choices: Vec::new(),
    };
    replace_heap(&mut program, data, &parser)?;
    for (pc, statement) in statements.iter().enumerate() {
        let mut address = statement.refers_to;
        match program.instructions[pc].op {
            Op::Control(Control::Indirect { address: Input::Constant(callee), .. }) => {
                address = Some(callee)
            }
            Op::Control(Control::GetAddress(pair)) => {
                let computed = addresses::follow(statements, pc, pair, target);
                address = address.or(computed.address.filter(|&it| function_at(it).is_some()));
                if let Some((jump, to)) = computed.jump
                    && let Op::Control(Control::Indirect { label, .. }) =
                        &mut program.instructions[jump].op
                {
                    *label = function_at(to);
                }
            }
            _ => {}
        }
        let reference =
            |address| function_at(address).map_or(Reference::Data(address), Reference::Function);
        program.references.extend(address.map(|address| (pc, reference(address))));
    }
    high_registers::apply(&mut program, &parser)?;
    summarise(&mut program, data);
    program.facts.rounded_stores = super::rounding::rounded_stores(&program);
    super::wait_states::annotate(&mut program);
    super::usage::annotate(&mut program);
    super::steering::annotate(&mut program);
    super::lds_retries::annotate(&mut program);
    super::lds_probes::annotate(&mut program);
    super::clauses::annotate(&mut program);
    Ok(program)
}

/// Replaces ROCm's allocator, whose slabs all waves contend for, with the device's own.
fn replace_heap(program: &mut Program, data: &FileData, parser: &Parser) -> Result<(), Error> {
    let listing = program.listing.clone();
    for (start, op) in data.allocator.into_iter().zip([Op::Allocate, Op::NoEffect]) {
        // A function starts by waiting for what its caller has in flight.
        let is_body = |&pc: &usize| !matches!(program.instructions[pc].op, Op::Wait(_));
        let last = program.instructions.len().saturating_sub(1);
        let entry = start.and_then(|start| listing.pc_at(start));
        let Some(pc) = entry.and_then(|pc| (pc..last).find(is_body)) else {
            continue;
        };
        let parsed = |text: &str| {
            let line = listing.instructions[pc].line;
            parser.instruction(&Statement { text: text.into(), line, ..Statement::default() }, 0)
        };
        program.instructions[pc] = Instruction { op, ..parsed("s_nop 0")? };
        program.instructions[pc + 1] = parsed("s_setpc_b64 s[30:31]")?;
    }
    Ok(())
}

/// Notes what holds of the code as a whole.
fn summarise(program: &mut Program, data: &FileData) {
    let mut lds_instructions = 0;
    for instruction in &mut program.instructions {
        if let Op::Lds(lds) = &mut instruction.op {
            lds.number = lds_instructions;
            lds_instructions += 1;
        }
    }
    let ops = || program.instructions.iter().map(|instruction| &instruction.op);
    let invalidates = |it: &Instruction| it.opcode.operation.starts_with("dcache_inv");
    program.facts = FileFacts {
        lds_instructions,
        has_returning_atomics: ops().filter_map(Op::transfer).any(|it| it.is_returning_atomic()),
        writable_data: data.writable.clone(),
        acquires: ops().any(|op| matches!(op, Op::CacheControl(op) if op.acquires())),
        invalidates_scalar_cache: program.instructions.iter().any(invalidates),
        has_unmarked_stores: Caches { family: program.target.features.caches, is_split: false }
            .stores_are_unmarked(),
        ..FileFacts::default()
    };
    let takes_lds_address = (0..program.instructions.len()).any(|pc| program.takes_lds_address(pc));
    program.has_lds = takes_lds_address || ops().any(Op::is_checked);
    program.has_matrices = ops().any(|op| matches!(op, Op::Matrix(_)));
    program.has_flat_accesses = ops().any(Op::is_flat);
}
