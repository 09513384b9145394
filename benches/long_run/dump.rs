//! Writes the dump of a correct run of any length: agents pass a token round a ring of semaphores,
//! and each writes the shared bytes in its turn. Every event has a stamp and a clock reading.

use std::fs::File;
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::path::Path;

use trace_formats::buffer::Layout;
use trace_formats::buffer::code::event::ENTERING;
use trace_formats::buffer::code::{SOURCE_SITE, first_word, key, kind};

pub const AGENTS: u32 = 8;
/// An agent's turn: entering its wait, the wait, a get, a write and a post.
pub const TURN_RECORDS: u64 = 13;
/// The length of every wait.
pub const WAIT_CYCLES: u64 = 600;
const TURN_CYCLES: u64 = 100;

const MANIFEST: &str = r#"{"header": {"time": {"hertz": 1000000000}}, "files": ["token.c"],
    "objects": [{"number": 0, "kind": {"semaphore": {"value": 1, "max": 1, "ceiling": 15}}},
                {"kind": {"semaphore": {"value": 0, "max": 1, "ceiling": 15}}}]}"#;

/// The rings have room for `capacity` records, and must not wrap.
pub fn write(path: &Path, rounds: u64, capacity: u32) -> io::Result<()> {
    let cursor = rounds * TURN_RECORDS + 1;
    assert!(cursor <= capacity.into());
    let mut layout = Layout::new(AGENTS, 1, capacity);
    layout.clock_bits = 32;
    layout.manifest_bytes = MANIFEST.len().next_multiple_of(16) as u32;
    let file = File::create(path)?;
    file.set_len(layout.bytes())?;
    let mut out = BufWriter::with_capacity(1 << 18, file);
    out.write_all(&layout.to_bytes())?;
    out.write_all(MANIFEST.as_bytes())?;
    for agent in 0..AGENTS {
        out.seek(SeekFrom::Start(layout.ring_offset(0, 0, agent)))?;
        out.write_all(&u128::from(cursor).to_le_bytes())?;
        let own = key::SEMAPHORE + agent;
        let next = key::SEMAPHORE + (agent + 1) % AGENTS;
        let mut cycle = 0;
        for round in 0..rounds {
            let turn = round * u64::from(AGENTS) + u64::from(agent);
            let stamp = 3 * turn as u32;
            // Some jitter keeps the timings from compressing to nothing.
            let jitter = turn.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 60;
            cycle = (turn * TURN_CYCLES + WAIT_CYCLES + jitter) as u32;
            let begin = cycle.wrapping_sub(WAIT_CYCLES as u32);
            let end = cycle.wrapping_add(TURN_CYCLES as u32 / 2);
            entry(&mut out, kind::WAIT, ENTERING, &[[site(1), own, begin], [0, 1, 1]])?;
            let stamped = |line, key, cycle, order: u32| {
                [[site(line), key, cycle], [0, 1, 1], [0, 0, stamp + order]]
            };
            entry(&mut out, kind::WAIT, 0, &stamped(1, own, cycle, 1))?;
            entry(&mut out, kind::GET, 0, &stamped(2, own, cycle, 2))?;
            entry(&mut out, kind::WRITE, 0, &[[site(3), 0, 64], [0; 3]])?;
            entry(&mut out, kind::POST, 0, &stamped(4, next, end, 3))?;
        }
        entry(&mut out, kind::EXIT, 0, &[[site(5), 0, cycle.wrapping_add(TURN_CYCLES as u32)]])?;
    }
    out.flush()
}

fn site(line: u32) -> u32 {
    SOURCE_SITE + line
}

fn entry(out: &mut impl Write, kind: u8, flags: u8, records: &[[u32; 3]]) -> io::Result<()> {
    let mut first = first_word(kind, flags, records.len() as u8 - 1, 0);
    for &[x, y, z] in records {
        out.write_all([first, x, y, z].map(u32::to_le_bytes).as_flattened())?;
        first = first_word(kind::MORE, 0, 0, 0);
    }
    Ok(())
}
