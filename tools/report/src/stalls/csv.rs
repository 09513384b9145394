//! Stalls as CSV. Columns may be added at the end, and none may change or go.

use std::io::{self, Write};

use serde::Serialize;
use trace_check::stalls::{Pair, StallReport};

use super::figures::nanoseconds;
use crate::words::printable;

const HEADER: &str = "name,kind,file,line,source_file,source_line,clock,count,total,total_ns,\
    share,p50,p90,p99,max,never_returned,ended_by,total_before,p99_before,\
    p99_9,mean,wake_up,objects,waiter,root_cause,root_cause_total";

#[derive(Serialize)]
struct Record {
    name: String,
    kind: Option<&'static str>,
    file: Option<String>,
    line: Option<u32>,
    source_file: Option<String>,
    source_line: Option<u32>,
    clock: &'static str,
    count: u64,
    total: u64,
    total_ns: Option<String>,
    share: String,
    percentiles: [Option<u64>; 3],
    max: Option<u64>,
    never_returned: u64,
    ended_by: Option<String>,
    total_before: Option<u64>,
    p99_before: Option<u64>,
    p99_9: Option<u64>,
    mean: Option<String>,
    wake_up: u64,
    objects: String,
    waiter: Option<String>,
    root_cause: Option<String>,
    root_cause_total: Option<u64>,
}

pub fn write(report: &StallReport, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "{HEADER}")?;
    let mut writer = csv::WriterBuilder::new().has_headers(false).from_writer(Vec::new());
    for pair in report.stalls().into_iter().chain(report.zones()) {
        writer.serialize(record(report, pair))?;
    }
    out.write_all(&writer.into_inner().map_err(csv::IntoInnerError::into_error)?)
}

fn record(report: &StallReport, pair: Pair) -> Record {
    let gone = Default::default();
    let time = report.now.time;
    let now = pair.now.unwrap_or(&gone);
    let location = pair.row.location.as_ref();
    let line = location.and_then(|it| it.site.line);
    let source = location.and_then(|it| it.site.source.first());
    Record {
        name: inert(&pair.row.name),
        kind: pair.row.kind,
        file: line.and(location).map(|it| inert(&it.file)),
        line,
        source_file: source.map(|frame| inert(&frame.file)),
        source_line: source.map(|frame| frame.line),
        clock: if time.modelled { "modelled" } else { "device" },
        count: now.cycles.count(),
        total: now.cycles.total(),
        total_ns: nanoseconds(now.cycles.total(), time.hertz).map(|time| format!("{time:.1}")),
        share: format!("{:.6}", now.share),
        percentiles: [50.0, 90.0, 99.0].map(|percent| now.cycles.percentile(percent)),
        max: now.cycles.max(),
        never_returned: now.never_returned,
        ended_by: now.ended_by.first().map(|ender| inert(&ender.agent)),
        total_before: pair.before.map(|row| row.cycles.total()),
        p99_before: pair.before.and_then(|row| row.cycles.percentile(99.0)),
        p99_9: now.cycles.percentile(99.9),
        mean: now.cycles.mean().map(|mean| format!("{mean:.1}")),
        wake_up: now.wake_up,
        objects: inert(&pair.row.objects.join("; ")),
        waiter: now.waiters.first().map(|waiter| inert(&waiter.agent)),
        root_cause: now.root_causes.first().map(|blame| inert(&blame.agent)),
        root_cause_total: now.root_causes.first().map(|blame| blame.cycles),
    }
}

/// A spreadsheet runs a cell that starts like a formula, unless an apostrophe goes first.
fn inert(text: &str) -> String {
    let text = printable(text);
    if text.trim_start().starts_with(['=', '+', '-', '@']) {
        format!("'{text}")
    } else {
        text.into()
    }
}
