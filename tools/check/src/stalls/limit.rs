//! Bounds on stalls. One that the figures cannot settle never passes.

use std::str::FromStr;

use trace_analyzer::stalls::Row;

use super::{Pair, StallReport};

/// A bound on each row of stalls, or on each row whose name or place holds some text.
///
/// It parses from `[TEXT:]FIGURE=BOUND`, such as `p99=500`, `s_barrier:max=2us` or `total=+10%`.
#[derive(Clone, Debug)]
pub struct Limit {
    text: String,
    filter: Option<String>,
    figure: Figure,
    bound: Bound,
}

#[derive(Clone, Copy, Debug)]
enum Figure {
    Percentile(f64),
    Max,
    Total,
}

#[derive(Clone, Copy, Debug)]
enum Bound {
    Cycles(f64),
    Nanoseconds(f64),
    /// Percent over the earlier run.
    Growth(f64),
}

impl FromStr for Limit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (subject, bound) = text
            .rsplit_once('=')
            .ok_or("expected [TEXT:]FIGURE=BOUND, such as p99=500 or s_barrier:max=2us")?;
        let (filter, figure) =
            subject.rsplit_once(':').map_or((None, subject), |(it, rest)| (Some(it.into()), rest));
        let figure = match &*figure.trim_end_matches('<').trim().to_ascii_lowercase() {
            "max" => Figure::Max,
            "total" => Figure::Total,
            other => {
                let percent =
                    other.strip_prefix('p').and_then(number).filter(|&percent| percent <= 100.0);
                Figure::Percentile(
                    percent.ok_or(
                        "the figures are max, total, and percentiles such as p50 or p99.9",
                    )?,
                )
            }
        };
        let bound = parse_bound(bound.trim()).ok_or(
            "a bound is cycles (500), a time (2us, in ns, us or ms) or growth over --against (+10%)",
        )?;
        Ok(Self { text: text.into(), filter, figure, bound })
    }
}

fn number(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0)
}

fn parse_bound(text: &str) -> Option<Bound> {
    if let Some(percent) = text.strip_prefix('+') {
        return number(percent.strip_suffix('%')?).map(Bound::Growth);
    }
    let units = [("ns", 1.0), ("us", 1e3), ("µs", 1e3), ("ms", 1e6)];
    let time =
        units.into_iter().find_map(|(unit, scale)| Some(number(text.strip_suffix(unit)?)? * scale));
    time.map(Bound::Nanoseconds).or_else(|| number(text).map(Bound::Cycles))
}

impl Limit {
    /// Whether it needs an earlier run to compare with.
    pub fn is_relative(&self) -> bool {
        matches!(self.bound, Bound::Growth(_))
    }

    pub(super) fn judge(
        &self,
        report: &StallReport,
        exceeded: &mut Vec<String>,
        unjudged: &mut Vec<String>,
    ) {
        let mut pairs = report.stalls();
        match &self.filter {
            Some(filter) => {
                pairs.extend(report.zones());
                pairs.retain(|pair| title(pair.row).contains(filter));
            }
            // A new row has nothing to grow from, so it counts through the sum.
            None if self.is_relative() => pairs.push(report.all()),
            None => {}
        }
        let mut obstacle =
            (self.filter.is_some() && pairs.is_empty()).then_some("no row matches it");
        for pair in pairs {
            match self.breach(pair, report) {
                Ok(breach) => exceeded
                    .extend(breach.map(|it| format!("{}: {} {it}", self.text, title(pair.row)))),
                Err(reason) => obstacle = Some(reason),
            }
        }
        unjudged.extend(obstacle.map(|reason| format!("{}: {reason}", self.text)));
    }

    fn breach(&self, pair: Pair, report: &StallReport) -> Result<Option<String>, &'static str> {
        let Some(row) = pair.now else { return Ok(None) };
        if row.never_returned > 0 {
            return Ok(Some("has a wait that never returned".into()));
        }
        let allowed = match (self.bound, pair.before) {
            (Bound::Cycles(cycles), _) => cycles,
            (Bound::Nanoseconds(time), _) => {
                time * report
                    .now
                    .time
                    .hertz
                    .ok_or("the clock's frequency is not known; give cycles")?
                    as f64
                    / 1e9
            }
            (Bound::Growth(percent), Some(before)) => {
                self.figure_of(before)? as f64 * (100.0 + percent) / 100.0
            }
            (Bound::Growth(_), None) if self.filter.is_none() && report.before.is_some() => {
                return Ok(None);
            }
            (Bound::Growth(_), None) => return Err("a row has no earlier run to compare with"),
        };
        let found = self.figure_of(row)?;
        let unit = if report.now.time.modelled { "modelled cycles" } else { "cycles" };
        Ok((found as f64 > allowed)
            .then(|| format!("has {found} {unit}, and {} are allowed", allowed.floor())))
    }

    fn figure_of(&self, row: &Row) -> Result<u64, &'static str> {
        let figure = match self.figure {
            Figure::Percentile(percent) => row.cycles.percentile(percent),
            Figure::Max => row.cycles.max(),
            Figure::Total => Some(row.cycles.total()),
        };
        figure.or((row.cycles.count() == 0).then_some(0)).ok_or("the source holds only totals")
    }
}

/// A row's name with every place that a filter may match.
fn title(row: &Row) -> String {
    let mut title = format!("`{}`", row.name);
    if let Some(location) = &row.location {
        title.extend(location.site.line.map(|line| format!(" at {}:{line}", location.file)));
        title.extend(
            location
                .site
                .source
                .first()
                .map(|frame| format!(" from {}:{}", frame.file, frame.line)),
        );
    }
    title
}
