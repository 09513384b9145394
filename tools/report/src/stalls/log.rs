//! The HdrHistogram interval log: all stalls with no tag, then each row under a tag.
//!
//! Values are cycles. A run has no wall-clock time, so every interval is written as second 0 to 1.

use std::io::{self, Write};
use std::time::{Duration, UNIX_EPOCH};

use hdrhistogram::Histogram;
use hdrhistogram::serialization::V2DeflateSerializer;
use hdrhistogram::serialization::interval_log::{IntervalLogWriterBuilder, Tag};
use trace_analyzer::stalls::{Distribution, Row};
use trace_check::stalls::Measurement;

use super::figures;
use crate::words::printable;

pub fn write(measurement: &Measurement, out: &mut dyn Write) -> io::Result<()> {
    let mut text = Vec::new();
    let mut serializer = V2DeflateSerializer::new();
    let mut log = IntervalLogWriterBuilder::new()
        .add_comment(&format!(
            "[Stalls by {}, in {}]",
            measurement.table.grouping.name(),
            figures::unit(measurement)
        ))
        .add_comment("[Histogram log format version 1.3]")
        .with_start_time(UNIX_EPOCH)
        .begin_log_with(&mut text, &mut serializer)?;
    let table = &measurement.table;
    let tagged = table
        .stalls
        .iter()
        .chain(&table.zones)
        .zip(1..)
        .map(|(row, rank)| (row, Some(tag(row, rank))));
    for (row, tag) in [(&table.all, None)].into_iter().chain(tagged) {
        match histogram(&row.cycles) {
            Some(histogram) => log
                .write_histogram(
                    &histogram,
                    Duration::ZERO,
                    Duration::from_secs(1),
                    tag.as_deref().and_then(Tag::new),
                )
                .map_err(io::Error::other)?,
            None => log.write_comment(&format!("no histogram: {}", printable(&row.name)))?,
        }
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

fn histogram(cycles: &Distribution) -> Option<Histogram<u64>> {
    let highest = cycles.buckets().last()?.0;
    let mut histogram = Histogram::new_with_max(highest.max(2), Distribution::DIGITS).ok()?;
    cycles.buckets().for_each(|(value, count)| histogram.saturating_record_n(value, count));
    Some(histogram)
}
