//! The state of one cluster. Each warp is an agent of the trace.
//!
//! Each part of the state is a type that owns its rules. What an instruction does with them is in
//! `execute`.

pub(crate) mod accesses;
pub(crate) mod address;
pub(crate) mod changed_maps;
pub(crate) mod cluster_barrier;
mod convergence;
pub(crate) mod flags;
mod global;
pub(crate) mod handoffs;
mod initial;
pub(crate) mod latency;
pub(crate) mod mbarriers;
pub(crate) mod memory;
pub(crate) mod named_barriers;
mod origins;
pub(crate) mod poison;
pub(crate) mod queues;
pub(crate) mod registers;
pub(crate) mod scoreboard;
mod shared_use;
pub(crate) mod splits;
pub(crate) mod tensor_columns;
pub(crate) mod trace;
pub(crate) mod warp;

use std::hash::{Hash, Hasher};

use rustc_hash::FxHasher;
use trace_device::run::{RunOptions, Stores};
use trace_device::{Taint, UnknownLanes, ones};
use trace_formats::{AgentId, Sink};

use self::changed_maps::ChangedMaps;
use self::cluster_barrier::ClusterBarrier;
use self::flags::{Flags, WarpgroupFlags};
use self::mbarriers::Mbarriers;
use self::memory::Memories;
use self::named_barriers::NamedBarriers;
use self::tensor_columns::TensorColumns;
use self::trace::Trace;
use self::warp::Warp;
use crate::analysis::LaunchPlan;
use crate::arithmetic::LANES;
use crate::program::{Pc, Reach, Step};

/// A set of a warp's lanes.
pub(crate) type Mask = u32;

/// The lanes of a value that are unknown, and why.
pub(crate) type Unknown = UnknownLanes<Mask>;

/// The lanes among `lanes` that pass `test`.
#[inline]
pub(crate) fn lanes_where(lanes: Mask, test: impl Fn(usize) -> bool) -> Mask {
    ones(lanes).filter(|&lane| test(lane)).fold(0, |all, lane| all | 1 << lane)
}

/// Splits a mask into the sets of lanes that have the same key, by their lowest lane.
pub(crate) fn partition<K: PartialEq>(
    mut mask: Mask,
    key: impl Fn(usize) -> K,
) -> impl Iterator<Item = (K, Mask)> {
    std::iter::from_fn(move || {
        let first = key(ones(mask).next()?);
        let same = lanes_where(mask, |lane| key(lane) == first);
        mask &= !same;
        Some((first, same))
    })
}

/// Some lanes of one warp, at one step.
#[derive(Clone, Copy)]
pub(crate) struct At<'k> {
    pub warp: usize,
    pub pc: Pc,
    pub step: &'k Step,
    pub lanes: Mask,
}

impl<'k> At<'k> {
    #[inline]
    pub fn new(plan: &'k LaunchPlan, warp: usize, pc: Pc, lanes: Mask) -> Self {
        Self { warp, pc, step: &plan.program.steps[pc], lanes }
    }

    #[inline]
    pub fn agent(self) -> AgentId {
        AgentId(self.warp as u32)
    }

    #[inline]
    pub fn first_lane(self) -> usize {
        self.lanes.trailing_zeros() as usize
    }

    #[inline]
    pub fn with(self, lanes: Mask) -> Self {
        Self { lanes, ..self }
    }

    /// Its lanes one by one.
    pub fn each_lane(self) -> impl Iterator<Item = Self> {
        ones(self.lanes).map(move |lane| self.with(1 << lane))
    }
}

