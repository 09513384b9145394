//! Finds the *clauses* of a program: consecutive instructions of one kind, of which none has to
//! wait for another. [The machine](crate::machine) can test and run a clause as a whole.

use super::code::{Instruction, Program};
use crate::arch::registers::{RegisterRange, RegisterSet};
use crate::isa::Op;
use crate::isa::transfer::Transfer;

/// A clause runs only if the turn has room for all of it.
const MOST_INSTRUCTIONS: usize = 64;

pub struct Clause {
    pub instructions: usize,
    /// The registers that any of them uses.
    pub touches: RegisterSet,
    pub work: Work,
}

pub enum Work {
    Products {
        /// Their distinct results.
        sums: Vec<RegisterRange>,
        /// Modelled cycles until the instruction after the last.
        cycles: u64,
    },
    Lds(LdsClause),
}

pub struct LdsClause {
    /// The [number](crate::isa::lds::LdsOp::number) of the first. The others follow it.
    pub first_number: usize,
    /// Modelled cycles from one to the next.
    pub pitch: u64,
    /// The address register of each.
    pub addresses: Vec<u16>,
    /// The result of each, if they are loads.
    pub results: Vec<RegisterRange>,
    /// All those results, or all the data of stores, in few ranges.
    pub data: Vec<RegisterRange>,
}

/// Gives each clause to its first instruction. A wave that jumps past that takes single steps.
pub fn annotate(program: &mut Program) {
    let mut rest = &mut program.instructions[..];
    while !rest.is_empty() {
        let near = rest.iter().take(MOST_INSTRUCTIONS).take_while(|it| it.too_soon.is_empty());
        let found = match rest[0].op {
            Op::Matrix(_) => products(near),
            Op::Lds(_) => lds(near),
            _ => None,
        };
        let count = found.as_ref().map_or(1, |&(count, _)| count);
        rest[0].clause = found.filter(|_| count > 1).map(|(instructions, work)| {
            let touches = rest[..count].iter().map(|it| it.touches);
            let touches = touches.fold(RegisterSet::default(), RegisterSet::union);
            Box::new(Clause { instructions, touches, work })
        });
        rest = &mut rest[count..];
    }
}

/// Products, with the instructions between them that have no effect.
fn products<'a>(near: impl Iterator<Item = &'a Instruction>) -> Option<(usize, Work)> {
    let (mut count, mut cycles, mut sums) = (0, 0, Vec::new());
    for instruction in near {
        match &instruction.op {
            Op::NoEffect => {}
            Op::Matrix(product) if let Some(result) = product.result() => {
                sums.extend(Some(result).filter(|it| !sums.contains(it)));
            }
            _ => break,
        }
        count += 1;
        cycles += u64::from(instruction.cycles);
    }
    (count > 0).then_some((count, Work::Products { sums, cycles }))
}

/// Loads whose results are used whole, or else stores.
fn lds<'a>(near: impl Iterator<Item = &'a Instruction>) -> Option<(usize, Work)> {
    let (mut addresses, mut results) = (Vec::new(), Vec::new());
    let (mut loaded, mut stored) = (RegisterSet::default(), RegisterSet::default());
    let mut first = None;
    for instruction in near {
        let Op::Lds(op) = &instruction.op else { break };
        let is_free = op.usage.is_none() && !instruction.touches.meets(&loaded);
        let Some(address) = op.address.filter(|_| is_free) else { break };
        match op.transfer {
            Transfer::Load { result, width }
                if width.half.is_none() && results.len() == addresses.len() =>
            {
                results.push(result);
                loaded.extend(result.vector_slots());
            }
            Transfer::Store { data, .. } if results.is_empty() => {
                stored.extend(data.into_iter().flat_map(RegisterRange::vector_slots));
            }
            _ => break,
        }
        addresses.push(address);
        first.get_or_insert((op.number, instruction.cycles.into()));
    }
    let (first_number, pitch) = first?;
    let data = ranges(loaded.union(stored));
    Some((addresses.len(), Work::Lds(LdsClause { first_number, pitch, addresses, results, data })))
}

/// A set of vector registers, as its longest ranges.
fn ranges(set: RegisterSet) -> Vec<RegisterRange> {
    let slots = Vec::from_iter(set.iter());
    let rows = slots.chunk_by(|&a, &b| b == a + 1);
    rows.map(|row| RegisterRange::new(row[0] as u16, row.len() as u16)).collect()
}
