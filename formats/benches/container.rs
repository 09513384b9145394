//! Times writing and decoding containers: `cargo bench -p trace-formats`.
//!
//! Times are the thread's CPU time where Linux reports it, and the best of a few runs.

use std::hint::black_box;
use std::time::Instant;

use trace_formats::*;

const WAVES: u32 = 8;

type Workload = fn(&mut GroupWriter, u32) -> u64;

fn main() {
    let folder = tempfile::tempdir().expect("a temporary folder");
    let path = folder.path().join("bench.trace.zst");
    let workloads: [(&str, Workload, u32); 6] = [
        ("regular GEMM, a tenth", |writer, tiles| gemm(writer, tiles, 0), 2_000),
        ("regular GEMM", |writer, tiles| gemm(writer, tiles, 0), 20_000),
        ("regular GEMM, ten times", |writer, tiles| gemm(writer, tiles, 0), 200_000),
        ("GEMM, a quarter dropped", |writer, tiles| gemm(writer, tiles, 64), 20_000),
        ("timings alone", timings, 200_000),
        ("random scatter", scatter, 25_000),
    ];
    println!(
        "{:26}{:>12}{:>12}{:>10}{:>11}{:>14}",
        "", "events", "bytes/event", "write ms", "decode ms", "reader KiB"
    );
    for (name, workload, rounds) in workloads {
        let mut events = 0;
        let write = best_ms(|| {
            let mut file =
                TraceWriter::create(&path, &Header::new("benchmark")).expect("a new file");
            let mut writer = GroupWriter::new(&mut file, tables());
            events = workload(&mut writer, rounds);
            writer.finish().and_then(|()| file.commit()).expect("room on the disk");
        });
        // Writing 5 here makes Linux forget the peak so far.
        let _ = std::fs::write("/proc/self/clear_refs", "5");
        let decode =
            best_ms(|| assert_eq!(decode(&TraceFile::open(&path).expect("our file")), events));
        let size = path.metadata().expect("our file").len() as f64 / events as f64;
        println!(
            "{name:26}{events:12}{size:12.3}{write:10.1}{decode:11.1}{:>14}",
            peak_kib().unwrap_or_default()
        );
    }
}

fn best_ms(mut work: impl FnMut()) -> f64 {
    let start = Instant::now();
    let now = || {
        // Yielding brings the scheduler's count up to date.
        std::thread::yield_now();
        let counted = std::fs::read_to_string("/proc/thread-self/schedstat").ok();
        let nanoseconds = counted.and_then(|text| text.split(' ').next()?.parse::<f64>().ok());
        nanoseconds.filter(|&time| time > 0.0).unwrap_or(start.elapsed().as_nanos() as f64) / 1e6
    };
    let once = |_| {
        let before = now();
        work();
        now() - before
    };
    (0..3).map(once).fold(f64::INFINITY, f64::min)
}

fn peak_kib() -> Option<String> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    Some(status.split_once("VmHWM:")?.1.split_whitespace().next()?.into())
}

fn tables() -> Group {
    let mut group = Group::new("workgroup 0");
    (0..WAVES).for_each(|wave| _ = group.add_agent(Agent::new(format!("wave {wave}"), 64)));
    group.add_memory(Memory::new("LDS", 1 << 16));
    group.add_queue(Queue::new("lgkmcnt"));
    group.add_object(Object::new("barrier", ObjectKind::Barrier { members: Vec::new() }));
    (0..80).for_each(|site| _ = group.add_site(Site::new(format!("instruction {site}"))));
    group
}

/// For each tile and wave, 64 accesses and 10 events. Of every 256 accesses, `dropped` are left
/// out.
fn gemm(writer: &mut GroupWriter, tiles: u32, dropped: u8) -> u64 {
    let footprint: Footprint =
        (0..64).map(|lane| Span::new(lane, u32::from(lane) * 16, 16)).collect();
    let access = |site| {
        Access::new(SiteId(site), AccessKind::Read, MemoryId(0), site * 1024, footprint.clone())
    };
    let waves = || (0..WAVES).map(AgentId);
    let ids: Vec<Vec<_>> = waves()
        .map(|wave| (0..64).map(|site| writer.define(wave, access(site))).collect())
        .collect();
    let mut random = fastrand::Rng::with_seed(1);
    let mut events = 0;
    for (wave, ids) in (0..tiles).flat_map(|_| waves().zip(&ids)) {
        for (site, run) in (64..).map(SiteId).zip(ids.chunks(13)) {
            for &id in run.iter().filter(|_| dropped == 0 || random.u8(..) >= dropped) {
                writer.access(wave, id);
                events += 1;
            }
            writer.event(wave, &Event::new(site, Op::Drain { queue: QueueId(0), pending: 0 }));
            writer.event(wave, &Event::on(ObjectId(0), site, Op::Meet { expected: None }));
            events += 2;
        }
    }
    events
}

fn timings(writer: &mut GroupWriter, rounds: u32) -> u64 {
    let mut random = fastrand::Rng::with_seed(1);
    for (round, wave) in
        (0..rounds).flat_map(|round| (0..WAVES).map(move |wave| (round, AgentId(wave))))
    {
        let site = SiteId(64 + round % 5);
        let early = random.u64(..16);
        writer.timing(Timing::new(
            wave,
            site,
            Activity::Meet(ObjectId(0)),
            u64::from(round + 1) * 100 - early,
            Some(early),
        ));
    }
    u64::from(rounds * WAVES)
}

fn scatter(writer: &mut GroupWriter, rounds: u32) -> u64 {
    let mut random = fastrand::Rng::with_seed(1);
    for wave in (0..rounds).flat_map(|_| (0..WAVES).map(AgentId)) {
        let footprint = (0..64).map(|lane| Span::new(lane, random.u32(..1 << 14) * 4, 4)).collect();
        let id = writer
            .define(wave, Access::new(SiteId(0), AccessKind::Read, MemoryId(0), 0, footprint));
        writer.access(wave, id);
    }
    u64::from(rounds * WAVES)
}

/// Reads the streams side by side, as replay does, and counts their steps and the timings.
fn decode(file: &TraceFile) -> u64 {
    let mut streams: Vec<_> =
        (0..WAVES).map(|wave| (file.stream(0, AgentId(wave)), Batch::default())).collect();
    let mut events = 0;
    while !streams.is_empty() {
        streams.retain_mut(|(stream, batch)| {
            let has_more = stream.next_batch(batch).expect("an intact stream");
            while let Some(step) = batch.next_step().expect("an intact batch") {
                events += if let Step::Accesses(ids) = black_box(step) { ids.len() } else { 1 };
            }
            has_more
        });
    }
    file.timings(0, &mut |timings| events += timings.len()).expect("intact timings");
    events as u64
}
