//! What the hardware keeps of a semaphore or a circular buffer.

use trace_formats::{Op, Until};

use crate::Role;
use crate::draft::counted;
use crate::objects::flag::satisfies;

/// The two directions of a counter, as indices.
pub const POSTS: usize = 0;
pub const GETS: usize = 1;

/// What only a circular buffer has.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Ring {
    /// Where both counters start.
    start: u32,
    counter_bits: u32,
}

#[derive(Clone, Debug, Hash)]
pub struct State {
    /// How often it has been initialised.
    pub initialisations: u32,
    /// The value that the last initialisation gave it.
    pub initial: i64,
    pub value: i64,
    /// The amounts posted and got since then, including those that saturation lost.
    pub totals: [i64; 2],
    pub depth: Option<u32>,
    pub ceiling: i64,
    pub ring: Option<Ring>,
}

impl State {
    pub fn semaphore(value: u32, max: Option<u32>, ceiling: u32) -> Self {
        Self {
            initialisations: 0,
            initial: value.into(),
            value: value.into(),
            totals: [0; 2],
            depth: max,
            ceiling: ceiling.into(),
            ring: None,
        }
    }

    pub fn buffer(pages: Option<u32>, start: u32, counter_bits: u32) -> Self {
        Self {
            ceiling: i64::MAX,
            ring: Some(Ring { start, counter_bits }),
            ..Self::semaphore(0, pages, 0)
        }
    }

    /// The side of a buffer whose counter a wait read, and the total that this reading stands for.
    pub fn counter_seen(&self, until: Until, seen: Option<u64>) -> Option<(usize, i64)> {
        let ring = self.ring?;
        let seen = seen?;
        let direction = if matches!(until, Until::Room(_)) { GETS } else { POSTS };
        let unused_bits = 64 - ring.counter_bits;
        let ahead = (seen as i64).wrapping_sub(i64::from(ring.start) + self.totals[direction])
            << unused_bits
            >> unused_bits;
        Some((direction, self.totals[direction] + ahead))
    }

    /// Whether `value` ends the wait.
    pub fn satisfies(&self, until: Until, seen: Option<u64>, value: i64) -> bool {
        match until {
            Until::Room(0) | Until::AtLeast(0) => true,
            Until::Room(room) => {
                self.depth.is_some_and(|depth| value + i64::from(room) <= depth.into())
            }
            _ => satisfies(until, seen.filter(|_| self.ring.is_none()), value.max(0) as u64),
        }
    }

    #[inline]
    pub fn allows(&self, op: &Op) -> bool {
        let Op::Wait { until, seen } = *op else { return true };
        match self.counter_seen(until, seen) {
            Some((direction, total)) => total <= self.totals[direction],
            None => self.satisfies(until, seen, self.value),
        }
    }

    #[inline]
    pub fn step(&mut self, op: &Op) {
        match *op {
            Op::Init { value, depth } => {
                self.initial = if self.ring.is_some() { 0 } else { value.into() };
                self.ring = self.ring.map(|ring| Ring { start: value, ..ring });
                self.initialisations += 1;
                self.value = self.initial;
                self.totals = [0; 2];
                self.depth = Some(depth);
            }
            Op::Post { count } => {
                self.totals[POSTS] += i64::from(count);
                self.value = self.ceiling.min(self.value + i64::from(count));
            }
            Op::Get { count } => {
                self.totals[GETS] += i64::from(count);
                self.value = (self.value - i64::from(count)).max(if self.ring.is_some() {
                    i64::MIN
                } else {
                    0
                });
            }
            _ => {}
        }
    }

    pub fn describe(&self) -> String {
        match (self.ring, self.depth) {
            (Some(_), Some(pages)) => {
                format!("{} of {} filled", self.value, counted(pages, "page"))
            }
            (Some(_), None) => format!("{} filled", counted(self.value, "page")),
            (None, Some(max)) => format!("value {}, max {max}", self.value),
            (None, None) => format!("value {}, no max set", self.value),
        }
    }

    /// The part that its operations in one direction play in a finding.
    pub fn role(&self, direction: usize) -> Role {
        match self.ring {
            Some(_) => [Role::Push, Role::Pop][direction],
            None => [Role::Post, Role::Get][direction],
        }
    }

    /// What they are called.
    pub fn noun(&self, direction: usize) -> &'static str {
        self.role(direction).name()
    }

    /// "3 posts" or "3 pages pushed".
    pub fn amount(&self, direction: usize, total: i64) -> String {
        match self.ring {
            Some(_) => format!("{} {}", counted(total, "page"), ["pushed", "popped"][direction]),
            None => counted(total, self.noun(direction)),
        }
    }
}
