//! Finds a kernel's instructions on semaphores and mutexes without running it.
//!
//! It follows both sides of every branch from the entry, and propagates constants, since a push is
//! often a store of one register through another. So dead functions are left out. So is a push
//! whose word is worked out at run time, and a function that is called through a pointer.

use std::collections::BTreeSet;
use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;
use trace_device::ones;

use crate::arch::{WORMHOLE, bits};
use crate::memory::{Ram, Word};
use crate::opcode::{self, ATGETM, ATRELM, SEMINIT, SEMWAIT};
use crate::riscv::{self, Cpu, Effect, Load};
use crate::tile::address::Region;
use crate::trace::SyncObject;

const RETURN: u32 = 0x8067;
/// The registers in which a function returns its result.
const RESULTS: [u32; 2] = [10, 11];
/// How far from its jump a case of a switch may lie.
const SWITCH_BYTES: u32 = 16 << 10;

/// An instruction's work on one object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SyncInstruction {
    pub pc: u32,
    pub name: &'static str,
    pub object: Option<String>,
}

/// A kernel as its core finds it.
pub struct Listing<'a> {
    /// The address of the first byte of `code`.
    pub start: u32,
    pub code: &'a [u8],
    pub local_ram: &'a Ram,
    /// Where its jump tables may lie.
    pub data: Vec<&'a [u8]>,
}

impl Listing<'_> {
    pub(super) fn sync_instructions(&self, entry: Cpu) -> Vec<SyncInstruction> {
        let mut found = BTreeSet::new();
        let mut states = FxHashMap::<u32, Cpu>::default();
        let mut arrivals = vec![entry];
        while let Some(arrival) = arrivals.pop() {
            let Some(word) = self.fetch(arrival.pc) else { continue };
            // A register turns unknown once at most, so this ends.
            let cpu = match states.entry(arrival.pc) {
                Entry::Vacant(new) => new.insert(arrival).clone(),
                Entry::Occupied(mut known) => match known.get_mut().keep_common(&arrival) {
                    true => known.get().clone(),
                    false => continue,
                },
            };
            self.step(cpu, word, &mut found, &mut arrivals);
        }
        found.into_iter().collect()
    }

    fn fetch(&self, pc: u32) -> Option<u32> {
        let word = self.code.get(pc.checked_sub(self.start)? as usize..)?.first_chunk()?;
        Some(u32::from_le_bytes(*word)).filter(|&word| word != 0)
    }

    /// Notes what one instruction does, and where the core can go from it.
    fn step(
        &self,
        mut cpu: Cpu,
        word: u32,
        found: &mut BTreeSet<SyncInstruction>,
        next: &mut Vec<Cpu>,
    ) {
        let pc = cpu.pc;
        let at = |cpu: &Cpu, pc| {
            let mut moved = cpu.clone();
            moved.pc = pc;
            moved
        };
        if let Some(target) = riscv::branch_target(pc, word) {
            return next.extend([at(&cpu, target), at(&cpu, pc.wrapping_add(4))]);
        }
        match cpu.execute(word) {
            Effect::Nothing => return next.push(cpu),
            Effect::Return | Effect::Break | Effect::Spin => return,
            Effect::UnknownOperand(_) if word == RETURN => return,
            Effect::UnknownOperand(_) if word & 0xFFF == 0x67 => {
                return next.extend(self.cases(pc).map(|case| at(&cpu, case)));
            }
            Effect::Call => {
                next.push(cpu.clone());
                RESULTS.into_iter().for_each(|register| cpu.forget(register));
            }
            Effect::Load(load) => cpu.finish_load(load, self.device_pointer(load)),
            Effect::Push(instruction) => found.extend(pushed(pc, instruction)),
            Effect::Store { address, value, .. } => found.extend(stored(pc, address, value)),
            _ => riscv::classify(word).1.into_iter().for_each(|register| cpu.forget(register)),
        }
        next.push(at(&cpu, pc.wrapping_add(4)));
    }

    /// The addresses in the kernel's data to which the jump at `pc` may lead.
    fn cases(&self, pc: u32) -> impl Iterator<Item = u32> {
        let words = self.data.iter().flat_map(|data| data.as_chunks().0);
        let words = words.map(|&word| u32::from_le_bytes(word));
        words.filter(move |&address| address % 4 == 0 && address.abs_diff(pc) < SWITCH_BYTES)
    }

    /// Firmware keeps the addresses of devices in variables. All else may change, so is unknown.
    fn device_pointer(&self, load: Load) -> Word {
        let Region::LocalRam(offset) = Region::of(load.address, &WORMHOLE) else {
            return Word::UNKNOWN;
        };
        Some(self.local_ram.load(offset, load.bytes))
            .filter(|it| it.bits >= 0xFFE0_0000)
            .unwrap_or(Word::UNKNOWN)
    }
}

fn pushed(pc: u32, word: u32) -> Vec<SyncInstruction> {
    let objects = match word >> 24 {
        ATGETM | ATRELM => vec![SyncObject::Mutex(bits(word, 15, 0))],
        SEMINIT..=SEMWAIT => ones(bits(word, 9, 2)).map(SyncObject::Semaphore).collect(),
        _ => Vec::new(),
    };
    let name = opcode::mnemonic(word);
    objects.into_iter().map(|it| SyncInstruction { pc, name, object: Some(it.name()) }).collect()
}

fn stored(pc: u32, address: u32, value: Word) -> Vec<SyncInstruction> {
    // Both chips have these at the same addresses.
    match (Region::of(address, &WORMHOLE), value.get()) {
        (Region::InstructionFifo(_), Some(word)) => pushed(pc, word),
        (Region::Semaphore(index), Some(value)) => {
            let name = if value & 1 == 0 { "semaphore_post" } else { "semaphore_get" };
            vec![SyncInstruction { pc, name, object: Some(SyncObject::Semaphore(index).name()) }]
        }
        _ => Vec::new(),
    }
}
