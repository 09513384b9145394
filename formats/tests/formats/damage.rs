//! Damaged containers. The chunks are taken apart here by the specification, not by the library.

use proptest::prelude::*;
use trace_formats::*;

use crate::container::forms;
use crate::generate;
use crate::plain::{PlainTrace, Read, seeded};

const PREAMBLE: usize = 12;
const HEAD: usize = 36;

/// The preamble and the chunks of a file.
fn pieces(file: &[u8]) -> Vec<Vec<u8>> {
    let plain = zstd::decode_all(file).unwrap();
    let (preamble, mut rest) = plain.split_at(PREAMBLE);
    let mut pieces = vec![preamble.to_vec()];
    while !rest.is_empty() {
        let length = u32::from_le_bytes(rest[24..28].try_into().unwrap());
        pieces.push(rest.split_off(..HEAD + length as usize).unwrap().to_vec());
    }
    pieces
}

fn framed(pieces: &[Vec<u8>]) -> Vec<u8> {
    pieces.iter().flat_map(|piece| zstd::bulk::compress(piece, 1).unwrap()).collect()
}

/// Makes a chunk's checksums right again.
fn reseal(chunk: &mut [u8]) {
    let payload = crc32fast::hash(&chunk[HEAD..]);
    chunk[28..32].copy_from_slice(&payload.to_le_bytes());
    let head = crc32fast::hash(&chunk[..32]);
    chunk[32..HEAD].copy_from_slice(&head.to_le_bytes());
}

/// A trace in which every stream has several chunks, and the tables grow between them.
fn interleaved(seed: u64, steps: usize) -> (PlainTrace, Vec<u8>) {
    let parts = generate::trace(seed, steps);
    let source = open_bytes(parts.container()).unwrap();
    let mut writer = TraceWriter::new(Vec::new(), &parts.header).unwrap();
    for (index, part) in parts.groups.iter().enumerate() {
        let mut tables = part.tables.clone();
        let mut batch = Batch::default();
        writer.begin_group(&tables).unwrap();
        for _ in 0..2 {
            for agent in (0..3).map(AgentId) {
                if source.stream(index, agent).next_batch(&mut batch).unwrap() {
                    writer.batch(&tables, agent, &batch).unwrap();
                }
            }
            writer.timings(&tables, &part.timings.0).unwrap();
            tables.add_site(Site::new("a late site"));
        }
        writer.end_group(&tables).unwrap();
    }
    let file = writer.finish().unwrap();
    (PlainTrace::of(&*open_bytes(file.clone()).unwrap()), file)
}

fn assert_is_prefix<T: PartialEq>((read, is_whole): &Read<T>, (written, _): &Read<T>) {
    assert!(written.starts_with(read), "what is read must have been written");
    assert!(!is_whole || read.len() == written.len(), "a stream is silently shorter");
}

/// Checks that `file` is refused, or reads as a prefix of every stream. Returns what an undamaged
/// file gives.
fn check(file: &[u8], written: &PlainTrace) -> Option<PlainTrace> {
    let source = open_bytes(file.to_vec()).ok()?;
    let read = PlainTrace::of(&*source);
    assert_eq!(read.header, written.header);
    for group in &read.groups {
        let original =
            written.groups.iter().find(|other| other.tables.name == group.tables.name).unwrap();
        assert!(original.tables.sites.starts_with(&group.tables.sites));
        assert_eq!(group.streams.len(), original.streams.len());
        group
            .streams
            .iter()
            .zip(&original.streams)
            .for_each(|(read, written)| assert_is_prefix(read, written));
        assert_is_prefix(&group.timings, &original.timings);
    }
    source.damage().is_empty().then(|| {
        assert_eq!(&read, written, "a file with no damage is whole");
        read
    })
}

/// A trace of two groups that is small enough to damage at every byte.
fn small() -> (PlainTrace, Vec<u8>) {
    (0..).map(|seed| interleaved(seed, 2)).find(|(trace, _)| trace.groups.len() == 2).unwrap()
}

#[test]
fn a_cut_anywhere_is_noticed() {
    let (trace, file) = small();
    let index = file.windows(4).position(|window| window == b"TIDX").unwrap() - 8;
    for (number, form) in forms(&file).iter().enumerate() {
        // Each opening of a recompressed file makes a temporary one, so those get fewer cuts.
        for length in (0..form.len()).rev().step_by(if number < 2 { 1 } else { 17 }) {
            let loses_only_the_index = number == 0 && length == index;
            assert_eq!(
                check(&form[..length], &trace).is_some(),
                loses_only_the_index,
                "form {number}, {length}"
            );
        }
    }
}

