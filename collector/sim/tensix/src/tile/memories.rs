//! The checked memories of a tile, and what reports say about each.

use trace_formats::{Group, Memory, MemoryId};

use super::dest::DEST_BYTES;
use crate::arch::Arch;
use crate::trace::TileName;

const CONFIG_REMEDY: &str = "write it from the thread that uses it, behind a STALLWAIT on the unit \
    that reads it. A core's store must first wait for that thread with `tensix_sync` or a \
    semaphore, and two threads need a semaphore between them";
const CONFIG_TOLERANCE: &str = "the manual does not say when a unit reads each field, so the field \
    is taken to be read until a wait proves the instruction finished";
const THREAD_CONFIG_REMEDY: &str =
    "put a STALLWAIT before the SETC16 that blocks CFG and waits for the unit that reads the word";
const REGISTER_REMEDY: &str =
    "set it with SETDMAREG, or call `tensix_sync` before the core stores to it";
const SRC_REMEDY: &str = "make the write wait for its bank: for MOVD2A or MOVD2B, put a STALLWAIT \
    on MATH and on that Src's valid flag before it";
const SFPU_REMEDY: &str = "let one thread at a time use the SFPU: hold a mutex or a semaphore, and \
    put a STALLWAIT on WAIT_SFPU before its release";

#[derive(Clone, Copy, Debug)]
pub struct Memories {
    pub l1: MemoryId,
    pub dest: MemoryId,
    /// By bit, with words numbered as a core addresses them. The second is for confirmed bits.
    pub config: [MemoryId; 2],
    /// For SrcA and SrcB, by bank.
    pub srcs: [MemoryId; 2],
    pub sfpu: MemoryId,
    /// For each thread, by register and by word.
    pub gprs: [MemoryId; 3],
    pub mops: [MemoryId; 3],
    pub thread_configs: [MemoryId; 3],
}

impl Memories {
    pub fn declare(tile: TileName, arch: &Arch, group: &mut Group) -> Self {
        let plain = |name: &str, size| Memory::new(tile.qualify(name), size);
        let of_units = |name: &str, count, unit: &str, remedy: Option<&str>| {
            let mut memory = plain(name, count);
            memory.unit = Some(unit.into());
            memory.remedy = remedy.map(Into::into);
            memory
        };
        let config_bits = 2 * arch.config.state_words as u32 * u32::BITS;
        let mut config = of_units("configuration", config_bits, "word", Some(CONFIG_REMEDY));
        config.unit_bits = u32::BITS;
        config.tolerance = Some(CONFIG_TOLERANCE.into());
        let gprs = |thread| format!("a register of T{thread}");
        let mop = |thread| format!("the MOP of T{thread}");
        let thread_config = |thread| {
            let name = format!("the configuration of T{thread}");
            let mut memory = of_units(&name, u64::BITS, "word", Some(THREAD_CONFIG_REMEDY));
            memory.tolerance = Some(CONFIG_TOLERANCE.into());
            memory
        };
        let mut add = |memory| group.add_memory(memory);
        Self {
            l1: add(plain("L1", arch.l1_bytes)),
            dest: add(plain("Dest", DEST_BYTES)),
            config: [config.clone(), config].map(&mut add),
            srcs: ["SrcA", "SrcB"].map(|src| add(of_units(src, 2, "bank", Some(SRC_REMEDY)))),
            sfpu: add(of_units("an SFPU register", 16, "register", Some(SFPU_REMEDY))),
            gprs: [0, 1, 2]
                .map(|it| add(of_units(&gprs(it), 64, "register", Some(REGISTER_REMEDY)))),
            mops: [0, 1, 2].map(|it| add(of_units(&mop(it), 9, "word", None))),
            thread_configs: [0, 1, 2].map(|it| add(thread_config(it))),
        }
    }
}

/// Which registers more than one agent touches. The others cannot race, and are left out of the
/// trace. A dry run finds them, so that later runs know before the first access.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sharing {
    /// The threads on which a kernel uses the SFPU, as a mask.
    pub sfpu_threads: u8,
    /// For each thread, the registers that a core changes, as a mask.
    pub stored_gprs: [u64; 3],
    /// For each thread, the words of its own configuration that a kernel changes, as a mask.
    pub changed_own_words: [u64; 3],
}
