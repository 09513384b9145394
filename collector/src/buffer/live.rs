//! A buffer that is mapped while it is written. All that is unsafe about that is here.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering, fence};

use memmap2::{MmapOptions, MmapRaw};
use trace_formats::buffer::code::control::READ_CURSORS;
use trace_formats::buffer::code::ring::ABSENT;
use trace_formats::buffer::{CONTROL_BYTES, Layout, MAGIC, RECORD_BYTES};

use super::entry::Record;
use super::feed::Ring;
use super::group::RingEnd;
use crate::{Error, describe_io_error};

/// Each time that a ring has been read this much further, the pages behind are released.
const RESIDENT_RECORDS: u64 = 1 << 16;

type LiveRecord = [AtomicU32; 4];

/// Reads without a map, so that a file which has just been truncated gives an error and no signal.
pub fn read_at<const BYTES: usize>(mut file: &File, offset: u64) -> io::Result<[u8; BYTES]> {
    let mut bytes = [0; BYTES];
    file.seek(SeekFrom::Start(offset))?;
    file.read_exact(&mut bytes).map(|()| bytes)
}

/// The file's layout, once it has its control block and its full size.
pub fn layout_if_ready(file: &File) -> Result<Option<Layout>, Error> {
    // The magic is written last, and its two words perhaps one by one.
    let has_magic = read_at::<{ MAGIC.len() }>(file, 0)
        .is_ok_and(|magic| !magic.as_chunks().0.contains(&[0; 4]));
    let Some(block) = has_magic.then(|| read_at::<CONTROL_BYTES>(file, 0).ok()).flatten() else {
        return Ok(None);
    };
    let layout = Layout::parse(&block).map_err(|error| Error::new(error.to_string()))?;
    Ok(file.metadata().is_ok_and(|about| about.len() >= layout.bytes()).then_some(layout))
}

pub struct LiveBuffer {
    pub layout: Layout,
    map: MmapRaw,
}

impl LiveBuffer {
    /// Maps the file, if it has its control block and its full size.
    pub fn map_if_ready(path: &Path) -> Result<Option<Self>, Error> {
        let failed = |error| Error::new(describe_io_error(&error));
        let file = File::open(path).map_err(failed)?;
        let Some(layout) = layout_if_ready(&file)? else { return Ok(None) };
        let map = if layout.flags & READ_CURSORS == 0 {
            MmapOptions::new().map_raw_read_only(&file)
        } else {
            let file = File::options().read(true).write(true).open(path).map_err(|error| {
                let problem = describe_io_error(&error);
                Error::new(format!("its writers wait for read cursors, which are in it: {problem}"))
            })?;
            MmapRaw::map_raw(&file)
        };
        let map = map.map_err(failed)?;
        Ok((map.len() as u64 >= layout.bytes()).then_some(Self { layout, map }))
    }

    #[allow(unsafe_code)]
    fn records(&self, offset: u64) -> &[LiveRecord] {
        let count = self.map.len() / RECORD_BYTES;
        // SAFETY: a map is page-aligned and lives as long as the slice. Others change it, which
        // atomics allow. A relaxed 32-bit load is permitted on read-only memory, and only a read
        // cursor is stored to, whose map is writable.
        let all = unsafe { std::slice::from_raw_parts(self.map.as_ptr().cast(), count) };
        &all[offset as usize / RECORD_BYTES..]
    }

    fn bytes(&self, offset: usize, length: usize) -> Vec<u8> {
        let words = self.records(offset as u64)[..length / RECORD_BYTES].as_flattened();
        words.iter().flat_map(|word| load(word).to_le_bytes()).collect()
    }

    /// The manifest, with its padding.
    pub fn manifest(&self) -> Vec<u8> {
        self.bytes(CONTROL_BYTES, self.layout.manifest_bytes as usize)
    }

    /// Whether the control block is still that of the run which was mapped.
    pub fn is_same_run(&self) -> bool {
        Layout::parse(&self.bytes(0, CONTROL_BYTES)) == Ok(self.layout)
    }

