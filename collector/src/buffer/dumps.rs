//! Dumps of one run: of its groups, of their domains, and of one buffer at several times.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use trace_formats::buffer::code::ring::ABSENT;
use trace_formats::buffer::{CONTROL_BYTES, Layout, MAGIC, RECORD_BYTES};
use trace_formats::{Header, ReadError, Sink, TraceFile, TraceWriter};

use super::entry::Record;
use super::feed::Ring;
use super::group::{GroupReader, RingEnd};
use super::manifest::{self, Description};
use super::tables::{Seat, fixed_tables};
use super::{Summary, hex};
use crate::Error;
use crate::detect::Kind;
use crate::file::InputFile;

/// Dumps of the debug buffers of one run, read into memory and found to fit together.
pub struct Dumps {
    run: Description,
    buffers: Vec<Buffer>,
    /// For each group, by its number among all buffers, the places where it lies.
    groups: BTreeMap<u32, Vec<(usize, u32)>>,
}

/// One buffer, which may be cut short.
struct Buffer {
    path: PathBuf,
    layout: Layout,
    bytes: Vec<u8>,
}

/// One ring of a [`Buffer`].
#[derive(Clone, Copy)]
struct Snapshot<'a> {
    buffer: &'a Buffer,
    /// Its head, tallies and slots, as far as they were dumped.
    records: &'a [[u8; RECORD_BYTES]],
}

impl Dumps {
    /// Reads raw or hex dumps. The path `-` is standard input. With no `manifest`, the one in the
    /// buffer is used, or else the one beside the first dump.
    pub fn open(paths: &[impl AsRef<Path>], manifest: Option<&Path>) -> Result<Self, Error> {
        let mut buffers = Vec::new();
        for path in paths.iter().map(AsRef::as_ref) {
            buffers.extend(
                InputFile::new(path)
                    .and_then(|file| buffers_of(&file))
                    .map_err(|error| error.in_file(path))?,
            );
        }
        Self::new(buffers, manifest)
    }

    pub(crate) fn of_file(file: &InputFile) -> Result<Self, Error> {
        Self::new(buffers_of(file)?, None)
    }

    fn new(buffers: Vec<Buffer>, manifest: Option<&Path>) -> Result<Self, Error> {
        let first = buffers.first().ok_or_else(|| Error::new("no dump was named"))?;
        let embedded =
            buffers.iter().map(Buffer::manifest).find(|text| !text.is_empty()).unwrap_or_default();
        for buffer in &buffers {
            buffer.check_fits(first, embedded).map_err(|error| error.in_file(&buffer.path))?;
        }
        let run = Description::new(first.layout, &first.path, embedded, manifest);
        let mut run = run.map_err(|error| error.in_file(&first.path))?;
        let mut groups = BTreeMap::<u32, Vec<_>>::new();
        for (index, buffer) in buffers.iter().enumerate() {
            let is_there =
                |&group: &u32| buffer.layout.ring_offset(group, 0, 0) < buffer.bytes.len() as u64;
            for group in (0..buffer.layout.groups).take_while(is_there) {
                groups.entry(buffer.layout.first_group + group).or_default().push((index, group));
            }
        }
        for Buffer { path, layout, bytes } in &buffers {
            let last = layout.first_group + layout.groups - 1;
            let lacks_a_group = !groups.get(&last).is_some_and(|places| {
                places
                    .iter()
                    .any(|&(other, _)| buffers[other].layout.first_domain == layout.first_domain)
            });
            if lacks_a_group {
                let path = path.display();
                let length = bytes.len();
                let whole = layout.bytes();
                run.header.gaps.push(format!(
                    "{path} holds {length} of the buffer's {whole} bytes, so groups are missing"
                ));
            }
        }
        let dumps = Self { run, buffers, groups };
        dumps.groups.values().try_for_each(|places| dumps.check_group(places)).map(|()| dumps)
    }

    /// The header of the trace.
    pub fn header(&self) -> &Header {
        &self.run.header
    }

