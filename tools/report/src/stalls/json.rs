//! Stalls as JSON. These types are its schema: fields may be added, and none may change or go.

use std::borrow::Cow;
use std::io::{self, Write};
use std::path::Path;

use serde::Serialize;
use trace_analyzer::stalls::{self, Location};
use trace_check::stalls::{Measurement, Pair, StallReport};

use super::figures::{blamed_cycles, fraction, nanoseconds};
use super::histogram;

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
    breaches: Vec<Breach<'a>>,
    root_causes: Vec<Blame<'a>>,
    critical_path: Option<CriticalPath<'a>>,
    longest: Vec<LongWait<'a>>,
    over_time: Vec<Interval>,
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
    gaps: Vec<Gap<'a>>,
    skipped: u64,
}

#[derive(Serialize)]
struct Gap<'a> {
    input: Cow<'a, str>,
    kind: &'a str,
    message: String,
}

#[derive(Serialize)]
struct Breach<'a> {
    limit: &'a str,
    row: &'a str,
    found: Option<f64>,
    allowed: Option<f64>,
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
    kernel: Option<&'a str>,
    objects: &'a [String],
    waiters: Vec<Waiter<'a>>,
    root_causes: Vec<Blame<'a>>,
    bins: Vec<Bin>,
    over_time: &'a [u64],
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
    p99_9: Option<u64>,
    mean: Option<f64>,
    wake_up: u64,
}

#[derive(Serialize)]
struct Bin {
    least: u64,
    most: u64,
    count: u64,
    total: u64,
}

#[derive(Serialize)]
struct Waiter<'a> {
    agent: &'a str,
    count: u64,
    total: u64,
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
    wake_up: u64,
}

#[derive(Serialize)]
struct Blame<'a> {
    agent: &'a str,
    total: u64,
    share: f64,
    causes: Vec<Cause<'a>>,
}

#[derive(Serialize)]
struct Cause<'a> {
    state: &'a str,
    instruction: &'a str,
    #[serde(flatten)]
    place: Place<'a>,
    total: u64,
}

#[derive(Serialize)]
struct CriticalPath<'a> {
    input: &'a str,
    group: &'a str,
    total: u64,
    agents: Vec<Blame<'a>>,
}

#[derive(Serialize)]
struct LongWait<'a> {
    input: &'a str,
    group: &'a str,
    agent: &'a str,
    instruction: &'a str,
    #[serde(flatten)]
    place: Place<'a>,
    object: Option<&'a str>,
    round: u64,
    begin: u64,
    begin_ns: Option<f64>,
    cycles: u64,
    ns: Option<f64>,
    returned: bool,
    ended_by: Option<Ender<'a>>,
    root_cause: Option<Blame<'a>>,
}

#[derive(Serialize)]
struct Interval {
    begin: u64,
    cycles: u64,
    run_cycles: u64,
    total: u64,
    share: f64,
    count: u64,
    p50: Option<u64>,
    p99: Option<u64>,
    max: Option<u64>,
}

pub fn write(report: &StallReport, out: &mut dyn Write) -> io::Result<()> {
    let rows = |pairs: Vec<_>| pairs.into_iter().map(|pair| row(report, pair)).collect();
    let table = &report.now.table;
    let hertz = report.now.time.hertz;
    let whole = Report {
        schema: SCHEMA,
        verdict: report.verdict().name(),
        by: table.grouping.name(),
        run: run(&report.now),
        against: report.before.as_ref().map(run),
        exceeded: &report.exceeded,
        unjudged: &report.unjudged,
        all: row(report, report.all()),
        stalls: rows(report.stalls()),
        zones: rows(report.zones()),
        breaches: report.breaches.iter().map(breach).collect(),
        root_causes: blames(&table.all.root_causes),
        critical_path: table.critical_path.as_ref().map(critical_path),
        longest: table.longest.iter().map(|wait| long_wait(wait, hertz)).collect(),
        over_time: intervals(&table.course),
    };
    serde_json::to_writer_pretty(&mut *out, &whole)?;
    writeln!(out)
}

fn run(measurement: &Measurement) -> Run<'_> {
    let Measurement { inputs, table, time, notes, incomplete, errors, gaps, .. } = measurement;
    let inputs = inputs.iter().map(|path| path.to_string_lossy()).collect();
    Run {
        inputs,
        modelled: time.modelled,
        hertz: time.hertz,
        run_cycles: table.run_cycles,
        notes,
        incomplete,
        errors,
        gaps: gaps.iter().map(|(input, it)| gap(input, it)).collect(),
        skipped: table.skipped,
    }
}

