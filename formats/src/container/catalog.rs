//! Which chunks make up which stream, worked out from the heads alone.
//!
//! Invariant: a stream's chunks are an unbroken prefix of those that were written, and every table
//! entry that they use is there too. A stream ends in an error unless its group ended and nothing
//! went missing after its last chunk.

use rustc_hash::FxHashMap;

use super::chunk::{Head, kind};
use super::{NEEDS_NEWER, fault};
use crate::{ReadError, limits};

/// How many faults are listed. Later ones still cut their streams.
const LISTED_FAULTS: usize = 16;

/// Where a chunk's bytes lie, and in which form.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    /// Where it lies in the file, as near as can be said, for messages.
    pub offset: u64,
    /// Where its bytes lie, in the file that its framing says.
    pub start: u64,
    pub length: u32,
    pub framing: Framing,
}

#[derive(Clone, Copy, Debug)]
pub enum Framing {
    Plain,
    /// Whole zstd frames.
    Compressed,
    /// A zstd frame in the spill file.
    Spilled,
}

/// What is kept of a chunk's head and extent. It is small, since a file may have millions.
#[derive(Clone, Copy, Debug)]
pub struct ChunkEntry {
    pub offset: u64,
    pub start: u64,
    pub length: u32,
    pub framing: Framing,
    /// Only chunks of the known kinds are kept.
    kind: u8,
    pub agent: u16,
    group: u32,
    pub sequence: u32,
    pub payload_bytes: u32,
    pub head_crc: u32,
}

impl ChunkEntry {
    fn new(head: &Head, Extent { offset, start, length, framing }: Extent) -> Self {
        Self {
            offset,
            start,
            length,
            framing,
            kind: head.kind.get() as u8,
            agent: head.agent.get(),
            group: head.group.get(),
            sequence: head.sequence.get(),
            payload_bytes: head.length.get(),
            head_crc: head.head_crc.get(),
        }
    }

    /// Its group, kind and agent.
    fn stream(&self) -> (u32, u16, u16) {
        (self.group, self.kind.into(), self.agent)
    }
}

struct GroupEntry {
    /// The number that the file gives it. A group whose start is lost is left out, so this may
    /// skip.
    number: u32,
    /// The last fault inside the group, with the sequence number of the first chunk after it.
    last_fault: Option<Box<(u32, ReadError)>>,
}

#[derive(Default)]
pub struct Catalog {
    pub header: Option<ChunkEntry>,
    pub damage: Vec<ReadError>,
    /// Once finished, sorted by group, kind, agent and sequence.
    entries: Vec<ChunkEntry>,
    groups: Vec<GroupEntry>,
    /// For each kind and agent of the open group, how many chunks it has. None between groups.
    open: Option<FxHashMap<(u16, u16), u32>>,
    next_sequence: u32,
    /// A fault has been noted since the last chunk, so a hole in the numbers is no news.
    follows_fault: bool,
    ended: bool,
}

impl Catalog {
    pub fn with_room_for(chunks: usize) -> Self {
        Self { entries: Vec::with_capacity(chunks.min(limits::CHUNKS)), ..Self::default() }
    }

    pub fn has_ended(&self) -> bool {
        self.ended
    }

    pub fn group_count(&self) -> usize {
        self.groups.len()
    }

    /// Notes a fault between the last chunk and the next.
    pub fn note(&mut self, error: ReadError) {
        if let Some(group) = self.groups.last_mut().filter(|_| self.open.is_some()) {
            group.last_fault = Some(Box::new((self.next_sequence, error.clone())));
        }
        if self.damage.len() < LISTED_FAULTS {
            self.damage.push(error);
        }
        self.follows_fault = true;
    }

    /// Adds the next chunk of the file, whose head has been checked. An error refuses the whole
    /// file.
    pub fn add(&mut self, head: Head, extent: Extent) -> Result<(), ReadError> {
        let sequence = head.sequence.get();
        let expected = self.next_sequence;
        if sequence as usize >= limits::CHUNKS {
            return Err(fault(
                extent.offset,
                format!("too many chunks; the limit is {}", limits::CHUNKS),
            ));
        }
        if self.ended || sequence < expected {
            self.note(fault(
                extent.offset,
                format!("chunk {sequence} is repeated or out of order"),
            ));
            return Ok(());
        }
        if sequence > expected && !self.follows_fault {
            self.note(fault(
                extent.offset,
                format!("chunk {expected} is missing: chunk {sequence} stands here"),
            ));
        }
        self.next_sequence = sequence + 1;
        self.follows_fault = false;
        self.file(&head, extent)
    }

