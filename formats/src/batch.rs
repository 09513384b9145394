//! A stretch of one agent's stream, in the form that both the container and the analyzer use.
//!
//! Distinct events and accesses stand once in tables, and the stream itself is 32-bit words that
//! name them. A loop therefore repeats the same words, which compress well and compare fast.
//! The top two bits of a word say what it starts, and the other 30 hold a number `n`:
//!
//! | Tag | Step | Followed by |
//! |---|---|---|
//! | 0 | `n` accesses | their `n` ids |
//! | 1 | event `n` | nothing |
//! | 2 | event `n` with a ticket | the ticket, less that of this event's last use in the batch |
//! | 3 | a store with `n` digests | the access id, then the digests |

use rustc_hash::FxHashMap;

use crate::{Access, AccessId, Digest, Event};

const TAG_SHIFT: u32 = 30;
const NUMBER: u32 = (1 << TAG_SHIFT) - 1;
const RUN: u32 = 0;
const EVENT: u32 = 1;
const TICKETED: u32 = 2;
const STORE: u32 = 3;

/// A stretch of one agent's stream, read one [`Step`] at a time.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    pub(crate) forgets: bool,
    pub(crate) definitions: Vec<Access>,
    /// Set if all their spans have been looked at together.
    pub(crate) span_bounds: Option<SpanBounds>,
    pub(crate) events: Vec<Event>,
    pub(crate) words: Vec<u32>,
    /// The first word that has not been read.
    position: usize,
    /// For each event, the last ticket that was read with it.
    tickets: Vec<u32>,
}

/// No span has a greater lane, nor a greater size less one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SpanBounds {
    pub lane: u32,
    pub last_byte: u32,
}

