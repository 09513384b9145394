//! The tables of stalls and zones, what lies behind them, and the histograms of their first rows.

use askama::Template;
use trace_analyzer::stalls::Interval;
use trace_check::stalls::{Measurement, StallReport};

use super::markup::{Markup, Room, facts, prose, shown};
use crate::stalls::figures;
use crate::stalls::histogram::{self, Bar};
use crate::stalls::listings::{self, Line, Listing, Ranking, Title};
use crate::words::counted;

const HISTOGRAMS: usize = 6;
const LONGEST_WAITS: usize = 10;

#[derive(Template)]
#[template(path = "stalls.html")]
struct Article {
    grouping: &'static str,
    unit: String,
    /// The earlier run, and its unit.
    against: Option<(String, String)>,
    /// The inputs, and what a reader should know before the figures.
    remarks: Markup,
    has_stalls: bool,
    tables: Vec<Table>,
    chart: Option<Chart>,
    histograms: Vec<(Markup, Vec<Bar>)>,
    has_time: bool,
}

struct Table {
    caption: Option<String>,
    headings: Vec<&'static str>,
    rows: Vec<Markup>,
    /// How many rows are left out, in words.
    hidden: Option<String>,
}

#[derive(Template)]
#[template(path = "stalls_row.html")]
struct TableRow {
    title: Markup,
    details: Vec<Markup>,
    cells: Vec<String>,
}

/// The share of each interval of time.
struct Chart {
    width: String,
    end: String,
    /// A height in percent, and what it stands for.
    columns: Vec<(f64, String)>,
}

/// Each table shows at most `rows` rows, and only those for which there is `room`.
pub fn render(report: &StallReport, rows: usize, room: &mut Room) -> Markup {
    let now = &report.now;
    let hertz = now.time.hertz;
    let stalls = Ranking::new(report, report.stalls(), rows);
    let zones = Ranking::new(report, report.zones(), rows);
    let ranked = stalls.of_stalls().into_iter().chain(zones.of_zones());
    let listings = ranked.chain(listings::explanations(now, LONGEST_WAITS.min(rows / 2)));
    let drawn = stalls.rows().chain(zones.rows()).filter(|it| histogram::is_worth_drawing(it.0));
    let drawn = drawn.map(|(row, name)| (title(&name), histogram::bars(&row.cycles, hertz)));
    let against = |before| (shown(&figures::subject(before)), figures::unit(before));
    Markup::of(&Article {
        grouping: now.table.grouping.name(),
        unit: figures::unit(now),
        against: report.before.as_ref().map(against),
        remarks: facts(figures::inputs(report).into_iter().chain(figures::remarks(report))),
        has_stalls: !stalls.is_empty(),
        tables: listings.map(|listing| table(listing, room)).collect(),
        chart: (figures::peak(&now.table.course) > 0.0).then(|| chart(now)),
        histograms: drawn.take(HISTOGRAMS).collect(),
        has_time: figures::time(0, hertz).is_some(),
    })
}

fn table(listing: Listing, room: &mut Room) -> Table {
    let Listing { caption, subject, headings, lines, mut hidden, sum } = listing;
    let mut rows = Vec::new();
    for line in lines {
        match room.is_full() {
            true => hidden += 1,
            false => rows.push(room.take(row(line))),
        }
    }
    rows.extend(sum.map(row));
    Table {
        caption: caption.as_deref().map(shown),
        headings: [subject].into_iter().chain(headings).collect(),
        rows,
        hidden: (hidden > 0).then(|| counted(hidden as u64, "more row")),
    }
}

fn row(line: Line) -> Markup {
    Markup::of(&TableRow {
        title: title(&line.title),
        details: line.details.iter().map(|detail| prose(detail)).collect(),
        cells: line.cells.into_iter().map(|cell| cell.unwrap_or("–".into())).collect(),
    })
}

fn title(title: &Title) -> Markup {
    #[derive(Template)]
    #[template(
        ext = "html",
        source = r#"<code>{{ name }}</code> {{ objects }} <span class="where">{{ place }}</span>"#
    )]
    struct Shown {
        name: String,
        objects: String,
        place: String,
    }

    let Title { name, objects, place } = title;
    Markup::of(&Shown { name: shown(name), objects: shown(objects), place: shown(place) })
}

fn chart(now: &Measurement) -> Chart {
    let course = &now.table.course;
    let time_of =
        |steps: u64| figures::length(steps.saturating_mul(course.width()), now.time.hertz);
    let column = |(interval, index): (&Interval, u64)| {
        let share = figures::percent(interval.share());
        let waits = counted(interval.waits.count(), "wait");
        (100.0 * interval.share(), format!("from {}: {share}, {waits}", time_of(index)))
    };
    Chart {
        width: time_of(1),
        end: time_of(course.intervals.len() as u64),
        columns: course.intervals.iter().zip(0..).map(column).collect(),
    }
}