fn gap<'a>(input: &'a Path, gap: &stalls::Gap) -> Gap<'a> {
    Gap { input: input.to_string_lossy(), kind: gap.name(), message: gap.to_string() }
}

fn breach(breach: &trace_check::stalls::Breach) -> Breach<'_> {
    let (found, allowed) = breach.found_and_allowed.unzip();
    Breach { limit: &breach.limit, row: &breach.row, found, allowed }
}

fn row<'a>(report: &StallReport, pair: Pair<'a>) -> Row<'a> {
    let bins = pair.now.iter().flat_map(|row| histogram::bins(&row.cycles));
    let bin = |histogram::Bin { lengths, count, total }| Bin {
        least: *lengths.start(),
        most: *lengths.end(),
        count,
        total,
    };
    Row {
        name: &pair.row.name,
        kind: pair.row.kind,
        place: pair.row.location.as_ref().map(place).unwrap_or_default(),
        now: pair.now.map(|row| figures(row, &report.now)).unwrap_or_default(),
        before: pair.before.zip(report.before.as_ref()).map(|(row, before)| figures(row, before)),
        ended_by: pair.now.iter().flat_map(|row| &row.ended_by).map(ender).collect(),
        histogram: pair.now.iter().flat_map(|row| row.cycles.buckets()).collect(),
        kernel: pair.row.kernel.as_deref(),
        objects: &pair.row.objects,
        waiters: pair.now.iter().flat_map(|row| &row.waiters).map(waiter).collect(),
        root_causes: pair.now.map(|row| blames(&row.root_causes)).unwrap_or_default(),
        bins: bins.map(bin).collect(),
        over_time: pair.now.map_or(&[], |row| &row.over_time),
    }
}

fn waiter(waiter: &stalls::Waiter) -> Waiter<'_> {
    let stalls::Waiter { ref agent, count, cycles, never_returned, .. } = *waiter;
    Waiter { agent, count, total: cycles, never_returned }
}

fn ender(ender: &stalls::Ender) -> Ender<'_> {
    Ender {
        agent: &ender.agent,
        instruction: ender.location.site.text.trim(),
        place: place(&ender.location),
        count: ender.count,
        total: ender.cycles,
        wake_up: ender.wake_up,
    }
}

fn blames(blames: &[stalls::Blame]) -> Vec<Blame<'_>> {
    let whole = blamed_cycles(blames);
    blames.iter().map(|it| blame(it, whole)).collect()
}

fn blame(blame: &stalls::Blame, whole: u64) -> Blame<'_> {
    Blame {
        agent: &blame.agent,
        total: blame.cycles,
        share: fraction(blame.cycles, whole),
        causes: blame.causes.iter().map(cause).collect(),
    }
}

fn cause(cause: &stalls::Cause) -> Cause<'_> {
    Cause {
        state: cause.state.name(),
        instruction: cause.location.site.text.trim(),
        place: place(&cause.location),
        total: cause.cycles,
    }
}

fn critical_path(path: &stalls::CriticalPath) -> CriticalPath<'_> {
    let agents = blames(&path.agents);
    CriticalPath { input: &path.input, group: &path.group, total: path.cycles, agents }
}

fn long_wait(wait: &stalls::LongWait, hertz: Option<u64>) -> LongWait<'_> {
    let wake_up = wait.ended_by.as_ref().map_or(0, |ender| ender.wake_up);
    LongWait {
        input: &wait.input,
        group: &wait.group,
        agent: &wait.agent,
        instruction: wait.location.site.text.trim(),
        place: place(&wait.location),
        object: wait.object.as_deref(),
        round: wait.round,
        begin: wait.begin,
        begin_ns: nanoseconds(wait.begin, hertz),
        cycles: wait.cycles,
        ns: nanoseconds(wait.cycles, hertz),
        returned: wait.has_returned,
        ended_by: wait.ended_by.as_ref().map(ender),
        root_cause: wait.root_cause.as_ref().map(|it| blame(it, wait.cycles - wake_up)),
    }
}

fn intervals(course: &stalls::Course) -> Vec<Interval> {
    let interval = |(interval, index): (&stalls::Interval, u64)| Interval {
        begin: index * course.width(),
        cycles: course.width(),
        run_cycles: interval.run_cycles,
        total: interval.stalled,
        share: interval.share(),
        count: interval.waits.count(),
        p50: interval.waits.percentile(50.0),
        p99: interval.waits.percentile(99.0),
        max: interval.waits.max(),
    };
    course.intervals.iter().zip(0..).map(interval).collect()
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
        p99_9: cycles.percentile(99.9),
        mean: cycles.mean(),
        wake_up: row.wake_up,
    }
}
