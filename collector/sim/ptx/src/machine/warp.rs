//! One warp, and the values of its operands.

use smallvec::SmallVec;
use trace_device::poll::{Attempt, Backoff, PollSite, Polls};
use trace_device::timing::Clock;
use trace_formats::{Activity, AgentId, Event};

use super::address::{AddressMap, Addresses, Location, SharedAddress};
use super::handoffs::Handoffs;
use super::initial::{self, WarpPosition};
use super::origins::Origins;
use super::poison::Poisons;
use super::queues::Queues;
use super::registers::Registers;
use super::splits::{SplitState, Splits};
use super::{At, Mask, Stop, Unknown, lanes_where};
use crate::analysis::LaunchPlan;
use crate::arithmetic::LANES;
use crate::footprint::Issuer;
use crate::layout::address::Window;
use crate::program::{Address, Op, Pc, Reach, Reg, Space};

/// What a whole warp waits for.
pub(crate) enum Waiting {
    /// With the event and the activity to record when the wait ends, or is found not to.
    Barrier(Event, Activity),
    /// The rest of its warpgroup, to commit the `wgmma` group with this number.
    Warpgroup { pc: Pc, group: u64 },
    /// Registers, tensor memory, or the other CTA of its pair to have made this many
    /// `paired_calls`.
    Resource { at: (Pc, Mask), paired_calls: u32 },
}

/// How often a warp has run instructions that its whole warpgroup must run, and the last of them.
#[derive(Clone, Copy, Default)]
pub(crate) struct Tally {
    pub count: u64,
    pub last: Pc,
}

impl Tally {
    #[inline]
    pub fn add(&mut self, at: At) {
        *self = Self { count: self.count + 1, last: at.pc };
    }
}

/// What a failed poll was waiting for.
pub(crate) enum Polled {
    /// Phases of mbarriers, as the waits to record if they never come.
    Phases(SmallVec<[Event; 1]>),
    /// A word to hold something other than `value`.
    Word { location: Location, value: u64 },
}

pub(crate) struct Warp {
    /// Its CTA's rank in the cluster.
    pub cta: usize,
    /// Its number in the CTA.
    pub number: u32,
    pub map: AddressMap,
    pub registers: Registers,
    pub origins: Origins,
    pub splits: Splits,
    pub waiting: Option<Waiting>,
    /// It met something that the simulator cannot follow.
    pub is_abandoned: bool,
    pub clock: Clock,
    pub queues: Queues,
    pub polls: Polls<Polled>,
    /// Counts the steps that other warps could notice.
    pub effects: u64,
    /// It has run a fence, which makes its later strong writes releases.
    pub has_fenced: bool,
    /// The hash of its cluster when a busy poll of global memory was last examined.
    pub examined_state: Option<u64>,
    pub poisons: Poisons,
    pub handoffs: Handoffs,
    pub products: Tally,
    pub register_changes: Tally,
    /// How many registers each of its threads has, if that is known.
    pub register_count: u32,
    /// Its last barrier, if that was an aligned one of the whole CTA.
    pub last_barrier: Option<Pc>,
    /// Lanes that have gone past an aligned barrier at which others wait, and the step they went on
    /// from.
    pub bypass: Option<(Mask, Pc)>,
}

pub(crate) fn poll_site(at: At) -> PollSite {
    PollSite { pc: at.pc, lanes: at.lanes.into() }
}

impl Warp {
    pub(super) fn new(plan: &LaunchPlan, cluster: u64, agent: AgentId) -> Self {
        let threads = plan.config.threads();
        let warps_in_cta = threads.div_ceil(LANES as u32);
        let rank = agent.0 / warps_in_cta;
        let number = agent.0 % warps_in_cta;
        let live = Mask::MAX >> (LANES as u32).saturating_sub(threads - number * LANES as u32);
        let cta = rank as usize;
        let local_bytes = plan.program.local_bytes;
        Self {
            cta,
            number,
            map: AddressMap { warp: agent.index(), cta, ctas: plan.ctas(), local_bytes },
            registers: initial::registers(plan, WarpPosition { cluster, rank, number }, live),
            origins: Origins::default(),
            splits: Splits::new(live),
            waiting: None,
            is_abandoned: false,
            clock: Clock::new(agent),
            queues: Queues::default(),
            polls: Polls::default(),
            effects: 0,
            has_fenced: false,
            examined_state: None,
            poisons: Poisons::default(),
            handoffs: Handoffs::default(),
            products: Tally::default(),
            register_changes: Tally::default(),
            register_count: plan.entry_registers.unwrap_or(0),
            last_barrier: None,
            bypass: None,
        }
    }

    pub fn has_exited(&self) -> bool {
        self.registers.live == 0
    }

    /// Whether its splits are free to move, if they have anywhere to go.
    #[inline]
    pub fn is_free(&self) -> bool {
        self.waiting.is_none() && !self.is_abandoned
    }

    #[inline]
    pub fn can_run(&self) -> bool {
        self.is_free() && self.splits.iter().any(|split| split.state == SplitState::Ready)
    }

    pub fn issuer(&self) -> Issuer {
        Issuer { warp: self.number, cta: self.cta, ctas: self.map.ctas }
    }

