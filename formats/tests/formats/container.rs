//! Whole containers: what goes in comes out, whatever was done to the compression.

use std::fs;
use std::io::{self, Write};

use proptest::prelude::*;
use trace_formats::*;

use crate::generate;
use crate::plain::{PlainStep, PlainTrace, seeded};

/// The file as it is, decompressed, recompressed whole, and recompressed in frames that cut chunks.
pub fn forms(file: &[u8]) -> [Vec<u8>; 4] {
    let plain = zstd::decode_all(file).unwrap();
    let whole = zstd::encode_all(&plain[..], 3).unwrap();
    let skippable = [0x50, 0x2a, 0x4d, 0x18, 1, 0, 0, 0, 9];
    let frame = |piece| [&skippable[..], &zstd::encode_all(piece, 1).unwrap()].concat();
    let pieces = plain.chunks(7 + plain.len() / 9).flat_map(frame).collect();
    [file.to_vec(), plain, whole, pieces]
}

#[test]
fn a_late_header_gives_the_same_file() {
    let write_groups = |header: &Header| {
        let mut writer = TraceWriter::new(io::Cursor::new(Vec::new()), header).unwrap();
        for name in ["first", "second"] {
            let mut group = Group::new(name);
            let agent = group.add_agent(Agent::new("wave 0", 64));
            let site = group.add_site(Site::new("s_endpgm"));
            let mut group = GroupWriter::new(&mut writer, group);
            group.event(agent, &Event::new(site, Op::Exit));
            group.finish().unwrap();
        }
        writer
    };
    let header = Header::new("a producer with a long name");
    let late = write_groups(&Header::default()).finish_with_header(&header, Vec::new()).unwrap();
    assert_eq!(late, write_groups(&header).finish().unwrap().into_inner());
}

#[test]
fn an_index_too_long_to_be_held_lists_every_chunk() {
    const CHUNKS: u64 = 450_000;
    let mut group = Group::new("long");
    let agent = group.add_agent(Agent::new("wave 0", 64));
    let site = group.add_site(Site::new("s_barrier"));
    let timing = |begin| Timing::new(agent, site, Activity::Stall, begin, Some(1));
    let mut writer = TraceWriter::new(Vec::new(), &Header::default()).unwrap();
    writer.begin_group(&group).unwrap();
    (0..CHUNKS).for_each(|begin| writer.timings(&group, &[timing(begin)]).unwrap());
    writer.end_group(&group).unwrap();
    let bytes = writer.finish().unwrap();
    // A reader does without a wrong index, so its checksum is tested here.
    let (covered, checksum) = bytes.split_last_chunk().unwrap();
    assert_eq!(crc32fast::hash(covered), u32::from_le_bytes(*checksum));
    let file = TraceFile::from_bytes(bytes).unwrap();
    assert_eq!(file.damage(), []);
    let mut last = Vec::new();
    assert!(file.timing_chunk(0, CHUNKS as usize - 1, &mut last).unwrap());
    assert_eq!(last, [timing(CHUNKS - 1)]);
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn every_form_reads_back_what_was_written(seed: u64) {
        let trace = generate::trace(seed, 60);
        for form in forms(&trace.container()) {
            prop_assert_eq!(sniff(&form), Some(Form::Container));
            let file = open_bytes(form).unwrap();
            prop_assert_eq!(file.damage(), []);
            prop_assert_eq!(&PlainTrace::of(&*file), &trace);
        }
    }
}

/// Streams of many batches, which forget their definitions along the way.
fn long_trace() -> PlainTrace {
    let mut trace = generate::trace(5, 2000);
    trace.groups.truncate(1);
    let mut random = fastrand::Rng::with_seed(1);
    let scatter = |_| {
        let footprint = (0..64).map(|_| Span::new(0, random.u32(..), 4)).collect();
        PlainStep::Access(Access::new(SiteId(0), AccessKind::Read, MemoryId(0), 0, footprint), None)
    };
    trace.groups[0].streams[1].0.extend((0..9000).map(scatter));
    trace
}

#[test]
fn long_streams_read_the_same_from_a_path_a_pipe_and_a_decoder_thread() {
    let trace = long_trace();
    let folder = tempfile::tempdir().unwrap();
    let bytes = trace.container();
    let path = folder.path().join("naïve.TRACE");
    assert!(bytes.len() > 2 << 20, "the pipe must be long enough to spill");
    fs::write(&path, &bytes).unwrap();
    let ahead = TraceFile::open(&path).unwrap().decode_ahead(true);
    assert!(
        ahead.stream(0, AgentId(1)).next_batch(&mut Batch::default()).unwrap(),
        "a stream can be dropped"
    );
    std::thread::scope(|scope| {
        (0..2).for_each(|_| _ = scope.spawn(|| assert!(PlainTrace::of(&ahead) == trace)))
    });
    assert!(PlainTrace::of(&*open(&path).unwrap()) == trace);
    assert!(PlainTrace::of(&*open_reader(&bytes[..]).unwrap()) == trace);
}

