//! Swim lanes: the agents around a finding, with a column for each tick at which something happens.

use std::collections::{BTreeMap, BTreeSet};

use trace_analyzer::Kind;
use trace_analyzer::timeline::{Action, Interval};
use trace_formats::{AccessKind, AgentId, Op};

use super::scene::{REACH, Scene, anchors, is_access, is_same, object};
use super::{Text, put};
use crate::steps;
use crate::words::clipped;

const COLUMN: usize = 76;
const ROW: usize = 42;
const BOX_HEIGHT: usize = 34;
const LANE_MARGIN: usize = 18;
const TOP: usize = 38;
/// The width of the break where ticks are left out.
const GAP: usize = 26;
/// The widths of a character in a lane's name and in a box.
const NAME_CHARACTER: usize = 8;
const BOX_CHARACTER: usize = 7;
const LONGEST_NAME: usize = 24;
const USUAL_COLUMNS: usize = 13;
const MOST_ROWS: usize = 4;

/// An interval with its columns and its row in its lane.
struct Placed {
    interval: Interval,
    first: usize,
    last: usize,
    row: usize,
}

struct Layout<'a> {
    scene: &'a Scene<'a>,
    /// Each column's tick and left edge.
    columns: Vec<(u64, usize)>,
    boxes: Vec<Placed>,
    /// Each lane's top, and after them the picture's height.
    tops: Vec<usize>,
}

pub fn draw(page: &mut String, scene: &Scene) {
    let layout = Layout::new(scene);
    let width = layout.right(layout.columns.len() - 1) + 72;
    let height = layout.tops[scene.lanes.len()];
    put!(
        page,
        "<figure class=\"lanes\"><div class=\"scroll\"><svg role=\"img\" viewBox=\"0 0 {width} {}\" ",
        height + 2
    );
    put!(
        page,
        "width=\"{width}\" style=\"min-width:{}px\" aria-label=\"The agents around the finding\">",
        width * 3 / 4
    );
    layout.lanes(page, width);
    let has_bands = layout.bands(page, height);
    let has_arrows = layout.arrows(page);
    layout.boxes.iter().for_each(|placed| layout.block(page, placed));
    let edge = layout.missing_edge(page);
    layout.badges(page);
    *page += "</svg></div><figcaption>Steps run left to right, in order and not to scale.";
    let captions = [
        (
            layout.boxes.iter().any(|it| is_access(&it.interval)),
            " An access lasts until it is proved complete.",
        ),
        (has_bands, " A band is the end of a barrier’s generation."),
        (has_arrows, " A thin arrow leads from a signal to the wait that it ends."),
        (layout.boxes.iter().any(|it| it.interval.end.is_none()), " A pointed box never ends."),
        (edge, " Nothing orders the two ends of the dashed line."),
    ];
    page.extend(captions.into_iter().filter(|(applies, _)| *applies).map(|(_, caption)| caption));
    *page += "</figcaption></figure>";
}

/// The ticks to show: those in use within the widest reach of the marks that fits.
fn ticks(scene: &Scene) -> (Vec<u64>, BTreeSet<u64>) {
    let anchors = anchors(&scene.marks);
    let ends = scene.intervals.iter().flat_map(|it| [Some(it.begin), it.end]).flatten();
    let used: BTreeSet<_> = ends.chain(anchors.iter().copied()).collect();
    let within = |reach: u64| {
        let is_near =
            |tick: &u64| anchors.range(tick.saturating_sub(reach)..=tick + reach).next().is_some();
        used.iter().copied().filter(is_near).collect::<Vec<_>>()
    };
    let fitting = (1..=REACH).rev().map(within).find(|ticks| ticks.len() <= USUAL_COLUMNS);
    (fitting.unwrap_or_else(|| within(1)), used)
}

