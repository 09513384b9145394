//! Swim lanes: the agents around a finding, with a column for each tick at which something happens.

mod layout;

use std::collections::{BTreeMap, BTreeSet};

use trace_analyzer::timeline::Action;
use trace_analyzer::{Finding, Kind};
use trace_check::exhibits::{Scene, is_access, is_same, object};
use trace_formats::{AccessKind, Op};

use self::layout::{BOX_HEIGHT, BREAK, Block, COLUMN, LANE_MARGIN, LONGEST_NAME, Layout, TOP};
use super::markup::{Markup, prose};
use super::svg::{Canvas, Figure, Position, Shape};
use crate::steps;
use crate::words::clipped;

/// The width of a character in a box.
const BOX_CHARACTER: usize = 7;

/// The columns that fit a whole window, and one of 720 pixels.
const WIDE_COLUMNS: usize = 13;
const NARROW_COLUMNS: usize = 6;

/// One picture, or one for each width of window.
pub fn draw(finding: &Finding, scene: &Scene) -> Vec<Markup> {
    let [wide, narrow] = [WIDE_COLUMNS, NARROW_COLUMNS].map(|most| Layout::new(scene, most));
    match wide.columns.len() == narrow.columns.len() {
        true => vec![figure(finding, &wide, "lanes")],
        false => vec![figure(finding, &wide, "lanes wide"), figure(finding, &narrow, "narrow")],
    }
}

fn figure(finding: &Finding, layout: &Layout, class: &'static str) -> Markup {
    let mut canvas = Canvas::default();
    lanes(&mut canvas, layout);
    rounds(&mut canvas, layout, finding);
    let has_bands = bands(&mut canvas, layout);
    let has_arrows = arrows(&mut canvas, layout);
    for each in &layout.blocks {
        block(&mut canvas, layout, each);
    }
    let has_missing_edge = missing_edge(&mut canvas, layout, finding.kind);
    badges(&mut canvas, layout);

    let has_accesses = layout.blocks.iter().any(|it| is_access(&it.interval));
    let has_endless = layout.blocks.iter().any(|it| it.interval.end.is_none());
    let sentences = [
        (true, "Steps run left to right, in order and not to scale."),
        (has_accesses, " An access lasts until it is proved complete."),
        (has_bands, " A band is the end of a barrier’s generation."),
        (has_arrows, " A thin arrow leads from a signal to the wait that it ends."),
        (has_endless, " A pointed box never ends."),
        (has_missing_edge, " Nothing orders the two ends of the dashed line."),
    ];
    let caption: String =
        sentences.into_iter().filter_map(|(applies, text)| applies.then_some(text)).collect();
    Markup::of(&Figure {
        class,
        label: "The agents around the finding",
        top: 0.0,
        width: layout.width() as f64,
        height: (layout.bottom() + 2) as f64,
        canvas,
        caption: prose(&caption),
    })
}

fn lanes(canvas: &mut Canvas, layout: &Layout) {
    let scene = layout.scene;
    for top in &layout.tops {
        canvas.path("rule", format!("M0 {top}H{}", layout.width()));
    }
    for (agent, top) in scene.lanes.iter().zip(&layout.tops) {
        let name = clipped(&scene.group.agents[agent.index()].name, LONGEST_NAME);
        canvas.label("agent", Position::whole(6, top + LANE_MARGIN + 21), &name);
    }
    for pair in layout.columns.windows(2).filter(|pair| pair[1].left - pair[0].left > COLUMN) {
        let x = pair[1].left - BREAK / 2;
        let mut shapes = Canvas::default();
        shapes.path("gap", format!("M{x} {TOP}V{}", layout.bottom()));
        shapes.label("minor", Position::whole(x, TOP - 6), "⋯");
        canvas.group("break", &["steps are left out here"], shapes);
    }
}

