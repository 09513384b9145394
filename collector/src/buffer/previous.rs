//! Tells the run that a buffer's file holds from the next one that is written there.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use trace_formats::buffer::code::kind;
use trace_formats::buffer::code::ring::ABSENT;
use trace_formats::buffer::{Layout, RECORD_BYTES};

use super::entry::Record;
use super::feed::Ring;
use super::live::{layout_if_ready, read_at};
use super::rings_of_group;
use super::snapshot::words;

/// The run that a file held before anyone followed it.
pub struct PreviousRun {
    path: PathBuf,
    mark: Mark,
    has_ended: bool,
}

/// What one look at the file shows.
struct Mark {
    layout: Layout,
    modified: Option<SystemTime>,
    /// Those of the first group.
    cursors: Vec<u64>,
}

impl PreviousRun {
    /// The run that the file holds at this moment, if it holds a buffer.
    pub fn in_file(path: &Path) -> Option<Self> {
        let (file, mark) = look(path)?;
        let has_ended = (0..mark.layout.groups)
            .flat_map(|group| rings(&file, &mark.layout, group))
            .all(|ring| ring.has_ended());
        Some(Self { path: path.into(), mark, has_ended })
    }

    /// Whether every agent had exited.
    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// Whether the file holds this run no more: it is gone, is being set up, or holds another.
    pub fn is_gone(&self) -> bool {
        let Some((_, now)) = look(&self.path) else { return true };
        let before = &self.mark;
        let has_restarted = now.cursors.iter().zip(&before.cursors).any(|(now, then)| now < then);
        // A short run can come and go between two looks, and leave the same cursors.
        let was_rewritten = now.modified != before.modified || now.cursors != before.cursors;
        now.layout != before.layout || has_restarted || self.has_ended && was_rewritten
    }
}

fn look(path: &Path) -> Option<(File, Mark)> {
    // Opening a pipe would block.
    let file = path.is_file().then(|| File::open(path).ok())??;
    let layout = layout_if_ready(&file).ok()??;
    let cursors = rings(&file, &layout, 0).map(|ring| ring.cursor()).collect();
    let modified = file.metadata().ok()?.modified().ok();
    Some((file, Mark { layout, modified, cursors }))
}

fn rings<'a>(file: &'a File, layout: &'a Layout, group: u32) -> impl Iterator<Item = FileRing<'a>> {
    let offsets =
        rings_of_group(layout).map(move |(domain, agent)| layout.ring_offset(group, domain, agent));
    offsets.map(move |offset| {
        let head = read_at(file, offset).map_or([0; 4], |head| words(&head));
        FileRing { file, layout, offset, head }
    })
}

struct FileRing<'a> {
    file: &'a File,
    layout: &'a Layout,
    offset: u64,
    head: Record,
}

impl FileRing<'_> {
    /// Whether no agent runs here, or its last entry is an exit.
    fn has_ended(&self) -> bool {
        let newest = self.window().rev().take(1 + usize::from(u8::MAX));
        let mut kinds = newest.map_while(|index| self.record(index)).map(|record| record[0] as u8);
        self.head[3] & ABSENT != 0 || kinds.find(|&it| it != kind::MORE) == Some(kind::EXIT)
    }
}

impl Ring for FileRing<'_> {
    fn capacity(&self) -> u64 {
        self.layout.capacity.into()
    }

    fn cursor(&self) -> u64 {
        u64::from(self.head[1]) << 32 | u64::from(self.head[0])
    }

    fn slot(&self, slot: u64) -> Option<Record> {
        let record = 1 + u64::from(self.layout.tallies) + slot;
        read_at(self.file, self.offset + record * RECORD_BYTES as u64).ok().map(|it| words(&it))
    }
}
