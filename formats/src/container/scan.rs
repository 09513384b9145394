//! Builds the catalog by reading a whole file, for one that has no index or is damaged.
//!
//! Chunks that have frames of their own, or are not compressed, stay where they are. The chunks of
//! a recompressed file are spilled to a temporary file, a frame each, so that they can be read in
//! any order.

use std::fs::File;
use std::io::{self, BufWriter, Write};

use zerocopy::{FromZeros, IntoBytes};
use zstd::zstd_safe::{self, DCtx, InBuffer, OutBuffer, ResetDirective};

use super::catalog::{Catalog, Extent, Framing};
use super::chunk::{CHUNK_MAGIC, HEAD_BYTES, Head};
use super::storage::Storage;
use super::{MAGIC, NEEDS_NEWER, PREAMBLE_BYTES, VERSION, ZSTD_MAGIC};
use super::{fault, index, is_compressed, starts_skippable_frame};
use crate::ReadError;

/// How often the scan looks for an intact chunk beyond a fault before it gives up.
const MOST_ATTEMPTS: usize = 64;

/// Reads a file as the bytes that `zstd -d` would give.
pub struct Scanner<'a> {
    file: &'a Storage,
    position: usize,
    /// None for a file that is not compressed.
    context: Option<DCtx<'static>>,
    in_frame: bool,
    /// Where a frame that claims to be an index starts.
    index: Option<usize>,
}

enum Stop {
    Cut,
    Corrupt(String),
}

impl<'a> Scanner<'a> {
    /// Checks the magic and the version, and stands after them.
    pub fn new(file: &'a Storage) -> Result<Self, ReadError> {
        let context = is_compressed(file).then(DCtx::create);
        let mut scanner = Self { file, position: 0, context, in_frame: false, index: None };
        let mut preamble = [0; PREAMBLE_BYTES];
        let outcome = scanner.fill(&mut preamble);
        let (magic, version) = preamble.split_at(MAGIC.len());
        match (outcome, u32::from_le_bytes(version.try_into().expect("4 bytes follow the magic"))) {
            (Err(Stop::Corrupt(problem)), _) => Err(fault(0, problem)),
            (Err(Stop::Cut), _) if scanner.in_frame || preamble[0] == MAGIC[0] => {
                Err(fault(file.len() as u64, "the file is cut short, before its header"))
            }
            _ if magic != MAGIC => {
                Err(ReadError::NotATrace("the content is not a binary trace".into()))
            }
            (_, VERSION) => Ok(scanner),
            (_, version) => Err(ReadError::NotATrace(format!(
                "the trace has format version {version}, and this release reads version \
                 {VERSION}; {NEEDS_NEWER}"
            ))),
        }
    }

    /// The catalog, and the spill file if one was needed.
    pub fn scan(mut self) -> Result<(Catalog, Option<Storage>), ReadError> {
        let mut catalog = Catalog::default();
        let mut spill = Spill::default();
        let mut chunk = Vec::new();
        let mut attempts = 0;
        let mut is_searching = false;
        while attempts < MOST_ATTEMPTS && self.has_more() {
            let start = self.position;
            let starts_frame = !self.in_frame;
            if catalog.has_ended() {
                catalog.note(fault(start as u64, "the trace has ended, but the file goes on"));
                break;
            }
            match self.chunk(&mut chunk) {
                Ok(head) => {
                    let length = u32::try_from(self.position - start)
                        .ok()
                        .filter(|_| starts_frame && !self.in_frame);
                    let offset = start as u64;
                    let framing =
                        if self.context.is_some() { Framing::Compressed } else { Framing::Plain };
                    let extent = match length {
                        Some(length) => Extent { offset, start: offset, length, framing },
                        None => spill.push(&chunk, offset).map_err(spill_error)?,
                    };
                    catalog.add(head, extent)?;
                    is_searching = false;
                }
                Err(stop) => {
                    if !std::mem::replace(&mut is_searching, true) {
                        catalog.note(stop.at(start));
                    }
                    attempts += 1;
                    self.search_from(start + 1);
                }
            }
        }
        let claimed = self.index.or(index::is_claimed(self.file).then(|| self.file.len() - 1));
        if let Some(offset) = claimed.filter(|_| catalog.has_ended() && catalog.damage.is_empty()) {
            catalog.note(fault(offset as u64, "the index is cut short or does not match the file"));
        }
        catalog.finish(self.file.len() as u64);
        Ok((catalog, spill.finish().map_err(spill_error)?))
    }

