//! The numbers and phrases that the formats share.

use trace_analyzer::stalls::{Blame, Cause, Course, Ender, Location, Row, State};
use trace_check::stalls::{Measurement, StallReport};

use crate::words::{clipped, counted, grouped};

/// How many agents or objects a phrase names.
const MOST_NAMED: usize = 3;
const MOST_INPUTS_NAMED: usize = 12;
const LONGEST_INSTRUCTION: usize = 72;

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

/// The names that [`subject`] leaves out, with their label.
pub fn inputs(report: &StallReport) -> Vec<(&'static str, String)> {
    let labelled = ["inputs", "against"].into_iter().zip(report.measurements());
    let names = |it: &Measurement| {
        listed(it.inputs.iter().map(|path| path.display().to_string()), MOST_INPUTS_NAMED)
    };
    labelled.filter(|(_, it)| it.inputs.len() > 1).map(|(label, it)| (label, names(it))).collect()
}

pub fn nanoseconds(cycles: u64, hertz: Option<u64>) -> Option<f64> {
    hertz.filter(|&hertz| hertz > 0).map(|hertz| cycles as f64 * 1e9 / hertz as f64)
}

/// Such as `1.25 ms`.
pub fn time(cycles: u64, hertz: Option<u64>) -> Option<String> {
    let nanoseconds = nanoseconds(cycles, hertz)?;
    let units = [(1e9, "s"), (1e6, "ms"), (1e3, "µs")];
    Some(match units.into_iter().find(|&(scale, _)| nanoseconds >= scale) {
        Some((scale, unit)) => format!("{:.2} {unit}", nanoseconds / scale),
        None => format!("{nanoseconds:.0} ns"),
    })
}

/// A time where the clock's frequency is known, else cycles.
pub fn length(cycles: u64, hertz: Option<u64>) -> String {
    time(cycles, hertz).unwrap_or_else(|| counted(cycles, "cycle"))
}

pub fn fraction(part: u64, whole: u64) -> f64 {
    part as f64 / whole.max(1) as f64
}

pub fn percent(fraction: f64) -> String {
    format!("{:.1}%", 100.0 * fraction)
}

pub fn blamed_cycles(blames: &[Blame]) -> u64 {
    blames.iter().map(|blame| blame.cycles).fold(0, u64::saturating_add)
}

