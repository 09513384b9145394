//! Bounds on stalls. One that the figures cannot settle never passes.

use std::fmt;
use std::str::FromStr;

use trace_analyzer::stalls::Row;

use super::amount::{Amount, number};
use super::{Measurement, Pair, StallReport};

/// A bound on each row of stalls, or on each row whose name, place or object holds some text.
///
/// It parses from `[TEXT:]FIGURE=BOUND`, such as `p99=500`, `s_barrier:max=2us`, `share=25%` or
/// `total=+10%`.
#[derive(Clone, Debug)]
pub struct Limit {
    text: String,
    filter: Option<String>,
    figure: Figure,
    bound: Bound,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Figure {
    Percentile(f64),
    Max,
    Mean,
    Total,
    /// In percent.
    Share,
}

#[derive(Clone, Copy, Debug)]
enum Bound {
    Absolute(Amount),
    /// Percent over the earlier run.
    Growth(f64),
}

/// A row that breaks a limit. It displays as a sentence.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Breach {
    /// The limit as it was written.
    pub limit: String,
    /// The row's name and place.
    pub row: String,
    /// Its figure and the most that is allowed, in cycles or for a share in percent. None if the
    /// row has a wait that never returned.
    pub found_and_allowed: Option<(f64, f64)>,
    figure: Figure,
    is_modelled: bool,
}

/// Why a limit cannot be judged.
#[derive(Clone, Copy, Debug)]
enum Obstacle {
    NoRow,
    NoFrequency,
    NoEarlierRow,
    OnlyTotals,
    ClockStep,
}

impl FromStr for Limit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (subject, bound) = text
            .rsplit_once('=')
            .ok_or("expected [TEXT:]FIGURE=BOUND, such as p99=500 or s_barrier:max=2us")?;
        let (filter, figure) =
            subject.rsplit_once(':').map_or((None, subject), |(it, rest)| (Some(it.into()), rest));
        let figure = Figure::parse(figure).ok_or(
            "the figures are max, mean, total, share, and percentiles such as p50 or p99.9",
        )?;
        let bound = Bound::parse(bound).filter(|bound| bound.fits(figure)).ok_or(match figure {
            Figure::Share => {
                "a share's bound is a percentage (25%) or growth over --against (+10%)"
            }
            _ => {
                "a bound is cycles (500), a time (2us, in ns, us, ms or s) or growth over \
                 --against (+10%)"
            }
        })?;
        Ok(Self { text: text.into(), filter, figure, bound })
    }
}

impl Figure {
    fn parse(text: &str) -> Option<Self> {
        Some(match &*text.trim_end_matches('<').trim().to_ascii_lowercase() {
            "max" => Self::Max,
            "mean" => Self::Mean,
            "total" => Self::Total,
            "share" => Self::Share,
            other => Self::Percentile(number(other.strip_prefix('p')?).filter(|&it| it <= 100.0)?),
        })
    }

    fn of(self, row: &Row) -> Result<f64, Obstacle> {
        let cycles = &row.cycles;
        let figure = match self {
            Self::Percentile(percent) => cycles.percentile(percent).map(|it| it as f64),
            Self::Max => cycles.max().map(|it| it as f64),
            Self::Mean => cycles.mean(),
            Self::Total => Some(cycles.total() as f64),
            // Rounded, so that a share of 7 in 100 is not a hair over 7%.
            Self::Share => Some((row.share * 1e12).round() / 1e10),
        };
        figure.or((cycles.count() == 0).then_some(0.0)).ok_or(Obstacle::OnlyTotals)
    }
}

impl Bound {
    fn parse(text: &str) -> Option<Self> {
        match text.trim().strip_prefix('+') {
            Some(growth) => number(growth.strip_suffix('%')?).map(Self::Growth),
            None => Amount::parse(text).map(Self::Absolute),
        }
    }

    fn fits(self, figure: Figure) -> bool {
        match self {
            Self::Absolute(Amount::Percent(_)) => figure == Figure::Share,
            Self::Absolute(_) => figure != Figure::Share,
            Self::Growth(_) => true,
        }
    }
}

impl Limit {
    /// Whether it needs an earlier run to compare with.
    pub fn is_relative(&self) -> bool {
        matches!(self.bound, Bound::Growth(_))
    }

