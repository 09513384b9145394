//! Where one group's accesses to global memory go.

use std::cell::{RefCell, RefMut};
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};
use trace_formats::ObjectId;

use super::access::LaneRows;
use super::summary::{Summary, Unplaced};
use super::{Extent, GlobalAccess};
use crate::cohort::contested::Contested;
use crate::cohort::written::Written;
use crate::compute::{Class, Console, Effect, Shared, Stage};
use crate::{DeviceMemory, Numbers, Taint};

/// A group that has observed more words than this is woken by any write.
const MOST_WATCHED: usize = 256;
/// A group that has read the same this often waits, although its loop may have another way out.
const SPIN_REPEATS: u32 = 1 << 10;

/// Where one group's accesses to global memory go. By default it is closed, and they go nowhere.
#[derive(Default)]
pub struct Port {
    summary: Option<Summary>,
    pub(super) checks_bounds: bool,
    /// In a cohort.
    pub(crate) watch: Option<Watch>,
    /// In a cohort of which some buffer starts with no contents.
    pub(crate) written: Option<Rc<RefCell<Written>>>,
    /// In a cohort's second run.
    pub(super) seat: Option<Seat>,
    /// In a launch that is computed.
    shared: Option<Rc<RefCell<Shared>>>,
    /// How far the group has come through the handshake of a dependent launch.
    pub stage: Stage,
}

/// A group's part in the trace of a cohort.
pub(super) struct Seat {
    pub contested: Rc<RefCell<Contested>>,
    pub is_recorded: bool,
    /// The instructions that have been recorded to leave a buffer.
    pub overruns: FxHashSet<u32>,
    /// Likewise to read what nothing wrote, if that is to be recorded.
    pub early_reads: Option<FxHashSet<u32>>,
    /// The lanes in which the last access did so, each with the address.
    pub unwritten: Vec<(usize, u64)>,
}

/// The words that a group has observed since its pollers were last woken.
#[derive(Debug, Default)]
pub(crate) struct Watch {
    readings: FxHashMap<u64, Reading>,
    has_overflowed: bool,
    /// How often it has read nothing new.
    repeats: u32,
    /// The line of the last observation.
    pub line: u32,
}

/// What a word held.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Reading {
    address: u64,
    bytes: usize,
    value: (u64, Taint),
}

impl Reading {
    pub fn is_stale(&self, memory: &DeviceMemory) -> bool {
        memory.read_number(self.address, self.bytes) != self.value
    }
}

impl Watch {
    /// All that its polls have read, if that is known.
    pub fn readings(&self) -> Option<impl Iterator<Item = Reading>> {
        let is_known = !self.has_overflowed && !self.readings.is_empty();
        is_known.then(|| self.readings.values().copied())
    }

    pub fn spins(&self) -> bool {
        self.repeats >= SPIN_REPEATS
    }

    pub fn clear(&mut self) {
        self.readings.clear();
        self.has_overflowed = false;
        self.repeats = 0;
    }

    fn add(&mut self, access: &GlobalAccess, memory: &DeviceMemory) {
        let mut is_repeat = true;
        access.for_each_span(|_, span| {
            for address in span.clone().step_by(8) {
                let bytes = (span.end - address).min(8) as usize;
                let reading = Reading { address, bytes, value: memory.read_number(address, bytes) };
                self.has_overflowed |= self.readings.len() == MOST_WATCHED;
                // The first reading stays, since another agent may sleep on it.
                is_repeat &= !self.has_overflowed
                    && self.readings.get(&address).is_some_and(|first| *first == reading);
                if !self.has_overflowed {
                    self.readings.entry(address).or_insert(reading);
                }
            }
        });
        self.repeats = self.repeats.saturating_add(is_repeat.into());
        self.line = access.line;
    }
}

impl Port {
    /// A port that keeps a summary.
    pub(crate) fn open(checks_bounds: bool) -> Self {
        Self { summary: Some(Summary::default()), checks_bounds, ..Self::default() }
    }

    /// The port of a group of a launch that is computed.
    pub(crate) fn of_computed_launch(shared: Rc<RefCell<Shared>>) -> Self {
        Self { watch: Some(Watch::default()), shared: Some(shared), ..Self::open(true) }
    }

