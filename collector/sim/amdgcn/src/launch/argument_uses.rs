//! Tells floats and pointers from integers by what a kernel does with its arguments, since its
//! metadata may give only their sizes.
//!
//! It reads the code from top to bottom, and follows each word of the arguments through moves. A
//! wrong answer changes only the value that is assumed.

use rustc_hash::{FxHashMap, FxHashSet};
use trace_device::flow::Pc;

use super::descriptor::Descriptor;
use crate::arch::opcodes::{Class, Family, Trait};
use crate::arch::registers::{Input, Use, scalar_slot};
use crate::isa::Op;
use crate::program::{Instruction, Program};

#[derive(Default)]
pub struct ArgumentUses {
    /// The slot of the first register that points to the arguments, while it does.
    segment: Option<usize>,
    /// By slot, where the word that a register holds lies among the arguments.
    offsets: FxHashMap<usize, u32>,
    /// Likewise for the sums that a word has gone into.
    sums: FxHashMap<usize, u32>,
    floats: FxHashMap<u32, u32>,
    integers: FxHashSet<u32>,
    pointers: FxHashSet<u32>,
    /// The words that come into a register.
    loaded: FxHashSet<u32>,
}

impl ArgumentUses {
    pub fn find(program: &Program, descriptor: &Descriptor, code: &[Pc]) -> Self {
        let mut uses =
            Self { segment: descriptor.argument_pointer().map(scalar_slot), ..Self::default() };
        let preloaded =
            (descriptor.first_preloaded_register()..).zip(descriptor.preloaded_words.clone());
        uses.offsets
            .extend(preloaded.map(|(register, word)| (scalar_slot(register), 4 * word as u32)));
        uses.loaded.extend(uses.offsets.values());
        code.iter().for_each(|&pc| uses.instruction(&program.instructions[pc]));
        uses
    }

    /// Whether only floating-point instructions of this size read the argument at `offset`.
    pub fn is_float(&self, offset: u32, bytes: u32) -> bool {
        self.floats.get(&offset) == Some(&bytes) && !self.integers.contains(&offset)
    }

    /// Whether the words at `offset` and after it become the base of an access.
    pub fn is_pointer(&self, offset: u32) -> bool {
        self.pointers.contains(&offset)
    }

    pub fn is_loaded(&self, offset: u32) -> bool {
        self.loaded.contains(&offset)
    }

    fn origin(&self, slot: usize) -> Option<u32> {
        self.offsets.get(&slot).or(self.sums.get(&slot)).copied()
    }

    fn instruction(&mut self, instruction: &Instruction) {
        let opcode = instruction.opcode;
        let base = match &instruction.op {
            Op::Memory(op) => op.addressing.base_operand().or(Some(op.addressing.vector)),
            Op::ScalarLoad(op) => op.constant_place().map(|it| Input::Scalars(it.0)),
            _ => None,
        };
        if let Some(base) = base.map(Input::slots).filter(|slots| slots.len() > 1)
            && let Some(low) = self.origin(base.start)
            && self.origin(base.start + 1) == low.checked_add(4)
        {
            self.pointers.insert(low);
        }
        let sources = || instruction.uses.iter().filter(|used| !used.is_write);
        let words: Vec<_> = match &instruction.op {
            Op::ScalarLoad(op)
                if let Some((base, offset)) = op.constant_place()
                    && self.segment == Some(scalar_slot(base.first)) =>
            {
                (0..16).map(|word| Some((offset as u32).wrapping_add(4 * word))).collect()
            }
            _ if opcode.is(Trait::Move) => sources()
                .take(1)
                .flat_map(|it| it.slots.clone())
                .map(|it| self.offsets.get(&it).copied())
                .collect(),
            // What is stored or selected may be of any type.
            _ if opcode.is(Trait::Select)
                || matches!(opcode.family, Family::Memory | Family::Lds) =>
            {
                Vec::new()
            }
            _ => {
                sources().for_each(|used| self.read(instruction, used));
                Vec::new()
            }
        };
        // A pointer goes into sums and masks on its way to an access.
        let keeps_pointer = ["add_", "addc_", "and_", "or_", "mov_"]
            .iter()
            .any(|it| opcode.operation.starts_with(it));
        let sum = sources()
            .filter_map(|used| self.origin(used.slots.start))
            .min()
            .filter(|_| keeps_pointer);
        for used in instruction.uses.iter().filter(|used| used.is_write) {
            for (index, slot) in used.slots.clone().enumerate() {
                self.loaded.extend(words.get(index).copied().flatten());
                self.segment.take_if(|segment| *segment == slot);
                match words.get(index) {
                    Some(&Some(offset)) => self.offsets.insert(slot, offset),
                    _ => self.offsets.remove(&slot),
                };
                match sum.filter(|_| used.operand == 0) {
                    Some(offset) => self.sums.insert(slot, offset.wrapping_add(4 * index as u32)),
                    None => self.sums.remove(&slot),
                };
            }
        }
    }

    fn read(&mut self, instruction: &Instruction, used: &Use) {
        let source = instruction.opcode.source;
        let words = used.slots.clone().map(|slot| self.offsets.get(&slot).copied());
        match (source.class, source.bits) {
            (Class::Float, 32 | 64) => self
                .floats
                .extend(words.take(1).flatten().map(|it| (it, u32::from(source.bits / 8)))),
            _ => self.integers.extend(words.flatten()),
        }
    }
}
