//! Writing a container.

use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use zerocopy::IntoBytes;
use zstd::bulk::Compressor;

use super::atomic_file::AtomicFile;
use super::chunk::{HEAD_BYTES, Head, kind};
use super::index::{Row, Rows};
use super::{MAGIC, VERSION, steps, tables, timings};
use crate::{AgentId, Batch, Group, Header, Sink, Timing, limits};

/// Streams repeat themselves so plainly that higher levels gain little.
const ZSTD_LEVEL: i32 = 1;

/// A [`Sink`] that writes a `.trace.zst` container as it goes. It never seeks, so a pipe will do.
///
/// What it wrote reads as cut short unless [`finish`](Self::finish) succeeds, and after one failure
/// every call fails.
///
/// ```
/// use trace_formats::{Agent, Group, GroupWriter, Header, Source, TraceFile, TraceWriter};
///
/// let mut writer = TraceWriter::new(Vec::new(), &Header::new("my tool"))?;
/// let mut group = Group::new("workgroup 0");
/// group.add_agent(Agent::new("wave 0", 64));
/// GroupWriter::new(&mut writer, group).finish()?;
/// let trace = TraceFile::from_bytes(writer.finish()?)?;
/// assert_eq!(trace.group(0)?.name, "workgroup 0");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct TraceWriter<W: Write> {
    out: W,
    compressor: Compressor<'static>,
    /// The chunk being built, and its frame.
    chunk: Vec<u8>,
    frame: Vec<u8>,
    columns: steps::Columns,
    file_crc: crc32fast::Hasher,
    preamble_frame_bytes: u32,
    rows: Rows,
    finished_groups: u32,
    open: Option<OpenGroup>,
    failed: bool,
}

#[derive(Default)]
struct OpenGroup {
    written: tables::Written,
    /// How many chunks of each kind have been written; of steps, for each agent.
    tables: u32,
    timings: u32,
    steps: Vec<u32>,
}

fn refuse(problem: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, problem.into())
}

fn count(counter: &mut u32) -> u32 {
    std::mem::replace(counter, *counter + 1)
}

impl TraceWriter<AtomicFile> {
    /// Starts a file that takes the place of `path` only on [`commit`](Self::commit).
    pub fn create(path: impl AsRef<Path>, header: &Header) -> io::Result<Self> {
        Self::new(AtomicFile::create(path)?, header)
    }

    /// Finishes the trace and renames it into place.
    pub fn commit(self) -> io::Result<()> {
        self.finish()?.commit()
    }
}

impl<W: Read + Seek + Write> TraceWriter<W> {
    /// Finishes the trace in `out` instead, under another header, for a producer that learns from
    /// its groups what the header must say. Their chunks are copied as they are.
    pub fn finish_with_header<V: Write>(mut self, header: &Header, out: V) -> io::Result<V> {
        self.between_groups().map_err(refuse)?;
        let mut copy = TraceWriter::new(out, header)?;
        let mut rows = self.rows.read_back()?;
        let header_bytes = rows.next().transpose()?.map_or(0, |row| row.frame_bytes.get());
        self.out.seek(SeekFrom::Start(u64::from(self.preamble_frame_bytes + header_bytes)))?;
        for row in rows {
            let row = row?;
            self.frame.resize(row.frame_bytes.get() as usize, 0);
            self.out.read_exact(&mut self.frame)?;
            copy.file_crc.update(&self.frame);
            copy.out.write_all(&self.frame)?;
            copy.rows.push(&row)?;
        }
        copy.finished_groups = self.finished_groups;
        copy.failed = self.failed;
        copy.finish()
    }
}

impl<W: Write> TraceWriter<W> {
    /// Writes the header to `out`, which needs no buffer.
    pub fn new(out: W, header: &Header) -> io::Result<Self> {
        let mut compressor = Compressor::new(ZSTD_LEVEL)?;
        compressor.include_checksum(true)?;
        let mut writer = Self {
            out,
            compressor,
            chunk: [&MAGIC[..], &VERSION.to_le_bytes()].concat(),
            frame: Vec::new(),
            columns: steps::Columns::default(),
            file_crc: crc32fast::Hasher::new(),
            preamble_frame_bytes: 0,
            rows: Rows::new(),
            finished_groups: 0,
            open: None,
            failed: false,
        };
        writer.preamble_frame_bytes = writer.write_frame()?;
        writer.write_chunk(kind::HEADER, 0, |writer| {
            serde_json::to_writer(&mut writer.chunk, header)
                .map(|()| 0)
                .map_err(|error| error.to_string())
        })?;
        Ok(writer)
    }

    /// Writes the end record and the index, flushes, and hands the output back.
    pub fn finish(mut self) -> io::Result<W> {
        self.write_chunk(kind::END, 0, |writer| writer.between_groups().map(|()| 0))?;
        self.rows.write_frame(self.preamble_frame_bytes, self.file_crc, &mut self.out)?;
        Ok(self.out)
    }