#[test]
fn accesses_can_all_be_defined_before_the_first_step() {
    let mut writer = TraceWriter::new(Vec::new(), &Header::default()).unwrap();
    let mut group = GroupWriter::new(&mut writer, generate::trace(1, 0).groups.remove(0).tables);
    let access = |offset: u32| {
        let footprint = (0..64).map(|index| Span::new(0, offset + index, 1)).collect();
        Access::new(SiteId(0), AccessKind::Read, MemoryId(0), 0, footprint)
    };
    let ids: Vec<_> = (0..10_000).map(|offset| group.define(AgentId(0), access(offset))).collect();
    assert_eq!(group.era(AgentId(0)), 0);
    group.access(AgentId(0), ids[17]);
    group.finish().unwrap();
    let read = PlainTrace::of(&TraceFile::from_bytes(writer.finish().unwrap()).unwrap());
    assert_eq!(read.groups[0].streams[0].0, [PlainStep::Access(access(17), None)]);
}

#[test]
fn large_tables_take_several_chunks() {
    let mut trace = generate::trace(2, 5);
    trace.groups[0].tables.sites.extend((0..5000).map(|index| Site::new(format!("{index:900}"))));
    assert!(PlainTrace::of(&*open_bytes(trace.container()).unwrap()) == trace);
}

#[test]
fn what_is_no_trace_is_refused_in_plain_words() {
    let refusal = |bytes: &[u8]| open_bytes(bytes.to_vec()).err().unwrap().to_string();
    assert_eq!(refusal(b""), "the file is empty");
    assert!(refusal(b".version 8.0\n").starts_with("this is not a trace"));
    assert_eq!(
        refusal(&zstd::encode_all(&b"some other file"[..], 1).unwrap()),
        "the content is not a binary trace"
    );
    assert!(
        refusal(b"\x89TRACE\r\n\x02\0\0\0")
            .contains("format version 2, and this release reads version 1")
    );
    assert!(matches!(open_reader(io::repeat(0)), Err(ReadError::NotATrace(_))));
    let folder = tempfile::tempdir().unwrap();
    assert!(matches!(open(folder.path()), Err(ReadError::Io(_))));
    assert!(matches!(open(folder.path().join("missing")), Err(ReadError::Io(_))));
}

#[test]
fn a_file_takes_the_place_of_the_old_one_only_on_commit() {
    let trace = generate::trace(3, 20);
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.trace.zst");
    fs::write(&path, "the old one").unwrap();
    for commits in [false, true] {
        let mut writer = TraceWriter::create(&path, &trace.header).unwrap();
        trace.write(&mut writer).unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"the old one");
        if commits {
            writer.commit().unwrap()
        } else {
            drop(writer)
        }
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
    assert_eq!(PlainTrace::of(&*open(&path).unwrap()), trace);
}

#[cfg(unix)]
#[test]
fn a_link_is_followed_and_not_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let target = folder.path().join("target");
    let link = folder.path().join("link");
    fs::write(&target, "old").unwrap();
    std::os::unix::fs::symlink(&target, &link).unwrap();
    let mut file = AtomicFile::create(&link).unwrap();
    file.write_all(b"new").unwrap();
    file.commit().unwrap();
    assert!(link.is_symlink());
    assert_eq!(fs::read(&target).unwrap(), b"new");
}

/// Fails one write, as a disk that was full for a moment would.
struct FailsOnce(usize);

impl Write for FailsOnce {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 = self.0.wrapping_sub(1);
        if self.0 == 0 { Err(io::ErrorKind::StorageFull.into()) } else { Ok(bytes.len()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn a_trace_with_a_failed_write_or_an_open_group_cannot_be_finished() {
    let trace = generate::trace(4, 20);
    for failing in 3..8 {
        let mut writer = TraceWriter::new(FailsOnce(failing), &trace.header).unwrap();
        assert_eq!(trace.write(&mut writer).unwrap_err().kind(), io::ErrorKind::StorageFull);
        assert!(writer.finish().is_err());
    }
    let mut writer = TraceWriter::new(Vec::new(), &trace.header).unwrap();
    writer.begin_group(&trace.groups[0].tables).unwrap();
    assert!(writer.finish().is_err());
}
