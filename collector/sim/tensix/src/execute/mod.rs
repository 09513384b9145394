//! The meaning of instructions: a file for each family, of functions on the parts of a tile.
//!
//! Units and transfers take effect when they start. That they finish later is left to the trace,
//! where their accesses stay in flight until something waits for them.

pub mod boot;
mod config_unit;
mod core;
mod core_stores;
mod math;
pub mod polls;
pub mod registers;
mod scalar_unit;
mod sfpu;
mod sync_unit;
mod thread;
mod thread_config;
mod transfers;

use trace_device::Taint;
use trace_device::run::{InstructionLog, Turn};

pub use self::sync_unit::receive_stores;
use crate::arch::{CoreId, bit, bits};
use crate::tile::Tile;
use crate::tile::agents::{Attempt, Processor, Stop};
use crate::tile::config_accesses::Started;
use crate::tile::config_fields::Reader;
use crate::trace::{Issuer, Tracer, WorkQueue};
use crate::{opcode, riscv};

/// A Tensix instruction at a thread's wait gate.
#[derive(Clone, Copy, Debug)]
struct Instruction {
    who: Issuer,
    thread: usize,
    word: u32,
}

impl Instruction {
    fn opcode(self) -> u32 {
        self.word >> 24
    }

    fn bit(self, index: u32) -> bool {
        bit(self.word, index)
    }

    fn bits(self, high: u32, low: u32) -> u32 {
        bits(self.word, high, low)
    }

    /// A field that selects a register, a word or a unit.
    fn index(self, high: u32, low: u32) -> usize {
        self.bits(high, low) as usize
    }
}

/// Records the configuration that an instruction reads, which has just started on `unit`.
fn read_config(
    tile: &mut Tile,
    tracer: &mut Tracer,
    instruction: Instruction,
    reader: Reader,
    unit: WorkQueue,
) {
    let Instruction { who, thread, .. } = instruction;
    if who.in_kernel() {
        let started = Started { who, thread, reader, unit };
        tile.config_accesses.read(tracer, started, &tile.config, &tile.threads[thread].config);
    }
}

/// Gives a stop at an unknown operand its reason.
fn explained(tile: &Tile, stop: Stop) -> Stop {
    let Stop::UnknownOperand(operand) = stop else { return stop };
    let unwritten = tile.l1.provenance.as_ref().and_then(|it| it.first_unwritten);
    Stop::Abandoned(match unwritten {
        Some(address) => format!(
            "{operand} depends on computed data, or on L1 that nothing wrote, such as the word at \
             {address:#x}; state such words under \"l1\" in the launch file"
        ),
        None => format!(
            "{operand} depends on computed data, which a model with no arithmetic cannot know"
        ),
    })
}

/// Runs an agent to its next event on an object or its next NoC request, for at most `budget`
/// instructions.
pub fn take_turn(
    tile: &mut Tile,
    tracer: &mut Tracer,
    processor: Processor,
    budget: u64,
    turn: &mut Turn,
) {
    let sync_events = tracer.sync_events;
    let budget = budget.min(turn.last_step - turn.steps);
    let mut steps = 0;
    tile.agents.resume(processor);
    while steps < budget && tracer.sync_events == sync_events && tile.noc.outgoing.is_none() {
        let attempt = match (processor, &mut turn.log) {
            (Processor::Core(core), None) => core::step(tile, tracer, core),
            (Processor::Thread(thread), None) => thread::step(tile, tracer, thread),
            (Processor::Core(core), Some(log)) => step_core_and_log(tile, tracer, core, log),
            (Processor::Thread(thread), Some(log)) => {
                step_thread_and_log(tile, tracer, thread, log)
            }
        };
        if let Err(stop) = attempt {
            tile.agents.stop(processor, tile.issuer(processor), explained(tile, stop));
            break;
        }
        steps += 1;
    }
    if steps > 0 {
        tile.agents.note_change();
    }
    tile.agents.mark_changes_seen(processor);
    turn.steps += steps;
}

#[cold]
fn step_core_and_log(
    tile: &mut Tile,
    tracer: &mut Tracer,
    core: CoreId,
    log: &mut InstructionLog,
) -> Attempt {
    let pc = tile.cores[core.index()].cpu.pc;
    let word = tile.fetch(pc).unwrap_or(0);
    core::step(tile, tracer, core)?;
    let (class, destination) = riscv::classify(word);
    let result = destination.map(|register| {
        let value = tile.cores[core.index()].cpu.read(register);
        let taint = if value.known { Taint::KNOWN } else { Taint::UNMODELLED };
        InstructionLog::register(format_args!("x{register}"), 1, |_| (value.bits.into(), taint))
    });
    let agent = tile.agents.id(Processor::Core(core));
    let text = format!("{class} {word:#010x}");
    log.instruction(agent, format_args!("pc {pc:#x}"), 1, text, result.as_slice());
    Ok(())
}

#[cold]
fn step_thread_and_log(
    tile: &mut Tile,
    tracer: &mut Tracer,
    thread: usize,
    log: &mut InstructionLog,
) -> Attempt {
    let next = tile.threads[thread].frontend.next().copied();
    thread::step(tile, tracer, thread)?;
    if let Some(next) = next {
        let agent = tile.agents.id(Processor::Thread(thread));
        let position = format!("pushed at {:#x}", next.location.pc);
        let text = format!("{} {:#010x}", opcode::mnemonic(next.word), next.word);
        log.instruction(agent, position, 1, text, &[]);
    }
    Ok(())
}
