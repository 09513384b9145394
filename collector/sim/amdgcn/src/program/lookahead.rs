//! Which lanes use what a load of global memory has read.
//!
//! Triton loads a small tensor in every wave and stores it from one, so most lanes drop the value,
//! and what is dropped cannot race. The masks are computed after the load. So a copy of the wave's
//! registers is run on from there, without touching memory, and the value is followed lane by lane.
//!
//! Invariant: whatever is not shown unused counts as used.

use std::ops::Range;

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use trace_device::flow::Pc;
use trace_device::{DeviceMemory, Taint};

use super::Program;
use crate::arch::addresses::MemoryWord;
use crate::arch::registers::{EXEC, RegisterSet, VECTORS, scalar_slot};
use crate::isa::control::Control;
use crate::isa::vector::{self, Alu};
use crate::isa::{Op, Stop};
use crate::state::register_file::RegisterFile;
use crate::state::value::StandIns;
use crate::state::wave::{Direction, Wave};
use crate::state::workgroup::Lookahead;

/// How far the value is followed.
const MOST_INSTRUCTIONS: usize = 1024;

/// For each register of the load, the lanes in which something depends on it.
type Lanes = SmallVec<[u64; 4]>;

struct Run<'r> {
    program: &'r Program,
    global: &'r DeviceMemory,
    registers: RegisterFile,
    /// By slot.
    holders: FxHashMap<usize, Lanes>,
    used: Lanes,
    /// The load gives each lane a value of its own. A scalar holder then has a bit for each.
    is_per_lane: bool,
}

impl Lookahead for Program {
    fn users(&self, wave: &Wave, global: &DeviceMemory, result: Range<usize>) -> Vec<u64> {
        let words = result.len();
        let own =
            |word: usize| (0..words).map(|it| if it == word { u64::MAX } else { 0 }).collect();
        let mut run = Run {
            program: self,
            global,
            registers: wave.registers.clone(),
            is_per_lane: result.start < VECTORS,
            holders: result.zip((0..words).map(own)).collect(),
            used: smallvec![0; words],
        };
        let loaded = wave.registers.exec().possible();
        let mut pc = Some(wave.pc);
        for _ in 0..MOST_INSTRUCTIONS {
            let is_settled =
                run.holders.is_empty() || run.used.iter().all(|&it| loaded & !it == 0 && it != 0);
            let Some(here) = pc.filter(|_| !is_settled) else { break };
            pc = run.step(here);
        }
        run.holders.values().for_each(|lanes| add(&mut run.used, lanes, u64::MAX));
        run.used.to_vec()
    }

    fn reads_again(
        &self,
        mut pc: Pc,
        registers: RegisterFile,
        global: &DeviceMemory,
        word: MemoryWord,
    ) -> bool {
        let mut run = Run {
            program: self,
            global,
            registers,
            holders: FxHashMap::default(),
            used: smallvec![],
            is_per_lane: false,
        };
        for _ in 0..MOST_INSTRUCTIONS {
            match self.instructions.get(pc).map(|it| &it.op) {
                Some(Op::Lds(op)) => return op.loads(word, &run.registers),
                Some(op)
                    if !op.is_checked()
                        && let Some(next) = run.step(pc) =>
                {
                    pc = next
                }
                _ => break,
            }
        }
        false
    }
}

fn add(all: &mut Lanes, more: &Lanes, mask: u64) {
    all.iter_mut().zip(more).for_each(|(all, more)| *all |= more & mask);
}

