//! Circular buffers: two 16-bit counters, and the pages that unpackers and packers are taken to
//! touch.
//!
//! The model follows no address counters. Pages that a thread pushes count as written by its last
//! pack, and pages that it pops as read by each unpacker's last unpack, if the core had waited for
//! those pages before that instruction or had pointed the unit at them. Of other pages, only the
//! first bytes that a unit is pointed at are seen.

use std::collections::VecDeque;
use std::ops::Range;

use trace_formats::{AccessKind, AgentId, Op, Until};

use super::address::Side;
use super::units::Work;
use super::{Role, Tile, Turn};
use crate::arch::CoreId;
use crate::input::layout::BufferShape;
use crate::riscv::Load;
use crate::trace::{Actor, Key, Path, Touch};

/// How far from a counter its poll is tried where the buffer's size gives no bound.
const FAR: i64 = 4096;

#[derive(Debug, Default)]
pub struct Buffer {
    /// How often its counters have been zeroed.
    life: u32,
    sides: [Counter; 2],
}

#[derive(Debug, Default)]
struct Counter {
    /// Unlike the register, it does not wrap.
    pages: i64,
    writer: Option<AgentId>,
    /// The number of the thread's instruction that last moved it.
    moved_at: u64,
    /// How far waits have allowed it to move, each with how many instructions the core had pushed
    /// by then.
    grants: VecDeque<(i64, u64)>,
}

impl Side {
    fn other(self) -> Self {
        if self == Self::Pushed { Self::Popped } else { Self::Pushed }
    }

    /// The call that polls this counter.
    pub(super) fn wait_name(self) -> &'static str {
        if self == Self::Pushed { "cb_wait_front" } else { "cb_reserve_back" }
    }
}

fn wrapped(pages: i64) -> u32 {
    u32::from(pages as u16)
}

impl Tile {
    pub(super) fn shape(&self, number: usize) -> Option<BufferShape> {
        self.launch.as_ref()?.buffers[number]
    }

    fn capacity(&self, number: usize) -> i64 {
        self.shape(number).map_or(FAR, |shape| shape.pages.into())
    }

    pub(super) fn buffer_key(&self, number: usize) -> Key {
        Key::Buffer { number, life: self.buffers[number].life }
    }

    fn pages(&self, number: usize, side: Side) -> i64 {
        self.buffers[number].sides[side as usize].pages
    }

    pub(super) fn counter(&self, number: usize, side: Side) -> u32 {
        wrapped(self.pages(number, side))
    }

    /// What a core that is stuck polling a counter needs.
    pub(super) fn missing_pages(
        &self,
        core: CoreId,
        number: usize,
        side: Side,
        load: Load,
    ) -> Until {
        let now = self.pages(number, side);
        let other = self.pages(number, side.other());
        let needed = (now + 1..now + FAR)
            .find(|&pages| self.passes(core, load, wrapped(pages)))
            .unwrap_or(now + 1);
        match side {
            Side::Pushed => Until::AtLeast((needed - other).max(1) as u64),
            Side::Popped => Until::Room((self.capacity(number) - other + needed).max(1) as u32),
        }
    }
}

impl Turn<'_, '_> {
    /// Records a load of a counter that did not keep the core waiting, with the least count that
    /// would do.
    pub(super) fn read_counter(&mut self, id: CoreId, number: usize, side: Side, load: Load) {
        let who = self.core_actor(id).doing(side.wait_name());
        let tile = &*self.tile;
        let now = tile.pages(number, side);
        let capacity = tile.capacity(number);
        let writer = tile.buffers[number].sides[side as usize].writer;
        let passes = |pages| tile.passes(id, load, wrapped(pages));
        // No wait passes on an empty buffer or finds room in a full one, as the core itself counts.
        let least =
            (now - capacity..now).rev().find(|&pages| !passes(pages)).map(|failing| failing + 1);
        if least.is_none() && writer.is_none_or(|writer| writer == who.agent) {
            return;
        }
        let least = least.unwrap_or(now);
        let (until, limit) = match side {
            Side::Pushed => (Until::AtLeast(0), least),
            Side::Popped => (Until::Room(0), least + capacity),
        };
        let object = self.object(self.tile.buffer_key(number));
        self.trace.wait(who, object, Op::Wait { until, seen: Some(wrapped(least.max(0)).into()) });
        let grants = &mut self.tile.buffers[number].sides[side.other() as usize].grants;
        if let Some(thread) =
            id.thread().filter(|_| grants.back().is_none_or(|&(last, _)| last < limit))
        {
            grants.push_back((limit, self.tile.threads[thread].pushed));
        }
    }

