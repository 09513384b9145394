//! Which groups of a launch to run.

use std::ops::RangeInclusive;
use std::str::FromStr;

use crate::Error;

/// By default, a launch with no more groups than this runs whole.
const FEW: u64 = 8;
/// The most groups that one run takes.
const MOST: u64 = 1 << 20;

/// A choice of groups. It parses from `all` or a list such as `0,4-7`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Groups {
    /// All of a small launch; else the first, the last and three between.
    #[default]
    Sample,
    /// Every group.
    All,
    /// These, counted from 0 with x varying fastest.
    Listed(Vec<RangeInclusive<u64>>),
}

impl Groups {
    /// The chosen ones among `count` groups, in rising order.
    pub(crate) fn choose(&self, count: u64) -> Result<Vec<u64>, Error> {
        let last = count.saturating_sub(1);
        let ranges = match self {
            Self::Listed(ranges) => ranges.clone(),
            // Uneven steps, so that the groups between differ along every axis of a square grid.
            Self::Sample if count > FEW => {
                return Ok(vec![0, 1, count / 3 + 1, count / 3 * 2 + 1, last]);
            }
            _ => vec![0..=last],
        };
        if let Some(range) = ranges.iter().find(|range| *range.end() >= count) {
            let problem = format!(
                "there is no group {}; the launch has {count}, counted from 0",
                range.end()
            );
            return Err(Error::new(problem));
        }
        let mut chosen: Vec<u64> = ranges.into_iter().flatten().take(MOST as usize + 1).collect();
        if chosen.len() as u64 > MOST {
            return Err(Error::new(format!(
                "one run takes {MOST} groups at most; choose some with `--groups`"
            )));
        }
        chosen.sort_unstable();
        chosen.dedup();
        Ok(chosen)
    }
}

impl FromStr for Groups {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let range = |item: &str| {
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            Some(first.trim().parse().ok()?..=last.trim().parse().ok()?)
                .filter(|range| !range.is_empty())
        };
        match text.trim().to_ascii_lowercase().as_str() {
            "all" => Some(Self::All),
            list => list.split(',').map(range).collect::<Option<_>>().map(Self::Listed),
        }
        .ok_or_else(|| Error::new("expected `all` or a list of groups such as `0,4-7`"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_has_both_ends_and_no_repeats() {
        assert_eq!(Groups::Sample.choose(3).unwrap(), [0, 1, 2]);
        for count in (9..100).chain([u64::MAX]) {
            let chosen = Groups::Sample.choose(count).unwrap();
            assert!(chosen.is_sorted_by(|a, b| a < b), "{chosen:?}");
            assert_eq!((chosen[0], chosen[4]), (0, count - 1));
        }
    }

    #[test]
    fn lists_are_checked_against_the_launch() {
        let choose = |text: &str, count| text.parse::<Groups>()?.choose(count);
        assert_eq!(choose("5, 0-2,1", 6).unwrap(), [0, 1, 2, 5]);
        for (text, count) in [("6", 6), ("3-1", 6), ("", 6), ("x", 6), ("all", u64::MAX)] {
            assert!(choose(text, count).is_err(), "{text}");
        }
    }
}
