//! Finds the instructions that can run too soon after another, for [`crate::isa::spacing`].
//!
//! The code shows each candidate, with the jumps that lead to it. A wave that comes to one then
//! only has to compare those with the jumps that it took.

use smallvec::SmallVec;
use trace_device::flow::{Code, Pc};

use super::Program;
use crate::code::{number, split_word};
use crate::isa::Op;
use crate::isa::spacing::{self, Need, Traits};
use crate::state::wave::{JUMPS_KEPT, Jump};

/// The ways on from one instruction that are tried.
const MOST_VISITS: usize = 256;
/// The further wait states that a jump, a barrier and a swap of lanes are taken to last. Tuned
/// kernels rely on them.
const JUMP_STATES: u32 = 7;
const BARRIER_STATES: u32 = 4;
const SWAP_STATES: u32 = 1;

/// An earlier instruction that this one can follow too closely.
#[derive(Clone, Debug)]
pub struct TooSoon {
    pub producer: Pc,
    pub need: Need,
    /// The wait states between the two.
    pub found: u32,
    /// What lies between them takes long enough in practice, although the guide does not count
    /// that.
    is_covered_by_delays: bool,
    /// The jumps between them, in order.
    jumps: SmallVec<[Jump; 1]>,
}

impl TooSoon {
    pub fn is_tolerated(&self) -> bool {
        self.is_covered_by_delays || self.need.rule.is_tolerated()
    }

    /// Whether a wave whose last jumps are these, newest first, has come this way.
    pub fn has_happened(&self, consumer: Pc, jumps: &[Jump; JUMPS_KEPT]) -> bool {
        let straight_end = self.jumps.first().map_or(consumer, |jump| jump.from as Pc);
        let before = jumps[self.jumps.len()].to as Pc;
        let skipped_producer = (self.producer + 1..=straight_end).contains(&before);
        self.jumps.iter().rev().eq(&jumps[..self.jumps.len()]) && !skipped_producer
    }
}

/// A way on from a producer.
#[derive(Clone)]
struct Path {
    pc: Pc,
    states: u32,
    /// The wait states that really pass, and that at which the matrix core is free.
    elapsed: u32,
    core_is_free: u32,
    jumps: SmallVec<[Jump; 1]>,
}

pub(super) fn annotate(program: &mut Program) {
    let target = &program.target;
    let statements = &program.listing.instructions;
    if target.generation > 9 && !program.has_matrices {
        return;
    }
    let all = program.instructions.iter().zip(statements);
    let traits: Vec<_> = all
        .map(|(it, statement)| Traits::of(it.opcode, &it.op, &it.uses, statement.code(), target))
        .collect();
    let mut found = Vec::new();
    let mut open = Vec::new();
    for (producer, own) in traits.iter().enumerate() {
        let reach = own.reach(target);
        if reach == 0 {
            continue;
        }
        let core_is_free = own.passes.saturating_sub(1);
        open.clear();
        open.push(Path {
            pc: producer,
            states: 0,
            elapsed: 0,
            core_is_free,
            jumps: SmallVec::new(),
        });
        for _ in 0..MOST_VISITS {
            let Some(path) = open.pop() else { break };
            let successors = program.successors(path.pc).into_iter();
            for next in successors
                .filter(|&it| it < traits.len() && !program.instructions[path.pc].op.calls())
            {
                let mut path = step(program, &path, next, &traits[next]);
                if path.states >= reach || path.jumps.len() >= JUMPS_KEPT {
                    continue;
                }
                if let Some(need) =
                    spacing::need(own, &traits[next], target).filter(|it| it.states > path.states)
                {
                    let is_covered_by_delays = path.elapsed >= need.states;
                    let jumps = path.jumps.clone();
                    found.push((
                        next,
                        TooSoon { producer, need, found: path.states, is_covered_by_delays, jumps },
                    ));
                    // One missing wait is one fact.
                    if !is_covered_by_delays {
                        continue;
                    }
                }
                if traits[next].takes_over(own) {
                    continue;
                }
                let states = states_of(program, next, &traits[next]);
                path.core_is_free = path.core_is_free.max(path.elapsed + traits[next].passes);
                path.states += states;
                path.elapsed += states + if traits[next].swaps_lanes() { SWAP_STATES } else { 0 };
                open.push(path);
            }
        }
    }
    for (consumer, too_soon) in found {
        program.instructions[consumer].too_soon.push(too_soon);
    }
}

/// The path when it has come to `next`, which has not run yet.
fn step(program: &Program, path: &Path, next: Pc, traits: &Traits) -> Path {
    let statements = &program.listing.instructions;
    let mut path = path.clone();
    if next != path.pc + 1 {
        path.jumps.push(Jump { from: path.pc as u32, to: next as u32 });
        path.elapsed += if program.target.generation == 9 { JUMP_STATES } else { 0 };
    } else if program.target.generation == 9 {
        // The assembler pads with `s_nop 0`.
        let padding = (statements[next].address - statements[path.pc].end()).min(256) as u32 / 4;
        path.states += padding;
        path.elapsed += padding;
    }
    let is_barrier = matches!(program.instructions[path.pc].op, Op::Barrier(_));
    if program.target.generation == 9 && is_barrier {
        path.elapsed += BARRIER_STATES;
    }
    if traits.passes > 0 {
        path.elapsed = path.elapsed.max(path.core_is_free);
    }
    Path { pc: next, ..path }
}

/// The wait states that an instruction is worth. From gfx11 on only vector instructions count.
fn states_of(program: &Program, pc: Pc, traits: &Traits) -> u32 {
    match program.instructions[pc].opcode.mnemonic {
        _ if program.target.generation > 9 => traits.is_vector_alu().into(),
        "s_nop" => {
            let (_, count) = split_word(program.listing.instructions[pc].code());
            1 + number(count).map_or(15, |count| count as u32 & 15)
        }
        _ => 1,
    }
}
