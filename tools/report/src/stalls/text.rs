//! Stalls for a terminal: a ranked table, then the histograms of its first rows.

use trace_analyzer::stalls::Row;
use trace_check::stalls::{Pair, StallReport};

use super::{Detail, figures};
use crate::words::{counted, grouped, printable};

const BAR_WIDTH: u64 = 40;
const LONGEST_NAME: usize = 72;

pub fn render(report: &StallReport, detail: Detail) -> String {
    let now = &report.now;
    let mut blocks = Vec::new();
    let (stalls, hidden) = figures::ranked(report.stalls(), detail.rows);
    let (zones, hidden_zones) = figures::ranked(report.zones(), detail.rows);
    if now.table.run_cycles > 0 || !stalls.is_empty() {
        let by = now.table.grouping.name();
        let mut title =
            format!("{}: stalls by {by}, in {}", figures::subject(now), figures::unit(now));
        title.extend(
            report
                .before
                .iter()
                .map(|it| format!(", against {} in {}", figures::subject(it), figures::unit(it))),
        );
        blocks.push(vec![title]);
        blocks.push(match stalls.is_empty() {
            true => vec!["no stall was recorded".into()],
            false => table(report, &stalls, Some(report.all()), by, hidden),
        });
    }
    if !zones.is_empty() {
        blocks.push(table(report, &zones, None, "zone (work and waits together)", hidden_zones));
    }
    let drawn = stalls.iter().chain(&zones).filter_map(|pair| pair.now);
    let drawn = drawn.filter(|row| row.cycles.buckets().count() > 1);
    blocks.extend(drawn.take(detail.histograms).map(histogram));
    blocks.push(
        figures::remarks(report)
            .into_iter()
            .map(|(label, text)| format!("{label}: {text}"))
            .collect(),
    );
    blocks.retain(|block| !block.is_empty());
    let text = |block: &Vec<String>| {
        block.iter().map(|line| format!("{}\n", printable(line.trim_end()))).collect()
    };
    blocks.iter().map(text).collect::<Vec<String>>().join("\n")
}

fn table(
    report: &StallReport,
    pairs: &[Pair],
    sum: Option<Pair>,
    heading: &str,
    hidden: usize,
) -> Vec<String> {
    let columns = figures::columns(report, pairs);
    let cells = |pair: &Pair| {
        columns.iter().map(|it| (it.cell)(*pair).unwrap_or_else(|| "-".into())).collect()
    };
    let mut rows: Vec<Vec<String>> =
        vec![columns.iter().map(|column| column.heading.into()).collect()];
    rows.extend(pairs.iter().chain(&sum).map(cells));
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<_> = (0..columns.len()).map(width).collect();
    let line = |cells: &[String], name: &str| {
        let cells: String =
            cells.iter().zip(&widths).map(|(cell, width)| format!("{cell:>width$}  ")).collect();
        cells + name
    };
    let mut lines = vec![line(&rows[0], heading)];
    for (pair, cells) in pairs.iter().zip(&rows[1..]) {
        lines.push(line(cells, &title(pair.row)));
        lines.extend(
            pair.now.and_then(figures::enders).map(|it| format!("{:1$}└ {it}", "", widths[0] + 2)),
        );
    }
    lines.extend(
        (hidden > 0)
            .then(|| format!("and {}; `--top N` shows more", counted(hidden as u64, "more row"))),
    );
    lines.extend(sum.map(|sum| line(&rows[rows.len() - 1], &sum.row.name)));
    lines
}

fn title(row: &Row) -> String {
    let name = crate::words::clipped(&figures::name(row), LONGEST_NAME).into_owned();
    match row.location.as_ref().map(figures::place).filter(|place| !place.is_empty()) {
        Some(place) => format!("{name}  ({place})"),
        None => name,
    }
}

fn histogram(row: &Row) -> Vec<String> {
    let bins = figures::bins(&row.cycles);
    let tallest = bins.iter().map(|&(_, count)| count).max().unwrap_or(1);
    let width =
        bins.iter().map(|(range, _)| figures::range(range).chars().count()).max().unwrap_or(0);
    let bars = bins.iter().map(|(range, count)| {
        let bar = "█".repeat((count * BAR_WIDTH).div_ceil(tallest) as usize);
        let count = if *count == 0 { String::new() } else { grouped(*count) };
        format!("  {:>width$} │{bar} {count}", figures::range(range))
    });
    [title(row)].into_iter().chain(bars).collect()
}
