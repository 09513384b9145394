//! The value of a semaphore, buffer or barrier over a whole run, in a bounded number of points.

use trace_analyzer::timeline::{Action, Interval};
use trace_formats::{Group, ObjectId, ObjectKind, Op};

use super::lanes::badge;
use super::scene::{Scene, is_same, object};
use super::{Text, put};
use crate::words::{counted, grouped};

const MOST_POINTS: usize = 512;
const LEFT: f64 = 56.0;
const WIDTH: f64 = 760.0;
const TOP: f64 = 30.0;
const HEIGHT: f64 = 120.0;

/// The least, greatest and last of some consecutive values.
#[derive(Clone, Copy)]
struct Point {
    low: i64,
    high: i64,
    last: i64,
}

impl Point {
    fn of(value: i64) -> Self {
        Self { low: value, high: value, last: value }
    }

    fn then(self, next: Self) -> Self {
        Self { low: self.low.min(next.low), high: self.high.max(next.high), last: next.last }
    }
}

pub struct Series {
    object: ObjectId,
    depth: Option<u32>,
    points: Vec<Point>,
    /// How many values each point stands for.
    stride: u64,
    /// The values so far, with the one at the start.
    count: u64,
    /// The number of a place, and the index and value at which it lies.
    marks: Vec<(usize, u64, i64)>,
}

impl Series {
    pub fn new(group: &Group, object: ObjectId) -> Self {
        let (start, depth) = match group.objects[object.index()].kind {
            ObjectKind::Semaphore { value, max, .. } => (value, max),
            ObjectKind::CircularBuffer { pages, .. } => (0, pages),
            ObjectKind::PhaseBarrier { count } => (0, count),
            _ => (0, None),
        };
        Self {
            object,
            depth,
            points: vec![Point::of(start.into())],
            stride: 1,
            count: 1,
            marks: Vec::new(),
        }
    }

    fn last(&self) -> i64 {
        self.points[self.points.len() - 1].last
    }

    pub fn add(&mut self, interval: &Interval, marks: &[Option<Interval>]) {
        let Action::Event { event, value, .. } = interval.action else { return };
        if object(interval) != Some(self.object) {
            return;
        }
        if let Op::Init { depth, .. } = event.op {
            self.depth = Some(depth);
        }
        value.into_iter().for_each(|value| self.push(Point::of(value)));
        for (mark, number) in marks.iter().zip(1..) {
            if mark.is_some_and(|mark| is_same(&mark, interval)) {
                self.marks.push((number, self.count - 1, self.last()));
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
    }
}

pub fn draw(page: &mut String, scene: &Scene) {
    let Some(series) = scene.series.as_ref().filter(|series| series.count > 1) else { return };
    let object = &scene.group.objects[series.object.index()];
    let (measure, limit) = match object.kind {
        ObjectKind::CircularBuffer { .. } => ("Pages in", "capacity"),
        ObjectKind::Barrier { .. } | ObjectKind::PhaseBarrier { .. } => {
            ("Arrivals in the open generation of", "count")
        }
        _ => ("The value of", "max"),
    };
    let low = series.points.iter().map(|point| point.low).fold(0, i64::min);
    let high = series
        .points
        .iter()
        .map(|point| point.high)
        .chain(series.depth.map(i64::from))
        .fold(1, i64::max);
    let x = |index: u64| LEFT + WIDTH * index.min(series.count) as f64 / series.count as f64;
    let y = |value: i64| TOP + HEIGHT * (high as f64 - value as f64) / (high as f64 - low as f64);
    let right = LEFT + WIDTH;
    let bottom = TOP + HEIGHT;

    put!(
        page,
        "<figure class=\"values\"><div class=\"scroll\"><svg role=\"img\" aria-label=\"Values over the run\" "
    );
    put!(page, "viewBox=\"0 0 940 180\" width=\"940\" style=\"min-width:700px\">");
    let levels =
        if high.saturating_sub(low) <= 6 { (low..=high).collect() } else { vec![low, high] };
    for level in levels {
        put!(page, "<path class=\"rule\" d=\"M{LEFT} {:.1}H{right}\"/>", y(level));
        put!(
            page,
            "<text class=\"minor end\" x=\"{}\" y=\"{:.1}\">{level}</text>",
            LEFT - 8.0,
            y(level) + 4.0
        );
    }
    if let Some(depth) = series.depth {
        let level = y(depth.into());
        put!(page, "<path class=\"gap\" d=\"M{LEFT} {level:.1}H{right}\"/>");
        put!(
            page,
            "<text class=\"minor start\" x=\"{LEFT}\" y=\"{:.1}\">{limit} {depth}</text>",
            level - 6.0
        );
    }
    put!(page, "<path class=\"plot\" d=\"M{LEFT} {:.1}", y(series.points[0].low));
    for (point, index) in series.points.iter().zip(1..) {
        if point.low != point.high {
            put!(page, "V{:.1}V{:.1}", y(point.low), y(point.high));
        }
        put!(page, "V{:.1}H{:.1}", y(point.last), x(index * series.stride));
    }
    let last = series.last();
    let level = y(series.last());
    put!(page, "\"/><circle class=\"dot\" cx=\"{right}\" cy=\"{level:.1}\" r=\"4\"/>");
    put!(
        page,
        "<text class=\"agent\" x=\"{}\" y=\"{:.1}\">ends at {last}</text>",
        right + 10.0,
        level + 4.0
    );
    for (text, class, at) in [
        ("start".into(), "start", LEFT),
        (format!("change {}", grouped(series.count - 1)), "end", right),
    ] {
        put!(
            page,
            "<text class=\"minor {class}\" x=\"{at}\" y=\"{}\">{text}</text>",
            bottom + 20.0
        );
    }
    let mut free = 0;
    for &(number, index, value) in &series.marks {
        let at = (((x(index) + x(index + 1)) / 2.0) as usize).max(free);
        badge(page, at, y(value) as usize - 13, number);
        free = at + 19;
    }
    let name = Text(&object.name);
    let changes = counted(series.count - 1, "change");
    put!(
        page,
        "</svg></div><figcaption>{measure} <code>{name}</code> over the run’s {changes}.</figcaption></figure>"
    );
}