impl<'a> Layout<'a> {
    fn new(scene: &'a Scene) -> Self {
        let name = |agent: &AgentId| {
            scene.group.agents[agent.index()].name.chars().count().min(LONGEST_NAME)
        };
        let mut x = 24 + NAME_CHARACTER * scene.lanes.iter().map(name).max().unwrap_or(0);
        let (ticks, used) = ticks(scene);
        let mut columns: Vec<(u64, usize)> = Vec::new();
        for tick in ticks {
            let skips = |&(last, _): &(u64, usize)| {
                tick - last > REACH || used.range(last + 1..tick).next().is_some()
            };
            x += if columns.last().is_some_and(skips) { GAP } else { 0 };
            columns.push((tick, x));
            x += COLUMN;
        }
        let mut layout = Self { scene, columns, boxes: Vec::new(), tops: vec![TOP] };
        // Events take the first row, and marks come before whatever may find no room.
        for wants_accesses in [false, true] {
            let all = scene.marks.iter().flatten().chain(&scene.intervals);
            all.filter(|it| is_access(it) == wants_accesses)
                .for_each(|interval| layout.place(interval));
        }
        for &agent in &scene.lanes {
            let rows = layout
                .boxes
                .iter()
                .filter(|it| it.interval.agent == agent)
                .map(|it| it.row + 1)
                .max();
            layout.tops.push(
                layout.tops[layout.tops.len() - 1] + rows.unwrap_or(1) * ROW + 2 * LANE_MARGIN - 8,
            );
        }
        layout
    }

    fn place(&mut self, interval: &Interval) {
        let first = self.columns.partition_point(|&(tick, _)| tick < interval.begin);
        let after =
            self.columns.partition_point(|&(tick, _)| interval.end.is_none_or(|end| tick <= end));
        if first >= after || self.find(interval).is_some() {
            return;
        }
        let is_free = |row: &usize| {
            let mut neighbours = self
                .boxes
                .iter()
                .filter(|it| it.interval.agent == interval.agent && it.row == *row);
            neighbours.all(|it| it.last < first || after <= it.first)
        };
        let rows = if self.is_marked(interval) { usize::MAX } else { MOST_ROWS };
        if let Some(row) = (0..rows).find(is_free) {
            self.boxes.push(Placed { interval: *interval, first, last: after - 1, row });
        }
    }

    fn is_marked(&self, interval: &Interval) -> bool {
        self.scene.marks.iter().flatten().any(|mark| is_same(mark, interval))
    }

    fn find(&self, interval: &Interval) -> Option<&Placed> {
        self.boxes.iter().find(|placed| is_same(&placed.interval, interval))
    }

    fn left(&self, column: usize) -> usize {
        self.columns[column].1 + 4
    }

    fn right(&self, column: usize) -> usize {
        self.columns[column].1 + COLUMN - 4
    }

    fn middle(&self, column: usize) -> usize {
        self.columns[column].1 + COLUMN / 2
    }

    fn top(&self, placed: &Placed) -> usize {
        let lane = self.scene.lanes.partition_point(|&agent| agent < placed.interval.agent);
        self.tops[lane] + LANE_MARGIN + placed.row * ROW
    }

    /// The heights at which a line from one box to another leaves and arrives.
    fn facing(&self, from: &Placed, to: &Placed) -> (usize, usize) {
        match (self.top(from), self.top(to)) {
            (above, below) if above < below => (above + BOX_HEIGHT, below),
            (below, above) if above < below => (below, above + BOX_HEIGHT),
            (level, _) => (level + BOX_HEIGHT, level + BOX_HEIGHT),
        }
    }

    fn lanes(&self, page: &mut String, width: usize) {
        for (agent, top) in self.scene.lanes.iter().zip(&self.tops) {
            let name = Text(clipped(&self.scene.group.agents[agent.index()].name, LONGEST_NAME));
            put!(page, "<path class=\"rule\" d=\"M0 {top}H{width}\"/>");
            put!(
                page,
                "<text class=\"agent\" x=\"6\" y=\"{}\">{name}</text>",
                top + LANE_MARGIN + 21
            );
        }
        let bottom = self.tops[self.scene.lanes.len()];
        put!(page, "<path class=\"rule\" d=\"M0 {bottom}H{width}\"/>");
        for pair in self.columns.windows(2).filter(|pair| pair[1].1 - pair[0].1 > COLUMN) {
            let x = pair[1].1 - GAP / 2;
            put!(page, "<path class=\"gap\" d=\"M{x} {TOP}V{bottom}\"/>");
            put!(
                page,
                "<text class=\"minor\" x=\"{x}\" y=\"{}\">⋯<title>steps are left out here</title></text>",
                TOP - 6
            );
        }
    }

