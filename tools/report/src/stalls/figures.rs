//! The cells, phrases and bins that the terminal and the page share.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use trace_analyzer::stalls::{Distribution, Location, Row};
use trace_check::stalls::{Measurement, Pair, StallReport};

use crate::words::{counted, grouped};

const ENDERS_NAMED: usize = 3;
const EVEN_BINS: u64 = 10;

pub fn unit(measurement: &Measurement) -> String {
    match (measurement.time.modelled, measurement.time.hertz) {
        (true, _) => "modelled cycles".into(),
        (false, Some(hertz)) => format!("device cycles at {} MHz", hertz as f64 / 1e6),
        (false, None) => "device cycles".into(),
    }
}

/// Such as `gemm.ptx` or `3 inputs`.
pub fn subject(measurement: &Measurement) -> String {
    match &measurement.inputs[..] {
        [only] => only.display().to_string(),
        all => counted(all.len() as u64, "input"),
    }
}

pub fn nanoseconds(cycles: u64, hertz: Option<u64>) -> Option<f64> {
    hertz.filter(|&hertz| hertz > 0).map(|hertz| cycles as f64 * 1e9 / hertz as f64)
}

fn time(nanoseconds: f64) -> String {
    let units = [(1e9, "s"), (1e6, "ms"), (1e3, "µs")];
    let large = units.into_iter().find(|&(scale, _)| nanoseconds >= scale);
    large.map_or_else(
        || format!("{nanoseconds:.0} ns"),
        |(scale, unit)| format!("{:.2} {unit}", nanoseconds / scale),
    )
}

pub fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

/// Such as `gemm.ptx:120, gemm.py:24`. It is empty for a site with no position.
pub fn place(Location { file, site, .. }: &Location) -> String {
    let own = site.line.map(|line| format!("{}:{line}", file_name(file)));
    let source =
        site.source.first().map(|frame| format!("{}:{}", file_name(&frame.file), frame.line));
    own.into_iter().chain(source).collect::<Vec<_>>().join(", ")
}

