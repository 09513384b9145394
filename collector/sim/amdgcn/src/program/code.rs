//! Decoded instructions, and which can follow which.

use std::sync::Arc;

use smallvec::smallvec;
use trace_device::flow::{Code, EXIT, Pc, Successors};

use super::clauses::Clause;
use super::parse::Parser;
use super::wait_states::TooSoon;
use crate::arch::opcodes::Opcode;
use crate::arch::registers::{RegisterSet, SmallSet, Use, VECTORS};
use crate::arch::target::Target;
use crate::code::Listing;
use crate::isa::Op;
use crate::isa::control::Control;
use crate::state::workgroup::FileFacts;

pub struct Instruction {
    pub opcode: &'static Opcode,
    pub op: Op,
    /// Modelled cycles until the wave's next instruction.
    pub cycles: u32,
    /// The registers of `uses`.
    pub touches: RegisterSet,
    /// The same, where they fit.
    pub few_touches: Option<SmallSet>,
    pub uses: Box<[Use]>,
    pub too_soon: Vec<TooSoon>,
    /// The clause that it starts.
    pub clause: Option<Box<Clause>>,
}

impl Instruction {
    pub fn new(opcode: &'static Opcode, op: Op, uses: Box<[Use]>, target: &Target) -> Self {
        let mut touches = RegisterSet::default();
        touches.extend(uses.iter().flat_map(|used| used.slots.clone()));
        let few_touches = SmallSet::new(&touches);
        Self {
            cycles: op.cycles(target),
            opcode,
            op,
            touches,
            few_touches,
            uses,
            too_soon: Vec::new(),
            clause: None,
        }
    }

    /// The registers that it reads, implicit ones too.
    pub fn reads(&self, target: &Target) -> RegisterSet {
        let mut reads = self.op.implicit(target).reads;
        reads.extend(
            self.uses.iter().filter(|used| !used.is_write).flat_map(|used| used.slots.clone()),
        );
        reads
    }

    /// The registers that it writes, implicit ones too.
    pub fn writes(&self, target: &Target) -> RegisterSet {
        let mut writes = self.op.implicit(target).writes;
        writes.extend(
            self.uses.iter().filter(|used| used.is_write).flat_map(|used| used.slots.clone()),
        );
        writes
    }
}

/// The address of a symbol that an instruction takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reference {
    Function(Pc),
    Data(u64),
}

/// The code of a file, for one size of wave.
pub struct Program {
    pub target: Target,
    pub instructions: Vec<Instruction>,
    pub listing: Arc<Listing>,
    pub facts: FileFacts,
    /// Whether any instruction is checked or takes the address of LDS. Without that, calls and
    /// flat addresses cannot reach it.
    pub has_lds: bool,
    pub has_matrices: bool,
    pub has_flat_accesses: bool,
    /// In the order of their instructions.
    pub references: Vec<(Pc, Reference)>,
    /// The functions whose addresses lie in the file's data.
    pub functions_in_data: Vec<Pc>,
    /// The branches and writes of `exec` that an atomic or a poll of global memory decides, rising.
    pub choices: Vec<Pc>,
}

impl Program {
    /// How many vector registers a wave needs to run these instructions. A device holds thousands
    /// of waves, so a cohort cannot give each all of them.
    pub fn vector_registers(&self, instructions: &[Pc]) -> usize {
        /// The widest operand, for an instruction that names fewer registers than it takes.
        const MARGIN: usize = 32;
        let highest = |&pc: &Pc| {
            let instruction = &self.instructions[pc];
            let slots = instruction.reads(&self.target).union(instruction.writes(&self.target));
            let is_indexed = instruction.op.implicit(&self.target).is_indexed;
            if is_indexed {
                Some(VECTORS)
            } else {
                slots.iter().take_while(|&slot| slot < VECTORS).last()
            }
        };
        let calls = instructions.iter().any(|&pc| {
            matches!(self.instructions[pc].op, Op::Control(Control::Indirect { label: None, .. }))
        });
        let highest = if calls {
            VECTORS
        } else {
            instructions.iter().filter_map(highest).max().unwrap_or(0)
        };
        (highest + MARGIN).min(self.target.vector_registers())
    }

    /// Instruction `pc` with `index` added to those of its registers that `operands` has bits for.
    pub fn indexed(&self, pc: Pc, operands: u8, index: u8) -> Option<Instruction> {
        let parser = Parser { target: &self.target, pc_at: &|_| None };
        let place =
            |register: u16, role: u8| register + u16::from(index) * u16::from(operands >> role & 1);
        parser.moved(&self.listing.instructions[pc], Some(place)).ok()
    }

    pub fn takes_lds_address(&self, pc: Pc) -> bool {
        self.listing.instructions[pc].text.contains("shared_base")
    }

    fn references_of(&self, pc: Pc) -> impl Iterator<Item = Reference> {
        let first = self.references.partition_point(|&(from, _)| from < pc);
        self.references[first..].iter().take_while(move |it| it.0 == pc).map(|it| it.1)
    }

    /// The addresses in the file's data that instruction `pc` takes.
    pub fn data_named_by(&self, pc: Pc) -> impl Iterator<Item = u64> {
        self.references_of(pc)
            .filter_map(|it| if let Reference::Data(at) = it { Some(at) } else { None })
    }

    /// The instructions that a kernel can come to from `entry`, rising. A function counts if the
    /// kernel can come by its address.
    pub fn reachable(&self, entry: Pc) -> Vec<Pc> {
        let mut reached = rustc_hash::FxHashSet::default();
        let mut in_data = &self.functions_in_data[..];
        let mut calls = false;
        let mut reads_data = false;
        let mut open = vec![entry];
        while let Some(pc) = open.pop() {
            let Some(instruction) = self.instructions.get(pc).filter(|_| reached.insert(pc)) else {
                continue;
            };
            open.extend(self.successors(pc));
            calls |= instruction.op.calls();
            for reference in self.references_of(pc) {
                match reference {
                    Reference::Function(function) => open.push(function),
                    Reference::Data(_) => reads_data = true,
                }
            }
            if calls && reads_data {
                open.extend(std::mem::take(&mut in_data));
            }
        }
        let mut reached: Vec<_> = reached.into_iter().collect();
        reached.sort_unstable();
        reached
    }
}

impl Code for Program {
    fn instruction_count(&self) -> usize {
        self.instructions.len()
    }

    /// A branch's target comes first. A call is taken to return.
    fn successors(&self, pc: Pc) -> Successors {
        match self.instructions[pc].op {
            Op::Control(Control::Trap) => smallvec![],
            Op::Control(Control::End) => smallvec![EXIT],
            Op::Control(Control::Jump(target)) => smallvec![target],
            Op::Control(Control::Branch(branch)) => smallvec![branch.target, pc + 1],
            Op::Control(Control::Indirect { link: None, label, .. }) => {
                smallvec![label.unwrap_or(EXIT)]
            }
            _ => smallvec![pc + 1],
        }
    }
}