    /// Every generation of a counting barrier, and the phases of the barriers that the finding
    /// names.
    fn bands(&self, page: &mut String, bottom: usize) -> bool {
        let mut bands = BTreeMap::new();
        for Placed { interval, .. } in &self.boxes {
            let Action::Event { event, cause, generation: Some(number), completes, .. } =
                interval.action
            else {
                continue;
            };
            let counts = matches!(event.op, Op::Meet { .. } | Op::Arrive { .. } | Op::Await);
            let is_named =
                self.scene.marks.iter().flatten().any(|mark| object(mark) == event.object);
            let tick = completes.or(cause.map(|(_, tick)| tick)).filter(|_| counts || is_named);
            if let Some(column) = self.columns.iter().position(|&(at, _)| Some(at) == tick) {
                let name = steps::words(&self.scene.group, interval.action).1;
                bands.entry(column).or_insert((name, if counts { "gen" } else { "phase" }, number));
            }
        }
        for (&column, (name, noun, number)) in &bands {
            let x = self.columns[column].1 + 1;
            let middle = self.middle(column);
            put!(
                page,
                "<rect class=\"band\" x=\"{x}\" width=\"{}\" height=\"{bottom}\" rx=\"4\"/>",
                COLUMN - 2
            );
            put!(
                page,
                "<text class=\"minor\" x=\"{middle}\" y=\"15\">{}</text>",
                Text(shortened(name, 11))
            );
            put!(page, "<text class=\"verb\" x=\"{middle}\" y=\"30\">{noun} {number}</text>");
        }
        !bands.is_empty()
    }

    fn arrows(&self, page: &mut String) -> bool {
        let before = page.len();
        for wait in &self.boxes {
            let Action::Event { event, cause: Some((agent, tick)), .. } = wait.interval.action
            else {
                continue;
            };
            let is_signal = |it: &&Placed| {
                (it.interval.agent, it.interval.end, object(&it.interval))
                    == (agent, Some(tick), event.object)
            };
            if let Some(signal) = self.boxes.iter().find(is_signal)
                && agent != wait.interval.agent
                && !matches!(event.op, Op::Meet { .. })
            {
                let (y1, y2) = self.facing(signal, wait);
                let x1 = self.middle(signal.last);
                let x2 = self.middle(wait.last);
                put!(page, "<path class=\"arrow\" d=\"M{x1} {y1}L{x2} {y2}\"/>");
            }
        }
        page.len() > before
    }

    fn block(&self, page: &mut String, placed: &Placed) {
        let Placed { interval, first, last, .. } = placed;
        let (mut verb, noun) = steps::words(&self.scene.group, interval.action);
        let x = self.left(*first);
        let right = self.right(*last);
        let y = self.top(placed);
        let class = match interval.action {
            Action::Accesses { kind: AccessKind::Read, .. } => "read",
            Action::Accesses { .. } => "write",
            Action::Event { event, .. } if event.op.can_block() => "wait",
            _ => "signal",
        };
        let site = &self.scene.group.sites[interval.site.index()];
        let mark = self.is_marked(interval);
        let line = site.line.map(|line| format!(" (line {line})")).unwrap_or_default();
        put!(page, "<g class=\"{class}{}\">", if mark { " marked" } else { "" });
        let [noun_in_full, instruction] =
            [noun, site.text.trim()].map(|text| Text(clipped(text, 100)));
        put!(page, "<title>{verb} {noun_in_full}\n{instruction}{line}</title>");
        if interval.end.is_some() {
            let round = if is_access(interval) { 1 } else { 9 };
            put!(
                page,
                "<rect x=\"{x}\" y=\"{y}\" width=\"{}\" height=\"{BOX_HEIGHT}\" rx=\"{round}\"/>",
                right - x
            );
        } else {
            verb = if class == "wait" { "stuck".into() } else { verb };
            put!(page, "<path d=\"M{x} {y}H{right}l12 {0}l-12 {0}H{x}Z\"/>", BOX_HEIGHT / 2);
        }
        let middle = (x + right) / 2;
        let room = (right - x + 4) / BOX_CHARACTER;
        let verb_y = y + if noun.is_empty() { 21 } else { 15 };
        put!(
            page,
            "<text class=\"verb\" x=\"{middle}\" y=\"{verb_y}\">{}</text>",
            clipped(&verb, room)
        );
        put!(
            page,
            "<text class=\"minor\" x=\"{middle}\" y=\"{}\">{}</text></g>",
            y + 28,
            Text(shortened(noun, room))
        );
    }

