//! Messages about a file that someone typed, in that person's terms.

use serde::{Deserialize, Deserializer};

#[allow(deprecated)]
pub use crate::deprecated::reword;
use crate::typed::{Typed, UnknownKeys};

/// Reads a `T` from a format that describes itself, such as TOML. For an unknown key or value, the
/// error names the nearest right one.
pub fn deserialize<'de, T: Deserialize<'de>, D: Deserializer<'de>>(from: D) -> Result<T, D::Error> {
    T::deserialize(Typed::new(from, UnknownKeys::UpToTheType))
}

/// Says that `found` is no known `noun`, and which is nearest.
pub fn unknown<'a>(noun: &str, found: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    format!("unknown {noun} `{found}`{}", nearest_hint(found, known))
}

/// The end of a message about `found`, which names the nearest of `known` if there is any.
pub(crate) fn nearest_hint<'a>(found: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    nearest(found, known).map(|name| format!("; the nearest is `{name}`")).unwrap_or_default()
}

/// The candidate that is spelt most like `found`.
pub(crate) fn nearest<'a>(
    found: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let found: String = found.chars().take(64).flat_map(char::to_lowercase).collect();
    let likeness = |candidate: &str| {
        strsim::jaro_winkler(&found, candidate)
            + strsim::normalized_damerau_levenshtein(&found, candidate)
    };
    candidates.into_iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
}