/// Under each agent's name, the rounds in which the finding names it.
fn rounds(canvas: &mut Canvas, layout: &Layout, finding: &Finding) {
    for (&agent, top) in layout.scene.lanes.iter().zip(&layout.tops) {
        let own = finding.sites.iter().filter(|it| it.agent == agent).filter_map(|it| it.when);
        let rounds = BTreeSet::from_iter(own.filter(|it| !it.is_after_loss).map(|it| it.round));
        let text = match rounds.first().zip(rounds.last()) {
            Some((first, last)) if first == last => format!("round {first}"),
            Some((first, last)) => format!("rounds {first}–{last}"),
            None => continue,
        };
        canvas.label("minor start", Position::whole(6, top + LANE_MARGIN + 35), &text);
    }
}

/// Every generation of a counting barrier, and the phases of the barriers that the finding names.
/// Returns whether there are any.
fn bands(canvas: &mut Canvas, layout: &Layout) -> bool {
    let scene = layout.scene;
    let mut bands = BTreeMap::new();
    for Block { interval, .. } in &layout.blocks {
        let Action::Event { event, cause, generation: Some(number), completes, .. } =
            interval.action
        else {
            continue;
        };
        let is_counting = matches!(event.op, Op::Meet { .. } | Op::Arrive { .. } | Op::Await);
        let is_named = scene.marks.iter().flatten().any(|mark| object(mark) == event.object);
        let tick = completes.or(cause.map(|(_, tick)| tick)).filter(|_| is_counting || is_named);
        if let Some(column) = layout.columns.iter().position(|it| Some(it.tick) == tick) {
            let (_, name) = steps::words(&scene.group, interval.action);
            let noun = if is_counting { "gen" } else { "phase" };
            let band =
                bands.entry(column).or_insert((name, format!("{noun} {number}"), BTreeSet::new()));
            band.2.insert(interval.agent);
        }
    }
    for (&column, (name, generation, agents)) in &bands {
        // It covers its heading, and the lanes of the agents that take part.
        for rows in std::iter::once(0..TOP).chain(agents.iter().map(|&agent| layout.lane(agent))) {
            canvas.add(Shape::Rectangle {
                class: "band",
                corner: Position::whole(layout.columns[column].left + 1, rows.start),
                width: (COLUMN - 2) as f64,
                height: rows.len() as f64,
                radius: 0.0,
            });
        }
        let middle = layout.middle(column);
        canvas.label("minor", Position::whole(middle, 15), &shortened(name, 11));
        canvas.label("verb", Position::whole(middle, 30), generation);
    }
    !bands.is_empty()
}

/// From each signal to the wait that it ends. Returns whether there are any.
fn arrows(canvas: &mut Canvas, layout: &Layout) -> bool {
    let mut has_any = false;
    for wait in &layout.blocks {
        let Action::Event { event, cause: Some((agent, tick)), .. } = wait.interval.action else {
            continue;
        };
        let is_signal = |Block { interval, .. }: &&Block| {
            interval.agent == agent
                && interval.end == Some(tick)
                && object(interval) == event.object
        };
        if let Some(signal) = layout.blocks.iter().find(is_signal)
            && agent != wait.interval.agent
            && !matches!(event.op, Op::Meet { .. })
        {
            let (y1, y2) = layout.facing(signal, wait);
            let x1 = layout.middle(signal.last);
            let x2 = layout.middle(wait.last);
            canvas.path("arrow", format!("M{x1} {y1}L{x2} {y2}"));
            has_any = true;
        }
    }
    has_any
}

