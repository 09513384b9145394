//! A warp under independent thread scheduling.
//!
//! Its threads run in strands: sets of lanes at one step. Strands that a branch has split wait for
//! each other where its paths join, unless that would keep the kernel from going on.

use smallvec::{SmallVec, smallvec};
use trace_formats::{Activity, AgentId, Event, Origin};
use trace_sim::{Bytes, Clock, Taint};

use super::Mask;
use super::claims::Claims;
use super::polling::Poll;
use super::queues::{QUEUES, QueueState};
use super::registers::{Doubt, Registers};
use crate::Kernel;
use crate::arithmetic::{LANES, Row};
use crate::decode::MULTIPROCESSORS;
use crate::layout::address::RANK_SHIFT;
use crate::program::{Initial, Pc, Reg, Special};

#[derive(Clone, Copy, Debug)]
pub(super) struct Strand {
    pub pc: Pc,
    pub lanes: Mask,
    pub state: State,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    Ready,
    /// At a join, for the other paths.
    Parked,
    /// At a collective step, for these lanes.
    Gathering(Mask),
    /// Just past a poll that keeps failing. It is `stuck` once its loop is shown to have no other
    /// way out.
    Asleep {
        stuck: bool,
    },
}

/// Lanes that mean to meet at a step.
struct Join {
    pc: Pc,
    lanes: Mask,
}

/// What a whole warp waits for.
pub(super) enum Waiting {
    /// With the event and the activity to record when the wait ends, or is found not to.
    Barrier(Event, Activity),
    /// The rest of its warpgroup, to commit the `wgmma` group with this number.
    Warpgroup { pc: Pc, group: u64 },
}

pub(super) struct Warp {
    /// Its CTA's rank in the cluster.
    pub cta: usize,
    /// Its number in the CTA.
    pub number: u32,
    /// The lanes for which the block has no thread.
    pub absent: Mask,
    pub registers: Registers,
    /// The local memory of each lane in turn, once it has been touched.
    pub local: Bytes,
    pub strands: SmallVec<[Strand; 2]>,
    joins: Vec<Join>,
    pub waiting: Option<Waiting>,
    pub is_lost: bool,
    pub clock: Clock,
    pub queues: [QueueState; QUEUES],
    /// The registers of pending `wgmma`s, and of pending `tcgen05.ld`s.
    pub products: Claims,
    pub loads: Claims,
    pub polls: Vec<Poll>,
    /// Counts the steps that other warps could notice.
    pub effects: u64,
    /// The loads that registers' origins number, from 1.
    pub origins: Vec<Origin>,
    pub has_fenced: bool,
    pub cluster_arrivals: u32,
}

impl Warp {
    pub fn new(kernel: &Kernel, cluster: u64, agent: u32, warps_in_cta: u32) -> Self {
        let cta = agent / warps_in_cta;
        let number = agent % warps_in_cta;
        let live = Mask::MAX
            >> (LANES as u32).saturating_sub(kernel.launch.threads() - number * LANES as u32);
        let mut registers = Registers::new(kernel.program.registers.len(), live);
        let own_shared = |offset: i64| u64::from((cta << RANK_SHIFT).wrapping_add(offset as u32));
        for (register, declared) in
            (0..).map(Reg).zip(&kernel.program.registers).filter(|(_, declared)| declared.is_fixed)
        {
            let value = match declared.initial {
                Initial::Constant(value) => value,
                Initial::Shared(offset) => own_shared(offset),
                Initial::DynamicShared(offset) => {
                    own_shared(offset.wrapping_add(kernel.program.dynamic_shared.start.into()))
                }
                Initial::Special(special) => {
                    let row: Row = std::array::from_fn(|lane| {
                        special_value(kernel, special, cluster, [cta, number, lane as u32]).into()
                    });
                    registers.set(register, live, &row, Doubt::NONE);
                    continue;
                }
                Initial::Unknown => {
                    registers.forget(&[register], live, Taint::UNMODELLED);
                    continue;
                }
            };
            registers.set_all(register, live, value, Doubt::NONE);
        }
        Self {
            cta: cta as usize,
            number,
            absent: !live,
            registers,
            local: Bytes::new(0),
            strands: smallvec![Strand::ready(0, live)],
            joins: Vec::new(),
            waiting: None,
            is_lost: false,
            clock: Clock::new(AgentId(agent)),
            queues: Default::default(),
            products: Claims::default(),
            loads: Claims::default(),
            polls: Vec::new(),
            effects: 0,
            origins: Vec::new(),
            has_fenced: false,
            cluster_arrivals: 0,
        }
    }

    pub fn has_exited(&self) -> bool {
        self.registers.live == 0
    }

