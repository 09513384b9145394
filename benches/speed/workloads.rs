//! Generated traces. Groups differ from each other, so nothing is won by skipping copies.

use std::path::Path;

use fastrand::Rng;
use trace_formats::*;

/// Writes one group of a workload.
pub type Generator = fn(&mut dyn Sink, Size, &mut Rng);

#[derive(Clone, Copy, Debug)]
pub struct Size {
    pub groups: u64,
    pub rounds: u32,
    /// How many copies of the loop body there are, each with sites of its own.
    pub unrolled: u32,
    /// Every round has a race.
    pub racy: bool,
}

pub fn write(path: &Path, generator: Generator, size: Size) {
    let mut trace = TraceWriter::create(path, &Header::new("benchmark")).unwrap();
    (0..size.groups).for_each(|group| generator(&mut trace, size, &mut Rng::with_seed(group)));
    trace.commit().unwrap();
}

const WAVES: u32 = 8;
const TILE: u32 = 1 << 15;

/// A workgroup of waves with one memory, one in-order queue and one barrier.
struct Workgroup<'a> {
    writer: GroupWriter<'a>,
    barrier: ObjectId,
    site: SiteId,
}

impl<'a> Workgroup<'a> {
    fn new(sink: &'a mut dyn Sink, agents: u32, bytes: u32) -> Self {
        let mut group = Group::new("workgroup");
        group.agents = (0..agents).map(|wave| Agent::new(format!("wave {wave}"), 64)).collect();
        group.add_memory(Memory::new("LDS", bytes));
        group.add_queue(Queue::new("lgkmcnt"));
        group.queues[0].in_order = true;
        let members = (0..WAVES.min(agents)).map(AgentId).collect();
        let barrier = group.add_object(Object::new("s_barrier", ObjectKind::Barrier { members }));
        let site = group.add_site(Site::new("s_barrier"));
        Self { writer: GroupWriter::new(sink, group), barrier, site }
    }

    fn sites(&mut self, count: u32) -> Vec<SiteId> {
        let add = |_| {
            let mut site = Site::new("ds_access");
            site.line = Some(self.writer.group().sites.len() as u32);
            self.writer.add_site(site)
        };
        (0..count).map(add).collect()
    }

    fn define(
        &mut self,
        wave: u32,
        site: SiteId,
        kind: AccessKind,
        base: u32,
        mut offset: impl FnMut(u32) -> u32,
    ) -> AccessId {
        let footprint = (0..64).map(|lane| Span::new(lane as u8, offset(lane), 4)).collect();
        let mut access = Access::new(site, kind, MemoryId(0), base, footprint);
        access.queue = Some(QueueId(0));
        self.writer.define(AgentId(wave), access)
    }

    fn drain(&mut self, wave: u32, pending: u32) {
        self.writer
            .event(AgentId(wave), &Event::new(self.site, Op::Drain { queue: QueueId(0), pending }));
    }

    fn meet(&mut self, wave: u32, pending: u32) {
        self.drain(wave, pending);
        self.writer
            .event(AgentId(wave), &Event::on(self.barrier, self.site, Op::Meet { expected: None }));
    }

    fn finish(mut self) {
        for agent in 0..self.writer.group().agents.len() as u32 {
            self.drain(agent, 0);
            self.writer.event(AgentId(agent), &Event::new(self.site, Op::Exit));
        }
        self.writer.finish().unwrap();
    }
}

/// A double-buffered GEMM: each wave fills its eighth of one tile and reads three eighths of the
/// other.
fn gemm(sink: &mut dyn Sink, size: Size, rng: &mut Rng, dropped_percent: u8, has_loner: bool) {
    let mut group = Workgroup::new(sink, WAVES + u32::from(has_loner), 2 * TILE + 256);
    let swizzle = rng.u32(..64);
    let sites = group.sites(64 * size.unrolled);
    let body = |group: &mut Workgroup, wave: u32, copy: u32| -> Vec<AccessId> {
        let access = |slot: u32| {
            let (kind, tile, row) = match slot {
                0..16 => (AccessKind::Write, copy % 2, 16 * wave + slot),
                _ => (AccessKind::Read, 1 - copy % 2, (16 * wave + slot) % 128),
            };
            let site = sites[(64 * (copy / 2) + slot) as usize];
            group.define(wave, site, kind, tile * TILE + 256 * row, |lane| 4 * (lane ^ swizzle))
        };
        (0..64).map(access).collect()
    };
    let mut bodies = vec![(u32::MAX, Vec::new()); (2 * size.unrolled * WAVES) as usize];
    for (round, wave) in
        (0..size.rounds).flat_map(|round| (0..WAVES).map(move |wave| (round, wave)))
    {
        let copy = round % (2 * size.unrolled);
        let era = group.writer.era(AgentId(wave));
        let (known_era, ids) = &mut bodies[(copy * WAVES + wave) as usize];
        if *known_era != era {
            *known_era = era;
            *ids = body(&mut group, wave, copy);
        }
        for &id in ids.iter().filter(|_| dropped_percent == 0 || rng.u8(..100) >= dropped_percent) {
            group.writer.access(AgentId(wave), id);
        }
        group.meet(wave, if size.racy { 4 } else { 0 });
        if has_loner && wave == 0 {
            let id = group.define(WAVES, sites[0], AccessKind::Write, 2 * TILE, |lane| 4 * lane);
            group.writer.access(AgentId(WAVES), id);
        }
    }
    group.finish();
}

