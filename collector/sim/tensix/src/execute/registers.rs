//! Stores to device registers, by a core, a thread or the host.

use super::boot;
use crate::memory::Word;
use crate::tile::Tile;
use crate::tile::address::{IRAM_BYTES, MOVER_SIZE, MOVER_SOURCE, MOVER_START, Region, SOFT_RESET};
use crate::tile::agents::{Attempt, known};
use crate::trace::{Issuer, Tracer};

pub fn write(
    tile: &mut Tile,
    tracer: &mut Tracer,
    who: Issuer,
    address: u32,
    value: Word,
) -> Attempt {
    tile.agents.note_change();
    match Region::of(address, tile.arch) {
        Region::BufferCounter(number, counter) => {
            let value = known(value, "a page count")?;
            let thread = tile.agents.thread_of(who.agent).map(|it| &mut tile.threads[it]);
            tile.buffers.write(tracer, who, number, counter, value, thread.zip(Some(&mut tile.l1)));
        }
        Region::Config(index) => _ = tile.config.write_mapped(index, value),
        Region::Noc { noc, offset } => tile.noc.write(noc, offset, value),
        Region::Register if address == SOFT_RESET => {
            boot::soft_reset(tile, tracer, who, known(value, "a reset")?);
        }
        // The firmware uses the mover only to load NCRISC's kernel.
        Region::Register if address == MOVER_START => {
            let source = tile.registers.read(MOVER_SOURCE).bits << 4;
            let bytes = tile.registers.read(MOVER_SIZE).bits << 4;
            tile.iram.paste(0, &tile.l1.ram.slice(source, bytes.min(IRAM_BYTES)));
        }
        Region::Register => tile.registers.write(address, value),
        _ => {}
    }
    Ok(())
}
