//! Reading a container.

use std::cell::RefCell;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use zerocopy::FromBytes;
use zstd::zstd_safe::{self, DCtx};

use super::ahead::{Decoder, Request};
use super::catalog::{Catalog, ChunkEntry, Framing};
use super::chunk::{HEAD_BYTES, Head, kind};
use super::scan::Scanner;
use super::storage::Storage;
use super::wire::Decoded;
use super::{fault, index, steps, tables, timings};
use crate::{AgentId, Batch, Group, Header, ReadError, Source, Stream, Timing, input};

/// A container, open for reading: as it was written, decompressed, or recompressed.
///
/// Opening checks every byte against a checksum, so [`damage`](Source::damage) lists what was cut
/// or corrupted from the start. A chunk that was wrong as it was written fails when it is read. The
/// memory that it takes hardly grows with the file's length.
pub struct TraceFile {
    header: Header,
    catalog: Catalog,
    chunks: Arc<Chunks>,
    decoder: Option<Decoder>,
}

impl TraceFile {
    /// Maps a file, or copies a pipe to a temporary file. The file must not change in place while
    /// it is open.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, ReadError> {
        Self::new(input::load(path.as_ref())?)
    }

    /// Reads a container that is in memory.
    pub fn from_bytes(bytes: Vec<u8>) -> Result<Self, ReadError> {
        Self::new(Storage::Held(bytes))
    }

    /// Reads `reader` to its end, into a temporary file if it is long.
    pub fn from_reader(mut reader: impl Read) -> Result<Self, ReadError> {
        Self::new(input::spill(&mut reader)?)
    }

    /// Whether another thread decodes each stream's next batch while the caller works on this one.
    /// That pays when a core is idle. It is off at first.
    pub fn decode_ahead(mut self, on: bool) -> Self {
        self.decoder = on.then(|| Decoder::start(Arc::clone(&self.chunks))).flatten();
        self
    }

    pub(crate) fn new(file: Storage) -> Result<Self, ReadError> {
        if !super::recognises(&file) {
            return Err(input::refusal(&file));
        }
        let scanner = Scanner::new(&file)?;
        let (catalog, spill) = match index::read(&file) {
            Some(catalog) => (catalog?, None),
            None => scanner.scan()?,
        };
        let Some(entry) = catalog.header else {
            return Err(catalog
                .damage
                .first()
                .cloned()
                .unwrap_or_else(|| fault(0, "the trace has no header")));
        };
        let chunks = Arc::new(Chunks { file, spill });
        let header = chunks.read(&entry, |payload| {
            serde_json::from_slice(payload).map_err(|error| format!("its JSON is wrong: {error}"))
        })?;
        Ok(Self { header, catalog, chunks, decoder: None })
    }
}

impl std::fmt::Debug for TraceFile {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("TraceFile").field("header", &self.header).finish_non_exhaustive()
    }
}

impl Source for TraceFile {
    fn header(&self) -> &Header {
        &self.header
    }

    fn damage(&self) -> &[ReadError] {
        &self.catalog.damage
    }

    fn group_count(&self) -> usize {
        self.catalog.group_count()
    }

    fn group(&self, index: usize) -> Result<Group, ReadError> {
        let (entries, error) = self.catalog.stream(index, kind::TABLES, 0);
        let Some(last) = entries.last() else {
            return Err(error.unwrap_or_else(|| fault(0, "a group has no tables")));
        };
        let mut group = Group::default();
        let mut read = tables::Written::default();
        for entry in entries {
            self.chunks.read(entry, |payload| read.decode_next(payload, &mut group))?;
        }
        group.validate().map_err(|problem| fault(last.offset, problem))?;
        match self.catalog.stray_steps(index, group.agents.len()) {
            Some(stray) => {
                Err(fault(stray.offset, format!("agent {} is not declared", stray.agent)))
            }
            None => Ok(group),
        }
    }

