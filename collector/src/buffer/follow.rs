//! Drains a mapped buffer while another process, or a device, writes it.

use std::fs::File;
use std::io::{self, Seek};
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering, fence};
use std::time::Duration;

use memmap2::{MmapOptions, MmapRaw};
use trace_formats::buffer::code::ring::ABSENT;
use trace_formats::buffer::{CONTROL_BYTES, Layout, MAGIC, RECORD_BYTES};
use trace_formats::{Header, Sink, TraceFile, TraceWriter};

use super::Summary;
use super::entry::Record;
use super::feed::Ring;
use super::group::{GroupReader, RingEnd};
use super::manifest::{self, Description};
use super::tables::Seat;
use crate::{Error, describe_io_error};

/// Every group but the first takes a temporary file.
const MOST_GROUPS: u32 = 256;
/// The pause when no ring has anything new.
const IDLE: Duration = Duration::from_micros(500);
/// How long a group must stand still for its open waits to count as stuck.
const STILLNESS: Duration = Duration::from_millis(200);

/// A debug buffer in a file that is being written, such as one in `/dev/shm`.
///
/// The file must not shrink while it is followed.
pub struct Follower {
    run: Description,
    map: MmapRaw,
}

impl Follower {
    /// Waits until the file has its control block and its full size, or `stop` is set, and maps it.
    pub fn open(path: &Path, manifest: Option<&Path>, stop: &AtomicBool) -> Result<Self, Error> {
        let open = || {
            let failed = |error| Error::new(describe_io_error(&error));
            let about = path.metadata().map_err(failed)?;
            if !about.is_file() {
                return Err(Error::new("only a file that can be mapped can be followed"));
            }
            let file = File::open(path).map_err(failed)?;
            let (layout, map) = loop {
                match Self::map_if_ready(&file)? {
                    Some(ready) => break ready,
                    None if stop.load(Ordering::Relaxed) => {
                        return Err(Error::new(
                            "stopped before the buffer had its control block and its full size",
                        ));
                    }
                    None => std::thread::sleep(4 * IDLE),
                }
            };
            if layout.groups > MOST_GROUPS {
                return Err(Error::new(format!(
                    "{} groups cannot be followed; the limit is {MOST_GROUPS}",
                    layout.groups
                )));
            }
            let embedded =
                bytes_of(&words(&map)[CONTROL_BYTES / 4..][..layout.manifest_bytes as usize / 4]);
            Ok(Self {
                run: Description::new(layout, path, manifest::trimmed(&embedded), manifest)?,
                map,
            })
        };
        open().map_err(|error| error.in_file(path))
    }

    fn map_if_ready(file: &File) -> Result<Option<(Layout, MmapRaw)>, Error> {
        let map = MmapOptions::new()
            .map_raw_read_only(file)
            .map_err(|error| Error::new(describe_io_error(&error)))?;
        let Some(block) = words(&map).get(..CONTROL_BYTES / 4) else { return Ok(None) };
        // The magic is written last, and its two words perhaps one by one.
        if block[..MAGIC.len() / 4].iter().any(|word| load(word) == 0) {
            return Ok(None);
        }
        let layout =
            Layout::parse(&bytes_of(block)).map_err(|error| Error::new(error.to_string()))?;
        Ok((map.len() as u64 >= layout.bytes()).then_some((layout, map)))
    }

    /// The header of the trace.
    pub fn header(&self) -> &Header {
        &self.run.header
    }

    /// Writes every group to `sink`, until all agents have exited or `stop` is set.
    pub fn write(&self, sink: &mut dyn Sink, stop: &AtomicBool) -> io::Result<Summary> {
        // A sink takes one group after another, so the later ones are kept in temporary traces
        // meanwhile.
        let spool = |_| TraceWriter::new(tempfile::tempfile()?, &Header::default());
        let mut spools = (1..self.run.layout.groups).map(spool).collect::<io::Result<Vec<_>>>()?;
        let sinks = std::iter::once(&mut *sink as &mut dyn Sink)
            .chain(spools.iter_mut().map(|spool| spool as _));
        let mut groups: Vec<_> =
            (0..).zip(sinks).map(|(group, sink)| self.begin(group, sink)).collect();
        while !stop.load(Ordering::Relaxed) && !groups.iter().any(|group| group.reader.has_failed())
        {
            if groups.iter_mut().map(Live::drain).filter(|&moved| moved).count() > 0 {
                continue;
            }
            if groups.iter().all(Live::has_ended) {
                break;
            }
            std::thread::sleep(IDLE);
        }
        let cursors: Vec<_> = groups.iter().map(Live::cursors).collect();
        if !groups.iter().all(Live::has_ended) {
            groups.iter_mut().for_each(|group| _ = group.drain());
            std::thread::sleep(STILLNESS);
        }
        let mut summary = Summary::default();
        groups
            .into_iter()
            .zip(cursors)
            .try_for_each(|(group, cursors)| group.finish(&cursors, &mut summary))?;
        for spool in spools {
            let mut file = spool.finish()?;
            file.rewind()?;
            trace_formats::copy(&TraceFile::from_reader(file).map_err(io::Error::other)?, sink)?;
        }
        Ok(summary)
    }