/// Such as `a, b, c, 5 others`.
fn listed(names: impl ExactSizeIterator<Item = String>, most: usize) -> String {
    // One name is no longer than `1 other`.
    let others = Some(names.len().saturating_sub(most)).filter(|&others| others > 1);
    let mut all: Vec<_> = names.take(if others.is_some() { most } else { most + 1 }).collect();
    all.extend(others.map(|others| counted(others as u64, "other")));
    all.join(", ")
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

/// The shortest phrase that finds a site.
fn short_place(location: &Location) -> String {
    match (location.site.line, location.site.source.first()) {
        (Some(line), _) => format!("line {line}"),
        (None, Some(_)) => place(location),
        (None, None) => one_line(&location.site.text),
    }
}

/// An instruction or a name on one short line, with single spaces.
pub fn one_line(text: &str) -> String {
    clipped(&text.split_whitespace().collect::<Vec<_>>().join(" "), LONGEST_INSTRUCTION).into()
}

/// Such as `on full0, full1`. It is empty where `name` says as much.
pub fn on_objects(name: &str, objects: &[String]) -> String {
    let words = |text: &str| format!(" {} ", text.trim());
    match objects.iter().all(|object| words(name).contains(&words(object))) {
        true => String::new(),
        false => format!("on {}", listed(objects.iter().map(|it| one_line(it)), MOST_NAMED - 1)),
    }
}

/// Who is still in one of a row's waits.
pub fn stuck(row: &Row) -> Option<String> {
    let stuck = row.waiters.iter().filter(|waiter| waiter.never_returned > 0);
    let names: Vec<_> = stuck.map(|waiter| waiter.agent.clone()).collect();
    (!names.is_empty())
        .then(|| format!("never ended for {}", listed(names.into_iter(), MOST_NAMED)))
}

/// Who spent a row's cycles, unless [`stuck`] names them all.
pub fn waiters(row: &Row) -> Option<String> {
    let waiters = row.waiters.iter().filter(|waiter| waiter.cycles > 0);
    let is_news = waiters.clone().any(|waiter| waiter.never_returned == 0);
    let names: Vec<_> = waiters.map(|waiter| waiter.agent.clone()).collect();
    is_news.then(|| format!("{} waited", listed(names.into_iter(), MOST_NAMED)))
}

pub fn ender(ender: &Ender) -> String {
    format!("{} at {}", ender.agent, short_place(&ender.location))
}

/// Who ended a row's waits, each with their share of its cycles.
pub fn enders(row: &Row) -> Option<String> {
    let share = |it: &Ender| 100.0 * fraction(it.cycles, row.cycles.total());
    let named = row.ended_by.iter().map(|it| format!("{} ({:.0}%)", ender(it), share(it)));
    (!row.ended_by.is_empty()).then(|| format!("ended by {}", listed(named, MOST_NAMED)))
}

/// What an agent was doing, such as `working up to `post` (pipe.c:60)`.
pub fn cause(cause: &Cause) -> String {
    let verb = match cause.state {
        State::Working => "working up to",
        State::Waiting => "stalled at",
        State::WakingUp => "waking up at",
        State::Signalling => "in flight from",
        State::Finishing => return "working up to its end".into(),
        _ => return "not yet running".into(),
    };
    let text = one_line(&cause.location.site.text);
    match place(&cause.location) {
        place if place.is_empty() => format!("{verb} `{text}`"),
        place => format!("{verb} `{text}` ({place})"),
    }
}

/// The agent behind most of `whole` cycles, and what it mostly did.
pub fn root_cause(blame: &Blame, whole: u64) -> String {
    let share = 100.0 * fraction(blame.cycles, whole);
    let doing = blame.causes.first().map(cause).unwrap_or_default();
    format!("root cause: {} ({share:.0}%), {doing}", blame.agent)
}

/// A character for each value, the tallest for `most`.
pub fn sparkline(values: impl Iterator<Item = f64>, most: f64) -> String {
    const BARS: [char; 9] = ['·', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    values.map(|value| BARS[((8.0 * value / most).ceil() as usize).min(8)]).collect()
}

/// The highest share of any interval.
pub fn peak(course: &Course) -> f64 {
    course.intervals.iter().map(|interval| interval.share()).fold(0.0, f64::max)
}

/// What a reader should know, each with its label.
pub fn remarks(report: &StallReport) -> Vec<(&'static str, String)> {
    let Measurement { table, time, notes, .. } = &report.now;
    let mut remarks = Vec::new();
    if table.all.never_returned > 0 {
        let waits = counted(table.all.never_returned, "wait");
        let text = format!("{waits} never ended; `trace-analyze INPUT` says if that is a hang");
        remarks.push(("warning", text));
    }
    if time.modelled {
        let text = "time is modelled: it shows who waits for whom, not how fast a device is";
        remarks.push(("note", text.into()));
    }
    if table.all.cycles.count() > 0 && table.all.cycles.max().is_none() {
        remarks.push(("note", "the source holds only totals, so it has no percentiles".into()));
    }
    if table.skipped > 0 {
        remarks.push(("note", format!("stalls skipped as warm-up: {}", grouped(table.skipped))));
    }
    let mut add =
        |label, texts: &[String]| remarks.extend(texts.iter().map(|text| (label, text.clone())));
    add("note", notes);
    report.measurements().for_each(|it| add("incomplete", &it.incomplete));
    add("not judged", &report.unjudged);
    add("over limit", &report.exceeded);
    remarks
}
