//! The tables of stalls and zones, and the histograms of their first rows.

use askama::Template;
use trace_analyzer::stalls::Row;
use trace_check::stalls::{Pair, StallReport};

use super::markup::{Markup, Room, facts, shown};
use crate::stalls::figures;
use crate::words::{clipped, counted, grouped};

const HISTOGRAMS: usize = 6;

#[derive(Template)]
#[template(path = "stalls.html")]
struct Article {
    grouping: &'static str,
    unit: String,
    /// The earlier run, and its unit.
    against: Option<(String, String)>,
    has_stalls: bool,
    tables: Vec<Table>,
    histograms: Vec<Histogram>,
    remarks: Markup,
}

struct Table {
    headings: Vec<String>,
    rows: Vec<Markup>,
    /// How many rows are left out, in words.
    hidden: Option<String>,
}

#[derive(Template)]
#[template(path = "stalls_row.html")]
struct TableRow {
    title: Markup,
    enders: Option<String>,
    cells: Vec<String>,
}

#[derive(Template)]
#[template(ext = "html", source = r#"<code>{{ name }}</code> <span class="where">{{ at }}</span>"#)]
struct Title {
    name: String,
    at: String,
}

struct Histogram {
    title: Markup,
    bars: Vec<Bar>,
}

struct Bar {
    range: String,
    percent: u64,
    count: String,
}

/// Each table shows at most `rows` rows, and only those for which there is `room`.
pub fn render(report: &StallReport, rows: usize, room: &mut Room) -> Markup {
    let grouping = report.now.table.grouping.name();
    let (stalls, hidden) = figures::ranked(report.stalls(), rows);
    let (zones, hidden_zones) = figures::ranked(report.zones(), rows);
    let mut tables = Vec::new();
    if !stalls.is_empty() {
        let with_total = [&stalls[..], &[report.all()]].concat();
        tables.push(table(report, grouping, &with_total, hidden, room));
    }
    if !zones.is_empty() {
        tables.push(table(report, "zone (work and waits together)", &zones, hidden_zones, room));
    }
    let drawn = stalls.iter().chain(&zones).filter_map(|pair| pair.now);
    let drawn = drawn.filter(|row| row.cycles.buckets().count() > 1);
    let against = |before| (shown(&figures::subject(before)), figures::unit(before).to_string());
    Markup::of(&Article {
        grouping,
        unit: figures::unit(&report.now).to_string(),
        against: report.before.as_ref().map(against),
        has_stalls: !stalls.is_empty(),
        tables,
        histograms: drawn.take(HISTOGRAMS).map(histogram).collect(),
        remarks: facts(figures::remarks(report)),
    })
}

fn table(
    report: &StallReport,
    heading: &str,
    pairs: &[Pair],
    hidden: usize,
    room: &mut Room,
) -> Table {
    let columns = figures::columns(report, pairs);
    let mut rows = Vec::new();
    for &pair in pairs {
        if room.is_full() {
            break;
        }
        let cells = columns.iter().map(|column| (column.cell)(pair).unwrap_or("–".into()));
        rows.push(room.take(Markup::of(&TableRow {
            title: title(pair.row),
            enders: pair.now.and_then(figures::enders).map(|it| shown(&it)),
            cells: cells.collect(),
        })));
    }
    let hidden = (hidden + pairs.len() - rows.len()) as u64;
    let headings = columns.iter().map(|column| column.heading.to_string());
    Table {
        headings: [heading.into()].into_iter().chain(headings).collect(),
        rows,
        hidden: (hidden > 0).then(|| counted(hidden, "more row")),
    }
}

fn title(row: &Row) -> Markup {
    let at = row.location.as_ref().map(figures::place).unwrap_or_default();
    Markup::of(&Title { name: shown(&clipped(&figures::name(row), 100)), at: shown(&at) })
}

fn histogram(row: &Row) -> Histogram {
    let bins = figures::bins(&row.cycles);
    let tallest = bins.iter().map(|&(_, count)| count).max().unwrap_or(1);
    let bars = bins.into_iter().map(|(range, count)| Bar {
        range: figures::range(&range),
        percent: (count * 80).div_ceil(tallest),
        count: if count == 0 { String::new() } else { grouped(count) },
    });
    Histogram { title: title(row), bars: bars.collect() }
}
