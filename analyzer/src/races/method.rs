//! Chooses how a replay finds its races, by counting what each way would cost.
//!
//! A pattern is dear to build and nearly free to repeat. The screen costs a little for every lane.
//! A replay that has spent twice what the other way would is given up, and begun again that way. It
//! counts work and not time, so the choice is the same on every machine, and it never bears on
//! which bytes are found.

use std::rc::Rc;

use trace_formats::{AgentId, Batch, Group};

use super::discipline::Discipline;
use super::screen::Suspects;
use crate::cursor::Streams;

/// What the work takes, roughly in nanoseconds.
const NEW_PATTERN: u64 = 600;
const NEW_SPAN: u64 = 150;
const PATTERN_ACCESS: u64 = 30;
const SCREEN_ACCESS: u64 = 10;
const SCREEN_VISIT: u64 = 3;
/// So much is never worth a new start.
const GRACE: u64 = 4_000_000;
/// How many more of an agent's batches are read to see whether it comes to repeat itself.
const LOOK_AHEAD: u64 = 24;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Method {
    /// Patterns, unless too few of them repeat.
    #[default]
    PatternsFirst,
    /// The [lock discipline](super::discipline), unless an access breaks it.
    Discipline,
    /// The screen, unless patterns would have been cheaper.
    Screen,
    /// Patterns, for the accesses that touch what the screen suspects.
    Explain(Rc<Suspects>),
    /// Patterns, whatever they cost.
    Patterns,
}

impl Method {
    /// What to try first where accesses do not repeat.
    pub fn first_screen(group: &Group) -> Self {
        if Discipline::suits(group) { Self::Discipline } else { Self::Screen }
    }
}

/// Counts the batches that a replay has read.
#[derive(Debug, Default)]
pub struct Meter {
    batches: u64,
    definitions: u64,
    spans: u64,
    accesses: u64,
    /// What building patterns had cost when a look ahead last spoke for them.
    excused: u64,
}

impl Meter {
    pub fn count(&mut self, group: &Group, batch: &Batch) {
        self.batches += 1;
        self.accesses += batch.most_accesses() as u64;
        for access in batch.definitions() {
            if group.memories[access.memory.index()].window.is_none() {
                self.definitions += 1;
                self.spans += access.footprint.span_count() as u64;
            }
        }
    }

    fn cost_of_building(&self) -> u64 {
        NEW_PATTERN * self.definitions + NEW_SPAN * self.spans
    }

    fn cost_of_patterns(&self) -> u64 {
        self.cost_of_building() + PATTERN_ACCESS * self.accesses
    }

    fn cost_of_screen(&self, visits: u64) -> u64 {
        SCREEN_ACCESS * self.accesses + SCREEN_VISIT * visits
    }

    fn repeats_too_little(&self) -> bool {
        let likely_visits = self.accesses * self.spans.div_ceil(self.definitions.max(1));
        self.cost_of_patterns() > 2 * self.cost_of_screen(likely_visits)
    }

    /// Whether patterns should give way, now that a batch of `agent` has been counted.
    pub fn favours_screen(&mut self, streams: Streams, agent: AgentId) -> bool {
        if self.cost_of_building() < GRACE + 2 * self.excused || !self.repeats_too_little() {
            return false;
        }
        // The first trip of any loop is all definitions.
        let group = streams.names.group;
        let mut ahead = Self::default();
        let mut cursor = streams.cursor(agent);
        let batches = self.batches / group.agents.len() as u64 + LOOK_AHEAD;
        while ahead.batches < batches && matches!(cursor.refill(), Ok(true)) {
            ahead.count(group, &cursor.batch);
        }
        self.excused = self.cost_of_building();
        ahead.repeats_too_little()
    }

    /// Whether a screen that has made so many visits should give way.
    pub fn favours_patterns(&self, visits: u64) -> bool {
        self.cost_of_screen(visits) > 2 * self.cost_of_patterns() + GRACE
    }
}
