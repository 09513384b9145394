//! The HdrHistogram interval log: all stalls with no tag, then each row under a tag.
//!
//! Values are cycles. With [`Detail::over_time`] all stalls are written interval by interval, which
//! is what the usual plotting tools draw.

use std::io::{self, Write};
use std::time::{Duration, UNIX_EPOCH};

use hdrhistogram::Histogram;
use hdrhistogram::serialization::V2DeflateSerializer;
use hdrhistogram::serialization::interval_log::{IntervalLogWriterBuilder, Tag};
use trace_analyzer::stalls::{Distribution, Row};
use trace_check::stalls::Measurement;

use super::{Detail, figures};
use crate::words::printable;

pub fn write(measurement: &Measurement, detail: Detail, out: &mut dyn Write) -> io::Result<()> {
    let table = &measurement.table;
    // The log keeps milliseconds. A stretch that is shorter, or has no known time, is one second.
    let duration = |cycles: u64| {
        let nanoseconds = figures::nanoseconds(cycles, measurement.time.hertz);
        let known = nanoseconds.and_then(|it| Duration::try_from_secs_f64(it / 1e9).ok());
        known.filter(|&it| it >= Duration::from_millis(1)).unwrap_or(Duration::from_secs(1))
    };
    let width = duration(table.course.width());
    let whole = match detail.over_time {
        true => width.saturating_mul(table.course.intervals.len() as u32),
        false => duration(table.course.cycles),
    };

    let mut text = Vec::new();
    let mut serializer = V2DeflateSerializer::new();
    let unit = figures::unit(measurement);
    let mut log = IntervalLogWriterBuilder::new()
        .add_comment(&format!("[Stalls by {}, in {unit}]", table.grouping.name()))
        .add_comment("[Histogram log format version 1.3]")
        .with_start_time(UNIX_EPOCH)
        .begin_log_with(&mut text, &mut serializer)?;
    if detail.over_time {
        log.write_comment(&format!("[An interval is {} cycles]", table.course.width()))?;
        for (interval, index) in table.course.intervals.iter().zip(0..) {
            let histogram = histogram(&interval.waits).unwrap_or_else(|| empty(0));
            let start = width.saturating_mul(index);
            log.write_histogram(&histogram, start, width, None).map_err(io::Error::other)?;
        }
    }
    let all = (!detail.over_time).then_some((&table.all, None));
    let rows = table.stalls.iter().chain(&table.zones).zip(1..);
    for (row, tag) in all.into_iter().chain(rows.map(|(row, rank)| (row, Some(tag(row, rank))))) {
        let Some(histogram) = histogram(&row.cycles) else {
            log.write_comment(&format!("no histogram: {}", printable(&row.name)))?;
            continue;
        };
        let tag = tag.as_deref().and_then(Tag::new);
        log.write_histogram(&histogram, Duration::ZERO, whole, tag).map_err(io::Error::other)?;
    }
    out.write_all(&text)
}

/// A tag may hold no comma or space. The rank keeps it unique.
fn tag(row: &Row, rank: usize) -> String {
    let words = format!(
        "{rank} {} {}",
        row.name,
        row.location.as_ref().map(figures::place).unwrap_or_default()
    );
    let words =
        words.split(|c: char| c == ',' || !c.is_ascii_graphic()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_")
}

fn empty(highest: u64) -> Histogram<u64> {
    Histogram::new_with_max(highest.max(2), Distribution::DIGITS).expect("the bounds are valid")
}

fn histogram(cycles: &Distribution) -> Option<Histogram<u64>> {
    let mut histogram = empty(cycles.buckets().last()?.0);
    cycles.buckets().for_each(|(value, count)| histogram.saturating_record_n(value, count));
    Some(histogram)
}