    fn between_groups(&self) -> Result<(), String> {
        if self.open.is_none() { Ok(()) } else { Err("the last group has not ended".into()) }
    }

    /// Writes a chunk whose payload `fill` appends to `self.chunk`. `fill` returns the ordinal.
    fn write_chunk(
        &mut self,
        kind: u16,
        agent: u16,
        fill: impl FnOnce(&mut Self) -> Result<u32, String>,
    ) -> io::Result<()> {
        if std::mem::replace(&mut self.failed, true) {
            return Err(io::Error::other("an earlier write of this trace failed"));
        }
        if self.rows.count as usize >= limits::CHUNKS {
            return Err(refuse(format!("too many chunks; the limit is {}", limits::CHUNKS)));
        }
        let mut head = Head::default();
        head.kind.set(kind);
        head.agent.set(agent);
        head.sequence.set(self.rows.count);
        head.group.set(self.finished_groups);
        head.tables.set(self.open.as_ref().map_or(0, |open| open.tables));
        self.chunk.clear();
        self.chunk.resize(HEAD_BYTES, 0);
        head.ordinal.set(fill(self).map_err(refuse)?);
        head.seal(&self.chunk[HEAD_BYTES..]);
        head.check().map_err(refuse)?;
        self.chunk[..HEAD_BYTES].copy_from_slice(head.as_bytes());
        let frame_bytes = self.write_frame()?.into();
        self.rows.push(&Row { head, frame_bytes })?;
        self.failed = false;
        Ok(())
    }

    /// Addresses that never repeat shrink by a tenth under Huffman coding, and undoing that takes
    /// longer than checking them. So their chunks go without it, and with only their own checksum.
    fn favour_speed(&mut self, on: bool) -> io::Result<()> {
        self.compressor.set_compression_level(if on { -1 } else { ZSTD_LEVEL })?;
        self.compressor.include_checksum(!on)
    }

    fn write_frame(&mut self) -> io::Result<u32> {
        self.frame.clear();
        self.frame.reserve(zstd::zstd_safe::compress_bound(self.chunk.len()));
        self.compressor.compress_to_buffer(&self.chunk, &mut self.frame)?;
        self.file_crc.update(&self.frame);
        self.out.write_all(&self.frame)?;
        Ok(self.frame.len() as u32)
    }

    /// Writes what the tables have gained, so that a file that is cut later can still be read.
    fn catch_up(&mut self, group: &Group) -> io::Result<()> {
        while self.open.as_ref().is_none_or(|open| open.tables == 0 || open.written.lags(group)) {
            self.write_chunk(kind::TABLES, 0, |writer| {
                let open = writer.open.as_mut().ok_or("no group has begun")?;
                open.written.encode_next(group, &mut writer.chunk).map(|()| count(&mut open.tables))
            })?;
        }
        Ok(())
    }
}

const OPEN: &str = "catching up has shown that a group is open";

impl<W: Write> Sink for TraceWriter<W> {
    fn begin_group(&mut self, group: &Group) -> io::Result<()> {
        let room = (self.finished_groups as usize) < limits::GROUPS;
        let room = if room {
            Ok(())
        } else {
            Err(format!("too many groups; the limit is {}", limits::GROUPS))
        };
        if let Err(problem) = self.between_groups().and(room).and_then(|()| group.validate()) {
            self.failed = true;
            return Err(refuse(problem));
        }
        self.open = Some(OpenGroup { steps: vec![0; group.agents.len()], ..OpenGroup::default() });
        self.catch_up(group)
    }

    fn batch(&mut self, group: &Group, agent: AgentId, batch: &Batch) -> io::Result<()> {
        self.catch_up(group)?;
        let is_scatter = batch.forgets && batch.definitions.len() * 2 > batch.most_accesses();
        self.favour_speed(is_scatter)?;
        self.write_chunk(kind::STEPS, agent.0 as u16, |writer| {
            let chunks = writer.open.as_mut().expect(OPEN).steps.get_mut(agent.index());
            let ordinal = count(chunks.ok_or("the agent is not declared")?);
            steps::encode(batch, &group.memories, &mut writer.columns, &mut writer.chunk)
                .map(|()| ordinal)
        })?;
        self.favour_speed(false)
    }

    fn timings(&mut self, group: &Group, timings: &[Timing]) -> io::Result<()> {
        self.catch_up(group)?;
        timings.chunks(limits::CHUNK_ENTRIES).try_for_each(|timings| {
            self.write_chunk(kind::TIMINGS, 0, |writer| {
                timings::encode(timings, &mut writer.chunk)?;
                Ok(count(&mut writer.open.as_mut().expect(OPEN).timings))
            })
        })
    }

    fn end_group(&mut self, group: &Group) -> io::Result<()> {
        self.catch_up(group)?;
        self.write_chunk(kind::GROUP_END, 0, |_| Ok(0))?;
        self.open = None;
        self.finished_groups += 1;
        Ok(())
    }
}
