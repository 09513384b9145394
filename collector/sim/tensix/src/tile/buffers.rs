//! Circular buffers: two 16-bit counters, and the pages that unpackers and packers are taken to
//! touch.
//!
//! The model follows no address counters. A page that a thread pushes or pops counts as touched by
//! the packs or unpacks that were pointed at it. If none was, it is charged to each unit's last
//! transfer, provided that the core had waited for the page before that instruction. Of other
//! pages, only the first bytes that a unit is pointed at are seen.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;

use trace_formats::{AccessKind, AgentId, ObjectId, ObjectKind, Op, Until};

use super::address::Counter;
use super::l1::L1;
use super::thread::{Thread, Transfer, Transfers};
use crate::arch::Arch;
use crate::input::layout::BufferConfig;
use crate::trace::{Issuer, SyncObject, TileName, Tracer, WorkQueue};

/// How many pages from a counter its poll is tried, where the buffer's size gives no bound.
const SEARCHED_PAGES: i64 = 4096;

#[derive(Debug, Default)]
struct Buffer {
    /// From the newest launch message.
    config: Option<BufferConfig>,
    /// How often its counters have been zeroed.
    generation: u32,
    counters: [CounterState; 2],
}

#[derive(Debug, Default)]
struct CounterState {
    /// Unlike the register, it does not wrap.
    pages: i64,
    writer: Option<AgentId>,
    /// How many instructions the thread had retired when it last moved the counter.
    moved_at: u64,
    /// Their limits ascend.
    reservations: VecDeque<Reservation>,
}

/// Pages that a core has waited for, and that its thread has yet to push or pop.
#[derive(Debug)]
struct Reservation {
    /// How far the wait allows the counter to move.
    limit: i64,
    /// How many instructions the core had pushed by then.
    pushed: u64,
}

impl Counter {
    fn other(self) -> Self {
        if self == Self::Received { Self::Acked } else { Self::Received }
    }

    /// The call that polls this counter.
    pub fn wait_label(self) -> &'static str {
        if self == Self::Received { "cb_wait_front" } else { "cb_reserve_back" }
    }
}

/// A count as the register holds it.
fn wrapped(pages: i64) -> u32 {
    u32::from(pages as u16)
}

pub struct CircularBuffers {
    tile: TileName,
    buffers: Vec<Buffer>,
}

impl CircularBuffers {
    pub fn new(tile: TileName, arch: &Arch) -> Self {
        Self { tile, buffers: (0..arch.buffers).map(|_| Buffer::default()).collect() }
    }

    pub fn configure(&mut self, configs: &[Option<BufferConfig>]) {
        debug_assert_eq!(configs.len(), self.buffers.len());
        self.buffers.iter_mut().zip(configs).for_each(|(buffer, &config)| buffer.config = config);
    }

    fn capacity(&self, number: usize) -> i64 {
        self.buffers[number].config.map_or(SEARCHED_PAGES, |config| config.pages.into())
    }

    fn state(&mut self, number: usize, counter: Counter) -> &mut CounterState {
        &mut self.buffers[number].counters[counter as usize]
    }

    fn pages(&self, number: usize, counter: Counter) -> i64 {
        self.buffers[number].counters[counter as usize].pages
    }

    pub fn read(&self, number: usize, counter: Counter) -> u32 {
        wrapped(self.pages(number, counter))
    }

    pub fn object(&self, tracer: &mut Tracer, number: usize) -> ObjectId {
        let Buffer { config, generation, .. } = self.buffers[number];
        let pages = config.map(|config| config.pages);
        let state = || ObjectKind::CircularBuffer { pages, start: 0, counter_bits: 16 };
        tracer.object_in_state(self.tile, SyncObject::CircularBuffer { number, generation }, state)
    }

    /// What a core needs that is stuck polling a counter. `passes` tries a value on its loop.
    pub fn missing_pages(
        &self,
        number: usize,
        counter: Counter,
        passes: impl Fn(u32) -> bool,
    ) -> Until {
        let now = self.pages(number, counter);
        let other = self.pages(number, counter.other());
        let mut later = now + 1..now + SEARCHED_PAGES;
        let needed = later.find(|&pages| passes(wrapped(pages))).unwrap_or(now + 1);
        match counter {
            Counter::Received => Until::AtLeast((needed - other).max(1) as u64),
            Counter::Acked => Until::Room((self.capacity(number) - other + needed).max(1) as u32),
        }
    }

    /// The least count that would have let `reader` past its load of a counter, unless that load
    /// orders nothing.
    pub fn least_passing_count(
        &self,
        number: usize,
        counter: Counter,
        reader: AgentId,
        passes: impl Fn(u32) -> bool,
    ) -> Option<i64> {
        let CounterState { pages: now, writer, .. } =
            self.buffers[number].counters[counter as usize];
        // No wait passes on an empty buffer or finds room in a full one, as the core itself counts.
        let failing =
            (now - self.capacity(number)..now).rev().find(|&pages| !passes(wrapped(pages)));
        // A load that is no wait still follows whoever else made the value.
        let is_from_another_agent = writer.is_some_and(|writer| writer != reader);
        failing.map(|failing| failing + 1).or(is_from_another_agent.then_some(now))
    }

    /// Records a wait for `least` pages on a counter, by a core that feeds `thread`.
    pub fn record_wait(
        &mut self,
        tracer: &mut Tracer,
        who: Issuer,
        number: usize,
        counter: Counter,
        least: i64,
        thread: Option<&Thread>,
    ) {
        let (until, limit) = match counter {
            Counter::Received => (Until::AtLeast(0), least),
            Counter::Acked => (Until::Room(0), least + self.capacity(number)),
        };
        let object = self.object(tracer, number);
        let seen = Some(wrapped(least.max(0)).into());
        tracer.wait(who.labelled(counter.wait_label()), object, Op::Wait { until, seen });
        let reservations = &mut self.state(number, counter.other()).reservations;
        if let Some(thread) = thread
            && reservations.back().is_none_or(|last| last.limit < limit)
        {
            reservations.push_back(Reservation { limit, pushed: thread.frontend.pushed_count() });
        }
    }