    /// Whether its strands are free to move, if they have anywhere to go.
    pub fn is_free(&self) -> bool {
        self.waiting.is_none() && !self.is_lost
    }

    #[inline]
    pub fn can_run(&self) -> bool {
        self.is_free() && self.strands.iter().any(|strand| strand.state == State::Ready)
    }

    /// Takes out the ready strand that has waited longest.
    #[inline]
    pub fn take_ready(&mut self) -> Option<Strand> {
        let index = self.strands.iter().position(|strand| strand.state == State::Ready)?;
        self.is_free().then(|| self.strands.remove(index))
    }

    /// Adds a strand, or merges it with another that is ready at the same step.
    #[inline]
    pub fn put(&mut self, strand: Strand) {
        let is_ready_there = |other: &Strand| other.pc == strand.pc && other.state == State::Ready;
        match self.strands.iter_mut().find(|other| is_ready_there(other) && is_ready_there(&strand))
        {
            Some(other) => other.lanes |= strand.lanes,
            None if strand.lanes != 0 => self.strands.push(strand),
            None => {}
        }
    }

    /// Notes that `lanes`, which are about to part, will all come to `pc`.
    pub fn expect_at(&mut self, pc: Pc, lanes: Mask) {
        match self.joins.iter_mut().find(|join| join.pc == pc && join.lanes & lanes != 0) {
            Some(join) => join.lanes |= lanes,
            None => self.joins.push(Join { pc, lanes }),
        }
    }

    /// Merges a strand with those that wait at its step, and says whether it must wait for more.
    #[inline]
    pub fn parks(&mut self, strand: &mut Strand) -> bool {
        if self.joins.is_empty() {
            return false;
        }
        self.strands.retain(|other| {
            let merges =
                other.pc == strand.pc && matches!(other.state, State::Parked | State::Ready);
            strand.lanes |= if merges { other.lanes } else { 0 };
            !merges
        });
        let missing = self.registers.live & !strand.lanes;
        self.joins.retain(|join| {
            join.lanes & if join.pc == strand.pc { missing } else { Mask::MAX } != 0
        });
        let parks =
            self.joins.iter().any(|join| join.pc == strand.pc && join.lanes & strand.lanes != 0);
        strand.state = if parks { State::Parked } else { State::Ready };
        parks
    }

    /// Lets the parked strands that hold any of `lanes` go on alone, and says whether there were
    /// any.
    pub fn release(&mut self, lanes: Mask) -> bool {
        let mut any = false;
        for strand in self
            .strands
            .iter_mut()
            .filter(|strand| strand.state == State::Parked && strand.lanes & lanes != 0)
        {
            self.joins
                .iter_mut()
                .filter(|join| join.pc == strand.pc)
                .for_each(|join| join.lanes &= !strand.lanes);
            strand.state = State::Ready;
            any = true;
        }
        any
    }

    /// Makes strands look again at what they wait for.
    pub fn rouse(&mut self, waits: impl Fn(State) -> bool) {
        self.strands
            .iter_mut()
            .filter(|strand| waits(strand.state))
            .for_each(|strand| strand.state = State::Ready);
    }

    pub fn wake(&mut self) {
        self.rouse(|state| matches!(state, State::Asleep { .. }));
    }
}

impl Strand {
    pub fn ready(pc: Pc, lanes: Mask) -> Self {
        Self { pc, lanes, state: State::Ready }
    }
}

fn special_value(
    kernel: &Kernel,
    special: Special,
    cluster: u64,
    [rank, warp, lane]: [u32; 3],
) -> u32 {
    let launch = &kernel.launch;
    let [x, y, z] = launch.cluster;
    let in_cluster = [rank % x, rank / x % y, rank / x / y];
    match special {
        Special::Thread(axis) => launch.thread_position(warp * LANES as u32 + lane)[axis],
        Special::Lane => lane,
        Special::LaneMask { below, own, above } => {
            let own_bit = 1u32 << lane;
            let lower = (1u32 << lane) - 1;
            lower * u32::from(below)
                + own_bit * u32::from(own)
                + !(lower | own_bit) * u32::from(above)
        }
        Special::Warp => warp,
        Special::Cta(axis) => {
            launch.group_position(cluster)[axis] * launch.cluster[axis] + in_cluster[axis]
        }
        Special::Cluster(axis) => launch.group_position(cluster)[axis],
        Special::CtaInCluster(axis) => in_cluster[axis],
        Special::Rank => rank,
        Special::Multiprocessor => {
            ((cluster % u64::from(MULTIPROCESSORS)) as u32 * x * y * z + rank) % MULTIPROCESSORS
        }
        Special::SharedBytes => kernel.program.dynamic_shared.end,
    }
}