    /// Writes every group to `sink`.
    pub fn write(&self, sink: &mut dyn Sink) -> io::Result<Summary> {
        let mut summary = Summary::default();
        for (&position, places) in &self.groups {
            let mut rings = self.rings(places);
            let domains = rings.keys().filter(|seat| seat.agent == 0).count();
            rings.retain(|_, snapshots| !snapshots.iter().any(|ring| ring.head()[3] & ABSENT != 0));
            let named = places
                .iter()
                .find_map(|&(buffer, group)| self.buffers[buffer].launch_number(group));
            let lacks_domains = domains < self.run.layout.all_domains as usize || rings.is_empty();
            let seats = rings.keys().copied().collect();
            let mut group =
                GroupReader::new(sink, &self.run, named.unwrap_or(position), seats, lacks_domains);
            let mut ends = Vec::new();
            for (feed, snapshots) in group.feeds.iter_mut().zip(rings.values()) {
                let (last, earlier) =
                    snapshots.split_last().expect("a ring is listed for a snapshot");
                earlier.iter().for_each(|snapshot| _ = feed.copy(snapshot));
                feed.close(last);
                if last.records.is_empty() {
                    feed.lose(0);
                }
                ends.push(last.end());
            }
            group.finish(ends, true, &mut summary)?;
        }
        Ok(summary)
    }

    /// The trace, compressed in memory.
    pub(crate) fn to_trace(&self) -> Result<TraceFile, Error> {
        let written = TraceWriter::new(Vec::new(), self.header()).and_then(|mut writer| {
            self.write(&mut writer)?;
            writer.finish()
        });
        let bytes = written.map_err(|error| Error::new(error.to_string()))?;
        TraceFile::from_bytes(bytes).map_err(|error| Error::new(error.to_string()))
    }

    /// The snapshots of each ring of a group, oldest first.
    fn rings(&self, places: &[(usize, u32)]) -> BTreeMap<Seat, Vec<Snapshot<'_>>> {
        let mut rings = BTreeMap::<_, Vec<_>>::new();
        for &(buffer, group) in places {
            let (buffer, layout) = (&self.buffers[buffer], self.buffers[buffer].layout);
            for (domain, agent) in
                (0..layout.domains).flat_map(|d| (0..layout.agents).map(move |a| (d, a)))
            {
                let records = buffer
                    .part(layout.ring_offset(group, domain, agent), layout.ring_bytes())
                    .as_chunks()
                    .0;
                let seat = Seat { domain: layout.first_domain + domain, agent };
                rings.entry(seat).or_default().push(Snapshot { buffer, records });
            }
        }
        for snapshots in rings.values_mut() {
            snapshots
                .sort_by_cached_key(|ring| (ring.cursor(), ring.records.len(), ring.arrived()));
        }
        rings
    }

    /// Refuses snapshots of one ring that contradict each other, and a group that is too large.
    fn check_group(&self, places: &[(usize, u32)]) -> Result<(), Error> {
        let rings = self.rings(places);
        let path = &self.buffers[places[0].0].path;
        let seats: Vec<_> = rings.keys().copied().collect();
        fixed_tables(&self.run, 0, &seats).validate().map_err(|problem| {
            Error::new(format!("a group does not fit a trace: {problem}")).in_file(path)
        })?;
        for [earlier, later] in rings.values().flat_map(|snapshots| snapshots.array_windows()) {
            let differs = |&index: &u64| {
                earlier.record(index).zip(later.record(index)).is_some_and(|(a, b)| a != b)
            };
            if let Some(index) = earlier.window().take(earlier.records.len()).find(differs) {
                let other = earlier.buffer.path.display();
                let problem = format!(
                    "this is not of the same run as {other}: they differ in record {index} of one ring"
                );
                return Err(Error::new(problem).in_file(&later.buffer.path));
            }
        }
        Ok(())
    }
}

