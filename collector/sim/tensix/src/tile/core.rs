//! One RISC-V core: its registers, its local RAM, and where in which program it is.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::address::LOCAL_RAM_BYTES;
use crate::memory::Ram;
use crate::riscv::Cpu;
use crate::trace::{Code, Issuer, Location, Sites};

pub struct Core {
    pub cpu: Cpu,
    pub local_ram: Ram,
    /// From [`Sites::code`].
    code: u32,
    kernel: Range<u32>,
    /// From [`Sites::call`].
    callers: Option<u32>,
    call_depth: usize,
    /// The instructions that have loaded from outside the core, by their addresses.
    pub load_kinds: FxHashMap<u32, LoadKind>,
    /// How many of its records its thread is ordered after.
    pub published_records: u64,
    /// It has stored to Tensix since it last queued a wait for such stores.
    pub has_unawaited_store: bool,
    /// The word of the configuration that it has loaded last, until its next store there.
    pub loaded_config: Option<usize>,
    /// What a load proves once it has its value, and the first cycle that must wait for that.
    pub pending_proof: Option<(u64, Issuer, Proof)>,
    /// Its last MOP, until that is known to be expanded.
    pub mop: Option<PushedMop>,
    /// Since its last push it has waited for its thread or stored to L1, as a program does to say
    /// that it has finished.
    pub has_signed_off: bool,
    /// Its program ends at `ebreak`, and does not use that for failed assertions.
    pub ends_at_break: bool,
}

/// What an instruction does with its load.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoadKind {
    Plain,
    Poll,
    /// A poll whose loop idles for long between its tries.
    DelayedPoll,
}

/// What a core learns from a load.
#[derive(Clone, Copy, Debug)]
pub enum Proof {
    /// Its thread has finished.
    ThreadIdle,
    /// Its stores to Tensix have landed.
    StoresDone,
    /// Its MOPs have been expanded.
    MopsDone,
}

#[derive(Clone, Copy, Debug)]
pub struct PushedMop {
    pub who: Issuer,
    /// The first word that its template reads.
    pub first_word: u32,
    /// How many instructions the core has pushed with it.
    pub pushed: u64,
    /// How many waits the core had made by then.
    pub waits: u64,
}

impl Default for Core {
    fn default() -> Self {
        Self {
            cpu: Cpu::default(),
            local_ram: Ram::new(LOCAL_RAM_BYTES),
            code: 0,
            kernel: 0..0,
            callers: None,
            call_depth: 0,
            load_kinds: FxHashMap::default(),
            // The first push gets an edge too, so that a trace shows when the thread has work.
            published_records: u64::MAX,
            has_unawaited_store: false,
            loaded_config: None,
            pending_proof: None,
            mop: None,
            has_signed_off: false,
            ends_at_break: false,
        }
    }
}

impl Core {
    pub fn set_code(&mut self, code: Code, sites: &mut Sites) {
        self.kernel = code.kernel.clone();
        self.code = sites.code(code);
        self.load_kinds.clear();
    }

    pub fn restart_at(&mut self, pc: u32) {
        self.cpu = Cpu::at(pc);
        self.callers = None;
        self.call_depth = 0;
    }

    pub fn location(&self) -> Location {
        let pc = self.cpu.pc;
        Location {
            code: self.code,
            callers: self.callers,
            pc,
            in_kernel: self.kernel.contains(&pc),
        }
    }

    /// Notes the call that the instruction at `pc` has made.
    pub fn enter_function(&mut self, pc: u32, sites: &mut Sites) {
        self.callers = sites.call(Location { pc, ..self.location() }, self.call_depth);
        self.call_depth += 1;
    }

    pub fn leave_function(&mut self, sites: &Sites) {
        self.call_depth = self.call_depth.saturating_sub(1);
        self.callers = sites.leave(self.callers, self.call_depth);
    }
}
