//! The value of a semaphore, buffer or barrier over a whole run, in a bounded number of points.

use trace_analyzer::timeline::{Action, Interval};
use trace_formats::{Group, ObjectId, ObjectKind, Op};

use super::scene::{is_same, object};

const MOST_POINTS: usize = 512;

/// The least, greatest and last of some consecutive values.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Point {
    pub low: i64,
    pub high: i64,
    pub last: i64,
}

impl Point {
    fn of(value: i64) -> Self {
        Self { low: value, high: value, last: value }
    }

    fn then(self, next: Self) -> Self {
        Self { low: self.low.min(next.low), high: self.high.max(next.high), last: next.last }
    }
}

/// Where one of the finding's mentions lies in a [`Series`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct SeriesMark {
    /// The mention's number, from 1.
    pub number: usize,
    /// How many values come before it.
    pub index: u64,
    pub value: i64,
}

/// Invariant: point `i` stands for the values from `i * stride`, and there is at least one.
#[derive(Debug)]
#[non_exhaustive]
pub struct Series {
    pub object: ObjectId,
    pub depth: Option<u32>,
    pub points: Vec<Point>,
    /// How many values each point stands for.
    pub stride: u64,
    /// The values so far, with the one at the start.
    pub count: u64,
    pub marks: Vec<SeriesMark>,
}

impl Series {
    pub(super) fn new(group: &Group, object: ObjectId) -> Self {
        let (start, depth) = match group.objects[object.index()].kind {
            ObjectKind::Semaphore { value, max, .. } => (value, max),
            ObjectKind::CircularBuffer { pages, .. } => (0, pages),
            ObjectKind::PhaseBarrier { count } => (0, count),
            _ => (0, None),
        };
        let points = vec![Point::of(start.into())];
        Self { object, depth, points, stride: 1, count: 1, marks: Vec::new() }
    }

    pub fn last(&self) -> i64 {
        self.points[self.points.len() - 1].last
    }

    pub(super) fn add(&mut self, interval: &Interval, marks: &[Option<Interval>]) {
        let Action::Event { event, value, .. } = interval.action else { return };
        if object(interval) != Some(self.object) {
            return;
        }
        if let Op::Init { depth, .. } = event.op {
            self.depth = Some(depth);
        }
        if let Some(value) = value {
            self.push(Point::of(value));
        }
        for (mark, number) in marks.iter().zip(1..) {
            if mark.is_some_and(|mark| is_same(&mark, interval)) {
                self.marks.push(SeriesMark { number, index: self.count - 1, value: self.last() });
            }
        }
    }

    fn push(&mut self, point: Point) {
        if self.count == self.stride * MOST_POINTS as u64 {
            self.points = self.points.chunks(2).map(|pair| pair[0].then(pair[1])).collect();
            self.stride *= 2;
        }
        match self.points.get_mut((self.count / self.stride) as usize) {
            Some(open) => *open = open.then(point),
            None => self.points.push(point),
        }
        self.count += 1;
        debug_assert_eq!(self.points.len() as u64, self.count.div_ceil(self.stride));
    }
}
