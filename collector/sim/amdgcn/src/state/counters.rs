//! A wave's wait counters.
//!
//! Operations on one counter complete in order, and only a wait or a full counter proves
//! it. Scalar loads complete in any order, so they have a counter of their own that only 0 empties.

use trace_device::flow::Pc;
use trace_device::queue::WaitCounter;
use trace_formats::QueueId;

use crate::arch::target::Target;

/// The counters that results and LDS accesses arrive on. The values are the trace's queue ids.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Counter {
    #[default]
    Lds,
    Load,
    Scalar,
    /// Stores, on the targets that count them apart from loads.
    Store,
    /// The asynchronous copies of gfx1250 share a counter, but are in order only in each direction.
    AsyncLoad,
    AsyncStore,
    Tensor,
}

impl Counter {
    pub const ALL: [Self; 7] = [
        Self::Lds,
        Self::Load,
        Self::Scalar,
        Self::Store,
        Self::AsyncLoad,
        Self::AsyncStore,
        Self::Tensor,
    ];
    /// How many every target has. Only these deliver to registers.
    pub const COMMON: usize = 4;

    pub fn of(target: &Target) -> &'static [Self] {
        if target.features.is_cdna5 { &Self::ALL } else { &Self::ALL[..Self::COMMON] }
    }

    pub fn queue(self) -> QueueId {
        QueueId(self as u32)
    }

    /// Its name, and the instruction that empties it.
    pub fn spelling(self, target: &Target) -> (&'static str, &'static str) {
        match (self, target.generation >= 12) {
            (Self::Lds | Self::Scalar, false) => ("lgkmcnt", "s_waitcnt lgkmcnt(0)"),
            (Self::Load, false) => ("vmcnt", "s_waitcnt vmcnt(0)"),
            (Self::Store, false) => ("vscnt", "s_waitcnt_vscnt null, 0x0"),
            (Self::Lds, true) => ("dscnt", "s_wait_dscnt 0x0"),
            (Self::Load, true) => ("loadcnt", "s_wait_loadcnt 0x0"),
            (Self::Scalar, true) => ("kmcnt", "s_wait_kmcnt 0x0"),
            (Self::Store, true) => ("storecnt", "s_wait_storecnt 0x0"),
            (Self::AsyncLoad | Self::AsyncStore, _) => ("asynccnt", "s_wait_asynccnt 0x0"),
            (Self::Tensor, _) => ("tensorcnt", "s_wait_tensorcnt 0x0"),
        }
    }

    /// The instruction that leaves at most `count` operations outstanding.
    pub fn wait_for(self, count: u64, target: &Target) -> String {
        let count = count.min(self.capacity(target) - 1);
        let (_, wait) = self.spelling(target);
        wait.replace("(0)", &format!("({count})")).replace("0x0", &format!("{count:#x}"))
    }

    /// Modelled cycles from issue to completion.
    pub fn latency(self) -> u64 {
        match self {
            Self::Lds => 64,
            Self::Scalar => 100,
            _ => 500,
        }
    }

    /// The operations that it can hold. One more stalls until the oldest is complete.
    pub fn capacity(self, target: &Target) -> u64 {
        match self {
            Self::Lds if target.generation == 9 => 15,
            // A full counter does not say which of them has completed.
            Self::Scalar => u64::MAX,
            _ => 63,
        }
    }
}

#[derive(Clone)]
pub struct Counters {
    counters: [WaitCounter; Counter::COMMON],
    /// Those of gfx1250 alone.
    others: Vec<WaitCounter>,
    /// The number of the last operation on each that may complete out of order.
    out_of_order: [u64; Counter::ALL.len()],
    /// What LDS operations may take of a counter that they share with a scalar load.
    shared_capacity: Option<u64>,
    /// For each counter, the modelled cycle until which a delayed operation holds up later ones.
    busy_until: [u64; Counter::ALL.len()],
}

impl Counters {
    pub fn new(target: &Target) -> Self {
        let new = |counter: &Counter| WaitCounter::new(counter.capacity(target));
        Self {
            counters: std::array::from_fn(|index| new(&Counter::ALL[index])),
            others: Counter::of(target)[Counter::COMMON..].iter().map(new).collect(),
            out_of_order: [0; _],
            shared_capacity: (target.generation < 12).then(|| Counter::Lds.capacity(target) - 1),
            busy_until: [0; _],
        }
    }

    /// The counters that only gfx1250 has, if this is that.
    #[inline]
    pub fn asynchronous(&self) -> &'static [Counter] {
        &Counter::ALL[Counter::COMMON..][..self.others.len()]
    }

    pub fn wait_for_all(&mut self, at: Pc) {
        self.counters.iter_mut().chain(&mut self.others).for_each(|it| _ = it.wait(0, at));
    }

    /// Notes that the newest operation may overtake earlier ones, or be overtaken.
    pub fn note_out_of_order(&mut self, counter: Counter) {
        self.out_of_order[counter as usize] = self[counter].issued();
    }

    /// Whether only a wait for 0 proves anything.
    #[inline]
    pub fn is_out_of_order(&self, counter: Counter) -> bool {
        counter == Counter::Scalar
            || self[counter].is_outstanding(self.out_of_order[counter as usize])
    }

    /// A scalar operation that shares `lgkmcnt` issues only once that has room.
    pub fn make_room_for_scalar(&mut self, at: Pc) {
        if let Some(most) = self.shared_capacity {
            self[Counter::Lds].wait(most, at);
        }
    }

    /// Makes the operation that is about to issue at cycle `now` take `cycles` longer.
    pub fn delay(&mut self, counter: Counter, now: u64, cycles: u32) {
        let until = &mut self.busy_until[counter as usize];
        *until = (now + counter.latency()).max(*until) + u64::from(cycles);
    }

    /// Counts an operation of instruction `pc`, after any access that it makes has been recorded.
    #[inline(always)]
    pub fn issue(&mut self, counter: Counter, pc: Pc, lanes: u64, now: u64) {
        let done_cycle = self.busy_until[counter as usize].max(now + counter.latency());
        self[counter].issue(pc, lanes, done_cycle);
    }
}

impl std::ops::Index<Counter> for Counters {
    type Output = WaitCounter;

    #[inline]
    fn index(&self, counter: Counter) -> &WaitCounter {
        self.counters
            .get(counter as usize)
            .unwrap_or_else(|| &self.others[counter as usize - Counter::COMMON])
    }
}

impl std::ops::IndexMut<Counter> for Counters {
    #[inline]
    fn index_mut(&mut self, counter: Counter) -> &mut WaitCounter {
        match self.counters.get_mut(counter as usize) {
            Some(common) => common,
            None => &mut self.others[counter as usize - Counter::COMMON],
        }
    }
}