/// The next piece of a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Step<'a> {
    /// Consecutive accesses, as the numbers of their [`AccessId`]s.
    Accesses(&'a [u32]),
    /// A store, with the number of a [`Digest`] for each span of its footprint; 0 is unknown.
    Store(AccessId, &'a [u32]),
    /// An event and its ticket: how many operations with tickets came before it on its object.
    Event(&'a Event, Option<u32>),
}

impl Batch {
    /// Whether the stream's earlier definitions are dropped, so that ids start again from 0.
    pub fn forgets(&self) -> bool {
        self.forgets
    }

    /// The accesses that take the stream's next ids, before the first step.
    pub fn definitions(&self) -> &[Access] {
        &self.definitions
    }

    /// The distinct events among the steps.
    pub fn events(&self) -> &[Event] {
        &self.events
    }

    /// Reads the next step. Access ids are not checked against the definitions.
    #[inline(always)]
    pub fn next_step(&mut self) -> Result<Option<Step<'_>>, &'static str> {
        const CUT: &str = "a batch ends inside a step";
        const UNDECLARED: &str = "a step names an event that its batch does not hold";
        let Some((&head, rest)) = self.words[self.position..].split_first() else {
            return Ok(None);
        };
        let number = (head & NUMBER) as usize;
        let (step, operands) = match head >> TAG_SHIFT {
            RUN => (Step::Accesses(rest.get(..number).ok_or(CUT)?), number),
            EVENT => (Step::Event(self.events.get(number).ok_or(UNDECLARED)?, None), 0),
            TICKETED => {
                let event = self.events.get(number).ok_or(UNDECLARED)?;
                self.tickets.resize(self.events.len(), 0);
                let ticket = &mut self.tickets[number];
                *ticket = ticket.wrapping_add(*rest.first().ok_or(CUT)?);
                (Step::Event(event, Some(*ticket)), 1)
            }
            _ => {
                let operands = rest.get(..=number).ok_or(CUT)?;
                (Step::Store(AccessId(operands[0]), &operands[1..]), number + 1)
            }
        };
        self.position += 1 + operands;
        Ok(Some(step))
    }

    /// The next step if it is accesses or an event with no ticket, and is intact. It stays unread.
    #[inline(always)]
    pub fn plain_step(&self) -> Option<Step<'_>> {
        let head = *self.words.get(self.position)?;
        let number = (head & NUMBER) as usize;
        match head >> TAG_SHIFT {
            RUN => self.words.get(self.position + 1..=self.position + number).map(Step::Accesses),
            EVENT => self.events.get(number).map(|event| Step::Event(event, None)),
            _ => None,
        }
    }

    /// Passes the step that [`plain_step`](Self::plain_step) has given.
    #[inline(always)]
    pub fn skip_plain_step(&mut self) {
        if let Some(&head) = self.words.get(self.position) {
            let operands = if head >> TAG_SHIFT == RUN { head as usize } else { 0 };
            self.position = self.words.len().min(self.position + 1 + operands);
        }
    }

    /// Empties the batch and keeps its allocations.
    pub(crate) fn clear(&mut self) {
        self.forgets = false;
        self.definitions.clear();
        self.span_bounds = None;
        self.events.clear();
        self.words.clear();
        self.position = 0;
        self.tickets.clear();
    }
}

/// What the analyzer needs to be fast. It is no part of the stable API.
#[doc(hidden)]
impl Batch {
    pub fn move_definitions(&mut self, to: &mut Vec<Access>) {
        to.append(&mut self.definitions);
    }

    /// A bound on the accesses among its steps. It is exact if the batch has definitions.
    pub fn most_accesses(&self) -> usize {
        if self.definitions.is_empty() {
            return self.words.len();
        }
        let accesses = |(head, operands): (u32, &[u32])| match head >> TAG_SHIFT {
            RUN => operands.len(),
            tag => usize::from(tag == STORE),
        };
        raw_steps(&self.words).map(accesses).sum()
    }

    /// Reads the next step if it is an intact [`Step::Store`].
    #[inline]
    pub fn next_store(&mut self) -> Option<(AccessId, &[u32])> {
        let (head, operands) = raw_steps(&self.words[self.position..]).next()?;
        (head >> TAG_SHIFT == STORE).then(|| {
            self.position += 1 + operands.len();
            (AccessId(operands[0]), &operands[1..])
        })
    }

    /// Whether two that are unread hold the same.
    pub fn is_like(&self, other: &Self) -> bool {
        (self.forgets, &self.words, &self.events, &self.definitions)
            == (other.forgets, &other.words, &other.events, &other.definitions)
    }

    /// The words that are left. Among them are the ids of the accesses to come.
    #[inline]
    pub fn unread(&self) -> &[u32] {
        &self.words[self.position..]
    }

    /// How many words have been read.
    #[inline]
    pub fn position(&self) -> usize {
        self.position
    }

    /// The events in the last `period` words that were read.
    pub fn last_events(&self, period: usize) -> impl Iterator<Item = &Event> {
        let steps = raw_steps(&self.words[self.position - period..self.position]);
        let events = steps.filter(|(head, _)| matches!(head >> TAG_SHIFT, EVENT | TICKETED));
        events.map(|(head, _)| &self.events[(head & NUMBER) as usize])
    }

    /// How often the last `period` words that were read come again straight away, up to `most`.
    pub fn repeats(&self, period: usize, most: usize) -> usize {
        let (read, rest) = self.words.split_at(self.position);
        let last = &read[read.len() - period..];
        rest.chunks_exact(period).take(most).take_while(|next| *next == last).count()
    }

    /// Passes some of those [repeats](Self::repeats).
    pub fn skip_repeats(&mut self, period: usize, times: usize) {
        debug_assert_eq!(self.repeats(period, times), times);
        for (head, operands) in raw_steps(&self.words[self.position - period..self.position]) {
            if head >> TAG_SHIFT == TICKETED {
                let ticket = &mut self.tickets[(head & NUMBER) as usize];
                *ticket = ticket.wrapping_add(operands[0].wrapping_mul(times as u32));
            }
        }
        self.position += period * times;
    }
}

/// The first word and the operands of each whole step.
#[inline]
fn raw_steps(mut words: &[u32]) -> impl Iterator<Item = (u32, &[u32])> {
    std::iter::from_fn(move || {
        let head = *words.split_off_first()?;
        let number = (head & NUMBER) as usize;
        let operands = match head >> TAG_SHIFT {
            RUN => number,
            EVENT => 0,
            TICKETED => 1,
            _ => number + 1,
        };
        Some((head, words.split_off(..operands)?))
    })
}

/// Builds the batches of one stream.
#[derive(Debug, Default)]
pub(crate) struct BatchBuilder {
    pub batch: Batch,
    /// For each event, its index and the last ticket that was written with it.
    known: FxHashMap<Event, (u32, u32)>,
    /// The word that counts the run of accesses now being written.
    open_run: Option<usize>,
    /// The size of the tables, in words.
    table_words: usize,
}

impl BatchBuilder {
    /// Roughly how much the batch holds, in words.
    #[inline]
    pub fn size(&self) -> usize {
        self.batch.words.len() + self.table_words
    }

    pub fn clear(&mut self) {
        self.batch.clear();
        self.known.clear();
        self.open_run = None;
        self.table_words = 0;
    }

    pub fn define(&mut self, access: Access) {
        self.table_words += 16 + 3 * access.footprint.spans().len();
        self.batch.definitions.push(access);
    }

    #[inline]
    pub fn access(&mut self, id: AccessId) {
        self.lengthen_run(1).push(id.0);
    }

    #[inline]
    pub fn accesses(&mut self, ids: impl ExactSizeIterator<Item = AccessId>) {
        self.lengthen_run(ids.len() as u32).extend(ids.map(|id| id.0));
    }

    /// Returns the words, which must be given so many more ids.
    #[inline(always)]
    fn lengthen_run(&mut self, count: u32) -> &mut Vec<u32> {
        let words = &mut self.batch.words;
        let head = *self.open_run.get_or_insert_with(|| {
            words.push(RUN << TAG_SHIFT);
            words.len() - 1
        });
        words[head] += count;
        words
    }

    pub fn store(&mut self, id: AccessId, digests: &[Digest]) {
        self.open_run = None;
        self.batch.words.extend([STORE << TAG_SHIFT | digests.len() as u32, id.0]);
        self.batch.words.extend(digests.iter().map(|digest| digest.map_or(0, u32::from)));
    }

    pub fn event(&mut self, event: &Event, ticket: Option<u32>) {
        self.open_run = None;
        let (index, last_ticket) = self.known.entry(*event).or_insert_with(|| {
            self.table_words += 32;
            self.batch.events.push(*event);
            (self.batch.events.len() as u32 - 1, 0)
        });
        match ticket {
            None => self.batch.words.push(EVENT << TAG_SHIFT | *index),
            Some(ticket) => {
                self.batch
                    .words
                    .extend([TICKETED << TAG_SHIFT | *index, ticket.wrapping_sub(*last_ticket)]);
                *last_ticket = ticket;
            }
        }
    }
}
