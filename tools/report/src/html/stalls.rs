//! The tables of stalls and zones, and the histograms of their first rows.

use trace_analyzer::stalls::Row;
use trace_check::stalls::{Pair, StallReport};

use super::{FULL_BYTES, Text, facts, put};
use crate::stalls::figures;
use crate::words::{clipped, counted, grouped};

const HISTOGRAMS: usize = 6;

pub fn write(page: &mut String, report: &StallReport, rows: usize) {
    let now = &report.now;
    let by = now.table.grouping.name();
    put!(page, "<article class=\"stalls\"><h3>Stalls by {by}, in {}</h3>", figures::unit(now));
    if let Some(before) = &report.before {
        put!(
            page,
            "<p>Against {}, in {}.</p>",
            Text(figures::subject(before)),
            figures::unit(before)
        );
    }
    let (stalls, hidden) = figures::ranked(report.stalls(), rows);
    let (zones, hidden_zones) = figures::ranked(report.zones(), rows);
    match stalls.is_empty() {
        true => *page += "<p>No stall was recorded.</p>",
        false => table(page, report, by, &[&stalls[..], &[report.all()]].concat(), hidden),
    }
    if !zones.is_empty() {
        table(page, report, "zone (work and waits together)", &zones, hidden_zones);
    }
    *page += "<div class=\"histograms\">";
    let drawn = stalls.iter().chain(&zones).filter_map(|pair| pair.now);
    let drawn = drawn.filter(|row| row.cycles.buckets().count() > 1);
    drawn.take(HISTOGRAMS).for_each(|row| histogram(page, row));
    *page += "</div>";
    facts(page, figures::remarks(report).into_iter());
    *page += "</article>\n";
}

fn table(page: &mut String, report: &StallReport, heading: &str, pairs: &[Pair], hidden: usize) {
    let columns = figures::columns(report, pairs);
    put!(page, "<div class=\"scroll\"><table><thead><tr><th>{heading}</th>");
    columns.iter().for_each(|column| put!(page, "<th>{}</th>", column.heading));
    *page += "</tr></thead><tbody>";
    let mut shown = 0;
    while let Some(&pair) = pairs.get(shown).filter(|_| page.len() < FULL_BYTES) {
        put!(page, "<tr><td>{}", title(pair.row));
        page.extend(
            pair.now
                .and_then(figures::enders)
                .map(|it| format!("<br><span class=\"where\">{}</span>", Text(it))),
        );
        columns.iter().for_each(|column| {
            put!(page, "</td><td>{}", (column.cell)(pair).as_deref().unwrap_or("–"))
        });
        *page += "</td></tr>";
        shown += 1;
    }
    *page += "</tbody></table></div>";
    let hidden = (hidden + pairs.len() - shown) as u64;
    if hidden > 0 {
        put!(
            page,
            "<p class=\"aside\"><code>stalls --format csv</code> lists {}.</p>",
            counted(hidden, "more row")
        );
    }
}

fn title(row: &Row) -> String {
    let place = row.location.as_ref().map(figures::place).unwrap_or_default();
    format!(
        "<code>{}</code> <span class=\"where\">{}</span>",
        Text(clipped(&figures::name(row), 100)),
        Text(place)
    )
}

fn histogram(page: &mut String, row: &Row) {
    let bins = figures::bins(&row.cycles);
    let tallest = bins.iter().map(|&(_, count)| count).max().unwrap_or(1);
    put!(page, "<figure class=\"histogram\"><figcaption>{}</figcaption><table>", title(row));
    *page += "<tr><th>cycles</th><th>count</th></tr>";
    for (range, count) in bins {
        let width = (count * 80).div_ceil(tallest);
        let count = if count == 0 { String::new() } else { grouped(count) };
        put!(
            page,
            "<tr><td>{}</td><td><i style=\"width:{width}%\"></i>{count}</td></tr>",
            figures::range(&range)
        );
    }
    *page += "</table></figure>";
}