/// Why a warp cannot be followed any further.
#[derive(Debug)]
pub(crate) enum Stop {
    /// `what`, such as "the address", has this taint.
    Unknown { what: &'static str, taint: Taint },
    /// With the whole reason.
    Unsupported(Box<str>),
}

impl Stop {
    pub fn unsupported(reason: impl Into<Box<str>>) -> Self {
        Self::Unsupported(reason.into())
    }
}

/// What belongs to one CTA, apart from its shared memory.
pub(crate) struct Cta {
    pub barriers: NamedBarriers,
    pub tensor_columns: TensorColumns,
    /// How often it has allocated or freed tensor memory together with its peer.
    pub paired_calls: u32,
    /// What `setmaxnreg` has given back, in registers for each lane of one warp.
    pub free_registers: u32,
}

pub(crate) struct Cluster<'k> {
    pub plan: &'k LaunchPlan,
    /// Its index in the grid.
    pub index: u64,
    pub warps: Vec<Warp>,
    pub ctas: Vec<Cta>,
    pub memories: Memories,
    pub barrier: ClusterBarrier,
    pub mbarriers: Mbarriers,
    pub flags: Flags,
    pub warpgroup_flags: WarpgroupFlags,
    pub changed_maps: ChangedMaps,
    /// How many times it has run `clusterlaunchcontrol.try_cancel`.
    pub cancel_attempts: u64,
    pub trace: Trace<'k>,
    /// The warps to wake at any change of memory or of a phase.
    pollers: Vec<usize>,
}

impl<'k> Cluster<'k> {
    pub fn new(
        plan: &'k LaunchPlan,
        index: u64,
        options: &RunOptions,
        sink: &'k mut dyn Sink,
    ) -> Self {
        let warps_in_cta = plan.config.threads().div_ceil(LANES as u32);
        let agents = (0..plan.ctas() as u32 * warps_in_cta).map(AgentId);
        let warps: Vec<_> = agents.map(|agent| Warp::new(plan, index, agent)).collect();
        let cta = |rank| Cta {
            barriers: NamedBarriers::new(rank, warps_in_cta),
            tensor_columns: TensorColumns::new(plan.program.tensor_memory()),
            paired_calls: 0,
            free_registers: 0,
        };
        let kept_buffers = match options.stores {
            Stores::All => Reach::GLOBAL,
            Stores::ReadBack => plan.facts.read_buffers,
        };
        Self {
            plan,
            index,
            ctas: (0..plan.ctas()).map(cta).collect(),
            memories: Memories::new(plan, warps.len(), kept_buffers),
            barrier: ClusterBarrier::new(warps.len()),
            mbarriers: Mbarriers::default(),
            flags: Flags::default(),
            warpgroup_flags: WarpgroupFlags::default(),
            changed_maps: ChangedMaps::default(),
            cancel_attempts: 0,
            trace: Trace::new(plan, index, &warps, options, sink),
            pollers: Vec::new(),
            warps,
        }
    }

    /// A hash of all that decides what its warps do next, apart from global memory.
    pub fn state_hash(&self) -> u64 {
        let mut hasher = FxHasher::default();
        for warp in &self.warps {
            warp.registers.hash(&mut hasher);
            warp.waiting.is_some().hash(&mut hasher);
            warp.splits.iter().for_each(|split| (split.pc, split.lanes).hash(&mut hasher));
        }
        self.memories.hash(&mut hasher);
        self.mbarriers.hash(&mut hasher);
        hasher.finish()
    }

    /// Has a warp woken at the next change of memory or of a phase.
    pub fn add_poller(&mut self, warp: usize) {
        if !self.pollers.contains(&warp) {
            self.pollers.push(warp);
        }
    }

    #[inline]
    pub fn wake_all_pollers(&mut self) {
        while let Some(warp) = self.pollers.pop() {
            self.warps[warp].splits.wake();
        }
    }

    /// Wakes the warps whose polls may read something new after the step that has just run.
    #[inline]
    pub fn wake_after_step(&mut self) {
        let mut has_changed = self.memories.take_change();
        if let Some(waiters) = self.mbarriers.take_change() {
            waiters.for_each(|warp| self.warps[warp].splits.wake());
            has_changed = true;
        }
        if has_changed {
            self.wake_all_pollers();
        }
    }
}
