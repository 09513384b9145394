//! The buffers in a dump file, and their rings as they stood when it was taken.

use std::fs::File;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use trace_formats::buffer::{CONTROL_BYTES, Layout, MAGIC, RECORD_BYTES};
use trace_formats::{ReadError, Storage};

use super::entry::Record;
use super::feed::Ring;
use super::group::RingEnd;
use super::{hex, manifest};
use crate::Error;
use crate::detect::Kind;
use crate::file::InputFile;

/// A shorter file is copied and not mapped, which also freezes one that is still being written.
const LEAST_MAPPED_BYTES: u64 = 32 << 20;
/// How much is read between two reports to the storage, which releases the pages behind.
const NOTED_BYTES: usize = 1 << 18;

/// One buffer, which may be cut short.
pub struct Buffer {
    pub path: PathBuf,
    pub layout: Layout,
    /// The whole file, and this buffer's bytes in it.
    storage: Arc<Storage>,
    range: Range<usize>,
}

/// One ring of a [`Buffer`].
pub struct Snapshot<'a> {
    pub buffer: &'a Buffer,
    /// All zero if it was not dumped.
    pub head: Record,
    /// Its head, tallies and slots, as far as they were dumped.
    pub records: &'a [[u8; RECORD_BYTES]],
}

/// The buffers in a file, which may follow each other with padding between.
pub fn buffers_of(file: &InputFile) -> Result<Vec<Buffer>, Error> {
    let storage = Arc::new(load(file)?);
    let mut buffers = Vec::new();
    let mut start = 0;
    while start < storage.len() {
        let layout = layout_at(&storage, start)?;
        let end = (start as u64 + layout.bytes()).min(storage.len() as u64) as usize;
        if end < start + CONTROL_BYTES + layout.manifest_bytes as usize {
            return Err(Error::new(format!("byte {end:#x}: the dump ends inside the manifest")));
        }
        storage.note_read(CONTROL_BYTES);
        let path = file.path.into();
        buffers.push(Buffer { path, layout, storage: Arc::clone(&storage), range: start..end });
        let has_magic = |&at: &usize| {
            if at % NOTED_BYTES == 0 {
                storage.note_read(NOTED_BYTES);
            }
            storage[at..].starts_with(&MAGIC)
        };
        start = (end..storage.len()).step_by(4).find(has_magic).unwrap_or(storage.len());
    }
    Ok(buffers)
}

fn load(file: &InputFile) -> Result<Storage, Error> {
    match &file.head[..] {
        [] => Err(Error::new("the file is empty")),
        head if head.starts_with(&MAGIC) => {
            // A wrong control block is refused before gigabytes are read.
            layout_at(head, 0)?;
            let read = || trace_sim::file::read(file.content(), Kind::Dump.most_bytes());
            map(file).map_or_else(|| read().map(Storage::Held), Ok)
        }
        head if super::recognises(head) => hex::parse(&file.text(Kind::Dump)?).map(Storage::Held),
        head if head.iter().take(CONTROL_BYTES).all(|&byte| byte == 0) => Err(Error::new(
            "byte 0x0: the control block is all zero, so nothing has set this buffer up",
        )),
        _ => Err(Error::new(
            "byte 0x0: this is no debug buffer: it has no `TRACEBUF`, raw or in hex",
        )),
    }
}

/// None for a file that is short or past the limit, or whose file system cannot map.
fn map(file: &InputFile) -> Option<Storage> {
    let file = File::open(file.content()).ok()?;
    let length = file.metadata().ok()?.len();
    let is_long = (LEAST_MAPPED_BYTES..=Kind::Dump.most_bytes()).contains(&length);
    is_long.then(|| Storage::map(&file).ok())?
}

fn layout_at(bytes: &[u8], start: usize) -> Result<Layout, Error> {
    Layout::parse(&bytes[start..]).map_err(|error| match error {
        ReadError::Binary { offset, problem } => {
            Error::new(format!("byte {:#x}: {problem}", start as u64 + offset))
        }
        other => Error::new(other.to_string()),
    })
}