fn block(canvas: &mut Canvas, layout: &Layout, block: &Block) {
    let interval = &block.interval;
    let group = &layout.scene.group;
    let (verb, noun) = steps::words(group, interval.action);
    let is_wait = matches!(interval.action, Action::Event { event, .. } if event.op.can_block());
    let left = layout.left(block.first);
    let right = layout.right(block.last);
    let top = layout.top(block);

    let mut shapes = Canvas::default();
    if interval.end.is_some() {
        shapes.add(Shape::Rectangle {
            class: "",
            corner: Position::whole(left, top),
            width: (right - left) as f64,
            height: BOX_HEIGHT as f64,
            radius: if is_access(interval) { 1.0 } else { 9.0 },
        });
    } else {
        shapes.path("", format!("M{left} {top}H{right}l12 {0}l-12 {0}H{left}Z", BOX_HEIGHT / 2));
    }
    let middle = left.midpoint(right);
    let room = (right - left + 4) / BOX_CHARACTER;
    let word = if is_wait && interval.end.is_none() { "stuck" } else { &verb };
    let baseline = top + if noun.is_empty() { 21 } else { 15 };
    shapes.label("verb", Position::whole(middle, baseline), &clipped(word, room));
    shapes.label("minor", Position::whole(middle, top + 28), &shortened(noun, room));

    let class = match interval.action {
        Action::Accesses { kind: AccessKind::Read, .. } => "read",
        Action::Accesses { .. } => "write",
        _ if is_wait => "wait",
        _ => "signal",
    };
    let marked = if layout.is_marked(interval) { " marked" } else { "" };
    let site = &group.sites[interval.site.index()];
    let line = site.line.map(|line| format!(" (line {line})")).unwrap_or_default();
    let step = format!("{verb} {}", clipped(noun, 100));
    let instruction = format!("{}{line}", clipped(site.text.trim(), 100));
    canvas.group(&format!("{class}{marked}"), &[&step, &instruction], shapes);
}

/// From where the earlier side ends to where the later one begins, in the kinds whose first two
/// mentions lack an order. Returns whether it was drawn.
fn missing_edge(canvas: &mut Canvas, layout: &Layout, kind: Kind) -> bool {
    let side = |index: usize| layout.find(layout.scene.marks.get(index)?.as_ref()?);
    let Some((to, from)) = side(0).zip(side(1)) else { return false };
    let is_directed = kind.is_race() || kind == Kind::MissingProxyFence;
    let is_undirected = matches!(kind, Kind::SplitGeneration | Kind::AccessAfterExit)
        && from.interval.agent != to.interval.agent;
    if !(is_directed || is_undirected) || std::ptr::eq(from, to) {
        return false;
    }
    let (y1, y2) = layout.facing(from, to);
    let x1 = if is_directed { layout.right(from.last) - 10 } else { layout.middle(from.last) };
    let x2 = if is_directed { layout.left(to.first) + 24 } else { layout.middle(to.last) };
    let x = x1.midpoint(x2);
    let y = if y1 == y2 { y1 + 12 } else { y1.midpoint(y2) };
    let bend = 2 * y - y1.midpoint(y2);
    let class = if is_directed { "missing directed" } else { "missing" };
    canvas.path(class, format!("M{x1} {y1}Q{x} {bend} {x2} {y2}"));
    // What lies between a side and a later one in a lower lane tends to stand on the right.
    let is_on_the_left = !is_directed && x1 < x2 && y1 < y2;
    let (class, at) =
        if is_on_the_left { ("halo edge end", x - 14) } else { ("halo edge start", x + 14) };
    canvas.label(class, Position::whole(at, y + 4), "missing edge");
    canvas.add(Shape::Cross(Position::whole(x, y)));
    true
}

/// The number of each mention, on its box.
fn badges(canvas: &mut Canvas, layout: &Layout) {
    let marks = &layout.scene.marks;
    for (index, mark) in marks.iter().enumerate() {
        let Some(block) = mark.as_ref().and_then(|mark| layout.find(mark)) else { continue };
        let earlier = marks[..index].iter().flatten().filter(|it| is_same(it, &block.interval));
        let x = layout.left(block.first) + 1 + 19 * earlier.count();
        let at = Position::whole(x, layout.top(block) - 1);
        canvas.add(Shape::Badge { at, number: index + 1 });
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
