//! One Tensix tile: five cores, three threads, and what they share.
//!
//! Units and transfers take effect when they start. That they finish later is left to the trace,
//! where their accesses stay in flight until something waits for them.

pub mod address;
mod buffers;
mod condition;
mod core;
mod dest;
mod frontend;
mod gate;
mod l1;
mod latency;
mod noc;
mod probe;
mod registers;
mod scalar;
mod src_banks;
mod sync;
mod units;

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;

pub use l1::Delivery;
pub use noc::{Request, RequestKind};
use rustc_hash::FxHashMap;
use trace_formats::{AgentId, MemoryId, ObjectId, ObjectKind, Op};

pub use self::dest::DEST_BYTES;
use self::{buffers::Buffer, core::Core, gate::Thread, src_banks::Src, sync::Semaphore};
use crate::arch::{Arch, CoreId, Xy};
use crate::input::layout::{Launch, Layout};
use crate::memory::{Ram, Word};
use crate::riscv::Load;
use crate::trace::{Actor, Code, Key, Tracer};

/// The part of a tile that one agent stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Core(CoreId),
    Thread(usize),
}

impl Role {
    pub const COUNT: usize = 8;

    pub fn index(self) -> usize {
        match self {
            Self::Core(core) => core.index(),
            Self::Thread(thread) => CoreId::ALL.len() + thread,
        }
    }
}

/// Why an agent cannot run its next instruction.
#[derive(Clone, Debug)]
pub enum Stop {
    /// It waits on an object. With no operation, it waits for the next store to a flag.
    Wait(Key, Option<Op>),
    /// It would hand over a Src bank that the FPU still has, and holds back while anyone else can
    /// run.
    Give,
    /// It spins on a load, and nothing changes until one of the watched loads would.
    Poll { load: Load, watched: Vec<(Load, Word)>, counts: bool },
    /// It is held in reset, or has reached `ebreak`.
    Ended,
    /// It jumps to itself.
    Spin,
    /// The model cannot follow it.
    Lost(String),
}

impl Stop {
    fn depends(what: &str) -> Self {
        Self::Lost(format!(
            "{what} depends on computed data, which a model with no arithmetic cannot know"
        ))
    }
}

/// The outcome of trying an instruction. A stop leaves it ready to be tried again.
type Attempt<T = ()> = Result<T, Stop>;

#[derive(Debug, Default)]
pub struct Status {
    pub agent: AgentId,
    pub stop: Option<(Actor, Stop)>,
    /// The tile's version when it stopped.
    version: u64,
    /// How many more times it may go past a stop that it could pass. Given when nobody else can
    /// run.
    patience: Option<u32>,
}

/// How many polls a loop that counts its tries gets, once nothing else can change.
const PATIENCE: u32 = 20_000;

pub struct Tile {
    pub xy: Xy,
    pub arch: &'static Arch,
    /// What follows the names of its parts in reports.
    suffix: String,
    /// Changes whenever a stopped agent may be able to go on.
    pub version: u64,
    pub status: [Status; Role::COUNT],
    pub l1: Ram,
    pub l1_memory: MemoryId,
    pub dest_memory: MemoryId,
    /// The words of L1 that are semaphores or are polled.
    pub flag_words: BTreeSet<u32>,
    /// For each byte of the firmware's flags, the object of the write that it came from.
    firmware_flags: Vec<Option<ObjectId>>,
    iram: Ram,
    cores: [Core; 5],
    pub threads: [Thread; 3],
    pub semaphores: [Semaphore; 8],
    mutexes: [Option<usize>; 8],
    /// By writer: the reader and the value of each message.
    mailboxes: [VecDeque<(CoreId, Word)>; 5],
    buffers: Vec<Buffer>,
    src: [Src; 2],
    config: Vec<Word>,
    registers: FxHashMap<u32, Word>,
    /// The newest launch, if tt-metal's firmware runs here.
    launch: Option<Launch>,
}

impl Tile {
    pub fn new(xy: Xy, arch: &'static Arch, suffix: String, flag_words: BTreeSet<u32>) -> Self {
        Self {
            xy,
            arch,
            suffix,
            version: 0,
            status: Default::default(),
            l1: Ram::new(arch.l1_bytes),
            l1_memory: MemoryId::default(),
            dest_memory: MemoryId::default(),
            flag_words,
            firmware_flags: vec![None; Layout::of(arch).flags_end as usize],
            iram: Ram::new(address::IRAM_BYTES),
            cores: Default::default(),
            threads: Default::default(),
            semaphores: Default::default(),
            mutexes: Default::default(),
            mailboxes: Default::default(),
            buffers: (0..arch.buffers).map(|_| Buffer::default()).collect(),
            src: Default::default(),
            config: vec![Word::new(0); 2 * arch.config.state_words],
            registers: FxHashMap::from_iter([(
                address::SOFT_RESET,
                Word::new(registers::ALL_IN_RESET),
            )]),
            launch: None,
        }
    }

    /// The name of one of its parts in reports.
    pub fn name(&self, part: &str) -> String {
        format!("{part}{}", self.suffix)
    }

    fn agent(&self, role: Role) -> AgentId {
        self.status[role.index()].agent
    }

