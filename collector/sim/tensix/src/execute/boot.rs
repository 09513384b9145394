//! How cores come to run: power, reset, programs with no firmware, and launches.

use std::ops::Range;

use trace_device::mix;

use crate::arch::{CoreId, bit};
use crate::coverage::Listing;
use crate::input::elf::Elf;
use crate::input::images::Origin;
use crate::input::layout::LaunchMessage;
use crate::memory::Word;
use crate::tile::Tile;
use crate::tile::address::{LOCAL_RAM, SOFT_RESET, run_address};
use crate::tile::agents::{Processor, Stop};
use crate::trace::{Code, Issuer, SyncObject, Tracer};

/// Each core's bit in the soft reset register.
const RESET_BITS: [u32; 5] = [11, 18, 12, 13, 14];

/// Puts every core in reset, with no kernel.
pub fn power_on(tile: &mut Tile, tracer: &mut Tracer) {
    for core in CoreId::ALL {
        let code = Code { core, kernel: 0..0, origin: None, digest: 0 };
        tile.cores[core.index()].set_code(code, &mut tracer.sites);
        hold_in_reset(tile, core);
    }
    // A core that is stuck behind its thread then has someone to wait for, even before the first
    // sync.
    for thread in 0..tile.threads.len() {
        let idle = tracer.object(tile.name, SyncObject::ThreadIdle(thread));
        tracer.release(tile.issuer(Processor::Thread(thread)), idle, None);
    }
}

/// Loads a program that needs no firmware, and starts it.
pub fn start_bare_metal(tile: &mut Tile, tracer: &mut Tracer, id: CoreId, elf: &Elf) {
    // The harness of Tenstorrent's LLK tests copies a core's data from here, where its loader
    // has put it.
    let data_copy = elf.symbol("__loader_init_start");
    let core = &mut tile.cores[id.index()];
    for segment in &elf.segments {
        let contents = elf.contents(segment);
        if let Some(offset) = segment.address.checked_sub(LOCAL_RAM) {
            core.local_ram.write(offset, contents);
        }
        let copy = data_copy.filter(|_| segment.address == LOCAL_RAM);
        for address in [segment.address, segment.load_address].into_iter().chain(copy) {
            tile.l1.ram.write(address, contents);
            tile.l1.note_write(address, segment.memory_bytes);
        }
    }
    // That harness reserves room for its arguments as if they were zeroed, and asserts by `ebreak`.
    let arguments = elf.symbol("__runtime_args_start").zip(elf.symbol("__runtime_args_end"));
    if let Some(((start, end), provenance)) = arguments.zip(tile.l1.provenance.as_mut()) {
        provenance.note_unwritten(start, end.saturating_sub(start));
    }
    core.ends_at_break = arguments.is_none();
    let code = Code { core: id, kernel: Code::BARE_METAL, origin: None, digest: 0 };
    core.set_code(code.clone(), &mut tracer.sites);
    start(tile, id, elf.entry);
    if let Some(coverage) = &mut tracer.coverage {
        let core = &tile.cores[id.index()];
        let listing = Listing {
            start: 0,
            code: tile.l1.ram.bytes(),
            local_ram: &core.local_ram,
            data: elf.segments.iter().map(|segment| elf.contents(segment)).collect(),
        };
        coverage.scan(code, &listing, core.cpu.clone());
    }
}

/// Takes note of a launch message. The firmware does the launching. `find_origin` is given each
/// kernel's core, run address and code.
pub fn begin_launch(
    tile: &mut Tile,
    tracer: &mut Tracer,
    message: LaunchMessage,
    find_origin: impl Fn(CoreId, u32, &[u8]) -> Option<Origin>,
) {
    let mut compute_kernels = 0;
    for (core, Range { start, end }) in message.kernels {
        let address = run_address(tile.arch, core, start);
        let bytes = &tile.l1.ram.bytes()[start as usize..end as usize];
        let code = Code {
            core,
            kernel: address..address + (end - start),
            origin: find_origin(core, address, bytes),
            digest: bytes.iter().fold(0, |digest, &byte| mix(digest, byte.into())),
        };
        if core.thread().is_some() {
            compute_kernels = mix(compute_kernels, code.digest);
        }
        let core = &mut tile.cores[core.index()];
        core.set_code(code.clone(), &mut tracer.sites);
        if let Some(coverage) = &mut tracer.coverage {
            let local_ram = &core.local_ram;
            let listing = Listing { start: address, code: bytes, local_ram, data: Vec::new() };
            coverage.scan(code, &listing, core.cpu.entering(address));
        }
    }
    tile.threads.iter_mut().for_each(|thread| thread.transfers.clear());
    tile.l1.flag_words.extend(message.semaphores);
    tile.buffers.configure(&message.buffers);
    tile.arguments.begin_launch(message.arguments, compute_kernels);
    tile.has_launched = true;
}

/// A store of `held` to the soft reset register.
pub(super) fn soft_reset(tile: &mut Tile, tracer: &mut Tracer, who: Issuer, held: u32) {
    let held_before = tile.registers.read(SOFT_RESET).bits;
    tile.registers.write(SOFT_RESET, Word::new(held));
    for (core, index) in CoreId::ALL.into_iter().zip(RESET_BITS) {
        // A reset must not hide that a core's work went unchecked.
        if tile.agents.is_abandoned(Processor::Core(core)) {
            continue;
        }
        if bit(held, index) {
            hold_in_reset(tile, core);
        } else if bit(held_before, index) {
            let pc_register = core.index().checked_sub(1).map(|index| tile.arch.reset_pcs[index]);
            start(tile, core, pc_register.map_or(0, |address| tile.read_register(address).bits));
            let reset = tracer.object(tile.name, SyncObject::Reset(core));
            tracer.release(who, reset, None);
            tracer.acquire(tile.core_issuer(core).labelled("start"), reset);
        }
    }
}

fn start(tile: &mut Tile, core: CoreId, pc: u32) {
    tile.cores[core.index()].restart_at(pc);
    tile.agents.resume(Processor::Core(core));
}

fn hold_in_reset(tile: &mut Tile, core: CoreId) {
    tile.agents.stop(Processor::Core(core), tile.core_issuer(core), Stop::Halted);
}