    /// From where the earlier side ends to where the later one begins, in the kinds whose first two
    /// places lack an order.
    fn missing_edge(&self, page: &mut String) -> bool {
        let kind = self.scene.finding.kind;
        let is_directed = kind.is_race() || kind == Kind::MissingProxyFence;
        let side = |index: usize| self.find(self.scene.marks.get(index)?.as_ref()?);
        let (Some(to), Some(from)) = (side(0), side(1)) else { return false };
        let lacks_order = matches!(kind, Kind::SplitGeneration | Kind::AccessAfterExit);
        if !(is_directed || lacks_order && from.interval.agent != to.interval.agent)
            || std::ptr::eq(from, to)
        {
            return false;
        }
        let (y1, y2) = self.facing(from, to);
        let x1 = if is_directed { self.right(from.last) - 10 } else { self.middle(from.last) };
        let x2 = if is_directed { self.left(to.first) + 24 } else { self.middle(to.last) };
        let x = (x1 + x2) / 2;
        let y = if y1 == y2 { y1 + 12 } else { (y1 + y2) / 2 };
        let bend = 2 * y - (y1 + y2) / 2;
        let class = if is_directed { "missing directed" } else { "missing" };
        put!(page, "<path class=\"{class}\" d=\"M{x1} {y1}Q{x} {bend} {x2} {y2}\"/>");
        put!(
            page,
            "<text class=\"halo edge start\" x=\"{}\" y=\"{}\">missing edge</text>",
            x + 14,
            y + 4
        );
        put!(page, "<use href=\"#cross\" x=\"{x}\" y=\"{y}\"/>");
        true
    }

    fn badges(&self, page: &mut String) {
        let marks = &self.scene.marks;
        for (index, mark) in marks.iter().enumerate() {
            let Some(placed) = mark.as_ref().and_then(|mark| self.find(mark)) else { continue };
            let earlier = marks[..index]
                .iter()
                .flatten()
                .filter(|other| is_same(other, &placed.interval))
                .count();
            badge(
                page,
                self.left(placed.first) + 1 + 19 * earlier,
                self.top(placed) - 1,
                index + 1,
            );
        }
    }
}

/// Cuts a name to `room` characters. It drops filler first, and keeps a number at the end.
fn shortened(name: &str, room: usize) -> String {
    let fits = |name: &str| name.chars().count() <= room;
    let mut name = name.strip_prefix("the ").unwrap_or(name);
    for filler in [" of ", " in ", " memory", " barrier"] {
        name = name.rsplit_once(filler).filter(|_| !fits(name)).map_or(name, |(head, _)| head);
    }
    let is_number =
        |word: &str| word.starts_with(|c: char| c.is_ascii_digit()) && word.len() + 3 < room;
    match name.rsplit_once(' ').filter(|(_, last)| !fits(name) && is_number(last)) {
        Some((head, last)) => format!("{}{last}", clipped(head, room - last.len())),
        None => clipped(name, room).into(),
    }
}

/// The number of one of the finding's places.
pub fn badge(page: &mut String, x: usize, y: usize, number: usize) {
    put!(
        page,
        "<g class=\"badge\"><circle cx=\"{x}\" cy=\"{y}\" r=\"9\"/><text x=\"{x}\" y=\"{}\">{number}</text></g>",
        y + 4
    );
}
