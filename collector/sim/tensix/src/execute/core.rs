//! A RISC-V core on its tile: fetches, and routes loads and stores.

use super::{core_stores, polls, registers, sync_unit, thread};
use crate::arch::CoreId;
use crate::memory::{Ram, Word};
use crate::riscv::{Effect, Load};
use crate::tile::Tile;
use crate::tile::address::Region;
use crate::tile::agents::{Attempt, Processor, Stop, known};
use crate::tile::core::Proof;
use crate::tile::sync_unit::SemaphoreOp;
use crate::trace::Tracer;

#[inline]
pub fn step(tile: &mut Tile, tracer: &mut Tracer, core: CoreId) -> Attempt {
    let pc = tile.cores[core.index()].cpu.pc;
    let Some(word) = tile.fetch(pc) else {
        return Err(Stop::Abandoned(format!("the core jumps to {pc:#x}, where there is no code")));
    };
    match tile.cores[core.index()].cpu.execute(word) {
        Effect::Nothing => {}
        effect => apply(tile, tracer, core, effect, pc, word)?,
    }
    tracer.spend(tile.agents.id(Processor::Core(core)), 1);
    Ok(())
}

/// Finishes the instruction `word` at `pc`.
fn apply(
    tile: &mut Tile,
    tracer: &mut Tracer,
    core: CoreId,
    effect: Effect,
    pc: u32,
    word: u32,
) -> Attempt {
    let index = core.index();
    if let Some((cycle, who, _)) = tile.cores[index].pending_proof
        && tracer.cycle(who.agent) >= cycle
    {
        core_stores::settle(tile, tracer, core);
    }
    match effect {
        Effect::Nothing => {}
        Effect::Call => tile.cores[index].enter_function(pc, &mut tracer.sites),
        Effect::Return => tile.cores[index].leave_function(&tracer.sites),
        Effect::Load(access) => {
            let value = load(tile, tracer, core, access)?;
            tile.cores[index].cpu.finish_load(access, value);
        }
        Effect::Atomic { load, operand, operation } => {
            let old =
                atomic(tile, tracer, core, load.address, |old| old.combine(operand, operation))?;
            tile.cores[index].cpu.finish_load(load, old);
        }
        Effect::Store { address, bytes, value } => {
            store(tile, tracer, core, address, bytes, value)?;
            tile.cores[index].cpu.advance();
        }
        Effect::Push(0) => {
            return Err(Stop::Abandoned(format!("the core runs into empty memory at {pc:#x}")));
        }
        Effect::Push(instruction) => {
            thread::push(tile, tracer, core, 0, instruction)?;
            tile.cores[index].cpu.advance();
        }
        // With no firmware to return to, `ebreak` is how a program ends.
        Effect::Break if tile.cores[index].ends_at_break => return Err(Stop::Halted),
        Effect::Break => {
            let reason = "the core stops at `ebreak`, as a failed assertion does";
            return Err(Stop::Abandoned(reason.into()));
        }
        // Or it says that it has finished, and waits for the host to reset it.
        Effect::Spin if !tile.has_launched && tile.cores[index].has_signed_off => {
            return Err(Stop::Halted);
        }
        Effect::Spin => return Err(Stop::JumpsToItself),
        Effect::UnknownOperand(operand) => return Err(Stop::UnknownOperand(operand)),
        Effect::NotModelled => {
            return Err(Stop::not_modelled(format!(
                "the RISC-V instruction {word:#010x} at {pc:#x}"
            )));
        }
    }
    Ok(())
}

fn load(tile: &mut Tile, tracer: &mut Tracer, core: CoreId, load: Load) -> Attempt<Word> {
    let cycle = tracer.cycle(tile.agents.id(Processor::Core(core)));
    match Region::of(load.address, tile.arch) {
        Region::LocalRam(offset) => Ok(tile.cores[core.index()].local_ram.load(offset, load.bytes)),
        Region::L1 => polls::load_l1(tile, tracer, core, load),
        Region::ClockLow => Ok(Word::new(cycle as u32)),
        Region::ClockHigh => Ok(Word::new((cycle >> 32) as u32)),
        Region::TensixSync => {
            core_stores::tensix_sync(tile, tracer, core, load).map(|()| Word::new(0))
        }
        // A push is expanded at once, so there is nothing to wait for.
        Region::MopSync => {
            core_stores::prove_by(tile, tracer, core, load, Proof::MopsDone);
            Ok(Word::new(0))
        }
        Region::Mailbox(from) => tile.mailboxes.receive(tracer, tile.core_issuer(core), from, core),
        Region::NotModelled(part) => Err(direct_access(part)),
        _ => polls::load_register(tile, tracer, core, load),
    }
}

fn store(
    tile: &mut Tile,
    tracer: &mut Tracer,
    core: CoreId,
    address: u32,
    bytes: u32,
    value: Word,
) -> Attempt {
    let at_instruction = tile.core_issuer(core);
    let who = at_instruction.labelled("store");
    match (Region::of(address, tile.arch), core.thread()) {
        (Region::LocalRam(offset), _) => {
            tile.cores[core.index()].local_ram.store(offset, bytes, value);
        }
        (Region::L1, _) => {
            // Firmware tells of a kernel's end by its flags.
            if !who.in_kernel() {
                tile.noc.end_kernel(tracer, core);
            }
            tile.cores[core.index()].has_signed_off = true;
            let change = |ram: &mut Ram| ram.store(address, bytes, value);
            tile.l1.store(tracer, who, address, bytes, change, None);
        }
        (Region::InstructionFifo(named_thread), _) => {
            thread::push(tile, tracer, core, named_thread, known(value, "a Tensix instruction")?)?;
        }
        (Region::MopConfig(index), Some(thread)) => {
            let word = known(value, "a Tensix instruction")?;
            core_stores::store_mop(tile, tracer, thread, index, word);
        }
        (Region::Semaphore(index), Some(_)) => {
            let (label, op) = match known(value, "a semaphore operation")? & 1 {
                0 => ("semaphore_post", SemaphoreOp::Post),
                _ => ("semaphore_get", SemaphoreOp::Get),
            };
            tracer.cover(tile.cores[core.index()].location());
            sync_unit::change_semaphore(tile, tracer, who.labelled(label), index, op);
        }
        (Region::Mailbox(to), _) => tile.mailboxes.send(tracer, who, core, to, value)?,
        (Region::Gpr(index), _) => core_stores::store_gpr(tile, tracer, core, index, value),
        (Region::Config(index), _) => core_stores::store_config(tile, tracer, core, index, value),
        (Region::Noc { noc, offset }, _) if tile.noc.is_send_register(offset) => {
            if value.bits & 1 != 0 {
                tile.noc.send(tracer, at_instruction, core, noc, offset)?;
            }
        }
        (Region::NotModelled(part), _) => return Err(direct_access(part)),
        _ => registers::write(tile, tracer, who, address, value)?,
    }
    Ok(())
}

/// Returns the old value.
fn atomic(
    tile: &mut Tile,
    tracer: &mut Tracer,
    core: CoreId,
    address: u32,
    change: impl FnOnce(Word) -> Word,
) -> Attempt<Word> {
    if address >= tile.l1.ram.len() {
        return Err(Stop::not_modelled(format!(
            "an atomic operation on {address:#x}, outside L1,"
        )));
    }
    tile.l1.add_flag_word(address);
    Ok(tile.l1.update(tracer, tile.core_issuer(core).labelled("atomic"), address, change))
}

fn direct_access(part: &str) -> Stop {
    Stop::not_modelled(format!("a core's direct access to {part}"))
}