    pub(super) fn write_counter(&mut self, who: Actor, number: usize, side: Side, value: u32) {
        let before = self.tile.pages(number, side);
        let count = wrapped(i64::from(value) - before);
        if value == 0 && (!who.in_kernel() || i64::from(count) > self.tile.capacity(number)) {
            let buffer = &mut self.tile.buffers[number];
            buffer.life = buffer.life + 1;
            buffer.sides[side as usize] = Counter::default();
            return;
        }
        if count == 0 {
            return;
        }
        let object = self.object(self.tile.buffer_key(number));
        let pages = before..before + i64::from(count);
        if let Some(thread) =
            (0..3).find(|&thread| self.tile.agent(Role::Thread(thread)) == who.agent)
        {
            self.record_pages(thread, number, side, pages.clone());
        }
        let counter = &mut self.tile.buffers[number].sides[side as usize];
        counter.pages = pages.end;
        counter.writer = Some(who.agent);
        counter.grants.retain(|&(limit, _)| limit > pages.end);
        match side {
            Side::Pushed => {
                self.trace.signal(who.doing("cb_push_back"), object, Op::Post { count }, None)
            }
            Side::Popped => {
                self.trace.signal(who.doing("cb_pop_front"), object, Op::Get { count }, None)
            }
        }
    }

    fn record_pages(&mut self, thread: usize, number: usize, side: Side, pages: Range<i64>) {
        let Some(shape) = self.tile.shape(number) else { return };
        let pages = pages.start..pages.end.min(pages.start + i64::from(shape.pages));
        let state = &self.tile.threads[thread];
        let memory = self.tile.l1_memory;
        let (kind, units) = match side {
            Side::Pushed => (AccessKind::Write, &[Path::Packer][..]),
            Side::Popped => (AccessKind::Read, &[Path::Unpacker(0), Path::Unpacker(1)][..]),
        };
        let counter = &mut self.tile.buffers[number].sides[side as usize];
        for (&path, work) in
            units.iter().filter_map(|path| Some((path, state.last_work.get(path)?)))
        {
            for run in byte_runs(shape, counter.touched_by(work, shape, pages.clone())) {
                let touch = Touch::new(kind, memory, run.start, run.len() as u32).on(path);
                self.trace.fill_slot(work.who, work.serial, touch);
            }
        }
        counter.moved_at = state.passed;
        if side == Side::Pushed {
            byte_runs(shape, pages)
                .for_each(|run| self.tile.l1.forget(run.start, run.len() as u32));
        }
    }
}

impl Counter {
    /// Those of `pages` that an unpack or a pack is taken to have touched.
    fn touched_by(&self, work: &Work, shape: BufferShape, pages: Range<i64>) -> Range<i64> {
        let granted = self
            .grants
            .iter()
            .filter(|&&(_, pushed)| pushed < work.number)
            .map(|&(limit, _)| limit);
        let pointed_at =
            work.address.checked_sub(shape.address).map(|offset| offset / shape.page_bytes);
        let is_pointed_at = |page: &i64| Some(*page as u32 % shape.pages) == pointed_at;
        let pointed = pages.clone().find(is_pointed_at).filter(|_| work.number > self.moved_at);
        pages.start..granted.chain(pointed.map(|page| page + 1)).max().unwrap_or(0).min(pages.end)
    }
}

/// The addresses of at most one lap of pages: two runs if they wrap.
fn byte_runs(shape: BufferShape, pages: Range<i64>) -> impl Iterator<Item = Range<u32>> {
    let first = (pages.start % i64::from(shape.pages)) as u32;
    let end = first + (pages.end - pages.start).max(0) as u32;
    let address = move |page: u32| shape.address + page * shape.page_bytes;
    let runs = [first..end.min(shape.pages), 0..end.saturating_sub(shape.pages)];
    runs.into_iter()
        .filter(|run| !run.is_empty())
        .map(move |run| address(run.start)..address(run.end))
}