    /// Where a launch that is computed prints.
    pub fn console(&self) -> Option<RefMut<'_, Console>> {
        Some(RefMut::map(self.shared.as_ref()?.borrow_mut(), |shared| &mut shared.console))
    }

    /// Makes it a part of a cohort's second run.
    pub(crate) fn seat(
        &mut self,
        contested: Rc<RefCell<Contested>>,
        is_recorded: bool,
        reports_unwritten: bool,
    ) {
        self.seat = Some(Seat {
            contested,
            is_recorded,
            overruns: FxHashSet::default(),
            early_reads: reports_unwritten.then(FxHashSet::default),
            unwritten: Vec::new(),
        });
    }

    pub(crate) fn take_summary(&mut self) -> Summary {
        self.summary.take().unwrap_or_default()
    }

    /// Whether accesses to global memory are wanted at all.
    #[inline]
    pub fn is_open(&self) -> bool {
        self.summary.is_some()
    }

    /// Whether the group runs in a cohort. Its flags in global memory are then the cohort's, and
    /// the simulator records no event on them but a wait that never returns.
    #[inline]
    pub fn is_in_cohort(&self) -> bool {
        self.watch.is_some() && self.shared.is_none()
    }

    /// Takes note of an access, which has already done to `memory` what it does. Returns whether
    /// it must also be passed to [`Recorder::record_global`](crate::Recorder::record_global).
    #[inline]
    pub fn note(&mut self, access: &GlobalAccess, memory: &DeviceMemory) -> bool {
        let is_empty = access.lanes == 0 || matches!(access.extent, Extent::Rows([]));
        let Some(summary) = self.summary.as_mut().filter(|_| !is_empty) else { return false };
        if let Some(watch) = self.watch.as_mut().filter(|_| access.observes) {
            watch.add(access, memory);
        }
        if access.is_futile {
            return false;
        }
        let bytes = &access.coalesced();
        if let Some(shared) = &self.shared {
            shared.borrow_mut().touched.add(access, bytes, self.stage);
        }
        let is_inside = summary.add(access, bytes, memory, self.checks_bounds);
        let written = self.written.as_ref();
        let unwritten = written.map(|it| it.borrow_mut().add(access, memory)).unwrap_or_default();
        if !unwritten.is_empty() {
            summary.strays.insert(access.instruction);
        }
        match &mut self.seat {
            None => false,
            Some(seat) if seat.is_recorded => {
                seat.unwritten = unwritten;
                let is_faulty = !is_inside || !seat.unwritten.is_empty();
                is_faulty || seat.contested.borrow().meets(&bytes.hull())
            }
            Some(seat) => {
                seat.contested.borrow_mut().pass_on(access, memory);
                false
            }
        }
    }

    /// In a launch that is computed, reads `from` and [notes](Self::note) it as a weak
    /// [load of an input](super::Operation::LoadOfInput). Returns whether it has, which it does
    /// only if all are aligned and known and lie inside one buffer.
    #[inline(always)]
    pub fn load_input<const N: usize>(
        &mut self,
        instruction: u32,
        from: &Numbers<N>,
        memory: &DeviceMemory,
        numbers: &mut [u64; N],
    ) -> bool {
        let Self {
            summary: Some(summary), shared: Some(shared), seat: None, written: None, ..
        } = self
        else {
            return false;
        };
        // Every lane is as well aligned in its buffer as the first.
        let is_aligned = from.first_address() & (from.bytes as u64 - 1) == 0;
        let buffer = memory.read_near_numbers(from, numbers);
        let Some(buffer) = buffer.filter(|it| is_aligned && !it.is_freed) else { return false };
        summary.reach(instruction);
        summary.reads_workspace |= buffer.starts_unwritten;
        let class = Class { effect: Effect::Read, observes: false, stage: self.stage };
        let rows = LaneRows::new(from.lanes, from.addresses, from.bytes as u32);
        shared.borrow_mut().touched.add_lanes(class, instruction, &rows, from.offset);
        true
    }

    /// Takes note that the address of an access has `taint`, or whether it runs. The lanes of which
    /// that is so must be left out of [`note`](Self::note), since a guess is no evidence.
    pub fn note_unknown(&mut self, instruction: u32, line: u32, taint: Taint) {
        if let Some(summary) = &mut self.summary {
            summary.add_unplaced(instruction, line, Unplaced::Unknown(taint));
        }
    }

    /// The cohort's flag at `address`, for a wait that never returns. If there is none, no other
    /// thread writes that word, and the simulator names it as it does in a group that runs alone.
    pub fn flag(&self, address: u64) -> Option<ObjectId> {
        self.seat.as_ref()?.contested.borrow().flag_at(address)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use trace_formats::AgentId;

    use super::*;
    use crate::global::Operation;
    use crate::ones;

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn a_load_of_an_input_is_a_read_and_a_note(
            first in 0..3000u64,
            steps in prop::array::uniform32(prop::sample::select(vec![0, 1, 1, 1, 9, -8])),
            lanes in 1..=u64::from(u32::MAX),
            offset in -8..8i64,
        ) {
            let mut memory = DeviceMemory::lasting();
            let start = memory.allocate_buffer("input", 4 * 3000).unwrap();
            let data = Vec::from_iter((0..3000).flat_map(u32::to_le_bytes));
            memory.store(start, &data, Taint::KNOWN);
            let mut address = start + 4 * first;
            let moved = steps.map(|step: i64| {
                address = address.wrapping_add_signed(4 * step);
                address
            });
            let offset = offset as u64;
            let addresses = &moved.map(|address| address.wrapping_sub(offset));
            let [mut fast, mut plain] = [(); 2].map(|()| Port::of_computed_launch(Rc::default()));
            let mut numbers = [0; 32];
            let from = Numbers { lanes, addresses, offset, bytes: 4 };
            let has_loaded = fast.load_input(7, &from, &memory, &mut numbers);
            let is_inside = |lane: usize| (start..start + 4 * 3000).contains(&moved[lane]);
            prop_assert_eq!(has_loaded, ones(lanes).all(is_inside));
            if has_loaded {
                prop_assert!(ones(lanes).all(|lane| numbers[lane] == (moved[lane] - start) / 4));
                let access = GlobalAccess {
                    instruction: 7,
                    line: 1,
                    agent: AgentId(0),
                    lanes,
                    extent: Extent::Lanes { addresses: &moved, bytes: 4 },
                    operation: Operation::LoadOfInput,
                    observes: false,
                    is_detached: false,
                    is_futile: false,
                };
                prop_assert!(!plain.note(&access, &memory));
            }
            let [fast, plain] = [fast, plain].map(|mut port| {
                let summary = format!("{:?}", port.take_summary());
                (summary, port.shared.unwrap().take().touched.finish())
            });
            prop_assert_eq!(fast, plain);
        }
    }
}
