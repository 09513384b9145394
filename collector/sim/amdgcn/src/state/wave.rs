//! The state of one wave.

use std::hash::BuildHasher;
use std::ops::Range;

use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;
use trace_device::Taint;
use trace_device::flow::Pc;
use trace_device::poll::{PollSite, Polls};
use trace_device::timing::Clock;
use trace_formats::AgentId;

use super::barrier::Membership;
use super::caches::CacheState;
use super::counters::{Counter, Counters};
use super::modes::Modes;
use super::register_file::RegisterFile;
use super::scoreboard::Scoreboard;
use super::scratch::Scratch;
use super::spin::BarrierSpin;
use crate::arch::addresses::MemoryWord;
use crate::arch::target::Target;

/// Whether a wave can go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Running,
    /// It waits at the barrier instruction before its program counter.
    AtBarrier,
    /// Likewise at a named barrier, or the cluster's.
    AtNamedBarrier,
    /// It sleeps at the poll before its program counter, while the workgroup's count of changes to
    /// memory is `changes`.
    Sleeping {
        changes: u64,
    },
    /// Likewise, and its loop has been examined: only such a change gets it further.
    Stuck {
        changes: u64,
    },
    Exited,
    /// It cannot be followed.
    Abandoned,
}

/// One of the two ways on from a branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Taken,
    NotTaken,
}

impl Direction {
    pub const BOTH: [Self; 2] = [Self::Taken, Self::NotTaken];

    pub fn opposite(self) -> Self {
        if self == Self::Taken { Self::NotTaken } else { Self::Taken }
    }
}

/// A branch on an unknown value whose sides have not met yet.
#[derive(Clone, Copy, Debug)]
pub struct UnknownBranch {
    pub pc: Pc,
    pub join: Pc,
    pub taint: Taint,
    /// The lanes that may have been active at it.
    pub lanes: u64,
    /// How often it has run.
    pub trips: u32,
    /// The way that the wave went last.
    pub direction: Direction,
}

/// What the instruction that is running has found, which only its report needs.
#[derive(Clone, Copy, Debug, Default)]
pub struct Outcome {
    /// The lanes of an atomic that left their word as it was.
    pub unchanged: u64,
    /// See [`trace_device::global::GlobalAccess::is_futile`].
    pub is_futile: bool,
}

/// How many of its last jumps a wave remembers.
pub const JUMPS_KEPT: usize = 4;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Jump {
    pub from: u32,
    pub to: u32,
}

/// The words that one poll reads.
pub type PolledWords = SmallVec<[MemoryWord; 1]>;

#[derive(Clone)]
pub struct Wave {
    pub agent: AgentId,
    pub status: Status,
    /// The next instruction.
    pub pc: Pc,
    /// Its workgroup in the cluster.
    pub member: usize,
    /// Newest first.
    pub jumps: [Jump; JUMPS_KEPT],
    pub modes: Modes,
    pub registers: RegisterFile,
    pub scratch: Scratch,
    pub counters: Counters,
    pub scoreboard: Scoreboard,
    pub clock: Clock,
    /// The branches on unknown values that the wave is inside, innermost last.
    pub unknown_branches: Vec<UnknownBranch>,
    /// How often it has gone round a loop without knowing that any lane was active.
    pub trips_under_unknown_exec: u32,
    /// How often it has arrived at the barrier.
    pub arrivals: u64,
    pub last_arrival: Pc,
    pub barriers_passed: u64,
    pub membership: Membership,
    /// How many things it has done that another wave could notice.
    pub effects: u64,
    pub polls: Polls<PolledWords>,
    /// Whether it has polled global memory since its loop was last examined.
    pub has_polled_global: bool,
    /// For each flag, how many writes it had had when the wave last read it.
    pub flags_seen: FxHashMap<u64, u64>,
    /// How many `s_sleep`s it has run.
    pub backoffs: u64,
    pub spin: BarrierSpin,
    pub caches: CacheState,
    pub outcome: Outcome,
}

impl Wave {
    /// It has the first `vectors` vector registers.
    pub fn new(agent: AgentId, target: &Target, entry: Pc, vectors: usize) -> Self {
        Self {
            agent,
            status: Status::Running,
            pc: entry,
            member: 0,
            jumps: [Jump { from: 0, to: entry as u32 }; _],
            modes: Modes::default(),
            last_arrival: 0,
            membership: Membership::default(),
            registers: RegisterFile::new(target.all_lanes(), vectors),
            scratch: Scratch::new(),
            counters: Counters::new(target),
            scoreboard: Scoreboard::new(),
            clock: Clock::new(agent),
            unknown_branches: Vec::new(),
            trips_under_unknown_exec: 0,
            arrivals: 0,
            barriers_passed: 0,
            effects: 0,
            polls: Polls::default(),
            has_polled_global: false,
            flags_seen: FxHashMap::default(),
            backoffs: 0,
            spin: BarrierSpin::default(),
            caches: CacheState::default(),
            outcome: Outcome::default(),
        }
    }

    /// The instruction that is running, or that the wave is blocked in.
    #[inline]
    pub fn here(&self) -> Pc {
        self.pc - 1
    }

    #[inline]
    pub fn jump(&mut self, target: Pc) {
        let [a, b, c, _] = self.jumps;
        self.jumps = [Jump { from: self.here() as u32, to: target as u32 }, a, b, c];
        self.pc = target;
    }

    /// That instruction as a poll. Lanes run in lockstep, so they all poll as one.
    pub fn poll_site(&self) -> PollSite {
        PollSite { pc: self.here(), lanes: u64::MAX }
    }

    /// Issues an operation of `lanes` on `counter`.
    #[inline]
    pub fn issue(&mut self, counter: Counter, lanes: u64) {
        self.counters.issue(counter, self.here(), lanes, self.clock.now());
    }

    pub fn issue_scalar(&mut self) {
        self.counters.make_room_for_scalar(self.here());
        self.issue(Counter::Scalar, u64::MAX);
    }

    /// Gives registers, or one `half` of them, to the operation last issued on `counter`.
    #[inline(always)]
    pub fn own(&mut self, counter: Counter, slots: Range<usize>, half: Option<u8>) {
        self.scoreboard.own(counter, self.counters[counter].issued(), slots, half);
    }

    /// The taint of the branches that the wave is inside, which whatever it stores takes on.
    pub fn control_taint(&self) -> Taint {
        self.unknown_branches.iter().fold(Taint::KNOWN, |taint, branch| taint.join(branch.taint))
    }

    /// A hash of the registers and the private memory.
    pub fn state_hash(&self) -> u64 {
        FxBuildHasher.hash_one((&self.registers, &self.scratch))
    }
}