    pub fn launch_number(&self, group: u32) -> Option<u32> {
        load(&self.records(self.layout.group_offset(group))[0][1]).checked_sub(1)
    }

    /// The ring at this place within the buffer, unless no agent runs there.
    pub fn ring(&self, group: u32, domain: u32, agent: u32) -> Option<LiveRing<'_>> {
        let offset = self.layout.ring_offset(group, domain, agent);
        let (head, rest) = self.records(offset).split_first().expect("the size is checked");
        let (tallies, rest) = rest.split_at(self.layout.tallies as usize);
        let slots = &rest[..self.layout.capacity as usize];
        let read_cursor = self.layout.read_cursor_offset(group, domain, agent);
        let read_cursor = read_cursor.map(|offset| &self.records(offset)[0]);
        let ring = LiveRing { buffer: self, head, tallies, slots, read_cursor };
        (load(&head[3]) & ABSENT == 0).then_some(ring)
    }

    /// Takes the pages of `records` out of this process's resident memory.
    #[cfg(unix)]
    #[allow(unsafe_code)]
    #[cold]
    fn release(&self, records: &[LiveRecord]) {
        let advice = memmap2::UncheckedAdvice::DontNeed;
        let offset = records.as_ptr().addr() - self.map.as_ptr().addr();
        // SAFETY: the map is shared, so a released page comes back with the file's bytes. A
        // refusal only leaves the pages resident.
        _ = unsafe { self.map.unchecked_advise_range(advice, offset, size_of_val(records)) };
    }

    #[cfg(not(unix))]
    fn release(&self, _: &[LiveRecord]) {}
}

/// Loads a word, before any word that is loaded later.
#[inline]
fn load(word: &AtomicU32) -> u32 {
    let value = word.load(Ordering::Relaxed);
    fence(Ordering::Acquire);
    u32::from_le(value)
}

pub struct LiveRing<'a> {
    buffer: &'a LiveBuffer,
    head: &'a LiveRecord,
    tallies: &'a [LiveRecord],
    slots: &'a [LiveRecord],
    read_cursor: Option<&'a LiveRecord>,
}

impl LiveRing<'_> {
    /// The lanes that have exited, if each is a thread.
    pub fn exited(&self) -> u32 {
        load(&self.head[2])
    }

    pub fn end(&self) -> RingEnd {
        let [.., exited, flags] = self.head.each_ref().map(load);
        let tallies = self.tallies.iter().map(|tally| tally.each_ref().map(load));
        RingEnd { exited, flags, tallies: (tallies.len() > 0).then(|| tallies.collect()) }
    }

    /// Lets a writer that waits overwrite the records before `index`.
    pub fn acknowledge(&self, index: u64) {
        self.store(0, index as u32);
    }

    /// Tells the writer that there is a reader to wait for.
    pub fn attach(&self) {
        self.store(1, 0);
    }

    /// Tells the writer to wait no more.
    pub fn detach(&self) {
        self.store(1, 1);
    }

    fn store(&self, word: usize, value: u32) {
        if let Some(read_cursor) = self.read_cursor {
            read_cursor[word].store(value.to_le(), Ordering::Release);
        }
    }
}

impl Ring for LiveRing<'_> {
    fn capacity(&self) -> u64 {
        self.slots.len() as u64
    }

    fn cursor(&self) -> u64 {
        // In this order a carry between the two loads can only make the cursor too small, for a
        // moment.
        let high = load(&self.head[1]);
        u64::from(high) << 32 | u64::from(load(&self.head[0]))
    }

    #[inline]
    fn slot(&self, slot: u64) -> Option<Record> {
        if slot > 0 && slot.is_multiple_of(RESIDENT_RECORDS) {
            self.buffer.release(&self.slots[..slot as usize]);
        }
        let words = &self.slots[slot as usize];
        // A writer changes the first word first, so it gives away any overwrite that began
        // meanwhile.
        let record = words.each_ref().map(load);
        (load(&words[0]) == record[0]).then_some(record)
    }
}
