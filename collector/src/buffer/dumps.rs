//! Dumps of one run: of its groups, of their domains, and of one buffer at several times.

use std::collections::BTreeMap;
use std::io::{self, Seek};
use std::path::Path;

use tempfile::{SpooledData, SpooledTempFile};
use trace_formats::buffer::code::ring::ABSENT;
use trace_formats::{Header, Sink, TraceFile, TraceWriter};

use super::Summary;
use super::feed::Ring;
use super::group::{GroupReader, Motion};
use super::manifest::Description;
use super::snapshot::{Buffer, Snapshot, buffers_of};
use super::tables::{RingId, fixed_tables};
use crate::file::InputFile;
use crate::{Error, describe_io_error};

/// A longer trace of dumps that are checked directly goes to a temporary file.
const MOST_HELD_BYTES: usize = 16 << 20;

/// Dumps of the debug buffers of one run, found to fit together.
///
/// A long raw dump is mapped and read piece by piece, so it must not change while this lives.
pub struct Dumps {
    run: Description,
    buffers: Vec<Buffer>,
    /// For each group, by its number among all buffers, the places where it lies.
    groups: BTreeMap<u32, Vec<(usize, u32)>>,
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

    pub(crate) fn of_file(file: &InputFile, manifest: Option<&Path>) -> Result<Self, Error> {
        Self::new(buffers_of(file)?, manifest)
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
                |&group: &u32| buffer.layout.ring_offset(group, 0, 0) < buffer.dumped_bytes();
            for group in (0..buffer.layout.groups).take_while(is_there) {
                groups.entry(buffer.layout.first_group + group).or_default().push((index, group));
            }
        }
        for buffer @ Buffer { path, layout, .. } in &buffers {
            let last = layout.first_group + layout.groups - 1;
            let lacks_a_group = !groups.get(&last).is_some_and(|places| {
                places
                    .iter()
                    .any(|&(other, _)| buffers[other].layout.first_domain == layout.first_domain)
            });
            if lacks_a_group {
                let path = path.display();
                let length = buffer.dumped_bytes();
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
            let domains = rings.keys().filter(|ring_id| ring_id.agent == 0).count();
            rings.retain(|_, snapshots| !snapshots.iter().any(|ring| ring.head[3] & ABSENT != 0));
            let named = places
                .iter()
                .find_map(|&(buffer, group)| self.buffers[buffer].launch_number(group));
            let number = named.unwrap_or(position);
            let ring_ids = rings.keys().copied().collect();
            let mut group = GroupReader::new(sink, &self.run, number, ring_ids, domains as u32);
            let mut ends = Vec::new();
            for (feed, snapshots) in group.feeds.iter_mut().zip(rings.values()) {
                let last = snapshots.last().expect("a ring is listed for a snapshot");
                // The dump ends before this ring, so nothing says how much the agent did.
                if last.records.is_empty() {
                    feed.lose(0);
                }
                ends.push(last.end());
            }
            group.read_to_end(rings.values().map(Vec::as_slice).collect());
            group.finish(ends, Motion::Stopped, &mut summary)?;
        }
        Ok(summary)
    }

    /// The trace, in memory if it is short.
    pub(crate) fn to_trace(&self) -> Result<TraceFile, Error> {
        let write = || {
            let mut writer =
                TraceWriter::new(SpooledTempFile::new(MOST_HELD_BYTES), self.header())?;
            self.write(&mut writer)?;
            let mut file = writer.finish()?;
            file.rewind().map(|()| file.into_inner())
        };
        let failed = |error| format!("its trace could not be kept: {}", describe_io_error(&error));
        let trace = match write().map_err(|error| Error::new(failed(error)))? {
            SpooledData::InMemory(bytes) => TraceFile::from_bytes(bytes.into_inner()),
            SpooledData::OnDisk(file) => TraceFile::from_reader(file),
        };
        trace.map_err(|error| Error::new(error.to_string()))
    }

    /// The snapshots of each ring of a group, oldest first.
    fn rings(&self, places: &[(usize, u32)]) -> BTreeMap<RingId, Vec<Snapshot<'_>>> {
        let mut rings = BTreeMap::<_, Vec<_>>::new();
        for &(buffer, group) in places {
            let buffer = &self.buffers[buffer];
            for (domain, agent) in super::rings_of_group(&buffer.layout) {
                let ring_id = RingId { domain: buffer.layout.first_domain + domain, agent };
                rings.entry(ring_id).or_default().push(buffer.ring(group, domain, agent));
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
        let ring_ids: Vec<_> = rings.keys().copied().collect();
        fixed_tables(&self.run, 0, &ring_ids).validate().map_err(|problem| {
            Error::new(format!("a group does not fit a trace: {problem}")).in_file(path)
        })?;
        for [earlier, later] in rings.values().flat_map(|snapshots| snapshots.array_windows()) {
            let differs = |&index: &u64| {
                earlier.record(index).zip(later.record(index)).is_some_and(|(a, b)| a != b)
            };
            if let Some(index) = earlier.window().take(earlier.records.len()).find(differs) {
                let other = earlier.buffer.path.display();
                let problem = format!(
                    "this is not of the same run as {other}: \
                     they differ in record {index} of one ring"
                );
                return Err(Error::new(problem).in_file(&later.buffer.path));
            }
        }
        Ok(())
    }
}
