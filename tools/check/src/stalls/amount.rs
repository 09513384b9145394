//! Amounts as options spell them: `500`, `2us` or `10%`.

use trace_analyzer::stalls::WarmUp;

/// Each unit in nanoseconds. `s` is last, since the others end with it.
const UNITS: [(&str, f64); 5] = [("ns", 1.0), ("us", 1e3), ("µs", 1e3), ("ms", 1e6), ("s", 1e9)];

#[derive(Clone, Copy, Debug)]
pub enum Amount {
    Cycles(f64),
    Nanoseconds(f64),
    Percent(f64),
}

/// A number that is finite and not negative.
pub fn number(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0)
}

impl Amount {
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        if let Some(percent) = text.strip_suffix('%') {
            return number(percent).map(Self::Percent);
        }
        let in_unit = |(unit, scale): (&str, f64)| Some(number(text.strip_suffix(unit)?)? * scale);
        let time = UNITS.into_iter().find_map(in_unit);
        time.map(Self::Nanoseconds).or_else(|| number(text).map(Self::Cycles))
    }
}

/// Reads a warm-up such as `5000`, `2ms` or `10%`.
pub fn parse_warm_up(text: &str) -> Result<WarmUp, String> {
    match Amount::parse(text) {
        Some(Amount::Cycles(cycles)) => Ok(WarmUp::Cycles(cycles as u64)),
        Some(Amount::Nanoseconds(time)) => Ok(WarmUp::Nanoseconds(time)),
        Some(Amount::Percent(percent)) if percent < 100.0 => Ok(WarmUp::Percent(percent)),
        _ => Err("a warm-up is cycles (5000), a time (2ms, in ns, us, ms or s) or a part of the \
                  run below 100% (10%)"
            .into()),
    }
}