impl Run<'_> {
    /// Returns the next instruction, if that is known.
    fn step(&mut self, pc: Pc) -> Option<Pc> {
        let instruction = self.program.instructions.get(pc)?;
        let reads = instruction.reads(&self.program.target);
        let writes = instruction.writes(&self.program.target);
        let implicit = instruction.op.implicit(&self.program.target);
        if implicit.is_indexed || self.registers.indexed_operands != 0 {
            return None;
        }
        self.follow(&instruction.op, reads, writes, implicit.writes_in_part);
        match instruction.op {
            Op::Control(Control::End) => {
                self.holders.clear();
                None
            }
            Op::Control(Control::Jump(target)) => Some(target),
            Op::Control(Control::Branch(branch)) => {
                let condition = branch.condition(&self.registers);
                let is_taken = branch.direction(condition) == Direction::Taken;
                (condition.unknown == 0).then_some(if is_taken { branch.target } else { pc + 1 })
            }
            Op::Control(_) | Op::Unsupported => None,
            _ => self.compute(&instruction.op, writes).ok().map(|()| pc + 1),
        }
    }

    /// Runs arithmetic and scalar loads, and makes the results of all else unknown.
    fn compute(&mut self, op: &Op, writes: RegisterSet) -> Result<(), Stop> {
        let registers = &mut self.registers;
        match op {
            Op::Scalar(op) => _ = op.execute(registers)?,
            Op::Vector(op) => _ = op.execute(registers, StandIns::Dropped)?,
            Op::Pair(ops) => vector::execute_pair(ops, registers, StandIns::Dropped),
            Op::Wide(op) => op.execute(registers, StandIns::Dropped),
            Op::Compare(op) => op.execute(registers),
            Op::Lanes(op) => op.move_data(registers),
            Op::ScalarLoad(op) => op.load(registers, self.global),
            _ => writes.iter().for_each(|slot| registers.taint(slot, Taint::UNMODELLED, u64::MAX)),
        }
        Ok(())
    }

    /// Takes the value through an instruction that is about to run.
    fn follow(&mut self, op: &Op, reads: RegisterSet, writes: RegisterSet, writes_in_part: bool) {
        let exec = self.registers.exec();
        let is_lane_wise = |alu: &Alu| alu.lane_result().is_some();
        let has_scalar_result = writes.iter().any(|slot| slot >= VECTORS);
        let writes_exec = writes.contains(scalar_slot(EXEC));
        let may_make_mask = self.is_per_lane && !writes_exec;
        let mut results = FxHashMap::<usize, Lanes>::default();
        let words = self.used.len();
        let mut pass_on = |slots: &mut dyn Iterator<Item = usize>, lanes: &Lanes, mask| {
            slots.for_each(|slot| {
                add(results.entry(slot).or_insert(smallvec![0; words]), lanes, mask)
            });
        };
        for (&slot, lanes) in self.holders.iter().filter(|(slot, _)| reads.contains(**slot)) {
            let is_mask = self.is_per_lane && slot >= VECTORS;
            match op {
                _ if is_mask && self.mixes_lanes(op, slot) => add(&mut self.used, lanes, u64::MAX),
                Op::Vector(alu) if is_lane_wise(alu) && !has_scalar_result => {
                    pass_on(&mut writes.iter(), lanes, self.takers(alu, slot));
                }
                Op::Pair(alus) if alus.iter().all(is_lane_wise) => {
                    for alu in alus.iter().filter(|alu| alu.reads(slot)) {
                        pass_on(
                            &mut alu.lane_result().into_iter().map(usize::from),
                            lanes,
                            self.takers(alu, slot),
                        );
                    }
                }
                Op::Wide(_) | Op::Compare(_) if may_make_mask || !has_scalar_result => {
                    pass_on(&mut writes.iter(), lanes, exec.possible())
                }
                Op::Scalar(_) if !writes_exec => pass_on(&mut writes.iter(), lanes, u64::MAX),
                // A lane that the range check turns off stores nothing.
                Op::Memory(memory) if !memory.addressing.slots().any(|it| it == slot) => {
                    add(
                        &mut self.used,
                        lanes,
                        memory.addressing.places(&self.registers, exec.possible()).lanes,
                    );
                }
                Op::Memory(_) | Op::Lds(_) | Op::Compare(_) => {
                    add(&mut self.used, lanes, exec.possible())
                }
                _ => add(&mut self.used, lanes, u64::MAX),
            }
        }
        let keeps_the_rest = writes_in_part || matches!(op, Op::Lanes(_));
        self.holders.retain(|&slot, lanes| {
            let replaced = match slot < VECTORS {
                _ if !writes.contains(slot) || keeps_the_rest => 0,
                true => exec.certain() | !self.registers.all_lanes(),
                false => u64::MAX,
            };
            lanes.iter_mut().for_each(|it| *it &= !replaced);
            lanes.iter().any(|&it| it != 0)
        });
        for (slot, lanes) in results {
            add(self.holders.entry(slot).or_insert(smallvec![0; words]), &lanes, u64::MAX);
        }
    }

    /// Whether one lane's bit of the mask in `slot` can matter to another lane.
    fn mixes_lanes(&self, op: &Op, slot: usize) -> bool {
        match op {
            Op::Vector(alu) => alu.reads_as_number(slot),
            Op::Pair(alus) => alus.iter().any(|alu| alu.reads_as_number(slot)),
            Op::Wide(op) => op.reads_as_number(slot),
            Op::Scalar(op) => !op.is_bitwise(self.program.target.lanes),
            _ => true,
        }
    }

    /// The lanes whose result depends on `slot`: the active ones, less those that a select denies.
    fn takers(&self, alu: &Alu, slot: usize) -> u64 {
        let chosen = alu.selects(slot).map_or(u64::MAX, |(mask, is_negated)| {
            let mask = self.registers.number(mask);
            if is_negated { !mask.certain() } else { mask.possible() }
        });
        chosen & self.registers.exec().possible()
    }
}
