//! The shapes that pictures are made of. Their classes are styled in `templates/style.css`.

use std::fmt::{self, Display};

use askama::Template;

use super::markup::{Markup, shown};

/// A point in pixels, from the top left. It prints as a path takes it.
#[derive(Clone, Copy)]
pub struct Position {
    pub x: f64,
    pub y: f64,
}

impl Position {
    /// Rounds to a tenth of a pixel, which keeps the page short.
    pub fn new(x: f64, y: f64) -> Self {
        let rounded = |value: f64| (value * 10.0).round() / 10.0;
        Self { x: rounded(x), y: rounded(y) }
    }

    pub fn whole(x: usize, y: usize) -> Self {
        Self { x: x as f64, y: y as f64 }
    }
}

impl Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.x, self.y)
    }
}

#[derive(Template)]
#[template(path = "shape.html")]
pub enum Shape {
    Path { class: &'static str, steps: String },
    Rectangle { class: &'static str, corner: Position, width: f64, height: f64, radius: f64 },
    Label { class: &'static str, at: Position, text: String },
    Dot(Position),
    Cross(Position),
    Badge { at: Position, number: usize },
    Group { class: String, tooltip: Vec<String>, canvas: Canvas },
}

/// Shapes, from the back to the front.
#[derive(Default)]
pub struct Canvas(Vec<Markup>);

impl Canvas {
    pub fn add(&mut self, shape: Shape) {
        self.0.push(Markup::of(&shape));
    }

    pub fn path(&mut self, class: &'static str, steps: String) {
        self.add(Shape::Path { class, steps });
    }

    pub fn label(&mut self, class: &'static str, at: Position, text: &str) {
        self.add(Shape::Label { class, at, text: shown(text) });
    }

    /// Adds shapes that share a class, and some lines that show under the pointer.
    pub fn group(&mut self, class: &str, tooltip: &[&str], canvas: Self) {
        let tooltip = tooltip.iter().map(|line| shown(line)).collect();
        self.add(Shape::Group { class: class.into(), tooltip, canvas });
    }
}

/// A picture with its caption.
#[derive(Template)]
#[template(path = "figure.html")]
pub struct Figure {
    pub class: &'static str,
    /// What a screen reader calls it.
    pub label: &'static str,
    pub top: f64,
    pub width: f64,
    pub height: f64,
    pub canvas: Canvas,
    pub caption: Markup,
}

impl Figure {
    /// On a narrower screen the picture scrolls, so that its labels stay legible.
    fn least_width(&self) -> f64 {
        (self.width * 0.75).round()
    }
}
