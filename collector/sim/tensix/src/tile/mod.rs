//! The state of one Tensix tile: five cores, three threads, and what they share.
//!
//! Each part is a type in its own file, and records the events of its own objects. What an
//! instruction does with the parts is in [`execute`](crate::execute).

pub mod address;
pub mod agents;
pub mod arguments;
pub mod buffers;
pub mod config;
pub mod config_accesses;
pub mod config_fields;
pub mod core;
pub mod dest;
pub mod expanders;
pub mod frontend;
pub mod l1;
pub mod mailboxes;
pub mod memories;
pub mod noc;
pub mod provenance;
pub mod registers;
pub mod src_banks;
pub mod sync_unit;
pub mod thread;
pub mod wait_gate;

use trace_formats::Group;

use self::address::{IRAM, IRAM_BYTES, Region};
use self::agents::{Agents, Processor, Stop};
use self::arguments::Arguments;
use self::buffers::CircularBuffers;
use self::config::Config;
use self::config_accesses::ConfigAccesses;
use self::core::Core;
use self::dest::Dest;
use self::l1::L1;
use self::mailboxes::Mailboxes;
use self::memories::{Memories, Sharing};
use self::noc::NocInterface;
use self::registers::Registers;
use self::src_banks::SrcBanks;
use self::sync_unit::{Mutexes, Semaphores};
use self::thread::Thread;
use crate::arch::{Arch, CoreId, Xy};
use crate::memory::{Ram, Word};
use crate::opcode;
use crate::riscv::Load;
use crate::trace::{Issuer, SyncObject, TileName};

pub struct Tile {
    pub xy: Xy,
    pub name: TileName,
    pub arch: &'static Arch,
    /// Whether tt-metal's firmware has been told to launch a kernel here.
    pub has_launched: bool,
    pub arguments: Arguments,
    pub agents: Agents,
    pub cores: [Core; 5],
    pub threads: [Thread; 3],
    pub l1: L1,
    pub iram: Ram,
    pub memories: Memories,
    pub sharing: Sharing,
    pub src: SrcBanks,
    pub semaphores: Semaphores,
    pub mutexes: Mutexes,
    pub mailboxes: Mailboxes,
    pub buffers: CircularBuffers,
    pub noc: NocInterface,
    pub config: Config,
    pub config_accesses: ConfigAccesses,
    pub registers: Registers,
}

impl Tile {
    /// Adds its memories to `group`. L1 below `flags_end` holds the firmware's flags.
    pub fn new(name: TileName, arch: &'static Arch, flags_end: u32, group: &mut Group) -> Self {
        let xy = name.0.unwrap_or_default();
        let memories = Memories::declare(name, arch, group);
        Self {
            xy,
            name,
            arch,
            has_launched: false,
            arguments: Arguments::default(),
            agents: Agents::default(),
            cores: Default::default(),
            threads: Default::default(),
            l1: L1::new(name, arch, memories.l1, flags_end),
            iram: Ram::new(IRAM_BYTES),
            memories,
            sharing: Sharing::default(),
            src: SrcBanks::new(name, memories.srcs),
            semaphores: Semaphores::new(name),
            mutexes: Mutexes::new(name, arch),
            mailboxes: Mailboxes::new(name),
            buffers: CircularBuffers::new(name, arch),
            noc: NocInterface::new(name, xy, arch, flags_end),
            config: Config::new(arch),
            config_accesses: ConfigAccesses::new(memories.config),
            registers: Registers::default(),
        }
    }

    /// The instruction word at `pc`, if that address exists.
    #[inline]
    pub fn fetch(&self, pc: u32) -> Option<u32> {
        if pc < IRAM { self.l1.ram.fetch(pc) } else { self.iram.fetch(pc - IRAM) }
    }

    /// What a load from outside the core would give, unless it has an effect.
    pub fn peek(&self, core: CoreId, load: Load) -> Option<Word> {
        let aligned = load.address & !3;
        let word = match Region::of(aligned, self.arch) {
            Region::L1 => return Some(self.l1.ram.load(load.address, load.bytes)),
            Region::TensixSync | Region::Mailbox(_) | Region::NotModelled(_) => return None,
            Region::Semaphore(index) if core.thread().is_some() => {
                Word::new(self.semaphores.value(index))
            }
            Region::MailboxTest(from) => Word::new(self.mailboxes.has_message(from, core).into()),
            Region::Gpr(index) => {
                self.threads[core.thread().unwrap_or(index / 64)].gprs[index % 64]
            }
            _ => self.read_register(aligned),
        };
        Some(Word { bits: word.bits >> (8 * (load.address & 3)), ..word })
    }

    /// A device register that reads the same to every core.
    pub fn read_register(&self, address: u32) -> Word {
        match Region::of(address, self.arch) {
            Region::Config(index) => self.config.read_mapped(index),
            Region::BufferCounter(number, counter) => Word::new(self.buffers.read(number, counter)),
            Region::Noc { noc, offset } => self.noc.read(noc, offset),
            _ => self.registers.read(address),
        }
    }

    /// Dest, as it is laid out for a thread's next instruction.
    pub fn dest(&self, thread: usize) -> Dest {
        let thread_config = &self.threads[thread].config;
        Dest::new(
            self.memories.dest,
            &self.semaphores,
            &self.config,
            thread_config,
            &self.registers,
        )
    }

    /// Lets each latched wait see its condition. It must follow every change that one may wait for.
    pub fn refresh_wait_gates(&mut self) {
        for thread in &mut self.threads {
            thread.wait_gate.refresh(&self.semaphores, &self.src);
        }
    }

    /// Whether an attempt to run the agent may get further than the last.
    #[inline]
    pub fn may_run(&mut self, processor: Processor) -> bool {
        let Some(stop) = self.agents.stop_of(processor) else { return true };
        if !self.agents.has_unseen_change(processor) {
            return false;
        }
        let may_run = match (stop, processor) {
            (Stop::Poll { watched, .. }, Processor::Core(core)) => {
                watched.iter().any(|&(load, value)| self.peek(core, load) != Some(value))
            }
            (Stop::Wait(SyncObject::InstructionFifo(thread), _), _) => {
                !self.threads[*thread].frontend.is_empty()
            }
            _ => matches!(stop, Stop::Wait(..) | Stop::SrcBankBusy),
        };
        if !may_run {
            self.agents.mark_changes_seen(processor);
        }
        may_run
    }

    /// An agent at its next instruction.
    pub fn issuer(&self, processor: Processor) -> Issuer {
        match processor {
            Processor::Core(core) => self.core_issuer(core),
            Processor::Thread(thread) => self.thread_issuer(thread),
        }
    }

    pub fn core_issuer(&self, core: CoreId) -> Issuer {
        Issuer {
            agent: self.agents.id(Processor::Core(core)),
            location: Some(self.cores[core.index()].location()),
            label: "instruction",
        }
    }

    /// The thread at the wait that holds it, else at its next instruction, else where its core is.
    fn thread_issuer(&self, thread: usize) -> Issuer {
        let agent = self.agents.id(Processor::Thread(thread));
        let Thread { frontend, wait_gate, .. } = &self.threads[thread];
        let Some(next) = frontend.next() else {
            let core = self.core_issuer(CoreId::of_thread(thread));
            return Issuer { agent, ..core.labelled("waiting for instructions") };
        };
        match wait_gate.wait_that_blocks(self.arch, next.word) {
            Some(wait) if !wait.was_met => Issuer { agent, ..wait.who },
            _ => {
                Issuer { agent, location: Some(next.location), label: opcode::mnemonic(next.word) }
            }
        }
    }
}
