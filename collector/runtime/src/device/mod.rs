//! The device of one process.
//!
//! Work is done in the order of its submission, as soon as what it follows is done. So a call
//! returns with the device at rest: every launch has ended, or waits for memory to change. Races
//! between operations are found from their clocks, and never from the order in which they ran.
//!
//! Invariant: whoever holds the lock and is no launch finds memory settled.

mod allocations;
mod clock;
mod copy;
mod fault;
mod graphs;
mod history;
mod launch;
mod modules;
mod queue;
mod streams;
mod waiting;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::{Condvar, Mutex, MutexGuard};

pub(crate) use self::allocations::{Allocations, MemoryKind, is_usable};
pub(crate) use self::clock::Clock;
pub(crate) use self::copy::{Copy, CopyEnd, Extent, Fill};
pub(crate) use self::fault::strays;
pub(crate) use self::graphs::{Graph, Graphs};
pub(crate) use self::history::Actor;
use self::history::History;
pub(crate) use self::launch::{KernelLaunch, STACK_BYTES, describe_sizes};
pub(crate) use self::modules::{Function, Modules, Registered};
use self::queue::Queue;
pub(crate) use self::queue::{Callback, Work};
pub(crate) use self::streams::{Capture, StreamId, Streams};
use self::waiting::Waiting;
use crate::host::Host;
use crate::status::{Answer, Status};
use crate::wire::Output;
use crate::{Lack, Observer, Settings, Target};

/// Handles look like pointers, and none is 0, 1 or 2, which name streams.
const FIRST_HANDLE: u64 = 0x7a00_0000_0000;

pub(crate) struct Device {
    pub host: Arc<Host>,
    program: PathBuf,
    settings: Settings,
    observer: Arc<dyn Observer>,
    /// Its process was forked from one that had used a device.
    pub is_forked_too_late: bool,
    is_used: AtomicBool,
    state: Mutex<State>,
    /// Signalled whenever work is done, or a launch begins to wait.
    changed: Condvar,
}

pub(crate) struct State {
    pub allocations: Allocations,
    pub modules: Modules,
    pub streams: Streams,
    pub graphs: Graphs,
    pub handles: Handles,
    /// The error of a launch, which every later operation returns.
    pub failure: Option<Status>,
    /// What the program has yet to print.
    pub output: Vec<(Output, Vec<u8>)>,
    /// For NVIDIA and AMD, once the program has been told.
    targets: [Option<Target>; 2],
    queue: Queue,
    history: History,
    waiting: Waiting,
}

pub(crate) type Locked<'a> = MutexGuard<'a, State>;

/// Hands out each handle once.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Handles(u64);

impl Handles {
    pub fn fresh(&mut self) -> u64 {
        self.0 += 1;
        FIRST_HANDLE + 64 * self.0
    }
}

impl Device {
    pub fn new(
        host: Host,
        program: PathBuf,
        settings: Settings,
        observer: Arc<dyn Observer>,
        modules: Modules,
        is_forked_too_late: bool,
    ) -> Arc<Self> {
        let host = Arc::new(host);
        let state = Mutex::new(State {
            allocations: Allocations::new(host.clone()),
            handles: modules.handles,
            modules,
            streams: Streams::default(),
            graphs: Graphs::default(),
            failure: None,
            output: Vec::new(),
            targets: Default::default(),
            queue: Queue::default(),
            history: History::default(),
            waiting: Waiting::default(),
        });
        let (is_used, changed) = Default::default();
        Arc::new(Self {
            host,
            program,
            settings,
            observer,
            is_forked_too_late,
            is_used,
            state,
            changed,
        })
    }

    pub fn lock(&self) -> Locked<'_> {
        self.state.lock()
    }

    /// Whether its process has done more than register its modules.
    pub fn is_used(&self) -> bool {
        self.is_used.load(Relaxed)
    }

    pub fn mark_used(&self) {
        self.is_used.store(true, Relaxed);
    }

    pub fn lacks(&self, lack: Lack) {
        self.observer.lacks(&self.program, lack);
    }

    pub fn unchecked(&self, what: &str) {
        self.observer.unchecked(&self.program, what.into());
    }

    /// Names what is not implemented, and returns the error for it.
    pub fn unsupported(&self, what: String) -> Status {
        self.lacks(Lack::Unsupported(what));
        Status::NOT_SUPPORTED
    }

    /// What a forked process inherits.
    pub fn registered(&self) -> Modules {
        let state = self.lock();
        state.modules.unloaded(state.handles)
    }

    /// Tells its launches that the process has gone. Returns whether all are at their end.
    pub fn close(&self) -> bool {
        let Some(mut state) = self.state.try_lock() else { return false };
        state.waiting.host_has_gone = true;
        self.changed.notify_all();
        state.queue.launches_under_way == 0
    }

    /// The device that the program is told of. It is fixed at the first question.
    pub fn target(&self, state: &mut State, is_amd: bool) -> Target {
        let stated = self.stated_target(is_amd).cloned();
        let usual = || if is_amd { Target::usual_amd() } else { Target::USUAL_NVIDIA };
        let choose = || {
            stated.or_else(|| state.modules.own_target(&self.host, is_amd)).unwrap_or_else(usual)
        };
        state.targets[usize::from(is_amd)].get_or_insert_with(choose).clone()
    }

    fn stated_target(&self, is_amd: bool) -> Option<&Target> {
        self.settings.target.as_ref().filter(|target| target.is_amd() == is_amd)
    }
}

impl State {
    pub fn require_no_failure(&self) -> Answer {
        self.failure.map_or(Ok(()), Err)
    }

    /// Tells the user something at once, among the program's own output.
    fn announce(&mut self, sentence: &str) {
        self.output.push((Output::Error, format!("trace-analyze: {sentence}\n").into_bytes()));
    }
}
