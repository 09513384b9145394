//! Follows a buffer that another process writes at a set rate:
//! `cargo bench -p trace-collector --bench follow`.

use std::fs::File;
use std::io;
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::{Duration, Instant};

use trace_collector::buffer::Follower;
use trace_formats::TraceWriter;
use trace_formats::buffer::Layout;
use trace_formats::buffer::code::event::ENTERING;
use trace_formats::buffer::code::{first_word, key, kind};

const AGENTS: u32 = 4;
const ROUNDS: u32 = 600_000;
/// One round of a pipeline: waits for a slot, reads and writes it, and hands it on.
const ROUND: [(u8, u8, [u32; 6]); 6] = [
    (kind::WAIT, ENTERING, [1, key::SEMAPHORE, 0, 0, 1, 1]),
    (kind::WAIT, 0, [1, key::SEMAPHORE, 0, 0, 1, 1]),
    (kind::READ, 0, [2, 0, 16, 0, 16, 0]),
    (kind::WRITE, 0, [3, 0, 16, 4096, 16, 0]),
    (kind::GET, 0, [4, key::SEMAPHORE, 0, 0, 1, 0]),
    (kind::POST, 0, [5, key::SEMAPHORE + 1, 0, 0, 1, 0]),
];
const ROUND_RECORDS: u32 = 2 * ROUND.len() as u32;
const RECORDS: u64 = AGENTS as u64 * (ROUNDS as u64 * ROUND_RECORDS as u64 + 1);

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().collect();
    if let [_, role, path, rate] = &arguments[..]
        && role == "write"
    {
        return write(&File::options().read(true).write(true).open(path)?, rate.parse()?);
    }
    println!(
        "{:>12}{:>14}{:>12}{:>12}{:>24}",
        "ring", "written M/s", "read", "lost", "follower, M/CPU second"
    );
    for (capacity, rate) in [(1 << 20, 10e6), (1 << 16, 10e6), (1 << 12, f64::INFINITY)] {
        let mut layout = Layout::new(AGENTS, 32, capacity);
        layout.clock_bits = 32;
        let mut file = tempfile::NamedTempFile::new()?;
        io::Write::write_all(&mut file, &layout.to_bytes())?;
        file.as_file().set_len(layout.bytes())?;
        let stop = AtomicBool::new(false);
        let follower = Follower::open(file.path(), None, &stop)?;
        let mut trace = TraceWriter::new(tempfile::tempfile()?, follower.header())?;
        let mut writer = Command::new(&arguments[0])
            .arg("write")
            .arg(file.path())
            .arg(rate.to_string())
            .spawn()?;
        let start = Instant::now();
        let cpu_before = cpu_seconds();
        let summary = follower.write(&mut trace, &stop)?;
        let seconds = start.elapsed().as_secs_f64();
        let cpu = cpu_seconds() - cpu_before;
        trace.finish()?;
        writer.wait()?;
        assert_eq!(summary.records + summary.lost, RECORDS, "every record is read or counted");
        let written = RECORDS as f64 / seconds / 1e6;
        let followed = summary.records as f64 / cpu / 1e6;
        println!(
            "{capacity:12}{written:14.1}{:12}{:12}{followed:24.1}",
            summary.records, summary.lost
        );
    }
    Ok(())
}

/// The CPU time of this thread, where Linux reports it.
fn cpu_seconds() -> f64 {
    let counted = std::fs::read_to_string("/proc/thread-self/schedstat").unwrap_or_default();
    counted.split(' ').next().and_then(|nanoseconds| nanoseconds.parse().ok()).unwrap_or(f64::NAN)
        / 1e9
}

/// Writes every ring in turn, publishing each cursor last, at `rate` records a second.
#[allow(unsafe_code)]
fn write(file: &File, rate: f64) -> Result<(), Box<dyn std::error::Error>> {
    let mut block = [0; trace_formats::buffer::CONTROL_BYTES];
    io::Read::read_exact(&mut &*file, &mut block)?;
    let layout = Layout::parse(&block)?;
    let map = memmap2::MmapRaw::map_raw(file)?;
    // SAFETY: the map is aligned and writable, and is only used through atomics.
    let records: &[[AtomicU32; 4]] =
        unsafe { std::slice::from_raw_parts(map.as_ptr().cast(), map.len() / 16) };
    let rings: Vec<_> = (0..AGENTS)
        .map(|agent| &records[layout.ring_offset(0, 0, agent) as usize / 16..])
        .collect();
    let put = |ring: &[[AtomicU32; 4]], index: u32, kind, flags, more, fields: &[u32]| {
        let first =
            first_word(kind, flags, more, (index >> layout.capacity.trailing_zeros()) as u8);
        let slot = &ring[1 + (index & (layout.capacity - 1)) as usize];
        slot.iter()
            .zip([first].iter().chain(fields))
            .for_each(|(word, value)| word.store(value.to_le(), Ordering::Release));
        ring[0][0].store((index + 1).to_le(), Ordering::Release);
    };
    let start = Instant::now();
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..ROUNDS {
        for ring in &rings {
            for (step, (kind, flags, mut fields)) in (0..).zip(ROUND) {
                let index = round * ROUND_RECORDS + 2 * step;
                if !matches!(kind, kind::READ | kind::WRITE) {
                    fields[2] = index * 50 + random.u32(..16);
                }
                put(ring, index, kind, flags, 1, &fields[..3]);
                put(ring, index + 1, kind::MORE, 0, 0, &fields[3..]);
            }
        }
        if round % 256 == 0 {
            let due = Duration::from_secs_f64(f64::from(round * ROUND_RECORDS * AGENTS) / rate);
            std::thread::sleep(due.saturating_sub(start.elapsed()));
        }
    }
    rings.iter().for_each(|ring| {
        put(ring, ROUNDS * ROUND_RECORDS, kind::EXIT, 0, 0, &[0, 0, ROUNDS * 600])
    });
    Ok(())
}