    /// The lanes in which a step's guard or its stand-in holds, and those in which it is unknown.
    #[inline(always)]
    pub fn guarded(&mut self, at: At) -> (Mask, Unknown) {
        let Some(guard) = at.step.guard else { return (at.lanes, Unknown::NONE) };
        let truth = self.registers.truth(guard.predicate);
        let holds = if guard.negated { !truth } else { truth };
        (at.lanes & holds, self.registers.unknown(guard.predicate).within(at.lanes))
    }

    /// A register's value in the first running lane.
    #[inline]
    pub fn first(&self, at: At, register: Reg) -> u64 {
        self.registers.lane(register, at.first_lane())
    }

    #[inline]
    fn first_address(&self, at: At, address: Address) -> u64 {
        self.first(at, address.base).wrapping_add_signed(address.offset)
    }

    /// The first running lane's address, taken as one of shared memory.
    #[inline]
    pub fn shared_address(&self, at: At, address: Address) -> SharedAddress {
        self.map.shared(address.space, self.first_address(at, address) as u32)
    }

    /// Where the first running lane's address lies.
    pub fn location(&self, at: At, address: Address) -> Location {
        self.map.locate(address.space, self.first_address(at, address), at.first_lane())
    }

    /// Where an address of one of its lanes lies.
    pub fn locate(&self, space: Space, address: u64, lane: usize) -> Location {
        self.map.locate(space, address, lane)
    }

    /// The same offset in each CTA that `mask` names, or with no mask `address` alone.
    pub fn multicast(
        &self,
        at: At,
        address: SharedAddress,
        mask: Option<Reg>,
    ) -> impl Iterator<Item = SharedAddress> + use<> {
        let existing = (1 << self.map.ctas) - 1;
        let ranks = mask.map_or(1 << address.cta, |mask| self.first(at, mask) & existing);
        trace_device::ones(ranks).map(move |cta| SharedAddress { cta, ..address })
    }

    /// Each running lane's address. It fails if one that may be of shared memory is unknown.
    #[inline]
    pub fn addresses(&mut self, at: At, address: Address) -> Result<Addresses, Stop> {
        let mut addresses = self.no_addresses();
        self.find_addresses(at, address, &mut addresses)?;
        Ok(addresses)
    }

    /// Room for [`find_addresses`](Self::find_addresses).
    #[inline(always)]
    pub fn no_addresses(&self) -> Addresses {
        let unknown = Unknown::NONE;
        Addresses { row: [0; LANES], space: Space::Generic, shared: 0, unknown, map: self.map }
    }

    /// As [`addresses`](Self::addresses), but in place, which saves a load two copies of them.
    #[inline(always)]
    pub fn find_addresses(
        &mut self,
        at: At,
        Address { space, base, offset }: Address,
        found: &mut Addresses,
    ) -> Result<(), Stop> {
        let unknown = self.registers.unknown(base).within(at.lanes);
        let is_shared = matches!(space, Space::Shared | Space::Cluster);
        let may_be_checked = is_shared || at.step.reach.meets(Reach::SHARED);
        if may_be_checked && unknown.any() {
            return Err(Stop::Unknown { what: "the address", taint: unknown.taint });
        }
        let mask = if is_shared { u32::MAX.into() } else { u64::MAX };
        self.registers.add_to_row(base, offset, mask, &mut found.row);
        let in_window = |lane: usize| Window::of(found.row[lane]) == Window::Shared;
        found.shared = match space {
            _ if is_shared => at.lanes,
            Space::Generic => lanes_where(at.lanes & !unknown.lanes(), in_window),
            _ => 0,
        };
        found.space = space;
        found.unknown = unknown;
        Ok(())
    }

    /// Whether the step read the same last time, and the warp has done nothing since.
    pub fn poll_is_futile(&self, at: At, reading: u64) -> bool {
        self.polls.is_futile(poll_site(at), reading, self.effects)
    }

    /// Notes a poll that failed, or a read of memory that may have been one. `reading` is a hash of
    /// what was polled and what was seen.
    pub fn fail_poll(&mut self, at: At, reading: u64, polled: Polled) -> Backoff {
        let attempt = Attempt {
            site: poll_site(at),
            reading,
            effects: self.effects,
            is_of_device_memory: matches!(
                polled,
                Polled::Word { location: Location::Global(_), .. }
            ),
            is_atomic: matches!(at.step.op, Op::Atomic(..)),
            is_bare_retry: at.step.is_bare_retry,
        };
        self.polls.fail(attempt, polled)
    }

    /// The polls at which its splits sleep.
    pub fn sleeping_polls(&self) -> impl Iterator<Item = PollSite> {
        let sleeping = self.splits.iter().filter(|split| split.sleeps());
        sleeping.map(|split| PollSite { pc: split.pc - 1, lanes: split.lanes.into() })
    }

    /// The first of those that reads global memory.
    pub fn sleeping_poll_of_device_memory(&self) -> Option<PollSite> {
        self.sleeping_polls()
            .find(|&site| self.polls.find(site).is_some_and(|it| it.attempt.is_of_device_memory))
    }
}
