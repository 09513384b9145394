//! Stalls for a terminal: the ranked table, what lies behind it, and histograms.

use trace_analyzer::stalls::Row;
use trace_check::stalls::{Measurement, StallReport};

use super::histogram::{self, Bar};
use super::listings::{self, Line, Listing, Ranking, Title};
use super::{Detail, figures};
use crate::words::{counted, printable};

const BAR_WIDTH: usize = 20;

/// Lines with no blank one between them.
type Block = Vec<String>;

pub fn render(report: &StallReport, detail: Detail) -> String {
    let now = &report.now;
    let stalls = Ranking::new(report, report.stalls(), detail.rows);
    let zones = Ranking::new(report, report.zones(), detail.rows);
    let mut blocks = Vec::new();
    if now.table.run_cycles > 0 || !stalls.is_empty() {
        blocks.push(heading(report));
        blocks.push(stalls.of_stalls().map_or_else(|| vec![no_stall(now)], table));
    }
    blocks.extend(zones.of_zones().map(table));
    blocks.extend(listings::explanations(now, detail.longest).map(table));
    blocks.push(over_time(now, detail));
    let drawn = stalls.rows().chain(zones.rows()).filter(|it| histogram::is_worth_drawing(it.0));
    blocks.extend(drawn.take(detail.histograms).map(|(row, title)| histogram(now, row, &title)));
    blocks.push(labelled(figures::remarks(report)).collect());
    blocks.retain(|block| !block.is_empty());
    let text = |block: &Block| {
        block.iter().map(|line| format!("{}\n", printable(line.trim_end()))).collect()
    };
    blocks.iter().map(text).collect::<Vec<String>>().join("\n")
}

fn no_stall(now: &Measurement) -> String {
    format!(
        "no stall was recorded{}",
        if now.table.skipped > 0 { " after the warm-up" } else { "" }
    )
}

fn labelled(facts: Vec<(&str, String)>) -> impl Iterator<Item = String> {
    facts.into_iter().map(|(label, text)| format!("{label}: {text}"))
}

fn heading(report: &StallReport) -> Block {
    let now = &report.now;
    let by = now.table.grouping.name();
    let mut title = format!("{}: stalls by {by}, in {}", figures::subject(now), figures::unit(now));
    if let Some(before) = &report.before {
        title += &format!(", against {} in {}", figures::subject(before), figures::unit(before));
    }
    [title].into_iter().chain(labelled(figures::inputs(report))).collect()
}

fn width<'a>(cells: impl Iterator<Item = &'a str>) -> usize {
    cells.map(|cell| cell.chars().count()).max().unwrap_or(0)
}

fn cell(line: &Line, column: usize) -> &str {
    line.cells[column].as_deref().unwrap_or("-")
}

fn table(listing: Listing) -> Block {
    let Listing { caption, subject, headings, lines, hidden, sum } = listing;
    let column_width = |column: usize| {
        width(lines.iter().chain(&sum).map(|line| cell(line, column)).chain([headings[column]]))
    };
    let widths: Vec<_> = (0..headings.len()).map(column_width).collect();
    let aligned = |column: usize, text: &str| format!("{text:>0$}  ", widths[column]);
    let render = |line: &Line| {
        let cells: String = (0..widths.len()).map(|it| aligned(it, cell(line, it))).collect();
        let details = line.details.iter().map(|it| format!("{}└ {it}", aligned(0, "")));
        [cells + &title(&line.title)].into_iter().chain(details).collect::<Block>()
    };
    let headings: String =
        headings.iter().enumerate().map(|(it, text)| aligned(it, text)).collect();
    let mut block = Block::from_iter(caption);
    block.push(headings + subject);
    block.extend(lines.iter().flat_map(render));
    if hidden > 0 {
        let rows = counted(hidden as u64, if lines.is_empty() { "row" } else { "more row" });
        let lead = if lines.is_empty() { "leaving out" } else { "and" };
        block.push(format!("{lead} {rows}; `--top N` shows more"));
    }
    block.extend(sum.iter().flat_map(render));
    block
}

fn title(Title { name, objects, place }: &Title) -> String {
    let named = format!("{name} {objects}");
    match place.is_empty() {
        true => named,
        false => format!("{}  ({place})", named.trim_end()),
    }
}

fn over_time(now: &Measurement, detail: Detail) -> Block {
    let course = &now.table.course;
    let peak = figures::peak(course);
    if peak == 0.0 {
        return Block::new();
    }
    let width = figures::length(course.width(), now.time.hertz);
    let caption = format!("stalls over time, in steps of {width}");
    if detail.over_time {
        return table(Listing { caption: Some(caption), ..listings::over_time(now) });
    }
    let line = figures::sparkline(course.intervals.iter().map(|it| it.share()), peak);
    vec![format!("{caption}: {line}  (the highest share is {})", figures::percent(peak))]
}

fn histogram(now: &Measurement, row: &Row, name: &Title) -> Block {
    let bars = histogram::bars(&row.cycles, now.time.hertz);
    let cycles_width = width(bars.iter().map(|bar| &*bar.cycles).chain(["cycles"]));
    let time_width = width(bars.iter().filter_map(|bar| bar.time.as_deref()));
    let count_width = BAR_WIDTH + 1 + width(bars.iter().map(|bar| &*bar.count));
    let share_width = BAR_WIDTH + " 100%".len();
    let line = |cycles: &str, time: Option<&str>, count: &str, share: &str, marks: &str| {
        let time = time.map(|time| format!("  {time:>time_width$}")).unwrap_or_default();
        let bars = format!("│{count:count_width$} │{share:share_width$}");
        format!("  {cycles:>cycles_width$}{time} {bars} {marks}")
    };
    let drawn = |length: f64, figure: &str| {
        format!("{} {figure}", "█".repeat((length * BAR_WIDTH as f64).ceil() as usize))
    };
    let bar = |bar: &Bar| {
        let count = drawn(bar.by_count, &bar.count);
        let share = drawn(bar.by_time, &bar.share);
        line(&bar.cycles, bar.time.as_deref(), &count, &share, &bar.marks)
    };
    let from = (time_width > 0).then_some("from");
    let headings = line("cycles", from, "by count", "by time", "");
    [title(name), headings].into_iter().chain(bars.iter().map(bar)).collect()
}