pub fn words(bytes: &[u8; RECORD_BYTES]) -> Record {
    std::array::from_fn(|word| u32::from_le_bytes(bytes.as_chunks().0[word]))
}

impl Buffer {
    /// How many of its bytes were dumped.
    pub fn dumped_bytes(&self) -> u64 {
        self.range.len() as u64
    }

    /// As much of these bytes as was dumped.
    fn part(&self, offset: u64, length: u64) -> &[u8] {
        let within = |offset: u64| self.range.start + offset.min(self.dumped_bytes()) as usize;
        self.storage.note_read(RECORD_BYTES);
        &self.storage[within(offset)..within(offset + length)]
    }

    pub fn manifest(&self) -> &[u8] {
        manifest::trimmed(self.part(CONTROL_BYTES as u64, self.layout.manifest_bytes.into()))
    }

    pub fn launch_number(&self, group: u32) -> Option<u32> {
        let head = self.part(self.layout.group_offset(group), RECORD_BYTES as u64);
        words(head.first_chunk()?)[1].checked_sub(1)
    }

    /// The numbers count within this buffer.
    pub fn ring(&self, group: u32, domain: u32, agent: u32) -> Snapshot<'_> {
        let offset = self.layout.ring_offset(group, domain, agent);
        let records = self.part(offset, self.layout.ring_bytes()).as_chunks().0;
        Snapshot { buffer: self, head: records.first().map_or([0; 4], words), records }
    }

    pub fn check_fits(&self, first: &Self, manifest: &[u8]) -> Result<(), Error> {
        let shared = |layout: &Layout| {
            [
                ("run", layout.run),
                ("flags", layout.flags),
                ("agents", layout.agents),
                ("lanes", layout.lanes),
                ("threads", layout.threads),
                ("clock bits", layout.clock_bits),
                ("manifest id", layout.manifest_id),
                ("all domains", layout.all_domains),
            ]
        };
        let difference = shared(&self.layout)
            .into_iter()
            .zip(shared(&first.layout))
            .find(|(own, other)| own != other);
        let difference = match difference {
            Some(((name, own), (_, other))) => format!("its `{name}` is {own}, not {other}"),
            None if ![manifest, b""].contains(&self.manifest()) => "its manifest differs".into(),
            None => return Ok(()),
        };
        Err(Error::new(format!(
            "this is not of the same run as {}: {difference}",
            first.path.display()
        )))
    }
}

impl Snapshot<'_> {
    /// How many of the newest records have arrived, which tells apart two snapshots with one
    /// cursor.
    pub fn arrived(&self) -> usize {
        self.window()
            .rev()
            .take(self.records.len().min(1024))
            .filter_map(|index| self.record(index))
            .count()
    }

    pub fn end(&self) -> RingEnd {
        let [.., exited, flags] = self.head;
        let count = self.buffer.layout.tallies as usize;
        self.buffer.storage.note_read(count * RECORD_BYTES);
        let tallies = self.records.get(1..=count).filter(|_| count > 0);
        RingEnd {
            exited,
            flags,
            tallies: tallies.map(|tallies| tallies.iter().map(words).collect()),
        }
    }
}

impl Ring for Snapshot<'_> {
    fn capacity(&self) -> u64 {
        self.buffer.layout.capacity.into()
    }

    fn cursor(&self) -> u64 {
        let [low, high, ..] = self.head;
        u64::from(high) << 32 | u64::from(low)
    }

    #[inline]
    fn slot(&self, slot: u64) -> Option<Record> {
        if (slot as usize * RECORD_BYTES).is_multiple_of(NOTED_BYTES) {
            self.buffer.storage.note_read(NOTED_BYTES);
        }
        self.records.get(1 + self.buffer.layout.tallies as usize + slot as usize).map(words)
    }
}