pub fn regular_gemm(sink: &mut dyn Sink, size: Size, rng: &mut Rng) {
    gemm(sink, size, rng, 0, false);
}

/// A quarter of the accesses are dropped at random, so no run repeats.
pub fn irregular_gemm(sink: &mut dyn Sink, size: Size, rng: &mut Rng) {
    gemm(sink, size, rng, 25, false);
}

/// One more agent runs beside the GEMM and never synchronises.
pub fn gemm_with_loner(sink: &mut dyn Sink, size: Size, rng: &mut Rng) {
    gemm(sink, size, rng, 0, true);
}

/// Each wave reads a common tile and rewrites its own, in random order, with no barrier at all.
pub fn no_barrier(sink: &mut dyn Sink, size: Size, rng: &mut Rng) {
    let mut group = Workgroup::new(sink, WAVES, 2 * TILE);
    let sites = group.sites(64);
    for wave in 0..WAVES {
        let access = |slot: u32| {
            let (kind, base) = match slot {
                0 if size.racy => (AccessKind::Read, TILE + 256 * 16 * ((wave + 1) % WAVES) + 256),
                0..32 => (
                    [AccessKind::Read, AccessKind::Write][slot as usize % 2],
                    TILE + 256 * (16 * wave + slot % 16),
                ),
                _ => (AccessKind::Read, 256 * slot),
            };
            group.define(wave, sites[slot as usize], kind, base, |lane| 4 * lane)
        };
        let ids: Vec<_> = (0..64).map(access).collect();
        (0..64 * size.rounds)
            .for_each(|_| group.writer.access(AgentId(wave), ids[rng.usize(..64)]));
    }
    group.finish();
}

/// Every access has a new footprint: writes within the wave's own words, then reads of anybody's.
pub fn scatter(sink: &mut dyn Sink, size: Size, rng: &mut Rng) {
    let mut group = Workgroup::new(sink, WAVES, 2 * TILE);
    let sites = group.sites(2);
    for (round, wave) in
        (0..size.rounds).flat_map(|round| (0..WAVES).map(move |wave| (round, wave)))
    {
        for _ in 0..8 {
            let id = match round % 2 {
                0 => group.define(wave, sites[0], AccessKind::Write, 0, |_| {
                    4 * (rng.u32(..TILE / 16) * WAVES + wave)
                }),
                _ => group.define(wave, sites[1], AccessKind::Read, 0, |_| 4 * rng.u32(..TILE / 2)),
            };
            group.writer.access(AgentId(wave), id);
        }
        group.meet(wave, u32::from(size.racy && round % 2 == 1));
    }
    group.finish();
}

/// A chain of stages. Each reads eight rows from the one before and writes eight for the next.
fn pipeline(sink: &mut dyn Sink, size: Size, rng: &mut Rng, stages: u32) {
    let mut group = Workgroup::new(sink, stages, 4096 * stages);
    let sites = group.sites(16);
    let swizzle = rng.u32(..64);
    let semaphore = |stage| {
        Object::new(
            format!("stage {stage}"),
            ObjectKind::Semaphore { value: 0, max: Some(2), ceiling: 15 },
        )
    };
    let semaphores: Vec<_> =
        (1..stages).map(|stage| group.writer.add_object(semaphore(stage))).collect();
    for stage in 0..stages {
        let input = stage
            .checked_sub(1)
            .map(|link| (link, AccessKind::Read, Until::AtLeast(1), Op::Get { count: 1 }));
        let output = (stage + 1 < stages).then_some((
            stage,
            AccessKind::Write,
            Until::Room(1),
            Op::Post { count: 1 },
        ));
        let side = |(link, kind, until, signal): (u32, AccessKind, Until, Op)| {
            let site =
                |row: u32| sites[(row % 8 + if kind == AccessKind::Read { 0 } else { 8 }) as usize];
            let rows: Vec<_> = (0..16)
                .map(|row| {
                    group.define(stage, site(row), kind, 4096 * link + 256 * row, |lane| {
                        4 * (lane ^ swizzle)
                    })
                })
                .collect();
            (
                semaphores[link as usize],
                rows,
                Op::Wait { until, seen: None },
                signal,
                u32::from(size.racy && kind == AccessKind::Write),
            )
        };
        let sides: Vec<_> = input.into_iter().chain(output).map(side).collect();
        for round in 0..size.rounds as usize {
            for (semaphore, rows, wait, signal, pending) in &sides {
                group.writer.event(AgentId(stage), &Event::on(*semaphore, group.site, *wait));
                rows[8 * (round % 2)..][..8]
                    .iter()
                    .for_each(|&id| group.writer.access(AgentId(stage), id));
                group.drain(stage, *pending);
                group.writer.event(AgentId(stage), &Event::on(*semaphore, group.site, *signal));
            }
        }
    }
    group.finish();
}

pub fn pipeline_of_3(sink: &mut dyn Sink, size: Size, rng: &mut Rng) {
    pipeline(sink, size, rng, 3);
}

pub fn pipeline_of_64(sink: &mut dyn Sink, size: Size, rng: &mut Rng) {
    pipeline(sink, size, rng, 64);
}
