//! Stalls as JSON. These types are its schema: fields may be added, and none may change or go.

use std::borrow::Cow;
use std::io::{self, Write};

use serde::Serialize;
use trace_analyzer::stalls::{self, Location};
use trace_check::stalls::{Measurement, Pair, StallReport};

use super::figures::nanoseconds;

const SCHEMA: u32 = 1;

#[derive(Serialize)]
struct Report<'a> {
    schema: u32,
    verdict: &'a str,
    by: &'a str,
    #[serde(flatten)]
    run: Run<'a>,
    against: Option<Run<'a>>,
    exceeded: &'a [String],
    unjudged: &'a [String],
    all: Row<'a>,
    stalls: Vec<Row<'a>>,
    zones: Vec<Row<'a>>,
}

#[derive(Serialize)]
struct Run<'a> {
    inputs: Vec<Cow<'a, str>>,
    modelled: bool,
    hertz: Option<u64>,
    run_cycles: u64,
    notes: &'a [String],
    incomplete: &'a [String],
    errors: &'a [String],
}

#[derive(Serialize)]
struct Row<'a> {
    name: &'a str,
    kind: Option<&'a str>,
    #[serde(flatten)]
    place: Place<'a>,
    #[serde(flatten)]
    now: Figures,
    before: Option<Figures>,
    ended_by: Vec<Ender<'a>>,
    histogram: Vec<(u64, u64)>,
}

#[derive(Default, Serialize)]
struct Place<'a> {
    file: Option<&'a str>,
    line: Option<u32>,
    source: Option<Source<'a>>,
}

#[derive(Serialize)]
struct Source<'a> {
    file: &'a str,
    line: u32,
}

#[derive(Default, Serialize)]
struct Figures {
    count: u64,
    total: u64,
    total_ns: Option<f64>,
    share: f64,
    p50: Option<u64>,
    p90: Option<u64>,
    p99: Option<u64>,
    max: Option<u64>,
    never_returned: u64,
}

#[derive(Serialize)]
struct Ender<'a> {
    agent: &'a str,
    instruction: &'a str,
    #[serde(flatten)]
    place: Place<'a>,
    count: u64,
    total: u64,
}

pub fn write(report: &StallReport, out: &mut dyn Write) -> io::Result<()> {
    let rows = |pairs: Vec<_>| pairs.into_iter().map(|pair| row(report, pair)).collect();
    let whole = Report {
        schema: SCHEMA,
        verdict: report.verdict().name(),
        by: report.now.table.grouping.name(),
        run: run(&report.now),
        against: report.before.as_ref().map(run),
        exceeded: &report.exceeded,
        unjudged: &report.unjudged,
        all: row(report, report.all()),
        stalls: rows(report.stalls()),
        zones: rows(report.zones()),
    };
    serde_json::to_writer_pretty(&mut *out, &whole)?;
    writeln!(out)
}

fn run(measurement: &Measurement) -> Run<'_> {
    let Measurement { inputs, table, time, notes, incomplete, errors, .. } = measurement;
    let inputs = inputs.iter().map(|path| path.to_string_lossy()).collect();
    Run {
        inputs,
        modelled: time.modelled,
        hertz: time.hertz,
        run_cycles: table.run_cycles,
        notes,
        incomplete,
        errors,
    }
}

fn row<'a>(report: &StallReport, pair: Pair<'a>) -> Row<'a> {
    let ender = |it: &'a stalls::Ender| Ender {
        agent: &it.agent,
        instruction: it.location.site.text.trim(),
        place: place(&it.location),
        count: it.count,
        total: it.cycles,
    };
    Row {
        name: &pair.row.name,
        kind: pair.row.kind,
        place: pair.row.location.as_ref().map(place).unwrap_or_default(),
        now: pair.now.map(|row| figures(row, &report.now)).unwrap_or_default(),
        before: pair.before.zip(report.before.as_ref()).map(|(row, before)| figures(row, before)),
        ended_by: pair.now.iter().flat_map(|row| &row.ended_by).map(ender).collect(),
        histogram: pair.now.iter().flat_map(|row| row.cycles.buckets()).collect(),
    }
}

fn place(Location { file, site, .. }: &Location) -> Place<'_> {
    let source = site.source.first().map(|frame| Source { file: &frame.file, line: frame.line });
    Place { file: site.line.and(Some(file)), line: site.line, source }
}

fn figures(row: &stalls::Row, measurement: &Measurement) -> Figures {
    let cycles = &row.cycles;
    Figures {
        count: cycles.count(),
        total: cycles.total(),
        total_ns: nanoseconds(cycles.total(), measurement.time.hertz),
        share: row.share,
        p50: cycles.percentile(50.0),
        p90: cycles.percentile(90.0),
        p99: cycles.percentile(99.0),
        max: cycles.max(),
        never_returned: row.never_returned,
    }
}