    fn stream(&self, group: usize, agent: AgentId) -> Box<dyn Stream + '_> {
        let (entries, error) =
            self.catalog.stream(group, kind::STEPS, agent.0.try_into().unwrap_or(u16::MAX));
        Box::new(FileStream { file: self, entries, error, request: None })
    }

    fn timings(&self, group: usize, visit: &mut dyn FnMut(&[Timing])) -> Result<(), ReadError> {
        let (entries, error) = self.catalog.stream(group, kind::TIMINGS, 0);
        let mut timings = Vec::new();
        for entry in entries {
            self.chunks.read(entry, |payload| timings::decode(payload, &mut timings))?;
            visit(&timings);
        }
        error.map_or(Ok(()), Err)
    }

    fn timing_chunk(
        &self,
        group: usize,
        chunk: usize,
        timings: &mut Vec<Timing>,
    ) -> Result<bool, ReadError> {
        timings.clear();
        let (entries, error) = self.catalog.stream(group, kind::TIMINGS, 0);
        let Some(entry) = entries.get(chunk) else { return error.map_or(Ok(false), Err) };
        let read = self.chunks.read(entry, |payload| timings::decode(payload, timings));
        read.map(|()| true).inspect_err(|_| timings.clear())
    }
}

/// A chunk that is stored in fewer bytes is decoded sooner than it is handed to another thread.
const LEAST_AHEAD_BYTES: u32 = 1 << 10;

struct FileStream<'a> {
    file: &'a TraceFile,
    entries: &'a [ChunkEntry],
    /// What follows the last entry.
    error: Option<ReadError>,
    /// For the first entry, if it is being decoded ahead.
    request: Option<Request>,
}

impl Stream for FileStream<'_> {
    fn next_batch(&mut self, batch: &mut Batch) -> Result<bool, ReadError> {
        let Some(entry) = self.entries.split_off_first() else {
            return self.error.take().map_or(Ok(false), Err);
        };
        let mut spare = Batch::default();
        let outcome = match self.request.take().and_then(Request::redeem) {
            Some(decoded) => decoded.map(|decoded| spare = std::mem::replace(batch, decoded)),
            None => self.file.chunks.batch(entry, batch),
        };
        if outcome.is_err() {
            self.entries = &[];
            self.error = None;
        }
        let next = self.entries.first().filter(|next| next.length >= LEAST_AHEAD_BYTES);
        if let Some((decoder, next)) = self.file.decoder.as_ref().zip(next) {
            self.request = Some(decoder.request(*next, spare));
        }
        outcome.map(|()| true)
    }
}

/// The bytes that a catalog's entries point into.
pub struct Chunks {
    file: Storage,
    spill: Option<Storage>,
}

/// What a thread keeps between chunks, so that a thousand open streams share one set of buffers.
#[derive(Default)]
struct Scratch {
    context: DCtx<'static>,
    frame: Vec<u8>,
    chunk: Vec<u8>,
}

thread_local! {
    static SCRATCH: RefCell<Scratch> = RefCell::default();
}

impl Chunks {
    pub fn batch(&self, entry: &ChunkEntry, batch: &mut Batch) -> Result<(), ReadError> {
        self.read(entry, |payload| steps::decode(payload, batch))
    }

    /// Passes a chunk's payload to `decode`, once it has been checked.
    fn read<T>(
        &self,
        entry: &ChunkEntry,
        decode: impl FnOnce(&[u8]) -> Decoded<T>,
    ) -> Result<T, ReadError> {
        let storage = match entry.framing {
            Framing::Spilled => self.spill.as_ref().expect("a spilled chunk has a spill file"),
            Framing::Plain | Framing::Compressed => &self.file,
        };
        let range = entry.start as usize..entry.start as usize + entry.length as usize;
        let length = HEAD_BYTES + entry.payload_bytes as usize;
        let outcome = SCRATCH.with_borrow_mut(|Scratch { context, frame, chunk }| {
            let stored = storage.read(range, frame).map_err(|error| error.to_string())?;
            chunk.clear();
            chunk.reserve(length);
            match entry.framing {
                Framing::Plain => chunk.extend_from_slice(stored),
                _ => _ = context.decompress(chunk, stored).map_err(zstd_safe::get_error_name)?,
            }
            let is_listed = |(head, _): &(Head, _)| {
                head.head_crc == entry.head_crc && head.check().is_ok() && chunk.len() == length
            };
            let listed = Head::read_from_prefix(chunk).ok().filter(is_listed);
            let (head, payload) = listed.ok_or("it is not what the index lists")?;
            head.check_payload(payload)?;
            decode(payload)
        });
        outcome
            .map_err(|problem| fault(entry.offset, format!("chunk {}: {problem}", entry.sequence)))
    }
}