/// The buffers in a file, which may follow each other with padding between.
fn buffers_of(file: &InputFile) -> Result<Vec<Buffer>, Error> {
    let bytes = match &file.head[..] {
        [] => return Err(Error::new("the file is empty")),
        head if head.starts_with(&MAGIC) => {
            // A wrong control block is refused before gigabytes are read.
            layout_at(head, 0)?;
            trace_sim::file::read(file.content(), Kind::Dump.most_bytes())?
        }
        head if super::recognises(head) => hex::parse(&file.text(Kind::Dump)?)?,
        head if head.iter().take(CONTROL_BYTES).all(|&byte| byte == 0) => {
            return Err(Error::new(
                "byte 0x0: the control block is all zero, so nothing has set this buffer up",
            ));
        }
        _ => {
            return Err(Error::new(
                "byte 0x0: this is no debug buffer: it has no `TRACEBUF`, raw or in hex",
            ));
        }
    };
    let mut parts = Vec::new();
    let mut start = 0;
    while start < bytes.len() {
        let layout = layout_at(&bytes, start)?;
        let end = (start as u64 + layout.bytes()).min(bytes.len() as u64) as usize;
        if end < start + CONTROL_BYTES + layout.manifest_bytes as usize {
            return Err(Error::new(format!("byte {end:#x}: the dump ends inside the manifest")));
        }
        parts.push((layout, start..end));
        start = (end..bytes.len())
            .step_by(4)
            .find(|&at| bytes[at..].starts_with(&MAGIC))
            .unwrap_or(bytes.len());
    }
    let buffer = |layout, bytes| Buffer { path: file.path.into(), layout, bytes };
    Ok(match &parts[..] {
        [(layout, _)] => vec![buffer(*layout, bytes)],
        _ => {
            parts.into_iter().map(|(layout, range)| buffer(layout, bytes[range].to_vec())).collect()
        }
    })
}

fn layout_at(bytes: &[u8], start: usize) -> Result<Layout, Error> {
    Layout::parse(&bytes[start..]).map_err(|error| match error {
        ReadError::Binary { offset, problem } => {
            Error::new(format!("byte {:#x}: {problem}", start as u64 + offset))
        }
        other => Error::new(other.to_string()),
    })
}

fn words(bytes: &[u8; RECORD_BYTES]) -> Record {
    std::array::from_fn(|word| u32::from_le_bytes(bytes.as_chunks().0[word]))
}

impl Buffer {
    /// As much of these bytes as was dumped.
    fn part(&self, offset: u64, length: u64) -> &[u8] {
        let within = |offset: u64| offset.min(self.bytes.len() as u64) as usize;
        &self.bytes[within(offset)..within(offset + length)]
    }

    fn manifest(&self) -> &[u8] {
        manifest::trimmed(self.part(CONTROL_BYTES as u64, self.layout.manifest_bytes.into()))
    }

    fn launch_number(&self, group: u32) -> Option<u32> {
        words(self.part(self.layout.group_offset(group), RECORD_BYTES as u64).first_chunk()?)[1]
            .checked_sub(1)
    }

    fn check_fits(&self, first: &Self, manifest: &[u8]) -> Result<(), Error> {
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
    fn head(&self) -> Record {
        self.records.first().map_or([0; 4], words)
    }

    /// How many of the newest records have arrived, which tells apart two snapshots with one
    /// cursor.
    fn arrived(&self) -> usize {
        self.window()
            .rev()
            .take(self.records.len().min(1024))
            .filter_map(|index| self.record(index))
            .count()
    }

    fn end(&self) -> RingEnd {
        let [.., exited, flags] = self.head();
        let count = self.buffer.layout.tallies as usize;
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
        let [low, high, ..] = self.head();
        u64::from(high) << 32 | u64::from(low)
    }

    #[inline]
    fn slot(&self, slot: u64) -> Option<Record> {
        self.records.get(1 + self.buffer.layout.tallies as usize + slot as usize).map(words)
    }
}