    /// The rows that break it, and a sentence if it cannot be judged for all.
    pub(super) fn judge(&self, report: &StallReport) -> (Vec<Breach>, Option<String>) {
        let pairs = self.covered(report);
        let mut obstacle = (self.filter.is_some() && pairs.is_empty()).then_some(Obstacle::NoRow);
        let mut breaches = Vec::new();
        for pair in pairs {
            match self.breach(pair, report) {
                Ok(breach) => breaches.extend(breach),
                Err(reason) => obstacle = Some(reason),
            }
        }
        // A wait across the step may have had any length, so no figure is known to be small.
        let earlier = report.before.iter().filter(|_| self.is_relative());
        if earlier.chain([&report.now]).any(Measurement::has_clock_step) {
            obstacle = Some(Obstacle::ClockStep);
        }
        (breaches, obstacle.map(|obstacle| format!("{}: {obstacle}", self.text)))
    }

    fn covered<'a>(&self, report: &'a StallReport) -> Vec<Pair<'a>> {
        let mut pairs = report.stalls();
        let Some(filter) = &self.filter else {
            // A new row has nothing to grow from, so it counts through the sum.
            pairs.extend(self.is_relative().then(|| report.all()));
            return pairs;
        };
        if *filter == report.all().row.name {
            return vec![report.all()];
        }
        pairs.extend(report.zones());
        // Objects come second, or `barrier` would take in every wait on an `mbarrier`.
        let is_named = |pair: &Pair| title(pair.row).contains(filter);
        match pairs.iter().any(is_named) {
            true => pairs.retain(is_named),
            false => pairs.retain(|pair| pair.row.objects.iter().any(|it| it.contains(filter))),
        }
        pairs
    }

    fn breach(&self, pair: Pair, report: &StallReport) -> Result<Option<Breach>, Obstacle> {
        let Some(row) = pair.now else { return Ok(None) };
        let breach = |found_and_allowed| Breach {
            limit: self.text.clone(),
            row: title(row),
            found_and_allowed,
            figure: self.figure,
            is_modelled: report.now.time.modelled,
        };
        if row.never_returned > 0 {
            return Ok(Some(breach(None)));
        }
        let Some(allowed) = self.allowed(pair, report)? else { return Ok(None) };
        let found = self.figure.of(row)?;
        Ok((found > allowed).then(|| breach(Some((found, allowed)))))
    }

    /// None for a new row that only the sum answers for.
    fn allowed(&self, pair: Pair, report: &StallReport) -> Result<Option<f64>, Obstacle> {
        Ok(Some(match (self.bound, pair.before) {
            (Bound::Absolute(Amount::Cycles(most) | Amount::Percent(most)), _) => most,
            (Bound::Absolute(Amount::Nanoseconds(time)), _) => {
                time * report.now.time.hertz.ok_or(Obstacle::NoFrequency)? as f64 / 1e9
            }
            (Bound::Growth(percent), Some(before)) => {
                self.figure.of(before)? * (100.0 + percent) / 100.0
            }
            (Bound::Growth(_), None) if self.filter.is_none() && report.before.is_some() => {
                return Ok(None);
            }
            (Bound::Growth(_), None) => return Err(Obstacle::NoEarlierRow),
        }))
    }
}

impl fmt::Display for Breach {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {} has ", self.limit, self.row)?;
        let Some((found, allowed)) = self.found_and_allowed else {
            return f.write_str("a wait that never returned");
        };
        let unit = if self.is_modelled { "modelled cycles" } else { "cycles" };
        match self.figure {
            Figure::Share => write!(f, "a share of {found:.2}%, and {allowed:.2}% is allowed"),
            Figure::Mean => write!(f, "a mean of {found:.1} {unit}, and {allowed:.1} are allowed"),
            _ => write!(f, "{found} {unit}, and {} are allowed", allowed.floor()),
        }
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::NoRow => "no row matches it",
            Self::NoFrequency => "the clock's frequency is not known; give cycles",
            Self::NoEarlierRow => "a row has no earlier run to compare with",
            Self::OnlyTotals => "the source holds only totals",
            Self::ClockStep => "a clock steps back, so no length can be trusted",
        })
    }
}

/// A row's name with every place that a filter may match.
fn title(row: &Row) -> String {
    let mut title = format!("`{}`", row.name);
    if let Some(location) = &row.location {
        let source = location.site.source.first();
        title.extend(location.site.line.map(|line| format!(" at {}:{line}", location.file)));
        title.extend(source.map(|frame| format!(" from {}:{}", frame.file, frame.line)));
    }
    title
}