    /// A store to a counter. If a thread makes it, that comes with the L1 that its units touched.
    pub fn write(
        &mut self,
        tracer: &mut Tracer,
        who: Issuer,
        number: usize,
        counter: Counter,
        value: u32,
        thread: Option<(&mut Thread, &mut L1)>,
    ) {
        let before = self.pages(number, counter);
        let count = wrapped(i64::from(value) - before);
        // A kernel's counter also comes to zero by wrapping, but by no more than a full buffer.
        let is_zeroing =
            value == 0 && (!who.in_kernel() || i64::from(count) > self.capacity(number));
        if is_zeroing {
            self.buffers[number].generation += 1;
            *self.state(number, counter) = CounterState::default();
            return;
        }
        if count == 0 {
            return;
        }
        let object = self.object(tracer, number);
        let pages = before..before + i64::from(count);
        if let Some((thread, l1)) = thread {
            self.buffers[number].record_pages(tracer, thread, l1, counter, pages.clone());
        }
        let state = self.state(number, counter);
        state.pages = pages.end;
        state.writer = Some(who.agent);
        state.reservations.retain(|reservation| reservation.limit > pages.end);
        let (label, op) = match counter {
            Counter::Received => ("cb_push_back", Op::Post { count }),
            Counter::Acked => ("cb_pop_front", Op::Get { count }),
        };
        tracer.signal(who.labelled(label), object, op, None);
    }
}

impl Buffer {
    /// Records the accesses of the transfers behind a thread's push or pop of `pages`.
    fn record_pages(
        &mut self,
        tracer: &mut Tracer,
        thread: &mut Thread,
        l1: &mut L1,
        counter: Counter,
        pages: Range<i64>,
    ) {
        let Some(config) = self.config else { return };
        let pages = pages.start..pages.end.min(pages.start + i64::from(config.pages));
        let (kind, units) = match counter {
            Counter::Received => (AccessKind::Write, &[WorkQueue::Packer][..]),
            Counter::Acked => {
                (AccessKind::Read, &[WorkQueue::Unpacker(0), WorkQueue::Unpacker(1)][..])
            }
        };
        let state = &mut self.counters[counter as usize];
        let mut charge = |transfer: &Transfer, unit, run: Range<u32>| {
            let access = l1.range(kind, run.start, run.len() as u32).on(unit);
            tracer.fill_placeholder(transfer.who, transfer.sequence, access)
        };
        let mut charged = BTreeSet::new();
        for &unit in units {
            let Some(transfers) = thread.transfers.get_mut(&unit) else { continue };
            for run in byte_runs(config, pages.clone()) {
                for (address, transfer) in transfers.by_address.extract_if(run, |_, _| true) {
                    let page = address - (address - config.address) % config.page_bytes;
                    if charge(&transfer, unit, page..page + config.page_bytes) {
                        charged.insert(page);
                    }
                }
            }
        }
        for &unit in units {
            let Some(Transfers { last, .. }) = thread.transfers.get(&unit) else { continue };
            for run in byte_runs(config, state.touched_by(last, config, pages.clone())) {
                let mut start = run.start;
                for end in charged.range(run.clone()).copied().chain([run.end]) {
                    if start < end {
                        charge(last, unit, start..end);
                    }
                    start = end + config.page_bytes;
                }
            }
        }
        state.moved_at = thread.frontend.retired_count();
        if counter == Counter::Received {
            byte_runs(config, pages).for_each(|run| l1.ram.forget(run.start, run.len() as u32));
        }
    }
}

impl CounterState {
    /// Those of `pages` that an unpack or a pack is taken to have touched.
    fn touched_by(
        &self,
        transfer: &Transfer,
        config: BufferConfig,
        pages: Range<i64>,
    ) -> Range<i64> {
        debug_assert!(self.reservations.iter().is_sorted_by_key(|reservation| reservation.limit));
        let earlier = self.reservations.iter().filter(|it| it.pushed < transfer.number);
        let reserved_ends = earlier.map(|reservation| reservation.limit);
        let offset = transfer.address.checked_sub(config.address);
        let pointed_at = offset.map(|offset| offset / config.page_bytes);
        // A transfer from before the last push or pop was pointed at that lap's page.
        let is_of_this_lap = transfer.number > self.moved_at;
        let is_pointed_at = |page: &i64| Some(*page as u32 % config.pages) == pointed_at;
        let pointed_end =
            pages.clone().find(is_pointed_at).filter(|_| is_of_this_lap).map(|page| page + 1);
        pages.start..reserved_ends.chain(pointed_end).max().unwrap_or(0).min(pages.end)
    }
}

/// The addresses of at most one lap of pages: two runs if they wrap.
fn byte_runs(config: BufferConfig, pages: Range<i64>) -> impl Iterator<Item = Range<u32>> {
    debug_assert!(pages.end - pages.start <= config.pages.into());
    let first = (pages.start % i64::from(config.pages)) as u32;
    let end = first + (pages.end - pages.start).max(0) as u32;
    let address = move |page: u32| config.address + page * config.page_bytes;
    let runs = [first..end.min(config.pages), 0..end.saturating_sub(config.pages)];
    runs.into_iter()
        .filter(|run| !run.is_empty())
        .map(move |run| address(run.start)..address(run.end))
}