    fn file(&mut self, head: &Head, extent: Extent) -> Result<(), ReadError> {
        let entry = ChunkEntry::new(head, extent);
        match head.kind.get() {
            kind::HEADER if head.sequence == 0 => self.header = Some(entry),
            kind::HEADER => self.misplaced(&entry),
            kind::TABLES if head.ordinal == 0 => return self.begin_group(head, entry),
            kind::TABLES | kind::STEPS | kind::TIMINGS | kind::GROUP_END => {
                self.continue_group(head, entry)
            }
            kind::END => {
                self.abandon_group(extent.offset);
                if head.group.get() as usize != self.groups.len() && self.damage.is_empty() {
                    let problem =
                        format!("the end counts {} groups, not {}", head.group, self.groups.len());
                    self.note(fault(extent.offset, problem));
                }
                self.ended = true;
            }
            kind::FIRST_OPTIONAL.. => {}
            other => {
                let problem =
                    format!("this release does not know chunks of kind {other}; {NEEDS_NEWER}");
                return Err(fault(extent.offset, problem));
            }
        }
        Ok(())
    }

    fn begin_group(&mut self, head: &Head, entry: ChunkEntry) -> Result<(), ReadError> {
        let number = entry.group;
        if number as usize >= limits::GROUPS {
            return Err(fault(
                entry.offset,
                format!("too many groups; the limit is {}", limits::GROUPS),
            ));
        }
        if self.groups.last().is_some_and(|last| last.number >= number) {
            self.misplaced(&entry);
            return Ok(());
        }
        self.abandon_group(entry.offset);
        self.groups.push(GroupEntry { number, last_fault: None });
        self.open = Some(FxHashMap::default());
        self.continue_group(head, entry);
        Ok(())
    }

    fn continue_group(&mut self, head: &Head, entry: ChunkEntry) {
        let is_current = self.groups.last().is_some_and(|last| last.number == head.group.get());
        let Some(counts) = self.open.as_mut().filter(|_| is_current) else {
            return self.misplaced(&entry);
        };
        let has_tables = head.tables.get() == counts.get(&(kind::TABLES, 0)).copied().unwrap_or(0);
        let has_agent = head.agent == 0
            || head.kind == kind::STEPS && usize::from(head.agent.get()) < limits::AGENTS;
        if !has_tables || !has_agent {
            return self.misplaced(&entry);
        }
        let count = counts.entry((head.kind.get(), head.agent.get())).or_default();
        if head.ordinal != *count {
            return self.misplaced(&entry);
        }
        *count += 1;
        match head.kind.get() {
            kind::GROUP_END => self.open = None,
            _ => self.entries.push(entry),
        }
    }

    /// Leaves out a chunk that does not follow on. After an earlier fault that is to be expected.
    fn misplaced(&mut self, entry: &ChunkEntry) {
        if self.damage.is_empty() {
            let problem = format!("chunk {} does not follow from those before it", entry.sequence);
            self.note(fault(entry.offset, problem));
        } else if let Some(group) = self.groups.last_mut().filter(|_| self.open.is_some()) {
            // The stream that it belongs to ends in an error, since its last chunk lies before the
            // doubt.
            group
                .last_fault
                .get_or_insert_with(|| Box::new((entry.sequence, self.damage[0].clone())));
        }
    }

    /// Closes a group whose end never came.
    fn abandon_group(&mut self, offset: u64) {
        if self.open.is_none() {
            return;
        }
        if self.groups.last().is_some_and(|group| group.last_fault.is_none()) {
            self.note(fault(offset, "a group has no end"));
        }
        if let Some((sequence, _)) =
            self.groups.last_mut().and_then(|group| group.last_fault.as_deref_mut())
        {
            *sequence = u32::MAX;
        }
        self.open = None;
    }

    /// Call at the end of the file, which is `length` bytes long.
    pub fn finish(&mut self, length: u64) {
        if !self.ended && !self.follows_fault {
            let chunks = self.next_sequence;
            self.note(fault(
                length,
                format!("the file is cut short: it ends after {chunks} chunks, with no end record"),
            ));
        }
        self.abandon_group(length);
        self.entries.sort_unstable_by_key(|entry| (entry.stream(), entry.sequence));
    }

    /// The intact chunks of one kind, group and agent, and the error that follows them, if any.
    pub fn stream(
        &self,
        group: usize,
        kind: u16,
        agent: u16,
    ) -> (&[ChunkEntry], Option<ReadError>) {
        let Some(GroupEntry { number, last_fault }) = self.groups.get(group) else {
            return (&[], Some(ReadError::Io(format!("the trace has no group {group}"))));
        };
        let wanted = (*number, kind, agent);
        let rest = &self.entries[self.entries.partition_point(|entry| entry.stream() < wanted)..];
        let entries = &rest[..rest.partition_point(|entry| entry.stream() == wanted)];
        // A fault after the stream's last chunk may have taken more of it.
        let last = entries.last().map(|entry| entry.sequence);
        let later_fault = last_fault.as_deref().filter(|(sequence, _)| last < Some(*sequence));
        (entries, later_fault.map(|(_, error)| error.clone()))
    }

    /// The first steps chunk of a group whose agent is `agents` or more.
    pub fn stray_steps(&self, group: usize, agents: usize) -> Option<&ChunkEntry> {
        let wanted = (self.groups.get(group)?.number, kind::STEPS, u16::try_from(agents).ok()?);
        let next =
            self.entries.get(self.entries.partition_point(|entry| entry.stream() < wanted))?;
        (next.group == wanted.0 && u16::from(next.kind) == kind::STEPS).then_some(next)
    }
}