#[test]
fn a_flipped_bit_anywhere_is_noticed() {
    let (trace, file) = small();
    for (number, mut form) in forms(&file).into_iter().enumerate() {
        for position in (0..form.len()).step_by(if number < 2 { 1 } else { 17 }) {
            form[position] ^= 1 << (position % 8);
            // Another compressor's frames have bits that mean nothing, and then the trace is whole.
            assert!(
                check(&form, &trace).is_none() || number >= 2,
                "form {number}, byte {position}"
            );
            form[position] ^= 1 << (position % 8);
        }
    }
}

#[test]
fn one_corrupt_chunk_costs_only_the_rest_of_its_stream() {
    let (trace, file) =
        (0..).map(|seed| interleaved(seed, 40)).find(|(trace, _)| trace.groups.len() == 2).unwrap();
    let mut pieces = pieces(&file);
    pieces.iter_mut().find(|piece| piece[4..8] == [3, 0, 0, 0]).unwrap()[HEAD] ^= 1;
    for form in [framed(&pieces), pieces.concat()] {
        let source = open_bytes(form).unwrap();
        assert!(matches!(source.damage(), [fault] if fault.to_string().contains("is corrupt")));
        let mut expected = trace.clone();
        expected.groups[0].streams[0] = (Vec::new(), false);
        assert_eq!(PlainTrace::of(&*source), expected);
    }
}

#[test]
fn a_damaged_trace_is_dumped_as_far_as_it_goes_but_not_sealed_or_copied() {
    let (_, file) = small();
    let source = open_bytes(file[..file.len() / 2].to_vec()).unwrap();
    let mut out = Vec::new();
    assert!(text::write(&*source, &mut out).is_err());
    let out = String::from_utf8(out).unwrap();
    assert!(out.contains("\nagent ") && text::parse(&out).is_err());
    assert!(copy(&*source, &mut MemoryTrace::default()).is_err());
}

#[test]
fn bytes_after_the_end_are_damage() {
    let (trace, file) = small();
    assert!(check(&file.repeat(2), &trace).is_none());
    assert!(check(&[&file[..], b"\n"].concat(), &trace).is_none());
}

#[test]
fn a_chunk_past_the_limit_is_refused_before_it_is_read() {
    let mut pieces = pieces(&small().1);
    pieces[1][24..28].copy_from_slice(&u32::MAX.to_le_bytes());
    reseal(&mut pieces[1]);
    let error = open_bytes(pieces.concat()).err().unwrap().to_string();
    assert_eq!(error, "byte 0xc: chunk 0 declares 4294967295 bytes; the limit is 1048576");
}

#[test]
fn a_chunk_of_a_later_release_is_skipped_only_if_it_is_optional() {
    let (trace, file) = small();
    for (kind, is_read) in [(0x8123_u16, true), (0x0123, false)] {
        let mut pieces = pieces(&file);
        let mut end = pieces.last().unwrap().clone();
        let extra = pieces.last_mut().unwrap();
        extra[4..6].copy_from_slice(&kind.to_le_bytes());
        reseal(extra);
        end[8] += 1;
        reseal(&mut end);
        pieces.push(end);
        assert_eq!(check(&framed(&pieces), &trace).is_some(), is_read);
    }
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn dropped_repeated_and_reordered_chunks_are_noticed(seed: u64, faults in 1..4) {
        let (trace, file) = interleaved(seed % 8, 6);
        let original = pieces(&file);
        let mut random = fastrand::Rng::with_seed(seed);
        let mut pieces = original.clone();
        for _ in 0..faults {
            let from = random.usize(1..pieces.len());
            let to = random.usize(1..pieces.len());
            match random.u8(..3) {
                0 => _ = pieces.remove(from),
                1 => pieces.insert(to, pieces[from].clone()),
                _ => pieces.swap(from, to),
            }
        }
        for form in [framed(&pieces), pieces.concat()] {
            prop_assert_eq!(check(&form, &trace).is_some(), pieces == original);
        }
    }

    /// A faulty producer writes nonsense with good checksums.
    #[test]
    fn nonsense_gives_an_error_or_a_trace_that_reads_back(seed: u64) {
        let mut pieces = pieces(&interleaved(seed % 8, 6).1);
        let mut random = fastrand::Rng::with_seed(seed);
        let victim = random.usize(2..pieces.len());
        let chunk = &mut pieces[victim];
        let position = random.usize(4..chunk.len());
        let next = chunk[position].wrapping_add(1);
        chunk[position] = random.choice([0, 1, 0x7f, 0xff, next]).unwrap();
        reseal(chunk);
        let mut out = Vec::new();
        if open_bytes(pieces.concat()).is_ok_and(|source| text::write(&*source, &mut out).is_ok()) {
            prop_assert!(text::parse(str::from_utf8(&out).unwrap()).is_ok());
        }
    }
}