    fn begin<'a>(&'a self, group: u32, sink: &'a mut dyn Sink) -> Live<'a> {
        let layout = &self.run.layout;
        let records = words(&self.map).as_chunks().0;
        let at = |offset: u64| &records[offset as usize / RECORD_BYTES..];
        let ring = |(domain, agent)| {
            let (head, rest) = at(layout.ring_offset(group, domain, agent))
                .split_first()
                .expect("the size is checked");
            let (tallies, slots) = rest.split_at(layout.tallies as usize);
            let seat = Seat { domain: layout.first_domain + domain, agent };
            (seat, LiveRing { head, tallies, slots: &slots[..layout.capacity as usize] })
        };
        let places = (0..layout.domains)
            .flat_map(|domain| (0..layout.agents).map(move |agent| (domain, agent)));
        let (seats, rings): (Vec<_>, _) =
            places.map(ring).filter(|(_, ring)| load(&ring.head[3]) & ABSENT == 0).unzip();
        let number = load(&at(layout.group_offset(group))[0][1])
            .checked_sub(1)
            .unwrap_or(layout.first_group + group);
        let lacks_domains = layout.domains < layout.all_domains || seats.is_empty();
        Live { reader: GroupReader::new(sink, &self.run, number, seats, lacks_domains), rings }
    }
}

#[allow(unsafe_code)]
fn words(map: &MmapRaw) -> &[AtomicU32] {
    // SAFETY: a map is page-aligned and lives as long as the slice. Others change it, which atomics
    // allow, and `load` alone is used on it: a relaxed 32-bit load is permitted on read-only
    // memory.
    unsafe { std::slice::from_raw_parts(map.as_ptr().cast(), map.len() / 4) }
}

/// Loads a word, before any word that is loaded later.
#[inline]
fn load(word: &AtomicU32) -> u32 {
    let value = word.load(Ordering::Relaxed);
    fence(Ordering::Acquire);
    u32::from_le(value)
}

fn bytes_of(words: &[AtomicU32]) -> Vec<u8> {
    words.iter().flat_map(|word| load(word).to_le_bytes()).collect()
}

struct LiveRing<'a> {
    head: &'a [AtomicU32; 4],
    tallies: &'a [[AtomicU32; 4]],
    slots: &'a [[AtomicU32; 4]],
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
        let words = &self.slots[slot as usize];
        // A writer changes the first word first, so it gives away any overwrite that began
        // meanwhile.
        let record = words.each_ref().map(load);
        (load(&words[0]) == record[0]).then_some(record)
    }
}

/// A group that is being followed.
struct Live<'a> {
    reader: GroupReader<'a>,
    rings: Vec<LiveRing<'a>>,
}

impl Live<'_> {
    /// Reads what is new, and says whether there was anything.
    fn drain(&mut self) -> bool {
        let copied =
            self.reader.feeds.iter_mut().zip(&self.rings).map(|(feed, ring)| feed.copy(ring));
        let moved = copied.filter(|&moved| moved).count() > 0;
        self.reader.read(false);
        moved
    }

    fn has_ended(&self) -> bool {
        self.rings
            .iter()
            .enumerate()
            .all(|(seat, ring)| self.reader.has_ended(seat, load(&ring.head[2])))
    }

    fn cursors(&self) -> Vec<u64> {
        self.rings.iter().map(Ring::cursor).collect()
    }

    /// Ends the group. It has stopped if its cursors are still `earlier`.
    fn finish(mut self, earlier: &[u64], summary: &mut Summary) -> io::Result<()> {
        self.reader.feeds.iter_mut().zip(&self.rings).for_each(|(feed, ring)| feed.close(ring));
        let end = |ring: &LiveRing| {
            let [.., exited, flags] = ring.head.each_ref().map(load);
            let tallies = ring.tallies.iter().map(|tally| tally.each_ref().map(load));
            RingEnd { exited, flags, tallies: (tallies.len() > 0).then(|| tallies.collect()) }
        };
        let ends = self.rings.iter().map(end).collect();
        let has_stopped = self.cursors() == earlier;
        self.reader.finish(ends, has_stopped, summary)
    }
}
