//! Reads the TOML files that people edit, with a position and the nearest right name for each mistake.

use std::path::Path;

use serde::de::DeserializeOwned;

use crate::Error;

const LARGEST_FILE: u64 = 16 << 20;

pub(crate) fn text(path: &Path) -> Result<String, Error> {
    trace_collector::read_text(path, LARGEST_FILE)
}

pub(crate) fn read<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    let text = text(path)?;
    toml::from_str(&text).map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        let line = before.matches('\n').count() + 1;
        let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
        Error::at(line as u32, column as u32, with_suggestion(error.message().trim_end())).in_file(path)
    })
}

/// Serde quotes the unknown name first, and then the known ones.
fn with_suggestion(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    match quoted.next() {
        Some(key) if message.starts_with("unknown field") => unknown("key", key, quoted),
        _ => message.into(),
    }
}

/// Says that `name` is none of `known`, and which is nearest.
pub(crate) fn unknown<'a>(what: &str, name: &str, known: impl Iterator<Item = &'a str>) -> String {
    match known.min_by_key(|known| strsim::damerau_levenshtein(&name.to_lowercase(), known)) {
        Some(nearest) => format!("unknown {what} `{name}`; the nearest is `{nearest}`"),
        None => format!("unknown {what} `{name}`"),
    }
}
