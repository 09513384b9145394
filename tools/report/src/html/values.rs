//! Plots the value of a semaphore, buffer or barrier over a whole run.

use trace_check::exhibits::{Scene, Series, SeriesMark};
use trace_formats::ObjectKind;

use super::markup::{Markup, prose};
use super::svg::{Canvas, Figure, Position, Shape};
use crate::words::{clipped, counted, grouped};

const LEFT: f64 = 56.0;
const RIGHT: f64 = 816.0;
const TOP: f64 = 30.0;
const BOTTOM: f64 = 150.0;
/// A range up to this wide has a rule for each value.
const MOST_RULED: i64 = 6;
const BADGE_WIDTH: f64 = 19.0;

struct Plot<'a> {
    series: &'a Series,
    low: i64,
    high: i64,
    canvas: Canvas,
}

pub fn draw(scene: &Scene) -> Option<Markup> {
    let series = scene.series.as_ref().filter(|series| series.count > 1)?;
    let object = &scene.group.objects[series.object.index()];
    let (measure, limit) = match object.kind {
        ObjectKind::CircularBuffer { .. } => ("Pages in", "capacity"),
        ObjectKind::Barrier { .. } | ObjectKind::PhaseBarrier { .. } => {
            ("Arrivals in the open generation of", "count")
        }
        _ => ("The value of", "max"),
    };
    let mut plot = Plot::new(series);
    plot.axes(limit);
    plot.curve();
    plot.badges();
    let name = clipped(&object.name, 200);
    let changes = counted(series.count - 1, "change");
    Some(Markup::of(&Figure {
        class: "values",
        label: "Values over the run",
        top: 0.0,
        width: 940.0,
        height: 180.0,
        canvas: plot.canvas,
        caption: prose(&format!("{measure} `{name}` over the run’s {changes}.")),
    }))
}

impl<'a> Plot<'a> {
    fn new(series: &'a Series) -> Self {
        let low = series.points.iter().map(|point| point.low).fold(0, i64::min);
        let highs = series.points.iter().map(|point| point.high);
        let high = highs.chain(series.depth.map(i64::from)).fold(1, i64::max);
        Self { series, low, high, canvas: Canvas::default() }
    }

    fn x(&self, index: u64) -> f64 {
        let count = self.series.count;
        LEFT + (RIGHT - LEFT) * index.min(count) as f64 / count as f64
    }

    fn y(&self, value: i64) -> f64 {
        let high = self.high as f64;
        TOP + (BOTTOM - TOP) * (high - value as f64) / (high - self.low as f64)
    }

    /// `limit` is what the object's depth is called.
    fn axes(&mut self, limit: &str) {
        let Self { low, high, .. } = *self;
        let is_narrow = high.saturating_sub(low) <= MOST_RULED;
        let levels = if is_narrow { (low..=high).collect() } else { vec![low, high] };
        for level in levels {
            let y = self.y(level);
            self.canvas.path("rule", format!("M{LEFT} {y:.1}H{RIGHT}"));
            self.canvas.label("minor end", Position::new(LEFT - 8.0, y + 4.0), &level.to_string());
        }
        if let Some(depth) = self.series.depth {
            let y = self.y(depth.into());
            let label = format!("{limit} {depth}");
            self.canvas.path("gap", format!("M{LEFT} {y:.1}H{RIGHT}"));
            self.canvas.label("minor start", Position::new(LEFT, y - 6.0), &label);
        }
        let end = format!("change {}", grouped(self.series.count - 1));
        self.canvas.label("minor start", Position::new(LEFT, BOTTOM + 20.0), "start");
        self.canvas.label("minor end", Position::new(RIGHT, BOTTOM + 20.0), &end);
    }

    fn curve(&mut self) {
        let series = self.series;
        let mut steps = format!("M{LEFT} {:.1}", self.y(series.points[0].low));
        for (point, index) in series.points.iter().zip(1..) {
            if point.low != point.high {
                steps += &format!("V{:.1}V{:.1}", self.y(point.low), self.y(point.high));
            }
            steps += &format!("V{:.1}H{:.1}", self.y(point.last), self.x(index * series.stride));
        }
        self.canvas.path("plot", steps);
        let y = self.y(series.last());
        let label = format!("ends at {}", series.last());
        self.canvas.add(Shape::Dot(Position::new(RIGHT, y)));
        self.canvas.label("agent", Position::new(RIGHT + 10.0, y + 4.0), &label);
    }

    fn badges(&mut self) {
        let mut first_free = 0.0;
        for &SeriesMark { number, index, value, .. } in &self.series.marks {
            let x = self.x(index).midpoint(self.x(index + 1)).max(first_free);
            self.canvas.add(Shape::Badge { at: Position::new(x, self.y(value) - 13.0), number });
            first_free = x + BADGE_WIDTH;
        }
    }
}
