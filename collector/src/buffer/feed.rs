//! The records of one ring in the order of their indices, copied out before they can be
//! overwritten.
//!
//! Invariant: each index below `next` has become exactly one record or one unit of loss.

use trace_formats::buffer::code::kind;

use super::entry::{Entry, Record};

/// The kind of a record that stands for lost ones. No writer uses it.
const LOSS: u8 = 0;
/// No run writes this many records. A larger cursor is nonsense, and must not overflow.
const LARGEST_CURSOR: u64 = 1 << 62;

/// A ring as it stands in a dump or in live memory.
pub trait Ring {
    fn capacity(&self) -> u64;
    fn cursor(&self) -> u64;
    /// The record in a slot, or none if it is cut off or changed while it was read.
    fn slot(&self, slot: u64) -> Option<Record>;

    /// Record `index`, if its slot holds it.
    #[inline]
    fn record(&self, index: u64) -> Option<Record> {
        let lap = (index >> self.capacity().trailing_zeros()) as u8;
        let record = self.slot(index & (self.capacity() - 1))?;
        (record[0] as u8 != LOSS && (record[0] >> 24) as u8 == lap).then_some(record)
    }

    /// The indices that the ring can still hold.
    fn window(&self) -> std::ops::Range<u64> {
        let cursor = self.cursor().min(LARGEST_CURSOR);
        cursor.saturating_sub(self.capacity())..cursor
    }
}

pub enum Item<'a> {
    Entry(Entry<'a>),
    /// So many records are lost. It may be 0, if nobody can count them.
    Loss(u64),
}

#[derive(Default)]
pub struct Feed {
    records: Vec<Record>,
    /// How many of `records` have been handed out.
    consumed: usize,
    /// The index that is to be copied next.
    next: u64,
    /// The index of the first item that has not been handed out.
    pub position: u64,
    pub has_lost: bool,
    /// The cursor at which the ring's last look began, once it has.
    end: Option<u64>,
    is_closed: bool,
}

fn loss_of(record: &Record) -> Option<u64> {
    (record[0] as u8 == LOSS).then(|| u64::from(record[2]) << 32 | u64::from(record[1]))
}

impl Feed {
    /// How many records wait to be handed out.
    pub fn backlog(&self) -> usize {
        self.records.len() - self.consumed
    }

    /// How many indices have been copied or counted as lost. Their slots may be overwritten.
    pub fn copied(&self) -> u64 {
        self.next
    }

    pub fn lose(&mut self, count: u64) {
        let earlier = self.records[self.consumed..].last().and_then(loss_of);
        self.records.truncate(self.records.len() - usize::from(earlier.is_some()));
        let total = count + earlier.unwrap_or(0);
        self.records.push([LOSS.into(), total as u32, (total >> 32) as u32, 0]);
        self.next += count;
        self.has_lost = true;
    }

    /// Copies at most `most` new records of a ring that may still be written, up to the first that
    /// has not arrived. Returns how many indices that passed, the overwritten ones among them.
    pub fn copy(&mut self, ring: &impl Ring, most: usize) -> usize {
        if self.consumed >= self.backlog() {
            self.records.drain(..std::mem::take(&mut self.consumed));
        }
        let window = ring.window();
        let before = self.next;
        if window.start > self.next {
            self.lose(window.start - self.next);
        }
        let kept = self.records.len();
        let new = (self.next..window.end).take(most);
        self.records.extend(new.map_while(|index| ring.record(index)));
        // Laps repeat after 256. If the writer ran that far while we were held up, the copy proves
        // nothing.
        if ring.window().end.saturating_sub(self.next) > 128 * ring.capacity() {
            self.records.truncate(kept);
        }
        self.next += (self.records.len() - kept) as u64;
        usize::try_from(self.next - before).unwrap_or(usize::MAX)
    }

    /// Copies until `least` records wait, or else to the end. `history` is what is left of the
    /// ring's snapshots, oldest first. The last will not be looked at again.
    pub fn refill(&mut self, history: &mut &[impl Ring], least: usize) {
        while self.backlog() < least
            && let [ring, later @ ..] = *history
        {
            if later.is_empty() {
                self.copy_to_end(ring, least);
            }
            if self.is_closed || !later.is_empty() && self.copy(ring, least) == 0 {
                *history = later;
            }
        }
    }

    /// As [`copy`](Self::copy), but a record that has not arrived never will, and is lost.
    fn copy_to_end(&mut self, ring: &impl Ring, most: usize) {
        let end = *self.end.get_or_insert_with(|| ring.window().end);
        let passed = self.copy(ring, most);
        if self.next >= end {
            self.close(ring);
        } else if passed == 0 {
            self.lose(1);
        }
    }

    /// Ends the feed of a ring that holds another run by now.
    pub fn cut(&mut self) {
        self.lose(0);
        self.is_closed = true;
    }

    fn close(&mut self, ring: &impl Ring) {
        // Records past the cursor may be half written, but they show that the agent went on.
        let unpublished =
            (self.next..self.next + ring.capacity()).map_while(|index| ring.record(index)).count();
        let was_reset = ring.window().end < self.next;
        if unpublished > 0 || was_reset {
            self.lose(unpublished as u64);
        }
        self.is_closed = true;
    }

    /// The next item and how many records it takes, once all of it is there.
    #[inline]
    pub fn peek(&self) -> Option<(Item<'_>, usize)> {
        let rest = &self.records[self.consumed..];
        let (first, after) = rest.split_first()?;
        let [kind, _, more, _] = first[0].to_le_bytes();
        if let Some(count) = loss_of(first) {
            return Some((Item::Loss(count), 1));
        }
        let present = after
            .iter()
            .take(more.into())
            .take_while(|record| record[0] as u8 == kind::MORE)
            .count();
        if kind != kind::MORE && present == usize::from(more) {
            Some((Item::Entry(Entry(&rest[..=present])), present + 1))
        } else if present < after.len() || self.is_closed {
            Some((Item::Loss(present as u64 + 1), present + 1))
        } else {
            None
        }
    }

    /// Drops the item that [`peek`](Self::peek) gave.
    #[inline]
    pub fn advance(&mut self, records: usize) {
        self.position += loss_of(&self.records[self.consumed]).unwrap_or(records as u64);
        self.consumed += records;
        debug_assert!(self.backlog() > 0 || self.position == self.next, "each index counts once");
    }
}