    /// Steps over skippable frames, and says whether anything else is left.
    fn has_more(&mut self) -> bool {
        while self.context.is_some()
            && !self.in_frame
            && starts_skippable_frame(&self.file[self.position..])
        {
            let frame = &self.file[self.position..];
            if frame.get(8..12) == Some(&index::TAG) {
                self.index = Some(self.position);
            }
            let Ok(length) = zstd_safe::find_frame_compressed_size(frame) else { break };
            self.position += length;
        }
        self.in_frame || self.position < self.file.len()
    }

    /// Replaces `chunk` with the next one, head and all.
    fn chunk(&mut self, chunk: &mut Vec<u8>) -> Result<Head, Stop> {
        let mut head = Head::new_zeroed();
        self.fill(head.as_mut_bytes())?;
        head.check().map_err(Stop::Corrupt)?;
        chunk.resize(HEAD_BYTES + head.length.get() as usize, 0);
        let (front, payload) = chunk.split_at_mut(HEAD_BYTES);
        front.copy_from_slice(head.as_bytes());
        self.fill(payload)?;
        head.check_payload(payload).map_err(Stop::Corrupt).map(|()| head)
    }

    /// Fills `out`, and leaves the frame if that is all it holds.
    fn fill(&mut self, out: &mut [u8]) -> Result<(), Stop> {
        let start = self.position;
        let Some(context) = &mut self.context else {
            out.copy_from_slice(self.file[start..].get(..out.len()).ok_or(Stop::Cut)?);
            self.position += out.len();
            self.file.note_read(out.len());
            return Ok(());
        };
        let mut input = InBuffer::around(&self.file[start..]);
        let mut output = OutBuffer::around(out);
        while output.pos() < output.capacity() {
            let before = (input.pos(), output.pos());
            let wanted =
                context.decompress_stream(&mut output, &mut input).map_err(Stop::of_zstd)?;
            if before == (input.pos(), output.pos()) {
                return Err(Stop::Cut);
            }
            self.in_frame = wanted != 0;
        }
        self.position += input.pos();
        self.file.note_read(input.pos());
        Ok(())
    }

    /// Moves to the next place where a chunk may start.
    fn search_from(&mut self, start: usize) {
        let magic = if self.context.is_some() { ZSTD_MAGIC } else { CHUNK_MAGIC };
        let start = start.min(self.file.len());
        let mut window = [0; 4];
        let found = self.file.pieces(start..self.file.len()).flatten().position(|&byte| {
            window = [window[1], window[2], window[3], byte];
            window == magic
        });
        self.position = found.map_or(self.file.len(), |last| start + last - 3);
        self.in_frame = false;
        if let Some(context) = &mut self.context {
            context.reset(ResetDirective::SessionOnly).expect("resetting a session cannot fail");
        }
    }
}

impl Stop {
    fn of_zstd(code: zstd_safe::ErrorCode) -> Self {
        Self::Corrupt(match zstd_safe::get_error_name(code).to_lowercase() {
            problem if problem.contains("too much memory") => {
                "a zstd frame's window is too large; the limit is 128 MiB, so run `zstd -d \
                 --long=31` first"
                    .into()
            }
            problem => format!("a zstd frame is corrupt: {problem}"),
        })
    }

    fn at(self, offset: usize) -> ReadError {
        match self {
            Self::Cut => fault(offset as u64, "the file is cut short, inside what starts here"),
            Self::Corrupt(problem) => fault(offset as u64, problem),
        }
    }
}

fn spill_error(error: io::Error) -> ReadError {
    ReadError::Io(format!("a recompressed trace needs a temporary file: {error}"))
}

#[derive(Default)]
struct Spill {
    out: Option<(BufWriter<File>, zstd::bulk::Compressor<'static>)>,
    length: u64,
}

impl Spill {
    fn push(&mut self, chunk: &[u8], offset: u64) -> io::Result<Extent> {
        let (out, compressor) = match &mut self.out {
            Some(out) => out,
            none => none
                .insert((BufWriter::new(tempfile::tempfile()?), zstd::bulk::Compressor::new(1)?)),
        };
        let frame = compressor.compress(chunk)?;
        let start = self.length;
        out.write_all(&frame)?;
        self.length += frame.len() as u64;
        Ok(Extent { offset, start, length: frame.len() as u32, framing: Framing::Spilled })
    }

    fn finish(self) -> io::Result<Option<Storage>> {
        self.out.map(|(out, _)| Storage::map(&out.into_inner()?)).transpose()
    }
}