/// A row's name on one line, with single spaces.
pub fn name(row: &Row) -> String {
    row.name.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Who ended a row's waits, each with their share of its cycles.
pub fn enders(row: &Row) -> Option<String> {
    let named = row.ended_by.iter().take(ENDERS_NAMED).map(|ender| {
        let site = &ender.location.site;
        let place = match (site.line, site.source.first()) {
            (Some(line), _) => format!("line {line}"),
            (None, Some(_)) => place(&ender.location),
            (None, None) => site.text.clone(),
        };
        format!(
            "{} at {place} ({:.0}%)",
            ender.agent,
            100.0 * ender.cycles as f64 / row.cycles.total() as f64
        )
    });
    let others = row.ended_by.len().saturating_sub(ENDERS_NAMED) as u64;
    let all: Vec<_> = named.chain((others > 0).then(|| counted(others, "other"))).collect();
    (!all.is_empty()).then(|| format!("ended by {}", all.join(", ")))
}

/// A column of figures.
pub struct Column {
    pub heading: &'static str,
    pub cell: Box<dyn Fn(Pair) -> Option<String>>,
}

/// The columns that say something about this report.
pub fn columns(report: &StallReport, pairs: &[Pair]) -> Vec<Column> {
    fn now(heading: &'static str, cell: impl Fn(&Row) -> Option<String> + 'static) -> Column {
        Column { heading, cell: Box::new(move |pair| cell(pair.now?)) }
    }
    let hertz = report.now.time.hertz;
    let compares = report.before.is_some();
    let mut columns = vec![now("total", |row| Some(grouped(row.cycles.total())))];
    if hertz.is_some() {
        columns.push(now("time", move |row| nanoseconds(row.cycles.total(), hertz).map(time)));
    }
    if compares {
        let before = |pair: Pair| Some(grouped(pair.before?.cycles.total()));
        columns.push(Column { heading: "before", cell: Box::new(before) });
        columns.push(Column { heading: "change", cell: Box::new(|pair| Some(change(pair))) });
    }
    columns.push(now("share", |row| Some(format!("{:.1}%", 100.0 * row.share))));
    columns.push(now("count", |row| Some(grouped(row.cycles.count()))));
    if pairs.iter().any(|pair| pair.row.cycles.max().is_some()) {
        for (heading, percent) in [("p50", 50.0), ("p90", 90.0), ("p99", 99.0)] {
            columns.push(now(heading, move |row| row.cycles.percentile(percent).map(grouped)));
        }
        if compares {
            let before = |pair: Pair| pair.before?.cycles.percentile(99.0).map(grouped);
            columns.push(Column { heading: "p99 before", cell: Box::new(before) });
        }
        columns.push(now("max", |row| row.cycles.max().map(grouped)));
    }
    if pairs.iter().any(|pair| pair.row.never_returned > 0) {
        columns.push(now("never ended", |row| Some(grouped(row.never_returned))));
    }
    columns
}

fn change(pair: Pair) -> String {
    match [pair.before, pair.now].map(|row| row.map(|row| row.cycles.total())) {
        [None, _] => "new".into(),
        [_, None] => "gone".into(),
        [Some(before), Some(now)] if before == now => "same".into(),
        [Some(0), _] => "from 0".into(),
        [Some(before), Some(now)] => format!("{:+.1}%", 100.0 * (now as f64 / before as f64 - 1.0)),
    }
}

/// The first `most` rows that ever waited, and how many more there are. A row that has gone ranks
/// by what it was.
pub fn ranked(mut pairs: Vec<Pair>, most: usize) -> (Vec<Pair>, usize) {
    let weight = |row: &Row| (row.never_returned > 0, row.cycles.total());
    pairs.retain(|pair| {
        [pair.now, pair.before].into_iter().flatten().any(|row| weight(row) > (false, 0))
    });
    pairs.sort_by_key(|pair| std::cmp::Reverse(pair.row.cycles.total()));
    let all = pairs.len();
    let mut rank = 0;
    pairs.retain(|pair| {
        rank += 1;
        rank <= most || pair.row.never_returned > 0 && rank <= most.saturating_mul(8)
    });
    let hidden = all - pairs.len();
    (pairs, hidden)
}

/// What a reader should know, each with its label.
pub fn remarks(report: &StallReport) -> Vec<(&'static str, String)> {
    let mut remarks = Vec::new();
    let mut add =
        |label, texts: &[String]| remarks.extend(texts.iter().map(|text| (label, text.clone())));
    let Measurement { table, time, .. } = &report.now;
    if time.modelled {
        add(
            "note",
            &["time is modelled: it shows who waits for whom, not how fast a device is".into()],
        );
    }
    if table.all.cycles.count() > 0 && table.all.cycles.max().is_none() {
        add("note", &["the source holds only totals, so it has no percentiles".into()]);
    }
    add("note", &report.now.notes);
    report.measurements().for_each(|it| add("incomplete", &it.incomplete));
    add("not judged", &report.unjudged);
    add("over limit", &report.exceeded);
    remarks
}

/// Counts in a few ranges: of one width where the lengths are close, else doubling.
pub fn bins(cycles: &Distribution) -> Vec<(RangeInclusive<u64>, u64)> {
    let (Some((least, _)), Some(most)) = (cycles.buckets().next(), cycles.max()) else {
        return Vec::new();
    };
    let is_even = most - least < EVEN_BINS || most / 4 <= least;
    let width = (most - least) / EVEN_BINS + 1;
    let range_of = |value: u64| match value {
        _ if is_even => {
            let start = value - (value - least) % width;
            start..=start.saturating_add(width - 1)
        }
        0 => 0..=0,
        _ => 1 << value.ilog2()..=u64::MAX >> value.leading_zeros(),
    };
    let mut counts = BTreeMap::<u64, u64>::new();
    cycles
        .buckets()
        .for_each(|(value, count)| *counts.entry(*range_of(value).start()).or_default() += count);
    let next =
        |range: &RangeInclusive<u64>| (*range.end() < most).then(|| range_of(range.end() + 1));
    let ranges = std::iter::successors(Some(range_of(least)), next);
    let mut bins: Vec<(RangeInclusive<u64>, u64)> = Vec::new();
    for range in ranges {
        match (counts.get(range.start()), bins.last_mut()) {
            (None, Some((empty, 0))) => *empty = *empty.start()..=*range.end(),
            (count, _) => bins.push((range, count.copied().unwrap_or(0))),
        }
    }
    bins
}

pub fn range(range: &RangeInclusive<u64>) -> String {
    match (*range.start(), *range.end()) {
        (start, end) if start == end => grouped(start),
        (start, end) => format!("{}–{}", grouped(start), grouped(end)),
    }
}
