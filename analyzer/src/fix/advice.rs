//! The repairs that the rules can propose.

use trace_formats::{Header, Queue, Site};

use super::Primitive;

/// A repair, with the sites and names that it needs beside the finding's first site.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Advice {
    // What only the producer can tell
    Stated(String),
    AddFence(Insertion),

    // Races
    AddBetween {
        wait: Option<Insertion>,
        step: Insertion,
        after: Site,
        before: Site,
    },
    WaitBeforeRelease {
        wait: Insertion,
        access: Site,
        release: Site,
    },
    WaitWithCount {
        wait: Insertion,
        existing: Option<Site>,
        access: Site,
        deadline: Site,
    },
    Publish {
        noun: &'static str,
        access: Site,
        release: Site,
        steps: Vec<Insertion>,
        is_across_domains: bool,
    },
    MoveRelease {
        noun: &'static str,
        access: Site,
        release: Site,
        wait: Option<Insertion>,
    },
    SeparateStores,
    WaitForCopy {
        copy: Site,
    },
    OrderWithCopy {
        first: Site,
    },
    AddProxyFence {
        fence: Insertion,
        noun: &'static str,
        access: Site,
    },
    UseOneMutex {
        first: Site,
    },

    /// The trace says what to change in the host's code.
    OnHost(String),

    // Global memory
    Release {
        fence: Insertion,
        access: Site,
        signal: Site,
    },
    WidenScope {
        narrow: Site,
        scope: Option<String>,
    },
    SignalAfter {
        noun: &'static str,
        access: Site,
        signal: Site,
    },
    AwaitEverySignal {
        wait: Site,
        signal: Site,
    },
    SeparateDomains {
        first: Site,
    },
    MatchAtomics {
        first: Site,
    },
    LoadCoherently,
    LoadAtomically {
        load: Site,
    },
    MaskIndex,
    WriteFirst {
        buffer: String,
    },
    FreeLock {
        lock: Site,
    },
    CountEverySignal {
        signal: Site,
    },
    ResetCounter {
        counter: String,
    },
    SignalEqually {
        signal: Site,
    },
    FitOnDevice {
        room: u64,
    },

    // Registers, bounds and lifetimes
    WaitForRegister {
        wait: Insertion,
        owner: Site,
    },
    WaitBeforeExit {
        wait: Insertion,
        exit: Site,
    },
    BarrierBeforeExit {
        barrier: Insertion,
        exit: Site,
    },
    BoundIndex {
        memory: String,
        size: u64,
        needed: u64,
    },

    // Initialisation
    WaitForInit {
        agent: String,
        init: Site,
    },
    WaitForUsers {
        agent: String,
        usage: Site,
    },
    InitialiseAndMeet,
    Initialise {
        object: String,
    },
    InitialiseThisObject,
    InvalidateFirst,
    ExpectAnArrival,
    StartWithinDepth {
        excess: i64,
    },

    // Barriers
    Converge,
    ReachWithAllLanes,
    HoistBarrier {
        barriers: Box<[Site; 2]>,
    },
    WaitForPreviousGeneration {
        agent: String,
    },
    WaitBetweenArrivals {
        agent: String,
    },
    UseOneCount {
        change: i64,
    },
    CheckCounts,
    ArriveBeforeWait,
    DropArrival,
    PassBarriersEqually {
        barriers: Box<[Site; 2]>,
    },

    // Phase barriers
    WaitForPreviousPhase {
        agent: String,
    },
    WaitForEveryPhase {
        agent: String,
    },
    HoldNextPhase {
        agent: String,
        arrival: Site,
    },
    HoldArrival {
        arrival: Site,
    },
    SwapFirstParity,
    ReachTheArrival,
    CountEveryArrival,
    SupplyArrivals {
        missing: i64,
    },
    FinishPhase,
    ExpectDeliveredBytes {
        undelivered: i64,
    },
    OrderCounter {
        store: Site,
    },

    // Semaphores, buffers, mailboxes and flags
    Balance {
        surplus: &'static str,
        lacking: &'static str,
    },
    WaitBeforeGet {
        post: &'static str,
        get: &'static str,
    },
    WaitForRoom {
        post: &'static str,
        get: &'static str,
    },
    TellRoundsApart,
    SubtractInWidth,
    SwapDirection {
        agent: String,
        noun: &'static str,
    },
    FitInDepth {
        wanted: u64,
        depth: u32,
    },
    SupplyOrSwap {
        agent: String,
        noun: &'static str,
    },
    SupplyEveryWait {
        noun: &'static str,
    },
    DropSend,
    CheckStoredValue {
        store: Site,
    },
    ReachEverySide,

    // Mutexes
    UnlockOnce,
    UnlockOnEveryPath,
    UnlockBeforeWaiting {
        agent: String,
        mutex: String,
        lock: Site,
    },
    LockInOneOrder,
    WaitBeforeLocking {
        object: String,
        mutex: String,
        lock: Site,
    },
}

/// A primitive, with the target's instruction for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Insertion {
    pub primitive: Primitive,
    pub instruction: Option<String>,
}

impl Insertion {
    pub fn new(header: &Header, primitive: Primitive) -> Self {
        let vocabulary = &header.vocabulary;
        let instruction = match primitive {
            Primitive::LaneBarrier => vocabulary.lane_barrier.clone(),
            Primitive::Barrier => vocabulary.barrier.clone(),
            Primitive::GroupBarrier => vocabulary.group_barrier.clone(),
            Primitive::ProxyFence => vocabulary.proxy_fence.clone(),
            Primitive::Release => vocabulary.release.clone(),
            Primitive::Acquire => vocabulary.acquire.clone(),
            Primitive::PrivateAcquire => vocabulary.private_acquire.clone(),
            _ => None,
        };
        Self { primitive, instruction }
    }

    pub fn wait_for(queue: &Queue) -> Self {
        Self {
            primitive: Primitive::QueueWait(queue.name.clone()),
            instruction: queue.wait.clone(),
        }
    }
}
