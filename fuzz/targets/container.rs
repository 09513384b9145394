//! The binary container. A decompressed one gets its lengths and checksums mended, so that changes
//! reach the analyzer.
#![no_main]

use trace_fuzz::{dice, exercise, save};

/// The head of a chunk ends with its length and two checksums, as `docs/trace-format.md` says.
const HEAD_BYTES: usize = 36;

fn mend(file: &mut [u8]) {
    let mut starts: Vec<_> =
        (0..file.len()).filter(|&at| file[at..].starts_with(b"CHNK")).collect();
    starts.push(file.len());
    for &[start, end] in starts.array_windows() {
        let Some((head, payload)) = file[start..end].split_first_chunk_mut::<HEAD_BYTES>() else {
            continue;
        };
        head[24..28].copy_from_slice(&(payload.len() as u32).to_le_bytes());
        head[28..32].copy_from_slice(&crc32fast::hash(payload).to_le_bytes());
        let checksum = crc32fast::hash(&head[..32]);
        head[32..].copy_from_slice(&checksum.to_le_bytes());
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut file = input.to_vec();
    if file.starts_with(b"\x89TRACE") {
        mend(&mut file);
    }
    exercise(&save("run.trace.zst", &file), dice(input));
});