    /// Whether an attempt to run the agent may get further than the last.
    #[inline]
    pub fn may_run(&mut self, role: Role) -> bool {
        let status = &self.status[role.index()];
        let changed = match (&status.stop, role) {
            (None, _) => return true,
            _ if status.version == self.version => return false,
            (Some((_, Stop::Poll { watched, .. })), Role::Core(core)) => {
                watched.iter().any(|&(load, value)| self.peek(core, load) != Some(value))
            }
            (Some((_, Stop::Wait(Key::Instructions(thread), _))), _) => {
                !self.threads[*thread].is_idle()
            }
            (Some((_, stop)), _) => matches!(stop, Stop::Wait(..) | Stop::Give),
        };
        if !changed {
            self.status[role.index()].version = self.version;
        }
        changed
    }

    /// Lets an agent pass a stop that only put it last, and says whether it had one.
    pub fn insist(&mut self, role: Role) -> bool {
        let status = &mut self.status[role.index()];
        let can_pass =
            matches!(status.stop, Some((_, Stop::Give | Stop::Poll { counts: true, .. })));
        let insists = can_pass && status.patience.is_none();
        if insists {
            status.stop = None;
            status.patience = Some(PATIENCE);
        }
        insists
    }

    /// An object's kind and present state.
    fn kind_of(&self, key: Key) -> ObjectKind {
        match key {
            Key::Semaphore(index) => {
                let Semaphore { value, max } = self.semaphores[index];
                ObjectKind::Semaphore { value, max, ceiling: sync::CEILING }
            }
            Key::Mutex(_) => ObjectKind::Mutex,
            Key::Mailbox { .. } => ObjectKind::Mailbox { capacity: sync::MAILBOX_WORDS as u32 },
            // Sending never blocks: a full queue orders nothing that kernels may rely on.
            Key::Instructions(_) => ObjectKind::Mailbox { capacity: 1 << 16 },
            Key::Buffer { number, .. } => {
                let pages = self.shape(number).map(|shape| shape.pages);
                ObjectKind::CircularBuffer { pages, start: 0, counter_bits: 16 }
            }
            Key::Word(address) => {
                ObjectKind::Flag { value: self.l1.load(address, 4).get().map(u64::from) }
            }
            Key::NocCounter { noc, offset } => ObjectKind::Flag {
                value: Some(self.register(address::NOC[noc] + offset).bits.into()),
            },
            _ => ObjectKind::Flag { value: Some(0) },
        }
    }
}

/// A tile while something acts on it, with the trace that hears of it.
pub struct Turn<'t, 'a> {
    pub tile: &'t mut Tile,
    pub trace: &'t mut Tracer<'a>,
    /// What a core has just sent to the NoC. It ends the turn.
    pub request: Option<Request>,
}

impl<'t, 'a> Turn<'t, 'a> {
    pub fn new(tile: &'t mut Tile, trace: &'t mut Tracer<'a>) -> Self {
        Self { tile, trace, request: None }
    }

    /// The trace's id for an object. The first call declares it, so it must come before any change.
    pub fn object(&mut self, key: Key) -> ObjectId {
        let tile = &*self.tile;
        let known = self.trace.find(tile.xy, key);
        let name = || if key.is_internal() { key.name() } else { tile.name(&key.name()) };
        known.unwrap_or_else(|| self.trace.declare(tile.xy, key, name(), tile.kind_of(key)))
    }

    /// Runs an agent to its next event, for at most `budget` instructions, and returns how many it
    /// ran.
    pub fn run(&mut self, role: Role, budget: u64) -> u64 {
        let events = self.trace.events;
        let mut steps = 0;
        self.tile.status[role.index()].stop = None;
        while steps < budget && self.trace.events == events && self.request.is_none() {
            let attempt = match role {
                Role::Core(core) => self.step_core(core),
                Role::Thread(thread) => self.step_thread(thread),
            };
            if let Err(stop) = attempt {
                self.tile.status[role.index()].stop = Some((self.actor(role), stop));
                break;
            }
            steps += 1;
        }
        self.tile.version += u64::from(steps > 0);
        self.tile.status[role.index()].version = self.tile.version;
        steps
    }

    /// An agent at its next instruction.
    pub fn actor(&self, role: Role) -> Actor {
        match role {
            Role::Core(core) => self.core_actor(core),
            Role::Thread(thread) => self.thread_actor(thread),
        }
    }

    /// Puts every core in reset, with no kernel.
    pub fn power_on(&mut self) {
        for core in CoreId::ALL {
            self.set_code(Code { core, kernel: 0..0, origin: None });
            self.hold_in_reset(core);
        }
        // A core that is stuck behind its thread then has someone to wait for, even before the
        // first sync.
        for thread in 0..self.tile.threads.len() {
            let idle = self.object(Key::Idle(thread));
            self.trace.release(self.thread_actor(thread), idle, None);
        }
    }

    /// Takes note of a launch message. The firmware does the launching.
    pub fn begin_launch(
        &mut self,
        launch: Launch,
        code: impl Fn(CoreId, Range<u32>, &[u8]) -> Code,
    ) {
        for (core, range) in launch.kernels.iter().cloned() {
            let start = address::run_address(self.tile.arch, core, range.start);
            let bytes = &self.tile.l1.bytes[range.start as usize..range.end as usize];
            self.set_code(code(core, start..start + range.len() as u32, bytes));
        }
        self.tile.flag_words.extend(&launch.semaphores);
        self.tile.launch = Some(launch);
    }
}
