//! Drains a mapped buffer while another process, or a device, writes it.

use std::io::{self, Seek};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use trace_formats::{Header, Sink, TraceFile, TraceWriter};

use super::feed::{Feed, Ring};
use super::group::{GroupReader, Motion};
use super::live::{LiveBuffer, LiveRing};
use super::manifest::{self, Description};
use super::tables::RingId;
use super::{Summary, rings_of_group};
use crate::{Error, describe_io_error};

/// Every group but the first takes a temporary file.
const MOST_GROUPS: u32 = 256;
/// The pause when no ring has anything new.
const IDLE: Duration = Duration::from_micros(500);
/// How long a group must stand still for its open waits to count as stuck.
const QUIESCENCE: Duration = Duration::from_millis(200);

/// A debug buffer in a file that is being written, such as one in `/dev/shm`.
///
/// The file must not shrink while it is followed.
pub struct Follower {
    run: Description,
    buffer: LiveBuffer,
}

/// Why following ended.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Ending {
    AllExited,
    Interrupted,
    /// Another run has taken the buffer.
    Replaced,
}

impl Follower {
    /// Waits until the file has its control block and its full size, or `stop` is set, and maps it.
    pub fn open(path: &Path, manifest: Option<&Path>, stop: &AtomicBool) -> Result<Self, Error> {
        let open = || {
            let about = path.metadata().map_err(|error| Error::new(describe_io_error(&error)))?;
            if !about.is_file() {
                return Err(Error::new("only a file that can be mapped can be followed"));
            }
            let buffer = loop {
                match LiveBuffer::map_if_ready(path)? {
                    Some(buffer) => break buffer,
                    None if stop.load(Ordering::Relaxed) => {
                        return Err(Error::new(
                            "stopped before the buffer had its control block and its full size",
                        ));
                    }
                    None => std::thread::sleep(4 * IDLE),
                }
            };
            let groups = buffer.layout.groups;
            if groups > MOST_GROUPS {
                return Err(Error::new(format!(
                    "{groups} groups cannot be followed; the limit is {MOST_GROUPS}"
                )));
            }
            let embedded = buffer.manifest();
            let run =
                Description::new(buffer.layout, path, manifest::trimmed(&embedded), manifest)?;
            Ok(Self { run, buffer })
        };
        open().map_err(|error| error.in_file(path))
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
        let ending = self.follow(&mut groups, stop);
        let cursors: Vec<_> = groups.iter().map(LiveGroup::cursors).collect();
        if ending == Ending::Interrupted {
            // The drain also makes room, so a writer that only waited for us does not stand still.
            groups.iter_mut().for_each(|group| _ = group.drain());
            std::thread::sleep(QUIESCENCE);
        }
        let mut summary = Summary::default();
        if ending == Ending::Replaced {
            summary.problems.push("another run took the buffer before this one had ended".into());
        }
        // Every group is finished, also after a failure, so that no writer is left waiting.
        let finish = |(group, cursors): (LiveGroup, Vec<u64>)| match ending {
            Ending::Replaced => group.cut(&mut summary),
            _ => group.finish(&cursors, &mut summary),
        };
        let results: Vec<_> = groups.into_iter().zip(cursors).map(finish).collect();
        results.into_iter().collect::<io::Result<()>>()?;
        for spool in spools {
            let mut file = spool.finish()?;
            file.rewind()?;
            trace_formats::copy(&TraceFile::from_reader(file).map_err(io::Error::other)?, sink)?;
        }
        Ok(summary)
    }

    fn follow(&self, groups: &mut [LiveGroup], stop: &AtomicBool) -> Ending {
        loop {
            if groups.iter().all(LiveGroup::has_ended) {
                return Ending::AllExited;
            }
            if !self.buffer.is_same_run() || groups.iter().any(LiveGroup::has_restarted) {
                return Ending::Replaced;
            }
            if stop.load(Ordering::Relaxed) || groups.iter().any(|it| it.reader.has_failed()) {
                return Ending::Interrupted;
            }
            if groups.iter_mut().map(LiveGroup::drain).filter(|&moved| moved).count() == 0 {
                std::thread::sleep(IDLE);
            }
        }
    }

    fn begin<'a>(&'a self, group: u32, sink: &'a mut dyn Sink) -> LiveGroup<'a> {
        let layout = &self.run.layout;
        let ring = |(domain, agent)| {
            let ring_id = RingId { domain: layout.first_domain + domain, agent };
            Some((ring_id, self.buffer.ring(group, domain, agent)?))
        };
        let (ring_ids, rings): (_, Vec<_>) = rings_of_group(layout).filter_map(ring).unzip();
        rings.iter().for_each(LiveRing::attach);
        let number = self.buffer.launch_number(group).unwrap_or(layout.first_group + group);
        let reader = GroupReader::new(sink, &self.run, number, ring_ids, layout.domains);
        LiveGroup { reader, rings, is_behind: false }
    }
}

/// A group that is being followed.
struct LiveGroup<'a> {
    reader: GroupReader<'a>,
    rings: Vec<LiveRing<'a>>,
    /// A ring that had run dry held more than was copied, so a missing stamp may lie in there.
    is_behind: bool,
}

impl LiveGroup<'_> {
    /// Reads a piece of what is new in each ring, and says whether there was anything.
    fn drain(&mut self) -> bool {
        let piece = self.reader.piece();
        let was_behind = std::mem::take(&mut self.is_behind);
        let mut has_moved = false;
        for (feed, ring) in self.reader.feeds.iter_mut().zip(&self.rings) {
            let is_low = feed.backlog() < piece;
            // A ring that waits for a stamp is copied ahead only when there is nothing else to do.
            if is_low || !was_behind {
                let passed = feed.copy(ring, piece);
                ring.acknowledge(feed.copied());
                self.is_behind |= is_low && passed >= piece;
                has_moved |= passed > 0;
            }
        }
        self.reader.read();
        if !self.is_behind {
            self.reader.read_past_overdue_stamps();
        }
        has_moved
    }

    fn has_ended(&self) -> bool {
        let mut rings = self.rings.iter().enumerate();
        rings.all(|(index, ring)| self.reader.has_ended(index, ring.exited()))
    }

    /// Whether a cursor has gone back. One that lacks a carry seems to, by far more.
    fn has_restarted(&self) -> bool {
        let mut rings = self.reader.feeds.iter().zip(&self.rings);
        rings.any(|(feed, ring)| (1..1 << 31).contains(&feed.copied().wrapping_sub(ring.cursor())))
    }

    fn cursors(&self) -> Vec<u64> {
        self.rings.iter().map(Ring::cursor).collect()
    }

    /// Ends the group. It has stopped if its cursors are still `earlier`.
    fn finish(mut self, earlier: &[u64], summary: &mut Summary) -> io::Result<()> {
        self.reader.read_to_end(self.rings.chunks(1).collect());
        let ends = self.rings.iter().map(LiveRing::end).collect();
        let motion = if self.cursors() == earlier { Motion::Stopped } else { Motion::Moving };
        self.rings.iter().for_each(LiveRing::detach);
        self.reader.finish(ends, motion, summary)
    }

    /// Ends the group with what was copied before another run took its rings.
    fn cut(mut self, summary: &mut Summary) -> io::Result<()> {
        self.reader.feeds.iter_mut().for_each(Feed::cut);
        self.reader.read_to_end(Vec::<&[LiveRing]>::new());
        self.reader.finish(Vec::new(), Motion::Moving, summary)
    }
}
