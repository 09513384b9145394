//! The vector registers past the first 256, which gfx1250 reaches through bits in a mode.
//!
//! Code sets the mode so that each instruction has one meaning, so it is found by forward data
//! flow. An instruction that can run under two modes stops the wave, if they matter to it.

use trace_device::flow::Code;
use trace_sim::Error;

use super::parse::Parser;
use super::{Instruction, Program};
use crate::arch::registers::VECTORS;
use crate::isa::Op;
use crate::isa::mode::HighBits;

/// Decodes again each instruction that runs with some high bits set.
pub(super) fn apply(program: &mut Program, parser: &Parser) -> Result<(), Error> {
    let change = |op: &Op| if let Op::Mode(mode) = op { mode.high_bits() } else { None };
    if !program.instructions.iter().any(|it| change(&it.op).is_some()) {
        return Ok(());
    }
    let count = program.instructions.len();
    let mut modes: Vec<Option<HighBits>> = vec![None; count];
    // The calling convention has the bits clear where a function starts.
    for start in 0..count {
        let mut open = Vec::from_iter(modes[start].is_none().then_some((start, HighBits::CLEAR)));
        while let Some((pc, mode)) = open.pop() {
            let Some(known) = modes.get_mut(pc) else { continue };
            let joined = known.map_or(mode, |known| known.join(mode));
            if known.replace(joined) == Some(joined) {
                continue;
            }
            let after =
                change(&program.instructions[pc].op).map_or(joined, |it| it.applied_to(joined));
            // Code that nothing leads to says nothing of what it runs into.
            let is_new = |&next: &usize| next >= start;
            open.extend(
                program.successors(pc).into_iter().filter(is_new).map(|next| (next, after)),
            );
        }
    }
    for (pc, mode) in modes.into_iter().enumerate() {
        let instruction = &mut program.instructions[pc];
        let has_vectors = instruction.uses.iter().any(|used| used.slots.start < VECTORS);
        let Some(mode) = mode.filter(|&mode| has_vectors && mode != HighBits::CLEAR) else {
            continue;
        };
        let statement = &program.listing.instructions[pc];
        *instruction = parser.instruction(statement, mode.bits)?;
        if mode.unknown != 0 {
            let other = parser.instruction(statement, mode.bits ^ mode.unknown)?;
            if other.uses.iter().zip(&instruction.uses).any(|(a, b)| a.slots != b.slots) {
                let (opcode, target) = (instruction.opcode, &program.target);
                *instruction = Instruction::new(opcode, Op::Unsupported, Box::default(), target);
            }
        }
    }
    Ok(())
}
